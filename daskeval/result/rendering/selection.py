"""Selection of the table rows that are displayed or plotted."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskeval.result.data import ResultData, list_unique

PREFERRED_METRICS = ("roc_auc", "average_precision")


def iter_groups(table: pd.DataFrame, column: str) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Yield each value with its rows. Unlike ``groupby``, it accepts labels of mixed types."""
    codes, values = pd.factorize(table[column], use_na_sentinel=False)
    for code, value in enumerate(values.tolist()):
        yield value, table[codes == code]


def select_finite(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the rows in which `column` is a finite number."""
    if column not in table:
        return table.iloc[:0]
    return table[table[column].astype(float).abs() < float("inf")]


def select_primary_metric(
    table: pd.DataFrame, preferred_metrics: Sequence[str] = PREFERRED_METRICS
) -> pd.DataFrame:
    """Return the rows of one metric: the first of `preferred` that is defined, or any other."""
    column = next(name for name in ("estimate", "difference", "value") if name in table)
    metrics = list_unique(select_finite(table, column), "metric") or list_unique(table, "metric")
    metric = next((name for name in (*preferred_metrics, *metrics) if name in metrics), None)
    return table[table["metric"] == metric]


def sort_descending(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Sort stably by `column`, with NaN last."""
    return table.sort_values(column, ascending=False, kind="stable")


def sort_worst_first(result: ResultData, table: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows of one metric by their estimate."""
    ascending = result.greater_is_better(table["metric"].iloc[0])
    return table.sort_values("estimate", ascending=ascending, kind="stable")


def downsample_rows(table: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Return evenly spaced rows, including the first and the last."""
    if len(table) <= max_rows:
        return table
    return table.iloc[np.linspace(0, len(table) - 1, max_rows).round().astype(int)]
