"""`Metric`, and the adapter that calls a user's metric function."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskeval.metrics.counts import Agreement, ClassRatio
from daskeval.metrics.losses import MeanLoss
from daskeval.metrics.outcomes import Array, LabeledPredictions, sum_by_code
from daskeval.metrics.ranking import RankFormula

Formula = ClassRatio | Agreement | RankFormula | MeanLoss
_RESPONSE_TYPES = ("labels", "scores", "probabilities")


@dataclass(frozen=True)
class Metric:
    """A custom metric, for `metrics=` in any check.

    Parameters
    ----------
    function : callable
        Called as scikit-learn's metrics are: ``function(y_true, prediction)``, with the labels as
        they are in the data. It also gets ``sample_weight=`` when there are weights, and
        ``pos_label=`` if it has that parameter. It returns one number.
    name : str
        Its name in tables and plots.
    needs : {"labels", "scores", "probabilities"}
        The prediction that it is given. Binary scores are those of the positive class;
        multiclass scores have one column per class.
    greater_is_better : bool
        False for a loss or a cost.
    bounds : (float, float)
        Its range. Confidence intervals are clipped to it.

    Examples
    --------
    >>> def cost(y_true, y_pred):
    ...     return ((y_true > y_pred) * 5 + (y_true < y_pred)).mean()
    >>> Metric(cost, "cost", greater_is_better=False).needs
    'labels'
    """

    function: Callable[..., Any] | Formula
    name: str
    needs: str = "labels"
    greater_is_better: bool = True
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        if not (callable(self.function) or isinstance(self.function, Formula)):
            raise TypeError(
                f"function must be callable, got {self.function!r}. "
                "Write Metric(function, name), with a function of (y_true, prediction)."
            )
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(
                f"name must be a string that is not empty, got {self.name!r}. "
                "Give the name that tables should show."
            )
        if self.needs not in _RESPONSE_TYPES:
            raise ValueError(
                f"needs must be one of {', '.join(_RESPONSE_TYPES)}, got {self.needs!r}. "
                "Name the prediction that the function takes."
            )
        if not self.bounds[0] < self.bounds[1]:
            raise ValueError(
                f"bounds must be (lowest, highest), got {self.bounds!r}. Put the lower one first."
            )

    @property
    def sign(self) -> int:
        """1 if greater is better, else -1: `sign * value` is always to be maximized."""
        return 1 if self.greater_is_better else -1


def create_scorer(
    metric: Metric, predictions: LabeledPredictions
) -> Callable[[LabeledPredictions], float]:
    """Adapt a user's metric to a function of `predictions`, or of any subset of their rows."""
    function = metric.function
    assert callable(function)
    parameters = _get_parameters(function)
    has_var_keywords = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    if predictions.weights is not None and not ("sample_weight" in parameters or has_var_keywords):
        raise TypeError(
            f"sample_weight was given, but the function of metric {metric.name!r} does not take "
            "it. Add a sample_weight=None parameter to the function, or omit the weights."
        )
    labels, positive = predictions.get_class_labels(), predictions.positive
    scored_class, keywords = positive, {}
    if positive is not None and "pos_label" in parameters:
        if isinstance(function, partial) and "pos_label" in function.keywords:
            scored_class = int(labels[1] == function.keywords["pos_label"])
        else:
            keywords["pos_label"] = predictions.classes[positive]
    elif positive is not None and _is_from_scikit_learn(function):
        scored_class = int(labels.argmax())  # scikit-learn expects the greater label's score

    def score_rows(rows: LabeledPredictions) -> float:
        weights = {} if rows.weights is None else {"sample_weight": rows.weights.copy()}
        prediction = _copy_prediction(rows, metric.needs, labels, scored_class)
        try:
            value = function(labels[rows.truth], prediction, **keywords, **weights)
        except ZeroDivisionError:
            return math.nan
        except ValueError:
            if sum_by_code(rows.truth, len(labels)).all():
                raise
            return math.nan  # many metrics raise if a class is absent
        return _to_scalar(value, metric.name)

    return score_rows


def _copy_prediction(
    predictions: LabeledPredictions, needs: str, labels: Array, scored_class: int | None
) -> Array:
    """A copy, so that a function that mutates its input cannot affect other metrics."""
    if needs == "labels":
        return labels[predictions.labels]
    assert predictions.scores is not None
    if scored_class == predictions.positive:
        return predictions.scores.copy()
    return 1 - predictions.scores if predictions.probabilities else -predictions.scores


def _get_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        # Annotations may name what is imported only for type checkers.
        return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
    except ValueError:  # compiled functions may have no signature
        return {}


def _is_from_scikit_learn(function: Callable[..., Any]) -> bool:
    wrapped_function = function.func if isinstance(function, partial) else function
    return str(getattr(wrapped_function, "__module__", "")).startswith("sklearn.")


def _to_scalar(value: Any, name: str) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(
            f"The function of metric {name!r} must return one number, got {value!r:.80}. "
            "Average over classes or rows inside the function."
        )
    return float(array.item())
