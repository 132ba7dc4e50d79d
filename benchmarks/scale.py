"""Engine scalability, with a model that sleeps so that two cores can simulate many.

    python benchmarks/scale.py [--only busy cheap tasks partitions]

Starts 64 worker threads in four processes with cluster/cluster.py, prints the Markdown table of
docs/clusters.md, and exits with 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, SchedulerPlugin
from sklearn.base import BaseEstimator, ClassifierMixin

import daskeval as de

SCRIPT = Path(__file__).resolve().parents[1] / "cluster" / "cluster.py"
PROCESSES, THREADS = 4, 16
MIB = 2**20


class SleepingClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, seconds=0.0):
        self.seconds = seconds

    def fit(self, X, y):
        time.sleep(self.seconds)
        self.classes_ = np.array([0, 1])
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


class FirstScanPlugin(SchedulerPlugin):
    """Records when the first partition scan task is sent to a worker."""

    name, started_at = "first-scan", None

    def transition(self, key, start, finish, *args, **kwargs):
        if self.started_at is None and finish == "processing" and str(key).startswith("sweep-rows"):
            self.started_at = time.time()


class ScaleBenchmark:
    """Each case yields rows of (description, measurement, target, whether it was met)."""

    def __init__(self, client, scheduler, directory):
        self.client, self.scheduler, self.directory = client, scheduler, directory

    def time_permutations(self, replicates, seconds=0.0, **options):
        """Returns the wall time, and the CPU time of the client and of the scheduler."""
        y = np.arange(100) % 2
        X = np.random.default_rng(0).normal(size=(100, 2)) + y[:, None]
        before = self.read_clocks()
        result = de.y_randomization(
            SleepingClassifier(seconds), X, y, test=(X, y), n_permutations=replicates - 1, **options
        )
        assert len(result.replicates) == replicates - 1, result.notes
        return self.read_clocks() - before

    def read_clocks(self):
        scheduler = sum(self.scheduler.cpu_times()[:2])
        return np.array([time.perf_counter(), time.process_time(), scheduler])

    def measure_busy(self):
        threads, rounds = PROCESSES * THREADS, 30
        wall, *cpu = self.time_permutations(threads * rounds, seconds=1.0)
        description = f"{threads} threads busy, on {threads * rounds:,} replicates of 1 s"
        yield description, f"{rounds / wall:.1%}", "at least 90%", rounds / wall >= 0.9
        yield from format_cpu_rows("a task in that run", cpu, threads * rounds)

    def measure_tasks(self):
        wall, *cpu = self.time_permutations(3000, batch_size=1)
        yield "3,000 cheap replicates, one task each", f"{wall:.1f} s", "", True
        yield from format_cpu_rows("a task in that run", cpu, 3000)

    def measure_cheap(self):
        wall, *cpu = self.time_permutations(100_000)
        yield "100,000 cheap replicates, packed", f"{wall:.0f} s", "", True
        yield from format_cpu_rows("a replicate in that run", cpu, 100_000)
        peak = self.client.run_on_scheduler(get_peak_memory) / MIB
        yield "Scheduler's peak memory by then", f"{peak:,.0f} MiB", "under 1 GiB", peak < 1024
        yield "Client's peak memory by then", f"{get_peak_memory() / MIB:,.0f} MiB", "", True

    def measure_partitions(self):
        rng, columns = np.random.default_rng(0), [f"x{n}" for n in range(10)]
        for number in range(1000):
            rows = pd.DataFrame(rng.normal(size=(100, 10)), columns=columns)
            rows["y"] = (rows["x0"] + rng.normal(size=100) > 0).astype(int)
            rows.to_parquet(self.directory / f"{number:04}.parquet")
        frame = dd.read_parquet(self.directory / "*.parquet")
        description = f"First scan of {frame.npartitions:,} Parquet files by 1,000 replicates"
        for state in ("on workers that must first import dask.dataframe", "the next time"):
            wait = self.time_first_scan(frame)
            yield f"{description}, {state}", f"{wait:.1f} s", "within 10 s", wait <= 10

    def time_first_scan(self, frame):
        self.client.register_plugin(FirstScanPlugin())
        submitted_at, model = time.time(), SleepingClassifier().fit(None, None)
        job = de.submit(de.permutation_importance, model, frame, "y", n_repeats=100)
        while not (started_at := self.client.run_on_scheduler(get_first_scan_time)):
            assert not job.done(), job.result()
            time.sleep(0.5)
        job.cancel()
        while any(self.client.processing().values()):
            time.sleep(0.5)
        self.client.unregister_scheduler_plugin(FirstScanPlugin.name)
        return started_at - submitted_at


def get_first_scan_time(dask_scheduler):
    return dask_scheduler.plugins["first-scan"].started_at


def get_peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 if psutil.LINUX else 1)


def format_cpu_rows(description, seconds, count):
    client, scheduler = (f"{1000 * each / count:.2g} ms" for each in seconds)
    yield f"CPU time for {description}: client, scheduler", f"{client}, {scheduler}", "", True


@contextmanager
def start_cluster(state):
    def run_command(*arguments):
        argv = [sys.executable, SCRIPT, *map(str, arguments), "--state", state]
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    size = "--workers", PROCESSES, "--threads", THREADS
    address = run_command("start", *size, "--port", 0, "--dashboard-port", 0)
    try:
        with Client(address) as client:
            yield client, psutil.Process(json.loads((state / "scheduler.pid").read_text())[0])
    finally:
        run_command("stop")


def main():
    cases = ["busy", "tasks", "cheap", "partitions"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    selected, missed = parser.parse_args().only, False
    with (
        tempfile.TemporaryDirectory() as directory,
        start_cluster(Path(directory)) as (client, scheduler),
    ):
        benchmark = ScaleBenchmark(client, scheduler, Path(directory))
        benchmark.time_permutations(
            4 * PROCESSES * THREADS, batch_size=1
        )  # Every process does its imports.
        print("| Measure | Result | Target |\n|---|---|---|")
        for case in selected:
            for description, measured, target, met in getattr(benchmark, f"measure_{case}")():
                print(
                    f"| {description} | {measured} | {target}{'' if met else ' (missed)'} |",
                    flush=True,
                )
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
