"""Converts a file's columns to the dtypes and categories that a model was fitted on.

Several models share one table, and each may have been fitted on a different parse of its file.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from daskeval.cli.readers.nominal import CATEGORY_MARKERS, strip_zero_fraction
from daskeval.models.boosters import BoosterClassifier
from daskeval.models.categories import PandasLevels, find_categorical_features
from daskeval.models.inspection import is_fitted, is_instance_of, iter_estimators

type Conversion = Callable[[pd.Series], pd.Series]

_PROBE_ROW_COUNT = 256


def find_text_categories(model: Any, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the text categories of `model`, by feature name."""
    features = find_categorical_features(model, names)
    texts = {names[index]: _select_text(levels) for index, levels in features.items()}
    return {name: categories for name, categories in texts.items() if categories}


def expects_padded_text(model: Any) -> bool:
    """Whether the model learned a category with spaces around it, such as " Private"."""
    return any(level != level.strip() for level in _collect_text_categories(model))


def _collect_text_categories(model: Any) -> set[str]:
    """The text categories of all the model's encoders, whichever feature they belong to."""
    return {level for level in _iter_categories(model, 0) if isinstance(level, str)}


def _iter_categories(value: Any, depth: int) -> Iterator[Any]:
    if depth > 12:
        return
    if isinstance(value, list | tuple):
        for item in value[:1000]:
            yield from _iter_categories(item, depth + 1)
    elif hasattr(value, "__dict__") and not callable(value):
        state = vars(value)
        for levels in map(state.get, ("categories_", "pandas_categorical", "categories")):
            if isinstance(levels, dict | list):
                groups = levels.values() if isinstance(levels, dict) else levels
                yield from (level for group in groups if group is not None for level in group)
        yield from _iter_categories(list(state.values()), depth + 1)


def find_hashed_features(model: Any, names: Sequence[str]) -> list[str]:
    """List CatBoost's categorical features. It keeps only hashes, and takes no float or NaN."""
    is_catboost = any(is_instance_of(e, "catboost", "CatBoost") for e in iter_estimators(model))
    return _list_features_without_levels(model, names) if is_catboost else []


def find_untraced_features(model: Any, names: Sequence[str]) -> list[str]:
    """List the features that reach a fitted text encoder through a step which may change them."""
    return _list_features_without_levels(model, names) if _collect_text_categories(model) else []


def _list_features_without_levels(model: Any, names: Sequence[str]) -> list[str]:
    features = find_categorical_features(model, names)
    return [names[index] for index, levels in features.items() if levels is None]


def match_untraced_categories(model: Any, cells: pd.Series) -> tuple[str, ...]:
    """Return the categories among an untraced feature's `cells`, if most match an encoder's.

    Canonical numbers are no evidence, since the step may be the one that converts them to text.
    """
    levels, values = _collect_text_categories(model), mask_markers(CATEGORY_MARKERS, cells).dropna()
    if values.dtype != "str" or values.empty or values.isin(levels).mean() <= 0.5:
        return ()
    if values.str.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?").all():
        return ()
    # A step that lowercases text turns None into the category "none".
    markers = levels.intersection(CATEGORY_MARKERS) | ({"None"} if "none" in levels else set())
    return tuple(sorted(levels.intersection(values) | markers))


def adapt_model(
    model: Any,
    sample: pd.DataFrame,
    text_categories: Mapping[str, Sequence[str]],
    untraced_categories: Mapping[str, tuple[str, ...]],
) -> Any:
    """Return `model`, preceded by a conversion step if any of its features needs one.

    `sample` has the model's features. The columns in `text_categories` were read as text, with
    those categories, because at least one model needs that. `untraced` has this model's results of
    `match_untraced_categories`.
    """
    names = list(sample.columns)
    features = find_categorical_features(model, names)
    hashed_features = find_hashed_features(model, names)
    conversions: dict[str, list[Conversion]] = {}
    for index, name in enumerate(names):
        if index not in features and name not in text_categories:
            continue
        levels = untraced_categories.get(name, features.get(index))
        if name not in hashed_features:
            conversions[name] = _plan_conversions(sample[name], levels, text_categories.get(name))
        # A BoosterClassifier makes its own categoricals.
        is_categorical = isinstance(model, BoosterClassifier) or sample[name].dtype == "category"
        if isinstance(levels, PandasLevels) and not is_categorical:
            conversions.setdefault(name, []).append(partial(convert_to_levels, tuple(levels)))
    for name in hashed_features if is_fitted(model) else ():
        rows = convert_columns(sample[:_PROBE_ROW_COUNT], conversions)
        if _has_numeric_hashes(model, rows, name):
            conversions[name] = [convert_to_numbers]
    if not (conversions := {name: steps for name, steps in conversions.items() if steps}):
        return model
    if isinstance(model, BoosterClassifier):
        return ConvertingBooster(model, conversions)
    step = FunctionTransformer(convert_columns, kw_args={"conversions": conversions}).fit(sample)
    return Pipeline([("convert-categories", step), ("model", model)])


