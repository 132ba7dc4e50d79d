"""A result as HTML: one section of a report's page, or the output of a notebook cell."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from daskeval.result.data import LARGE_TABLES, ResultData, escape_unprintable
from daskeval.result.presentation import Plot
from daskeval.result.rendering.descriptions import format_metadata
from daskeval.result.rendering.formatting import format_count, format_paragraph, shorten_name
from daskeval.result.rendering.plots import charts
from daskeval.result.rendering.plots.curves import Curve, build_roc_curves
from daskeval.result.rendering.plots.figures import render_svg
from daskeval.result.rendering.plots.selection import PlotSelection
from daskeval.result.rendering.tables import DisplayTable, build_display_tables, build_raw_table

if TYPE_CHECKING:
    from jinja2 import Environment

# These limits bound the size of the page for any data.
_MAX_MODELS = 6
_MAX_ROWS = 60
_MAX_RANKED_ROWS = 10
_MAIN_PLOT_COUNT = 2
_HIDDEN_TABLES = LARGE_TABLES | {"replicates", "confusion", "calibration"}


class HtmlFigure(NamedTuple):
    """A plot on the page. If it has `curves`, an interactive plot replaces the image."""

    title: str
    caption: str
    data_url: str
    is_wide: bool
    curves: list[Curve]


@dataclass
class Section:
    """The HTML content of one result. The template escapes every value."""

    check: str
    title: str
    description: str
    metadata: list[str]
    notes: list[str]
    tables: list[DisplayTable]
    figures: list[HtmlFigure] = field(default_factory=list)
    collapsed_figures: list[HtmlFigure] = field(default_factory=list)
    collapsed_tables: list[DisplayTable] = field(default_factory=list)


def render_result(result: ResultData) -> str:
    """Render the tables, notes and main plots without scripts, so that any viewer shows them."""
    section = build_brief_section(result, result.notes)
    return render_template("result/rendering/templates/notebook.html", section=section)


def build_brief_section(result: ResultData, notes: list[str]) -> Section:
    section = _create_section(result, notes)
    for plot in charts.get_available_plots(result)[:_MAIN_PLOT_COUNT]:
        section.figures += _render_figures(result, plot, [None])
    return section


def build_full_section(result: ResultData, notes: list[str], *, repeats_plots: bool) -> Section:
    """Include every table and plot. If an earlier section has the same plots, collapse most."""
    section, selection = _create_section(result, notes), PlotSelection(result)
    other_models = [m for m in selection.candidates if m != selection.primary_model]
    for index, plot in enumerate(charts.get_available_plots(result)):
        is_collapsed = repeats_plots and index >= _MAIN_PLOT_COUNT
        figures = section.collapsed_figures if is_collapsed else section.figures
        figures += _render_figures(result, plot, [None])
        if charts.is_single_model(plot, selection) and not repeats_plots:
            figures = section.figures if len(other_models) == 1 else section.collapsed_figures
            figures += _render_figures(result, plot, other_models[: _MAX_MODELS - 1])
    section.collapsed_tables = [
        build_raw_table(escape_unprintable(name), table, _MAX_ROWS)
        for name, table in result.all_tables.items()
        if name not in _HIDDEN_TABLES and not table.empty
    ]
    return section


def render_template(path: str, **values: Any) -> str:
    """Render the template at `path`, relative to the package root. Every value is escaped."""
    return _get_environment().get_template(path).render(values)


@cache
def _get_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("daskeval", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Jinja would sort the keys, and Bokeh defines each object at its first reference.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {f.__name__: f for f in (format_count, format_paragraph, shorten_name)}
    return environment


def _create_section(result: ResultData, notes: list[str]) -> Section:
    tables = build_display_tables(result, max_ranked_rows=_MAX_RANKED_ROWS)
    return Section(
        check=escape_unprintable(result.check),
        title=escape_unprintable(result.presentation.title or result.check),
        description=format_paragraph(result.presentation.description),
        metadata=format_metadata(result),
        notes=notes,
        tables=[table.truncate_rows(_MAX_ROWS) for table in tables],
    )


def _render_figures(result: ResultData, plot: Plot, models: list[Any]) -> Iterator[HtmlFigure]:
    caption = format_paragraph(plot.caption or charts.CAPTIONS.get(plot.chart, ""))
    for model in models:
        selection = PlotSelection(result, model)
        if image := render_svg(selection, charts.CHARTS[plot.chart]):
            data_url = f"data:image/svg+xml;base64,{base64.b64encode(image.svg).decode()}"
            curves = build_roc_curves(selection) if plot.chart == "roc" else []
            yield HtmlFigure(image.title, caption, data_url, image.is_wide, curves)
