"""A result as text for a terminal."""

from daskeval.result.data import ResultData, escape_unprintable
from daskeval.result.rendering.descriptions import format_metadata
from daskeval.result.rendering.formatting import (
    format_count,
    format_paragraph,
    get_text_width,
    shorten_name,
    truncate_text,
)
from daskeval.result.rendering.tables import DisplayTable, build_display_tables

_LINE_WIDTH = 100
_GAP = "  "
_MAX_CELL_WIDTH = 36
_MAX_KEYS_WIDTH = 62  # the rest of a line fits an estimate and its confidence interval


def format_result(result: ResultData) -> str:
    tables = build_display_tables(result, max_ranked_rows=15)
    return "\n".join(format_section(result, tables) + format_notes(result.notes))


def format_section(result: ResultData, tables: list[DisplayTable]) -> list[str]:
    """Return the lines of the result's heading and of `tables`."""
    heading = escape_unprintable(f"{result.presentation.title or result.check} ({result.check})")
    metadata = "; ".join(format_metadata(result))
    lines = wrap_text(f"{heading}: {metadata}" if metadata else heading, "", _GAP)
    for index, table in enumerate(tables):
        lines += [""] * bool(index) + _format_table(table)
    return lines


def format_notes(notes: list[str]) -> list[str]:
    """Return the lines of a bulleted list."""
    return [line for note in notes for line in wrap_text(format_paragraph(note), "  - ", "    ")]


def wrap_text(text: str, initial_indent: str, subsequent_indent: str) -> list[str]:
    """Wrap `text` into lines; ``textwrap`` would count a wide character as one column."""
    lines, indent, line = [], initial_indent, ""
    for word in text.split():
        if line and get_text_width(f"{indent}{line} {word}") > _LINE_WIDTH:
            lines.append(indent + line)
            indent, line = subsequent_indent, ""
        while get_text_width(indent + word) > _LINE_WIDTH:
            prefix = truncate_text(word, _LINE_WIDTH - get_text_width(indent))
            lines.append(indent + prefix)
            indent, word = subsequent_indent, word[len(prefix) :]
        line = f"{line} {word}" if line else word
    return [*lines, indent + line]


def _format_table(table: DisplayTable) -> list[str]:
    columns = [list(column) for column in zip(table.header, *table.rows, strict=True)]
    keys = _pad_keys(columns[: table.key_count])
    values = [_pad_column(c, _MAX_CELL_WIDTH, align_right=True) for c in columns[table.key_count :]]
    lines = wrap_text(table.title, _GAP, _GAP) if table.title else []
    for block in _split_into_blocks(keys, values):
        lines += [(_GAP + _GAP.join(row)).rstrip() for row in zip(*block, strict=True)]
    if table.omitted_count:
        lines.append(f"{_GAP}... and {format_count(table.omitted_count, 'more row')}")
    return lines


def _pad_keys(columns: list[list[str]]) -> list[list[str]]:
    """Pad the key columns, and shorten the longest names until a value fits on the line."""
    widths = [max(map(get_text_width, column)) for column in columns]
    limit = _MAX_KEYS_WIDTH
    while limit > 8 and sum(min(width, limit) + len(_GAP) for width in widths) > _MAX_KEYS_WIDTH:
        limit -= 1
    return [_pad_column(column, limit, align_right=False) for column in columns]


def _pad_column(column: list[str], max_width: int, *, align_right: bool) -> list[str]:
    cells = [shorten_name(cell, max_width) for cell in column]
    width = max(map(get_text_width, cells))
    justify = str.rjust if align_right else str.ljust
    return [justify(cell, len(cell) + width - get_text_width(cell)) for cell in cells]


def _split_into_blocks(keys: list[list[str]], values: list[list[str]]) -> list[list[list[str]]]:
    """Columns that exceed the line width continue in another block, which repeats the keys."""
    blocks = [list(keys)]
    for column in values:
        width = sum(get_text_width(cells[0]) + len(_GAP) for cells in [*blocks[-1], column])
        if width > _LINE_WIDTH and len(blocks[-1]) > len(keys):
            blocks.append(list(keys))
        blocks[-1].append(column)
    return blocks
