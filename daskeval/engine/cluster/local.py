"""Starts and stops the embedded cluster: on request, or once and shared when no client is given.

Unlike `distributed.LocalCluster`, it runs the scheduler and the nannies in a separate process,
`local_main`. So the caller's script is never imported again, its environment, logging and Dask
configuration are unchanged, its computation does not block the scheduler, and Ctrl-C in its
terminal does not reach the workers.
"""

# A public signature names a type that is imported late, which `inspect` would try to evaluate.
from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import contextvars
import numbers
import os
import threading
from functools import partial
from typing import TYPE_CHECKING

import dask.config
from dask.system import cpu_count
from dask.utils import parse_bytes

from daskeval.engine.child_process import ChildProcess
from daskeval.engine.cluster.monitored_client import (
    POLL_SECONDS,
    get_scheduler_timeout,
    start_thread,
)
from daskeval.engine.process_state import call_after_fork
from daskeval.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

    from daskeval.engine.cluster.clients import EmbeddedClient

_DEFAULT_ENVIRONMENT = {
    "PYTHONHASHSEED": "6640",
    # Setting either threshold stops glibc from adapting both, and under Dask's 64 KiB every numpy
    # temporary is paged in again. These are the limits that glibc itself would adapt to.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}
_SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}

_start_lock = threading.Lock()
_shared_client: EmbeddedClient | None = None
_is_exiting = False


def local_cluster(
    n_workers: int | None = None, memory_limit: str | float | None = "auto"
) -> Client:
    """Start worker processes on this machine, and make their client the default one.

    Everything listens on loopback only. The cluster stops when the client is closed, or when
    this process ends for any reason.

    Parameters
    ----------
    n_workers : int, optional
        Number of single-threaded worker processes. By default, one for each usable core.
    memory_limit : str, float or None, default "auto"
        Memory for each worker, such as ``"2GiB"``. ``"auto"`` divides the machine's memory
        among the workers, and None sets no limit.

    Returns
    -------
    distributed.Client
        Usable in a ``with`` statement.

    Examples
    --------
    >>> import daskeval as de
    >>> with de.local_cluster(n_workers=2) as client:
    ...     len(client.nthreads())
    2
    """
    return start_cluster(n_workers, memory_limit, set_as_default=True)


def get_shared_client() -> Client:
    """Return the shared cluster's client, starting the cluster if necessary. Thread-safe."""
    global _shared_client
    with _start_lock:
        if _shared_client is not None and get_running_client() is None:
            _shared_client.close()
            _shared_client = None
        if _shared_client is None:
            _shared_client = start_cluster(None, "auto", set_as_default=False)
        return _shared_client


def get_running_client() -> Client | None:
    """Return the shared cluster's client if it is running, without waiting for its start."""
    client = _shared_client
    if client is not None and client.status == "running" and client.host_process.is_running:
        return client
    return None


def start_in_background(
    *, shared: bool, n_workers: int | None = None, memory_limit: str | float | None = "auto"
) -> concurrent.futures.Future[Client]:
    """Start the shared cluster, or else a `local_cluster` of the given size, in a thread."""
    start = get_shared_client if shared else partial(local_cluster, n_workers, memory_limit)
    # The client's event loop would keep the caller's context, and so its job, alive.
    return contextvars.Context().run(start_thread, start)


def is_embedded(client: Client) -> bool:
    """Return whether `client` came from `local_cluster` or `get_shared_client`."""
    return isinstance(getattr(client, "host_process", None), HostProcess)


class HostProcess(ChildProcess):
    """The process that runs `local_main`."""

    def __init__(self, worker_count: int, memory_limit: str | float | None) -> None:
        environment = {**_DEFAULT_ENVIRONMENT, **os.environ, **_SINGLE_THREAD_ENVIRONMENT}
        super().__init__("daskeval.engine.cluster.local_main", environment)
        config = {key: value for key, value in dask.config.config.items() if key != "scheduler"}
        self.send_message((worker_count, memory_limit, config))

    def wait_for_address(self) -> str:
        """Return the scheduler's address once every worker has joined."""
        address, timeout = start_thread(self._read_address), get_scheduler_timeout()
        suspended_seconds = 0.0
        while not concurrent.futures.wait([address], POLL_SECONDS).done:
            # A slow start is not an error, so only the time in the stopped state counts.
            suspended_seconds = suspended_seconds + POLL_SECONDS if self._is_suspended() else 0.0
            if suspended_seconds >= timeout:
                raise RunError(
                    f"The embedded Dask scheduler (process {self.pid}) was stopped by a signal "
                    f"while starting, and has not responded for {timeout:g} seconds."
                )
        return address.result()

    def _read_address(self) -> str:
        for line in self._process.stdout:
            if line.startswith(b"tcp://"):  # Start-up hooks of the interpreter may print too.
                return str(line.decode().strip())
        raise RunError(
            "The embedded cluster stopped while it was starting; its error is on standard error. "
            "Pass client= to use another cluster."
        )


def start_cluster(
    n_workers: int | None, memory_limit: str | float | None, set_as_default: bool
) -> EmbeddedClient:
    _validate_memory_limit(memory_limit)
    host = HostProcess(_resolve_worker_count(n_workers), memory_limit)
    try:
        # Imported while the cluster starts, so that the two delays overlap.
        from daskeval.engine.cluster.clients import EmbeddedClient

        return EmbeddedClient(host.wait_for_address(), host, set_as_default=set_as_default)
    except BaseException:
        host.stop()
        if _is_exiting:
            raise SystemExit from None  # Ends a background thread without a traceback.
        raise


def _resolve_worker_count(n_workers: object) -> int:
    if n_workers is None:
        return cpu_count()
    if isinstance(n_workers, bool) or not isinstance(n_workers, numbers.Integral):
        raise TypeError(f"n_workers must be an integer or None; got {n_workers!r}.")
    if int(n_workers) < 1:
        raise ValueError(f"n_workers must be at least 1; got {n_workers}. None uses every core.")
    return int(n_workers)


def _validate_memory_limit(memory_limit: str | float | None) -> None:
    if memory_limit is None or memory_limit == "auto":
        return
    with contextlib.suppress(ValueError, AttributeError, OverflowError):
        if parse_bytes(memory_limit) >= 0:
            return
    raise ValueError(
        f"memory_limit must be a size for each worker; got {memory_limit!r}. "
        'Pass a size such as "2GiB", "auto" or None.'
    )


@atexit.register
def _close_shared_client() -> None:
    global _is_exiting
    _is_exiting = True
    HostProcess.stop_all()


@call_after_fork
def _reset_after_fork() -> None:
    global _shared_client, _start_lock
    _shared_client, _start_lock = None, threading.Lock()
