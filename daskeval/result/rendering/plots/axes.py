"""A wrapper of one matplotlib Axes, and the conversion of tables to coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskeval.result.rendering.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FloatArray = NDArray[np.float64]


@dataclass
class PlotAxes:
    """An Axes, with the legend entries and the size, in inches, that its plot requests."""

    ax: Axes
    legend: list[tuple[Any, str]] = field(default_factory=list)
    height: float = 2.5
    is_wide: bool = False

    def add_legend_entry(self, handle: Any, label: str) -> None:
        self.legend.append((handle, label))

    def draw_reference_line(self, x: float, label: str = "") -> Any:
        line = self.ax.axvline(x, **style.REFERENCE_LINE)
        if label:
            self.add_legend_entry(line, label)
        return line

    def draw_segments(self, x: Sequence[FloatArray], y: Sequence[FloatArray], **kwargs: Any) -> Any:
        """`x` and `y` are (starts, ends). One line with NaN gaps draws much faster than many."""
        gaps = np.full(len(x[0]), np.nan)
        coordinates = [np.column_stack([*limits, gaps]).ravel() for limits in (x, y)]
        return self.ax.plot(*coordinates, **kwargs)[0]

    def label_axes(self, x_label: str, y_label: str = "", *, grid: str | None = "both") -> None:
        """Set the axis labels, and style the frame; `grid` is "x", "y", "both" or None."""
        from matplotlib.ticker import MaxNLocator

        self.ax.set_xlabel(x_label, **style.get_text_kwargs(x_label))
        self.ax.set_ylabel(y_label, **style.get_text_kwargs(y_label))
        self.ax.spines[["top", "right"]].set_visible(False)
        self.ax.spines[["left", "bottom"]].set_color(style.AXIS_COLOR)
        self.ax.set_axisbelow(True)
        self.ax.tick_params(bottom=False, left=False, length=0, pad=5)
        for name, axis in (("x", self.ax.xaxis), ("y", self.ax.yaxis)):
            if grid in (name, "both"):
                axis.grid(True, color=style.GRID_COLOR, linewidth=0.8)
            if isinstance(locator := axis.get_major_locator(), MaxNLocator):
                locator.set_params(nbins=6, steps=[1, 2, 5, 10])

    def label_rows(self, labels: Sequence[str], series_count: int = 1) -> None:
        """Set the y tick labels, and a height that fits `series_count` markers in each row."""
        self.ax.set_yticks(range(len(labels)), labels, **style.get_text_kwargs(*labels))
        self.ax.set_ylim(len(labels) - 0.4, -0.6)
        self.height = max(1.2, len(labels) * (0.13 + 0.085 * series_count))


def get_floats(table: pd.DataFrame, column: str) -> FloatArray:
    """Return a column as floats, with NaN for absent or infinite values."""
    if column not in table:
        return np.full(len(table), np.nan)
    values = table[column].to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def get_limits(table: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper limits of the confidence intervals."""
    return get_floats(table, "low"), get_floats(table, "high")
