"""Parquet files whose footer holds a checksum of their name and content.

A match proves that daskeval wrote the file, and that it was neither edited nor renamed since.
"""

import hashlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

_PREFIX = b"daskeval-sha256:"
# The checksum is computed with this in its position.
_PLACEHOLDER = _PREFIX + b"0" * 64
# A Parquet file ends with the footer's length and b"PAR1".
_TRAILER_BYTES = 8
_BLOCK_BYTES = 2**20


class _HashingSink(io.RawIOBase):
    """Hashes the written bytes, and forwards them to `target`."""

    def __init__(self, target: IO[bytes], file_name: str) -> None:
        self.target, self.hash = target, hashlib.sha256(file_name.encode())

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return self.target.write(data)


def write_with_checksum(file: IO[bytes], file_name: str, tables: Iterator[pa.Table]) -> None:
    """Write one or more tables with equal schemas. `file_name` is the name that it will have."""
    import pyarrow.parquet as pq

    sink, footer, table = _HashingSink(file, file_name), io.BytesIO(), next(tables)
    with pq.ParquetWriter(sink, table.schema) as writer:
        while table is not None:
            writer.write_table(table)
            table = next(tables, None)
        writer.add_key_value_metadata({"daskeval": _PLACEHOLDER})
        sink.target = footer
    checksum = _PREFIX + sink.hash.hexdigest().encode()
    file.write(footer.getvalue().replace(_PLACEHOLDER, checksum))


def has_valid_checksum(file: IO[bytes], file_name: str) -> bool:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _TRAILER_BYTES, 0))
    trailer = file.read()
    footer_start = size - _TRAILER_BYTES - int.from_bytes(trailer[:4], "little")
    if trailer[4:] != b"PAR1" or footer_start < 0:
        return False
    file.seek(footer_start)
    footer = file.read()
    if (start := footer.rfind(_PREFIX)) < 0:
        return False
    stored_checksum, actual = (
        footer[start : start + len(_PLACEHOLDER)],
        hashlib.sha256(file_name.encode()),
    )
    file.seek(0)
    for offset in range(0, footer_start, _BLOCK_BYTES):
        actual.update(file.read(min(_BLOCK_BYTES, footer_start - offset)))
    actual.update(footer.replace(stored_checksum, _PLACEHOLDER))
    return stored_checksum == _PREFIX + actual.hexdigest().encode()
