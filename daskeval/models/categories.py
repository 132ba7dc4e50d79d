"""The input features that an estimator treats as categorical, fitted or not."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskeval.models.boosters import find_lightgbm_categorical_indices, get_xgboost_categories
from daskeval.models.code_probing import find_code_columns
from daskeval.models.inspection import get_booster_library, is_fitted, is_instance_of, is_pipeline

# Input index to the categories that the fitted estimator knows, or None if it stores none.
type Categories = dict[int, tuple[Any, ...] | None]

_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "CategoricalNB")
_IMPUTERS = ("SimpleImputer", "KNNImputer", "IterativeImputer")
_LIGHTGBM_ALIASES = (
    *("categorical_column", "categorical_feature", "categorical_features"),
    *("cat_column", "cat_feature"),
)


class PandasLevels(tuple[Any, ...]):
    """The categories of a booster, which takes them only in a pandas categorical."""

    __slots__ = ()


class _Feature(NamedTuple):
    """An output of a transformer. `source` is the input index whose values it distinguishes."""

    name: Hashable
    source: int | None
    has_source_values: bool = True
    sample: pd.Series | None = None


def find_categorical_features(
    estimator: Any, feature_names: Sequence[Hashable], sample: pd.DataFrame | None = None
) -> Categories:
    """The features that `estimator`, or an estimator nested in it, takes as categories.

    `feature_names` are those of its input, in order. Features that a booster recognises only by
    their pandas dtype are included once it is fitted. An unfitted ColumnTransformer needs `sample`,
    some rows of the input, for features that it selects with a callable.

    Examples
    --------
    >>> from sklearn.compose import make_column_transformer
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    >>> find_categorical_features(encoder, ["age", "region"])
    {1: None}
    """
    features = [
        _Feature(name, index, sample=None if sample is None else sample.iloc[:, index])
        for index, name in enumerate(feature_names)
    ]
    categories: Categories = {}
    _trace_features(estimator, features, categories)
    return categories


def _trace_features(
    estimator: Any, features: list[_Feature], categories: Categories
) -> list[_Feature]:
    """Add the estimator's categorical inputs to `categories`, and return its output features."""
    if estimator is None or isinstance(estimator, str):
        return [] if estimator == "drop" else features
    if is_instance_of(estimator, "sklearn", "FrozenEstimator"):
        return _trace_features(estimator.estimator, features, categories)
    if is_pipeline(estimator):
        for _, step in estimator.steps:
            features = _trace_features(step, features, categories)
        return features
    features = _align_features(estimator, features)
    if is_instance_of(estimator, "sklearn", "ColumnTransformer", "FeatureUnion"):
        return list(_trace_branches(estimator, features, categories))
    for index, known_categories in _get_declared_categories(
        estimator, [f.name for f in features]
    ).items():
        feature = features[index] if index < len(features) else _Feature(None, None)
        if feature.source is not None and categories.get(feature.source) is None:
            categories[feature.source] = known_categories if feature.has_source_values else None
    for source in _probe_sources(estimator, features):
        categories.setdefault(source, None)
    for member, indices in _iter_members(estimator, len(features)):
        _trace_features(member, [features[index] for index in indices], categories)
    return _get_output_features(estimator, features)


def _probe_sources(estimator: Any, features: list[_Feature]) -> list[int]:
    """The inputs that a user's step takes as codes, as `get_dummies` and `map` do."""
    is_function = is_instance_of(estimator, "sklearn", "FunctionTransformer")
    is_function = is_function and estimator.func is not None
    is_library_class = type(estimator).__module__.startswith("sklearn.")
    is_transformer = hasattr(estimator, "transform") and not hasattr(estimator, "predict")
    if not is_function and (is_library_class or not is_transformer):
        return []
    samples = [f.sample for f in features if f.has_source_values and f.source is not None]
    if len(samples) < max(1, len(features)) or any(sample is None for sample in samples):
        return []
    table = pd.concat(samples, axis=1, keys=[feature.name for feature in features])
    try:
        step = deepcopy(estimator)  # `transform` may change the step's state.
        if not is_function and not is_fitted(step):
            with suppress(Exception):  # It may need y, or more rows.
                step.fit(table.copy(), None)
    except Exception:
        return []
    transform = partial(step.func, **(step.kw_args or {})) if is_function else step.transform
    indices = find_code_columns(transform, table)
    return [source for index in indices if (source := features[index].source) is not None]


