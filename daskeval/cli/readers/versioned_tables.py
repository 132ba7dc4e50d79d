"""Rejects table formats whose directories keep the Parquet files of overwritten rows."""

import posixpath
import re
from collections.abc import Iterable
from typing import Any

# For each format: the subdirectory that identifies it, and a pattern for one of its entries.
_MARKERS = {
    "Delta Lake": ("_delta_log", ""),
    "Apache Hudi": (".hoodie", ""),
    "Apache Iceberg": ("metadata", r"\.metadata\.json(\.gz)?$"),
    "Apache Paimon": ("snapshot", r"/snapshot-\d+$"),
}


def reject_versioned_tables(filesystem: Any, paths: Iterable[str], source: str) -> None:
    """Raise a ValueError if any ancestor directory of `paths` is the root of such a table."""
    for directory in _list_ancestors(paths):
        for format_name, (subdirectory, pattern) in _MARKERS.items():
            marker = posixpath.join(directory, subdirectory)
            if filesystem.isdir(marker) and (
                not pattern or any(re.search(pattern, p) for p in filesystem.ls(marker, False))
            ):
                raise ValueError(
                    f"{source} has files of the {format_name} table {directory}. That format is "
                    "not supported: its data files include overwritten and deleted rows. Export "
                    "the current version to plain Parquet in another directory."
                )


def _list_ancestors(paths: Iterable[str]) -> list[str]:
    ancestors: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path)) and path not in ancestors:
            ancestors.add(path)
    return sorted(ancestors)
