"""A check inside evaluate gives the tables of that check alone, whatever the options."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import daskeval as de

MODELS = {
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(max_depth=3, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "ridge": RidgeClassifier(),
}
ARGUMENTS = {
    "score": {},
    "holdout": {"test_size": 0.3},
    "cross_validate": {"cv": 3},
    "bootstrap": {"n_resamples": 3},
    "learning_curve": {"cv": 2, "n_rows": [20, 30]},
    "y_randomization": {"n_permutations": 3},
    "leakage": {},
    "adversarial_validation": {"cv": 2, "model": GaussianNB()},
    "perturbation_test": {"n_repeats": 2},
    "permutation_importance": {"n_repeats": 2},
    "feature_curve": {"cv": 2, "n_features": [1, 3]},
}
FEATURES = ["a", "b", "c"]
OPTIONS = st.fixed_dictionaries(
    {"random_state": st.integers(0, 2**32 - 1), "interval_resamples": st.just(20)},
    optional={
        "metrics": st.lists(
            st.sampled_from(["accuracy", "f1", "mcc", "roc_auc"]),
            min_size=1,
            max_size=2,
            unique=True,
        ),
        "groups": st.just("group"),
        "time": st.just("day"),
        "sample_weight": st.just("weight"),
        "by": st.just("c"),
        "threshold": st.sampled_from([0.3, 0.6]),
        "confidence_level": st.sampled_from([0.8, 0.99]),
        "interval": st.sampled_from(["bootstrap", "none"]),
        "max_train_rows": st.just(60),
        "batch_size": st.integers(1, 4),
        "fast": st.booleans(),
    },
)


def create_table(rng, class_count, row_count=150):
    y = rng.permutation(row_count) % class_count
    columns = {
        "a": rng.normal(size=row_count) + y,
        "b": rng.normal(size=row_count),
        "c": rng.integers(3, size=row_count),
        "group": np.arange(row_count) // 3,
        "day": np.arange(row_count) // 5,
        "weight": rng.exponential(size=row_count),
    }
    return pd.DataFrame(columns).assign(y=y)


def run_standalone(check, models, train, test, options):
    function, arguments = getattr(de, check), ARGUMENTS[check] | options
    if check == "leakage":
        return function(train, "y", **arguments)
    if check == "adversarial_validation":
        return function(
            train, test, **arguments | {"metrics": None, "drop": [*options["drop"], "y"]}
        )
    if check == "y_randomization":
        return function(models, train, "y", test=(test, "y"), **arguments)
    takes_fitted = check in ("score", "perturbation_test", "permutation_importance")
    return function(models, test if takes_fitted else train, "y", **arguments)


def select_comparable_rows(table):
    """Without the baseline, which only evaluate adds, and the measured times."""
    table = table.drop(columns=["fit_seconds", "predict_seconds"], errors="ignore")
    if "model" in table:
        table = table[table["model"] != "baseline"]
    return table.reset_index(drop=True)


def assert_evaluate_equals_checks(model_names, class_count, options):
    rng = np.random.default_rng(options["random_state"])
    train, test = create_table(rng, class_count), create_table(rng, class_count)
    roles = {"group", "day", "weight"} - {v for v in options.values() if isinstance(v, str)}
    options = options | {"drop": sorted(roles)} | ({"threshold": None} if class_count > 2 else {})
    models = {name: clone(MODELS[name]).fit(train[FEATURES], train["y"]) for name in model_names}
    report = de.evaluate(models, train, "y", test=(test, "y"), checks=ARGUMENTS, **options)
    assert set(ARGUMENTS) - set(report) == ({"bootstrap"} if "time" in options else set())
    for check, result in report.items():
        expected = run_standalone(check, models, train, test, options).all_tables
        for name in expected.keys() - {"comparison"}:
            pd.testing.assert_frame_equal(
                select_comparable_rows(result.all_tables[name]),
                select_comparable_rows(expected[name]),
                rtol=1e-9,
                obj=f"{check}.{name}",
            )


CASES = st.tuples(
    st.lists(st.sampled_from(list(MODELS)), min_size=1, max_size=2, unique=True),
    st.sampled_from([2, 2, 3]),
    OPTIONS,
)


@settings(max_examples=5, phases=[Phase.generate])
@given(CASES)
def test_each_check_in_evaluate_equals_that_check_alone(case):
    assert_evaluate_equals_checks(*case)


@pytest.mark.slow
@settings(max_examples=60, phases=[Phase.generate])
@given(CASES)
def test_each_check_in_evaluate_equals_that_check_alone_at_length(case):
    assert_evaluate_equals_checks(*case)
