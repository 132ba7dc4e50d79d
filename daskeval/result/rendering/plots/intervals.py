"""Plots with one row for each name: estimates with confidence intervals, and ranked bars."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from daskeval.result.data import list_unique
from daskeval.result.rendering.descriptions import describe_aggregation, get_pooled_prefix
from daskeval.result.rendering.formatting import shorten_name
from daskeval.result.rendering.plots.axes import FloatArray, PlotAxes, get_floats, get_limits
from daskeval.result.rendering.plots.selection import PlotSelection, get_metric_name, require_rows
from daskeval.result.rendering.plots.style import SERIES_STYLES, TEXT_COLOR, SeriesStyle
from daskeval.result.rendering.selection import iter_groups, sort_descending, sort_worst_first

_MAX_ROWS = 20
_MAX_PAIRS = 28  # all pairs of eight models


def draw_estimates(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw every metric of every model."""
    table = selection.filter_metrics(selection.get_table("summary"))
    table = require_rows(selection.filter_models(table, with_baseline=True), "estimate")
    _draw_dodged_intervals(axes, selection, table, "metric", "estimate")
    return "Scores with confidence intervals"


def draw_estimates_by_method(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw each resampling method's estimate of one metric."""
    table = selection.get_metric_rows()
    _draw_dodged_intervals(axes, selection, table, "method", format_metric_label(selection, table))
    return "Estimates by method"


def draw_comparison(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw differences between models: every metric of one pair, or one metric of every pair."""
    table = require_rows(selection.get_table("comparison"))
    if selection.model is not None:
        table = table[table[["model_a", "model_b"]].isin([selection.model]).any(axis=1)]
    table = require_rows(selection.filter_metrics(table), "difference")
    if table["metric"].is_unique:
        labels = [shorten_name(metric) for metric in label_metrics(table)]
        x_label = _label_pairs(table, 22)[0]
    else:
        table = selection.filter_one_metric(table).iloc[:_MAX_PAIRS]
        labels = _label_pairs(table, 17)
        x_label = f"difference in {format_metric_label(selection, table)}"
    axes.draw_reference_line(0)
    _draw_rows(axes, table.rename(columns={"difference": "estimate"}), labels, x_label)
    return "Paired differences"


def draw_slices(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the worst slices of one model, with a line at its score on all rows."""
    table = selection.filter_one_metric(selection.filter_one_model(selection.get_table("slices")))
    rows = _select_worst(selection, table)
    pairs = zip(rows["by"], rows["value"], strict=True)
    labels = [f"{shorten_name(by, 15)}: {shorten_name(value, 19)}" for by, value in pairs]
    _draw_model_rows(axes, selection, rows, labels)
    scores = selection.filter_one_model(selection.overall_scores)
    for value in get_floats(scores[scores["metric"] == rows["metric"].iloc[0]], "estimate")[:1]:
        axes.draw_reference_line(value, "all rows")
    return selection.format_title("Slices" + _describe_truncation("worst", rows, table))


def draw_per_class(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the worst classes of one model."""
    table = selection.filter_one_model(selection.get_table("per_class"))
    table = selection.filter_one_metric(table, ("f1", "recall"))
    rows = _select_worst(selection, table)
    _draw_model_rows(axes, selection, rows, [shorten_name(name) for name in rows["class"]])
    return selection.format_title("Classes" + _describe_truncation("worst", rows, table))


def draw_importance(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the most important features of one model."""
    table = selection.filter_one_metric(selection.filter_one_model(selection.get_table("summary")))
    rows = _draw_bars(axes, table, "estimate", selection.get_style(selection.primary_model))
    axes.label_axes(f"{get_metric_name(rows)} lost by permutation", grid="x")
    return selection.format_title("Feature importance" + _describe_truncation("top", rows, table))


def draw_domain_classifier_importance(axes: PlotAxes, selection: PlotSelection) -> str:
    table = selection.get_table("features")
    rows = _draw_bars(axes, table, "importance", SERIES_STYLES[0])
    axes.label_axes("importance to the domain classifier", grid="x")
    return "Features that separate the sets" + _describe_truncation("top", rows, table)


def draw_feature_auc(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw the features with the highest univariate AUC."""
    table = selection.get_table("features")
    rows = _select_largest(table, "auc").rename(columns={"auc": "estimate"})
    _draw_rows(axes, rows, _label_features(rows), "AUC of the feature")
    axes.draw_reference_line(0.5, "chance level")
    axes.ax.set_xlim(right=1.015)
    return "Features that predict the target alone" + _describe_truncation("top", rows, table)


def dodge_models(
    axes: PlotAxes, table: pd.DataFrame, key: str
) -> Iterator[tuple[Any, pd.DataFrame, FloatArray]]:
    """Label a row for each value of `key`; yield each model, its rows and their y positions."""
    codes, names = pd.factorize(table[key], use_na_sentinel=False)
    count = len(list_unique(table, "model"))
    axes.label_rows([shorten_name(name) for name in names], count + 1)
    for index, (model, rows) in enumerate(iter_groups(table.assign(_row=codes), "model")):
        yield model, rows, get_floats(rows, "_row") + (index - (count - 1) / 2) / (count + 2)


def draw_intervals(axes: PlotAxes, rows: pd.DataFrame, y: FloatArray, style: SeriesStyle) -> Any:
    """Draw each estimate on its confidence interval, and return a legend handle."""
    axes.draw_segments(get_limits(rows), (y, y), color=style.color, linewidth=1.4)
    return axes.ax.plot(get_floats(rows, "estimate"), y, linestyle="", **style.marker_kwargs)[0]


def format_metric_label(selection: PlotSelection, table: pd.DataFrame) -> str:
    """Return an axis label with the only metric of `table` and its aggregation."""
    aggregation = describe_aggregation(selection.result, table)
    return f"{get_metric_name(table)}, {aggregation}" if aggregation else get_metric_name(table)


def label_metrics(table: pd.DataFrame) -> list[str]:
    """Return each row's metric, with its aggregation if `table` has that column."""
    if "aggregation" not in table:
        return list(table["metric"])
    pairs = zip(table["metric"], table["aggregation"], strict=True)
    return [f"{metric} ({aggregation})" for metric, aggregation in pairs]


def _draw_dodged_intervals(
    axes: PlotAxes, selection: PlotSelection, table: pd.DataFrame, key: str, x_label: str
) -> None:
    for model, rows, positions in dodge_models(axes, table, key):
        handle = draw_intervals(axes, rows, positions, selection.get_style(model))
        axes.add_legend_entry(handle, shorten_name(model))
    axes.label_axes(x_label, grid="x")


def _draw_model_rows(
    axes: PlotAxes, selection: PlotSelection, rows: pd.DataFrame, labels: list[str]
) -> None:
    x_label = get_pooled_prefix(selection.result) + get_metric_name(rows)
    _draw_rows(axes, rows, labels, x_label, selection.get_style(selection.primary_model))


def _draw_rows(
    axes: PlotAxes,
    rows: pd.DataFrame,
    labels: list[str],
    x_label: str,
    style: SeriesStyle = SERIES_STYLES[0],
) -> None:
    draw_intervals(axes, rows, np.arange(len(rows), dtype=float), style)
    axes.label_rows(labels)
    axes.label_axes(x_label, grid="x")


def _draw_bars(
    axes: PlotAxes, table: pd.DataFrame, column: str, style: SeriesStyle
) -> pd.DataFrame:
    """Draw the largest values of `column`, and return their rows."""
    rows = _select_largest(table, column)
    y = np.arange(len(rows), dtype=float)
    values, std = get_floats(rows, column), get_floats(rows, "std")
    axes.ax.barh(y, values, height=0.66, color=style.color, alpha=0.75)
    axes.draw_reference_line(0).set(linestyle="-", linewidth=0.8)
    if np.isfinite(std).any():
        limits = values - std, values + std
        handle = axes.draw_segments(limits, (y, y), color=TEXT_COLOR, linewidth=1)
        axes.add_legend_entry(handle, "± 1 standard deviation")
    axes.label_rows(_label_features(rows))
    return rows


def _label_features(table: pd.DataFrame) -> list[str]:
    flags = table["id_like"].isin([True]) if "id_like" in table else [False] * len(table)
    pairs = zip(table["feature"], flags, strict=True)
    return [shorten_name(name) + " (ID)" * is_id_like for name, is_id_like in pairs]


def _label_pairs(table: pd.DataFrame, width: int) -> list[str]:
    pairs = zip(table["model_a"], table["model_b"], strict=True)
    return [f"{shorten_name(a, width)} \N{MINUS SIGN} {shorten_name(b, width)}" for a, b in pairs]


def _select_largest(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return sort_descending(require_rows(table, column), column).iloc[:_MAX_ROWS]


def _select_worst(selection: PlotSelection, table: pd.DataFrame) -> pd.DataFrame:
    return sort_worst_first(selection.result, require_rows(table, "estimate")).iloc[:_MAX_ROWS]


def _describe_truncation(order: str, rows: pd.DataFrame, table: pd.DataFrame) -> str:
    return f", {order} {len(rows)} of {len(table):,}" if len(rows) < len(table) else ""
