"""daskeval against the fastest alternatives, on the same cores.

    python benchmarks/speed.py [--only REGEX]

REGEX filters rows by "part: work (peer)". Parts: targets, intervals, checks, workers and cold.
The peers need the test and bench extras. Exits with 1 if a goal is missed or results differ.

daskeval is called with no client, once the embedded default cluster is up: the state after
any long call. So the engine itself chooses between this process and the workers. The peer is run
at n_jobs 1 (with its library's own threads) and 2 (on warm workers), and the faster one counts.

Each side runs up to five times, and stops once it has used three seconds. A first daskeval run
that takes under a second is discarded. The ratio is of the medians, and its spread pairs each
side's slowest run with the other's fastest. Memory is the peak of the summed resident sizes of
this process and that side's workers, with its rise during the call in brackets.
"""

import argparse
import gc
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

import peers
import races
import stopwatch
from joblib import Parallel, delayed
from stopwatch import get_descendants, print_heading, print_row

import daskeval as de
from daskeval.engine.cluster.local import get_shared_client

MAX_RUNS, TIME_BUDGET_SECONDS, COLD_RUNS = 5, 3.0, 2
SMALL_ROW_COUNT, LARGE_ROW_COUNT = 1000, 100_000
COLUMNS = ("Work", "Peer", "daskeval, s", "Peer, s", "Ratio (spread)", "Goal", "Met", "Results")
MEMORY_COLUMNS = ("daskeval, MiB", "Peer, MiB")


def warm_up(client):
    """Load the libraries and the compiled tree kernels, here and on the client's workers."""
    pair = races.bind_fitted_model(
        peers.permutation_importance,
        partial(races.CustomForest, 5),
        partial(races.generate_data, 500),
        2,
    )
    pair.run_daskeval(client=client)
    X, y, _, _ = races.generate_data(500)
    # Each needs a separate kernel, or different dtypes.
    for create_model in (
        races.create_forest,
        races.GradientBoostingClassifier,
        races.create_xgboost,
        races.create_lightgbm,
    ):
        model = create_model().fit(X[:300], y[:300])
        for target in (None, client):
            de.permutation_importance(model, X, y, n_repeats=10, client=target)


def load_peers(_):
    races.bind_test_set(
        peers.cross_validate, races.create_logistic, partial(races.generate_data, 500)
    ).run_peer(1)


def repeat_call(call, processes, runs=()):
    runs = list(runs)
    while len(runs) < MAX_RUNS and sum(run.seconds for run in runs) < TIME_BUDGET_SECONDS:
        runs.append(stopwatch.measure_call(call, processes))
    return runs


def time_daskeval(call, processes):
    first = stopwatch.measure_call(call, processes)
    return repeat_call(
        call,
        processes,
        [] if first.seconds < 1 else [first, stopwatch.measure_call(call, processes)],
    )


def compare_with_peer(cluster, benchmark):
    pair = benchmark.create_pair()
    daskeval_runs = time_daskeval(pair.run_daskeval, cluster)
    Parallel(2)(map(delayed(load_peers), range(4)))  # joblib ends workers that have been idle.
    workers = {1: (), 2: get_descendants() - cluster}
    first_runs = {
        n: stopwatch.measure_call(partial(pair.run_peer, n), workers[n]) for n in pair.jobs
    }
    best = min(first_runs, key=lambda n: first_runs[n].seconds)
    peer_runs = repeat_call(partial(pair.run_peer, best), workers[best], [first_runs[best]])
    peer = f"{benchmark.peer}, n_jobs={best}" if len(first_runs) > 1 else benchmark.peer
    return (
        peer,
        daskeval_runs,
        peer_runs,
        pair.check_agreement(daskeval_runs[0].value, peer_runs[0].value),
    )


def compare_with_one_worker(benchmark):
    pair, runs = benchmark.create_pair(), []
    for count in (2, 1):
        before = get_descendants()
        with de.local_cluster(n_workers=count):
            races.bind_test_set(
                peers.cross_validate,
                partial(races.CustomForest, 5),
                partial(races.generate_data, 500),
            ).run_daskeval()
            runs.append(time_daskeval(pair.run_daskeval, get_descendants() - before))
    two, one = runs
    return "one worker", two, one, two[0].value.summary.equals(one[0].value.summary)


