"""Task functions of a partition scan and of the row shuffle, which run on workers.

`executors/partitioned.py` builds their graph.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskeval.data.features import Array, Features, stack_rows, take_rows
from daskeval.data.partitions import PartitionReader
from daskeval.engine.graph.failure import Failure, call_capturing_errors, find_first_failure
from daskeval.engine.graph.fusion import ItemOutputs
from daskeval.engine.graph.nodes import (
    AccumulateNode,
    Aggregation,
    AlignedArgument,
    CallNode,
    MapReduceNode,
    collect_args,
)
from daskeval.engine.worker.batch import (
    RESULT_KEY,
    TaskConfig,
    TaskOutput,
    evaluate_requests,
    merge_inputs,
    run_items,
)
from daskeval.engine.worker.evaluator import ChunkResults, compute_chunks, prepare_input

# Selectors of `prepare_scan`'s output, beside (table key, block index).
SHARED_ARGUMENTS, CARRIED_VALUES = "shared_arguments", "carried_values"
_NOTES_KEY = "notes"
# Consecutive partitions that one task reads in turn: the reader and the row range of each.
Block = list[tuple[PartitionReader, range]]


class _ScanArguments(NamedTuple):
    """A map-reduce node's arguments for all partitions, with None for each aligned one."""

    node: MapReduceNode
    shared_args: list[Any] | Failure
    node_args: list[Any]


class _PartitionArguments(NamedTuple):
    """A node's rows in one partition, their range among all its rows, and its aligned arguments."""

    rows: Array | None
    span: range
    aligned_args: dict[int, Features]


class _ChunkRequest(NamedTuple):
    """The nodes that share their prepared input, on one partition."""

    keys: list[str]
    aggregation: Aggregation
    rows: Array | None
    span: range
    shared_args: list[Any]
    args_by_node: list[tuple[Any, ...]]


def _merge_scan_inputs(inputs: Sequence[Any]) -> tuple[dict[str, Any], set[str]]:
    """Return the values by key, with each node's chunk results concatenated, and the notes."""
    chunk_results: dict[str, ChunkResults] = defaultdict(lambda: ChunkResults([]))
    notes: set[str] = set()
    for container in inputs:
        notes |= container.values.get(_NOTES_KEY, set())
        for key, value in container.values.items():
            if isinstance(value, ChunkResults):
                chunk_results[key].results.extend(value.results)
    return merge_inputs(inputs) | dict(chunk_results), notes


def _create_args_node(node: MapReduceNode | AccumulateNode) -> CallNode:
    if isinstance(node, MapReduceNode):
        return CallNode(collect_args, node.rows, list(node.shared_args), list(node.node_args))
    return CallNode(collect_args, node.initial_state, list(node.args))


def prepare_scan(config: TaskConfig, pickled_request: bytes, *inputs: Any) -> TaskOutput:
    """Compute a scan batch's arguments for its next scan, and the values that later scans need."""
    scan_nodes, carried_nodes, spans_by_table = pickle.loads(pickled_request)
    known_values, notes = _merge_scan_inputs(inputs)
    requests = [ItemOutputs(None, [node]) for node in carried_nodes]
    requests += [ItemOutputs(_create_args_node(node), []) for node in scan_nodes]
    result, carried_values = evaluate_requests(config, requests, known_values)
    outputs: dict[Any, Any] = defaultdict(dict)
    outputs[CARRIED_VALUES] = carried_values | {_NOTES_KEY: notes.union(*result.notes)}
    for node in scan_nodes:
        args = result.values.pop(len(carried_nodes))  # Frees the unsliced arguments early.
        if isinstance(node, AccumulateNode):
            outputs[SHARED_ARGUMENTS][node.key] = args
        elif isinstance(args, Failure):
            outputs[SHARED_ARGUMENTS][node.key] = _ScanArguments(node, args, [])
        else:
            rows, shared_args, node_args = args
            other_args = [None if isinstance(arg, AlignedArgument) else arg for arg in node_args]
            outputs[SHARED_ARGUMENTS][node.key] = _ScanArguments(node, shared_args, other_args)
            for block_index, spans in enumerate(spans_by_table[node.table.key]):
                slices = [_slice_arguments(rows, node_args, span) for span in spans]
                outputs[node.table.key, block_index][node.key] = slices
    return TaskOutput(dict(outputs), config.max_reported_bytes)


def _slice_arguments(
    rows: Array | None, node_args: list[Any], partition: range
) -> _PartitionArguments:
    span, local_rows = partition, None
    if rows is not None:
        bounds = np.array([partition.start, partition.stop], rows.dtype)
        span = range(*np.searchsorted(rows, bounds))
        local_rows = rows[span.start : span.stop] - partition.start
    aligned_args = {
        index: _drop_index(take_rows(arg.values, arg.order[span.start : span.stop]))
        for index, arg in enumerate(node_args)
        if isinstance(arg, AlignedArgument)
    }
    return _PartitionArguments(local_rows, span, aligned_args)


def _drop_index(X: Features) -> Features:
    return X.reset_index(drop=True) if hasattr(X, "iloc") else X


def select_output(max_reported_bytes: int, selector: Any, source: TaskOutput) -> TaskOutput:
    return TaskOutput(source.values.get(selector, {}), max_reported_bytes)


