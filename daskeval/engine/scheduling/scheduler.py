"""The loop that submits batches to an executor and collects their results."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from daskeval.engine.executors.resources import ExecutionResources
from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import DataNode
from daskeval.engine.scheduling.crash_recovery import CrashRecovery
from daskeval.engine.scheduling.executor_selection import ExecutorSelector
from daskeval.engine.scheduling.ready_queue import ReadyQueue
from daskeval.engine.worker.batch import BatchResult
from daskeval.errors import JobCancelledError, SerializationError

_POLL_SECONDS = 0.02


class BatchScheduler:
    def __init__(
        self,
        resources: ExecutionResources,
        items: Sequence[WorkItem],
        batch_size: int | None,
        on_result: Callable[[WorkItem, Any, set[str]], None],
    ) -> None:
        """`on_result` receives an item, its value (None unless it is a replicate) and its notes."""
        self.resources, self._store = resources, resources.store
        self._items, self._on_result = items, on_result
        self._finished_items: set[WorkItem] = set()
        self._selector, self._recovery = ExecutorSelector(resources, items), CrashRecovery()
        self.queue = ReadyQueue(items, batch_size)

    def run_items(self, should_continue: Callable[[], bool]) -> None:
        """Run until all items finish or `should_continue`, which is polled, returns False."""
        try:
            while self.queue.unfinished_count and should_continue():
                try:
                    self._submit_and_collect()
                except SerializationError as error:
                    self._restart_items(error)
        except JobCancelledError:
            if should_continue():  # The caller cannot use partial results.
                raise
        finally:
            self._selector.executor.cancel_pending()

    def _submit_and_collect(self) -> None:
        executor = self._selector.select_executor(self.queue)
        executor.check_health()
        if not self._recovery.is_active():
            executor.submit_ready(self.queue)
        elif not executor.has_pending():
            executor.submit_isolated_item(self._recovery.isolate_next_item())
        for items, result in executor.collect_finished(_POLL_SECONDS):
            if result is None:
                self._record_crash(items)
            else:
                self._record_result(items, result)

    def _record_result(self, items: list[WorkItem], result: BatchResult) -> None:
        self.queue.record_duration(items, result.seconds)
        self._recovery.record_success(items)
        for item, value, notes in zip(items, result.values, result.notes, strict=True):
            self._on_result(item, value, notes)
        self._mark_finished(items)

    def _record_crash(self, items: list[WorkItem]) -> None:
        failures = self._recovery.record_crash(items, self.queue)
        for item, failure in failures.items():
            self._store.local.update({node.key: failure for node in item.persisted_outputs})
            self._on_result(item, failure, set())
        self._mark_finished(list(failures))

    def _mark_finished(self, items: list[WorkItem]) -> None:
        self._finished_items.update(items)
        self._store.release_values(self.queue.mark_finished(items))

    def _restart_items(self, error: SerializationError) -> None:
        """Retry on the cluster with refits in place of transfers, and then in this process."""
        self._selector.executor.cancel_pending()
        cluster = self.resources.cluster
        if cluster and not cluster.config.recompute_unpicklable:
            cluster.enable_recomputation()
        else:
            self.resources.leave_cluster(error)
        for item in self._items:
            self._store.release_values(node.key for node in item.persisted_outputs)
            self._store.release_values(
                n.key for n in item.dependencies if isinstance(n, DataNode) and n.value is not None
            )
        # Finished items run again if unfinished ones may depend on their outputs.
        items = [i for i in self._items if i.persisted_outputs or i not in self._finished_items]
        self.queue = ReadyQueue(items, self.queue.batch_size)
        self._selector.reset_executor()
        self._recovery.clear_retries()

    def estimate_remaining_seconds(self) -> float | None:
        seconds = self.queue.estimate_remaining_seconds()
        return seconds and seconds / self._selector.executor.thread_count

    def estimate_seconds(self, item_counts: Mapping[Hashable, int]) -> float | None:
        """Estimate the time on all threads for `item_counts`, which is by cost group."""
        seconds = sum(
            (self.queue.get_item_seconds(group) or 0) * count
            for group, count in item_counts.items()
        )
        return seconds / self._selector.executor.thread_count or None
