"""Other libraries' models, and wrapped ones, through every check that applies to them."""

import numpy as np
import pandas as pd
import pytest
from checks.support import create_signal_frame, get_value
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import daskeval as de

FOLDS = StratifiedKFold(3)
QUICK_CHECKS = {
    "score": {},
    "cross_validate": {"cv": FOLDS},
    "bootstrap": {"n_resamples": 3},
    "y_randomization": {"n_permutations": 3},
    "adversarial_validation": {},
    "perturbation_test": {"n_repeats": 3},
    "permutation_importance": {"n_repeats": 3},
}


def create_numeric_data(seed):
    return create_signal_frame(150, seed)


def create_ordinal_data(seed):
    """Only the categorical feature `a` is informative."""
    X, y = create_numeric_data(seed)
    return X.assign(a=pd.cut(X["a"], [-np.inf, 0, 1, np.inf], labels=["low", "mid", "top"])), y


def create_nominal_data(seed):
    X, y = create_ordinal_data(seed)
    return X.assign(a=X["a"].cat.as_unordered()), y


def create_text_data(seed):
    X, y = create_ordinal_data(seed)
    return [f"the dose was {word} on day {day}" for day, word in enumerate(X["a"])], y


MODELS = {
    "xgboost": (
        XGBClassifier(n_estimators=5, enable_categorical=True, random_state=0),
        create_nominal_data,
    ),
    "lightgbm": (LGBMClassifier(n_estimators=5, verbose=-1, random_state=0), create_nominal_data),
    "search": (GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=2), create_numeric_data),
    "calibration": (CalibratedClassifierCV(LinearSVC(random_state=0), cv=2), create_numeric_data),
    "tf-idf": (make_pipeline(TfidfVectorizer(), LogisticRegression()), create_text_data),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_report_has_the_numbers_of_scikit_learn(name):
    assert_report_matches_scikit_learn(name, *MODELS[name])


def assert_report_matches_scikit_learn(name, model, create_data):
    (X, y), (X_test, y_test) = create_data(0), create_data(1)
    fitted = clone(model).fit(X, y)
    report = de.evaluate(
        {name: fitted}, X, y, test=(X_test, y_test), checks=QUICK_CHECKS, metrics="roc_auc"
    )
    auc = roc_auc_score(y_test, fitted.predict_proba(X_test)[:, 1])
    assert get_value(report["score"], model=name) == pytest.approx(auc, abs=1e-9)
    folds = report["cross_validate"].replicates.query("model == @name")["value"]
    expected = cross_val_score(model, X, y, cv=FOLDS, scoring="roc_auc")
    np.testing.assert_allclose(folds, expected, atol=1e-9)
    assert set(QUICK_CHECKS) - set(report) <= (
        {"perturbation_test"} if create_data is create_text_data else set()
    )
    assert not any(result.info["failed"] for result in report.values())
    if create_data is not create_text_data:
        drops = report["permutation_importance"].summary.set_index("feature")["estimate"]
        assert drops.idxmax() == "a"


class OnlyProbabilities:
    def predict_proba(self, X):
        probability = 1 / (1 + np.exp(0.75 - np.asarray(X)[:, 0]))
        return np.column_stack([1 - probability, probability])


def test_a_plain_object_gets_the_checks_that_do_not_refit():
    (X, y), (X_test, y_test) = create_numeric_data(0), create_numeric_data(1)
    report = de.evaluate({"plain": OnlyProbabilities()}, X, y, test=(X_test, y_test))
    auc = roc_auc_score(y_test, X_test["a"])
    assert get_value(report["score"], "roc_auc", model="plain") == pytest.approx(auc, abs=1e-9)
    assert {"perturbation_test", "permutation_importance"} <= set(report)
    skipped = report.verdicts.query("status == 'skipped'")["check"]
    assert {"cross_validate", "bootstrap", "y_randomization"} <= set(skipped)


def test_refitted_clones_share_one_check_of_their_labels(monkeypatch):
    X, y = create_signal_frame()
    expected = cross_val_score(LogisticRegression(), X, y, cv=FOLDS).mean()
    calls, predict = [], LogisticRegression.predict
    monkeypatch.setattr(LogisticRegression, "predict", lambda *a: calls.append(1) or predict(*a))
    result = de.cross_validate(LogisticRegression(), X, y, cv=FOLDS)
    assert get_value(result, "accuracy") == pytest.approx(expected)
    assert len(calls) == 1


def test_every_clone_uses_predict_where_labels_do_not_follow_scores(monkeypatch):
    X, y = create_signal_frame()
    monkeypatch.setattr(
        LogisticRegression, "predict", lambda m, t: (m.predict_proba(t)[:, 1] > 0.8) * 1
    )
    expected = cross_val_score(LogisticRegression(), X, y, cv=FOLDS).mean()
    result = de.cross_validate(LogisticRegression(), X, y, cv=FOLDS)
    assert get_value(result, "accuracy") == pytest.approx(expected)
