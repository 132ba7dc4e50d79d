"""Blocking calls to a Dask scheduler that raise when it stops responding."""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any
from weakref import WeakSet

import dask.config
from dask.utils import parse_timedelta

from daskeval.engine.cancellation import is_job_cancelled
from daskeval.engine.cluster.dask_internals import set_current_client
from daskeval.engine.process_state import SharedContext
from daskeval.errors import LOST_SCHEDULER_MESSAGE, RESUME_HINT, JobCancelledError, RunError

POLL_SECONDS = 0.25
# How long a cancelled job waits for an unresponsive scheduler.
_CANCEL_TIMEOUT_SECONDS = 3.0
_BLOCKING_METHODS = {"gather", "nthreads", "retry", "run", "scheduler_info"}


def get_scheduler_timeout() -> float:
    value = dask.config.get("daskeval.scheduler-timeout", "45s")
    try:
        if (seconds := float(parse_timedelta(value))) > 0:
            return seconds
    except KeyError, TypeError, ValueError, IndexError:
        pass
    raise ValueError(
        f"daskeval.scheduler-timeout must be a positive duration such as '45s'; got {value!r}."
    )


def start_thread[T](function: Callable[[], T]) -> concurrent.futures.Future[T]:
    """Call `function` in a daemon thread, which the caller may abandon."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[call], name="daskeval-call", daemon=True).start()
    return future


class MonitoredClient:
    """One run's proxy for a client, whose own methods would wait indefinitely.

    The timeout applies to pings, so a call may take any time while the scheduler responds.
    """

    def __init__(self, client: Any) -> None:
        self.unwrapped = client
        self._timeout = get_scheduler_timeout()
        self._unresponsive_seconds, self._ping_pending = 0.0, False
        # A future that the run has dropped can survive in a traceback or an abandoned thread.
        self._futures: WeakSet[Any] = WeakSet()

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.unwrapped, name)
        return partial(self.call, attribute) if name in _BLOCKING_METHODS else attribute

    def call[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Return the result of a function that waits for the scheduler."""
        future = start_thread(partial(function, *args, **kwargs))
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            self._check_scheduler()
        return future.result()

    def compute(self, tasks: list[Any], **options: Any) -> list[Any]:
        futures = list(self.unwrapped.compute(tasks, **options))
        self._futures.update(futures)
        return futures

    def release_futures(self) -> None:
        for future in list(self._futures):
            future.release()

    def as_current(self) -> AbstractContextManager[None]:
        return use_client(self.unwrapped)

    def _check_scheduler(self) -> None:
        client = self.unwrapped
        if client.status != "running":
            raise RunError(LOST_SCHEDULER_MESSAGE)
        if is_job_cancelled() and self._unresponsive_seconds >= _CANCEL_TIMEOUT_SECONDS:
            raise JobCancelledError("The job was cancelled while the scheduler was unresponsive.")
        self._timeout = get_scheduler_timeout()
        if self._unresponsive_seconds >= self._timeout:
            raise RunError(
                f"The Dask scheduler at {client.scheduler.address} has not responded for "
                f"{self._timeout:g} seconds. Restart it and rerun; {RESUME_HINT} If it is only "
                "overloaded, raise Dask's setting daskeval.scheduler-timeout."
            )
        client.loop.add_callback(self._ping_scheduler)

    async def _ping_scheduler(self) -> None:
        if self._ping_pending or self.unwrapped.status != "running":
            return
        self._ping_pending = True
        request = asyncio.ensure_future(self.unwrapped.scheduler.identity(n_workers=0))
        try:
            # Polls are counted, not clock time, which also passes while this process is suspended.
            while self._unresponsive_seconds < self._timeout:
                await asyncio.wait([request], timeout=POLL_SECONDS)
                if request.done() and not request.cancelled() and not request.exception():
                    self._unresponsive_seconds = 0.0
                else:
                    self._unresponsive_seconds += POLL_SECONDS
                if request.done():
                    return
        finally:
            request.cancel()
            self._ping_pending = False


def _unset_local_scheduler() -> AbstractContextManager[Any]:
    """Dask prefers a configured scheduler, such as "threads", to the current client."""
    if dask.config.get("scheduler", None) in (None, "dask.distributed", "distributed"):
        return nullcontext()
    return dask.config.set(scheduler=None)


_NO_LOCAL_SCHEDULER = SharedContext(_unset_local_scheduler)


@contextmanager
def use_client(client: Any) -> Iterator[None]:
    """Like `Client.as_current`, which also sets `scheduler` in the process-wide configuration."""
    with set_current_client(client), _NO_LOCAL_SCHEDULER:
        yield
