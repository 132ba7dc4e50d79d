"""Process-wide state that several threads set and restore, in any order."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any


class SharedContext:
    """A context that the first thread enters and the last thread exits.

    A plain context manager restores the previous value, which another thread may have set.
    """

    def __init__(self, create_context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._create_context, self._exit_stack = create_context, ExitStack()
        self._thread_count = 0
        # Whether two threads were inside at once since the context was entered.
        self.overlapped = False
        self._reset_lock()
        call_after_fork(self._reset_lock)

    def _reset_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            self.overlapped = self._thread_count > 0
            if not self._thread_count:
                self._exit_stack.enter_context(self._create_context())
            self._thread_count += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._thread_count -= 1
            if not self._thread_count:
                self._exit_stack.close()


def call_after_fork(function: Callable[[], None]) -> Callable[[], None]:
    """Register `function` to run in forked children, which inherit locks but not threads."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function
