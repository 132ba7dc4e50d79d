"""Builds the Dask graph of a scan group: work items that share each read of a partition.

A scan group is split into batches whose per-row vectors fit on one worker. In each scan, one task
per batch prepares its arguments, one task per block of partitions computes the chunks of all
batches, and each batch then receives its chunk results.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched, cycle
from typing import Any, NamedTuple

import cloudpickle

from daskeval.data.dataset import Partitions
from daskeval.engine.executors.delayed import WorkerMemory, create_task, submit_tasks
from daskeval.engine.graph.fusion import WorkItem, get_outputs
from daskeval.engine.graph.nodes import (
    AccumulateNode,
    DataNode,
    MapReduceNode,
    Node,
    get_partitions,
    topological_sort,
)
from daskeval.engine.worker import partition_tasks
from daskeval.engine.worker.batch import TaskConfig
from daskeval.engine.worker.evaluator import compute_stream_ranks

MAX_ITEMS_PER_SCAN_GROUP = 256
# The fractions of a thread's memory that one batch, one block's results and one shard may use.
_BATCH_FRACTION, _BLOCK_FRACTION, _SHARD_FRACTION = 1 / 6, 1 / 12, 1 / 16
_MAX_RESIDENT_BYTES_PER_BLOCK = 2**24
_MAX_PARTITIONS_PER_BLOCK = 64


class _Block(NamedTuple):
    """Consecutive partitions that one task reads."""

    partitions: partition_tasks.Block
    futures: list[Any]
    worker: str | None


def compute_scan_budget(memory: WorkerMemory, thread_count: int) -> int:
    """Return a scan group's maximum bytes. If workers spill, most of those are on disk."""
    return int(memory.bytes_per_thread * thread_count * (1 if memory.spills_to_disk else 0.15))


@dataclass(eq=False)
class ScanBatch:
    items: list[WorkItem]
    worker: str
    input_futures: list[Any]
    # The nodes of each scan, and the number of scans after which each node's value is available.
    scans: list[list[Node]] = field(default_factory=list)
    levels: dict[str, int] = field(default_factory=dict)
    # The tasks that hold the results of the latest scan.
    input_tasks: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        input_keys = {node.key for item in self.items for node in item.dependencies}
        for node in topological_sort(self.outputs, lambda node: node.key in input_keys):
            if node.key in input_keys or isinstance(node, DataNode):
                continue
            level = max((self.levels.get(parent.key, 0) for parent in node.inputs), default=0)
            self.levels[node.key] = level + node.scans_partitions
            if node.scans_partitions:
                self.scans += [[] for _ in range(level + 1 - len(self.scans))]
                self.scans[level].append(node)

    @property
    def task_name(self) -> str:
        return self.items[0].task_name

    @property
    def outputs(self) -> list[Node]:
        return [node for item in self.items for node in (item.node, *item.persisted_outputs)]

    def find_carried_nodes(self, level: int) -> list[Node]:
        """Return the expensive nodes that are available before scan `level` and used after it."""

        def is_available(node: Node) -> bool:
            is_expensive = bool(node.scans_partitions or node.task_name)
            return is_expensive and self.levels.get(node.key, level + 1) <= level

        def is_leaf(node: Node) -> bool:
            is_scanned = node.scans_partitions and self.levels.get(node.key) == level + 1
            return node.key not in self.levels or is_scanned or is_available(node)

        return list(filter(is_available, topological_sort(self.outputs, is_leaf)))


