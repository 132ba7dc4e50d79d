"""A scheduler that SIGSTOP has suspended ends the run with an error; a busy one does not."""

import contextlib
import threading
from concurrent.futures import CancelledError

import dask
import dask.dataframe as dd
import psutil
import pytest
from engine.controlled_run import assert_results_equal
from engine.support import TIMEOUT_SECONDS, filter_running, get_process_tree, wait_until
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.engine.cluster import local
from daskeval.errors import RunError


@contextlib.contextmanager
def suspend_scheduler(client):
    process = psutil.Process(client.host_process.pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def set_scheduler_timeout(value):
    return dask.config.set({"daskeval.scheduler-timeout": value})


@pytest.mark.parametrize("by_address", [False, True], ids=["client", "address"])
def test_a_scheduler_suspended_before_the_call_is_an_error(workers, controlled_run, by_address):
    client = workers.scheduler.address if by_address else workers
    with (
        suspend_scheduler(workers),
        set_scheduler_timeout("500ms"),
        dask.config.set({"daskeval.connect-timeout": "300ms"}),
        pytest.raises(RunError, match=r"has not responded|cannot be reached"),
    ):
        de.submit(de.y_randomization, **controlled_run.build_arguments(client=client)).result(15)


def block_partition(partition, directory):
    (directory / "reading").touch()
    wait_until(lambda: (directory / "continue").exists())
    return partition


def test_a_scheduler_suspended_during_planning_is_an_error(workers, controlled_run, tmp_path):
    controlled_run.partitioned = True
    table, label = controlled_run.select_rows(slice(None))
    table = dd.map_partitions(block_partition, table, tmp_path, meta=table._meta)
    job = de.submit(de.holdout, GaussianNB(), table, label, client=workers)
    wait_until(lambda: job.done() or (tmp_path / "reading").exists())
    with suspend_scheduler(workers), set_scheduler_timeout("1s"):
        (tmp_path / "continue").touch()
        with pytest.raises(RunError, match="has not responded for 1 seconds"):
            job.result(30)


def test_a_scheduler_suspended_during_the_run_is_an_error(workers, controlled_run):
    job = controlled_run.start_blocked_job(workers.scheduler.address)
    with (
        suspend_scheduler(workers),
        set_scheduler_timeout("1s"),
        pytest.raises(RunError, match="has not responded"),
    ):
        job.result(30)
    assert len(controlled_run.fit_log) >= 10


def cancel_job(job):
    thread = threading.Thread(target=job.cancel, daemon=True)
    thread.start()
    thread.join(30)
    assert job.done()


def test_cancel_returns_and_keeps_the_finished_replicates(workers, controlled_run):
    job = controlled_run.start_blocked_job(workers)
    with suspend_scheduler(workers), set_scheduler_timeout("1h"):
        with pytest.raises(TimeoutError):
            job.result(1.5)  # The job asks the scheduler for its workers once a second.
        cancel_job(job)
    assert job.result().partial
    assert len(job.result().replicates) >= 9


def test_cancel_returns_while_connecting(workers, controlled_run):
    with suspend_scheduler(workers), set_scheduler_timeout("1h"):
        job = de.submit(de.y_randomization, **controlled_run.build_arguments(client=workers))
        cancel_job(job)
    with pytest.raises(CancelledError):
        job.result()


@pytest.mark.slow
def test_a_call_may_outlast_the_timeout_while_the_scheduler_responds(
    workers, controlled_run, tmp_path
):
    controlled_run.partitioned = True
    table, label = controlled_run.select_rows(slice(None))
    expected = de.cross_validate(GaussianNB(), table, label, client=workers)
    table = dd.map_partitions(block_partition, table, tmp_path, meta=table._meta)
    job = de.submit(de.cross_validate, GaussianNB(), table, label, client=workers)
    wait_until(lambda: job.done() or (tmp_path / "reading").exists())
    with set_scheduler_timeout("3s"):
        for _ in range(5):
            with suspend_scheduler(workers), pytest.raises(TimeoutError):
                job.result(1)
            with pytest.raises(TimeoutError):
                job.result(0.5)
    (tmp_path / "continue").touch()
    assert_results_equal(job.result(TIMEOUT_SECONDS), expected)


@pytest.mark.slow
def test_closing_a_suspended_embedded_cluster_ends_its_processes():
    with de.local_cluster(1) as client:
        processes = get_process_tree(client.host_process.pid)
        processes[0].suspend()
    assert filter_running(processes) == []


def test_an_embedded_cluster_suspended_while_starting_is_an_error(monkeypatch):
    class SuspendedHost(local.HostProcess):
        def __init__(self, *args):
            super().__init__(*args)
            psutil.Process(self.pid).suspend()

    monkeypatch.setattr(local, "HostProcess", SuspendedHost)
    with set_scheduler_timeout("500ms"), pytest.raises(RunError, match="stopped by a signal"):
        de.local_cluster(1)


@pytest.mark.parametrize("value", ["soon", "", 0, -1, None])
def test_an_invalid_timeout_is_named(workers, controlled_run, value):
    with set_scheduler_timeout(value), pytest.raises(ValueError, match="scheduler-timeout must"):
        controlled_run.run_check(workers)
