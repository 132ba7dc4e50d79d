"""Resolves a path, directory, archive, glob or URL to a list of files."""

import codecs
import hashlib
import os
import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from glob import has_magic
from itertools import takewhile
from typing import Any

import fsspec

from daskeval.cli.readers.archives import ARCHIVE_SUFFIX, ArchiveFileSystem
from daskeval.cli.readers.versioned_tables import reject_versioned_tables
from daskeval.data.labels import format_values
from daskeval.redaction import redact_url

_COMPRESSION = r"(\.(gz|bz2|xz|zst|lz4))?$"
_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_DELIMITED = re.compile(rf"\.(csv|tsv|tab){_COMPRESSION}", re.IGNORECASE)
# These are the table if no other file is. Dask's to_csv writes 0.part.
_GENERIC_TEXT = re.compile(rf"\.(txt|dat|data|psv|part){_COMPRESSION}", re.IGNORECASE)
_UNSUPPORTED_TABLE = re.compile(
    rf"\.(xlsx?|xlsm|ods|numbers|jsonl|ndjson|feather|arrow|orc|avro){_COMPRESSION}", re.IGNORECASE
)
_SERIALIZED_OBJECT = re.compile(r"\.(json|pkl|npy|h5)$", re.IGNORECASE)
_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|authors|citation|makefile|dockerfile|manifest"
    r"|version|success|done|(md5|sha\d*|check)sums?)(\.(txt|md|rst))?",
    re.IGNORECASE,
)
# As in Spark, a partition directory such as _year=2024/ is not hidden.
_HIDDEN = re.compile(r"(^|/)(\.|_(?![^/]*=[^/]*/))")
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Location:
    filesystem: Any
    paths: tuple[str, ...]
    # Below this directory, a name such as year=2024 is a column.
    base: str
    is_parquet: bool
    # Notes on the files that were not read.
    notes: tuple[str, ...] = ()


def resolve_location(source: str) -> Location:
    filesystem, path = open_filesystem(source)
    base, requested_paths, discovered_paths = _list_files(filesystem, path, source)
    hidden_paths = [name for name in discovered_paths if _is_hidden(name, base)]
    discovered_paths = [name for name in discovered_paths if not _is_hidden(name, base)]
    if archives := [
        name for name in requested_paths + discovered_paths if ARCHIVE_SUFFIX.search(name)
    ]:
        filesystem = ArchiveFileSystem(filesystem)
        requested_paths = [name for name in requested_paths if name not in archives]
        discovered_paths = [name for name in discovered_paths if name not in archives]
        for archive in archives:
            members = filesystem.list_members(archive)
            visible_members = [name for name in members if not _is_hidden(name, archive)]
            hidden_paths += sorted(set(members) - set(visible_members))
            # The only member of a requested archive is the table, whatever its name.
            (
                requested_paths
                if archive == path and len(visible_members) == 1
                else discovered_paths
            ).extend(visible_members)
    paths = requested_paths + _select_data_files(filesystem, discovered_paths, requested_paths)
    copies = _find_copies(filesystem, paths)
    paths = [name for name in paths if name not in copies]
    if not paths:
        raise ValueError(f"{source} holds no CSV, TSV or Parquet file.")
    is_parquet = _require_one_format(filesystem, paths, source, base)
    if is_parquet and archives:
        raise ValueError(
            f"Parquet files cannot be read from or beside the archive {archives[0]}. Extract it, "
            "or select the Parquet files with a quoted glob pattern."
        )
    skipped_paths = {*discovered_paths, *filter(_has_data_suffix, hidden_paths)} - {*paths, *copies}
    notes = _describe_skipped_files(skipped_paths, base, source)
    if copies:
        names = format_values(sorted(name.removeprefix(base).lstrip("/") for name in copies))
        notes += (f"Copies of other files in {redact_url(source)} are not read: {names}.",)
    paths.sort(key=_compute_natural_sort_key)
    return Location(filesystem, tuple(paths), base, is_parquet, notes)


def open_filesystem(source: str) -> tuple[Any, str]:
    """An existing local path is taken literally, even if it has glob or URL characters."""
    if os.path.lexists(source):
        return fsspec.filesystem("file"), os.path.abspath(source)
    try:
        filesystem, path = fsspec.core.url_to_fs(source)
    except ImportError as error:
        raise ValueError(f"{source} cannot be opened: {error}") from error
    return filesystem, path


def _list_files(filesystem: Any, path: str, source: str) -> tuple[str, list[str], list[str]]:
    """Return the base directory, the files that `path` names, and those in its directories."""
    if filesystem.isfile(path):
        return posixpath.dirname(path), [path], []
    if filesystem.isdir(path):
        base, requested_paths, directories = path, [], [path]
    elif has_magic(path):
        base = "/".join(takewhile(lambda part: not has_magic(part), path.split("/")))
        matches = filesystem.glob(path)
        if all(_is_hidden(name, base) for name in matches):
            raise ValueError(f"No file matches {source}.")
        directories = list(filter(filesystem.isdir, matches))
        requested_paths = sorted(set(matches) - set(directories))
    else:
        raise ValueError(f"There is no file or directory {source}.")
    visited: set[str] = set()
    discovered_paths = {
        name for root in directories for name in _walk_tree(filesystem, root, visited)
    }
    discovered_paths.update(name for name in requested_paths if _is_hidden(name, base))
    requested_paths = [name for name in requested_paths if not _is_hidden(name, base)]
    candidates = [
        name for name in (*requested_paths, *discovered_paths) if not _DELIMITED.search(name)
    ]
    reject_versioned_tables(filesystem, candidates, source)
    return base, requested_paths, sorted(discovered_paths - set(requested_paths))


