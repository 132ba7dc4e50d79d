"""The state that all executors of a session share: computed values, and the cluster if any."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from daskeval.engine.cluster import local
from daskeval.engine.cluster.connection import secede_from_worker
from daskeval.engine.cluster.dask_internals import clear_message_logs
from daskeval.engine.cluster.monitored_client import MonitoredClient
from daskeval.engine.cluster.version_check import check_package_versions
from daskeval.engine.executors.delayed import WorkerMemory, create_task, identity, submit_tasks
from daskeval.engine.executors.partitioned import ScanGraphBuilder
from daskeval.engine.executors.protocol import ValueStore
from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import DataNode, Node, get_partitions
from daskeval.engine.serialization.transfer import serialize
from daskeval.engine.worker.batch import CACHE_KEY, PickledValues, TaskConfig, TaskOutput
from daskeval.errors import SerializationError

# The largest size that a task output may report, as a fraction of a thread's memory. It is just
# below Dask's spill threshold.
_MAX_REPORTED_MEMORY_FRACTION = 0.55


class ExecutionResources:
    def __init__(self, config: TaskConfig, log_message: Callable[[str], None]) -> None:
        self.config, self.log_message, self.store = config, log_message, ValueStore()
        self.cluster: ClusterState | None = None
        self.notes: list[str] = []
        self.has_left_cluster = self.has_user_client = False

    def attach_client(self, client: Any) -> ClusterState:
        monitored_client = MonitoredClient(client)
        secede_from_worker()
        self.cluster = ClusterState(monitored_client, self)
        return self.cluster

    def require_cluster(self) -> ClusterState:
        return self.cluster or self.attach_client(local.get_shared_client())

    def leave_cluster(self, error: SerializationError) -> None:
        """Continue in this process, or raise `error` if the work requires a cluster."""
        if self.cluster is None or self.cluster.has_collections or self.config.timeout:
            raise error
        self.cluster.release_futures()
        self.store.remote.clear()
        self.cluster, self.has_left_cluster = None, True
        message = f"Execution continued in one process. {error}"
        self.log_message(message)
        # The switch to the embedded cluster depends on timing, and a result's notes must not.
        if self.has_user_client:
            self.notes.append(message)


class ClusterState:
    """A session's client, and the values that the session has placed on its cluster."""

    def __init__(self, client: MonitoredClient, resources: ExecutionResources) -> None:
        self.client, self.store = client, resources.store
        self.log_message, self._notes = resources.log_message, resources.notes
        self.threads_by_worker: dict[str, int] = client.nthreads()
        self.config = replace(resources.config, on_worker=True)
        self.partition_futures: list[Any] = []
        self.has_collections = False

    def _check_packages(self, packages: set[str]) -> None:
        """Call it with the packages that workers will import, before they do."""
        args = self.client.unwrapped, packages, self.log_message
        self._notes += self.client.call(check_package_versions, *args)

    def enable_partition_scans(self) -> None:
        self._check_packages(set())
        self.has_collections = True
        max_bytes = int(_MAX_REPORTED_MEMORY_FRACTION * self.memory.bytes_per_thread)
        self.config = replace(self.config, max_reported_bytes=max_bytes)

    def enable_recomputation(self) -> None:
        self.config = self.scan_builder.config = replace(self.config, recompute_unpicklable=True)

    @cached_property
    def memory(self) -> WorkerMemory:
        return WorkerMemory.from_client(self.client)

    @cached_property
    def scan_builder(self) -> ScanGraphBuilder:
        return ScanGraphBuilder(self.client, self.config, self.memory)

    def upload_values(self, nodes: Iterable[Node]) -> None:
        """Send the values of those `nodes` that are not on the cluster yet."""
        tasks, packages = {}, set()
        for node in (*nodes, DataNode(CACHE_KEY, None)):
            if node.key in self.store.remote or node.key in tasks or get_partitions(node):
                continue
            values = {node.key: self.store.get_local_value(node)}
            if isinstance(node, DataNode) and not node.contains_code:
                tasks[node.key] = create_task("load-data", identity, (TaskOutput(values),))
            else:
                pickled_values = serialize(values)
                packages |= pickled_values.packages
                constants = (PickledValues(pickled_values.data),)
                tasks[node.key] = create_task("load-model", identity, constants)
        if tasks:
            self._check_packages(packages)
            futures = submit_tasks(self.client, [*tasks.values()])
            self.store.remote.update(zip(tasks, futures, strict=True))

    def get_input_futures(self, items: Sequence[WorkItem]) -> list[Any]:
        """Return the futures of the items' dependencies, uploading the missing ones."""
        nodes = {n.key: n for item in items for n in item.dependencies if not get_partitions(n)}
        self.upload_values(nodes.values())
        futures = [self.store.remote[key] for key in (CACHE_KEY, *nodes)]
        return list({future.key: future for future in futures}.values())

    def retry_failed_inputs(self) -> None:
        """Dask also marks inputs as failed when another task crashes their worker."""
        shards = self.scan_builder.get_shard_futures() if "scan_builder" in vars(self) else []
        futures = [*self.store.remote.values(), *shards, *self.partition_futures]
        if failed_futures := [future for future in futures if future.status == "error"]:
            self.client.retry(failed_futures)

    def release_futures(self) -> None:
        self.client.release_futures()
        clear_message_logs([self.client.scheduler_comm])
