"""Values that cannot reach another process give the numbers of an in-process run."""

import threading
import time
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from engine.support import TIMEOUT_SECONDS
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import daskeval as de

y = np.arange(120) % 2
X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)) + y[:, None], columns=["a", "b"])
CHECKS = {"holdout": {}, "permutation_importance": {"n_repeats": 4}, "perturbation_test": {}}


class NotPicklable:
    def __reduce__(self):
        raise OSError("the connection is open")

    def __deepcopy__(self, memo):
        return self


class NotUnpicklable(NotPicklable):
    def __reduce__(self):
        return int, ("not a number",)


RESOURCE_TYPES = [NotPicklable, NotUnpicklable]


class ResourceModel(GaussianNB):
    """Holds `resource` before fitting, and the result of `create_resource` afterwards."""

    def __init__(self, create_resource=dict, resource=None, seconds=0):
        super().__init__()
        self.create_resource, self.resource, self.seconds = create_resource, resource, seconds

    def fit(self, X, y):
        time.sleep(self.seconds)
        self.resource_ = self.create_resource()
        return super().fit(X, y)


def create_lock():
    return threading.Lock()


def evaluate_model(model, table=X, **options):
    return de.evaluate(model, table, y, checks=CHECKS, metrics="roc_auc", batch_size=1, **options)


def assert_same_scores(report, expected):
    for check in CHECKS:
        assert report[check].info["failed"] == 0
        np.testing.assert_allclose(
            report[check].replicates["value"], expected[check].replicates["value"], atol=1e-12
        )


@pytest.fixture(scope="module")
def expected():
    return evaluate_model(ResourceModel(), fast=False)


@pytest.fixture
def automatic_executor(workers, monkeypatch):
    """The embedded cluster is running, so a run without a client switches after a slow fit."""
    monkeypatch.setattr("daskeval.engine.cluster.local.get_running_client", lambda: workers)
    with dask.config.set({"daskeval.executor": "auto"}):
        yield


def test_unpicklable_fitted_state_survives_a_switch_to_the_embedded_cluster(
    expected, automatic_executor
):
    report = evaluate_model(ResourceModel(create_lock, seconds=0.3))
    assert_same_scores(report, expected)
    assert report["holdout"].notes == expected["holdout"].notes


@pytest.mark.parametrize("create_resource", [create_lock, NotUnpicklable])
@pytest.mark.parametrize("partitioned", [False, True], ids=["in memory", "partitioned"])
def test_unpicklable_fitted_state_works_on_a_cluster(
    expected, workers, create_resource, partitioned
):
    table = dd.from_pandas(X, 2) if partitioned else X
    report = evaluate_model(ResourceModel(create_resource), table, client=workers)
    assert_same_scores(report, expected)
    assert not any("one process" in note for note in report.notes)


@pytest.mark.slow
def test_unpicklable_fitted_state_works_with_a_timeout(expected, workers):
    report = evaluate_model(ResourceModel(create_lock), client=workers, timeout=TIMEOUT_SECONDS)
    assert_same_scores(report, expected)


class ResourceSplitter(KFold):
    resource = None


def select_numbers(table):
    return table[["a", "b"]]


def compute_accuracy(y_true, y_pred, resource):
    return np.mean(y_true == y_pred)


def create_arguments(role, resource):
    splitter = ResourceSplitter(3)
    splitter.resource = resource if role == "splitter" else None
    model = ResourceModel(resource=resource if role == "model" else None, seconds=0.3)
    metric = partial(compute_accuracy, resource=resource if role == "metric" else None)
    return {
        "model": make_pipeline(FunctionTransformer(select_numbers), model),
        "X": X.assign(cell=[resource] * len(X)) if role == "cell" else X,
        "y": y,
        "cv": splitter,
        "metrics": [de.Metric(metric, "hits")],
        "interval": "none",
    }


@pytest.mark.parametrize("resource_type", RESOURCE_TYPES)
@pytest.mark.parametrize("role", ["model", "metric", "splitter", "cell"])
def test_unpicklable_inputs_work_wherever_the_run_starts(
    workers, automatic_executor, role, resource_type
):
    arguments = create_arguments(role, resource_type())
    expected = cross_val_score(GaussianNB(), X, y, cv=KFold(3)).mean()
    automatic = de.cross_validate(**arguments)
    explicit = de.cross_validate(**arguments, client=workers)
    for result in (automatic, explicit):
        assert result.summary["estimate"][0] == pytest.approx(expected)
    assert not any("one process" in note for note in automatic.notes)
    # Splits are computed in the client's process.
    assert any("one process" in note for note in explicit.notes) == (role != "splitter")


def test_a_fitted_model_with_a_lock_can_be_submitted(workers):
    model = ResourceModel(create_lock).fit(X, y)
    result = de.submit(de.score, model, X, y, metrics="accuracy", client=workers).result(
        TIMEOUT_SECONDS
    )
    assert result.summary["estimate"][0] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("resource_type", RESOURCE_TYPES)
@pytest.mark.parametrize("requirement", ["timeout", "partitions"])
def test_an_unpicklable_model_is_refused_where_other_processes_are_required(
    workers, resource_type, requirement
):
    table, timeout = (
        (X, TIMEOUT_SECONDS) if requirement == "timeout" else (dd.from_pandas(X, 2), None)
    )
    model = ResourceModel(resource=resource_type())
    with pytest.raises(TypeError, match=r"must be picklable.*(connection is open|not a number)"):
        de.holdout(model, table, y, client=workers, timeout=timeout)
