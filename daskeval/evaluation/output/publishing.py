"""Runs plans, and publishes their `predictions_to` files once those are complete."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from daskeval.engine.cluster.local import is_embedded
from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.graph.plan import Plan, Replicate
from daskeval.engine.session import Session
from daskeval.evaluation.output.prediction_directory import PredictionDirectory
from daskeval.redaction import redact_url
from daskeval.result import Result
from daskeval.result.storage.staging import lock_directory


class PredictionOutput:
    """One check's `predictions_to`. Creating it only checks the directory."""

    def __init__(self, session: Session, predictions_to: Any) -> None:
        location = _get_location(predictions_to)
        self.url = location.rstrip("/")
        if "://" not in location:
            self.url = os.path.realpath(os.path.expanduser(location))
        self._session, self._display_name = session, redact_url(location)
        self._directory = PredictionDirectory(self.url)
        self._file_names: list[str] = []
        # Operations run on the workers' file system, which is local for an embedded cluster.
        client: Any = session.cluster and session.cluster.client
        self._client = None if client is None or is_embedded(client) else client
        self._call_method(PredictionDirectory.check_replaceable)

    def add_file(self) -> tuple[PredictionDirectory, str]:
        self._file_names.append(f"predictions-{len(self._file_names) + 1:05}.parquet")
        return self._directory, self._file_names[-1]

    @contextmanager
    def open_staging(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._discard_staging)
            self._call_method(PredictionDirectory.create_staging)
            if local_staging := self._directory.get_local_staging():
                stack.enter_context(lock_directory(local_staging))
            yield

    def publish_files(self, is_cancelled: bool) -> str:
        """Replace the earlier output if the new one is complete, and return the result's note."""
        file_names, location, file_count = tuple(self._file_names), self._display_name, 0
        reason = "The run was cancelled." if is_cancelled else "Some of their files are missing."
        try:
            if not is_cancelled:
                file_count = self._call_method(PredictionDirectory.publish_files, file_names)
        except ValueError as error:  # The scores are still valid.
            reason = str(error)
        if not file_count:
            return f"The predictions were not written, and {location} is unchanged. {reason}"
        if file_count < len(file_names):
            counts = f"{file_count} of {len(file_names)}"
            return f"The predictions in {location} are incomplete: {counts} files were written."
        return f"The predictions are in {location}."

    def _call_method(self, method: Callable[..., Any], *args: Any) -> Any:
        if self._client is None or self._session.cluster is None:
            return method(self._directory, *args)
        return self._session.compute(CallNode(method, self._directory, *args), on_cluster=True)

    def _discard_staging(self) -> None:
        if self._client is None or self._directory.get_local_staging():
            self._directory.discard_staging()
            return
        from distributed import fire_and_forget

        # Cancelling must not wait for a busy worker, and the scheduler may be what ended the run.
        with suppress(Exception):
            fire_and_forget(self._client.submit(self._directory.discard_staging, pure=False))


@dataclass(frozen=True, slots=True)
class WriteReplicate(Replicate):
    """A replicate that stages one file of `output`."""

    output: PredictionOutput = field(kw_only=True)


def run_plans[T](
    session: Session,
    plans: Sequence[Plan],
    finish: Callable[[dict[str, Result | BaseException]], T],
) -> T:
    """Call `session.run`, and publish the prediction files before `finish` gets the results."""
    outputs = {
        plan.check: replicate.output
        for plan in plans
        for replicate in plan.replicates
        if isinstance(replicate, WriteReplicate)
    }
    if len({output.url for output in outputs.values()}) < len(outputs):
        raise ValueError(
            f"predictions_to must be a different directory for each of {', '.join(outputs)}, but "
            "two of them have the same one."
        )
    running_thread = threading.current_thread()

    def publish_and_finish(by_check: dict[str, Result | BaseException]) -> T:
        # Job.partial calls this from other threads, during the run.
        if threading.current_thread() is running_thread:
            results = {check: r for check, r in by_check.items() if isinstance(r, Result)}
            is_cancelled = any(result.partial for result in results.values())
            for check in filter(results.__contains__, outputs):
                results[check].notes.append(outputs[check].publish_files(is_cancelled))
        return finish(by_check)

    with ExitStack() as stack:
        for output in outputs.values():
            stack.enter_context(output.open_staging())
        return session.run(plans, publish_and_finish)


def join_subdirectory(predictions_to: Any, name: str) -> str:
    """Return the path or URL of a subdirectory. A URL's query stays at the end."""
    location = _get_location(predictions_to)
    base, separator, query = location.rpartition("?")
    if "://" in base and "=" in query and "@" not in query.partition("=")[0]:
        return f"{base.rstrip('/')}/{name}{separator}{query}"
    return f"{location.rstrip('/')}/{name}"


def _get_location(predictions_to: Any) -> str:
    if not isinstance(predictions_to, str | os.PathLike) or not os.fspath(predictions_to):
        raise TypeError(
            f"predictions_to must be a directory or an fsspec URL, but it is {predictions_to!r}."
        )
    return str(os.fspath(predictions_to))
