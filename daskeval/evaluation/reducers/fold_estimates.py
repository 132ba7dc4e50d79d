"""One estimate and confidence interval from several splits: their mean, or the pooled value."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from daskeval.data.features import Array
from daskeval.data.splits import Splits
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.evaluation.operations.scoring import MetricSet, Scorer
from daskeval.evaluation.operations.splitting import Folds
from daskeval.evaluation.operations.training import Learner
from daskeval.evaluation.reducers.result_tables import (
    MEAN,
    POOLED,
    build_interval_columns,
    stack_replicates,
    summarize_values,
)
from daskeval.metrics import (
    IntervalOptions,
    LabeledPredictions,
    Metric,
    compute_fold_interval,
    compute_metrics,
    summarize_metrics,
)
from daskeval.metrics.replicates import POOLED_ERROR_FACTOR, widen_pooled_interval
from daskeval.models.predictions import Predictions, concat_predictions


def pool_oof_predictions(
    metric_set: MetricSet,
    targets: Targets,
    splits: Splits,
    predictions: Sequence[Predictions | None],
) -> tuple[Targets, LabeledPredictions]:
    """Concatenate the out-of-fold predictions. Repeats of a row form one resampling unit."""
    # A checkpoint restores a NamedTuple as a plain tuple.
    by_split = {split: Predictions(*fields) for split, fields in enumerate(predictions) if fields}
    if not by_split:
        raise ValueError("Every fold failed.")
    rows = np.concatenate([splits.get_test_rows(split) for split in by_split])
    is_tested = np.zeros(targets.row_count, bool)
    is_tested[rows] = True
    pooled_targets = targets.take(rows)
    if targets.groups is None and np.count_nonzero(is_tested) < len(rows):
        pooled_targets = replace(pooled_targets, groups=rows)
    return pooled_targets, metric_set.label_predictions(
        pooled_targets, concat_predictions(list(by_split.values()))
    )


def aggregate_splits(
    metric_set: MetricSet,
    pooled_predictions: LabeledPredictions,
    values: Sequence[Array | None],
    is_pooled: Sequence[bool],
) -> Array:
    """Return each metric's value on `pooled`, or the mean of the splits' `values`.

    A metric of probabilities is undefined if any split's scores are not probabilities.
    """
    metrics = metric_set.metrics
    by_metric = stack_replicates(values, len(metrics)).T
    estimates = np.array([summarize_values(scores)["estimate"] for scores in by_metric])
    if len(indices := np.flatnonzero(is_pooled)):
        estimates[indices] = compute_metrics(
            pooled_predictions, [metrics[index] for index in indices]
        )
    return np.where(
        [pooled_predictions.has_response(metric.needs) for metric in metrics], estimates, np.nan
    )


def estimate_over_splits(
    metric_set: MetricSet,
    options: IntervalOptions,
    pooled_predictions: LabeledPredictions,
    estimates: Array,
) -> Array:
    """Return each metric's low, high, estimate and std for a fixed model with these `estimates`."""
    table, _ = summarize_metrics(pooled_predictions, metric_set.metrics, options, centers=estimates)
    return np.column_stack([table[name] for name in ("low", "high", "estimate", "std")])


def build_fixed_interval_node(
    learner: Learner, folds: Folds, predictions: Sequence[Node], values: Sequence[Node]
) -> Node:
    """Return a node that computes `estimate_over_splits` from the folds that did not fail."""
    scorer, targets = learner.scorer, learner.data.targets
    args = (scorer.metric_set, scorer.context.settings.uncertainty, targets, folds.splits)
    fold_args = (folds.select_pooled(scorer.metrics), list(predictions), list(values))
    return CallNode(_compute_fixed_intervals, *args, *fold_args, accepts_failed_inputs=True)


def _compute_fixed_intervals(
    metric_set: MetricSet,
    options: IntervalOptions,
    targets: Targets,
    splits: Splits,
    is_pooled: tuple[bool, ...],
    predictions: list[Any],
    values: list[Any],
) -> Array:
    _, pooled_rows = pool_oof_predictions(metric_set, targets, splits, predictions)
    estimates = aggregate_splits(metric_set, pooled_rows, values, is_pooled)
    return estimate_over_splits(metric_set, options, pooled_rows, estimates)


def summarize_splits(
    metric: Metric, values: Array, is_pooled: bool, fixed_interval: Array | None
) -> dict[str, Any]:
    """Return summary columns. `fixed_interval` is a row of `estimate_over_splits`, once computed.

    `n` counts the splits that have a value. The caller adds the confidence interval of a mean.
    """
    aggregation = POOLED if is_pooled else MEAN
    row = {"metric": metric.name, **summarize_values(values), "aggregation": aggregation}
    low, high, estimate, std = np.full(4, np.nan) if fixed_interval is None else fixed_interval
    if is_pooled:
        bounds = widen_pooled_interval(estimate, low, high, metric.bounds)
        row |= {"estimate": estimate, "std": POOLED_ERROR_FACTOR * std}
        return row | build_interval_columns(bounds, "widened fixed model")
    is_undefined = fixed_interval is not None and np.isnan(estimate)
    return row | summarize_values(values[:0]) if is_undefined else row


def estimate_over_folds(
    scorer: Scorer, folds: Folds, metric_index: int, values: Array, fixed_intervals: Array | None
) -> dict[str, Any]:
    """Return one metric's summary columns. `fixed_intervals` is from `estimate_over_splits`."""
    metric, options = scorer.metrics[metric_index], scorer.context.settings.uncertainty
    is_pooled = folds.select_pooled(scorer.metrics)[metric_index]
    fixed_interval = None if fixed_intervals is None else fixed_intervals[metric_index]
    row = summarize_splits(metric, values, is_pooled, fixed_interval)
    if options.method == "none" or fixed_interval is None or is_pooled or np.isnan(row["estimate"]):
        return row
    bounds = tuple(fixed_interval[:2])
    if len(folds) == 1:
        return row | build_interval_columns(bounds, "fixed model")
    fold_count, ratio = folds.statistics.folds_per_repeat, folds.statistics.test_train_ratio
    bounds = compute_fold_interval(values, fold_count, ratio, options.level, metric.bounds, bounds)
    return row | build_interval_columns(bounds, "corrected t")


def get_standard_error(row: Mapping[str, Any]) -> float:
    """Return the standard error of a summary row's estimate over folds, or 0 if it is unknown."""
    fold_count = 1 if row.get("aggregation") == POOLED else max(row["n"], 1)
    return float(np.nan_to_num(row["std"]) / np.sqrt(fold_count))
