"""The data, models and targets of the speed benchmark, built lazily."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TRAINING_ROWS = 4000


@dataclass(frozen=True)
class Benchmark:
    """`goal` is the target speedup. `create_pair` raises FileNotFoundError without its data."""

    label: str
    peer: str
    goal: float | None
    create_pair: Callable[[], peers.Pair]


@cache
def generate_data(rows, columns=20):
    """Training rows, and that many test rows."""
    X, y = make_classification(
        TRAINING_ROWS + rows, columns, n_informative=8, flip_y=0.05, random_state=0
    )
    X = pd.DataFrame(X).add_prefix("x")
    return X[:TRAINING_ROWS], y[:TRAINING_ROWS], X[TRAINING_ROWS:], y[TRAINING_ROWS:]


def _split_table(table, target, positive):
    X, y = table.drop(columns=target), (table[target] == positive).to_numpy(int)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    return X, y, X_test, y_test


@cache
def load_bank():
    return _split_table(pd.read_csv(PUBLIC_DATA / "bank-additional.csv", sep=";"), "y", "yes")


@cache
def load_adult():
    return _split_table(
        pd.read_csv(PUBLIC_DATA / "adult.csv", skipinitialspace=True), "income", ">50K"
    )


def create_logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def create_forest():
    return RandomForestClassifier(random_state=0)


def create_xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier()


def create_lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1)


def create_one_hot(create_estimator=None):
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(
        columns, create_estimator() if create_estimator else LogisticRegression(max_iter=1000)
    )


class CustomForest(RandomForestClassifier):
    """Fast paths do not apply to subclasses."""


class CustomLogistic(LogisticRegression):
    """A very cheap model, which exposes any overhead."""


def bind_fitted_model(pair, model, data, *counts):
    X, y, X_test, y_test = data()
    return pair(model().fit(X, y), X_test, y_test, *counts)


def bind_training_set(pair, model, data, *counts):
    return pair(model(), *data()[:2], *counts)


def bind_test_set(pair, model, data, *counts):
    return pair(model(), *data()[2:], *counts)


def create_drift_pair(rows, shift=2.0, **settings):
    X = generate_data(rows)[2]
    shifted = X[rows // 2 :]
    shifted = shifted.assign(x0=shifted["x0"] + shift * X["x0"].std())
    return peers.adversarial_validation(X[: rows // 2], shifted, **settings)


def _extract_limits(output):
    """The confidence limits in a peer's result, one row per metric."""
    if hasattr(output, "confidence_interval"):
        return np.column_stack(output.confidence_interval)
    counts = ("acc", "precision", "tpr", "tnr", "fbeta")
    triples = [getattr(output, name) for name in counts] if hasattr(output, "acc") else [output]
    return np.array(triples)[:, [0, 2]]


def _create_interval_pair(run_daskeval, run_peer):
    def read_result(result):
        bounds = result.summary[["low", "high"]].to_numpy()
        return bounds, np.diff(bounds) / 2

    return peers.Pair(run_daskeval, lambda _: _extract_limits(run_peer()), read_result, jobs=(1,))


def _iter_importance_benchmarks():
    def create_benchmark(
        description, goal, model, data, repeats, pair=peers.permutation_importance
    ):
        peer = "scikit-learn" if pair is peers.permutation_importance else "model-diagnostics"
        create_pair = partial(bind_fitted_model, pair, model, data, repeats)
        return Benchmark(
            f"permutation_importance, {description}, {repeats} repeats", peer, goal, create_pair
        )

    for name, model, rows in (
        ("random forest", create_forest, 2000),
        ("histogram boosting", partial(HistGradientBoostingClassifier, random_state=0), 5000),
        ("gradient boosting", partial(GradientBoostingClassifier, random_state=0), 5000),
        ("XGBoost", create_xgboost, 5000),
        ("LightGBM", create_lightgbm, 5000),
    ):
        yield create_benchmark(
            f"{name}, {rows:,} by 20", 10, model, partial(generate_data, rows), 10
        )
    for description, model, data in (
        ("one-hot and logistic, bank", create_one_hot, load_bank),
        ("one-hot and logistic, adult", create_one_hot, load_adult),
        ("one-hot and forest, bank", partial(create_one_hot, create_forest), load_bank),
    ):
        yield create_benchmark(description, 5, model, data, 10)
        yield create_benchmark(
            description, 2, model, data, 10, peers.create_stacked_importance_pair
        )
    opaque = partial(CustomForest, 30, random_state=0)
    for name, model, rows, goal, repeats in (
        ("forest", opaque, 1000, 2, 10),
        ("forest", opaque, 10_000, 1, 5),
        ("logistic", CustomLogistic, 1000, 2, 10),
        ("logistic", CustomLogistic, 50_000, 1, 5),
    ):
        description = f"opaque {name}, {rows:,} by 20"
        yield create_benchmark(description, goal, model, partial(generate_data, rows), repeats)


