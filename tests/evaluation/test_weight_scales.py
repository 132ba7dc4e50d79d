"""Sample weights at the limits of floating point."""

import numpy as np
import pytest
from checks.support import create_signal_data, get_value
from pandas.testing import assert_frame_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import daskeval as de

METRICS = ["accuracy", "f1", "mcc", "kappa", "roc_auc", "average_precision", "ks", "log_loss"]


@pytest.mark.parametrize("weight", [1e200, 1e-200, 1.7e308, 5e-324, np.float32(3e38)])
def test_extreme_weights_give_the_report_of_weights_of_one(weight):
    X, y = create_signal_data(80)
    options = {"checks": "cross_validate", "metrics": METRICS, "interval_resamples": 50}
    expected, actual = (
        de.evaluate(LogisticRegression(), X, y, sample_weight=np.full(80, scale), **options)
        for scale in (1.0, weight)
    )
    tables = actual["cross_validate"].all_tables
    for name, table in expected["cross_validate"].all_tables.items():
        if name != "folds":  # it holds timings
            assert_frame_equal(tables[name], table)


@pytest.mark.parametrize("scales", [(1e200, 1e-200), (1e-300, 1)])
def test_classes_of_very_different_scales_keep_their_own_weights(scales):
    X, y = create_signal_data(80)
    weights, model = np.random.default_rng(0).exponential(size=80), GaussianNB().fit(X, y)
    scaled = weights * np.take(scales, y)
    result = de.score(model, X, y, sample_weight=scaled, metrics=["roc_auc", "balanced_accuracy"])
    assert result.summary["estimate"].tolist() == pytest.approx(
        [
            metrics.roc_auc_score(y, model.predict_proba(X)[:, 1], sample_weight=weights),
            metrics.balanced_accuracy_score(y, model.predict(X), sample_weight=weights),
        ]
    )
    assert result.summary["low"].notna().all()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_ordinary_weights_reach_the_fit_unchanged(scale):
    X, y = create_signal_data(80)
    train, test, weights = np.arange(40), np.arange(40, 80), np.full(80, scale)
    result = de.cross_validate(
        LogisticRegression(), X, y, cv=[(train, test)], sample_weight=weights, metrics="log_loss"
    )
    model = LogisticRegression().fit(X[train], y[train], weights[train])
    assert get_value(result) == pytest.approx(
        metrics.log_loss(y[test], model.predict_proba(X[test]))
    )


def test_a_slice_whose_weights_are_all_zero_has_no_score():
    y, slices = [0, 1, 0, 1], ["kept", "kept", "zero", "zero"]
    result = de.score_predictions(y, y, sample_weight=[1, 1, 0, 0], by=slices, metrics="mcc")
    assert get_value(result.slices, value="kept") == 1
    assert np.isnan(get_value(result.slices, value="zero"))
