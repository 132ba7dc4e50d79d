"""Selects the next work items, sizes their batches, and estimates the remaining time."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import ClientNode

# An item this slow gets its own task, since scheduling a task costs only a few milliseconds.
SLOW_ITEM_SECONDS = 0.1
_MIN_BATCH_SECONDS, _MAX_BATCH_SECONDS = 0.03, 1.0
_MAX_BATCH_GROWTH = 32
_MAX_PERSISTED_BYTES = 2**26

# Each (item.order, insertion index, item).
type _Heap = list[tuple[int, int, WorkItem]]


def _peek_item(heap: _Heap) -> WorkItem:
    return heap[0][-1]


@dataclass
class _CostGroup:
    waiting_count: int = 0
    running_count: int = 0
    item_seconds: float | None = None
    max_measured_size: int = 0
    batch_count: int = 0
    ready_items: _Heap = field(default_factory=list)

    @property
    def reliable_item_seconds(self) -> float:
        """0 after only one short batch, whose duration is mostly set-up."""
        seconds = self.item_seconds or 0.0
        is_reliable = self.batch_count > 1 or seconds * self.max_measured_size >= SLOW_ITEM_SECONDS
        return seconds if is_reliable else 0.0


class ReadyQueue:
    """Holds each item until the items that it depends on have finished."""

    def __init__(self, items: Sequence[WorkItem], batch_size: int | None) -> None:
        self.batch_size, self.unfinished_count = batch_size, len(items)
        self.last_batch_seconds = 0.5  # Initially Dask's default for an unknown task.
        self._groups: dict[Hashable, _CostGroup] = defaultdict(_CostGroup)
        self._scan_items: _Heap = []
        self._insertion_indices = count()
        output_keys = {node.key for item in items for node in item.persisted_outputs}
        self._dependents: dict[str, list[WorkItem]] = defaultdict(list)
        self._dependency_counts: Counter[WorkItem] = Counter()
        for item in items:
            self._groups[item.cost_group].waiting_count += 1
            for node in item.dependencies:
                if node.key in output_keys:
                    self._dependents[node.key].append(item)
                    self._dependency_counts[item] += 1
            if item not in self._dependency_counts:
                self._push_item(item)
        self._reference_counts = {key: len(value) for key, value in self._dependents.items()}

    def _push_item(self, item: WorkItem) -> None:
        heap = (
            self._scan_items if item.scans_partitions else self._groups[item.cost_group].ready_items
        )
        heapq.heappush(heap, (item.order, next(self._insertion_indices), item))

    def _pop_item(self, heap: _Heap) -> WorkItem:
        *_, item = heapq.heappop(heap)
        group = self._groups[item.cost_group]
        group.waiting_count -= 1
        group.running_count += 1
        return item

    def pop_batch(
        self, thread_count: int, skip_unmeasured: bool = False, skip_client_nodes: bool = False
    ) -> list[WorkItem]:
        """Return items of one cost group. `skip_unmeasured` skips groups in their first batch."""
        groups = [group for group in self._groups.values() if group.ready_items]
        if skip_client_nodes:
            groups = [
                g for g in groups if not isinstance(_peek_item(g.ready_items).node, ClientNode)
            ]
        if skip_unmeasured:
            groups = [g for g in groups if g.item_seconds is not None or not g.running_count]
        if not groups:
            return []
        # Running one item of each group first gives an early estimate of the total time.
        group = min(
            groups,
            key=lambda g: (g.item_seconds is not None or g.running_count > 0, g.ready_items[0]),
        )
        size = min(len(group.ready_items), self._compute_batch_size(group, thread_count))
        return [self._pop_item(group.ready_items) for _ in range(size)]

    def _compute_batch_size(self, group: _CostGroup, thread_count: int) -> int:
        item, item_seconds = _peek_item(group.ready_items), group.item_seconds
        if isinstance(item.node, ClientNode):
            return 1
        if self.batch_size is not None:
            return self.batch_size
        if item_seconds is None or item_seconds >= SLOW_ITEM_SECONDS:
            return 1
        # Batches shrink towards the end, so that the threads finish together.
        seconds = group.waiting_count * item_seconds / (2 * thread_count if thread_count > 1 else 1)
        seconds = min(max(seconds, _MIN_BATCH_SECONDS), _MAX_BATCH_SECONDS)
        max_size = group.max_measured_size * _MAX_BATCH_GROWTH
        if item.persisted_outputs:
            max_size = max(1, min(max_size, _MAX_PERSISTED_BYTES // (item.estimated_bytes + 1)))
        return min(math.ceil(seconds / max(item_seconds, 1e-6)), max_size)

    def has_scan_items(self) -> bool:
        return bool(self._scan_items)

    def pop_scan_group(self, max_bytes: int, max_items: int) -> list[WorkItem]:
        """Return items that scan the partitions together; at least one, whatever its size."""
        items: list[WorkItem] = []
        while self._scan_items and len(items) < max_items:
            max_bytes -= _peek_item(self._scan_items).estimated_bytes
            if items and max_bytes < 0:
                break
            items.append(self._pop_item(self._scan_items))
        return items

    def pop_cost_group(self, cost_group: Hashable) -> list[WorkItem]:
        """Return all the ready items of `cost_group`."""
        ready_items = self._groups[cost_group].ready_items
        ready_items += [entry for entry in self._scan_items if entry[-1].cost_group == cost_group]
        self._scan_items = sorted(e for e in self._scan_items if e[-1].cost_group != cost_group)
        heapq.heapify(ready_items)
        return [self._pop_item(ready_items) for _ in range(len(ready_items))]

    def record_duration(self, items: Sequence[WorkItem], batch_seconds: float) -> None:
        group, seconds = self._groups[items[0].cost_group], batch_seconds / len(items)
        # The first batches include imports and set-up, so a lower duration applies immediately.
        if group.item_seconds is not None:
            seconds = min(seconds, (group.item_seconds + seconds) / 2)
        group.item_seconds, self.last_batch_seconds = seconds, batch_seconds
        group.max_measured_size = max(group.max_measured_size, len(items))
        group.batch_count += 1

    def mark_finished(self, items: Iterable[WorkItem]) -> list[str]:
        """Return the keys of the persisted outputs that no unfinished item depends on."""
        unused_keys = []
        for item in items:
            self.unfinished_count -= 1
            self._groups[item.cost_group].running_count -= 1
            for node in item.persisted_outputs:
                for dependent in self._dependents.pop(node.key, ()):
                    self._dependency_counts[dependent] -= 1
                    if not self._dependency_counts[dependent]:
                        self._push_item(dependent)
            for node in item.dependencies:
                if node.key in self._reference_counts:
                    self._reference_counts[node.key] -= 1
                    unused_keys += [] if self._reference_counts[node.key] else [node.key]
        return unused_keys

    def get_item_seconds(self, cost_group: Hashable) -> float | None:
        return self._groups[cost_group].item_seconds if cost_group in self._groups else None

    def count_waiting(self, cost_group: Hashable = None) -> int:
        """Count the items that have not started, in `cost_group` or in all groups."""
        if cost_group is not None:
            return self._groups[cost_group].waiting_count
        return sum(group.waiting_count for group in self._groups.values())

    def estimate_remaining_seconds(
        self, elapsed_seconds: float = 0.0, running_weight: float = 0.5
    ) -> float | None:
        """Estimate the time on one thread. An unmeasured group gets the others' median duration.

        `elapsed_seconds` is how long a running item has taken so far, and `running_weight` is the
        fraction of each running item that counts as remaining.
        """
        groups = self._groups.values()
        durations = [
            max(group.reliable_item_seconds, elapsed_seconds if group.running_count else 0.0)
            for group in groups
        ]
        if not (known_durations := sorted(filter(None, durations))):
            return None
        median = known_durations[(len(known_durations) - 1) // 2]
        return sum(
            (seconds or median) * (group.waiting_count + running_weight * group.running_count)
            for group, seconds in zip(groups, durations, strict=True)
        )
