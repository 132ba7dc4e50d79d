"""Confidence intervals and tests over replicates: folds, random draws and permutations."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from daskeval.metrics.bootstrap import compute_std
from daskeval.metrics.comparison import Difference, build_comparison_table
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import Array
from daskeval.metrics.uncertainty import compute_critical_value

_NO_INTERVAL = (math.nan, math.nan)
_TIE_TOLERANCE = 1e-12
# The folds' training sets overlap, so the fixed-model standard error is too small for pooled rows.
POOLED_ERROR_FACTOR = math.sqrt(2)


def _compute_corrected_error(
    values: Array, n_folds: int, test_train_ratio: float
) -> tuple[float, float, float]:
    """The mean over folds, Nadeau and Bengio's standard error, and the effective fold count."""
    values = np.asarray(values, float)
    defined_values = values[np.isfinite(values)]
    if len(defined_values) < 2:
        return float(defined_values[0]) if len(defined_values) else math.nan, math.nan, math.nan
    # Repeats reuse the same rows, so they add no folds; undefined folds reduce the count.
    folds = max(n_folds * len(defined_values) / len(values), 1)
    error = compute_std(defined_values, np.abs(defined_values).max()) * math.sqrt(
        1 / folds + test_train_ratio
    )
    return float(defined_values.mean()), error, folds


def compute_fold_interval(
    values: Array,
    n_folds: int,
    test_train_ratio: float,
    level: float,
    bounds: tuple[float, float],
    fixed_model_interval: tuple[float, float] | None = None,
) -> tuple[float, float]:
    """The corrected t interval of the mean over folds, extended to contain `fixed_model_interval`.

    `n_folds` counts the folds of one repeat, and `test_train_ratio` is test rows / training rows.
    NaN if fewer than two folds have a value, or if the interval would have zero width.

    Examples
    --------
    >>> np.round(compute_fold_interval(np.r_[0.8, 0.9, 0.85, 0.8, 0.9], 5, 0.25, 0.95, (0, 1)), 3)
    array([0.757, 0.943])
    """
    mean, error, folds = _compute_corrected_error(values, n_folds, test_train_ratio)
    if math.isnan(error):
        return _NO_INTERVAL
    half_width = error * compute_critical_value(level, folds)
    low, high = mean - half_width, mean + half_width
    if fixed_model_interval is not None:
        low, high = np.fmin(low, fixed_model_interval[0]), np.fmax(high, fixed_model_interval[1])
    return _clip_interval(low, high, bounds) if low < high else _NO_INTERVAL


def compare_folds(
    values_by_model: Mapping[Any, Array],
    metrics: Sequence[Metric],
    n_folds: int,
    test_train_ratio: float,
    level: float,
) -> pd.DataFrame:
    """Compare every pair of models by the corrected t test on their per-fold differences.

    Each array has the shape (splits, metrics). Other parameters are as in `compute_fold_interval`.
    """

    def compare_pair(first: Array, second: Array, metric: Metric) -> Difference:
        differences = first - second
        differences[np.abs(differences) < _TIE_TOLERANCE * np.abs(first)] = 0
        mean, error, folds = _compute_corrected_error(differences, n_folds, test_train_ratio)
        if math.isnan(error):
            return Difference(mean)
        difference = Difference.from_error(mean, error, folds, level, "corrected t")
        best_value = metric.bounds[metric.greater_is_better]
        if not error and best_value in (np.nanmean(first), np.nanmean(second)):
            # Zero variance caused by a perfect score does not measure the uncertainty.
            return difference._replace(low=math.nan, high=math.nan)
        return difference

    columns = {name: np.asarray(values, dtype=float).T for name, values in values_by_model.items()}
    by_pair = {
        (a, b): list(map(compare_pair, columns[a], columns[b], metrics, strict=True))
        for a, b in combinations(columns, 2)
    }
    return build_comparison_table(by_pair, metrics)


def widen_pooled_interval(
    estimate: float, low: float, high: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    """A fixed model's interval, widened for rows that several refitted models predicted."""
    low, high = (estimate + POOLED_ERROR_FACTOR * (end - estimate) for end in (low, high))
    return _clip_interval(low, high, bounds)


def widen_pooled_comparison(table: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """Inflate the standard errors of `compare_predictions` for pooled out-of-fold rows."""
    differences: dict[tuple[Any, Any], list[Difference]] = {}
    for row in table.to_dict("records"):
        ends = widen_pooled_interval(row["difference"], row["low"], row["high"], (-np.inf, np.inf))
        p_value = 2 * special.ndtr(special.ndtri(row["p_value"] / 2) / POOLED_ERROR_FACTOR)
        difference = Difference(row["difference"], *ends, p_value, row["test"])
        differences.setdefault((row["model_a"], row["model_b"]), []).append(difference)
    return build_comparison_table(differences, metrics)


def compute_draw_interval(
    values: Array, level: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    """The t interval of the mean of random draws. It covers the draws, not other test rows."""
    mean, error, draws = _compute_corrected_error(values, len(values), 0)
    if math.isnan(error):
        return _NO_INTERVAL
    half_width = error * compute_critical_value(level, draws)
    return _clip_interval(mean - half_width, mean + half_width, bounds)


def _clip_interval(low: float, high: float, bounds: tuple[float, float]) -> tuple[float, float]:
    return float(max(low, bounds[0])), float(min(high, bounds[1]))


def compute_permutation_p_value(statistic: float, null: Array, greater_is_better: bool) -> float:
    """(1 + null scores at least as good) / (1 + permutations). NaN counts as at least as good.

    Examples
    --------
    >>> compute_permutation_p_value(0.9, np.array([0.5, 0.4, np.nan]), True)
    0.5
    """
    if math.isnan(statistic):
        return math.nan
    advantage = (statistic - np.asarray(null, dtype=float)) * (1 if greater_is_better else -1)
    worse_count = np.count_nonzero(advantage > _TIE_TOLERANCE * min(abs(statistic), 1e300))
    return float((1 + len(advantage) - worse_count) / (1 + len(advantage)))
