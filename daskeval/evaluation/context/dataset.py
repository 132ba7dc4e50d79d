"""`LazyDataset` and `RowSubset`: nodes for a table and its targets, in memory or partitioned."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from dask.utils import format_bytes

from daskeval.data.dataset import create_in_memory_dataset
from daskeval.data.features import Features, stack_rows, take_columns
from daskeval.data.inputs import as_vector, is_dask
from daskeval.data.sampling import sample_rows
from daskeval.data.targets import (
    Role,
    Targets,
    TargetStatistics,
    compute_target_statistics,
    encode_targets,
)
from daskeval.engine.graph import nodes
from daskeval.engine.graph.nodes import Aggregation, CallNode, DataNode, MapReduceNode, Node
from daskeval.engine.serialization.hashing import compute_content_hash
from daskeval.engine.session import Session

# A worker's memory use for each row while it scores one binary model.
BYTES_PER_ROW = 40
_USABLE_MEMORY_FRACTION, _WORKER_OVERHEAD_BYTES = 0.8, 300 * 2**20
_MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class LazyDataset:
    """`index` is None for partitioned data, whose per-row values never reach the client."""

    table: Node
    targets: Node
    statistics: TargetStatistics
    columns: tuple[Hashable, ...]
    estimated_bytes: int
    index: pd.Index | None
    # The positions of these rows in the input table, if its unlabelled rows were removed.
    origin: RowSubset | None = None

    @property
    def has_partitioned_features(self) -> bool:
        return nodes.get_partitions(self.table) is not None

    @property
    def is_partitioned(self) -> bool:
        return self.index is None

    def select_all_rows(self) -> RowSubset:
        return RowSubset(self, None, self.statistics.row_count)

    def gather_features(self) -> LazyDataset:
        if not self.has_partitioned_features:
            return self
        return replace(self, table=self.select_all_rows().take_features())


@dataclass(frozen=True)
class RowSubset:
    """`positions` is None for all rows of `data`. `row_count` may be an estimate."""

    data: LazyDataset
    positions: Node | None
    row_count: int

    @property
    def targets(self) -> Node:
        if self.positions is None:
            return self.data.targets
        return CallNode(Targets.take, self.data.targets, self.positions)

    @property
    def estimated_bytes(self) -> int:
        return self.data.estimated_bytes * self.row_count // self.data.statistics.row_count

    def with_targets(self, targets: Node) -> RowSubset:
        return replace(self, data=replace(self.data, targets=targets))

    def sample_rows(self, max_rows: int, seed: int, min_class_rows: int = 1) -> RowSubset:
        args = (self.data.targets, self.positions, max_rows, seed, min_class_rows)
        return RowSubset(self.data, CallNode(sample_rows, *args), min(self.row_count, max_rows))

    def take_features(self, columns: tuple[int, ...] | None = None) -> Node:
        """Return a node for these rows as one table, restricted to `columns` if given."""
        column_count = max(1, len(self.data.columns))
        selected_count = column_count if columns is None else len(columns)
        task_name = "take-rows" if columns is None else "take-column"
        is_partitioned = self.data.has_partitioned_features
        return MapReduceNode(
            _TAKE,
            self.data.table,
            self.positions,
            (is_partitioned,),
            (columns,),
            estimated_bytes=self.estimated_bytes * selected_count // column_count,
            task_name=task_name if is_partitioned else None,
        )


def _take_chunk(
    prepared_input: tuple[Features, bool], row_range: range, node_args: list[tuple[Any, ...]]
) -> list[Features]:
    X, is_partition = prepared_input
    tables = [X if columns is None else take_columns(X, columns) for (columns,) in node_args]
    # A view would keep its whole partition in memory.
    return [_copy_table(table) if is_partition else table for table in tables]


def _copy_table(X: Features) -> Features:
    return X.reset_index(drop=True).copy() if hasattr(X, "iloc") else X.copy()


_TAKE = Aggregation(nodes.collect_args, _take_chunk, stack_rows)


def open_dataset(
    session: Session, X: Any, roles: Mapping[Role, Any], features: Sequence[Hashable], name: str
) -> LazyDataset:
    if is_dask(X):
        from daskeval.evaluation.context.scanning import scan_collection

        cluster = session.require_cluster()
        cluster.enable_partition_scans()
        bytes_per_row = BYTES_PER_ROW + 8 * (len(roles) - 1)
        check_row_count = partial(check_vector_memory, session, bytes_per_row=bytes_per_row)
        compute_hash = compute_content_hash if session.checkpoint else None
        data = cluster.client.call(
            scan_collection, X, roles, features, name, cluster.client, check_row_count, compute_hash
        )
        cluster.partition_futures += [future for future, _ in data.features.futures_and_readers]
        table = DataNode(session.create_key(lambda: str(data.features.content_hash)), data.features)
        targets = session.create_remote_data_node(data.targets)
    else:
        roles = {role: _compute_vector(session, vector) for role, vector in roles.items()}
        data = create_in_memory_dataset(X, roles, features, name)
        table, targets = map(session.create_data_node, (data.features, data.targets))
    return LazyDataset(
        table, targets, data.statistics, data.columns, data.estimated_bytes, data.index
    )


def _compute_vector(session: Session, vector: Any) -> Any:
    if not is_dask(vector):
        return vector
    # Never on Dask's default scheduler, which may be a client or a thread pool from before a fork.
    if session.cluster is None:
        return vector.compute(scheduler="synchronous")
    client = session.cluster.client
    return client.call(vector.compute, scheduler=client.unwrapped)


def materialize_subset(session: Session, rows: RowSubset) -> LazyDataset:
    """Return `rows` as a separate data set with one table."""
    targets = session.persist(rows.targets)
    statistics = session.compute(CallNode(compute_target_statistics, targets))
    index = rows.data.index
    if index is not None and rows.positions is not None:
        index = index[session.compute(rows.positions)]
    table = rows.take_features()
    table = table if rows.data.is_partitioned else session.persist(table)
    return LazyDataset(table, targets, statistics, rows.data.columns, rows.estimated_bytes, index)


def check_vector_memory(session: Session, row_count: int, bytes_per_row: int) -> None:
    """Raise ValueError if the label and score vectors exceed one worker thread's memory."""
    memory = session.require_cluster().memory.bytes_per_thread
    usable_bytes = max(_USABLE_MEMORY_FRACTION * memory - _WORKER_OVERHEAD_BYTES, memory / 10)
    if row_count > (max_rows := min(_MAX_ROWS, int(usable_bytes // bytes_per_row))):
        required_bytes = row_count * bytes_per_row + _WORKER_OVERHEAD_BYTES
        thread_memory = format_bytes(int(required_bytes / _USABLE_MEMORY_FRACTION))
        remedy = f"Give each worker thread {thread_memory}, or pass"
        raise ValueError(
            f"The data must have at most {max_rows:,} rows on this cluster, but it has "
            f"{row_count:,}: the label and score vectors are held in one worker's memory, at "
            f"{bytes_per_row} bytes per row, and the smallest worker has {format_bytes(memory)} "
            f"per thread. {remedy if row_count <= _MAX_ROWS else 'Pass'} a sample of the rows."
        )


def check_table_memory(session: Session, table_bytes: int) -> None:
    """A worker holds the partitions, their concatenation and the fit's copy at the same time."""
    if 3 * table_bytes > (memory := session.require_cluster().memory.bytes_per_thread):
        raise ValueError(
            f"fit_mode='gather' needs three times the table's {format_bytes(table_bytes)} for each "
            f"worker thread, but the smallest has {format_bytes(memory)}. Use larger workers, "
            "max_train_rows=N, or a model with partial_fit."
        )


def create_vector_node(session: Session, values: Any, argument: str) -> Node:
    """Return a node for a vector or a few columns. A Dask collection is gathered on a worker."""
    if not is_dask(values):
        return session.create_data_node(values)
    from daskeval.evaluation.context.scanning import gather_collection

    cluster = session.require_cluster()
    cluster.enable_partition_scans()
    future = cluster.client.call(gather_collection, values, argument, cluster.client)
    return session.create_remote_data_node(future)


def open_targets(session: Session, roles: Mapping[Role, Any], is_partitioned: bool) -> LazyDataset:
    """Return a data set without features."""
    vectors = [create_vector_node(session, values, str(role)) for role, values in roles.items()]
    targets = session.persist(CallNode(_encode_vectors, tuple(roles), vectors))
    statistics = session.compute(CallNode(compute_target_statistics, targets))
    y, row_count, index = roles["y"], statistics.row_count, None
    if is_partitioned:
        check_vector_memory(session, row_count, BYTES_PER_ROW + statistics.extra_bytes_per_row)
    else:
        index = y.index if isinstance(y, pd.Series) else pd.RangeIndex(row_count)
    return LazyDataset(targets, targets, statistics, (), 0, index)


def _encode_vectors(roles: tuple[Role, ...], vectors: list[Any]) -> Targets:
    by_role = {role: as_vector(values, role) for role, values in zip(roles, vectors, strict=True)}
    return encode_targets(by_role, len(by_role["y"]))