def _plan_conversions(
    values: pd.Series, levels: tuple[Any, ...] | None, text_categories: Sequence[str] | None
) -> list[Conversion]:
    texts = _select_text(levels)
    if texts and values.dtype.kind in "biuf":
        return [partial(convert_to_text, texts)]
    if values.dtype.kind == "f" and any(isinstance(category, bool) for category in levels or ()):
        return [convert_to_booleans]
    if text_categories is None or values.dtype != "str":
        return []
    markers = tuple(sorted(set(text_categories).intersection(CATEGORY_MARKERS).difference(texts)))
    conversions: list[Conversion] = [partial(mask_markers, markers)] if markers else []
    non_null_values = mask_markers(markers, values).dropna()
    if not texts and (levels or convert_to_numbers(non_null_values).notna().all()):
        conversions.append(convert_to_numbers)
    return conversions


def _has_numeric_hashes(model: Any, rows: pd.DataFrame, name: str) -> bool:
    """Whether CatBoost was fitted on 7 where the file has 007: 007 then scores as unseen."""
    if rows[name].dtype != "str" or not rows[name].str.isdecimal().all():
        return False
    rows = rows[rows[name].str.match("0.")]
    if rows.empty:
        return False
    scores = [model.predict_proba(rows.assign(**{name: value})) for value in (rows[name], "?")]
    return bool(np.array_equal(*scores))


def _select_text(levels: tuple[Any, ...] | None) -> tuple[str, ...]:
    return tuple(category for category in levels or () if isinstance(category, str))


def convert_columns(X: pd.DataFrame, conversions: Mapping[str, list[Conversion]]) -> pd.DataFrame:
    X = X.copy(deep=False)
    for name, steps in conversions.items():
        for convert in steps:
            X[name] = convert(X[name])
    return X


def convert_to_levels(levels: tuple[Any, ...], values: pd.Series) -> pd.Series:
    """A category that the booster was not fitted on becomes missing."""
    codes = pd.Index(levels).get_indexer(values)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)), values.index)


def convert_to_booleans(values: pd.Series) -> pd.Series:
    """Booleans with missing values are floats in daskeval's tables, and objects in pandas' own."""
    return values.astype(object).mask(values == 0, False).mask(values == 1, True)


def convert_to_numbers(values: pd.Series) -> pd.Series:
    return pd.to_numeric(values, errors="coerce")


def convert_to_text(categories: tuple[str, ...], values: pd.Series) -> pd.Series:
    by_key = {strip_zero_fraction(category): category for category in categories}
    keys = {value: strip_zero_fraction(str(value)) for value in values.dropna().unique()}
    return values.map({value: by_key.get(key, key) for value, key in keys.items()}).astype("str")


def mask_markers(markers: tuple[str, ...], values: pd.Series) -> pd.Series:
    return values.mask(values.isin(markers))


class ConvertingBooster(BoosterClassifier):
    """A raw booster cannot end a Pipeline."""

    def __init__(self, model: BoosterClassifier, conversions: Mapping[str, list[Conversion]]):
        names = list(getattr(model, "feature_names_in_", ()))
        super().__init__(model.booster, len(model.classes_), model.n_features_in_, names)
        self.model, self.conversions = model, conversions

    def _compute_probabilities(self, X: Any) -> NDArray[Any]:
        return self.model.predict_proba(convert_columns(X, self.conversions))
