"""A check that refits is skipped if a clone would not reproduce the user's model."""

import copy
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import daskeval as de
from daskeval.evaluation.context.options import NotApplicableError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, 200, 4))
Y, Y_TEST = (RNG.random((2, 200)) < 0.4).astype(int)
WEIGHTS, OFFSETS = RNG.uniform(0.1, 3, 200), RNG.normal(size=200)
FOLDS = StratifiedKFold(2)
FOREST = RandomForestClassifier(5, random_state=0).fit(X, Y)
FROZEN = FrozenEstimator(FOREST)
LightGBM = partial(lightgbm.LGBMClassifier, n_estimators=4, verbose=-1, n_jobs=1)
XGBoost = partial(xgboost.XGBClassifier, n_estimators=4, n_jobs=1)


class SelfCloningClassifier(ClassifierMixin, BaseEstimator):
    def __sklearn_clone__(self):
        return self

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


class StateKeepingTree(DecisionTreeClassifier):
    def __sklearn_clone__(self):
        return copy.deepcopy(self)


class MeanCenterer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return X - self.mean_


class PositiveMeanCenterer(MeanCenterer):
    def fit(self, X, y=None):
        self.mean_ = X[y == 1].mean(axis=0)
        return self


class UncloneableClassifier(LogisticRegression):
    def __init__(self, C=1.0):
        super().__init__(C=C * 2)


def create_pipeline(transformer):
    return make_pipeline(transformer, LogisticRegression())


def fit_frozen(transformer):
    return FrozenEstimator(transformer.fit(X, Y))


def assert_matches_scikit_learn(model):
    scorer = make_scorer(roc_auc_score, response_method=("predict_proba", "decision_function"))
    expected = cross_val_score(model, X, Y, cv=FOLDS, scoring=scorer)
    result = de.cross_validate(model, X, Y, cv=FOLDS, metrics="roc_auc")
    np.testing.assert_allclose(result.replicates["value"], expected, atol=1e-6)


FROZEN_MODELS = {
    "calibrated": lambda: CalibratedClassifierCV(FROZEN),
    "calibrated-fitted": lambda: CalibratedClassifierCV(FROZEN).fit(X, Y),
    "voting": lambda: VotingClassifier([("a", FROZEN), ("b", GaussianNB())], voting="soft"),
    "stacking": lambda: StackingClassifier([("a", FROZEN)]),
    "fixed-threshold": lambda: FixedThresholdClassifier(FROZEN),
    "tuned-threshold": lambda: TunedThresholdClassifierCV(FROZEN),
    "last-step": lambda: make_pipeline(StandardScaler(), FROZEN),
    "grid": lambda: GridSearchCV(Pipeline([("last", GaussianNB())]), [{"last": [FROZEN]}]),
    "selector": lambda: create_pipeline(fit_frozen(SelectKBest(k=2))),
    "target-encoder": lambda: create_pipeline(
        make_column_transformer((fit_frozen(TargetEncoder()), [0]))
    ),
    "frozen-pipeline": lambda: create_pipeline(
        fit_frozen(make_pipeline(StandardScaler(), SelectKBest(k=2)))
    ),
    "user-transformer": lambda: create_pipeline(fit_frozen(PositiveMeanCenterer())),
    "bound-method": lambda: create_pipeline(FunctionTransformer(FOREST.predict_proba)),
    "global": lambda: create_pipeline(FunctionTransformer(lambda rows: FOREST.predict_proba(rows))),
    "clone-returns-self": SelfCloningClassifier,
    "clone-copies-state": lambda: StateKeepingTree().fit(X, Y),
}


@pytest.mark.parametrize("name", FROZEN_MODELS)
def test_supervised_state_that_survives_clone_is_rejected(name):
    with pytest.raises(NotApplicableError, match="stays fitted in a clone"):
        de.cross_validate(FROZEN_MODELS[name](), X, Y, cv=2)


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        KMeans(2, random_state=0),
        make_pipeline(FunctionTransformer(np.tanh), PCA(2)),
        make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough"),
        MeanCenterer(),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_frozen_unsupervised_transformer_is_allowed(transformer):
    assert_matches_scikit_learn(create_pipeline(FrozenEstimator(transformer.fit(3 * X_TEST + 1))))


@pytest.mark.parametrize(
    "model",
    [
        create_pipeline(SelectFromModel(FOREST, prefit=True)),
        StackingClassifier([("forest", FOREST)], cv="prefit"),
        TunedThresholdClassifierCV(FOREST, cv="prefit", refit=False),
    ],
    ids=["selector", "stacking", "threshold"],
)
def test_prefit_is_rejected(model):
    with pytest.raises(NotApplicableError, match="prefit"):
        de.cross_validate(model, X, Y)


@pytest.mark.parametrize("is_fitted", [True, False])
def test_evaluate_scores_a_frozen_model_only_on_the_test_set(is_fitted):
    fitted = CalibratedClassifierCV(FROZEN).fit(X, Y)
    model = fitted if is_fitted else CalibratedClassifierCV(FROZEN)
    checks = ["score", "cross_validate", "holdout"]
    report = de.evaluate(model, X, Y, test=(X_TEST, Y_TEST), checks=checks, metrics="roc_auc")
    statuses = report.verdicts.set_index("check")["status"]
    assert statuses["cross_validate"] == statuses["holdout"] == "skipped"
    expected = roc_auc_score(Y_TEST, fitted.predict_proba(X_TEST)[:, 1])
    assert report["score"].summary["estimate"][0] == pytest.approx(expected)