class ScanGraphBuilder:
    def __init__(self, client: Any, config: TaskConfig, memory: WorkerMemory) -> None:
        self._client, self.config, self._thread_bytes = client, config, memory.bytes_per_thread
        self._shards: dict[tuple[str, int], list[Any]] = {}

    def get_shard_futures(self) -> list[Any]:
        return [shard for shards in self._shards.values() for shard in shards]

    def build_graph(
        self,
        items: Sequence[WorkItem],
        batch_size: int | None,
        workers: list[str],
        get_input_futures: Callable[[Sequence[WorkItem]], list[Any]],
    ) -> dict[ScanBatch, Any]:
        """Return the final task of each batch. `workers` has one entry per thread."""
        item_lists = self._split_items(items, batch_size, len(workers))
        batches = [
            ScanBatch(batch_items, worker, get_input_futures(batch_items))
            for batch_items, worker in zip(item_lists, cycle(workers))
        ]
        for level in range(max(len(batch.scans) for batch in batches)):
            self._add_scan([batch for batch in batches if level < len(batch.scans)], level, workers)
        return {
            batch: self._create_batch_task(
                batch, batch.task_name, partition_tasks.finish_scan_batch, get_outputs(batch.items)
            )
            for batch in batches
        }

    def _split_items(
        self, items: Sequence[WorkItem], batch_size: int | None, thread_count: int
    ) -> list[list[WorkItem]]:
        cost_groups = defaultdict(list)
        for item in items:
            cost_groups[item.cost_group].append(item)
        item_lists: list[list[WorkItem]] = []
        for group in cost_groups.values():
            max_size = int(_BATCH_FRACTION * self._thread_bytes / (group[0].estimated_bytes + 1))
            size = min(max(1, max_size), batch_size or math.ceil(len(group) / thread_count))
            item_lists += map(list, batched(group, size, strict=False))
        return item_lists

    def _create_batch_task(
        self, batch: ScanBatch, name: str, function: Callable[..., Any], request: Any
    ) -> Any:
        constants = (self.config, cloudpickle.dumps(request))
        inputs = [*batch.input_futures, *batch.input_tasks]
        return create_task(name, function, constants, inputs, worker=batch.worker)

    def _select_output(self, selector: Any, source: Any) -> Any:
        # High priority, so that `source` is split while it is still in memory. Each source has its
        # own priority: two that were split alternately would spill each other at every task.
        priority = 1 + zlib.crc32(source.key.encode())
        constants = (self.config.max_reported_bytes, selector)
        function = partition_tasks.select_output
        return create_task("select", function, constants, [source], priority=priority)

    def _add_scan(self, batches: list[ScanBatch], level: int, workers: list[str]) -> None:
        nodes_by_table: dict[Node, dict[ScanBatch, list[MapReduceNode]]] = defaultdict(dict)
        table_bytes: dict[Node, int] = defaultdict(int)
        for batch in batches:
            for node in batch.scans[level]:
                if isinstance(node, MapReduceNode):
                    nodes_by_table[node.table].setdefault(batch, []).append(node)
                    table_bytes[node.table] += node.estimated_bytes
        blocks = {
            table: self._split_table(table, byte_count, _BLOCK_FRACTION, workers)
            for table, byte_count in table_bytes.items()
        }
        spans = {
            table.key: [[span for _, span in block.partitions] for block in table_blocks]
            for table, table_blocks in blocks.items()
        }
        prepared_tasks, shared_args = {}, {}
        for batch in batches:
            request = (batch.scans[level], batch.find_carried_nodes(level), spans)
            prepared_tasks[batch] = task = self._create_batch_task(
                batch, f"prepare-{batch.task_name}", partition_tasks.prepare_scan, request
            )
            shared_args[batch] = self._select_output(partition_tasks.SHARED_ARGUMENTS, task)
            batch.input_tasks = [self._select_output(partition_tasks.CARRIED_VALUES, task)]
            self._add_accumulations(batch, batch.scans[level], shared_args[batch], workers)
        for table, by_batch in nodes_by_table.items():
            keys = [[node.key for node in nodes] for nodes in by_batch.values()]
            sliced_batches = [
                b for b in by_batch if any(node.has_partition_args for node in by_batch[b])
            ]
            for index, block in enumerate(blocks[table]):
                inputs = [*block.futures, *(shared_args[batch] for batch in by_batch)]
                inputs += [
                    self._select_output((table.key, index), prepared_tasks[b])
                    for b in sliced_batches
                ]
                constants = (self.config, block.partitions, keys)
                scan_task = create_task(
                    "sweep-rows", partition_tasks.scan_block, constants, inputs, worker=block.worker
                )
                for batch_index, batch in enumerate(by_batch):
                    batch.input_tasks.append(self._select_output(batch_index, scan_task))

    def _split_table(
        self, table: Node, byte_count: int, memory_fraction: float, workers: list[str]
    ) -> list[_Block]:
        """Return enough blocks to occupy all threads, each within `memory_fraction` of one."""
        partitions, thread_count = _require_partitions(table), len(workers)
        block_count = max(2 * thread_count, byte_count / (memory_fraction * self._thread_bytes))
        if not partitions.on_disk:
            min_block_count = partitions.estimated_bytes / _MAX_RESIDENT_BYTES_PER_BLOCK
            block_count = max(block_count, min_block_count)
        block_count = thread_count * math.ceil(block_count / thread_count)
        blocks: dict[tuple[int, int], _Block] = {}
        for index, ((future, reader), span) in enumerate(
            zip(partitions.futures_and_readers, partitions.row_ranges, strict=True)
        ):
            midpoint = (span.start + span.stop) / 2 / partitions.row_ranges[-1].stop
            block_key = int(midpoint * block_count), index // _MAX_PARTITIONS_PER_BLOCK
            # Partitions in a worker's memory are best scanned there, which is Dask's default.
            worker = workers[len(blocks) % thread_count] if partitions.on_disk else None
            block = blocks.setdefault(block_key, _Block([], [], worker))
            block.partitions.append((reader, span))
            block.futures.append(future)
        return list(blocks.values())

    def _add_accumulations(
        self, batch: ScanBatch, nodes: list[Node], shared_args: Any, workers: list[str]
    ) -> None:
        updates_by_order: dict[tuple[Node, int], dict[str, Any]] = defaultdict(dict)
        for node in nodes:
            if isinstance(node, AccumulateNode):
                updates_by_order[node.table, node.seed][node.key] = node.update_state
        for (table, seed), updates in updates_by_order.items():
            if (table.key, seed) not in self._shards:
                self._shards[table.key, seed] = self._shuffle_table(table, seed, workers)
            function = partition_tasks.accumulate_shard
            constants = (self.config, cloudpickle.dumps(updates))
            state: list[Any] = []
            for shard in self._shards[table.key, seed]:
                inputs = [shared_args, shard, *state]
                task = create_task("stream-fit", function, constants, inputs, worker=batch.worker)
                state = [task]
            batch.input_tasks += state

    def _shuffle_table(self, table: Node, seed: int, workers: list[str]) -> list[Any]:
        """Return futures of `table` in its seeded row order. Dask spills them if necessary."""
        partitions = _require_partitions(table)
        row_count = partitions.row_ranges[-1].stop
        max_shard_bytes = _SHARD_FRACTION * self._thread_bytes
        shard_rows = math.ceil(row_count / (1 + partitions.estimated_bytes // max_shard_bytes))
        ranks = create_task("stream-order", compute_stream_ranks, (row_count, seed))
        blocks = self._split_table(table, partitions.estimated_bytes, _SHARD_FRACTION, workers)
        split_tasks = [
            create_task(
                "split-block",
                partition_tasks.split_into_shards,
                (block.partitions, shard_rows),
                [ranks, *block.futures],
                worker=block.worker,
            )
            for block in blocks
        ]
        shards = [
            create_task(
                "shard",
                partition_tasks.concat_shard,
                (self.config.max_reported_bytes,),
                [self._select_output(index, task) for task in split_tasks],
                worker=worker,
                priority=-index,  # In the order that fits consume them, so that fits start early.
            )
            for index, worker in zip(range(math.ceil(row_count / shard_rows)), cycle(workers))
        ]
        return submit_tasks(self._client, shards)


def _require_partitions(table: Node) -> Partitions:
    partitions = get_partitions(table)
    assert partitions is not None
    return partitions
