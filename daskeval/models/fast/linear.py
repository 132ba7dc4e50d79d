"""Predicts with a linear model by recomputing only the perturbed columns' terms of the margin."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import expit

from daskeval.data.features import Array, Features
from daskeval.models.estimator_adapter import RawPredictions, Request, argmax_scores
from daskeval.models.fast.preprocessing import CachedTransform, propagate_perturbations
from daskeval.models.perturbations import (
    AdditiveNoise,
    Perturbation,
    combine_replacements,
    is_double_precision,
    view_columns,
)
from daskeval.models.recognition import UnsupportedError, get_library_class_name, get_supported_name

_SOFTMAX_CLASSIFIERS = {"LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis"}
_LINEAR_CLASSIFIERS = _SOFTMAX_CLASSIFIERS | {
    *("LinearSVC", "PassiveAggressiveClassifier", "Perceptron", "RidgeClassifier"),
    *("RidgeClassifierCV", "SGDClassifier"),
}
# With these, the scores are the margins or their logistic function.
_LOSSES = {
    *("epsilon_insensitive", "hinge", "huber", "log_loss", "perceptron"),
    *("squared_epsilon_insensitive", "squared_error", "squared_hinge"),
}
_BLOCK_COLUMNS = 64
_MAX_CACHE_BYTES = 32 * 2**20


def is_linear(model: Any) -> bool:
    if get_supported_name(model) not in _LINEAR_CLASSIFIERS:
        return False
    # With float32 coefficients, no other order of summation reproduces the model's scores.
    is_float64 = isinstance(model.coef_, np.ndarray) and model.coef_.dtype == np.float64
    return is_float64 and getattr(model, "loss", "log_loss") in _LOSSES


class LinearStrategy:
    """A linear model after some preprocessing.

    Noise on columns that are only scaled or imputed is added directly to the margin.
    """

    def __init__(self, model: Any, transforms: Sequence[CachedTransform], X: Features) -> None:
        self._X, self._transforms = X, transforms
        self._margins = _MarginCache(model, transforms[-1].output if transforms else X)
        self.cell_count = self._margins.cell_count + sum(t.output.size for t in transforms)
        self._uses_softmax = get_library_class_name(model) in _SOFTMAX_CLASSIFIERS
        self._has_probabilities = hasattr(model, "predict_proba")
        self._slopes = self._margins.weights.T
        for transform in reversed(transforms):
            self._slopes = transform.jacobian @ self._slopes
        self._missing: dict[tuple[int, ...], tuple[Array, ...] | None] = {}

    def predict(self, perturbations: list[Perturbation], request: Request) -> list[RawPredictions]:
        splits = [self._split_noise(perturbation) for perturbation in perturbations]
        batches = propagate_perturbations(self._transforms, [remainder for remainder, _ in splits])
        return [
            self._to_predictions(self._margins.compute_margins(remainder) + delta, request)
            for remainder, (_, delta) in zip(chain.from_iterable(batches), splits, strict=True)
        ]

    def _split_noise(self, perturbation: Perturbation) -> tuple[Perturbation, Array | float]:
        """The part that the transforms must process, and what the rest adds to the margin."""
        if not isinstance(noise := perturbation, AdditiveNoise):
            return perturbation, 0.0
        if (missing_mask := self._find_missing(noise.columns)) is None:
            return noise, 0.0
        delta = noise.delta
        if len(missing_mask[0]):
            delta = delta.copy()
            delta[missing_mask] = 0
        return combine_replacements(noise.replacements), delta @ self._slopes[list(noise.columns)]

    def _find_missing(self, columns: tuple[int, ...]) -> tuple[Array, ...] | None:
        """The indices of missing values in `columns`; None unless the margin is linear in all."""
        if columns not in self._missing:
            table, slopes = view_columns(self._X, columns), self._slopes[list(columns)]
            is_affine = columns and np.isfinite(slopes).all() and is_double_precision(table)
            self._missing[columns] = np.nonzero(np.asarray(pd.isna(table))) if is_affine else None
        return self._missing[columns]

    def _to_predictions(self, margins: Array, request: Request) -> RawPredictions:
        if not np.isfinite(margins).all():
            raise ValueError("X contains NaN or infinity, which the model rejects.")
        if margins.shape[1] == 1:
            margins = margins[:, 0]
        labels = argmax_scores(margins) if request.labels else None
        if request.scores and self._has_probabilities:
            return RawPredictions(labels, self._compute_probabilities(margins), True)
        return RawPredictions(labels, margins if request.scores else None, False)

    def _compute_probabilities(self, margins: Array) -> Array:
        if margins.ndim == 1:
            scores = np.empty((2, len(margins)))
            np.subtract(1, expit(margins, out=scores[1]), out=scores[0])
            return scores.T
        if self._uses_softmax:
            scores = np.exp(margins - margins.max(axis=1, keepdims=True))
        else:
            scores = expit(margins)
            scores[~scores.any(axis=1)] = 1
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))


class _MarginCache:
    """A margin is the sum of the unperturbed columns' terms, plus the new terms.

    Subtracting the old terms from the whole margin would be simpler, but their rounding error would
    remain, and rows that a perturbation makes equal would no longer tie.
    """

    def __init__(self, model: Any, X: Features) -> None:
        if X.ndim != 2:
            raise UnsupportedError
        self._X, self._matrix = X, _to_matrix(X)
        self.weights, self._intercept = np.atleast_2d(model.coef_), model.intercept_
        self.cell_count = self._matrix.size
        self._block_width = X.shape[1] if sp.issparse(X) else _BLOCK_COLUMNS
        self._cache: dict[tuple[str, tuple[int, ...]], Array] = {}
        block_count = len(range(0, X.shape[1], self._block_width))
        self._block_sums = [self._sum_block(block, self.weights) for block in range(block_count)]

    def compute_margins(self, perturbation: Perturbation) -> Array:
        parts = perturbation.to_replacements(self._X)
        margins = self._get_cached(self._sum_other_terms, perturbation.all_columns)
        for part in parts:
            if part.order is None:
                terms = _apply_weights(_to_matrix(part.values), self.weights[:, list(part.columns)])
            else:
                terms = self._get_cached(self._sum_terms, part.columns).take(part.order, axis=0)
            margins = np.add(margins, terms, out=terms)
        return margins

    def _get_cached(self, compute: Callable[..., Array], columns: tuple[int, ...]) -> Array:
        if (sums := self._cache.get(key := (compute.__name__, columns))) is None:
            sums = compute(columns)
            if (len(self._cache) + 1) * sums.nbytes <= _MAX_CACHE_BYTES:
                self._cache[key] = sums
        return sums

    def _sum_terms(self, columns: tuple[int, ...]) -> Array:
        matrix = _to_matrix(view_columns(self._matrix, columns))
        return _apply_weights(matrix, self.weights[:, list(columns)])

    def _sum_other_terms(self, columns: tuple[int, ...]) -> Array:
        weights = self.weights.copy()
        weights[:, list(columns)] = 0
        changed_blocks = {column // self._block_width for column in columns}
        total = np.zeros_like(self._block_sums[0]) + self._intercept
        for block, cached_sum in enumerate(self._block_sums):
            total += self._sum_block(block, weights) if block in changed_blocks else cached_sum
        return np.asarray(total)

    def _sum_block(self, block: int, weights: Array) -> Array:
        span = slice(block * self._block_width, (block + 1) * self._block_width)
        matrix = self._matrix if sp.issparse(self._matrix) else self._matrix[:, span]
        return _apply_weights(matrix, weights[:, span])


def _to_matrix(table: Features) -> Features:
    """A Fortran-ordered float64 array, or a CSR matrix with sorted indices."""
    if sp.issparse(table):
        table = table.tocsr()
        return table if table.has_sorted_indices else table.sorted_indices()
    if isinstance(table, pd.DataFrame):
        table = table.to_numpy(float)
    return np.asfortranarray(table, float)


def _apply_weights(matrix: Features, weights: Array) -> Array:
    """matrix @ weights.T, summed column by column. In BLAS, rounding depends on a row's index."""
    if sp.issparse(matrix):
        return np.asarray(matrix @ weights.T)
    total = np.zeros((len(weights), len(matrix)))
    term = np.empty_like(total)
    for column, weight in zip(matrix.T, weights.T, strict=True):
        total += np.multiply(weight[:, None], column, out=term)
    return total.T
