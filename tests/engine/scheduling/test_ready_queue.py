"""The order and size of batches, the release of outputs, and retries after a crash."""

import pytest

from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.scheduling.crash_recovery import CrashRecovery
from daskeval.engine.scheduling.ready_queue import ReadyQueue


def create_items(count, task_name="score", **fields):
    return [
        WorkItem(CallNode(print, task_name, index), task_name, "model", index, True, **fields)
        for index in range(count)
    ]


def run_batch(queue, item_seconds, thread_count=1):
    items = queue.pop_batch(thread_count)
    queue.record_duration(items, item_seconds * len(items))
    queue.mark_finished(items)
    return items


def test_an_item_waits_for_its_dependency_which_is_released_after_its_last_use():
    (fit,) = create_items(1, "fit")
    fit.persisted_outputs = [fit.node]
    queue = ReadyQueue([fit, *create_items(2, dependencies=(fit.node,))], batch_size=1)
    assert queue.pop_batch(1) == [fit]
    assert queue.pop_batch(1) == []
    assert queue.mark_finished([fit]) == []
    assert queue.mark_finished(queue.pop_batch(1)) == []
    assert queue.mark_finished(queue.pop_batch(1)) == [fit.node.key]
    assert queue.unfinished_count == 0


def test_each_cost_group_is_measured_before_any_is_continued():
    queue = ReadyQueue(create_items(3, "first") + create_items(3, "second"), None)
    assert [queue.pop_batch(1)[0].task_name for _ in range(2)] == ["first", "second"]
    assert queue.pop_batch(1, skip_unmeasured=True) == []


@pytest.mark.parametrize(
    ("batch_size", "item_seconds", "expected"),
    [(None, 2**-10, [1, 32, 1024]), (None, 0.5, [1, 1, 1]), (7, 0.5, [7, 7, 7])],
    ids=["fast items", "slow items", "fixed size"],
)
def test_batch_sizes_follow_the_measured_duration(batch_size, item_seconds, expected):
    queue = ReadyQueue(create_items(3000), batch_size)
    assert [len(run_batch(queue, item_seconds)) for _ in expected] == expected


def test_a_scan_group_respects_its_limits_and_has_at_least_one_item():
    queue = ReadyQueue(create_items(7, scans_partitions=True, estimated_bytes=10), None)
    assert queue.pop_batch(1) == []
    limits = [(25, 10), (1, 10), (100, 3), (100, 10)]
    assert [len(queue.pop_scan_group(*pair)) for pair in limits] == [2, 1, 3, 1]
    assert not queue.has_scan_items()


def test_the_time_estimate_extends_to_unmeasured_groups():
    queue = ReadyQueue(create_items(3, "first") + create_items(4, "second"), None)
    assert queue.estimate_remaining_seconds() is None
    run_batch(queue, 2.0)
    assert queue.estimate_remaining_seconds() == 2.0 * (2 + 4)


@pytest.mark.parametrize("scans_partitions", [False, True])
@pytest.mark.parametrize(("has_succeeded", "expected"), [(False, [1, 1, 4]), (True, [1, 1, 1])])
def test_three_isolated_crashes_fail_a_group_that_never_succeeded(
    scans_partitions, has_succeeded, expected
):
    items = create_items(6, scans_partitions=scans_partitions)
    queue, recovery = ReadyQueue(items, batch_size=4), CrashRecovery()
    if has_succeeded:
        recovery.record_success(items)
    assert recovery.record_crash(queue.pop_batch(1) or queue.pop_scan_group(0, 4), queue) == {}
    failures = [recovery.record_crash([recovery.isolate_next_item()], queue) for _ in expected]
    assert list(map(len, failures)) == expected
    assert recovery.is_active() == has_succeeded
