"""Leaks, drift and categories that inspecting part of the data, or its dtypes, would miss."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from checks.support import get_value, has_note
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import daskeval as de

FEATURES = {
    "continuous": lambda rng, row_count: rng.normal(size=(row_count, 5)),
    "coarse": lambda rng, row_count: rng.integers(4, size=(row_count, 6)),
    "one-hot": lambda rng, row_count: np.eye(4)[rng.integers(4, size=(row_count, 6))].reshape(
        row_count, -1
    ),
}


def get_verdicts(check, X, y, model=None, arguments=None, **options):
    model = GaussianNB() if model is None else model
    return de.evaluate(model, X, y, checks={check: arguments}, **options).verdicts


def get_random_split_verdicts(X, y, rows, rng):
    test, train = np.split(rng.permutation(rows), [len(rows) // 4])
    arguments = {"cv": 2, "model": BernoulliNB(), "interval": "none"}
    return get_verdicts("adversarial_validation", X[train], y[train], None, arguments, test=X[test])


@pytest.mark.parametrize("kind", FEATURES)
def test_oversampling_before_the_split_fails_and_a_valid_split_does_not(kind):
    rng = np.random.default_rng(0)
    X, y = FEATURES[kind](rng, 2000), rng.random(2000) < 0.1
    oversampled = np.r_[np.arange(2000), rng.choice(np.flatnonzero(y), 1600)]
    failures = get_random_split_verdicts(X, y, oversampled, rng).query("status == 'fail'")
    assert failures["reason"].str.contains("that is leakage").tolist() == [True]
    assert (
        not get_random_split_verdicts(X, y, np.arange(2000), rng)["reason"]
        .str.contains("leak")
        .any()
    )


def test_features_from_a_lookup_table_are_not_duplicates():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4))[rng.integers(100, size=2000)], rng.random(2000) < 0.3
    assert (
        not get_random_split_verdicts(X, y, np.arange(2000), rng)["reason"]
        .str.contains("leak")
        .any()
    )


def create_sentences(rng, row_count):
    return [" ".join(f"word{n}" for n in rng.integers(500, size=8)) for _ in range(row_count)]


LEAKS = {
    "last word": lambda rng, y: np.char.add(
        create_sentences(rng, len(y)), np.where(y, " spam", " okay")
    ),
    "ID suffix": lambda rng, y: [
        f"{n}_{'AB'[k]}" for n, k in zip(rng.permutation(len(y)), y, strict=True)
    ],
    "many categories": lambda rng, y: [
        f"c{2 * n + k}" for n, k in zip(rng.integers(400, size=len(y)), y, strict=True)
    ],
    "integer codes": lambda rng, y: 2 * rng.integers(200, size=len(y)) + y,
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leaking_feature_is_named(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = pd.DataFrame({"valid": LEAKS[kind](rng, rng.permutation(y)), "leak": LEAKS[kind](rng, y)})
    aucs = de.leakage(X, y).features.set_index("feature")["auc"]
    assert aucs["leak"] > 0.99
    assert aucs["valid"] == pytest.approx(0.5, abs=0.04)


def test_the_sparsest_of_many_features_is_named_as_a_leak():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.05
    X = sp.hstack([sp.random_array((600, 600), density=0.1, rng=rng), y[:, None]], format="csr")
    verdict = get_verdicts("leakage", X, y, BernoulliNB()).iloc[0]
    assert verdict["status"] == "warn"
    assert "The feature 600," in verdict["reason"]


def test_a_sample_holds_enough_rows_of_a_rare_class():
    y = np.arange(200_000) % 2000 == 0
    result = de.leakage(np.column_stack([y, np.arange(200_000) % 7]), y)
    assert get_value(result, column="low") > 0.95


@pytest.mark.parametrize("drift", ["none", "one feature", "many rare features"])
def test_drift_in_the_sparsest_features_is_found(drift):
    rng = np.random.default_rng(0)
    rates = np.tile(np.r_[np.full(500, 0.3), np.full(800, 0.004)], (2, 1))
    if drift == "one feature":
        rates[:, -1] = 0, 0.45
    elif drift == "many rare features":
        rates[0, 500:900] = rates[1, 900:] = 0
    train, test = (sp.csr_array(rng.random((400, 1300)) < rate, dtype=float) for rate in rates)
    result = de.adversarial_validation(train, test, cv=2, interval="none")
    assert (get_value(result) > 0.6) == (drift != "none")
    assert (result.features["feature"][0] == 1299) == (drift == "one feature")


def create_codes(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"code": rng.integers(5, size=600), "size": rng.normal(size=600)})
    return X, (2 * (X["code"] % 2) + rng.normal(size=600) > 1).astype(int)


def create_one_hot_pipeline():
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["code"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize("kind", ["one-hot", "fitted one-hot", "lightgbm"])
def test_codes_that_a_model_takes_as_categories_get_no_gaussian_noise(kind):
    (X, y), test = create_codes(0), create_codes(1)
    model = create_one_hot_pipeline()
    if kind == "lightgbm":
        model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
        model.fit(X, y, categorical_feature=["code"])
    elif kind == "fitted one-hot":
        model.fit(X, y)
    models = {"categorical": model, "numeric": GaussianNB()}
    checks = {"perturbation_test": {"noise": 1, "features": ["code"], "n_repeats": 2}}
    report = de.evaluate(models, X, y, test=test, checks=checks)
    result = report["perturbation_test"]
    assert get_value(result, "roc_auc", "drop", model="categorical") == 0
    assert get_value(result, "roc_auc", "drop", model="numeric") != 0
    note = "categorical: Binary, categorical, text and constant features were not perturbed: 'code'"
    assert has_note(result, note)
    assert report.verdicts.set_index("model").loc["categorical", "status"] == "skipped"


def test_a_redraw_of_categories_alone_gets_a_verdict():
    arguments = {"noise": 0, "category_noise": 0.5}
    X, y = create_codes(0)
    verdict = get_verdicts(
        "perturbation_test", X.astype({"code": str}), y, create_one_hot_pipeline(), arguments
    ).iloc[0]
    assert verdict["status"] == "warn"
    assert verdict["reason"].startswith("A redraw of 0.5 of the categorical values takes its")


class CodeEncoder(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.codes_ = np.unique(X["code"])
        return self

    def transform(self, X):
        return np.column_stack([X["size"], *(X["code"] == code for code in self.codes_)])


def test_codes_in_an_unfitted_step_of_the_user_get_no_gaussian_noise():
    model = make_pipeline(CodeEncoder(), LogisticRegression())
    report = de.evaluate(model, *create_codes(0), checks="perturbation_test")
    assert has_note(report["perturbation_test"], "not perturbed: 'code'")
