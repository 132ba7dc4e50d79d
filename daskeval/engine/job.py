"""A check that runs in the background."""

import contextvars
import copy
import html
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import sklearn

from daskeval.engine.cancellation import cancel_event
from daskeval.engine.cluster.connection import secede_from_worker
from daskeval.engine.monitoring.progress import ProgressBar

current_job: contextvars.ContextVar[Job[Any] | None] = contextvars.ContextVar("job", default=None)


class Job[T]:
    """A background run from `submit`. `dashboard_link` is set once it runs on a cluster."""

    def __init__(self, title: str, function: Callable[[], T], progress: bool | None) -> None:
        self.title, self.progress = title, ProgressBar(title, progress)
        self.progress.reserve_notebook_output()
        self.dashboard_link: str | None = None
        self._planned_event, self._done_event = threading.Event(), threading.Event()
        self._cancel_event = threading.Event()
        self._get_partial: Callable[[], T] | None = None
        self._outcome: T | BaseException | None = None
        context = contextvars.copy_context()
        args = (self._run_function, function, sklearn.get_config())
        threading.Thread(target=context.run, args=args, name="daskeval-job", daemon=True).start()

    def _run_function(self, function: Callable[[], T], config: dict[str, Any]) -> None:
        current_job.set(self)
        cancel_event.set(self._cancel_event)
        try:
            with sklearn.config_context(**config):
                self._outcome = function()
        except BaseException as error:
            self._outcome = error
            self.progress.log_message(f"{self.title} failed: {error}")
        else:
            self._get_partial = None
        self._done_event.set()
        self._planned_event.set()

    def follow(self, get_partial: Callable[[], T]) -> None:
        """Called by the engine after planning, with the function that `partial` calls."""
        self._get_partial = get_partial
        self._planned_event.set()

    def done(self) -> bool:
        """Whether the job has finished, failed or been cancelled."""
        return self._done_event.is_set()

    def cancelled(self) -> bool:
        """Whether `cancel` was called before the job finished."""
        return self._cancel_event.is_set()

    def partial(self) -> T:
        """The result of the finished replicates; its ``.partial`` is true until all finish."""
        self._planned_event.wait()
        get_partial = self._get_partial
        return self.result() if get_partial is None else get_partial()

    def result(self, timeout: float | None = None) -> T:
        """Wait for the result; that of a cancelled job is partial. Ctrl-C cancels the job."""
        try:
            if not self._done_event.wait(timeout):
                raise TimeoutError(f"{self.title} is still running after {timeout:g} seconds.")
        except KeyboardInterrupt:
            self.cancel()
            raise
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome  # type: ignore[return-value]

    def cancel(self) -> None:
        """Cancel the pending tasks, and keep the replicates that have finished."""
        if not self.done():
            self._cancel_event.set()
            self._done_event.wait()

    def __repr__(self) -> str:
        has_failed = isinstance(self._outcome, BaseException)
        status = "cancelled" if self.cancelled() else "failed" if has_failed else "done"
        return f"<Job {self.title}: {status if self.done() else 'running'}>"

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"


def submit[T](function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Job[T]:
    """Start a check, or `evaluate`, without waiting for it.

    The job uses a copy of the data and models, so later mutations do not affect it.
    A model that `copy.deepcopy` cannot copy is shared with the caller.

    Parameters
    ----------
    function : callable
        One of daskeval's checks, or `evaluate`.
    *args, **kwargs
        Its arguments.

    Returns
    -------
    Job
        With ``.done()``, ``.partial()``, ``.result()`` and ``.cancel()``.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> job = de.submit(de.y_randomization, GaussianNB(), X, y, n_permutations=19)
    >>> job.result().summary["p_value"].tolist()
    [0.05]
    """
    if not callable(function):
        raise TypeError(f"function must be a callable such as daskeval.evaluate; got {function!r}.")
    secede_from_worker()
    args, kwargs = _copy_argument(args), _copy_argument(kwargs)
    title = getattr(function, "__name__", "job")
    return Job(title, lambda: function(*args, **kwargs), kwargs.get("progress"))


def _copy_argument(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_copy_argument, value))
    if type(value) is dict:
        return {name: _copy_argument(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if isinstance(value, pd.DataFrame | pd.Series) or sp.issparse(value):
        return value.copy()
    if hasattr(value, "fit"):
        with suppress(Exception):  # A model that holds a lock or a connection cannot be copied.
            return copy.deepcopy(value)
    return value