def time_first_calls(label):
    """daskeval runs first, so the peer benefits from any common imports."""
    benchmark = next(
        benchmark for benchmark in races.iter_cold_benchmarks() if benchmark.label == label
    )
    pair = benchmark.create_pair()
    daskeval_runs, peer_runs = (
        stopwatch.measure_call(pair.run_daskeval),
        stopwatch.measure_call(partial(pair.run_peer, 1)),
    )
    return daskeval_runs, peer_runs, pair.check_agreement(daskeval_runs.value, peer_runs.value)


def compare_cold_starts(benchmark):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        daskeval_runs, peer_runs, agreed = zip(
            *pool.map(time_first_calls, [benchmark.label] * COLD_RUNS), strict=True
        )
    return benchmark.peer, daskeval_runs, peer_runs, all(agreed)


def format_memory(runs):
    return (
        f"{max(run.peak_mib for run in runs):,.0f} (+{max(run.increase_mib for run in runs):,.0f})"
    )


def print_comparison(benchmark, allowance, peer, daskeval_runs, peer_runs, agreed):
    """Print a row, and return whether the goal was met and the results agree."""
    times, peer_times = ([run.seconds for run in runs] for runs in (daskeval_runs, peer_runs))
    ratio = median(peer_times) / median(times)
    if benchmark.goal:
        goal, met = f"{benchmark.goal:g}x", ratio >= benchmark.goal
    else:
        longest = median(peer_times) + allowance(median(peer_times))
        goal, met = f"{longest:.2f} s", median(times) <= longest
    print_row(
        benchmark.label,
        peer,
        f"{median(times):.3f}",
        f"{median(peer_times):.3f}",
        f"{ratio:.2f} ({min(peer_times) / max(times):.2f} to {max(peer_times) / min(times):.2f})",
        goal,
        "yes" if met else "NO",
        "agree" if agreed else "DIFFER",
        format_memory(daskeval_runs),
        format_memory(peer_runs),
    )
    return met and agreed


def run_part(title, benchmarks, measure, allowance=None):
    if benchmarks:
        print_heading(title, *COLUMNS, *MEMORY_COLUMNS)
    passed = True
    for benchmark in benchmarks:
        try:
            passed &= print_comparison(benchmark, allowance, *measure(benchmark))
        except FileNotFoundError as error:
            print(f"Skipped {benchmark.label}: no {error.filename}", file=sys.stderr)
        except ModuleNotFoundError as error:
            print(f"Skipped {benchmark.label}: {error}", file=sys.stderr)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to run")
    only = re.compile(parser.parse_args().only)

    def select_benchmarks(part, benchmarks):
        return [
            benchmark
            for benchmark in benchmarks
            if only.search(f"{part}: {benchmark.label} ({benchmark.peer})")
        ]

    targets = select_benchmarks("targets", races.iter_target_benchmarks()) + select_benchmarks(
        "intervals", races.iter_interval_benchmarks()
    )
    checks = select_benchmarks(
        "checks",
        [
            *races.iter_check_benchmarks(SMALL_ROW_COUNT),
            *races.iter_check_benchmarks(LARGE_ROW_COUNT),
        ],
    )
    passed = run_part(
        "From a cold start",
        select_benchmarks("cold", races.iter_cold_benchmarks()),
        compare_cold_starts,
        lambda _: 0.3,
    )
    passed &= run_part(
        "Two workers",
        select_benchmarks("workers", races.iter_fit_benchmarks()),
        compare_with_one_worker,
    )
    if targets or checks:
        before, client = get_descendants(), get_shared_client()
        warm_up(client)
        gc.freeze()  # The collection before each run need not visit the imported modules.
        measure = partial(compare_with_peer, get_descendants() - before)
        passed &= run_part("Targets", targets, measure)
        passed &= run_part("Every check", checks, measure, lambda peer: max(0.1 * peer, 0.2))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
