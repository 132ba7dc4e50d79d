import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from daskeval.models.fast.trees import strategy
from daskeval.models.perturbations import AdditiveNoise, ColumnReplacement, apply_perturbation
from daskeval.models.predictor import Predictor

X, y = make_classification(200, 5, random_state=0)
ORDER = np.random.default_rng(0).permutation(len(X))
PERMUTATIONS = [ColumnReplacement((j,), order=ORDER) for j in range(5)]
CLASSES = np.array([0, 1])


def permute_column(column):
    table = X.copy()
    table[:, column] = X[ORDER, column]
    return table


def run_predictor(model, perturbations, table=X, classes=CLASSES, **options):
    predictor = Predictor(model, table, classes, **options)
    return predictor.predict(perturbations, labels=True, scores=True), predictor.notes


def assert_permutations_match(outputs, model):
    for column, output in enumerate(outputs):
        expected = model.predict_proba(permute_column(column))
        np.testing.assert_allclose(output.scores, expected, rtol=0, atol=1e-9)


class CountingClassifier:
    def __init__(self):
        self.row_counts = []

    def predict_proba(self, table):
        self.row_counts.append(len(table))
        return self.compute_probabilities(table)

    def compute_probabilities(self, table):
        positive = expit(np.asarray(table).sum(axis=1))
        return np.column_stack([1 - positive, positive])


def test_without_fast_the_model_sees_each_whole_table():
    model = CountingClassifier()
    outputs, _ = run_predictor(model, PERMUTATIONS, fast=False)
    assert model.row_counts == [200] * 5
    assert_permutations_match(outputs, model)


def test_copies_of_an_unknown_model_share_one_verified_call():
    model = CountingClassifier()
    outputs, notes = run_predictor(model, PERMUTATIONS * 10)
    # The batch; a whole table for each column, the first also resampled twice; the sample.
    assert (model.row_counts, notes) == ([10_000, 200, 400, 25, 200, 200, 200, 200, 100], [])
    assert_permutations_match(outputs[:5], model)


def test_rows_that_keep_their_value_are_not_predicted_again():
    model, table = CountingClassifier(), np.zeros((200, 2))
    table[0, 0] = 1
    predictor = Predictor(model, table, CLASSES)
    perturbation = ColumnReplacement((0,), order=np.roll(np.arange(200), 1))
    predictor.predict([perturbation], labels=True, scores=True)
    model.row_counts.clear()
    (output,) = predictor.predict([perturbation], labels=True, scores=True)
    assert model.row_counts == [2]
    np.testing.assert_array_equal(output.scores[:3, 1], [0.5, expit(1), 0.5])


def test_a_row_dependent_model_is_not_batched():
    class CenteringClassifier(CountingClassifier):
        def compute_probabilities(self, table):
            return super().compute_probabilities(table - np.mean(table, axis=0))

    outputs, notes = run_predictor(CenteringClassifier(), PERMUTATIONS)
    assert_permutations_match(outputs, CenteringClassifier())
    assert len(notes) == 1
    assert "batched prediction" in notes[0]


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_models_that_modify_their_input_leave_the_table_unchanged(container):
    class DoublingClassifier(CountingClassifier):
        def compute_probabilities(self, table):
            table *= 2
            return super().compute_probabilities(table)

    table = container(X.copy())
    in_place = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(X.copy(), y)
    wrapped = FixedThresholdClassifier(in_place).fit(X.copy(), y)
    for model in (DoublingClassifier(), in_place, wrapped):
        outputs, _ = run_predictor(model, [*PERMUTATIONS, None], table)
        assert_permutations_match(outputs[:5], model)
        np.testing.assert_array_equal(table, X)


