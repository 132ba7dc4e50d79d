"""Jobs on one worker share none of the user's modules, and leave none there."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from engine.support import wait_until
from sklearn.metrics import roc_auc_score

import daskeval as de
from daskeval.engine.serialization.pickling import pickle_value
from daskeval.engine.worker.batch import TaskOutput

y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 2)) + np.outer(y, [4, 0])

MODEL_SOURCE = """
import os, time
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
class Model(ClassifierMixin, BaseEstimator):
    def __init__(self, barrier=None):
        self.barrier = barrier
    def fit(self, X, y):
        if self.barrier:
            open(self.barrier + ".reached", "w").close()
            while not os.path.exists(self.barrier):
                time.sleep(0.02)
        self.classes_ = np.unique(y)
        return self
    def decision_function(self, X):
        import job_helpers
        return np.asarray(X)[:, job_helpers.FEATURE_INDEX]
    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)
"""


def load_model_class(load_modules, feature_index):
    sources = {"job_helpers": f"FEATURE_INDEX = {feature_index}", "job_model": MODEL_SOURCE}
    return load_modules(sources).Model


def assert_scored_by_feature(result, feature_index):
    pooled_auc = result.pooled.query("metric == 'roc_auc'")["estimate"].iloc[0]
    assert pooled_auc == pytest.approx(roc_auc_score(y, X[:, feature_index]))


def test_two_concurrent_jobs_with_their_own_helpers(workers, load_modules, tmp_path):
    barrier = tmp_path / "barrier"
    first_model = load_model_class(load_modules, 0)(str(barrier))
    first_job = de.submit(de.cross_validate, first_model, X, y, client=workers)
    try:
        wait_until(lambda: first_job.done() or barrier.with_suffix(".reached").exists())
        # As a second job does, while the first is inside its fit.
        data = pickle_value(load_model_class(load_modules, 1)).data
        workers.run(lambda: pickle.loads(data).__name__)
    finally:
        barrier.touch()
    assert_scored_by_feature(first_job.result(), 0)


@pytest.mark.parametrize("timeout", [None, pytest.param(600, marks=pytest.mark.slow)])
def test_an_edited_module_is_used_and_none_stays_on_a_worker(workers, load_modules, timeout):
    for feature_index in (0, 1):
        model = load_model_class(load_modules, feature_index)()
        result = de.cross_validate(model, X, y, cv=2, client=workers, timeout=timeout)
        assert_scored_by_feature(result, feature_index)
    leaked_modules = workers.run(lambda: [name for name in sys.modules if name.startswith("job_")])
    assert not any(leaked_modules.values())


def test_a_fitted_model_takes_its_modules_to_another_worker(workers, load_modules):
    first_worker, second_worker = workers.nthreads()
    data = pickle_value(load_model_class(load_modules, 1)()).data
    fitted = workers.submit(
        lambda: TaskOutput(pickle.loads(data).fit(X, y)), workers=[first_worker]
    )
    scores = workers.submit(
        lambda b: b.values.decision_function(X), fitted, workers=[second_worker]
    )
    np.testing.assert_array_equal(scores.result(), X[:, 1])


@pytest.fixture
def pickle_package(tmp_path, monkeypatch):
    """Pickle `job_package.main.run` of a new package, which is then no longer importable."""

    def write_and_pickle(value, statement):
        package = tmp_path / str(value) / "job_package"
        (package / "inner").mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "inner" / "__init__.py").touch()
        (package / "inner" / "leaf.py").write_text(f"VALUE = {value}")
        (package / "inner" / "relay.py").write_text(
            "def read():\n    from .leaf import VALUE\n    return VALUE"
        )
        (package / "main.py").write_text(f"import importlib\ndef run():\n    {statement}")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(package.parent)
            data = pickle_value(__import__("job_package.main").main.run).data
        for name in [name for name in sys.modules if name.startswith("job_package")]:
            del sys.modules[name]
        return data

    return write_and_pickle


@pytest.mark.parametrize(
    "statement",
    [
        "import job_package.inner.leaf; return job_package.inner.leaf.VALUE",
        "import job_package.inner.leaf as leaf; return leaf.VALUE",
        "from job_package.inner import leaf; return leaf.VALUE",
        "from .inner.leaf import VALUE; return VALUE",
        "from .inner import relay; return relay.read()",
        "def read(): from .inner import leaf; return leaf.VALUE\n    return read()",
        "try: import job_package.absent\n    except ImportError: from .inner import leaf\n"
        "    return leaf.VALUE",
        "return importlib.import_module('job_package.inner.leaf').VALUE",
        "from importlib import import_module\n"
        "    return import_module('.inner.leaf', __package__).VALUE",
        "return __import__('job_package.inner.leaf').inner.leaf.VALUE",
    ],
)
def test_packages_of_one_name_stay_apart_in_threads(pickle_package, statement):
    functions = [pickle.loads(pickle_package(value, statement)) for value in (1, 2)]
    functions += pickle.loads(
        pickle_value(functions).data
    )  # As on the way to the child process of timeout=.
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda function: function(), functions)) == [1, 2, 1, 2]
    assert "job_package" not in sys.modules


RESOURCE_SOURCE = """
import threading
LOCK, ROWS = threading.Lock(), (row for row in [1])
def read_locked():
    with LOCK:
        return 2
def read_row():
    return next(ROWS)
def read_indirectly():
    import job_resources
    return job_resources.read_row()
"""
USER_SOURCE = """
import job_resources
def call_locked():
    return job_resources.read_locked()
def call_unpicklable():
    return job_resources.read_row()
def call_indirectly():
    return job_resources.read_indirectly()
"""


def test_a_module_level_lock_is_sent_and_other_members_are_named(load_modules):
    module = load_modules({"job_resources": RESOURCE_SOURCE, "job_user": USER_SOURCE})
    assert pickle.loads(pickle_value(module.call_locked).data)() == 2
    with pytest.raises(TypeError, match=r"uses job_resources\.read_row: .*generator"):
        pickle_value(module.call_unpicklable)
    with pytest.raises(TypeError, match=r"job_resources\.read_row could not be sent.*generator"):
        pickle.loads(pickle_value(module.call_indirectly).data)()
