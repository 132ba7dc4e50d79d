"""The interactive ROC plot, whose tooltip shows the threshold at each point."""

from typing import Any

from daskeval.result.rendering.plots import style
from daskeval.result.rendering.plots.axes import get_floats
from daskeval.result.rendering.plots.curves import ROC_AXIS_LABELS, UNIT_RANGE, Curve

# Names reach Bokeh only as data of a column, which it shows as text. In a title, a legend or
# this template they could be parsed as TeX or HTML.
_TOOLTIPS = [
    ("curve", "@name"),
    ("threshold", "@threshold"),
    ("recall", "@tpr{0.000}"),
    ("false positive rate", "@fpr{0.000}"),
]


def build_roc_item(curves: list[Curve]) -> dict[str, Any]:
    """Return the plot as JSON values for ``Bokeh.embed.embed_item``."""
    from bokeh import models
    from bokeh.embed import json_item

    plot = _create_plot()
    lines = []
    for curve in curves:
        rows, color, is_background = curve.rows, curve.style.color, curve.is_background
        columns = ("fpr", "tpr", "low", "high") if curve.has_band else ("fpr", "tpr")
        data: dict[str, Any] = {name: get_floats(rows, name).round(4).tolist() for name in columns}
        data["name"] = rows["name"].fillna("").tolist()
        data["threshold"] = [f"{value:.6g}" for value in rows["threshold"].astype(float)]
        source = models.ColumnDataSource(data)
        if curve.has_band:
            band = models.VArea(x="fpr", y1="low", y2="high", fill_color=color, fill_alpha=0.14)
            plot.add_glyph(source, band)
        dashes, width = [2 * length for length in curve.style.dashes], 1 if is_background else 2
        line = models.Line(x="fpr", y="tpr", line_color=color, line_width=width, line_dash=dashes)
        lines.append(plot.add_glyph(source, line, level="underlay" if is_background else "glyph"))
    hover = models.HoverTool(renderers=lines, tooltips=_TOOLTIPS, line_policy="nearest", limit=1)
    plot.add_tools(hover)
    return dict(_renumber_ids(json_item(plot), {}))


def get_bokeh_script() -> str:
    """Return the source of BokehJS, which the page embeds to work offline."""
    from bokeh.resources import Resources

    return "\n".join(Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw)


def _create_plot() -> Any:
    from bokeh import models
    from bokeh.models.annotations.geometry import Slope

    plot = models.Plot(
        x_range=models.Range1d(start=UNIT_RANGE[0], end=UNIT_RANGE[1]),
        y_range=models.Range1d(start=UNIT_RANGE[0], end=UNIT_RANGE[1]),
        sizing_mode="stretch_width",
        height=330,
        min_border_right=20,
        toolbar_location=None,
        outline_line_color=None,
    )
    sides: dict[Any, Any] = {0: "below", 1: "left"}
    for dimension, side in sides.items():
        axis = models.LinearAxis(
            axis_label=ROC_AXIS_LABELS[dimension],
            axis_label_text_color=style.MUTED_COLOR,
            axis_label_text_font=style.SCREEN_FONTS,
            axis_label_text_font_size="12px",
            axis_label_text_font_style="normal",
            axis_line_color=style.AXIS_COLOR,
            major_label_text_color=style.TEXT_COLOR,
            major_label_text_font=style.SCREEN_FONTS,
            major_label_text_font_size="12px",
            major_tick_line_color=None,
            minor_tick_line_color=None,
        )
        plot.add_layout(axis, side)
        grid = models.Grid(dimension=dimension, axis=axis, grid_line_color=style.GRID_COLOR)
        plot.add_layout(grid)
    diagonal = Slope(gradient=1, y_intercept=0, line_color=style.MUTED_COLOR, line_dash=[3, 4])
    plot.add_layout(diagonal)
    return plot


def _renumber_ids(value: Any, ids: dict[str, str]) -> Any:
    """Bokeh's object IDs are process-wide, but the same report must give the same page."""
    if isinstance(value, list | tuple):
        return [_renumber_ids(item, ids) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: ids.setdefault(item, f"p{len(ids)}")
        if key in ("id", "root_id")
        else _renumber_ids(item, ids)
        for key, item in value.items()
    }
