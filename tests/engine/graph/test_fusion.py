"""Which nodes become work items, and what each item persists and depends on."""

from operator import add, neg

from daskeval.engine.graph.fusion import fuse_nodes, get_outputs
from daskeval.engine.graph.nodes import CallNode, ClientNode, DataNode
from daskeval.engine.graph.plan import Replicate

DATA = DataNode("data", 1)
FIT = CallNode(neg, DATA, task_name="fit")


def create_replicates(parent, count, task_name="score"):
    return [
        Replicate(task_name, "model", (index,), CallNode(add, parent, (task_name, index)))
        for index in range(count)
    ]


def test_equal_nodes_become_one_item():
    assert len(fuse_nodes(create_replicates(DATA, 2) + create_replicates(DATA, 3))) == 3


def test_an_unnamed_node_is_recomputed_by_each_dependent():
    items = fuse_nodes(create_replicates(CallNode(neg, DATA), 2))
    assert [(item.dependencies, item.persisted_outputs) for item in items] == [((DATA,), [])] * 2


def test_a_named_node_with_one_dependent_is_fused_into_it():
    (item,) = fuse_nodes(create_replicates(FIT, 1))
    assert (item.task_name, item.dependencies) == ("score", (DATA,))


def test_a_shared_named_node_becomes_an_item_before_its_dependents():
    fit, first, second = fuse_nodes(create_replicates(FIT, 2))
    assert first.dependencies == second.dependencies == (FIT,)
    assert fit.first_dependent_key == first.node.key
    assert get_outputs([fit, first]) == [(None, [FIT]), (first.node, [])]


def test_the_earliest_replicate_persists_a_shared_node_of_its_own_task():
    owner, dependent = fuse_nodes(create_replicates(FIT, 1, "fit") + create_replicates(FIT, 1))
    assert get_outputs([owner]) == [(owner.node, [FIT])]
    assert dependent.dependencies == (FIT,)


def test_known_nodes_are_not_computed():
    replicates = create_replicates(FIT, 2)
    (item,) = fuse_nodes(replicates, {FIT.key, replicates[0].node.key})
    assert (item.node, item.dependencies) == (replicates[1].node, (FIT,))


def test_a_client_node_and_its_inputs_are_separate_items():
    vectors = CallNode(neg, DATA)
    client_node = ClientNode(add, DATA, None, vectors, task_name="fit")
    items = {item.task_name: item for item in fuse_nodes(create_replicates(client_node, 1))}
    assert items["prepare"].persisted_outputs == [vectors]
    assert set(items["fit"].dependencies) == {DATA, vectors}
    assert items["score"].dependencies == (client_node,)


def test_an_item_inherits_the_properties_of_its_fused_nodes():
    scan = CallNode(neg, DATA)
    scan.scans_partitions, scan.estimated_bytes = True, 100
    (item,) = fuse_nodes(create_replicates(scan, 1))
    assert item.scans_partitions
    assert item.estimated_bytes == 100
    assert not item.accepts_failed_inputs
    (item,) = fuse_nodes(create_replicates(CallNode(neg, DATA, accepts_failed_inputs=True), 1))
    assert item.accepts_failed_inputs
