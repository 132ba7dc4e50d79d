"""Confidence intervals of proportions, and of F1, which is a function of a proportion."""

import math

import numpy as np

from daskeval.metrics import counts
from daskeval.metrics.counts import ClassRatio
from daskeval.metrics.outcomes import Array, Values
from daskeval.metrics.sample import Sample, compute_kish_size, compute_proportion_masks
from daskeval.metrics.uncertainty import Interval, compute_critical_value

INSUFFICIENT_GROUPS = "it depends on fewer than two groups"


def compute_jackknife_variance(left_out: Array, is_included: Array) -> tuple[Values, Values]:
    """The jackknife variance from leave-one-group-out estimates (axis 0), and the effective number
    of groups by Satterthwaite's approximation.

    That number is small if a few groups dominate the variance, as when they contain most errors.
    """
    size = is_included.sum(0)
    squares = np.where(is_included, left_out, 0)
    squares -= squares.sum(0) / size
    squares *= squares * is_included
    total = squares.sum(0)
    dispersion = np.square(squares).sum(0) - total**2 / size
    has_variation = total > 1e-28
    effective_groups = np.where(
        has_variation & (dispersion > 0), 1 + 2 * total**2 / dispersion, np.inf
    )
    return np.where(has_variation, total * (size - 1) / size, 0), effective_groups


def compute_effective_size(hits: Array, totals: Array, rows: Values) -> tuple[Values, Values]:
    """The effective sample size and effective group count of a proportion over grouped rows."""
    hit_total, total, groups = hits.sum(0), totals.sum(0), compute_kish_size(totals)
    left_out = (hit_total - hits) / (total - totals)
    variance, effective_groups = compute_jackknife_variance(left_out, totals > 0)
    row_variance = hit_total / total * (1 - hit_total / total)
    size = np.where(variance > 0, np.minimum(rows, row_variance / variance), groups)
    return size, np.minimum(groups, effective_groups)


def compute_agresti_coull_interval(rate: Values, size: Values, z: Values) -> tuple[Values, Values]:
    adjusted_size = size + z * z
    center = (rate * size + z * z / 2) / adjusted_size
    half_width = z * np.sqrt(center * (1 - center) / adjusted_size)
    return np.maximum(center - half_width, 0), np.minimum(center + half_width, 1)


def compute_proportion_interval(
    sample: Sample, proportion: ClassRatio, is_f1: bool, value: float, level: float
) -> Interval:
    predictions = sample.predictions
    if sample.groups is None:
        method, z, size = "agresti-coull", compute_critical_value(level), len(predictions.truth)
        if proportion != counts.ACCURACY:
            assert predictions.positive is not None
            size = proportion.ratio(sample.confusion_counts.select_class(predictions.positive))[1]
    else:
        masks = compute_proportion_masks(proportion, predictions)
        hits, totals = map(sample.groups.sum_weights, masks)
        if np.count_nonzero(totals) < 2:
            return Interval(missing_reason=INSUFFICIENT_GROUPS)
        size, groups = compute_effective_size(hits, totals, totals.sum())
        method, z = "group jackknife", compute_critical_value(level, groups)
    rate = value / (2 - value) if is_f1 else value
    low, high = compute_agresti_coull_interval(rate, size, z)
    std = math.sqrt(max(rate * (1 - rate), 0) / size)
    if is_f1:
        std, low, high = 2 * std / (1 + rate) ** 2, 2 * low / (1 + low), 2 * high / (1 + high)
    return Interval(std, float(low), float(high), method)
