"""Paired comparisons of models on the same rows."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from daskeval.metrics import bootstrap, counts
from daskeval.metrics.auc import compute_paired_delong_variance, compute_placements
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import Array, LabeledPredictions
from daskeval.metrics.ranking import is_auc
from daskeval.metrics.resampling import Resampler
from daskeval.metrics.sample import Sample, compute_proportion_masks, get_proportion
from daskeval.metrics.uncertainty import IntervalOptions, compute_critical_value


class Difference(NamedTuple):
    difference: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    test: str = "none"

    @classmethod
    def from_error(
        cls, difference: float, error: float, units: float | None, level: float, test: str
    ) -> Difference:
        """A t test with `units` - 1 degrees of freedom, or a z test if `units` is None."""
        half_width = error * float(compute_critical_value(level, units))
        p_value = _compute_p_value(difference / error, units) if error else float(difference == 0)
        return cls(difference, difference - half_width, difference + half_width, p_value, test)


def _compute_p_value(statistic: float, units: float | None) -> float:
    if units is None:
        return float(2 * special.ndtr(-abs(statistic)))
    return float(2 * special.stdtr(max(units - 1, 1), -abs(statistic)))


def adjust_holm(p_values: Array) -> Array:
    """Holm's adjustment. NaN p-values stay NaN and are not counted as tests."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted_p_values = np.full(len(p_values), np.nan)
    adjusted_p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted_p_values.clip(max=1)


def build_comparison_table(
    by_pair: Mapping[tuple[Any, Any], Sequence[Difference]], metrics: Sequence[Metric]
) -> pd.DataFrame:
    """One row per model pair and metric. The pairs of one metric are one family of tests."""
    p_values = [[d.p_value for d in differences] for differences in by_pair.values()]
    families = np.reshape(p_values, (-1, len(metrics))).T
    adjusted_p_values = np.column_stack([adjust_holm(family) for family in families])
    rows = []
    for (pair, differences), pair_adjusted in zip(by_pair.items(), adjusted_p_values, strict=True):
        for metric, d, p_adjusted in zip(metrics, differences, pair_adjusted, strict=True):
            span = metric.bounds[1] - metric.bounds[0]
            limits = max(d.low, -span), min(d.high, span)
            rows.append((*pair, metric.name, d.difference, *limits, d.p_value, p_adjusted, d.test))
    numbers = ["difference", "low", "high", "p_value", "p_adjusted"]
    return pd.DataFrame(rows, columns=["model_a", "model_b", "metric", *numbers, "test"])


@np.errstate(all="ignore")
def compare_predictions(
    models: Mapping[Any, LabeledPredictions], metrics: Sequence[Metric], options: IntervalOptions
) -> pd.DataFrame:
    """Every pair of models on every metric, as a - b. All must be scored on the same rows.

    Examples
    --------
    >>> from daskeval.metrics import resolve_metrics
    >>> truth = np.arange(12) % 2
    >>> models = {k: LabeledPredictions(truth, (0, 1), 1, k * truth) for k in (1, 0)}
    >>> table = compare_predictions(models, resolve_metrics("accuracy", 2), IntervalOptions())
    >>> table[["difference", "p_value", "test"]]
       difference  p_value     test
    0         0.5  0.03125  mcnemar
    """
    if len(models) < 2:
        return build_comparison_table({}, metrics)
    comparison = _PairedComparison(models, metrics, options)
    by_pair = {
        (a, b): [comparison.compare_pair(a, b, i) for i in range(len(metrics))]
        for a, b in combinations(models, 2)
    }
    return build_comparison_table(by_pair, metrics)


