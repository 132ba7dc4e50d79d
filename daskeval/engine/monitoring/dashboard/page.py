"""The Bokeh page. User-supplied text appears only in escaped HTML, never where Bokeh parses TeX."""

import time
from collections.abc import Callable
from html import escape
from typing import Any

from bokeh.document import Document
from bokeh.models import BasicTicker, Column, ColumnDataSource, Range1d, Row
from bokeh.models.annotations.geometry import Span
from bokeh.models.widgets.markups import Div
from bokeh.plotting import figure
from dask.utils import format_time
from distributed import Scheduler
from distributed.dashboard.components.scheduler import env
from distributed.dashboard.core import BokehApplication
from distributed.dashboard.scheduler import template_variables
from tornado.ioloop import IOLoop

from daskeval.engine.monitoring.dashboard import JobsByKey, JobState

_REFRESH_MILLISECONDS = 500
# Figures are built on the scheduler's event loop, so only the first few jobs have them.
_MAX_JOBS_WITH_PLOTS = 4
_PLOT_WIDTH = 290
_BLUE, _RED, _GREY = "#0072B2", "#D55E00", "#595959"
_STYLE = f"""
h2 {{ font-size: 17px; margin: 0 0 6px; }}
small, th {{ color: {_GREY}; font-size: 13px; font-weight: normal; }}
th, td {{ padding: 2px 24px 2px 0; text-align: left; font-variant-numeric: tabular-nums; }}
progress {{ width: 260px; accent-color: {_BLUE}; }}
p {{ margin: 0; width: {_PLOT_WIDTH - 10}px; overflow: hidden; text-overflow: ellipsis;
     white-space: nowrap; }}
.alert {{ color: {_RED}; font-weight: bold; }}
"""


def add_page(scheduler: Scheduler, get_jobs: Callable[[], JobsByKey]) -> str:
    """Serve the page beside Dask's own, and return its path."""
    router = scheduler.http_application
    prefix: str = next(app.prefix for app in router.applications if hasattr(app, "app_paths"))
    variables = template_variables(scheduler)
    pages = {"/daskeval": lambda _, extra, document: _build_document(document, extra, get_jobs)}
    application = BokehApplication(pages, scheduler, prefix, variables)
    router.add_application(application)
    application.initialize(IOLoop.current())
    application.start()
    variables["pages"].append("daskeval")  # The navigation bar of every page reads this list.
    return f"{prefix}/daskeval"


def _build_document(
    document: Document, extra: dict[str, Any], get_jobs: Callable[[], JobsByKey]
) -> None:
    placeholder = _create_div("No daskeval job has run on this cluster yet.")
    root = Column(sizing_mode="stretch_width", spacing=20, margin=(10, 10))
    views: dict[tuple[str, str], _JobView] = {}

    def refresh_views() -> None:
        nonlocal views
        jobs = get_jobs()
        views = {key: views.get(key) or _JobView() for key in jobs}
        for index, (key, job) in enumerate(jobs.items()):
            views[key].render_job(job, with_plots=index < _MAX_JOBS_WITH_PLOTS)
        root.children = [view.root for view in views.values()] or [placeholder]

    refresh_views()
    document.add_periodic_callback(refresh_views, _REFRESH_MILLISECONDS)
    document.title = "Dask: daskeval"
    document.add_root(root)
    document.template = env.get_template("simple.html")
    document.template_variables.update(extra)


def _create_div(html: str = "") -> Div:
    return Div(text=html, disable_math=True, stylesheets=[_STYLE])


class _JobView:
    def __init__(self) -> None:
        self._table = _create_div()
        self._plot_row = Row(sizing_mode="stretch_width", styles={"flex-wrap": "wrap"})
        self._plots: dict[tuple[str, int], _HistogramPlot] = {}
        self.root = Column(children=[self._table, self._plot_row], sizing_mode="stretch_width")

    def render_job(self, job: JobState, with_plots: bool) -> None:
        self._table.text = _format_job_html(job)
        plotted_series = {
            (check["name"], index): (check, series)
            for check in (job["checks"] if with_plots else [])
            for index, series in enumerate(check["series"])
            if series["mean"] is not None
        }
        self._plots = {key: self._plots.get(key) or _HistogramPlot() for key in plotted_series}
        for key, (check, series) in plotted_series.items():
            self._plots[key].render_series(check, series)
        self._plot_row.children = [plot.root for plot in self._plots.values()]


