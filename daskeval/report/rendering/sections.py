"""The content of a report that the terminal output and the HTML page share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from daskeval.report.data import ReportData
from daskeval.report.status import find_unevaluated_models
from daskeval.result.data import escape_unprintable
from daskeval.result.rendering.formatting import format_count, format_names, format_paragraph

_STATUSES = ("fail", "warn", "pass", "skipped")  # worst first


class DisplayVerdict(NamedTuple):
    """One row of the verdict table as printable text."""

    status: str
    check: str
    model: str
    subject: str
    reason: str


class Headline(NamedTuple):
    status: str
    text: str
    status_counts: str


def group_verdicts(report: ReportData) -> dict[str, list[DisplayVerdict]]:
    """Return the verdicts by question."""
    table = report.verdicts.reindex(columns=["question", *DisplayVerdict._fields]).astype(object)
    groups: dict[str, list[DisplayVerdict]] = {}
    for question, *names, reason in table.where(table.notna(), "").itertuples(index=False):
        verdict = DisplayVerdict._make([*map(escape_unprintable, names), format_paragraph(reason)])
        groups.setdefault(escape_unprintable(question) or "Verdicts", []).append(verdict)
    return groups


def build_headline(report: ReportData) -> Headline:
    counts = Counter(report.verdicts.get("status", ()))
    if report.info.get("dry_run"):
        status, text = "skipped", "Dry run: nothing was fitted or scored"
    elif report.partial:
        status, text = "fail" if counts["fail"] else "warn", "Partial: the run had not finished"
    elif counts["fail"]:
        status, text = "fail", f"Failed: {format_count(counts['fail'], 'problem')} found"
    elif models := find_unevaluated_models(report.verdicts):
        status, text = "warn", f"Incomplete: no check could evaluate {format_names(models)}"
    elif counts["warn"]:
        status, text = "warn", f"Passed, with {format_count(counts['warn'], 'warning')}"
    else:
        status, text = ("pass", "Passed") if counts["pass"] else ("skipped", "No verdicts")
    return Headline(status, text, ", ".join(f"{counts[s]} {s}" for s in _STATUSES if counts[s]))


def format_data_shapes(info: Mapping[str, Any]) -> list[str]:
    """Return lines such as "train: 800 rows, 20 columns"."""
    lines = []
    for name, shape in (info.get("data") or {}).items():
        counts = [(shape.get("rows"), "row"), (shape.get("columns"), "column")]
        text = ", ".join(format_count(count, noun) for count, noun in counts if count is not None)
        lines.append(f"{escape_unprintable(name)}: {text}")
    return lines


def format_cost(cost: Sequence[Mapping[str, Any]]) -> str:
    """Return text such as "310 fits, 1,250 predictions"."""
    fits, predictions = (sum(row[key] for row in cost) for key in ("fits", "predictions"))
    return f"{format_count(fits, 'fit')}, {format_count(predictions, 'prediction')}"


def deduplicate_notes(report: ReportData) -> dict[str, list[str]]:
    """Return each check's notes, without those of the report or of an earlier check."""
    seen_notes, notes = set(report.notes), {}
    for name, result in report.items():
        notes[name] = [note for note in result.notes if note not in seen_notes]
        seen_notes.update(result.notes)
    return notes
