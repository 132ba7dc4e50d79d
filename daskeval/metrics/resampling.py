"""Metrics on bootstrap resamples. A resample is a vector of weights, never a copy of the rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from daskeval.metrics.binning import compute_bin_edges, create_bin_finder, has_threshold
from daskeval.metrics.counts import Agreement, ClassRatio, Counts, compute_confusion_matrix
from daskeval.metrics.losses import MeanLoss
from daskeval.metrics.metric import Metric, create_scorer
from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks
from daskeval.metrics.ranking import RankFormula, Ranking, RocSteps, iter_binary_problems
from daskeval.metrics.resampling_units import MAX_UNITS, Units, get_weights
from daskeval.metrics.sample import Sample
from daskeval.metrics.uncertainty import IntervalOptions, create_rng

# A custom metric needs materialized resamples; by default they total about this many rows.
_MAX_CUSTOM_METRIC_ROWS = 3 * 10**7
_MIN_CUSTOM_METRIC_RESAMPLES = 30
_DENSE_BATCH, _SPARSE_CELLS = 255, 2**16


class Resampler:
    """One set of bootstrap resamples. Models scored with the same instance are paired."""

    def __init__(self, sample: Sample, options: IntervalOptions, paired: bool = False) -> None:
        self._sample, self._options, self._paired = sample, options, paired

    @cached_property
    def _units(self) -> Units:
        return Units.from_sample(self._sample, self._options.seed)

    @cached_property
    def _draws(self) -> Array:
        return self._units.draw_counts(self._options.resamples, self._options.seed)

    def resample_metrics(
        self, sample: Sample, metrics: Sequence[Metric], estimates: Array
    ) -> list[Array]:
        """Each metric on each resample, given its defined estimate on all rows."""
        predictions, resamples, counts = sample.predictions, {}, None
        rank_formulas: dict[object, list[RankFormula]] = defaultdict(list)
        for metric in metrics:
            formula = metric.function
            if isinstance(formula, RankFormula):
                rank_formulas[formula.averaging_key].append(formula)
            elif isinstance(formula, (ClassRatio, Agreement)):
                counts = counts or self._resample_counts(predictions)
                resamples[metric.name] = formula.compute_value(counts, predictions.positive)
            elif isinstance(formula, MeanLoss):
                resamples[metric.name] = self._resample_mean_loss(predictions, formula)
            else:
                resamples[metric.name] = self._resample_custom_metric(predictions, metric)
        binned_values: dict[RankFormula, Array] = {}
        for formulas in rank_formulas.values():
            binned_values |= self._resample_rankings(sample, list(dict.fromkeys(formulas)))
        for metric, estimate in zip(metrics, estimates, strict=True):
            if isinstance(metric.function, RankFormula):
                # Binning biases the estimate and all resamples equally, so subtract that bias.
                values = binned_values[metric.function]
                resamples[metric.name] = values[1:] + (estimate - values[0])
        return [resamples[metric.name] for metric in metrics]

    def _iter_sums(self, table: Any) -> Iterator[Array]:
        """The table's cells in each resample, in batches."""
        width = _DENSE_BATCH if isinstance(table, np.ndarray) else _SPARSE_CELLS // max(table.shape)
        batches = iter_chunks(self._options.resamples, width + 1)
        return (table @ self._draws[:, batch].astype(float) for batch in batches)

    def _resample_counts(self, predictions: LabeledPredictions) -> Counts:
        size = len(predictions.classes)
        if predictions.is_iid and not self._paired and size * size <= MAX_UNITS:
            # Rows in one cell of the confusion matrix are interchangeable: draw the cells.
            confusion, rows = compute_confusion_matrix(predictions), len(predictions.truth)
            rng = create_rng(self._options.seed, 2)
            draws = rng.multinomial(rows, confusion.ravel() / rows, self._options.resamples)
            cells = np.ascontiguousarray(draws.T, dtype=float).reshape(size, size, -1)
            tp = cells.diagonal().T
            return Counts.from_cells(tp, cells.sum(0) - tp, cells.sum(1) - tp)

        def iter_entries(part: LabeledPredictions) -> Iterator[tuple[Values, Values]]:
            assert part.labels is not None
            is_wrong, weights = part.truth != part.labels, get_weights(part)
            yield part.labels + size * is_wrong, weights
            yield part.truth + np.intp(2 * size), weights * is_wrong

        table = self._units.build_table(predictions, 3 * size, iter_entries)
        return Counts.from_cells(*np.hstack(list(self._iter_sums(table))).reshape(3, size, -1))

    def _resample_mean_loss(self, predictions: LabeledPredictions, formula: MeanLoss) -> Array:
        def iter_entries(part: LabeledPredictions) -> Iterator[tuple[Values, Values]]:
            yield np.zeros_like(part.truth), formula.compute_weighted_losses(part)
            yield np.ones_like(part.truth), get_weights(part)

        table = self._units.build_table(predictions, 2, iter_entries)
        losses, weights = np.hstack(list(self._iter_sums(table)))
        return np.asarray(losses / weights)

    def _resample_custom_metric(self, predictions: LabeledPredictions, metric: Metric) -> Array:
        codes, rows = self._units.codes, np.arange(len(predictions.truth), dtype=np.int32)
        draws, scorer = self._draws.T, create_scorer(metric, predictions)
        if self._options.method != "bootstrap":
            draws = draws[: max(_MAX_CUSTOM_METRIC_ROWS // len(rows), _MIN_CUSTOM_METRIC_RESAMPLES)]

        def take_resample(repeats: Array) -> LabeledPredictions:
            pieces = [rows[part].repeat(repeats[codes[part]]) for part in iter_chunks(len(rows))]
            return predictions.take(np.concatenate(pieces))

        return np.array([scorer(take_resample(repeats)) for repeats in draws])

    def _resample_rankings(
        self, sample: Sample, formulas: list[RankFormula]
    ) -> dict[RankFormula, Array]:
        """Each formula on binned scores: first on all rows, then on each resample."""
        by_edges: dict[RankFormula | None, list[RankFormula]] = defaultdict(list)
        for formula in formulas:
            by_edges[formula if has_threshold(formula) else None].append(formula)
        resamples: dict[RankFormula, list[Array]] = defaultdict(list)
        for problem, rows in iter_binary_problems(sample.predictions, *formulas[0].averaging_key):
            for matching_formulas in by_edges.values():
                ranking = sample.ranking if problem is sample.predictions else Ranking(problem)
                edges = compute_bin_edges(ranking, matching_formulas[0])
                del ranking
                table = build_bin_table(self._units.take(rows), problem, edges)
                sums = [table.sum(1)[:, None], *self._iter_sums(table)]
                batches = [
                    [
                        (f.reduce_steps(steps), steps.positives, steps.negatives)
                        for f in matching_formulas
                    ]
                    for steps in map(_compute_bin_steps, sums)
                ]
                del sums
                for formula, values in zip(
                    matching_formulas, np.concatenate(batches, -1), strict=True
                ):
                    resamples[formula].append(values)
        return {f: f.average_values(*np.stack(values, 1)) for f, values in resamples.items()}


def build_bin_table(units: Units, predictions: LabeledPredictions, edges: Array) -> Any:
    """Each unit's weight in each bin: the positive rows' bins, then the negative rows'."""
    find_bins = create_bin_finder(edges, len(predictions.truth))

    def iter_entries(part: LabeledPredictions) -> Iterator[tuple[Values, Values]]:
        assert part.scores is not None
        bins = find_bins(-part.scores.astype(edges.dtype, copy=False))
        yield bins + len(edges) * (part.truth != part.positive), get_weights(part)

    return units.build_table(predictions, 2 * len(edges), iter_entries)


def _compute_bin_steps(sums: Array) -> RocSteps:
    gains = sums.reshape(2, -1, sums.shape[1])
    cumulative = np.zeros((2, gains.shape[1] + 1, gains.shape[2]))
    gains.cumsum(1, out=cumulative[:, 1:])
    tp, fp = cumulative
    return RocSteps(gains[0], tp[:-1], tp[1:], fp[:-1], fp[1:], tp[-1], fp[-1])
