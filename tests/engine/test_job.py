"""Jobs on a cluster that others use too, and that shares no files with the client."""

import signal
from pathlib import Path

import pytest
from distributed import Client
from engine.controlled_run import (
    ControlledRun,
    assert_replicates_subset,
    assert_results_equal,
    count_scheduler_tasks,
    count_worker_tasks,
)
from engine.support import TIMEOUT_SECONDS, run_notebook, run_script, start_script, wait_until

import daskeval as de


def test_a_partial_result_is_part_of_the_final_one(remote_client, controlled_run):
    expected, _ = controlled_run.compute_expected(remote_client)
    job = controlled_run.start_blocked_job(remote_client)
    partial = job.partial()
    assert partial.partial
    assert 9 <= partial.summary["n"].item() == len(partial.replicates) < 29
    assert_replicates_subset(partial, expected)
    with pytest.raises(TimeoutError):
        job.result(0.01)
    controlled_run.unblock()
    assert_results_equal(job.result(TIMEOUT_SECONDS), expected)
    assert_results_equal(job.partial(), expected)
    assert remote_client.status == "running"


def test_a_report_can_be_read_and_cancelled_before_any_fit_finishes(remote_client, controlled_run):
    arguments = controlled_run.build_arguments(client=remote_client)
    del arguments["n_permutations"]
    controlled_run.block_after(0)
    job = de.submit(de.evaluate, **arguments)
    assert job.partial()["y_randomization"].partial
    wait_until(lambda: job.dashboard_link)
    job.cancel()
    assert job.result()["bootstrap"].replicates.empty
    assert not job.result().passed


def test_cancel_releases_pending_tasks_and_keeps_finished_replicates(remote_client, controlled_run):
    expected, _ = controlled_run.compute_expected(remote_client)
    job = controlled_run.start_blocked_job(remote_client)
    job.cancel()
    assert job.done()
    wait_until(
        lambda: (
            count_scheduler_tasks(remote_client) == count_worker_tasks(remote_client, "ready") == 0
        )
    )
    controlled_run.unblock()
    result = job.result()
    assert result.partial
    assert len(result.replicates) >= 9
    assert_replicates_subset(result, expected)
    wait_until(lambda: count_worker_tasks(remote_client, "executing") == 0)
    assert len(controlled_run.fit_log) <= 13  # Each of two threads finishes its running fit.


def test_ctrl_c_cancels_pending_tasks_and_keeps_finished_replicates(
    remote_client, controlled_run, tmp_path
):
    source = """
        import signal, sys
        from distributed import Client
        from engine.controlled_run import ControlledRun

        signal.signal(signal.SIGINT, signal.default_int_handler)
        controlled_run, client = ControlledRun(sys.argv[1]), Client(sys.argv[2])
        try:
            controlled_run.run_check(None, batch_size=1)
        except KeyboardInterrupt as interruption:
            print(interruption.partial.partial, len(interruption.partial.replicates) > 5)
        input()
        print(client.submit(sum, [1, 2]).result())
    """
    controlled_run.block_after(14)
    test_directory, address = str(Path(__file__).parents[1]), remote_client.scheduler.address
    with start_script(
        tmp_path, source, controlled_run.directory, address, PYTHONPATH=test_directory
    ) as process:
        wait_until(lambda: process.poll() or len(controlled_run.fit_log) >= 14)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "True True\n"
        wait_until(lambda: count_scheduler_tasks(remote_client) == 0)
        controlled_run.unblock()
        assert process.communicate("\n", TIMEOUT_SECONDS) == ("3\n", "")


def test_concurrent_jobs_and_clients_are_independent(remote, remote_client, tmp_path):
    runs = [ControlledRun(tmp_path / str(seed), seed) for seed in range(3)]
    expected = [controlled_run.run_check(remote_client) for controlled_run in runs]
    assert not expected[0].replicates.equals(expected[1].replicates)
    with Client(remote.address, set_as_default=False) as other_client:
        clients = [remote_client, other_client, remote.address]
        jobs = [
            [
                de.submit(de.y_randomization, **run.build_arguments(client=c, batch_size=2))
                for c in clients
            ]
            for run in runs
        ]
        de.submit(
            de.y_randomization, **runs[0].build_arguments(client=other_client, batch_size=2)
        ).cancel()
        for run_jobs, result in zip(jobs, expected, strict=True):
            for job in run_jobs:
                assert_results_equal(job.result(TIMEOUT_SECONDS), result)


HELPER_SOURCE = "def negate(X):\n    return -X\n"
DEFINITION_SOURCE = """
    import os
    import numpy as np
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer
    import daskeval as de
    from my_helpers import negate

    THRESHOLD, CLIENT_PID = 0, os.getpid()
    class ThresholdClassifier(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            assert os.getpid() != CLIENT_PID
            self.classes_ = np.unique(y)
            return self
        def predict(self, X):
            return (X[:, 0] > THRESHOLD).astype(int)
    def compute_accuracy(y_true, y_pred):
        return np.mean(y_true == y_pred)

    def compute_estimate(client):
        model = make_pipeline(FunctionTransformer(negate), ThresholdClassifier())
        X, y = np.tile([[1.0], [-1.0]], (20, 1)), np.tile([0, 1], 20)
        metric = de.Metric(compute_accuracy, "hits")
        return de.cross_validate(model, X, y, metrics=[metric], client=client).summary.estimate[0]
"""
CALL_SOURCE = """
    first = compute_estimate({client})
    THRESHOLD = 5
    print(first, compute_estimate({client}))
"""


def test_a_scripts_local_code_runs_on_a_remote_cluster(remote, tmp_path):
    (tmp_path / "my_helpers.py").write_text(HELPER_SOURCE)
    assert (
        run_script(tmp_path, DEFINITION_SOURCE + CALL_SOURCE.format(client=repr(remote.address)))
        == "1.0 0.5"
    )


def test_a_notebooks_local_code_runs_on_a_remote_cluster(remote, tmp_path):
    pytest.importorskip("nbclient")
    (tmp_path / "my_helpers.py").write_text(HELPER_SOURCE)
    assert (
        run_notebook(tmp_path, DEFINITION_SOURCE, CALL_SOURCE.format(client=repr(remote.address)))
        == "1.0 0.5"
    )
