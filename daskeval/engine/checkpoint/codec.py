"""Encodes scalars, arrays and tables as MessagePack, which runs no code when it is read.

`result/storage/` is a separate stored format; merging the two would need a migration.
"""

import datetime
import decimal
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgpack
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.lib.format import descr_to_dtype, dtype_to_descr

# Each level takes tens of kilobytes of the C stack. A replicate has about six.
_MAX_DEPTH = 20
_MAX_EMPTY_ROWS = 2**16


def encode_value(value: Any) -> bytes:
    data: bytes = msgpack.packb(
        value, default=_encode_extension, strict_types=True, unicode_errors="surrogatepass"
    )
    return data


def decode_value(data: bytes) -> Any:
    """Invert `encode_value`, or raise a ValueError."""
    try:
        return _Decoder(len(data)).unpack_value(data, depth=0)
    except Exception as error:  # The constructors of four libraries validate the parts.
        raise ValueError(f"The checkpoint entry is corrupt ({type(error).__name__}).") from error


class _Decoder:
    """Bounds the memory and the stack that a corrupt entry can allocate."""

    def __init__(self, byte_count: int) -> None:
        # A RangeIndex of any length takes a few bytes, but a real row takes at least a bit.
        self._remaining_rows = _MAX_EMPTY_ROWS + 8 * byte_count

    def unpack_value(self, data: bytes, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError(f"values are nested more than {_MAX_DEPTH} deep")
        return msgpack.unpackb(
            data,
            ext_hook=partial(self._unpack_extension, depth + 1),
            strict_map_key=False,
            unicode_errors="surrogatepass",
        )

    def _unpack_extension(self, depth: int, code: int, data: bytes) -> Any:
        value = _EXTENSION_TYPES[code].from_parts(*self.unpack_value(data, depth))
        if _EXTENSION_TYPES[code].value_type is pd.RangeIndex:
            self._remaining_rows -= len(value)
        if self._remaining_rows < 0:
            raise ValueError("an index has more rows than the entry can hold")
        return value


def _array_to_parts(array: Any) -> list[Any]:
    if array.dtype.kind in "OT":
        return [array.dtype.kind, array.shape, array.ravel().tolist()]
    return [dtype_to_descr(array.dtype), array.shape, array.tobytes()]


def _array_from_parts(dtype: Any, shape: tuple[int, ...], cells: Any) -> Any:
    if dtype in ("O", "T"):
        return np.fromiter(cells, object, len(cells)).astype(dtype).reshape(shape)
    # Unlike np.ndarray, frombuffer refuses object pointers and items of size 0.
    return np.frombuffer(bytearray(memoryview(cells)), descr_to_dtype(dtype)).reshape(shape)


def _get_values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _series_from_parts(values: Any, index: pd.Index, name: Any = None) -> pd.Series:
    if len(values) != len(index):
        raise ValueError(f"a column has {len(values)} values for {len(index)} rows")
    return pd.Series(values, index, values.dtype, name)


def _frame_from_parts(columns: pd.Index, index: pd.Index, values: list[Any]) -> pd.DataFrame:
    rows = pd.RangeIndex(len(index))
    frame = pd.DataFrame(dict(enumerate(_series_from_parts(cells, rows) for cells in values)), rows)
    return frame.set_axis(index).set_axis(columns, axis=1)


def _write_arrow_values(values: Any) -> list[bytes]:
    table, sink = pa.Table.from_pandas(pd.DataFrame({"values": values})), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return [sink.getvalue().to_pybytes()]


def _read_arrow_values(data: bytes) -> Any:
    table = pa.ipc.open_stream(data).read_all()
    if table.num_rows > _MAX_EMPTY_ROWS + 8 * len(data):
        raise ValueError("a column has more rows than the entry can hold")
    table.validate(full=True)  # Arrow follows a corrupt offset out of its buffer.
    return table.to_pandas()["values"].array


def _frame_to_parts(frame: pd.DataFrame) -> list[Any]:
    return [frame.columns, frame.index, [_get_values(column) for _, column in frame.items()]]


class _Extension(NamedTuple):
    value_type: Any
    to_parts: Callable[[Any], list[Any]]
    from_parts: Callable[..., Any]


# An entry's index is its code in stored files, so never reorder them. The first match is used.
_EXTENSION_TYPES = [
    _Extension(tuple, list, lambda *items: items),
    _Extension(np.ndarray, _array_to_parts, _array_from_parts),
    _Extension(np.generic, lambda number: [np.asarray(number)], lambda array: array[()]),
    _Extension(pd.DataFrame, _frame_to_parts, _frame_from_parts),
    _Extension(
        pd.Series,
        lambda series: [_get_values(series), series.index, series.name],
        _series_from_parts,
    ),
    _Extension(
        pd.RangeIndex,
        lambda index: [index.start, index.stop, index.step, index.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    _Extension(
        pd.MultiIndex,
        lambda index: [list(index.levels), list(index.codes), list(index.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    _Extension(
        pd.Index,
        lambda index: [_get_values(index), index.name],
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    _Extension(
        pd.Categorical,
        lambda values: [values.codes, values.categories, values.ordered],
        pd.Categorical.from_codes,
    ),
    _Extension(pd.api.extensions.ExtensionArray, _write_arrow_values, _read_arrow_values),
    _Extension(type(pd.NA), lambda _: [], lambda: pd.NA),
    _Extension(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    _Extension(datetime.datetime, lambda timestamp: [timestamp.isoformat()], pd.Timestamp),
    _Extension(datetime.date, lambda date: [date.isoformat()], datetime.date.fromisoformat),
    _Extension(pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    _Extension(decimal.Decimal, lambda number: [str(number)], decimal.Decimal),
    _Extension(int, lambda number: [str(int(number))], int),  # Beyond 64 bits.
    _Extension(dict, lambda mapping: [dict(mapping)], dict),
]


def _encode_extension(value: Any) -> msgpack.ExtType:
    for code, (value_type, to_parts, _) in enumerate(_EXTENSION_TYPES):
        if isinstance(value, value_type):
            return msgpack.ExtType(code, encode_value(to_parts(value)))
    raise TypeError(
        f"checkpoint= stores numbers, text, dates, arrays and tables, but a result holds a "
        f"{type(value).__name__}. Use built-in types for labels and column names, or run without "
        "a checkpoint."
    )
