"""The work that a check passes to the engine, and the values that its reducer receives."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskeval.data.features import Array
from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.nodes import Node

type ResultKey = tuple[Hashable, ...]
# One histogram of the dashboard: "label", "values", "reference" and "reference_label".
type Series = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Replicate:
    """One fold, resample, permutation or draw of one model. `node` evaluates to a small value.

    `task_name` is shown on the dashboard. An auxiliary replicate, such as a baseline or a
    comparison, does not count as a success when all the others fail.
    """

    task_name: str
    model: Hashable
    key: tuple[Hashable, ...]
    node: Node
    is_auxiliary: bool = False

    @property
    def result_key(self) -> ResultKey:
        return self.model, self.task_name, *self.key

    def __str__(self) -> str:
        return " ".join([self.task_name, *map(str, self.key)])


@dataclass
class ReplicateResults:
    """The finished replicates of one plan, by (model, task_name, *key)."""

    values: dict[ResultKey, Any] = field(default_factory=dict)
    failed: dict[ResultKey, Failure] = field(default_factory=dict)
    # Each (model, text) that the replicates recorded with `record_note`.
    notes: set[tuple[Hashable, str]] = field(default_factory=set)

    def get(self, *key: Hashable) -> Any:
        return self.values.get(key)

    def to_array(self, *key: Hashable, shape: tuple[int, ...], field: Hashable = None) -> Array:
        """Return replicates by metrics, with NaN for a missing or failed replicate.

        The indices of all axes but the last are appended to `key`. `field` selects one entry of
        each replicate's value.
        """
        array = np.full(shape, np.nan)
        for index in np.ndindex(shape[:-1]):
            if (value := self.get(*key, *index)) is not None:
                array[index] = value if field is None else value[field]
        return array


@dataclass(frozen=True)
class Plan[T = Any]:
    """A check's replicates and their reducer, which also receives partial results.

    `get_series` extracts the distributions that the dashboard plots during the run.
    """

    check: str
    replicates: list[Replicate]
    reduce: Callable[[ReplicateResults], T]
    get_series: Callable[[T], list[Series]] | None = None
