"""Calls a model's response methods, and converts their output to one shape."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskeval.data.features import Array, Features
from daskeval.models.recognition import remove_dask_wrapper

ContainerConverter = Callable[[Features], Any]
CopyFunction = Callable[[Features], Features]

# These return one score per class, whatever the decision_function_shape of their inner estimator.
_PER_CLASS_SCORE_ESTIMATORS = {"OneVsRestClassifier", "OneVsOneClassifier", "AdaBoostClassifier"}


class Request(NamedTuple):
    """Which responses to compute."""

    labels: bool
    scores: bool


@dataclass(frozen=True)
class RawPredictions:
    """Predicted labels, as indices into the model's classes, and its scores.

    Probabilities have one column per class. A binary decision function is a vector.
    """

    labels: Array | None
    scores: Array | None
    probabilities: bool

    @property
    def request(self) -> Request:
        return Request(self.labels is not None, self.scores is not None)

    def take_rows(self, rows: Array | slice) -> RawPredictions:
        labels, scores = (None if a is None else a[rows].copy() for a in (self.labels, self.scores))
        return RawPredictions(labels, scores, self.probabilities)

    def set_rows(self, rows: Array, other: RawPredictions) -> None:
        for target, source in ((self.labels, other.labels), (self.scores, other.scores)):
            if target is not None:
                target[rows] = source

    def is_close(self, expected: RawPredictions, tolerance: float | None = None) -> bool:
        """Whether labels are equal and scores are close; by default, to their dtype's rounding."""
        if not np.array_equal(np.asarray(self.labels), np.asarray(expected.labels)):
            return False
        if self.scores is None or expected.scores is None:
            return self.scores is expected.scores
        tolerance = tolerance or (1e-6 if expected.scores.dtype == np.float32 else 1e-9)
        return self.scores.shape == expected.scores.shape and np.allclose(
            self.scores, expected.scores, rtol=tolerance, atol=tolerance, equal_nan=True
        )

    @classmethod
    def concat(cls, blocks: Sequence[RawPredictions]) -> RawPredictions:
        labels = [block.labels for block in blocks if block.labels is not None]
        scores = [block.scores for block in blocks if block.scores is not None]
        arrays = [np.concatenate(parts) if parts else None for parts in (labels, scores)]
        return cls(arrays[0], arrays[1], blocks[0].probabilities)


def argmax_scores(scores: Array) -> Array:
    """The index of the class with the highest score; the first one in a tie."""
    if scores.ndim == 1:
        return (scores > 0).astype(np.intp)
    if scores.shape[1] == 2:
        return (scores[:, 1] > scores[:, 0]).astype(np.intp)
    return np.asarray(scores.argmax(axis=1))


def copy_table(X: Features) -> Features:
    return X.copy(order="K") if isinstance(X, np.ndarray) else X.copy()


