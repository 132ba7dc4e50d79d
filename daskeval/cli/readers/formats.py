"""Parsers of text cells. Each returns null for a cell that it cannot parse."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

type CellParser = Callable[[pa.Array], pa.Array]

TEXT_NULL_MARKERS = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# Null in a numeric or date column. In a text column the additional ones may be categories.
NUMERIC_NULL_MARKERS = (
    *TEXT_NULL_MARKERS,
    *("?", "-", "--", "\u2013", "\u2014", ".", "na", "Na", "NAN", "N.A.", "n.a.", "None", "none"),
    *("Null", "missing", "Missing", "MISSING"),
)
# Normalizes the Unicode minus, currency and percent signs, and the accounting negatives (5) and 5-.
_NUMBER_REWRITES = (
    (r"\x{2212}", "-"),
    (r"\s*\p{Sc}\s*|\s*%$", ""),
    (r"^\((.+)\)$", r"-\1"),
    (r"^([^-]+)-$", r"-\1"),
)
_DATE_PATTERNS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y"),
    *("%d %B %Y", "%B %d, %Y"),
)
_TIME_PATTERNS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ISO = "ISO8601"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
DATE_LIKE = r"^(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d\d?, )\d{1,4}([ T]\d.*)?$"


def mask_null_markers(cells: pa.Array, markers: tuple[str, ...]) -> pa.Array:
    """Trim whitespace, and replace `markers` with null."""
    trimmed_cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed_cells, pa.array(markers)), None, trimmed_cells)


def try_cast(cells: pa.Array, data_type: pa.DataType) -> pa.Array | None:
    """Cast `cells` with Arrow; return None if any of them is invalid."""
    try:
        cells.slice(0, 32).cast(data_type)  # A cast that fails for every cell is slow.
        return cells.cast(data_type)
    except pa.ArrowInvalid:
        return None


def parse_integers(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.int64())


@dataclass(frozen=True)
class NumberParser:
    """The thousands separator may be the mark that is not `decimal`, a space or an apostrophe."""

    decimal: str

    def __call__(self, cells: pa.Array) -> pa.Array:
        other_mark = "," if self.decimal == "." else "."
        if not pc.any(pc.match_substring(cells, other_mark)).as_py():
            numbers = try_cast(pc.replace_substring(cells, self.decimal, "."), pa.float64())
            if numbers is not None:
                return numbers
        text = pc.utf8_normalize(cells, "NFKC")
        scale = pc.if_else(pc.ends_with(text, "%"), 100.0, 1.0)
        for pattern, replacement in _NUMBER_REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
        group, mark = f"[{other_mark} '\u2019]", f"[{self.decimal}]"
        digits = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
        number = rf"^[-+]?(({digits}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$"
        text = _mask_mismatches(text, number)
        text = pc.replace_substring(pc.replace_substring_regex(text, group, ""), self.decimal, ".")
        return pc.divide(text.cast(pa.float64()), scale)


POINT_PARSER, COMMA_PARSER = NumberParser("."), NumberParser(",")


def parse_numbers(cells: pa.Array) -> pa.Array:
    numbers = COMMA_PARSER(cells)
    return pc.coalesce(numbers, POINT_PARSER(cells)) if numbers.null_count else numbers


def parse_booleans(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_lower(_mask_mismatches(cells, "^(true|false)$")), "true")


@dataclass(frozen=True)
class DateParser:
    """Timestamps with an offset are converted to UTC."""

    pattern: str

    def __call__(self, cells: pa.Array) -> pa.Array:
        text = _mask_mismatches(cells, _ISO_DATE) if self.pattern == _ISO else cells
        dates = pd.to_datetime(text.to_pandas(), format=self.pattern, errors="coerce", utc=True)
        return pa.array(dates.dt.tz_localize(None).dt.as_unit("us"))


def list_date_parsers(example: str) -> list[DateParser]:
    """List the date parsers that accept `example`."""
    parsers = map(DateParser, [_ISO, *map("".join, product(_DATE_PATTERNS, _TIME_PATTERNS))])
    return [parser for parser in parsers if not parser(pa.array([example])).null_count]


def normalize_unicode(cells: pa.Array) -> pa.Array:
    """Normalize to NFC. macOS stores accented letters decomposed."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    dictionary_array = cells.dictionary_encode()
    texts = [unicodedata.normalize("NFC", text) for text in dictionary_array.dictionary.to_pylist()]
    return pa.array(texts, cells.type).take(dictionary_array.indices)


def _mask_mismatches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, pattern, ignore_case=True), cells, None)
