"""Stores finished replicates in a directory or at an fsspec URL that only the client accesses.

Each `add` writes one new file and changes no other, so several runs may share a directory. A file
has three parts: a header line with the format version and a checksum, a line of keys, the values.
"""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterable
from typing import Any

import fsspec

from daskeval.engine.checkpoint.codec import decode_value, encode_value
from daskeval.errors import RunError

FORMAT_VERSION = 1
GENERATION_SEPARATOR = "@"
_SUFFIX = ".replicates"
_HEADER_PREFIX = f"daskeval checkpoint {FORMAT_VERSION} ".encode()


class Checkpoint:
    """A key-value store that ignores corrupt files and those of another format version."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        if not isinstance(url, str | os.PathLike) or not os.fspath(url):
            raise TypeError(f"checkpoint must be a directory or an fsspec URL; got {url!r}.")
        self.url = os.fspath(url)
        self._keys_by_file: dict[str, frozenset[str]] = {}
        try:
            self._filesystem, self._directory = fsspec.url_to_fs(self.url)
            self._filesystem.makedirs(self._directory, exist_ok=True)
        except (OSError, ValueError, ImportError) as error:
            raise ValueError(
                f"checkpoint must be a writable directory, but {self.url!r} is not: "
                f"{error}. Set checkpoint to another directory."
            ) from error

    def load(self, keys: Iterable[str]) -> dict[str, Any]:
        """Return the entries that are stored under any of these keys, or as ``key@generation``."""
        requested_keys = set(keys)
        entries: dict[str, Any] = {}
        try:
            self._filesystem.invalidate_cache(self._directory)
            for path in self._filesystem.find(self._directory, maxdepth=1):
                if matching_keys := {
                    key
                    for key in (self._read_keys(path) if path.endswith(_SUFFIX) else ())
                    if key.partition(GENERATION_SEPARATOR)[0] in requested_keys
                }:
                    entries.update(self._read_entries(path, matching_keys))
        except OSError as error:
            raise RunError(f"The checkpoint {self.url!r} could not be read: {error}.") from error
        return entries

    def add_entries(self, entries: dict[str, Any]) -> None:
        """Store these entries atomically: all or none."""
        if not entries:
            return
        values = encode_value([encode_value(value) for value in entries.values()])
        body = json.dumps(list(entries)).encode() + b"\n" + values
        path = f"{self._directory}/{uuid.uuid4().hex}{_SUFFIX}"
        temporary_path = f"{path}.part"
        try:
            self._filesystem.pipe_file(temporary_path, _build_header(body) + body)
            self._filesystem.mv(temporary_path, path)
        except OSError as error:
            with contextlib.suppress(OSError):
                self._filesystem.rm_file(temporary_path)
            raise RunError(
                f"The checkpoint {self.url!r} could not be written: {error.strerror or error}. "
                "Its earlier entries are intact. Free disk space, or set checkpoint to another "
                "directory, and rerun."
            ) from error

    def _read_keys(self, path: str) -> frozenset[str]:
        if path not in self._keys_by_file:
            with self._filesystem.open(path, block_size=2**16) as file:
                is_checkpoint = file.read(len(_HEADER_PREFIX)) == _HEADER_PREFIX and file.readline()
                keys = _parse_keys(file.readline()) if is_checkpoint else []
            self._keys_by_file[path] = frozenset(keys)
        return self._keys_by_file[path]

    def _read_entries(self, path: str, requested_keys: set[str]) -> dict[str, Any]:
        header, _, body = self._filesystem.cat_file(path).partition(b"\n")
        if header + b"\n" != _build_header(body):
            return {}
        keys, _, values = body.partition(b"\n")
        try:
            pairs = zip(_parse_keys(keys), decode_value(values), strict=True)
            return {key: decode_value(value) for key, value in pairs if key in requested_keys}
        except ValueError, TypeError:
            return {}


def _parse_keys(line: bytes) -> list[str]:
    """Return no keys for a line that is not a JSON list of strings."""
    try:
        keys = json.loads(line)
    except ValueError, RecursionError:
        return []
    return keys if isinstance(keys, list) and all(isinstance(key, str) for key in keys) else []


def _build_header(body: bytes) -> bytes:
    return _HEADER_PREFIX + hashlib.sha256(body).hexdigest().encode() + b"\n"
