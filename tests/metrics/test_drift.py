import numpy as np
import pandas as pd
import pytest
from metrics.cases import create_binary, generate_predictions
from scipy import stats

from daskeval.metrics import (
    compute_adversarial_p_value,
    compute_mann_whitney_z,
    compute_stability_index,
)


@pytest.mark.parametrize("ties", [False, True])
def test_z_is_that_of_the_mann_whitney_test(ties):
    predictions = generate_predictions(0, 60, ties=ties)
    class_scores = (
        predictions.scores[predictions.truth == 1],
        predictions.scores[predictions.truth == 0],
    )
    test = stats.mannwhitneyu(*class_scores, False, "greater", method="asymptotic")
    assert compute_mann_whitney_z(predictions) == pytest.approx(stats.norm.isf(test.pvalue))


def test_a_group_is_one_observation():
    predictions, copies = (
        generate_predictions(0, 40),
        np.repeat(np.arange(40), 1 + np.arange(40) % 7),
    )
    grouped = create_binary(
        predictions.truth[copies], scores=predictions.scores[copies], groups=copies
    )
    assert compute_mann_whitney_z(grouped) == pytest.approx(compute_mann_whitney_z(predictions))
    assert (
        compute_mann_whitney_z(
            create_binary(predictions.truth[copies], scores=0.1 + 0 * copies, groups=copies)
        )
        == 0
    )


def test_folds_combine_into_one_p_value():
    assert compute_adversarial_p_value(np.array([1, 2, np.nan])) == pytest.approx(
        stats.norm.sf(3 / 6**0.5)
    )
    assert np.isnan(compute_adversarial_p_value(np.array([np.nan])))
    assert np.isnan(compute_mann_whitney_z(create_binary([1, 1], scores=[0.2, 0.4])))


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        ("a", "b", "str"),
        ("a", "b", "category"),
        ("a", 1, object),
        ([1], {"k": 2}, object),
        ("a", None, "str"),
        (0, 1, int),
        (1, 0, int),
        (1.5, np.nan, float),
        (1, None, "Int64"),
        (True, False, bool),
        (True, None, "boolean"),
        ("2020-01-01", "2021-01-01", "datetime64[s]"),
        ("2020-01-01", None, "datetime64[ns, UTC]"),
    ],
)
def test_stability_index_matches_manual_calculation(first, second, dtype):
    a = pd.Series([first] * 95 + [second] * 5, dtype=dtype)
    b = pd.Series([first] * 100 + [second] * 100, dtype=dtype)
    expected = 0.45 * np.log(0.95 / 0.5) + 0.45 * np.log(0.5 / 0.05)
    assert compute_stability_index(a, b) == pytest.approx(expected)


def test_numbers_are_binned_at_the_deciles_of_the_reference():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=1000), rng.normal(0.5, size=800)
    edges = np.quantile(a, np.arange(1, 10) / 10, method="inverted_cdf")
    fractions = np.bincount(edges.searchsorted(b)) / 800
    expected = ((fractions - 0.1) * np.log(fractions / 0.1)).sum()
    assert compute_stability_index(pd.Series(a), pd.Series(b)) == pytest.approx(expected)


def test_disjoint_numbers_give_a_large_finite_index_and_unique_texts_give_zero():
    index = compute_stability_index(pd.Series(range(100)), pd.Series(range(100, 200)))
    assert index == pytest.approx(9 * 0.095 * np.log(0.1 / 0.005) + 0.9 * np.log(1 / 0.1))
    texts = pd.Series([f"text {i}" for i in range(400)])
    assert compute_stability_index(texts[:200], texts[200:]) == 0
