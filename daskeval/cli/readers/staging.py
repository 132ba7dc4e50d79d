"""Parses text files into typed Arrow batches, which are then staged once as Parquet."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

import pyarrow as pa
import pyarrow.compute as pc

from daskeval.cli.readers import formats, nominal
from daskeval.cli.readers.column_names import require_same_columns
from daskeval.cli.readers.decoding import write_decoded_copy
from daskeval.cli.readers.delimited import DelimitedFile
from daskeval.cli.readers.formats import CellParser, mask_null_markers, try_cast
from daskeval.cli.readers.labels import get_label_null_markers
from daskeval.cli.readers.locations import Location
from daskeval.cli.readers.options import ReadOptions
from daskeval.cli.readers.type_inference import ColumnProfile, ParserSelector
from daskeval.data.labels import format_values


class TextConverter:
    """Two passes: the first splits and profiles the cells, and the second parses them."""

    def __init__(self, source: str, options: ReadOptions, directory: Path) -> None:
        self.source, self.options, self.directory = source, options, directory
        self.names: list[str] = []
        self.notes: list[str] = []
        # Rows without a label, such as a row of units, do not affect type inference.
        self.labelled = defaultdict[str, ColumnProfile](lambda: ColumnProfile(options))
        self.unlabelled = defaultdict[str, ColumnProfile](lambda: ColumnProfile(options))
        self.label_markers = get_label_null_markers(options)
        self.observed_label_markers: set[str] = set()
        self.label_columns = {options.target, *options.predictions}
        # Their type does not depend on their cells.
        self.unprofiled_columns = {*self.label_columns, *options.text, *options.categories}
        self.nominal_profiles = {
            name: nominal.NominalProfile(options)
            for name in (*options.identifiers, *options.slices)
            if name not in self.label_columns
        }

    def convert_files(self, location: Location) -> Iterator[pa.RecordBatch]:
        options, batches = self.options, self._iter_cell_batches(location)
        paths = [self._spool_batch(cells, index) for index, cells in enumerate(batches)]
        if not paths:
            cause = "has a header but no rows" if self.names else "is empty"
            raise ValueError(f"{self.source} {cause}.")
        profiles = {
            name: profile
            for name, profile in (self.labelled or self.unlabelled).items()
            if name not in options.identifiers or self.nominal_profiles[name].has_only_integers
        }
        selector = ParserSelector(profiles, options, self.source)
        parsers = {name: selector.select_parser(name) for name in profiles}
        self.notes += selector.notes
        self.parsers = frozenset(parsers[n] for n in parsers if profiles[n].has_locale_evidence)
        # A separator at the end of each line makes a column with no name and no values.
        empty = {name for name, profile in profiles.items() if not profile.non_null_count}
        self.names = [n for n in self.names if not (n in empty and n.startswith("Unnamed: "))]
        parsers = {name: parsers.get(name) for name in filter(options.is_selected, self.names)}
        self.verbatim_columns = [n for n in options.slices if self._needs_verbatim(n, parsers)]
        self._add_marker_notes({name: profiles[name] for name in parsers if parsers[name]})
        return (self._convert_batch(path, parsers) for path in paths)

    def _needs_verbatim(self, name: str, parsers: dict[str, CellParser | None]) -> bool:
        has_name_conflict = nominal.get_verbatim_name(name) in parsers
        if name not in parsers or name in self.label_columns or has_name_conflict:
            return False
        profile = self.nominal_profiles[name]
        return name in self.options.categories or profile.is_changed_by(parsers[name])

    def _iter_cell_batches(self, location: Location) -> Iterator[pa.RecordBatch]:
        decoded_path = self.directory / "decoded.txt"
        for path in location.paths:
            name = self.source if len(location.paths) == 1 else path
            write_decoded_copy(location.filesystem, path, name, self.options.encoding, decoded_path)
            file = DelimitedFile(decoded_path, name, self.options)
            for batch in file.iter_batches():
                self.names = self.names or file.names
                require_same_columns(file.names, self.names, path, self.source)
                if batch.num_rows:
                    yield batch.select(list(filter(self.options.is_selected, self.names)))
            self.notes += [note for note in file.notes if note not in self.notes]
            decoded_path.unlink()

    def _find_labelled_rows(self, cells: pa.RecordBatch) -> pa.Array:
        return mask_null_markers(cells[self.options.target], self.label_markers).is_valid()

    def _spool_batch(self, cells: pa.RecordBatch, index: int) -> Path:
        labelled_cells, unlabelled = cells.slice(0, 0), cells
        if self.options.target in cells.column_names:
            is_labelled = self._find_labelled_rows(cells)
            labelled_cells = cells.filter(is_labelled) if is_labelled.false_count else cells
            unlabelled = cells.filter(pc.invert(is_labelled))
            self.observed_label_markers.update(unlabelled[self.options.target].unique().to_pylist())
        for rows, profiles in [(labelled_cells, self.labelled), (unlabelled, self.unlabelled)]:
            for name in rows.column_names if rows.num_rows else ():
                if name not in self.unprofiled_columns:
                    profiles[name].add_cells(rows[name])
        for name in self.nominal_profiles.keys() & set(cells.column_names):
            self.nominal_profiles[name].add_cells((labelled_cells or unlabelled)[name])
        path = self.directory / f"cells-{index}.arrow"
        with pa.ipc.new_stream(str(path), cells.schema) as spool:
            spool.write(cells)
        return path

    def _convert_batch(self, path: Path, parsers: dict[str, CellParser | None]) -> pa.RecordBatch:
        with pa.OSFile(str(path)) as spool:
            cells = pa.ipc.open_stream(spool).read_next_batch()
        path.unlink()
        if self.labelled and self.unlabelled:
            # Unlabelled rows are only counted, so their other cells need not be parseable.
            mask = self._find_labelled_rows(cells)
            masked_columns = [pc.if_else(mask, column, None) for column in cells.columns]
            cells = pa.record_batch(masked_columns, cells.schema)
        columns = {name: self._convert_column(name, cells[name], parsers[name]) for name in parsers}
        for name in self.verbatim_columns:
            verbatim_cells = nominal.convert_text(cells[name], ("",), self.options)
            columns[nominal.get_verbatim_name(name)] = verbatim_cells
        return pa.record_batch(columns)

    def _convert_column(self, name: str, cells: pa.Array, parser: CellParser | None) -> pa.Array:
        options = self.options
        if name in self.label_columns:
            labels = mask_null_markers(cells, self.label_markers)
            return pc.if_else(labels.is_valid(), cells, None) if options.keep_text else labels
        if name in options.categories:
            return nominal.convert_categories(cells, options.categories[name], options)
        if parser is None:
            markers = ("",) if name in options.identifiers else formats.TEXT_NULL_MARKERS
            return nominal.convert_text(cells, markers, options)
        if parser in (formats.parse_integers, formats.POINT_PARSER) and not options.missing_markers:
            dtype = pa.float64() if parser == formats.POINT_PARSER else pa.int64()
            if (numbers := try_cast(cells, dtype)) is not None:
                return numbers
        return parser(
            mask_null_markers(cells, (*formats.NUMERIC_NULL_MARKERS, *options.missing_markers))
        )

    def _add_marker_notes(self, profiles: dict[str, ColumnProfile]) -> None:
        markers_by_column = {
            n: {*map(str.strip, p.observed_markers)} - {""} for n, p in profiles.items()
        }
        if markers := sorted(set().union(*markers_by_column.values())):
            names = format_values([name for name in markers_by_column if markers_by_column[name]])
            self.notes.append(f"Read as missing: {format_values(markers)} in {names}.")
        label_markers = set(map(str.strip, self.observed_label_markers))
        if markers := sorted(label_markers - {"", *self.options.missing_markers}):
            self.notes.append(
                f"Read as no label: {format_values(markers)}. If it is a class, pass "
                f"--relabel {quote(markers[0])} {quote(markers[0])}."
            )
