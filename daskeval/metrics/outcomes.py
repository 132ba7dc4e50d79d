"""`LabeledPredictions`, the input of every metric, and chunked array operations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Array = NDArray[Any]
# A scalar, or an array with one value per resample: the formulas accept both.
type Values = Any

# Chunks of this size bound memory use and fit in the CPU cache.
CHUNK_ROWS = 2**16
_ALL_ROWS = slice(None)


def iter_chunks(row_count: int, size: int = CHUNK_ROWS) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, row_count, size))


def take_optional(values: Array | None, rows: Array | slice) -> Array | None:
    return None if values is None else values[rows]


@dataclass(frozen=True)
class LabeledPredictions:
    """True labels and one model's predictions.

    Attributes
    ----------
    truth, labels
        True and predicted classes, as indices into `classes`.
    positive
        The index of the positive class; None for multiclass labels.
    scores
        Binary: one per row, larger for `positive`. Multiclass: one column per class.
    probabilities
        Whether the scores are probabilities.
    weights, groups
        Importance weights, and integer codes of the groups of dependent rows.
    """

    truth: Array
    classes: tuple[Any, ...]
    positive: int | None
    labels: Array | None = None
    scores: Array | None = None
    probabilities: bool = False
    weights: Array | None = None
    groups: Array | None = None

    def take(self, rows: Array | slice) -> LabeledPredictions:
        return LabeledPredictions(
            self.truth[rows],
            self.classes,
            self.positive,
            take_optional(self.labels, rows),
            take_optional(self.scores, rows),
            self.probabilities,
            take_optional(self.weights, rows),
            take_optional(self.groups, rows),
        )

    def to_one_vs_rest(self, code: int, rows: Array | slice = _ALL_ROWS) -> LabeledPredictions:
        """The binary problem of class `code` against all other classes."""
        return LabeledPredictions(
            (self.truth[rows] == code).view(np.int8),
            ("the rest", self.classes[code]),
            1,
            None if self.labels is None else (self.labels[rows] == code).view(np.int8),
            None if self.scores is None else np.ascontiguousarray(self.scores[rows, code]),
            self.probabilities,
            take_optional(self.weights, rows),
            take_optional(self.groups, rows),
        )

    @property
    def is_iid(self) -> bool:
        """Whether the rows are independent and unweighted."""
        return self.weights is None and self.groups is None

    def mask_positives(self) -> Array:
        return np.asarray(self.truth == self.positive)

    def has_response(self, needs: str) -> bool:
        if needs == "labels":
            return self.labels is not None
        return self.scores is not None and (needs == "scores" or self.probabilities)

    def get_class_labels(self) -> Array:
        return np.asarray(pd.Index(self.classes, tupleize_cols=False).to_numpy())


def sum_by_code(codes: Array, length: int, weights: Array | None = None) -> Array:
    """`np.bincount` as floats, without its 8-byte copy of every code."""
    totals = np.zeros(length)
    for rows in iter_chunks(len(codes)):
        np.add.at(totals, codes[rows], 1.0 if weights is None else weights[rows].astype(float))
    return totals
