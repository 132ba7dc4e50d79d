"""The options of `read_table`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class ReadOptions:
    """Which columns to read, and how to parse their values."""

    target: str
    # A test table may lack the target, or have only nulls in it.
    is_test: bool = False
    # Columns that must exist, each with the option or model that requires it.
    required_columns: Mapping[str, str] = field(default_factory=dict)
    # Additional names to match in the header, case-insensitively.
    expected: tuple[str, ...] = ()
    # Columns that are read if they exist.
    optional: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    only_required: bool = False

    # Columns of predicted labels, which are normalized to the target's labels.
    predictions: tuple[str, ...] = ()
    known_labels: tuple[Any, ...] = ()
    relabel: Mapping[str, str] = field(default_factory=dict)
    # Columns such as groups, which are text unless every cell is a canonical integer.
    identifiers: tuple[str, ...] = ()
    # Columns to slice by. Where parsing alters their values, an extra column keeps the text.
    slices: tuple[str, ...] = ()
    # The text categories that fitted models know, by column.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    infinite_as_missing: bool = False

    sep: str | None = None
    # The quote character; "" for none, and None to detect it.
    quote: str | None = None
    encoding: str = "utf-8"
    header: bool = True
    # Without a header: the names, in order. None numbers the columns.
    names: tuple[str, ...] | None = None
    decimal: str | None = None
    date_format: str | None = None
    # The parsers selected for the training table, which resolve ambiguous columns.
    preferred_parsers: frozenset[Any] = frozenset()
    missing_markers: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    keep_text: bool = False

    @property
    def referenced_columns(self) -> tuple[str, ...]:
        """Every column name in these options."""
        return (
            self.target,
            *self.required_columns,
            *self.optional,
            *self.expected,
            *self.skip,
            *self.text,
        )

    def is_selected(self, column: str) -> bool:
        is_excluded = self.only_required or column in self._excluded_columns
        return not is_excluded or column in self._included_columns

    @cached_property
    def _included_columns(self) -> frozenset[str]:
        return frozenset((self.target, *self.required_columns, *self.optional))

    @cached_property
    def _excluded_columns(self) -> frozenset[str]:
        return frozenset(self.skip)
