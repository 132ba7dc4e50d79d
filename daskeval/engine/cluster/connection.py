"""Resolves `client=` to a client whose cluster has workers, or fails fast with the reason."""

import contextlib
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import dask.config
from dask.utils import parse_timedelta

from daskeval.engine.cancellation import is_job_cancelled
from daskeval.engine.cluster.dask_internals import is_autoscaling, is_inherited
from daskeval.engine.cluster.monitored_client import MonitoredClient
from daskeval.errors import LOST_SCHEDULER_MESSAGE, JobCancelledError, RunError

if TYPE_CHECKING:
    from distributed import Client

_REMINDER_INTERVAL_SECONDS = 30
_POLL_SECONDS = 0.1


def _print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def resolve_client(
    client: Any, log_message: Callable[[str], None] = _print_to_stderr
) -> Iterator[Client | None]:
    """Yield a client with workers, or None if none was passed and none is active.

    Only a client that was opened here, for an address, a cluster object or the client of a
    parent process, is closed afterwards. Cancelling the job ends the wait for a first worker.
    """
    if client is None and (client := _get_active_client()) is None:
        yield None
        return
    from distributed import Client

    if getattr(client, "asynchronous", False) is True:
        raise TypeError(
            "client must be synchronous, but this one was created with asynchronous=True. "
            "Pass its scheduler's address instead."
        )
    if isinstance(client, Client) and not (client.status == "running" and is_inherited(client)):
        _wait_for_workers(client, log_message)
        yield client
        return
    new_client = open_client(client)
    try:
        _wait_for_workers(new_client, log_message)
        yield new_client
    finally:
        close_client(new_client)


def close_client(client: Any) -> None:
    with contextlib.suppress(OSError):  # The scheduler may be what ended the run.
        client.close(timeout=_get_timeout("connect-timeout"))


def _get_timeout(config_key: str) -> float:
    return float(parse_timedelta(dask.config.get(f"daskeval.{config_key}", "5s")))


def _get_active_client() -> Any:
    # No client can exist before distributed is imported, and importing it takes a second.
    if "distributed" in sys.modules:
        from distributed import Client

        with contextlib.suppress(ValueError):
            client = Client.current()
            # The in-process cluster of a parent process cannot be reached.
            if not (is_inherited(client) and _get_address(client).startswith("inproc://")):
                return client
    return None


def _get_address(target: Any) -> Any:
    from distributed import Client

    if isinstance(target, Client):
        return getattr(target.scheduler, "address", "")
    return getattr(target, "scheduler_address", target)


def open_client(target: Any, timeout: float | None = None) -> Client:
    """Open a new client for an address, or for the scheduler of a cluster object or a client."""
    from distributed import Client

    from daskeval.engine.cluster.clients import ConnectTimeoutClient

    address = _get_address(target)
    if not isinstance(address, str) or not address.strip():
        raise TypeError(
            "client must be a distributed.Client, a cluster object or a scheduler's address such "
            f"as 'tcp://127.0.0.1:8786', but it is {target!r}."
        )
    if isinstance(target, str):
        _validate_address(target)
    try:
        # By address: a cluster object's event loop does not run in a forked child.
        client = ConnectTimeoutClient(
            address,
            timeout=timeout or _get_timeout("connect-timeout"),
            security=getattr(target, "security", None),
            set_as_default=False,
        )
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise _create_connection_error(address, error) from error
    if not isinstance(target, str):
        client.cluster = target.cluster if isinstance(target, Client) else target
    return client


def _validate_address(address: str) -> None:
    from distributed.comm.addressing import get_address_host_port

    try:
        if not address.startswith("inproc://"):
            get_address_host_port(address)
    except ValueError as error:
        raise ValueError(
            "client must be a scheduler's address such as 'tcp://127.0.0.1:8786', which is not "
            f"that of its dashboard, but it is {address!r}."
        ) from error


def _create_connection_error(address: str, error: BaseException) -> RunError:
    cause = str(error.__cause__ or error).rpartition(">: ")[2] or "timed out"
    return RunError(
        f"The Dask scheduler at {address} cannot be reached ({cause}). Check that it is running, "
        "that the port is the scheduler's and not the dashboard's, and any TLS settings."
    )


def _has_workers(client: Any) -> bool:
    if client.status != "running":
        raise RunError(
            f"The Dask client is {client.status}: it was closed, or it lost its scheduler. "
            "Connect again, and pass the new client."
        )
    try:
        return bool(MonitoredClient(client).nthreads())
    except OSError as error:
        raise _create_connection_error(client.scheduler.address, error) from error


def _wait_for_workers(client: Any, log_message: Callable[[str], None]) -> None:
    if _has_workers(client):
        return
    address, start_time, reminder_count = client.scheduler.address, time.monotonic(), 0
    # An adaptive cluster starts no worker until a task is pending.
    placeholder_task = client.submit(int, key=f"wait-for-workers-{uuid.uuid4().hex}")
    try:
        while not _has_workers(client):
            if is_job_cancelled():
                raise JobCancelledError("The job was cancelled before the cluster had a worker.")
            elapsed = time.monotonic() - start_time
            if not expects_workers(client.cluster) and elapsed > _get_timeout("worker-wait"):
                raise RunError(
                    f"The Dask scheduler at {address} has no workers. Start some with "
                    f"`dask worker {address}`. If the cluster adds workers on demand, pass its "
                    "cluster object, or set DASK_DASKEVAL__ADAPTIVE=True."
                )
            if elapsed >= reminder_count * _REMINDER_INTERVAL_SECONDS:
                log_message(f"Waiting for the first worker of {address} ({elapsed:.0f} s so far).")
                reminder_count += 1
            time.sleep(_POLL_SECONDS)
    finally:
        placeholder_task.release()


def is_adaptive(cluster: Any) -> bool:
    """An autoscaler that runs elsewhere, as on Kubernetes, is known only by `daskeval.adaptive`."""
    return is_autoscaling(cluster) or bool(dask.config.get("daskeval.adaptive", False))


def expects_workers(cluster: Any) -> bool:
    """Return whether `cluster` is adaptive, or has requested workers that are still queued."""
    return is_adaptive(cluster) or bool(getattr(cluster, "plan", None))


def raise_if_scheduler_lost(client: Any, error: BaseException | None) -> None:
    """Raise one clear error in place of the many ways in which Dask reports a lost scheduler."""
    if isinstance(error, Exception) and not isinstance(error, RunError):
        is_dask_error = type(error).__module__.startswith("distributed")
        if (is_dask_error and isinstance(error, OSError)) or client.status != "running":
            raise RunError(LOST_SCHEDULER_MESSAGE) from error


def secede_from_worker() -> None:
    """If called inside a Dask task, free its slot in the worker's thread pool for our tasks."""
    if distributed := sys.modules.get("distributed"):
        # Raised outside a worker, outside a task's own thread, and after an earlier call.
        with contextlib.suppress(ValueError, AttributeError, KeyError):
            distributed.secede()
