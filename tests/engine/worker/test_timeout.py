import os
import signal
import time

import psutil
import pytest
from engine.support import filter_running, start_script, wait_until

from daskeval.engine.worker.timeout import run_with_timeout


def perform_actions(actions, start):
    for action in actions[start:]:
        print("What a model prints must not reach the pipe.")
        if action == "hang":
            sum(range(10**18))  # Holds the GIL.
        if action == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if action == "raise":
            raise KeyError("raised by the model")
        if action == "slow":
            time.sleep(0.4)
        yield os.getpid()


def test_only_the_item_that_hangs_or_crashes_is_lost():
    actions = ["slow", "slow", "slow", "hang", "succeed", "crash"]
    *first_pids, timeout_error, second_pid, crash_error = run_with_timeout(
        perform_actions, (actions,), len(actions), timeout=1
    )
    assert first_pids == [first_pids[0]] * 3
    assert len({os.getpid(), first_pids[0], second_pid}) == 3
    assert isinstance(timeout_error, TimeoutError)
    assert isinstance(crash_error, ChildProcessError)
    assert "signal 9" in str(crash_error)
    assert not psutil.pid_exists(first_pids[0])
    assert not psutil.pid_exists(second_pid)


def test_a_child_is_reused_and_killed_when_idle(monkeypatch):
    (first_pid,) = run_with_timeout(perform_actions, (["succeed"],), 1, timeout=60)
    monkeypatch.setattr("daskeval.engine.worker.timeout._IDLE_TIMEOUT_SECONDS", 0.1)
    assert list(run_with_timeout(perform_actions, (["succeed"],), 1, timeout=60)) == [first_pid]
    wait_until(lambda: not psutil.pid_exists(first_pid))


def test_an_error_of_the_function_is_raised_and_its_child_ends():
    items = run_with_timeout(perform_actions, (["succeed", "raise"],), 2, timeout=60)
    child = next(items)
    with pytest.raises(KeyError, match="raised by the model"):
        next(items)
    assert not psutil.pid_exists(child)


def test_a_child_ends_with_its_parent(tmp_path):
    source = """
        import os, time
        from daskeval.engine.worker.timeout import run_with_timeout
        def generate_items(start):
            yield os.getpid()
            time.sleep(1000)
        for item in run_with_timeout(generate_items, (), 2, timeout=1000):
            print(item)
    """
    with start_script(tmp_path, source) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
    wait_until(lambda: not filter_running([child]))
