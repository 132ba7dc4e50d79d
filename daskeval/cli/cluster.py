"""The cluster of one command, which starts while libraries load and files are read."""

from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import Future
from os.path import exists
from typing import Any


class CommandCluster:
    """Entering starts the local workers in the background, and `get_client` waits for them.

    Only `run`, `demo`, --workers and --memory-limit start a cluster. Otherwise the client is None,
    and the engine selects the executor.
    """

    def __init__(self, args: Namespace) -> None:
        self.address: str | None = args.scheduler
        self.size = {"n_workers": args.workers, "memory_limit": args.memory_limit or "auto"}
        has_size = bool(args.workers or args.memory_limit)
        if self.address and has_size:
            raise ValueError(
                "--workers and --memory-limit size the local cluster, which --scheduler replaces. "
                "Give one or the other."
            )
        has_fits = args.command in ("run", "demo") and not args.dry_run
        self.is_local = not self.address and (has_fits or has_size)

    def __enter__(self) -> CommandCluster:
        if self.is_local:
            # Not in the background thread: two threads that import one package can deadlock.
            import distributed  # noqa: F401

            from daskeval.engine.cluster.local import start_in_background

            self.client_future = start_in_background(shared=False, **self.size)
        return self

    def get_client(self, local_files: Sequence[str]) -> Any:
        """Return the `client` argument for a job whose tasks read `local_files`."""
        if self.is_local:
            return self.client_future.result()
        if self.address and local_files:
            _require_shared_files(local_files, self.address)
        return self.address

    def __exit__(self, *_: object) -> None:
        # After bad input, the command exits without waiting for the cluster to start.
        if self.is_local:
            self.client_future.add_done_callback(_close_client)


def _close_client(future: Future[Any]) -> None:
    if future.exception() is None:
        future.result().close()


def _require_shared_files(files: Sequence[str], address: str) -> None:
    from daskeval.engine.cluster.connection import resolve_client
    from daskeval.engine.cluster.monitored_client import MonitoredClient

    with resolve_client(address) as client:
        for path in files:
            exists_by_worker = MonitoredClient(client).run(exists, path)
            if workers := [worker for worker in exists_by_worker if not exists_by_worker[worker]]:
                raise ValueError(
                    f"Workers read large data themselves, but {workers[0]} does not see {path}. "
                    "Give Parquet at a path or URL that they share; for CSV, or Parquet with huge "
                    "row groups, give a shared directory as --scratch."
                )
