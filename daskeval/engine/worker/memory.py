"""Returns freed memory to the operating system, so that Dask does not pause or kill the worker.

Dask measures a process's resident set size (RSS), and allocators retain freed blocks. A paused
worker runs no task, so nothing would ever lower that size.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any

import psutil

# Fractions of a worker's memory limit. Dask spills from 0.7 and pauses at 0.8.
_TRIM_FRACTION, _SPILL_FRACTION, _MIN_GROWTH_FRACTION = 0.5, 0.7, 0.05
_TRIM_INTERVAL_SECONDS = 0.05
_min_rss_since_trim = 0


def trim_memory() -> None:
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def run_with_memory_trim(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` on a worker, trimming before and during the call if the RSS is high."""
    from distributed import get_worker

    global _min_rss_since_trim
    limit, process = get_worker().memory_manager.memory_limit, psutil.Process()
    if not limit:
        return function(*args)
    rss = process.memory_info().rss
    min_rss = _min_rss_since_trim = min(_min_rss_since_trim, rss)
    if rss > max(_TRIM_FRACTION * limit, min_rss + _MIN_GROWTH_FRACTION * limit):
        trim_memory()
        _min_rss_since_trim = process.memory_info().rss
    stop_event = threading.Event()

    def monitor_memory() -> None:
        # Data that Dask spills during a task stays in the RSS until it is trimmed.
        while not stop_event.wait(_TRIM_INTERVAL_SECONDS):
            if process.memory_info().rss > _SPILL_FRACTION * limit:
                trim_memory()

    threading.Thread(target=monitor_memory, name="daskeval-memory", daemon=True).start()
    try:
        return function(*args)
    finally:
        stop_event.set()
