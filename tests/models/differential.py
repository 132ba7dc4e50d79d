"""Comparisons of the checks with scikit-learn's loop, and of the fast paths with `fast=False`."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import daskeval as de

ROW_COUNT = 180


def make_dataset(class_count, mixed_types, seed=0):
    """Features that stay positive under noise, which the naive Bayes classifiers require."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(ROW_COUNT) % class_count)
    X = pd.DataFrame(rng.uniform(1, 3, size=(ROW_COUNT, 3)), columns=["a", "b", "c"])
    X["a"] += 0.7 * y
    X["b"] += 0.5 * (y == 1)
    X["flag"] = 1.0 + (rng.random(ROW_COUNT) < 0.3 + 0.2 * y)
    if mixed_types:
        X["c"] = X["c"].mask(rng.random(ROW_COUNT) < 0.1)
        X["color"] = np.array(["red", "green", "blue", "grey"])[y + rng.integers(2, size=ROW_COUNT)]
    return X, y


def add_preprocessing(classifier):
    preprocessor = make_column_transformer(
        (make_pipeline(SimpleImputer(), MinMaxScaler((1, 2), clip=True)), ["a", "b", "c"]),
        (OneHotEncoder(sparse_output=False), ["color"]),
        remainder="passthrough",
    )
    return make_pipeline(preprocessor, classifier)


def assert_cross_validation_matches(model, X, y):
    fitted = clone(model).fit(X, y)
    scorers = {"accuracy": "accuracy", "balanced_accuracy": "balanced_accuracy"}
    has_probabilities, is_binary = hasattr(fitted, "predict_proba"), y.max() == 1
    if has_probabilities:
        scorers["log_loss"] = "neg_log_loss"
        scorers["roc_auc"] = score_binary_probabilities if is_binary else "roc_auc_ovr"
    elif is_binary and hasattr(fitted, "decision_function"):
        scorers["roc_auc"] = "roc_auc"
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    expected = cross_validate(model, X, y, cv=folds, scoring=scorers, error_score="raise")
    result = de.cross_validate(model, X, y, cv=folds, metrics=list(scorers))
    for metric in scorers:
        actual = result.replicates.query("metric == @metric")["value"]
        # scikit-learn computes the log loss of float32 probabilities in float32.
        np.testing.assert_allclose(actual, np.abs(expected[f"test_{metric}"]), 1e-6, err_msg=metric)
    return fitted, list(scorers)


def score_binary_probabilities(model, X, y):
    """The "roc_auc" scorer prefers decision_function, whose ties may differ."""
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


def assert_fast_paths_match(model, X, y, metrics):
    """Return the notes that only the runs with fast paths have."""
    checks = {de.permutation_importance: {}, de.perturbation_test: {"category_noise": 0.2}}
    notes = set()
    for check, options in checks.items():
        actual, expected = (
            check(model, X, y, n_repeats=4, metrics=metrics, batch_size=20, fast=fast, **options)
            for fast in (True, False)
        )
        assert np.isfinite(expected.replicates["value"]).all()
        pd.testing.assert_frame_equal(actual.replicates, expected.replicates, rtol=0, atol=1e-7)
        notes |= set(actual.notes) - set(expected.notes)
    return notes


def assert_classifier_matches(classifier, class_count, in_pipeline):
    model = add_preprocessing(classifier) if in_pipeline else classifier
    fitted, metrics = assert_cross_validation_matches(
        model, *make_dataset(class_count, in_pipeline)
    )
    X_test, y_test = make_dataset(class_count, in_pipeline, seed=1)
    # Equal numbers would prove nothing about a fast path that was abandoned.
    assert assert_fast_paths_match(fitted, X_test, y_test, metrics) == set()
