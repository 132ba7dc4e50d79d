"""A Python child process that exits with its parent, however the parent ends.

The parent holds the only write end of the child's standard input, so the child reads end-of-file
even after a SIGKILL. The child is a new interpreter, and `multiprocessing` or loky cannot start
it: they refuse children to Dask's daemonic workers, or import the caller's script again, and a
fork would inherit the locks of other threads.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, ClassVar

import cloudpickle
import psutil

from daskeval.engine.process_state import call_after_fork

_STOP_TIMEOUT_SECONDS = 10


class ChildProcess:
    """The parent's handle of ``python -m module``, in a session that Ctrl-C does not reach."""

    _owned: ClassVar[set[ChildProcess]] = set()

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        # With -P and this path, the child imports exactly what this process would.
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = psutil.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,  # A forked child closes the pipe, and must have nothing to flush.
            env={**environment, "PYTHONPATH": import_path},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.pid: int = self._process.pid
        self._owned.add(self)

    @property
    def is_owned(self) -> bool:
        """False after `kill`, and in a fork of the parent."""
        return self in self._owned

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send_message(self, message: Any) -> None:
        """Pickle `message` to the child. If it has died, the reader of its output finds out."""
        descriptor = self._process.stdin.fileno()
        with contextlib.suppress(BrokenPipeError), open(descriptor, "wb", closefd=False) as stream:
            cloudpickle.dump(message, stream)

    def stop(self) -> None:
        """Close the child's input, and kill it unless it exits within the timeout."""
        if not self.is_owned:
            return
        self._process.stdin.close()
        with contextlib.suppress(psutil.Error):
            if self._is_suspended():  # It must run to stop its children and delete its files.
                self._process.resume()
            self._process.wait(_STOP_TIMEOUT_SECONDS)
        self.kill()
        self._process.stdout.close()

    def kill(self) -> None:
        """Kill the child and its descendants, and wait until the child has exited."""
        with contextlib.suppress(psutil.Error):
            children = self._process.children()
            self._process.kill()  # First, or a process pool would replace its killed workers.
            kill_process_trees(children)
        self._process.wait()
        self._process.stdin.close()
        self._owned.discard(self)

    def _is_suspended(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return bool(self.is_running and self._process.status() == psutil.STATUS_STOPPED)
        return False

    @classmethod
    def stop_all(cls) -> None:
        """Stop every child of this class."""
        for child in list(cls._owned):
            if isinstance(child, cls):
                child.stop()

    @classmethod
    def _disown_all(cls) -> None:
        """A forked process must neither stop its parent's children nor keep them alive."""
        while cls._owned:
            cls._owned.pop()._process.stdin.close()


call_after_fork(ChildProcess._disown_all)


def kill_process_trees(roots: list[psutil.Process], reap_timeout: float = 0.0) -> None:
    """Kill from the leaves up. With `reap_timeout`, each process is reaped by its own parent."""
    for root in roots:
        with contextlib.suppress(psutil.Error):
            kill_process_trees(root.children(), reap_timeout)
            root.kill()
    psutil.wait_procs(roots, timeout=reap_timeout)


def open_parent_pipes() -> tuple[BinaryIO, BinaryIO]:
    """In the child: return its input and output, out of reach of a model's `input` and `print`."""
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, responses


def listen_to_parent(
    requests: BinaryIO, on_message: Callable[[Any], None], on_close: Callable[[], None]
) -> None:
    """In the child: read messages in a thread until the parent closes the pipe or dies."""

    def read_messages() -> None:
        try:
            with contextlib.suppress(EOFError):
                while True:
                    on_message(pickle.load(requests))
        finally:
            on_close()

    threading.Thread(target=read_messages, daemon=True).start()
