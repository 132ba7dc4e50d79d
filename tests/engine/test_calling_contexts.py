"""Checks that are called from several threads, a forked child or a Dask task."""

import copy
import multiprocessing
import os
import threading
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
import sklearn
from distributed import Client, get_client
from engine.support import TIMEOUT_SECONDS, wait_until
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info

import daskeval as de

y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 2)) + y[:, None]
EXPECTED_ACCURACY = cross_val_score(GaussianNB(), X, y, cv=KFold(3)).mean()


class PaddedModel(GaussianNB):
    def __init__(self, padding=b""):
        super().__init__()
        self.padding = padding


def compute_accuracy(table=X, labels=y, padding_bytes=0, **options):
    model = PaddedModel(bytes(padding_bytes))
    result = de.cross_validate(model, table, labels, cv=KFold(3), metrics="accuracy", **options)
    return result.summary["estimate"][0]


def get_process_state():
    return {
        "dask": copy.deepcopy(dask.config.config),
        "environment": dict(os.environ),
        "filters": list(warnings.filters),
        "showwarning": warnings.showwarning,
        "sklearn": sklearn.get_config(),
        "threads": [pool["num_threads"] for pool in threadpool_info()],
    }


class Interleaver:
    """Makes two jobs overlap without nesting: the first to enter is the first to leave."""

    def __init__(self):
        self.entered = [threading.Event(), threading.Event()]
        self.first_finished = threading.Event()

    def wait_for_other_job(self):
        index = int(self.entered[0].is_set())
        if not self.entered[index].is_set():
            self.entered[index].set()
            assert (self.first_finished if index else self.entered[1]).wait(TIMEOUT_SECONDS)

    def run_jobs(self, function):
        first = de.submit(function)
        wait_until(lambda: first.done() or self.entered[0].is_set())
        second = de.submit(function)
        try:
            first.result(TIMEOUT_SECONDS)
        finally:
            self.first_finished.set()
        second.result(TIMEOUT_SECONDS)
        assert self.entered[1].is_set()


@pytest.mark.parametrize("phase", ["submission", "optimization"])
def test_two_jobs_restore_the_dask_configuration(threaded_client, monkeypatch, phase):
    table = X if phase == "submission" else da.from_array(X, chunks=(30, 2))
    compute_accuracy(table, client=threaded_client)
    owner, name = (
        (threaded_client, "compute") if phase == "submission" else (da.Array, "to_delayed")
    )
    interleaver, original = Interleaver(), getattr(owner, name)

    def pause_and_call(*args, **kwargs):
        interleaver.wait_for_other_job()
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, pause_and_call)
    initial_config = copy.deepcopy(dask.config.config)
    with dask.config.set(scheduler="threads"):
        expected = copy.deepcopy(dask.config.config)
        interleaver.run_jobs(lambda: compute_accuracy(table, client=threaded_client))
        assert dask.config.config == expected
    assert dask.config.config == initial_config


def test_two_jobs_restore_the_filters_that_their_models_change():
    interleaver = Interleaver()

    class QuietModel(GaussianNB):
        def fit(self, X, y):
            with warnings.catch_warnings(action="ignore"):
                interleaver.wait_for_other_job()
            return super().fit(X, y)

    compute_accuracy()
    expected = get_process_state()
    interleaver.run_jobs(lambda: de.holdout(QuietModel(), X, y))
    assert get_process_state() == expected


def call_in_fork(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()), daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    sender.close()
    try:
        assert receiver.poll(30), "the forked child did not respond"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("target", ["default", "client", "cluster"])
def test_a_forked_child_uses_its_parents_cluster(workers, threaded_client, target):
    # Dask serializes messages of over 10 MiB in a thread pool, which the parent starts here.
    compute_accuracy(padding_bytes=11 * 2**20, client=workers)
    client = {"default": None, "client": workers, "cluster": threaded_client.cluster}[target]
    with Client(workers.scheduler.address) as default_client:
        accuracy = call_in_fork(
            lambda: compute_accuracy(X, da.from_array(y), 11 * 2**20, client=client)
        )
        assert accuracy == pytest.approx(EXPECTED_ACCURACY)
        assert compute_accuracy(client=default_client) == pytest.approx(EXPECTED_ACCURACY)


def compute_accuracy_in_task(variant):
    client = get_client()
    if variant == "job":
        return de.submit(compute_accuracy).result(TIMEOUT_SECONDS)
    if variant == "partitioned":
        return compute_accuracy(da.from_array(X, chunks=(30, 2)))
    compute_accuracy(client=client.scheduler.address if variant == "address" else None)
    return compute_accuracy()


@pytest.mark.parametrize("variant", ["default", "address", "partitioned", "job"])
def test_a_task_on_the_only_worker_thread_can_run_a_check(threaded_client, variant):
    future = threaded_client.submit(compute_accuracy_in_task, variant)
    try:
        assert future.result(30) == pytest.approx(EXPECTED_ACCURACY)
    finally:
        threaded_client.run(close_worker_client)


async def close_worker_client(dask_worker):
    """It is this process's default client, since the worker is a thread."""
    client, dask_worker._client = dask_worker._client, None
    await client._close()
