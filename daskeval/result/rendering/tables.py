"""A result's tables as rows of text, shared by the terminal output and the HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from daskeval.result.data import ResultData, escape_unprintable, list_unique
from daskeval.result.presentation import SummaryLayout
from daskeval.result.rendering import formatting, selection
from daskeval.result.rendering.descriptions import describe_aggregation, get_pooled_prefix

TextColumns = dict[str, list[str]]

_KEY_COLUMNS = {"check", "model", "model_a", "model_b", "metric", "feature", "class", "by", "value"}
_STANDARD_COLUMNS = {"model", "metric", "estimate", "std", "low", "high", "interval", "n"}
# A longer table is reduced to its primary metric.
_MAX_SUMMARY_ROWS = 24
_MAX_COMPARISON_ROWS = 12


@dataclass(frozen=True)
class DisplayTable:
    """A table of printable text whose first `key_count` columns identify a row."""

    title: str
    header: list[str]
    rows: list[list[str]]
    key_count: int
    omitted_count: int = 0

    def truncate_rows(self, max_rows: int) -> DisplayTable:
        omitted_count = self.omitted_count + len(self.rows[max_rows:])
        return replace(self, rows=self.rows[:max_rows], omitted_count=omitted_count)


def build_display_tables(
    result: ResultData, *, max_ranked_rows: int, brief: bool = False
) -> list[DisplayTable]:
    """Return the main tables. `brief` keeps one metric and omits the baseline's comparisons."""
    display_tables = list(_build_summary_tables(result, max_ranked_rows, brief))
    tables = {name: table for name, table in result.tables.items() if not table.empty}
    if "comparison" in tables:
        display_tables += _build_comparison_tables(result, tables["comparison"], brief)
    if "features" in tables:
        display_tables.append(
            _build_feature_table(tables["features"]).truncate_rows(max_ranked_rows)
        )
    if "slices" in tables:
        display_tables.append(_build_slice_table(result).truncate_rows(max_ranked_rows))
    return display_tables


def build_raw_table(title: str, table: pd.DataFrame, max_rows: int) -> DisplayTable:
    """Display all columns of any table."""
    rows, columns = table.iloc[:max_rows], {}
    for name in rows.columns:
        format_values = _format_labels if name in _KEY_COLUMNS else _format_cells
        columns[escape_unprintable(name)] = format_values(rows[name])
    key_count = next((i for i, name in enumerate(rows.columns) if name not in _KEY_COLUMNS), 0)
    return replace(_create_table(title, columns, key_count), omitted_count=len(table) - len(rows))


def _build_summary_tables(
    result: ResultData, max_ranked_rows: int, brief: bool
) -> Iterator[DisplayTable]:
    summary, layout = result.summary, result.presentation.summary
    if summary.empty:
        return
    is_long = brief or len(summary) > _MAX_SUMMARY_ROWS
    if layout.ranking_title or (layout.one_metric_when_long and is_long):
        summary = selection.select_primary_metric(summary)
    if not layout.ranking_title:
        yield _add_aggregation_label(_apply_layout(summary, layout), result, summary)
        return
    for model, rows in selection.iter_groups(summary, "model"):
        title = escape_unprintable(f"{model}: {rows['metric'].iloc[0]} {layout.ranking_title}")
        table = _apply_layout(selection.sort_descending(rows, "estimate"), layout)
        yield replace(table, title=title).truncate_rows(max_ranked_rows)


def _apply_layout(summary: pd.DataFrame, layout: SummaryLayout) -> DisplayTable:
    """Columns that `layout` names and `summary` lacks are skipped."""
    pivot_column = layout.pivot_column if layout.pivot_column in summary else "model"
    keys = layout.keys
    if not keys:
        if len(list_unique(summary, "split")) < 2 and len(list_unique(summary, "model")) < 2:
            summary = summary.drop(columns="selected", errors="ignore")  # there was no choice
        keys = ("model", *_infer_keys(summary), "metric")
    if not layout.headings:
        return _pivot_estimates(summary, [key for key in keys if key != pivot_column], pivot_column)
    labels = _format_keys(summary, *keys)
    values = {
        escape_unprintable(heading): _format_column(summary, column)
        for column, heading in layout.headings.items()
        if column in summary
    }
    return _create_table("", labels | values, len(labels))


def _infer_keys(summary: pd.DataFrame) -> list[str]:
    """Return the check's additional columns, without the floats if the rows stay unique."""
    columns = [c for c in summary if c not in {*_STANDARD_COLUMNS, "selected", "aggregation"}]
    keys = [column for column in columns if not pd.api.types.is_float_dtype(summary[column])]
    return columns if summary.duplicated(["model", "metric", *keys]).any() else keys


