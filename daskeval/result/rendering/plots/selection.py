"""Selection of the models and metrics that a plot shows."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from daskeval.result.data import ResultData, list_unique
from daskeval.result.rendering.formatting import shorten_name
from daskeval.result.rendering.plots.style import BACKGROUND_STYLE, SeriesStyle, get_series_style
from daskeval.result.rendering.selection import (
    PREFERRED_METRICS,
    select_finite,
    select_primary_metric,
)


@dataclass(frozen=True)
class PlotSelection:
    """A result, with the `model` and `metric` arguments of `Result.plot`."""

    result: ResultData
    model: Any = None
    metric: str | None = None

    @property
    def candidates(self) -> list[Any]:
        """The models other than the baseline."""
        models = self.result.models
        return [model for model in models if model != self.result.info.get("baseline")] or models

    @property
    def primary_model(self) -> Any:
        """The model of a single-model plot: the requested, the selected or the first one."""
        if self.model is not None:
            return self.model
        summary, candidates, selected_models = self.result.summary, self.candidates, []
        if "split" in summary and "selected" in summary:
            selected_models = list_unique(summary[summary["selected"].isin([True])], "model")
        return next(
            (model for model in (*selected_models, *candidates) if model in candidates), None
        )

    @property
    def overall_scores(self) -> pd.DataFrame:
        """The scores of the rows that the curves and slices use: pooled over folds, if any."""
        return self.get_table("pooled" if "pooled" in self.result.tables else "summary")

    def get_style(self, model: Any) -> SeriesStyle:
        """A model has the same style in every plot."""
        models = self.candidates
        return get_series_style(models.index(model)) if model in models else BACKGROUND_STYLE

    def get_table(self, name: str) -> pd.DataFrame:
        """Return a table by name; only its test rows if it has a test split."""
        table = self.result.all_tables.get(name)
        if table is None or table.empty:
            return pd.DataFrame(columns=["model", "metric"])
        return table[table["split"] == "test"] if "test" in list_unique(table, "split") else table

    def filter_models(self, table: pd.DataFrame, *, with_baseline: bool = False) -> pd.DataFrame:
        """Return the rows of the requested model, or of all candidates."""
        if self.model is not None:
            return self.filter_one_model(table)
        return table if with_baseline else table[table["model"].isin(self.candidates)]

    def filter_one_model(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["model"].isin([self.primary_model])]

    def filter_metrics(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the requested metric, or all rows."""
        return table if self.metric is None else table[table["metric"] == self.metric]

    def filter_one_metric(
        self, table: pd.DataFrame, preferred_metrics: tuple[str, ...] = PREFERRED_METRICS
    ) -> pd.DataFrame:
        """Return the rows of the requested metric, or of the primary one."""
        if table.empty or self.metric:
            return self.filter_metrics(table)
        return select_primary_metric(table, preferred_metrics)

    def get_metric_rows(self, name: str = "summary", column: str = "estimate") -> pd.DataFrame:
        """Return the rows of one metric and the selected models in which `column` is finite."""
        table = self.filter_one_metric(self.get_table(name))
        return require_rows(self.filter_models(table), column)

    def format_title(self, subject: str) -> str:
        """Return the title of a single-model plot."""
        return f"{subject}: {shorten_name(self.primary_model)}"


class EmptyPlotError(Exception):
    """The rows that a plot needs are absent or undefined, as at the start of a run."""


def require_rows(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the rows that are finite in `columns`; raise EmptyPlotError if there are none."""
    for column in columns:
        table = select_finite(table, column)
    if table.empty:
        raise EmptyPlotError
    return table


def get_metric_name(table: pd.DataFrame) -> str:
    """Return the shortened name of the only metric in `table`."""
    return shorten_name(table["metric"].iloc[0])
