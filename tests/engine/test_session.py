"""A plan may contain a node that was already persisted during planning."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import daskeval as de


def test_max_train_rows_may_equal_the_sample_size_of_other_checks():
    y = np.arange(21_000) % 2
    X = np.random.default_rng(0).normal(size=(21_000, 2)) + y[:, None]
    train, test = (X[:20_500], y[:20_500]), (X[20_500:], y[20_500:])
    report = de.evaluate(GaussianNB(), *train, test=test, max_train_rows=20_000, metrics="roc_auc")
    assert report["y_randomization"].info["failed"] == report["bootstrap"].info["failed"] == 0
    # The fit leaves out 500 of the rows that this one uses.
    expected = roc_auc_score(test[1], GaussianNB().fit(*train).predict_proba(test[0])[:, 1])
    summary = report["score"].summary
    assert summary["estimate"][0] == pytest.approx(expected, abs=0.001)
