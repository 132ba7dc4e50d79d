"""The syntax of a delimited file: its separator and quoting, and the records that they define."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_LINE = re.compile(rb"([^\r\n]*+)[\r\n]*+")
_WELL_FORMED_CELL = rb"(?:%(pad)b%(q)b%(content)b%(q)b%(pad)b|(?!%(pad)b%(q)b)%(text)b)"


class Record(NamedTuple):
    offset: int
    cells: list[bytes]
    # Whether each cell was quoted; empty for a line without a quote character.
    is_quoted: list[bool]


@dataclass(frozen=True)
class Dialect:
    """A quote opens a cell only at its start. With an empty `quote`, every line is a record."""

    separator: bytes
    quote: bytes = b'"'
    has_backslash_escapes: bool = False

    def split_records(self, data: bytes) -> Iterator[Record]:
        """Yield the records, skipping empty lines. A malformed quote is taken literally."""
        offset = 0
        while offset < len(data) and (line := _LINE.match(data, offset)):
            if self.quote and self.quote in line[1]:
                record, offset = self._split_quoted_record(data, offset)
                yield record
            else:
                if line[1]:
                    yield Record(offset, line[1].split(self.separator), [])
                offset = line.end()

    def _split_quoted_record(self, data: bytes, offset: int) -> tuple[Record, int]:
        record = Record(offset, [], [])
        for match in self._cell_pattern.finditer(data, offset):
            quoted_cell, unquoted_cell, separator = match.groups()
            record.cells.append(
                unquoted_cell if quoted_cell is None else self._unescape_cell(quoted_cell)
            )
            record.is_quoted.append(quoted_cell is not None)
            if separator is None:
                break
        return record, match.end()

    def _unescape_cell(self, content: bytes) -> bytes:
        if self.has_backslash_escapes:
            return re.sub(rb"\\([\\%b])" % self.quote, rb"\1", content)
        return content.replace(2 * self.quote, self.quote)

    @cached_property
    def _cell_pattern(self) -> re.Pattern[bytes]:
        pattern = rb"(?:%(pad)b%(q)b(%(content)b)%(q)b%(pad)b%(end)b|(%(text)b))(%(sep)b)?"
        return self._compile_regex(pattern)

    @cached_property
    def record_pattern(self) -> re.Pattern[bytes]:
        """One well-formed record. Spaces may surround a quoted cell."""
        cell = _WELL_FORMED_CELL
        return self._compile_regex(rb"%b(?:%%(sep)b%b)*+(?:[\r\n]|\Z)" % (cell, cell))

    @cached_property
    def standard_lines_pattern(self) -> re.Pattern[bytes]:
        """A run of one-line records whose quotes all follow RFC 4180."""
        escape = rb"\\" if self.has_backslash_escapes else b""
        text = rb"[^%%(q)b\r\n%b]*+" % escape
        cell = rb"(?:(?<![^\r\n])|(?<=%%(sep)b))(?:%%(q)b%b%%(q)b)++%%(end)b" % text
        return self._compile_regex(rb"(?:%b(?:%b%b)*+[\r\n])*+" % (text, cell, text))

    def is_truncated(self, data: bytes, offset: int) -> bool:
        """Whether `data` ends inside a quoted cell of the record at `offset`."""
        return self._truncated_record_pattern.fullmatch(data, offset) is not None

    @cached_property
    def _truncated_record_pattern(self) -> re.Pattern[bytes]:
        cell = _WELL_FORMED_CELL
        return self._compile_regex(rb"(?:%b%%(sep)b)*+%%(pad)b%%(q)b%%(content)b" % cell)

    def is_standard(self, record: bytes) -> bool:
        """Whether a well-formed record needs no trimming of spaces or backslashes."""
        return self._standard_record_pattern.fullmatch(record) is not None

    @cached_property
    def _standard_record_pattern(self) -> re.Pattern[bytes]:
        escape = rb"\\" if self.has_backslash_escapes else b""
        cell = rb"(?:(?:%%(q)b[^%%(q)b%b]*+%%(q)b)++|(?!%%(pad)b%%(q)b)%%(text)b)" % escape
        return self._compile_regex(rb"%b(?:%%(sep)b%b)*+[\r\n]?" % (cell, cell))

    def _compile_regex(self, template: bytes) -> re.Pattern[bytes]:
        separator, quote = re.escape(self.separator), self.quote
        parts = {
            b"sep": separator,
            b"q": quote,
            b"pad": b"" if b" " in self.separator else b" *+",
            b"end": rb"(?=%b|[\r\n]|\Z)" % separator,
            b"text": rb"[^%b\r\n]*+" % separator
            if len(self.separator) == 1
            else rb"(?:(?!%b)[^\r\n])*+" % separator,
            b"content": rb"(?:[^%b\\]++|\\.)*+" % quote
            if self.has_backslash_escapes
            else rb"(?:[^%b]++|%b)*+" % (quote, 2 * quote),
        }
        return re.compile(template % parts, re.DOTALL)
