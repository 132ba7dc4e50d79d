"""Inspects a model's type, structure and fitted state without calling or importing its library."""

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

# The packages whose estimators have known behaviour.
KNOWN_LIBRARIES = {"sklearn", "imblearn", "dask_ml", "xgboost", "lightgbm", "catboost", "daskeval"}
_BOOSTER_BASES = {"XGBModel": "xgboost", "LGBMModel": "lightgbm", "CatBoost": "catboost"}


def get_library(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def is_instance_of(model: object, library: str, *class_names: str) -> bool:
    """isinstance for classes that are given by top-level package and name."""
    return any(c.__name__ in class_names and get_library(c) == library for c in type(model).__mro__)


def get_booster_library(model: object) -> str | None:
    """The package of an XGBoost, LightGBM or CatBoost estimator, or None for any other object."""
    for cls in type(model).__mro__:
        if (library := _BOOSTER_BASES.get(cls.__name__)) and get_library(cls) == library:
            return library
    return None


def get_parameters(model: Any) -> dict[str, Any]:
    return model.get_params(deep=False) if hasattr(model, "get_params") else {}


def are_generated_names(names: Sequence[str], prefix: str = "Column_") -> bool:
    """Whether these are the feature names that LightGBM, or CatBoost (no prefix), gives arrays."""
    return list(names) == [f"{prefix}{index}" for index in range(len(names))]


def iter_estimators(value: Any, include_frozen: bool = False) -> Iterator[Any]:
    """A model, and the estimators and parameter values nested in it that a refit would use.

    With `include_frozen`, frozen estimators are included, but not their contents.
    """
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_estimators(item, include_frozen)
    elif is_frozen(value):
        yield from [value] * include_frozen
    elif not isinstance(value, type):
        yield value
        yield from iter_estimators(get_parameters(value), include_frozen)


def has_custom_clone(model: Any) -> bool:
    default = BaseEstimator.__sklearn_clone__
    return getattr(type(model), "__sklearn_clone__", default) is not default


def is_frozen(model: Any) -> bool:
    """Whether its clone keeps its fitted state, as that of a FrozenEstimator does."""
    if not (has_custom_clone(model) and hasattr(model, "fit")):
        return False
    model_clone = clone(model)
    return model_clone is model or bool(is_fitted(model_clone))


def is_pipeline(model: Any) -> bool:
    return is_instance_of(model, "sklearn", "Pipeline")


def is_search(model: Any) -> bool:
    is_dask_search = is_instance_of(model, "dask_ml", "DaskBaseSearchCV")
    return is_dask_search or is_instance_of(model, "sklearn", "BaseSearchCV")


def is_incremental(model: Any) -> bool:
    return is_instance_of(model, "dask_ml", "Incremental")


def unwrap_estimator(model: Any) -> Any:
    """The estimator inside a ParallelPostFit, which changes only where predictions run."""
    is_wrapper = is_instance_of(model, "dask_ml", "ParallelPostFit") and not is_incremental(model)
    return model.estimator if is_wrapper else model


def unwrap_incremental(model: Any, fitted: bool = False) -> Any:
    """The estimator inside dask-ml's Incremental: its template, or with `fitted` its clone."""
    if not is_incremental(model):
        return model
    return getattr(model, "estimator_", model) if fitted else model.estimator


def get_final_estimator(model: Any) -> Any:
    """The last step of a Pipeline, or any other model itself."""
    return model.steps[-1][1] if is_pipeline(model) else model


def get_default_name(model: Any) -> str:
    model = unwrap_estimator(model)
    estimator = get_final_estimator(model)
    return type(model).__name__ if estimator is model else get_default_name(estimator)


def is_fitted(model: Any) -> bool | None:
    """None for a user-defined class whose state cannot be determined."""
    model = unwrap_estimator(model)
    if is_pipeline(model):
        *transformers, final_estimator = (step for _, step in model.steps)
        # A frozen last step is fitted even if the pipeline never was.
        if is_frozen(final_estimator) and any(map(_requires_fit, transformers)):
            return False
        return is_fitted(final_estimator)
    for method_name in ("__sklearn_is_fitted__", "is_fitted"):
        if callable(method := getattr(model, method_name, None)):
            return bool(method())
    attributes = getattr(model, "__dict__", ())
    has_fitted_state = any(name.endswith("_") and name[:2] != "__" for name in attributes)
    # A model that cannot be cloned and fitted is usable only as a fitted one.
    is_cloneable = hasattr(model, "fit") and hasattr(model, "get_params")
    if not is_cloneable or has_fitted_state or hasattr(model, "classes_"):
        return True
    return False if hasattr(model, "__sklearn_tags__") else None


def _requires_fit(step: Any) -> bool:
    # A user's stateless transformer may not declare that it is one.
    is_library_class = type(step).__module__.startswith("sklearn.")
    return is_library_class and get_tags(step).requires_fit and is_fitted(step) is False


def has_method(model: Any, method: str) -> bool:
    """Whether it has the method, or will once it is fitted."""
    if hasattr(model, method):
        return True
    if is_pipeline(model):
        return has_method(get_final_estimator(model), method)
    if is_search(model) and model.refit:
        return has_method(model.estimator, method)
    # An unfitted StackingClassifier hides the methods of its default, LogisticRegression.
    return is_instance_of(model, "sklearn", "StackingClassifier") and model.final_estimator is None


def validate_classifier(model: Any, name: object) -> None:
    if isinstance(model, type):
        raise TypeError(f"model must be an instance, but it is the class {model.__name__}. Add ().")
    if not any(has_method(model, m) for m in ("predict", "predict_proba", "decision_function")):
        raise TypeError(
            f"model must be a classifier with predict or predict_proba, or a dict of them, but "
            f"{name!r} is of type {type(model).__name__}."
        )
    final_estimator = get_final_estimator(model)
    if is_instance_of(final_estimator, "sklearn", "RegressorMixin", "ClusterMixin", "OutlierMixin"):
        raise TypeError(
            f"model must be a classifier, but {type(final_estimator).__name__} is not one."
        )
    # After a fit on several targets, classes_ holds one array for each.
    classes = getattr(final_estimator, "classes_", None)
    is_nested = isinstance(classes, list) and any(getattr(item, "ndim", 0) for item in classes)
    if is_nested or is_instance_of(
        final_estimator, "sklearn", "MultiOutputClassifier", "ClassifierChain"
    ):
        raise TypeError(
            f"model must predict one target, but {type(final_estimator).__name__} is a "
            f"multi-output classifier. Evaluate one single-output classifier for each target."
        )
