"""Splits a delimited file into blocks of complete records, and validates every quote.

A stray quote can pair with another many lines later and merge the rows between them. So a dialect
is accepted only after a pass over the whole file.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from daskeval.cli.readers import decoding
from daskeval.cli.readers.decoding import MAX_ROW_BYTES, ROW_LIMIT_TEXT, find_line_number
from daskeval.cli.readers.dialect import Dialect


class Block(NamedTuple):
    offset: int
    size: int
    # Whether its quotes follow RFC 4180, so that Arrow's parser reads them as the dialect does.
    is_standard: bool


class DialectError(ValueError):
    """The file does not follow the dialect."""


@dataclass
class BlockScanner:
    """Scans `path` from `offset`, where a record of `column_count` cells starts."""

    path: Path
    source: str
    offset: int
    block_bytes: int
    dialect: Dialect
    column_count: int
    # The target's index and its cells in the first lines; None if --quote is given.
    labels: tuple[int | None, Counter[bytes]] | None
    notes: list[str] = field(default_factory=list)

    def scan_blocks(self) -> Iterator[Block]:
        offset, file_size, size = self.offset, self.path.stat().st_size, self.block_bytes
        with self.path.open("rb") as file:
            while offset < file_size:
                is_last = file_size - offset <= 1.25 * size
                file.seek(offset)
                data = file.read(-1 if is_last else size)
                data = data if is_last else data[: decoding.find_last_line_start(data)]
                block = self._scan_block(data, offset, is_last)
                if block.size:
                    yield block
                elif size > MAX_ROW_BYTES:
                    raise self._create_quote_error(offset, f"within {ROW_LIMIT_TEXT}")
                offset, size = offset + block.size, self.block_bytes if block.size else 2 * size

    def _scan_block(self, data: bytes, offset: int, is_last: bool) -> Block:
        """Return the block of complete records at the start of `data`."""
        dialect, end, is_standard = self.dialect, 0, True
        if not dialect.quote or dialect.quote not in data:
            return Block(offset, len(data), is_standard=True)
        while match := dialect.standard_lines_pattern.match(data, end):
            if (end := match.end()) == len(data):
                break
            if (record := dialect.record_pattern.match(data, end)) is None:
                if is_last or not dialect.is_truncated(data, end):
                    raise self._create_quote_error(offset + end, "at the end of the cell")
                break  # The cell continues in the next block.
            if len(record[0]) > MAX_ROW_BYTES:
                raise self._create_quote_error(offset + end, f"within {ROW_LIMIT_TEXT}")
            self._check_line_breaks(record[0], offset + end)
            end, is_standard = record.end(), is_standard and dialect.is_standard(record[0])
        return Block(offset, end, is_standard)

    def _check_line_breaks(self, record: bytes, offset: int) -> None:
        """Reject a record whose lines are table rows; add a note if that is only possible."""
        separator = self.dialect.separator
        if self.labels is None or record.count(separator) < 2 * (self.column_count - 1):
            return
        rows = [line.split(separator) for line in record.splitlines()]
        complete_rows = [row for row in rows if len(row) == self.column_count]
        if len(complete_rows) < 2 or 2 * len(complete_rows) <= len(rows):
            return
        index, counts = self.labels
        labels = Counter(row[index or 0].strip() for row in complete_rows)
        # A line of the sample is in both counters.
        labelled_count = sum(n for label, n in labels.items() if n + counts[label] > 2)
        has_labels = index is None or 2 * labelled_count > len(rows)
        is_stray = has_labels and (separator == b"\t" or len(complete_rows) > 2)
        is_stray |= len(next(self.dialect.split_records(record)).cells) != self.column_count
        if not is_stray and self.notes:
            return
        start, quote = find_line_number(self.path, offset), self.dialect.quote.decode()
        message = (
            f"In {self.source}, quotes ({quote}) join lines {start:,} to {start + len(rows) - 1:,} "
            "into one row, although those lines have the cells of complete rows. If the quotes are "
            "ordinary characters, remove them or pass --quote none."
        )
        if is_stray:
            quote_name = "double" if quote == '"' else "single"
            raise DialectError(f"{message} If they enclose one cell, pass --quote {quote_name}.")
        self.notes.append(message)

    def _create_quote_error(self, offset: int, extent: str) -> DialectError:
        line_number = find_line_number(self.path, offset)
        return DialectError(
            f"In {self.source}, the row on line {line_number:,} has a cell "
            f"that starts with a quote ({self.dialect.quote.decode()}) which is not closed "
            f"{extent}. Correct that row, or pass --quote none if quotes are ordinary characters."
        )
