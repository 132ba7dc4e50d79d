"""Evaluates requirements on a report. An undefined or missing value never meets one."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from daskeval.checks.registry import ALL_CHECKS
from daskeval.cli.requirements import Requirement
from daskeval.evaluation.check import Check
from daskeval.report.report import Report
from daskeval.report.status import find_unevaluated_models, get_failure_reason, is_about_data
from daskeval.result import Result

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_SCORE_CHECKS = ("score", "score_predictions")
# The checks that a rule without a check name may use, in order of preference.
_ACCURACY_CHECKS = (*_SCORE_CHECKS, "cross_validate", "holdout", "bootstrap")


@dataclass(frozen=True)
class RequirementResult:
    """One requirement, for one model. The field names are the keys in --json output."""

    requirement: str
    check: str | None = None
    model: str | None = None
    metric: str | None = None
    value: float | None = None
    met: bool = False
    reason: str = ""


def evaluate_requirements(
    rules: Sequence[Requirement], report: Report, models: Sequence[str]
) -> list[RequirementResult]:
    """A rule that names no model must hold for each of `models`, which exclude the baseline."""
    models = list(dict.fromkeys([*models, *find_unevaluated_models(report.verdicts)]))
    results = []
    for rule in rules:
        if rule.operator is None:
            results.append(_evaluate_pass_rule(rule, report))
            continue
        check = _select_check(rule, report)
        subjects = [rule.models] if rule.models else [(model,) for model in models or [""]]
        for subject in [(check.data_model,)] if check.subject == "data" else subjects:
            results.append(_evaluate_numeric_rule(rule, report, check, subject))
    return results


def _select_check(rule: Requirement, report: Report) -> Check:
    """The default is the check that the accuracy verdict uses: the first one with a verdict."""
    check = rule.check
    if check is None:
        verdicts = report.verdicts
        names = [*verdicts["check"][verdicts["status"] != "skipped"]] if len(verdicts) else []
        names += [name for name in _ACCURACY_CHECKS if name in report]
        check = ALL_CHECKS[next((name for name in names if name in _ACCURACY_CHECKS), "score")]
    if check.name in _SCORE_CHECKS and check.name not in report:
        return ALL_CHECKS["score" if "score" in report else "score_predictions"]
    return check


def _evaluate_pass_rule(rule: Requirement, report: Report) -> RequirementResult:
    verdicts = report.verdicts
    unmet_result = RequirementResult(rule.text, model=next(iter(rule.models), None))
    if rule.models and len(verdicts):
        is_model = verdicts["model"].isin(rule.models)
        if not is_model.any():
            return replace(unmet_result, reason="no such model")
        verdicts = verdicts[is_model | is_about_data(verdicts)]
    is_dry_run = bool(report.info.get("dry_run"))
    failure = get_failure_reason(verdicts, report.partial or verdicts.empty or is_dry_run)
    return replace(unmet_result, met=failure is None, reason=failure or "no verdict is a failure")


def _evaluate_numeric_rule(
    rule: Requirement, report: Report, check: Check, models: tuple[str, ...]
) -> RequirementResult:
    unmet_result = RequirementResult(rule.text, check.name, "-".join(models), rule.metric)
    if check.name not in report or report.partial or report[check.name].partial:
        return replace(unmet_result, reason=f"{check.name} did not run")
    if (rows := _select_rows(report[check.name], *models)).empty:
        subject = "pair" if len(models) == 2 else "model"
        return replace(unmet_result, reason=f"{check.name} has no such {subject}")
    failed_models = set(report[check.name].info.get("failed_models", ()))
    if failed_models & set(models) or (failed_models and check.subject == "data"):
        return replace(
            unmet_result, reason=f"some replicates of {check.name} failed; see its notes"
        )
    for column, value in check.main_rows.items():
        rows = rows[rows[column] == value] if column in rows else rows
    metric = rule.metric or ("roc_auc" if "roc_auc" in set(rows["metric"]) else None)
    rows = rows if metric is None else rows[rows["metric"] == metric]
    if rows.empty:
        return replace(unmet_result, reason=f"{metric} was not computed; add it with --metrics")
    values = rows.get(rule.field, pd.Series([math.nan])).astype(float)
    name = f"{metric or check.name} {rule.field}"
    if not values.map(math.isfinite).all():
        return replace(unmet_result, reason=f"{name} is undefined")
    assert rule.operator is not None
    worst_value = float(values.min() if rule.operator.startswith(">") else values.max())
    is_met = bool(_OPERATORS[rule.operator](worst_value, rule.limit))
    return replace(
        unmet_result,
        metric=metric,
        value=worst_value,
        met=is_met,
        reason=f"{name} is {worst_value:.6g}",
    )


def _select_rows(result: Result, model: str, other: str | None = None) -> pd.DataFrame:
    """Return the summary of `model`, or its comparison with `other` as `model` minus `other`."""
    if other is None:
        return result.summary[result.summary["model"].astype(str) == model]
    table = result.tables.get("comparison")
    if table is None or table.empty:
        return pd.DataFrame()
    model_a, model_b = table["model_a"].astype(str), table["model_b"].astype(str)
    rows = table[(model_a == model) & (model_b == other)]
    if rows.empty:
        rows = table[(model_a == other) & (model_b == model)]
        rows = rows.assign(difference=-rows["difference"], low=-rows["high"], high=-rows["low"])
    return rows.assign(estimate=rows["difference"])
