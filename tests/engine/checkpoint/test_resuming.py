"""A checkpoint keeps what had finished, whatever ends the run, and nothing stale."""

import errno
import os
from pathlib import Path

import pytest
from engine.controlled_run import (
    FitLoggingClassifier,
    assert_results_equal,
    count_scheduler_tasks,
    count_worker_tasks,
)
from engine.support import get_process_tree, start_script, wait_until
from fsspec.implementations.local import LocalFileSystem

import daskeval as de
from daskeval.engine.checkpoint.store import Checkpoint
from daskeval.engine.serialization.module_origin import get_installed_version

# A resume verifies the fit on the true labels and one permutation.
PROBE_FITS = 2


def count_entries(directory):
    store = Checkpoint(directory)
    return sum(len(store._read_keys(str(path))) for path in directory.glob("*.replicates"))


def test_a_dead_scheduler_is_reported_and_the_run_resumes(remote, controlled_run, tmp_path):
    expected, _ = controlled_run.compute_expected(remote.address)
    checkpoint = tmp_path / "checkpoint"
    with de.local_cluster(1) as client:
        job = controlled_run.start_blocked_job(client, checkpoint=checkpoint)
        wait_until(lambda: count_entries(checkpoint) == 10)
        # One job that holds the user's client, and one that opened its own.
        address_job = de.submit(
            de.y_randomization, **controlled_run.build_arguments(client=client.scheduler.address)
        )
        wait_until(lambda: address_job.dashboard_link)
        for process in get_process_tree(client.host_process.pid):
            process.kill()
        for failing_job in (job, address_job):
            with pytest.raises(de.RunError, match="scheduler"):
                failing_job.result(60)
        assert len(job.partial().replicates) >= 9
    controlled_run.unblock()
    assert_results_equal(controlled_run.run_check(remote.address, checkpoint=checkpoint), expected)
    assert len(controlled_run.fit_log) == 30 + PROBE_FITS


def test_a_rerun_after_kill_does_only_the_rest(remote_client, controlled_run, tmp_path):
    source = """
        import sys
        from engine.controlled_run import ControlledRun
        ControlledRun(sys.argv[1]).run_check(sys.argv[2], checkpoint="checkpoint", batch_size=1)
    """
    expected, _ = controlled_run.compute_expected(remote_client)
    controlled_run.block_after(12)
    # The script must import this copy of daskeval, whose source is part of every key.
    paths = f"{Path(__file__).parents[2]}{os.pathsep}{Path(de.__file__).parents[1]}"
    address = remote_client.scheduler.address
    with start_script(
        tmp_path, source, controlled_run.directory, address, PYTHONPATH=paths
    ) as client:
        wait_until(lambda: client.poll() or count_entries(tmp_path / "checkpoint") >= 12)
        assert client.poll() is None, client.stderr.read()
    wait_until(
        lambda: (
            count_scheduler_tasks(remote_client) == count_worker_tasks(remote_client, "ready") == 0
        )
    )
    controlled_run.unblock()
    wait_until(lambda: count_worker_tasks(remote_client, "executing") == 0)
    entry_count, fit_count = count_entries(tmp_path / "checkpoint"), len(controlled_run.fit_log)
    assert_results_equal(
        controlled_run.run_check(remote_client, checkpoint=tmp_path / "checkpoint"), expected
    )
    assert len(controlled_run.fit_log) - fit_count == 30 - entry_count + PROBE_FITS


def test_more_permutations_run_only_the_new_ones(remote_client, controlled_run, tmp_path):
    controlled_run.run_check(
        None, n_permutations=99, checkpoint=tmp_path / "checkpoint", batch_size=7
    )
    assert len(controlled_run.fit_log) == 1 + 99
    resumed = controlled_run.run_check(
        remote_client, n_permutations=999, checkpoint=tmp_path / "checkpoint"
    )
    assert len(controlled_run.fit_log) == 1 + 99 + 900 + PROBE_FITS
    assert_results_equal(resumed, controlled_run.run_check(None, n_permutations=999))


