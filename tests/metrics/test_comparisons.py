from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from metrics.cases import create_binary, draw_resamples, generate_predictions
from scipy import stats

import daskeval as de
from daskeval.metrics import (
    IntervalOptions,
    Metric,
    compare_folds,
    compare_predictions,
    compute_draw_interval,
    compute_fold_interval,
    compute_metrics,
    compute_permutation_p_value,
    resolve_metrics,
)
from daskeval.metrics.comparison import adjust_holm

METRIC_NAMES = ["accuracy", "recall", "f1", "mcc", "roc_auc", "average_precision", "log_loss"]
FOLD_SCORES = np.array([0.81, 0.9, 0.85, 0.78, 0.88])


def compare_pair(a, b, names, **options):
    metrics = resolve_metrics(names, len(a.classes))
    return compare_predictions({"a": a, "b": b}, metrics, IntervalOptions(**options)).set_index(
        "metric"
    )


def test_published_paired_delong(public_data):
    table = pd.read_csv(public_data / "aSAH.csv")
    a, b = (
        create_binary(table.outcome == "Poor", scores=table[name]) for name in ("wfns", "s100b")
    )
    comparison = compare_pair(a, b, ["roc_auc", "gini"])
    expected = [0.0271757822291882, 0.0104061769564846, 0.174214419249478]
    assert comparison.loc["roc_auc", ["p_value", "low", "high"]].tolist() == pytest.approx(
        expected, abs=1e-12
    )
    assert comparison.loc["gini", "high"] == pytest.approx(2 * expected[2])


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (0, 5), (4, 4), (30, 31)])
def test_accuracy_gets_the_exact_mcnemar_test(wins, losses):
    a, b = np.repeat([[1, 0, 1], [0, 1, 1]], [wins, losses, 50], axis=1)
    comparison = compare_pair(create_binary(a | b, a), create_binary(a | b, b), "accuracy").iloc[0]
    assert comparison.test == "mcnemar"
    assert comparison.difference == pytest.approx((wins - losses) / len(a))
    assert comparison.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    assert comparison.low < comparison.difference < comparison.high


@pytest.mark.parametrize("options", [{}, {"weights": True}, {"groups": 30}, {"classes": 3}])
def test_equal_predictions_give_p_of_one(options):
    predictions = generate_predictions(0, 120, **options)
    custom = Metric(lambda y, p, sample_weight=None: np.mean(y == p), "custom")
    comparison = compare_pair(
        predictions, replace(predictions), [*METRIC_NAMES, custom], resamples=100
    )
    assert (comparison.difference == 0).all()
    assert (comparison.p_value == 1).all()
    assert ((comparison.low < 0) & (comparison.high > 0)).all()


@pytest.mark.parametrize(("class_size", "significant"), [(2, False), (30, True)])
def test_perfect_vs_constant_model_is_significant_only_on_enough_rows(class_size, significant):
    y = np.repeat([0, 1], class_size)
    comparison = compare_pair(
        create_binary(y, y, y), create_binary(y, 0 * y, 0 * y), ["roc_auc", "balanced_accuracy"]
    )
    assert (comparison.p_value < 0.05).tolist() == [significant] * 2
    assert (comparison.low < comparison.high).all()


@pytest.mark.parametrize("options", [{"weights": True}, {"groups": 100}, {"classes": 3}])
def test_the_paired_bootstrap_agrees_with_resampling_the_rows(options):
    a, b = (generate_predictions(0, 800, model=model, **options) for model in (0, 1))
    metrics = resolve_metrics(METRIC_NAMES[1:], len(a.classes))
    differences = [
        compute_metrics(a.take(r), metrics) - compute_metrics(b.take(r), metrics)
        for r in draw_resamples(a, 800)
    ]
    comparison = compare_pair(a, b, metrics, resamples=3000)
    assert comparison.test.str.endswith("bootstrap").all()
    assert (comparison.high - comparison.low).to_numpy() == pytest.approx(
        3.92 * np.std(differences, 0), rel=0.1
    )


def test_group_bootstrap_controls_type_i_error_and_has_power():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(25), 10)
    y = np.arange(250) % 2

    def draw_predictions(skill):
        is_correct = rng.random(250) < rng.beta(skill, 1, 25)[groups]
        return create_binary(y, np.where(is_correct, y, 1 - y), groups=groups)

    def compute_rejection_rate(skill, trial_count):
        tests = [
            compare_pair(draw_predictions(skill), draw_predictions(1), "accuracy", resamples=200)
            for _ in range(trial_count)
        ]
        return np.mean([test.p_value.iloc[0] < 0.05 for test in tests])

    assert compute_rejection_rate(1, 400) <= 0.075
    assert compute_rejection_rate(6, 30) > 0.9


