"""Test data and helpers for the tests of metrics."""

import numpy as np

from daskeval.metrics import (
    IntervalOptions,
    LabeledPredictions,
    compute_metrics,
    resolve_metrics,
    summarize_metrics,
)


def create_binary(truth, labels=None, scores=None, **fields):
    return LabeledPredictions(
        np.asarray(truth, np.int8),
        (0, 1),
        1,
        None if labels is None else np.asarray(labels, np.int8),
        None if scores is None else np.asarray(scores),
        True,
        **fields,
    )


def generate_predictions(seed, rows, classes=2, *, ties=False, weights=False, groups=0, model=0):
    """One seed gives the same rows to every `model`. Odd seeds put the positive class first."""
    rng = np.random.default_rng(seed)
    priors = np.linspace(1, 2, classes)
    truth = rng.choice(classes, rows, p=priors / priors.sum()).astype(np.int8)
    weight = rng.exponential(size=rows) * (rng.random(rows) > 0.05) if weights else None
    group = rng.integers(groups, size=rows) if groups else None
    margins = 1.2 * np.eye(classes)[truth]
    margins += np.random.default_rng([seed, model, 1]).normal(size=margins.shape)
    if groups:
        margins += 0.6 * rng.normal(size=(groups, classes, classes))[group, truth]
    odds = np.exp(np.round(margins) if ties else margins)
    scores = odds / odds.sum(1, keepdims=True)
    positive = 1 - seed % 2 if classes == 2 else None
    return LabeledPredictions(
        truth,
        tuple(f"class {code:02}" for code in range(classes)),
        positive,
        scores.argmax(1).astype(np.int8),
        scores if positive is None else scores[:, positive],
        True,
        weight,
        None if group is None else 7 * group + 3,
    )


def compute_metric(predictions, metric):
    return compute_metrics(predictions, resolve_metrics(metric, len(predictions.classes)))[0]


def build_summary(predictions, metrics, centers=None, **options):
    metrics = resolve_metrics(metrics, len(predictions.classes))
    table, notes = summarize_metrics(predictions, metrics, IntervalOptions(**options), centers)
    return table.set_index("metric"), " ".join(notes)


def build_summary_row(predictions, metric, **options):
    return build_summary(predictions, metric, **options)[0].iloc[0]


def draw_resamples(predictions, resamples, seed=0):
    """Row indices of ordinary bootstrap resamples, of groups where there are any."""
    rng, rows = np.random.default_rng(seed), len(predictions.truth)
    if predictions.groups is None:
        return [rng.integers(rows, size=rows) for _ in range(resamples)]
    members = [np.flatnonzero(predictions.groups == code) for code in np.unique(predictions.groups)]
    draws = rng.integers(len(members), size=(resamples, len(members)))
    return [np.concatenate([members[i] for i in draw]) for draw in draws]
