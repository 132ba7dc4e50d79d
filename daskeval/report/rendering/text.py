"""A report as text for a terminal: verdicts first, then compact tables."""

from daskeval.report.data import ReportData
from daskeval.report.rendering import sections
from daskeval.result.data import escape_unprintable
from daskeval.result.rendering.tables import build_display_tables
from daskeval.result.rendering.text import format_notes, format_section, wrap_text


def format_report(report: ReportData) -> str:
    """Return the summary that the command line prints."""
    blocks = [_format_heading(report)]
    for question, verdicts in sections.group_verdicts(report).items():
        lines = [line for verdict in verdicts for line in _format_verdict(verdict)]
        blocks.append(wrap_text(question, "", "") + lines)
    for name, notes in sections.deduplicate_notes(report).items():
        tables = build_display_tables(report[name], max_ranked_rows=5, brief=True)
        if tables or notes:
            blocks.append(format_section(report[name], tables) + format_notes(notes))
    if report.notes:
        blocks.append(["Notes", *format_notes(report.notes)])
    return "\n\n".join("\n".join(lines) for lines in blocks)


def _format_heading(report: ReportData) -> list[str]:
    headline = sections.build_headline(report)
    lines = [headline.text + (f" ({headline.status_counts})" if headline.status_counts else "")]
    if shapes := sections.format_data_shapes(report.info):
        lines += wrap_text("; ".join(shapes), "", "")
    if report.info.get("dry_run") and (cost := report.info.get("cost")):
        lines.append(f"The run would make {sections.format_cost(cost)}:")
        for row in cost:
            lines.append(f"  {escape_unprintable(row['check']):<24}{sections.format_cost([row])}")
    return lines


def _format_verdict(verdict: sections.DisplayVerdict) -> list[str]:
    status = "SKIP" if verdict.status == "skipped" else verdict.status.upper()
    source = ", ".join(filter(None, [verdict.check, verdict.subject]))
    label = f"{verdict.model} ({source})" if verdict.model else f"({source})"
    return wrap_text(f"{label}: {verdict.reason}", f"  {status:<6}", " " * 8)
