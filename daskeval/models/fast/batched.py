"""Predicts with any model on several perturbed copies of a table in one call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.features import Array, Features, stack_rows, take_rows
from daskeval.models.estimator_adapter import CopyFunction, RawPredictions, Request, copy_table
from daskeval.models.fast.argmax_labels import ArgmaxAdapter
from daskeval.models.fast.independence import IndependenceVerifier
from daskeval.models.perturbations import (
    AdditiveNoise,
    ColumnReplacement,
    Perturbation,
    apply_perturbation,
    has_categories,
    iter_batches,
    restore_categories,
    to_indexer,
    view_columns,
)

# A model's temporary memory grows with the row count, whatever the column count.
_MAX_BATCH_ROWS = 2**14
_MAX_BATCH_CELLS = 2**21
# Selecting the changed rows costs a copy, which saves time only if enough rows are skipped.
_MAX_CHANGED_FRACTION = 0.8
# A smaller batch saves less time than the call that verifies it takes.
_MIN_VERIFIED_COPIES = 4


class RowSelection(NamedTuple):
    """Some rows of a perturbed table."""

    perturbation: Perturbation
    rows: Array


class BatchedStrategy:
    """`verifier` is None for a model that is known to be row-independent."""

    cell_count = 0

    def __init__(self, adapter: ArgmaxAdapter, X: Features, verifier: IndependenceVerifier | None):
        self._adapter, self._X, self._verifier = adapter, X, verifier
        max_rows = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS * X.shape[0] // max(X.size, 1))
        self._capacity = max(X.shape[0], max_rows)
        self._dtype = _get_float_dtype(X)
        self._baselines: dict[Request, RawPredictions] = {}

    def predict(self, perturbations: list[Perturbation], request: Request) -> list[RawPredictions]:
        X = self._X
        if len(perturbations) == 1 and isinstance(perturbations[0], AdditiveNoise):
            return [self._adapter.predict(apply_perturbation(X, perturbations[0]), request)]
        in_place: dict[int, Perturbation] = {}
        partial: dict[int, RowSelection] = {}
        for index, perturbation in enumerate(perturbations):
            if isinstance(perturbation, ColumnReplacement):
                perturbation = perturbation.select_rows(X, None)
            rows = _find_changed_rows(X, perturbation)
            if len(rows) > _MAX_CHANGED_FRACTION * X.shape[0] and self._keeps_dtype(perturbation):
                in_place[index] = perturbation
            else:
                partial[index] = RowSelection(perturbation, rows)
        outputs = [
            *self._predict_in_place(list(in_place.values()), request),
            *self._predict_changed_rows(list(partial.values()), request),
        ]
        return [outputs[index] for index in np.argsort([*in_place, *partial])]

    def _keeps_dtype(self, perturbation: Perturbation) -> bool:
        if self._dtype is None:
            return False
        parts = (
            perturbation.replacements if isinstance(perturbation, AdditiveNoise) else [perturbation]
        )
        dtypes = [_get_float_dtype(part.values) for part in parts if part.order is None]
        return all(dtype is not None and dtype == self._dtype for dtype in dtypes)

    def _predict_in_place(
        self, perturbations: list[Perturbation], request: Request
    ) -> Iterator[RawPredictions]:
        """Write each perturbation into one reused buffer of copies, and undo it afterwards."""
        if not perturbations:
            return
        X, row_count, source = self._X, self._X.shape[0], np.asarray(self._X)
        copy_count = min(len(perturbations), self._get_capacity(len(perturbations)) // row_count)
        spans = [slice(index * row_count, (index + 1) * row_count) for index in range(copy_count)]
        layout: Any = "F" if source.flags.f_contiguous else "C"
        buffer = np.empty((copy_count * row_count, X.shape[1]), source.dtype, order=layout)
        for span in spans:
            buffer[span] = source
        written_slices: list[tuple[slice, slice | list[int]]] = []
        for start in range(0, len(perturbations), copy_count):
            batch = perturbations[start : start + copy_count]
            for span, columns in written_slices:
                buffer[span, columns] = source[:, columns]
            written_slices = []
            for span, perturbation in zip(spans, batch, strict=False):
                for part in perturbation.to_replacements(X):
                    written_slices.append((span, to_indexer(part.columns)))
                    buffer[written_slices[-1]] = part.get_values(X)
            # A model that modifies its input has to copy it, or raise.
            buffer.flags.writeable = False
            output = self._adapter.predict(buffer[: len(batch) * row_count], request, self._to_view)
            buffer.flags.writeable = True
            outputs = [output.take_rows(span) for span in spans[: len(batch)]]
            if self._verifier and len(batch) > 1:
                self._verifier.verify_call(batch, outputs)
            yield from outputs

    def _to_view(self, buffer: Array) -> Features:
        if not isinstance(X := self._X, pd.DataFrame):
            return buffer
        index = X.index.take(np.tile(np.arange(len(X)), len(buffer) // len(X)))
        return pd.DataFrame(buffer, index, X.columns, copy=False)

    def _predict_changed_rows(
        self, selections: list[RowSelection], request: Request
    ) -> Iterator[RawPredictions]:
        """Predict only the selected rows; the others keep their unperturbed prediction."""
        X, row_count, adapter = self._X, self._X.shape[0], self._adapter
        capacity = self._get_capacity(len(selections))
        copy_input: CopyFunction = copy_table if all(request) else lambda table: table
        for batch in iter_batches(selections, lambda selection: len(selection.rows), capacity):
            if changed_selections := [selection for selection in batch if len(selection.rows)]:
                output = adapter.predict(
                    stack_perturbed_rows(X, changed_selections), request, copy_input
                )
            stop, outputs = 0, []
            for _, rows in batch:
                start, stop = stop, stop + len(rows)
                if len(rows) == row_count:
                    outputs.append(output.take_rows(slice(start, stop)))
                    continue
                outputs.append(self._get_baseline(request).take_rows(slice(None)))
                if len(rows):
                    outputs[-1].set_rows(rows, output.take_rows(slice(start, stop)))
            if self._verifier and [len(rows) for _, rows in changed_selections] != [row_count]:
                changed_outputs = list(compress(outputs, (len(rows) for _, rows in batch)))
                self._verifier.verify_call(
                    [perturbation for perturbation, _ in changed_selections], changed_outputs
                )
            yield from outputs

    def _get_capacity(self, perturbation_count: int) -> int:
        """The maximum number of rows in one call."""
        row_count = self._X.shape[0]
        copy_count = min(perturbation_count, self._capacity // row_count)
        return row_count if self._verifier and copy_count < _MIN_VERIFIED_COPIES else self._capacity

    def _get_baseline(self, request: Request) -> RawPredictions:
        if request not in self._baselines:
            self._baselines[request] = self._adapter.predict(self._X, request)
        return self._baselines[request]


def stack_perturbed_rows(X: Features, selections: Sequence[RowSelection]) -> Features:
    """A new table that concatenates the selected rows of each perturbation of X."""
    is_all_noise = all(isinstance(perturbation, AdditiveNoise) for perturbation, _ in selections)
    if not isinstance(X, pd.DataFrame) or (is_all_noise and not has_categories(X)):
        parts = [apply_perturbation(take_rows(X, r), p.select_rows(X, r)) for p, r in selections]
        return stack_rows(parts)
    # Concatenating DataFrames would process every column of every selection, perturbed or not.
    stacked_table = X.take(np.concatenate([rows for _, rows in selections]))
    patches: dict[int, list[tuple[int, pd.Series]]] = defaultdict(list)
    stop = 0
    for perturbation, rows in selections:
        start, stop = stop, stop + len(rows)
        table = (
            stacked_table.iloc[start:stop]
            if isinstance(perturbation, AdditiveNoise)
            else stacked_table
        )
        for part in perturbation.select_rows(X, rows).to_replacements(table):
            for index, (_, new_column) in zip(
                part.columns, part.get_values(table).items(), strict=True
            ):
                patches[index].append((start, new_column))
    for index, column_patches in patches.items():
        stacked_table.isetitem(index, _patch_column(stacked_table.iloc[:, index], column_patches))
    return stacked_table


def _patch_column(column: pd.Series, patches: list[tuple[int, pd.Series]]) -> pd.Series:
    """`patches` are pairs of a start row and the values to write from there."""
    segments, stop, dtype = [], 0, column.dtype
    for start, values in patches:
        segments += [column.iloc[stop:start], restore_categories(values, column)]
        stop = start + len(values)
    segments = [segment for segment in [*segments, column.iloc[stop:]] if len(segment)]
    if isinstance(dtype, pd.CategoricalDtype) and any(s.dtype != dtype for s in segments):
        return pd.Series(pd.api.types.union_categoricals(segments), column.index)
    return pd.concat(segments, ignore_index=True).set_axis(column.index)


def _get_float_dtype(X: Features) -> Any:
    """The dtype of a dense table that is all float64 or all float32; otherwise None."""
    if X.ndim != 2 or sp.issparse(X):
        return None
    dtype, *other_dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else {X.dtype}
    return dtype if not other_dtypes and isinstance(dtype, np.dtype) and dtype.kind == "f" else None


def _find_changed_rows(X: Features, perturbation: Perturbation) -> Array:
    """The rows in which the perturbation may change a value."""
    all_rows = np.arange(X.shape[0])
    if not perturbation.all_columns:
        return all_rows[:0]
    if not isinstance(perturbation, ColumnReplacement) or X.ndim == 1:
        return all_rows
    old_values: Any = view_columns(X, perturbation.columns)
    new_values: Any = perturbation.values
    if sp.issparse(old_values):
        old_values, new_values = (
            sp.csr_array(old_values, dtype=float),
            sp.csr_array(new_values, dtype=float, copy=True),
        )
        # XGBoost distinguishes a stored zero from an absent entry.
        old_values.data[old_values.data == 0], new_values.data[new_values.data == 0] = (
            np.nan,
            np.nan,
        )
        return np.flatnonzero(np.diff((old_values != new_values).indptr))
    if not isinstance(old_values, pd.DataFrame):
        return (
            all_rows
            if old_values.dtype == object
            else np.flatnonzero((old_values != new_values).any(axis=1))
        )
    is_same = np.ones(len(old_values), bool)
    for (_, old_column), (_, new_column) in zip(
        old_values.items(), new_values.items(), strict=True
    ):
        if old_column.dtype != new_column.dtype or old_column.dtype == object:
            return all_rows
        is_equal = old_column.array == new_column.array
        is_same &= (
            is_equal
            if isinstance(is_equal, np.ndarray)
            else is_equal.to_numpy(bool, na_value=False)
        )
    return np.flatnonzero(~is_same)
