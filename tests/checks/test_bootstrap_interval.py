"""The width of an interval comes from predictions like those behind its estimate."""

import numpy as np
import pandas as pd
import pytest
from checks.support import create_signal_data, get_value
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import daskeval as de


def get_widths(result, **where):
    summary = result.summary.set_index("metric")
    for column, expected in where.items():
        summary = summary[summary[column] == expected]
    return summary["high"] - summary["low"]


def test_a_forest_on_the_bank_data_has_an_interval_as_wide_as_its_resamples(public_data):
    table = pd.read_csv(public_data / "bank-additional.csv", sep=";").drop(columns="duration")
    X, y = pd.get_dummies(table.drop(columns="y")).to_numpy(float), table["y"]
    model = RandomForestClassifier(40, random_state=0)
    result = de.bootstrap(model, X, y, n_resamples=5, metrics="roc_auc")
    assert 0.999 < get_value(result, method="apparent") < 1
    assert 0.04 < get_widths(result, method="oob").item() < 0.12


@pytest.mark.parametrize("role", [None, "groups"])
def test_a_nearly_perfect_training_score_does_not_set_the_width(role):
    X, y = create_signal_data(600)
    X[1], y[:2] = X[0], (0, 1)  # the only rows that the model cannot memorise
    model = KNeighborsClassifier(15, weights="distance")
    options = {"metrics": ["roc_auc", "gini", "accuracy", "mcc", "brier"]}
    options |= {role: np.arange(600) // 10} if role else {}
    widths = get_widths(de.bootstrap(model, X, y, n_resamples=8, **options), method="oob")
    # Held-out predictions of each row give the width of a fixed model's interval.
    pooled = de.cross_validate(model, X, y, **options).pooled.set_index("metric")
    assert (widths / (pooled["high"] - pooled["low"])).between(0.8, 1.8).all()


def test_resamples_that_leave_out_no_positive_do_not_count_as_an_mcc_of_zero():
    X, y = create_signal_data(40)[0], np.arange(40) < 3
    X[y, 0] += 50
    result = de.bootstrap(KNeighborsClassifier(1), X, y, n_resamples=20, metrics="mcc")
    assert get_value(result, method="oob") == 1
    assert get_value(result, column="n", method="oob") < 20
