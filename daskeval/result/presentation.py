"""How a result is displayed, as plain data that a check declares and a result carries and saves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, get_args

# The charts that `rendering/plots/charts.py` draws. Saves contain these names.
CHART_NAMES = (
    *("estimates", "distribution", "folds", "comparison", "confusion_matrix", "roc", "per_class"),
    *("slices", "precision_recall", "calibration", "threshold", "gains", "importance"),
    *("estimates_by_method", "out_of_bag_distribution", "null_distribution", "noise_distribution"),
    *("noise_curve", "feature_count_curve", "training_size_curve", "feature_auc"),
    *("domain_classifier_folds", "domain_classifier_importance"),
)


@dataclass(frozen=True)
class Plot:
    """One plot of a result.

    Attributes
    ----------
    kind : str
        Its name in ``Result.plot(kind)``.
    caption : str
        How to read it, for the HTML page; by default the chart's caption.
    chart : str
        The shared chart that draws it, such as ``"folds"`` or ``"roc"``; by default `kind`.
    """

    kind: str
    caption: str = ""
    chart: str = ""

    def __post_init__(self) -> None:
        _check_field_types(self)
        object.__setattr__(self, "chart", self.chart or self.kind)
        if self.chart not in CHART_NAMES:
            raise ValueError(f"chart must be one of {', '.join(CHART_NAMES)}, got {self.chart!r}.")


@dataclass(frozen=True)
class SummaryLayout:
    """How the summary table is displayed.

    Attributes
    ----------
    keys : tuple of str
        The columns that identify a row; by default the check's key columns and ``metric``.
    pivot_column : str
        The estimates get one column for each value of this column.
    headings : dict of str to str
        Columns to display under these headings, instead of pivoting.
    ranking_title : str
        If set, each model gets a table of one metric, sorted by estimate, with this title.
    one_metric_when_long : bool
        Whether a long summary, and any in a report's text, displays only the primary metric.
    """

    keys: tuple[str, ...] = ()
    pivot_column: str = "model"
    headings: dict[str, str] = field(default_factory=dict, hash=False)
    ranking_title: str = ""
    one_metric_when_long: bool = False

    def __post_init__(self) -> None:
        _check_field_types(self)


@dataclass(frozen=True)
class Presentation:
    """How a check's result is displayed in a terminal, a notebook and the HTML page.

    Attributes
    ----------
    title : str
        The heading; by default the check's name.
    description : str
        How to interpret the result.
    plots : tuple of Plot
        The plots, the default first. One is offered when the result has its table.
    summary : SummaryLayout
        How the summary table is displayed.
    split_name : str
        The plural noun in labels such as "mean over folds".
    averages_splits : bool
        Whether the estimates in a table without the column ``aggregation`` are means over splits.
    """

    title: str = ""
    description: str = ""
    plots: tuple[Plot, ...] = field(
        default_factory=lambda: (Plot("estimates"), Plot("distribution"))
    )
    summary: SummaryLayout = field(default_factory=SummaryLayout)
    split_name: str = "folds"
    averages_splits: bool = False

    def __post_init__(self) -> None:
        _check_field_types(self)
        kinds, charts = {plot.kind for plot in self.plots}, {plot.chart for plot in self.plots}
        # Unique charts also bound the number of plots that a loaded save can request.
        if not 0 < len(self.plots) == len(kinds) == len(charts):
            raise ValueError(
                "plots must contain at least one Plot, and no kind or chart twice, "
                f"got the kinds {[plot.kind for plot in self.plots]}."
            )


def _check_field_types(instance: Any) -> None:
    """Raise TypeError unless each field has its annotated type. A list becomes a tuple."""
    for attribute in fields(instance):
        value, annotation = getattr(instance, attribute.name), attribute.type
        if isinstance(value, list):
            object.__setattr__(instance, attribute.name, value := tuple(value))
        if not _has_type(value, annotation):
            expected = annotation.__name__ if isinstance(annotation, type) else annotation
            raise TypeError(f"{attribute.name} must be of type {expected}, got {value!r}.")


def _has_type(value: Any, annotation: Any) -> bool:
    if isinstance(annotation, type):
        return isinstance(value, annotation)
    if not isinstance(value, annotation.__origin__):
        return False
    items = [*value, *value.values()] if isinstance(value, Mapping) else value
    return all(isinstance(item, get_args(annotation)[0]) for item in items)


# For any result with the tables of one scored test set.
SCORE_PLOTS = tuple(
    Plot(kind)
    for kind in (
        *("confusion_matrix", "roc", "estimates", "comparison", "per_class", "slices"),
        *("precision_recall", "calibration", "threshold", "gains"),
    )
)
SCORE_PRESENTATION = Presentation(
    "Scores",
    "Each metric has a confidence interval, which shows its uncertainty at this sample size. "
    "Assess the model by the worse limit.",
    SCORE_PLOTS,
)
