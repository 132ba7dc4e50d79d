"""The first scan of a Dask collection. Sizes and dtypes go to the client; vectors do not."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate, batched, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd
from dask.core import flatten
from dask.utils import key_split

from daskeval.data import dataset
from daskeval.data.dataset import Dataset, Partitions
from daskeval.data.features import get_column_values, stack_rows
from daskeval.data.inputs import ColumnLayout, as_vector, is_column_name, is_dask, resolve_layout
from daskeval.data.labels import MAX_CLASSES
from daskeval.data.partitions import (
    PartitionReader,
    compute_fingerprint,
    extract_partition_graphs,
    load_partition,
)
from daskeval.data.targets import Role, Targets, compute_target_statistics, encode_targets
from daskeval.engine.cluster.dask_internals import are_co_aligned
from daskeval.engine.executors.delayed import create_task, identity, submit_tasks

_REORDERING_TASKS = ("shuffle", "p2p", "hash-join", "hashjoin", "broadcastjoin", "broadcast-join")
_MAX_PARTITIONS_PER_TASK, _TARGET_TASK_COUNT = 16, 64


class _PartitionMetadata(NamedTuple):
    row_count: int
    estimated_bytes: int
    fingerprint: bytes
    dtypes: dict[Any, Any]
    content_hash: str


class _ScanResult(NamedTuple):
    metadata: list[_PartitionMetadata]
    vectors: dict[Role, pd.Series]


class _PartitionFutures(NamedTuple):
    """Each future holds a `PartitionGraph` if `on_disk`, and otherwise the partition's rows."""

    futures: list[Any]
    on_disk: bool
    is_reordered: bool


def scan_collection(
    X: Any,
    roles: Mapping[Role, Any],
    features: Sequence[Hashable],
    name: str,
    client: Any,
    check_row_count: Callable[[int], None],
    compute_hash: Callable[[Any], str] | None,
) -> Dataset:
    X, roles = _assign_aligned_vectors(X, roles)
    layout = resolve_layout(dataset.get_table_columns(X), roles, features, name)
    partition_futures = _submit_partitions(X, client)
    separate = {role: vector for role, vector in roles.items() if not is_column_name(vector)}
    if partition_futures.is_reordered and separate:
        raise _create_pairing_error(next(iter(separate)))
    scans = [
        create_task("scan", _scan_partitions, (layout, compute_hash), batch)
        for batch in _batch_partitions(partition_futures, sum(client.nthreads().values()))
    ]
    selectors = [create_task("scan-survey", attrgetter("metadata"), (), [scan]) for scan in scans]
    futures = submit_tasks(client, selectors + scans)
    metadata = [entry for batch in client.gather(futures[: len(scans)]) for entry in batch]
    row_count = sum(entry.row_count for entry in metadata)
    check_row_count(row_count)
    vectors = [_create_vector_task(vector, role, client) for role, vector in separate.items()]
    inputs = [*vectors, *futures[len(scans) :]]
    targets = create_task("targets", _encode_scanned_targets, (list(separate), row_count), inputs)
    statistics = create_task("targets-facts", compute_target_statistics, (), [targets])
    targets, statistics = submit_tasks(client, [targets, statistics])
    nonempty_parts = [
        pair for pair in zip(partition_futures.futures, metadata, strict=True) if pair[1].row_count
    ]
    reader = PartitionReader(
        layout, _find_common_dtypes([entry.dtypes for _, entry in nonempty_parts])
    )
    offsets = accumulate((entry.row_count for _, entry in nonempty_parts), initial=0)
    hashes = "".join(entry.content_hash for _, entry in nonempty_parts)
    estimated_bytes = sum(entry.estimated_bytes for entry in metadata)
    partitions = Partitions(
        futures_and_readers=tuple(
            (future, reader.with_fingerprint(entry.fingerprint)) for future, entry in nonempty_parts
        ),
        row_ranges=tuple(range(*pair) for pair in pairwise(offsets)),
        estimated_bytes=estimated_bytes,
        on_disk=partition_futures.on_disk,
        content_hash=hashlib.sha256(hashes.encode()).hexdigest(),
    )
    return Dataset(
        partitions, targets, statistics.result(), layout.feature_names, estimated_bytes, None
    )


