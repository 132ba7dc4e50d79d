"""Every check on Parquet data that exceeds worker memory.

    python benchmarks/large.py [--rows 2000000 20000000] [--directory DIR] [--only NAME ...]

Writes 20 float64 columns, and runs each check on two workers limited to 1.5 GiB each. Prints the
Markdown tables of docs/large-data.md, and exits with 1 if a worker is restarted, the client exceeds
1 GiB, or time grows more than 1.2 times as fast as the rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask_ml.wrappers import ParallelPostFit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, SGDClassifier

import daskeval as de

COLUMNS = [f"x{n}" for n in range(20)]
ROWS_PER_FILE, WORKER_MEMORY, MIB = 250_000, "1.5GiB", 2**20
MAX_CLIENT_MIB, MAX_GROWTH = 1024, 1.2
# At 20 million rows the peer loses its results as they are gathered, and recomputes them forever.
MAX_PEER_ROWS = 2_000_000
COMMAND, PEER = "daskeval run", "ParallelPostFit and scikit-learn's metrics"


def generate_rows(seed, count):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, len(COLUMNS))), columns=COLUMNS)
    margin = X.to_numpy() @ np.linspace(1, 0, len(COLUMNS)) ** 4
    return X.assign(y=(margin + rng.logistic(size=count) > 1).astype(np.int64))


def write_file(directory, count, number):
    generate_rows(number, count).to_parquet(
        directory / f"part-{number:04}.parquet", compression=None
    )


def write_dataset(parent, rows, rows_per_file=ROWS_PER_FILE):
    """A directory with `rows` rows. Subprocesses write it, to keep this process's memory low."""
    directory = Path(parent) / str(rows)
    if not directory.is_dir():
        directory.mkdir(parents=True)
        with ProcessPoolExecutor(2) as pool:
            list(
                pool.map(
                    partial(write_file, directory, rows_per_file), range(rows // rows_per_file)
                )
            )
    return directory


def score_with_peer(model, frame):
    wrapped, X = ParallelPostFit(model), frame[COLUMNS]
    scores, y = dd.compute(wrapped.predict_proba(X)[:, 1], frame["y"])
    labels = scores > 0.5
    return [
        metrics.accuracy_score(y, labels),
        metrics.precision_score(y, labels),
        metrics.recall_score(y, labels),
        metrics.recall_score(y, labels, pos_label=0),
        metrics.f1_score(y, labels),
        metrics.roc_auc_score(y, scores),
    ]


def create_calls(directory):
    frame, training = dd.read_parquet(directory), generate_rows(10**6, 5000)
    fitted = LogisticRegression().fit(training[COLUMNS], training["y"])
    files = sorted(map(str, directory.iterdir()))
    halves = dd.read_parquet(files[::2]), dd.read_parquet(files[1::2])
    refitted = (SGDClassifier(loss="log_loss", alpha=0.01), frame, "y")
    stream = {"fit_mode": "stream"}
    return {
        "score": partial(de.score, fitted, frame, "y"),
        "perturbation_test": partial(de.perturbation_test, fitted, frame, "y"),
        "permutation_importance": partial(
            de.permutation_importance, fitted, frame, "y", n_repeats=3
        ),
        "adversarial_validation": partial(de.adversarial_validation, *halves, drop="y"),
        "holdout": partial(de.holdout, *refitted, **stream),
        "cross_validate": partial(de.cross_validate, *refitted, **stream),
        "bootstrap": partial(de.bootstrap, *refitted, n_resamples=5, **stream),
        "y_randomization": partial(de.y_randomization, *refitted, n_permutations=5, **stream),
        PEER: partial(score_with_peer, fitted, frame),
    }


@dataclass
class Usage:
    seconds: float = 0.0
    client_mib: float = 0.0
    worker_mib: float = 0.0
    restarted: bool = False


def get_worker_pids(client):
    return set(client.run(os.getpid).values())


@contextmanager
def monitor_usage(client, get_pid):
    """Time and peak resident memory of the client process `get_pid()` and of the workers."""
    usage, stopped, workers = Usage(), threading.Event(), get_worker_pids(client)

    def get_rss_mib(pid):
        try:
            return psutil.Process(pid).memory_info().rss / MIB
        except psutil.NoSuchProcess:
            return 0

    def sample_memory():
        while not stopped.wait(0.05):
            usage.client_mib = max(usage.client_mib, get_rss_mib(get_pid()))
            usage.worker_mib = max(usage.worker_mib, *map(get_rss_mib, workers))

    sampler, started = threading.Thread(target=sample_memory), time.perf_counter()
    sampler.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - started
        stopped.set()
        sampler.join()
    usage.restarted = get_worker_pids(client) != workers


def run_command(client, directory):
    argv = [sys.executable, "-m", "daskeval", "run", f"{directory}/*.parquet", "--target", "y"]
    argv += ["--scheduler", client.scheduler.address]
    command = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
    with monitor_usage(client, lambda: command.pid) as usage:
        assert command.wait() == 0
    return usage


def measure_calls(client, directory, only):
    usages, results = {}, {}
    for name, call in [*create_calls(directory).items(), (COMMAND, None)]:
        if only and name.split()[0] not in only:
            continue
        if name == PEER and int(directory.name) > MAX_PEER_ROWS:
            continue
        if call is None:
            usages[name] = run_command(client, directory)
        else:
            with monitor_usage(client, lambda: None) as usages[name]:
                results[name] = call()
            assert name == PEER or not results[name].info["failed"], results[name].notes
        print(directory.name, name, usages[name], file=sys.stderr, flush=True)
    if {"score", PEER} <= set(results):
        np.testing.assert_allclose(results["score"].summary["estimate"], results[PEER], atol=1e-9)
    return usages


def print_report(sizes, measurements):
    """Print the table, and return whether every limit was met."""
    headings = " | ".join(f"{rows:,} rows, s" for rows in sizes)
    print(f"| Work | {headings} | Growth | Client, MiB | Largest worker, MiB |")
    print("|---|" + "---:|" * (len(sizes) + 3))
    passed = True
    for name in (name for name in measurements[0] if name != PEER):
        usages = [measurement[name] for measurement in measurements]
        times = " | ".join(f"{usage.seconds:.1f}" for usage in usages)
        growth, last = usages[-1].seconds / usages[0].seconds, usages[-1]
        memory = (
            f"{last.client_mib:,.0f} | {last.worker_mib:,.0f}" + " (restarted)" * last.restarted
        )
        print(f"| {name} | {times} | {growth:.1f} | {memory} |")
        passed &= growth <= MAX_GROWTH * sizes[-1] / sizes[0]
        passed &= not any(u.restarted or u.client_mib > MAX_CLIENT_MIB for u in usages)
    for rows, usages in zip(sizes, measurements, strict=True):
        if {"score", PEER} <= set(usages):
            ratio = usages[PEER].seconds / usages["score"].seconds
            print(f"\nOn {rows:,} rows, score is {ratio:.1f} times as fast as {PEER}.")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--rows-per-file", type=int, default=ROWS_PER_FILE)
    parser.add_argument("--directory", help="where the data is kept between runs")
    parser.add_argument("--only", nargs="+", help="checks, 'ParallelPostFit' or 'daskeval'")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directories = [
            write_dataset(arguments.directory or temporary, n, arguments.rows_per_file)
            for n in arguments.rows
        ]
        warm_up = write_dataset(temporary, 2000, 1000)
        measurements = []
        for directory in directories:
            with de.local_cluster(2, WORKER_MEMORY) as client:
                measure_calls(client, warm_up, ["score", "ParallelPostFit"])
                measurements.append(measure_calls(client, directory, arguments.only))
    sys.exit(not print_report(arguments.rows, measurements))


if __name__ == "__main__":
    main()
