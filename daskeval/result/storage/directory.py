"""The save directory: which of its files daskeval wrote, and their atomic replacement.

Each save puts its tables in a new subdirectory, then renames its manifest over the old one. Until
that rename the earlier save is unchanged, and after it the new one is complete.

A journal in the staging directory lists the tables that the save adds or supersedes. Those that
the manifest does not list are deleted when the save ends or, if it was killed, by the next one.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from daskeval.redaction import redact_url
from daskeval.result.storage.manifest import (
    MANIFEST_FILE,
    Entry,
    compute_file_checksum,
    get_table_path,
    read_manifest,
    serialize_manifest,
    verify_table,
)
from daskeval.result.storage.staging import (
    create_file,
    create_staging_directory,
    lock_directory,
    remove_if_empty,
)
from daskeval.result.storage.tables import read_table, write_table

PAGE_FILE = "report.html"

PathLike = str | os.PathLike[str]
AddTable = Callable[[str, pd.DataFrame], Entry]

_JOURNAL_FILE = "journal"
_PAGE_CHECKSUM_PREFIX = b"<!-- daskeval sha256 "


def to_local_path(path: PathLike) -> Path:
    """Validate that `path` is local, and expand "~"."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, got {type(path).__name__}.")
    if "://" in str(path):
        raise ValueError(
            f"path must be local, got {redact_url(path)!r}. Use a local copy of the directory."
        )
    return Path(path).expanduser()


def sanitize_file_name(name: str) -> str:
    """Return a file stem that is valid in any file system."""
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:80]


def append_page_checksum(page: str) -> str:
    """Append the checksum with which a later save detects that the page was edited."""
    return f"{page}{_format_page_checksum(page.encode()).decode()}"


def check_directory(path: PathLike, *, with_page: bool) -> None:
    """Raise ValueError if a save there would fail, or replace a file that is not daskeval's."""
    directory = to_local_path(path)
    ancestor = next(p for p in (directory, *directory.absolute().parents) if os.path.lexists(p))
    if not ancestor.is_dir():
        raise _create_save_error(directory, f"{ancestor} is a file, and a directory is needed")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise _create_save_error(directory, f"{ancestor} is not writable")
    if os.path.lexists(directory / MANIFEST_FILE):
        try:
            read_manifest(directory)
        except ValueError as error:
            raise _create_save_error(directory, str(error).rstrip(".")) from error
    page_path = directory / PAGE_FILE
    if with_page and os.path.lexists(page_path) and not _is_unmodified_page(page_path):
        reason = f"its {PAGE_FILE} was not written by daskeval, or was edited since"
        raise _create_save_error(directory, reason)


def write_directory(
    path: PathLike, build_content: Callable[[AddTable], Entry], page: str | None = None
) -> Path:
    """Replace an earlier save by the entry that `build_content` returns and the tables it adds."""
    check_directory(path, with_page=page is not None)
    directory = to_local_path(path)
    try:
        with create_staging_directory(directory, "save", _remove_staging) as staging:
            pending_save = _PendingSave(staging)
            pending_save.write_files(build_content, page)
            with lock_directory(directory):
                check_directory(directory, with_page=page is not None)
                pending_save.publish_files()
    except OSError as error:
        raise create_write_error(directory, error) from error
    return directory


def write_file(path: PathLike, text: str) -> Path:
    """Write one text file atomically."""
    target = to_local_path(path).resolve()
    if target.exists() and not target.is_file():  # the rename would replace a device or a pipe
        raise ValueError(f"path must name a file, such as report.html; {target} is not one.")
    try:
        with create_staging_directory(target.parent, "export") as staging:
            with create_file(staging / target.name) as file:
                file.write(text.encode())
            os.replace(staging / target.name, target)
    except OSError as error:
        raise create_write_error(target, error) from error
    return target


def create_write_error(path: Path, error: OSError) -> OSError:
    """Return the error for a failed write that changed no file."""
    message = f"Could not save to {path}: {error.strerror or error}. What was there is unchanged."
    return OSError(error.errno, message) if error.errno else OSError(message)


