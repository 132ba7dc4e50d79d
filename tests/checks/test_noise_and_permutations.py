import numpy as np
import pandas as pd
import pytest
from checks.support import create_signal_frame, get_replicate_values, get_value, has_note
from numpy.testing import assert_array_equal
from scipy.stats import norm
from sklearn.naive_bayes import GaussianNB

import daskeval as de


class ThresholdClassifier:
    """Predicts 1 where the feature `a` exceeds a threshold, and records each input table."""

    classes_ = np.array([0, 1])

    def __init__(self, threshold=0.0):
        self.threshold, self.tables = threshold, []

    def predict(self, X):
        self.tables.append(X.copy())
        return (X["a"].astype(float) > self.threshold).to_numpy().astype(int)


def test_the_score_under_noise_matches_theory():
    X = pd.DataFrame({"a": 50 * np.random.default_rng(0).normal(size=4000)})
    result = de.perturbation_test(
        ThresholdClassifier(), X, X["a"] > 0, noise=[0, 0.5], metrics="accuracy"
    )
    expected = norm.cdf(X["a"].abs() / (0.5 * X["a"].std())).mean()
    assert get_value(result, noise=0.5) == pytest.approx(expected, abs=0.005)
    assert (get_value(result, noise=0), get_value(result, column="drop", noise=0)) == (1, 0)


def test_noise_is_unbiased_on_integers_and_skips_non_numeric_features():
    rng, model = np.random.default_rng(0), ThresholdClassifier(4)
    X = pd.DataFrame(
        {
            "a": rng.poisson(4, 3000),
            "gappy": pd.array(rng.choice([1, 5, 9, None], 3000), "Int64"),
            "flag": rng.integers(2, size=3000),
            "yes": rng.random(3000) < 0.5,
            "kind": pd.Categorical(rng.choice([10, 20, 30], 3000)),
            "word": rng.choice(["p", "q"], 3000),
        }
    )
    options = {"noise": 0.3, "n_repeats": 1, "metrics": "accuracy", "fast": False}
    result = de.perturbation_test(model, X, X["a"] > 4, **options)
    noisy = next(table for table in model.tables if not table.equals(X))
    added_noise = (noisy["a"] - X["a"]) / X["a"].std()
    assert (added_noise.mean(), added_noise.std()) == pytest.approx((0, 0.3), abs=0.02)
    assert_array_equal(noisy["gappy"].isna(), X["gappy"].isna())
    pd.testing.assert_frame_equal(noisy.iloc[:, 2:], X.iloc[:, 2:])
    assert has_note(result, "'flag', 'yes', 'kind', 'word'")


def test_category_noise_redraws_its_fraction():
    X = pd.DataFrame({"a": np.arange(4000) % 2})
    result = de.perturbation_test(
        ThresholdClassifier(), X, X["a"], category_noise=0.2, metrics="accuracy"
    )
    assert get_value(result, column="drop") == pytest.approx(0.2 / 2, abs=0.006)


def test_a_near_constant_feature_is_named_and_gets_a_second_drop():
    X, _ = create_signal_frame(500)
    X["a"] = np.where(np.arange(500) < 25, 1000.0, 0.0)
    result = de.perturbation_test(
        ThresholdClassifier(), X, (X["a"] > 0).to_numpy(), metrics="accuracy"
    )
    assert get_value(result, column="drop") == pytest.approx(0.95 / 2, abs=0.03)
    assert get_value(result, column="drop_without_near_constant") == 0
    assert has_note(result, "the same in 'a'")


@pytest.mark.parametrize("check", [de.perturbation_test, de.permutation_importance])
def test_models_share_their_draws_whatever_their_feature_order(check):
    X, y = create_signal_frame()
    models = {"one": GaussianNB().fit(X[["b", "a"]], y), "two": GaussianNB().fit(X[["a", "b"]], y)}
    first_scores, second_scores = get_replicate_values(
        check(models, X, y, n_repeats=3, metrics="brier"), "brier"
    ).reshape(2, -1)
    assert first_scores == pytest.approx(second_scores)
    assert first_scores.std() > 0


def test_a_feature_group_is_permuted_together():
    X, y = create_signal_frame()
    X["b"], model = X["a"], ThresholdClassifier(0.75)
    options = {"features": {"pair": ["a", "b"], "other": "c"}, "n_repeats": 2, "fast": False}
    result = de.permutation_importance(model, X, y, **options)
    assert all(table["a"].equals(table["b"]) for table in model.tables)
    assert get_value(result, feature="pair") > 0.15
    assert get_value(result, feature="other") == 0
