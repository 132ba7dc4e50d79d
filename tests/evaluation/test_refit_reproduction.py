"""A refitted clone treats each feature and each class as the user's model does."""

from functools import partial

import dask.array as da
import dask_ml.model_selection
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import accuracy_score, f1_score, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import daskeval as de

RNG = np.random.default_rng(0)
ROW_COUNT = 400
FOLDS = StratifiedKFold(2)
# "roc_auc" prefers decision_function, whose rounding errors break ties between equal leaves.
PROBABILITY_AUC = make_scorer(roc_auc_score, response_method="predict_proba")
LightGBM = partial(lightgbm.LGBMClassifier, n_estimators=5, verbose=-1, n_jobs=1)
XGBoost = partial(xgboost.XGBClassifier, n_estimators=5, max_depth=2, n_jobs=1)

FRAME = pd.DataFrame(
    {
        "noise": RNG.normal(size=ROW_COUNT),
        "area code": RNG.integers(0, 10, ROW_COUNT),
        "kind": pd.Categorical(RNG.choice(list("abc"), ROW_COUNT)),
    }
)
PARITY = (FRAME["area code"].to_numpy() % 2) ^ (RNG.random(ROW_COUNT) < 0.1)
Categorical = partial(LightGBM, num_leaves=2, min_data_per_group=5, cat_smooth=1)

X = RNG.normal(size=(ROW_COUNT, 3))
IS_FRAUD = (X[:, 2] + RNG.normal(size=ROW_COUNT) > 1.5).astype(int)
LABELS = np.where(IS_FRAUD, "fraud", "ok")


def compute_fold_values(model, X, y, metric, **options):
    result = de.cross_validate(model, X, y, cv=FOLDS, metrics=metric, **options)
    return result.replicates["value"].to_numpy()


@pytest.mark.parametrize(
    ("model", "table", "fit_params"),
    [
        (Categorical(), FRAME.iloc[:, :2], {"categorical_feature": ["area code"]}),
        (Categorical(), FRAME, {"categorical_feature": ["area code", "kind"]}),
        (Categorical(), FRAME, {"categorical_feature": ["area code"]}),
        (Categorical(), FRAME, {}),
        (Categorical(), FRAME.iloc[:, :2].to_numpy(), {"categorical_feature": [1]}),
        (Pipeline([("last", Categorical())]), FRAME, {"last__categorical_feature": [1, 2]}),
        (
            GridSearchCV(Categorical(), {"learning_rate": [0.1, 0.3]}, cv=2),
            FRAME,
            {"categorical_feature": ["area code"]},
        ),
        (CalibratedClassifierCV(Categorical(), cv=2), FRAME, {"categorical_feature": [1]}),
    ],
    ids=["codes", "both", "overrides-dtype", "dtype", "array", "pipeline", "search", "calibrated"],
)
def test_lightgbm_refit_repeats_categorical_feature(model, table, fit_params):
    expected = cross_val_score(model, table, PARITY, cv=FOLDS, scoring="roc_auc", params=fit_params)
    model.fit(table, PARITY, **fit_params)
    np.testing.assert_allclose(compute_fold_values(model, table, PARITY, "roc_auc"), expected)


def test_categorical_feature_follows_the_column_order_of_the_fitted_model():
    fit_params = {"categorical_feature": [1]}
    expected = cross_val_score(
        Categorical(), FRAME, PARITY, cv=FOLDS, scoring="roc_auc", params=fit_params
    )
    model = Categorical().fit(FRAME, PARITY, **fit_params)
    table = FRAME[["area code", "kind", "noise"]].assign(row_id=np.arange(ROW_COUNT))
    actual = compute_fold_values(model, table, PARITY, "roc_auc", drop=["row_id"])
    np.testing.assert_allclose(actual, expected)


def create_search(alternative):
    return GridSearchCV(
        Pipeline([("last", XGBoost())]), {"last": [XGBoost(), alternative]}, cv=2, scoring="recall"
    )