def iter_target_benchmarks():
    yield from _iter_importance_benchmarks()
    for description, model, data in (
        ("logistic, 10,000 by 20", create_logistic, partial(generate_data, 10_000)),
        ("one-hot and logistic, bank", create_one_hot, load_bank),
        ("one-hot and logistic, adult", create_one_hot, load_adult),
    ):
        create_pair = partial(bind_fitted_model, peers.perturbation_test, model, data, 50)
        yield Benchmark(f"perturbation_test, {description}, 50 draws", "a loop", 3, create_pair)
    yield Benchmark(
        "y_randomization, one-hot and logistic, bank, 49 permutations",
        "permutation_test_score",
        2.5,
        partial(bind_training_set, peers.y_randomization, create_one_hot, load_bank, 49),
    )
    for description, shift in (("no drift", 0.0), ("a column moved by 2 deviations", 2.0)):
        create_pair = partial(create_drift_pair, 5000, shift, max_iter=1000)
        label = f"adversarial_validation, 5,000 by 20, {description}"
        yield Benchmark(label, "cross_val_score of 1,000 rounds", 10, create_pair)
    for benchmark in iter_fit_benchmarks():
        yield Benchmark(benchmark.label, benchmark.peer, 1, benchmark.create_pair)
    yield Benchmark(
        "evaluate, one-hot and logistic, bank",
        "those peers in turn",
        3,
        lambda: peers.evaluate(create_one_hot(), *load_bank()),
    )


def iter_interval_benchmarks():
    from intervals import iter_cases

    for label, peer, goal, run_daskeval, run_peer in iter_cases():
        yield Benchmark(label, peer, goal, partial(_create_interval_pair, run_daskeval, run_peer))


def iter_fit_benchmarks():
    """The goal is the speedup of two workers over one."""
    fitting = partial(bind_test_set, model=create_forest, data=partial(generate_data, 1000))
    ten_folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for label, peer, pair in (
        ("cross_validate, 10 folds", "cross_validate", partial(peers.cross_validate, cv=ten_folds)),
        ("bootstrap, 11 resamples", "a loop", partial(peers.bootstrap, resamples=11)),
    ):
        yield Benchmark(f"{label}, random forest, 1,000 by 20", peer, 1.8, partial(fitting, pair))


def iter_check_benchmarks(rows):
    """A logistic pipeline on 20 features, which exposes each check's overhead."""
    data = partial(generate_data, rows)
    for bind, pair, description, *counts in (
        (bind_fitted_model, peers.score, ""),
        (bind_fitted_model, peers.score_predictions, ""),
        (bind_test_set, peers.holdout, ""),
        (bind_test_set, peers.cross_validate, ""),
        (bind_test_set, peers.learning_curve, ""),
        (bind_test_set, peers.bootstrap, ", 20 resamples", 20),
        (bind_test_set, peers.y_randomization, ", 9 permutations", 9),
        (bind_fitted_model, peers.perturbation_test, ", 10 draws", 10),
        (bind_fitted_model, peers.permutation_importance, ", 5 repeats", 5),
    ):
        create_pair = partial(bind, pair, create_logistic, data, *counts)
        yield Benchmark(
            f"{pair.__name__}{description}, {rows:,} rows", "scikit-learn", None, create_pair
        )
    label = f"adversarial_validation, {rows:,} rows"
    yield Benchmark(label, "scikit-learn", None, partial(create_drift_pair, rows))


def iter_cold_benchmarks():
    yield from iter_check_benchmarks(500)
    create_pair = partial(
        bind_fitted_model,
        peers.permutation_importance,
        create_forest,
        partial(generate_data, 500),
        5,
    )
    yield Benchmark(
        "permutation_importance, random forest, 500 rows", "scikit-learn", None, create_pair
    )
