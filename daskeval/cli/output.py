"""The last step of every command: evaluate the requirements, print the report and save it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

from daskeval.cli.console import Console
from daskeval.cli.exit_codes import EXIT_REQUIREMENT_NOT_MET, EXIT_SUCCESS
from daskeval.cli.gate import RequirementResult, evaluate_requirements
from daskeval.cli.requirements import Requirement
from daskeval.redaction import redact_known_urls
from daskeval.report.report import Report
from daskeval.result.data import escape_unprintable
from daskeval.result.rendering.text import wrap_text


def finish_command(
    report: Report,
    console: Console,
    rules: Sequence[Requirement],
    models: Sequence[str],
    output_directory: str | None = None,
    input_notes: Sequence[str] = (),
) -> int:
    """`input_notes` were printed before the run; they are added to the saved report and JSON."""
    results = evaluate_requirements(rules, report, models)
    notes = [redact_known_urls(note, *console.urls) for note in input_notes]
    full_report = replace(report, notes=[*notes, *report.notes])
    # Printed first, so that a full disk does not lose the results.
    text = _format_json(full_report, results, notes) if console.json_only else repr(report)
    console.print_result(text)
    if results:
        console.print_message("\n".join(["", "Requirements", *map(_format_result, results)]))
    if output_directory is not None and report.info.get("dry_run"):
        name = escape_unprintable(output_directory)
        console.print_message(f"\nA dry run writes nothing to {name}.")
    elif output_directory is not None:
        path = full_report.save(output_directory) / "report.html"
        console.print_message(f"\nReport: {escape_unprintable(path)}")
    return EXIT_SUCCESS if all(result.met for result in results) else EXIT_REQUIREMENT_NOT_MET


def _format_json(report: Report, results: list[RequirementResult], notes: list[str]) -> str:
    content = report.to_dict()
    for check in report:
        content[check]["notes"] += notes
    if report.info.get("dry_run"):
        content |= {"cost": report.info.get("cost"), "notes": report.notes}
    return json.dumps(content | {"requirements": list(map(asdict, results))}, allow_nan=False)


def _format_result(result: RequirementResult) -> str:
    subject = ", ".join(filter(None, [result.model, result.check]))
    text = f"{result.requirement}{f' ({subject})' if subject else ''}: {result.reason}"
    prefix = f"  {'met' if result.met else 'NOT MET':<9}"
    return "\n".join(wrap_text(escape_unprintable(text), prefix, " " * len(prefix)))
