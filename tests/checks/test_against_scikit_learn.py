import numpy as np
import pandas as pd
import pytest
from checks.support import create_signal_data, get_replicate_values, get_value, has_note
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import daskeval as de

STRICT_TOLERANCE = {"rtol": 0, "atol": 1e-9}
FOLDS = ms.StratifiedKFold(5, shuffle=True, random_state=0)


@pytest.mark.parametrize(
    ("cv", "folds", "mean"),
    [
        (ms.KFold(10), [100, 100, 100, 100, 93.33, 86.67, 100, 86.67, 86.67, 93.33], 94.67),
        (ms.StratifiedKFold(10), [100, 93.33, 100, 93.33, 100, 100, 93.33, 86.67, 93.33, 100], 96),
    ],
)
def test_published_iris_folds(cv, folds, mean):
    X, y = load_iris(return_X_y=True)
    result = de.cross_validate(SVC(), scale(X), y == 2, cv=cv)
    assert_allclose(100 * get_replicate_values(result, "accuracy"), folds, atol=0.005)
    assert 100 * get_value(result, "accuracy") == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize(
    ("class_count", "names"),
    [
        (2, "accuracy precision recall f1 roc_auc average_precision neg_log_loss neg_brier_score"),
        (7, "accuracy balanced_accuracy f1_weighted recall_micro roc_auc_ovo roc_auc_ovr"),
    ],
)
def test_folds_training_scores_and_predictions(class_count, names):
    X, y = create_signal_data(350, class_count=class_count)
    X, names = X.round(), names.split()
    result = de.cross_validate(GaussianNB(), X, y, metrics=names, interval="none")
    expected = ms.cross_validate(
        GaussianNB(), X, y, cv=FOLDS, scoring=names, return_train_score=True
    )
    for name in names:
        assert_allclose(
            get_replicate_values(result, name), expected[f"test_{name}"], **STRICT_TOLERANCE
        )
        training = expected[f"train_{name}"].mean()
        assert_allclose(get_value(result, name, "train_estimate"), training, **STRICT_TOLERANCE)
    scores = ms.cross_val_predict(GaussianNB(), X, y, cv=FOLDS, method="predict_proba")
    actual = result.predictions
    assert_allclose(actual.filter(like="score"), scores[:, class_count == 2 :], **STRICT_TOLERANCE)
    assert_array_equal(actual["prediction"], scores.argmax(axis=1))
    assert_array_equal(result.confusion_matrix, metrics.confusion_matrix(y, actual["prediction"]))
    assert (result.folds[["fit_seconds", "predict_seconds"]] > 0).all(axis=None)


@pytest.mark.parametrize("class_count", [2, 4])
def test_weights_reach_the_fit_and_the_score(class_count):
    X, y = create_signal_data(class_count=class_count)
    weights = np.random.default_rng(1).exponential(size=len(y)) * (1 + 3 * y)
    metric_functions = {"f1_macro": metrics.f1_score, "log_loss": metrics.log_loss}
    result = de.cross_validate(
        GaussianNB(), X, y, sample_weight=weights, metrics=list(metric_functions)
    )
    for fold, (train, test) in enumerate(FOLDS.split(X, y)):
        model, test_weights = GaussianNB().fit(X[train], y[train], weights[train]), weights[test]
        f1 = metrics.f1_score(
            y[test], model.predict(X[test]), average="macro", sample_weight=test_weights
        )
        loss = metrics.log_loss(y[test], model.predict_proba(X[test]), sample_weight=test_weights)
        assert_allclose(
            [get_replicate_values(result, name)[fold] for name in metric_functions],
            [f1, loss],
            **STRICT_TOLERANCE,
        )


def test_repeats_are_those_of_scikit_learn_and_do_not_narrow_the_interval():
    X, y = create_signal_data(100)
    result = de.cross_validate(GaussianNB(), X, y, n_repeats=4, metrics="accuracy")
    cv = ms.RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=0)
    folds = ms.cross_val_score(GaussianNB(), X, y, cv=cv)
    assert_allclose(get_replicate_values(result, "accuracy"), folds, **STRICT_TOLERANCE)
    half_width = stats.t.ppf(0.975, 4) * np.sqrt(folds.var(ddof=1) * (1 / 5 + 1 / 4))
    bounds = result.summary[["low", "high"]].iloc[0]
    assert_allclose(
        bounds, [folds.mean() - half_width, folds.mean() + half_width], **STRICT_TOLERANCE
    )
    assert len(result.predictions) == 400
    assert (
        get_value(result.pooled, "accuracy", "high") - get_value(result.pooled, "accuracy", "low")
        > 0.13
    )


def test_models_are_compared_by_the_corrected_t_on_the_same_folds():
    X, y = create_signal_data()
    models = {"bayes": GaussianNB(), "svm": SVC()}
    result = de.cross_validate(models, X, y, metrics="roc_auc")
    a, b = (ms.cross_val_score(m, X, y, cv=FOLDS, scoring="roc_auc") for m in models.values())
    t = (a - b).mean() / np.sqrt((a - b).var(ddof=1) * (1 / 5 + 1 / 4))
    actual = result.comparison[["difference", "p_value"]].iloc[0]
    assert_allclose(actual, [(a - b).mean(), 2 * stats.t.sf(abs(t), 4)], **STRICT_TOLERANCE)


