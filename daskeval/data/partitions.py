"""Reading one partition of a Dask collection, with the dtypes that pandas would give it."""

import hashlib
import pickle
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.local import get_sync

from daskeval.data.dataset import select_features
from daskeval.data.features import Features, take_rows
from daskeval.data.inputs import ColumnLayout, as_features

_FINGERPRINT_CELLS = 512
_MAX_GRAPH_BYTES = 2**18
_MAX_GRAPH_TASKS = 64
_UNSTABLE_DATA_MESSAGE = (
    "The Dask collection returned other rows, or another order of rows, when a partition was "
    "recomputed, so rows and labels would be misaligned. Write it to Parquet or persist() it first."
)


class UnstableDataError(RuntimeError):
    """A partition differed between two reads."""


@dataclass(frozen=True)
class PartitionGraph:
    """The pickled task graph of one partition, computed inside the task that consumes it.

    As separate Dask tasks, reads would run ahead of their consumers and exhaust worker memory.
    """

    tasks: bytes
    key: Any

    def compute(self) -> Any:
        return get_sync(pickle.loads(self.tasks), self.key)


def extract_partition_graphs(graph: dict[Any, Any], keys: list[Any]) -> list[PartitionGraph] | None:
    """One graph per key; None if they embed data, depend on futures or share many tasks."""
    from dask._task_spec import Alias, DataNode, Task, convert_legacy_graph, cull

    if any(type(task).__name__ == "Future" for task in graph.values()):
        return None
    tasks = convert_legacy_graph(graph)
    graphs, task_count = [], 0
    for key in keys:
        subgraph = cull(tasks, [key]) if key in tasks else {}
        task_count += len(subgraph)
        is_closed = all(
            isinstance(task, Task | Alias | DataNode) and task.dependencies <= subgraph.keys()
            for task in subgraph.values()
        )
        if not (is_closed and 0 < len(subgraph) <= _MAX_GRAPH_TASKS) or task_count > 3 * len(tasks):
            return None
        graphs.append(PartitionGraph(cloudpickle.dumps(subgraph), key))
        if len(graphs[-1].tasks) > _MAX_GRAPH_BYTES:
            return None
    return graphs


@dataclass(frozen=True)
class PartitionReader:
    """Converts a stored partition to features."""

    layout: ColumnLayout
    # The common dtype of each column whose dtype varies between partitions.
    dtypes: dict[Any, Any]
    fingerprint: bytes | None = None

    def with_fingerprint(self, fingerprint: bytes) -> PartitionReader:
        return replace(self, fingerprint=fingerprint)

    def __call__(self, stored_partition: Any) -> Features:
        raw_table = load_partition(stored_partition)
        if self.fingerprint is not None and compute_fingerprint(raw_table) != self.fingerprint:
            raise UnstableDataError(_UNSTABLE_DATA_MESSAGE)
        X = select_features(raw_table, self.layout)
        if not self.dtypes:
            return X
        # astype would keep the partition's order of the same categories.
        X = X.copy(deep=False)
        for name, dtype in self.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                X[name] = X[name].cat.set_categories(dtype.categories)
            else:
                X[name] = X[name].astype(dtype)
        return X


def load_partition(stored_partition: Any) -> Features:
    partition = (
        stored_partition.compute()
        if isinstance(stored_partition, PartitionGraph)
        else stored_partition
    )
    # Dask's string dtype uses pd.NA, which estimators fitted on pandas data mishandle.
    if isinstance(partition, pd.DataFrame):
        texts = [name for name, dtype in partition.dtypes.items() if _has_na_strings(dtype)]
        partition = partition.astype(dict.fromkeys(texts, "str")) if texts else partition
    elif _has_na_strings(partition.dtype):
        partition = partition.astype("str")
    return partition if partition.ndim == 1 else as_features(partition)


def _has_na_strings(dtype: Any) -> bool:
    return isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA


def compute_fingerprint(X: Features) -> bytes:
    """A hash of the row count and of evenly spaced rows, to detect changed or reordered rows."""
    row_count = X.shape[0]
    max_rows = max(4, _FINGERPRINT_CELLS // X.shape[1] if X.ndim == 2 and X.shape[1] else 64)
    rows = take_rows(X, np.linspace(0, row_count - 1, min(row_count, max_rows)).astype(int))
    cells = rows.data if sp.issparse(rows) else np.asarray(rows)
    # Six significant digits, so that a different summation order upstream does not change it.
    text = [f"{cell:.6g}" if isinstance(cell, float) else cell for cell in cells.ravel().tolist()]
    return hashlib.blake2b(repr((row_count, text)).encode(), digest_size=16).digest()