def test_a_half_written_file_is_ignored(controlled_run, tmp_path):
    options = {"checkpoint": tmp_path / "checkpoint", "n_permutations": 5}
    first = controlled_run.run_check(None, **options)
    for path in options["checkpoint"].iterdir():
        path.write_bytes(path.read_bytes()[:-20])
    assert_results_equal(controlled_run.run_check(None, **options), first)
    assert len(controlled_run.fit_log) == 12


@pytest.mark.parametrize("partitioned", [False, True], ids=["in memory", "partitioned"])
def test_every_check_resumes_with_only_its_probes(
    remote_client, controlled_run, tmp_path, partitioned
):
    controlled_run.partitioned = partitioned
    arguments = controlled_run.build_arguments(checkpoint=f"memory://{tmp_path.name}")
    del arguments["n_permutations"]
    arguments["checks"] = {
        **{name: {} for name in ("score", "holdout", "cross_validate", "leakage")},
        "adversarial_validation": {"cv": 2},
        "bootstrap": {"n_resamples": 3},
        "learning_curve": {"cv": 2},
        "permutation_importance": {"n_repeats": 2},
        "perturbation_test": {"n_repeats": 2},
        "y_randomization": {"n_permutations": 3},
    }
    first = de.evaluate(**arguments, client=remote_client)
    fit_count = len(controlled_run.fit_log)
    resumed = de.evaluate(**arguments, client=remote_client if partitioned else None)
    # One each for holdout and the two kinds of folds, and two each for resamples and permutations.
    assert len(controlled_run.fit_log) - fit_count <= 7 < fit_count / 2
    assert resumed.notes == first.notes
    assert set(first) == set(resumed) >= set(arguments["checks"])
    for name in arguments["checks"]:
        assert_results_equal(resumed[name], first[name])


class NegatedClassifier(FitLoggingClassifier):
    def decision_function(self, X):
        return -super().decision_function(X)


@pytest.mark.parametrize(
    "change", ["training cell", "test cell", "label", "model", "seed", "metric", "library"]
)
def test_nothing_stale_is_reused(controlled_run, tmp_path, monkeypatch, change):
    options = {"checkpoint": tmp_path / "checkpoint", "n_permutations": 5}
    first = controlled_run.run_check(None, **options)
    assert_results_equal(controlled_run.run_check(None, **options), first)
    assert len(controlled_run.fit_log) == 6 + PROBE_FITS
    controlled_run.X[0, 0] += change == "training cell"
    controlled_run.X[-1, 0] += change == "test cell"
    controlled_run.y[0] += change == "label"
    options |= {
        "model": {"model": NegatedClassifier(str(controlled_run.directory))},
        "seed": {"random_state": 1},
        "metric": {"metrics": "accuracy"},
    }.get(change, {})
    if change == "library":
        monkeypatch.setattr("daskeval.__version__", "99.0")
        monkeypatch.setattr(
            "daskeval.engine.serialization.module_origin.get_installed_version",
            get_installed_version.__wrapped__,
        )
    controlled_run.run_check(None, **options)
    assert len(controlled_run.fit_log) == 12 + PROBE_FITS


def test_a_changed_cell_in_one_partition_is_noticed(remote_client, controlled_run, tmp_path):
    controlled_run.partitioned = True
    options = {"checkpoint": tmp_path / "checkpoint", "n_permutations": 2}
    controlled_run.run_check(remote_client, **options)
    controlled_run.X[50, 1] += 1
    controlled_run.run_check(remote_client, **options)
    assert len(controlled_run.fit_log) == 6


def test_a_full_disk_stops_the_run_and_corrupts_no_entry(
    remote_client, controlled_run, tmp_path, monkeypatch
):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    options = {"checkpoint": tmp_path / "checkpoint", "n_permutations": 5}
    first = controlled_run.run_check(remote_client, **options)
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "pipe_file", raise_disk_full)
        with pytest.raises(de.RunError, match="No space left"):
            controlled_run.run_check(remote_client, **options | {"n_permutations": 29})
    wait_until(lambda: count_scheduler_tasks(remote_client) == 0)
    assert count_entries(tmp_path / "checkpoint") == 6
    assert_results_equal(controlled_run.run_check(remote_client, **options), first)
