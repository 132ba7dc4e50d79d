"""Bootstrap intervals against rapidstats, and against scipy.stats.bootstrap with scikit-learn.

    python benchmarks/intervals.py

Both sides draw the same number of resamples. That number falls as the rows grow, so that the
peers finish in seconds; their time is proportional to it, while daskeval's is mostly fixed.
"""

import time
from functools import partial

import numpy as np
from scipy import stats
from sklearn import metrics

import daskeval as de

COUNT_METRICS = ["accuracy", "precision", "recall", "specificity", "f1"]
# Rows: the resamples beside rapidstats for the AUC and for the counts, and beside SciPy.
RESAMPLES = {
    1_000: (1000, 1000, 1000),
    10_000: (1000, 1000, 500),
    100_000: (200, 1000, 200),
    1_000_000: (40, 400, 40),
}


def compute_count_metrics(y, labels):
    (tn, fp), (fn, tp) = metrics.confusion_matrix(y, labels)
    f1 = 2 * tp / (2 * tp + fp + fn)
    return np.array([(tp + tn) / len(y), tp / (tp + fp), tp / (tp + fn), tn / (tn + fp), f1])


def run_scipy(statistic, y, prediction, resamples):
    return stats.bootstrap(
        (y, prediction),
        statistic,
        n_resamples=resamples,
        paired=True,
        vectorized=False,
        method="percentile",
        batch=max(1, 10**6 // len(y)),
        rng=0,
    )


def run_rapidstats(method, y, prediction, resamples):
    import rapidstats  # It has no build for Python 3.15.

    return getattr(rapidstats.Bootstrap(iterations=resamples, seed=0), method)(y, prediction)


def iter_cases():
    """(label, peer, target ratio, our call, the peer's call)."""
    for rows, (auc_resamples, count_resamples, scipy_resamples) in RESAMPLES.items():
        rng = np.random.default_rng(rows)
        y = rng.random(rows) < 0.3
        scores = rng.normal(size=rows) + 1.2 * y
        labels = scores > 0.8
        daskeval_call = partial(de.score_predictions, y, interval="bootstrap")
        auc = partial(daskeval_call, y_score=scores, metrics="roc_auc")
        counts = partial(daskeval_call, y_pred=labels, metrics=COUNT_METRICS)
        for name, call, prediction, method, statistic, peer_resamples in (
            ("AUC", auc, scores, "roc_auc", metrics.roc_auc_score, auc_resamples),
            (
                "count metrics",
                counts,
                labels,
                "confusion_matrix",
                compute_count_metrics,
                count_resamples,
            ),
        ):
            for peer, target, peer_call, resamples in (
                ("rapidstats", 5, partial(run_rapidstats, method), peer_resamples),
                ("SciPy with scikit-learn", 30, partial(run_scipy, statistic), scipy_resamples),
            ):
                yield (
                    f"bootstrap of {name}, {rows:,} rows, {resamples:,} resamples",
                    peer,
                    target,
                    partial(call, interval_resamples=resamples),
                    partial(peer_call, y, prediction, resamples),
                )


def time_call(call):
    """The best of up to five runs; slow calls are run once."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    print("| Work | Peer | daskeval, ms | Peer, ms | Ratio | Target |")
    print("|---|---|---:|---:|---:|---:|")
    for label, peer, target, daskeval_call, peer_call in iter_cases():
        daskeval_call()  # imports
        daskeval_ms, peer_ms = 1000 * time_call(daskeval_call), 1000 * time_call(peer_call)
        timings = f"{daskeval_ms:,.1f} | {peer_ms:,.0f} | {peer_ms / daskeval_ms:.1f}"
        print(f"| {label} | {peer} | {timings} | {target} |")


if __name__ == "__main__":
    main()
