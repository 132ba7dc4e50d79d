"""The fields of a report, which rendering reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from daskeval.result import Result
from daskeval.result.rendering.formatting import format_names


@dataclass(eq=False, repr=False)
class ReportData(Mapping[str, Result]):
    """The data of a `Report`, which documents the fields and adds rendering and saving."""

    results: dict[str, Result]
    verdicts: pd.DataFrame
    info: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    partial: bool = False

    def __getitem__(self, check: str) -> Result:
        if check not in self.results:
            raise KeyError(
                f"{check!r} has no result here; the report holds {format_names(self.results)}. "
                ".verdicts gives the reason for a check that was skipped or crashed."
            )
        return self.results[check]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)
