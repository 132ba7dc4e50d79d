"""The features and targets of a data set, in memory or partitioned on a cluster."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from daskeval.data.features import Features, get_column_names, get_column_values, take_columns
from daskeval.data.inputs import ColumnLayout, as_features, as_vector, is_dask, resolve_layout
from daskeval.data.targets import Role, TargetStatistics, compute_target_statistics, encode_targets


@dataclass(frozen=True)
class Partitions:
    """Features on the cluster: a future, a reader and a row range per non-empty partition."""

    futures_and_readers: tuple[tuple[Any, Any], ...]
    row_ranges: tuple[range, ...]
    estimated_bytes: int
    # Whether each scan rereads the partitions from storage instead of worker memory.
    on_disk: bool
    # A hash of the content; empty unless a checkpoint needs it.
    content_hash: str = ""


@dataclass(frozen=True)
class Dataset:
    features: Features | Partitions
    # A Targets object, or a future of one if `features` is partitioned.
    targets: Any
    statistics: TargetStatistics
    columns: tuple[Hashable, ...]
    estimated_bytes: int
    index: pd.Index | None


def get_table_columns(X: Any) -> tuple[Hashable, ...]:
    """Column names of features in memory or of a Dask collection."""
    return tuple(X.columns) if hasattr(X, "columns") else get_column_names(X)


def as_table(X: Any, argument: str) -> Any:
    """Validate the shape of `X`, and convert it unless it is a Dask collection."""
    if not is_dask(X):
        return as_features(X, argument)
    if hasattr(X, "chunks") and X.ndim == 2:
        if pd.isna(X.shape[1]):
            return X.copy().compute_chunk_sizes()
    else:
        as_features(X._meta, argument)
    return X


def select_features(X: Features, layout: ColumnLayout) -> Features:
    selects_all = X.ndim == 1 or layout.feature_indices == tuple(range(X.shape[1]))
    return X if selects_all else take_columns(X, layout.feature_indices)


def estimate_table_bytes(X: Features) -> int:
    """Eight bytes per cell plus the string lengths, which is independent of partitioning."""
    if hasattr(X, "nnz"):
        return int(12 * X.nnz)
    byte_count = 8 * X.size
    texts = X.select_dtypes(["str", "string", "object"]).items() if hasattr(X, "columns") else ()
    for _, values in [("text", pd.Series(X))] if X.ndim == 1 else texts:
        byte_count += values.astype("str").str.len().sum()
    return int(byte_count)


def create_in_memory_dataset(
    X: Features, roles: Mapping[Role, Any], features: Sequence[Hashable], name: str
) -> Dataset:
    layout = resolve_layout(get_column_names(X), roles, features, name)
    columns = {role: get_column_values(X, index) for role, index in layout.role_indices.items()}
    vectors = {role: as_vector(columns.get(role, values), role) for role, values in roles.items()}
    targets = encode_targets(vectors, X.shape[0])
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(targets.row_count)
    size = estimate_table_bytes(X) if hasattr(X, "nnz") else 8 * targets.row_count * len(features)
    X, statistics = select_features(X, layout), compute_target_statistics(targets)
    return Dataset(X, targets, statistics, layout.feature_names, size, index)
