"""--require, evaluated on a report with fixed values."""

import numpy as np
import pandas as pd
import pytest

from daskeval.cli.gate import evaluate_requirements
from daskeval.cli.requirements import parse_requirements, validate_against_classes
from daskeval.data.labels import Classes
from daskeval.report.report import Report
from daskeval.result import Result

MODELS = ["new-forest", "prod"]


def create_result(check, columns, rows, **tables):
    return Result(check, pd.DataFrame(rows, columns=columns.split()), pd.DataFrame(), [], tables)


def create_report(statuses=("pass", "warn", "pass"), partial=False):
    comparison = pd.DataFrame(
        [["prod", "new-forest", "roc_auc", -0.05, -0.09, 0.004, 0.07]],
        columns=["model_a", "model_b", "metric", "difference", "low", "high", "p_value"],
    )
    scores = [
        ["new-forest", "roc_auc", 0.9, 0.85],
        ["prod", "roc_auc", 0.85, 0.79],
        ["baseline", "roc_auc", 0.5, 0.4],
        ["new-forest", "precision", 0.7, np.nan],
        ["prod", "precision", np.nan, np.nan],
        ["new-forest", "recall@fpr=0.01", 0.3, 0.2],
    ]
    permutations = [["new-forest", "roc_auc", 0.01], ["prod", "roc_auc", 0.04]]
    methods = [["prod", "roc_auc", "apparent", 1.0], ["prod", "roc_auc", ".632+", 0.8]]
    noise_rows = [["prod", "roc_auc", 0.1, 0.01], ["prod", "roc_auc", 0.5, 0.2]]
    adversary = [["adversary", "roc_auc", 0.55]]
    results = [
        create_result("score", "model metric estimate low", scores, comparison=comparison),
        create_result("y_randomization", "model metric p_value", permutations),
        create_result("bootstrap", "model metric method estimate", methods),
        create_result("perturbation_test", "model metric noise drop", noise_rows),
        create_result("adversarial_validation", "model metric estimate", adversary),
    ]
    checks = ["score", "score", "adversarial_validation"]
    verdicts = pd.DataFrame({"check": checks, "model": [*MODELS, "adversary"], "status": statuses})
    verdicts["subject"] = ["the model", "the model", "the data"]
    return Report({r.check: r for r in results}, verdicts, partial=partial)


def evaluate_rule(rule, **options):
    return evaluate_requirements(
        parse_requirements([rule], [*MODELS, "baseline"]), create_report(**options), MODELS
    )


@pytest.mark.parametrize(
    ("rule", "met", "values"),
    [
        ("roc_auc>=0.85", [True, True], [0.9, 0.85]),
        (" roc_auc > .85 ", [True, False], [0.9, 0.85]),
        ("roc_auc.low>=0.8", [True, False], [0.85, 0.79]),
        ("new-forest:roc_auc.low>=0.8", [True], [0.85]),
        ("baseline:roc_auc<6e-1", [True], [0.5]),
        ("y_randomization.p_value<=0.03", [True, False], [0.01, 0.04]),
        ("prod:y_randomization.roc_auc.p_value<=0.05", [True], [0.04]),
        ("new-forest-prod:roc_auc.low>=-0.005", [True], [-0.004]),
        ("new-forest-prod:roc_auc>0", [True], [0.05]),
        ("prod-new-forest:roc_auc.low>=-0.005", [False], [-0.09]),
        ("new-forest:recall@fpr=0.01.low>=0.2", [True], [0.2]),
        ("prod:bootstrap.roc_auc>=0.9", [False], [0.8]),
        ("prod:perturbation_test.drop<=0.1", [False], [0.2]),
        ("adversarial_validation.roc_auc<=0.6", [True], [0.55]),
    ],
)
def test_rules(rule, met, values):
    results = evaluate_rule(rule)
    assert [result.met for result in results] == met
    assert [result.value for result in results] == values


@pytest.mark.parametrize("operator", [">=", "<="])
@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        ("prod:precision", "undefined"),
        ("new-forest:precision.low", "undefined"),
        ("prod:mcc", "--metrics"),
        ("prod:cross_validate.roc_auc", "did not run"),
        ("prod-baseline:roc_auc", "no such pair"),
        ("new-forest:bootstrap.roc_auc", "no such model"),
    ],
)
def test_undefined_or_missing_values_are_never_met(subject, reason, operator):
    (result,) = evaluate_rule(f"{subject}{operator}0.5")
    assert not result.met
    assert reason in result.reason


@pytest.mark.parametrize(
    ("rule", "statuses", "met"),
    [
        ("pass", ["pass", "warn", "skipped"], True),
        ("pass", ["pass", "fail", "pass"], False),
        ("new-forest:pass", ["pass", "fail", "pass"], True),
        ("new-forest:pass", ["pass", "pass", "fail"], False),
        ("pass", ["skipped"] * 3, False),
    ],
)
def test_verdicts(rule, statuses, met):
    assert [result.met for result in evaluate_rule(rule, statuses=statuses)] == [met]


@pytest.mark.parametrize("rule", ["pass", "prod:roc_auc>0"])
def test_an_unfinished_report_meets_nothing(rule):
    assert [result.met for result in evaluate_rule(rule, partial=True)] == [False]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("roc_auc", "in quotes"),
        ("roc_auc=0.8", "must compare"),
        ("roc_auc>=nan", "must compare"),
        ("roc_auc>=0,8", "must compare"),
        ("roc_acu>=0.8", "roc_auc"),
        ("roc_auc.lo>=0.8", "Did you mean low"),
        ("y_randomisation.p_value<=0.05", "Did you mean y_randomization"),
        ("roc_auc.p_value<=0.05", "has no p_value"),
        ("low>=0.8", "no metric"),
        ("old:roc_auc>=0.8", "'old' must be one of"),
        ("prod:adversarial_validation.roc_auc<0.6", "about the data"),
    ],
)
def test_bad_rules(rule, message):
    with pytest.raises(ValueError, match=message):
        parse_requirements([rule], MODELS)


@pytest.mark.parametrize(
    ("metric", "has_threshold", "is_rejected"),
    [
        ("recall", False, True),
        ("average_precision", False, True),
        ("roc_auc", True, False),
        ("accuracy", False, False),
        ("accuracy", True, True),
        ("f1_macro", False, False),
    ],
)
def test_asymmetric_metrics_reject_an_inferred_positive_class(metric, has_threshold, is_rejected):
    rules = parse_requirements([f"{metric}>=0.5"], MODELS)
    validate_against_classes(rules, Classes(("ill", "well"), 0), [], has_threshold)
    inferred_classes = Classes(("ill", "well"), 1, is_positive_inferred=True)
    if is_rejected:
        with pytest.raises(ValueError, match="--pos-label"):
            validate_against_classes(rules, inferred_classes, [], has_threshold)
    else:
        assert validate_against_classes(rules, inferred_classes, [], has_threshold) is None
