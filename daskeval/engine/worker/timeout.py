"""Runs items in a child process, which can be killed after a timeout where a thread cannot.

This module runs on the worker, and `timeout_main` in the child. A child takes seconds to start,
so an idle one is kept briefly for the next task. `child_process` says why it is not loky's.
"""

import contextlib
import io
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from daskeval.engine.child_process import ChildProcess
from daskeval.engine.process_state import call_after_fork
from daskeval.engine.serialization.transfer import deserialize, serialize
from daskeval.errors import RunError

_IDLE_TIMEOUT_SECONDS = 5.0
_START_TIMEOUT_SECONDS = 300.0
_POLL_SECONDS = 0.1
_idle_children: dict[_TimeoutProcess, threading.Timer] = {}
_idle_lock = threading.Lock()


def run_with_timeout(
    function: Callable[..., Iterator[Any]], args: tuple[Any, ...], item_count: int, timeout: float
) -> Iterator[Any]:
    """Yield the `item_count` items of ``function(*args, 0)``, computed in a child process.

    An item that takes over `timeout` seconds is replaced by a TimeoutError, and one that ends the
    child by a ChildProcessError. A new child then continues with ``function(*args, next_index)``.
    Starting a child and loading the arguments do not count towards the timeout.
    """
    payload = serialize((function, args)).data
    next_index = 0
    while next_index < item_count:
        child, is_acquired = _acquire_child(), True
        try:
            child.submit_items(payload, next_index, item_count, timeout)
            while is_acquired:
                item, is_lost = child.receive_item(timeout)
                next_index += 1
                # Released before the yield, since the caller may stop there.
                if is_lost or next_index == item_count:
                    (_TimeoutProcess.kill if is_lost else _release_child)(child)
                    is_acquired = False
                yield item
        finally:
            if is_acquired:
                child.kill()


class _TimeoutProcess(ChildProcess):
    def __init__(self) -> None:
        super().__init__("daskeval.engine.worker.timeout_main", os.environ)
        # Each message's arrival time, kind and payload.
        self._messages: queue.SimpleQueue[tuple[float, str, bytes]] = queue.SimpleQueue()
        self._item_start_time = time.monotonic()
        threading.Thread(target=self._read_messages, name="daskeval-child", daemon=True).start()

    def submit_items(self, payload: bytes, start: int, stop: int, timeout: float) -> None:
        self._item_start_time = time.monotonic()
        self.send_message((payload, start, stop, timeout))
        error, is_lost = self.receive_item(_START_TIMEOUT_SECONDS)
        if is_lost:
            raise RunError(f"The child process for timeout= could not load the task: {error}")

    def receive_item(self, timeout: float) -> tuple[Any, bool]:
        """Return the next item and False, or the error that replaces a lost item and True."""
        while True:
            try:
                message = self._messages.get(timeout=min(timeout, _POLL_SECONDS))
            except queue.Empty:
                if time.monotonic() - self._item_start_time > timeout:
                    return create_timeout_error(timeout), True
                if limit := self._get_exceeded_memory_limit():
                    reason = f"The child process exceeded memory_limit={limit}."
                    return ChildProcessError(reason), True
                continue
            self._item_start_time, kind, payload = message
            if kind == "exit":
                return ChildProcessError(f"The child process {self._describe_exit()}."), True
            if kind == "error":
                raise deserialize(payload)
            return deserialize(payload), False

    def _read_messages(self) -> None:
        stream = io.BufferedReader(self._process.stdout)
        with stream, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                kind, payload = pickle.load(stream)
                self._messages.put((time.monotonic(), kind, payload))
        self._messages.put((time.monotonic(), "exit", b""))

    def _describe_exit(self) -> str:
        if (exit_code := int(self._process.wait())) < 0:
            return f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        return f"exited with status {exit_code}"

    def _get_exceeded_memory_limit(self) -> int | None:
        """A nanny monitors only its worker's memory, not that of the worker's children."""
        with contextlib.suppress(KeyError, ValueError, psutil.Error):
            limit = sys.modules["distributed"].get_worker().memory_manager.memory_limit
            if limit and self._process.memory_info().rss > limit:
                return int(limit)
        return None


def create_timeout_error(timeout: float) -> TimeoutError:
    return TimeoutError(f"The task took more than timeout={timeout:g} seconds.")


def _acquire_child() -> _TimeoutProcess:
    with _idle_lock:
        while _idle_children:
            child, timer = _idle_children.popitem()
            timer.cancel()
            if child.is_running:
                return child
            child.kill()
    return _TimeoutProcess()


def _release_child(child: _TimeoutProcess) -> None:
    timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _kill_idle_child, [child])
    timer.daemon = True
    with _idle_lock:
        _idle_children[child] = timer
        timer.start()


def _kill_idle_child(child: _TimeoutProcess) -> None:
    with _idle_lock:
        if _idle_children.pop(child, None):
            child.kill()


@call_after_fork
def _reset_after_fork() -> None:
    global _idle_children, _idle_lock
    _idle_children, _idle_lock = {}, threading.Lock()
