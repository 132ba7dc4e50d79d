"""A predict_proba that returns values other than probabilities supports only ranking metrics."""

import dask.array as da
import numpy as np
import pytest
from checks.support import create_signal_data, get_value, has_note
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB
from xgboost import XGBClassifier

import daskeval as de

METRICS = ["roc_auc", "log_loss", "brier"]
TRANSFORMS = {
    "percent": lambda scores: 100 * scores,
    "logarithm": np.log,
    "sum of one half": lambda scores: scores / 2,
    "negative": lambda scores: 3 * scores - 1,
}


class TransformedBayes(GaussianNB):
    """Transforms the probabilities of the rows whose last feature is above `min_feature`."""

    def __init__(self, transform_name="percent", min_feature=-np.inf):
        super().__init__()
        self.transform_name, self.min_feature = transform_name, min_feature

    def predict_proba(self, X):
        scores = super().predict_proba(X)
        transformed = TRANSFORMS[self.transform_name](scores)
        return np.where(X[:, -1:] > self.min_feature, transformed, scores)


def assert_only_ranking_metrics(result):
    is_defined = result.summary.groupby("metric")["estimate"].count() > 0
    assert is_defined.to_dict() == {"roc_auc": True, "log_loss": False, "brier": False}
    assert result.calibration is None
    assert has_note(result, "[0, 1]")


@pytest.mark.parametrize("name", [*TRANSFORMS, "logitraw"])
def test_scores_that_are_not_probabilities_are_only_ranked(name):
    X, y = create_signal_data()
    raw_booster = XGBClassifier(objective="binary:logitraw", n_estimators=5, n_jobs=1)
    model = (raw_booster if name == "logitraw" else TransformedBayes(name)).fit(X, y)
    scores = model.predict_proba(X)
    for result in (
        de.score(model, X, y, metrics=METRICS),
        de.score_predictions(y, y_score=scores, metrics=METRICS),
    ):
        assert_only_ranking_metrics(result)
        assert get_value(result, "roc_auc") == pytest.approx(metrics.roc_auc_score(y, scores[:, 1]))


def test_one_invalid_row_makes_the_metric_undefined_in_every_check():
    X, y = create_signal_data()
    X[-1, -1] = 6
    model = TransformedBayes(min_feature=5).fit(X, y)
    for result in (
        de.score(model, da.from_array(X, chunks=(50, -1)), y, metrics=METRICS),
        de.cross_validate(model, X, y, metrics=METRICS),
        de.bootstrap(model, X, y, metrics=METRICS, n_resamples=10),
        de.y_randomization(model, X, y, metrics=METRICS, n_permutations=2),
        de.permutation_importance(model, X, y, metrics=METRICS, n_repeats=2),
    ):
        assert_only_ranking_metrics(result)


def test_rounded_probabilities_are_probabilities():
    X, y = create_signal_data(class_count=3)
    scores = GaussianNB().fit(X, y).predict_proba(X).round(2)
    expected = np.square(scores - np.eye(3)[y]).sum(axis=1).mean()
    result = de.score_predictions(y, y_score=scores, metrics="brier")
    assert get_value(result) == pytest.approx(expected)
