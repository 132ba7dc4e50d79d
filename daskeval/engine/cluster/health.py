"""Detects, from the client, a lost scheduler, a cluster without workers, and paused workers."""

import time
from collections.abc import Callable
from typing import Any

from daskeval.engine.cluster.connection import expects_workers
from daskeval.engine.worker.memory import trim_memory
from daskeval.errors import LOST_SCHEDULER_MESSAGE, RESUME_HINT, RunError

_POLL_INTERVAL_SECONDS = 1.0
_MAX_SECONDS_WITHOUT_WORKERS = 120
_PAUSE_CHECK_DELAY_SECONDS, _MAX_STALLED_SECONDS = 2.0, 60.0


class HealthMonitor:
    """Raises `RunError` when the cluster can no longer make progress."""

    def __init__(self, client: Any, log_message: Callable[[str], None]) -> None:
        self._client, self._log_message = client, log_message
        self._last_poll_time = self._last_worker_time = time.perf_counter()
        self.record_progress()

    def record_progress(self) -> None:
        self._last_progress_time = time.perf_counter()

    def check_cluster(self, threads_by_worker: dict[str, int]) -> dict[str, int]:
        """Return the current thread counts, or `threads_by_worker` if no poll is due."""
        if self._client.status != "running":
            raise RunError(LOST_SCHEDULER_MESSAGE)
        if (now := time.perf_counter()) - self._last_poll_time < _POLL_INTERVAL_SECONDS:
            return threads_by_worker
        had_workers = bool(threads_by_worker)
        threads_by_worker, self._last_poll_time = dict(self._client.nthreads()), now
        self._check_paused_workers()
        if had_workers and not threads_by_worker:
            self._log_message("The cluster has no workers left. Waiting for new workers.")
        if threads_by_worker or expects_workers(self._client.cluster):
            self._last_worker_time = now
        elif now - self._last_worker_time > _MAX_SECONDS_WITHOUT_WORKERS:
            raise RunError(
                f"The cluster has had no workers for {_MAX_SECONDS_WITHOUT_WORKERS} seconds. "
                f"Start workers and rerun; {RESUME_HINT}"
            )
        return threads_by_worker

    def _check_paused_workers(self) -> None:
        """A paused worker runs no task, so only the client can make it trim its memory."""
        stalled_seconds = time.perf_counter() - self._last_progress_time
        if stalled_seconds < _PAUSE_CHECK_DELAY_SECONDS:
            return
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        busy_workers = {
            address
            for address, worker in workers.items()
            if worker["metrics"].get("task_counts", {}).get("executing")
        }
        paused_workers = [
            a for a, w in workers.items() if w["status"] == "paused" and a not in busy_workers
        ]
        if paused_workers:
            self._client.run(trim_memory, workers=paused_workers, on_error="ignore")
        if busy_workers or not paused_workers:
            self.record_progress()
        elif stalled_seconds > _MAX_STALLED_SECONDS:
            raise RunError(
                f"No task has run for {stalled_seconds:.0f} seconds, because the worker at "
                f"{paused_workers[0]} is paused for lack of memory. Restart it, or raise its "
                f"memory_limit, and rerun; {RESUME_HINT}"
            )