def _align_features(estimator: Any, features: list[_Feature]) -> list[_Feature]:
    """After a user's transformer, locate the features by a fitted step's feature_names_in_."""
    by_name = {str(feature.name): feature for feature in features}
    names = list(getattr(estimator, "feature_names_in_", ()))
    if all(feature.has_source_values for feature in features) or not by_name.keys() & set(names):
        return features
    return [by_name.get(name, _Feature(name, None)) for name in names]


def _trace_branches(
    union: Any, features: list[_Feature], categories: Categories
) -> Iterator[_Feature]:
    for name, transformer, indices in _iter_branches(union, features):
        outputs = _trace_features(transformer, [features[i] for i in indices], categories)
        if (span := getattr(union, "output_indices_", {}).get(name)) is not None:
            padding = [_Feature(None, None)] * (span.stop - span.start)
            outputs = (outputs + padding)[: len(padding)]
        prefix = f"{name}__" if union.verbose_feature_names_out else ""
        yield from (output._replace(name=f"{prefix}{output.name}") for output in outputs)


def _iter_branches(union: Any, features: list[_Feature]) -> Iterator[tuple[str, Any, list[int]]]:
    names = [feature.name for feature in features]
    remaining_indices = list(range(len(names)))
    if hasattr(union, "transformer_list"):
        yield from ((name, step, remaining_indices) for name, step in union.transformer_list)
    elif hasattr(union, "transformers_"):
        for name, step, _ in union.transformers_:
            indices = union._transformer_to_input_indices[name]
            yield name, step, [index for index in indices if index < len(names)]
    else:
        for name, step, selection in union.transformers:
            if callable(selection) and all(feature.sample is not None for feature in features):
                table = pd.concat([f.sample for f in features], axis=1, keys=names)
                try:
                    selection = selection(table)
                except TypeError, LookupError, pd.errors.InvalidIndexError:
                    selection = selection(table.to_numpy())
            yield name, step, (indices := _resolve_selection(selection, names))
            remaining_indices = sorted(set(remaining_indices) - set(indices))
        yield "remainder", union.remainder, remaining_indices


def _resolve_selection(selection: Any, names: list[Hashable]) -> list[int]:
    """Names, indices, a mask or a slice, as indices. What cannot be resolved is left out."""
    indices = pd.Series(range(len(names)), pd.Index(names, dtype=object))
    if isinstance(selection, slice):
        by_name = isinstance(selection.start, str) or isinstance(selection.stop, str)
        return list((indices.loc if by_name else indices.iloc)[selection])
    if selection is None or callable(selection):
        return []
    items = [selection] if np.isscalar(selection) else list(selection)
    if all(isinstance(item, bool | np.bool_) for item in items):
        return [index for index, item in enumerate(items[: len(names)]) if item]
    by_name_or_index = dict(indices.items()) | {
        index + offset: index for index in indices for offset in (0, -len(names))
    }
    return [int(by_name_or_index[item]) for item in items if item in by_name_or_index]


