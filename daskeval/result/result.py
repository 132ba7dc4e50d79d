"""The return type of every check."""

# A public signature names a type that is imported lazily, which `inspect` would try to evaluate.
from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from daskeval.result.data import ResultData
from daskeval.result.rendering.html import render_result
from daskeval.result.rendering.plots.charts import get_available_plots
from daskeval.result.rendering.plots.figures import draw_plot
from daskeval.result.rendering.plots.selection import PlotSelection
from daskeval.result.rendering.text import format_result
from daskeval.result.storage.directory import PathLike, to_local_path, write_directory
from daskeval.result.storage.entries import encode_result
from daskeval.result.storage.export import export_result, write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(ResultData):
    """The result of one check: plain data, which holds no futures and no models.

    Each table is also an attribute, such as ``.comparison`` or ``.predictions``; one that does
    not apply is None.

    Attributes
    ----------
    check : str
        The name of the check.
    summary : DataFrame
        ``model``, ``metric``, ``estimate``, ``std``, ``low``, ``high``, ``interval``, ``n``,
        and the check's additional columns.
    replicates : DataFrame
        ``model``, ``metric``, ``replicate``, ``value``, and the check's key column.
    notes : list of str
        Assumptions and warnings that affect the interpretation.
    tables : dict of str to DataFrame
        The other tables, by name.
    info : dict
        Metadata such as the classes, the positive class and the row count.
    partial : bool
        Whether some replicates had not run yet.
    presentation : Presentation
        The title, description, plots and summary layout that the check declares.
    """

    def __repr__(self) -> str:
        return format_result(self)

    def _repr_html_(self) -> str:
        return render_result(self)

    @property
    def plot_kinds(self) -> list[str]:
        """The plots that this result has the data for, the default first."""
        return [plot.kind for plot in get_available_plots(self)]

    def plot(
        self,
        kind: str | None = None,
        ax: Axes | None = None,
        *,
        model: Any = None,
        metric: str | None = None,
    ) -> Axes:
        """Draw one plot on one matplotlib Axes, and return it.

        Parameters
        ----------
        kind : str, optional
            One of `plot_kinds`; by default the first.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on; by default that of a new figure.
        model : optional
            Show this model only. A single-model plot, such as the confusion matrix, otherwise
            shows the selected or the first model, and names it in its title.
        metric : str, optional
            Show this metric only. A single-metric plot otherwise prefers ``roc_auc``.

        Examples
        --------
        >>> import daskeval as de
        >>> result = de.score_predictions([0, 0, 1, 1], y_score=[0.1, 0.6, 0.4, 0.9])
        >>> result.plot("roc").get_title()
        'ROC'
        """
        return draw_plot(PlotSelection(self, model, metric), kind, ax)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary, notes and small tables as JSON values, with None for NaN."""
        return export_result(self)

    def to_csv(self, folder: PathLike) -> list[Path]:
        """Write each table as ``folder/<name>.csv``, and return the paths.

        Text that a spreadsheet would run as a formula gets a leading apostrophe. Only unmodified
        files of an earlier export are replaced; any other name conflict raises ValueError.
        """
        return write_csv(self.all_tables, to_local_path(folder))

    def save(self, path: PathLike) -> Path:
        """Write a directory of JSON and Parquet files that `daskeval.load` opens.

        An earlier save in it is replaced atomically, and other files are not modified.
        """
        return write_directory(path, lambda add_table: {"result": encode_result(self, add_table)})
