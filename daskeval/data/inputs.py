"""Validation and conversion of the `X` and vector arguments."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.features import Features
from daskeval.data.labels import format_values
from daskeval.data.targets import Role, get_role_name

INDEX_NOTE_PREFIX = "Rows were paired by position, but the index of"


def get_library_name(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_dask(value: Any) -> bool:
    return hasattr(value, "npartitions") and hasattr(value, "to_delayed")


def is_column_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)


def as_list(value: Any) -> list[Any]:
    return [] if value is None else [value] if is_column_name(value) else list(value)


def as_features(X: Any, argument: str = "X") -> Features:
    if get_library_name(X) == "polars" and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if sp.issparse(X):
        return X.tocsr()
    if not isinstance(X, pd.DataFrame | pd.Series):
        if not isinstance(X, list | tuple) and not hasattr(X, "__array__"):
            raise TypeError(
                f"{argument} must be a DataFrame, an array, a sparse matrix, a list of texts or a "
                f"Dask collection, but it is of type {type(X).__name__}."
            )
        has_text = isinstance(X, list | tuple) and np.asarray(X[:1]).dtype.kind in "UO"
        X = np.asarray(X, dtype=object if has_text else None)
    if X.ndim != 2 and not (X.ndim == 1 and X.dtype.kind in "UOT"):
        raise ValueError(
            f"{argument} must be a table of rows and columns, or texts, but it has shape {X.shape} "
            f"and type {X.dtype}. For one numeric column, pass a table of shape (rows, 1)."
        )
    if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
        duplicates = format_values(X.columns[X.columns.duplicated()].unique())
        raise ValueError(f"{argument} must have unique column names, but repeats {duplicates}.")
    return X


def as_vector(values: Any, argument: object) -> pd.Series:
    """Convert to a Series with one value per row. The index is dropped: rows align by position."""
    if get_library_name(values) == "polars":
        values = values.to_pandas()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    if sp.issparse(values) or isinstance(values, Mapping) or np.ndim(values) != 1:
        raise ValueError(
            f"{argument} must be a column name or one value per row, but it is a "
            f"{type(values).__name__} of shape {np.shape(values)}."
        )
    return pd.Series(values, copy=False).reset_index(drop=True)


def get_column_indices(
    names: Iterable[Hashable], columns: Sequence[Hashable], argument: object, table: str = "X"
) -> tuple[int, ...]:
    index_by_name = {name: index for index, name in enumerate(columns)}
    names = list(names)
    if missing_names := [name for name in names if name not in index_by_name]:
        matches = get_close_matches(str(missing_names[0]), [str(name) for name in columns], n=1)
        hint = f"Did you mean {matches[0]!r}?" if matches else None
        hint = hint or f"Its columns are {format_values(columns)}."
        raise ValueError(
            f"{argument} needs the column {format_values(missing_names)}, which {table} lacks. "
            f"{hint}"
        )
    return tuple(index_by_name[name] for name in names)


def parse_slice_roles(by: Any) -> dict[Role, Any]:
    """Parse `by`: a column name, an array, a table, or a list or dict of names and arrays."""
    if by is None:
        return {}
    if isinstance(by, Mapping):
        return {("by", name): values for name, values in by.items()}
    if hasattr(by, "columns"):
        return {("by", name): by[name] for name in by.columns}
    is_list = isinstance(by, list | tuple) and (len(set(map(id, by))) == len(by) <= 20)
    roles: dict[Role, Any] = {}
    for number, item in enumerate(by if is_list else [by], start=1):
        name = item if is_column_name(item) else getattr(item, "name", None)
        is_unnamed = name is None or (is_dask(item) and not hasattr(item, "index"))
        roles["by", f"slice {number}" if is_unnamed else name] = item
    return roles


@dataclass(frozen=True)
class ColumnLayout:
    """The indices of a table's feature columns, and of the columns that have a role."""

    feature_indices: tuple[int, ...]
    feature_names: tuple[Hashable, ...]
    role_indices: dict[Role, int]


def resolve_layout(
    columns: Sequence[Hashable], roles: Mapping[Role, Any], features: Sequence[Hashable], table: str
) -> ColumnLayout:
    role_indices = {
        role: get_column_indices([name], columns, get_role_name(role), table)[0]
        for role, name in roles.items()
        if is_column_name(name)
    }
    feature_indices = get_column_indices(features, columns, "The model", table)
    return ColumnLayout(feature_indices, tuple(features), role_indices)


def describe_index_mismatch(table: Any, vectors: Mapping[Role, Any], name: str) -> list[str]:
    """A note for each vector whose index is a permutation of that of `table`, named `name`."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        return []
    return [
        f"{INDEX_NOTE_PREFIX} {get_role_name(role)} has the entries of that of {name} in another "
        "order; if the index is what pairs them, reorder with .loc[index] first."
        for role, vector in vectors.items()
        if isinstance(vector, pd.DataFrame | pd.Series) and _is_reordered(vector.index, table.index)
    ]


def _is_reordered(index: pd.Index, reference: pd.Index) -> bool:
    if len(index) != len(reference) or index.equals(reference):
        return False
    return bool(index.nlevels == reference.nlevels and index.isin(reference).all())
