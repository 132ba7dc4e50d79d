"""The built-in metrics, by name."""

import difflib
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from daskeval.metrics import counts, losses, ranking
from daskeval.metrics.counts import Agreement, ClassRatio
from daskeval.metrics.losses import MeanLoss
from daskeval.metrics.metric import Metric
from daskeval.metrics.ranking import RankFormula

_UNIT_BOUNDS, _SIGNED_BOUNDS = (0.0, 1.0), (-1.0, 1.0)
_PARAMETERIZED = {"recall@fpr": ranking.recall_at_fpr, "precision@top": ranking.precision_at_top}
_BINARY_ONLY = {
    "positive_likelihood_ratio": (counts.positive_likelihood_ratio, (0.0, math.inf)),
    "neg_negative_likelihood_ratio": (counts.neg_negative_likelihood_ratio, (-math.inf, 0.0)),
}
_METRIC_NAMES = (
    "accuracy, precision, recall, specificity, f1, roc_auc, npv, balanced_accuracy, mcc, kappa, "
    "average_precision, log_loss, brier, gini, ks, recall@fpr=0.01, precision@top=0.005"
)


def _iter_label_metrics() -> Iterator[Metric]:
    yield Metric(counts.ACCURACY, "accuracy", bounds=_UNIT_BOUNDS)
    for ratio in (*counts.PROPORTIONS, counts.f1, counts.jaccard):
        yield Metric(ClassRatio(ratio), ratio.__name__, bounds=_UNIT_BOUNDS)
        for average in ("macro", "weighted", "micro"):
            formula = ClassRatio(ratio, average)
            if average == "micro" and ratio in (counts.precision, counts.f1):
                formula = counts.ACCURACY
            yield Metric(formula, f"{ratio.__name__}_{average}", bounds=_UNIT_BOUNDS)
    yield Metric(Agreement(counts.balanced_accuracy), "balanced_accuracy", bounds=_UNIT_BOUNDS)
    yield Metric(Agreement(counts.kappa), "kappa", bounds=_SIGNED_BOUNDS)
    for name in ("mcc", "matthews_corrcoef"):
        yield Metric(Agreement(counts.mcc), name, bounds=_SIGNED_BOUNDS)
    for name, (likelihood_ratio, bounds) in _BINARY_ONLY.items():
        yield Metric(ClassRatio(likelihood_ratio), name, bounds=bounds)


def _iter_score_metrics() -> Iterator[Metric]:
    auc = RankFormula(ranking.roc_auc)
    for name, formula in {
        "roc_auc": auc,
        "roc_auc_ovr": auc,
        "roc_auc_ovr_weighted": replace(auc, weighted=True),
        "roc_auc_ovo": replace(auc, pairwise=True),
        "roc_auc_ovo_weighted": replace(auc, pairwise=True, weighted=True),
        "average_precision": RankFormula(ranking.average_precision),
        "ks": RankFormula(ranking.ks),
    }.items():
        yield Metric(formula, name, "scores", bounds=_UNIT_BOUNDS)
    yield Metric(replace(auc, as_gini=True), "gini", "scores", bounds=_SIGNED_BOUNDS)


def _iter_probability_metrics(max_brier: float) -> Iterator[Metric]:
    for loss, name, negated_name, max_loss in (
        (losses.log_loss, "log_loss", "neg_log_loss", math.inf),
        (losses.brier, "brier", "neg_brier_score", max_brier),
    ):
        yield Metric(MeanLoss(loss), name, "probabilities", False, (0.0, max_loss))
        yield Metric(MeanLoss(loss, -1), negated_name, "probabilities", True, (-max_loss, 0.0))


_BINARY = {
    m.name: m
    for m in (*_iter_label_metrics(), *_iter_score_metrics(), *_iter_probability_metrics(1.0))
}
_MULTICLASS = _BINARY | {m.name: m for m in _iter_probability_metrics(2.0)}


def resolve_metrics(
    spec: str | Metric | Iterable[str | Metric], n_classes: int
) -> tuple[Metric, ...]:
    """The metrics that a `metrics=` argument names, in its order and without repeats.

    Examples
    --------
    >>> [metric.needs for metric in resolve_metrics(["f1", "recall@fpr=0.01"], 2)]
    ['labels', 'scores']
    """
    items = list(spec) if isinstance(spec, Iterable) and not isinstance(spec, str) else [spec]
    if not items:
        raise ValueError(f"metrics must name a metric, got none. Choose from {_METRIC_NAMES}.")
    metrics: list[Metric] = []
    for item in items:
        if (metric := _resolve_metric(item, n_classes)) not in metrics:
            metrics.append(metric)
    name, count = Counter(metric.name for metric in metrics).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"metrics must have distinct names, got {count} named {name!r}. Rename one."
        )
    return tuple(metrics)


def _resolve_metric(item: object, n_classes: int) -> Metric:
    if isinstance(item, Metric):
        return item
    if not isinstance(item, str):
        raise TypeError(
            f"metrics must hold names or Metric objects, got {item!r:.80}. "
            "Wrap a function as daskeval.Metric(function, name)."
        )
    if item in _BINARY_ONLY and n_classes > 2:
        raise ValueError(
            f"metrics has {item!r}, which needs two classes, but the labels have {n_classes}. "
            "Choose another metric, or score one class against the rest."
        )
    if item in _BINARY:
        return (_MULTICLASS if n_classes > 2 else _BINARY)[item]
    stem, _, parameter = item.partition("=")
    if stem in _PARAMETERIZED:
        formula = RankFormula(_PARAMETERIZED[stem], _parse_fraction(item, stem, parameter))
        return Metric(formula, item, "scores", bounds=_UNIT_BOUNDS)
    matches = difflib.get_close_matches(item.lower(), _BINARY, n=1)
    raise ValueError(
        f"metrics has the unknown metric {item!r}. "
        + (f"Did you mean {matches[0]!r}? " if matches else "")
        + f"Choose from {_METRIC_NAMES}, scikit-learn's spellings of these, or a daskeval.Metric."
    )


def _parse_fraction(name: str, stem: str, text: str) -> float:
    try:
        fraction = float(text)
    except ValueError:
        fraction = math.nan
    if not (0 < fraction <= 1 or (fraction == 0 and stem == "recall@fpr")):
        raise ValueError(
            f"metrics has {name!r}, but {stem} needs a fraction between 0 and 1. "
            f"Write it as '{stem}=0.01'."
        )
    return fraction
