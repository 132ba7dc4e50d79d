"""Entry point of the process that runs an embedded cluster's scheduler and nannies.

It reads its settings from the parent, writes back the scheduler's address, and exits with all its
descendants when the parent closes the pipe or dies.
"""

import asyncio
import importlib
import multiprocessing
import multiprocessing.util
import os
import pickle
import shutil
import signal
import sys
import tempfile
import warnings
from typing import Any, BinaryIO, NoReturn
from unittest import mock

import psutil

from daskeval.engine.child_process import kill_process_trees, listen_to_parent, open_parent_pipes
from daskeval.engine.cluster.dask_internals import skip_forkserver_preload

_LOOPBACK = "127.0.0.1"
_PRELOAD_MODULE = "daskeval.engine.worker.preload"
# Workers forked from one preloaded process share its imports, and restart immediately.
_START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
# A socket's path has at most 107 bytes, of which Python adds 32. Its own check counts only 28.
_MAX_SOCKET_DIRECTORY_BYTES = 75
_CONFIG: dict[str, Any] = {
    "distributed.worker.multiprocessing-method": _START_METHOD,
    # `HostProcess` has already set the environment.
    "distributed.nanny.pre-spawn-environ": {},
    # A long fit that holds the GIL sends no heartbeat, and the nanny detects real crashes.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.worker.profile.enabled": False,
    # The scheduler shares its cores with the workers, and Dask wakes each of them every 20 ms.
    "distributed.admin.tick.interval": "500ms",
}


def main() -> None:
    requests, responses = open_parent_pipes()
    worker_count, memory_limit, config = pickle.load(requests)
    if parent_directory := config.get("temporary-directory"):
        os.makedirs(parent_directory, exist_ok=True)
    scratch_directory = tempfile.mkdtemp(prefix="daskeval-", dir=parent_directory)
    # The handler runs in the main thread, where it keeps the nannies from restarting workers.
    signal.signal(signal.SIGTERM, lambda *_: _shut_down(scratch_directory))
    listen_to_parent(requests, lambda _: None, lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        # The scheduler, too, imports the task functions.
        for module in ("distributed", _PRELOAD_MODULE):
            importlib.import_module(module)
        if _START_METHOD == "forkserver":
            _start_fork_server()
        asyncio.run(_run_cluster(worker_count, memory_limit, config, scratch_directory, responses))
    except Exception:
        sys.excepthook(*sys.exc_info())
    _shut_down(scratch_directory)


def _start_fork_server() -> None:
    """Fork it from this process: `set_forkserver_preload` would repeat seconds of imports."""
    from multiprocessing import forkserver, resource_tracker

    if len(os.fsencode(tempfile.gettempdir())) > _MAX_SOCKET_DIRECTORY_BYTES:
        with mock.patch("tempfile.tempdir", "/tmp"):
            multiprocessing.util.get_temp_dir()
    resource_tracker.ensure_running()
    forkserver.set_forkserver_preload([])
    with mock.patch("multiprocessing.util.spawnv_passfds", _run_forked):
        forkserver.ensure_running()


def _run_forked(interpreter: str, arguments: list[str], descriptors: list[int]) -> int:
    # The other threads are Arrow's allocator, which is safe to fork, and one blocked on a read.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid:
        return pid
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # Redirected and not closed, since objects of the parent still hold these descriptors.
        devnull = os.open(os.devnull, os.O_RDWR)
        kept_descriptors = {1, 2, devnull, *descriptors}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept_descriptors:
            os.dup2(devnull, descriptor)
        exec(arguments[arguments.index("-c") + 1], {})
    finally:
        os._exit(0)


async def _run_cluster(
    worker_count: int,
    memory_limit: Any,
    config: dict[str, Any],
    scratch_directory: str,
    responses: BinaryIO,
) -> None:
    import dask.config
    from distributed import Nanny, Scheduler, Security
    from distributed.system import MEMORY_LIMIT

    warnings.simplefilter("ignore")  # Among them, that the dashboard's default port is in use.
    dask.config.update(dask.config.config, config)
    dask.config.set({**_CONFIG, "temporary-directory": scratch_directory})
    skip_forkserver_preload()

    network_options: dict[str, Any] = {
        "host": _LOOPBACK,
        "protocol": "tcp://",
        "security": Security(require_encryption=False),
    }
    scheduler = await Scheduler(
        port=0, dashboard=True, dashboard_address=f"{_LOOPBACK}:8787", **network_options
    )
    nannies = [
        Nanny(
            scheduler.address,
            name=index,
            nthreads=1,
            memory_limit=MEMORY_LIMIT // worker_count if memory_limit == "auto" else memory_limit,
            preload=[*dask.config.get("distributed.worker.preload"), _PRELOAD_MODULE],
            dashboard=False,
            dashboard_address=f"{_LOOPBACK}:0",
            **network_options,
        )
        for index in range(worker_count)
    ]
    await asyncio.gather(*(nanny.start() for nanny in nannies))
    responses.write(f"{scheduler.address}\n".encode())
    responses.flush()
    await scheduler.finished()


def _shut_down(scratch_directory: str) -> NoReturn:
    """Exit immediately: the parent needs none of the workers' data any more."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        # Frees the nannies' named semaphores, which would outlast the processes.
        multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]
        kill_process_trees(psutil.Process().children(), reap_timeout=0.5)
        shutil.rmtree(scratch_directory, ignore_errors=True)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