def _batch_partitions(
    partition_futures: _PartitionFutures, thread_count: int
) -> list[tuple[Any, ...]]:
    """Batch the reads of many files. A partition in worker memory is scanned on its worker."""
    # Eight tasks per thread balance the load, but with many threads their overhead dominates.
    task_count = min(8 * thread_count, max(thread_count, _TARGET_TASK_COUNT))
    batch_size = max(1, min(_MAX_PARTITIONS_PER_TASK, len(partition_futures.futures) // task_count))
    return list(
        batched(
            partition_futures.futures, batch_size if partition_futures.on_disk else 1, strict=False
        )
    )


def _assign_aligned_vectors(X: Any, roles: Mapping[Role, Any]) -> tuple[Any, dict[Role, Any]]:
    """Add co-aligned vectors to `X` as columns, so that they share one read and one row order."""
    roles = dict(roles)
    for index, (role, vector) in enumerate(roles.items()):
        is_dask_series = is_dask(vector) and hasattr(vector, "to_frame")
        if hasattr(X, "assign") and is_dask_series and are_co_aligned(X, vector):
            roles[role] = f"daskeval role {index}"
            X = X.assign(**{roles[role]: vector})
    return X, roles


def _create_pairing_error(role: Role) -> ValueError:
    return ValueError(
        f"{role} cannot be paired with the rows of X: the row order after a shuffle or merge is "
        "not deterministic. Keep both in one Dask DataFrame and pass the column name, or persist() "
        "the DataFrame before selecting them."
    )


def _submit_partitions(collection: Any, client: Any) -> _PartitionFutures:
    is_array = hasattr(collection, "chunks")
    if is_array and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    with client.as_current():
        delayed_partitions = collection.to_delayed()
    tasks = list(flatten(delayed_partitions.tolist())) if is_array else delayed_partitions
    graph = dict(tasks[0].dask)
    prefixes = {key_split(key).lower() for key in graph}
    is_reordered = any(word in prefix for prefix in prefixes for word in _REORDERING_TASKS)
    keys = [task.key for task in tasks]
    subgraphs = None if is_reordered else extract_partition_graphs(graph, keys)
    if subgraphs is not None:
        tasks = [create_task("partition", identity, (subgraph,)) for subgraph in subgraphs]
    return _PartitionFutures(submit_tasks(client, tasks), subgraphs is not None, is_reordered)


def _submit_ordered_partitions(collection: Any, role: Role, client: Any) -> list[Any]:
    partition_futures = _submit_partitions(collection, client)
    if partition_futures.is_reordered:
        raise _create_pairing_error(role)
    return partition_futures.futures


def _create_vector_task(vector: Any, role: Role, client: Any) -> Any:
    """Return a task that concatenates a vector passed separately from `X`."""
    if not is_dask(vector):
        return create_task("vector", identity, (_compact_vector(as_vector(vector, role), role),))
    futures = _submit_ordered_partitions(vector, role, client)
    chunks = [create_task("scan-vector", _read_vector, (role,), [future]) for future in futures]
    return create_task("vector", _concat_vectors, (), chunks)


def gather_collection(collection: Any, argument: str, client: Any) -> Any:
    """Return a future of the concatenated partitions of a collection with few columns."""
    futures = _submit_ordered_partitions(collection, argument, client)
    chunks = [create_task("scan-vector", load_partition, (), [future]) for future in futures]
    return submit_tasks(client, [create_task("vector", _stack_chunks, (), chunks)])[0]


def _stack_chunks(*chunks: Any) -> Any:
    return stack_rows(chunks)


def _read_vector(role: Role, partition: Any) -> pd.Series:
    return _compact_vector(as_vector(load_partition(partition), role), role)


def _compact_vector(values: pd.Series, role: Role) -> pd.Series:
    values = values.reset_index(drop=True)
    is_categorical = role == "y" and values.iloc[: 4 * MAX_CLASSES].nunique() <= MAX_CLASSES
    # A view would keep the whole partition in memory.
    return values.astype("category") if is_categorical else values.copy()


def _scan_partitions(
    layout: ColumnLayout, compute_hash: Callable[[Any], str] | None, *partitions: Any
) -> _ScanResult:
    metadata = []
    chunks: dict[Role, list[pd.Series]] = {role: [] for role in layout.role_indices}
    for table in map(load_partition, partitions):
        X = dataset.select_features(table, layout)
        dtypes = dict(X.dtypes) if isinstance(X, pd.DataFrame) else {}
        content_hash = compute_hash(X) if compute_hash else ""
        size, fingerprint = dataset.estimate_table_bytes(X), compute_fingerprint(table)
        metadata.append(_PartitionMetadata(X.shape[0], size, fingerprint, dtypes, content_hash))
        for role, index in layout.role_indices.items():
            chunks[role].append(_compact_vector(get_column_values(table, index), role))
    return _ScanResult(metadata, {role: _concat_vectors(*chunks[role]) for role in chunks})


def _concat_vectors(*chunks: pd.Series) -> pd.Series:
    nonempty_parts = [chunk for chunk in chunks if len(chunk)] or [chunks[0]]
    if all(isinstance(chunk.dtype, pd.CategoricalDtype) for chunk in nonempty_parts):
        categories = _merge_categories([chunk.dtype for chunk in nonempty_parts])
        nonempty_parts = [chunk.cat.set_categories(categories) for chunk in nonempty_parts]
    return pd.concat(nonempty_parts, ignore_index=True)


def _encode_scanned_targets(separate_roles: list[Role], row_count: int, *inputs: Any) -> Targets:
    """`inputs` has a vector for each of `separate_roles`, followed by the scan results."""
    scanned_vectors = [scan.vectors for scan in inputs[len(separate_roles) :]]
    vectors = {
        role: _concat_vectors(*(chunk[role] for chunk in scanned_vectors))
        for role in scanned_vectors[0]
    }
    return encode_targets(vectors | dict(zip(separate_roles, inputs, strict=False)), row_count)


def _merge_categories(dtypes: list[Any]) -> pd.Index:
    if all(dtype.categories.equals(dtypes[0].categories) for dtype in dtypes):
        return dtypes[0].categories
    union = pd.Index([value for dtype in dtypes for value in dtype.categories]).unique()
    return union if union.inferred_type.startswith("mixed") else union.sort_values()


def _find_common_dtypes(partition_dtypes: list[dict[Any, Any]]) -> dict[Any, Any]:
    common_dtypes = {}
    for name in partition_dtypes[0] if partition_dtypes else ():
        dtypes = [by_column[name] for by_column in partition_dtypes]
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
            common_dtypes[name] = pd.CategoricalDtype(_merge_categories(dtypes), dtypes[0].ordered)
        elif len(unique_values := set(dtypes)) > 1:
            common_dtypes[name] = pd.concat(
                [pd.Series(dtype=dtype) for dtype in unique_values]
            ).dtype
    return common_dtypes
