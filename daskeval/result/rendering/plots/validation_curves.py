"""Plots of a score against a parameter: the noise level, or the number of features or rows."""

from typing import Any

import pandas as pd

from daskeval.result.rendering.formatting import shorten_name
from daskeval.result.rendering.plots.axes import PlotAxes, get_floats, get_limits
from daskeval.result.rendering.plots.intervals import format_metric_label
from daskeval.result.rendering.plots.selection import PlotSelection, get_metric_name, require_rows
from daskeval.result.rendering.plots.style import SERIES_STYLES, TEXT_COLOR, SeriesStyle
from daskeval.result.rendering.selection import downsample_rows, iter_groups

_MAX_POINTS = 200
_MAX_MARKERS = 25


def draw_noise_curve(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the score at each noise level, starting at the score without noise."""
    table = selection.get_metric_rows()
    for model, rows in iter_groups(table, "model"):
        if "baseline" in rows and rows["noise"].min() > 0:
            first_row = dict.fromkeys(("estimate", "low", "high"), rows["baseline"].iloc[0])
            rows = pd.concat([pd.DataFrame([first_row | {"noise": 0.0}]), rows])
        _draw_curve(axes, rows, "noise", selection.get_style(model), model)
    axes.label_axes("noise, in standard deviations of each feature", get_metric_name(table))
    return "Score by noise level"


def draw_feature_count_curve(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the score for each number of features, and circle the selected number."""
    table = selection.get_metric_rows()
    for model, rows in iter_groups(table, "model"):
        _draw_curve(axes, rows, "n_features", selection.get_style(model), model)
    if "selected" in table and len(selected_rows := table[table["selected"].isin([True])]):
        kwargs: dict[str, Any] = {"markersize": 11, "markerfacecolor": "none", "color": TEXT_COLOR}
        x, y = get_floats(selected_rows, "n_features"), get_floats(selected_rows, "estimate")
        axes.add_legend_entry(axes.ax.plot(x, y, "o", **kwargs)[0], "selected")
    _set_count_axis(axes, table["n_features"])
    axes.label_axes("number of features", format_metric_label(selection, table))
    return "Score by number of features"


def draw_training_size_curve(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw one model's training and validation scores for each number of rows."""
    table = selection.filter_one_metric(selection.filter_one_model(selection.get_table("summary")))
    table = require_rows(table, "estimate")
    for split, rows in iter_groups(table, "split"):
        _draw_curve(axes, rows, "n_rows", SERIES_STYLES[split == "training"], split)
    _set_count_axis(axes, table["n_rows"])
    axes.label_axes("training rows", format_metric_label(selection, table))
    return selection.format_title("Learning curve")


def _draw_curve(
    axes: PlotAxes, rows: pd.DataFrame, x_column: str, style: SeriesStyle, name: object
) -> None:
    rows = downsample_rows(rows.sort_values(x_column), _MAX_POINTS)
    x, y = get_floats(rows, x_column), get_floats(rows, "estimate")
    axes.ax.fill_between(x, *get_limits(rows), color=style.color, alpha=0.13, linewidth=0)
    kwargs = style.line_kwargs | (style.marker_kwargs if len(rows) <= _MAX_MARKERS else {})
    axes.add_legend_entry(axes.ax.plot(x, y, **kwargs)[0], shorten_name(name))


def _set_count_axis(axes: PlotAxes, counts: pd.Series) -> None:
    if counts.max() > 30 * counts.min():
        axes.ax.set_xscale("log")
        axes.ax.minorticks_off()
    else:
        axes.ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.ax.xaxis.set_major_formatter("{x:,.0f}")
