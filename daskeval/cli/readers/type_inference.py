"""Infers the type of each text column from all of its cells."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from daskeval.cli.readers import formats
from daskeval.cli.readers.formats import COMMA_PARSER, POINT_PARSER, CellParser, DateParser
from daskeval.cli.readers.options import ReadOptions
from daskeval.data.labels import format_values

# If this fraction of a column parses as numbers or dates, its other cells are errors.
_MIN_PARSED_FRACTION = 0.8
_HIGH_CARDINALITY = 20
_MAX_STRAY_VALUES = 3
_MAX_REJECTED_VALUES = 1000
_NUMBER_PARSERS: tuple[CellParser, ...] = (formats.parse_numbers, POINT_PARSER, COMMA_PARSER)
_UNAMBIGUOUS_POINT = re.compile(r"\.(?!\d{3}$)|^-?0\.")


@dataclass
class ParseCounts:
    """How many cells of a column one parser accepts."""

    cell_count: int = 0
    distinct_count: int = 0
    # The first values that it rejects, in file order.
    rejected_values: dict[str, None] = field(default_factory=dict)

    def add_values(self, values: pa.Array, counts: pa.Array, is_parsed: pa.Array) -> None:
        self.cell_count += pc.sum(counts.filter(is_parsed), min_count=0).as_py()
        self.distinct_count = max(self.distinct_count, is_parsed.true_count)
        if len(self.rejected_values) < _MAX_REJECTED_VALUES:
            rejected_values = values.filter(pc.invert(is_parsed))[:_MAX_REJECTED_VALUES]
            self.rejected_values |= dict.fromkeys(rejected_values.to_pylist())


class ColumnProfile:
    """Counts, batch by batch, the cells that each parser accepts."""

    def __init__(self, options: ReadOptions) -> None:
        self.markers = (*formats.NUMERIC_NULL_MARKERS, *options.missing_markers)
        self.has_custom_markers = bool(options.missing_markers)
        self.parse_counts: dict[CellParser, ParseCounts] = defaultdict(ParseCounts)
        self.date_parsers = [DateParser(options.date_format)] if options.date_format else []
        self.non_null_count = 0
        self.observed_markers: set[str] = set()
        self.example = ""
        self.has_long_integers = False

    def add_cells(self, cells: pa.Array) -> None:
        if not self.has_custom_markers and self._try_numeric_cast(cells):
            return
        masked_cells = formats.mask_null_markers(cells, self.markers)
        if masked_cells.null_count:
            self.observed_markers.update(cells.filter(masked_cells.is_null()).unique().to_pylist())
        cells = masked_cells.drop_null()
        if not self._try_numeric_cast(cells):
            self.non_null_count += len(cells)
            self._detect_date_parsers(cells)
            self._try_parsers([*_NUMBER_PARSERS, formats.parse_booleans, *self.date_parsers], cells)

    def _try_numeric_cast(self, cells: pa.Array) -> bool:
        if formats.try_cast(cells, pa.int64()) is not None:
            parsers = [formats.parse_integers, *_NUMBER_PARSERS]
        else:
            numbers = formats.try_cast(cells, pa.float64())
            if numbers is None or pc.is_nan(numbers).true_count:
                return False
            parsers = [formats.parse_numbers, POINT_PARSER]
            # Codes too long for an integer would lose their last digits.
            self.has_long_integers |= pc.all(pc.ascii_is_decimal(cells)).as_py()
            self._try_comma(cells)
        self.non_null_count += len(cells)
        for counts in (self.parse_counts[parser] for parser in parsers):
            counts.cell_count += len(cells)
            if counts.distinct_count <= _HIGH_CARDINALITY:
                counts.distinct_count = max(counts.distinct_count, len(cells.unique()))
        return True

    def _try_comma(self, cells: pa.Array) -> None:
        """The point in 1.234 may separate thousands. The first cells usually exclude that."""
        rejected_values = self.parse_counts[COMMA_PARSER].rejected_values
        if not rejected_values:
            rejected_values |= dict.fromkeys(
                filter(_UNAMBIGUOUS_POINT.search, cells[:32].to_pylist())
            )
        if rejected_values:
            self.example = self.example or next(iter(rejected_values))
        else:
            self._try_parsers([COMMA_PARSER], cells)

    def _detect_date_parsers(self, cells: pa.Array) -> None:
        if not self.date_parsers:
            cells = cells[:_MAX_REJECTED_VALUES]
            dates = cells.filter(pc.match_substring_regex(cells, formats.DATE_LIKE)).unique()
            parser_lists = map(formats.list_date_parsers, dates[:2].to_pylist())
            self.date_parsers = next(filter(None, parser_lists), [])

    def _try_parsers(self, parsers: list[CellParser], cells: pa.Array) -> None:
        parsers = [
            parser
            for parser in parsers
            if len(self.parse_counts[parser].rejected_values) < _MAX_REJECTED_VALUES
            or 2 * self.parse_counts[parser].cell_count >= self.non_null_count - len(cells)
        ]
        if parsers:
            values, counts = cells.value_counts().flatten()
            if not self.example:
                punctuated_values = values.filter(pc.match_substring_regex(values, "[.,]"))
                self.example = punctuated_values[0].as_py() if len(punctuated_values) else ""
            for parser in parsers:
                self.parse_counts[parser].add_values(values, counts, parser(values).is_valid())

    @property
    def has_locale_evidence(self) -> bool:
        """Whether the column shows a decimal mark or an order of day and month."""
        return bool(self.example or self.date_parsers)

    def is_parsed_by(self, parser: CellParser) -> bool:
        return self.parse_counts[parser].cell_count == self.non_null_count

    def is_mostly_parsed_by(self, parser: CellParser) -> bool:
        counts = self.parse_counts[parser]
        has_few_errors = len(counts.rejected_values) <= _MAX_STRAY_VALUES
        if has_few_errors and counts.distinct_count > _HIGH_CARDINALITY:
            return True
        return counts.cell_count >= _MIN_PARSED_FRACTION * self.non_null_count


class ParserSelector:
    """Where several parsers accept a column, the file's other columns resolve the ambiguity."""

    def __init__(self, profiles: Mapping[str, ColumnProfile], options: ReadOptions, source: str):
        self.profiles, self.options, self.source = profiles, options, source
        self.notes: list[str] = []
        decimal_marks = options.decimal or ".,"
        self.number_parsers: list[CellParser] = [*map(formats.NumberParser, decimal_marks)]
        self.candidates = {name: self._list_candidates(profiles[name]) for name in profiles}
        self.unambiguous_parsers = {p[0] for p in self.candidates.values() if len(p) == 1}

    def _list_candidates(self, profile: ColumnProfile) -> list[CellParser]:
        has_date_format = self.options.date_format and profile.non_null_count
        if has_date_format and profile.is_parsed_by(profile.date_parsers[0]):
            return [profile.date_parsers[0]]
        if profile.is_parsed_by(formats.parse_integers):
            return [formats.parse_integers]
        parsers: list[CellParser] = [*self.number_parsers, formats.parse_booleans]
        return list(filter(profile.is_parsed_by, parsers + profile.date_parsers))

    def select_parser(self, name: str) -> CellParser | None:
        """Return the parser of a column, or None for text."""
        profile, parsers = self.profiles[name], self.candidates[name]
        if not profile.non_null_count:  # For example, a column of "+" and "-" that has only "-".
            return formats.parse_integers
        if profile.has_long_integers and not profile.example:
            return None
        if not parsers:
            self._reject_mixed_column(name, profile)
            return None
        parser = parsers[0] if len(parsers) == 1 else self._resolve_ambiguity(name, parsers)
        if parser == COMMA_PARSER and profile.example and not self.options.decimal:
            note = "Numbers are read with a decimal comma."
            self.notes += [note] * (note not in self.notes)
        return parser

    def _resolve_ambiguity(self, name: str, parsers: list[CellParser]) -> CellParser:
        example = self.profiles[name].example
        preferred_parsers = self.unambiguous_parsers.intersection(parsers)
        preferred_parsers = preferred_parsers or set(
            self.options.preferred_parsers.intersection(parsers)
        )
        if len(preferred_parsers) == 1:
            return preferred_parsers.pop()
        if isinstance(parsers[0], DateParser):
            patterns = [parser.pattern for parser in parsers if isinstance(parser, DateParser)]
            if not any("%b" in pattern for pattern in patterns):  # "May" matches %b and %B.
                raise ValueError(
                    f"In {self.source}, the dates of the column {name!r} can be read with the "
                    f"day or the month first. Pass --date-format, {format_values(patterns)}, "
                    "or keep them as text with --text."
                )
        elif "," in example or (example and preferred_parsers):
            raise ValueError(
                f"In {self.source}, {example!r} in the column {name!r} can have a decimal mark or "
                "a thousands separator. Give the decimal mark: --decimal . or --decimal ,"
            )
        return parsers[0]

    def _reject_mixed_column(self, name: str, profile: ColumnProfile) -> None:
        if profile.is_mostly_parsed_by(formats.parse_numbers):
            type_name, option, parsers = "numbers", "--decimal", self.number_parsers
        elif any(map(profile.is_mostly_parsed_by, profile.date_parsers)):
            type_name, option, parsers = "dates", "--date-format", [*profile.date_parsers]
        else:
            counts = profile.parse_counts[formats.parse_numbers]
            if 2 * counts.cell_count >= profile.non_null_count:
                self.notes.append(
                    f"The column {name!r} has numbers, but is read as text because of "
                    f"{format_values(counts.rejected_values, 3)}. If such a value means "
                    "missing, pass it to --na."
                )
            return
        counts = max((profile.parse_counts[p] for p in parsers), key=lambda c: c.cell_count)
        raise ValueError(
            f"In {self.source}, the column {name!r} holds {type_name}, but also "
            f"{format_values(counts.rejected_values, 3)}. Correct those cells; or pass --na VALUE "
            f"if a value means missing, {option} for another format, --text COLUMN to read the "
            "column as categories, or --drop COLUMN."
        )
