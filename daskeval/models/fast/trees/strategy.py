"""Predicts with trees, traversing again only from where a perturbation takes the other child."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakValueDictionary

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.features import Array, Features
from daskeval.models.estimator_adapter import RawPredictions, Request, argmax_scores
from daskeval.models.fast.trees.converters import TreeConverter
from daskeval.models.fast.trees.ensemble import Ensemble, InputEncoding
from daskeval.models.perturbations import ColumnReplacement, Perturbation, view_columns
from daskeval.models.recognition import UnsupportedError

_PERTURBATIONS_PER_TRAVERSAL = 64
_BLOCK_ROWS = (512, 4096)
_BLOCK_TOTALS = 2**18
# In a wider sparse table one column changes few rows, and predicting only those is faster.
_MAX_SPARSE_COLUMNS = 1024

# Traversals of one tree by one row. Loading numba takes about as long as the first count, and
# compiling, once after installation, as long as the second, which applies to small tables.
_MIN_LOAD_TRAVERSALS, _MIN_COMPILE_TRAVERSALS, _SMALL_TABLE_ROWS = 10**7, 10**8, 1000
_traversal_count = 0

# The partitions of a table share one copy of the trees.
_ensembles: WeakValueDictionary[int, Ensemble] = WeakValueDictionary()


def should_compile(row_count: int, traversal_count: int) -> bool:
    """Whether this process's traversals, these included, outweigh the start-up time of numba."""
    global _traversal_count
    _traversal_count += traversal_count
    threshold = _MIN_COMPILE_TRAVERSALS if row_count < _SMALL_TABLE_ROWS else _MIN_LOAD_TRAVERSALS
    if _traversal_count >= threshold:
        _traversal_count = _MIN_COMPILE_TRAVERSALS
    return _traversal_count >= _MIN_COMPILE_TRAVERSALS