@pytest.mark.parametrize("model", [RandomForestClassifier(3), LogisticRegression()])
def test_a_fast_path_that_differs_from_the_model_is_disabled(model, monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)
    original = type(model).predict_proba
    monkeypatch.setattr(type(model), "predict_proba", lambda m, t: original(m, t) * 0.9 + 0.05)
    outputs, notes = run_predictor(model.fit(X, y), PERMUTATIONS)
    assert_permutations_match(outputs, model)
    assert len(notes) == 1
    assert "differed from the model's predictions" in notes[0]


def test_labels_that_do_not_follow_the_scores_come_from_predict(monkeypatch):
    model = LogisticRegression().fit(X, y)
    monkeypatch.setattr(LogisticRegression, "predict", lambda m, t: (t[:, 0] > 0) * 1)
    (output,), notes = run_predictor(model, [None])
    np.testing.assert_array_equal(output.labels, X[:, 0] > 0)
    assert "did not follow" in notes[0]


def test_a_margin_too_small_to_move_the_probability_still_decides_the_label():
    model = LogisticRegression(fit_intercept=False).fit([[-1], [1]], [0, 1])
    table = np.resize([1e-30, -1e-30, 0], (999, 1))
    (output,), _ = run_predictor(model, [None], table)
    np.testing.assert_array_equal(output.labels, [1, 0, 0] * 333)


@pytest.mark.parametrize(
    "model", [GradientBoostingClassifier(n_estimators=2), LogisticRegression()]
)
def test_a_value_that_the_model_rejects_raises_the_models_error(model, monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)
    predictor = Predictor(model.fit(X, y), X, CLASSES)
    values = X[:, :1].copy()
    predictor.predict([ColumnReplacement((0,), values)], labels=False, scores=True)
    values[7] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        predictor.predict([ColumnReplacement((0,), values)], labels=False, scores=True)
    assert predictor.notes == []


def test_labels_are_class_indices_from_predict():
    names = np.array(["well", "ill"])[y]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, names)
    (output,), _ = run_predictor(model, PERMUTATIONS[:1], classes=model.classes_)
    np.testing.assert_array_equal(model.classes_[output.labels], model.predict(permute_column(0)))


def test_a_model_with_only_predict_has_no_scores():
    model = type("Rule", (), {"predict": lambda self, table: (table[:, 0] > 0) * 1})()
    (output,), _ = run_predictor(model, PERMUTATIONS[:1])
    assert output.scores is None
    np.testing.assert_array_equal(output.labels, X[ORDER, 0] > 0)


def test_pairwise_scores_become_one_score_per_class():
    labels = np.arange(len(X)) % 3
    model = SVC(decision_function_shape="ovo").fit(X, labels)
    (output,), _ = run_predictor(model, [None], classes=model.classes_)
    np.testing.assert_allclose(output.scores, SVC().fit(X, labels).decision_function(X))


def test_a_label_outside_the_classes_is_refused():
    with pytest.raises(ValueError, match="must return one of the classes"):
        run_predictor(LogisticRegression().fit(X, y + 1), [None])


def test_noise_is_not_truncated_and_missing_stays_missing():
    table = pd.DataFrame({"a": [1, 2], "b": pd.array([None, 4], "Int64")}, index=[7, 7])
    expected = pd.DataFrame({"a": [1.5, 2.5], "b": pd.array([None, 4.5], "Float64")}, index=[7, 7])
    pd.testing.assert_frame_equal(
        apply_perturbation(table, AdditiveNoise((0, 1), np.full((2, 2), 0.5))), expected
    )


def test_a_small_workload_does_not_import_numba():
    script = """
import sys
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from daskeval.models.perturbations import ColumnReplacement
from daskeval.models.predictor import Predictor
rng = np.random.default_rng(0)
X = rng.normal(size=(500, 20))
model = RandomForestClassifier(100, max_depth=3).fit(X, X[:, 0] > 0)
changes = [ColumnReplacement((j,), order=rng.permutation(500)) for j in range(20)]
Predictor(model, X, model.classes_).predict(changes * 2, labels=False, scores=True)
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
