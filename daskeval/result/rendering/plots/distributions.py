"""Plots of replicate values: folds, resamples, permutations and noise draws."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from daskeval.result.data import list_unique
from daskeval.result.rendering.formatting import format_number, format_p_value, shorten_name
from daskeval.result.rendering.plots.axes import PlotAxes, get_floats
from daskeval.result.rendering.plots.intervals import dodge_models, draw_intervals, label_metrics
from daskeval.result.rendering.plots.selection import PlotSelection, get_metric_name, require_rows
from daskeval.result.rendering.plots.style import SERIES_STYLES, TEXT_COLOR, SeriesStyle
from daskeval.result.rendering.selection import downsample_rows, iter_groups, select_finite

_MAX_POINTS = 600  # per plot; above it, evenly spaced order statistics are drawn
_MAX_BINS = 40


def draw_folds(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw each fold's scores, with the estimate over folds and its confidence interval."""
    _draw_strips(axes, selection, selection.get_table("summary"), selection.get_table("replicates"))
    return "Fold scores"


def draw_noise_distribution(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the scores at the highest noise level, with the scores without noise."""
    summary = require_rows(selection.get_table("summary"), "noise")
    replicates = require_rows(selection.get_table("replicates"), "noise")
    level = require_rows(replicates, "value")["noise"].max()
    summary, replicates = (table[table["noise"] == level] for table in (summary, replicates))
    _draw_strips(axes, selection, summary, replicates, marker_column="baseline")
    return f"Scores under noise of {level:g} standard deviations"


def draw_domain_classifier_folds(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw a box plot of the fold scores, with the points."""
    table = selection.get_metric_rows("replicates", "value")
    for index, (model, rows) in enumerate(iter_groups(table, "model")):
        style = selection.get_style(model)
        props: Any = {"color": style.color, "linewidth": 1.2}
        axes.ax.boxplot(
            get_floats(rows, "value"),
            positions=[index],
            widths=0.45,
            orientation="horizontal",
            whis=(0, 100),
            manage_ticks=False,
            **dict.fromkeys(("boxprops", "whiskerprops", "capprops", "medianprops"), props),
        )
        _draw_points(axes, rows, _MAX_POINTS // 6, index, 0.14, style)
    axes.label_rows([shorten_name(model) for model in list_unique(table, "model")], series_count=6)
    if table["metric"].iloc[0] == "roc_auc":
        axes.draw_reference_line(0.5, "no distribution shift")
        axes.ax.set_xlim(min(0.45, table["value"].min() - 0.02), 1.015)
    axes.label_axes(f"{get_metric_name(table)} of each fold", grid="x")
    return "Separating training rows from test rows"


def draw_out_of_bag_distribution(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw one model's out-of-bag scores, with a line for each method's estimate."""
    selection = replace(selection, model=selection.primary_model)
    replicates = selection.get_table("replicates")
    if "method" in replicates:
        replicates = replicates[replicates["method"] == "oob"]
    summary = _draw_histograms(axes, selection, replicates, "resamples", "out-of-bag scores")
    styles = cycle(s for s in SERIES_STYLES if s != selection.get_style(selection.model))
    for row, style in zip(summary, styles, strict=False):
        label = f"{row.get('method', 'estimate')} {format_number(row['estimate'])}"
        _draw_estimate(axes, row, style, label)
    return selection.format_title("Scores of the resamples")


def draw_null_distribution(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the scores with permuted labels, with a line at the score with the true labels."""
    replicates = selection.get_table("replicates")
    summary = _draw_histograms(axes, selection, replicates, "permutations", "permuted labels")
    for row in summary:
        style, name = selection.get_style(row["model"]), shorten_name(row["model"], 22)
        if len(summary) == 1:
            style, name = style._replace(color=TEXT_COLOR, dashes=()), "true labels"
        p_value = format_p_value(row.get("p_value"))
        p_value = f"p {p_value}" if p_value.startswith("<") else f"p = {p_value}"
        _draw_estimate(axes, row, style, f"{name}: {format_number(row['estimate'])}, {p_value}")
    return "The true score against permuted labels"


def draw_distribution(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the replicates of any check, with a line at each estimate."""
    replicates = selection.get_table("replicates")
    summary = _draw_histograms(axes, selection, replicates, "replicates", "replicates")
    for row in summary[: len(SERIES_STYLES)]:
        label = f"{shorten_name(row['model'])}: {format_number(row['estimate'])}"
        _draw_estimate(axes, row, selection.get_style(row["model"]), label)
    return "Distribution of the replicates"


def _draw_strips(
    axes: PlotAxes,
    selection: PlotSelection,
    summary: pd.DataFrame,
    replicates: pd.DataFrame,
    marker_column: str = "",
) -> None:
    summary = require_rows(selection.filter_models(selection.filter_metrics(summary)), "estimate")
    replicates, markers = require_rows(replicates, "value"), []
    jitter = 0.3 / (len(list_unique(summary, "model")) + 2)
    max_points = max(5, _MAX_POINTS // len(summary))
    summary = summary.assign(label=label_metrics(summary))
    for model, rows, positions in dodge_models(axes, summary, "label"):
        style, values = selection.get_style(model), replicates[replicates["model"].isin([model])]
        for metric, y in zip(rows["metric"], positions, strict=True):
            _draw_points(axes, values[values["metric"] == metric], max_points, y, jitter, style)
        axes.add_legend_entry(draw_intervals(axes, rows, positions, style), shorten_name(model))
        if marker_column in rows:
            kwargs: dict[str, Any] = {"markersize": 8, "markeredgewidth": 1.5, "color": TEXT_COLOR}
            markers = axes.ax.plot(get_floats(rows, marker_column), positions, "|", **kwargs)
    for handle in markers:
        axes.add_legend_entry(handle, "without noise")
    axes.label_axes("score", grid="x")


def _draw_points(
    axes: PlotAxes, rows: pd.DataFrame, max_points: int, y: float, jitter: float, style: SeriesStyle
) -> None:
    values = get_floats(downsample_rows(rows.sort_values("value"), max_points), "value")
    # Adjacent values get different offsets, so that equal scores do not overlap.
    positions = y + jitter * np.sin(1 + 2.4 * np.arange(len(values)))
    kwargs: dict[str, Any] = {"markersize": 4, "markeredgewidth": 0, "alpha": 0.4}
    axes.ax.plot(values, positions, "o", color=style.color, **kwargs)


def _draw_histograms(
    axes: PlotAxes, selection: PlotSelection, replicates: pd.DataFrame, y_label: str, label: str
) -> list[dict[str, Any]]:
    """Draw one metric's histogram for each model, and return the matching summary rows."""
    replicates = require_rows(selection.filter_models(replicates), "value")
    replicates = require_rows(selection.filter_one_metric(replicates))
    model_count, values = len(list_unique(replicates, "model")), get_floats(replicates, "value")
    low, high = values.min(), values.max()
    margin = 0.005 * max(1.0, abs(high)) if np.isclose(low, high) else 0.0
    bin_count = 1 if margin else min(_MAX_BINS, int(1.5 * np.sqrt(len(values) / model_count)) + 1)
    edges = np.linspace(low - margin, high + margin, bin_count + 1)
    for model, rows in iter_groups(replicates, "model"):
        style = selection.get_style(model)
        counts, _ = np.histogram(get_floats(rows, "value"), edges)
        fill = axes.ax.stairs(counts, edges, fill=True, color=style.color, alpha=0.45 / model_count)
        axes.ax.stairs(counts, edges, **style.line_kwargs).set_linewidth(1.1)
    if model_count == 1:
        axes.add_legend_entry(fill, label)
    axes.ax.use_sticky_edges = False
    axes.ax.set_ylim(bottom=0)
    axes.ax.locator_params(axis="y", integer=True)
    axes.label_axes(get_metric_name(replicates), y_label, grid="y")
    summary = select_finite(selection.filter_models(selection.get_table("summary")), "estimate")
    return list(summary[summary["metric"] == replicates["metric"].iloc[0]].to_dict("records"))


def _draw_estimate(axes: PlotAxes, row: dict[str, Any], style: SeriesStyle, label: str) -> None:
    axes.add_legend_entry(axes.ax.axvline(row["estimate"], **style.line_kwargs), label)
