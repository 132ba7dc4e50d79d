"""Estimates with confidence intervals, for all rows and for slices."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskeval.metrics import counts
from daskeval.metrics.auc import compute_auc_interval
from daskeval.metrics.bootstrap import compute_bootstrap_interval
from daskeval.metrics.counts import ClassRatio
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import Array, LabeledPredictions
from daskeval.metrics.proportions import compute_proportion_interval
from daskeval.metrics.ranking import RankFormula, is_auc
from daskeval.metrics.reliability_notes import build_reliability_notes
from daskeval.metrics.resampling import Resampler
from daskeval.metrics.sample import Sample, get_proportion
from daskeval.metrics.uncertainty import Interval, IntervalOptions


def summarize_metrics(
    predictions: LabeledPredictions,
    metrics: Sequence[Metric],
    options: IntervalOptions,
    centers: Array | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """A table of estimates, standard errors and confidence intervals, and reliability notes.

    With `centers`, the intervals are those that these rows would give if the estimates were
    `centers`. The predictions must be out of sample, like those that `centers` came from.

    Examples
    --------
    >>> from daskeval.metrics import resolve_metrics
    >>> truth = np.arange(40) % 2
    >>> perfect = LabeledPredictions(truth, (0, 1), 1, labels=truth)
    >>> table, notes = summarize_metrics(perfect, resolve_metrics("accuracy", 2), IntervalOptions())
    >>> table.round(2)
         metric  estimate  std  low  high       interval
    0  accuracy       1.0  0.0  0.9   1.0  agresti-coull
    """
    sample = Sample(predictions)
    estimates, intervals = compute_estimates(sample, metrics, options, centers)
    limits = np.array([(i.std, i.low, i.high) for i in intervals], dtype=float)
    std, low, high = limits.reshape(-1, 3).T
    columns = {"metric": [m.name for m in metrics], "estimate": estimates, "std": std}
    columns |= {"low": low, "high": high, "interval": [i.method for i in intervals]}
    table = pd.DataFrame(columns, copy=False)
    return table, build_reliability_notes(sample, metrics, options, estimates, intervals)


@np.errstate(all="ignore")
def compute_estimates(
    sample: Sample,
    metrics: Sequence[Metric],
    options: IntervalOptions,
    centers: Array | None = None,
) -> tuple[Array, list[Interval]]:
    estimates = sample.compute_metrics(metrics)
    targets = estimates if centers is None else np.array(centers, dtype=float)
    intervals = [Interval()] * len(metrics)
    if options.method == "none":
        return targets, intervals
    resampled_indices = []
    for i in np.flatnonzero(np.isfinite(estimates + targets)).tolist():
        center = min(max(targets[i], metrics[i].bounds[0]), metrics[i].bounds[1])
        if not math.isclose(center, targets[i], abs_tol=1e-12):
            intervals[i] = Interval(missing_reason="its value is outside the metric's bounds")
        elif interval := _compute_closed_form(sample, metrics[i], estimates[i], center, options):
            intervals[i] = interval
        else:
            resampled_indices.append(i)
    resampled_metrics = [metrics[i] for i in resampled_indices]
    resamples = Resampler(sample, options).resample_metrics(
        sample, resampled_metrics, estimates[resampled_indices]
    )
    for i, values in zip(resampled_indices, resamples, strict=True):
        intervals[i] = compute_bootstrap_interval(
            sample, metrics[i], values, estimates[i], targets[i], options
        )
    return targets, intervals


def _compute_closed_form(
    sample: Sample, metric: Metric, value: float, center: float, options: IntervalOptions
) -> Interval | None:
    formula, level = metric.function, options.level
    if options.method == "bootstrap" or sample.predictions.weights is not None:
        return None
    if proportion := get_proportion(formula, sample.predictions):
        is_f1 = formula == ClassRatio(counts.f1)
        return compute_proportion_interval(sample, proportion, is_f1, center, level)
    if not is_auc(formula) or sample.predictions.positive is None:
        return None
    use_wald = options.method == "delong"
    if not (isinstance(formula, RankFormula) and formula.as_gini):
        return compute_auc_interval(sample, value, center, level, use_wald)
    auc = compute_auc_interval(sample, (value + 1) / 2, (center + 1) / 2, level, use_wald)
    return auc._replace(std=2 * auc.std, low=2 * auc.low - 1, high=2 * auc.high - 1)


class SummaryRow(NamedTuple):
    metric: str
    estimate: float
    low: float
    high: float
    interval: str


def compute_summary_rows(
    sample: Sample, metrics: Sequence[Metric], options: IntervalOptions
) -> list[SummaryRow]:
    estimates, intervals = compute_estimates(sample, metrics, options)
    return [
        SummaryRow(metric.name, value, interval.low, interval.high, interval.method)
        for metric, value, interval in zip(metrics, estimates, intervals, strict=True)
    ]


def build_slice_table(
    predictions: LabeledPredictions,
    codes: Array,
    names: Sequence[str],
    metrics: Sequence[Metric],
    options: IntervalOptions,
) -> pd.DataFrame:
    """The metrics of each non-empty slice, worst first by the first metric.

    `codes` gives each row's slice as an index into `names`.
    """
    slices = []
    for code, name in enumerate(names):
        rows = codes == code
        if size := int(np.count_nonzero(rows)):
            subset = predictions if size == len(rows) else predictions.take(rows)
            summary = compute_summary_rows(Sample(subset), metrics, options)
            signed_estimates = [
                m.sign * row.estimate for row, m in zip(summary, metrics, strict=True)
            ]
            sort_key = [math.inf if math.isnan(value) else value for value in signed_estimates]
            slices.append((sort_key, [(name, size, *row) for row in summary]))
    table = [row for _, slice_rows in sorted(slices, key=itemgetter(0)) for row in slice_rows]
    return pd.DataFrame(table, columns=["value", "rows", *SummaryRow._fields])
