"""Coverage, type I error and power of the checks that refit a model.

    python benchmarks/coverage_refit.py [--data-sets 2000] [--power-sets 500] [--keep DIR]

Prints the Markdown tables of docs/coverage.md, and exits with 1 if an interval covers under 92%
or a test has a type I error above 6.5%. With --keep, a rerun resumes from the saved trials.
"""

import argparse
import gc
import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin

import daskeval as de

METRICS = ["accuracy", "roc_auc"]
FOLDS, BLOCK_WIDTH, ALPHA = 5, 3, 0.05
# With 19 permutations, p = 0.05 is exactly the probability that the true labels rank first.
PERMUTATIONS = 19
MIN_COVERAGE, MAX_TYPE_I_ERROR = 0.92, 0.065


class NearestMean(ClassifierMixin, BaseEstimator):
    """Predicts the class with the nearest mean, in the three features starting at `first`."""

    def __init__(self, first=0):
        self.first = first

    def fit(self, X, y):
        X, self.classes_ = X[:, self.first : self.first + BLOCK_WIDTH], np.unique(y)
        low, high = (X[y == label].mean(axis=0) for label in self.classes_)
        self.direction_, self.middle_ = high - low, (high + low) / 2
        return self

    def decision_function(self, X):
        return (X[:, self.first : self.first + BLOCK_WIDTH] - self.middle_) @ self.direction_

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]


@dataclass(frozen=True)
class Population:
    """Normal features in blocks of three. `aucs` has each block's Bayes-optimal AUC."""

    rows: int
    prevalence: float
    aucs: tuple[float, ...]

    def __str__(self):
        return f"{self.rows} rows, {self.prevalence:.0%} positive"

    @property
    def shift(self):
        return np.repeat(special.ndtri(self.aucs) * np.sqrt(2 / BLOCK_WIDTH), BLOCK_WIDTH)

    def draw_sample(self, rng):
        y = np.zeros(self.rows, int)
        while min(y.sum(), self.rows - y.sum()) < FOLDS:
            y = (rng.random(self.rows) < self.prevalence).astype(int)
        return rng.normal(size=(self.rows, len(self.shift))) + np.outer(y, self.shift), y

    def compute_true_scores(self, model):
        """The exact accuracy and AUC, on new rows, of a model fitted on the first block."""
        unit = model.direction_ / np.linalg.norm(model.direction_)
        distance, threshold = self.shift[:BLOCK_WIDTH] @ unit, model.middle_ @ unit
        recall, specificity = special.ndtr([distance - threshold, threshold])
        accuracy = self.prevalence * recall + (1 - self.prevalence) * specificity
        return [accuracy, special.ndtr(distance / np.sqrt(2))]


def run_fold_trial(population, rng, seed):
    """Per metric: the true score, both intervals, and both tests of one block against the other."""
    X, y = population.draw_sample(rng)
    models = {"a": NearestMean(), "b": NearestMean(BLOCK_WIDTH)}
    result = de.cross_validate(models, X, y, cv=FOLDS, metrics=METRICS, random_state=seed)
    a, b = result.replicates["value"].to_numpy().reshape(2, FOLDS, len(METRICS))
    half_width = stats.t.ppf(1 - ALPHA / 2, FOLDS - 1) / np.sqrt(FOLDS)
    differences = a - b
    return {
        "true": population.compute_true_scores(NearestMean().fit(X, y)),
        "default": [result.summary[end].tolist()[:2] for end in ("low", "high")],
        "plain t": (a.mean(0) + np.outer([-half_width, half_width], a.std(0, ddof=1)))
        .clip(0, 1)
        .tolist(),
        "rejected": (result.comparison["p_value"] <= ALPHA).tolist(),
        "plain t rejected": (
            abs(differences.mean(0)) > half_width * differences.std(0, ddof=1)
        ).tolist(),
    }


def run_cv_permutation_trial(population, rng, seed):
    return _run_permutation_test(*population.draw_sample(rng), None, seed)


def run_test_permutation_trial(population, rng, seed):
    return _run_permutation_test(*population.draw_sample(rng), population.draw_sample(rng), seed)


def _run_permutation_test(X, y, test, seed):
    options = {"n_permutations": PERMUTATIONS, "interval": "none", "random_state": seed}
    result = de.y_randomization(NearestMean(), X, y, test=test, cv=3, **options)
    return {"rejected": (result.summary["p_value"] <= ALPHA).tolist()}


def run_adversarial_trial(population, rng, seed):
    X, domain = population.draw_sample(rng)
    result = de.adversarial_validation(
        X[domain == 0], X[domain == 1], model=NearestMean(), interval="none", random_state=seed
    )
    return {"rejected": (result.summary["p_value"] <= ALPHA).tolist()}


# These names are part of each trial's seed: changing one changes the published tables.
SEED_NAMES = {
    run_fold_trial: "folds",
    run_cv_permutation_trial: "shuffles_by_folds",
    run_test_permutation_trial: "shuffles_on_test_set",
    run_adversarial_trial: "adversary",
}