LABEL_DEPENDENT_MODELS = {
    "scale_pos_weight": lambda positive, negative: XGBoost(scale_pos_weight=7),
    "pipeline": lambda positive, negative: make_pipeline(
        StandardScaler(), XGBoost(scale_pos_weight=7)
    ),
    "monotone": lambda positive, negative: XGBoost(monotone_constraints=(0, 0, 1), n_estimators=20),
    "threshold": lambda positive, negative: FixedThresholdClassifier(XGBoost(), threshold=0.15),
    "pos_label": lambda positive, negative: FixedThresholdClassifier(
        XGBoost(), threshold=0.8, pos_label=negative
    ),
    "scorer": lambda positive, negative: TunedThresholdClassifierCV(
        XGBoost(), scoring=make_scorer(f1_score, pos_label=positive), cv=2, thresholds=10
    ),
    "class_weight": lambda positive, negative: VotingClassifier(
        [
            ("boosted", XGBoost(scale_pos_weight=7)),
            ("linear", LogisticRegression(class_weight={positive: 7, negative: 1})),
        ],
        voting="soft",
    ),
    "constant": lambda positive, negative: create_search(
        DummyClassifier(strategy="constant", constant=positive)
    ),
    "priors": lambda positive, negative: create_search(
        GaussianNB(priors=[0.7, 0.3] if positive < negative else [0.3, 0.7])
    ),
}


@pytest.mark.parametrize("name", LABEL_DEPENDENT_MODELS)
def test_xgboost_with_text_labels_equals_xgboost_with_the_positive_class_as_one(name):
    create_model = LABEL_DEPENDENT_MODELS[name]
    expected = cross_val_score(create_model(1, 0), X, IS_FRAUD, cv=FOLDS, scoring="recall")
    assert expected.min() > 0
    actual = compute_fold_values(create_model("fraud", "ok"), X, LABELS, "recall")
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("model", "y", "pos_label"),
    [
        (XGBoost(scale_pos_weight=3), 1 - IS_FRAUD, 0),
        (LightGBM(scale_pos_weight=3), LABELS, "fraud"),
        (VotingClassifier([("only", XGBoost(scale_pos_weight=3))], voting="soft"), LABELS, "fraud"),
    ],
    ids=["xgboost", "lightgbm", "voting"],
)
def test_labels_that_the_model_accepts_keep_its_coding_with_a_note(model, y, pos_label):
    scorer = make_scorer(recall_score, pos_label=pos_label)
    expected = cross_val_score(model, X, y, cv=FOLDS, scoring=scorer)
    result = de.cross_validate(model, X, y, cv=FOLDS, metrics="recall", pos_label=pos_label)
    np.testing.assert_allclose(result.replicates["value"], expected)
    assert any("applies scale_pos_weight to" in note for note in result.notes)


def test_class_weight_follows_its_label_when_a_fold_lacks_a_class():
    y = np.digitize(X[:, 2] + RNG.normal(size=ROW_COUNT), [-1, 0, 1])
    train, test = np.flatnonzero(y[:300] != 1), np.arange(300, ROW_COUNT)

    def create_model(class_weight):
        linear = LogisticRegression(class_weight=class_weight)
        grid = {"last": [XGBoost(), linear]}
        return GridSearchCV(Pipeline([("last", XGBoost())]), grid, cv=2, refit=lambda cv_results: 1)

    reference = LogisticRegression(class_weight={0: 1, 2: 9, 3: 1}).fit(X[train], y[train])
    model = create_model({0: 1, 1: 1, 2: 9, 3: 1})
    result = de.cross_validate(model, X, y, cv=[(train, test)], metrics="accuracy")
    assert result.replicates["value"][0] == accuracy_score(y[test], reference.predict(X[test]))


@pytest.mark.slow
def test_class_weight_follows_its_label_on_dask_collections():
    y = 2 - IS_FRAUD
    linear = LogisticRegression(class_weight={1: 7})
    expected = cross_val_score(
        linear, X, y, cv=FOLDS, scoring=make_scorer(recall_score, pos_label=1)
    )
    search = dask_ml.model_selection.GridSearchCV(linear, {"C": [1.0]}, cv=2)
    actual = compute_fold_values(search, da.from_array(X, (200, 3)), y, "recall", pos_label=1)
    np.testing.assert_allclose(actual, expected)