class _PairedComparison:
    def __init__(
        self,
        models: Mapping[Any, LabeledPredictions],
        metrics: Sequence[Metric],
        options: IntervalOptions,
    ) -> None:
        self.models, self.metrics, self.options = models, metrics, options
        self.sample = Sample(next(iter(models.values())))
        self.tests = [self._select_test(metric) for metric in metrics]
        self.estimates: dict[Hashable, Array] = {}
        self.resamples: dict[tuple[Hashable, int], Array] = {}
        self.supports: dict[tuple[Hashable, int], bootstrap.Support] = {}
        self.placements: dict[Hashable, tuple[Array, Array]] = {}
        resampler = Resampler(self.sample, options, paired=True)
        for name, predictions in models.items():
            sample = Sample(predictions, self.sample.groups)
            estimates = self.estimates[name] = sample.compute_metrics(metrics)
            defined_indices = np.flatnonzero(np.isfinite(estimates)).tolist()
            if any(self.tests[i] == "delong" for i in defined_indices):
                self.placements[name] = compute_placements(sample)
            resampled_indices = [i for i in defined_indices if self.tests[i].endswith("bootstrap")]
            resampled_metrics = [metrics[i] for i in resampled_indices]
            values = resampler.resample_metrics(
                sample, resampled_metrics, estimates[resampled_indices]
            )
            for i, resamples in zip(resampled_indices, values, strict=True):
                self.resamples[name, i] = resamples
                self.supports[name, i] = bootstrap.compute_support(sample, metrics[i])
            del sample  # frees its sorted scores before the next model is sorted

    def _select_test(self, metric: Metric) -> str:
        predictions = self.sample.predictions
        if self.options.method == "none":
            return "none"
        if predictions.is_iid and self.options.method != "bootstrap":
            if metric.function == counts.ACCURACY:
                return "mcnemar"
            if is_auc(metric.function) and predictions.positive is not None:
                return "delong"
        return "paired bootstrap" if predictions.groups is None else "paired group bootstrap"

    def compare_pair(self, a: Hashable, b: Hashable, i: int) -> Difference:
        difference, test = float(self.estimates[a][i] - self.estimates[b][i]), self.tests[i]
        if test == "none" or not math.isfinite(difference):
            return Difference(difference)
        if test == "mcnemar":
            return _test_mcnemar(self.models[a], self.models[b], difference, self.options.level)
        run_test = self._test_delong if test == "delong" else self._test_bootstrap
        return run_test(a, b, i, difference)

    def _test_delong(self, a: Hashable, b: Hashable, i: int, difference: float) -> Difference:
        if min(map(len, self.placements[a])) < 2:
            return Difference(difference)
        lower_bound, upper_bound = self.metrics[i].bounds  # Gini's range is twice the AUC's
        variance = compute_paired_delong_variance(self.placements[a], self.placements[b])
        if not variance:
            return self._test_zero_variance(a, i, difference)
        error = math.sqrt(variance) * (upper_bound - lower_bound)
        return Difference.from_error(difference, error, None, self.options.level, "delong")

    def _test_bootstrap(self, a: Hashable, b: Hashable, i: int, difference: float) -> Difference:
        support = min(self.supports[a, i], self.supports[b, i], key=lambda s: s.size.units)
        differences = self.resamples[a, i] - self.resamples[b, i]
        values, reason = bootstrap.filter_resamples(differences, self.sample, support)
        if reason:
            return Difference(difference)
        scale = abs(self.estimates[a][i]) + abs(self.estimates[b][i])
        if abs(difference) < 1e-13 * scale:
            difference = 0.0
        if not (std := bootstrap.compute_std(values, scale)):
            return self._test_zero_variance(a, i, difference)
        units = support.count_units(self.sample)
        error = std * math.sqrt(units / (units - 1))
        units = min(units, len(values), self._count_disagreements(a, b, self.metrics[i]))
        return Difference.from_error(difference, error, units, self.options.level, self.tests[i])

    def _count_disagreements(self, a: Hashable, b: Hashable, metric: Metric) -> float:
        """The number of units on which the predicted labels differ."""
        first, second = self.models[a], self.models[b]
        if metric.needs != "labels":
            return math.inf
        if proportion := get_proportion(metric.function, first):
            hits_a, total_a = compute_proportion_masks(proportion, first)
            hits_b, total_b = compute_proportion_masks(proportion, second)
            return self.sample.count_units((hits_a != hits_b) | (total_a != total_b))
        return self.sample.count_units(np.asarray(first.labels != second.labels))

    def _test_zero_variance(self, a: Hashable, i: int, difference: float) -> Difference:
        """With zero sample variance, derive the standard error from the margins for unseen rows."""
        sample = Sample(self.models[a], self.sample.groups)
        metric, level = self.metrics[i], self.options.level
        support, center = bootstrap.compute_support(sample, metric), self.estimates[a][i]
        fraction = bootstrap.compute_unseen_fraction(support.size.units, level)
        margins = bootstrap.compute_unseen_margins(sample, metric, center, fraction, support)
        if not (margin := sum(margins)):
            return Difference(difference, p_value=math.nan if difference else 1, test=self.tests[i])
        error = margin / float(compute_critical_value(level))
        return Difference.from_error(difference, error, support.size.units, level, self.tests[i])


def _test_mcnemar(
    a: LabeledPredictions, b: LabeledPredictions, difference: float, level: float
) -> Difference:
    correct_a, correct_b = a.truth == a.labels, b.truth == b.labels
    wins, losses = np.count_nonzero(correct_a > correct_b), np.count_nonzero(correct_a < correct_b)
    p_value = 1.0
    if wins != losses:
        p_value = min(2 * special.betainc(max(wins, losses), min(wins, losses) + 1, 0.5), 1.0)
    # Bonett and Price's interval: one more row of each kind of disagreement.
    row_count = len(a.truth) + 2
    center = (wins - losses) / row_count
    error = math.sqrt(((wins + losses + 2) / row_count - center**2) / row_count)
    half_width = compute_critical_value(level) * error
    low, high = center - half_width, center + half_width
    if p_value > 1 - level:  # include 0 whenever the exact test does not reject
        low, high = min(low, 0.0), max(high, 0.0)
    return Difference(difference, low, high, p_value, "mcnemar")
