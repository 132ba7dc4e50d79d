"""Perturbations of a table's columns, and the tables that result from them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.features import Array, Features, take_columns, take_rows

# Up to this count, assigning a DataFrame's columns one by one is faster than rebuilding it.
_MAX_ASSIGNED_COLUMNS = 4


@dataclass(frozen=True)
class ColumnReplacement:
    """New values for the columns at these indices.

    Exactly one of `values` (a table of only those columns) and `order` (row i gets the table's
    values from row order[i]) is set.
    """

    columns: tuple[int, ...]
    values: Features | None = None
    order: Array | None = None

    def __post_init__(self) -> None:
        if (self.values is None) == (self.order is None):
            raise ValueError("ColumnReplacement takes exactly one of `values` and `order`.")

    @property
    def all_columns(self) -> tuple[int, ...]:
        return self.columns

    def get_values(self, X: Features, rows: Array | slice | None = None) -> Features:
        """The new values of the replaced columns in `rows`."""
        if self.order is None:
            return take_rows(self.values, rows)
        order = self.order if rows is None else self.order[rows]
        if sp.issparse(X) and rows is not None:
            return take_columns(X[order], self.columns)
        return take_rows(view_columns(X, self.columns), order)

    def select_rows(self, X: Features, rows: Array | slice | None) -> ColumnReplacement:
        """The equivalent perturbation of the table that consists of `rows` of X."""
        return ColumnReplacement(self.columns, self.get_values(X, rows))

    def to_replacements(self, X: Features) -> tuple[ColumnReplacement, ...]:
        return (self,)


@dataclass(frozen=True)
class AdditiveNoise:
    """Adds `delta` (rows by columns) to numeric columns, and applies `replacements` to others."""

    columns: tuple[int, ...]
    delta: Array
    replacements: tuple[ColumnReplacement, ...] = ()

    def __post_init__(self) -> None:
        if len(set(columns := self.all_columns)) < len(columns):
            raise ValueError("AdditiveNoise may perturb each column only once.")

    @property
    def all_columns(self) -> tuple[int, ...]:
        return (*self.columns, *(j for part in self.replacements for j in part.columns))

    def select_rows(self, X: Features, rows: Array | slice) -> AdditiveNoise:
        parts = tuple(part.select_rows(X, rows) for part in self.replacements)
        return AdditiveNoise(self.columns, self.delta[rows] if self.columns else self.delta, parts)

    def to_replacements(self, X: Features) -> tuple[ColumnReplacement, ...]:
        if not self.columns:
            return self.replacements
        noisy_values = _add_noise(view_columns(X, self.columns), self.delta)
        return (ColumnReplacement(self.columns, noisy_values), *self.replacements)


Perturbation = ColumnReplacement | AdditiveNoise


def combine_replacements(parts: Sequence[ColumnReplacement]) -> Perturbation:
    return parts[0] if len(parts) == 1 else AdditiveNoise((), np.empty((0, 0)), tuple(parts))


def apply_perturbation(X: Features, perturbation: Perturbation) -> Features:
    """The perturbed table. It may share memory with X, so copy it before a model receives it."""
    table = X
    for part in perturbation.to_replacements(X):
        table = _replace_columns(table, part.columns, part.get_values(X), reuse=table is not X)
    return table


def iter_batches[Item](
    items: Iterable[Item], get_size: Callable[[Item], float], capacity: float
) -> Iterator[list[Item]]:
    """Consecutive items whose sizes sum to at most `capacity`. A larger item is its own batch."""
    batch: list[Item] = []
    batch_size = 0.0
    for item in items:
        item_size = get_size(item)
        if batch and batch_size + item_size > capacity:
            yield batch
            batch, batch_size = [], 0.0
        batch.append(item)
        batch_size += item_size
    if batch:
        yield batch


def to_indexer(columns: Sequence[int]) -> slice | list[int]:
    """A slice if `columns` are consecutive, since slicing copies nothing; otherwise a list."""
    indices = list(columns)
    span = range(indices[0], indices[-1] + 1) if indices else range(0)
    is_consecutive = len(span) == len(indices) and indices == list(span)
    return slice(span.start, span.stop) if is_consecutive else indices


def view_columns(X: Features, columns: Sequence[int]) -> Features:
    """Like take_columns, but the result may share memory with X."""
    if X.ndim == 1 or sp.issparse(X):
        return take_columns(X, columns)
    return (X.iloc if isinstance(X, pd.DataFrame) else X)[:, to_indexer(columns)]


def _replace_columns(X: Features, columns: Sequence[int], values: Any, reuse: bool) -> Features:
    """X with `values` in `columns`. With `reuse`, X itself may be overwritten."""
    if isinstance(X, pd.DataFrame):
        if len(columns) > _MAX_ASSIGNED_COLUMNS and not has_categories(view_columns(X, columns)):
            sources = np.arange(X.shape[1])
            sources[list(columns)] = X.shape[1] + np.arange(len(columns))
            extended_table = pd.concat([X, values.set_axis(X.index)], axis=1, ignore_index=True)
            return view_columns(extended_table, sources.tolist()).set_axis(X.columns, axis=1)
        frame = X.copy(deep=False)
        for index, (_, new_column) in zip(columns, values.set_axis(X.index).items(), strict=True):
            frame.isetitem(index, restore_categories(new_column, X.iloc[:, index]))
        return frame
    if isinstance(X, pd.Series):
        return pd.Series(values).set_axis(X.index).rename(X.name)
    if X.ndim == 1:
        return np.asarray(values)
    if sp.issparse(X):
        return _replace_sparse_columns(X, columns, values)
    table = X.astype(np.result_type(X.dtype, values.dtype), copy=not reuse)
    table[:, to_indexer(columns)] = values
    return table


def has_categories(frame: pd.DataFrame) -> bool:
    return any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes)


def restore_categories(new_column: pd.Series, old_column: pd.Series) -> pd.Series:
    """Values gathered from several partitions may have lost their categorical dtype."""
    if not isinstance(old_column.dtype, pd.CategoricalDtype) or isinstance(
        new_column.dtype, pd.CategoricalDtype
    ):
        return new_column
    new_categories = pd.Index(new_column.dropna().unique()).difference(
        old_column.cat.categories, sort=False
    )
    return new_column.astype(old_column.cat.add_categories(new_categories).dtype)


def _replace_sparse_columns(X: Features, columns: Sequence[int], values: Features) -> Features:
    old_cells, new_cells = X.tocoo(), sp.coo_array(values)
    is_replaced = np.zeros(X.shape[1], bool)
    is_replaced[list(columns)] = True
    is_kept = ~is_replaced[old_cells.col]
    # Several of scikit-learn's estimators reject 64-bit indices.
    dtype = X.indices.dtype
    rows = np.concatenate([old_cells.row[is_kept], new_cells.row], dtype=dtype)
    indices = np.concatenate(
        [old_cells.col[is_kept], np.asarray(columns, dtype)[new_cells.col]], dtype=dtype
    )
    return type(X)(
        (np.concatenate([old_cells.data[is_kept], new_cells.data]), (rows, indices)), shape=X.shape
    )


def is_double_precision(table: Features) -> bool:
    """Whether the table is dense, and every column has a NumPy dtype that noise makes float64."""
    dtypes = set(table.dtypes) if isinstance(table, pd.DataFrame) else {table.dtype}
    is_double = all(isinstance(d, np.dtype) and (d.kind in "iu" or d == np.float64) for d in dtypes)
    return is_double and not sp.issparse(table)


def _add_noise(values: Features, delta: Array) -> Features:
    if isinstance(values, pd.DataFrame):
        if is_double_precision(values):
            return pd.DataFrame(values.to_numpy(float) + delta, copy=False)
        indices = range(values.shape[1])
        columns = {j: _add_column_noise(values.iloc[:, j], delta[:, j]) for j in indices}
        return pd.DataFrame(columns, copy=False)
    if sp.issparse(values):
        values = values.toarray()
    if values.dtype == object:
        is_present = ~pd.isna(values)
        return np.where(is_present, np.where(is_present, values, 0).astype(float) + delta, values)
    return (values + delta).astype(np.float32 if values.dtype == np.float32 else float, copy=False)


def _add_column_noise(column: pd.Series, delta: Array) -> pd.Series:
    dtype = column.dtype
    noisy_values = pd.Series(column.to_numpy(dtype=float, na_value=np.nan) + delta)
    if getattr(dtype, "numpy_dtype", dtype) == np.float32 or isinstance(dtype, pd.Float64Dtype):
        return noisy_values.astype(dtype)
    if isinstance(dtype, pd.ArrowDtype):
        return noisy_values.astype("float64[pyarrow]")
    is_nullable = getattr(dtype, "na_value", None) is pd.NA
    return noisy_values.astype("Float64") if is_nullable else noisy_values
