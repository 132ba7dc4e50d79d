"""Lets any layer of the engine test whether the job that it runs in was cancelled."""

import threading
from contextvars import ContextVar

cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


def is_job_cancelled() -> bool:
    """Return False outside a job."""
    return (event := cancel_event.get()) is not None and event.is_set()
