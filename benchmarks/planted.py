"""Injects one defect at a time into generated data, and counts how often the verdicts detect it.

    python benchmarks/planted.py [--seeds 20] [--first-seed 100] [--show]

Prints the Markdown table of docs/verdicts.md, and exits with 1 if a case is correct in under 95%
of the seeds. --show prints each verdict that is not a pass.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import daskeval as de
from daskeval.checks.registry import CHECKS

TRAIN_ROWS, TEST_ROWS, TARGET = 1000, 500, "y"
WEIGHTS = {"a": 1.5, "b": -1.0, "c": 0.7, "d": 0.0, "e": 0.0}
FEWER_REPLICATES = {
    "bootstrap": {"n_resamples": 20},
    "y_randomization": {"n_permutations": 39},
    "permutation_importance": {"n_repeats": 5},
}
DEFAULT_CHECKS = {n: FEWER_REPLICATES.get(n, {}) for n, c in CHECKS.items() if c.runs_by_default}
MIN_DETECTION_RATE = 0.95


@dataclass(frozen=True)
class Trial:
    model: Any
    train: pd.DataFrame
    test: pd.DataFrame
    # Text that the verdict's reason must contain to count as a detection.
    expected_text: str = ""

    def transform_tables(self, transform, expected_text):
        return replace(
            self,
            train=transform(self.train),
            test=transform(self.test),
            expected_text=expected_text,
        )


def draw_table(rng, rows):
    """Normal features, and labels from a logistic model of them: the best AUC is about 0.86."""
    table = pd.DataFrame(rng.normal(size=(rows, len(WEIGHTS))), columns=list(WEIGHTS))
    margin = table @ pd.Series(WEIGHTS) + rng.logistic(size=rows)
    return table.assign(**{TARGET: (margin > 0).astype(int)})


def permute_labels(clean, rng):
    return clean.transform_tables(lambda t: t.assign(y=rng.permutation(t.y)), "permuted")


def leak_target(clean, rng):
    column = str(rng.choice(["d", "e"]))
    return clean.transform_tables(
        lambda t: t.assign(**{column: t.y + 0.3 * t[column]}), repr(column)
    )


def shift_feature(clean, rng):
    column = str(rng.choice(list(WEIGHTS)))
    test = clean.test.assign(**{column: clean.test[column] + 1})
    return replace(clean, test=test, expected_text=f"drifted, most in {column!r}")


def duplicate_rows(clean, rng):
    copies = clean.train.sample(TEST_ROWS // 20, random_state=rng)
    test = pd.concat([clean.test[len(copies) :], copies], ignore_index=True)
    return replace(clean, test=test, expected_text=f"{len(copies)} test rows")


def use_overfitted_model(clean, rng):
    return replace(clean, model=DecisionTreeClassifier(), expected_text="overfits")


def add_noise_sensitivity(clean, rng):
    """The strongest signal becomes the small difference between two large columns."""
    return clean.transform_tables(lambda t: t.assign(a=t.d + 0.05 * t.a), "sensitive to noise")


def use_majority_model(clean, rng):
    def make_imbalanced(table):
        return table.assign(y=(table.a.rank() > 0.95 * len(table)).astype(int), a=table.a + table.d)

    trial = clean.transform_tables(make_imbalanced, "accuracy is 0.950")
    return replace(trial, model=DummyClassifier(strategy="most_frequent"))


@dataclass(frozen=True)
class Case:
    description: str
    inject_defect: Callable[[Trial, np.random.Generator], Trial]
    # The check that must report the defect; None if no verdict may fail.
    check: str | None = None
    status: str = "warn"

    def run_trial(self, seed):
        """The report, and whether its verdicts are correct."""
        rng = np.random.default_rng([seed, *self.description.encode()])
        clean = Trial(
            LinearDiscriminantAnalysis(), draw_table(rng, TRAIN_ROWS), draw_table(rng, TEST_ROWS)
        )
        trial = self.inject_defect(clean, rng)
        options = {"test": (trial.test, TARGET), "checks": DEFAULT_CHECKS, "random_state": seed}
        report = de.evaluate(trial.model, trial.train, TARGET, **options)
        if self.check is None:
            return report, report.passed
        verdicts = report.verdicts.query("check == @self.check and status == @self.status")
        return report, any(trial.expected_text in reason for reason in verdicts["reason"])


CASES = (
    Case("Random labels", permute_labels, "y_randomization", "fail"),
    Case("A leaked target", leak_target, "leakage"),
    Case("A shifted column", shift_feature, "adversarial_validation"),
    Case("Shared rows", duplicate_rows, "adversarial_validation", "fail"),
    Case("An overfitted model", use_overfitted_model, "cross_validate"),
    Case("A fragile model", add_noise_sensitivity, "perturbation_test"),
    Case("A majority-class model", use_majority_model, "score", "fail"),
    Case("Nothing", lambda clean, rng: clean),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--show", action="store_true", help="print the verdicts that do not pass")
    arguments = parser.parse_args()
    count, min_correct = arguments.seeds, arguments.seeds
    print("| Planted | Expected verdict | Correct | Report failed | Other checks that flagged |")
    print("|---|---|---:|---:|---|")
    for case in CASES:
        correct, failed, others = 0, 0, Counter()
        for seed in range(arguments.first_seed, arguments.first_seed + count):
            report, is_correct = case.run_trial(seed)
            correct, failed = correct + is_correct, failed + (not report.passed)
            flagged = report.verdicts.query("status in ('warn', 'fail')")
            others.update(set(flagged["check"]) - {case.check})
            for verdict in flagged.itertuples() if arguments.show else ():
                print(f"  {seed} {verdict.check} {verdict.status}: {verdict.reason}")
        expected = f"`{case.check}`: {case.status}" if case.check else "No fail"
        other_checks = ", ".join(f"`{check}` {n}" for check, n in sorted(others.items())) or "None"
        cells = (case.description, expected, f"{correct} of {count}", failed, other_checks)
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        min_correct = min(min_correct, correct)
    return int(min_correct < MIN_DETECTION_RATE * count)


if __name__ == "__main__":
    raise SystemExit(main())
