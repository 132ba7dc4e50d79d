"""Ranking metrics, as functions of weighted sorted scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks, sum_by_code

# Keeps a product such as 0.29 * 100 from rounding to less than 29.
ROUNDING_FACTOR = 1 + 1e-12
_MIN_WINDOW_KEYS = 512


class SortedScores:
    """The sorted scores of one class. Keys are negated scores, so the highest score is first."""

    __slots__ = ("cumulative", "keys", "total")

    def __init__(self, scores: Array, rows: Array, weights: Array | None) -> None:
        if weights is not None:
            rows = rows & (weights > 0)
        self.cumulative = None if weights is None else _accumulate_weights(scores, rows, weights)
        self.keys = _compress_in_chunks(scores, rows)
        np.negative(self.keys, out=self.keys)
        self.keys.sort()
        self.total = np.float64(self.get_prefix_weight(len(self.keys)))

    def get_prefix_weight(self, rows: Values) -> Values:
        return rows if self.cumulative is None else self.cumulative[rows]

    def get_weights(self, rows: slice) -> Values:
        if self.cumulative is None:
            return 1.0
        return self.cumulative[1:][rows] - self.cumulative[:-1][rows]

    def sum_weight_through(self, keys: Array) -> Values:
        return self.get_prefix_weight(self.keys.searchsorted(keys, "right"))

    def sum_weight_bounds(self, sorted_keys: Array) -> tuple[Values, Values]:
        """The cumulative weight before each key, excluding and including ties with it."""
        left, right = search_bounds(self.keys, sorted_keys)
        return self.get_prefix_weight(left), self.get_prefix_weight(right)


def _accumulate_weights(scores: Array, rows: Array, weights: Array) -> Array:
    """The cumulative weight of the masked rows in descending score order, starting at 0."""
    order = _compress_in_chunks(scores, rows).argsort()[::-1].astype(np.uint32)
    selected_weights, cumulative = _compress_in_chunks(weights, rows), np.zeros(len(order) + 1)
    for part in iter_chunks(len(order)):
        cumulative[1:][part] = selected_weights[order[part]]
    return cumulative.cumsum(out=cumulative)


def _compress_in_chunks(values: Array, rows: Array) -> Array:
    """`values[rows]` for a mask: `compress` is faster, but makes an index of all that it keeps."""
    chunks = list(iter_chunks(len(rows)))
    if len(chunks) <= 1:
        return values.compress(rows)
    selected_values, offset = np.empty(np.count_nonzero(rows), values.dtype), 0
    for part in chunks:
        piece = values[part].compress(rows[part])
        selected_values[offset : offset + len(piece)] = piece
        offset += len(piece)
    return selected_values


def search_bounds(reference: Array, sorted_keys: Array) -> tuple[Array, Array]:
    """`reference.searchsorted(sorted_keys)` for the sides "left" and "right"."""
    if len(sorted_keys) < _MIN_WINDOW_KEYS or not len(reference):
        return reference.searchsorted(sorted_keys), reference.searchsorted(sorted_keys, "right")
    start = reference.searchsorted(sorted_keys[0])
    window = reference[start : reference.searchsorted(sorted_keys[-1], "right")]
    left = window.searchsorted(sorted_keys) + start
    tied_rows = np.flatnonzero(reference.take(left, mode="clip") == sorted_keys)
    right = left.copy()
    right[tied_rows] = window.searchsorted(sorted_keys[tied_rows], "right") + start
    return left, right


class RocSteps(NamedTuple):
    """The vertical steps of the ROC curve. Axis 0 is the step; an optional axis 1 is the resample.

    `gain` is the positive weight that a step adds. `tp` and `fp` are the weights that score at
    least as high as the step, and `tp_above` and `fp_above` those that score higher.
    """

    gain: Values
    tp_above: Values
    tp: Values
    fp_above: Values
    fp: Values
    positives: Values
    negatives: Values


class Ranking:
    """Binary scores, sorted once for all ranking metrics and curves."""

    __slots__ = ("negatives", "positives")

    def __init__(self, predictions: LabeledPredictions, rows: Array | bool = True) -> None:
        assert predictions.scores is not None
        scores = predictions.scores
        scores = scores if scores.dtype.kind == "f" else scores * 1.0
        is_positive = predictions.mask_positives()
        self.positives = SortedScores(scores, is_positive & rows, predictions.weights)
        self.negatives = SortedScores(scores, ~is_positive & rows, predictions.weights)

    @property
    def is_defined(self) -> bool:
        """Whether there is a positive row, and no missing score (which would sort last)."""
        positives, negatives = self.positives.keys, self.negatives.keys
        if not len(positives) or positives[-1] != positives[-1]:
            return False
        return not len(negatives) or bool(negatives[-1] == negatives[-1])

    def iter_steps(self, with_tp: bool = True) -> Iterator[RocSteps]:
        """Yield one step per positive row, in chunks."""
        positives, negatives = self.positives, self.negatives
        for rows in iter_chunks(len(positives.keys)):
            keys = positives.keys[rows]
            tp_above, tp = positives.sum_weight_bounds(keys) if with_tp else (None, None)
            fp_above, fp = negatives.sum_weight_bounds(keys)
            gain = positives.get_weights(rows)
            yield RocSteps(gain, tp_above, tp, fp_above, fp, positives.total, negatives.total)

    def compute_values(self, formulas: Sequence[RankFormula]) -> list[Values]:
        if not self.is_defined:
            return [np.nan] * len(formulas)
        with_tp = any(formula.terms is not roc_auc for formula in formulas)
        parts = [[f.reduce_steps(steps) for f in formulas] for steps in self.iter_steps(with_tp)]
        if len(parts) == 1:
            return parts[0]
        by_formula = np.array(parts).T
        return [f.reduction.reduce(part) for f, part in zip(formulas, by_formula, strict=True)]


# A metric is the sum or the maximum of its per-step terms, over a common divisor.


def roc_auc(s: RocSteps, _: float) -> tuple[Values, Values]:
    return s.gain * (2 * s.negatives - (s.fp_above + s.fp)), 2 * s.positives * s.negatives


def average_precision(s: RocSteps, _: float) -> tuple[Values, Values]:
    return s.gain * s.tp / np.maximum(s.tp + s.fp, 1e-300), s.positives


def ks(s: RocSteps, _: float) -> tuple[Values, Values]:
    positive_gap = s.tp * s.negatives - s.fp * s.positives
    negative_gap = s.fp_above * s.positives - s.tp_above * s.negatives
    return np.maximum(positive_gap, negative_gap), s.positives * s.negatives


def recall_at_fpr(s: RocSteps, rate: float) -> tuple[Values, Values]:
    is_within_rate = s.fp <= rate * s.negatives * ROUNDING_FACTOR
    return s.tp * s.negatives * is_within_rate, s.positives * s.negatives


def precision_at_top(s: RocSteps, fraction: float) -> tuple[Values, Values]:
    top, weight_above = fraction * (s.positives + s.negatives), s.tp_above + s.fp_above
    # Rows tied at the threshold are included with equal fractional weights.
    tie_fraction = (top - weight_above) / np.maximum(s.tp + s.fp - weight_above, 1e-300)
    return s.gain * np.clip(tie_fraction, 0, 1), top


@dataclass(frozen=True)
class RankFormula:
    terms: Callable[[RocSteps, float], tuple[Values, Values]]
    parameter: float = 0.0
    pairwise: bool = False
    weighted: bool = False
    as_gini: bool = False
    # The codes of classes that a multiclass average leaves out.
    omitted: tuple[int, ...] = ()

    @property
    def averaging_key(self) -> tuple[bool, tuple[int, ...]]:
        """Formulas with equal keys are averaged over the same binary problems."""
        return self.pairwise, self.omitted

    @property
    def reduction(self) -> np.ufunc:
        return np.maximum if self.terms is ks or self.terms is recall_at_fpr else np.add

    def reduce_steps(self, steps: RocSteps) -> Values:
        terms, divisor = self.terms(steps, self.parameter)
        return self.reduction.reduce(terms) / divisor

    def rescale_value(self, value: Values) -> Values:
        return 2 * value - 1 if self.as_gini else value

    def average_values(self, values: Array, positives: Array, negatives: Array) -> Values:
        """Average the values of the binary problems (axis 0), given their class weights."""
        weights = (positives > 0) & (negatives > 0) if self.pairwise else positives > 0
        if self.weighted:
            weights = weights * (positives + negatives if self.pairwise else positives)
        total = np.where(weights > 0, values * weights, 0).sum(0)
        return self.rescale_value(total / weights.sum(0))

    def compute_chance_level(self, prevalence: Array) -> Array:
        """The value for scores that are independent of the labels."""
        if self.terms in (average_precision, precision_at_top):
            return prevalence
        return np.full_like(prevalence, 0.5 if self.terms is roc_auc else self.parameter)


def is_auc(formula: object) -> bool:
    return isinstance(formula, RankFormula) and formula.terms is roc_auc


def iter_binary_problems(
    predictions: LabeledPredictions, pairwise: bool, omitted_codes: tuple[int, ...]
) -> Iterator[tuple[LabeledPredictions, Array | slice]]:
    """Yield the binary problems over which a ranking metric is averaged, each with its rows.

    Classes without rows and classes in `omitted` are skipped.
    """
    if predictions.positive is not None:
        yield predictions, slice(None)
        return
    totals = sum_by_code(predictions.truth, len(predictions.classes), predictions.weights)
    present_codes = [code for code in np.flatnonzero(totals).tolist() if code not in omitted_codes]
    if not pairwise:
        for code in present_codes:
            yield predictions.to_one_vs_rest(code), slice(None)
    else:
        members = {code: np.flatnonzero(predictions.truth == code) for code in present_codes}
        for code, other in permutations(members, 2):
            rows = np.concatenate([members[code], members[other]])
            yield predictions.to_one_vs_rest(code, rows), rows