def test_evaluate_without_a_test_set_never_scores_a_frozen_model():
    models = {"frozen": CalibratedClassifierCV(FROZEN), "bayes": GaussianNB()}
    verdicts = de.evaluate(models, X, Y, checks=["score", "cross_validate"]).verdicts
    assert set(verdicts.loc[verdicts["model"] == "frozen", "status"]) == {"skipped"}
    with pytest.raises(ValueError, match="already fitted"):
        de.evaluate(models["frozen"].fit(X, Y), X, Y)


def test_pipeline_with_only_its_frozen_step_fitted_is_unfitted():
    with pytest.raises(ValueError, match="model must be fitted"):
        de.score(make_pipeline(StandardScaler(), FROZEN), X_TEST, Y_TEST)


def fit_repeatedly(model, method, **arguments):
    for _ in range(3):
        getattr(model, method)(X, Y, **arguments)
    return model


def fit_search_with_early_stopping():
    callbacks = [lightgbm.early_stopping(1, verbose=False)]
    search = GridSearchCV(LightGBM(), {"num_leaves": [4]}, cv=2)
    return search.fit(X, Y, eval_X=X_TEST, eval_y=Y_TEST, callbacks=callbacks)


def request_init_score():
    with sklearn.config_context(enable_metadata_routing=True):
        return make_pipeline(LightGBM().set_fit_request(init_score=True))


FIT_ARGUMENT_CASES = [
    ("eval_set", fit_search_with_early_stopping),
    ("init_model", lambda: LightGBM().fit(X, Y, init_model=LightGBM().fit(X, Y))),
    ("init_score", lambda: LightGBM().fit(X, Y, init_score=OFFSETS)),
    ("init_score", request_init_score),
    (
        "learning_rate",
        lambda: LightGBM().fit(
            X, Y, callbacks=[lightgbm.reset_parameter(learning_rate=[0.4, 0.3, 0.2, 0.1])]
        ),
    ),
    ("base_margin", lambda: XGBoost().fit(X, Y, base_margin=OFFSETS)),
    (
        "xgb_model",
        lambda: CalibratedClassifierCV(XGBoost(), cv=2).fit(X, Y, xgb_model=XGBoost().fit(X, Y)),
    ),
    ("monitor", lambda: GradientBoostingClassifier().fit(X, Y, monitor=lambda i, *_: i == 2)),
    ("partial_fit", lambda: fit_repeatedly(SGDClassifier(), "partial_fit", classes=[0, 1])),
    ("warm_start", lambda: fit_repeatedly(SGDClassifier(warm_start=True, max_iter=1), "fit")),
    ("warm_start", lambda: fit_repeatedly(MLPClassifier(2, warm_start=True, max_iter=2), "fit")),
    ("sample_weight", lambda: RandomForestClassifier(3).fit(X, Y, WEIGHTS)),
    ("sample_weight", lambda: DecisionTreeClassifier().fit(X, Y, WEIGHTS)),
    ("sample_weight", lambda: LightGBM().fit(X, Y, WEIGHTS)),
    ("clone raises", lambda: UncloneableClassifier().fit(X, Y)),
]


@pytest.mark.parametrize(("reason", "create_model"), FIT_ARGUMENT_CASES)
def test_fit_argument_that_a_refit_lacks_is_rejected(reason, create_model):
    with pytest.raises(NotApplicableError, match=reason):
        de.cross_validate(create_model(), X, Y, cv=2)


def test_weighted_model_is_refitted_when_the_run_has_weights():
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, Y, WEIGHTS)
    actual, expected = (
        de.cross_validate(estimator, X, Y, cv=2, sample_weight=WEIGHTS).summary
        for estimator in (model, clone(model))
    )
    pd.testing.assert_series_equal(actual["estimate"], expected["estimate"])


def test_evaluate_skips_only_the_model_that_needs_weights():
    models = {"weighted": DecisionTreeClassifier().fit(X, Y, WEIGHTS), "bayes": GaussianNB()}
    report = de.evaluate(models, X, Y, checks=["cross_validate"])
    is_skipped = report.verdicts.set_index("model")["status"] == "skipped"
    assert is_skipped.to_dict() == {"weighted": True, "bayes": False}


@pytest.mark.parametrize(
    "model",
    [
        LightGBM(),
        LightGBM(class_weight="balanced"),
        LightGBM(scale_pos_weight=3),
        LightGBM(boosting_type="dart"),
        XGBoost(),
        XGBoost(scale_pos_weight=3),
        SGDClassifier(random_state=0),
        LogisticRegression(warm_start=True),
        RandomForestClassifier(3, class_weight="balanced", random_state=0),
        AdaBoostClassifier(n_estimators=3, random_state=0),
        BaggingClassifier(n_estimators=3, random_state=0),
        GradientBoostingClassifier(n_estimators=3, subsample=0.5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_model_fitted_without_arguments_is_refitted(model):
    assert_matches_scikit_learn(model.fit(X, Y))
