"""Per-row predictions: a table for in-memory data, or Parquet files that the workers write."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from daskeval.data.features import Array, take_rows
from daskeval.data.labels import Classes
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate
from daskeval.evaluation.context.dataset import RowSubset
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.evaluation.output.prediction_directory import PredictionDirectory
from daskeval.evaluation.output.publishing import PredictionOutput, WriteReplicate
from daskeval.models.predictions import Predictions, concat_predictions

_ROW_GROUP_SIZE = 2**20


class RowPredictions(NamedTuple):
    """A checkpoint restores this and its `predictions` as plain tuples."""

    positions: Array
    true_codes: Array
    predictions: Predictions


def pack_row_predictions(
    positions: Array | None, targets: Targets, predictions: Predictions
) -> RowPredictions:
    positions = np.arange(targets.row_count) if positions is None else positions
    return RowPredictions(positions, targets.codes, predictions)


def _build_columns(
    classes: Classes, true_codes: Array, labels: Array | None, scores: Array | None
) -> dict[str, Any]:
    class_labels = pd.Index(classes.labels).array
    columns = {"truth": class_labels.take(true_codes)}
    if labels is not None:
        columns["prediction"] = class_labels.take(labels)
    if scores is not None and scores.ndim == 1:
        columns["score"] = scores
    elif scores is not None:
        columns |= {f"score_{label}": scores[:, code] for code, label in enumerate(classes.labels)}
    return columns


def build_prediction_table(
    classes: Classes, index: pd.Index, splits: Sequence[tuple[Mapping[str, Any], RowPredictions]]
) -> pd.DataFrame:
    """Return one model's predictions in input order. Each split has its key columns' values."""
    split_keys = [keys for keys, _ in splits]
    chunks = [RowPredictions(*fields) for _, fields in splits]
    positions = np.concatenate([chunk.positions for chunk in chunks])
    true_codes = np.concatenate([chunk.true_codes for chunk in chunks])
    predictions = concat_predictions([Predictions(*chunk.predictions) for chunk in chunks])
    columns = _build_columns(classes, true_codes, predictions.labels, predictions.scores)
    split_indices = np.repeat(np.arange(len(chunks)), [len(chunk.positions) for chunk in chunks])
    for name in split_keys[0]:
        columns[name] = pd.Index([keys[name] for keys in split_keys]).array.take(split_indices)
    table = pd.DataFrame(columns, index=index[positions], copy=False)
    if len(chunks) == 1:
        return table
    return table.iloc[np.lexsort((positions, columns.get("repeat", 0 * positions)))]


class _OutputFile(NamedTuple):
    directory: PredictionDirectory
    name: str
    constant_columns: dict[str, Any]
    classes: Classes


class PredictionWriter:
    """Builds the replicates that write `predictions_to`, one file each."""

    def __init__(self, scorer: Scorer) -> None:
        self._context = context = scorer.context
        location = context.settings.predictions_to
        self._output = None if location is None else PredictionOutput(context.session, location)

    def build_replicates(
        self, model: str, keys: Mapping[str, Any], rows: RowSubset, predictions: Node
    ) -> list[Replicate]:
        if self._output is None or model == self._context.baseline:
            return []
        directory, file_name = self._output.add_file()
        file = _OutputFile(directory, file_name, {"model": model, **keys}, self._context.classes)
        positions = rows.positions
        if (origin := rows.data.origin) is not None:
            positions = CallNode(take_rows, origin.positions, positions)
        node = CallNode(_write_file, file, positions, rows.targets, predictions)
        key = tuple(keys.values())
        return [WriteReplicate("save-predictions", model, key, node, True, output=self._output)]


def _write_file(
    file: _OutputFile, positions: Array | None, targets: Targets, predictions: Predictions
) -> None:
    def build_row_group(start: int) -> pa.Table:
        rows = slice(start, min(start + _ROW_GROUP_SIZE, targets.row_count))
        labels, scores = (None if vector is None else vector[rows] for vector in predictions[:2])
        indices = np.arange(start, rows.stop) if positions is None else positions[rows]
        columns = {"row": indices.astype(np.int64, copy=False), **file.constant_columns}
        columns |= _build_columns(file.classes, targets.codes[rows], labels, scores)
        return pa.Table.from_pandas(pd.DataFrame(columns), preserve_index=False)

    starts = range(0, max(targets.row_count, 1), _ROW_GROUP_SIZE)
    file.directory.stage_file(file.name, map(build_row_group, starts))
