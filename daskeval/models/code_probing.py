"""Finds the integer columns that a function treats as category codes, by calling it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

type Transform = Callable[[pd.DataFrame], Any]

_OFFSET, _TOLERANCE = 1e-7, 1e-3


def find_code_columns(transform: Transform, table: pd.DataFrame) -> list[int]:
    """The indices of integer columns where `transform` is discontinuous at most distinct values.

    A threshold or a bin edge is a discontinuity at a few values, and a lookup is one at all.
    """
    indices = [index for index in range(table.shape[1]) if _has_integers(table.iloc[:, index])]
    if not indices or (expected := _try_transform(transform, table)) is None:
        return []
    if _find_changed_rows(_try_transform(transform, table), expected).any():
        return []  # The function is random.

    def bisect_columns(candidates: list[int]) -> list[int]:
        shifted_table = table.copy()
        shifted_table.isetitem(candidates, table.iloc[:, candidates].astype(float) + _OFFSET)
        is_changed = _find_changed_rows(_try_transform(transform, shifted_table), expected)
        if not is_changed.any():
            return []
        if middle := len(candidates) // 2:
            return bisect_columns(candidates[:middle]) + bisect_columns(candidates[middle:])
        values = table.iloc[:, candidates[0]]
        return candidates if 2 * values[is_changed].nunique() > values.nunique() else []

    return bisect_columns(indices)


def _has_integers(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool((values.dropna() % 1 == 0).all())


def _try_transform(transform: Transform, table: pd.DataFrame) -> pd.DataFrame | None:
    """None if `transform` raises, or does not return a row for each row of `table`."""
    for argument in (table.copy(), table.to_numpy(copy=True)):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            output = pd.DataFrame(transform(argument))
            return output.reset_index(drop=True) if len(output) == len(table) else None
    return None


def _find_changed_rows(actual: pd.DataFrame | None, expected: pd.DataFrame) -> np.ndarray:
    if actual is None or not actual.columns.equals(expected.columns):
        return np.ones(len(expected), bool)
    tables = (actual, expected)
    is_numeric = np.all([[d.kind in "biuf" for d in table.dtypes] for table in tables], axis=0)
    new_values, old_values = (
        table.loc[:, is_numeric].to_numpy(float, na_value=np.nan) for table in tables
    )
    is_changed = ~np.isclose(new_values, old_values, _TOLERANCE, _TOLERANCE, equal_nan=True).all(
        axis=1
    )
    new_values, old_values = (
        table.loc[:, ~is_numeric].astype("str").fillna("").to_numpy() for table in tables
    )
    return np.asarray(is_changed | (new_values != old_values).any(axis=1))