def run_trials(trial, population, count, directory):
    """Each field of `count` trials, as an array. A file caches one line per trial."""
    name = f"{SEED_NAMES[trial]}-{population.rows}-{population.prevalence}-{population.aucs}"
    path = directory / f"{name}.jsonl"
    path.touch()
    trials = [json.loads(line) for line in path.read_text().splitlines()][:count]
    started = time.process_time()
    with path.open("a") as file:
        for seed in range(len(trials), count):
            rng = np.random.default_rng([seed, *path.name.encode()])
            trials.append(trial(population, rng, seed))
            print(json.dumps(trials[-1]), file=file, flush=True)
    print(f"{path.stem}: {time.process_time() - started:.1f} s of CPU", file=sys.stderr)
    return {name: np.array([record[name] for record in trials]) for name in trials[0]}


def format_coverage_rows(population, trials):
    """Table rows, and the lowest coverage of the default interval."""
    rows, lowest = [], 1.0
    for index, metric in enumerate(METRICS):
        true, cells = trials["true"][:, index], []
        for method in ("default", "plain t"):
            low, high = trials[method][:, :, index].T
            # An undefined interval counts as a miss.
            conditional, mean = (np.mean((low <= t) & (t <= high)) for t in (true, true.mean()))
            cells.append(
                f"{100 * conditional:.1f} | {100 * mean:.1f} | {np.nanmean(high - low):.3f}"
            )
            lowest = min(lowest, conditional, mean) if method == "default" else lowest
        rows.append(f"| {population}, AUC {population.aucs[0]} | {metric} | {' | '.join(cells)} |")
    return rows, lowest


def format_rejection_rows(name, null, effect, null_trials, effect_trials):
    """Table rows, and the highest type I error of the default test."""
    metrics, rows = METRICS[-null_trials["rejected"].shape[1] :], []
    for field, label in (("rejected", name), ("plain t rejected", "The same by a plain paired t")):
        for index, metric in enumerate(metrics if field in null_trials else ()):
            rates = " | ".join(
                f"{100 * f[field][:, index].mean():.1f}" for f in (null_trials, effect_trials)
            )
            aucs = " against ".join(map(str, effect.aucs))
            rows.append(f"| {label} | {null} | {metric} | {rates} | AUC {aucs} |")
    return rows, null_trials["rejected"].mean(axis=0).max()


# A test, its trial function, the population under the null, and the AUCs under the alternative.
TESTS = (
    (
        "Two models, `cross_validate`",
        run_fold_trial,
        Population(100, 0.5, (0.75, 0.75)),
        (0.9, 0.7),
    ),
    ("`y_randomization`, 3 folds", run_cv_permutation_trial, Population(60, 0.5, (0.5,)), (0.75,)),
    ("`adversarial_validation`", run_adversarial_trial, Population(200, 0.5, (0.5,)), (0.7,)),
    (
        "Two models, `cross_validate`",
        run_fold_trial,
        Population(100, 0.2, (0.95, 0.95)),
        (0.95, 0.75),
    ),
    (
        "`y_randomization`, test set",
        run_test_permutation_trial,
        Population(60, 0.5, (0.5,)),
        (0.75,),
    ),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=2000, help="for coverage and type I error")
    parser.add_argument("--power-sets", type=int, default=500, help="for power")
    parser.add_argument("--keep", type=Path, help="a directory for the finished trials")
    arguments = parser.parse_args()
    # On a busy machine these tiny calls would look slow, and move to the slower cluster.
    dask.config.set({"daskeval.executor": "thread"})
    gc.freeze()
    coverage, rejections = [], []
    with tempfile.TemporaryDirectory() as temporary:
        directory = arguments.keep or Path(temporary)
        directory.mkdir(parents=True, exist_ok=True)
        for name, trial, null, aucs in TESTS:
            effect = Population(null.rows, null.prevalence, aucs)
            null_trials = run_trials(trial, null, arguments.data_sets, directory)
            effect_trials = run_trials(trial, effect, arguments.power_sets, directory)
            rejections.append(format_rejection_rows(name, null, effect, null_trials, effect_trials))
            coverage += [format_coverage_rows(null, null_trials)] if trial is run_fold_trial else []
    headings = "conditional | mean | width"
    print(f"| Data | Metric | **Default**: {headings} | Plain t: {headings} |")
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    print(*(row for rows, _ in coverage for row in rows), sep="\n")
    print("\n| Test | Data | Metric | Type I error | Power | Power measured at |")
    print("|---|---|---|---:|---:|---|")
    print(*(row for rows, _ in sorted(rejections) for row in rows), sep="\n")
    lowest, highest = min(low for _, low in coverage), max(high for _, high in rejections)
    print(f"\nLowest coverage: {lowest:.1%}. Highest type I error: {highest:.1%}.")
    return int(lowest < MIN_COVERAGE or highest > MAX_TYPE_I_ERROR)


if __name__ == "__main__":
    raise SystemExit(main())
