"""The evaluator computes each node once, frees values early, and treats failures as values."""

import operator
import pickle
import weakref

import numpy as np

from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.nodes import (
    AccumulateNode,
    Aggregation,
    CallNode,
    DataNode,
    MapReduceNode,
    collect_args,
)
from daskeval.engine.worker.evaluator import Evaluator, PreparedInputCache, compute_stream_ranks

TABLE = DataNode("table", np.arange(1.0, 7.0).reshape(6, 1))
ROWS = DataNode("rows", np.array([0, 2]))
FAILING_NODE = CallNode(operator.truediv, 1, 0)


def evaluate_nodes(*nodes, cache=None, known_values=()):
    known_values = {TABLE.key: TABLE.value, ROWS.key: ROWS.value, **dict(known_values)}
    evaluator = Evaluator(nodes, known_values, cache or PreparedInputCache())
    return [evaluator.consume_value(node) for node in nodes]


class DividedSum:
    """An aggregation that divides the sum of the rows by each node's argument, and logs calls."""

    def __init__(self):
        self.prepare_count, self.batch_sizes = 0, []
        self.aggregation = Aggregation(self.prepare, self.compute_chunk, sum)

    def prepare(self, X):
        self.prepare_count += 1
        return float(X.sum())

    def compute_chunk(self, total, span, args_by_node):
        self.batch_sizes.append(len(args_by_node))
        return [total / divisor for (divisor,) in args_by_node]

    def create_nodes(self, *divisors, rows=None, **options):
        return [
            MapReduceNode(self.aggregation, TABLE, rows, node_args=(divisor,), **options)
            for divisor in divisors
        ]


def test_nodes_with_equal_keys_are_computed_once():
    calls = []

    def record_call(value):
        calls.append(value)
        return value

    nodes = [CallNode(operator.add, CallNode(record_call, 2), addend) for addend in (1, 5)]
    assert evaluate_nodes(*nodes) == [3, 7]
    assert calls == [2]


def test_a_known_value_is_not_recomputed():
    node = CallNode(operator.neg, FAILING_NODE)
    assert evaluate_nodes(node, known_values={FAILING_NODE.key: 4}) == [-4]


def test_a_value_is_freed_after_its_last_use():
    references = []

    def create_array():
        references.append(weakref.ref(array := np.ones(3)))
        return array

    first, last = (CallNode(function, CallNode(create_array)) for function in (len, sum))
    evaluator = Evaluator([first, last], {}, PreparedInputCache())
    evaluator.consume_value(first)
    assert references[0]() is not None
    evaluator.consume_value(last)
    assert references[0]() is None


def test_a_failure_propagates_only_to_its_dependents():
    failure, value = evaluate_nodes(CallNode(sum, [FAILING_NODE, 1]), CallNode(abs, -1))
    assert isinstance(failure.error, ZeroDivisionError)
    assert value == 1


def test_a_node_that_accepts_failed_inputs_receives_none():
    node = CallNode(collect_args, [FAILING_NODE, CallNode(abs, -1)], accepts_failed_inputs=True)
    assert evaluate_nodes(node) == [([None, 1],)]


def test_map_reduce_nodes_on_the_same_rows_share_one_call():
    divided_sum = DividedSum()
    nodes = divided_sum.create_nodes(1, 3, 7) + divided_sum.create_nodes(2, rows=ROWS)
    assert evaluate_nodes(*nodes) == [21, 7, 3, 2]
    assert (divided_sum.prepare_count, divided_sum.batch_sizes) == (2, [3, 1])


def test_estimated_bytes_limit_the_batch_size():
    divided_sum = DividedSum()
    assert evaluate_nodes(*divided_sum.create_nodes(1, 3, 7, estimated_bytes=2**24)) == [21, 7, 3]
    assert divided_sum.batch_sizes == [2, 1]


def test_a_failing_node_does_not_fail_its_batch():
    first, *failures, last = evaluate_nodes(*DividedSum().create_nodes(1, 0, FAILING_NODE, 7))
    assert (first, last) == (21, 3)
    assert [type(failure) for failure in failures] == [Failure, Failure]


def test_a_prepared_input_is_cached_across_batches_but_not_across_processes():
    divided_sum, cache = DividedSum(), PreparedInputCache()
    first, second, third = divided_sum.create_nodes(1, 3, 7, caches_prepared_input=True)
    assert evaluate_nodes(first, cache=cache) + evaluate_nodes(second, cache=cache) == [21, 7]
    assert divided_sum.prepare_count == 1
    evaluate_nodes(third, cache=pickle.loads(pickle.dumps(cache)))
    assert divided_sum.prepare_count == 2


def test_an_accumulate_node_receives_each_row_once_in_the_seeded_order():
    def append_rows(state, X, positions):
        return [*state, *zip(positions, X[:, 0], strict=True)]

    (state,) = evaluate_nodes(AccumulateNode(append_rows, TABLE, 3, CallNode(list)))
    assert state == [(row, row + 1) for row in np.argsort(compute_stream_ranks(6, 3))]
