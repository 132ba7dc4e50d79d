"""Nodes: immutable descriptions of work. Equal descriptions have equal keys, and run once."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from daskeval.data.dataset import Partitions
from daskeval.data.features import Array, Features


class Node:
    """A node with a `task_name` is computed once; any other is recomputed by each dependent.

    Arguments are nodes, lists of nodes, or constants that their repr identifies.
    """

    key: str
    inputs: tuple[Node, ...] = ()
    task_name: str | None = None
    scans_partitions = False
    estimated_bytes = 0

    def _set_key_and_inputs(self, operation: object, args: tuple[Any, ...]) -> None:
        self.inputs = tuple(_iter_nodes(args))
        self.key = compute_key(operation, args)

    def __repr__(self) -> str:
        return self.key


def compute_key(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def _iter_nodes(args: Iterable[Any]) -> Iterator[Node]:
    for arg in args:
        if isinstance(arg, Node):
            yield arg
        elif isinstance(arg, list):
            yield from _iter_nodes(arg)


def collect_args(*values: Any) -> tuple[Any, ...]:
    return values


def _get_qualified_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


class DataNode(Node):
    """An input of the graph. `contains_code` marks a value that may reference user code."""

    def __init__(self, key: str, value: Any, contains_code: bool = False) -> None:
        self.key, self.value, self.contains_code = key, value, contains_code

    def __reduce__(self) -> tuple[Any, ...]:
        return DataNode, (self.key, None)


def get_partitions(table: Node) -> Partitions | None:
    value = getattr(table, "value", None)
    return value if isinstance(value, Partitions) else None


class CallNode(Node):
    """`function(*args)`. A failed input fails it, or becomes None if `accepts_failed_inputs`."""

    def __init__(
        self,
        function: Callable[..., Any],
        *args: Any,
        task_name: str | None = None,
        accepts_failed_inputs: bool = False,
    ) -> None:
        self.function, self.args, self.task_name = function, args, task_name
        self.accepts_failed_inputs = accepts_failed_inputs
        self._set_key_and_inputs(_get_qualified_name(function), args)


@dataclass(frozen=True)
class Aggregation:
    """The three functions that process a table partition by partition.

    `prepare(rows, *shared_args)` runs once for all nodes that differ only in `node_args`.
    `chunk(prepared, span, args_by_node)` returns one result for each of those nodes; `span` is the
    partition's range within the selected rows. `combine(results)` joins one node's results, which
    are in row order.
    """

    prepare: Callable[..., Any]
    chunk: Callable[[Any, range, list[tuple[Any, ...]]], list[Any]]
    combine: Callable[[list[Any]], Any]


@dataclass(frozen=True)
class AlignedArgument:
    """`values[order]`, with one entry per selected row. Each partition receives its slice."""

    values: Features
    order: Array


class MapReduceNode(Node):
    """An aggregation over `rows` (sorted indices; None for all rows) of `table`.

    `caches_prepared_input` keeps the result of `aggregation.prepare` for later batches.
    """

    def __init__(
        self,
        aggregation: Aggregation,
        table: Node,
        rows: Node | None,
        shared_args: tuple[Any, ...] = (),
        node_args: tuple[Any, ...] = (),
        *,
        has_aligned_args: bool = False,
        caches_prepared_input: bool = False,
        estimated_bytes: int = 0,
        task_name: str | None = None,
    ) -> None:
        self.aggregation, self.table, self.rows = aggregation, table, rows
        self.shared_args, self.node_args = shared_args, node_args
        # Whether each partition receives its own slice of some argument.
        self.has_partition_args = has_aligned_args or rows is not None
        self.caches_prepared_input = caches_prepared_input
        self.scans_partitions = get_partitions(table) is not None
        self.estimated_bytes, self.task_name = estimated_bytes, task_name
        operation = _get_qualified_name(aggregation.chunk)
        self.group_key = compute_key(operation, table, rows, shared_args)
        self._set_key_and_inputs(self.group_key, (table, rows, *shared_args, *node_args))


class AccumulateNode(Node):
    """A state that is updated with successive chunks of `table`, in a row order set by `seed`.

    `update_state(state, rows, row_indices, *args)` returns a new state without mutating `state`.
    """

    def __init__(
        self,
        update_state: Callable[..., Any],
        table: Node,
        seed: int,
        initial_state: Node,
        *args: Any,
        estimated_bytes: int = 0,
    ) -> None:
        self.update_state, self.table, self.seed = update_state, table, seed
        self.initial_state, self.args, self.estimated_bytes = initial_state, args, estimated_bytes
        self.scans_partitions = get_partitions(table) is not None
        operation = _get_qualified_name(update_state), seed
        self._set_key_and_inputs(operation, (table, initial_state, *args))


class ClientNode(Node):
    """`function(X, vectors, *args)` on the client, for an estimator that submits Dask tasks.

    X is a Dask collection of the selected rows. `vectors` evaluates to a tuple of arrays with one
    entry per selected row, which are passed as Dask arrays with the chunks of X.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        table: Node,
        rows: Node | None,
        vectors: Node,
        *args: Any,
        task_name: str,
    ) -> None:
        self.function, self.table, self.rows, self.vectors = function, table, rows, vectors
        self.args, self.task_name = args, task_name
        self._set_key_and_inputs(_get_qualified_name(function), (table, rows, vectors, *args))


def topological_sort(
    outputs: Iterable[Node], is_leaf: Callable[[Node], bool] = lambda node: False
) -> list[Node]:
    """Return `outputs` and their ancestors, inputs first. The inputs of a leaf are not visited."""
    visited: dict[str, Node] = {}

    def visit_node(node: Node) -> None:
        if node.inputs and not is_leaf(node):
            for input_node in node.inputs:
                if input_node.key not in visited:
                    visit_node(input_node)
        visited[node.key] = node

    for output in outputs:
        if output.key not in visited:
            visit_node(output)
    return list(visited.values())