def _get_output_features(estimator: Any, features: list[_Feature]) -> list[_Feature]:
    is_sklearn = partial(is_instance_of, estimator, "sklearn")
    is_identity = is_sklearn("FunctionTransformer") and estimator.func is None
    if is_identity or is_sklearn(*_IMPUTERS) or hasattr(estimator, "fit_resample"):
        return features
    if is_sklearn("SelectorMixin"):
        mask = estimator.get_support() if is_fitted(estimator) else [True] * len(features)
        return [feature for feature, is_kept in zip(features, mask, strict=False) if is_kept]
    is_library_class = type(estimator).__module__.startswith("sklearn.")
    is_injective = is_sklearn("OneToOneFeatureMixin", "FunctionTransformer")
    if is_sklearn("Binarizer") or (is_library_class and not is_injective):
        return [feature._replace(source=None) for feature in features]
    return [feature._replace(has_source_values=False) for feature in features]


def _iter_members(estimator: Any, feature_count: int) -> Iterator[tuple[Any, Sequence[int]]]:
    """The nested estimators that receive this one's input, with the indices that each gets."""
    state = getattr(estimator, "__dict__", {})
    if "estimators_features_" in state:
        yield from zip(state["estimators_"], state["estimators_features_"], strict=True)
        return
    if is_instance_of(estimator, "sklearn", "SelectorMixin") and "support_" in state:
        yield state.get("estimator_"), np.flatnonzero(state["support_"]).tolist()
        return
    fitted_attributes = (
        "_preprocessor",
        "best_estimator_",
        "calibrated_classifiers_",
        "estimators_",
    )
    for attribute in (*fitted_attributes, "estimator_", "estimators", "estimator"):
        if (value := state.get(attribute)) is not None:
            for member in value if isinstance(value, list | tuple) else [value]:
                yield member[1] if isinstance(member, tuple) else member, range(feature_count)
            return


def _get_declared_categories(estimator: Any, names: list[Hashable]) -> Categories:
    if is_instance_of(estimator, "sklearn", *_ENCODERS):
        known_categories = dict(
            enumerate(tuple(c.tolist()) for c in getattr(estimator, "categories_", ()))
        )
        return dict.fromkeys(range(len(names))) | known_categories
    is_sklearn = is_instance_of(estimator, "sklearn", "BaseEstimator")
    if is_sklearn and hasattr(estimator, "categorical_features"):
        selection = getattr(estimator, "is_categorical_", estimator.categorical_features)
        return dict.fromkeys(_resolve_selection(selection, names))
    if (library := get_booster_library(estimator)) == "catboost":
        selection = estimator.get_params().get("cat_features")
        selection = estimator.get_cat_feature_indices() if estimator.is_fitted() else selection
        return dict.fromkeys(_resolve_selection(selection, names))
    if library == "xgboost" and not estimator.__sklearn_is_fitted__():
        return _get_xgboost_levels(estimator)
    if library == "lightgbm" and not estimator.__sklearn_is_fitted__():
        return dict.fromkeys(_get_lightgbm_indices(estimator.get_params(), names))
    state = getattr(estimator, "__dict__", {})
    booster: Any = state.get("_Booster", state.get("booster"))
    if is_instance_of(booster, "xgboost", "Booster"):
        return _get_xgboost_levels(booster)
    if is_instance_of(booster, "lightgbm", "Booster"):
        declared_indices = _get_lightgbm_indices(booster.params, names)
        indices = find_lightgbm_categorical_indices(booster, declared_indices)
        levels = booster.pandas_categorical or ()
        # The levels are those of the pandas categoricals, which need not be these features.
        if len(levels) == len(indices):
            return dict(zip(indices, map(PandasLevels, levels), strict=True))
        return dict.fromkeys(indices)
    return {}


def _get_xgboost_levels(model: Any) -> Categories:
    pairs = get_xgboost_categories(model).items()
    return {index: None if levels is None else PandasLevels(levels) for index, levels in pairs}


def _get_lightgbm_indices(parameters: dict[str, Any], names: list[Hashable]) -> list[int]:
    selection = next((parameters[name] for name in _LIGHTGBM_ALIASES if parameters.get(name)), None)
    if isinstance(selection, str):
        items = selection.removeprefix("name:").split(",")
        selection = [int(item) if item.isdecimal() else item for item in items]
    return sorted(_resolve_selection(selection, names))
