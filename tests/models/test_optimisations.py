"""Each optimisation that the manual names is taken: calls and rows are counted, never timed.

The engine's tests cover serialization, single uploads, one read per scan and checkpoints, and
test_predictor.py the deferred import of numba.
"""

import functools

import lightgbm
import numpy as np
import pytest
import xgboost
from dask_ml.wrappers import Incremental, ParallelPostFit
from sklearn import ensemble, linear_model, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import daskeval as de
from daskeval.metrics import resampling, resampling_units
from daskeval.models.fast import strategies
from daskeval.models.fast.trees import kernels, strategy
from daskeval.models.perturbations import ColumnReplacement
from daskeval.models.predictor import Predictor

ROW_COUNT, REPEAT_COUNT = 600, 8
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROW_COUNT, 4))
y = (X[:, 0] + X[:, 1] + RNG.normal(size=ROW_COUNT) > 0).astype(int)
# The sample on which a fast path is compared with the model's methods.
SAMPLE_ROW_COUNT = 192


@pytest.fixture(autouse=True)
def force_compiled_trees(monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)


@pytest.fixture
def record_calls(monkeypatch):
    """Record `describe(*args)` for each call of a method: by default, the number of rows."""

    def patch_attribute(owner, name, describe=lambda self, table, *args: table.shape[0]):
        calls, function = [], getattr(owner, name)

        @functools.wraps(function, updated=())
        def record_call(*args, **kwargs):
            calls.append(describe(*args))
            return function(*args, **kwargs)

        monkeypatch.setattr(owner, name, record_call)
        return calls

    return patch_attribute


def run_check(check, model, table=X, **options):
    """One batch holds all replicates, so that the counts do not depend on timing."""
    options |= {"n_repeats": REPEAT_COUNT, "batch_size": 1000, "metrics": "roc_auc"}
    return check(model, table, y, **options)


TREE_MODELS = [
    DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(3),
    ensemble.ExtraTreesClassifier(3),
    ensemble.GradientBoostingClassifier(n_estimators=3),
    ensemble.HistGradientBoostingClassifier(max_iter=3),
    xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
    lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
]
LINEAR_MODELS = [
    linear_model.LogisticRegression(class_weight="balanced"),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(),
    linear_model.Perceptron(),
    LinearSVC(),
    LinearDiscriminantAnalysis(),
]


@pytest.mark.parametrize("check", [de.permutation_importance, de.perturbation_test])
@pytest.mark.parametrize("model", TREE_MODELS + LINEAR_MODELS, ids=lambda m: type(m).__name__)
def test_trees_and_linear_models_predict_only_the_baseline_and_a_sample(model, check, record_calls):
    model = clone(model).fit(X, y)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    row_counts = record_calls(type(model), method)
    run_check(check, model)
    assert sorted(row_counts) == [SAMPLE_ROW_COUNT, ROW_COUNT]


def test_raw_boosters_predict_only_the_baseline_and_a_sample(record_calls):
    xgboost_model, lightgbm_model = (clone(model).fit(X, y) for model in TREE_MODELS[-2:])
    for booster, method in [
        (xgboost_model.get_booster(), "inplace_predict"),
        (lightgbm_model.booster_, "predict"),
    ]:
        row_counts = record_calls(type(booster), method)
        run_check(de.permutation_importance, booster)
        # XGBoost's base margin is read from one row.
        assert sorted(count for count in row_counts if count > 1) == [SAMPLE_ROW_COUNT, ROW_COUNT]


@pytest.mark.parametrize(
    ("model", "kernel"), [(TREE_MODELS[1], "add_trees"), (TREE_MODELS[3], "add_small_trees")]
)
def test_one_traversal_serves_64_perturbations(model, kernel, record_calls):
    model = clone(model).fit(X, y)
    perturbation_counts = record_calls(kernels, kernel, lambda *args: args[-1].shape[1])
    perturbations = [
        ColumnReplacement((0,), order=np.roll(np.arange(200), shift)) for shift in range(1, 71)
    ]
    Predictor(model, X[:200], model.classes_).predict(perturbations, labels=False, scores=True)
    assert perturbation_counts == [64, 6]


def test_kernels_are_cached_on_disk():
    assert kernels.add_trees.stats.cache_path
    assert kernels.add_small_trees.stats.cache_path


@pytest.mark.parametrize("step", [preprocessing.StandardScaler(), SimpleImputer()])
def test_noise_on_scaled_or_imputed_features_goes_to_the_margin(step, record_calls):
    model = make_pipeline(step, linear_model.LogisticRegression()).fit(X, y)
    row_counts = record_calls(type(step), "transform")
    run_check(de.perturbation_test, model)
    assert sorted(row_counts) == [SAMPLE_ROW_COUNT, ROW_COUNT, ROW_COUNT]


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((preprocessing.StandardScaler(), [0, 1]), remainder="passthrough"),
        preprocessing.OneHotEncoder(sparse_output=False),
        preprocessing.OrdinalEncoder(),
        preprocessing.RobustScaler(),
        SimpleImputer(),
        preprocessing.KBinsDiscretizer(2, encode="ordinal"),
        preprocessing.SplineTransformer(),
        SelectKBest(k=2),
        TfidfVectorizer(tokenizer=str.split, token_pattern=None),
    ],
    ids=lambda step: type(step).__name__,
)
def test_permutations_share_one_transform(step, record_calls):
    table = X.round()
    if isinstance(step, TfidfVectorizer):
        table = np.array([" ".join(map(str, row)) for row in table], dtype=object)
    final_estimator = ensemble.AdaBoostClassifier(n_estimators=2)
    model = make_pipeline(step, final_estimator).fit(table, y)
    row_counts = record_calls(type(step), "transform")
    run_check(de.permutation_importance, model, table)
    # The sample, the baseline, and one transform for all permutations.
    assert sorted(row_counts) == [SAMPLE_ROW_COUNT, ROW_COUNT, ROW_COUNT]


