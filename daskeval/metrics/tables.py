"""Plot data for one model's predictions. Curves are downsampled; metrics are exact."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from daskeval.metrics import counts
from daskeval.metrics.binning import find_quantile_keys, select_grid_keys
from daskeval.metrics.counts import Counts, compute_confusion_matrix
from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks
from daskeval.metrics.proportions import compute_agresti_coull_interval, compute_effective_size
from daskeval.metrics.ranking import Ranking, SortedScores
from daskeval.metrics.registry import resolve_metrics
from daskeval.metrics.resampling import build_bin_table
from daskeval.metrics.resampling_units import Units
from daskeval.metrics.sample import Sample
from daskeval.metrics.summary import SummaryRow, compute_summary_rows
from daskeval.metrics.uncertainty import IntervalOptions, compute_critical_value

type Columns = dict[str, Any]

_BINARY_POINTS, _MULTICLASS_POINTS = 250, 50  # for each of a curve's two classes
_MAX_THRESHOLDS = 200
_DECILES = np.arange(1, 11) / 10
_THRESHOLD_RATIOS = (counts.precision, counts.recall, counts.specificity, counts.f1)
_PER_CLASS_METRICS = resolve_metrics(["precision", "recall", "specificity", "f1", "roc_auc"], 2)


@np.errstate(all="ignore")
def build_detail_tables(
    predictions: LabeledPredictions, options: IntervalOptions
) -> dict[str, pd.DataFrame]:
    """The confusion matrix, curves, gains and scores of each class, as far as they apply.

    Examples
    --------
    >>> truth = np.array([0, 0, 1, 1])
    >>> predictions = LabeledPredictions(truth, (0, 1), 1, truth, truth * 2.0)
    >>> list(build_detail_tables(predictions, IntervalOptions()))
    ['confusion', 'roc', 'precision_recall', 'threshold', 'gains']
    """
    sample, names = Sample(predictions), predictions.get_class_labels()
    tables = {} if predictions.labels is None else {"confusion": _build_confusion(predictions)}
    units = None if sample.groups is None else Units.from_sample(sample, options.seed)
    curves: dict[str, list[Columns]] = defaultdict(list)
    per_class = []
    is_binary = predictions.positive is not None
    for code in range(len(names)) if predictions.positive is None else [predictions.positive]:
        binary = sample if is_binary else Sample(predictions.to_one_vs_rest(code), sample.groups)
        if not is_binary:
            metrics = [m for m in _PER_CLASS_METRICS if predictions.has_response(m.needs)]
            size = int(np.count_nonzero(binary.predictions.truth))
            summary = compute_summary_rows(binary, metrics, options)
            per_class += [(names[code], *row, size) for row in summary]
        if predictions.scores is not None and binary.ranking.is_defined:
            for name, columns in _Curves(binary, units, options).build_tables(is_binary).items():
                if name not in ("threshold", "gains"):
                    size = len(next(iter(columns.values())))
                    columns = {"class": names[[code]].repeat(size)} | columns
                curves[name].append(columns)
    for name, parts in curves.items():
        joined_columns = {
            column: np.concatenate([part[column] for part in parts]) for column in parts[0]
        }
        tables[name] = pd.DataFrame(joined_columns, copy=False)
    if per_class:
        header = ["class", *SummaryRow._fields, "rows"]
        tables["per_class"] = pd.DataFrame(per_class, columns=header)
    return tables


def _build_confusion(predictions: LabeledPredictions) -> pd.DataFrame:
    names, cells = predictions.get_class_labels(), compute_confusion_matrix(predictions).ravel()
    cells = cells.astype(np.int64) if predictions.weights is None else cells
    columns = {"truth": names.repeat(len(names)), "predicted": np.tile(names, len(names))}
    return pd.DataFrame(columns | {"count": cells}, copy=False)


class _Curves:
    """The curves of one class against the rest."""

    def __init__(self, sample: Sample, units: Units | None, options: IntervalOptions) -> None:
        self.sample, self.units, self.options = sample, units, options
        self.ranking: Ranking = sample.ranking
        self.classes = self.ranking.positives, self.ranking.negatives

    def build_tables(self, is_binary: bool) -> dict[str, Columns]:
        points = _BINARY_POINTS if is_binary else _MULTICLASS_POINTS
        grids = [select_grid_keys(scores, points, 1.2) for scores in self.classes]
        keys, (positives, negatives) = np.unique(np.concatenate(grids)), self.classes
        thresholds = 0.0 - keys.astype(float)
        tp, fp = (scores.sum_weight_through(keys) for scores in self.classes)
        cells = Counts(tp, fp, positives.total - tp, negatives.total - fp)
        rates = {r.__name__: np.divide(*r(cells)) for r in _THRESHOLD_RATIOS}
        tables = {"roc": self._build_roc(keys, thresholds, tp, fp)} if negatives.total else {}
        precision_recall = {name: rates[name] for name in ("recall", "precision")}
        tables["precision_recall"] = {"threshold": thresholds} | precision_recall
        if is_binary or self.sample.predictions.probabilities:
            calibration, gains = self._build_deciles()
            if self.sample.predictions.probabilities:
                tables["calibration"] = calibration
            if is_binary:
                rates["accuracy"] = (tp + cells.tn) / (positives.total + negatives.total)
                tables |= {"threshold": _build_threshold_curves(thresholds, rates), "gains": gains}
        return tables

    def _compute_limits(self, rate: Array, size: Values, by_unit: Any) -> tuple[Array, Array]:
        """Each rate's confidence limits. `by_unit` has per-group numerators and denominators."""
        if self.options.method == "none":
            return np.full(len(rate), np.nan), np.full(len(rate), np.nan)
        groups = None
        if by_unit is not None:
            size, groups = compute_effective_size(by_unit[0], by_unit[1], size)
            size = np.where(groups > 1, size, np.nan)
        z = compute_critical_value(self.options.level, groups)
        return compute_agresti_coull_interval(rate, size, z)

    def _compute_unit_weights(self, keys: Array) -> Array | None:
        """Weights by class (positive first), group and bin."""
        if self.units is None or self.options.method == "none":
            return None
        table = build_bin_table(self.units, self.sample.predictions, keys)
        dense: Array = table if isinstance(table, np.ndarray) else table.toarray()
        return dense.reshape(2, len(keys), -1).transpose(0, 2, 1)

    def _build_roc(self, keys: Array, thresholds: Array, tp: Array, fp: Array) -> Columns:
        by_unit, rates, limits = self._compute_unit_weights(keys), [], []
        for i, (scores, cumulative) in enumerate(zip(self.classes, (tp, fp), strict=True)):
            rates.append(np.append(0.0, cumulative / scores.total))
            parts = None
            if by_unit is not None:
                hits = np.pad(by_unit[i].cumsum(1), ((0, 0), (1, 0)))
                parts = hits, hits[:, -1:]
            size = scores.total**2 / _sum_range(scores, 0, len(scores.keys))[1]
            limits.append(self._compute_limits(rates[i], size, parts))
        (tpr, fpr), ((tpr_low, tpr_high), (fpr_low, fpr_high)) = rates, limits
        # The TPR at a given FPR has sampling error from both classes.
        lower_margin = np.hypot(tpr - tpr_low, np.maximum(tpr - np.interp(fpr_low, fpr, tpr), 0))
        upper_margin = np.hypot(tpr_high - tpr, np.maximum(np.interp(fpr_high, fpr, tpr) - tpr, 0))
        return {
            "threshold": np.append(np.inf, thresholds),
            "fpr": fpr,
            "tpr": tpr,
            "low": np.maximum.accumulate(np.maximum(tpr - lower_margin, 0)),
            "high": np.minimum.accumulate(np.minimum(tpr + upper_margin, 1)[::-1])[::-1],
        }

    def _build_deciles(self) -> tuple[Columns, Columns]:
        """Calibration and gains by weighted decile; tied scores are in the same bin."""
        keys = np.unique(find_quantile_keys(self.ranking, _DECILES))
        keys[-1] = np.inf
        ends = [np.append(0, scores.keys.searchsorted(keys, "right")) for scores in self.classes]
        sums = np.empty((2, len(keys), 3))
        for class_sums, scores, bounds in zip(sums, self.classes, ends, strict=True):
            class_sums[:] = [_sum_range(scores, *span) for span in pairwise(bounds.tolist())]
        weight, squares, score_sums = sums.sum(0).T
        rows, hits = np.diff(ends[0] + ends[1]), sums[0, :, 0]
        positive_rates, by_unit = hits / weight, self._compute_unit_weights(keys)
        parts = None if by_unit is None else (by_unit[0], by_unit.sum(0))
        low, high = self._compute_limits(positive_rates, weight**2 / squares, parts)
        means = score_sums / weight
        calibration = {"mean_score": means, "observed": positive_rates, "low": low, "high": high}
        calibration["rows"] = rows
        gains = {
            "band": np.arange(1, len(keys) + 1),
            "rows": rows,
            "observed_rate": positive_rates,
            "mean_score": means,
            "lift": positive_rates / (hits.sum() / weight.sum()),
            "captured": hits.cumsum() / hits.sum(),
        }
        return {name: column[::-1] for name, column in calibration.items()}, gains


def _sum_range(scores: SortedScores, start: int, stop: int) -> tuple[float, float, float]:
    """The sums of the weights, squared weights and weighted scores from `start` to `stop`."""
    if scores.cumulative is None:
        return stop - start, stop - start, -scores.keys[start:stop].sum(dtype=float)
    squares = score_sum = 0.0
    for part in iter_chunks(stop - start):
        rows = slice(start + part.start, min(start + part.stop, stop))
        weights = scores.get_weights(rows)
        squares += np.square(weights).sum()
        score_sum -= (weights * scores.keys[rows]).sum()
    return scores.cumulative[stop] - scores.cumulative[start], squares, score_sum


def _build_threshold_curves(thresholds: Array, rates: dict[str, Array]) -> Columns:
    count = len(thresholds)
    indices = np.linspace(count - 1, 0, min(count, _MAX_THRESHOLDS)).round().astype(int)
    return {
        "threshold": np.tile(thresholds[indices], len(rates)),
        "metric": np.array(list(rates), dtype=object).repeat(len(indices)),
        "value": np.concatenate([values[indices] for values in rates.values()]),
    }
