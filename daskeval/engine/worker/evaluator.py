"""Evaluates nodes in one process, and frees each value after its last use.

Unlike Dask's local scheduler, it treats a failure as a value, and batches the map-reduce nodes
that share their prepared input.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskeval.data.features import Array, Features, take_rows
from daskeval.data.randomness import draw_permutation
from daskeval.engine.graph.failure import Failure, call_capturing_errors, find_first_failure
from daskeval.engine.graph.nodes import (
    AccumulateNode,
    Aggregation,
    CallNode,
    MapReduceNode,
    Node,
    collect_args,
    topological_sort,
)
from daskeval.engine.serialization.transfer import Recomputable, call_recomputably, resolve_value

_MAX_BATCH_BYTES = 2**25
_MAX_CACHED_INPUTS = 2
_ACCUMULATE_CHUNK_ROWS = 2**17


@dataclass(frozen=True)
class ChunkResults:
    """A map-reduce node's result for each partition, not yet combined."""

    results: list[Any]


class PreparedInputCache:
    """A run's most recently prepared inputs in this process. It is empty after pickling."""

    def __init__(self) -> None:
        # Replaced and never mutated, since a worker's threads share it.
        self._entries: tuple[tuple[str, Any], ...] = ()

    def get_or_prepare(self, group_key: str, prepare: Callable[[], Any]) -> Any:
        for cached_key, prepared_input in self._entries:
            if cached_key == group_key:
                return prepared_input
        prepared_input = prepare()
        self._entries = ((group_key, prepared_input), *self._entries)[:_MAX_CACHED_INPUTS]
        return prepared_input

    def __reduce__(self) -> tuple[Any, ...]:
        return PreparedInputCache, ()


def compute_stream_ranks(row_count: int, seed: int) -> Array:
    """Return each row's index in the order in which accumulate nodes receive the rows."""
    return draw_permutation(row_count, seed, "stream")


def prepare_input(
    aggregation: Aggregation, X: Features, rows: Array | None, *shared_args: Any
) -> Any:
    return aggregation.prepare(take_rows(X, rows), *map(resolve_value, shared_args))


def compute_chunks(
    aggregation: Aggregation,
    prepared_input: Any,
    span: range,
    args_by_node: Sequence[tuple[Any, ...] | Failure],
) -> list[Any]:
    """Return a result or Failure for each node. If the joint call fails, each is retried alone."""
    if isinstance(prepared_input, Failure):
        return [prepared_input] * len(args_by_node)
    valid_args = [args for args in args_by_node if not isinstance(args, Failure)]
    results = valid_args and call_capturing_errors(
        aggregation.chunk, prepared_input, span, valid_args
    )
    if isinstance(results, Failure) and len(valid_args) > 1:
        results = [compute_chunks(aggregation, prepared_input, span, [a])[0] for a in valid_args]
    result_iterator = iter([results] if isinstance(results, Failure) else results)
    return [args if isinstance(args, Failure) else next(result_iterator) for args in args_by_node]


