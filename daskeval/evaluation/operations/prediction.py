"""Nodes that predict on a row subset, optionally with permuted or noisy features."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import joblib
import pandas as pd

from daskeval.data.features import Array, Features, stack_rows
from daskeval.data.randomness import draw_permutation, draw_replacement_indices, draw_standard_noise
from daskeval.engine.graph import nodes
from daskeval.engine.graph.nodes import (
    Aggregation,
    AlignedArgument,
    CallNode,
    DataNode,
    MapReduceNode,
    Node,
)
from daskeval.engine.worker.task_context import record_note
from daskeval.evaluation.context.dataset import RowSubset
from daskeval.models.estimator_adapter import EstimatorAdapter
from daskeval.models.fast.independence import check_partition_independence, is_row_independent
from daskeval.models.fitting import FitSpec, FittedModel
from daskeval.models.perturbations import AdditiveNoise, ColumnReplacement, Perturbation
from daskeval.models.predictions import (
    INVALID_PROBABILITIES,
    Predictions,
    align_predictions,
    concat_predictions,
)
from daskeval.models.predictor import Predictor

_MAX_NOISE_BYTES = 2**25
# Partitions up to this total size are concatenated for a model that may depend on other rows.
_MAX_CONCATENATED_BYTES = 2**25

_independence_cache: WeakKeyDictionary[DataNode, bool] = WeakKeyDictionary()


@dataclass(frozen=True)
class ResponseRequest:
    """The model outputs that the metrics need."""

    labels: bool
    scores: bool
    score_column_count: int
    fast: bool


@dataclass(frozen=True)
class PermutationSpec:
    """One permutation of all rows, applied jointly to `columns`."""

    columns: tuple[int, ...]
    seed: int
    repeat: int


@dataclass(frozen=True)
class NoiseSpec:
    """Gaussian noise of `level` standard deviations, and resampling of `redrawn_columns`.

    `feature_scales` computes the numeric features' indices and their standard deviations.
    """

    feature_scales: Node
    level: float
    redrawn_columns: tuple[int, ...]
    redraw_fraction: float
    seed: int
    repeat: int


def build_prediction_node(
    fit: Node,
    rows: RowSubset,
    request: ResponseRequest,
    perturbation: PermutationSpec | NoiseSpec | None = None,
    task_name: str | None = None,
) -> Node:
    """Return a node that computes `Predictions`."""
    data, size = rows.data, rows.data.estimated_bytes
    is_concatenable = data.has_partitioned_features and size <= _MAX_CONCATENATED_BYTES
    if is_concatenable and not _is_row_independent(fit):
        table = MapReduceNode(
            _CONCAT, data.table, None, estimated_bytes=size, task_name="take-rows"
        )
        rows = replace(rows, data=replace(data, table=table))
    noise_args: tuple[Any, ...] = (None, 0.0, 0, 0)
    orders: dict[tuple[int, ...], Node] = {}
    match perturbation:
        case PermutationSpec(columns, seed, repeat):
            orders[columns] = CallNode(draw_permutation, rows.row_count, seed, "permute", repeat)
        case NoiseSpec(feature_scales, level, redrawn_columns, fraction, seed, repeat):
            noise_args = (feature_scales, level, seed, repeat)
            for column in redrawn_columns:
                args = (rows.row_count, fraction, seed, repeat, column)
                orders[column,] = CallNode(draw_replacement_indices, *args)
    # A single table needs only the row order; a partition needs the values from other partitions.
    is_partitioned = rows.data.has_partitioned_features
    sources = [
        CallNode(AlignedArgument, rows.take_features(columns), order) if is_partitioned else order
        for columns, order in orders.items()
    ]
    float_count = request.scores * request.score_column_count + sum(map(len, orders))
    return MapReduceNode(
        _PREDICT,
        rows.data.table,
        rows.positions,
        (fit, request, is_partitioned),
        (*noise_args, tuple(orders), *sources),
        has_aligned_args=bool(sources),
        caches_prepared_input=perturbation is not None,
        estimated_bytes=rows.row_count * (request.labels + 8 * float_count),
        task_name=task_name,
    )


def _is_row_independent(fit: Node) -> bool:
    """Whether the model that `fit` holds or fits is known to predict each row independently."""
    for node in nodes.topological_sort([fit], lambda node: False):
        if isinstance(node, DataNode) and isinstance(node.value, FittedModel | FitSpec):
            if node not in _independence_cache:
                _independence_cache[node] = is_row_independent(node.value.model)
            return _independence_cache[node]
    return False


def _get_partition(
    prepared_input: tuple[Features], row_range: range, node_args: list[Any]
) -> list[Any]:
    return [prepared_input[0]] * len(node_args)


def _concat_partitions(partitions: list[Features]) -> Features:
    """Unlike `RowSubset.take_features`, this keeps the index, which the model may read."""
    table = stack_rows(partitions)
    if not isinstance(table, pd.DataFrame | pd.Series):
        return table
    return table.set_axis(partitions[0].index.append([chunk.index for chunk in partitions[1:]]))


_CONCAT = Aggregation(nodes.collect_args, _get_partition, _concat_partitions)


@dataclass(frozen=True)
class _PreparedModel:
    predictor: Predictor
    fitted: FittedModel
    request: ResponseRequest
    is_partition: bool


def _prepare_model(
    X: Features, fitted_model: FittedModel, request: ResponseRequest, is_partition: bool
) -> _PreparedModel:
    adapter = fitted_model.input_adapter
    table, convert_container = adapter.adapt_table(X), adapter.convert_container
    if is_partition:
        estimator = EstimatorAdapter(fitted_model.model, fitted_model.labels, convert_container)
        check_partition_independence(estimator, table)
    predictor = Predictor(
        fitted_model.model,
        table,
        fitted_model.labels,
        fast=request.fast,
        convert_container=convert_container,
        verified_estimator_types=fitted_model.verified_estimator_types,
    )
    return _PreparedModel(predictor, fitted_model, request, is_partition)


def _predict_chunk(
    prepared_input: _PreparedModel, row_range: range, node_args: list[tuple[Any, ...]]
) -> list[Predictions]:
    predictions, predictor, request = [], prepared_input.predictor, prepared_input.request
    # A forest's threads sum its votes in a nondeterministic order, which would break ties.
    with joblib.parallel_config(backend="sequential"):
        for batch in _iter_perturbation_batches(prepared_input, row_range, node_args):
            start_time = time.perf_counter()
            outputs = predictor.predict(batch, labels=request.labels, scores=request.scores)
            seconds = (time.perf_counter() - start_time) / len(batch)
            for output in outputs:
                predictions.append(align_predictions(prepared_input.fitted, output, seconds))
                if output.probabilities and not predictions[-1].probabilities:
                    record_note(INVALID_PROBABILITIES)
    for note in predictor.notes:
        record_note(note)
    return predictions


def _iter_perturbation_batches(
    prepared_input: _PreparedModel, row_range: range, node_args: list[tuple[Any, ...]]
) -> Iterator[list[Perturbation | None]]:
    batch, noise_bytes = [], 0
    for args in node_args:
        batch.append(perturbation := _create_perturbation(prepared_input, row_range, *args))
        noise_bytes += perturbation.delta.nbytes if isinstance(perturbation, AdditiveNoise) else 0
        if noise_bytes > _MAX_NOISE_BYTES:
            yield batch
            batch, noise_bytes = [], 0
    if batch:
        yield batch


def _create_perturbation(
    prepared_input: _PreparedModel,
    row_range: range,
    feature_scales: tuple[Array, Array] | None,
    level: float,
    seed: int,
    repeat: int,
    replaced_columns: tuple[tuple[int, ...], ...],
    *sources: Any,
) -> Perturbation | None:
    """Each of `sources` is a row order or, in a partition, the replacement values."""
    adapter, replacements = prepared_input.fitted.input_adapter, []
    for columns, source in zip(replaced_columns, sources, strict=True):
        offsets, indices = adapter.locate_columns(columns)
        if offsets and prepared_input.is_partition:
            values = adapter.adapt_values(source, offsets)
            replacements.append(ColumnReplacement(indices, values=values))
        elif offsets:
            replacements.append(ColumnReplacement(indices, order=source))
    if feature_scales is None:
        return replacements[0] if replacements else None
    numeric_columns, deviations = feature_scales[0].tolist(), level * feature_scales[1]
    offsets, indices = adapter.locate_columns(numeric_columns)
    noisy_indices = {
        offset: index for offset, index in zip(offsets, indices, strict=True) if deviations[offset]
    }
    if not (noisy_indices or replacements):
        return None
    # Noise is drawn for unused numeric features too, so that all models get the same values.
    drawn_count = len(numeric_columns) if noisy_indices else 0
    delta = draw_standard_noise(seed, repeat, row_range.start, row_range.stop, drawn_count)
    delta = delta if len(noisy_indices) == drawn_count else delta[:, list(noisy_indices)]
    delta *= deviations[list(noisy_indices)]
    return AdditiveNoise(tuple(noisy_indices.values()), delta, tuple(replacements))


_PREDICT = Aggregation(_prepare_model, _predict_chunk, concat_predictions)


def is_prediction(node: Node) -> bool:
    return isinstance(node, MapReduceNode) and node.aggregation is _PREDICT
