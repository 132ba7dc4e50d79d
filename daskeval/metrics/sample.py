"""Groups, effective sample sizes and cached intermediate results for confidence intervals."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskeval.metrics import counts
from daskeval.metrics.computation import compute_metrics
from daskeval.metrics.counts import ClassRatio, Counts
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks
from daskeval.metrics.ranking import RankFormula, Ranking
from daskeval.metrics.uncertainty import create_rng

MAX_GROUPS = 2**17


class Groups(NamedTuple):
    """Group codes in order of appearance, so that no result depends on the original codes.

    Above `MAX_GROUPS`, groups are merged at random into that many buckets. The buckets are
    independent too and give the same variance, with tables of bounded size.
    """

    codes: Array
    size: int

    @classmethod
    def from_predictions(cls, predictions: LabeledPredictions) -> Groups | None:
        if (codes := predictions.groups) is None:
            return None
        if not _is_in_order_of_appearance(codes):
            codes = pd.factorize(codes, size_hint=1024)[0].astype(np.int32)
        size = int(codes.max(initial=-1)) + 1
        if size <= MAX_GROUPS:
            return cls(codes, size)
        buckets = np.arange(size, dtype=np.int32) % MAX_GROUPS
        create_rng(0, 4).shuffle(buckets)
        return cls(buckets[codes], MAX_GROUPS)

    def sum_weights(self, mask: Array, weights: Array | None = None) -> Array:
        """The total weight of the masked rows in each group."""
        totals = np.zeros(self.size)
        for chunk in iter_chunks(len(mask)):
            amounts = mask[chunk].astype(float)
            if weights is not None:
                amounts *= weights[chunk]
            np.add.at(totals, self.codes[chunk], amounts)
        return totals


def _is_in_order_of_appearance(codes: Array) -> bool:
    """Whether each code is at most one above all before it, starting from 0."""
    max_code = -1
    for chunk in iter_chunks(len(codes)):
        running_max = np.maximum.accumulate(np.append(max_code, codes[chunk]))
        if codes[chunk].min() < 0 or np.diff(running_max).max() > 1:
            return False
        max_code = running_max[-1]
    return True


def compute_kish_size(totals: Array) -> Values:
    return totals.sum(0) ** 2 / np.square(totals).sum(0)


class EffectiveSize(NamedTuple):
    """Kish's effective size, in rows and in independent units (groups, otherwise rows)."""

    rows: float
    units: float


class Sample:
    """Predictions with their groups and a cached ranking, confusion counts and class sizes."""

    def __init__(self, predictions: LabeledPredictions, groups: Groups | None = None) -> None:
        self.predictions = predictions
        self.groups = groups or Groups.from_predictions(predictions)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.predictions)

    @cached_property
    def confusion_counts(self) -> Counts:
        return Counts.from_confusion(counts.compute_confusion_matrix(self.predictions))

    @cached_property
    def class_sizes(self) -> list[EffectiveSize]:
        truth, classes = self.predictions.truth, self.predictions.classes
        return [self.compute_size(truth == code) for code in range(len(classes))]

    def compute_metrics(self, metrics: Sequence[Metric]) -> Array:
        is_binary = self.predictions.positive is not None and self.predictions.scores is not None
        is_ranked = is_binary and any(isinstance(m.function, RankFormula) for m in metrics)
        return compute_metrics(self.predictions, metrics, self.ranking if is_ranked else None)

    def compute_size(self, mask: Array) -> EffectiveSize:
        weights = self.predictions.weights
        if weights is None:
            size = float(np.count_nonzero(mask))
        else:
            total = squares = 0.0
            for chunk in iter_chunks(len(mask)):
                selected_weights = weights[chunk].compress(mask[chunk]).astype(float, copy=False)
                total, squares = (
                    total + selected_weights.sum(),
                    squares + np.square(selected_weights).sum(),
                )
            size = total * total / squares if squares else 0.0
        if self.groups is None or not size:
            return EffectiveSize(size, size)
        return EffectiveSize(size, float(compute_kish_size(self.groups.sum_weights(mask, weights))))

    def count_units(self, mask: Array) -> int:
        """The number of groups among the masked rows, or of rows if there are no groups."""
        if self.predictions.weights is not None:
            mask = mask & (self.predictions.weights > 0)
        if self.groups is None:
            return int(np.count_nonzero(mask))
        return int(np.count_nonzero(self.groups.sum_weights(mask)))


def get_proportion(formula: object, predictions: LabeledPredictions) -> ClassRatio | None:
    """The proportion that a metric is, or is a function of (F1, of the Jaccard index)."""
    if not isinstance(formula, ClassRatio):
        return None
    if formula == counts.ACCURACY:
        return formula
    if formula.average is not None or predictions.positive is None:
        return None
    if formula.ratio in (counts.f1, counts.jaccard):
        return ClassRatio(counts.jaccard)
    return formula if formula.ratio in counts.PROPORTIONS else None


def compute_proportion_masks(
    proportion: ClassRatio, predictions: LabeledPredictions
) -> tuple[Array, Array]:
    """Masks of the rows in a proportion's numerator and in its denominator."""
    if proportion == counts.ACCURACY:
        return predictions.truth == predictions.labels, np.ones(len(predictions.truth), bool)
    actual, predicted_positives = (
        predictions.mask_positives(),
        predictions.labels == predictions.positive,
    )
    tp, tn = actual & predicted_positives, ~(actual | predicted_positives)
    return proportion.ratio(
        Counts(tp, predicted_positives & ~actual, actual & ~predicted_positives, tn)
    )
