"""The context of a model's calls: thread limits, scikit-learn's configuration, warning capture."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import joblib
import sklearn
from threadpoolctl import ThreadpoolController

from daskeval.engine.graph.failure import summarize_error
from daskeval.engine.process_state import SharedContext
from daskeval.redaction import redact_text

_ANY_MODULE = re.compile(".+(?#daskeval)")
_ALWAYS_FILTER = ("always", None, Warning, _ANY_MODULE, 0)
_current_notes: ContextVar[set[str] | None] = ContextVar("notes", default=None)


def record_note(note: str) -> None:
    """Add a note to the result of the check that the current task belongs to."""
    if (notes := _current_notes.get()) is not None:
        notes.add(redact_text(note))


class _WarningRecorder:
    """A `warnings.showwarning` that records notes, and forwards other threads' warnings."""

    def __init__(self, previous: Callable[..., None]) -> None:
        # A `catch_warnings` of another thread may have reinstated an earlier recorder.
        self.previous: Callable[..., None] = (
            previous.previous if isinstance(previous, _WarningRecorder) else previous
        )

    def __call__(self, message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if _current_notes.get() is None:
            self.previous(message, category, *args, **kwargs)
        else:
            record_note(f"A warning was raised: {summarize_error(category.__name__, message)}.")


@contextmanager
def _capture_warnings() -> Iterator[None]:
    filters = warnings.filters
    # Appended last, so that the caller's own filters take precedence.
    warnings.filterwarnings("always", module=_ANY_MODULE.pattern, append=True)
    recorder = warnings.showwarning = _WarningRecorder(warnings.showwarning)
    try:
        yield
    finally:
        # scikit-learn's `catch_warnings` in two threads can leave a temporary list in place.
        if _WARNING_CAPTURE.overlapped and _ALWAYS_FILTER in warnings.filters:
            warnings.filters = filters
        if warnings.showwarning is recorder:
            warnings.showwarning = recorder.previous
        filter_lists: list[Any] = [filters, warnings.filters]
        for filter_list in filter_lists:
            with suppress(ValueError):
                filter_list.remove(_ALWAYS_FILTER)


@lru_cache(maxsize=1)
def _get_threadpool_controller(cache_key: int) -> ThreadpoolController:
    return ThreadpoolController()


def _limit_threads(api: str) -> Any:
    # Finding the libraries takes milliseconds, so it is redone only after many new imports.
    controller = _get_threadpool_controller(len(sys.modules) // 25)
    return controller.select(user_api=api).limit(limits=1)


_WARNING_CAPTURE = SharedContext(_capture_warnings)
_BLAS_THREAD_LIMIT = SharedContext(lambda: _limit_threads("blas"))


@contextmanager
def task_context(
    sklearn_config: dict[str, Any], on_worker: bool, shares_cores_with_workers: bool = False
) -> Iterator[set[str]]:
    """Yield the set that collects notes. BLAS always gets one thread: its sums vary with more."""
    notes: set[str] = set()
    with ExitStack() as stack:
        stack.callback(_current_notes.reset, _current_notes.set(notes))
        stack.enter_context(_WARNING_CAPTURE)
        stack.enter_context(_BLAS_THREAD_LIMIT)
        stack.enter_context(sklearn.config_context(**sklearn_config))
        if on_worker or shares_cores_with_workers:  # OpenMP's threads spin when they lack a core.
            stack.enter_context(_limit_threads("openmp"))
        if on_worker:
            stack.enter_context(joblib.parallel_config(backend="sequential"))
        yield notes
