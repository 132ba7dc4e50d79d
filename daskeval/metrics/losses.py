"""Metrics of probabilities: weighted means of a per-row loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskeval.metrics.outcomes import Array, LabeledPredictions, iter_chunks


def _get_true_class_probability(predictions: LabeledPredictions) -> Array:
    scores, truth = predictions.scores, predictions.truth
    assert scores is not None
    if predictions.positive is None:
        return scores[np.arange(len(truth)), truth].astype(float)
    return np.asarray(np.abs(np.subtract(scores, truth != predictions.positive, dtype=float)))


def log_loss(predictions: LabeledPredictions) -> Array:
    assert predictions.scores is not None
    epsilon = float(np.finfo(np.result_type(predictions.scores, np.float32)).eps)
    return np.asarray(-np.log(_get_true_class_probability(predictions).clip(epsilon, 1 - epsilon)))


def brier(predictions: LabeledPredictions) -> Array:
    assert predictions.scores is not None
    if predictions.positive is not None:
        return np.asarray((1 - _get_true_class_probability(predictions)) ** 2)
    errors = predictions.scores.astype(float)
    errors[np.arange(len(errors)), predictions.truth] -= 1
    return np.asarray(np.einsum("ij,ij->i", errors, errors))


@dataclass(frozen=True)
class MeanLoss:
    loss: Callable[[LabeledPredictions], Array]
    sign: int = 1

    def compute_weighted_losses(self, predictions: LabeledPredictions) -> Array:
        weights = predictions.weights
        return self.loss(predictions) * (self.sign if weights is None else self.sign * weights)

    def compute_value(self, predictions: LabeledPredictions) -> float:
        row_count, weights = len(predictions.truth), predictions.weights
        chunks = map(predictions.take, iter_chunks(row_count))
        total = sum(self.compute_weighted_losses(chunk).sum() for chunk in chunks)
        total_weight = np.float64(row_count) if weights is None else weights.sum(dtype=float)
        return float(total / total_weight)