class _HistogramPlot:
    def __init__(self) -> None:
        self._state: tuple[Any, ...] = ()
        self._caption = _create_div()
        self._bars = ColumnDataSource({"left": [], "right": [], "count": []})
        self._reference = Span(dimension="height", line_color=_RED, line_width=2, visible=False)
        self._x_range, self._y_range = Range1d(), Range1d()
        plot = figure(
            width=_PLOT_WIDTH, height=150, x_range=self._x_range, y_range=self._y_range, tools=""
        )
        plot.update(toolbar_location=None, border_fill_color=None, min_border_right=20)
        plot.quad("left", "right", "count", 0, source=self._bars, color=_BLUE, line_color="white")
        plot.add_layout(self._reference)
        plot.xgrid.visible = False
        plot.axis.minor_tick_line_color = None
        plot.xaxis.ticker = BasicTicker(desired_num_ticks=4)
        plot.yaxis.ticker = BasicTicker(desired_num_ticks=3, min_interval=1)
        plot.yaxis.axis_label = "replicates"
        self.root = Column(children=[self._caption, plot])

    def render_series(self, check: dict[str, Any], series: dict[str, Any]) -> None:
        if self._state == (state := (check["hidden_series"], series)):
            return
        self._state = state
        edges, counts, reference = series["edges"], series["counts"], series["reference"]
        self._bars.data = {"left": edges[:-1], "right": edges[1:], "count": counts}
        self._x_range.update(start=edges[0], end=edges[-1])
        self._y_range.end = 1.1 * max(counts)
        self._reference.update(location=reference or 0, visible=reference is not None)
        details = f"mean {series['mean']:.3g} of {sum(counts):,}"
        if reference is not None:
            label = escape(series["reference_label"])
            details += f' · <span class="alert">{label} {reference:.3g}</span>'
        total = len(check["series"]) + check["hidden_series"]
        count_html = f" <small>(one of {total:,})</small>" if check["hidden_series"] else ""
        self._caption.text = (
            f"<p><b>{escape(check['name'])}</b>{count_html}</p><p>{escape(series['label'])}</p>"
            f"<p><small>{details}</small></p>"
        )


def _format_job_html(job: JobState) -> str:
    is_running = job["status"] == "running"
    duration = _format_duration(time.time() - job["started"] if is_running else job["seconds"])
    start_time = time.strftime("%d %b %H:%M UTC", time.gmtime(job["started"]))
    details = f"{job['status']} · {duration} · started {start_time} · job {job['id'][:8]}"
    heading = f"<h2>{escape(job['title'])} <small>{escape(details)}</small></h2>"
    columns = "<tr><th>Check<th><th>Done<th>Failed<th>Time left</tr>" if job["checks"] else ""
    rows = "".join(_format_check_html(check, is_running) for check in job["checks"])
    return f"{heading}<table>{columns}{rows}</table>"


def _format_check_html(check: dict[str, Any], is_running: bool) -> str:
    done_count, failed_count, total, seconds = (
        check[k] for k in ("done", "failed", "total", "seconds_left")
    )
    time_left = _format_duration(seconds) if is_running and seconds and done_count < total else ""
    return (
        f"<tr><td>{escape(check['name'])}"
        f'<td><progress value="{done_count}" max="{max(total, 1)}"></progress>'
        f"<td>{done_count:,} of {total:,}"
        f'<td class="{"alert" if failed_count else ""}">{failed_count:,}'
        f"<td>{time_left}</tr>"
    )


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 600 else str(format_time(seconds))