class Evaluator:
    def __init__(
        self,
        outputs: Sequence[Node],
        known_values: Mapping[str, Any],
        cache: PreparedInputCache,
        recompute_unpicklable: bool = False,
    ) -> None:
        self._recompute_unpicklable = recompute_unpicklable
        self._values, self._cache = dict(known_values), cache
        self._reference_counts = Counter(node.key for node in outputs)
        self._nodes_by_group: dict[str, deque[MapReduceNode]] = defaultdict(deque)
        self._batched_keys: set[str] = set()
        for node in topological_sort(outputs, lambda node: node.key in known_values):
            if node.key not in known_values:
                self._reference_counts.update(dependency.key for dependency in node.inputs)
                if isinstance(node, MapReduceNode):
                    self._nodes_by_group[node.group_key].append(node)

    def consume_value(self, node: Node) -> Any:
        """Return the node's value or Failure. Call it once for each reference to the node."""
        if node.key not in self._values:
            self._evaluate_node(node)
        value = self._values[node.key]
        if isinstance(value, ChunkResults):
            assert isinstance(node, MapReduceNode)
            value = self._values[node.key] = _combine_chunks(node.aggregation, value.results)
        self._reference_counts[node.key] -= 1
        if not self._reference_counts[node.key]:
            del self._values[node.key]
        return value

    def _resolve_args(
        self, args: Sequence[Any], accepts_failed_inputs: bool = False
    ) -> tuple[Any, ...] | Failure:
        failures: list[Failure] = []

        def resolve_arg(arg: Any) -> Any:
            if isinstance(arg, list):
                return [resolve_arg(item) for item in arg]
            value = self.consume_value(arg) if isinstance(arg, Node) else arg
            if isinstance(value, Failure):
                failures.append(value)
                return None
            return value

        values = tuple(map(resolve_arg, args))
        return failures[0] if failures and not accepts_failed_inputs else values

    def _evaluate_node(self, node: Node) -> None:
        if isinstance(node, MapReduceNode):
            return self._evaluate_group(node)
        function: Callable[..., Any]
        if isinstance(node, AccumulateNode):
            function = partial(_accumulate_in_memory, node)
            args = self._resolve_args((node.table, node.initial_state, *node.args))
        else:
            assert isinstance(node, CallNode), f"no value was provided for {type(node).__name__}"
            function = node.function
            args = self._resolve_args(node.args, node.accepts_failed_inputs)
            if self._recompute_unpicklable and _may_be_unpicklable(node, args):
                function = partial(call_recomputably, node.function)
        self._values[node.key] = (
            args if isinstance(args, Failure) else call_capturing_errors(function, *args)
        )

    def _evaluate_group(self, first: MapReduceNode) -> None:
        """Evaluate `first`, and as many other nodes of its group as fit in a batch."""
        batch, pending_nodes = [first], self._nodes_by_group[first.group_key]
        self._batched_keys.add(first.key)
        while pending_nodes and len(batch) * first.estimated_bytes < _MAX_BATCH_BYTES:
            if (node := pending_nodes.popleft()).key not in self._batched_keys:
                self._batched_keys.add(node.key)
                batch.append(node)
        for node in batch:  # The values are equal, but each node holds a reference to them.
            shared_args = self._resolve_args((node.table, node.rows, *node.shared_args))
        args_by_node = [self._resolve_args(node.node_args) for node in batch]
        results = [shared_args] * len(batch)
        if not isinstance(shared_args, Failure):
            X, rows = shared_args[:2]
            prepare = partial(call_capturing_errors, prepare_input, first.aggregation, *shared_args)
            if any(node.caches_prepared_input for node in batch):
                prepare = partial(self._cache.get_or_prepare, first.group_key, prepare)
            span = range(X.shape[0] if rows is None else len(rows))
            results = compute_chunks(first.aggregation, prepare(), span, args_by_node)
        for node, result in zip(batch, results, strict=True):
            self._values[node.key] = ChunkResults([result])


def _may_be_unpicklable(node: CallNode, args: tuple[Any, ...] | Failure) -> bool:
    # `collect_args` collects the arguments of another task, which resolves them itself.
    if isinstance(args, Failure) or node.function is collect_args:
        return False
    return node.task_name is not None or any(isinstance(arg, Recomputable) for arg in args)


def _combine_chunks(aggregation: Aggregation, results: list[Any]) -> Any:
    return find_first_failure(results) or call_capturing_errors(aggregation.combine, results)


def _accumulate_in_memory(node: AccumulateNode, X: Features, state: Any, *args: Any) -> Any:
    order = np.argsort(compute_stream_ranks(X.shape[0], node.seed))
    for start in range(0, len(order), _ACCUMULATE_CHUNK_ROWS):
        positions = order[start : start + _ACCUMULATE_CHUNK_ROWS]
        state = node.update_state(state, take_rows(X, positions), positions, *args)
    return state
