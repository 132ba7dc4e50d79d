"""Finds the item that crashed a worker, so that the other items of its batch are not lost.

Dask raises `KilledWorker` for every task on a worker that dies repeatedly. So each item of such a
batch is retried while nothing else runs, and fails only if its worker dies again.
"""

from collections import Counter, deque
from collections.abc import Hashable

from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.scheduling.ready_queue import ReadyQueue
from daskeval.errors import RunError

# A cost group with this many crashes and no success fails without further attempts.
_MAX_CRASH_COUNT = 3
_CAUSE = "the worker process crashed or ran out of memory"


class CrashRecovery:
    def __init__(self) -> None:
        self._crash_counts: Counter[Hashable] = Counter()
        self._successful_groups: set[Hashable] = set()
        self.clear_retries()

    def clear_retries(self) -> None:
        self._retry_queue: deque[WorkItem] = deque()
        self._isolated_item: WorkItem | None = None

    def is_active(self) -> bool:
        return bool(self._isolated_item or self._retry_queue)

    def isolate_next_item(self) -> WorkItem:
        self._isolated_item = self._retry_queue.popleft()
        return self._isolated_item

    def record_success(self, items: list[WorkItem]) -> None:
        self._isolated_item = None
        self._successful_groups.add(items[0].cost_group)

    def record_crash(self, items: list[WorkItem], queue: ReadyQueue) -> dict[WorkItem, Failure]:
        """Queue `items` for a retry or, if this was the retry, return the failed items."""
        item, self._isolated_item = self._isolated_item, None
        if item is None:
            self._retry_queue.extend(items)
            return {}
        failed_items, group = [item], item.cost_group
        self._crash_counts[group] += 1
        if self._crash_counts[group] >= _MAX_CRASH_COUNT and group not in self._successful_groups:
            failed_items += [retry for retry in self._retry_queue if retry.cost_group == group]
            self._retry_queue = deque(r for r in self._retry_queue if r.cost_group != group)
            failed_items += queue.pop_cost_group(group)
        failure = Failure(RunError(f"{item.task_name} failed: {_CAUSE}."), _CAUSE)
        return dict.fromkeys(failed_items, failure)
