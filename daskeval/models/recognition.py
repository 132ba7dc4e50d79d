"""Recognises library estimators by exact type and parameters, without importing their libraries."""

import inspect
import sys
from typing import Any

from daskeval.models.inspection import KNOWN_LIBRARIES, get_library, unwrap_incremental
from daskeval.models.supported_parameters import CALLABLE_PARAMETERS, SEARCHES, SUPPORTED_PARAMETERS

_METHODS = {"predict", "predict_proba", "decision_function", "transform", "fit", "fit_transform"}


class UnsupportedError(Exception):
    """A fast path does not apply to this model, with these parameters, on this table."""


def get_library_class_name(model: Any) -> str:
    """The class name, such as "SVC" or "xgboost.XGBClassifier"; "" for a user's class."""
    cls = type(model)
    if (library := get_library(cls)) not in KNOWN_LIBRARIES:
        return ""
    if getattr(sys.modules.get(cls.__module__), cls.__name__, None) is not cls:
        return ""
    return cls.__name__ if library == "sklearn" else f"{library}.{cls.__name__}"


def is_patched(model: Any) -> bool:
    """Whether an instance attribute adds a public method or overrides any method of the class."""
    return any(
        name in _METHODS or (callable(value) and callable(getattr(type(model), name, None)))
        for name, value in getattr(model, "__dict__", {}).items()
    )


def get_supported_name(model: Any) -> str:
    """The library class name of an unpatched estimator with only supported parameters, else ""."""
    name = get_library_class_name(model)
    if name not in SUPPORTED_PARAMETERS or is_patched(model):
        return ""
    try:
        # A raw LightGBM booster has `params` instead.
        has_getter = hasattr(model, "get_params")
        parameters = model.get_params(deep=False) if has_getter else getattr(model, "params", {})
    except AttributeError:  # Unpickled from a release that lacked one of the parameters.
        return ""
    for parameter, value in parameters.items():
        if parameter not in SUPPORTED_PARAMETERS[name]:
            if not _is_default(type(model), parameter, value):
                return ""
        elif callable(value) and parameter not in CALLABLE_PARAMETERS:
            return ""
    return name


def _is_default(estimator_class: type, parameter: str, value: Any) -> bool:
    declaration = inspect.signature(estimator_class).parameters.get(parameter)
    # The boosting libraries take **kwargs, in which None means unset.
    default = None if declaration is None else declaration.default
    return type(value) is type(default) and repr(value) == repr(default)


def remove_dask_wrapper(model: Any) -> Any:
    """These wrappers expose a predict_proba that may not exist, and hide decision_function."""
    name = get_supported_name(model) if get_library(type(model)) == "dask_ml" else ""
    if name == "dask_ml.ParallelPostFit":
        return model.estimator
    return unwrap_incremental(model, fitted=True) if name == "dask_ml.Incremental" else model


def flatten_pipeline(model: Any) -> list[Any]:
    """The steps that a fitted model runs to predict, without nested pipelines and wrappers."""
    name, inner_estimator = get_supported_name(model), remove_dask_wrapper(model)
    if name == "FrozenEstimator":
        inner_estimator = model.estimator
    elif name in SEARCHES:
        inner_estimator = getattr(model, "best_estimator_", model)
    if inner_estimator is not model:
        return flatten_pipeline(inner_estimator)
    if name not in {"Pipeline", "imblearn.Pipeline"}:
        return [model]
    steps = [step for _, step in model.steps if step is not None and not isinstance(step, str)]
    steps = [step for step in steps if name == "Pipeline" or not hasattr(step, "fit_resample")]
    return [nested_step for step in steps for nested_step in flatten_pipeline(step)]
