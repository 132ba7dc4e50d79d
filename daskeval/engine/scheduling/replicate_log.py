"""Records finished replicates, restores them from the checkpoint and writes them to it."""

import time
import uuid
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from daskeval.engine.checkpoint.keys import compute_entry_key
from daskeval.engine.checkpoint.store import GENERATION_SEPARATOR, Checkpoint
from daskeval.engine.checkpoint.verification import Recompute, get_scope, verify_generations
from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.fusion import WorkItem
from daskeval.engine.graph.plan import Plan, ReplicateResults

_MIN_SAVE_INTERVAL_SECONDS = 0.5
# Writing, which may be to remote storage, takes at most this fraction of the client's time.
_MAX_SAVE_TIME_FRACTION = 0.05


class ReplicateLog:
    def __init__(self, plans: Sequence[Plan], checkpoint: Checkpoint | None, salt: str) -> None:
        self.plans, self._checkpoint, self._salt = plans, checkpoint, salt
        self.replicates = [replicate for plan in plans for replicate in plan.replicates]
        # Each finished replicate's value or Failure, by node key.
        self.values: dict[str, Any] = {}
        self._replicate_notes: dict[str, set[str]] = defaultdict(set)
        self._keys = list(dict.fromkeys(replicate.node.key for replicate in self.replicates))
        self._unsaved_entries: dict[str, Any] = {}
        self._next_save_time, self._has_failure = 0.0, False
        self.total_count = len(self._keys)
        self.notes: list[str] = []
        # A model's new entries join its latest verified generation, so that the number of
        # replicates to recompute does not grow with each resume. Generations sort by time.
        self._generations: dict[Hashable, str] = {}
        self._new_generation = uuid.uuid7().hex

    def restore_checkpoint(self, recompute: Recompute) -> dict[str, Any]:
        """Load the entries that pass verification, and return their values by node key."""
        stored_entries = self._load_entries()
        if (
            not stored_entries
            or (matches := verify_generations(self.plans, stored_entries, recompute)) is None
        ):
            return {}
        for scope, generation in sorted(filter(matches.get, matches), key=itemgetter(1)):
            self._generations[scope] = generation
        # Two models may share a node, and a mismatch for either one rejects it.
        rejected_models = {}
        for replicate in self.replicates:
            entries = stored_entries.get(replicate.node.key, {})
            for generation in [g for g in entries if not matches[get_scope(replicate), g]]:
                del entries[generation]
                if not entries:
                    rejected_models[replicate.model] = True
        for key, entries in stored_entries.items():
            if entries:
                value, notes = entries[max(entries)]
                self.values[key], self._replicate_notes[key] = value, set(notes)
        if discarded_count := len(stored_entries) - len(self.values):
            self.notes.append(_describe_discarded(discarded_count, rejected_models))
        return dict(self.values)

    def _load_entries(self) -> dict[str, dict[str, Any]]:
        """Return each stored (value, notes) by node key and generation."""
        stored_entries: dict[str, dict[str, Any]] = defaultdict(dict)
        if self._checkpoint is not None:
            node_keys = {compute_entry_key(self._salt, key): key for key in self._keys}
            for entry_key, entry in self._checkpoint.load(node_keys).items():
                key, _, generation = entry_key.partition(GENERATION_SEPARATOR)
                stored_entries[node_keys[key]][generation] = entry
        return stored_entries

    def record_result(self, item: WorkItem, value: Any, notes: set[str]) -> None:
        # A shared node's notes are attributed to the first replicate that depends on it.
        key = item.node.key if item.is_replicate else item.first_dependent_key
        if notes:  # A new set, since `Job.partial` may be reading the old one.
            self._replicate_notes[key] = self._replicate_notes.get(key, set()) | notes
        if not item.is_replicate:
            return
        self.values[key] = value
        self._has_failure |= isinstance(value, Failure)
        # An aggregate of other replicates is stale once a failed one succeeds on a rerun.
        may_become_stale = item.accepts_failed_inputs and self._has_failure
        if self._checkpoint and not isinstance(value, Failure) and not may_become_stale:
            generation = self._generations.get(get_scope(item), self._new_generation)
            entry_key = compute_entry_key(self._salt, key, generation)
            self._unsaved_entries[entry_key] = (value, sorted(self._replicate_notes.get(key, ())))

    def save_checkpoint(self, force: bool = False) -> None:
        now = time.perf_counter()
        if self._checkpoint and self._unsaved_entries and (force or now >= self._next_save_time):
            # Cleared only once written, so that Ctrl-C during the write loses nothing.
            self._checkpoint.add_entries(self._unsaved_entries)
            self._unsaved_entries = {}
            interval = (time.perf_counter() - now) / _MAX_SAVE_TIME_FRACTION
            self._next_save_time = now + max(_MIN_SAVE_INTERVAL_SECONDS, interval)

    def reduce_plans(self, plans: Sequence[Plan] | None = None) -> dict[str, Any]:
        """Return the reducers' results by check, for `plans` or for all. Thread-safe."""
        values, notes = dict(self.values), dict(self._replicate_notes)
        results_by_check = {}
        for plan in plans or self.plans:
            results = ReplicateResults()
            for replicate in plan.replicates:
                if (key := replicate.node.key) in values:
                    target = results.failed if isinstance(values[key], Failure) else results.values
                    target[replicate.result_key] = values[key]
                    results.notes.update((replicate.model, text) for text in notes.get(key, ()))
            results_by_check[plan.check] = plan.reduce(results)
        return results_by_check


def _describe_discarded(entry_count: int, models: Iterable[Hashable]) -> str:
    names = ", ".join(repr(model) for model in models if model is not None)
    subject = f"a recomputed replicate of {names}" if names else "a recomputed replicate"
    return (
        f"{entry_count:,} checkpoint entries were discarded as stale, because {subject} differs "
        "from its stored value. Either something that a model or metric reads has changed, such "
        "as a file or an environment variable, or it uses an unseeded random number generator."
    )