def _walk_tree(filesystem: Any, directory: str, visited: set[str]) -> list[str]:
    """Unlike `find`, follow symbolic links, and fail on a subdirectory that cannot be listed."""
    # A link such as latest -> 2024 must not duplicate rows.
    if (real_path := os.path.realpath(directory)) in visited:
        return []
    visited.add(real_path)
    try:
        entries = filesystem.ls(directory, detail=True)
    except OSError as error:
        raise ValueError(f"The directory {directory} cannot be listed: {error}") from error
    paths = []
    for entry in sorted(entries, key=lambda entry: (bool(entry.get("islink")), entry["name"])):
        name = entry["name"].rstrip("/")
        if name == directory.rstrip("/"):  # Object stores list a directory's own placeholder.
            continue
        if entry["type"] == "directory" or (entry.get("islink") and filesystem.isdir(name)):
            paths += _walk_tree(filesystem, name, visited)
        else:
            paths.append(name)
    return paths


def _is_hidden(path: str, base: str) -> bool:
    """Tell whether `path` is a writer's metadata, such as _SUCCESS, .part-0.crc and _temporary/."""
    return bool(_HIDDEN.search(path.removeprefix(base)))


def _has_data_suffix(path: str) -> bool:
    is_resource_fork = posixpath.basename(path).startswith("._")
    return not is_resource_fork and bool(_PARQUET.search(path) or _DELIMITED.search(path))


def _select_data_files(filesystem: Any, paths: list[str], requested_paths: list[str]) -> list[str]:
    """Select by suffix, and where the suffix is absent or unknown, by content."""
    data_paths, first_lines = [], {}
    for path in paths:
        if any(p.search(path) for p in (_PARQUET, _DELIMITED, _UNSUPPORTED_TABLE, ARCHIVE_SUFFIX)):
            data_paths.append(path)
        elif not _DOCUMENTATION.fullmatch(posixpath.basename(path)):
            first_lines[path] = _read_first_line(filesystem, path)
    for path, first_line in first_lines.items():
        has_suffix = posixpath.splitext(re.sub(_COMPRESSION, "", path))[1]
        if first_line.startswith(b"PAR1") or (first_line and not has_suffix):
            data_paths.append(path)
    if (requested_paths or data_paths) and (
        ambiguous_paths := sorted(first_lines.keys() - set(data_paths))
    ):
        header = _read_first_line(filesystem, (requested_paths + data_paths)[0])
        data_paths += [path for path in ambiguous_paths if header and first_lines[path] == header]
    if requested_paths or data_paths:
        return data_paths
    return [path for path in first_lines if _GENERIC_TEXT.search(path)]


def _find_copies(filesystem: Any, paths: list[str]) -> set[str]:
    """Return the links, archive members and compressed files that repeat another of `paths`."""
    members = getattr(filesystem, "members", ())
    names = {path: re.sub(_COMPRESSION, "", posixpath.basename(path)) for path in paths}
    compressed_paths = {path for path in paths if path in members or not path.endswith(names[path])}
    extracted_paths = defaultdict(list)
    for path in set(paths) - compressed_paths:
        extracted_paths[names[path]].append(path)

    @cache
    def compute_digest(path: str) -> bytes:
        with filesystem.open(path, "rb", compression="infer") as file:
            return hashlib.file_digest(file, "sha256").digest()

    copies = set()
    if "file" in getattr(filesystem, "filesystem", filesystem).protocol:
        originals: dict[str, str] = {}
        for path in sorted(paths, key=os.path.islink):
            if originals.setdefault(os.path.realpath(path), path) != path:
                copies.add(path)
    for path in compressed_paths:
        # The reader reports a corrupt file, with its name.
        with suppress(Exception):
            if any(compute_digest(path) == compute_digest(p) for p in extracted_paths[names[path]]):
                copies.add(path)
    return copies


def _read_first_line(filesystem: Any, path: str) -> bytes:
    try:
        with filesystem.open(path, "rb", compression="infer") as file:
            first_line = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
            return b"".join(first_line.lstrip().splitlines()[:1])
    except Exception as error:  # Each compression codec has its own exception type.
        raise ValueError(f"{path} cannot be read: {error}") from error


def _require_one_format(filesystem: Any, paths: list[str], source: str, base: str) -> bool:
    """Return whether the files are Parquet, as opposed to delimited text."""
    examples = {_is_parquet(filesystem, path): path for path in paths}
    if len(examples) > 1:
        raise ValueError(
            f"{source} has both Parquet and text files, such as {examples[True]} and "
            f"{examples[False]}. Select one format with a quoted glob pattern, such as "
            f"'{base}/*.parquet'."
        )
    return True in examples


def _is_parquet(filesystem: Any, path: str) -> bool:
    if suffix := _UNSUPPORTED_TABLE.search(path) or _SERIALIZED_OBJECT.search(path):
        raise ValueError(
            f"{path} is a {suffix[0]} file. Save the table as CSV or Parquet, or exclude the file "
            "with a quoted glob pattern."
        )
    if ARCHIVE_SUFFIX.search(path):
        raise ValueError(f"{path} is an archive inside an archive. Extract it.")
    if _has_data_suffix(path):
        return bool(_PARQUET.search(path))
    return _read_first_line(filesystem, path).startswith(b"PAR1")


def _describe_skipped_files(paths: set[str], base: str, source: str) -> tuple[str, ...]:
    names = sorted(
        path.removeprefix(base).lstrip("/")
        for path in paths
        if not _DOCUMENTATION.fullmatch(posixpath.basename(path))
    )
    if not names:
        return ()
    subject = f"Hidden or non-table files in {redact_url(source)}"
    return (f"{subject} are not read ({len(names):,}): {format_values(names)}.",)


def _compute_natural_sort_key(path: str) -> list[Any]:
    """part.9 comes before part.10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]
