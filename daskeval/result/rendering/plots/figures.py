"""Figure layout of a plot: on the caller's Axes, in a new figure, or as SVG for the page."""

import io
import math
import re
import threading
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

from daskeval.result.data import ResultData, list_unique
from daskeval.result.rendering.formatting import format_names, get_text_width
from daskeval.result.rendering.plots import style
from daskeval.result.rendering.plots.axes import PlotAxes
from daskeval.result.rendering.plots.charts import CHARTS, Chart, get_available_plots
from daskeval.result.rendering.plots.selection import EmptyPlotError, PlotSelection

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Sizes are in inches.
_DEFAULT_WIDTH, _LARGE_WIDTH = 5.0, 8.2
_FONT_SIZE = 9 / 72
_X_AXIS_HEIGHT = 0.5  # tick labels and the axis label
_PAGE_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": style.TEXT_COLOR,
    "axes.labelcolor": style.MUTED_COLOR,
    "axes.formatter.useoffset": False,
    "axes.unicode_minus": False,
    "xtick.labelcolor": style.TEXT_COLOR,
    "ytick.labelcolor": style.TEXT_COLOR,
    "path.simplify_threshold": 0.2,
    "svg.fonttype": "none",  # the browser has fonts that this machine may lack
    "svg.hashsalt": "daskeval",  # makes the page deterministic
}
# matplotlib's settings and the warning filters are process-wide.
_STYLE_LOCK = threading.Lock()
_REDUNDANT_SVG = re.compile(r'(?<=\d\d\.\d\d)\d+|font-family: [^;"]+;?|(?<=<g) id="[^"]+"')


class SvgImage(NamedTuple):
    title: str
    svg: bytes
    is_wide: bool


