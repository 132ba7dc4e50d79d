"""Leaks that a word or a macro AUC hides, and category codes inside a user's function."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import daskeval as de
from daskeval.models.categories import find_categorical_features


def get_leakage_verdict(X, y):
    return de.evaluate(DummyClassifier(), X, y, checks=["leakage"]).verdicts.iloc[0]


@pytest.mark.parametrize(
    ("alphabet", "template", "words"),
    [
        ("abcdefgh", "{0} {1}{2}", ("ok", "no")),
        ("的一是不了人我在有他", "{0}{2}{1}", ("正常", "欺诈")),
    ],
)
def test_a_label_joined_to_other_characters_is_found(alphabet, template, words):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    texts = [
        template.format(*map("".join, rng.choice(list(alphabet), (2, 6))), words[label])
        for label in y
    ]
    assert de.leakage(pd.DataFrame({"note": texts}), y).features["auc"].iloc[0] > 0.99


@pytest.mark.parametrize("class_count", [3, 12])
@pytest.mark.parametrize("kind", ["flag", "amount", "text"])
def test_a_feature_that_separates_one_of_several_classes_is_named(class_count, kind):
    rng = np.random.default_rng(0)
    y = rng.integers(0, class_count, 400)
    refund = {
        "flag": y == 1,
        "amount": np.where(y == 1, rng.uniform(1, 9, 400), 0),
        "text": np.where(y == 1, "sent", "none"),
    }[kind]
    verdict = get_leakage_verdict(pd.DataFrame({"x": rng.normal(size=400), "refund": refund}), y)
    assert verdict["status"] == "warn"
    assert "'refund' alone separates the class '1'" in verdict["reason"]


def test_strong_valid_features_separate_no_class():
    assert de.leakage(*load_wine(return_X_y=True)).features["separated_class"].isna().all()


def test_noise_labels_fail_when_the_baseline_has_no_precision():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)), rng.random(2000) < 0.3
    model = LogisticRegression(class_weight="balanced")
    assert not de.evaluate(model, X, y, checks=["cross_validate"], metrics="precision").passed


def encode_region(table):
    return pd.get_dummies(table.astype({"region": pd.CategoricalDtype(range(5))}))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (encode_region, {1: None}),
        (
            lambda table: table.assign(region=table["region"].map({0: 3, 1: 1, 2: 7, 3: 2})),
            {1: None},
        ),
        (np.log1p, {}),
        (lambda table: table.assign(decade=table["age"] // 10, is_old=table["age"] > 40), {}),
    ],
)
def test_codes_are_found_inside_a_function(function, expected):
    table = pd.DataFrame({"age": np.arange(20, 70), "region": np.arange(50) % 5})
    model = make_pipeline(FunctionTransformer(function), LogisticRegression())
    assert find_categorical_features(model, list(table), table) == expected


def test_codes_given_to_get_dummies_get_no_gaussian_noise():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "region": np.arange(200) % 5})
    y = X["region"] % 2
    model = make_pipeline(FunctionTransformer(encode_region), LogisticRegression()).fit(X, y)
    assert de.perturbation_test(model, X, y, n_repeats=2).summary["drop"].max() == 0


class RateEncoder(BaseEstimator):
    def fit(self, X, y):
        self.rates_ = y.groupby(X["region"]).mean()
        return self

    def transform(self, X):
        return X.assign(region=X["region"].map(self.rates_).fillna(0.5))


@pytest.mark.parametrize("is_array", [False, True])
def test_codes_of_a_fitted_step_or_an_array_get_no_gaussian_noise(is_array):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "region": np.arange(200) % 5})
    y, step = X["region"] % 2, RateEncoder()
    if is_array:
        X, step = X.to_numpy(), FunctionTransformer(lambda A: np.c_[A[:, 0], A[:, 1:] == range(5)])
    model = make_pipeline(step, LogisticRegression()).fit(X, y)
    assert de.perturbation_test(model, X, y, n_repeats=2).summary["drop"].max() == 0


@pytest.mark.parametrize("kind", ["derived", "point_masses"])
def test_independent_rows_that_coincide_are_no_leak(kind):
    rng = np.random.default_rng(0)
    if kind == "derived":
        month, day = rng.integers(0, 12, 800), rng.integers(0, 30, 800)
        X, y = np.c_[month, day, np.sin(month), month * day, 2 * day], month + day > 25
    else:
        X = rng.integers(1, 6, (800, 10))
        X[::4] = rng.integers(1, 6, (200, 1))
        y = X.sum(axis=1) > 30
    checks, test = {"adversarial_validation": {"cv": 2}}, (X[600:], y[600:])
    report = de.evaluate(DummyClassifier(), X[:600], y[:600], test=test, checks=checks)
    assert not report.verdicts["reason"].str.contains("leakage").any()
