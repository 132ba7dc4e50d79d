"""Code with an unresolved `lazy import` can be sent and hashed. It is text, for Python 3.14."""

import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import daskeval as de
from daskeval.engine.serialization.hashing import compute_content_hash

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy import is new in 3.15")

y = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 2)) + np.outer(y, [0, 1])

MODEL_SOURCE = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
{statement}
class Model(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self
    def decision_function(self, X):
        return np.asarray(X)[:, {expression}]
    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)
"""
HELPER_SOURCE = """
lazy import colorsys
lazy import absent_package
lazy from lazy_leaf import INDEX
def get_index():
    return int(colorsys.rgb_to_hsv(1, 1, 1)[2])
def get_fallback_index() -> absent_package.Index:
    try:
        return absent_package.INDEX
    except ModuleNotFoundError:
        return 1
"""
CASES = {
    "installed module": ("lazy import statistics", "statistics.median([1])"),
    "installed function": ("lazy from statistics import median", "median([1])"),
    "installed submodule": ("lazy import wsgiref.util", "int(wsgiref.util.is_hop_by_hop('te'))"),
    "local module": ("lazy import lazy_helpers", "lazy_helpers.get_index()"),
    "local function": ("lazy from lazy_helpers import get_index", "get_index()"),
    "lazy member": ("import lazy_helpers", "lazy_helpers.INDEX"),
    "missing package": ("import lazy_helpers", "lazy_helpers.get_fallback_index()"),
}


def load_model(load_modules, case, index=1):
    statement, expression = CASES[case]
    source = MODEL_SOURCE.format(statement=statement, expression=expression)
    sources = {"lazy_leaf": f"INDEX = {index}", "lazy_helpers": HELPER_SOURCE, "lazy_model": source}
    return load_modules(sources).Model()


def assert_scored_by_second_feature(result):
    pooled_auc = result.pooled.query("metric == 'roc_auc'")["estimate"].iloc[0]
    assert pooled_auc == pytest.approx(roc_auc_score(y, X[:, 1]))


@pytest.mark.parametrize("case", CASES)
def test_it_runs_on_workers(workers, load_modules, case):
    model = load_model(load_modules, case)
    assert_scored_by_second_feature(de.cross_validate(model, X, y, cv=2, client=workers))


def test_it_runs_from_a_script_with_a_checkpoint(workers, tmp_path):
    statement, expression = CASES["installed module"]
    namespace = {"__name__": "__main__"}
    exec(MODEL_SOURCE.format(statement=statement, expression=expression), namespace)
    result = de.cross_validate(namespace["Model"](), X, y, client=workers, checkpoint=tmp_path)
    assert_scored_by_second_feature(result)


@pytest.mark.parametrize("case", CASES)
def test_the_hash_does_not_depend_on_whether_it_was_resolved(load_modules, case):
    unresolved_hash = compute_content_hash(load_model(load_modules, case))
    used_model = load_model(load_modules, case)
    used_model.decision_function(X)
    assert compute_content_hash(used_model) == unresolved_hash


def test_an_edit_of_a_lazily_imported_module_changes_the_hash(load_modules):
    hashes = {
        compute_content_hash(load_model(load_modules, "lazy member", index)) for index in (0, 1)
    }
    assert len(hashes) == 2
