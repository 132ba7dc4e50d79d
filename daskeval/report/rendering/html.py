"""A report as HTML: verdicts first, then each check, then what is needed to reproduce the run."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from daskeval.report.data import ReportData
from daskeval.report.rendering import sections
from daskeval.result.data import escape_unprintable
from daskeval.result.rendering import html
from daskeval.result.rendering.formatting import format_count, format_paragraph, shorten_name
from daskeval.result.rendering.html import Section
from daskeval.result.rendering.plots.interactive import build_roc_item, get_bokeh_script
from daskeval.result.rendering.tables import build_raw_table
from daskeval.result.storage.directory import append_page_checksum


def render_page(report: ReportData) -> str:
    """Render one self-contained file."""
    by_check: dict[str, Section] = {}
    has_score_plots = False
    for name, notes in sections.deduplicate_notes(report).items():
        has_scores = bool(report[name].tables.keys() & {"confusion", "roc"})
        repeats_plots = has_scores and has_score_plots
        by_check[name] = html.build_full_section(report[name], notes, repeats_plots=repeats_plots)
        has_score_plots |= has_scores
    needs_bokeh = any(f.curves for s in by_check.values() for f in s.figures + s.collapsed_figures)
    page = html.render_template(
        "report/rendering/templates/page.html",
        **_build_context(report, by_check),
        anchors={name: f"check-{number}" for number, name in enumerate(by_check, 1)},
        build_item=build_roc_item,
        bokeh_script=get_bokeh_script() if needs_bokeh else "",
    )
    return append_page_checksum(page)


def render_notebook_output(report: ReportData) -> str:
    """Render the page with only each check's main plots, and without scripts."""
    notes = sections.deduplicate_notes(report)
    by_check = {name: html.build_brief_section(report[name], notes[name]) for name in report}
    path, context = "report/rendering/templates/notebook.html", _build_context(report, by_check)
    return html.render_template(path, **context, anchors={}, build_item=None)


def _build_context(report: ReportData, by_check: dict[str, Section]) -> dict[str, Any]:
    info, headline = report.info, sections.build_headline(report)
    names = [shorten_name(m, 40) for m in info.get("models") or () if m != info.get("baseline")]
    models = ", ".join(names) if len(names) <= 3 else format_count(len(names), "model")
    cost = pd.DataFrame(info.get("cost") if info.get("dry_run") else None)
    subtitles = [headline.status_counts, models, *sections.format_data_shapes(info)]
    return {
        "headline": headline,
        "subtitles": list(filter(None, subtitles)),
        "questions": sections.group_verdicts(report),
        "cost": [] if cost.empty else [build_raw_table("The run would make", cost, len(cost))],
        "notes": report.notes,
        "sections": by_check,
        "provenance": _format_provenance(info),
    }


def _format_provenance(info: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return what is needed to reproduce the run, as lines by heading."""
    seconds, versions = info.get("seconds"), info.get("versions") or {}
    values = {
        "Models": info.get("models"),
        "Seed": info.get("random_state"),
        "Settings": info.get("settings"),
        "Work": sections.format_cost(info["cost"]) if info.get("cost") else None,
        "Started": info.get("started"),
        "Time": None if seconds is None else f"{seconds:,.1f} seconds",
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()) or None,
    }
    lines = {"Data": sections.format_data_shapes(info)} | {
        k: _format_lines(v) for k, v in values.items()
    }
    return {heading: items for heading, items in lines.items() if items}


def _format_lines(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{escape_unprintable(key)}: {_format_inline(item)}" for key, item in value.items()]
    return [] if value is None else [_format_inline(value)]


def _format_inline(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{key}={_format_inline(item)}" for key, item in value.items())
        return format_paragraph(", ".join(pairs)) or "defaults"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_inline, value))}]"
    return format_paragraph(value)
