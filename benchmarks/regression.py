"""Holds that a refactoring changes no result.

    python benchmarks/regression.py record FILE     # before the change
    python benchmarks/regression.py compare FILE    # after it

It runs the contract cases and several reports, in memory and partitioned, and compares every table
exactly: values, columns, dtypes and statuses. Sentences and measured times are left out.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import GaussianNB

import daskeval as de

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import contract_cases as cases

IGNORED_COLUMNS = ["fit_seconds", "predict_seconds", "reason"]
CHECKS = {
    "score": {},
    "holdout": {},
    "cross_validate": {"cv": 3},
    "bootstrap": {"n_resamples": 4},
    "y_randomization": {"cv": 2, "n_permutations": 4},
    "leakage": {},
    "adversarial_validation": {"cv": 2},
    "perturbation_test": {"n_repeats": 2},
    "permutation_importance": {"n_repeats": 2},
}


def iter_results(client: object) -> Iterator[tuple[str, de.Result | de.Report]]:
    train, test = cases.create_mixed_frame(), cases.create_mixed_frame(200, seed=1, shift=1)
    models = cases.create_mixed_models()
    models["forest"][-1].set_params(random_state=0)
    fitted = {name: clone(m).fit(train.drop(columns="y"), train["y"]) for name, m in models.items()}
    for check, call in cases.create_check_calls(models, fitted, train, "y", test).items():
        yield f"frame {check}", call()
    (X, y), (X_test, y_test) = (
        cases.create_numeric_table(),
        cases.create_numeric_table(seed=1, shift=1),
    )
    model = GaussianNB().fit(X, y)
    for check, call in cases.create_check_calls(model, model, X, y, X_test).items():
        yield f"array {check}", call()
    yield "predictions", de.score_predictions(y_test, y_score=model.predict_proba(X_test))
    yield "leave-one-out", de.cross_validate(model, X[::10], y[::10], cv=LeaveOneOut())

    rng, rows = np.random.default_rng(0), np.arange(len(y))
    roles = {"groups": rng.permutation(rows) // 4, "sample_weight": rng.exponential(size=len(y))}
    boosting = HistGradientBoostingClassifier(max_iter=5)
    yield "test set", de.evaluate(fitted, train, "y", test=(test, "y"), checks=CHECKS, by="colour")
    yield "groups", de.evaluate(boosting, X, y == 1, checks=CHECKS, **roles)
    options = {"time": rng.permutation(rows), "threshold": "f1", "metrics": ["f1", "brier", "mcc"]}
    yield "time", de.evaluate(GaussianNB(), X, y > 0, checks=CHECKS, **options)

    frames = [dd.from_pandas(table, 3, sort=False) for table in (train, test)]
    options = {"checks": CHECKS, "client": client}
    yield "partitioned", de.evaluate(models, frames[0], "y", test=(frames[1], "y"), **options)
    blocks, streamed = da.from_array(X, (70, 4)), SGDClassifier("log_loss")
    yield "streamed", de.cross_validate(streamed, blocks, y, fit_mode="stream", client=client)


def collect_tables() -> dict[str, pd.DataFrame]:
    tables = {}
    with de.local_cluster(n_workers=1) as client:
        for case, outcome in iter_results(client):
            is_report = isinstance(outcome, de.Report)
            if is_report:
                tables[f"{case}: verdicts"] = outcome.verdicts
                tables[f"{case}: cost"] = pd.DataFrame(outcome.info["cost"])
            for result in outcome.values() if is_report else [outcome]:
                prefix = f"{case}: {result.check}"
                tables |= {f"{prefix}.{name}": table for name, table in result.all_tables.items()}
                entries = {**result.info, "plot_kinds": result.plot_kinds}
                tables[f"{prefix}.info"] = pd.Series(entries).sort_index().map(repr).to_frame()
    return {name: t.drop(columns=IGNORED_COLUMNS, errors="ignore") for name, t in tables.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    args = parser.parse_args()
    tables = collect_tables()
    if args.action == "record":
        pd.to_pickle(tables, args.file)
        print(f"{len(tables)} tables recorded.")
        return 0
    expected = pd.read_pickle(args.file)
    differences = [f"{name} is missing or new" for name in tables.keys() ^ expected.keys()]
    for name in tables.keys() & expected.keys():
        try:
            pd.testing.assert_frame_equal(tables[name], expected[name], check_exact=True, obj=name)
        except AssertionError as error:
            differences.append(str(error))
    print("\n".join(differences) or f"{len(tables)} tables are identical.")
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
