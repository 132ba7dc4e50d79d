"""The file operations on a `predictions_to` directory, in any fsspec file system."""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from daskeval.redaction import redact_errors, redact_text, redact_url
from daskeval.result.storage.parquet_checksum import has_valid_checksum, write_with_checksum
from daskeval.result.storage.staging import generate_staging_name, is_staging_name, lock_directory

PREDICTION_FILE = re.compile(r"predictions-\d+\.parquet")
_STAGING_KIND = "predictions"
# In the staging directory no name ends in .parquet, since readers search recursively.
_NEW_SUFFIX, _BACKUP_SUFFIX = ".new", ".earlier"


@dataclass(frozen=True)
class PredictionDirectory:
    """`staging_name` is unique to a run, so a checkpoint never restores a write."""

    url: str
    staging_name: str = field(default_factory=partial(generate_staging_name, _STAGING_KIND))

    def check_replaceable(self) -> None:
        """Raise ValueError if a conflicting file is not daskeval's. Nothing is written."""
        with self._open_filesystem() as (filesystem, path):
            _list_verified_files(filesystem, path)

    def create_staging(self) -> None:
        with self._open_filesystem() as (filesystem, path):
            filesystem.makedirs(f"{path}/{self.staging_name}", exist_ok=True)

    def get_local_staging(self) -> str | None:
        """Return the staging directory's path, if this process sees it in its own file system."""
        path = f"{self.url.removeprefix('file://')}/{self.staging_name}"
        return path if os.path.isdir(path) else None

    def stage_file(self, file_name: str, tables: Iterator[pa.Table]) -> None:
        with redact_errors(self.url):
            filesystem, path = fsspec.url_to_fs(self.url)
            staged_path = f"{path}/{self.staging_name}/{file_name}"
            # Dask may run a task twice at once.
            temporary_path = f"{staged_path}.{uuid.uuid4().hex}"
            with filesystem.open(temporary_path, "wb") as file:
                write_with_checksum(file, file_name, tables)
            filesystem.mv(temporary_path, staged_path + _NEW_SUFFIX)

    def publish_files(self, file_names: Sequence[str]) -> int:
        """Move the staged files into the directory, and return their number.

        An incomplete set does not replace an earlier output: then the number is 0.
        """
        with self._open_filesystem() as (filesystem, path), _lock_if_local(filesystem, path):
            staging = f"{path}/{self.staging_name}"
            staged_names = _list_entries(filesystem, staging)
            new_names = [name for name in file_names if name + _NEW_SUFFIX in staged_names]
            old_names = _list_verified_files(filesystem, path)
            if not new_names or (old_names and len(new_names) < len(file_names)):
                return 0
            moves = [(f"{path}/{name}", f"{staging}/{name}{_BACKUP_SUFFIX}") for name in old_names]
            moves += [(f"{staging}/{name}{_NEW_SUFFIX}", f"{path}/{name}") for name in new_names]
            _move_with_rollback(filesystem, moves)
            with suppress(OSError):
                filesystem.rm(staging, recursive=True)
                _remove_stale_staging(filesystem, path)
            return len(new_names)

    def discard_staging(self) -> None:
        """Remove what this run staged. An earlier file that was not moved back is kept."""
        with suppress(ValueError), self._open_filesystem() as (filesystem, path):
            staging_path = f"{path}/{self.staging_name}"
            # A task of a cancelled run may add a file between the listing and rmdir.
            for _ in range(3):
                with suppress(OSError):
                    for name in _list_entries(filesystem, staging_path):
                        if not name.endswith(_BACKUP_SUFFIX):
                            filesystem.rm_file(f"{staging_path}/{name}")
                    filesystem.rmdir(staging_path)
                    return

    @contextmanager
    def _open_filesystem(self) -> Iterator[tuple[Any, str]]:
        try:
            yield fsspec.url_to_fs(self.url)
        except Exception as error:  # Each file system has its own exception classes.
            raise ValueError(
                f"predictions_to must be a writable directory, but {redact_url(self.url)} "
                f"is not: {redact_text(str(error), self.url).rstrip('.')}."
            ) from None


def _list_entries(filesystem: Any, path: str) -> dict[str, dict[str, Any]]:
    filesystem.invalidate_cache()
    try:
        entries = filesystem.ls(path, detail=True)
    except FileNotFoundError:
        return {}
    return {posixpath.basename(entry["name"].rstrip("/")): entry for entry in entries}


def _list_verified_files(filesystem: Any, path: str) -> list[str]:
    """Return the earlier output. Raise if another file would be read as part of the new one."""
    if filesystem.isfile(path):
        raise NotADirectoryError("it is a file")
    entries = _list_entries(filesystem, path)
    names = sorted(filter(PREDICTION_FILE.fullmatch, entries))
    for name in names:
        if entries[name]["type"] == "file" and not entries[name].get("islink"):
            with filesystem.open(f"{path}/{name}", "rb") as file:
                if has_valid_checksum(file, name):
                    continue
        raise FileExistsError(
            f"{name} is in the way, and has no valid daskeval checksum: it is another program's "
            "or an older daskeval's, or was edited or renamed. Move or delete the "
            "predictions-*.parquet files there, or choose another directory"
        )
    return names


def _move_with_rollback(filesystem: Any, moves: list[tuple[str, str]]) -> None:
    def undo_move(source: str, target: str) -> None:
        if filesystem.exists(target) and not filesystem.exists(source):
            filesystem.mv(target, source)

    with ExitStack() as rollback:
        for source, target in moves:
            rollback.callback(undo_move, source, target)
            filesystem.mv(source, target)
        rollback.pop_all()


def _remove_stale_staging(filesystem: Any, path: str) -> None:
    """Remove the staging directories of killed runs."""
    for name in _list_entries(filesystem, path):
        if is_staging_name(name, _STAGING_KIND):
            with _lock_if_local(filesystem, f"{path}/{name}", timeout=0) as is_abandoned:
                if is_abandoned:
                    filesystem.rm(f"{path}/{name}", recursive=True)


@contextmanager
def _lock_if_local(filesystem: Any, path: str, **options: float) -> Iterator[bool]:
    """Remote stores have no locks: of two concurrent runs, the first to finish is published."""
    if isinstance(filesystem, LocalFileSystem):
        with lock_directory(path, **options) as is_acquired:
            yield is_acquired
    else:
        yield True
