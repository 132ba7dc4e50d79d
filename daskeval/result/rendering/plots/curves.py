"""Plots of predicted scores: ROC, precision-recall, calibration, thresholds and gains."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskeval.result.data import list_unique
from daskeval.result.rendering.descriptions import get_pooled_prefix
from daskeval.result.rendering.formatting import format_number, shorten_name
from daskeval.result.rendering.plots import style
from daskeval.result.rendering.plots.axes import PlotAxes, get_floats, get_limits
from daskeval.result.rendering.plots.selection import PlotSelection, require_rows
from daskeval.result.rendering.plots.style import SeriesStyle
from daskeval.result.rendering.selection import downsample_rows, iter_groups, select_finite

ROC_AXIS_LABELS = ("false positive rate (1 - specificity)", "true positive rate (recall)")
UNIT_RANGE = (-0.015, 1.015)

_MAX_POINTS_PER_CURVE = 600
_MAX_POINTS_PER_PLOT = 1000
_LABELED_CLASS_COUNT = 5
_MAX_CLASSES = 40
_MAX_BANDS = 3
_METRIC_ABBREVIATIONS = {"roc_auc": "AUC", "average_precision": "AP"}


class Curve(NamedTuple):
    """One legend entry. `rows` has a ``name`` column, and a row of NaN between two lines."""

    label: str
    style: SeriesStyle
    rows: pd.DataFrame
    has_band: bool = False

    @property
    def is_background(self) -> bool:
        return self.style == style.BACKGROUND_STYLE


def draw_roc(axes: PlotAxes, selection: PlotSelection) -> str:
    for curve in build_roc_curves(selection):
        if curve.has_band:
            x, limits = get_floats(curve.rows, "fpr"), get_limits(curve.rows)
            axes.ax.fill_between(x, *limits, color=curve.style.color, alpha=0.14, linewidth=0)
        _draw_curve(axes, curve, "fpr", "tpr")
    _set_unit_axes(axes, *ROC_AXIS_LABELS, diagonal_label="chance level")
    return _format_title("ROC", selection)


def build_roc_curves(selection: PlotSelection) -> list[Curve]:
    """Return the curves for both matplotlib and Bokeh."""

    def compute_area(rows: pd.DataFrame) -> float:
        return abs(float(np.trapezoid(get_floats(rows, "tpr"), get_floats(rows, "fpr"))))

    table = require_rows(selection.get_table("roc"), "fpr", "tpr")
    return _build_curves(selection, table, compute_area, "roc_auc")


def draw_precision_recall(axes: PlotAxes, selection: PlotSelection) -> str:
    def compute_area(rows: pd.DataFrame) -> float:
        rows = rows.sort_values("recall", kind="stable")
        return float(np.diff(get_floats(rows, "recall"), prepend=0) @ get_floats(rows, "precision"))

    table = require_rows(selection.get_table("precision_recall"), "recall", "precision")
    for curve in _build_curves(selection, table, compute_area, "average_precision"):
        _draw_curve(axes, curve, "recall", "precision")
    _set_unit_axes(axes, "recall", "precision")
    return _format_title("Precision and recall", selection)


def draw_calibration(axes: PlotAxes, selection: PlotSelection) -> str:
    def compute_negative_error(rows: pd.DataFrame) -> float:
        errors = np.abs(get_floats(rows, "observed") - get_floats(rows, "mean_score"))
        return -float(errors @ get_floats(rows, "rows"))

    table = require_rows(selection.get_table("calibration"), "mean_score", "observed")
    for curve in _build_curves(selection, table, compute_negative_error):
        if curve.has_band:
            x, limits = get_floats(curve.rows, "mean_score"), get_limits(curve.rows)
            axes.draw_segments((x, x), limits, color=curve.style.color, linewidth=1, alpha=0.5)
        _draw_curve(axes, curve, "mean_score", "observed", markers=not curve.is_background)
    _set_unit_axes(axes, "predicted probability", "observed rate", diagonal_label="perfect")
    return _format_title("Calibration", selection)


def draw_threshold(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw one model's metrics against the decision threshold."""
    table = selection.filter_metrics(selection.filter_one_model(selection.get_table("threshold")))
    table = require_rows(table, "threshold", "value")
    for index, (metric, rows) in enumerate(iter_groups(table, "metric")):
        rows = downsample_rows(rows, _MAX_POINTS_PER_CURVE)
        curve = Curve(shorten_name(metric), style.get_series_style(index), rows)
        _draw_curve(axes, curve, "threshold", "value")
    threshold = (selection.result.info.get("threshold") or {}).get(selection.primary_model)
    if threshold is not None and np.isfinite(threshold):
        axes.draw_reference_line(threshold, f"threshold in use, {threshold:.3g}")
    axes.label_axes("threshold", get_pooled_prefix(selection.result) + "score")
    return selection.format_title("Scores by threshold")