class TreeStrategy:
    def __init__(self, model: Any, converter: TreeConverter, X: Features) -> None:
        if sp.issparse(X) and X.shape[1] > _MAX_SPARSE_COLUMNS:
            raise UnsupportedError
        self._X = X
        self._model = model  # Prevents reuse of its id while the ensemble is in use.
        self._ensemble = _ensembles.get(id(model)) or converter.convert_ensemble(model)
        _ensembles[id(model)] = self._ensemble
        self._encoding = converter.get_encoding(model, X)
        columns = self._ensemble.columns.tolist()
        self._feature_indices = np.full(X.shape[1], -1)
        self._feature_indices[columns] = np.arange(len(columns))
        self._values = self._encode_and_validate(view_columns(X, columns), columns)
        self.cell_count = self._values.size

    def predict(self, perturbations: list[Perturbation], request: Request) -> list[RawPredictions]:
        outputs = []
        for start in range(0, len(perturbations), _PERTURBATIONS_PER_TRAVERSAL):
            batch = perturbations[start : start + _PERTURBATIONS_PER_TRAVERSAL]
            blocks = [
                [self._to_predictions(sums, request) for sums in totals.transpose(1, 2, 0)]
                for totals in self._iter_leaf_sums(batch)
            ]
            by_perturbation = list(zip(*blocks, strict=True))
            del blocks  # Each perturbation's blocks are freed once they are concatenated.
            while by_perturbation:
                outputs.append(RawPredictions.concat(by_perturbation.pop(0)))
        return outputs

    def _to_predictions(self, sums: Array, request: Request) -> RawPredictions:
        probabilities = self._ensemble.to_probabilities(sums)
        labels, to_labels = None, self._ensemble.to_labels
        if request.labels:
            labels = to_labels(sums) if to_labels else argmax_scores(probabilities)
        return RawPredictions(labels, probabilities if request.scores else None, request.scores)

    def _iter_leaf_sums(self, batch: list[Perturbation]) -> Iterator[Array]:
        """The sums of leaf values, outputs by perturbations by rows, for each block of rows."""
        from daskeval.models.fast.trees import kernels

        trees, (feature_count, row_count) = self._ensemble, self._values.shape
        base_margin, leaf_width = trees.base_margin, trees.leaf_values.shape[1]
        use_masks = trees.max_leaf_count <= kernels.MAX_MASK_LEAVES and leaf_width == 1
        add_trees = kernels.add_small_trees if use_masks else kernels.add_trees
        slots = np.repeat(np.arange(feature_count, dtype=np.uint32)[:, None], len(batch), axis=1)
        sources: list[tuple[Array, Array | None]] = []
        for index, perturbation in enumerate(batch):
            for part in perturbation.to_replacements(self._X):
                for feature, column in self._get_replaced_features(part):
                    slots[feature, index] = feature_count + len(sources)
                    sources.append((column, part.order))

        def traverse_block(start: int) -> Array:
            rows = slice(start, min(start + block_rows, row_count))
            values = np.empty((feature_count + len(sources), rows.stop - start), self._values.dtype)
            values[:feature_count] = self._values[:, rows]
            for slot, (column, order) in enumerate(sources, feature_count):
                values[slot] = column[rows] if order is None else column.take(order[rows])
            totals = np.empty((len(base_margin), len(batch), values.shape[1]), base_margin.dtype)
            totals[:] = base_margin[:, None, None]
            arrays = trees.nodes, trees.leaf_values, trees.bits, trees.roots, trees.first_outputs
            add_trees(*arrays, self._encoding.min_category, values, slots, totals)
            return totals

        # On a worker, joblib is set to one thread.
        thread_count = joblib.effective_n_jobs(-1)
        max_rows = np.clip(_BLOCK_TOTALS // (len(batch) * leaf_width), *_BLOCK_ROWS)
        round_count = math.ceil(row_count / (max_rows * thread_count))
        block_rows = max(_BLOCK_ROWS[0], math.ceil(row_count / max(1, round_count * thread_count)))
        starts = range(0, row_count, block_rows)
        with ThreadPoolExecutor(thread_count) as pool:
            map_blocks: Any = pool.map if thread_count > 1 else map
            for offset in range(0, len(starts), thread_count):
                yield from map_blocks(traverse_block, starts[offset : offset + thread_count])

    def _get_replaced_features(self, part: ColumnReplacement) -> list[tuple[int, Array]]:
        """The replaced features that have a split, each with its values before any reordering."""
        feature_indices = self._feature_indices[list(part.columns)].tolist()
        if part.order is not None:
            return [(feature, self._values[feature]) for feature in feature_indices if feature >= 0]
        values = part.values
        if sp.issparse(self._X):
            values = sp.coo_array(values)
        columns = zip(feature_indices, self._encode_and_validate(values, part.columns), strict=True)
        return [(feature, column) for feature, column in columns if feature >= 0]

    def _encode_and_validate(self, table: Features, columns: Sequence[int]) -> Array:
        matrix = _encode_table(table, columns, self._encoding)
        has_rejected_inf = not self._encoding.allows_infinite and np.isinf(matrix).any()
        if has_rejected_inf or (not self._encoding.allows_missing and np.isnan(matrix).any()):
            raise ValueError("X contains NaN or infinity, which the model rejects.")
        return matrix


def _encode_table(table: Features, columns: Sequence[int], encoding: InputEncoding) -> Array:
    """The values that the trees compare, columns by rows."""
    if sp.issparse(table):
        entries = table.tocoo()
        fill_value = np.nan if encoding.absent_is_missing else 0
        matrix: Array = np.full(table.shape[::-1], fill_value, encoding.dtype)
        matrix[entries.col, entries.row] = entries.data
        return matrix
    if isinstance(table, pd.DataFrame):
        table = table.copy(deep=False)
        for index, column in enumerate(columns):
            if column in encoding.levels:
                codes = pd.Index(encoding.levels[column]).get_indexer(table.iloc[:, index])
                table.isetitem(index, np.where(codes < 0, np.nan, codes))
        table = table.to_numpy(encoding.dtype, na_value=np.nan)
    return np.ascontiguousarray(table.T, encoding.dtype)
