"""A checkpoint never returns a stale entry, also after a change that no key can cover."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from engine.controlled_run import assert_results_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import daskeval as de

y = np.arange(80) % 2
X = np.random.default_rng(0).normal(size=(80, 2)) + np.outer(y, [3, 0])
ENVIRONMENT_VARIABLE = "DASKEVAL_TEST_SETTING"


def read_setting():
    return int(os.getenv(ENVIRONMENT_VARIABLE, "0"))


class FeatureModel(ClassifierMixin, BaseEstimator):
    """Scores by one feature, whose index comes from a file. Each fit is logged."""

    def __init__(self, directory, name="feature"):
        self.directory, self.name = directory, name

    def fit(self, X, y):
        with Path(self.directory, "fits").open("a") as log:
            log.write(f"{self.name}\n")
        self.classes_, self.feature_ = np.unique(y), self.select_feature(len(y))
        return self

    def select_feature(self, row_count):
        return int(Path(self.directory, self.name).read_text())

    def decision_function(self, X):
        return np.asarray(X)[:, self.feature_] - 1.5

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


class EnvironmentModel(FeatureModel):
    def select_feature(self, row_count):
        return read_setting()


class FullSizeModel(FeatureModel):
    """Reads the setting only when it is fitted on at least 60 rows."""

    def select_feature(self, row_count):
        return read_setting() * (row_count >= 60)


class UnseededModel(FeatureModel):
    def decision_function(self, X):
        return np.random.default_rng().random(len(X))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "feature").write_text("0")
    return FeatureModel(str(tmp_path))


def pop_fit_counts(directory):
    counts = Counter((directory / "fits").read_text().split())
    (directory / "fits").write_text("")
    return counts


def get_stale_notes(result):
    return [note for note in result.notes if "discarded as stale" in note]


def assert_same_numbers(result, expected):
    pd.testing.assert_frame_equal(result.summary, expected.summary)
    pd.testing.assert_frame_equal(result.replicates, expected.replicates)


def assert_scored_by_feature(result, feature_index):
    pooled_auc = result.pooled.query("metric == 'roc_auc'")["estimate"].iloc[0]
    assert pooled_auc == pytest.approx(roc_auc_score(y, X[:, feature_index]))


MODEL_SOURCE = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
import {helpers}
class Model(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self
    def decision_function(self, X):
        return {helpers}.compute_scores(np.asarray(X))
    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)
"""
HELPER_SOURCE = """
import sqlite3, threading
RESOURCE = {resource}
def compute_scores(X):
    with RESOURCE:
        return X[:, {feature_index}]
"""


@pytest.mark.parametrize(
    "resource", ["threading.Lock()", "sqlite3.connect(':memory:', check_same_thread=False)"]
)
def test_an_edit_to_a_helper_that_uses_an_unpicklable_global(load_modules, tmp_path, resource):
    for feature_index in (0, 1):
        helper_source = HELPER_SOURCE.format(resource=resource, feature_index=feature_index)
        module = load_modules(
            {"locked": helper_source, "locked_model": MODEL_SOURCE.format(helpers="locked")}
        )
        result = de.cross_validate(module.Model(), X, y, checkpoint=tmp_path)
        assert_scored_by_feature(result, feature_index)
        assert not get_stale_notes(result)  # The key itself has changed.
        getattr(module.locked.RESOURCE, "close", int)()


def test_a_reinstall_at_the_same_version(load_modules, tmp_path):
    for feature_index in (0, 1):
        source = HELPER_SOURCE.format(resource="threading.Lock()", feature_index=feature_index)
        module = load_modules(
            {"wheel_code": source, "wheel_model": MODEL_SOURCE.format(helpers="wheel_code")}
        )
        metadata = Path(module.__file__).with_name("wheel_model-1.0.dist-info")
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: wheel_model\nVersion: 1.0\n")
        (metadata / "RECORD").write_text("wheel_model.py,,\nwheel_code.py,,\n")
        result = de.cross_validate(module.Model(), X, y, checkpoint=tmp_path)
        assert_scored_by_feature(result, feature_index)


def test_a_change_to_a_file_that_the_model_opens(model, tmp_path):
    for feature_index, note_count, fit_count in [(0, 0, 5), (1, 1, 6), (1, 0, 1), (0, 0, 1)]:
        (tmp_path / "feature").write_text(str(feature_index))
        result = de.cross_validate(model, X, y, checkpoint=tmp_path / "checkpoint")
        assert_scored_by_feature(result, feature_index)
        assert len(get_stale_notes(result)) == note_count
        assert pop_fit_counts(tmp_path).total() == fit_count


CHECKS = {
    "holdout": {},
    "cross_validate": {"cv": 3},
    "bootstrap": {"n_resamples": 4},
    "learning_curve": {"cv": 4},
    "feature_curve": {"cv": 2},
    "permutation_importance": {"n_repeats": 2},
    "perturbation_test": {"n_repeats": 2},
    "y_randomization": {"n_permutations": 3, "cv": 2},
    "leakage": {},
}


