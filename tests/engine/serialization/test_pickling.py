"""Local code is pickled by value, and installed packages by name."""

import pickle
import sys
import threading

import pytest
import sklearn

from daskeval.engine.serialization.pickling import pickle_value

SOURCES = {
    "local_early": "import threading\nLOCK = threading.Lock()\ndef get_two():\n    return 2",
    "local_late": "THREE = 3",
    "local_models": """
        import local_early
        from sklearn.base import BaseEstimator
        FACTOR = 7
        class ModelError(Exception):
            pass
        class Model(BaseEstimator):
            def compute_value(self):
                from local_late import THREE
                return local_early.get_two() * THREE * FACTOR
            def raise_error(self):
                raise ModelError
    """,
}


def test_local_modules_reach_workers_that_lack_them(remote_client, load_modules):
    module = load_modules(SOURCES)
    first = pickle_value(module.Model())
    module.FACTOR = 10
    second = pickle_value(module.Model())
    assert "sklearn" in first.packages
    assert not first.packages & set(SOURCES)

    def compute_values(*payloads):
        assert "local_models" not in sys.modules
        return [model.compute_value() for model in [pickle.loads(data) for data in payloads]]

    assert remote_client.submit(compute_values, first.data, second.data).result() == [42, 60]
    with pytest.raises(module.ModelError):
        remote_client.submit(lambda data: pickle.loads(data).raise_error(), first.data).result()

    returned = remote_client.submit(
        lambda data: pickle_value(pickle.loads(data)).data, first.data
    ).result()
    module.FACTOR = 100
    assert type(pickle.loads(returned)) is module.Model
    assert module.Model().compute_value() == 600


def test_an_unpicklable_model_is_named():
    model = sklearn.base.BaseEstimator()
    model.lock = threading.Lock()
    with pytest.raises(TypeError, match="this BaseEstimator is not"):
        pickle_value(model)
