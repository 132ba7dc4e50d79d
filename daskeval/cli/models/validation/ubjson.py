"""Decodes the subset of Universal Binary JSON that XGBoost writes."""

from typing import Any

import numpy as np

from daskeval.cli.models.validation.arrays import require_valid

_DTYPES = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode_ubjson(content: bytes) -> Any:
    """Return dicts, lists and scalars, and a NumPy array for each typed array."""
    decoder = _Decoder(content)
    return decoder.read_value(decoder.read_bytes(1))


class _Decoder:
    def __init__(self, content: bytes) -> None:
        self.content, self.offset = content, 0

    def read_bytes(self, count: int) -> bytes:
        require_valid(0 <= count <= len(self.content) - self.offset, "its UBJSON is truncated")
        self.offset += count
        return self.content[self.offset - count : self.offset]

    def read_value(self, marker: bytes) -> Any:
        if marker == b"{":
            members = {}
            while (marker := self.read_bytes(1)) != b"}":
                key = self._read_string(marker)
                members[key] = self.read_value(self.read_bytes(1))
            return members
        if marker == b"[":
            return self._read_array()
        if marker == b"S":
            return self._read_string(self.read_bytes(1))
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._read_numbers(marker, 1).item()

    def _read_array(self) -> Any:
        marker = self.read_bytes(1)
        if marker == b"$":
            element_marker = self.read_bytes(1)
            require_valid(self.read_bytes(1) == b"#", "a typed UBJSON array has no length")
            return self._read_numbers(element_marker, self._read_length(self.read_bytes(1)))
        if marker == b"#":
            count = self._read_length(self.read_bytes(1))
            return [self.read_value(self.read_bytes(1)) for _ in range(count)]
        elements = []
        while marker != b"]":
            elements.append(self.read_value(marker))
            marker = self.read_bytes(1)
        return elements

    def _read_length(self, marker: bytes) -> int:
        require_valid(marker == b"L", f"a UBJSON length at byte {self.offset} is not an int64")
        return int.from_bytes(self.read_bytes(8))

    def _read_string(self, length_marker: bytes) -> str:
        return self.read_bytes(self._read_length(length_marker)).decode()

    def _read_numbers(self, marker: bytes, count: int) -> Any:
        require_valid(marker in _DTYPES, f"unknown UBJSON marker {marker!r} at byte {self.offset}")
        dtype = np.dtype(_DTYPES[marker])
        return np.frombuffer(self.read_bytes(count * dtype.itemsize), dtype)
