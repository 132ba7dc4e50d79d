"""Fuses nodes into work items, so that an expensive node with several dependents runs once."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from daskeval.engine.graph.nodes import CallNode, ClientNode, DataNode, Node, topological_sort
from daskeval.engine.graph.plan import Replicate


@dataclass(eq=False, slots=True)
class WorkItem:
    """A replicate, whose value returns to the client, or a node that several items depend on."""

    node: Node
    task_name: str
    model: Hashable
    order: int
    is_replicate: bool
    # For a shared node: the key of the earliest replicate that depends on it.
    first_dependent_key: str = ""
    # Nodes that this item computes and that other items depend on.
    persisted_outputs: list[Node] = field(default_factory=list)
    dependencies: tuple[Node, ...] = ()
    scans_partitions: bool = False
    estimated_bytes: int = 0
    accepts_failed_inputs: bool = False

    @property
    def cost_group(self) -> tuple[str, Hashable]:
        """Items of one cost group have about the same duration."""
        return self.task_name, self.model


class ItemOutputs(NamedTuple):
    returned: Node | None
    persisted: list[Node]


def get_outputs(items: Iterable[WorkItem]) -> list[ItemOutputs]:
    return [
        ItemOutputs(item.node if item.is_replicate else None, item.persisted_outputs)
        for item in items
    ]


def fuse_nodes(replicates: Iterable[Replicate], known_keys: Container[str] = ()) -> list[WorkItem]:
    """`known_keys` identifies the nodes whose values are already available."""
    items: dict[str, WorkItem] = {}
    for replicate in replicates:
        node = replicate.node
        if node.key not in items and node.key not in known_keys:
            items[node.key] = WorkItem(node, replicate.task_name, replicate.model, len(items), True)
    outputs = [item.node for item in items.values()]
    dependents: dict[str, list[WorkItem]] = defaultdict(list)
    dependencies: dict[WorkItem, list[Node]] = defaultdict(list)
    for node in reversed(topological_sort(outputs, lambda node: node.key in known_keys)):
        consumers = list(dict.fromkeys(dependents.pop(node.key, ())))
        is_known = isinstance(node, DataNode) or node.key in known_keys
        owner = None if is_known else items.get(node.key) or _select_owner(node, consumers)
        if is_known or owner:
            other_items = [item for item in consumers if item is not owner]
            for item in other_items:
                dependencies[item].append(node)
            if owner is None:
                continue
            items.setdefault(owner.node.key, owner)
            owner.persisted_outputs += [node] if other_items else []
            consumers = [owner]
        accepts_failed_inputs = isinstance(node, CallNode) and node.accepts_failed_inputs
        if node.scans_partitions or node.estimated_bytes or accepts_failed_inputs:
            for item in consumers:
                item.scans_partitions |= node.scans_partitions
                item.estimated_bytes += node.estimated_bytes
                item.accepts_failed_inputs |= accepts_failed_inputs
        for input_node in node.inputs:
            dependents[input_node.key] += consumers
    for item in items.values():
        item.dependencies = tuple(dependencies[item])
    return sorted(items.values(), key=lambda item: (item.order, item.is_replicate))


def _select_owner(node: Node, dependents: list[WorkItem]) -> WorkItem | None:
    """Return the one item that computes `node`, or None if each dependent recomputes it."""
    # A ClientNode runs on the client, so its inputs must be persisted on the cluster.
    is_separate = isinstance(node, ClientNode) or any(
        isinstance(item.node, ClientNode) for item in dependents
    )
    if not is_separate and (node.task_name is None or len(dependents) == 1):
        return None
    first_item = min(dependents, key=lambda item: item.order)
    # The earliest replicate may persist the node for later ones, which cannot create a cycle.
    same_task = [item for item in dependents if item.task_name == node.task_name]
    if not is_separate and same_task == [first_item] and all(d.is_replicate for d in dependents):
        return first_item
    task_name = node.task_name or "prepare"
    dependent_key = first_item.first_dependent_key or first_item.node.key
    return WorkItem(node, task_name, first_item.model, first_item.order, False, dependent_key)
