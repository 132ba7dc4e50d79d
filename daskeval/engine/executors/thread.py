"""Runs batches in a thread of the client's process, one at a time.

The calling thread stays free to show progress, handle Ctrl-C and start a cluster.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from daskeval.engine.cluster import local
from daskeval.engine.executors.protocol import FinishedBatch, PendingBatch, ValueStore, WorkQueue
from daskeval.engine.graph.fusion import WorkItem, get_outputs
from daskeval.engine.worker.batch import CACHE_KEY, TaskConfig, evaluate_requests


class ThreadExecutor:
    thread_count = 1

    def __init__(self, store: ValueStore, config: TaskConfig) -> None:
        self._store, self.config = store, config
        self.pending: set[PendingBatch] = set()
        # Each (batch, return value or exception). A ClusterExecutor adds its futures' keys, so
        # that one blocking call waits for both executors.
        self.completions: SimpleQueue[tuple[PendingBatch, Any] | str] = SimpleQueue()

    def has_pending(self) -> bool:
        return bool(self.pending)

    def check_health(self) -> None:
        pass

    def submit_ready(self, queue: WorkQueue) -> None:
        if not self.pending:
            items, config = queue.pop_batch(self.thread_count), self.config
            if local.get_running_client() and queue.count_waiting(items[0].cost_group):
                config = replace(config, shares_cores_with_workers=True)
            self._submit_items(items, config)

    def submit_isolated_item(self, item: WorkItem) -> None:
        self._submit_items([item], self.config)

    def _submit_items(self, items: list[WorkItem], config: TaskConfig) -> None:
        store = self._store
        inputs = {n.key: store.get_local_value(n) for item in items for n in item.dependencies}
        inputs[CACHE_KEY] = store.local[CACHE_KEY]
        self.start_batch(items, partial(evaluate_requests, config, get_outputs(items), inputs))

    def start_batch(self, items: list[WorkItem], function: Callable[[], Any]) -> None:
        """`function` returns the BatchResult and the persisted outputs by key."""
        batch, completions = PendingBatch(items), self.completions

        def run_batch() -> None:
            try:
                completions.put((batch, function()))
            except BaseException as error:
                completions.put((batch, error))

        self.pending.add(batch)
        threading.Thread(target=run_batch, name="daskeval-batch", daemon=True).start()

    def collect_finished(self, timeout: float) -> Iterator[FinishedBatch]:
        return self.store_results(self.wait_for_completions(timeout))

    def wait_for_completions(self, timeout: float) -> list[Any]:
        completions = []
        with suppress(Empty):
            completions.append(self.completions.get(timeout=timeout))
            while True:
                completions.append(self.completions.get_nowait())
        return completions

    def store_results(self, completions: list[Any]) -> Iterator[FinishedBatch]:
        for batch, outcome in (entry for entry in completions if isinstance(entry, tuple)):
            if isinstance(outcome, BaseException):
                raise outcome
            result, persisted_outputs = outcome
            self._store.local.update(persisted_outputs)
            self.pending.remove(batch)
            yield batch.items, result

    def cancel_pending(self) -> None:
        self.pending.clear()
