"""Time a call, and sample the memory of the processes that run it."""

import gc
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

MIB = 2**20
_POLL_INTERVAL_SECONDS = 0.02


@dataclass(frozen=True)
class Measurement:
    """`peak_mib` is the processes' summed RSS, and `increase_mib` its growth in the call."""

    value: Any
    seconds: float
    peak_mib: float
    increase_mib: float


def get_descendants():
    return set(psutil.Process().children(recursive=True))


def _sum_rss_mib(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / MIB


def measure_call(call, other_processes=()):
    """The memory of `other_processes` is added to that of this process."""
    processes, stopped = [psutil.Process(), *other_processes], threading.Event()
    gc.collect()
    samples = [_sum_rss_mib(processes)]

    def sample_memory():
        while not stopped.wait(_POLL_INTERVAL_SECONDS):
            samples.append(_sum_rss_mib(processes))

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        start = time.perf_counter()
        value = call()
        seconds = time.perf_counter() - start
    finally:
        stopped.set()
        sampler.join()
    peak = max(*samples, _sum_rss_mib(processes))
    return Measurement(value, seconds, peak, peak - samples[0])


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))
