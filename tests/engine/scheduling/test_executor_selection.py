"""The setting `daskeval.executor`, and the default choice between a thread and the cluster."""

import os
import time

import dask.config
import pytest
from dask.system import cpu_count
from engine.controlled_run import assert_results_equal
from engine.support import TIMEOUT_SECONDS, wait_until

import daskeval as de
from daskeval.engine.cluster import local

requires_two_cores = pytest.mark.skipif(cpu_count() < 2, reason="the cluster needs two cores")


@pytest.fixture
def use_thread_executor():
    """Overrides the fixture of tests/conftest.py, so that the default applies."""


@pytest.fixture
def start_calls(monkeypatch):
    """The attempts to start the embedded cluster, which is not running."""
    calls = []
    monkeypatch.setattr(local, "get_running_client", lambda: None)
    monkeypatch.setattr(local, "get_shared_client", lambda: calls.append(1))
    return calls


@pytest.fixture
def expected(controlled_run):
    with dask.config.set({"daskeval.executor": "thread"}):
        return controlled_run.compute_expected(None)[0]


@pytest.fixture
def get_fit_pids(controlled_run, expected, workers, monkeypatch):
    """Makes `workers` the embedded cluster, and returns a function that gives the fits' PIDs."""
    monkeypatch.setattr(local, "get_running_client", lambda: workers)
    monkeypatch.setattr(local, "get_shared_client", lambda: workers)
    return lambda: {int(pid) for _, pid in controlled_run.fit_log}


def run_with_slow_first_fit(controlled_run, wait_during_fit):
    controlled_run.block_after(0)
    job = de.submit(de.y_randomization, **controlled_run.build_arguments())
    wait_during_fit(job)
    controlled_run.unblock()
    return job.result(TIMEOUT_SECONDS)


@requires_two_cores
def test_by_default_slow_fits_start_the_cluster_once(controlled_run, expected, start_calls):
    result = run_with_slow_first_fit(controlled_run, lambda job: wait_until(lambda: start_calls))
    assert_results_equal(result, expected)
    assert start_calls == [1]


@requires_two_cores
def test_by_default_slow_fits_switch_to_a_running_cluster(controlled_run, expected, get_fit_pids):
    result = run_with_slow_first_fit(
        controlled_run, lambda job: wait_until(lambda: job.dashboard_link)
    )
    assert_results_equal(result, expected)
    assert get_fit_pids() > {os.getpid()}


def test_the_thread_executor_starts_no_cluster(controlled_run, expected, start_calls):
    with dask.config.set({"daskeval.executor": "thread"}):
        result = run_with_slow_first_fit(controlled_run, lambda job: time.sleep(1))
    assert_results_equal(result, expected)
    assert start_calls == []


def test_the_cluster_executor_fits_nothing_in_this_process(controlled_run, expected, get_fit_pids):
    with dask.config.set({"daskeval.executor": "cluster"}):
        assert_results_equal(controlled_run.run_check(None), expected)
    assert os.getpid() not in get_fit_pids()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="CPU affinity needs Linux")
def test_a_process_limited_to_one_core_starts_no_cluster(controlled_run, expected, start_calls):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        result = run_with_slow_first_fit(controlled_run, lambda job: time.sleep(1))
    finally:
        os.sched_setaffinity(0, cores)
    assert_results_equal(result, expected)
    assert start_calls == []


def test_an_unknown_executor_is_an_error(controlled_run):
    with (
        dask.config.set({"daskeval.executor": "threads"}),
        pytest.raises(ValueError, match=r"daskeval\.executor must be .* got 'threads'"),
    ):
        controlled_run.run_check(None)
