"""Each fast path against the model's methods, on tables from a reference perturbation."""

import copy
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import xgboost
from dask_ml.wrappers import ParallelPostFit
from scipy.stats import rankdata
from sklearn import ensemble, linear_model, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from daskeval.models.boosters import wrap_booster
from daskeval.models.fast import batched, linear, strategies
from daskeval.models.fast.trees import strategy
from daskeval.models.perturbations import AdditiveNoise, ColumnReplacement
from daskeval.models.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TREES, COLUMNWISE, BATCHED = "trees", "pipelines and linear models", "batched prediction"
ROW_COUNT = 240


@pytest.fixture(autouse=True)
def force_compiled_trees(monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)


def make_labels(signal, classes, rng):
    noisy = np.nan_to_num(signal) + rng.normal(scale=0.5, size=len(signal))
    return (rankdata(noisy, "ordinal") - 1).astype(int) * classes // len(signal)


def make_numeric(seed, classes=2, missing=False, columns=6):
    """Ties, values that float32 cannot hold, and a constant column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, columns))
    X[:, 1] = X[:, 1].round(1)
    X[:, 2] = rng.integers(3, size=ROW_COUNT)
    X[:, 3] = 1 + rng.integers(40, size=ROW_COUNT) * 2.0**-24
    X[:, 4] = 7
    y = make_labels(X[:, 0] + X[:, 1] - X[:, 2] + (X[:, 3] - 1) * 1e6, classes, rng)
    if missing:
        X[:, :2][rng.random((ROW_COUNT, 2)) < 0.15] = np.nan
    return X, y


def make_mixed(seed, classes=2):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(size=ROW_COUNT)),
            "age": rng.integers(18, 60, size=ROW_COUNT),
            "town": pd.Categorical.from_codes(
                rng.integers(-1, 40, size=ROW_COUNT), [f"t{k}" for k in range(40, 0, -1)]
            ),
            "job": rng.choice(["cook", "nurse", "pilot"], size=ROW_COUNT),
            "memo": [
                " ".join(rng.choice(["late", "paid", "new", "big"], 3)) for _ in range(ROW_COUNT)
            ],
            "rate": rng.random(ROW_COUNT).astype(np.float32),
        },
        index=rng.integers(50, size=ROW_COUNT),
    )
    signal = X["size"].fillna(1) + X.age / 20 + X.town.cat.codes % 3 + (X.job == "cook")
    return X, make_labels(signal.to_numpy(), classes, rng)


def apply_reference(X, perturbation):
    if perturbation is None:
        return X
    if sp.issparse(X):
        return sp.csr_array(apply_reference(X.toarray(), perturbation))
    if X.ndim == 1:
        return (
            np.asarray(X)[perturbation.order]
            if perturbation.values is None
            else perturbation.values
        )
    table, is_frame = X.copy(), isinstance(X, pd.DataFrame)
    if isinstance(perturbation, AdditiveNoise):
        for j, delta in zip(perturbation.columns, perturbation.delta.T, strict=True):
            if is_frame:
                dtype = np.float32 if X.dtypes.iloc[j] == np.float32 else float
                table[X.columns[j]] = (X.iloc[:, j].to_numpy() + delta).astype(dtype)
            else:
                table[:, j] = X[:, j] + delta
        for part in perturbation.replacements:
            table = apply_reference(table, part)
        return table
    values = (
        perturbation.values.toarray() if sp.issparse(perturbation.values) else perturbation.values
    )
    for index, j in enumerate(perturbation.columns):
        if is_frame:
            new = X.iloc[perturbation.order, j] if values is None else values.iloc[:, index]
            table[X.columns[j]] = new.array
        else:
            table[:, j] = X[perturbation.order, j] if values is None else values[:, index]
    return table


def make_perturbations(X, other, seed=0):
    rng = np.random.default_rng(seed)
    order = rng.permutation(X.shape[0])
    if X.ndim == 1:
        return [None, ColumnReplacement((0,), order=order), ColumnReplacement((0,), values=other)]
    is_frame, column_count = isinstance(X, pd.DataFrame), X.shape[1]
    groups = [
        *((j,) for j in range(min(column_count, 6))),
        (column_count - 1, 0),
        tuple(range(column_count)),
    ]
    numeric = tuple(j for j in range(column_count) if not is_frame or X.dtypes.iloc[j].kind in "if")
    delta = rng.normal(scale=0.3, size=(X.shape[0], len(numeric)))
    cells = other.iloc if is_frame else other
    return [
        None,
        *(ColumnReplacement(group, order=order) for group in groups),
        *(ColumnReplacement(group, values=cells[:, list(group)]) for group in groups),
        AdditiveNoise(numeric, delta),
        AdditiveNoise(numeric, 0 * delta),
        AdditiveNoise(numeric[:2], delta[:, :2], (ColumnReplacement((2,), order=order),)),
        AdditiveNoise(
            (),
            delta[:, :0],
            (ColumnReplacement((2,), order=order), ColumnReplacement((0,), order=order[::-1])),
        ),
    ]


def assert_matches_model(model, X, other, strategy_name, convert_container=None, tolerance=1e-9):
    perturbations, original = make_perturbations(X, other), copy.deepcopy(X)
    predictor = Predictor(model, X, model.classes_, convert_container=convert_container)
    outputs = predictor.predict(perturbations, labels=True, scores=True)
    assert predictor.notes == []
    assert list(predictor._strategies) == [strategy_name]
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    for index, (perturbation, output) in enumerate(zip(perturbations, outputs, strict=True)):
        table = apply_reference(X, perturbation)
        table = convert_container(table) if convert_container else table
        expected = getattr(model, method)(table)
        if strategy_name == TREES:
            np.testing.assert_array_equal(output.scores, expected, strict=True)
        np.testing.assert_allclose(output.scores, expected, rtol=0, atol=tolerance)
        if index % 4 == 0:
            np.testing.assert_array_equal(model.classes_[output.labels], model.predict(table))
        assert output.probabilities == (method == "predict_proba")
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(t.todense() if sp.issparse(t) else t) for t in (X, original))
    )
    return predictor


def get_test_id(value):
    return type(value).__name__ if hasattr(value, "fit") else None


def make_xgboost(**parameters):
    return xgboost.XGBClassifier(n_estimators=8, n_jobs=1, **parameters)


def make_lightgbm(**parameters):
    defaults = {"n_estimators": 8, "min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
    return lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, **defaults | parameters)


def make_forest():
    return ensemble.RandomForestClassifier(7, random_state=0)


def make_histogram(**parameters):
    return ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3, **parameters)


def make_logistic():
    return linear_model.LogisticRegression(max_iter=2000)


NAN_TOLERANT_MODELS = [
    DecisionTreeClassifier(random_state=0),
    ExtraTreeClassifier(random_state=0),
    make_forest(),
    ensemble.ExtraTreesClassifier(5, min_samples_leaf=4, class_weight="balanced", random_state=0),
    make_histogram(),
    make_xgboost(),
    xgboost.XGBRFClassifier(n_estimators=4, n_jobs=1),
    make_lightgbm(),
    make_lightgbm(use_missing=False, sigmoid=0.7),
]


@pytest.mark.parametrize("model", NAN_TOLERANT_MODELS, ids=get_test_id)
@pytest.mark.parametrize(("classes", "missing_in_training"), [(2, True), (2, False), (11, True)])
def test_tree_scores_are_bit_identical(model, classes, missing_in_training):
    model = clone(model).fit(*make_numeric(0, classes, missing_in_training))
    assert_matches_model(model, make_numeric(1, missing=True)[0], make_numeric(0)[0], TREES)


@pytest.mark.parametrize("leaves", [2, 63, 64, 65])
def test_boosted_trees_around_the_leaf_mask_limit(leaves):
    tables = [make_mixed(seed) for seed in range(5)]
    X = pd.concat([X for X, _ in tables]).drop(columns=["job", "memo"])
    model = make_lightgbm(num_leaves=leaves).fit(X, np.concatenate([y for _, y in tables]))
    assert max(tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]) == leaves
    assert_matches_model(model, X, X[::-1], TREES)


def test_a_boosted_tree_of_maximum_depth():
    X = np.repeat(np.arange(64.0), 6).reshape(64, 6)
    for sign in (1, -1):
        model = ensemble.GradientBoostingClassifier(n_estimators=1, max_depth=None)
        model.fit(sign * X, np.arange(64) % 2)
        assert model.estimators_[0, 0].get_depth() == 63
        assert_matches_model(model, sign * X, sign * X[::-1], TREES)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (ensemble.GradientBoostingClassifier(n_estimators=8), 2),
        (ensemble.GradientBoostingClassifier(n_estimators=3), 11),
        (ensemble.GradientBoostingClassifier(n_estimators=8, loss="exponential", init="zero"), 2),
        (make_xgboost(objective="multi:softmax"), 3),
        (make_xgboost(base_score=0.3, tree_method="exact", gamma=1), 2),
        (make_lightgbm(objective="multiclassova"), 3),
        (make_lightgbm(min_child_samples=ROW_COUNT), 2),
        (DecisionTreeClassifier(min_samples_split=ROW_COUNT + 1), 2),
    ],
    ids=get_test_id,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_other_tree_parameters(model, classes, dtype):
    model = clone(model).fit(*make_numeric(0, classes))
    assert_matches_model(
        model, make_numeric(0)[0].astype(dtype), make_numeric(2)[0].astype(dtype), TREES
    )


@pytest.mark.parametrize(
    "model",
    [make_histogram(), make_xgboost(enable_categorical=True), make_lightgbm()],
    ids=get_test_id,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_native_categories(model, classes):
    (X, y), (test, _), (other, _) = (make_mixed(seed, classes) for seed in range(3))
    X, test, other = (t[["size", "age", "town", "rate"]] for t in (X, test, other))
    test["town"] = test.town.cat.reorder_categories(sorted(test.town.cat.categories))
    model = clone(model).fit(X, y)
    assert_matches_model(model, test, other, TREES)
    if not isinstance(model, ensemble.HistGradientBoostingClassifier):
        booster = model.get_booster() if hasattr(model, "get_booster") else model.booster_
        test, other = (
            t.assign(town=t.town.astype(str).replace("t3", "new")) for t in (test, other)
        )
        assert_matches_model(wrap_booster(booster), test, other, TREES)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (make_histogram(categorical_features=[2]), {}),
        (make_xgboost(enable_categorical=True, feature_types=list("qqcqqq")), {}),
        (make_lightgbm(), {"categorical_feature": [2]}),
    ],
    ids=get_test_id,
)
def test_category_codes_that_are_negative_unseen_or_fractional(model, parameters):
    model = clone(model).fit(*make_numeric(0), **parameters)
    X = make_numeric(1)[0]
    X[:120, 2] = np.resize([-1, -0.5, 0.5, 1.9, 3, 40, 1e6, np.nan], 120)
    assert_matches_model(model, X, make_numeric(2)[0], TREES)


def test_boosters_that_stopped_early():
    (X, y), eval_set = make_numeric(0), [make_numeric(1)]
    models = [
        xgboost.XGBClassifier(early_stopping_rounds=3).fit(X, y, eval_set=eval_set, verbose=False),
        make_lightgbm(n_estimators=200, early_stopping_rounds=3).fit(
            X, y, eval_X=eval_set[0][0], eval_y=eval_set[0][1]
        ),
    ]
    for model in models:
        assert_matches_model(model, X, eval_set[0][0], TREES)


@pytest.mark.parametrize(
    "model",
    [
        make_xgboost(rate_drop=0.5, one_drop=1),
        make_xgboost(missing=0),
        make_lightgbm(zero_as_missing=True),
        make_lightgbm(linear_tree=True),
        make_lightgbm(boosting_type="rf", subsample=0.5, subsample_freq=1),
        ensemble.GradientBoostingClassifier(n_estimators=3, init=GaussianNB()),
        linear_model.SGDClassifier(loss="modified_huber", random_state=0),
        type("Mine", (DecisionTreeClassifier,), {})(),
        type("LogisticRegression", (linear_model.LogisticRegression,), {})(),
        make_pipeline(PCA(3), make_logistic()),
        make_pipeline(preprocessing.FunctionTransformer(lambda X: X[:, ::-1]), make_forest()),
        KNeighborsClassifier(4),
        SVC(),
    ],
    ids=get_test_id,
)
def test_unsupported_types_and_parameters_are_only_batched(model):
    assert_matches_model(
        clone(model).fit(*make_numeric(0)), make_numeric(1)[0], make_numeric(2)[0], BATCHED
    )


@pytest.mark.parametrize(
    "model",
    [
        make_logistic(),
        LinearSVC(),
        LinearDiscriminantAnalysis("lsqr", shrinkage=0.1),
        linear_model.RidgeClassifier(fit_intercept=False),
        linear_model.Perceptron(),
        linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
    ],
    ids=get_test_id,
)
@pytest.mark.parametrize(("classes", "columns"), [(2, 6), (7, 150)])
def test_linear_models(model, classes, columns):
    (X, y), (other, _) = (make_numeric(seed, classes, columns=columns) for seed in range(2))
    assert_matches_model(clone(model).fit(X, y), X, other, COLUMNWISE)


def test_rows_that_a_perturbation_makes_equal_tie_in_a_linear_model(monkeypatch):
    monkeypatch.setattr(linear, "_MAX_CACHE_BYTES", 0)
    rng = np.random.default_rng(0)
    X = rng.choice([0.1, 0.7, 1e3 / 3], size=(1001, 3))
    model = linear_model.RidgeClassifier().fit(X, rng.integers(2, size=len(X)))
    perturbation = ColumnReplacement((1,), order=rng.permutation(len(X)))
    (output,) = Predictor(model, X, model.classes_).predict(
        [perturbation], labels=False, scores=True
    )
    assert len(np.unique(output.scores)) == 27


@pytest.mark.parametrize(
    ("model", "strategy_name"),
    [
        (make_forest(), TREES),
        (make_xgboost(), TREES),
        (make_lightgbm(), TREES),
        (make_logistic(), COLUMNWISE),
        (make_pipeline(preprocessing.MaxAbsScaler(), SVC()), COLUMNWISE),
        (KNeighborsClassifier(), BATCHED),
    ],
    ids=get_test_id,
)
def test_sparse_tables(model, strategy_name):
    (X, y), (other, _) = make_numeric(0), make_numeric(1)
    X, other = (sp.csr_array(np.where(t > 0.3, t, 0)) for t in (X, other))
    assert_matches_model(clone(model).fit(X, y), X, other, strategy_name)


def make_encoder(sparse=False, **parameters):
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
            ["rate", "size"],
        ),
        (
            preprocessing.OneHotEncoder(
                handle_unknown="infrequent_if_exist", min_frequency=5, sparse_output=sparse
            ),
            ["town", "job"],
        ),
        sparse_threshold=float(sparse),
        **parameters,
    )


def make_branching_encoder():
    return make_column_transformer(
        (TfidfVectorizer(), "memo"),
        (make_pipeline(preprocessing.StandardScaler(), PCA(2)), ["age", "rate"]),
        (preprocessing.TargetEncoder(), ["job", "town"]),
        (preprocessing.KBinsDiscretizer(3), ["rate", "age"]),
        (preprocessing.SplineTransformer(), [1, 5]),
        (preprocessing.FunctionTransformer(np.log1p), ["age"]),
        (MissingIndicator(), ["age", "size"]),
        (preprocessing.OneHotEncoder(drop="first"), ["job"]),
        ("passthrough", ["age"]),
        (preprocessing.StandardScaler(), []),
    )


@pytest.mark.parametrize(
    "steps",
    [
        [make_encoder()],
        [make_encoder(sparse=True)],
        [make_encoder().set_output(transform="pandas")],
        [make_encoder(), preprocessing.MinMaxScaler(copy=False), "passthrough", SelectKBest(k=9)],
        [make_branching_encoder(), preprocessing.MaxAbsScaler()],
    ],
    ids=["dense", "sparse", "pandas", "chain", "branches"],
)
@pytest.mark.parametrize(
    ("final_estimator", "strategy_name"),
    [(make_logistic(), COLUMNWISE), (make_xgboost(), TREES), (SVC(), COLUMNWISE)],
    ids=get_test_id,
)
def test_pipelines(steps, final_estimator, strategy_name):
    model = clone(make_pipeline(*steps, final_estimator)).fit(*make_mixed(0, 3))
    assert_matches_model(model, make_mixed(1)[0], make_mixed(2)[0], strategy_name)


def test_a_mixing_step_ends_the_shared_preprocessing():
    model = make_pipeline(make_encoder(), PCA(4), make_forest()).fit(*make_mixed(0))
    assert_matches_model(model, make_mixed(1)[0], make_mixed(2)[0], COLUMNWISE)


def test_an_imputer_that_drops_an_empty_column():
    X, y = make_numeric(0, missing=True)
    X[:, 2] = np.nan
    model = make_pipeline(SimpleImputer(add_indicator=True), make_logistic()).fit(X, y)
    assert_matches_model(model, make_numeric(1, missing=True)[0], make_numeric(2)[0], COLUMNWISE)


@pytest.mark.parametrize(
    "scaler",
    [
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_std=False),
        preprocessing.RobustScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.MaxAbsScaler(clip=True),
        preprocessing.MinMaxScaler((-2, 3)),
        preprocessing.MinMaxScaler(clip=True),
        preprocessing.QuantileTransformer(n_quantiles=20),
    ],
    ids=get_test_id,
)
def test_noise_through_scalers_and_an_imputer(scaler):
    (X, y), (other, _) = make_mixed(0, 3), make_mixed(1)
    X, other = (t[["size", "age", "town", "job"]] for t in (X, other))
    columns = make_column_transformer(
        (make_pipeline(scaler, SimpleImputer()), ["age", "size"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["town", "job"]),
        ("passthrough", ["age"]),
    )
    assert_matches_model(make_pipeline(columns, make_logistic()).fit(X, y), X, other, COLUMNWISE)


@pytest.mark.parametrize(
    ("final_estimator", "strategy_name"),
    [(make_logistic(), COLUMNWISE), (make_xgboost(), TREES)],
    ids=get_test_id,
)
def test_preprocessing_too_large_to_cache_runs_in_blocks(
    final_estimator, strategy_name, monkeypatch
):
    limits = {
        "_MAX_UNPROBED_ROWS": 0,
        "_PROBE_ROWS": 20,
        "_MAX_CACHED_CELLS": 0,
        "_BLOCK_CELLS": 5000,
    }
    for name, limit in limits.items():
        monkeypatch.setattr(strategies, name, limit)
    monkeypatch.setattr("daskeval.models.fast.preprocessing._BATCH_CELLS", 1)
    model = make_pipeline(make_encoder(), clone(final_estimator)).fit(*make_mixed(0))
    predictor = assert_matches_model(model, make_mixed(1)[0], make_mixed(2)[0], strategy_name)
    assert isinstance(predictor._strategies[strategy_name], strategies._BlockwiseStrategy)


def test_wrapped_models_keep_the_tree_path():
    assert_wrappers_keep_tree_path(make_pipeline(make_encoder(), make_forest()))


def assert_wrappers_keep_tree_path(inner):
    search = GridSearchCV(inner, {"randomforestclassifier__max_depth": [2, 4]}, cv=2)
    model = ParallelPostFit(search).fit(*make_mixed(0))
    model.classes_ = search.classes_
    assert_matches_model(model, make_mixed(1)[0], make_mixed(2)[0], TREES)


@pytest.mark.parametrize("final_estimator", [make_logistic(), MultinomialNB()], ids=get_test_id)
def test_texts(final_estimator):
    X, y = make_mixed(0)
    model = make_pipeline(TfidfVectorizer(), clone(final_estimator)).fit(X.memo, y)
    assert_matches_model(model, X.memo, make_mixed(1)[0].memo, COLUMNWISE)


@pytest.mark.parametrize(
    ("final_estimator", "strategy_name"),
    [(make_logistic(), COLUMNWISE), (make_histogram(), TREES)],
    ids=get_test_id,
)
def test_a_model_fitted_on_polars(final_estimator, strategy_name):
    X, y = make_mixed(0)
    model = make_pipeline(make_encoder(), clone(final_estimator)).fit(pl.from_pandas(X), y)
    assert_matches_model(
        model, make_mixed(1)[0], make_mixed(2)[0], strategy_name, convert_container=pl.from_pandas
    )


class UnknownClassifier:
    def __init__(self, inner):
        self.classes_, self.predict = inner.classes_, inner.predict
        self.predict_proba = inner.predict_proba


@pytest.mark.parametrize("max_batch_rows", [1, 700, 2**14])
def test_batches_of_any_size(monkeypatch, max_batch_rows):
    monkeypatch.setattr(batched, "_MAX_BATCH_ROWS", max_batch_rows)
    model = UnknownClassifier(make_pipeline(make_encoder(), make_logistic()).fit(*make_mixed(0)))
    assert_matches_model(model, make_mixed(1)[0], make_mixed(2)[0], BATCHED)
    (X, y), (other, _) = make_numeric(0), make_numeric(1)
    X, other = pd.DataFrame(X), pd.DataFrame(other)
    assert_matches_model(UnknownClassifier(make_logistic().fit(X, y)), X, other, BATCHED)


@pytest.mark.parametrize("model", [make_forest(), make_xgboost(), make_logistic()], ids=get_test_id)
def test_batches_blocks_partitions_and_threads_give_identical_scores(model, monkeypatch):
    monkeypatch.setattr(strategy, "_BLOCK_ROWS", (50, 50))
    monkeypatch.setattr(strategy, "_PERTURBATIONS_PER_TRAVERSAL", 4)
    X, y = make_numeric(0, 3)
    model, order = clone(model).fit(X, y), np.random.default_rng(0).permutation(ROW_COUNT)

    def predict_scores(predictor, perturbations):
        return [o.scores for o in predictor.predict(perturbations, labels=False, scores=True)]

    perturbations = [ColumnReplacement((j,), order=order) for j in range(6)]
    batched_scores = np.array(predict_scores(Predictor(model, X, model.classes_), perturbations))
    shared = Predictor(model, X, model.classes_)
    with ThreadPoolExecutor(3) as pool:
        threaded_scores = list(
            pool.map(lambda perturbation: predict_scores(shared, [perturbation])[0], perturbations)
        )
    partitions = [
        predict_scores(
            Predictor(model, X[rows], model.classes_),
            [ColumnReplacement((j,), values=X[order[rows]][:, [j]]) for j in range(6)],
        )
        for rows in np.split(np.arange(ROW_COUNT), [1, 8, 131])
    ]
    np.testing.assert_array_equal(threaded_scores, batched_scores)
    np.testing.assert_array_equal(np.concatenate(partitions, axis=1), batched_scores)
