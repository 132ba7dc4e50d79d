"""What the scheduler sees: one task per replicate, readable names, and the data once."""

import uuid
from collections import Counter

import numpy as np
import pytest
from contract_cases import create_numeric_table
from dask.utils import key_split
from distributed import SchedulerPlugin
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.engine.worker.batch import TaskOutput

X, Y = create_numeric_table()
FITTED_MODEL = GaussianNB().fit(X, Y)


@pytest.fixture
def count_tasks(workers):
    """A function that counts the tasks finished so far, by their name on the dashboard."""

    class FinishedTaskRecorder(SchedulerPlugin):
        def __init__(self):
            self.keys = []

        def transition(self, key, start, finish, *args, **kwargs):
            self.keys += [key] * (finish == "memory")

    name = uuid.uuid4().hex
    workers.register_plugin(FinishedTaskRecorder(), name=name)
    yield lambda: Counter(
        map(
            key_split,
            workers.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins[name].keys),
        )
    )
    workers.unregister_scheduler_plugin(name)


@pytest.mark.parametrize(
    ("check", "model", "options", "name", "expected_count"),
    [
        (de.cross_validate, GaussianNB(), {"cv": 4}, "cv-fold", 4),
        (de.bootstrap, GaussianNB(), {"n_resamples": 6}, "bootstrap-resample", 6),
        (de.y_randomization, GaussianNB(), {"n_permutations": 7}, "label-shuffle", 7),
        (de.perturbation_test, FITTED_MODEL, {"n_repeats": 5}, "noise-draw", 5),
        (de.permutation_importance, FITTED_MODEL, {"n_repeats": 3}, "permute-column", 12),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_batch_size_of_one_gives_one_task_per_replicate(
    check, model, options, name, expected_count, workers, count_tasks
):
    check(model, X, Y, client=workers, batch_size=1, **options)
    assert count_tasks()[name] == expected_count


def test_data_and_models_are_sent_once_however_many_replicates_there_are(workers, count_tasks):
    de.bootstrap(GaussianNB(), X, Y, n_resamples=1, client=workers, batch_size=1)
    first_counts = count_tasks()
    de.bootstrap(GaussianNB(), X, Y, n_resamples=20, client=workers, batch_size=1)
    second_counts = count_tasks() - first_counts
    for name in ("load-data", "load-model"):
        assert second_counts[name] == first_counts[name] > 0


def test_batch_size_sets_the_replicates_per_task(workers, count_tasks):
    de.bootstrap(GaussianNB(), X, Y, n_resamples=12, client=workers, batch_size=4)
    assert count_tasks()["bootstrap-resample"] == 3


def test_cheap_replicates_are_batched(workers, count_tasks):
    result = de.permutation_importance(FITTED_MODEL, X, Y, n_repeats=250, client=workers)
    assert len(result.replicates) == 1000
    assert count_tasks()["permute-column"] < 500


def test_an_active_client_gets_even_the_smallest_work(workers, count_tasks):
    with workers.as_current():
        de.score(FITTED_MODEL, X, Y)
    assert count_tasks()["score"] == 1


def test_the_size_is_inflated_for_spilling_but_not_for_the_scheduler(workers):
    def create_vector(_):
        return TaskOutput(np.zeros(2**20, np.uint8), max_reported_bytes=2**30)

    def get_spill_weights(dask_worker):
        return dict(dask_worker.data.fast.weights)

    future = workers.submit(create_vector, 0)
    future.result()
    (spill_weight,) = (
        w[future.key] for w in workers.run(get_spill_weights).values() if future.key in w
    )
    assert spill_weight == pytest.approx(4 * 2**20, rel=0.01)
    assert workers.nbytes(summary=False)[future.key] == pytest.approx(2**20, rel=0.01)
