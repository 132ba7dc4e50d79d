"""What has not been shown to work does not pass, and no sentence contradicts its numbers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from checks.support import (
    create_signal_data,
    create_signal_frame,
    create_spy_case,
    get_value,
    has_note,
)
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.cli import main

CUSTOMERS, MONTHS = np.tile(np.arange(50), 12), np.repeat(np.arange(12), 50)


def get_verdict(report, check):
    return report.verdicts.query("check == @check").iloc[0]


def test_panel_data_with_noise_labels_does_not_meet_the_gate(tmp_path, capsys):
    X, y = create_signal_data(600, strength=0)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, customer=CUSTOMERS, month=MONTHS)
    table.to_csv(path := tmp_path / "panel.csv", index=False)
    options = "--target y --groups customer --time month --model logistic --require pass"
    assert main(["run", str(path), *options.split(), "--checks", "score,cross_validate"]) == 1
    assert "does not exceed chance level" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(5)])
@pytest.mark.parametrize("late_customer_count", [0, 8])
def test_panel_data_is_evaluated_forward_in_time(cv, late_customer_count):
    X, y = create_signal_data(600)
    kept = (late_customer_count <= CUSTOMERS) | (MONTHS > CUSTOMERS)
    X, y, groups, time = X[kept], y[kept], CUSTOMERS[kept], MONTHS[kept]
    result = de.cross_validate(GaussianNB(), X, y, groups=groups, time=time, cv=cv)
    assert len(result.predictions) > 0.8 * len(y)
    for fold, rows in result.predictions.groupby("fold"):
        start = rows.index.min()
        fitted = GaussianNB().fit(X[:start], y[:start])
        expected = roc_auc_score(y[rows.index], fitted.predict_proba(X[rows.index])[:, 1])
        assert get_value(result.replicates, "roc_auc", "value", fold=fold) == pytest.approx(
            expected
        )


def test_a_panel_with_one_label_a_group_keeps_the_groups_apart():
    model, X, _ = create_spy_case(600)
    result = de.holdout(model, X, CUSTOMERS % 2, groups=CUSTOMERS, time=MONTHS)
    train, test = model.log[0]["rows"], result.predictions.index
    assert MONTHS[train].max() < MONTHS[test].min()
    assert not set(CUSTOMERS[train]) & set(CUSTOMERS[test])


def test_a_model_that_no_check_could_evaluate_has_not_passed(tmp_path):
    X, y = create_signal_data()
    models = {"frozen": FrozenEstimator(GaussianNB().fit(X, y)), "refitted": GaussianNB()}
    report = de.evaluate(models, X, y, checks=["cross_validate", "leakage"])
    assert not report.passed
    assert repr(report).startswith("Incomplete: no check could evaluate 'frozen'")
    directory = str(report.save(tmp_path / "report"))
    expected = {"pass": 1, "roc_auc>=0.5": 1, "refitted:pass": 0}
    assert {rule: main(["show", directory, "--require", rule]) for rule in expected} == expected


def test_a_run_passes_only_with_a_verdict():
    X, y = create_signal_data()
    assert de.evaluate(GaussianNB(), X, y, checks="leakage").passed
    assert not de.evaluate(GaussianNB(), X, y, checks="adversarial_validation").passed
    assert not de.evaluate(GaussianNB(), X, y, dry_run=True).passed


class FailsWithFirstRow(GaussianNB):
    def fit(self, X, y):
        if X[0, -1] != 0:
            raise ArithmeticError("no first row")
        return super().fit(X, y)


def test_an_estimate_without_its_failed_replicates_meets_no_gate(tmp_path):
    _, X, y = create_spy_case()
    report = de.evaluate(FailsWithFirstRow(), X, y, checks="cross_validate")
    directory = str(report.save(tmp_path / "report"))
    assert main(["show", directory, "--require", "roc_auc>=0.5"]) == 1


def compute_cost(y_true, y_pred):
    y_true, y_pred = np.asarray(y_true), np.asarray(y_pred)
    return np.mean(5 * (y_true > y_pred) + (y_true < y_pred))


COST = de.Metric(compute_cost, needs="labels", greater_is_better=False, name="cost")


def create_noise(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(1500, 3)), (rng.random(1500) < 0.3).astype(int)


@pytest.mark.parametrize("threshold", [1 / 6, "recall>=0.99", "f1"])
def test_the_baseline_takes_the_threshold(threshold):
    test = create_noise(1)
    options = {"test": test, "checks": "score", "metrics": [COST], "threshold": threshold}
    report = de.evaluate(LogisticRegression(), *create_noise(0), **options)
    assert get_value(report["score"], model="baseline") == pytest.approx(np.mean(test[1] == 0))
    assert not report.passed


@pytest.mark.parametrize("check", ["score", "cross_validate"])
@pytest.mark.parametrize("metric", [COST, "f1", "recall"], ids=["cost", "f1", "recall"])
def test_random_predictions_do_not_exceed_chance_by_their_positive_rate(check, metric):
    options = {"test": create_noise(1), "checks": check, "metrics": [metric]}
    report = de.evaluate(DummyClassifier(strategy="uniform"), *create_noise(0), **options)
    assert get_verdict(report, check)["status"] == "fail"


def test_a_threshold_does_not_lower_the_accuracy_to_beat():
    options = {"test": create_noise(1), "checks": "score", "metrics": "accuracy", "threshold": 0.28}
    assert not de.evaluate(LogisticRegression(), *create_noise(0), **options).passed


def test_an_accuracy_below_chance_is_not_reported_as_exceeding_it():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.11).astype(int)
    X = rng.normal(size=(4000, 2)) + y[:, None]
    model = LogisticRegression(class_weight={0: 1, 1: 30})
    report = de.evaluate(model, X[::2], y[::2], test=(X[1::2], y[1::2]), checks="score")
    reason = get_verdict(report, "score")["reason"]
    assert "exceeds chance level" not in reason
    assert f"does not exceed the {np.mean(y[1::2] == 0):.3f}" in reason


def test_labels_with_a_reordered_index_are_named_in_notes_and_verdicts():
    X, y = create_signal_frame(600)
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    report = de.evaluate(GaussianNB(), X, shuffled, checks="cross_validate")
    assert has_note(report["cross_validate"], "index of y")
    failures = report.verdicts.query("status == 'fail'")["reason"]
    assert failures.str.contains("index of y.*reorder with .loc").tolist() == [True]
    assert not has_note(de.cross_validate(GaussianNB(), X, shuffled.loc[X.index]), "index")


ENDLESS_SPLITS = itertools.repeat((np.arange(100), np.arange(100, 200)))


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        ("y_randomization", {"n_permutations": 10**9}),
        ("bootstrap", {"n_resamples": 10**9}),
        ("cross_validate", {"n_repeats": 10**9}),
        ("cross_validate", {"cv": ENDLESS_SPLITS}),
        ("permutation_importance", {"n_repeats": 10**9}),
        ("perturbation_test", {"n_repeats": 10**9}),
        ("score", {"interval_resamples": 10**9}),
    ],
)
def test_counts_past_the_limit_are_rejected_in_a_dry_run(check, arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must .* at most"):
        de.evaluate(GaussianNB(), *create_signal_data(), checks={check: arguments}, dry_run=True)
