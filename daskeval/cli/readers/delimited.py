"""Parses one CSV or TSV file into batches of text cells, with a note for every dropped row."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from daskeval.cli.readers.blocks import Block, BlockScanner, DialectError
from daskeval.cli.readers.column_names import match_column_names, normalize_name, require_columns
from daskeval.cli.readers.decoding import find_line_number
from daskeval.cli.readers.options import ReadOptions
from daskeval.cli.readers.sniffing import detect_separator, find_header_index, list_dialects
from daskeval.data.labels import format_values

_MAX_TITLE_LINES = 100
_SNIFFED_CHARACTERS = 2**20
_BATCH_BYTES = 2**27
_MAX_BLOCK_BYTES = 2**25
_TOTAL_TITLE = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_COUNT = re.compile(r"(0|-?[1-9][0-9]*)([.,]0+)?")
_NUMBER = re.compile(r"\s*-?[0-9.]*[0-9]\s*")
# The kinds of dropped rows, as the notes name them.
_SINGLE_CELLS, _EMPTY_ROWS = "Lines with a single cell", "Rows of empty cells"
_REPEATED_HEADERS = "Repetitions of the header"


class DelimitedFile:
    """`iter_batches` yields the cells of the selected columns, and sets `names` and `notes`."""

    def __init__(self, path: Path, source: str, options: ReadOptions) -> None:
        """`path` is the UTF-8 copy of the file, and `source` its name in messages."""
        self.path, self.source, self.options = path, source, options
        self.notes: list[str] = []
        self.examples: list[str] = []
        self.dropped_counts = dict.fromkeys((_SINGLE_CELLS, _EMPTY_ROWS, _REPEATED_HEADERS), 0)

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        offset, sample = self._read_sample()
        if not sample.strip():
            return
        blocks = self._choose_dialect(offset, sample)
        header = [self.first_row[index] for index in self.indices]
        for block in blocks:
            batch = self._drop_rows(self._parse_block(block), [""] * len(header), _EMPTY_ROWS)
            if self.options.header and len(header) > 1:  # Concatenated files have one header each.
                batch = self._drop_rows(batch, header, _REPEATED_HEADERS)
            if block is blocks[-1] and batch.num_rows and self._ends_with_totals(batch):
                self.notes.append("The last row holds totals, and is left out.")
                batch = batch.slice(0, batch.num_rows - 1)
            yield batch
        for rows, count in self.dropped_counts.items():
            examples = f": {_format_cells(self.examples, 3)}" if rows == _SINGLE_CELLS else ""
            if count:
                self.notes.append(f"{rows} are left out of {self.source} ({count:,}){examples}.")

    def _read_block(self, block: Block) -> bytes:
        with self.path.open("rb") as file:
            file.seek(block.offset)
            return file.read(block.size)

    def _read_sample(self) -> tuple[int, bytes]:
        """Return the byte offset of the header, and complete lines from that offset."""
        with self.path.open(encoding="utf-8", newline="") as file:
            lines = file.readlines(_SNIFFED_CHARACTERS)
            lines += islice(file, 2)
        first_lines = [line.lstrip("\ufeff") for line in lines[:_MAX_TITLE_LINES]]
        start = find_header_index(first_lines, self.options) if self.options.header else 0
        if titles := [title for line in first_lines[:start] if (title := line.strip(",; \t\r\n"))]:
            self.notes.append(f"Skipped above the header: {_format_cells(titles, 3)}.")
        sample = "".join(lines[start:]).lstrip("\ufeff").lstrip("\r\n").encode()
        return len("".join(lines).encode()) - len(sample), sample

    def _choose_dialect(self, offset: int, sample: bytes) -> list[Block]:
        """Take the first dialect that the whole file follows, and return the file's blocks."""
        separator = detect_separator(sample, self.options)
        errors: list[ValueError] = []
        for dialect in list_dialects(sample, separator, self.options):
            self.dialect = dialect
            try:
                scanner = self._create_scanner(offset, sample)
                blocks = list(scanner.scan_blocks())
                if errors and not self.dialect.quote:
                    self._require_complete_rows(blocks)
                    self.notes.append(f"Quotes in {self.source} are read as ordinary characters.")
            except ValueError as error:
                if not errors and not isinstance(error, DialectError):
                    raise
                errors.append(error)
            else:
                self.notes += scanner.notes
                return blocks
        raise errors[0]

    def _create_scanner(self, offset: int, sample: bytes) -> BlockScanner:
        self.header_offset = offset if self.options.header else None
        cells = [cell.decode().strip() for cell in next(self.dialect.split_records(sample)).cells]
        self.first_row, self.names = cells, self._resolve_names(cells)
        # Unnamed columns at the end come from trailing separators, which rows need not have.
        self.min_cell_count = max((i + 1 for i, cell in enumerate(cells) if cell), default=1)
        # The first column is where a row of totals has its title.
        self.indices = [i for i, n in enumerate(self.names) if not i or self.options.is_selected(n)]
        lines = sample.splitlines()
        line_bytes = len(sample) // len(lines)
        row_count = max(256, _BATCH_BYTES // (64 * len(cells) + 4 * line_bytes))
        block_bytes = min(row_count * line_bytes, _MAX_BLOCK_BYTES)
        labels = self._count_labels(lines) if self.options.quote is None else None
        return BlockScanner(
            self.path, self.source, offset, block_bytes, self.dialect, len(cells), labels
        )

    def _count_labels(self, lines: list[bytes]) -> tuple[int | None, Counter[bytes]]:
        if self.options.target not in self.names:
            return None, Counter()
        index, quote = self.names.index(self.options.target), self.dialect.quote
        rows = (line.split(self.dialect.separator) for line in lines[:1000] if quote not in line)
        return index, Counter(row[index].strip() for row in rows if len(row) == len(self.names))

    def _require_complete_rows(self, blocks: list[Block]) -> None:
        """Without quoting, the lines of a real quoted cell would be dropped as stray lines."""
        for block in blocks:
            for record in self.dialect.split_records(self._read_block(block)):
                if not self._fits_header(record.cells) and any(map(bytes.strip, record.cells)):
                    raise DialectError

    def _parse_block(self, block: Block) -> pa.RecordBatch:
        names = [self.names[index] for index in self.indices]
        data, separator = self._read_block(block), self.dialect.separator
        # Arrow takes a separator of one byte, and can miss one that follows a NUL.
        if block.is_standard and len(separator) == 1 and b"\0" not in data:
            with suppress(pa.ArrowInvalid):  # A row has a different cell count.
                return pa.record_batch(self._parse_with_arrow(data, block), names=names)
        rows = list(self._iter_rows(data, block))
        columns = [pa.array([row[index] for row in rows], pa.string()) for index in self.indices]
        return pa.record_batch(columns, names=names)

    def _parse_with_arrow(self, data: bytes, block: Block) -> list[pa.Array]:
        """Much faster than `_iter_rows`, for a block whose rows all have the header's length."""
        keys = [str(index) for index in range(len(self.names))]
        selected_keys = [keys[index] for index in self.indices]
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys),
            csv.ParseOptions(
                delimiter=self.dialect.separator.decode(),
                quote_char=self.dialect.quote.decode() or False,
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(selected_keys, pa.string()),
                include_columns=selected_keys,
                check_utf8=False,
            ),
        )
        table = table.slice(int(block.offset == self.header_offset))
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _iter_rows(self, data: bytes, block: Block) -> Iterator[list[bytes]]:
        for offset, cells, _ in self.dialect.split_records(data):
            if block.offset + offset == self.header_offset:
                continue
            if self._fits_header(cells):
                yield cells + [b""] * (len(self.names) - len(cells))
                continue
            texts = [cell.decode() for cell in cells]
            if not any(map(str.strip, texts)):
                self.dropped_counts[_EMPTY_ROWS] += len(texts) > 1
            elif not any(map(str.strip, texts[1:])):
                self.dropped_counts[_SINGLE_CELLS] += 1
                self.examples = [*self.examples, texts[0]][:3]
            else:
                line_number = find_line_number(self.path, block.offset + offset)
                raise ValueError(
                    f"{self.source} has {len(self.names)} columns, but one row has {len(texts)} "
                    f"cells, on line {line_number:,}: {_format_cells(texts, 12)}. Correct that row "
                    "(a value with the separator needs quotes), or give the separator with --sep."
                )

    def _fits_header(self, cells: list[bytes]) -> bool:
        extra_cells = [cell.strip() for cell in cells[len(self.names) :]]
        return len(cells) >= self.min_cell_count and extra_cells in ([], [b""])

    def _drop_rows(self, batch: pa.RecordBatch, row: list[str], kind: str) -> pa.RecordBatch:
        """Drop the rows whose trimmed cells equal `row`, and count them under `kind`."""
        is_equal = pa.repeat(True, batch.num_rows)
        for index, cell in enumerate(row):
            is_equal = pc.and_(is_equal, pc.equal(pc.utf8_trim_whitespace(batch[index]), cell))
            if not is_equal.true_count:
                return batch
        self.dropped_counts[kind] += is_equal.true_count
        return batch.filter(pc.invert(is_equal))

    def _ends_with_totals(self, batch: pa.RecordBatch) -> bool:
        """Whether the last row has a title such as Total, and a count or nothing as its label."""
        column = next(column for column in batch.columns if column[-1].as_py().strip())
        if not _TOTAL_TITLE.fullmatch(column[-1].as_py().strip()) or _is_last_repeated(column):
            return False
        if (target := self.options.target) not in batch.schema.names:
            return True
        label = batch[target][-1].as_py().strip()
        is_count = _COUNT.fullmatch(label) or batch[target].equals(column)
        return not label or bool(is_count and not _is_last_repeated(batch[target]))

    def _resolve_names(self, first_row: list[str]) -> list[str]:
        options = self.options
        if options.header:
            names = [cell or f"Unnamed: {i}" for i, cell in enumerate(first_row)]
        elif options.names is None:
            names = [f"column{i + 1}" for i in range(len(first_row))]
        else:
            names = self._select_training_names(options.names, len(first_row))
        names = match_column_names(names, options, self.source)
        has_match = not set(names).isdisjoint(options.referenced_columns)
        if not has_match and any(map(_NUMBER.fullmatch, first_row)):
            remedy = (
                "If it has the training table's columns in their order, pass --no-test-header."
                if options.is_test
                else "Add one, or pass --no-header, which names the columns column1 to "
                f"column{len(names)}, and give one of those as --target."
            )
            raise ValueError(
                f"{self.source} has no header row that names {options.target!r}: it starts with "
                f"the values {_format_cells(first_row, 4)}. {remedy}"
                + self._build_label_hint(first_row)
            )
        require_columns(names, options, self.source)
        return names

    def _select_training_names(self, names: tuple[str, ...], column_count: int) -> list[str]:
        features = [name for name in names if name != self.options.target]
        if column_count not in (len(names), len(features)):
            raise ValueError(
                f"{self.source} has {column_count} columns and no header, but the training table "
                f"has {len(names)}. Give it a header row."
            )
        return list(names) if column_count == len(names) else features

    def _build_label_hint(self, first_row: list[str]) -> str:
        """Report an unknown label in `first_row`, which would be the user's next error."""
        names, labels = self.options.names or (), self.options.known_labels
        if len(names) != len(first_row) or not labels:
            return ""
        label = first_row[names.index(self.options.target)]
        if normalize_name(self.options.relabel.get(label, label)) in map(normalize_name, labels):
            return ""
        return (
            f" Also, its label {label!r} matches none of the training labels, "
            f"{format_values(labels)}; --relabel OLD NEW renames one."
        )


def _is_last_repeated(cells: pa.Array) -> bool:
    return bool(pc.equal(cells, cells[-1]).true_count > 1)


def _format_cells(cells: list[str], max_count: int) -> str:
    return format_values([c if len(c) <= 40 else f"{c[:37]}..." for c in cells], max_count)