class EstimatorAdapter:
    """Calls `predict`, `predict_proba` and `decision_function`, and validates their output."""

    def __init__(self, model: Any, classes: Array, converter: ContainerConverter | None = None):
        self.model = remove_dask_wrapper(model)
        self.classes = np.asarray(classes)
        self.convert_container = converter
        self.has_probabilities = hasattr(self.model, "predict_proba")
        self.has_scores = self.has_probabilities or hasattr(self.model, "decision_function")

    def predict(
        self, X: Features, request: Request, copy_input: CopyFunction = copy_table
    ) -> RawPredictions:
        """Each method receives a separate `copy_input(X)`, since a model may modify its input."""
        labels = scores = None
        if request.labels and self.has_scores and not hasattr(self.model, "predict"):
            scores = self.predict_scores(copy_input(X))
            return self.wrap_predictions(argmax_scores(scores), scores if request.scores else None)
        if request.scores and self.has_scores:
            scores = self.predict_scores(copy_input(X))
        if request.labels:
            labels = self.predict_labels(copy_input(X))
        return self.wrap_predictions(labels, scores)

    def wrap_predictions(self, labels: Array | None, scores: Array | None) -> RawPredictions:
        return RawPredictions(labels, scores, self.has_probabilities and scores is not None)

    def predict_labels(self, X: Features) -> Array:
        predicted_labels = self._call_method("predict", X)
        if predicted_labels.size != len(predicted_labels):
            raise ValueError(
                "model.predict must return one label per row, but returned shape "
                f"{predicted_labels.shape}. Wrap the model so that it returns class labels."
            )
        return _encode_labels(predicted_labels.ravel(), self.classes)

    def predict_scores(self, X: Features) -> Array:
        method = "predict_proba" if self.has_probabilities else "decision_function"
        scores, class_count = self._call_method(method, X), len(self.classes)
        scores = np.array(scores, dtype=np.float32 if scores.dtype == np.float32 else float)
        if class_count <= 2 and scores.size == len(scores):
            scores = scores.ravel()
            if not self.has_probabilities:
                return scores
            return np.column_stack([1 - scores, scores][-class_count:])
        if class_count > 2 and not self.has_probabilities and _has_pairwise_scores(self.model):
            scores = _convert_pairwise_scores(scores, class_count)
        if scores.shape[1:] != (class_count,):
            raise ValueError(
                f"model.{method} must return one column for each of the {class_count} classes, but"
                f" returned shape {scores.shape}. Check the model's classes_."
            )
        return scores

    def _call_method(self, method: str, X: Features) -> Array:
        row_count, convert = X.shape[0], self.convert_container
        output = np.asarray(getattr(self.model, method)(convert(X) if convert else X))
        if output.shape[:1] != (row_count,):
            raise ValueError(
                f"model.{method} must return a prediction for each of the {row_count} rows, but"
                f" returned shape {output.shape}. Remove any step that drops or adds rows."
            )
        return output


def index_labels(labels: Iterable[Any]) -> dict[Any, int]:
    """Maps each label to its index. So does its `str`, which CatBoost returns for some labels."""
    indices = {label: index for index, label in enumerate(labels)}
    return {str(label): index for label, index in indices.items()} | indices


def _encode_labels(predicted_labels: Array, classes: Array) -> Array:
    if predicted_labels.dtype.kind in "US" and classes.dtype.kind == predicted_labels.dtype.kind:
        # Hashing would first create a Python string for every label.
        order = np.argsort(classes)
        codes: Array = order[
            np.searchsorted(classes[order], predicted_labels).clip(max=len(classes) - 1)
        ]
        if (classes[codes] == predicted_labels).all():
            return codes
    codes, unique_values = pd.factorize(predicted_labels, use_na_sentinel=False)
    labels, known_labels = (
        list(pd.Index(array, dtype=object)) for array in (unique_values, classes)
    )
    indices = index_labels(known_labels)
    if unknown_labels := [label for label in labels if label not in indices]:
        raise ValueError(
            f"model.predict must return one of the classes {known_labels[:20]}, but returned"
            f" {unknown_labels[0]!r}. Pass a classifier that was fitted on these labels."
        )
    return np.asarray(np.array([indices[label] for label in labels], dtype=np.intp)[codes])


def _has_pairwise_scores(model: Any) -> bool:
    """Whether the decision function has a column for each pair of classes."""
    if any(cls.__name__ in _PER_CLASS_SCORE_ESTIMATORS for cls in type(model).__mro__):
        return False
    if getattr(model, "decision_function_shape", None) == "ovo":
        return True
    # Any class with `steps`, since a user's pipeline class also forwards decision_function.
    if isinstance(steps := getattr(model, "steps", None), list):
        return _has_pairwise_scores(steps[-1][1])
    for name in ("best_estimator_", "final_estimator_", "estimator_", "estimator"):
        if (inner_estimator := getattr(model, name, None)) is not None:
            return _has_pairwise_scores(inner_estimator)
    return False


def _convert_pairwise_scores(scores: Array, class_count: int) -> Array:
    """Each class's votes, plus its total margin scaled into (-1/3, 1/3) to break ties."""
    if scores.shape[1:] != (class_count * (class_count - 1) // 2,):
        return scores
    votes, margins = np.zeros((2, len(scores), class_count))
    for margin, (first, second) in zip(scores.T, combinations(range(class_count), 2), strict=True):
        votes[:, first] += margin >= 0
        votes[:, second] += margin < 0
        margins[:, first] += margin
        margins[:, second] -= margin
    return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)))
