"""Detects the header line, the separator and the candidate dialects from the start of a file."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from daskeval.cli.readers.column_names import normalize_name
from daskeval.cli.readers.dialect import Dialect, Record
from daskeval.cli.readers.formats import NUMERIC_NULL_MARKERS
from daskeval.cli.readers.options import ReadOptions

# The first is preferred. Where two split equally well, commas are more likely to be in values.
_SEPARATORS = (b"\t", b";", b",", b"|")
_SAMPLE_RECORD_COUNT = 100
_NOT_TEXT = re.compile(rb"[-+.,:/ \d]*([eET][-+.:\d]+Z?)?|true|false|[-+]?inf", re.IGNORECASE)
_MISSING_MARKERS = frozenset(marker.encode() for marker in NUMERIC_NULL_MARKERS)


def find_header_index(lines: list[str], options: ReadOptions) -> int:
    """Find the first line with the most names from `options`. Earlier lines are a title."""
    separator = re.compile(re.escape(options.sep) if options.sep else r"[,;\t|]")

    def split_names(text: str) -> set[str]:
        cells = set(separator.split(text))
        return {normalize_name(cell.strip().strip("\"'")) for cell in cells} - {""}

    expected = set().union(*map(split_names, options.referenced_columns))
    ranks = []
    for names in map(split_names, lines):
        ranks.append((len(names & expected), len(names) > 1))
        if ranks[-1] == (len(expected), True):
            break
    index = ranks.index(max(ranks)) if ranks else 0
    # A quoted column name may contain line breaks.
    while index and '"' in lines[index] and "".join(lines[:index]).count('"') % 2:
        index = max(i for i in range(index) if lines[i].count('"') % 2)
    return index


def detect_separator(sample: bytes, options: ReadOptions) -> bytes:
    """Rank by the column names matched in `options`, then by rows of equal length."""
    if options.sep:
        return options.sep.encode()
    expected = set(map(normalize_name, options.referenced_columns)) if options.header else set()

    def rank_separator(separator: bytes) -> tuple[int, bool, int]:
        if separator not in sample:
            return 0, False, 0
        header, *_ = records = _take_records(Dialect(separator), sample)
        names = {normalize_name(cell.decode().strip().strip("'")) for cell in header.cells}
        return len(names & expected), len(header.cells) > 1, -_count_ragged(records)

    return max(_SEPARATORS, key=rank_separator)


def list_dialects(sample: bytes, separator: bytes, options: ReadOptions) -> list[Dialect]:
    """List the dialects that are consistent with `sample`, the most likely first."""
    if options.quote is not None:
        quotes = [options.quote.encode()]
    else:
        quotes = [b"'", b'"'] if _uses_single_quotes(sample, separator) else [b'"']
    dialects = [dialect for quote in quotes for dialect in _rank_escapes(sample, separator, quote)]
    records, unquoted_dialect = _take_records(dialects[0], sample), Dialect(separator, b"")
    quoted_count = sum(any(record.is_quoted) for record in records)
    if options.quote is not None or 2 * quoted_count > len(records) > 2:
        return dialects
    if any(records[0].is_quoted) and options.header:
        return dialects
    # Text rarely holds a tab, so quotes around one are more likely to belong to two cells.
    has_quoted_tabs = separator == b"\t" and b'"' in sample and _is_ragged(dialects[0], sample)
    if has_quoted_tabs and not _is_ragged(unquoted_dialect, sample):
        return [unquoted_dialect, *dialects]
    return [*dialects, unquoted_dialect]


def _rank_escapes(sample: bytes, separator: bytes, quote: bytes) -> list[Dialect]:
    """Doubled quotes come first, unless the rows fit the header only with backslash escapes."""
    dialects = [Dialect(separator, quote, has_escapes) for has_escapes in (False, True)]
    if quote and b"\\" + quote in sample:
        dialects.sort(key=lambda dialect: _is_ragged(dialect, sample))
    return dialects


def _uses_single_quotes(sample: bytes, separator: bytes) -> bool:
    """Whether every text cell is in single quotes, or the rows fit the header only with them."""
    if not re.search(rb"(?:^|[\r\n]|%b) *'" % re.escape(separator), sample):
        return False
    for has_escapes in (False, True):
        records = list(_split_complete_records(Dialect(separator, b"'", has_escapes), sample))
        header, *rows = records
        if all(header.is_quoted or [False]):
            return True
        if any(any(row.is_quoted) for row in rows) and not any(map(_has_unquoted_text, rows)):
            return True
        is_multiline = any(b"\n" in cell for row in rows for cell in row.cells)
        if not (is_multiline or _count_ragged(records)) and _is_ragged(Dialect(separator), sample):
            return True
    return False


def _has_unquoted_text(record: Record) -> bool:
    cells = zip(record.cells, record.is_quoted or [False] * len(record.cells), strict=True)
    unquoted_cells = {cell.strip() for cell, is_quoted in cells if not is_quoted}
    return not all(map(_NOT_TEXT.fullmatch, unquoted_cells - _MISSING_MARKERS))


def _take_records(dialect: Dialect, sample: bytes) -> list[Record]:
    return list(islice(dialect.split_records(sample), _SAMPLE_RECORD_COUNT))


def _is_ragged(dialect: Dialect, sample: bytes) -> bool:
    return bool(_count_ragged(_split_complete_records(dialect, sample)))


def _split_complete_records(dialect: Dialect, sample: bytes) -> Iterator[Record]:
    """The sample may end inside a quoted cell, whose lines are not records."""
    for record in dialect.split_records(sample):
        if record.offset and record.is_quoted and dialect.is_truncated(sample, record.offset):
            return
        yield record


def _count_ragged(records: Iterable[Record]) -> int:
    widths = [len(record.cells) for record in records]
    return len(widths) - widths.count(widths[0])