def _pivot_estimates(table: pd.DataFrame, keys: Sequence[str], pivot_column: str) -> DisplayTable:
    labels, estimates = _format_keys(table, *keys), _format_estimates(table)
    if "selected" in table:
        flags = table["selected"].eq(True).fillna(False)
        estimates = [f"* {e}" if flag else e for e, flag in zip(estimates, flags, strict=True)]
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    headings = _format_labels(table[pivot_column])
    for *key, heading, estimate in zip(*labels.values(), headings, estimates, strict=True):
        rows.setdefault(tuple(key), {})[heading] = estimate
    header = list(dict.fromkeys(headings))
    cells = [[*key, *(row.get(name, "") for name in header)] for key, row in rows.items()]
    title = "* marks what was selected" if any(e.startswith("*") for e in estimates) else ""
    return DisplayTable(title, [*labels, *header], cells, len(labels))


def _build_comparison_tables(
    result: ResultData, table: pd.DataFrame, brief: bool
) -> list[DisplayTable]:
    baseline = result.info.get("baseline")
    if brief:
        table = table[(table["model_a"] != baseline) & (table["model_b"] != baseline)]
    if table.empty:
        return []
    if brief or len(table) > _MAX_COMPARISON_ROWS:
        table = selection.select_primary_metric(table)
    columns = _format_keys(table, "model_a", "model_b", "metric")
    columns["a - b"] = _format_estimates(table, "difference")
    columns["adjusted p"] = _format_column(table, "p_adjusted")
    return [_add_aggregation_label(_create_table("Paired differences", columns, 3), result, table)]


def _build_feature_table(table: pd.DataFrame) -> DisplayTable:
    if "importance" in table:
        title = "Features that separate the sets"
        table = selection.sort_descending(table, "importance")
        values = {c: _format_column(table, c) for c in ("importance", "auc", "psi") if c in table}
    elif "auc" in table:
        title = "Features that predict the target alone"
        table = selection.sort_descending(table, "auc")
        values = {"auc": _format_estimates(table, "auc")}
    else:
        return build_raw_table("Features", table, len(table))
    if "id_like" in table and table["id_like"].any():
        values["ID-like"] = _format_cells(table["id_like"])
    return _create_table(title, _format_keys(table, "feature") | values, 1)


def _build_slice_table(result: ResultData) -> DisplayTable:
    table = result.tables["slices"]
    candidate_rows = table[table["model"] != result.info.get("baseline")]
    table = selection.select_primary_metric(table if candidate_rows.empty else candidate_rows)
    table = selection.sort_worst_first(result, table)
    columns = _format_keys(table, "model", "by", "value")
    columns |= {"estimate": _format_estimates(table), "rows": _format_cells(table["rows"])}
    metric = get_pooled_prefix(result) + escape_unprintable(table["metric"].iloc[0])
    return _create_table(f"Slices by {metric}, worst first", columns, 3)


def _create_table(title: str, columns: TextColumns, key_count: int) -> DisplayTable:
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return DisplayTable(title, list(columns), rows, key_count)


def _add_aggregation_label(
    table: DisplayTable, result: ResultData, source: pd.DataFrame
) -> DisplayTable:
    label = describe_aggregation(result, source)
    return replace(table, title="; ".join(filter(None, [table.title, label])))


def _format_keys(table: pd.DataFrame, *keys: str) -> TextColumns:
    return {escape_unprintable(key): _format_labels(table[key]) for key in keys if key in table}


def _format_labels(column: pd.Series) -> list[str]:
    return [escape_unprintable(value) for value in column.tolist()]


def _format_cells(column: pd.Series) -> list[str]:
    return [formatting.format_cell(value) for value in column.tolist()]


def _format_column(table: pd.DataFrame, column: str) -> list[str]:
    if column == "estimate":
        return _format_estimates(table)
    if not pd.api.types.is_float_dtype(table[column]):
        return _format_cells(table[column])
    formatter = formatting.format_p_value if column.startswith("p_") else formatting.format_number
    return [formatter(value) for value in table[column]]


def _format_estimates(table: pd.DataFrame, column: str = "estimate") -> list[str]:
    """Return cells such as "0.912 [0.897, 0.925]"."""
    values = table.reindex(columns=[column, "low", "high"]).astype(float)
    decimals = formatting.choose_decimals(values["high"] - values["low"])
    cells = []
    for row in values.itertuples(index=False):
        estimate, low, high = (formatting.format_number(value, decimals) for value in row)
        cells.append(estimate if low == formatting.UNDEFINED else f"{estimate} [{low}, {high}]")
    return cells
