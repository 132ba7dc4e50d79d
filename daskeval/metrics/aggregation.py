"""Chooses between the mean of the fold scores and the score of the pooled predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskeval.metrics import counts, ranking
from daskeval.metrics.counts import Agreement, ClassRatio
from daskeval.metrics.losses import MeanLoss
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import Array
from daskeval.metrics.ranking import RankFormula

_MIN_FOLD_ROWS = 4


def select_pooled_metrics(
    metrics: Sequence[Metric], class_counts: Array, *, grouped: bool, resampled: bool = False
) -> Array:
    """For each metric, whether the mean over folds is biased, so that the rows must be pooled.

    `class_counts` has the test rows of each fold (rows) and class (columns). The rule never reads
    predictions, so all models of a check agree. With `resampled`, the folds are out-of-bag
    sets, which overlap: the caller leaves out a minority that lacks a class.

    Examples
    --------
    >>> from daskeval.metrics import resolve_metrics
    >>> metrics = resolve_metrics(["accuracy", "f1", "roc_auc"], 2)
    >>> select_pooled_metrics(metrics, np.array([[7, 1], [7, 1], [8, 0]]), grouped=False).tolist()
    [False, True, False]
    """
    is_complete = find_complete_folds(metrics, class_counts)
    if len(class_counts) < 2:
        return np.zeros(len(metrics), bool)
    has_one_class = np.count_nonzero(class_counts, axis=1) < 2
    if np.median(class_counts.sum(axis=1)) < _MIN_FOLD_ROWS or has_one_class.mean() > 0.5:
        return np.ones(len(metrics), bool)
    is_mostly_complete = is_complete.mean() > 0.5
    if is_complete.all() or (resampled and is_mostly_complete):
        return np.zeros(len(metrics), bool)
    # A binary AUC does not depend on prevalence, so the complete folds estimate it without the
    # downward bias of pooling. With groups, that would leave out the groups of one class.
    keeps_auc = is_mostly_complete and class_counts.shape[1] == 2 and not grouped
    return np.array(
        [not (is_row_mean(m) or (keeps_auc and ranking.is_auc(m.function))) for m in metrics], bool
    )


def find_complete_folds(metrics: Sequence[Metric], class_counts: Array) -> Array:
    """Which folds test every class that any fold tests, apart from those that averages omit."""
    is_required = class_counts.any(axis=0)
    for metric in metrics:
        is_required[list(getattr(metric.function, "omitted", ()))] = False
    return np.asarray(class_counts[:, is_required].all(axis=1))


def is_row_mean(metric: Metric) -> bool:
    """Whether the metric is a mean over rows, which needs no particular class in a fold."""
    return isinstance(metric.function, MeanLoss) or metric.function == counts.ACCURACY


def is_macro_average(metric: Metric) -> bool:
    """Whether, on multiclass labels, every class has the same weight in the metric."""
    formula = metric.function
    if isinstance(formula, ClassRatio):
        return formula.average in (None, "macro")
    if isinstance(formula, RankFormula):
        return not formula.weighted
    return isinstance(formula, Agreement) and formula.function is counts.balanced_accuracy


def omit_classes(metric: Metric, codes: tuple[int, ...]) -> Metric:
    """The multiclass metric with the classes `codes` left out of its macro average, if any."""
    if not is_macro_average(metric):
        return metric
    assert isinstance(metric.function, ClassRatio | RankFormula | Agreement)
    return replace(metric, function=replace(metric.function, omitted=codes))
