"""Runs whose workers or replicates fail."""

import gc
import os
import threading

import psutil
import pytest
from engine.controlled_run import (
    PredictionLoggingClassifier,
    assert_replicates_subset,
    assert_results_equal,
    count_scheduler_tasks,
    count_worker_tasks,
)
from engine.support import (
    TIMEOUT_SECONDS,
    filter_running,
    get_process_tree,
    start_extra_worker,
    wait_until,
)

import daskeval as de


@pytest.fixture(scope="module")
def workers():
    with de.local_cluster(2, memory_limit="600MB") as client:
        yield client


@pytest.fixture
def client(workers):
    workers.wait_for_workers(2, TIMEOUT_SECONDS)
    yield workers
    wait_until(lambda: count_scheduler_tasks(workers) == 0)


def kill_workers(client, count):
    processes = [psutil.Process(pid) for pid in client.run(os.getpid).values()][:count]
    for process in processes:
        process.kill()
    wait_until(lambda: not filter_running(processes))


@pytest.mark.parametrize("partitioned", [False, True], ids=["in memory", "partitioned"])
@pytest.mark.parametrize("killed_count", [1, 2], ids=["one", "all"])
def test_workers_killed_while_fitting_do_not_change_the_result(
    client, controlled_run, killed_count, partitioned
):
    controlled_run.partitioned = partitioned
    expected, _ = controlled_run.compute_expected(client, n_permutations=15)
    job = controlled_run.start_blocked_job(client, n_permutations=15)
    kill_workers(client, killed_count)
    controlled_run.unblock()
    assert_results_equal(job.result(TIMEOUT_SECONDS), expected)


@pytest.mark.parametrize("killed_count", [1, 2], ids=["one", "all"])
def test_workers_killed_while_reading_partitions_do_not_change_the_result(
    client, controlled_run, killed_count
):
    controlled_run.partitioned = True
    model = PredictionLoggingClassifier(str(controlled_run.directory)).fit(
        controlled_run.X, controlled_run.y
    )
    arguments = {"n_repeats": 4, "client": client, "fast": False}
    expected = de.permutation_importance(
        model, *controlled_run.select_rows(slice(None)), **arguments
    )
    controlled_run.block_after(barrier := len(controlled_run.fit_log) * 3 // 2)
    job = de.submit(
        de.permutation_importance, model, *controlled_run.select_rows(slice(None)), **arguments
    )
    wait_until(
        lambda: (
            job.done()
            or (len(controlled_run.fit_log) >= barrier and count_worker_tasks(client, "executing"))
        )
    )
    assert not job.done()
    kill_workers(client, killed_count)
    controlled_run.unblock()
    assert_results_equal(job.result(TIMEOUT_SECONDS), expected)


def test_workers_that_join_and_retire_do_not_change_the_result(client, controlled_run, tmp_path):
    expected, _ = controlled_run.compute_expected(client, n_permutations=59)
    job, initial_workers = (
        controlled_run.start_blocked_job(client, n_permutations=59),
        set(client.nthreads()),
    )
    with start_extra_worker(client.scheduler.address, tmp_path) as new_worker:
        (address,) = wait_until(lambda: set(client.nthreads()) - initial_workers)
        controlled_run.block_after(20)
        controlled_run.skip_first_barrier(new_worker.pid)
        wait_until(lambda: str(new_worker.pid) in [pid for _, pid in controlled_run.fit_log])
        assert list(client.retire_workers([address])) == [address]
        controlled_run.unblock()
        assert_results_equal(job.result(TIMEOUT_SECONDS), expected)


@pytest.mark.parametrize(
    ("fault", "options", "cause"),
    [
        ("raise", {}, "FloatingPointError: diverged"),
        ("crash", {}, "crashed or ran out of memory"),
        ("crash", {"batch_size": 10}, "crashed or ran out of memory"),
        ("crash", {"partitioned": True}, "crashed or ran out of memory"),
        ("allocate", {}, "crashed or ran out of memory"),
        ("hang", {"timeout": 5}, "timeout=5"),
        ("allocate", {"timeout": 300}, "exceeded memory_limit"),
    ],
    ids=str,
)
def test_a_failed_replicate_is_named_and_the_others_are_kept(
    client, controlled_run, fault, options, cause
):
    options = dict(options)
    controlled_run.partitioned = options.pop("partitioned", False)
    expected, permutation_hashes = controlled_run.compute_expected(client)
    controlled_run.inject_fault(permutation_hashes[7], fault)
    pids = client.run(os.getpid)
    result = controlled_run.run_check(client, **options)

    (failed_index,) = set(range(29)) - set(result.replicates["replicate"])
    assert_replicates_subset(result, expected)
    assert any(f"label-shuffle {failed_index})" in note and cause in note for note in result.notes)
    # The failed permutation counts against the model: (1 + 1) / (1 + 29).
    assert expected.summary["p_value"].item() == pytest.approx(1 / 30)
    assert result.summary["p_value"].item() == pytest.approx(2 / 30)
    if "timeout" in options:
        for worker, pid in pids.items():
            assert (
                client.submit(os.getpid, workers=[worker], pure=False).result(TIMEOUT_SECONDS)
                == pid
            )
        wait_until(lambda: not any(psutil.Process(pid).children() for pid in pids.values()))


def test_a_verdict_does_not_improve_with_a_failed_replicate(client, controlled_run):
    def get_verdict_status():
        arguments = controlled_run.build_arguments(client=client)
        checks = {"y_randomization": {"n_permutations": arguments.pop("n_permutations")}}
        return de.evaluate(**arguments, checks=checks).verdicts["status"].iloc[0]

    _, permutation_hashes = controlled_run.compute_expected(client)
    assert get_verdict_status() == "pass"
    controlled_run.inject_fault(permutation_hashes[7], "raise")
    assert get_verdict_status() != "pass"


def test_a_hundred_jobs_leak_no_task_process_or_memory(client, controlled_run):
    # Enough that keeping each job's data would show, and small enough for Dask's message log.
    controlled_run.X = controlled_run.X.repeat(200, axis=1)
    processes = [psutil.Process(), *get_process_tree(client.host_process.pid)]

    def measure_after_jobs(job_count):
        for _ in range(job_count):
            de.submit(
                de.y_randomization,
                **controlled_run.build_arguments(client=client, n_permutations=3),
            ).result()
        wait_until(lambda: count_scheduler_tasks(client) == 0)
        gc.collect()
        client.run(gc.collect)
        client.run_on_scheduler(gc.collect)
        return [process.memory_info().rss for process in processes], threading.active_count()

    (rss_before, thread_count), (rss_after, _) = measure_after_jobs(25), measure_after_jobs(100)
    growth = [after - before for before, after in zip(rss_before, rss_after, strict=True)]
    assert max(growth) < 20e6, growth
    assert get_process_tree(client.host_process.pid) == processes[1:]
    assert client.futures == {}
    wait_until(lambda: threading.active_count() <= thread_count)
    wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.data)).values()))
