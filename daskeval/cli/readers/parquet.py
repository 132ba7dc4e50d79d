"""Splits Parquet files into partitions of bounded size, with one schema."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import FSSpecHandler, LocalFileSystem, PyFileSystem

from daskeval.cli.readers.column_names import require_same_columns
from daskeval.cli.readers.formats import try_cast
from daskeval.cli.readers.locations import Location
from daskeval.redaction import redact_errors

PARTITION_BYTES = 48 * 2**20
# A row group is read whole. One above this size would exhaust a worker, and is split first.
MAX_ROW_GROUP_BYTES = 4 * PARTITION_BYTES
_READ_BYTES = 2**17
_SCAN_ROWS = 2**16
# The names under which pandas and Dask store an unnamed index.
_INDEX_COLUMN = re.compile(r"__index_level_\d+__|__null_dask_index__")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class RowGroups(NamedTuple):
    """Consecutive row groups of one file."""

    path: str
    indices: list[int]
    # The values of Hive partition directories, such as year=2024.
    constants: dict[str, Any]


@dataclass
class Partition:
    """The row groups of one Dask partition."""

    filesystem: Any
    row_groups: list[RowGroups]
    schema: pa.Schema
    estimated_bytes: int
    int96_unit: str = "ns"
    # The name in the files of each column that `schema` renames.
    stored_names: Mapping[str, str] = field(default_factory=dict)

    @redact_errors()
    def read_columns(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(self.iter_batches(columns, 2**30))

    def iter_batches(self, columns: Sequence[str], batch_size: int) -> Iterator[pa.RecordBatch]:
        """Read on demand. A dataset's scanner would prefetch an entire row group."""
        schema = pa.schema([(name, self.schema.field(name).type) for name in columns])
        types = {self.stored_names.get(column.name, column.name): column.type for column in schema}
        for path, indices, constants in self.row_groups:
            with self.filesystem.open_input_file(path) as source:
                file = pq.ParquetFile(
                    source,
                    buffer_size=_READ_BYTES,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit=self.int96_unit,
                    page_checksum_verification=True,
                )
                file_names = set(file.schema_arrow.names)
                names = [name for name in types if name in file_names]
                for batch in file.iter_batches(batch_size, indices, names, use_threads=False):
                    arrays = [
                        _prepare_cast(batch[name], data_type)
                        if name in file_names
                        else pa.repeat(constants.get(name), len(batch))
                        for name, data_type in types.items()
                    ]
                    yield pa.record_batch(arrays, names=list(columns)).cast(schema)


def _prepare_cast(values: pa.Array, target_type: pa.DataType) -> pa.Array:
    """Arrow's direct cast from decimal to float is not correctly rounded; the one from text is."""
    is_inexact = pa.types.is_decimal(values.type) and pa.types.is_floating(target_type)
    return values.cast(pa.string()) if is_inexact else values


def open_parquet(location: Location, source: str) -> list[Partition]:
    is_local = "file" in location.filesystem.protocol
    filesystem = LocalFileSystem() if is_local else PyFileSystem(FSSpecHandler(location.filesystem))
    dataset = ds.dataset(list(location.paths), format="parquet", filesystem=filesystem)
    files = list(dataset.get_fragments())
    hive_values = _parse_hive_partitions([file.path for file in files], location.base)
    schema = _unify_schemas(files, hive_values, source)
    partitions: list[Partition] = []
    for file in files:
        for group in (group for group in file.row_groups if group.num_rows):
            byte_count = max(group.total_byte_size, 8 * group.num_rows * len(schema))
            if not partitions or partitions[-1].estimated_bytes + byte_count > PARTITION_BYTES:
                partitions.append(Partition(file.filesystem, [], schema, 0))
            row_groups = partitions[-1].row_groups
            if not row_groups or row_groups[-1].path != file.path:
                row_groups.append(RowGroups(file.path, [], hive_values[file.path]))
            row_groups[-1].indices.append(group.id)
            partitions[-1].estimated_bytes += byte_count
    if not partitions:
        raise ValueError(f"{source} has no rows.")
    return _choose_int96_unit(partitions, files)


def iter_batches(partitions: list[Partition], names: list[str], batch_size: int) -> Iterator[Any]:
    for partition in partitions:
        yield from partition.iter_batches(names, batch_size)


def scan_column(partitions: list[Partition], name: str) -> Iterator[pa.Array]:
    """Yield every value of a column, in batches of bounded size."""
    return (batch[name] for batch in iter_batches(partitions, [name], _SCAN_ROWS))


def replace_types(partitions: list[Partition], types: dict[str, pa.DataType]) -> list[Partition]:
    """Return partitions that cast the named columns as they read them."""
    schema = pa.schema([(f.name, types.get(f.name, f.type)) for f in partitions[0].schema])
    return [replace(partition, schema=schema) for partition in partitions]


def _parse_hive_partitions(paths: list[str], base: str) -> dict[str, dict[str, Any]]:
    """Return each file's key=value directories. Arrow's inference would read 01 as 1."""
    hive_values: dict[str, dict[str, Any]] = {}
    for path in paths:
        directories = path.removeprefix(base).split("/")[:-1]
        hive_values[path] = {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in (name.split("=", 1) for name in directories if "=" in name)
        }
    for key in set().union(*hive_values.values()):
        records = [record for record in hive_values.values() if record.get(key) is not None]
        if all(_CANONICAL_INTEGER.fullmatch(record[key]) for record in records):
            for record in records:
                record[key] = int(record[key])
    return hive_values


def _unify_schemas(files: list[Any], hive_values: dict[str, Any], source: str) -> pa.Schema:
    schemas: list[pa.Schema] = []
    for file in files:
        fields = [f for f in file.physical_schema if not _INDEX_COLUMN.fullmatch(f.name)]
        fields += [
            pa.field(key, pa.scalar(value).type)
            for key, value in hive_values[file.path].items()
            if key not in file.physical_schema.names
        ]
        schemas.append(pa.schema(fields))
        require_same_columns(schemas[-1].names, schemas[0].names, file.path, source)
    return pa.unify_schemas(schemas, promote_options="permissive")


def _choose_int96_unit(partitions: list[Partition], files: list[Any]) -> list[Partition]:
    """Use microseconds if nanoseconds would overflow, as they silently do outside 1677-2262."""
    names = {c.path for file in files for c in file.metadata.schema if c.physical_type == "INT96"}
    types = {f.name: pa.timestamp("us", f.type.tz) for f in partitions[0].schema if f.name in names}
    if not types:
        return partitions
    in_microseconds = [replace(p, int96_unit="us") for p in replace_types(partitions, types)]
    for name in types:
        for values in scan_column(in_microseconds, name):
            if try_cast(values, pa.timestamp("ns", values.type.tz)) is None:
                return in_microseconds
    return partitions
