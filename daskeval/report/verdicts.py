"""The table of verdicts in question order, and the rules that span several checks."""

from collections.abc import Collection, Iterator, Mapping

import pandas as pd

from daskeval.checks.adversarial_validation.check import find_drifted_features
from daskeval.data.inputs import INDEX_NOTE_PREFIX
from daskeval.data.labels import format_values
from daskeval.engine.graph.failure import summarize_error
from daskeval.evaluation.check import Check
from daskeval.evaluation.verdicts import baseline, rules
from daskeval.evaluation.verdicts.rules import DATA_MODEL, Limits, Verdict, format_score
from daskeval.report.planning import SkipReasons
from daskeval.report.status import DATA_SUBJECT
from daskeval.result import Result

# With no test set, cross-validation judges accuracy if the hold-out has fewer rows than this.
_MIN_HOLDOUT_ROWS = 1000
# The checks that score one test set, in order of preference.
_HOLDOUT_CHECKS = ("score", "score_predictions", "holdout")
_STATUSES = ("pass", "warn", "fail", "skipped")
_COLUMNS = ["check", "model", "status", "reason", "question", "subject"]


def build_verdict_table(
    checks: Collection[Check],
    results: Mapping[str, Result | BaseException],
    limits: Limits,
    models: Collection[str],
    fitted_models: Collection[str],
    has_test: bool = True,
    skip_reasons: SkipReasons | None = None,
) -> pd.DataFrame:
    """`fitted_models` names those of `models` that were passed already fitted."""
    rows, skip_reasons = [], skip_reasons or {}
    successes = {name: result for name, result in results.items() if isinstance(result, Result)}
    for check in checks:
        names = [DATA_MODEL] if check.subject == "data" else models
        verdicts = [
            Verdict(check.question, model, "skipped", reason)
            for (check_name, model), reason in skip_reasons.items()
            if check_name == check.name and model is not None
        ]
        status, reason = "skipped", skip_reasons.get((check.name, None))
        if isinstance(result := results.get(check.name), BaseException):
            cause = summarize_error(type(result).__name__, result).rstrip(".")
            status, reason = "fail", f"The check crashed: {cause}."
        elif result is not None and result.partial:
            reason = "The check had not finished."
        elif result is not None:
            for verdict in _build_check_verdicts(check, successes, limits, has_test):
                verdicts.append(_apply_failures(_add_index_note(verdict, result), result))
        if reason is not None:
            other_models = [name for name in names if (check.name, name) not in skip_reasons]
            verdicts += [Verdict(check.question, name, status, reason) for name in other_models]
        rows += [_build_row(check, verdict, fitted_models) for verdict in verdicts]
    questions = list(dict.fromkeys([*rules.QUESTIONS, *(row["question"] for row in rows)]))
    rows.sort(key=lambda row: (questions.index(row["question"]), row["status"] == "skipped"))
    return pd.DataFrame(rows, columns=_COLUMNS, dtype="str")


def _build_row(check: Check, verdict: Verdict, fitted_models: Collection[str]) -> dict[str, str]:
    if verdict.status not in _STATUSES:
        raise ValueError(
            f"A verdict's status must be one of {_STATUSES}, but {check.name} gave "
            f"{verdict.status!r}."
        )
    is_original = check.subject == "fitted_model" and verdict.model in fitted_models
    model_subject = "this model" if is_original else "a refitted copy"
    subject = DATA_SUBJECT if check.subject == "data" else model_subject
    return {"check": check.name, "subject": subject, **verdict._asdict()}


def _select_accuracy_check(results: Mapping[str, Result], has_test: bool) -> str | None:
    """The check whose scores decide the verdict on accuracy."""
    holdout = next((name for name in _HOLDOUT_CHECKS if name in results), None)
    is_sufficient = holdout is not None and (
        (has_test and holdout != "holdout") or results[holdout].info["rows"] >= _MIN_HOLDOUT_ROWS
    )
    return "cross_validate" if "cross_validate" in results and not is_sufficient else holdout


