"""Selects the executor. Without a client, the Dask setting `daskeval.executor` decides.

"auto" starts in a thread, and switches to the embedded cluster if that is estimated to be faster.
"""

import time
from collections.abc import Sequence

import dask.config
from dask.system import cpu_count

from daskeval.engine.cluster import local
from daskeval.engine.executors.cluster import ClusterExecutor
from daskeval.engine.executors.protocol import Executor
from daskeval.engine.executors.resources import ExecutionResources
from daskeval.engine.executors.thread import ThreadExecutor
from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import DataNode
from daskeval.engine.scheduling.ready_queue import SLOW_ITEM_SECONDS, ReadyQueue
from daskeval.engine.worker.batch import estimate_bytes
from daskeval.errors import SerializationError

# The remaining work that justifies starting the cluster, and switching to a running one.
_MIN_SECONDS_TO_START, _MIN_SECONDS_TO_SWITCH = 4.0, 0.45
# The first batches include imports, so no decision is made until this much time has passed.
_COLD_DELAY_SECONDS, _WARM_DELAY_SECONDS = 0.6, 0.02
_UPLOAD_BYTES_PER_SECOND = 1e8


class ExecutorSelector:
    def __init__(self, resources: ExecutionResources, items: Sequence[WorkItem]) -> None:
        self._resources, self._start_time = resources, time.perf_counter()
        self._data_nodes = {
            n.key: n for item in items for n in item.dependencies if isinstance(n, DataNode)
        }.values()
        self._mode = dask.config.get("daskeval.executor", "auto")
        if self._mode not in ("auto", "thread", "cluster"):
            raise ValueError(
                f"daskeval.executor must be 'auto', 'thread' or 'cluster'; got {self._mode!r}."
            )
        self._has_one_core, self._is_cluster_starting = cpu_count() < 2, False
        self.reset_executor()

    def reset_executor(self) -> None:
        self._thread_executor = ThreadExecutor(self._resources.store, self._resources.config)
        self.executor: Executor = self._thread_executor

    def select_executor(self, queue: ReadyQueue) -> Executor:
        resources = self._resources
        if not resources.cluster and not resources.has_left_cluster:
            if self._mode == "cluster":
                resources.require_cluster()
            elif self._mode == "auto" and not self._has_one_core and queue.count_waiting():
                self._attach_cluster_if_faster(queue)
        if (cluster := resources.cluster) and self.executor is self._thread_executor:
            try:
                # All at once, so that the workers' packages are checked before any fit.
                cluster.upload_values(self._data_nodes)
            except SerializationError as error:  # No batch was submitted, so none is restarted.
                resources.leave_cluster(error)
            else:
                self.executor = ClusterExecutor(cluster, self._thread_executor)
        return self.executor

    def _attach_cluster_if_faster(self, queue: ReadyQueue) -> None:
        client, now = local.get_running_client(), time.perf_counter()
        if now - self._start_time < (_WARM_DELAY_SECONDS if client else _COLD_DELAY_SECONDS):
            return
        item_durations = [
            (now - batch.start_time) / len(batch.items)
            for batch in self._thread_executor.pending
            if now - batch.start_time >= SLOW_ITEM_SECONDS
        ]
        elapsed_seconds = max(item_durations, default=0.0)
        seconds = queue.estimate_remaining_seconds(elapsed_seconds, running_weight=0) or 0.0
        if client is None:
            if seconds > _MIN_SECONDS_TO_START and not self._is_cluster_starting:
                self._is_cluster_starting = True
                # If the cluster cannot start, the run continues in this process.
                local.start_in_background(shared=True)
        elif seconds > _MIN_SECONDS_TO_SWITCH:
            byte_count = estimate_bytes([node.value for node in self._data_nodes])
            if seconds > _MIN_SECONDS_TO_SWITCH + byte_count / _UPLOAD_BYTES_PER_SECOND:
                self._resources.attach_client(client)
