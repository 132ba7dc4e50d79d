"""Matches a file's column names to those in the options."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NoReturn

from daskeval.cli.readers.options import ReadOptions
from daskeval.data.labels import format_values


def normalize_name(text: object) -> str:
    """Normalize case and whitespace. LightGBM stores a space in a feature name as _."""
    return "_".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def match_column_names(file_names: Sequence[str], options: ReadOptions, source: str) -> list[str]:
    """Return the file's column names, made unique and written as in `options`."""
    file_columns, exact_names = set(file_names), set(options.referenced_columns)
    missing_names = [
        name for name in reversed(options.referenced_columns) if name not in file_columns
    ]
    aliases = {normalize_name(name): name for name in missing_names}
    names = [n if n in exact_names else aliases.get(normalize_name(n), n) for n in file_names]
    counts = Counter(names)
    for name in (options.target, *options.required_columns):
        if counts[name] > 1:
            raise ValueError(f"{source} has several columns named {name!r}. Rename all but one.")
    unique_names: dict[str, None] = {}
    suffixes: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in unique_names or (candidate != name and candidate in counts):
            suffixes[name] += 1
            candidate = f"{name}.{suffixes[name]}"
        unique_names[candidate] = None
    return list(unique_names)


def require_columns(names: Sequence[str], options: ReadOptions, source: str) -> None:
    target_column = {} if options.is_test else {options.target: "--target"}
    present_names = set(names)
    for name, option in {**target_column, **options.required_columns}.items():
        if name not in present_names:
            raise_missing_column(name, option, names, source)


def raise_missing_column(name: str, option: str, names: Sequence[str], source: str) -> NoReturn:
    hint = f"Its columns are {format_values(names, 30)}."
    if suggestions := get_close_matches(name, names, n=1):
        hint = f"Did you mean {suggestions[0]!r}?"
    if len(names) == 1 or any(len(column.split()) > 4 for column in names):
        hint += " If the columns are split incorrectly, give their separator with --sep."
    raise ValueError(f"{option} needs the column {name!r}, which {source} lacks. {hint}")


def require_same_columns(names: list[str], expected: list[str], path: str, source: str) -> None:
    if mismatched_names := set(names) ^ set(expected):
        raise ValueError(
            f"The files of {source} must have the same columns, but {path} differs from the "
            f"first file in {format_values(sorted(mismatched_names))}."
        )
