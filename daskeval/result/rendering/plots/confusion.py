"""The confusion matrix as a heat map."""

from typing import Any

import numpy as np

from daskeval.result.data import list_unique
from daskeval.result.rendering.formatting import get_text_width, shorten_name
from daskeval.result.rendering.plots.axes import PlotAxes, get_floats
from daskeval.result.rendering.plots.selection import PlotSelection, require_rows
from daskeval.result.rendering.plots.style import TEXT_COLOR, get_text_kwargs

_MAX_NARROW_CLASSES = 8
_MAX_ANNOTATED_CLASSES = 24
_MAX_TICK_LABELS = 40


def draw_confusion_matrix(axes: PlotAxes, selection: PlotSelection) -> str:
    """Draw one model's counts. The color is normalized by true class, so a rare class shows."""
    cells = require_rows(selection.filter_one_model(selection.get_table("confusion")), "count")
    names = [shorten_name(name, 22) for name in list_unique(cells, "predicted")]
    size, ax = len(names), axes.ax
    counts = get_floats(cells, "count").reshape(size, size)
    totals = counts.sum(axis=1, keepdims=True)
    fractions = np.divide(counts, totals, out=np.zeros_like(counts), where=totals > 0)
    ax.imshow(fractions, cmap="Blues", vmin=-0.04, vmax=1.15, aspect="auto", interpolation="none")

    axes.is_wide = size > _MAX_NARROW_CLASSES
    axes.height = min(6.5, max(2.6, 0.26 * size))
    ticks = range(0, size, -(-size // _MAX_TICK_LABELS))
    labels = [names[index] for index in ticks]
    labels_overlap = size * (max(map(get_text_width, names)) + 2) > (100 if axes.is_wide else 48)
    rotation: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, labels, **get_text_kwargs(*labels), **(rotation if labels_overlap else {}))
    ax.set_yticks(ticks, labels, **get_text_kwargs(*labels))
    axes.label_axes("predicted", "truth", grid=None)
    ax.spines[:].set_visible(False)

    for (row, column), count in np.ndenumerate(counts if size <= _MAX_ANNOTATED_CLASSES else []):
        if count or size <= _MAX_NARROW_CLASSES:
            fraction = fractions[row, column]
            text = _format_cell(count, compact=size > 5) + f"\n{fraction:.1%}" * (size <= 4)
            color = "white" if fraction > 0.62 else TEXT_COLOR
            font_size = "small" if size > 5 else "medium"
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize=font_size)
    return selection.format_title("Confusion matrix")


def _format_cell(count: float, *, compact: bool) -> str:
    if compact and count >= 10_000:
        return f"{count / 1e6:.1f}M" if count >= 999_500 else f"{count / 1e3:.0f}k"
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"  # weighted counts are fractional
