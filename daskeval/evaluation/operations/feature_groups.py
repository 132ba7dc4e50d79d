"""Resolves `features=`, and draws the row samples from which feature types are inferred."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from daskeval.data.inputs import as_list, get_column_indices
from daskeval.evaluation.context.dataset import RowSubset

_MAX_CELLS, _MIN_ROWS = 4_000_000, 1000


def resolve_feature_groups(
    features: Any, columns: Sequence[Hashable]
) -> dict[Hashable, tuple[int, ...]]:
    """Return the column indices of each group. With None, every column is a group."""
    if features is None:
        return {name: (index,) for index, name in enumerate(columns)}
    if not isinstance(features, Mapping):
        features = {name: [name] for name in as_list(features)}
    groups = {group: as_list(names) for group, names in features.items()}
    if not groups or not all(groups.values()):
        raise ValueError("features must name at least one column, for each of its groups too.")
    get_column_indices([name for names in groups.values() for name in names], columns, "features")
    indices = {name: index for index, name in enumerate(columns)}
    return {
        group: tuple(dict.fromkeys(indices[name] for name in names))
        for group, names in groups.items()
    }


def sample_bounded_rows(
    rows: RowSubset, max_rows: int, seed: int, min_class_rows: int = 1
) -> RowSubset:
    """Sample at most `max_rows` rows, and fewer if the sample would exceed `_MAX_CELLS`."""
    data = rows.data
    cells_per_row = min(data.estimated_bytes // (8 * data.statistics.row_count), len(data.columns))
    row_count = min(max_rows, max(_MIN_ROWS, _MAX_CELLS // max(1, cells_per_row)))
    is_small = rows.row_count <= row_count
    return rows if is_small else rows.sample_rows(row_count, seed, min_class_rows)
