"""The scheduler plugin that stores the latest state of a bounded number of jobs."""

import time

from distributed import Scheduler, SchedulerPlugin

from daskeval.engine.cluster.dask_internals import clear_message_logs
from daskeval.engine.monitoring.dashboard import JobsByKey, JobState

MAX_RUNNING_JOBS = 100
MAX_FINISHED_JOBS = 20


class JobsPlugin(SchedulerPlugin):
    name = "daskeval-jobs"
    idempotent = True

    def __init__(self) -> None:
        # By client and job, so that no user's job replaces another's.
        self.running_jobs: JobsByKey = {}
        self.finished_jobs: JobsByKey = {}

    def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
        self._scheduler = scheduler
        path = None
        # There is no Bokeh application under --no-dashboard, or without Bokeh.
        if any(hasattr(app, "app_paths") for app in scheduler.http_application.applications):
            from daskeval.engine.monitoring.dashboard.page import add_page

            path = add_page(scheduler, self.get_jobs)
        scheduler.handlers.update(daskeval_page=lambda: path, daskeval_update=self.update_job)

    def get_jobs(self) -> JobsByKey:
        """Return running jobs and then finished ones, the newest first."""
        return dict([*reversed(self.running_jobs.items()), *reversed(self.finished_jobs.items())])

    def update_job(self, job: JobState) -> None:
        key = job["client"], job["id"]
        if job["client"] not in self._scheduler.clients:
            return
        job["started"] = time.time() - job["seconds"]
        if job["status"] == "running":
            _insert_job(self.running_jobs, key, job, MAX_RUNNING_JOBS)
        else:
            self.running_jobs.pop(key, None)
            _insert_job(self.finished_jobs, key, job, MAX_FINISHED_JOBS)
            clear_message_logs(self._scheduler.stream_comms.values())

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for key in [key for key in self.running_jobs if key[0] == client]:
            job = {**self.running_jobs.pop(key), "status": "client left"}
            _insert_job(self.finished_jobs, key, job, MAX_FINISHED_JOBS)


def _insert_job(jobs: JobsByKey, key: tuple[str, str], job: JobState, max_count: int) -> None:
    jobs[key] = job
    if len(jobs) > max_count:
        del jobs[next(iter(jobs))]
