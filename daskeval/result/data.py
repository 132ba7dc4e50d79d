"""The fields of a result, which rendering and storage read."""

import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from daskeval.result.presentation import Presentation

CURVE_TABLES = ("roc", "precision_recall", "calibration", "threshold")
# Tables with one row for each input row, or for each point of a curve.
LARGE_TABLES = frozenset({"predictions", "roc", "precision_recall", "threshold"})
_OPTIONAL_TABLES = (
    *CURVE_TABLES,
    *("confusion", "gains", "per_class", "slices", "comparison", "pooled", "folds"),
    *("predictions", "features", "ranking", "findings"),
)
# Terminal controls, line separators, bidirectional marks, and characters that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(eq=False, repr=False)
class ResultData:
    """The data of a `Result`, which documents the fields and adds rendering and saving."""

    check: str
    summary: pd.DataFrame
    replicates: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)
    partial: bool = False
    presentation: Presentation = field(default_factory=Presentation)

    def __getattr__(self, name: str) -> Any:
        tables = self.__dict__.get("tables", {})  # empty during unpickling
        if name in tables or name in _OPTIONAL_TABLES:
            return tables.get(name)
        raise AttributeError(f"Result has no attribute or table {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    @property
    def models(self) -> list[Any]:
        """The model names, in input order."""
        return list_unique(self.summary, "model") or list_unique(self.replicates, "model")

    @property
    def all_tables(self) -> dict[str, pd.DataFrame]:
        """The summary, the replicates and the other tables, by name."""
        return {"summary": self.summary, "replicates": self.replicates, **self.tables}

    @property
    def curves(self) -> dict[str, pd.DataFrame]:
        """The ROC, precision-recall, calibration and threshold tables that apply."""
        return {name: self.tables[name] for name in CURVE_TABLES if name in self.tables}

    @property
    def confusion_matrix(self) -> pd.DataFrame | None:
        """Counts with the true class in rows; with several models, rows are (model, truth)."""
        cells = self.tables.get("confusion")
        if cells is None or cells.empty:
            return None
        classes = cells["predicted"].unique().tolist()
        models = cells["model"].unique().tolist()
        index = class_index = pd.Index(classes, name="truth", tupleize_cols=False)
        if len(models) > 1:
            index = pd.MultiIndex.from_product([models, class_index], names=["model", "truth"])
        counts = cells["count"].to_numpy().reshape(-1, len(classes))
        return pd.DataFrame(counts, index=index, columns=class_index.rename("predicted"))

    def greater_is_better(self, metric: str) -> bool:
        """Return False if `metric` is a loss."""
        return bool(self.info.get("greater_is_better", {}).get(metric, True))


def list_unique(table: pd.DataFrame, column: str) -> list[Any]:
    """Return a column's unique values in order of appearance; none if the column is absent."""
    return list(table[column].drop_duplicates().tolist()) if column in table else []


def escape_unprintable(value: object) -> str:
    """Return `value` as one line of text, with escape sequences for its control characters."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
