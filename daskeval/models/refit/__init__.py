"""Decides whether a refitted clone reproduces the user's model, and builds a clone that does."""

import copy
from typing import Any

from sklearn.base import clone

from daskeval.models import inspection
from daskeval.models.inspection import is_frozen, is_instance_of, iter_estimators
from daskeval.models.refit.categorical import get_categorical_error, restore_categorical
from daskeval.models.refit.fit_arguments import get_fit_argument_error
from daskeval.models.refit.frozen import get_frozen_error


def get_refit_error(
    model: Any, *, weighted: bool = False, has_test_set: bool = False
) -> str | None:
    """The reason why a refit would not reproduce `model`, or None if it would.

    Parameters
    ----------
    weighted : bool
        Whether the refit receives sample_weight.
    has_test_set : bool
        Whether the refit is scored only on a separate test set, which no frozen estimator has seen.
    """
    model = inspection.unwrap_estimator(model)
    estimators = list(iter_estimators(model))
    if any(is_instance_of(value, "daskeval", "BoosterClassifier") for value in estimators):
        return (
            "a raw booster does not hold the parameters that it was trained with; "
            "pass an unfitted classifier with those parameters to run the checks that refit"
        )
    for method in ("fit", "get_params"):
        if not hasattr(model, method):
            return f"{type(model).__name__} has no {method} method, so no clone can be fitted"
    return (
        (None if has_test_set else get_frozen_error(model))
        or next(filter(None, map(_get_prefit_error, estimators)), None)
        or get_fit_argument_error(model, weighted)
        or get_categorical_error(model)
        or _get_clone_error(model)
    )


def _get_clone_error(model: Any) -> str | None:
    try:
        clone_for_refit(model)
    except (AttributeError, RuntimeError, TypeError) as error:
        return f"sklearn.base.clone raises {type(error).__name__}: {str(error).rstrip('.')}"
    return None


def _get_prefit_error(estimator: Any) -> str | None:
    parameters = inspection.get_parameters(estimator)
    for name, value in (("prefit", True), ("cv", "prefit")):
        if isinstance(parameters.get(name), type(value)) and parameters[name] == value:
            return (
                f"{type(estimator).__name__} has {name}={value!r}, so it needs an estimator that "
                f"was fitted elsewhere, possibly on these rows; pass it without {name}={value!r}"
            )
    return None


def clone_for_refit(model: Any) -> Any:
    """An unfitted clone that also repeats the fit arguments which `model` records."""
    replacements = {
        id(estimator): _Replacement(_copy_estimator(estimator))
        for estimator in iter_estimators(model, include_frozen=True)
        if _needs_copy(estimator)
    }
    model_clone = clone(copy.deepcopy(model, replacements) if replacements else model)
    restore_categorical(model, model_clone)
    return model_clone


def supports_clone(model: Any) -> bool:
    """Whether scikit-learn's clone gives an independent copy; if not, use deepcopy."""
    return not any(map(_needs_copy, iter_estimators(model, include_frozen=True)))


def _needs_copy(estimator: Any) -> bool:
    # clone rejects a CatBoost model with a list or dict parameter, which its get_params copies.
    if inspection.get_booster_library(estimator) == "catboost":
        return True
    # A custom __sklearn_clone__ may return the user's object, which fit would then modify.
    return not is_instance_of(estimator, "sklearn", "FrozenEstimator") and is_frozen(estimator)


def _copy_estimator(estimator: Any) -> Any:
    if inspection.get_booster_library(estimator) == "catboost":
        return type(estimator)(**estimator.get_params())
    return copy.deepcopy(clone(estimator))


class _Replacement:
    """Makes clone return a prepared estimator."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> Any:
        return self.estimator
