"""Semi-supervised models fit on rows labelled -1, and those rows are never scored."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from checks.support import create_signal_data, get_replicate_values, get_value
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import daskeval as de

X, TRUE_Y = create_signal_data(300)
IS_LABELLED = np.random.default_rng(1).random(300) < 0.5
Y = np.where(IS_LABELLED, TRUE_Y, -1)
TEXT_Y = np.array(["no", "yes", -1], object)[Y]
MODEL = SelfTrainingClassifier(GaussianNB())


@pytest.mark.parametrize("y", [Y, TEXT_Y], ids=["integers", "text"])
def test_a_fitted_model_is_scored_on_the_labelled_rows(y, tmp_path):
    fitted = clone(MODEL).fit(X, y)
    result = de.score(fitted, X, y, predictions_to=tmp_path)
    expected = np.mean(fitted.predict(X[IS_LABELLED]) == y[IS_LABELLED])
    assert get_value(result, "accuracy") == pytest.approx(expected)
    assert result.predictions.index.tolist() == np.flatnonzero(IS_LABELLED).tolist()
    assert pd.read_parquet(tmp_path)["row"].tolist() == np.flatnonzero(IS_LABELLED).tolist()


@pytest.mark.parametrize(
    ("model", "y"), [(MODEL, Y), (MODEL, TEXT_Y), (LabelSpreading(gamma=1), Y)]
)
def test_clones_are_fitted_on_the_unlabelled_rows_too(model, y):
    splits, expected = list(KFold(3).split(X)), []
    for train, test in splits:
        train, test = np.union1d(train, np.flatnonzero(~IS_LABELLED)), test[IS_LABELLED[test]]
        probabilities = clone(model).fit(X[train], y[train]).predict_proba(X[test])[:, 1]
        expected.append(np.mean((probabilities - TRUE_Y[test]) ** 2))
    result = de.cross_validate(model, X, y, cv=splits, metrics="brier")
    np.testing.assert_allclose(get_replicate_values(result, "brier"), expected)


def test_unlabelled_rows_of_scored_groups_are_not_fitted_on(monkeypatch):
    groups, fitted_groups, fit = np.arange(300) // 10, [], SelfTrainingClassifier.fit

    def record_fit(self, X, y):
        fitted_groups.extend(X[:, -1])
        return fit(self, X, y)

    monkeypatch.setattr(SelfTrainingClassifier, "fit", record_fit)
    result = de.holdout(MODEL, np.column_stack([X, groups]), Y, groups=groups)
    assert len(fitted_groups) == 300 - 10 * len(set(groups[result.predictions.index]))


def test_every_check_reports_two_classes(workers):
    checks = {
        "score": {},
        "bootstrap": {"n_resamples": 2},
        "y_randomization": {"n_permutations": 2},
        "leakage": {},
        "permutation_importance": {"n_repeats": 2},
    }
    models = {"semi-supervised": MODEL, "supervised": GaussianNB()}
    in_memory = de.evaluate(models, X, Y, checks=checks)
    partitioned = de.evaluate(models, da.from_array(X, (100, 4)), Y, checks=checks, client=workers)
    for check in checks:
        assert in_memory[check].info["classes"] == [0, 1]
        pd.testing.assert_frame_equal(in_memory[check].summary, partitioned[check].summary)


def test_minus_one_is_a_class_for_other_models():
    assert de.cross_validate(GaussianNB(), X, Y).info["classes"] == [-1, 0, 1]