def load_table(directory: Path, manifest: Entry, entry: Entry) -> pd.DataFrame:
    """Verify and read the table of a manifest `entry`."""
    with verify_table(directory, manifest, entry["file"]).open("rb") as file:
        return read_table(file, entry["layout"])


def list_replaceable_tables(directory: Path) -> list[str]:
    """Return the tables of the save in `directory`, except those that were modified since."""
    manifest, names = _read_manifest_if_present(directory), []
    for name in manifest["files"]:
        with suppress(OSError, ValueError):
            verify_table(directory, manifest, name)
            names.append(name)
    return names


class _PendingSave:
    """A save that is being written, with its tables in a new subdirectory."""

    def __init__(self, staging: Path) -> None:
        self.staging, self.directory = staging, staging.parent
        self.tables_name = f"tables-{secrets.token_hex(4)}"
        self.checksums: dict[str, str] = {}

    def write_files(self, build_content: Callable[[AddTable], Entry], page: str | None) -> None:
        content = build_content(self._add_table)
        manifest = serialize_manifest(content, self.checksums, has_page=page is not None)
        for name, text in {PAGE_FILE: page, MANIFEST_FILE: manifest}.items():
            if text is not None:
                with create_file(self.staging / name) as file:
                    file.write(text.encode())

    def publish_files(self) -> None:
        had_page = _read_manifest_if_present(self.directory).get("page")
        self._append_to_journal(list_replaceable_tables(self.directory))
        try:
            os.replace(self.staging / MANIFEST_FILE, self.directory / MANIFEST_FILE)
        finally:
            # KeyboardInterrupt can follow the rename, and the page must match the manifest.
            is_published = not (self.staging / MANIFEST_FILE).exists()
            if is_published and (self.staging / PAGE_FILE).exists():
                os.replace(self.staging / PAGE_FILE, self.directory / PAGE_FILE)
            elif is_published and had_page and _is_unmodified_page(self.directory / PAGE_FILE):
                (self.directory / PAGE_FILE).unlink()

    def _add_table(self, name: str, table: pd.DataFrame) -> Entry:
        stem = f"{len(self.checksums):02}-{sanitize_file_name(name)}"
        file_name = f"{self.tables_name}/{stem}.parquet"
        self._append_to_journal([file_name])
        path = self.directory / file_name
        path.parent.mkdir(exist_ok=bool(self.checksums))
        with create_file(path) as file:
            layout = write_table(table, file)
        self.checksums[file_name] = compute_file_checksum(path)
        return {"file": file_name, "layout": layout}

    def _append_to_journal(self, names: list[str]) -> None:
        with (self.staging / _JOURNAL_FILE).open("a", encoding="ascii") as journal:
            journal.writelines(f"{name}\n" for name in names)


def _remove_staging(staging: Path) -> None:
    """Delete the journal's tables that the manifest does not list, then the directory itself."""
    directory, journal = staging.parent, staging / _JOURNAL_FILE
    names = journal.read_text("ascii", "replace").split() if journal.exists() else []
    try:
        tables_in_use = _read_manifest_if_present(directory)["files"]
    except ValueError:
        return  # Which tables are in use is unknown.
    for name in names:
        with suppress(ValueError):
            if name not in tables_in_use:
                path = get_table_path(directory, name)
                path.unlink(missing_ok=True)
                remove_if_empty(path.parent)
    shutil.rmtree(staging)


def _read_manifest_if_present(directory: Path) -> Entry:
    return read_manifest(directory) if os.path.lexists(directory / MANIFEST_FILE) else {"files": []}


def _format_page_checksum(content: bytes) -> bytes:
    return _PAGE_CHECKSUM_PREFIX + hashlib.sha256(content).hexdigest().encode() + b" -->\n"


def _is_unmodified_page(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content, prefix, suffix = path.read_bytes().rpartition(_PAGE_CHECKSUM_PREFIX)
    return prefix + suffix == _format_page_checksum(content)


def _create_save_error(directory: Path, reason: str) -> ValueError:
    return ValueError(f"Cannot save to {directory}: {reason}. Choose another directory.")
