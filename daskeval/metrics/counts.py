"""Metrics of predicted labels, as functions of weighted confusion counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks, take_optional


class Counts(NamedTuple):
    """One-vs-rest confusion counts. Axis 0 is the class; an optional axis 1 is the resample."""

    tp: Values
    fp: Values
    fn: Values
    tn: Values

    @classmethod
    def from_cells(cls, tp: Array, fp: Array, fn: Array) -> Counts:
        if len(tp) == 2:
            return cls(tp, fp, fn, tp[::-1])
        actual = tp + fn
        total = actual.sum(0)
        tn = total - actual - fp
        # A rounding residual in place of 0 would make an undefined ratio finite.
        return cls(tp, fp, fn, tn * (tn > 1e-14 * total))

    @classmethod
    def from_confusion(cls, confusion: Array) -> Counts:
        tp = confusion.diagonal()
        # Summed without the diagonal: subtracting it would cancel errors of much smaller weight.
        errors = confusion - np.diag(tp)
        return cls.from_cells(tp, errors.sum(0), errors.sum(1))

    def select_class(self, code: int) -> Counts:
        return Counts(self.tp[code], self.fp[code], self.fn[code], self.tn[code])

    def drop_classes(self, codes: tuple[int, ...]) -> Counts:
        return Counts(*(np.delete(cells, codes, axis=0) for cells in self)) if codes else self


def compute_confusion_matrix(predictions: LabeledPredictions) -> Array:
    """The weight of each pair of true class (rows) and predicted class (columns)."""
    assert predictions.labels is not None
    class_count = len(predictions.classes)
    cells = np.zeros(class_count * class_count)
    for rows in iter_chunks(len(predictions.truth)):
        pairs = np.multiply(predictions.truth[rows], class_count, dtype=np.intp)
        pairs += predictions.labels[rows]
        cells += np.bincount(pairs, take_optional(predictions.weights, rows), len(cells))
    return cells.reshape(class_count, class_count)


def precision(c: Counts) -> tuple[Values, Values]:
    return c.tp, c.tp + c.fp


def recall(c: Counts) -> tuple[Values, Values]:
    return c.tp, c.tp + c.fn


def specificity(c: Counts) -> tuple[Values, Values]:
    return c.tn, c.tn + c.fp


def npv(c: Counts) -> tuple[Values, Values]:
    return c.tn, c.tn + c.fn


def jaccard(c: Counts) -> tuple[Values, Values]:
    return c.tp, c.tp + c.fp + c.fn


def f1(c: Counts) -> tuple[Values, Values]:
    return 2 * c.tp, 2 * c.tp + c.fp + c.fn


def positive_likelihood_ratio(c: Counts) -> tuple[Values, Values]:
    return c.tp * (c.tn + c.fp), np.where(c.fp > 0, c.fp * (c.tp + c.fn), np.nan)


def neg_negative_likelihood_ratio(c: Counts) -> tuple[Values, Values]:
    return -c.fn * (c.tn + c.fp), np.where(c.tn > 0, c.tn * (c.tp + c.fn), np.nan)


def balanced_accuracy(c: Counts) -> Values:
    hits, actual = recall(c)
    return np.where(actual > 0, hits / actual, 0).sum(0) / (actual > 0).sum(0)


def _compute_covariance(c: Counts) -> Values:
    return (c.tp * c.tn - c.fp * c.fn).sum(0)


def mcc(c: Counts) -> Values:
    variance = ((c.tp + c.fn) * (c.tn + c.fp)).sum(0) * ((c.tp + c.fp) * (c.tn + c.fn)).sum(0)
    return np.where(variance > 0, _compute_covariance(c) / np.sqrt(variance), 0)


def kappa(c: Counts) -> Values:
    return _compute_covariance(c) / ((c.tp + c.fn) * (c.tn + c.fn)).sum(0)


@dataclass(frozen=True)
class ClassRatio:
    """A ratio of one class's counts, and how classes are averaged.

    Without an `average`, it is the positive class's ratio, or the macro average if there is none.
    `omitted` has the codes of classes that the average leaves out.
    """

    ratio: Callable[[Counts], tuple[Values, Values]]
    average: str | None = None
    omitted: tuple[int, ...] = ()

    def compute_value(self, counts: Counts, positive: int | None) -> Values:
        if self.average is None and positive is not None:
            numerator, denominator = self.ratio(counts.select_class(positive))
            return numerator / denominator
        counts = counts.drop_classes(self.omitted)
        numerator, denominator = self.ratio(counts)
        if self.average == "micro":
            return numerator.sum(0) / denominator.sum(0)
        # As in scikit-learn: a class that occurs counts as 0 where its ratio is undefined.
        actual = counts.tp + counts.fn
        weights = actual if self.average == "weighted" else actual + counts.fp > 0
        ratios = np.where(denominator > 0, numerator / denominator, 0)
        return (ratios * weights).sum(0) / weights.sum(0)


@dataclass(frozen=True)
class Agreement:
    """A function of all classes' counts together."""

    function: Callable[[Counts], Values]
    omitted: tuple[int, ...] = ()

    def compute_value(self, counts: Counts, positive: int | None) -> Values:
        return self.function(counts.drop_classes(self.omitted))


ACCURACY = ClassRatio(recall, "micro")
PROPORTIONS = (precision, recall, specificity, npv)
