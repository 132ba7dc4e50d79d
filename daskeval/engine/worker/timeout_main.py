"""Entry point of the child process of `timeout.run_with_timeout`."""

import faulthandler
import os
import pickle
import queue
import traceback
from collections.abc import Iterator
from typing import Any

from daskeval.engine.child_process import listen_to_parent, open_parent_pipes

_WATCHDOG_GRACE_SECONDS = 30
_MAX_WATCHDOG_SECONDS = 1e8


def main() -> None:
    requests, responses = open_parent_pipes()
    pending_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    listen_to_parent(requests, pending_requests.put, lambda: os._exit(0))
    import daskeval.engine.worker.preload  # noqa: F401

    while True:
        for message in _handle_request(*pending_requests.get()):
            pickle.dump(message, responses)
            responses.flush()


def _handle_request(
    payload: bytes, start: int, stop: int, timeout: float
) -> Iterator[tuple[str, bytes]]:
    from daskeval.engine.serialization.transfer import deserialize, serialize

    try:
        function, args = deserialize(payload)
        yield "ready", serialize(None).data
        items = iter(function(*args, start))
        for _ in range(start, stop):
            # If the parent dies while an item holds the GIL, only this watchdog can still run.
            watchdog_seconds = min(timeout + _WATCHDOG_GRACE_SECONDS, _MAX_WATCHDOG_SECONDS)
            faulthandler.dump_traceback_later(watchdog_seconds, exit=True)
            serialized_item = serialize(next(items)).data
            faulthandler.cancel_dump_traceback_later()
            yield "item", serialized_item
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        yield "error", serialize(error).data


if __name__ == "__main__":
    main()
