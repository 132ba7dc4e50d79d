"""Updates the progress bar and the dashboard during a run."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Hashable
from typing import Any

from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.plan import Plan, Series
from daskeval.engine.monitoring.dashboard.publisher import DashboardPublisher
from daskeval.engine.monitoring.progress import ProgressBar
from daskeval.engine.scheduling.replicate_log import ReplicateLog
from daskeval.engine.scheduling.scheduler import BatchScheduler

_MIN_PUBLISH_INTERVAL_SECONDS = 0.5
# Reducing partial results for the dashboard takes at most this fraction of the client's time.
_MAX_PUBLISH_TIME_FRACTION = 0.05

logger = logging.getLogger(__name__)


class RunMonitor:
    def __init__(
        self, title: str, progress: ProgressBar, log: ReplicateLog, scheduler: BatchScheduler
    ) -> None:
        self._title, self._progress, self._log, self._scheduler = title, progress, log, scheduler
        self._publisher: DashboardPublisher | None = None
        self._next_publish_time = 0.0
        # By check: the number of finished replicates, and the series that was built from them.
        self._series_cache: dict[str, tuple[int, list[Series]]] = {}
        self.dashboard_link: str | None = None

    def update_displays(self) -> None:
        if (cluster := self._scheduler.resources.cluster) and not self._publisher:
            client = cluster.client.unwrapped
            self._publisher = DashboardPublisher(client, uuid.uuid4().hex, self._title)
            self._next_publish_time = time.perf_counter() + _MIN_PUBLISH_INTERVAL_SECONDS
        if self._publisher and not self.dashboard_link and (url := self._publisher.url):
            self._progress.log_message(f"Dashboard: {url}")
            self.dashboard_link = url
        if self._progress.enabled:
            seconds = self._scheduler.estimate_remaining_seconds()
            self._progress.update_counts(len(self._log.values), self._log.total_count, seconds)
        if self._publisher and (now := time.perf_counter()) >= self._next_publish_time:
            self._publish_state({})
            interval = (time.perf_counter() - now) / _MAX_PUBLISH_TIME_FRACTION
            self._next_publish_time = now + max(_MIN_PUBLISH_INTERVAL_SECONDS, interval)

    def _publish_state(self, results: dict[str, Any]) -> None:
        try:
            if self._publisher and self._publisher.is_available:
                self._publisher.set_check_states(
                    [self._build_check_state(p, results.get(p.check)) for p in self._log.plans]
                )
        except Exception:
            logger.debug("The partial results could not be published.", exc_info=True)

    def _build_check_state(self, plan: Plan, result: Any) -> dict[str, Any]:
        """Return counts and distributions, never a row of data. `result` is None until reduced."""
        finished_values = self._log.values
        values = [
            finished_values[r.node.key] for r in plan.replicates if r.node.key in finished_values
        ]
        unfinished_counts: Counter[Hashable] = Counter(
            (r.task_name, r.model) for r in plan.replicates if r.node.key not in finished_values
        )
        failed_count = sum(isinstance(value, Failure) for value in values)
        cached_count, series = self._series_cache.get(plan.check, (0, []))
        if plan.get_series and cached_count < len(values):
            result = self._log.reduce_plans([plan])[plan.check] if result is None else result
            series = [] if isinstance(result, BaseException) else plan.get_series(result)
            self._series_cache[plan.check] = len(values), series
        return {
            "name": plan.check,
            "done": len(values) - failed_count,
            "failed": failed_count,
            "total": len(plan.replicates),
            "seconds_left": self._scheduler.estimate_seconds(unfinished_counts),
            "series": series,
        }

    def close(self, status: str, results: dict[str, Any]) -> None:
        self._progress.update_counts(len(self._log.values), self._log.total_count, None, force=True)
        if self._publisher:
            self._publish_state(results)
            self._publisher.close(status)
