"""Whether a table of verdicts amounts to a pass."""

import pandas as pd

from daskeval.evaluation.verdicts.rules import UNDEFINED_REASON

# The `subject` of the verdicts of a check that evaluates no model.
DATA_SUBJECT = "the data"


def is_about_data(verdicts: pd.DataFrame) -> pd.Series:
    """For each verdict, whether its check evaluates the data and no model."""
    return verdicts.reindex(columns=["subject"])["subject"] == DATA_SUBJECT


def find_unevaluated_models(verdicts: pd.DataFrame) -> list[str]:
    """The models for which every requested check was skipped or had no defined metric."""
    table = verdicts.reindex(columns=["model", "status", "reason"])[~is_about_data(verdicts)]
    is_evaluated = (table["status"] != "skipped") & (table["reason"] != UNDEFINED_REASON)
    return [str(model) for model, rows in is_evaluated.groupby(table["model"]) if not rows.any()]


def get_failure_reason(verdicts: pd.DataFrame, is_partial: bool) -> str | None:
    """Why these verdicts are not a pass; None if they are one."""
    table = verdicts.reindex(columns=["check", "status", "reason"])
    if is_partial:
        return "the run had not finished"
    if len(failed_checks := table.loc[table["status"] == "fail", "check"].unique()):
        return f"failed: {', '.join(map(str, failed_checks))}"
    if models := find_unevaluated_models(verdicts):
        return f"no check could evaluate {', '.join(map(repr, models))}"
    is_inconclusive = (table["status"] == "skipped") | (table["reason"] == UNDEFINED_REASON)
    if len(table) and is_inconclusive.all():
        return "no check gave a verdict"
    return None
