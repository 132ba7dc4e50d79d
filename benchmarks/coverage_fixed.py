"""Coverage of the 95% confidence intervals of a fixed model.

    python benchmarks/coverage_fixed.py [--data-sets 2000]

Prints the Markdown table of docs/coverage.md, and exits with 1 if a default interval covers
under 93% in a cell where both classes have 20 rows.
"""

import argparse
import itertools
from dataclasses import dataclass, replace

import dask
import numpy as np
from scipy import special

import daskeval as de
from daskeval.metrics import IntervalOptions, LabeledPredictions, resolve_metrics
from daskeval.metrics.reliability_notes import MIN_UNITS_PER_CLASS
from daskeval.metrics.resampling import Resampler
from daskeval.metrics.sample import Sample
from daskeval.metrics.summary import compute_estimates
from daskeval.metrics.uncertainty import compute_critical_value

METRICS = resolve_metrics(["accuracy", "recall", "f1", "roc_auc"], 2)
GROUP_COUNTS = {50: 10, 200: 30, 2000: 100}
SHARED_VARIANCE = 0.5
SHARED_LABELS = 0.5
# The 5th and 195th of 199 resamples are the 2.5% and 97.5% points, without interpolation.
RESAMPLES = 199
BATCH_SIZE = 250
MIN_COVERAGE = 0.93


@dataclass(frozen=True)
class Scenario:
    """Normal scores of unit variance, with the Bayes-optimal threshold."""

    grouped: bool
    row_count: int
    prevalence: float
    auc: float

    @property
    def distance(self):
        return np.sqrt(2) * special.ndtri(self.auc)

    @property
    def threshold(self):
        return self.distance / 2 - special.logit(self.prevalence) / self.distance

    @property
    def is_large_enough(self):
        return self.row_count * self.prevalence >= MIN_UNITS_PER_CLASS

    def compute_true_values(self):
        recall = special.ndtr(self.distance - self.threshold)
        tp, fp = self.prevalence * recall, (1 - self.prevalence) * special.ndtr(-self.threshold)
        f1 = 2 * tp / (tp + fp + self.prevalence)
        return np.array([tp + 1 - self.prevalence - fp, recall, f1, self.auc])

    def draw_predictions(self, rng):
        truth, noise = rng.random(self.row_count) < self.prevalence, rng.normal(size=self.row_count)
        groups = None
        if self.grouped:
            count = GROUP_COUNTS[self.row_count]
            groups = rng.choice(count, self.row_count, p=rng.dirichlet(np.full(count, 4)))
            group_truth = rng.random(count) < self.prevalence
            truth = np.where(rng.random(self.row_count) < SHARED_LABELS, group_truth[groups], truth)
            shared = rng.normal(size=(count, 2))[groups, truth.astype(int)]
            noise = np.sqrt(SHARED_VARIANCE) * shared + np.sqrt(1 - SHARED_VARIANCE) * noise
        scores = noise + self.distance * truth
        labels = (scores >= self.threshold).astype(np.int8)
        return LabeledPredictions(truth.astype(np.int8), (0, 1), 1, labels, scores, groups=groups)


def compute_intervals(predictions, seed):
    """(method, metric, low and high): the default, the plain t, the percentile bootstrap."""
    options, sample = IntervalOptions(resamples=RESAMPLES, seed=seed), Sample(predictions)
    estimates, default = compute_estimates(sample, METRICS, options)
    naive = default
    if predictions.groups is not None:
        naive = compute_estimates(Sample(replace(predictions, groups=None)), METRICS, options)[1]
    half_width = compute_critical_value(options.level, len(predictions.truth)) * np.array(
        [i.std for i in naive]
    )
    with np.errstate(all="ignore"):
        resamples = Resampler(sample, options).resample_metrics(sample, METRICS, estimates)
    defined = [np.sort(values[np.isfinite(values)]) for values in resamples]
    return [
        [(interval.low, interval.high) for interval in default],
        np.column_stack([estimates - half_width, estimates + half_width]).clip(0, 1),
        [values[[(len(values) + 1) // 40 - 1, -((len(values) + 1) // 40)]] for values in defined],
    ]


def simulate_intervals(scenario, index, seeds):
    """The intervals of one data set per seed. A data set with a single class is redrawn."""
    intervals = []
    for seed in seeds:
        rng = np.random.default_rng([index, seed])
        predictions = scenario.draw_predictions(rng)
        while not predictions.truth.any():
            predictions = scenario.draw_predictions(rng)
        intervals.append(compute_intervals(predictions, seed))
    return np.array(intervals)


def summarize_coverage(scenario, intervals):
    """Coverage and mean width of the defined intervals, and the fraction without a default one."""
    low, high, true = intervals[..., 0], intervals[..., 1], scenario.compute_true_values()
    is_defined = np.isfinite(low)
    coverage = ((low <= true) & (true <= high)).sum(0) / is_defined.sum(0)
    return coverage, np.nanmean(high - low, 0), 1 - is_defined[:, 0].all(1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=2000, help="data sets per cell")
    seeds = range(parser.parse_args().data_sets)
    settings = itertools.product([False, True], GROUP_COUNTS, [0.5, 0.1], [0.7, 0.95])
    scenarios = [Scenario(*setting) for setting in settings]
    tasks = [
        [
            dask.delayed(simulate_intervals)(scenario, index, seeds[i : i + BATCH_SIZE])
            for i in seeds[::BATCH_SIZE]
        ]
        for index, scenario in enumerate(scenarios)
    ]
    with de.local_cluster():
        batches = dask.compute(*tasks)
    print("| Groups | Rows | Positives | AUC | Interval | Accuracy | Recall | F1 | AUC |")
    print("|---:|---:|---:|---:|---|---:|---:|---:|---:|")
    lowest, withheld = 1.0, []
    for scenario, intervals in zip(scenarios, batches, strict=True):
        coverage, width, missing = summarize_coverage(scenario, np.concatenate(intervals))
        groups = GROUP_COUNTS[scenario.row_count] if scenario.grouped else "none"
        mark = "" if scenario.is_large_enough else " †"
        keys = (
            f"{groups} | {scenario.row_count:,} | {scenario.prevalence:.0%}{mark} | {scenario.auc}"
        )
        for i, method in enumerate(["**default**", "plain t", "percentile"]):
            texts = (f"{100 * c:.1f} ({w:.3f})" for c, w in zip(coverage[i], width[i], strict=True))
            print(f"| {keys if i == 0 else '| | |'} | {method} | {' | '.join(texts)} |")
        lowest = min(lowest, coverage[0].min() if scenario.is_large_enough else 1)
        if missing:
            withheld.append(f"{missing:.1%} in {keys.replace(' |', ',')}")
    print(f"\nLowest default coverage where both classes have 20 rows: {lowest:.1%}")
    print("Data sets with a default interval withheld:", "; ".join(withheld) or "none")
    return int(lowest < MIN_COVERAGE)


if __name__ == "__main__":
    raise SystemExit(main())
