"""The engine's uses of private Dask APIs, each with a test in `test_dask_internals.py`.

The others are in the dashboard and in `data/`, a lower layer. Importing this module does not
import `distributed`, which takes a second.
"""

import asyncio
import os
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

_CLOCK_SEQUENCE_COUNT = 2**14


class ConnectTimeoutMixin:
    """Makes a `Client` time out on a port that accepts and never answers; Dask would hang."""

    _timeout: float
    rpc: Any

    def extend_request_timeout(self, seconds: float) -> None:
        """`timeout=` suits the first connection. Later ones may wait for a busy scheduler."""
        self.rpc.timeout = max(self._timeout, seconds)

    @property
    def can_close(self) -> bool:
        """False if `Client.__init__` failed early, after which `Client.close` raises."""
        return hasattr(self, "_loop_runner")

    async def _ensure_connected(self, timeout: Any = None) -> None:
        connection_attempt = super()._ensure_connected(timeout)  # type: ignore[misc]
        # Slightly longer, so that Dask's own error, which has the cause, is raised first.
        await asyncio.wait_for(connection_attempt, 1.2 * self._timeout + 0.2)


def set_current_client(client: Any) -> AbstractContextManager[Any]:
    """Set `Client.current()` in this context, without changing the process-wide configuration."""
    from distributed.client import _current_client

    return _current_client.set(client)


def is_inherited(client: Any) -> bool:
    """Return whether a parent process created `client`, perhaps before daskeval was imported."""
    # A client's ID ends with uuid1(clock_seq=os.getpid()).
    return uuid.UUID(client.id[-36:]).clock_seq != os.getpid() % _CLOCK_SEQUENCE_COUNT


def restart_offload_executor() -> None:
    """Replace the thread pool that serializes Dask's large messages, if a fork has stopped it."""
    from distributed import utils

    if not all(thread.is_alive() for thread in utils._offload_executor._threads):
        utils._offload_executor = ThreadPoolExecutor(1, thread_name_prefix="Dask-Offload")


def skip_forkserver_preload() -> None:
    """Keep Dask from importing pandas to prepare a fork server that is already running."""
    from distributed import utils

    utils._forkserver_preload_set = True


def is_autoscaling(cluster: Any) -> bool:
    """Return whether `cluster.adapt` was called, and has not been stopped since."""
    return bool(getattr(getattr(cluster, "_adaptive", None), "periodic_callback", None))


def clear_message_logs(streams: Iterable[Any]) -> None:
    """Free a job's data: each stream keeps its last 1,000 messages of under 1 MB, unread."""
    for stream in streams:
        getattr(stream, "recent_message_log", []).clear()


def are_co_aligned(left: Any, right: Any) -> bool:
    """Return whether two Dask frames or series derive, row for row, from the same source."""
    from dask.dataframe.dask_expr import _expr

    return bool(_expr.are_co_aligned(left.expr, right.expr))
