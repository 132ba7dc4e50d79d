"""Inference of a feature's type from its name and values."""

import datetime
import re
from collections.abc import Hashable
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

type FeatureType = Literal["number", "flag", "category", "text", "date", "id", "constant", "empty"]

# With fewer rows, all values may be unique by chance.
_MIN_ROWS = 20
_MIN_ID_UNIQUE_FRACTION = 0.95
_TEXT_SAMPLE_SIZE = 2000
_ID_WORDS = frozenset({"id", "uid", "uuid", "guid", "rowid", "idx", "unnamed", "identifier"})
_COUNTER_NAMES = frozenset({"index", "key", "row", "rownumber", "rownum", "rownames", "no", "nr"})
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def infer_feature_type(name: Hashable, values: pd.Series) -> FeatureType:
    """Infer the type of a feature from all its values or a sample of them, in any order.

    "id" is a row counter or a nearly unique code, never a measurement. "text" is free text, and
    "flag" is a boolean or 0/1.
    """
    non_null_values = values.dropna() if values.hasnans else values
    if non_null_values.empty:
        return "empty"
    if isinstance(non_null_values.dtype, pd.CategoricalDtype):
        has_variation = len(non_null_values) < len(values) or non_null_values.nunique() > 1
        return _infer_string_type(non_null_values.astype(str)) if has_variation else "constant"
    if non_null_values.dtype == object:
        non_null_values = non_null_values.infer_objects()
    feature_type = _infer_nonconstant_type(name, non_null_values)
    # One value plus missing values is not constant: missingness can be predictive.
    return (
        "constant"
        if len(non_null_values) == len(values) and _is_constant(non_null_values)
        else feature_type
    )


def _is_constant(values: pd.Series) -> bool:
    comparable_values = values.astype(str) if values.dtype == object else values
    has_equal_ends = comparable_values.iloc[0] == comparable_values.iloc[-1]
    return bool(has_equal_ends and (comparable_values == comparable_values.iloc[0]).all())


def _infer_nonconstant_type(name: Hashable, values: pd.Series) -> FeatureType:
    if types.is_bool_dtype(values):
        return "flag"
    if types.is_numeric_dtype(values):
        return _infer_numeric_type(name, values)
    if types.is_datetime64_any_dtype(values) or isinstance(values.iloc[0], datetime.date):
        return "date"
    return _infer_string_type(values.astype(str))


def _infer_numeric_type(name: Hashable, values: pd.Series) -> FeatureType:
    numbers = values.to_numpy(dtype=float)
    low, high = numbers.min(), numbers.max()
    if not (np.isfinite([low, high]).all() and (numbers == np.floor(numbers)).all()):
        return "number"
    if low >= 0 and high <= 1:
        return "flag"
    row_count = len(numbers)
    if row_count < _MIN_ROWS or high - low + 1 < _MIN_ID_UNIQUE_FRACTION * row_count:
        return "number"
    unique_count = values.nunique()
    if unique_count >= _MIN_ID_UNIQUE_FRACTION * row_count and _is_id_name(name):
        return "id"
    is_counter = unique_count == row_count and _is_counter_like(row_count, high - low + 1)
    return "id" if is_counter else "number"


def _is_counter_like(row_count: int, span: float) -> bool:
    """Whether `row_count` random draws over `span` would almost surely contain a duplicate.

    Uniform draws give row_count² / (2 span) equal pairs, and other distributions give more. This
    detects a counter in a sample too, but not a measurement with a large range.
    """
    return span == row_count or row_count * (row_count - 1) / (2 * span) >= 15


def _is_id_name(name: Hashable) -> bool:
    words = [word.lower() for word in _WORD_PATTERN.findall(str(name))]
    return not _ID_WORDS.isdisjoint(words[:1] + words[-1:]) or "".join(words) in _COUNTER_NAMES


def _infer_string_type(values: pd.Series) -> FeatureType:
    row_count, unique_count = len(values), values.nunique()
    if unique_count < _MIN_ROWS:
        return "category"
    sample = values.iloc[:: max(1, row_count // _TEXT_SAMPLE_SIZE)]
    word_count = sample.str.count(r"\S+").mean()
    is_diverse = unique_count > 0.3 * row_count or (word_count >= 6 and unique_count > 100)
    if word_count >= 3 and is_diverse:
        return "text"
    return "id" if unique_count >= _MIN_ID_UNIQUE_FRACTION * row_count else "category"
