"""With 2,000 noise features on 50 rows, any use of the test rows would inflate the score."""

import numpy as np
import pytest
from checks.support import get_value
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import daskeval as de

SEEDS = range(30)
# One seed's AUC has a standard deviation near 0.11, so this is three standard errors.
CHANCE_LEVEL = pytest.approx(0.5, abs=0.06)


def create_noise_data(seed):
    return np.random.default_rng(seed).normal(size=(50, 2000)), np.arange(50) % 2


def create_selection_pipeline():
    return make_pipeline(SelectKBest(k=20), LogisticRegression())


def average_over_seeds(compute_score, seeds=SEEDS):
    return np.mean([compute_score(*create_noise_data(seed)) for seed in seeds], axis=0)


def test_feature_selection_before_the_split_inflates_the_score():
    def compute_auc(X, y):
        selected = SelectKBest(k=20).fit_transform(X, y)
        return get_value(de.cross_validate(LogisticRegression(), selected, y), "roc_auc")

    assert average_over_seeds(compute_auc, range(3)) > 0.9


def test_a_pipeline_that_selects_features_scores_at_chance_level():
    def compute_auc(X, y):
        return get_value(de.cross_validate(create_selection_pipeline(), X, y, metrics="roc_auc"))

    assert average_over_seeds(compute_auc) == CHANCE_LEVEL


@pytest.mark.slow
def test_every_point_of_the_feature_curve_is_chance():
    def compute_curve(X, y):
        result = de.feature_curve(LogisticRegression(), X, y, cv=2, n_features=[1, 10, 100, 2000])
        return result.summary["estimate"].to_numpy()

    assert list(average_over_seeds(compute_curve)) == [CHANCE_LEVEL] * 4


def test_a_threshold_tuned_for_f1_does_not_beat_predicting_every_row_positive():
    def compute_f1(X, y):
        return get_value(
            de.cross_validate(create_selection_pipeline(), X, y, metrics="f1", threshold="f1")
        )

    assert average_over_seeds(compute_f1) <= 2 * 25 / (2 * 25 + 25)
