"""The shared charts, which a check's `Presentation` selects by name."""

from collections.abc import Callable
from typing import NamedTuple

from daskeval.result.data import ResultData, list_unique
from daskeval.result.presentation import Plot
from daskeval.result.rendering.plots import confusion, curves, distributions, intervals
from daskeval.result.rendering.plots import validation_curves as validation
from daskeval.result.rendering.plots.axes import PlotAxes
from daskeval.result.rendering.plots.selection import PlotSelection
from daskeval.result.rendering.selection import select_finite


class Chart(NamedTuple):
    """A drawing function, which returns the title, and the data that it requires.

    A chart is available if `source`, a table and a column, has a finite value, and that table
    has all `key_columns`.
    """

    draw: Callable[[PlotAxes, PlotSelection], str]
    source: tuple[str, str] = ("summary", "estimate")
    key_columns: tuple[str, ...] = ()
    is_applicable: Callable[[PlotSelection], bool] = lambda _: True


_REPLICATES = ("replicates", "value")
CHARTS = {
    "estimates": Chart(intervals.draw_estimates),
    "distribution": Chart(distributions.draw_distribution, _REPLICATES),
    "folds": Chart(distributions.draw_folds, _REPLICATES),
    "comparison": Chart(intervals.draw_comparison, ("comparison", "difference")),
    "confusion_matrix": Chart(confusion.draw_confusion_matrix, ("confusion", "count")),
    "roc": Chart(curves.draw_roc, ("roc", "tpr")),
    "per_class": Chart(intervals.draw_per_class, ("per_class", "estimate")),
    "slices": Chart(intervals.draw_slices, ("slices", "estimate")),
    "precision_recall": Chart(curves.draw_precision_recall, ("precision_recall", "precision")),
    "calibration": Chart(curves.draw_calibration, ("calibration", "observed")),
    "threshold": Chart(curves.draw_threshold, ("threshold", "value")),
    "gains": Chart(curves.draw_gains, ("gains", "captured")),
    "importance": Chart(intervals.draw_importance, key_columns=("feature",)),
    "estimates_by_method": Chart(intervals.draw_estimates_by_method, key_columns=("method",)),
    "out_of_bag_distribution": Chart(distributions.draw_out_of_bag_distribution, _REPLICATES),
    "null_distribution": Chart(distributions.draw_null_distribution, _REPLICATES),
    "noise_distribution": Chart(distributions.draw_noise_distribution, _REPLICATES),
    "noise_curve": Chart(
        validation.draw_noise_curve,
        is_applicable=lambda selection: len(list_unique(selection.result.summary, "noise")) > 1,
    ),
    "feature_count_curve": Chart(validation.draw_feature_count_curve, key_columns=("n_features",)),
    "training_size_curve": Chart(
        validation.draw_training_size_curve, key_columns=("n_rows", "split")
    ),
    "feature_auc": Chart(intervals.draw_feature_auc, ("features", "auc"), ("feature",)),
    "domain_classifier_folds": Chart(distributions.draw_domain_classifier_folds, _REPLICATES),
    "domain_classifier_importance": Chart(
        intervals.draw_domain_classifier_importance, ("features", "importance"), ("feature",)
    ),
}
# The default of `Plot.caption`, by chart.
CAPTIONS = {
    "estimates": "A point is the estimate, and its line the confidence interval. A wide interval "
    "means that there are too few rows for a precise estimate.",
    "distribution": "The histogram shows the replicates, and the vertical line is the estimate.",
    "folds": "Pale points are folds. The solid point, on its confidence interval, is their mean "
    "or, where marked as pooled, the score of all out-of-fold predictions together.",
    "comparison": "Both models are scored on the same rows. If a confidence interval contains "
    "zero, the data does not distinguish them.",
    "confusion_matrix": "Each row is a true class, shaded by the fraction predicted as each class. "
    "Cells off the diagonal are errors.",
    "roc": "Each point is one threshold. The nearer the top left corner, the better; the shading "
    "is the confidence band.",
    "per_class": "Worst first. An average over classes can hide one that is often misclassified.",
    "slices": "Worst first. Look for a slice whose whole confidence interval is worse than the "
    "dotted line.",
    "precision_recall": "The precision at each recall. With rare positives, it is more informative "
    "than ROC. AP is the average precision.",
    "calibration": "On the diagonal, predicted probabilities equal observed rates. Below it they "
    "are too high; above it, too low.",
    "threshold": "A higher threshold trades recall for precision. A threshold selected from this "
    "plot must be evaluated on other rows.",
    "gains": "The fraction of the positives among the highest-scored rows. Top lift is the "
    "positive rate of the first bin divided by the overall rate.",
}
_SINGLE_MODEL_CHARTS = (
    *("confusion_matrix", "per_class", "slices", "threshold", "importance"),
    *("out_of_bag_distribution", "training_size_curve"),
)


def is_single_model(plot: Plot, selection: PlotSelection) -> bool:
    """Whether `plot` shows only one of the result's models."""
    if plot.chart in ("roc", "precision_recall", "calibration"):
        return curves.is_multiclass(selection)
    return plot.chart in _SINGLE_MODEL_CHARTS


def get_available_plots(result: ResultData) -> list[Plot]:
    """Return the plots of the result's presentation that it has the data for."""
    selection = PlotSelection(result)

    def is_available(chart: Chart) -> bool:
        table_name, column = chart.source
        rows = select_finite(selection.get_table(table_name), column)
        return not rows.empty and {*chart.key_columns} <= {*rows} and chart.is_applicable(selection)

    return [plot for plot in result.presentation.plots if is_available(CHARTS[plot.chart])]
