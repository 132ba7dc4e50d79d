"""A label permutation test whose fits can be counted, blocked and made to fail."""

import os
import signal
import time
import zlib
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from engine.support import wait_until
from sklearn.base import BaseEstimator, ClassifierMixin

import daskeval as de


class FitLoggingClassifier(ClassifierMixin, BaseEstimator):
    """Logs a hash of each fit's labels. Files in `directory` define barriers and faults."""

    def __init__(self, directory):
        self.directory = directory

    def fit(self, X, y):
        X, y = np.asarray(X), np.asarray(y)
        log_call(Path(self.directory), zlib.crc32(y.astype("i1").tobytes()))
        self.classes_ = np.unique(y)
        self.coef_ = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        return self

    def decision_function(self, X):
        return (np.asarray(X) * self.coef_).sum(axis=1)

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


class PredictionLoggingClassifier(FitLoggingClassifier):
    """Also logs each prediction, and blocks there."""

    def decision_function(self, X):
        log_call(Path(self.directory), "rows")
        return super().decision_function(X)


def log_call(directory, label_hash):
    for fault_file in directory.glob(f"{label_hash}.*"):
        trigger_fault(fault_file.suffix[1:])
    while is_blocked(directory):
        time.sleep(0.02)
    with (directory / "fits").open("a") as log:
        log.write(f"{label_hash} {os.getpid()}\n")


def is_blocked(directory):
    barriers = sorted(int(barrier.suffix[1:]) for barrier in directory.glob("barrier.*"))
    skips_first = (directory / f"skip.{os.getpid()}").exists()
    return any(len(read_fit_log(directory)) >= barrier for barrier in barriers[skips_first:])


def read_fit_log(directory):
    return [line.split() for line in (directory / "fits").read_text().splitlines()]


def trigger_fault(fault):
    if fault == "raise":
        raise FloatingPointError("diverged")
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    arrays = []
    # 1 GB at most, even if the limit is not enforced.
    for _ in range(20 if fault == "allocate" else 0):
        arrays.append(np.ones(50_000_000, "i1"))
    time.sleep(600)


class ControlledRun:
    partitioned = False

    def __init__(self, directory, seed=0):
        self.directory = Path(directory)
        self.directory.mkdir(exist_ok=True)
        (self.directory / "fits").touch()
        rng = np.random.default_rng(seed)
        self.y = np.arange(160) % 2
        self.X = rng.normal(size=(160, 3)) + 2 * self.y[:, None] - 1

    def build_arguments(self, **options):
        (X, y), test = self.select_rows(slice(80)), self.select_rows(slice(80, None))
        model = FitLoggingClassifier(str(self.directory))
        return {"model": model, "X": X, "y": y, "test": test, "n_permutations": 29, **options}

    def select_rows(self, rows):
        if not self.partitioned:
            return self.X[rows], self.y[rows]
        frame = pd.DataFrame(self.X[rows]).add_prefix("x").assign(label=self.y[rows])
        return dd.from_pandas(frame, npartitions=4), "label"

    def run_check(self, client, **options):
        return de.y_randomization(**self.build_arguments(client=client, **options))

    def compute_expected(self, client, **options):
        """Return the fault-free result and each permutation's label hash, and clear the log."""
        result = self.run_check(client, **options)
        true_hash = str(zlib.crc32(self.y[:80].astype("i1").tobytes()))
        permutation_hashes = [
            label_hash for label_hash, _ in self.fit_log if label_hash != true_hash
        ]
        (self.directory / "fits").write_text("")
        return result, permutation_hashes

    def start_blocked_job(self, client, blocked_after=10, **options):
        """Return a job that has partial results, and is blocked until `unblock` is called."""
        self.block_after(blocked_after)
        job = de.submit(
            de.y_randomization, **self.build_arguments(client=client, batch_size=1, **options)
        )
        wait_until(lambda: job.done() or len(self.fit_log) >= blocked_after)
        if not self.partitioned:  # The blocked fits would starve the scan that predicts.
            wait_until(lambda: job.done() or len(job.partial().replicates) >= blocked_after - 1)
        assert not job.done(), job.result()
        return job

    @property
    def fit_log(self):
        return read_fit_log(self.directory)

    def block_after(self, fit_count):
        (self.directory / f"barrier.{fit_count}").touch()

    def skip_first_barrier(self, pid):
        (self.directory / f"skip.{pid}").touch()

    def unblock(self):
        for barrier in self.directory.glob("barrier.*"):
            barrier.unlink()

    def inject_fault(self, label_hash, fault):
        (self.directory / f"{label_hash}.{fault}").touch()


def assert_results_equal(result, expected):
    assert not result.partial
    pd.testing.assert_frame_equal(result.summary, expected.summary, check_exact=True)
    pd.testing.assert_frame_equal(result.replicates, expected.replicates, check_exact=True)
    assert result.notes == expected.notes


def assert_replicates_subset(result, expected):
    is_present = expected.replicates["replicate"].isin(result.replicates["replicate"])
    pd.testing.assert_frame_equal(
        result.replicates, expected.replicates[is_present].reset_index(drop=True)
    )


def count_worker_tasks(client, state):
    """Count the tasks whose `state` is "ready" or "executing"."""
    return sum(client.run(lambda dask_worker: len(getattr(dask_worker.state, state))).values())


def count_scheduler_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
