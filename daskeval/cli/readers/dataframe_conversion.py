"""Converts Arrow tables to pandas, with the same dtypes in every partition."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskeval.cli.readers.arrow_types import exceeds_float_precision
from daskeval.cli.readers.parquet import Partition, iter_batches
from daskeval.data.labels import MAX_CLASSES


@dataclass(frozen=True)
class DataFrameConverter:
    column_names: list[str]
    casts: Mapping[str, pa.DataType]
    # For each label column, the label of each stored value.
    labels: Mapping[str, Mapping[Any, Any]]
    # Rows in which this column is null are dropped.
    target: str | None
    infinite_as_missing: bool
    # Integer columns with nulls whose values float64 would round.
    nullable_integers: set[str]

    def __call__(self, partition: Partition) -> pd.DataFrame:
        return self.convert_table(partition.read_columns(self.column_names))

    def convert_table(self, stored_table: pa.Table) -> pd.DataFrame:
        names = self.column_names
        table = pa.table({name: self._convert_column(name, stored_table[name]) for name in names})
        if self.target is not None and table[self.target].null_count:
            table = table.filter(table[self.target].is_valid())
        # The system allocator returns freed memory to the OS, whereas Arrow's pool keeps it.
        frame = table.to_pandas(use_threads=False, memory_pool=pa.system_memory_pool())
        for name in self.nullable_integers.intersection(names).difference(self.labels):
            dtype = pd.UInt64Dtype() if table[name].type == pa.uint64() else pd.Int64Dtype()
            frame[name] = dtype.__from_arrow__(table[name])
        return frame

    def _convert_column(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if name in self.labels:
            values = _decode_dictionary(values)
            indices = pc.index_in(values, pa.array(list(self.labels[name]), values.type))
            return pa.array(list(self.labels[name].values())).take(indices)
        if name in self.casts:
            # Only rows without a label, which are dropped, can have an integer that is rounded.
            values = values.cast(self.casts[name], safe=not pa.types.is_integer(values.type))
        if self.infinite_as_missing and pa.types.is_floating(values.type):
            is_infinite = pc.is_inf(values)
            return pc.if_else(is_infinite, None, values) if pc.any(is_infinite).as_py() else values
        return values


class TableStatistics:
    """Label counts and null patterns, which need a scan of every row."""

    def __init__(self, partitions: list[Partition], label_columns: list[str]) -> None:
        schema = partitions[0].schema
        integers = [f for f in schema if pa.types.is_integer(f.type) or f.type == pa.bool_()]
        int64_names = [field.name for field in integers if field.type.bit_width == 64]
        names = [*dict.fromkeys(label_columns + [f.name for f in integers])] or schema.names[:1]
        self.row_count = 0
        self.label_counts = {name: Counter[Any]() for name in label_columns}
        # The integer and boolean columns with nulls, and those that float64 would round.
        self.nullable_columns, self.inexact_columns = set[str](), set[str]()
        for batch in iter_batches(partitions, names, max(1024, 2**21 // len(names))):
            self.row_count += batch.num_rows
            for name, counts in self.label_counts.items():
                _update_label_counts(counts, batch[name], name)
            if label_columns and self.label_counts[label_columns[0]].keys() - {None}:
                batch = batch.filter(batch[label_columns[0]].is_valid())
            self.nullable_columns |= {f.name for f in integers if batch[f.name].null_count}
            self.inexact_columns |= {n for n in int64_names if exceeds_float_precision(batch[n])}


def _update_label_counts(counts: Counter[Any], values: pa.Array, name: str) -> None:
    labels, label_counts = _decode_dictionary(values).value_counts().flatten()
    for value, count in zip(labels.to_pylist(), label_counts.to_pylist(), strict=True):
        counts[None if isinstance(value, float) and np.isnan(value) else value] += count
    if len(counts) > 10 * MAX_CLASSES:
        raise ValueError(
            f"The column {name!r} must hold class labels, at most {MAX_CLASSES:,}, but it has "
            f"over {len(counts) - 1:,} distinct values, like an ID or a continuous variable."
        )


def _decode_dictionary(values: Any) -> Any:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
