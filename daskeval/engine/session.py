"""The engine's entry point: one `Session` computes the nodes and plans of one public call."""

import uuid
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self

import sklearn

from daskeval.engine.cancellation import is_job_cancelled
from daskeval.engine.checkpoint.keys import compute_salt
from daskeval.engine.checkpoint.store import Checkpoint
from daskeval.engine.cluster.connection import raise_if_scheduler_lost, resolve_client
from daskeval.engine.executors.delayed import create_task, identity, submit_tasks
from daskeval.engine.executors.protocol import ValueStore
from daskeval.engine.executors.resources import ClusterState, ExecutionResources
from daskeval.engine.graph.failure import raise_if_failure
from daskeval.engine.graph.fusion import ItemOutputs, WorkItem, fuse_nodes
from daskeval.engine.graph.nodes import CallNode, DataNode, Node, compute_key, topological_sort
from daskeval.engine.graph.plan import Plan, Replicate
from daskeval.engine.job import current_job
from daskeval.engine.monitoring.monitor import RunMonitor
from daskeval.engine.monitoring.progress import ProgressBar
from daskeval.engine.scheduling.replicate_log import ReplicateLog
from daskeval.engine.scheduling.scheduler import BatchScheduler
from daskeval.engine.serialization.hashing import compute_content_hash
from daskeval.engine.worker.batch import TaskConfig, evaluate_requests, wrap_value


