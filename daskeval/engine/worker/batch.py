"""Task functions that evaluate a batch of work items, and their input and output containers."""

import asyncio
import dataclasses
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, SupportsIndex

from dask.sizeof import sizeof

from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.fusion import ItemOutputs
from daskeval.engine.serialization.transfer import deserialize, serialize
from daskeval.engine.worker.evaluator import Evaluator, PreparedInputCache
from daskeval.engine.worker.task_context import task_context
from daskeval.engine.worker.timeout import run_with_timeout
from daskeval.errors import SerializationError

# Keys of a task's values, beside those of the nodes.
CACHE_KEY, RESULT_KEY = "cache", "result"
# Per-row vectors report more bytes than they take, so that Dask spills idle ones early and the
# running task has memory for its temporaries.
_SIZE_INFLATION_FACTOR = 4


class TaskOutput:
    """Values by key, opaque to Dask. Their reported size is inflated up to `max_reported_bytes`."""

    def __init__(self, values: Any, max_reported_bytes: int = 0) -> None:
        self.values, self.max_reported_bytes = values, max_reported_bytes

    def __sizeof__(self) -> int:
        byte_count = estimate_bytes(self.values)
        try:
            asyncio.get_running_loop()  # In its event loop, a worker decides what to spill.
        except RuntimeError:
            # The task's thread tells the scheduler, which refuses inputs past a worker's memory.
            return byte_count
        return max(byte_count, min(_SIZE_INFLATION_FACTOR * byte_count, self.max_reported_bytes))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # From protocol 5, the memory of arrays is passed out of band, and is not copied.
        is_out_of_band = int(protocol) >= 5
        buffers: list[pickle.PickleBuffer] = []
        # Dask retries a failed transfer indefinitely, so the error is left to the receiving task.
        try:
            data = serialize(self.values, buffers.append if is_out_of_band else None).data
        except SerializationError as error:
            return _UnavailableOutput, (str(error),)
        stream = pickle.PickleBuffer(data) if is_out_of_band else data
        return _load_output, ([stream, *buffers], self.max_reported_bytes)


@dataclass(frozen=True)
class _UnavailableOutput:
    message: str

    @property
    def values(self) -> Any:
        raise SerializationError(self.message)


def _load_output(buffers: list[Any], max_reported_bytes: int) -> TaskOutput | _UnavailableOutput:
    try:
        return TaskOutput(deserialize(buffers[0], buffers[1:]), max_reported_bytes)
    except SerializationError as error:
        return _UnavailableOutput(str(error))


class PickledValues:
    """Values that may contain the user's code, as bytes that the scheduler never unpickles."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @cached_property
    def values(self) -> Any:
        return deserialize(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return PickledValues, (self.data,)

    def __sizeof__(self) -> int:
        return len(self.data)


def estimate_bytes(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(estimate_bytes, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(estimate_bytes, value))
    if isinstance(value, TaskOutput):
        return estimate_bytes(value.values)
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
        return estimate_bytes(vars(value))
    return int(sizeof(value)) if hasattr(value, "shape") else sys.getsizeof(value)


@dataclass(frozen=True)
class TaskConfig:
    """The settings that every task of a run receives."""

    sklearn_config: dict[str, Any]
    timeout: float | None
    on_worker: bool = False
    max_reported_bytes: int = 0
    # True for a batch in the client's process that may overlap with batches on local workers.
    shares_cores_with_workers: bool = False
    # Whether unpicklable results become `Recomputable`, at the cost of test-pickling each fit.
    recompute_unpicklable: bool = False


@dataclass(frozen=True)
class BatchResult:
    """What the client receives for each work item: its value or None, and its notes."""

    values: list[Any]
    notes: list[set[str]]
    seconds: float


class ItemResult(NamedTuple):
    value: Any
    notes: set[str]


def run_items[T](
    config: TaskConfig, function: Callable[[Sequence[T]], Iterable[Any]], items: Sequence[T]
) -> list[ItemResult]:
    """Run `function(items)`, which yields one value for each item, in the task context.

    With a timeout, a child process calls it for one item at a time, so that no item does another's
    work. The value of an item that exceeds the timeout or crashes the child is a Failure.
    """
    if config.timeout is None:
        return list(_run_groups(config, function, [items] if items else [], 0))
    args = (config, function, [[item] for item in items])
    return [
        ItemResult(Failure.from_exception(result), set())
        if isinstance(result, BaseException)
        else result
        for result in run_with_timeout(_run_groups, args, len(items), config.timeout)
    ]


def _run_groups(
    config: TaskConfig, function: Callable[..., Iterable[Any]], groups: list[Any], start: int
) -> Iterator[ItemResult]:
    for group in groups[start:]:
        with task_context(
            config.sklearn_config, config.on_worker, config.shares_cores_with_workers
        ) as notes:
            for value in function(group):
                yield ItemResult(value, set(notes))
                notes.clear()


def _evaluate_outputs(
    config: TaskConfig, known_values: dict[str, Any], requests: Sequence[ItemOutputs]
) -> Iterator[tuple[Any, list[Any]]]:
    nodes = [
        node
        for returned_node, persisted_nodes in requests
        for node in (returned_node, *persisted_nodes)
        if node
    ]
    cache = known_values.get(CACHE_KEY) or PreparedInputCache()
    evaluator = Evaluator(nodes, known_values, cache, config.recompute_unpicklable)
    for returned_node, persisted_nodes in requests:
        value = evaluator.consume_value(returned_node) if returned_node else None
        yield value, [evaluator.consume_value(node) for node in persisted_nodes]


def evaluate_requests(
    config: TaskConfig, requests: Sequence[ItemOutputs], known_values: dict[str, Any]
) -> tuple[BatchResult, dict[str, Any]]:
    """Return the result for the client, and the persisted values by key."""
    start_time = time.perf_counter()
    results = run_items(config, partial(_evaluate_outputs, config, known_values), requests)
    returned_values: list[Any] = []
    persisted_by_key: dict[str, Any] = {}
    for (_, persisted_nodes), (outputs, _) in zip(requests, results, strict=True):
        if isinstance(outputs, Failure):
            outputs = outputs, [outputs] * len(persisted_nodes)
        returned_value, persisted_values = outputs
        returned_values.append(returned_value)
        keys = (node.key for node in persisted_nodes)
        persisted_by_key.update(zip(keys, persisted_values, strict=True))
    notes = [result.notes for result in results]
    return BatchResult(returned_values, notes, time.perf_counter() - start_time), persisted_by_key


def merge_inputs(inputs: Sequence[Any]) -> dict[str, Any]:
    return {key: value for container in inputs for key, value in container.values.items()}


def run_batch(config: TaskConfig, pickled_requests: bytes, *inputs: Any) -> TaskOutput:
    known_values, requests = merge_inputs(inputs), pickle.loads(pickled_requests)
    result, persisted_values = evaluate_requests(config, requests, known_values)
    return TaskOutput({RESULT_KEY: result, **persisted_values}, config.max_reported_bytes)


def extract_batch_result(output: TaskOutput) -> TaskOutput:
    return TaskOutput({RESULT_KEY: output.values[RESULT_KEY]})


def wrap_value(key: str, value: Any) -> TaskOutput:
    return TaskOutput({key: value})
