"""The members of zip and tar archives as paths, such as ``rows.zip/2024/january.csv``."""

import io
import posixpath
import re
import tarfile
import zipfile
from collections import Counter
from typing import IO, Any

from fsspec import AbstractFileSystem

from daskeval.data.labels import format_values

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)$", re.IGNORECASE)


class ArchiveFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Opens the members that `list_members` has returned, and any other path of `filesystem`."""

    cachable = False

    def __init__(self, filesystem: Any) -> None:
        super().__init__()
        self.filesystem = filesystem
        self.members: dict[str, tuple[str, Any]] = {}

    def list_members(self, archive_path: str) -> list[str]:
        """Return the path of every member that is not a directory."""
        try:
            with self.filesystem.open(archive_path, "rb") as file:
                entries = _list_entries(_open_archive(archive_path, file))
        except Exception as error:  # Each compression codec has its own exception type.
            raise ValueError(f"{archive_path} cannot be read: {error}") from error
        paths = [archive_path + posixpath.normpath(f"/{name.lstrip('/')}") for name, _ in entries]
        if duplicates := [path for path, count in Counter(paths).items() if count > 1]:
            raise ValueError(f"{archive_path} has duplicate members: {format_values(duplicates)}.")
        for path, (_, entry) in zip(paths, entries, strict=True):
            self.members[path] = archive_path, entry
        return paths

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if path not in self.members:
            return self.filesystem.open(path, mode)
        archive_path, entry = self.members[path]
        file = self.filesystem.open(archive_path, "rb")
        archive = _open_archive(archive_path, file)
        is_zip = isinstance(archive, zipfile.ZipFile)
        return _MemberReader(archive.open(entry) if is_zip else archive.extractfile(entry), file)


class _MemberReader(io.BufferedReader):
    """A member's stream, which closes the archive's file with itself."""

    def __init__(self, member: Any, archive_file: IO[bytes]) -> None:
        super().__init__(member)
        self._archive_file = archive_file

    def close(self) -> None:
        with self._archive_file:
            super().close()


def _open_archive(path: str, file: IO[bytes]) -> Any:
    if path.lower().endswith(".zip"):
        return zipfile.ZipFile(file)
    # Without ignore_zeros, only the first of several concatenated archives is listed.
    return tarfile.open(fileobj=file, ignore_zeros=True)


def _list_entries(archive: Any) -> list[tuple[str, Any]]:
    if isinstance(archive, zipfile.ZipFile):
        return [(entry.filename, entry) for entry in archive.infolist() if not entry.is_dir()]
    return [(entry.name, entry) for entry in archive if not entry.isdir()]
