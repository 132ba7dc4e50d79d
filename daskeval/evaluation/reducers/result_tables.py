"""Builds a check's `Result`, with its summary and replicate tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskeval.data.features import Array
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.metrics import compute_draw_interval
from daskeval.result import Result

# The values of the summary column `aggregation`.
MEAN, POOLED = "mean", "pooled"
_FLOAT_COLUMNS = ("estimate", "std", "low", "high")
_ESTIMATE_DTYPES = {**dict.fromkeys(_FLOAT_COLUMNS, float), "interval": "str", "n": int}


class ReplicateRecord(NamedTuple):
    """One replicate: `keys` has the values of the key columns, and `values` one per metric."""

    model: str
    number: int
    keys: tuple[Any, ...]
    values: Array


def build_records(model: str, values: Iterable[Array | None], *keys: Any) -> list[ReplicateRecord]:
    """Number the replicates by their index, and skip those that are None."""
    return [ReplicateRecord(model, n, keys, row) for n, row in enumerate(values) if row is not None]


def stack_replicates(values: Sequence[Array | None], metric_count: int) -> Array:
    """An array of replicates by metrics, with NaN for a replicate that is None."""
    missing_row = np.full(metric_count, np.nan)
    return np.reshape([missing_row if row is None else row for row in values], (-1, metric_count))


def summarize_values(values: Array) -> dict[str, Any]:
    """The summary columns `estimate`, `std` and `n` of the values that are not NaN."""
    defined_values = values[~np.isnan(values)]
    if not len(defined_values):
        return {"estimate": np.nan, "std": np.nan, "n": 0}
    with np.errstate(invalid="ignore"):
        # Rounding must not change the mean of equal values, or give them a variance.
        is_constant = defined_values.min() == defined_values.max()
        mean, std = (
            (defined_values[0], 0.0)
            if is_constant
            else (defined_values.mean(), defined_values.std(ddof=1))
        )
    std = std if len(defined_values) > 1 else np.nan
    return {"estimate": float(mean), "std": float(std), "n": len(defined_values)}


def build_interval_columns(bounds: tuple[float, float], method: str) -> dict[str, Any]:
    low, high = bounds
    return {"low": low, "high": high, "interval": "none" if np.isnan(low) else method}


def summarize_draws(
    scorer: Scorer, values: Array, bounds: tuple[float, float], method: str
) -> dict[str, Any]:
    """Summary columns for the mean of independent random draws, with its t interval."""
    settings = scorer.context.settings
    if settings.interval == "none":
        return summarize_values(values)
    interval = compute_draw_interval(values, settings.confidence_level, bounds)
    return summarize_values(values) | build_interval_columns(interval, method)


def concat_model_tables(
    tables: Mapping[str, Mapping[str, pd.DataFrame]],
) -> dict[str, pd.DataFrame]:
    """Concatenate the models' tables of each name, with a leading `model` column."""
    parts_by_name: dict[str, list[pd.DataFrame]] = {}
    for model, model_tables in tables.items():
        for name, table in model_tables.items():
            table = table.copy(deep=False)
            table.insert(0, "model", model)
            parts_by_name.setdefault(name, []).append(table)
    return {
        name: parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=name != "predictions")
        for name, parts in parts_by_name.items()
    }


def merge_model_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Prefix each note with its model, unless every model has it."""
    return [
        note if all(note in model_notes for model_notes in notes.values()) else f"{model}: {note}"
        for model, model_notes in notes.items()
        for note in model_notes
    ]


def describe_undefined_metrics(
    summary: Sequence[Mapping[str, Any]], replicate_counts: Mapping[str, int], unit: str
) -> list[str]:
    """Notes on the means that omit replicates, for the models in `replicate_counts`."""
    notes: dict[str, list[str]] = {model: [] for model in replicate_counts}
    for row in summary:
        total = replicate_counts.get(row["model"])
        if total is not None and row.get("aggregation") != POOLED and total != row["n"]:
            notes[row["model"]].append(
                f"{row['metric']} is undefined in {total - row['n']:,} of {total:,} {unit}, "
                "which its estimate excludes."
            )
    return merge_model_notes(notes)


def build_result(
    scorer: Scorer,
    summary_rows: Sequence[Mapping[str, Any]],
    records: Sequence[ReplicateRecord],
    *,
    summary_columns: Sequence[str] = (),
    key_columns: Sequence[str] = (),
    row_count: int | None = None,
    metric_names: Sequence[str] | None = None,
    notes: Sequence[str] = (),
    tables: Mapping[str, pd.DataFrame] | None = None,
    info: Mapping[str, Any] | None = None,
) -> Result:
    """A reducer's return value. `Check.create_plan` adds the check's name and presentation.

    `summary_columns` are the check's own entries of `summary_rows`, and `key_columns` name the
    `keys` of `records`. `row_count` defaults to that of X, and `metric_names` to the scorer's.
    """
    context = scorer.context
    summary = _build_summary_table(summary_rows, summary_columns)
    replicates = _build_replicate_table(records, metric_names or scorer.metric_names, key_columns)
    row_count = context.train.statistics.row_count if row_count is None else row_count
    info = scorer.build_info(row_count) | dict(info or {})
    if context.baseline in summary["model"].tolist():
        info["baseline"] = context.baseline
    notes = [*context.notes, *scorer.notes, *_describe_pooling(summary), *notes]
    if isinstance(threshold := context.settings.parsed_threshold, float):
        notes.append(f"A row is predicted positive when its score is at least {threshold:g}.")
    return Result("", summary, replicates, notes, dict(tables or {}), info)


def _build_summary_table(
    rows: Sequence[Mapping[str, Any]], extra_columns: Sequence[str]
) -> pd.DataFrame:
    defaults = {"interval": "none", "n": 0}
    columns: dict[str, Any] = {}
    if any("aggregation" in row for row in rows):
        extra_columns = [*extra_columns, "aggregation"]
    for name in ("model", "metric", *_ESTIMATE_DTYPES, *extra_columns):
        values = [row.get(name, defaults.get(name, np.nan)) for row in rows]
        columns[name] = pd.Series(values, dtype=_ESTIMATE_DTYPES.get(name))
    return pd.DataFrame(columns, copy=False)


def _build_replicate_table(
    records: Sequence[ReplicateRecord], metric_names: Sequence[str], key_columns: Sequence[str]
) -> pd.DataFrame:
    record_indices = np.repeat(np.arange(len(records)), len(metric_names))
    metric_indices = np.tile(np.arange(len(metric_names)), len(records))

    def expand_column(values: Iterable[Any], dtype: Any = None) -> Any:
        return pd.Series(list(values), dtype=dtype).array.take(record_indices)

    columns = {
        "model": expand_column((record.model for record in records), "str"),
        "metric": pd.array(metric_names, dtype="str").take(metric_indices),
        "replicate": expand_column((record.number for record in records), int),
        "value": np.array([record.values for record in records], float).ravel(),
    }
    for index, name in enumerate(key_columns):
        columns[name] = expand_column(record.keys[index] for record in records)
    return pd.DataFrame(columns, copy=False)


def _describe_pooling(summary: pd.DataFrame) -> list[str]:
    if "aggregation" not in summary:
        return []
    names = summary.loc[summary["aggregation"] == POOLED, "metric"].unique()
    note = (
        f"Pooled over all held-out predictions, not a mean over splits: {', '.join(names)}. The "
        "test sets are too small, or lack a class. Pooled scores come from different fits, which "
        "lowers the ranking metrics of a weak model."
    )
    return [note] if len(names) else []
