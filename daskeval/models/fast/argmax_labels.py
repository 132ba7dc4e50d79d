"""Derives labels from scores, for estimators whose `predict` is known to be their argmax."""

from functools import cached_property
from typing import Any

import numpy as np

from daskeval.data.features import Array, Features, take_rows
from daskeval.models.estimator_adapter import (
    CopyFunction,
    EstimatorAdapter,
    RawPredictions,
    Request,
    argmax_scores,
    copy_table,
)
from daskeval.models.fast.independence import is_row_independent
from daskeval.models.fast.trees.converters import get_tree_converter
from daskeval.models.recognition import flatten_pipeline, get_supported_name

_ARGMAX_CLASSIFIERS = {
    *("AdaBoostClassifier", "BaggingClassifier", "CalibratedClassifierCV", "KNeighborsClassifier"),
    *("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"),
    *("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis", "MLPClassifier", "LinearSVC"),
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "SGDClassifier"),
}
_MISMATCH_NOTE = "The model's labels did not follow from its scores, so predict was also called."
_TIE_TOLERANCE = 1e-6
_SAMPLE_ROWS = 64


def _predicts_argmax(estimator: Any, class_count: int) -> bool:
    name = get_supported_name(estimator)
    if name in ("SVC", "NuSVC"):
        return class_count == 2 and not hasattr(estimator, "predict_proba")
    return name in _ARGMAX_CLASSIFIERS or get_tree_converter(estimator) is not None


class ArgmaxAdapter:
    """Computes labels and scores in one pass over the rows, where EstimatorAdapter takes two.

    `predict` is still called on near ties and on a first sample. Clones of one model share
    `verified`, the types of final estimator whose sample matched, since a few rows cost a pipeline
    as much as thousands. A model that may not be row-independent receives all rows.
    """

    def __init__(
        self, adapter: EstimatorAdapter, notes: list[str], verified_types: set[str] | None = None
    ) -> None:
        self._adapter, self._notes = adapter, notes
        estimator = flatten_pipeline(adapter.model)[-1]
        self._is_enabled = adapter.has_scores and _predicts_argmax(estimator, len(adapter.classes))
        self._verified_types = set() if verified_types is None else verified_types
        # A search can select another type of estimator in each fit.
        self._estimator_type = type(estimator).__name__

    @cached_property
    def _is_row_independent(self) -> bool:
        return is_row_independent(self._adapter.model)

    def predict(
        self, X: Features, request: Request, copy_input: CopyFunction = copy_table
    ) -> RawPredictions:
        adapter = self._adapter
        if not (all(request) and self._is_enabled) or len(adapter.classes) < 2:
            return adapter.predict(X, request, copy_input)
        scores = adapter.predict_scores(copy_input(X))
        labels, is_tied = argmax_scores(scores), _find_ties(scores)
        needs_predict = is_tied.copy()
        if self._estimator_type not in self._verified_types:
            untied_rows = np.flatnonzero(~is_tied)
            needs_predict[untied_rows[:: max(1, len(untied_rows) // _SAMPLE_ROWS)]] = True
        if needs_predict.any():
            rows = np.flatnonzero(needs_predict | (not self._is_row_independent))
            expected = adapter.predict_labels(take_rows(copy_input(X), rows))
            if ((expected != labels[rows]) & ~is_tied[rows]).any():
                self._is_enabled = False
                self._notes.extend({_MISMATCH_NOTE} - set(self._notes))
                return adapter.wrap_predictions(adapter.predict_labels(copy_input(X)), scores)
            labels[rows] = expected
            if not is_tied[rows].all():
                self._verified_types.add(self._estimator_type)
        return adapter.wrap_predictions(labels, scores)


def _find_ties(scores: Array) -> Array:
    if scores.ndim == 1:
        margins = scores
    elif scores.shape[1] == 2:
        margins = scores[:, 1] - scores[:, 0]
    else:
        margins = np.diff(np.partition(scores, -2, axis=1)[:, -2:], axis=1)[:, 0]
    return np.asarray(~(np.abs(margins) > _TIE_TOLERANCE))