def scan_block(
    config: TaskConfig, block: Block, keys_by_batch: list[list[str]], *inputs: Any
) -> TaskOutput:
    """Read each partition once, and compute on it the map-reduce nodes of every scan batch.

    `inputs` are the stored partitions, each batch's shared arguments, then the sliced arguments.
    """
    slices_start = len(block) + len(keys_by_batch)
    arguments = merge_inputs(inputs[len(block) : slices_start])
    slices_by_key = merge_inputs(inputs[slices_start:])
    groups, results = defaultdict(list), defaultdict(list)
    notes: dict[str, set[str]] = defaultdict(set)
    for key in dict.fromkeys(key for keys in keys_by_batch for key in keys):
        if isinstance(arguments[key].shared_args, Failure):
            results[key].append(arguments[key].shared_args)
        else:
            groups[arguments[key].node.group_key if config.timeout is None else key].append(key)
    for index, (reader, partition) in enumerate(block):
        slices = dict.fromkeys(arguments, _PartitionArguments(None, partition, {}))
        slices |= {key: by_partition[index] for key, by_partition in slices_by_key.items()}
        requests = [
            _create_chunk_request(keys, arguments, slices)
            for keys in groups.values()
            if slices[keys[0]].span
        ]
        compute = partial(_compute_requests, reader(inputs[index]) if requests else None)
        for request, item in zip(requests, run_items(config, compute, requests), strict=True):
            values = [item.value] if isinstance(item.value, Failure) else item.value
            for key, value in zip(request.keys, values, strict=True):
                results[key].append(value)
                notes[key] |= item.notes
    outputs = {
        batch_index: {key: ChunkResults(results[key]) for key in keys}
        | {_NOTES_KEY: set().union(*(notes[key] for key in keys))}
        for batch_index, keys in enumerate(keys_by_batch)
    }
    return TaskOutput(outputs, config.max_reported_bytes)


def _create_chunk_request(
    keys: list[str], arguments: dict[str, Any], slices: dict[str, _PartitionArguments]
) -> _ChunkRequest:
    (node, shared_args, _), (rows, span, _) = arguments[keys[0]], slices[keys[0]]
    args_by_node = [
        tuple(slices[key].aligned_args.get(i, a) for i, a in enumerate(arguments[key].node_args))
        for key in keys
    ]
    return _ChunkRequest(keys, node.aggregation, rows, span, shared_args, args_by_node)


def _compute_requests(X: Features, requests: Sequence[_ChunkRequest]) -> Iterator[list[Any]]:
    for _, aggregation, rows, span, shared_args, args_by_node in requests:
        prepared_input = call_capturing_errors(prepare_input, aggregation, X, rows, *shared_args)
        yield compute_chunks(aggregation, prepared_input, span, args_by_node)


def split_into_shards(
    block: Block, rows_per_shard: int, ranks: Array, *stored_partitions: Any
) -> TaskOutput:
    """Split a block's rows among the shards, each a contiguous range of the seeded order."""
    X = stack_rows(
        [reader(part) for (reader, _), part in zip(block, stored_partitions, strict=True)]
    )
    first_row = block[0][1].start
    block_ranks = ranks[first_row : block[-1][1].stop]
    order = np.argsort(block_ranks).astype(np.int32)
    shard_starts = np.arange(rows_per_shard, len(ranks), rows_per_shard)
    rows_by_shard = np.split(order, np.searchsorted(block_ranks[order], shard_starts))
    splits = [(take_rows(X, rows), rows + first_row, block_ranks[rows]) for rows in rows_by_shard]
    # Its size is not inflated, so that it stays in memory until its parts are selected.
    return TaskOutput(dict(enumerate(splits)))


def concat_shard(max_reported_bytes: int, *splits: TaskOutput) -> TaskOutput:
    """Return one shard's rows in the seeded order, and their positions in the table."""
    tables, positions, ranks = zip(*(split.values for split in splits), strict=True)
    order = np.argsort(np.concatenate(ranks))
    shard = take_rows(stack_rows(tables), order), np.concatenate(positions)[order]
    return TaskOutput(shard, max_reported_bytes)


def accumulate_shard(
    config: TaskConfig,
    pickled_functions: bytes,
    arguments: TaskOutput,
    shard: TaskOutput,
    previous: TaskOutput | None = None,
) -> TaskOutput:
    """Update the states of a scan batch's accumulate nodes with one shard."""
    update_functions = pickle.loads(pickled_functions)
    updates: list[tuple[Any, ...]] = []
    for key, update_state in update_functions.items():
        prepared_input = arguments.values[key]
        initial_state, args = (
            (prepared_input, []) if isinstance(prepared_input, Failure) else prepared_input
        )
        updates.append((update_state, previous.values[key] if previous else initial_state, args))
    results = run_items(config, partial(_apply_updates, shard.values), updates)
    states = {key: result.value for key, result in zip(update_functions, results, strict=True)}
    notes = set(previous.values[_NOTES_KEY] if previous else ())
    return TaskOutput(states | {_NOTES_KEY: notes.union(*(result.notes for result in results))})


def _apply_updates(shard: tuple[Any, ...], updates: Sequence[Any]) -> Iterator[Any]:
    for function, state, args in updates:
        yield find_first_failure([state]) or call_capturing_errors(function, state, *shard, *args)


def finish_scan_batch(config: TaskConfig, pickled_requests: bytes, *inputs: Any) -> TaskOutput:
    """Like `run_batch`, on the results of the batch's scans."""
    known_values, scan_notes = _merge_scan_inputs(inputs)
    requests = pickle.loads(pickled_requests)
    result, persisted_values = evaluate_requests(config, requests, known_values)
    result = replace(result, notes=[notes | scan_notes for notes in result.notes])
    return TaskOutput({RESULT_KEY: result, **persisted_values}, config.max_reported_bytes)
