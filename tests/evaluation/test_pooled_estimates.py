"""Estimates over folds that are too small or lack a class, and the labels that name them."""

import numpy as np
import pandas as pd
import pytest
from checks.support import create_signal_data, get_replicate_values, get_value, has_note
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import daskeval as de

FOLDS = ms.StratifiedKFold(5, shuffle=True, random_state=0)
SMALL_CHECKS = {
    "cross_validate": {},
    "bootstrap": {"n_resamples": 12},
    "learning_curve": {"n_rows": [100, 190]},
    "feature_curve": {"n_features": [1, 4]},
    "y_randomization": {"n_permutations": 3},
    "permutation_importance": {"n_repeats": 2},
    "perturbation_test": {"n_repeats": 2},
}


def compute_pooled_scores(model, X, y, **arguments):
    scores = ms.cross_val_predict(model, X, y, method="predict_proba", **arguments)[:, 1]
    return {
        "accuracy": metrics.accuracy_score(y, scores > 0.5),
        "f1": metrics.f1_score(y, scores > 0.5),
        "mcc": metrics.matthews_corrcoef(y, scores > 0.5),
        "roc_auc": metrics.roc_auc_score(y, scores),
    }


@pytest.mark.parametrize("splitter", ["one row", "one person", "two rows"])
def test_small_folds_give_the_pooled_values(splitter):
    X, y = create_signal_data(40, strength=1)
    arguments = {
        "one row": {"cv": ms.LeaveOneOut()},
        "one person": {"cv": ms.LeaveOneGroupOut(), "groups": 2 * (np.arange(40) // 7) + y},
        "two rows": {"cv": ms.KFold(20)},
    }[splitter]
    expected = compute_pooled_scores(GaussianNB(), X, y, **arguments)
    result = de.cross_validate(GaussianNB(), X, y, metrics=list(expected), **arguments)
    assert result.summary["estimate"].tolist() == pytest.approx(list(expected.values()))
    assert set(result.summary["aggregation"]) == {"pooled"}
    assert (result.summary["low"] < result.pooled["low"]).all()
    assert "pooled over folds" in repr(result)
    assert "pooled over folds" in result._repr_html_()


def test_a_fold_without_a_positive_does_not_count_as_an_mcc_of_zero():
    X, y = create_signal_data(40)[0], np.arange(40) < 3
    X[y, 0] += 9
    result = de.cross_validate(GaussianNB(), X, y, metrics=["mcc", "accuracy", "roc_auc"])
    with pytest.warns(UserWarning, match="least populated"):
        expected = compute_pooled_scores(GaussianNB(), X, y, cv=FOLDS)
    assert get_value(result, "mcc") == pytest.approx(expected["mcc"])
    assert result.summary["aggregation"].tolist() == ["pooled", "mean", "mean"]


def test_leave_one_out_compares_pooled_values_with_a_baseline_at_chance():
    X, y = create_signal_data(30)[0], np.arange(30) % 2
    X[:, 0] += 3 * y
    models = {"bayes": GaussianNB(), "stump": DecisionTreeClassifier(max_depth=1, random_state=0)}
    checks = {"cross_validate": {"cv": ms.LeaveOneOut()}}
    report = de.evaluate(models, X, y, checks=checks, metrics=["accuracy", "mcc", "roc_auc"])
    result = report["cross_validate"]
    assert result.summary.query("model == 'baseline'")["estimate"].tolist() == [0.5, 0, 0.5]
    bayes, stump = (compute_pooled_scores(m, X, y, cv=ms.LeaveOneOut()) for m in models.values())
    pair = result.comparison.query("model_a == 'bayes' and model_b == 'stump'")
    assert pair["difference"].tolist() == pytest.approx(
        [bayes[m] - stump[m] for m in pair["metric"]]
    )
    assert (
        get_value(result.comparison, "roc_auc", "p_value", model_a="bayes", model_b="baseline")
        < 0.05
    )
    assert report.verdicts["reason"].str.contains("pooled AUC").all()


def test_curves_and_the_permutation_test_use_the_pooled_statistic():
    X, y = create_signal_data(20, feature_count=2, strength=3)
    cv = ms.LeaveOneOut()
    expected = pytest.approx(compute_pooled_scores(GaussianNB(), X, y, cv=cv)["roc_auc"])
    curve = de.learning_curve(GaussianNB(), X, y, cv=cv, n_rows=[19])
    assert get_value(curve, split="validation") == expected
    assert curve.summary["aggregation"].tolist() == ["mean", "pooled"]
    curve = de.feature_curve(GaussianNB(), X, y, cv=cv, n_features=[2])
    assert get_value(curve, selected=True) == expected
    test = de.y_randomization(GaussianNB(), X, y, cv=cv, n_permutations=9)
    assert (get_value(test), get_value(test, column="p_value")) == (expected, 0.1)
    # The prior's pooled AUC is 0 under any labels, so only the same statistic gives p = 1.
    test = de.y_randomization(DummyClassifier(), X, y, cv=cv, n_permutations=3)
    assert (get_replicate_values(test, "roc_auc").tolist(), get_value(test, column="p_value")) == (
        [0, 0, 0],
        1,
    )


def test_adversarial_validation_finds_drift_under_leave_one_out():
    train, test = np.random.default_rng(0).normal(size=(2, 15, 2))
    result = de.adversarial_validation(train, test + 3, model=GaussianNB(), cv=ms.LeaveOneOut())
    assert get_value(result) > 0.9
    assert get_value(result, column="p_value") < 0.01


@pytest.mark.parametrize("relabelled_count", [1, 2])
def test_relabelled_rows_do_not_make_a_model_overfit(relabelled_count):
    X, y = create_signal_data(240)
    labels = np.where(np.arange(240) < relabelled_count, "odd", y.astype(str))
    report = de.evaluate(LogisticRegression(), X, labels, checks=SMALL_CHECKS)
    assert not report.verdicts["reason"].str.contains("it overfits|No metric").any()
    if relabelled_count == 1:
        expected = ms.cross_val_score(LogisticRegression(), X, y, cv=FOLDS, scoring="roc_auc")
        for check in ("cross_validate", "learning_curve", "feature_curve", "y_randomization"):
            summary = report[check].summary.query("metric == 'roc_auc' and model != 'baseline'")
            assert summary["estimate"].iloc[-1] == pytest.approx(expected.mean(), abs=0.03)
            assert has_note(report[check], "leave out class 'odd'")


def test_a_model_that_memorises_still_overfits_with_a_class_of_one_row():
    X, y = create_signal_data(240, strength=0.5)
    y[0] = 2
    report = de.evaluate(DecisionTreeClassifier(), X, y, checks="cross_validate")
    assert report.verdicts["reason"].str.contains("it overfits").any()


@pytest.mark.filterwarnings("ignore:The least populated")
def test_eight_classes_of_which_two_have_two_rows_have_a_pooled_auc():
    X, y = create_signal_data(240, class_count=6)
    y[:4] = 6, 6, 7, 7
    model = DecisionTreeClassifier(max_depth=3, random_state=0)
    report = de.evaluate(model, X, y, checks=SMALL_CHECKS)
    assert not report.verdicts["reason"].str.contains("No metric").any()
    scores = ms.cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
    summary = report["cross_validate"].summary.query("model != 'baseline'")
    expected = metrics.roc_auc_score(y, scores, multi_class="ovr")
    assert get_value(summary, "roc_auc") == pytest.approx(expected)
    assert get_value(summary, "accuracy") == pytest.approx(
        ms.cross_val_score(model, X, y, cv=FOLDS).mean()
    )


def test_the_auc_of_rows_that_lack_a_class_averages_the_other_classes():
    X, y = create_signal_data(120, class_count=3)
    model = GaussianNB().fit(X, y)
    X, y = X[y < 2], y[y < 2]
    result = de.score(model, X, y, metrics="roc_auc")
    expected = [metrics.roc_auc_score(y == c, model.predict_proba(X)[:, c]) for c in (0, 1)]
    assert get_value(result) == pytest.approx(np.mean(expected))
    assert has_note(result, "No scored row is of class '2'")


def test_grouped_folds_report_which_auc_is_a_mean_and_which_is_pooled(public_data):
    table = pd.read_csv(public_data / "parkinsons.csv")
    table["name"] = table["name"].str.rpartition("_")[0]
    report = de.evaluate(GaussianNB(), table, "status", groups="name", checks="cross_validate")
    result = report["cross_validate"]
    pooled = metrics.roc_auc_score(result.predictions["truth"], result.predictions["score"])
    label = f"GaussianNB, pooled AUC {pooled:.3f}"
    axes = result.plot("roc")
    legend = axes.get_legend() or axes.figure.legends[0]
    assert legend.get_texts()[0].get_text() == label
    assert label in report.to_html()
    assert "mean over folds" in repr(result)
    mean = get_value(result, "roc_auc", model="GaussianNB")
    assert report.verdicts["reason"].str.contains(f"mean AUC is {mean:.3f}").all()
