"""Sends a job's state from the client to the scheduler plugin, on the client's event loop."""

import asyncio
import concurrent.futures
import contextlib
import logging
import time
import weakref
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from distributed import Client

MAX_CHECKS = 20
MAX_SERIES = 3
_MAX_TEXT_LENGTH = 120
_BIN_COUNT = 24
_SEND_INTERVAL_SECONDS = 0.3
_WAIT_TIMEOUT_SECONDS = 2.0

logger = logging.getLogger(__name__)
# For each client, the page's URL, or None if its scheduler cannot show the page.
_page_urls: weakref.WeakKeyDictionary[Client, str | None] = weakref.WeakKeyDictionary()


class DashboardPublisher:
    """Publishes one job. It uses Dask's internals, so its errors must never fail a run."""

    def __init__(self, client: Client, job_id: str, title: str) -> None:
        self._client: Any = client
        self._job = {"id": str(job_id), "title": _truncate_text(title), "client": client.id}
        self._start_time = time.monotonic()
        self._checks: list[dict[str, Any]] = []
        self._status = "running"
        self._has_changed = True
        self._closed_event = asyncio.Event()
        if client not in _page_urls:
            _wait_for_future(self._start_coroutine(self._install_plugin()))
        self._send_future = self._start_coroutine(self._send_until_closed())

    @property
    def url(self) -> str | None:
        """None until the scheduler has imported daskeval and installed the plugin."""
        return _page_urls.get(self._client)

    @property
    def is_available(self) -> bool:
        """False once it is known that the scheduler cannot show the page."""
        return _page_urls.get(self._client, "") is not None

    def set_check_states(self, checks: list[dict[str, Any]]) -> None:
        """Replace the state. Only the latest state before each send is serialized."""
        self._checks, self._has_changed = checks, True

    def close(self, status: str) -> None:
        """Send the final `status`, and wait briefly for its delivery."""
        self._status = _truncate_text(status)
        if self._send_future and not self._send_future.done():
            self._start_coroutine(self._set_closed())
            _wait_for_future(self._send_future)

    def _start_coroutine(
        self, coroutine: Coroutine[Any, Any, None]
    ) -> concurrent.futures.Future[None] | None:
        try:
            loop = self._client.loop.asyncio_loop
            return asyncio.run_coroutine_threadsafe(coroutine, loop)
        except AttributeError, RuntimeError:  # The client is closed.
            coroutine.close()
            return None

    async def _set_closed(self) -> None:
        self._closed_event.set()

    async def _install_plugin(self) -> None:
        from daskeval.engine.monitoring.dashboard.plugin import JobsPlugin

        client = self._client
        try:
            await client.register_plugin(JobsPlugin())
            path = await client.scheduler.daskeval_page()
            base_url = client.dashboard_link.removesuffix("/status")
            # Behind a proxy the link is configured by the user, and already includes the prefix.
            url = path and base_url.removesuffix(path.removesuffix("/daskeval")) + path
            _page_urls[client] = url
        except Exception:
            logger.debug("The dashboard page could not be added.", exc_info=True)
            _page_urls[client] = None

    async def _send_until_closed(self) -> None:
        try:
            while self._client.status == "running" and self.is_available:
                is_final = self._closed_event.is_set()
                if (self._has_changed or is_final) and self._client in _page_urls:
                    self._has_changed = False
                    await self._client.scheduler.daskeval_update(job=self._build_message())
                if is_final:
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closed_event.wait(), _SEND_INTERVAL_SECONDS)
        except Exception:
            logger.debug("The dashboard page could not be updated.", exc_info=True)

    def _build_message(self) -> dict[str, Any]:
        return {
            **self._job,
            "status": self._status,
            "seconds": time.monotonic() - self._start_time,
            "checks": [_serialize_check(check) for check in self._checks[:MAX_CHECKS]],
        }


def _wait_for_future(future: concurrent.futures.Future[None] | None) -> None:
    concurrent.futures.wait([future] if future else [], _WAIT_TIMEOUT_SECONDS)


def _truncate_text(value: object) -> str:
    text = str(value).encode(errors="replace").decode()
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[: _MAX_TEXT_LENGTH - 1]}…"


def _to_finite_float(number: float | None) -> float | None:
    return float(number) if number is not None and np.isfinite(number) else None


def _serialize_check(check: dict[str, Any]) -> dict[str, Any]:
    series = check.get("series", [])
    return {
        "name": _truncate_text(check["name"]),
        **{key: int(check[key]) for key in ("done", "failed", "total")},
        "seconds_left": _to_finite_float(check.get("seconds_left")),
        "series": [_compute_histogram(entry) for entry in series[:MAX_SERIES]],
        "hidden_series": max(0, len(series) - MAX_SERIES),
    }


def _compute_histogram(series: dict[str, Any]) -> dict[str, Any]:
    """The number of bins is fixed, so that the message size is independent of the values."""
    values = np.array(series["values"], float)
    values = values[np.isfinite(values)]
    reference = _to_finite_float(series.get("reference"))
    plotted_values = values if reference is None else np.append(values, reference)
    low, high = (plotted_values.min(), plotted_values.max()) if len(plotted_values) else (0.0, 1.0)
    margin = 0.05 * (high - low) if not np.isclose(low, high) else 0.05 * max(1, abs(high))
    counts, edges = np.histogram(values, _BIN_COUNT, (low - margin, high + margin))
    return {
        "label": _truncate_text(series["label"]),
        "counts": counts.tolist(),
        "edges": edges.tolist(),
        "mean": float(values.mean()) if len(values) else None,
        "reference": reference,
        "reference_label": _truncate_text(series["reference_label"]),
    }
