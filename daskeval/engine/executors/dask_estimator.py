"""Fits, on the client, an estimator that takes Dask collections and submits its own tasks."""

import concurrent.futures
import threading
import time
from itertools import pairwise
from typing import Any

import numpy as np
import sklearn

from daskeval.data.features import Array, Features, take_rows
from daskeval.data.partitions import PartitionReader
from daskeval.engine.cluster.connection import close_client, open_client
from daskeval.engine.cluster.monitored_client import (
    POLL_SECONDS,
    get_scheduler_timeout,
    start_thread,
    use_client,
)
from daskeval.engine.executors.delayed import create_task
from daskeval.engine.graph.failure import Failure, call_capturing_errors, raise_if_failure
from daskeval.engine.graph.nodes import ClientNode, get_partitions
from daskeval.engine.worker.batch import BatchResult, TaskConfig
from daskeval.engine.worker.task_context import task_context
from daskeval.engine.worker.timeout import create_timeout_error


def run_on_client(
    node: ClientNode,
    client: Any,
    config: TaskConfig,
    futures: dict[str, Any],
    args: list[Any],
    stop_event: threading.Event,
) -> tuple[BatchResult, dict[str, Any]]:
    """`futures` contains `node.rows` and `node.vectors` by key. `stop_event` abandons the fit."""
    # Closing a dedicated client cancels the fit's tasks, and makes its next submission raise.
    fit_client = open_client(client, get_scheduler_timeout())

    def fit_model() -> Any:
        with sklearn.config_context(**config.sklearn_config):
            return call_capturing_errors(_call_with_collections, node, fit_client, futures, args)

    try:
        # Entered here, since the thread of an abandoned fit may never restore shared state.
        with task_context(config.sklearn_config, False) as notes, use_client(fit_client):
            value = _wait_for_fit(start_thread(fit_model), config.timeout, stop_event)
    finally:
        close_client(fit_client)
    return BatchResult([None], [set(notes)], 1.0), {node.key: value}


def _wait_for_fit(
    fit: concurrent.futures.Future[Any], timeout: float | None, stop_event: threading.Event
) -> Any:
    deadline = time.monotonic() + (timeout or float("inf"))
    while not concurrent.futures.wait([fit], POLL_SECONDS).done and not stop_event.is_set():
        if time.monotonic() > deadline:
            return Failure.from_exception(create_timeout_error(timeout or 0))
    return fit.result() if fit.done() else None


def _call_with_collections(
    node: ClientNode, client: Any, futures: dict[str, Any], args: list[Any]
) -> Any:
    import dask.array as da
    import dask.dataframe as dd

    partitions = get_partitions(node.table)
    assert partitions is not None
    vectors, *rows = (
        create_task("select", _extract_value, (input_node.key,), [futures[input_node.key]])
        for input_node in filter(None, (node.vectors, node.rows))
    )
    edges = [0, *(span.stop for span in partitions.row_ranges)]
    first_partition, reader = partitions.futures_and_readers[0]
    layout = create_task("layout", _get_layout, (reader, edges), [first_partition, vectors, *rows])
    meta, dtypes, selected_edges = client.compute(layout).result()
    # For each partition that has selected rows: its range within them, and those rows.
    tables = {
        row_range: create_task("take-rows", _read_rows, (reader, span, row_range), [future, *rows])
        for (future, reader), span, bounds in zip(
            partitions.futures_and_readers,
            partitions.row_ranges,
            pairwise(selected_edges),
            strict=True,
        )
        if (row_range := range(*bounds))
    }

    def concatenate_chunks(chunks: list[Any], meta: Any) -> Any:
        shapes = [(len(row_range), *meta.shape[1:]) for row_range in tables]
        pairs = zip(chunks, shapes, strict=True)
        return da.concatenate([da.from_delayed(chunk, shape, meta=meta) for chunk, shape in pairs])

    def create_vector(index: int, dtype: Any) -> Any:
        chunks = [create_task("select", _slice_vector, (index, span), [vectors]) for span in tables]
        return concatenate_chunks(chunks, np.empty(0, dtype))

    X = (
        dd.from_delayed([*tables.values()], meta=meta, verify_meta=False)
        if hasattr(meta, "iloc")
        else concatenate_chunks([*tables.values()], meta)
    )
    arrays = [None if dtype is None else create_vector(i, dtype) for i, dtype in enumerate(dtypes)]
    # Solvers iterate over the rows many times, and an unpersisted DataFrame of delayed tasks loses
    # them when it is converted to an array.
    return node.function(client.persist(X), arrays, *args)


def _extract_value(key: str, task_output: Any) -> Any:
    return raise_if_failure(task_output.values[key])


def _get_layout(
    reader: PartitionReader,
    edges: list[int],
    partition: Any,
    vectors: Any,
    rows: Array | None = None,
) -> tuple[Features, list[Any], list[int]]:
    """Return an empty table, the vectors' dtypes, and the partition `edges` within `rows`."""
    dtypes = [None if vector is None else vector.dtype for vector in vectors]
    selected_edges = edges if rows is None else np.searchsorted(rows, edges).tolist()
    return take_rows(reader(partition), slice(0)).copy(), dtypes, selected_edges


def _read_rows(
    reader: PartitionReader,
    span: range,
    row_range: range,
    partition: Any,
    rows: Array | None = None,
) -> Features:
    indices = None if rows is None else rows[row_range.start : row_range.stop] - span.start
    return take_rows(reader(partition), indices)


def _slice_vector(index: int, span: range, vectors: Any) -> Array:
    return np.array(vectors[index][span.start : span.stop])
