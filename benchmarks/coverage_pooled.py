"""Coverage of the intervals of the bootstrap and of pooled leave-one-out estimates.

    python benchmarks/coverage_pooled.py [--data-sets 200]

Prints a Markdown table of docs/coverage.md.
"""

import argparse

import dask
import numpy as np
from coverage_refit import ALPHA, BLOCK_WIDTH, METRICS, NearestMean, Population
from sklearn.model_selection import LeaveOneOut

import daskeval as de


def run_bootstrap(X, y, seed):
    """The .632+ summary rows, and no comparison."""
    result = de.bootstrap(NearestMean(), X, y, n_resamples=20, metrics=METRICS, random_state=seed)
    return result.summary.query("method == '.632+'"), np.full(len(METRICS), np.nan)


def run_leave_one_out(X, y, seed):
    """The first model's summary rows, and whether it is found to differ from an equal one."""
    models = {"a": NearestMean(), "b": NearestMean(BLOCK_WIDTH)}
    result = de.cross_validate(models, X, y, cv=LeaveOneOut(), metrics=METRICS, random_state=seed)
    return result.summary.query("model == 'a'"), result.comparison["p_value"] <= ALPHA


CASES = (
    ("`bootstrap`, .632+", run_bootstrap, Population(100, 0.5, (0.75,))),
    ("`bootstrap`, .632+", run_bootstrap, Population(100, 0.2, (0.95,))),
    ("Leave-one-out", run_leave_one_out, Population(30, 0.5, (0.75, 0.75))),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=200)
    data_set_count = parser.parse_args().data_sets
    # On a busy machine these tiny calls would look slow, and move to the slower cluster.
    dask.config.set({"daskeval.executor": "thread"})
    print("| Check | Data | Metric | Coverage | Width | Type I error |")
    print("|---|---|---|---:|---:|---:|")
    for name, run_check, population in CASES:
        trials = []
        for seed in range(data_set_count):
            X, y = population.draw_sample(np.random.default_rng(seed))
            rows, is_significant = run_check(X, y, seed)
            true, low, high = (
                population.compute_true_scores(NearestMean().fit(X, y)),
                rows["low"],
                rows["high"],
            )
            trials.append([(low <= true) & (high >= true), high - low, is_significant])
        means = np.array(trials, float).mean(axis=0).T
        for metric, (coverage, width, type_i_error) in zip(METRICS, means, strict=True):
            cells = [
                name,
                f"{population}, AUC {population.aucs[0]}",
                metric,
                f"{100 * coverage:.1f}",
            ]
            cells += [f"{width:.3f}", "" if np.isnan(type_i_error) else f"{100 * type_i_error:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
