"""A worker that Dask has paused for its memory never makes a run hang."""

import sys

import pytest
from engine.support import TIMEOUT_SECONDS, wait_until
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.engine.worker.memory import run_with_memory_trim
from daskeval.errors import RunError

X, y = load_iris(return_X_y=True)


def fill_worker_memory(client, freed):
    """Exceed Dask's pause threshold of 80% with blocks that are then freed or kept."""

    def allocate_blocks(dask_worker):
        import psutil

        blocks, limit = [], dask_worker.memory_manager.memory_limit
        while psutil.Process().memory_info().rss < 0.87 * limit:
            blocks.append(b"x" * 2**20)
        # Blocks in use among the freed ones keep the heap from shrinking by itself.
        dask_worker.retained_blocks = blocks[::-10] if freed else blocks

    client.run(allocate_blocks)
    wait_until(lambda: "paused" in client.run(lambda dask_worker: dask_worker.status.name).values())


@pytest.fixture
def client():
    with de.local_cluster(1, memory_limit="600MB") as client:
        yield client


@pytest.mark.skipif(sys.platform != "linux", reason="it is glibc that keeps freed blocks")
def test_freed_memory_is_trimmed(client):
    expected = de.cross_validate(GaussianNB(), X, y, client=client)
    fill_worker_memory(client, freed=True)
    job = de.submit(de.cross_validate, GaussianNB(), X, y, client=client)
    assert job.result(TIMEOUT_SECONDS).summary.equals(expected.summary)


@pytest.mark.skipif(sys.platform != "linux", reason="it is glibc that keeps freed blocks")
def test_memory_freed_during_a_task_is_trimmed_before_it_ends(client):
    def allocate_and_free():
        import time

        import psutil
        from distributed import get_worker

        blocks, limit = [], get_worker().memory_manager.memory_limit

        def get_rss_fraction():
            return psutil.Process().memory_info().rss / limit

        while get_rss_fraction() < 0.77:
            blocks.append(b"x" * 2**20)
        blocks = blocks[::-10]
        deadline = time.monotonic() + 20
        while get_rss_fraction() > 0.7 and time.monotonic() < deadline:
            time.sleep(0.05)
        return get_rss_fraction()

    assert client.submit(run_with_memory_trim, allocate_and_free).result() < 0.7


def test_memory_that_is_in_use_gives_an_error(client, monkeypatch):
    monkeypatch.setattr("daskeval.engine.cluster.health._MAX_STALLED_SECONDS", 3)
    fill_worker_memory(client, freed=False)
    job = de.submit(de.cross_validate, GaussianNB(), X, y, client=client)
    with pytest.raises(RunError, match="paused for lack of memory"):
        job.result(TIMEOUT_SECONDS)
