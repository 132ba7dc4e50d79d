"""The manifest of a save: its format version, and the checksums of its values and tables."""

import hashlib
import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
MANIFEST_FILE = "daskeval.json"

Entry = dict[str, Any]

_TABLE_FILE = re.compile(r"tables-[0-9a-f]+/[\w-]+\.parquet", re.ASCII)
# Both keys are optional in format 1: a manifest has both or neither.
_TABLE_CHECKSUMS, _MANIFEST_CHECKSUM = "table_sha256", "sha256"


def serialize_manifest(content: Entry, table_checksums: dict[str, str], has_page: bool) -> str:
    manifest = {"format": "daskeval", "format_version": FORMAT_VERSION}
    manifest |= {"daskeval": metadata.version("daskeval"), **content}
    manifest |= {"files": list(table_checksums), "page": has_page}
    manifest[_TABLE_CHECKSUMS] = table_checksums
    # Hashed as a reader will parse it, with every key as text.
    manifest[_MANIFEST_CHECKSUM] = _compute_manifest_checksum(json.loads(json.dumps(manifest)))
    return json.dumps(manifest, indent=1, allow_nan=False) + "\n"


def read_manifest(directory: Path) -> Entry:
    """Return the manifest; raise ValueError if it is absent, modified or in a newer format."""
    file = directory / MANIFEST_FILE
    if file.is_symlink() or not file.is_file():
        raise ValueError(
            f"{directory} is not a saved result: it has no file {MANIFEST_FILE}. Pass the "
            "directory that .save() or --out wrote."
        )
    try:
        manifest: Entry = json.loads(file.read_bytes())
        version, checksum = manifest["format_version"], _compute_manifest_checksum(manifest)
        is_valid = manifest["format"] == "daskeval" and isinstance(version, int) and version > 0
    except ValueError, KeyError, TypeError, RecursionError:
        is_valid = False
    if is_valid and version > FORMAT_VERSION:
        raise ValueError(
            f"{directory} was saved in format version {version}, which is newer than daskeval "
            f"{metadata.version('daskeval')} reads (up to {FORMAT_VERSION}). Upgrade daskeval "
            "to open it."
        )
    if not is_valid or not isinstance(manifest.get("files"), list):
        raise ValueError(f"{file} was not written by daskeval, or is damaged.")
    if manifest.keys() & {_TABLE_CHECKSUMS, _MANIFEST_CHECKSUM} and not (
        manifest.get(_MANIFEST_CHECKSUM) == checksum
        and isinstance(manifest.get(_TABLE_CHECKSUMS), dict)
    ):
        raise ValueError(f"{file} is damaged or was edited: it does not match its checksum.")
    return manifest


def get_table_path(directory: Path, name: object) -> Path:
    if isinstance(name, str) and _TABLE_FILE.fullmatch(name):
        path = directory.resolve() / name
        if path.resolve() == path:  # no component is a symbolic link
            return path
    raise ValueError(f"the table {name!r} is not a file inside the directory")


def verify_table(directory: Path, manifest: Entry, name: Any) -> Path:
    """Return the table's path, or raise ValueError if the file is not the one that was saved."""
    path = get_table_path(directory, name)
    if not path.is_file():
        raise ValueError(f"the table {name!r} is missing")
    checksums = manifest.get(_TABLE_CHECKSUMS)
    if checksums is not None and checksums.get(name) != compute_file_checksum(path):
        raise ValueError(f"the table {name!r} does not match its checksum")
    return path


def compute_file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _compute_manifest_checksum(manifest: Entry) -> str:
    """Independent of white space, so that a checkout which converts line ends still loads."""
    values = {key: value for key, value in manifest.items() if key != _MANIFEST_CHECKSUM}
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()
