"""Conversion between a result and its entry in the manifest."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from daskeval.result.data import ResultData
from daskeval.result.presentation import CHART_NAMES, Plot, Presentation, SummaryLayout
from daskeval.result.storage.directory import AddTable
from daskeval.result.storage.manifest import Entry
from daskeval.result.storage.values import decode_value, encode_value

LoadTable = Callable[[Entry], pd.DataFrame]


def encode_result(result: ResultData, add_table: AddTable) -> Entry:
    """Write the result's tables with `add_table`, and return its manifest entry."""
    check = result.check
    return {
        "check": check,
        "summary": add_table(f"{check}-summary", result.summary),
        "replicates": add_table(f"{check}-replicates", result.replicates),
        "tables": {name: add_table(f"{check}-{name}", t) for name, t in result.tables.items()},
        **encode_metadata(result.notes, result.info, result.partial),
        "presentation": asdict(result.presentation),
    }


def decode_result(
    entry: Entry, load_table: LoadTable, default_presentations: Mapping[str, Presentation]
) -> dict[str, Any]:
    """Return the fields of the saved result. The key "presentation" is optional in format 1."""
    check = str(entry["check"])
    presentation = default_presentations.get(check, Presentation())
    if "presentation" in entry:
        presentation = _decode_presentation(entry["presentation"])
    return {
        "check": check,
        "summary": load_table(entry["summary"]),
        "replicates": load_table(entry["replicates"]),
        "tables": {name: load_table(table) for name, table in entry["tables"].items()},
        **decode_metadata(entry),
        "presentation": presentation,
    }


def encode_metadata(notes: list[str], info: dict[str, Any], partial: bool) -> Entry:
    """Encode the fields that results and reports have in common."""
    return {"notes": list(notes), "info": encode_value(info), "partial": bool(partial)}


def decode_metadata(entry: Entry) -> dict[str, Any]:
    """The inverse of `encode_metadata`."""
    info = dict(decode_value(entry["info"]))
    return {"notes": list(entry["notes"]), "info": info, "partial": bool(entry["partial"])}


def _decode_presentation(entry: Entry) -> Presentation:
    """The constructors validate `entry`. Charts and keys that a later release adds are ignored."""

    def create_instance(cls: Any, values: Entry) -> Any:
        names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in values.items() if name in names})

    plots = [create_instance(Plot, plot) for plot in entry["plots"] if plot["chart"] in CHART_NAMES]
    summary = create_instance(SummaryLayout, entry["summary"])
    values = entry | {"plots": plots or Presentation().plots, "summary": summary}
    presentation: Presentation = create_instance(Presentation, values)
    return presentation
