"""Predictions aligned with the run's classes, and the baseline that predicts the class prior."""

from typing import NamedTuple

import numpy as np

from daskeval.data.features import Array
from daskeval.data.labels import Classes, get_code_dtype
from daskeval.data.targets import Targets
from daskeval.models.estimator_adapter import RawPredictions
from daskeval.models.fitting import FittedModel

# Rounded probabilities do not sum to 1 exactly: the tolerance for each class, and its upper limit.
ROUNDING_TOLERANCE, _MAX_SUM_TOLERANCE = 0.005, 0.05
_RANGE_TOLERANCE = 1e-6
INVALID_PROBABILITIES = (
    "predict_proba returned values outside [0, 1], or rows that do not sum to 1. They are used as "
    "ranking scores; log_loss, brier and the calibration curve are undefined."
)


class Predictions(NamedTuple):
    """For two classes, `scores` is a vector that increases with the positive class."""

    labels: Array | None
    scores: Array | None
    probabilities: bool
    seconds: float = 0.0


def align_predictions(
    fitted_model: FittedModel, output: RawPredictions, seconds: float
) -> Predictions:
    classes, labels, scores = fitted_model.classes, output.labels, output.scores
    if labels is not None:
        labels = fitted_model.codes.astype(get_code_dtype(len(classes)))[labels]
    if scores is None:
        return Predictions(labels, None, False, seconds)
    probabilities = output.probabilities and are_probabilities(scores)
    scores = align_scores(scores, fitted_model.codes, classes, probabilities)
    return Predictions(labels, scores, probabilities, seconds)


def are_probabilities(scores: Array) -> bool:
    """Whether all scores lie in [0, 1] and, with one column per class, each row sums to 1."""
    minimum, maximum = scores.min(initial=0), scores.max(initial=1)
    if not (minimum >= -_RANGE_TOLERANCE and maximum <= 1 + _RANGE_TOLERANCE):
        return False
    if scores.ndim == 1:
        return True
    sums = scores @ np.ones(scores.shape[1], scores.dtype)
    tolerance = min(ROUNDING_TOLERANCE * scores.shape[1], _MAX_SUM_TOLERANCE) + _RANGE_TOLERANCE
    return bool(sums.min(initial=1) >= 1 - tolerance and sums.max(initial=1) <= 1 + tolerance)


def align_scores(scores: Array, codes: Array, classes: Classes, probabilities: bool) -> Array:
    """`codes` are the columns' classes. An absent class gets probability 0 or the minimum score."""
    if scores.ndim == 1:
        if classes.positive is not None:
            return scores if codes[-1] == classes.positive else -scores
        scores = np.column_stack([-scores, scores][-len(codes) :])
    if classes.positive is not None and classes.positive in codes:
        return np.ascontiguousarray(scores[:, codes.tolist().index(classes.positive)])
    if classes.positive is None and codes.tolist() == list(range(len(classes))):
        return scores
    minimum = 0 if probabilities else np.finfo(np.float32).min
    aligned_scores = np.full((len(scores), len(classes)), minimum, scores.dtype)
    aligned_scores[:, codes] = scores
    return (
        aligned_scores if classes.positive is None else aligned_scores[:, classes.positive].copy()
    )


def concat_predictions(parts: list[Predictions]) -> Predictions:
    if len(parts) == 1:
        return parts[0]
    labels, scores, probabilities, seconds = zip(*parts, strict=True)
    arrays = [None if blocks[0] is None else np.concatenate(blocks) for blocks in (labels, scores)]
    return Predictions(arrays[0], arrays[1], all(probabilities), sum(seconds))


class ClassPrior(NamedTuple):
    """The fitted state of the baseline."""

    fractions: Array
    seconds: float = 0.0


def compute_class_prior(targets: Targets, classes: Classes) -> ClassPrior:
    totals = np.bincount(targets.codes, targets.weights, len(classes))
    return ClassPrior(totals / totals.sum())


def predict_prior(prior: ClassPrior, targets: Targets, classes: Classes) -> Predictions:
    """The most frequent class for every row, with the class prior as probabilities."""
    fractions = prior.fractions if classes.positive is None else prior.fractions[classes.positive]
    labels = np.full(targets.row_count, prior.fractions.argmax(), get_code_dtype(len(classes)))
    return Predictions(labels, np.full((targets.row_count, *np.shape(fractions)), fractions), True)
