"""Delayed tasks with readable keys and a preferred worker, and the workers' memory limits."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
from dask.base import annotate
from dask.delayed import delayed

from daskeval.engine.process_state import SharedContext
from daskeval.engine.worker.memory import run_with_memory_trim

# Data is embedded in the graph on purpose: scattered data is lost permanently with its workers.
_NO_LARGE_GRAPH_WARNING = SharedContext(
    lambda: dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62})
)


def create_task(
    name: str,
    function: Callable[..., Any],
    constants: tuple[Any, ...] = (),
    inputs: Sequence[Any] = (),
    *,
    worker: str | None = None,
    priority: int = 0,
) -> Any:
    """Return a Delayed for `function(*constants, *inputs)`, where `inputs` are tasks or futures.

    By default Dask schedules tasks next to their data while other workers are idle, so `worker`
    sets a loose restriction. Another worker takes the task if that one leaves or falls behind.
    """
    restriction = {"workers": [worker], "allow_other_workers": True} if worker else {}
    call = delayed(partial(run_with_memory_trim, function, *constants), name=name, traverse=False)
    with annotate(priority=priority, **restriction):
        return call(*inputs, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def submit_tasks(client: Any, tasks: list[Any]) -> list[Any]:
    if not tasks:
        return []
    with _NO_LARGE_GRAPH_WARNING:
        return list(client.compute(tasks, optimize_graph=False, traverse=False, fifo_timeout="0s"))


def identity(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class WorkerMemory:
    """The smallest memory limit per thread of any worker, and whether all workers spill to disk."""

    bytes_per_thread: int
    spills_to_disk: bool

    @classmethod
    def from_client(cls, client: Any) -> WorkerMemory:
        from distributed.system import MEMORY_LIMIT

        limits = list(filter(None, client.run(_get_memory_limit, on_error="ignore").values()))
        if not limits:
            return cls(MEMORY_LIMIT, False)
        return cls(min(size for size, _ in limits), all(spills for _, spills in limits))


def _get_memory_limit(dask_worker: Any) -> tuple[int, bool]:
    from distributed.system import MEMORY_LIMIT

    manager = dask_worker.memory_manager
    spills = bool(manager.memory_limit and manager.memory_target_fraction)
    return int(manager.memory_limit or MEMORY_LIMIT) // dask_worker.state.nthreads, spills