def _build_check_verdicts(
    check: Check, results: Mapping[str, Result], limits: Limits, has_test: bool
) -> Iterator[Verdict]:
    result, accuracy_check = results[check.name], _select_accuracy_check(results, has_test)
    if check.name in _HOLDOUT_CHECKS and check.name != accuracy_check:
        is_cv = accuracy_check == "cross_validate"
        alternative = "cross-validation" if is_cv else f"the check {accuracy_check!r}"
        for model, rows in rules.iter_model_rows(result, baseline.select_test_rows(result)):
            score = format_score(rows[0]) if rows else "score is undefined"
            score_text = f"On one hold-out of {result.info['rows']:,} rows its {score}"
            reason = f"{score_text}; use {alternative} instead."
            yield Verdict(check.question, model, "skipped", reason)
    else:
        yield from check.build_verdicts(result, limits)
    if check.name == accuracy_check == "cross_validate":
        yield from baseline.build_accuracy_verdicts(result, limits)
    if check.name == accuracy_check:
        yield from baseline.build_comparison_verdicts(result, limits)
    if check.name == "score" and has_test:
        yield from _compare_with_cross_validation(results, limits)


def _compare_with_cross_validation(
    results: Mapping[str, Result], limits: Limits
) -> Iterator[Verdict]:
    """Warn of a test score far from the cross-validated one; fail if it is worse, with drift."""
    complete_results = {name: result for name, result in results.items() if not result.partial}
    if (cv_result := complete_results.get("cross_validate")) is None:
        return
    drift_result = complete_results.get("adversarial_validation")
    drifted_features = find_drifted_features(drift_result, limits) if drift_result else []
    cv_rows = {(row["model"], row["metric"]): row for row in cv_result.summary.to_dict("records")}
    for model, rows in rules.iter_model_rows(results["score"]):
        if not rows or (cv_row := cv_rows.get((model, rows[0]["metric"]))) is None:
            continue
        row, metric = rows[0], rows[0]["metric"]
        loss = rules.compute_improvement(cv_result, metric, cv_row["estimate"], row["estimate"])
        is_disjoint = row["high"] < cv_row["low"] or cv_row["high"] < row["low"]
        if not (is_disjoint and abs(loss) > limits.max_gap):
            continue
        score_text = f"Its {format_score(row)} on the test set, but its {format_score(cv_row)}"
        status = "warn"
        if loss < 0:
            advice = "so check that it was not fitted on the test rows"
        elif drifted_features:
            status, advice = (
                "fail",
                f"and {format_values(drifted_features)} drifted between the sets",
            )
            advice += ", so train it on rows like the test set's"
        else:
            advice = "so look for repeated rows or groups in training, or for changed labels"
        reason = f"{score_text} in cross-validation, {advice}."
        yield Verdict(rules.GENERALISATION_QUESTION, model, status, reason)


def _apply_failures(verdict: Verdict, result: Result) -> Verdict:
    """A failed replicate never improves a verdict."""
    failed_models = result.info.get("failed_models", ())
    if verdict.model in result.info.get("crashed_models", ()):
        reason = "Every replicate failed for this model; the notes give the cause."
        return verdict._replace(status="fail", reason=reason)
    if not (verdict.model in failed_models or (failed_models and verdict.model == DATA_MODEL)):
        return verdict
    if verdict.reason == rules.UNDEFINED_REASON:
        reason = "The replicates that it depends on failed; the notes give the cause."
        return verdict._replace(status="fail", reason=reason)
    reason = f"{verdict.reason.removesuffix('.')}; some replicates failed, so see the notes."
    return verdict._replace(status=verdict.status.replace("pass", "warn"), reason=reason)


def _add_index_note(verdict: Verdict, result: Result) -> Verdict:
    """Labels that are paired with the wrong rows explain any poor result of a model."""
    note = next((note for note in result.notes if note.startswith(INDEX_NOTE_PREFIX)), None)
    is_adverse = verdict.status in ("warn", "fail") and verdict.reason != rules.UNDEFINED_REASON
    if note is None or not is_adverse or verdict.model == DATA_MODEL:
        return verdict
    return verdict._replace(reason=f"{verdict.reason} {note}")
