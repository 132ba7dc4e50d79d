"""Transforms a table once, and propagates perturbations of its columns to the output columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.features import Features, take_columns
from daskeval.models import estimator_adapter
from daskeval.models.estimator_adapter import ContainerConverter, RawPredictions, Request
from daskeval.models.fast import feature_dependencies as dependencies
from daskeval.models.perturbations import (
    ColumnReplacement,
    Perturbation,
    apply_perturbation,
    combine_replacements,
    iter_batches,
    view_columns,
)
from daskeval.models.recognition import UnsupportedError, get_library_class_name

_BATCH_CELLS = 2**22


class Strategy(Protocol):
    cell_count: int  # The number of values that it caches in addition to the table.

    def predict(self, perturbations: list[Perturbation], request: Request) -> list[RawPredictions]:
        """One output for each perturbation of the strategy's table."""


class _Dependents(NamedTuple):
    """The output columns that depend on some inputs, and whether they depend on no other input."""

    columns: tuple[int, ...]
    is_exclusive: bool


class _PendingTransform(NamedTuple):
    """Replacements of inputs, the outputs that they affect, and the list that receives those."""

    inputs: Sequence[ColumnReplacement]
    output_columns: tuple[int, ...]
    outputs: list[ColumnReplacement]


class CachedTransform:
    """One fitted transformer with its input table and its cached output."""

    def __init__(self, step: Any, X: Features, converter: ContainerConverter | None) -> None:
        input_count = X.shape[1] if X.ndim == 2 else 1
        names = getattr(step, "feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and names is not None and list(names) != list(X.columns):
            raise UnsupportedError
        jacobian = dependencies.compute_jacobian(step, input_count)
        if jacobian is None and input_count > 1:
            raise UnsupportedError
        self._step, self._X, self._convert_container = step, X, converter
        self.output = self._apply_step(step, X)
        if jacobian is None:
            jacobian = dependencies.create_dense_jacobian(1, self.output.shape[1])
        self.jacobian = jacobian.tocsr()
        self._input_counts = np.bincount(self.jacobian.indices)
        self._dependents: dict[tuple[int, ...], _Dependents] = {}

    def propagate_batch(self, perturbations: list[Perturbation]) -> list[Perturbation]:
        """The perturbations of the output that are equivalent to these of the input."""
        output_replacements: list[list[ColumnReplacement]] = [[] for _ in perturbations]
        # Perturbations that affect disjoint outputs share one table, and so one call of transform.
        group: list[_PendingTransform] = []
        group_columns: set[int] = set()
        for perturbation, outputs in zip(perturbations, output_replacements, strict=True):
            parts = perturbation.to_replacements(self._X)
            output_columns = self._get_dependents(perturbation.all_columns).columns
            pairs = [(part.order, self._get_dependents(part.columns)) for part in parts]
            if all(order is not None and dependents.is_exclusive for order, dependents in pairs):
                outputs += [ColumnReplacement(d.columns, order=o) for o, d in pairs if d.columns]
            elif output_columns:
                if group_columns.intersection(output_columns):
                    self._transform_group(group)
                    group, group_columns = [], set()
                group.append(_PendingTransform(parts, output_columns, outputs))
                group_columns.update(output_columns)
        if group:
            self._transform_group(group)
        return [combine_replacements(parts) for parts in output_replacements]

    def count_outputs(self, perturbation: Perturbation) -> int:
        return len(self._get_dependents(perturbation.all_columns).columns)

    def _get_dependents(self, columns: tuple[int, ...]) -> _Dependents:
        if columns not in self._dependents:
            starts, indices = self.jacobian.indptr, self.jacobian.indices
            entries = [indices[:0], *(indices[starts[j] : starts[j + 1]] for j in set(columns))]
            outputs, counts = np.unique(np.concatenate(entries), return_counts=True)
            is_exclusive = bool((counts == self._input_counts[outputs]).all())
            self._dependents[columns] = _Dependents(tuple(outputs.tolist()), is_exclusive)
        return self._dependents[columns]

    def _transform_group(self, group: list[_PendingTransform]) -> None:
        perturbation = combine_replacements(
            [part for pending_transform in group for part in pending_transform.inputs]
        )
        for start, block in self._transform_branches(perturbation):
            block = block.tocsc() if sp.issparse(block) and len(group) > 1 else block
            width = block.shape[1]
            for pending_transform in group:
                columns = tuple(
                    j for j in pending_transform.output_columns if start <= j < start + width
                )
                if len(columns) == width:
                    pending_transform.outputs.append(self._create_replacement(columns, block))
                elif columns:
                    values = take_columns(block, [j - start for j in columns])
                    pending_transform.outputs.append(self._create_replacement(columns, values))

    def _transform_branches(self, perturbation: Perturbation) -> list[tuple[int, Features]]:
        """The blocks of output columns that may have changed, each with its start index."""
        table, changed_columns = (
            apply_perturbation(self._X, perturbation),
            set(perturbation.all_columns),
        )
        if get_library_class_name(self._step) != "ColumnTransformer":
            return [(0, self._apply_step(self._step, table))]
        return [
            (b.outputs.start, self._apply_step(b.step, view_columns(table, b.inputs), b.is_vector))
            for b in dependencies.list_branches(self._step)
            if changed_columns.intersection(b.inputs)
        ]

    def _apply_step(self, step: Any, table: Features, as_vector: bool = False) -> Features:
        from sklearn.utils import _safe_indexing

        table = estimator_adapter.copy_table(table)
        table = self._convert_container(table) if self._convert_container else table
        output = step.transform(_safe_indexing(table, 0, axis=1) if as_vector else table)
        if sp.issparse(output):
            return output.tocsr()
        if isinstance(output, np.ndarray | pd.DataFrame):
            return output
        if step is self._step:
            raise UnsupportedError  # A Polars table, which the next step would expect.
        return np.asarray(output)

    def _create_replacement(self, columns: tuple[int, ...], values: Features) -> ColumnReplacement:
        """`values` are converted to the container type of the cached output."""
        if isinstance(self.output, pd.DataFrame):
            values = pd.DataFrame(values)
        elif sp.issparse(values):
            values = values.tocsr() if sp.issparse(self.output) else values.toarray()
        else:
            values = np.asarray(values)
        return ColumnReplacement(columns, values)


def propagate_perturbations(
    transforms: Sequence[CachedTransform], perturbations: list[Perturbation]
) -> Iterator[list[Perturbation]]:
    """Perturbations of the last transform's output, in batches, since encoding may enlarge them."""
    if not transforms:
        yield perturbations
        return
    first = transforms[0]
    capacity = first.output.shape[1] * max(1, _BATCH_CELLS / max(first.output.size, 1))
    for batch in iter_batches(perturbations, first.count_outputs, capacity):
        yield from propagate_perturbations(transforms[1:], first.propagate_batch(batch))


class PreprocessedStrategy:
    """A strategy that is applied to the output of cached transforms."""

    def __init__(self, transforms: Sequence[CachedTransform], strategy: Strategy) -> None:
        self._transforms, self._strategy = transforms, strategy
        self.cell_count = strategy.cell_count + sum(t.output.size for t in transforms)

    def predict(self, perturbations: list[Perturbation], request: Request) -> list[RawPredictions]:
        batches = propagate_perturbations(self._transforms, perturbations)
        return [output for batch in batches for output in self._strategy.predict(batch, request)]
