"""Finds fitted state that survives clone and may have been learned from the labels."""

import dis
import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from daskeval.models.inspection import has_custom_clone, is_fitted, is_frozen, is_instance_of

_PREDICT_METHODS = ("predict", "predict_proba", "decision_function")
_COMPOSITES = ("Pipeline", "ColumnTransformer", "FeatureUnion", "FunctionTransformer")
# Subpackages of scikit-learn and dask-ml whose estimators ignore y, except for TargetEncoder.
_UNSUPERVISED_PACKAGES = {
    *("cluster", "decomposition", "feature_extraction", "impute", "kernel_approximation"),
    *("manifold", "mixture", "preprocessing", "random_projection"),
}
_UNSUPERVISED_CLASSES = (
    *("VarianceThreshold", "BernoulliRBM", "RandomTreesEmbedding", "OutlierMixin"),
    *("KNeighborsTransformer", "RadiusNeighborsTransformer", "NearestNeighbors", "KernelDensity"),
)


def get_frozen_error(model: Any) -> str | None:
    if (estimator := _find_retained(model, True, {})) is None:
        return None
    return (
        f"its {type(estimator).__name__} stays fitted in a clone, as in a FrozenEstimator, which "
        "ignores fit, and may have seen the labels of the rows to be scored; pass that estimator "
        "unfitted and not frozen, or score the model on a separate test set"
    )


def _find_retained(value: Any, is_cloned: bool, visited: dict[tuple[int, bool], Any]) -> Any:
    """The first supervised, fitted estimator. `is_cloned` says whether clone reaches `value`."""
    if isinstance(value, str | int | float | type) or (id(value), is_cloned) in visited:
        return None
    # Holding the value prevents reuse of its id.
    visited[id(value), is_cloned] = value
    children: Iterable[Any]
    if isinstance(value, list | tuple | set | dict):
        children = value.values() if isinstance(value, dict) else value
    elif is_instance_of(value, "sklearn", "FrozenEstimator"):
        if _is_supervised(value.estimator):
            return value.estimator
        children, is_cloned = [value.estimator], False
    elif is_cloned and has_custom_clone(value):
        if is_frozen(value) and _is_supervised(value):
            return value
        children, is_cloned = _list_references(clone(value)), False
    elif is_cloned and hasattr(value, "get_params"):
        children = value.get_params(deep=False).values()
    elif _is_supervised(value) and _has_fitted_state(value):
        return value
    else:
        children, is_cloned = _list_references(value), False
    results = (_find_retained(child, is_cloned, visited) for child in children)
    return next((estimator for estimator in results if estimator is not None), None)


def _list_references(value: Any) -> list[Any]:
    """The objects through which `value` could call a fitted estimator."""
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        return _list_function_references(value)
    if inspect.ismodule(value) or _is_unsupervised_library_class(value):
        return []
    is_component = callable(value) or any(hasattr(type(value), n) for n in ("fit", "transform"))
    return list(getattr(value, "__dict__", {}).values()) if is_component else []


def _list_function_references(function: Any) -> list[Any]:
    if (function.__module__ or "").partition(".")[0] in {"sklearn", "numpy", "scipy", "pandas"}:
        return []
    global_names = [i.argval for i in dis.get_instructions(function) if i.opname == "LOAD_GLOBAL"]
    references = [function.__globals__.get(name) for name in global_names]
    for cell in function.__closure__ or ():
        # A variable that is not yet assigned, on which inspect.getclosurevars fails.
        with suppress(ValueError):
            references.append(cell.cell_contents)
    return [function.__defaults__, function.__kwdefaults__] + [
        value
        for value in references
        if not inspect.isfunction(value) or value.__module__ == function.__module__
    ]


def _has_fitted_state(estimator: Any) -> bool:
    if hasattr(estimator, "get_params") or not hasattr(estimator, "fit"):
        return bool(is_fitted(estimator))
    return any(name.endswith("_") for name in getattr(estimator, "__dict__", ()))


def _is_supervised(value: Any) -> bool:
    """Whether it may learn from y. For a composite, its members are inspected instead."""
    if inspect.ismodule(value) or is_instance_of(value, "sklearn", *_COMPOSITES):
        return False
    if _is_unsupervised_library_class(value):
        return False
    # The class, since a DataFrame or a proxy object may resolve any attribute name.
    cls = type(value)
    if any(hasattr(cls, method) for method in _PREDICT_METHODS):
        return True
    methods = [getattr(cls, "fit", None), vars(cls).get("fit_transform")]
    return hasattr(cls, "transform") and any(map(_reads_labels, filter(None, methods)))


def _is_unsupervised_library_class(value: Any) -> bool:
    # The module of fit, since a subclass may override it.
    module = getattr(getattr(type(value), "fit", None), "__module__", None) or ""
    library, package = f"{module}.".split(".")[:2]
    if library not in {"sklearn", "dask_ml"} or is_instance_of(value, "sklearn", "TargetEncoder"):
        return False
    is_listed = is_instance_of(value, "sklearn", *_UNSUPERVISED_CLASSES)
    is_composite = is_instance_of(value, "sklearn", *_COMPOSITES)
    return (is_listed or package in _UNSUPERVISED_PACKAGES) and not is_composite


def _reads_labels(method: Any) -> bool:
    """Whether the bytecode of a fit method uses any argument after self and X."""
    code = getattr(inspect.unwrap(method), "__code__", None)
    if code is None or code.co_argcount < 2:
        return True
    arguments = inspect.getargs(code)
    names = {*arguments.args[2:], arguments.varargs, arguments.varkw} - {None}
    # An instruction may load two variables at once.
    operands = (
        instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        for instruction in dis.get_instructions(code)
        if instruction.opcode in dis.haslocal or instruction.opcode in dis.hasfree
    )
    return any(names.intersection(operand) for operand in operands)
