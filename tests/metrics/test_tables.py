from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from metrics.cases import create_binary, generate_predictions
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from daskeval.metrics import IntervalOptions, build_detail_tables, parse_threshold, select_threshold


def build_tables(predictions, **options):
    return build_detail_tables(predictions, IntervalOptions(**options))


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("ties", [False, True])
def test_small_curves_equal_scikit_learn(weights, ties):
    predictions = generate_predictions(1, 200, ties=ties, weights=weights)
    tables, y = build_tables(predictions), predictions.truth == predictions.positive
    expected = sk.roc_curve(
        y, predictions.scores, sample_weight=predictions.weights, drop_intermediate=False
    )
    np.testing.assert_allclose(tables["roc"][["fpr", "tpr", "threshold"]].T, expected)
    precision, recall, _ = sk.precision_recall_curve(
        y, predictions.scores, sample_weight=predictions.weights
    )
    curve = tables["precision_recall"][["precision", "recall"]].T
    np.testing.assert_allclose(curve, [precision[-2::-1], recall[-2::-1]])
    cells = sk.confusion_matrix(
        predictions.truth, predictions.labels, sample_weight=predictions.weights
    )
    np.testing.assert_allclose(tables["confusion"]["count"], cells.ravel())
    assert tables["confusion"].truth.tolist() == ["class 00"] * 2 + ["class 01"] * 2
    assert set(tables["roc"]["class"]) == {"class 00"}
    for threshold, metric, value in tables["threshold"].iloc[3::97].itertuples(index=False):
        name, flip = ("recall", True) if metric == "specificity" else (metric, False)
        score = getattr(sk, f"{name}_score")
        assert value == pytest.approx(
            score(
                y ^ flip,
                (predictions.scores >= threshold) ^ flip,
                sample_weight=predictions.weights,
            )
        )


def test_large_curves_are_downsampled_to_points_of_the_true_curve():
    predictions = generate_predictions(0, 100_000)
    tables = build_tables(predictions)
    assert max(map(len, tables.values())) <= 1000
    fpr, tpr, thresholds = sk.roc_curve(
        predictions.truth, predictions.scores, drop_intermediate=False
    )
    roc = tables["roc"]
    is_kept = np.isin(thresholds, roc.threshold)
    np.testing.assert_allclose(roc[["fpr", "tpr"]].T, [fpr[is_kept], tpr[is_kept]])
    assert np.trapezoid(roc.tpr, roc.fpr) == pytest.approx(sk.auc(fpr, tpr), abs=1e-4)


@pytest.mark.parametrize("rows", [100, 30_000])
def test_gains_and_calibration_are_deciles(rows):
    predictions = generate_predictions(0, rows)
    tables = build_tables(predictions)
    observed, mean_score = calibration_curve(
        predictions.truth, predictions.scores, n_bins=10, strategy="quantile"
    )
    np.testing.assert_allclose(
        tables["calibration"][["observed", "mean_score"]].T, [observed, mean_score]
    )
    gains = tables["gains"]
    assert gains.rows.tolist() == [rows // 10] * 10
    np.testing.assert_allclose(gains.lift, observed[::-1] / predictions.truth.mean())
    np.testing.assert_allclose(gains.captured, observed[::-1].cumsum() / observed.sum())


def test_tied_scores_stay_in_one_bin():
    gains = build_tables(create_binary([1, 0, 1, 0, 0], scores=[0.9, 0.2, 0.2, 0.2, 0.2]))["gains"]
    assert gains.rows.tolist() == [1, 4]
    assert gains.observed_rate.tolist() == [1, 0.25]


def test_the_roc_band_covers_the_true_curve():
    rng, y, covered = np.random.default_rng(0), np.arange(200) % 2, []
    for _ in range(200):
        roc = build_tables(create_binary(y, scores=rng.normal(size=200) + 1.5 * y))["roc"]
        point = roc[roc.fpr <= 0.1].iloc[-1]
        covered.append(point.low <= stats.norm.sf(stats.norm.isf(0.1) - 1.5) <= point.high)
    assert np.mean(covered) >= 0.92


def test_confidence_bands_widen_with_groups():
    copies = np.repeat(np.arange(150), 16)
    rows = generate_predictions(0, 150).take(copies)
    ungrouped, grouped = build_tables(rows), build_tables(replace(rows, groups=copies))
    for name in ("roc", "calibration"):
        widths = [(t[name].high - t[name].low).mean() for t in (ungrouped, grouped)]
        assert widths[1] > 3 * widths[0]


def test_each_class_is_scored_against_the_rest():
    predictions = generate_predictions(0, 400, 4)
    tables = build_tables(predictions)
    assert set(tables) == {"confusion", "roc", "precision_recall", "calibration", "per_class"}
    per_class = tables["per_class"].pivot(index="class", columns="metric", values="estimate")
    *expected, rows = sk.precision_recall_fscore_support(
        predictions.truth, predictions.labels, average=None
    )
    np.testing.assert_allclose(per_class[["precision", "recall", "f1"]].T, expected)
    auc = sk.roc_auc_score(predictions.truth, predictions.scores, multi_class="ovr", average=None)
    np.testing.assert_allclose(per_class.roc_auc, auc)
    assert tables["per_class"].groupby("class").rows.first().tolist() == rows.tolist()


def test_only_applicable_tables_are_built():
    predictions = generate_predictions(0, 50)
    assert list(build_tables(replace(predictions, scores=None))) == ["confusion"]
    assert "calibration" not in build_tables(replace(predictions, probabilities=False))
    assert list(build_tables(predictions.take(predictions.truth == 0))) == ["confusion"]
    assert pd.isna(build_tables(predictions, method="none")["roc"].low).all()


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("rule", ["f1", "youden", "recall>=0.9", "precision >= 0.8"])
def test_rule_selects_the_optimal_threshold(rule, weights):
    predictions = generate_predictions(0, 300, weights=weights)
    precision, recall, thresholds = sk.precision_recall_curve(
        predictions.truth, predictions.scores, sample_weight=predictions.weights
    )
    precision, recall, thresholds = precision[-2::-1], recall[-2::-1], thresholds[::-1]
    fpr = sk.roc_curve(
        predictions.truth,
        predictions.scores,
        sample_weight=predictions.weights,
        drop_intermediate=False,
    )[0][1:]
    best = {
        "f1": np.argmax(precision * recall / (precision + recall + 1e-300)),
        "youden": np.argmax(recall - fpr),
        "recall>=0.9": np.argmax(recall >= 0.9),
        "precision >= 0.8": np.argmax(recall * (precision >= 0.8)),
    }
    assert select_threshold(predictions, parse_threshold(rule)) == thresholds[best[rule]]


def test_unattainable_precision_raises():
    with pytest.raises(ValueError, match=r"highest precision at any threshold is 0\.5"):
        select_threshold(
            create_binary([1, 0], scores=[0.1, 0.9]), parse_threshold("precision>=0.8")
        )


@pytest.mark.parametrize("spec", ["best", "recall>=90", "recall<=0.9", np.nan, True, [0.5]])
def test_invalid_thresholds_are_rejected(spec):
    with pytest.raises((ValueError, TypeError), match="threshold must"):
        parse_threshold(spec)
