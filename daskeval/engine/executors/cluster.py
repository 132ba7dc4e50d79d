"""Runs batches as Dask tasks, and limits how many are queued on each worker."""

import heapq
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle

from daskeval.engine.cluster.connection import is_adaptive
from daskeval.engine.cluster.health import HealthMonitor
from daskeval.engine.executors.dask_estimator import run_on_client
from daskeval.engine.executors.delayed import create_task, submit_tasks
from daskeval.engine.executors.partitioned import MAX_ITEMS_PER_SCAN_GROUP, compute_scan_budget
from daskeval.engine.executors.protocol import FinishedBatch, PendingBatch, WorkQueue
from daskeval.engine.executors.resources import ClusterState
from daskeval.engine.executors.thread import ThreadExecutor
from daskeval.engine.graph.fusion import WorkItem, get_outputs
from daskeval.engine.graph.nodes import ClientNode, Node
from daskeval.engine.worker.batch import RESULT_KEY, BatchResult, extract_batch_result, run_batch
from daskeval.errors import LOST_SCHEDULER_MESSAGE, RunError, SerializationError

# An adaptive cluster requests enough threads to run its queued tasks in five seconds. Queuing
# four times that much work lets it grow by a factor of four at each step.
_ADAPTIVE_QUEUE_SECONDS = 20.0
_MIN_ADAPTIVE_DEPTH, _MAX_ADAPTIVE_DEPTH = 4, 200
_MAX_PENDING_BATCHES = 10_000


