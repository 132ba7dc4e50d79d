"""Which features can take Gaussian noise, and their standard deviations over all the rows."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskeval.data.features import Array, Features, get_column_values, take_columns, take_rows
from daskeval.engine.graph.nodes import Aggregation, CallNode, MapReduceNode, collect_args
from daskeval.engine.session import Session
from daskeval.evaluation.context.dataset import RowSubset
from daskeval.evaluation.operations.feature_groups import sample_bounded_rows

NEAR_CONSTANT_FRACTION = 0.9
_SAMPLE_ROWS, _HEAD_ROWS = 10_000, 200
_CELLS_PER_BLOCK = 2**19


class FeatureStatistics(NamedTuple):
    """Arrays with an entry for each numeric feature that is neither binary nor constant."""

    numeric_indices: Array
    deviations: Array
    is_near_constant: Array
    # Whether the values could be category codes.
    is_discrete: Array
    # A few rows, if the table is dense.
    head: pd.DataFrame | None


class _SampleStatistics(NamedTuple):
    numeric_indices: tuple[int, ...]
    mode_fractions: Array
    is_discrete: Array
    head: pd.DataFrame | None


class _Moments(NamedTuple):
    """By feature, over its finite values."""

    counts: Array
    means: Array
    squared_deviations: Array
    non_binary_counts: Array


def compute_feature_statistics(
    session: Session, rows: RowSubset, columns: tuple[int, ...], seed: int
) -> FeatureStatistics:
    table = sample_bounded_rows(rows, _SAMPLE_ROWS, seed).take_features()
    sample = session.compute(CallNode(_inspect_sample, table, columns))
    if not (indices := sample.numeric_indices):
        empty_mask = np.array([], bool)
        return FeatureStatistics(np.array([], int), np.array([]), empty_mask, empty_mask, None)
    node = MapReduceNode(_MOMENTS, rows.data.table, rows.positions, (), (indices,))
    moments = session.compute(node)
    deviations = np.sqrt(moments.squared_deviations / np.maximum(moments.counts, 1))
    # Twelve digits, so that the summation order, which follows the partitions, has no effect.
    deviations = np.array([float(f"{deviation:.12g}") for deviation in deviations])
    is_kept = (moments.non_binary_counts > 0) & (deviations > 0)
    return FeatureStatistics(
        np.array(indices)[is_kept],
        deviations[is_kept],
        (sample.mode_fractions >= NEAR_CONSTANT_FRACTION)[is_kept],
        sample.is_discrete[is_kept],
        sample.head,
    )


def _inspect_sample(X: Features, columns: tuple[int, ...]) -> _SampleStatistics:
    is_sparse = hasattr(X, "toarray")
    X = X.toarray() if hasattr(X, "toarray") else X
    mode_fractions, is_discrete = {}, []
    for column in columns if X.ndim == 2 else ():
        values = get_column_values(X, column)
        values = values.infer_objects() if values.dtype == object else values
        if values.dtype.kind in "iuf":
            numbers = values.to_numpy(float, na_value=np.nan)
            distinct_values, counts = np.unique_counts(numbers[~np.isnan(numbers)])
            mode_fractions[column] = counts.max() / counts.sum() if len(counts) else 1.0
            is_integral = (distinct_values == distinct_values.round()).all()
            is_discrete.append(2 * len(counts) <= counts.sum() or is_integral)
    head = None if is_sparse or X.ndim != 2 else pd.DataFrame(X).head(_HEAD_ROWS).copy()
    fractions = np.array(list(mode_fractions.values()))
    return _SampleStatistics(tuple(mode_fractions), fractions, np.array(is_discrete), head)


def _compute_chunk_moments(
    prepared_input: tuple[Features], row_range: range, node_args: list[tuple[Any, ...]]
) -> list[_Moments]:
    (X,), moments = prepared_input, []
    for (columns,) in node_args:
        size = max(1, _CELLS_PER_BLOCK // len(columns))
        blocks = (take_rows(X, slice(n, n + size)) for n in range(0, len(row_range), size))
        moments.append(_merge_moments([_compute_moments(take_columns(b, columns)) for b in blocks]))
    return moments


def _compute_moments(X: Features) -> _Moments:
    X = X.toarray() if hasattr(X, "toarray") else X
    numbers = pd.DataFrame(X, copy=False).to_numpy(float, na_value=np.nan)
    is_finite = np.isfinite(numbers)
    counts = is_finite.sum(axis=0)
    # Shifted by the feature's maximum, so that a constant has a variance of exactly 0.
    origin = np.max(numbers, axis=0, where=is_finite, initial=np.finfo(float).min) * (counts > 0)
    shifted_values = np.where(is_finite, numbers - origin, 0)
    means = shifted_values.sum(axis=0) / np.maximum(counts, 1)
    squares = np.sum((shifted_values - means) ** 2, axis=0, where=is_finite)
    is_non_binary = is_finite & (numbers != 0) & (numbers != 1)
    return _Moments(counts, means + origin, squares, is_non_binary.sum(axis=0))


def _merge_moments(parts: list[_Moments]) -> _Moments:
    def merge_pair(a: _Moments, b: _Moments) -> _Moments:
        counts, difference = a.counts + b.counts, b.means - a.means
        weights = b.counts / np.maximum(counts, 1)
        squares = a.squared_deviations + b.squared_deviations + difference**2 * a.counts * weights
        non_binary_counts = a.non_binary_counts + b.non_binary_counts
        return _Moments(counts, a.means + difference * weights, squares, non_binary_counts)

    return reduce(merge_pair, parts)


_MOMENTS = Aggregation(collect_args, _compute_chunk_moments, _merge_moments)
