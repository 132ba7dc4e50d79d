"""Predicts on a table and its perturbations, with the fastest strategy that matches the model."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from daskeval.data.features import Array, Features
from daskeval.models.estimator_adapter import EstimatorAdapter, RawPredictions, Request
from daskeval.models.fast import strategies
from daskeval.models.fast.argmax_labels import ArgmaxAdapter
from daskeval.models.fast.batched import RowSelection, stack_perturbed_rows
from daskeval.models.fast.independence import MismatchError
from daskeval.models.fast.preprocessing import Strategy
from daskeval.models.fast.trees.strategy import should_compile
from daskeval.models.perturbations import (
    AdditiveNoise,
    Perturbation,
    apply_perturbation,
    iter_batches,
)
from daskeval.models.recognition import UnsupportedError

# In order of preference. The names appear in notes.
_STRATEGY_BUILDERS = {
    "trees": strategies.build_tree_strategy,
    "pipelines and linear models": strategies.build_column_strategy,
    "batched prediction": strategies.build_batched_strategy,
}
_BATCH_CELLS, _BATCH_COLUMNS = 2**22, 32
_MAX_VERIFIED_PERTURBATIONS, _MAX_VERIFIED_ROWS = 24, 192


class Predictor:
    """A fitted model's predictions on one table and on perturbations of it. Thread-safe.

    Parameters
    ----------
    model : fitted classifier
    X : DataFrame, 2-D array, CSR matrix or texts
        Never modified.
    classes : array
        The model's classes, in the model's order.
    fast : bool
        If False, only the model's methods are called, once for each perturbation.
    convert_container : callable, optional
        Applied to a table just before the model receives it.
    verified_estimator_types : set, optional
        Shared by the clones of one model; see `ArgmaxAdapter`.

    Attributes
    ----------
    notes : list of str
        The fast paths that were disabled, and why.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from daskeval.models.perturbations import ColumnReplacement
    >>> X = np.array([[0.0], [1.0]])
    >>> model = DecisionTreeClassifier().fit(X, ["no", "yes"])
    >>> swap = ColumnReplacement((0,), order=np.array([1, 0]))
    >>> predictor = Predictor(model, X, model.classes_)
    >>> outputs = predictor.predict([None, swap], labels=True, scores=False)
    >>> [output.labels.tolist() for output in outputs]
    [[0, 1], [1, 0]]
    """

    def __init__(
        self,
        model: Any,
        X: Features,
        classes: Array,
        *,
        fast: bool = True,
        convert_container: Callable[[Features], Any] | None = None,
        verified_estimator_types: set[str] | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._X = X
        self._adapter = adapter = EstimatorAdapter(model, classes, convert_container)
        self._fallback = (
            ArgmaxAdapter(adapter, self.notes, verified_estimator_types) if fast else adapter
        )
        self._candidates = list(_STRATEGY_BUILDERS) if fast and X.shape[0] else []
        self._strategies: dict[str, Strategy] = {}
        self._verified: set[tuple[object, ...]] = set()
        self._lock = threading.Lock()

    def predict(
        self, perturbations: Sequence[Perturbation | None], *, labels: bool, scores: bool
    ) -> list[RawPredictions]:
        """One output for each perturbation; None stands for the unperturbed table."""
        request = Request(labels, scores)
        nonzero = {i: p for i, p in enumerate(perturbations) if p and not _is_zero_noise(p)}
        max_columns = max(_BATCH_CELLS // max(self._X.shape[0], 1), _BATCH_COLUMNS)
        batches = iter_batches(nonzero.values(), lambda p: len(p.all_columns), max_columns)
        perturbed_outputs = [
            output for batch in batches for output in self._predict_batch(batch, request)
        ]
        outputs = dict(zip(nonzero, perturbed_outputs, strict=True))
        indices = range(len(perturbations))
        return [outputs.get(i) or self._fallback.predict(self._X, request) for i in indices]

    def _predict_batch(self, batch: list[Perturbation], request: Request) -> list[RawPredictions]:
        failures: dict[str, str] = {}
        for name in list(self._candidates):
            try:
                if name == "trees" and not self._needs_compiled_trees(len(batch)):
                    continue
                outputs = self._get_strategy(name).predict(batch, request)
                self._verify_sample(name, batch, outputs, request)
                break
            except UnsupportedError:
                self._disable_strategy(name)
            except MismatchError:
                failures[name] = "differed from the model's predictions"
            except Exception as error:
                failures[name] = f"failed with {type(error).__name__}"
        else:
            tables = (apply_perturbation(self._X, perturbation) for perturbation in batch)
            outputs = [self._fallback.predict(table, request) for table in tables]
        # Only a successful prediction shows that the model and the data did not cause the failures.
        for name, reason in failures.items():
            note = f"The fast path for {name} {reason}, so a slower one was used."
            self._disable_strategy(name, note)
        return outputs

    def _needs_compiled_trees(self, perturbation_count: int) -> bool:
        row_count, tree_count = self._X.shape[0], strategies.count_trees(self._adapter.model)
        if not tree_count:
            raise UnsupportedError
        return should_compile(row_count, row_count * perturbation_count * tree_count)

    def _get_strategy(self, name: str) -> Strategy:
        with self._lock:
            if name not in self._strategies:
                build = partial(_STRATEGY_BUILDERS[name], self._adapter, self.notes)
                strategy = strategies.build_within_memory(build, self._X, self._adapter.model)
                # One strategy at a time, since each may cache a transformed copy of the table.
                self._strategies = {name: strategy}
            return self._strategies[name]

    def _disable_strategy(self, name: str, note: str | None = None) -> None:
        with self._lock:
            if name in self._candidates:
                self._candidates.remove(name)
                self._strategies.pop(name, None)
                self.notes.extend([note] if note else [])

    def _verify_sample(
        self, name: str, batch: list[Perturbation], outputs: list[RawPredictions], request: Request
    ) -> None:
        """Compare sampled rows with the model's predictions, once for each perturbation kind."""
        keys = [(name, request, _get_perturbation_kind(perturbation)) for perturbation in batch]
        if not (
            unverified_indices := [i for i, key in enumerate(keys) if key not in self._verified]
        ):
            return
        rng, row_count = np.random.default_rng(0), self._X.shape[0]
        indices = rng.permutation(unverified_indices)[:_MAX_VERIFIED_PERTURBATIONS]
        sample = rng.choice(row_count, min(_MAX_VERIFIED_ROWS, (row_count + 1) // 2), replace=False)
        row_groups = np.array_split(sample, min(len(indices), len(sample)))
        samples = dict(zip(indices, map(np.sort, row_groups), strict=False))
        selections = [RowSelection(batch[index], rows) for index, rows in samples.items()]
        expected = self._adapter.predict(stack_perturbed_rows(self._X, selections), request)
        stop = 0
        for index, rows in samples.items():
            start, stop = stop, stop + len(rows)
            if not outputs[index].take_rows(rows).is_close(expected.take_rows(slice(start, stop))):
                raise MismatchError
        self._verified.update(keys[index] for index in samples)


def _is_zero_noise(perturbation: Perturbation) -> bool:
    if not isinstance(perturbation, AdditiveNoise) or perturbation.replacements:
        return False
    return not (perturbation.delta[:1].any() or perturbation.delta.any())


def _get_perturbation_kind(perturbation: Perturbation) -> str:
    if isinstance(perturbation, AdditiveNoise):
        return "noise and replacements" if perturbation.replacements else "noise"
    return "values" if perturbation.order is None else "order"
