"""Every public function and command, on inputs of many shapes, and at ten times the size.

    python benchmarks/shapes.py [--only shapes growth commands] [--shapes NAME ...]

Prints the Markdown tables of docs/benchmarks.md. Calls are plain, with the embedded default cluster
up, and are timed once. The model is a logistic pipeline, which exposes overhead.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import stopwatch
from races import create_logistic
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from stopwatch import get_descendants, print_heading, print_row

import daskeval as de
from daskeval.engine.cluster.local import get_shared_client

REPLICATES = 10


def generate_table(rows, columns=20, classes=2):
    rng = np.random.default_rng(rows + columns)
    X = rng.standard_t(5, size=(rows, columns))
    margins = X[:, :5] @ rng.normal(size=(5, classes)) + rng.gumbel(size=(rows, classes))
    return pd.DataFrame(X).add_prefix("x"), margins.argmax(axis=1)


def generate_texts(rows):
    rng = np.random.default_rng(rows)
    y = rng.integers(2, size=rows)
    words = (rng.zipf(1.3, size=(rows, 30)) + y[:, None] * (rng.random((rows, 30)) < 0.1)) % 2000
    return pd.Series([" ".join(f"w{word}" for word in row) for row in words]), y


def generate_sparse(rows):
    X, y = generate_texts(rows)
    return TfidfVectorizer().fit_transform(X), y


def create_tf_idf():
    return make_pipeline(TfidfVectorizer(), LogisticRegression())


def partition_table(X):
    return dd.from_pandas(X, npartitions=8)


def keep_table(X):
    return X


# The data factory, the model factory, and the conversion of the features.
SHAPES = {
    "small": (partial(generate_table, 300, 8), create_logistic, keep_table),
    "wide": (partial(generate_table, 1000, 2000), create_logistic, keep_table),
    "tall": (partial(generate_table, 300_000), create_logistic, keep_table),
    "texts": (partial(generate_texts, 5000), create_tf_idf, keep_table),
    "sparse": (partial(generate_sparse, 5000), LogisticRegression, keep_table),
    "classes": (partial(generate_table, 10_000, 20, 20), create_logistic, keep_table),
    "polars": (partial(generate_table, 30_000), create_logistic, pl.from_pandas),
    "dask": (partial(generate_table, 30_000), create_logistic, partition_table),
}


def iter_calls(data, create_model, convert, directory, replicates=REPLICATES):
    """Pairs of name and call, in the order in which they must run."""
    X, y = data()
    fitted, half, state = create_model().fit(X, y), len(y) // 2, {}
    scores, halves, X = fitted.predict_proba(X), (convert(X[:half]), convert(X[half:])), convert(X)
    counts = {
        "bootstrap": {"n_resamples": replicates},
        "y_randomization": {"n_permutations": replicates},
        "perturbation_test": {"n_repeats": replicates},
        "permutation_importance": {"n_repeats": replicates // 5},
    }

    def evaluate():
        checks = {"cross_validate": {}, "holdout": {}, "leakage": {}} | counts
        state["report"] = de.evaluate(create_model(), X, y, checks=checks)

    def bind_check(function, model):
        name = function.__name__
        return name, partial(function, model, X, y, **counts.get(name, {}))

    yield "score_predictions", partial(de.score_predictions, y, y_score=scores)
    for function in (de.score, de.perturbation_test, de.permutation_importance):
        yield bind_check(function, fitted)
    for function in (de.holdout, de.cross_validate, de.bootstrap, de.y_randomization):
        yield bind_check(function, create_model())
    for function in (de.learning_curve, de.feature_curve):
        yield bind_check(function, create_model())
    yield "adversarial_validation", partial(de.adversarial_validation, *halves)
    yield "evaluate", evaluate
    yield "to_html", lambda: state["report"].to_html(directory / "page.html")
    yield "save", lambda: state["report"].save(directory / "saved")
    yield "load", lambda: de.load(directory / "saved")


def measure_calls(*arguments, **options):
    """Each call's measurement, or None if the call rejects this input."""
    runs = {}
    for name, call in iter_calls(*arguments, **options):
        try:
            runs[name] = stopwatch.measure_call(call, get_descendants())
            print(f"{name}: {runs[name].seconds:.2f} s", file=sys.stderr)
        except ValueError as error:
            runs[name] = None
            print(f"{name}: {error}", file=sys.stderr)
    return runs


def print_columns(title, columns, format_cell):
    print_heading(title, "Call", *columns)
    for name in next(iter(columns.values())):
        print_row(name, *(format_cell(name, runs[name]) for runs in columns.values()))


def benchmark_shapes(directory, names):
    columns = {name: measure_calls(*SHAPES[name], directory) for name in names}
    print_columns("Shapes", columns, lambda _, run: f"{run.seconds:.2f}" if run else "refused")


def benchmark_growth(directory, _):
    def measure_size(rows=10_000, columns=20, **options):
        return measure_calls(
            partial(generate_table, rows, columns),
            create_logistic,
            keep_table,
            directory,
            **options,
        )

    base = measure_size()
    columns = {
        "10,000 by 20": base,
        "Rows": measure_size(rows=100_000),
        "Columns": measure_size(columns=200),
        "Replicates": measure_size(replicates=10 * REPLICATES),
    }

    def format_cell(name, run):
        time = f"{run.seconds / base[name].seconds:.1f}x"
        return f"{f'{run.seconds:.2f} s' if run is base[name] else time} (+{run.increase_mib:,.0f})"

    print_columns("Growth", columns, format_cell)


def benchmark_commands(directory, _):
    def time_command(line):
        words = [sys.executable, "-m", "daskeval", *line.split()]
        call = partial(subprocess.run, words, cwd=directory, check=True, capture_output=True)
        return f"{stopwatch.measure_call(call).seconds:.1f}"

    lines = {
        "run": "run {0}.csv --target y --model logistic --out {0}",
        "score": "score {0}.csv --target y --score x0",
        "show": "show {0}",
    }
    for name in ("small", "tall"):
        X, y = SHAPES[name][0]()
        X.assign(y=y).round(4).to_csv(directory / f"{name}.csv", index=False)
    print_heading("Commands", "Command", "small", "tall")
    for command, line in lines.items():
        print_row(command, time_command(line.format("small")), time_command(line.format("tall")))


def main():
    parts = {"commands": benchmark_commands, "shapes": benchmark_shapes, "growth": benchmark_growth}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.only:
            if name != "commands":
                with get_shared_client().as_current():
                    measure_calls(
                        *SHAPES["small"], Path(temporary)
                    )  # Every process does its imports.
            parts[name](Path(temporary), arguments.shapes)


if __name__ == "__main__":
    main()