def test_a_transformed_table_is_kept_between_batches_unless_it_is_too_large(
    record_calls, monkeypatch
):
    model = make_pipeline(preprocessing.SplineTransformer(), LINEAR_MODELS[1]).fit(X, y)
    row_counts = record_calls(preprocessing.SplineTransformer, "transform")
    de.permutation_importance(model, X, y, n_repeats=2, batch_size=1)
    assert row_counts.count(ROW_COUNT) == 2
    row_counts.clear()
    for name in ("_MAX_UNPROBED_ROWS", "_MAX_CACHED_CELLS", "_BLOCK_CELLS"):
        monkeypatch.setattr(strategies, name, 0)
    run_check(de.permutation_importance, model)
    assert row_counts.count(ROW_COUNT) == 1
    assert strategies._PROBE_ROWS in row_counts


@pytest.mark.parametrize(
    "wrap_estimator",
    [
        lambda model: GridSearchCV(model, {"alpha": [0.1]}, cv=2).fit(X, y),
        lambda model: FrozenEstimator(model.fit(X, y)),
        lambda model: ParallelPostFit(model).fit(X, y),
        lambda model: Incremental(model).fit(X, y, classes=[0, 1]),
    ],
    ids=["search", "frozen", "parallel_post_fit", "incremental"],
)
def test_wrapped_models_keep_their_fast_path(wrap_estimator, record_calls):
    model = wrap_estimator(linear_model.SGDClassifier())
    row_counts = record_calls(linear_model.SGDClassifier, "decision_function")
    run_check(de.permutation_importance, model)
    assert sorted(row_counts) == [SAMPLE_ROW_COUNT, ROW_COUNT]


def test_copies_share_calls_of_up_to_16384_rows(record_calls):
    row_counts = record_calls(GaussianNB, "predict_proba")
    run_check(de.permutation_importance, GaussianNB().fit(X, y))
    assert sorted(row_counts) == [SAMPLE_ROW_COUNT, ROW_COUNT, 5 * ROW_COUNT, 27 * ROW_COUNT]


def test_unchanged_rows_are_not_predicted_again(record_calls):
    table = np.arange(ROW_COUNT)[:, None] < 3
    row_counts = record_calls(GaussianNB, "predict_proba")
    run_check(de.permutation_importance, GaussianNB().fit(table, y), table * 1.0)
    # Each permutation changes at most six rows.
    assert sum(row_counts) <= SAMPLE_ROW_COUNT + 2 * ROW_COUNT + 6 * REPEAT_COUNT


def test_fast_false_predicts_each_whole_table(record_calls):
    model = linear_model.LogisticRegression().fit(X, y)
    row_counts = record_calls(type(model), "predict_proba")
    run_check(de.permutation_importance, model, fast=False)
    assert row_counts == [ROW_COUNT] * (1 + 4 * REPEAT_COUNT)


def test_labels_are_read_from_scores_after_one_sample_for_all_folds(record_calls):
    row_counts = record_calls(GaussianNB, "predict")
    de.cross_validate(GaussianNB(), X, y, cv=3)
    (row_count,) = row_counts
    assert row_count < 128


@pytest.mark.parametrize(("fast", "expected"), [(True, 2 * 2), (False, 2 * 6)])
def test_label_permutations_share_unsupervised_preprocessing(fast, expected, record_calls):
    fits = record_calls(preprocessing.StandardScaler, "fit")
    model = make_pipeline(preprocessing.StandardScaler(), GaussianNB())
    de.y_randomization(model, X, y, cv=2, n_permutations=5, fast=fast)
    # In each fold: one fit for the true labels, and one for all or for each permutation.
    assert len(fits) == expected


def test_the_checks_of_evaluate_share_one_fit(record_calls):
    fits = record_calls(GaussianNB, "fit")
    checks = {"holdout": {}, "permutation_importance": {}, "perturbation_test": {}}
    de.evaluate(GaussianNB(), X, y, checks=checks)
    assert len(fits) == 1


def test_intervals_resample_cells_units_and_bins_instead_of_rows(record_calls, monkeypatch):
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(2, size=40_000), rng.random(40_000)
    score = functools.partial(de.score_predictions, labels, y_score=scores)
    unit_counts = record_calls(resampling_units.Units, "draw_counts", lambda self, *args: self.size)
    bin_counts = record_calls(resampling, "build_bin_table", lambda *args: len(args[-1]))
    score(metrics="f1", interval="bootstrap")
    assert unit_counts == []
    score(metrics="average_precision", interval="bootstrap")
    assert unit_counts == [2000]
    assert 0 < max(bin_counts) < 1000


def test_a_custom_metric_gets_fewer_resamples_of_many_rows(monkeypatch):
    monkeypatch.setattr(resampling, "_MAX_CUSTOM_METRIC_ROWS", ROW_COUNT)
    calls = []

    def compute_agreement(y_true, y_pred):
        calls.append(len(y_true))
        return np.mean(y_true == y_pred)

    de.score_predictions(y, (X[:, 0] > 0) * 1, metrics=de.Metric(compute_agreement, "agreement"))
    assert 30 <= len(calls) < 60
