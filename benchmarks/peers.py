"""Each check paired with equivalent code that does not use daskeval. Results must agree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import inspection, metrics, model_selection
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold

import daskeval as de

FIVE_METRICS = ["accuracy", "precision", "recall", "f1", "roc_auc"]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
EXACT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Pair:
    """`read_result(run_daskeval())` returns the values of `run_peer(n_jobs)`, and a tolerance."""

    run_daskeval: Callable
    run_peer: Callable
    read_result: Callable
    jobs: tuple[int, ...] = (1, 2)

    def check_agreement(self, result, numbers):
        values, tolerance = self.read_result(result)
        return bool(np.all(np.abs(np.asarray(values) - np.asarray(numbers)) <= tolerance))


def read_exact_estimates(result):
    return result.summary["estimate"], EXACT_TOLERANCE


def read_random_estimates(summary, column="estimate"):
    """The random draws differ, so the means may be five standard errors apart."""
    return summary[column], 5 * summary["std"] * np.sqrt(2 / summary["n"]) + 1e-3


def compute_five_metrics(y, labels, scores):
    label_metrics = (
        metrics.accuracy_score,
        metrics.precision_score,
        metrics.recall_score,
        metrics.f1_score,
    )
    return [*(metric(y, labels) for metric in label_metrics), metrics.roc_auc_score(y, scores)]


def score_model(model, X, y):
    return compute_five_metrics(y, model.predict(X), model.predict_proba(X)[:, 1])


def score_with_curves(y, labels, scores):
    metrics.confusion_matrix(y, labels)
    metrics.roc_curve(y, scores)
    metrics.precision_recall_curve(y, scores)
    return compute_five_metrics(y, labels, scores)


def score(model, X, y):
    return Pair(
        partial(de.score, model, X, y, metrics=FIVE_METRICS),
        lambda _: score_with_curves(y, model.predict(X), model.predict_proba(X)[:, 1]),
        read_exact_estimates,
        jobs=(1,),
    )


def score_predictions(model, X, y):
    labels, scores = model.predict(X), model.predict_proba(X)[:, 1]
    return Pair(
        partial(de.score_predictions, y, labels, scores, metrics=FIVE_METRICS),
        lambda _: score_with_curves(y, labels, scores),
        read_exact_estimates,
        jobs=(1,),
    )


def holdout(model, X, y):
    def run_peer(_):
        split = model_selection.train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
        X_train, X_test, y_train, y_test = split
        return score(clone(model).fit(X_train, y_train), X_test, y_test).run_peer(1)

    def read_result(result):
        # Each side holds out other rows.
        summary = result.summary
        return summary["estimate"], 1.5 * (summary["high"] - summary["low"])

    return Pair(
        partial(de.holdout, model, X, y, metrics=FIVE_METRICS), run_peer, read_result, jobs=(1,)
    )


def cross_validate(model, X, y, cv=FOLDS):
    def run_peer(n_jobs):
        output = model_selection.cross_validate(
            model, X, y, cv=cv, scoring=FIVE_METRICS, n_jobs=n_jobs
        )
        return [output[f"test_{name}"].mean() for name in FIVE_METRICS]

    run_daskeval = partial(de.cross_validate, model, X, y, cv=cv, metrics=FIVE_METRICS)
    return Pair(run_daskeval, run_peer, read_exact_estimates)


def score_out_of_bag(model, X, y, seed):
    drawn = np.random.default_rng(seed).integers(len(y), size=len(y))
    is_out_of_bag = np.bincount(drawn, minlength=len(y)) == 0
    return score_model(
        clone(model).fit(X.iloc[drawn], y[drawn]), X[is_out_of_bag], y[is_out_of_bag]
    )


def bootstrap(model, X, y, resamples):
    def run_peer(n_jobs):
        score_model(clone(model).fit(X, y), X, y)  # The apparent score, which .632 needs.
        draws = (delayed(score_out_of_bag)(model, X, y, seed) for seed in range(resamples))
        return np.mean(Parallel(n_jobs)(draws), axis=0)

    return Pair(
        partial(de.bootstrap, model, X, y, n_resamples=resamples, metrics=FIVE_METRICS),
        run_peer,
        lambda result: read_random_estimates(result.summary.query("method == 'oob'")),
    )


def y_randomization(model, X, y, permutations, cv=FOLDS):
    def run_peer(n_jobs):
        true, null, _ = model_selection.permutation_test_score(
            model, X, y, cv=cv, n_permutations=permutations, scoring="roc_auc", n_jobs=n_jobs
        )
        return true, null.mean()

    def read_result(result):
        row = result.summary.iloc[0]
        null, tolerance = read_random_estimates(row, "null_mean")
        return [row["estimate"], null], np.array([EXACT_TOLERANCE, tolerance])

    run_daskeval = partial(de.y_randomization, model, X, y, cv=cv, n_permutations=permutations)
    return Pair(run_daskeval, run_peer, read_result)


def adversarial_validation(X_train, X_test, **settings):
    def run_peer(n_jobs):
        combined = pd.concat([X_train, X_test], ignore_index=True)
        combined = combined.astype(
            dict.fromkeys(combined.select_dtypes(exclude="number"), "category")
        )
        domains = np.arange(len(combined)) >= len(X_train)
        model = HistGradientBoostingClassifier(random_state=0, **settings)
        return model_selection.cross_val_score(
            model, combined, domains, cv=FOLDS, scoring="roc_auc", n_jobs=n_jobs
        ).mean()

    # Near 0.5, the AUC of a few hundred rows moves by more than 0.02 with the folds alone.
    tolerance = max(0.02, 1.4 / np.sqrt(len(X_train) + len(X_test)))
    run_daskeval = partial(de.adversarial_validation, X_train, X_test)
    return Pair(run_daskeval, run_peer, lambda result: (result.summary["estimate"], tolerance))


def score_with_noise(model, X, y, scales, seed):
    noisy = X.copy()
    noise = np.random.default_rng(seed).normal(size=(len(X), len(scales))) * scales.to_numpy()
    noisy[scales.index] = X[scales.index] + noise
    return score_model(model, noisy, y)


def perturbation_test(model, X, y, repeats):
    def run_peer(n_jobs):
        score_model(model, X, y)  # The clean baseline.
        scales = 0.1 * X.select_dtypes("number").std()
        draws = (delayed(score_with_noise)(model, X, y, scales, seed) for seed in range(repeats))
        return np.mean(Parallel(n_jobs)(draws), axis=0)

    run_daskeval = partial(
        de.perturbation_test, model, X, y, n_repeats=repeats, metrics=FIVE_METRICS
    )
    return Pair(run_daskeval, run_peer, lambda result: read_random_estimates(result.summary))


def _create_importance_pair(model, X, y, repeats, run_peer):
    return Pair(
        partial(de.permutation_importance, model, X, y, n_repeats=repeats),
        run_peer,
        lambda result: read_random_estimates(result.summary.set_index("feature").loc[X.columns]),
    )


def permutation_importance(model, X, y, repeats):
    def run_peer(n_jobs):
        return inspection.permutation_importance(
            model, X, y, scoring="roc_auc", n_repeats=repeats, n_jobs=n_jobs, random_state=0
        ).importances_mean

    return _create_importance_pair(model, X, y, repeats, run_peer)


def run_model_diagnostics(model, X, y, repeats, features):
    from model_diagnostics.xai import compute_permutation_importance

    return compute_permutation_importance(
        lambda table: model.predict_proba(table)[:, 1],
        X,
        y,
        features=list(features),
        scoring_function=lambda y, scores, weights: metrics.roc_auc_score(y, scores),
        scoring_orientation="greater_is_better",
        n_repeats=repeats,
        n_max=None,
        rng=0,
    )["difference_mean"].to_numpy()


def create_stacked_importance_pair(model, X, y, repeats):
    def run_peer(n_jobs):
        # It has no n_jobs parameter, so the features are split between jobs.
        task = delayed(partial(run_model_diagnostics, model, X, y, repeats))
        return np.concatenate(Parallel(n_jobs)(map(task, np.array_split(X.columns, n_jobs))))

    return _create_importance_pair(model, X, y, repeats, run_peer)


def learning_curve(model, X, y):
    sizes = [len(y) * tenths // 10 for tenths in (1, 2, 4, 6, 7)]

    def run_peer(n_jobs):
        settings = {"scoring": "roc_auc", "shuffle": True, "random_state": 0, "n_jobs": n_jobs}
        output = model_selection.learning_curve(
            model, X, y, train_sizes=sizes, cv=FOLDS, **settings
        )
        return output[2].mean(axis=1)

    return Pair(
        partial(de.learning_curve, model, X, y, cv=FOLDS, n_rows=sizes),
        run_peer,
        lambda result: read_random_estimates(result.summary.query("split == 'validation'")),
    )


def evaluate(model, X, y, X_test, y_test):
    """The default checks with their default counts. The peers leave out only `leakage`."""
    fitted = clone(model).fit(X, y)
    combined, labels = pd.concat([X, X_test], ignore_index=True), np.concatenate([y, y_test])
    split = [np.split(np.arange(len(combined)), [len(X)])]
    pairs = {
        "score": score(fitted, X_test, y_test),
        "holdout": holdout(model, X, y),
        "cross_validate": cross_validate(model, X, y),
        "bootstrap": bootstrap(model, X, y, 200),
        "y_randomization": y_randomization(model, combined, labels, 99, split),
        "adversarial_validation": adversarial_validation(X, X_test, max_iter=1000),
        "perturbation_test": perturbation_test(fitted, X_test, y_test, 10),
        "permutation_importance": permutation_importance(fitted, X_test, y_test, 30),
    }
    with_five = ("score", "holdout", "cross_validate", "bootstrap", "perturbation_test")
    checks = {name: {"metrics": FIVE_METRICS} if name in with_five else {} for name in pairs}
    checks["cross_validate"]["cv"], checks["leakage"] = FOLDS, {}

    def run_peer(n_jobs):
        clone(model).fit(X, y)
        return np.hstack([pair.run_peer(n_jobs) for pair in pairs.values()])

    def read_result(report):
        parts = []
        for name, pair in pairs.items():
            summary = report[name].summary.query("model != 'baseline'")
            parts.append(np.broadcast_arrays(*pair.read_result(SimpleNamespace(summary=summary))))
        return np.hstack(parts)

    run_daskeval = partial(de.evaluate, model, X, y, test=(X_test, y_test), checks=checks)
    return Pair(run_daskeval, run_peer, read_result)