@pytest.mark.parametrize(
    "cv", [ms.TimeSeriesSplit(4, gap=3), ms.ShuffleSplit(4, test_size=0.3, random_state=1)]
)
def test_splitters_that_skip_or_repeat_rows(cv):
    X, y = create_signal_data()
    result = de.cross_validate(GaussianNB(), X, y, cv=cv, metrics="roc_auc")
    expected = pd.concat(
        pd.Series(GaussianNB().fit(X[train], y[train]).predict_proba(X[test])[:, 1], np.array(test))
        .sort_index()
        for train, test in cv.split(X)
    )  # fmt: skip
    assert_array_equal(result.predictions.index, expected.index)
    assert_allclose(result.predictions["score"], expected, **STRICT_TOLERANCE)
    assert_allclose(
        get_value(result.pooled, "roc_auc"),
        metrics.roc_auc_score(y[expected.index], expected),
        **STRICT_TOLERANCE,
    )
    assert has_note(result, "in no test fold")
    assert get_value(result, column="low") < get_value(result) < get_value(result, column="high")


def test_a_holdout_is_stratified_and_scored_on_each_split():
    X, y = create_signal_data(200)
    y = (np.arange(200) < 40).astype(int)
    result = de.holdout(GaussianNB(), X, y, validation_size=0.3)
    rows = result.predictions
    assert rows.groupby("split")["truth"].agg(["size", "sum"]).T.to_dict("list") == {
        "test": [40, 8],
        "validation": [60, 12],
    }
    train = np.setdiff1d(np.arange(200), rows.index)
    model = GaussianNB().fit(X[train], y[train])
    for split, split_rows in rows.groupby("split"):
        auc = metrics.roc_auc_score(
            y[split_rows.index], model.predict_proba(X[split_rows.index])[:, 1]
        )
        assert_allclose(get_value(result, "roc_auc", split=split), auc, **STRICT_TOLERANCE)


def test_the_validation_rows_alone_select_the_model():
    X, y = create_signal_data(120, strength=0.5)
    models, disagreement_count = {"bayes": GaussianNB(), "lda": LinearDiscriminantAnalysis()}, 0
    for seed in range(6):
        options = {"random_state": seed, "metrics": "log_loss", "interval": "none"}
        table = de.holdout(models, X, y, validation_size=0.3, **options).summary
        best = table.loc[table.groupby("split")["estimate"].idxmin()].set_index("split")["model"]
        assert set(table.loc[table["selected"], "model"]) == {best["validation"]}
        disagreement_count += best["validation"] != best["test"]
    assert disagreement_count


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss"])
def test_importance_agrees_within_the_monte_carlo_error(metric):
    X, y = create_signal_data(400, feature_count=2)
    model = LogisticRegression().fit(X, y)
    result = de.permutation_importance(model, X, y, n_repeats=60, metrics=metric)
    scoring = metric.replace("log", "neg_log")
    expected = permutation_importance(model, X, y, scoring=scoring, n_repeats=60, random_state=0)
    actual = result.summary.sort_values("feature")["estimate"].to_numpy()
    assert (abs(actual - expected.importances_mean) < expected.importances_std * 0.7).all()
    assert actual[0] > 0.2


def test_the_last_point_of_each_curve_equals_cross_validation():
    X, y = create_signal_data()
    expected = ms.cross_validate(
        GaussianNB(), X, y, cv=FOLDS, scoring="roc_auc", return_train_score=True
    )
    by_row_count, by_feature_count = (
        curve(GaussianNB(), X, y) for curve in (de.learning_curve, de.feature_curve)
    )
    actual = [
        get_value(by_row_count, n_rows=160, split="training"),
        get_value(by_row_count, n_rows=160, split="validation"),
        get_value(by_feature_count, n_features=4),
    ]
    means = [expected[name].mean() for name in ("train_score", "test_score", "test_score")]
    assert_allclose(actual, means, **STRICT_TOLERANCE)
    single_feature_scores = ms.cross_val_score(
        GaussianNB(), X[:, :1], y, cv=FOLDS, scoring="roc_auc"
    )
    assert_allclose(
        get_value(by_feature_count, n_features=1), single_feature_scores.mean(), **STRICT_TOLERANCE
    )
    assert by_feature_count.summary.query("selected")["n_features"].item() == 1
    assert by_feature_count.ranking["feature"][0] == 0


def test_each_class_and_each_slice():
    X, y = create_signal_data(300, class_count=3)
    model, site = GaussianNB().fit(X, y), np.random.default_rng(2).choice(["a", "b", "c"], 300)
    y = np.where(site == "b", (y + 1) % 3, y)
    result = de.score(model, X, y, by={"site": site}, metrics="accuracy")
    predicted = model.predict(X)
    recalls = result.per_class.query("metric == 'recall'")["estimate"]
    assert_allclose(recalls, metrics.recall_score(y, predicted, average=None), **STRICT_TOLERANCE)
    expected = pd.Series(y == predicted).groupby(site).agg(["mean", "size"]).sort_values("mean")
    assert result.slices["value"].tolist() == expected.index.tolist()
    assert_allclose(result.slices[["estimate", "rows"]], expected, **STRICT_TOLERANCE)