class ClusterExecutor:
    """`local_executor` runs ClientNodes, and finishes a batch that began before the switch."""

    def __init__(self, cluster: ClusterState, local_executor: ThreadExecutor) -> None:
        self._cluster, self._local_executor = cluster, local_executor
        self._health = HealthMonitor(cluster.client, cluster.log_message)
        self._pending: dict[str, PendingBatch] = {}  # By the key of `result_future`.
        self._stop_event = threading.Event()

    @property
    def thread_count(self) -> int:
        return max(1, sum(self._cluster.threads_by_worker.values()))

    def has_pending(self) -> bool:
        return bool(self._pending) or self._local_executor.has_pending()

    def check_health(self) -> None:
        cluster = self._cluster
        cluster.threads_by_worker = self._health.check_cluster(cluster.threads_by_worker)

    def submit_ready(self, queue: WorkQueue) -> None:
        batch_counts = Counter(batch.worker for batch in self._pending.values())
        self._submit_batches(self._assign_batches(queue, batch_counts))
        # The next scan group starts while the last batches of the previous one finish.
        scan_count = sum(batch.scan_group_size > 0 for batch in self._pending.values())
        if scan_count < (thread_count := self.thread_count) and queue.has_scan_items():
            max_bytes = compute_scan_budget(self._cluster.memory, thread_count)
            items = queue.pop_scan_group(max_bytes, max(MAX_ITEMS_PER_SCAN_GROUP, 2 * thread_count))
            self._submit_scan_group(items, queue.batch_size, batch_counts)

    def submit_isolated_item(self, item: WorkItem) -> None:
        self._cluster.retry_failed_inputs()
        if item.scans_partitions:
            self._submit_scan_group([item], 1, Counter())
        else:
            self._submit_batches([PendingBatch([item])])

    def _assign_batches(self, queue: WorkQueue, batch_counts: Counter[Any]) -> list[PendingBatch]:
        """Assign batches to the least loaded worker until all reach the queue depth."""
        batches, local_batches = [], self._local_executor.pending
        threads, thread_count = self._cluster.threads_by_worker or {"": 1}, self.thread_count
        is_adaptive_cluster = is_adaptive(self._cluster.client.cluster)
        has_client_fit = any(isinstance(b.items[0].node, ClientNode) for b in local_batches)
        if local_batches and not has_client_fit and len(threads) > 1:
            # A batch that began in this process still occupies one worker's core.
            threads = dict(list(threads.items())[1:])
        loads = sorted((batch_counts[worker] / count, worker) for worker, count in threads.items())
        while loads[0][0] < _compute_queue_depth(queue, thread_count, is_adaptive_cluster):
            load, worker = loads[0]
            items = queue.pop_batch(
                thread_count, load >= 1 and not is_adaptive_cluster, has_client_fit
            )
            if not items:
                break
            if isinstance(items[0].node, ClientNode):
                self._start_client_fit(items[0], items[0].node)
                has_client_fit = True
            else:
                batches.append(PendingBatch(items, worker))
                batch_counts[worker] += 1
                heapq.heapreplace(loads, (batch_counts[worker] / threads[worker], worker))
        return batches

    def _start_client_fit(self, item: WorkItem, node: ClientNode) -> None:
        cluster, store, config = self._cluster, self._cluster.store, self._local_executor.config
        cluster.get_input_futures([item])
        args = [store.get_local_value(a) if isinstance(a, Node) else a for a in node.args]
        client, futures = cluster.client.unwrapped, dict(store.remote)
        self._local_executor.start_batch(
            [item], partial(run_on_client, node, client, config, futures, args, self._stop_event)
        )

    def _submit_batches(self, batches: list[PendingBatch]) -> None:
        tasks = [
            create_task(
                batch.items[0].task_name,
                run_batch,
                (self._cluster.config, cloudpickle.dumps(get_outputs(batch.items))),
                self._cluster.get_input_futures(batch.items),
                worker=batch.worker,
            )
            for batch in batches
        ]
        self._start_tasks(batches, tasks)

    def _submit_scan_group(
        self, items: list[WorkItem], batch_size: int | None, batch_counts: Counter[Any]
    ) -> None:
        cluster = self._cluster
        slots = sorted(
            (batch_counts[worker] + index, worker)
            for worker, count in cluster.threads_by_worker.items()
            for index in range(count)
        )
        workers = [worker for _, worker in slots] or [""]
        tasks = cluster.scan_builder.build_graph(
            items, batch_size, workers, cluster.get_input_futures
        )
        batches = [PendingBatch(batch.items, batch.worker, len(items)) for batch in tasks]
        self._start_tasks(batches, list(tasks.values()))

    def _start_tasks(self, batches: list[PendingBatch], tasks: list[Any]) -> None:
        # Persisted outputs stay on the workers, so a separate task extracts the BatchResult.
        result_tasks = {
            batch: create_task("collect", extract_batch_result, (), [task], priority=1)
            for batch, task in zip(batches, tasks, strict=True)
            if any(item.persisted_outputs for item in batch.items)
        }
        futures = submit_tasks(self._cluster.client, [*tasks, *result_tasks.values()])
        result_futures = dict(zip(result_tasks, futures[len(tasks) :], strict=True))
        for batch, future in zip(batches, futures, strict=False):
            batch.outputs_future = future if batch in result_futures else None
            batch.result_future = result_futures.get(batch, future)
            self._track_batch(batch)

    def _track_batch(self, batch: PendingBatch) -> None:
        self._pending[batch.result_future.key] = batch
        completions = self._local_executor.completions
        batch.result_future.add_done_callback(lambda future: completions.put(future.key))

    def collect_finished(self, timeout: float) -> Iterator[FinishedBatch]:
        completions = self._local_executor.wait_for_completions(timeout)
        for finished_batch in self._local_executor.store_results(completions):
            self._health.record_progress()
            yield finished_batch
        batches = {k: self._pending[k] for k in completions if isinstance(k, str)}
        if not batches:
            return
        futures = {key: batch.result_future for key, batch in batches.items()}
        client = self._cluster.client
        outputs = client.gather(
            {key: future for key, future in futures.items() if future.status == "finished"},
            errors="skip",
        )
        for key, batch in batches.items():
            if output := outputs.get(key):
                yield batch.items, self._finish_batch(key, output.values[RESULT_KEY])
            elif futures[key].status == "error":
                _raise_unless_worker_died(key, client.call(futures[key].exception))
                self._cancel_batch(key)
                yield batch.items, None
            elif futures[key].status == "cancelled":
                raise RunError(LOST_SCHEDULER_MESSAGE)
            else:  # The worker died before the result was fetched, and Dask is recomputing it.
                self._track_batch(batch)

    def _finish_batch(self, key: str, result: BatchResult) -> BatchResult:
        batch = self._pending.pop(key)
        output_keys = [node.key for item in batch.items for node in item.persisted_outputs]
        self._cluster.store.remote.update(dict.fromkeys(output_keys, batch.outputs_future))
        batch.result_future = batch.outputs_future = None
        self._health.record_progress()
        if not batch.scan_group_size:
            return result
        # The batches of a scan group share tasks, so each is charged a fraction of the total.
        group_seconds = (time.perf_counter() - batch.start_time) * self.thread_count
        return replace(result, seconds=group_seconds * len(batch.items) / batch.scan_group_size)

    def _cancel_batch(self, key: str) -> None:
        batch = self._pending.pop(key)
        for future in filter(None, (batch.result_future, batch.outputs_future)):
            future.release()
        batch.result_future = batch.outputs_future = None

    def cancel_pending(self) -> None:
        self._stop_event.set()
        self._local_executor.cancel_pending()
        for key in list(self._pending):
            self._cancel_batch(key)


def _compute_queue_depth(queue: WorkQueue, thread_count: int, is_adaptive_cluster: bool) -> float:
    """Return how many tasks to keep on the cluster for each thread."""
    if is_adaptive_cluster:
        depth = _ADAPTIVE_QUEUE_SECONDS / max(queue.last_batch_seconds, 1e-3)
        max_depth = min(_MAX_ADAPTIVE_DEPTH, _MAX_PENDING_BATCHES / thread_count)
        return max(_MIN_ADAPTIVE_DEPTH, min(depth, max_depth))
    # A second task per thread hides the round trip; near the end it would unbalance the threads.
    return 2 if queue.count_waiting() > thread_count else 1


def _raise_unless_worker_died(key: str, error: BaseException) -> None:
    from distributed import KilledWorker

    if isinstance(error, SerializationError):
        raise error
    if not isinstance(error, KilledWorker):
        raise RunError(f"Task {key} failed: {type(error).__name__}: {error}") from error
