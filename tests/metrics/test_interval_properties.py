"""Every interval is ordered, lies within its metric's bounds and contains its estimate."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, ShuffleSplit

import daskeval as de
from daskeval.metrics import resolve_metrics

METRIC_NAMES = [
    *("accuracy", "precision", "recall", "specificity", "npv", "f1", "jaccard", "f1_macro"),
    *("precision_weighted", "specificity_micro", "jaccard_micro", "balanced_accuracy", "mcc"),
    *("kappa", "roc_auc", "roc_auc_ovo", "roc_auc_ovr_weighted", "roc_auc_ovo_weighted", "gini"),
    *("average_precision", "ks", "recall@fpr=0.1", "precision@top=0.3", "log_loss", "brier"),
    *("neg_log_loss", "neg_brier_score"),
]
BINARY_METRIC_NAMES = ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"]
TOLERANCE = 1e-9


class ColumnScorer(ClassifierMixin, BaseEstimator):
    """Reads each class's score from its column, scaled by the class's training frequency."""

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.counts_ = np.unique(y, return_counts=True)
        return self

    def predict_proba(self, X):
        scores = X[:, self.classes_] * self.counts_ + 1e-30
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@st.composite
def generate_cases(draw, min_row_count, max_row_count):
    """Labels, two tables of probabilities, and the options of a check."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count = draw(st.integers(min_row_count, max_row_count))
    class_count = draw(st.integers(2, min(4, row_count)))
    prior = np.geomspace(1, draw(st.sampled_from([1, 0.3, 0.02])), class_count)
    y = rng.choice(class_count, row_count, p=prior / prior.sum())
    y[:class_count] = np.arange(class_count)
    margins = draw(st.sampled_from([-50, -1, 0, 1, 4, 50])) * np.eye(class_count)[y]
    margins = margins + draw(st.sampled_from([0, 1, 1])) * rng.normal(size=(2, *margins.shape))
    odds = np.exp(margins.round() if draw(st.booleans()) else margins)
    exponents = draw(st.sampled_from([None, None, 0, 1, 20, 300]))
    weights = None
    if exponents is not None:
        weights = 10 ** rng.uniform(-exponents, exponents, row_count)
        weights[1:] *= rng.random(row_count - 1) >= draw(st.sampled_from([0, 0.4]))
    group_count = draw(st.sampled_from([0, 0, 1, 2, 4, 12]))
    names = METRIC_NAMES + BINARY_METRIC_NAMES * (class_count == 2)
    options = {
        "metrics": draw(st.lists(st.sampled_from(names), min_size=3, max_size=6, unique=True)),
        "sample_weight": weights,
        "groups": rng.integers(group_count, size=row_count) if group_count else None,
        "interval": draw(st.sampled_from(["auto", "auto", "delong", "bootstrap"])),
        "interval_resamples": draw(st.sampled_from([2, 30, 200])),
        "confidence_level": draw(st.sampled_from([0.05, 0.95, 0.95, 0.9999])),
    }
    return y, odds / odds.sum(axis=2, keepdims=True), options


def assert_valid_intervals(result, class_count):
    for name, table in result.all_tables.items():
        if "low" not in table:
            continue
        for row in table.to_dict("records"):
            lower, upper = 0, 1
            if "metric" in row:
                lower, upper = resolve_metrics(row["metric"], class_count)[0].bounds
            if name == "comparison":
                lower, upper = lower - upper, upper - lower
                assert np.isnan(row["p_value"]) or 0 <= row["p_value"] <= 1, row
            estimate = row.get("estimate", np.nan)
            assert np.isnan(estimate) or lower - TOLERANCE <= estimate <= upper + TOLERANCE, row
            assert np.isnan(row["low"]) == np.isnan(row["high"]), (name, row)
            if not np.isnan(row["low"]):
                assert lower <= row["low"] <= row["high"] <= upper, (name, row)
            if not np.isnan(row["low"]) and "estimate" in row:
                assert row["low"] - TOLERANCE <= estimate <= row["high"] + TOLERANCE, (name, row)


def check_fixed_models(case):
    y, scores, options = case
    slices = np.arange(len(y)) % 3
    result = de.score_predictions(y, y_score=dict(enumerate(scores)), by=slices, **options)
    assert_valid_intervals(result, scores.shape[2])


REFITTING_CHECKS = st.sampled_from(
    [
        (de.cross_validate, {"cv": 2}),
        (de.cross_validate, {"cv": 3, "n_repeats": 2}),
        (de.cross_validate, {"cv": KFold(4)}),
        (de.cross_validate, {"cv": ShuffleSplit(1, test_size=0.5)}),
        (de.cross_validate, {"cv": LeaveOneOut()}),
        (de.holdout, {"test_size": 0.4}),
        (de.bootstrap, {"n_resamples": 6}),
        (de.learning_curve, {"cv": 2}),
        (de.y_randomization, {"cv": 2, "n_permutations": 2}),
    ]
)


def check_refitted_models(case, check_with_arguments):
    (y, scores, options), (check, arguments) = case, check_with_arguments
    if options["groups"] is not None:
        assume(len(np.unique(options["groups"])) >= 4)
        if not isinstance(arguments.get("cv", 0), int):
            arguments = {"cv": LeaveOneGroupOut()}
    result = check(ColumnScorer(), scores[0], y, **arguments, **options)
    assert_valid_intervals(result, scores.shape[2])


EXAMPLE_COUNTS = [30, pytest.param(1000, marks=pytest.mark.slow)]


@pytest.mark.parametrize("example_count", EXAMPLE_COUNTS)
def test_intervals_of_fixed_models_are_within_bounds(example_count):
    settings(max_examples=example_count)(given(generate_cases(2, 40))(check_fixed_models))()


@pytest.mark.parametrize("example_count", EXAMPLE_COUNTS)
def test_intervals_of_refitted_models_are_within_bounds(example_count):
    cases = given(generate_cases(8, 24), REFITTING_CHECKS)
    settings(max_examples=example_count)(cases(check_refitted_models))()
