"""Phrases on how a result's estimates were computed: data, settings and aggregation."""

import pandas as pd

from daskeval.result.data import ResultData, escape_unprintable, list_unique
from daskeval.result.rendering.formatting import format_count
from daskeval.result.rendering.selection import select_finite


def format_metadata(result: ResultData) -> list[str]:
    """Return short phrases on the data and settings behind the estimates."""
    info, phrases = result.info, []
    if result.partial:
        phrases.append("PARTIAL: the run had not finished")
    if isinstance(info.get("rows"), int):
        phrases.append(format_count(info["rows"], "row"))
    if info.get("pos_label") is not None:
        phrases.append(f"positive class {escape_unprintable(info['pos_label'])}")
    elif len(info.get("classes") or ()) > 2:
        phrases.append(f"{len(info['classes'])} classes")
    if info.get("confidence_level") and not select_finite(result.summary, "low").empty:
        phrases.append(f"{100 * info['confidence_level']:g}% confidence intervals")
    if info.get("failed"):
        phrases.append(f"{format_count(info['failed'], 'replicate')} failed")
    return phrases


def describe_aggregation(result: ResultData, table: pd.DataFrame) -> str:
    """Return a label such as "mean over folds"; empty if `table` is not based on splits."""
    suffix = f"over {escape_unprintable(result.presentation.split_name)}"
    if "aggregation" not in table:
        return f"mean {suffix}" if result.presentation.averages_splits else ""
    pooled_metrics = list_unique(table[table["aggregation"].isin(["pooled"])], "metric")
    if not pooled_metrics:
        return f"mean {suffix}"
    if len(pooled_metrics) == len(list_unique(table, "metric")):
        # Training scores are always means.
        return "validation " * ("training" in list_unique(table, "split")) + f"pooled {suffix}"
    return f"mean {suffix}, but pooled for {', '.join(map(escape_unprintable, pooled_metrics))}"


def get_pooled_prefix(result: ResultData) -> str:
    """Return the prefix for a metric of the curves and slices, which may use pooled predictions."""
    return "pooled " if "pooled" in result.tables else ""
