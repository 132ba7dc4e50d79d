"""Decides which checkpoint entries are valid, by recomputing a few and comparing the values.

A key cannot cover a file that a model opens or an environment variable that it reads. So each
entry also carries a generation: the ID of the run that wrote it, or of the earlier run whose
entries that run verified. A model's entries of one generation are accepted or rejected together.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskeval.engine.checkpoint.codec import encode_value
from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.graph.plan import Plan, Replicate

# Another CPU may round a sum differently.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-9, 1e-12

# Each (value, notes), by node key and generation.
StoredEntries = Mapping[str, Mapping[str, Any]]
# Computes replicates, and returns their values by node key.
Recompute = Callable[[list[Replicate]], Mapping[str, Any]]


def get_scope(item: Replicate | WorkItem) -> Hashable:
    """Return the unit of verification: a model, or a task that belongs to no single model."""
    return (item.task_name,) if item.model is None else item.model


def verify_generations(
    plans: Sequence[Plan], stored_entries: StoredEntries, recompute: Recompute
) -> dict[tuple[Hashable, str], bool] | None:
    """Return whether each (scope, generation) is valid, or None if the run was cancelled."""
    probes = _select_probes(plans, stored_entries)
    replicates = [replicate for group in probes.values() for replicate in group]
    values = recompute(replicates)
    if any(replicate.node.key not in values for replicate in replicates):
        return None
    return {
        (scope, generation): all(
            values_match(stored_entries[probe.node.key][generation][0], values[probe.node.key])
            for probe in group
        )
        for (scope, generation), group in probes.items()
    }


def _select_probes(
    plans: Sequence[Plan], stored_entries: StoredEntries
) -> dict[tuple[Hashable, str], list[Replicate]]:
    """Return the replicates to recompute, by (scope, generation).

    The probe is the last stored replicate of each check, model and task, which on a curve is the
    one with the most rows or features.
    """
    last_replicates: dict[tuple[Hashable, str, str], dict[Hashable, Replicate]] = defaultdict(dict)
    for plan in plans:
        for replicate in plan.replicates:
            is_aggregate = (
                isinstance(replicate.node, CallNode) and replicate.node.accepts_failed_inputs
            )
            for generation in stored_entries.get(replicate.node.key, ()):
                by_task = last_replicates[get_scope(replicate), generation, plan.check]
                by_task[None if is_aggregate else replicate.task_name] = replicate
    probes: dict[tuple[Hashable, str], list[Replicate]] = defaultdict(list)
    for (scope, generation, _), by_task in last_replicates.items():
        # An aggregate repeats all of its inputs, so it is a probe only if there is no other.
        aggregate = by_task.pop(None, None)
        probes[scope, generation] += by_task.values() or filter(None, [aggregate])
    return probes


def values_match(stored_value: Any, recomputed_value: Any) -> bool:
    """Compare two values of a replicate, ignoring timings and rounding errors."""
    match stored_value, recomputed_value:
        case _, Failure():
            return False
        case dict(), dict():
            return stored_value.keys() == recomputed_value.keys() and all(
                values_match(stored_value[key], recomputed_value[key])
                for key in stored_value
                if not str(key).endswith("seconds")
            )
        case (tuple(), tuple()) | (list(), list()):
            # A float at the end of a tuple is `Predictions.seconds`; scores are always in arrays.
            is_timed = (
                isinstance(stored_value, tuple) and stored_value and type(stored_value[-1]) is float
            )
            return len(stored_value) == len(recomputed_value) and all(
                map(
                    values_match,
                    stored_value[:-1] if is_timed else stored_value,
                    recomputed_value,
                    strict=False,
                )
            )
        case pd.DataFrame(), pd.DataFrame():
            return values_match(
                *([list(t.index), *t.items()] for t in (stored_value, recomputed_value))
            )
        case np.ndarray() | pd.Series() | float() | np.floating(), _:
            return _arrays_match(np.asarray(stored_value), np.asarray(recomputed_value))
    return encode_value(stored_value) == encode_value(recomputed_value)


def _arrays_match(stored_value: Any, recomputed_value: Any) -> bool:
    if (
        stored_value.shape != recomputed_value.shape
        or stored_value.dtype.kind != recomputed_value.dtype.kind
    ):
        return False
    if stored_value.dtype.kind == "O":
        return values_match(stored_value.tolist(), recomputed_value.tolist())
    if stored_value.dtype.kind == "f":
        return np.allclose(
            stored_value, recomputed_value, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE, equal_nan=True
        )
    return np.array_equal(stored_value, recomputed_value, equal_nan=stored_value.dtype.kind in "Mm")