class Session:
    def __init__(
        self,
        title: str,
        client: Any = None,
        batch_size: int | None = None,
        progress: bool | None = None,
        checkpoint: Any = None,
        timeout: float | None = None,
    ) -> None:
        self._title, self._batch_size, self._client_argument = title, batch_size, client
        self.checkpoint = None if checkpoint is None else Checkpoint(checkpoint)
        self._job = current_job.get()
        self.progress = self._job.progress if self._job else ProgressBar(title, progress)
        self._config = TaskConfig(sklearn.get_config(), timeout)
        self._resources = ExecutionResources(self._config, self.progress.log_message)
        self.notes = self._resources.notes
        self._exit_stack = ExitStack()
        self._persisted_nodes: dict[str, DataNode] = {}

    def __enter__(self) -> Self:
        with self._exit_stack as stack:
            stack.callback(self.progress.close)
            if (client := stack.enter_context(resolve_client(self._client_argument))) is not None:
                self._resources.has_user_client = True
                self._resources.attach_client(client)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        cluster, self._resources.cluster = self.cluster, None
        with self._exit_stack:
            # Released now, since a traceback or a job may keep a reference to the session.
            self._resources.store, self._persisted_nodes = ValueStore(), {}
            if cluster:
                cluster.release_futures()
                raise_if_scheduler_lost(cluster.client, error)

    @property
    def cluster(self) -> ClusterState | None:
        return self._resources.cluster

    def require_cluster(self) -> ClusterState:
        """Return the session's cluster, which is the embedded one if no client was given."""
        return self._resources.require_cluster()

    def create_key(self, hash_content: Callable[[], str]) -> str:
        """Return a random key, unless a checkpoint must recognize the value in another run."""
        return compute_key(hash_content()) if self.checkpoint else uuid.uuid4().hex

    def create_data_node(self, value: Any, contains_code: bool = False) -> DataNode:
        return DataNode(self.create_key(partial(compute_content_hash, value)), value, contains_code)

    def create_remote_data_node(self, future: Any) -> DataNode:
        client = self.require_cluster().client
        hash_task = create_task("hash", compute_content_hash, (), [future])
        key = self.create_key(lambda: str(client.gather(submit_tasks(client, [hash_task]))[0]))
        task = create_task("targets", wrap_value, (key,), [future])
        (self._resources.store.remote[key],) = submit_tasks(client, [task])
        return DataNode(key, None)

    def persist(self, node: Node) -> DataNode:
        """Compute `node` now, and keep its value where its inputs are."""
        if isinstance(node, DataNode):
            return node
        if node.key not in self._persisted_nodes:
            # A plan may contain `node` again, and a key must not name two types of node.
            alias = CallNode(identity, node)
            if _has_local_inputs(node):
                value = self.compute(node)
            else:
                value = self._schedule_node(CallNode(_discard_value, alias), [alias])
            data_node = DataNode(alias.key, value)
            if self.checkpoint and any(getattr(n, "contains_code", False) for n in node.inputs):
                # A splitter may read state that no key covers, so its splits are keyed by content.
                content_hash = self.compute(CallNode(compute_content_hash, data_node))
                data_node = self.persist(CallNode(_tag_value, data_node, content_hash))
            self._persisted_nodes[node.key] = data_node
        return self._persisted_nodes[node.key]

    def compute(self, node: Node, on_cluster: bool = False) -> Any:
        """Return the value of `node`, which must be small unless its inputs are in this process."""
        if on_cluster or not _has_local_inputs(node):
            return self._schedule_node(node, [])
        inputs = {n.key: n.value for n in topological_sort([node]) if isinstance(n, DataNode)}
        config = TaskConfig(self._config.sklearn_config, None)
        result, _ = evaluate_requests(config, [ItemOutputs(node, [])], inputs)
        return raise_if_failure(result.values[0])

    def _schedule_node(self, node: Node, persisted_outputs: list[Node]) -> Any:
        items = fuse_nodes([Replicate(node.task_name or "survey", None, (), node)])
        items[-1].persisted_outputs += persisted_outputs
        return raise_if_failure(self._compute_items(items, lambda: True)[node.key])

    def _compute_items(
        self, items: list[WorkItem], should_continue: Callable[[], bool]
    ) -> dict[str, Any]:
        values: dict[str, Any] = {}

        def record_value(item: WorkItem, value: Any, notes: set[str]) -> None:
            values[item.node.key] = value

        scheduler = BatchScheduler(self._resources, items, self._batch_size, record_value)
        scheduler.run_items(should_continue)
        return values

    def _create_items(
        self, replicates: list[Replicate], known_keys: Container[str] = ()
    ) -> list[WorkItem]:
        if (items := fuse_nodes(replicates, known_keys)) and self._config.timeout:
            self.require_cluster()
        return items

    def run[T](self, plans: Sequence[Plan], finish: Callable[[dict[str, Any]], T]) -> T:
        """Compute the plans' replicates, and pass the reducers' results by check to `finish`."""
        salt = compute_salt(self._config.sklearn_config) if self.checkpoint else ""
        log = ReplicateLog(plans, self.checkpoint, salt)
        if self._job:
            self._job.follow(lambda: finish(log.reduce_plans()))
        try:
            results = self._run_replicates(log, self._restore_checkpoint(log))
        except KeyboardInterrupt as interruption:
            with suppress(Exception):  # There is no partial result if every replicate failed.
                interruption.partial = finish(log.reduce_plans())  # type: ignore[attr-defined]
            raise
        return finish(results)

    def _restore_checkpoint(self, log: ReplicateLog) -> Container[str]:
        restored_values = log.restore_checkpoint(
            lambda probes: self._compute_items(self._create_items(probes), _should_continue)
        )
        self._resources.store.local.update(restored_values)
        self.notes += log.notes
        if restored_values:
            self.progress.log_message(
                f"Restored {len(restored_values):,} of {log.total_count:,} replicates from the "
                f"checkpoint."
            )
        return restored_values

    def _run_replicates(self, log: ReplicateLog, known_keys: Container[str]) -> dict[str, Any]:
        items = self._create_items(log.replicates, known_keys)
        scheduler = BatchScheduler(self._resources, items, self._batch_size, log.record_result)
        monitor = RunMonitor(self._title, self.progress, log, scheduler)

        def poll_run() -> bool:
            log.save_checkpoint()
            monitor.update_displays()
            if self._job and monitor.dashboard_link:
                self._job.dashboard_link = monitor.dashboard_link
            return _should_continue()

        status, results = "failed", {}
        try:
            try:
                scheduler.run_items(poll_run)
            except KeyboardInterrupt:
                status = "cancelled"
                raise
            finally:
                log.save_checkpoint(force=True)
            results = log.reduce_plans()
            if not all(isinstance(result, BaseException) for result in results.values()):
                status = "cancelled" if scheduler.queue.unfinished_count else "done"
            return results
        finally:
            monitor.close(status, results)


def _should_continue() -> bool:
    return not is_job_cancelled()


def _has_local_inputs(output: Node) -> bool:
    return not any(
        node.scans_partitions or (isinstance(node, DataNode) and node.value is None)
        for node in topological_sort([output])
    )


def _tag_value(value: Any, content_hash: str) -> Any:
    """Return `value`; `content_hash` only enters the node's key."""
    return value


def _discard_value(value: Any) -> None:
    """Its node fails if the input failed, without sending the input to the client."""