def draw_gains(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the fraction of the positives among the highest-scored rows."""
    table = require_rows(selection.filter_models(selection.get_table("gains")), "captured")
    for model, rows in iter_groups(table, "model"):
        x, y = np.cumsum(np.r_[0, get_floats(rows, "rows")]), np.r_[0, get_floats(rows, "captured")]
        lift = format_number(get_floats(rows, "lift")[0], 1)
        label = f"{shorten_name(model)}, {get_pooled_prefix(selection.result)}top lift {lift}"
        curve = Curve(label, selection.get_style(model), pd.DataFrame({"x": x / x[-1], "y": y}))
        _draw_curve(axes, curve, "x", "y", markers=True)
    labels = "fraction of rows, highest scores first", "fraction of positives"
    _set_unit_axes(axes, *labels, diagonal_label="chance level")
    return "Gains"


def is_multiclass(selection: PlotSelection) -> bool:
    """Whether there is one curve for each class, so that a plot shows a single model."""
    return any(len(list_unique(table, "class")) > 1 for table in selection.result.curves.values())


def _build_curves(
    selection: PlotSelection,
    table: pd.DataFrame,
    compute_score: Callable[[pd.DataFrame], float],
    metric: str | None = None,
) -> list[Curve]:
    """Return a curve for each model, or for each class of one model, labeled with `metric`.

    With more classes than styles, only those with the lowest `compute_score` get a label.
    """
    by_class = is_multiclass(selection)
    table = selection.filter_one_model(table) if by_class else selection.filter_models(table)
    groups = list(iter_groups(require_rows(table), "class" if by_class else "model"))
    labeled_count = len(groups)
    if by_class and len(groups) > len(style.SERIES_STYLES):
        groups.sort(key=lambda group: compute_score(group[1]))
        labeled_count = _LABELED_CLASS_COUNT
    point_count = min(_MAX_POINTS_PER_CURVE, max(30, _MAX_POINTS_PER_PLOT // len(groups)))

    def get_points(name: Any, rows: pd.DataFrame) -> pd.DataFrame:
        return downsample_rows(rows, point_count).assign(name=shorten_name(name, 40))

    curves, prefix = [], get_pooled_prefix(selection.result)
    for index, (name, rows) in enumerate(groups[:labeled_count]):
        label = shorten_name(name)
        if metric:
            exact_score = _format_exact_score(selection, metric, name, by_class)
            value = exact_score or "~" + format_number(compute_score(rows), 2)
            label += f", {prefix}{_METRIC_ABBREVIATIONS[metric]} {value}"
        line_style = style.get_series_style(index) if by_class else selection.get_style(name)
        curves.append(Curve(label, line_style, get_points(name, rows), len(groups) <= _MAX_BANDS))
    if lines := [get_points(*group) for group in groups[labeled_count:_MAX_CLASSES]]:
        padded_lines = [rows.reset_index(drop=True).reindex(range(len(rows) + 1)) for rows in lines]
        label = f"{len(lines)} better classes"
        curves.append(Curve(label, style.BACKGROUND_STYLE, pd.concat(padded_lines)))
    return curves


def _format_exact_score(selection: PlotSelection, metric: str, name: Any, by_class: bool) -> str:
    """Return the computed metric, if any; the area under a downsampled curve is approximate."""
    if by_class:
        table, key = selection.filter_one_model(selection.get_table("per_class")), "class"
    else:
        table, key = selection.overall_scores, "model"
    table = select_finite(table[table["metric"] == metric], "estimate")
    values = [] if table.empty else table.loc[table[key].isin([name]), "estimate"].tolist()
    return format_number(values[0]) if values else ""


def _draw_curve(axes: PlotAxes, curve: Curve, x: str, y: str, *, markers: bool = False) -> None:
    kwargs = curve.style.line_kwargs | (curve.style.marker_kwargs if markers else {})
    if curve.is_background:
        kwargs |= {"linewidth": 0.7, "zorder": 1.5}
    line = axes.ax.plot(get_floats(curve.rows, x), get_floats(curve.rows, y), **kwargs)[0]
    axes.add_legend_entry(line, curve.label)


def _set_unit_axes(axes: PlotAxes, x_label: str, y_label: str, diagonal_label: str = "") -> None:
    if diagonal_label:
        diagonal = axes.ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)[0]
        axes.add_legend_entry(diagonal, diagonal_label)
    axes.ax.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    axes.label_axes(x_label, y_label)
    axes.height = 2.8


def _format_title(subject: str, selection: PlotSelection) -> str:
    if is_multiclass(selection):
        return selection.format_title(f"{subject}, one-vs-rest")
    return subject
