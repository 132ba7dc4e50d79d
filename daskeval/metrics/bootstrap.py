"""Bootstrap confidence intervals, with corrections for small samples, skewness and bias."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from daskeval.metrics import ranking, uncertainty
from daskeval.metrics.aggregation import is_macro_average
from daskeval.metrics.computation import compute_metrics
from daskeval.metrics.counts import Agreement
from daskeval.metrics.losses import MeanLoss
from daskeval.metrics.metric import Formula, Metric
from daskeval.metrics.outcomes import Array
from daskeval.metrics.proportions import INSUFFICIENT_GROUPS
from daskeval.metrics.ranking import RankFormula
from daskeval.metrics.sample import EffectiveSize, Sample, compute_proportion_masks, get_proportion
from daskeval.metrics.uncertainty import Interval, IntervalOptions, compute_critical_value

_MIN_PERCENTILE_RESAMPLES = 200


class Support(NamedTuple):
    """The smallest set of rows that a metric depends on, and its fraction of the metric's range."""

    size: EffectiveSize
    influence: float = 1.0

    def count_units(self, sample: Sample) -> float:
        """The number of units for Student's t."""
        groups = math.inf if sample.groups is None else sample.groups.size
        return max(min(self.size.units / self.influence, groups), 2)


def compute_support(sample: Sample, metric: Metric) -> Support:
    predictions, formula = sample.predictions, metric.function
    if proportion := get_proportion(formula, predictions):
        return Support(sample.compute_size(compute_proportion_masks(proportion, predictions)[1]))
    omitted_codes = getattr(formula, "omitted", ())
    present_codes = [
        size
        for code, size in enumerate(sample.class_sizes)
        if size.rows and code not in omitted_codes
    ]
    if isinstance(formula, RankFormula) and predictions.positive is not None:
        if formula.terms is ranking.precision_at_top:
            rows, units = sample.compute_size(np.ones(len(predictions.truth), bool))
            top_rows = rows * formula.parameter
            return Support(EffectiveSize(top_rows, min(units, top_rows)))
        if formula.terms in (ranking.average_precision, ranking.recall_at_fpr):
            return Support(sample.class_sizes[predictions.positive])
    is_balanced = predictions.positive is not None and isinstance(formula, RankFormula | Agreement)
    if (is_balanced or is_macro_average(metric)) and present_codes:
        return Support(EffectiveSize(*np.min(present_codes, 0)), 1 / len(present_codes))
    return Support(sample.compute_size(np.ones(len(predictions.truth), bool)))


def compute_std(values: Array, scale: float) -> float:
    """The standard deviation; exactly 0 if the values differ only by rounding error."""
    std = float(values.std(ddof=1))
    return std if std > 1e-13 * scale else 0.0


def filter_resamples(values: Array, sample: Sample, support: Support) -> tuple[Array, str]:
    """The finite values, and the reason why they give no confidence interval, or ""."""
    defined_values = values[np.isfinite(values)]
    if sample.groups is not None and support.size.units <= 1 + 1e-9 and support.influence >= 0.5:
        return defined_values, INSUFFICIENT_GROUPS
    if len(defined_values) < max(len(values) / 2, 2):
        return defined_values, "it is undefined in most resamples"
    return defined_values, ""


def compute_unseen_fraction(size: float, level: float) -> float:
    """The Wilson upper limit of a proportion that was observed 0 times in `size` draws."""
    z = float(compute_critical_value(level))
    return z * z / (size + z * z)


