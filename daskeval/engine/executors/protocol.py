"""The interface between the batch scheduler and the executors."""

import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import Node
from daskeval.engine.worker.batch import CACHE_KEY, BatchResult
from daskeval.engine.worker.evaluator import PreparedInputCache


class WorkQueue(Protocol):
    """The part of `ReadyQueue` from which an executor takes batches."""

    batch_size: int | None
    last_batch_seconds: float

    def count_waiting(self, cost_group: Hashable = None) -> int: ...
    def has_scan_items(self) -> bool: ...
    def pop_scan_group(self, max_bytes: int, max_items: int) -> list[WorkItem]: ...
    def pop_batch(
        self, thread_count: int, skip_unmeasured: bool = False, skip_client_nodes: bool = False
    ) -> list[WorkItem]: ...


# A batch and its result, which is None if the worker process died.
type FinishedBatch = tuple[list[WorkItem], BatchResult | None]


class Executor(Protocol):
    """Runs the batches of one `BatchScheduler`, and puts their persisted outputs in the store."""

    @property
    def thread_count(self) -> int: ...

    def has_pending(self) -> bool: ...

    def check_health(self) -> None:
        """Raise `RunError` if the executor can no longer make progress."""

    def submit_ready(self, queue: WorkQueue) -> None:
        """Submit as many batches from `queue` as there is capacity for."""

    def submit_isolated_item(self, item: WorkItem) -> None:
        """Submit a batch of one item, to retry it after a worker's crash."""

    def collect_finished(self, timeout: float) -> Iterator[FinishedBatch]:
        """Yield the finished batches, after waiting up to `timeout` seconds for the first."""

    def cancel_pending(self) -> None:
        """Abandon the unfinished batches. The executor cannot be used afterwards."""


@dataclass(eq=False)
class PendingBatch:
    """A submitted batch. The other fields than `items` and `start_time` apply on a cluster."""

    items: list[WorkItem]
    worker: str | None = None
    # For a partition scan: the number of items in all the batches that share its reads.
    scan_group_size: int = 0
    result_future: Any = None
    outputs_future: Any = None
    start_time: float = field(default_factory=time.perf_counter)


class ValueStore:
    """Computed values by node key: in this process, as futures on the cluster, or both."""

    def __init__(self) -> None:
        self.local: dict[str, Any] = {CACHE_KEY: PreparedInputCache()}
        self.remote: dict[str, Any] = {}

    def get_local_value(self, node: Node) -> Any:
        return self.local.get(node.key, getattr(node, "value", None))

    def release_values(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.local.pop(key, None)
            self.remote.pop(key, None)