def test_aliased_weight_request_receives_the_weights():
    weights = np.where(IS_FRAUD, 7.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        aliased = make_pipeline(LogisticRegression().set_fit_request(sample_weight="fit_weight"))
        actual = compute_fold_values(aliased, X, IS_FRAUD, "recall", sample_weight=weights)
    balanced = LogisticRegression(class_weight={0: 1, 1: 7})
    expected = cross_val_score(balanced, X, IS_FRAUD, cv=FOLDS, scoring="recall")
    np.testing.assert_allclose(actual, expected)


# Each is a model for three features, and its equivalent for the last feature alone.
INDEX_DEPENDENT_MODELS = {
    "xgboost-tuple": (
        XGBoost(monotone_constraints=(-1, 0, 1)),
        XGBoost(monotone_constraints=(1,)),
    ),
    "xgboost-string": (XGBoost(monotone_constraints="(-1)"), XGBoost()),
    "lightgbm-alias": (LightGBM(mc=[-1, 0, 1]), LightGBM(mc=[1])),
    "lightgbm-penalty": (LightGBM(feature_contri=[0.1, 0.1, 1]), LightGBM()),
    "grid": (
        GridSearchCV(XGBoost(), {"monotone_constraints": [(-1, 0, 1)]}, cv=2),
        XGBoost(monotone_constraints=(1,)),
    ),
    "interaction_cst": (
        HistGradientBoostingClassifier(max_iter=5, interaction_cst=[[0, 1], [2]]),
        HistGradientBoostingClassifier(max_iter=5),
    ),
    "max_features": (
        DecisionTreeClassifier(max_depth=2, max_features=3),
        DecisionTreeClassifier(max_depth=2),
    ),
    "length_scale": (
        GaussianProcessClassifier(RBF([9.0, 9.0, 1.0]), optimizer=None),
        GaussianProcessClassifier(RBF(1.0), optimizer=None),
    ),
    "frozen-scaler": (
        make_pipeline(FrozenEstimator(StandardScaler().fit(X)), GaussianNB()),
        GaussianNB(),
    ),
}


@pytest.mark.parametrize("name", INDEX_DEPENDENT_MODELS)
def test_feature_curve_keeps_each_parameter_on_its_feature(name):
    model, equivalent = INDEX_DEPENDENT_MODELS[name]
    y = (X[:, 2] + 0.3 * np.random.default_rng(1).normal(size=ROW_COUNT) > 0).astype(int)
    expected = cross_val_score(equivalent, X[:, 2:], y, cv=FOLDS, scoring=PROBABILITY_AUC)
    result = de.feature_curve(model, X, y, cv=FOLDS, n_features=[1])
    np.testing.assert_allclose(result.replicates["value"], expected, atol=1e-6)


def test_feature_curve_removes_features_from_a_model_without_indices():
    # Constant features would change gamma="scale".
    model = make_pipeline(StandardScaler(), SVC(C=2, class_weight="balanced"))
    expected = cross_val_score(model, X[:, 2:], IS_FRAUD, cv=FOLDS, scoring="roc_auc")
    result = de.feature_curve(model, X, IS_FRAUD, cv=FOLDS, n_features=[1])
    np.testing.assert_allclose(result.replicates["value"], expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda frozen: frozen,
        lambda frozen: make_pipeline(make_pipeline(frozen)),
        lambda frozen: make_union(frozen),
        lambda frozen: make_column_transformer((frozen, [0, 1, 2])),
    ],
    ids=["step", "pipeline", "union", "column-transformer"],
)
def test_frozen_scaler_stays_frozen_in_a_streamed_pipeline(wrap):
    scaler = StandardScaler().fit(X[:10] * [0.01, 1, 100] + 3)
    classifier = SGDClassifier(loss="log_loss", random_state=0)
    options = {"metric": "roc_auc", "fit_mode": "stream"}
    expected = compute_fold_values(classifier, scaler.transform(X), IS_FRAUD, **options)
    model = make_pipeline(wrap(FrozenEstimator(scaler)), classifier)
    np.testing.assert_allclose(compute_fold_values(model, X, IS_FRAUD, **options), expected)
    assert scaler.n_samples_seen_ == 10