def test_holm_adjustment_matches_manual_calculation():
    adjusted = adjust_holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(adjusted, [0.04, 0.09, np.nan, 0.09, 0.025, 0.9])


def test_every_pair_is_compared_and_adjusted_within_its_metric():
    models = {name: generate_predictions(0, 300, model=i) for i, name in enumerate("abc")}
    models["c"] = replace(models["c"], scores=None)
    table = compare_predictions(
        models, resolve_metrics(["accuracy", "roc_auc"], 2), IntervalOptions()
    )
    accuracy, auc = table[table.metric == "accuracy"], table[table.metric == "roc_auc"]
    assert (accuracy.model_a + accuracy.model_b).tolist() == ["ab", "ac", "bc"]
    assert accuracy.p_adjusted.min() == pytest.approx(min(3 * accuracy.p_value.min(), 1))
    np.testing.assert_array_equal(auc.p_adjusted, [auc.p_value.iloc[0], np.nan, np.nan])


def test_comparison_of_one_model_is_empty():
    assert compare_predictions(
        {"a": generate_predictions(0, 9)}, resolve_metrics("f1", 2), IntervalOptions()
    ).empty


@pytest.mark.parametrize("repeats", [1, 10])
def test_the_fold_interval_counts_the_folds_of_one_repeat(repeats):
    values = np.tile(FOLD_SCORES, repeats)
    expected = stats.t.interval(
        0.95, 4, FOLD_SCORES.mean(), values.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    )
    assert compute_fold_interval(values, 5, 0.25, 0.95, (0, 1)) == pytest.approx(expected)


def test_the_fold_interval_skips_undefined_folds_and_contains_the_fixed_model_interval():
    with_nan = compute_fold_interval(np.append(FOLD_SCORES, [np.nan] * 2), 7, 0.25, 0.95, (0, 1))
    assert with_nan == pytest.approx(compute_fold_interval(FOLD_SCORES, 5, 0.25, 0.95, (0, 1)))
    assert compute_fold_interval(np.ones(5), 5, 0.25, 0.95, (0, 1), (0.9, 1)) == (0.9, 1)
    assert np.isnan(compute_fold_interval(np.ones(5), 5, 0.25, 0.95, (0, 1))).all()
    assert np.isnan(compute_fold_interval(np.array([0.8, np.nan]), 2, 1, 0.95, (0, 1))).all()


def test_folds_are_compared_by_the_corrected_t():
    other = np.array([0.8, 0.84, 0.85, 0.7, 0.86])
    values = {"a": FOLD_SCORES[:, None], "b": other[:, None], "same": FOLD_SCORES[:, None]}
    table = compare_folds(values, resolve_metrics("accuracy", 2), 5, 0.25, 0.95)
    t = stats.ttest_rel(FOLD_SCORES, other).statistic * np.sqrt((1 / 5) / (1 / 5 + 1 / 4))
    assert table.p_value.tolist() == pytest.approx([2 * stats.t.sf(t, 4), 1, 2 * stats.t.sf(t, 4)])


def test_draws_get_the_t_interval_of_their_mean():
    expected = stats.ttest_1samp(FOLD_SCORES, 0).confidence_interval(0.9)
    assert compute_draw_interval(FOLD_SCORES, 0.9, (0, 1)) == pytest.approx(tuple(expected))
    assert np.isnan(compute_draw_interval(FOLD_SCORES[:1], 0.9, (0, 1))).all()


def test_permutation_p_values():
    null = np.array([0.1, 0.2, 0.3, 0.4])
    assert compute_permutation_p_value(0.9, null, True) == 1 / 5
    assert compute_permutation_p_value(0.9, null, False) == 1
    assert compute_permutation_p_value(0.1 + 0.2, null, True) == 3 / 5
    assert compute_permutation_p_value(0.95, np.full(99, 0.95), True) == 1
    assert compute_permutation_p_value(0.9, np.full(99, np.nan), True) == 1
    assert np.isnan(compute_permutation_p_value(np.nan, null, True))


def test_an_accuracy_interval_contains_zero_when_mcnemar_does_not_reject():
    truth = np.arange(8) % 2
    worse = np.where(np.arange(8) < 5, 1 - truth, truth)
    result = de.score_predictions(truth, y_pred={"a": truth, "b": worse}, metrics="accuracy")
    assert result.comparison[["p_value", "low"]].to_numpy().tolist() == [[2 / 2**5, 0]]