def test_every_check_after_a_change_to_an_environment_variable(tmp_path, monkeypatch):
    arguments = {"model": EnvironmentModel(str(tmp_path)), "X": X, "y": y, "checks": CHECKS}
    de.evaluate(**arguments, checkpoint=tmp_path / "checkpoint")
    monkeypatch.setenv(ENVIRONMENT_VARIABLE, "1")
    expected = de.evaluate(**arguments)
    for note_count in (1, 0):
        report = de.evaluate(**arguments, checkpoint=tmp_path / "checkpoint")
        assert len(get_stale_notes(report)) == note_count
        for check in CHECKS:
            assert_results_equal(report[check], expected[check])


def test_a_change_that_affects_only_the_largest_training_size(tmp_path, monkeypatch):
    model = FullSizeModel(str(tmp_path))
    de.learning_curve(model, X, y, checkpoint=tmp_path / "checkpoint")
    monkeypatch.setenv(ENVIRONMENT_VARIABLE, "1")
    result = de.learning_curve(model, X, y, checkpoint=tmp_path / "checkpoint")
    assert_same_numbers(result, de.learning_curve(model, X, y))


@pytest.mark.parametrize("check", [de.cross_validate, de.holdout], ids=lambda f: f.__name__)
def test_only_the_changed_model_is_discarded(model, tmp_path, check):
    (tmp_path / "other").write_text("0")
    models = {"same": model, "changed": FeatureModel(str(tmp_path), "other")}
    check(models, X, y, checkpoint=tmp_path / "checkpoint")
    (tmp_path / "other").write_text("1")
    expected = check(models, X, y)
    pop_fit_counts(tmp_path)
    result = check(models, X, y, checkpoint=tmp_path / "checkpoint")
    assert_same_numbers(result, expected)
    pd.testing.assert_frame_equal(result.comparison, expected.comparison)
    (note,) = get_stale_notes(result)
    assert "replicate of 'changed' differs" in note
    assert pop_fit_counts(tmp_path)["feature"] <= 2


def test_a_changed_metric(model, tmp_path, monkeypatch):
    def compute_cost(y_true, y_pred):
        return 1.0 + read_setting()

    for setting in (0, 1):
        monkeypatch.setenv(ENVIRONMENT_VARIABLE, str(setting))
        metrics = [de.Metric(compute_cost, "cost")]
        result = de.cross_validate(model, X, y, metrics=metrics, checkpoint=tmp_path / "checkpoint")
        assert set(result.summary["estimate"]) == {1 + setting}


class TruncatingSplitter:
    """The setting changes only the first fold."""

    def split(self, X, y=None, groups=None):
        for index, (train, test) in enumerate(KFold(4).split(X)):
            yield train, test[: 20 - 10 * read_setting() * (index == 0)]

    def get_n_splits(self, X=None, y=None, groups=None):
        return 4


def test_a_splitter_that_changes_one_fold(model, tmp_path, monkeypatch):
    for setting, row_count in [(0, 80), (1, 70)]:
        monkeypatch.setenv(ENVIRONMENT_VARIABLE, str(setting))
        cv = TruncatingSplitter()
        result = de.cross_validate(model, X, y, cv=cv, checkpoint=tmp_path / "checkpoint")
        assert len(result.predictions) == row_count


def test_a_shorter_run_after_a_change_does_not_validate_older_entries(model, tmp_path):
    options = {"checkpoint": tmp_path / "checkpoint"}
    de.bootstrap(model, X, y, n_resamples=8, **options)
    (tmp_path / "feature").write_text("1")
    de.bootstrap(model, X, y, n_resamples=3, **options)
    result = de.bootstrap(model, X, y, n_resamples=8, **options)
    assert_same_numbers(result, de.bootstrap(model, X, y, n_resamples=8))


def test_repeated_resumes_recompute_a_constant_number_of_replicates(model, tmp_path):
    fit_counts = []
    for permutation_count in (10, 20, 30, 40):
        de.y_randomization(
            model,
            X,
            y,
            test=(X, y),
            n_permutations=permutation_count,
            checkpoint=tmp_path / "checkpoint",
        )
        fit_counts.append(pop_fit_counts(tmp_path).total())
    assert fit_counts == [1 + 10, 2 + 10, 2 + 10, 2 + 10]


def test_a_model_that_now_fails_raises_its_error(model, tmp_path):
    de.cross_validate(model, X, y, checkpoint=tmp_path / "checkpoint")
    (tmp_path / "feature").unlink()
    with pytest.raises(FileNotFoundError):
        de.cross_validate(model, X, y, checkpoint=tmp_path / "checkpoint")


def test_an_irreproducible_model_is_recomputed_with_a_note(model, tmp_path):
    for _ in range(2):
        unseeded = UnseededModel(model.directory)
        result = de.cross_validate(unseeded, X, y, checkpoint=tmp_path / "checkpoint")
    (note,) = get_stale_notes(result)
    assert "unseeded random number generator" in note