def draw_plot(selection: PlotSelection, kind: str | None, ax: Axes | None) -> Axes:
    """Implement `Result.plot`."""
    chart = _select_chart(selection.result, kind)
    _validate_selection(selection)
    figure = None
    if ax is None:
        from matplotlib import pyplot

        figure, ax = pyplot.subplots(layout="constrained")
    elif not hasattr(ax, "set_yticks"):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    axes = PlotAxes(ax)
    try:
        title = chart.draw(axes, selection)
    except EmptyPlotError:
        message = "Nothing to plot yet" if selection.result.partial else "Nothing to plot"
        ax.text(0.5, 0.5, message, ha="center", color=style.MUTED_COLOR, transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    title += " (partial)" * selection.result.partial
    ax.set_title(title, fontsize="medium", **style.get_text_kwargs(title))
    if figure is None:
        _draw_legend(axes, loc="best", fontsize="small", framealpha=0.85, edgecolor="none")
    else:
        legend_rows = _draw_legend_below(axes, _DEFAULT_WIDTH, left=0)
        height = 1.15 * (axes.height + _estimate_rotated_label_height(ax)) + 1 + 0.21 * legend_rows
        figure.set_size_inches((_LARGE_WIDTH if axes.is_wide else _DEFAULT_WIDTH) + 1.6, height)
    return ax


def render_svg(selection: PlotSelection, chart: Chart) -> SvgImage | None:
    """Render `chart` regardless of the caller's matplotlib settings; None if it is empty."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.style import context as style_context

    with _STYLE_LOCK, style_context(["default", _PAGE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure()
        axes = PlotAxes(figure.add_axes((0, 0, 1, 1)))
        try:
            title = chart.draw(axes, selection)
        except EmptyPlotError:
            return None
        figure.set_size_inches(_apply_layout(axes))
        buffer = io.BytesIO()
        canvas: Any = FigureCanvasSVG(figure)
        canvas.print_svg(buffer, metadata=dict.fromkeys(("Creator", "Date")))
    return SvgImage(title, _minify_svg(buffer.getvalue().decode()), axes.is_wide)


def _select_chart(result: ResultData, kind: str | None) -> Chart:
    """A partial result also accepts the kinds that it has no data for yet."""
    available_plots, declared_plots = get_available_plots(result), result.presentation.plots
    if kind is None:
        return CHARTS[(available_plots or declared_plots)[0].chart]
    for plot in declared_plots if result.partial else available_plots:
        if isinstance(kind, str) and plot.kind == kind:
            return CHARTS[plot.chart]
    kinds = format_names(plot.kind for plot in available_plots)
    raise ValueError(f"kind must be one of this result's plot_kinds ({kinds}), got {kind!r}.")


def _validate_selection(selection: PlotSelection) -> None:
    tables, models = selection.result.all_tables.values(), selection.result.models
    metrics = list(dict.fromkeys(name for table in tables for name in list_unique(table, "metric")))
    for parameter, choices in {"model": models, "metric": metrics}.items():
        value = getattr(selection, parameter)
        if value is not None and choices and value not in choices:
            raise ValueError(f"{parameter} must be one of {format_names(choices)}, got {value!r}.")


def _apply_layout(axes: PlotAxes) -> tuple[float, float]:
    """Position the Axes and the legend, and return the figure size.

    Margins are estimated from the label lengths. A layout engine would draw each plot three
    times, and measure with fonts other than the browser's.
    """
    ax = axes.ax
    width = _LARGE_WIDTH if axes.is_wide else _DEFAULT_WIDTH
    left = 0.14 + max(_estimate_text_width(label.get_text()) for label in ax.get_yticklabels())
    left = max(0.65, left + 0.22 * bool(ax.get_ylabel()))
    legend_rows = _draw_legend_below(axes, width, left)
    label_height = _estimate_rotated_label_height(ax)
    bottom = _X_AXIS_HEIGHT + label_height + (0.1 + 0.19 * legend_rows if legend_rows else 0)
    height = bottom + axes.height + 0.1
    ax.set_position((left / width, bottom / height, 1 - (left + 0.2) / width, axes.height / height))
    # Explicit coordinates skip matplotlib's slow automatic positioning.
    ax.set_title("", y=1)
    ax.xaxis.set_label_coords(0.5, -(0.27 + label_height) / axes.height)
    ax.yaxis.set_label_coords((0.18 - left) / (width - left - 0.2), 0.5)
    return width, height


def _minify_svg(svg: str) -> bytes:
    """Halve the size: no indentation, two decimals, and one font declaration."""

    def minify_tag(tag: re.Match[str]) -> str:  # only tags, so that labels are unchanged
        return re.sub(r"\s+", " ", _REDUNDANT_SVG.sub("", tag[0]))

    body = re.sub(r"\n *<", "<", svg[svg.index("<svg") :])
    body = re.sub(r"<[^>]+>", minify_tag, body)
    return body.replace("<svg", f'<svg font-family="{style.SCREEN_FONTS}"', 1).encode()


def _draw_legend_below(axes: PlotAxes, figure_width: float, left: float) -> int:
    """Draw the legend below the Axes, where it covers no data, and return its row count."""
    from matplotlib.transforms import ScaledTranslation

    if not axes.legend:
        return 0
    entry_width = 0.55 + max(_estimate_text_width(label) for _, label in axes.legend)
    shift = max(0.0, left - 0.65)  # long row labels would make the legend too narrow
    column_count = max(1, min(len(axes.legend), int((figure_width - left + shift) / entry_width)))
    offset = ScaledTranslation(-shift, -_X_AXIS_HEIGHT, axes.ax.figure.dpi_scale_trans)
    anchor = {"bbox_to_anchor": (0, 0), "bbox_transform": axes.ax.transAxes + offset}
    spacing = {"borderaxespad": 0.3, "borderpad": 0, "columnspacing": 1.2, "handlelength": 2.4}
    _draw_legend(axes, loc="upper left", ncols=column_count, frameon=False, **anchor, **spacing)
    return math.ceil(len(axes.legend) / column_count)


def _draw_legend(axes: PlotAxes, **kwargs: Any) -> None:
    if axes.legend:
        handles, labels = zip(*axes.legend, strict=True)
        # The labels are set afterwards, because a legend may drop those that start with "_".
        legend = axes.ax.legend(handles, ["-"] * len(labels), **kwargs)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **style.get_text_kwargs(label))


def _estimate_rotated_label_height(ax: Axes) -> float:
    """Return the height of the x tick labels if they are rotated, and otherwise 0."""
    angle = ax.xaxis.majorTicks[0].label1.get_rotation()
    widths = [_estimate_text_width(t.get_text()) for t in ax.get_xticklabels()] if angle else [0]
    return max(widths, default=0) * math.sin(math.radians(angle))


def _estimate_text_width(text: str) -> float:
    """Return an upper estimate for any common sans-serif font."""
    return _FONT_SIZE * sum(
        1.0 if get_text_width(c) > 1 or c in "MWmw@%" else 0.74 if c.isupper() else 0.56
        for c in text
    )
