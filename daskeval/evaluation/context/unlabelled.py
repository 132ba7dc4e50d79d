"""Rows labelled -1, which semi-supervised models are fitted on and metrics exclude."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskeval.data.features import Array
from daskeval.data.inputs import as_vector, is_column_name, is_dask
from daskeval.data.splits import mask_to_indices
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.session import Session
from daskeval.evaluation.context import dataset
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset
from daskeval.models.inspection import is_instance_of, iter_estimators

_MARKERS = (-1, "-1")


def is_semi_supervised(model: Any) -> bool:
    model = model.estimator if is_instance_of(model, "sklearn", "FrozenEstimator") else model
    class_names = ("SelfTrainingClassifier", "BaseLabelPropagation")
    return any(
        is_instance_of(estimator, "sklearn", *class_names) for estimator in iter_estimators(model)
    )


def convert_marker(X: Any, y: Any) -> Any:
    """scikit-learn puts the integer -1 among text labels, but labels must be of one type."""
    labels = X[y] if is_column_name(y) and y in getattr(X, "columns", ()) else y
    if is_column_name(labels) or is_dask(labels):
        return y
    values = as_vector(labels, "y")
    return values.replace(-1, "-1") if pd.api.types.infer_dtype(values) == "mixed-integer" else y


def split_unlabelled(session: Session, data: LazyDataset) -> tuple[LazyDataset, RowSubset | None]:
    """Return the labelled rows as a separate data set, and the unlabelled rows if any."""
    class_counts = data.statistics.class_row_counts
    if (marker := next((label for label in class_counts if label in _MARKERS), None)) is None:
        return data, None
    if not (labelled_count := data.statistics.row_count - class_counts[marker]):
        raise ValueError("y must have labelled rows, but all are -1, which marks unlabelled rows.")
    if data.has_partitioned_features:
        dataset.check_table_memory(session, data.estimated_bytes)
    recoded_data = replace(data, targets=CallNode(_remove_marker, data.targets, marker))
    labelled_rows, unlabelled_rows = (
        RowSubset(recoded_data, CallNode(_select_rows, data.targets, marker, is_marked), row_count)
        for is_marked, row_count in ((False, labelled_count), (True, class_counts[marker]))
    )
    return replace(
        dataset.materialize_subset(session, labelled_rows), origin=labelled_rows
    ), unlabelled_rows


def _select_rows(targets: Targets, marker: Any, is_marked: bool) -> Array:
    return mask_to_indices(np.equal(targets.codes == targets.classes.index(marker), is_marked))


def _remove_marker(targets: Targets, marker: Any) -> Targets:
    """Remove `marker` from the classes. The codes of its rows are then invalid."""
    code = targets.classes.index(marker)
    classes = targets.classes[:code] + targets.classes[code + 1 :]
    return replace(targets, labels=targets.codes - (targets.codes > code), classes=classes)
