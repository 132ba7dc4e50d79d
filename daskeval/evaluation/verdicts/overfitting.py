"""Rules on the gap between the training score and the held-out score."""

from daskeval.data.labels import format_values
from daskeval.evaluation.operations.rare_classes import MIN_CLASS_UNITS
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, SummaryRow, Verdict
from daskeval.result import Result


def _explain_gap(result: Result, metric: str, gap: float, limits: Limits) -> str | None:
    """Return a closing clause, if rare classes alone can account for the gap."""
    rare_classes = result.info.get("rare_classes")
    if not rare_classes or metric not in rare_classes["metrics"]:
        return None
    if gap > rare_classes["share"] + (1 - rare_classes["share"]) * limits.max_gap:
        return None
    return (
        f"but class {format_values(rare_classes['classes'])}, with fewer than {MIN_CLASS_UNITS} "
        f"rows or "
        "groups, can account for the gap to the training score; merge rare classes or get more rows"
    )


def build_overfitting_verdict(
    result: Result,
    limits: Limits,
    row: SummaryRow,
    training_score: float,
    *,
    score_text: str,
    if_overfitted: str,
    if_passed: str,
    interval_row: SummaryRow | None = None,
) -> Verdict:
    """The reason is `score_text` and a conclusion. `interval_row` defaults to `row`."""
    status, conclusion = "pass", f": {if_passed}"
    gap, *gaps_to_bounds = (
        rules.compute_improvement(result, row["metric"], training_score, row[column])
        for column in ("estimate", "low", "high")
    )
    # Overfitted: the training score is over `max_gap` better, and outside the confidence interval.
    if gap > limits.max_gap and not min(gaps_to_bounds) <= 0:
        cause = _explain_gap(result, row["metric"], gap, limits)
        status, conclusion = "warn", f", {cause}" if cause else f": {if_overfitted}"
    elif caveat := rules.check_interval_width(interval_row or row, limits):
        status, conclusion = "warn", f", {caveat}"
    reason = f"{score_text}{conclusion}."
    return Verdict(rules.GENERALISATION_QUESTION, row["model"], status, reason)
