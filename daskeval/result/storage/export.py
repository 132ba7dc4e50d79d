"""Export of a result's tables as JSON rows and CSV files."""

import csv
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from daskeval.result.data import LARGE_TABLES, ResultData
from daskeval.result.storage.directory import create_write_error, sanitize_file_name
from daskeval.result.storage.manifest import compute_file_checksum
from daskeval.result.storage.staging import create_file, create_staging_directory, lock_directory

_CHECKSUM_FILE = ".daskeval-csv-checksums"
_FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def export_result(result: ResultData) -> dict[str, Any]:
    """Return the summary, notes and small tables as JSON values."""
    return {
        "summary": export_rows(result.summary),
        "notes": list(result.notes),
        **{name: export_rows(t) for name, t in result.tables.items() if name not in LARGE_TABLES},
        "info": _to_json_value(result.info),
        "partial": bool(result.partial),
    }


def export_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return one object for each row, with None for NaN and infinity."""
    return [_to_json_value(row) for row in table.to_dict("records")]


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_to_json_value(item) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    return value if isinstance(value, str | int) else str(value)


def write_csv(tables: Mapping[str, pd.DataFrame], directory: Path) -> list[Path]:
    """Write each table, and replace only unmodified files of an earlier export."""
    paths = [directory / f"{sanitize_file_name(name)}.csv" for name in tables]
    try:
        with create_staging_directory(directory, "export") as staging:
            for path, (name, table) in zip(paths, tables.items(), strict=True):
                with create_file(staging / path.name) as file:
                    _write_table(name, table, file)
            with lock_directory(directory):
                _record_checksums(paths, staging)
                for path in paths:
                    os.replace(staging / path.name, path)
    except OSError as error:
        raise create_write_error(directory, error) from error
    return paths


def _record_checksums(paths: list[Path], staging: Path) -> None:
    """Raise ValueError if an existing file is neither a recorded export nor the new content."""
    checksum_path = staging.parent / _CHECKSUM_FILE
    text = checksum_path.read_text("ascii", "replace") if checksum_path.exists() else ""
    recorded_lines = set(text.splitlines())
    names = {path.name for path in paths}
    lines = {line for line in recorded_lines if line.partition(" ")[2] not in names}
    for path in paths:
        new_line = _format_checksum(staging / path.name)
        lines.add(new_line)
        if os.path.lexists(path):
            old_line = _format_checksum(path) if path.is_file() and not path.is_symlink() else ""
            if not old_line or old_line not in {new_line, *recorded_lines}:
                raise ValueError(
                    f"Cannot write to {path.parent}: {path.name} is not an unmodified file of "
                    "an earlier to_csv. Move it, or choose another directory."
                )
            lines.add(old_line)  # An interrupted export leaves files of both versions.
    with create_file(staging / _CHECKSUM_FILE) as file:
        file.write("".join(f"{line}\n" for line in sorted(lines)).encode())
    os.replace(staging / _CHECKSUM_FILE, checksum_path)


def _format_checksum(path: Path) -> str:
    return f"{compute_file_checksum(path)} {path.name}"


def _write_table(name: str, table: pd.DataFrame, file: IO[bytes]) -> None:
    """Write CSV in which a spreadsheet parses no text as a formula."""
    if name.endswith("predictions"):  # its index identifies the input rows
        table = table.reset_index(allow_duplicates=True)
    escaped_table = table.apply(_escape_column).rename(columns=_escape_formula)
    # The byte-order mark makes Excel read UTF-8; the quotes keep it from splitting at ";".
    escaped_table.to_csv(file, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC)


def _escape_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biufmM":
        return column
    return pd.Series(map(_escape_formula, column.tolist()), index=column.index, dtype=object)


def _escape_formula(value: object) -> object:
    if isinstance(value, int | float | np.number):
        return value
    return f"'{value}" if _FORMULA_PREFIX.match(str(value)) else value
