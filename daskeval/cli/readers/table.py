"""Reads files into a pandas DataFrame, or a Dask DataFrame above `IN_MEMORY_BYTES`."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskeval.cli.readers import parquet
from daskeval.cli.readers.arrow_types import get_supported_type, is_text, resolve_decimal_types
from daskeval.cli.readers.column_names import match_column_names, require_columns
from daskeval.cli.readers.dataframe_conversion import DataFrameConverter, TableStatistics
from daskeval.cli.readers.formats import try_cast
from daskeval.cli.readers.labels import resolve_labels
from daskeval.cli.readers.locations import Location, resolve_location
from daskeval.cli.readers.nominal import get_verbatim_name
from daskeval.cli.readers.options import ReadOptions
from daskeval.cli.readers.parquet import Partition
from daskeval.cli.readers.staging import TextConverter
from daskeval.data.labels import format_values

IN_MEMORY_BYTES = 128 * 2**20
_SAMPLED_PARTITIONS = 8
_SAMPLED_CELLS = 2**20


@dataclass(frozen=True)
class Table:
    frame: Any
    # Rows from evenly spaced partitions of a Dask `frame`, or the pandas `frame` itself.
    sample: pd.DataFrame
    row_count: int
    # Empty for a test table without labels.
    class_counts: dict[Any, int]
    # Every column of the files, whether it was read or not.
    header: tuple[str, ...]
    # The first and last file on this machine that the workers will read.
    local_files: tuple[str, ...]
    notes: list[str]
    # The number and date parsers that were selected for text files.
    parsers: frozenset[Any] = frozenset()

    @property
    def is_partitioned(self) -> bool:
        return self.frame is not self.sample


def read_table(source: str, options: ReadOptions, scratch_directory: str | Path) -> Table:
    """Read CSV, TSV or Parquet from a file, a directory, a glob or an fsspec URL.

    `scratch_directory` gets temporary files, and must exist for as long as the table is used.

    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = Path(directory, "a.csv").write_text("size;y\\n1,5;Yes\\n2,5;no\\n3;\\n")
    ...     read_table(f"{directory}/a.csv", ReadOptions(target="y"), directory).frame
       size    y
    0   1.5  Yes
    1   2.5   no
    """
    location = resolve_location(source)
    directory = Path(tempfile.mkdtemp(dir=scratch_directory)).absolute()
    try:
        if location.is_parquet:
            partitions = _split_large_row_groups(parquet.open_parquet(location, source), directory)
            table = _build_table(partitions, options, source, is_staged=False)
            return replace(table, notes=[*location.notes, *table.notes])
        converter = TextConverter(source, options, directory)
        partitions = _stage_batches(converter.convert_files(location), directory)
        optional = (*options.optional, *map(get_verbatim_name, converter.verbatim_columns))
        options = replace(options, optional=optional)
        table = _build_table(partitions, options, source, is_staged=True)
    except pa.ArrowException as error:
        raise ValueError(f"{source} cannot be read: {error}") from error
    notes = [*location.notes, *converter.notes, *table.notes]
    return replace(table, header=tuple(converter.names), notes=notes, parsers=converter.parsers)


def _stage_batches(batches: Iterable[pa.RecordBatch], directory: Path) -> list[Partition]:
    """Write one Parquet file for each batch, and open them."""
    paths = []
    for index, batch in enumerate(batches):
        paths.append(str(directory / f"part-{index}.parquet"))
        names = [field.name for field in batch.schema if not pa.types.is_primitive(field.type)]
        pq.write_table(pa.table(batch), paths[-1], use_dictionary=names, write_statistics=False)
    location = Location(fsspec.filesystem("file"), tuple(paths), str(directory), is_parquet=True)
    return parquet.open_parquet(location, str(directory))


def _split_large_row_groups(partitions: list[Partition], directory: Path) -> list[Partition]:
    if max(partition.estimated_bytes for partition in partitions) <= parquet.MAX_ROW_GROUP_BYTES:
        return partitions
    names = partitions[0].schema.names
    batch_size = max(1, parquet.PARTITION_BYTES // (32 * len(names)))
    return _stage_batches(parquet.iter_batches(partitions, names, batch_size), directory)


def _select_columns(
    partitions: list[Partition], header: list[str], options: ReadOptions, notes: list[str]
) -> list[Partition]:
    """Rename the columns to `header`, and keep the selected ones that have a supported type."""
    columns = zip(header, partitions[0].schema, strict=True)
    fields = {name: field for name, field in columns if options.is_selected(name)}
    if unsupported_names := [
        name for name in fields if get_supported_type(fields[name].type) is None
    ]:
        names = format_values(unsupported_names)
        notes.append(f"Left out, since they hold lists, records or bytes: {names}.")
    schema = pa.schema(
        [(name, f.type) for name, f in fields.items() if name not in unsupported_names]
    )
    stored_names = {name: field.name for name, field in fields.items() if name != field.name}
    return [replace(p, schema=schema, stored_names=stored_names) for p in partitions]


def _build_table(
    partitions: list[Partition], options: ReadOptions, source: str, is_staged: bool
) -> Table:
    header = match_column_names(partitions[0].schema.names, options, source)
    require_columns(header, options, source)
    notes: list[str] = []
    partitions = _select_columns(partitions, header, options, notes)
    names = partitions[0].schema.names
    require_columns(names, options, source)
    label_columns = [name for name in (options.target, *options.predictions) if name in names]
    # A --groups column that is also a feature is not among the identifiers.
    groups = [name for name, option in options.required_columns.items() if option == "--groups"]
    nominal_columns = {*label_columns, *options.identifiers, *options.slices, *groups}
    partitions = resolve_decimal_types(partitions, nominal_columns)
    statistics = TableStatistics(partitions, label_columns)
    labels, class_counts = resolve_labels(statistics, options, source, notes, is_staged)
    names = [name for name in names if class_counts or name != options.target]

    schema = partitions[0].schema
    casts = {f.name: dtype for f in schema if (dtype := get_supported_type(f.type)) != f.type}
    casts |= dict.fromkeys(statistics.nullable_columns - statistics.inexact_columns, pa.float64())
    converter = DataFrameConverter(
        column_names=names,
        casts=casts,
        labels=labels,
        target=options.target if class_counts else None,
        infinite_as_missing=options.infinite_as_missing,
        nullable_integers=statistics.nullable_columns & statistics.inexact_columns,
    )
    byte_count = len(names) / len(header) * sum(p.estimated_bytes for p in partitions)
    is_large = len(partitions) > 1 and byte_count > IN_MEMORY_BYTES
    stored_rows = pa.concat_tables(
        _read_sample(partitions, names) if is_large else [p.read_columns(names) for p in partitions]
    )
    notes += _build_value_notes(stored_rows.drop_columns(list(labels)), options)
    sample = converter.convert_table(stored_rows)
    pa.default_memory_pool().release_unused()
    paths = (partitions[0].row_groups[0].path, partitions[-1].row_groups[-1].path)
    return Table(
        frame=_create_dask_frame(partitions, converter, sample) if is_large else sample,
        sample=sample,
        row_count=sum(class_counts.values()) or statistics.row_count,
        class_counts=class_counts,
        header=tuple(header),
        local_files=paths if is_large and partitions[0].filesystem.type_name == "local" else (),
        notes=notes,
    )


def _read_sample(partitions: list[Partition], names: list[str]) -> list[pa.Table]:
    row_count = max(256, _SAMPLED_CELLS // (_SAMPLED_PARTITIONS * len(names)))
    indices = np.unique(np.linspace(0, len(partitions) - 1, _SAMPLED_PARTITIONS).astype(int))
    return [pa.table(next(partitions[index].iter_batches(names, row_count))) for index in indices]


def _build_value_notes(rows: pa.Table, options: ReadOptions) -> list[str]:
    notes = []
    floats = [field.name for field in rows.schema if pa.types.is_floating(field.type)]
    names = [name for name in floats if pc.any(pc.is_inf(rows[name])).as_py()]
    if names and options.infinite_as_missing:
        notes.append(f"Infinite values are read as missing, in {format_values(names)}.")
    nominal_columns = {*options.text, *options.identifiers, *options.categories}
    nominal_columns.update(map(get_verbatim_name, options.slices))
    texts = [f.name for f in rows.schema if is_text(f.type) and f.name not in nominal_columns]
    if names := [name for name in texts if try_cast(rows[name], pa.float64()) is not None]:
        notes.append(f"Stored as text, and so not read as numbers: {format_values(names)}.")
    return notes


def _create_dask_frame(
    partitions: list[Partition], converter: DataFrameConverter, sample: pd.DataFrame
) -> Any:
    import dask
    import dask.dataframe as dd
    from dask.dataframe.utils import clear_known_categories

    meta = clear_known_categories(sample.iloc[:0])
    # Dask's string conversion introduces pd.NA, which models fitted on pandas mishandle.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(
            converter, partitions, meta=meta, label="read-table", enforce_metadata=False
        )