def compute_unseen_margins(
    sample: Sample, metric: Metric, center: float, fraction: float, support: Support
) -> tuple[float, float]:
    """The decrease and increase of the metric if `fraction` of the rows were of an unseen kind."""
    lower_bound, upper_bound = metric.bounds
    if math.isfinite(upper_bound - lower_bound):
        scale = fraction * support.influence
        return scale * (center - lower_bound), scale * (upper_bound - center)
    # For an unbounded metric, relabel that fraction of the rows and measure the change.
    predictions = sample.predictions
    truth = predictions.truth.copy()
    # Only correctly predicted rows, because improvements and degradations could cancel.
    correct_rows = np.flatnonzero(
        truth == (truth if predictions.labels is None else predictions.labels)
    )
    correct_rows = correct_rows if len(correct_rows) else np.arange(len(truth))
    rng = uncertainty.create_rng(0, 3)
    flipped_rows = rng.choice(correct_rows, math.ceil(fraction * len(correct_rows)), replace=False)
    truth[flipped_rows] = (truth[flipped_rows].astype(int) + 1) % len(predictions.classes)
    relabeled_values = compute_metrics(replace(predictions, truth=truth), [metric])
    change = (relabeled_values - compute_metrics(predictions, [metric]))[0]
    return (max(-change, 0), max(change, 0)) if np.isfinite(change) else (0.0, 0.0)


def compute_bootstrap_interval(
    sample: Sample,
    metric: Metric,
    values: Array,
    estimate: float,
    center: float,
    options: IntervalOptions,
) -> Interval:
    support, level = compute_support(sample, metric), options.level
    defined_values, reason = filter_resamples(values, sample, support)
    if reason:
        return Interval(missing_reason=reason)
    std = compute_std(defined_values, abs(estimate))
    # The bootstrap underestimates the variance of few units, so expand by Student's t.
    units = support.count_units(sample)
    expansion = math.sqrt(units / (units - 1))
    if len(values) < min(options.resamples, _MIN_PERCENTILE_RESAMPLES):
        lower_margin = upper_margin = (
            std * expansion * compute_critical_value(level, min(units, len(defined_values)))
        )
    else:
        z = expansion * compute_critical_value(level, units) * np.array([-1, 1])
        if std and (sample.groups is not None or isinstance(metric.function, MeanLoss)):
            z = _adjust_for_skewness(z, defined_values)
        ranks = special.ndtr(z) * (len(defined_values) + 1) - 1
        low, high = np.interp(ranks, np.arange(len(defined_values)), np.sort(defined_values))
        lower_margin, upper_margin = max(estimate - low, 0), max(high - estimate, 0)
    if isinstance(metric.function, RankFormula) and metric.function.terms is ranking.ks:
        # A maximum is biased upwards by about twice its bootstrap bias estimate, and its threshold
        # overfits both classes.
        bias_margin = 2 * (defined_values.mean() - estimate) + std * compute_critical_value(
            level, units
        )
        unseen_fraction = sum(
            compute_unseen_fraction(size.rows, level) for size in sample.class_sizes
        )
        lower_margin = max(
            lower_margin, math.hypot(bias_margin, 2 * support.influence * unseen_fraction)
        )
    if not std or (isinstance(metric.function, Formula) and _is_bounded_score(metric)):
        fraction = compute_unseen_fraction(support.size.rows if std else support.size.units, level)
        margins = compute_unseen_margins(sample, metric, center, fraction, support)
        if not std and not any(margins):
            return Interval(std, missing_reason="every resample gives the same value")
        lower_margin, upper_margin = max(lower_margin, margins[0]), max(upper_margin, margins[1])
    low, high = (
        max(center - lower_margin, metric.bounds[0]),
        min(center + upper_margin, metric.bounds[1]),
    )
    return Interval(std, low, high, "bootstrap" if sample.groups is None else "group bootstrap")


def _adjust_for_skewness(z: Array, values: Array) -> Array:
    """Extend the limit on the skewed side, as the BCa interval of a mean does."""
    acceleration = np.mean(((values - values.mean()) / values.std()) ** 3) / 6
    shifted_z = acceleration + z
    adjusted_z = acceleration + shifted_z / np.maximum(1 - acceleration * shifted_z, 0.1)
    return np.array([min(z[0], adjusted_z[0]), max(z[1], adjusted_z[1])])


def _is_bounded_score(metric: Metric) -> bool:
    return metric.needs != "probabilities" and math.isfinite(metric.bounds[1] - metric.bounds[0])
