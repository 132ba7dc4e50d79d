"""Staging directories, in which an output is written before it replaces the earlier one.

The writer holds a lock on its staging directory, and the operating system releases that lock
however the process ends. So an unlocked staging directory is a leftover of a killed writer.
"""

import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

_LOCK_TIMEOUT_SECONDS = 5.0
_LOCK_POLL_SECONDS = 0.01


def generate_staging_name(kind: str) -> str:
    """Return a unique name, which Parquet readers skip because of its leading dot."""
    return f".daskeval-{kind}-{secrets.token_hex(12)}"


def is_staging_name(name: str, kind: str) -> bool:
    return bool(re.fullmatch(rf"\.daskeval-{kind}-[0-9a-f]{{24}}", name))


@contextmanager
def lock_directory(path: str | Path, timeout: float = _LOCK_TIMEOUT_SECONDS) -> Iterator[bool]:
    """Yield whether the exclusive lock was acquired. Windows and some file systems have none."""
    with ExitStack() as stack:
        is_locked, deadline = False, time.monotonic() + timeout
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                while not is_locked:
                    try:
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        is_locked = True
                    except BlockingIOError:
                        if time.monotonic() >= deadline:
                            break
                        time.sleep(_LOCK_POLL_SECONDS)
                # A forked child shares the descriptor, so closing it would not be enough.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield is_locked


@contextmanager
def create_staging_directory(
    parent: Path, kind: str, remove: Callable[[Path], None] = shutil.rmtree
) -> Iterator[Path]:
    """Yield a new locked directory. `remove` is called on it, and first on leftovers of `kind`."""
    with ExitStack() as stack:
        for directory in reversed([p for p in (parent, *parent.parents) if not p.exists()]):
            stack.callback(remove_if_empty, directory)
        parent.mkdir(parents=True, exist_ok=True)
        staging = parent / generate_staging_name(kind)
        # Under the parent's lock, no other writer sees `staging` before it is locked.
        with lock_directory(parent):
            _remove_leftovers(parent, kind, remove)
            stack.callback(_call_ignoring_os_errors, remove, staging)
            staging.mkdir()
            stack.enter_context(lock_directory(staging))
        yield staging


def remove_if_empty(directory: Path) -> None:
    _call_ignoring_os_errors(Path.rmdir, directory)


@contextmanager
def create_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that must not exist yet, and flush it to the disk at the end."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())  # a full disk may only show here


def _remove_leftovers(parent: Path, kind: str, remove: Callable[[Path], None]) -> None:
    for path in parent.glob(".daskeval-*"):
        if is_staging_name(path.name, kind) and not path.is_symlink():
            with lock_directory(path, timeout=0) as is_abandoned:
                if is_abandoned:
                    _call_ignoring_os_errors(remove, path)


def _call_ignoring_os_errors(function: Callable[[Path], None], path: Path) -> None:
    with suppress(OSError):
        function(path)
