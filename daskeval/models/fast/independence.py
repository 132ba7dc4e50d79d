"""Whether a model's prediction for a row is independent of the other rows in the same call."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from daskeval.data.features import Features, take_rows
from daskeval.models.estimator_adapter import EstimatorAdapter, RawPredictions, Request
from daskeval.models.perturbations import Perturbation, apply_perturbation
from daskeval.models.recognition import flatten_pipeline, get_supported_name
from daskeval.models.supported_parameters import SEARCHES

# The attributes in which supported meta-estimators hold other estimators, before and after `fit`.
_NESTED_ATTRIBUTES = (
    *("estimator", "estimator_", "estimators", "estimators_", "calibrated_classifiers_", "init"),
    *("final_estimator", "final_estimator_", "remainder", "transformer_list", "transformers"),
    *("transformers_", "booster", "_Booster"),
)
_RESPONSE_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_DETERMINISTIC_STRATEGIES = ("prior", "most_frequent", "constant")
_MARKER = "_daskeval_row_independent"
_MAX_REPEATED_ROWS = 4096
# Looser than the rounding of a float32 network, which varies with the batch size.
_PARTITION_TOLERANCE = 1e-3


class MismatchError(Exception):
    """A fast path's output differs from that of the model's methods."""


def mark_row_independent[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare that a FunctionTransformer's `func` computes each row from that row alone."""
    vars(function)[_MARKER] = True
    return function


def is_row_independent(model: Any) -> bool:
    """Whether all code that the model runs to predict is known to treat rows independently."""
    return all(map(_is_row_independent_step, flatten_pipeline(model)))


def _is_row_independent_step(step: Any) -> bool:
    name = get_supported_name(step)
    if not name or name in SEARCHES:  # An unfitted search may select any parameter value.
        return False
    if name == "DummyClassifier":
        return step.strategy in _DETERMINISTIC_STRATEGIES
    if name == "FunctionTransformer":
        return getattr(step.func, _MARKER, None) is True or is_elementwise(step)
    nested_predictors = _iter_predictors(
        [vars(step).get(attribute) for attribute in _NESTED_ATTRIBUTES]
    )
    return all(map(is_row_independent, nested_predictors))


def _iter_predictors(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value:
            yield from _iter_predictors(item)
    elif any(hasattr(type(value), name) or hasattr(value, name) for name in _RESPONSE_METHODS):
        yield value


def is_elementwise(transformer: Any) -> bool:
    """Whether a FunctionTransformer maps each value independently."""
    from sklearn.utils import check_array

    function = transformer.func
    if transformer.kw_args:
        return False
    # Histogram boosting passes its numeric columns through check_array.
    validates = isinstance(function, partial) and function.func is check_array
    return function is None or validates or (isinstance(function, np.ufunc) and function.nin == 1)


def _iter_resampled_outputs(
    adapter: EstimatorAdapter, X: Features, expected: RawPredictions
) -> Iterator[tuple[RawPredictions, RawPredictions]]:
    """Actual and expected outputs on all rows, reordered and unevenly repeated, and on a subset.

    These expose lags, counts and statistics of the batch, whichever features they are taken from.
    """
    rng, row_count = np.random.default_rng(0), X.shape[0]
    repeated_rows = rng.integers(row_count, size=min(row_count, _MAX_REPEATED_ROWS))
    row_order = rng.permutation(np.append(np.arange(row_count), repeated_rows))
    subset = np.sort(rng.permutation(row_count)[: max(2, row_count // 8)])
    for rows in (row_order, subset):
        yield adapter.predict(take_rows(X, rows), expected.request), expected.take_rows(rows)


class IndependenceVerifier:
    """Compares outputs from batched or partial tables with those from whole perturbed tables.

    It compares the first output for each set of perturbed columns, and one output of every call
    that several perturbations shared.
    """

    def __init__(self, adapter: EstimatorAdapter, X: Features) -> None:
        self._adapter, self._X = adapter, X
        self._verified: set[tuple[type, tuple[int, ...]]] = set()

    def verify_call(self, perturbations: list[Perturbation], outputs: list[RawPredictions]) -> None:
        """Raise MismatchError unless one call's `outputs` for `perturbations` match the model's."""
        # The last copy for each key, since the first copy of a batch has no rows before it.
        indices = {(type(p), p.all_columns): index for index, p in enumerate(perturbations)}
        unverified_indices = [index for key, index in indices.items() if key not in self._verified]
        for index in unverified_indices or ([-1] if len(perturbations) > 1 else []):
            self._verify_output(perturbations[index], outputs[index])

    def _verify_output(self, perturbation: Perturbation, actual: RawPredictions) -> None:
        table = apply_perturbation(self._X, perturbation)
        expected = self._adapter.predict(table, actual.request)
        pairs = [(actual, expected)]
        if not self._verified:
            pairs += _iter_resampled_outputs(self._adapter, table, expected)
        if not all(output.is_close(reference) for output, reference in pairs):
            raise MismatchError
        self._verified.add((type(perturbation), perturbation.all_columns))


def check_partition_independence(adapter: EstimatorAdapter, X: Features) -> None:
    """Raise ValueError if the partitioning would change the predictions for the partition X."""
    # DummyClassifier ignores X, so its random predictions have one distribution in any partition.
    if is_row_independent(adapter.model) or get_supported_name(adapter.model) == "DummyClassifier":
        return
    sample = take_rows(X, slice(_MAX_REPEATED_ROWS))
    predict = partial(adapter.predict, sample, Request(not adapter.has_scores, adapter.has_scores))
    is_close = partial(RawPredictions.is_close, tolerance=_PARTITION_TOLERANCE)
    expected = predict()
    try:
        pairs = list(_iter_resampled_outputs(adapter, sample, expected))
    except Exception:  # It may reject a repeated index, which partitioning does not create.
        return
    # A model that is random from call to call also differs, without depending on other rows.
    if not all(is_close(*pair) for pair in pairs) and is_close(predict(), expected):
        raise ValueError(
            "model must predict each row independently when X is partitioned, but its prediction "
            "for a row changes with the other rows in the call. Pass X.compute(), or compute the "
            "features that aggregate rows before the model."
        )
