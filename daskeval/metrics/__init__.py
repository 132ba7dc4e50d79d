"""Metrics, confidence intervals and hypothesis tests, as pure functions of predictions."""

from daskeval.metrics.comparison import compare_predictions
from daskeval.metrics.computation import compute_metrics, compute_no_information_scores
from daskeval.metrics.drift import (
    compute_adversarial_p_value,
    compute_mann_whitney_z,
    compute_stability_index,
)
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import LabeledPredictions
from daskeval.metrics.registry import resolve_metrics
from daskeval.metrics.replicates import (
    compare_folds,
    compute_draw_interval,
    compute_fold_interval,
    compute_permutation_p_value,
)
from daskeval.metrics.summary import build_slice_table, summarize_metrics
from daskeval.metrics.tables import build_detail_tables
from daskeval.metrics.thresholds import ThresholdRule, parse_threshold, select_threshold
from daskeval.metrics.uncertainty import IntervalOptions

__all__ = [
    "IntervalOptions",
    "LabeledPredictions",
    "Metric",
    "ThresholdRule",
    "build_detail_tables",
    "build_slice_table",
    "compare_folds",
    "compare_predictions",
    "compute_adversarial_p_value",
    "compute_draw_interval",
    "compute_fold_interval",
    "compute_mann_whitney_z",
    "compute_metrics",
    "compute_no_information_scores",
    "compute_permutation_p_value",
    "compute_stability_index",
    "parse_threshold",
    "resolve_metrics",
    "select_threshold",
    "summarize_metrics",
]
