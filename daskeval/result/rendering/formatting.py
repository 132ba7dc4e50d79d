"""Formatting of names and numbers for display."""

import math
import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import pandas as pd

from daskeval.result.data import escape_unprintable

UNDEFINED = "n/a"


def format_paragraph(value: object) -> str:
    """Return `value` as one printable line; a note may quote a multi-line error message."""
    return escape_unprintable(re.sub(r"\s*\n\s*", " ", str(value)))


def get_text_width(text: str) -> int:
    """Return the width in terminal columns: two for a Korean or Chinese character."""
    if text.isascii():
        return len(text)
    characters = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in characters)


def truncate_text(text: str, max_width: int) -> str:
    """Return the longest prefix of `text` within `max_width`."""
    text = text[:max_width]
    while get_text_width(text) > max_width:
        text = text[:-1]
    return text


def shorten_name(value: object, max_width: int = 30) -> str:
    """Escape `value` and elide its middle, since long names often have a common prefix."""
    text = escape_unprintable(value)
    if get_text_width(text) <= max_width:
        return text
    suffix = truncate_text(text[::-1], (max_width - 3) // 2)[::-1]
    return f"{truncate_text(text, max_width - 3 - get_text_width(suffix))}...{suffix}"


def format_number(value: Any, decimals: int = 3) -> str:
    """Format with fixed decimals, so that a column aligns."""
    if pd.isna(value):
        return UNDEFINED
    return f"{value:z.{decimals}f}" if abs(value) < 1e6 else f"{value:.3g}"


def format_p_value(value: Any) -> str:
    """Format a p-value, never as zero."""
    return "<0.001" if pd.notna(value) and value < 0.001 else format_number(value)


def choose_decimals(interval_widths: pd.Series) -> int:
    """Return enough decimals to distinguish the limits of an interval of median width."""
    median_width = interval_widths[interval_widths > 0].median()
    if pd.isna(median_width) or math.isinf(median_width):
        return 3
    return min(max(3, math.ceil(-math.log10(median_width / 2))), 5)


def format_cell(value: Any) -> str:
    """Format a table value of any type."""
    if value is None or value is pd.NA:
        return UNDEFINED
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    return format_number(value, 4) if isinstance(value, Real) else escape_unprintable(value)


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Iterable[object]) -> str:
    """Join the quoted names for an error message."""
    return ", ".join(repr(name) for name in names) or "none"
