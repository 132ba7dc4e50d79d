"""Fits that submit Dask tasks of their own follow the same settings as other fits."""

import time

import dask
import dask.array as da
import numpy as np
import pytest
import sklearn
from dask_ml.linear_model import LogisticRegression
from engine.controlled_run import count_scheduler_tasks
from engine.support import TIMEOUT_SECONDS, wait_until
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import daskeval as de

y = np.arange(60) % 2
X = da.from_array(np.random.default_rng(0).normal(size=(60, 2)) + y[:, None], chunks=(30, 2))


def create_model(transform):
    return make_pipeline(FunctionTransformer(transform), LogisticRegression(max_iter=1))


def require_working_memory(table):
    assert sklearn.get_config()["working_memory"] == 7
    return table


def test_the_fit_sees_the_callers_scikit_learn_configuration(threaded_client):
    with sklearn.config_context(working_memory=7):
        result = de.holdout(create_model(require_working_memory), X, y, client=threaded_client)
    assert result.info["failed"] == 0
    assert any("Dask collections" in note for note in result.notes)


def compute_until_closed(table):
    """Submit tasks for 20 seconds, as a solver that does not converge would."""
    for _ in range(200 if dask.is_dask_collection(table) else 0):
        table.sum().compute()
        time.sleep(0.1)
    return table


def test_the_fit_is_stopped_by_timeout(threaded_client):
    with pytest.raises(TimeoutError, match="timeout=2 "):
        de.holdout(create_model(compute_until_closed), X, y, client=threaded_client, timeout=2)
    wait_until(lambda: count_scheduler_tasks(threaded_client) == 0)


def test_the_fit_is_stopped_by_cancel(threaded_client):
    def count_clients():
        return len(threaded_client.cluster.scheduler.clients)

    expected = count_clients()
    job = de.submit(de.holdout, create_model(compute_until_closed), X, y, client=threaded_client)
    wait_until(lambda: job.done() or count_clients() > expected)
    job.cancel()
    assert job.result(TIMEOUT_SECONDS).partial
    wait_until(lambda: count_clients() == expected and count_scheduler_tasks(threaded_client) == 0)
