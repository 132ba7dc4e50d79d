"""Cross-validation splits, stored as row indices or fold numbers and never as data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Protocol

import numpy as np

from daskeval.data.features import Array, Features
from daskeval.data.labels import count_codes, get_code_dtype
from daskeval.data.randomness import create_rng
from daskeval.data.targets import Targets, get_group_labels, has_mixed_groups

# With more groups, quasi-random assignment balances the folds as well as greedy assignment.
_MAX_GREEDY_GROUPS = 2000
MAX_SPLITS = 20_000
# Splits times rows, which bounds the memory of their indices.
_MAX_SPLIT_ROWS = 400_000_000
_MIN_FRACTION_BEFORE_LATE_GROUPS = 0.2


class InsufficientDataError(ValueError):
    """There are too few rows, groups or timestamps for the requested split."""


class Splits(Protocol):
    def __len__(self) -> int: ...
    def get_train_rows(self, split: int) -> Array: ...
    def get_test_rows(self, split: int) -> Array: ...


def mask_to_indices(mask: Array) -> Array:
    """`np.flatnonzero` with int32 indices and no int64 intermediate."""
    return np.arange(len(mask), dtype=np.int32)[mask]


@dataclass(frozen=True)
class FoldAssignment:
    """A fold number per repeat and row. Chronological splits train only on earlier folds."""

    folds: Array
    fold_count: int
    is_chronological: bool = False
    # The rows' time ranks, if a group that starts early can extend into a test fold.
    time: Array | None = None

    def __len__(self) -> int:
        return len(self.folds) * self.fold_count

    def get_train_rows(self, split: int) -> Array:
        repeat, fold = divmod(split, self.fold_count)
        row_folds = self.folds[repeat]
        is_train = row_folds <= fold if self.is_chronological else row_folds != fold
        if self.time is not None:
            is_train &= self.time < self.time[row_folds == fold + 1].min()
        return mask_to_indices(is_train)

    def get_test_rows(self, split: int) -> Array:
        repeat, fold = divmod(split, self.fold_count)
        return mask_to_indices(self.folds[repeat] == fold + self.is_chronological)


@dataclass(frozen=True)
class ExplicitSplits:
    """A splitter's (train, test) indices. Train is None if it is the complement of test."""

    row_count: int
    pairs: tuple[tuple[Array | None, Array], ...]

    def __len__(self) -> int:
        return len(self.pairs)

    def get_train_rows(self, split: int) -> Array:
        train, test = self.pairs[split]
        return complement_rows(self.row_count, test) if train is None else train

    def get_test_rows(self, split: int) -> Array:
        return self.pairs[split][1]


def complement_rows(row_count: int, rows: Array) -> Array:
    mask = np.ones(row_count, bool)
    mask[rows] = False
    return mask_to_indices(mask)


def assign_folds(targets: Targets, fold_count: int, repeat_count: int, seed: int) -> FoldAssignment:
    if targets.row_count < fold_count:
        raise InsufficientDataError(
            f"cv={fold_count} needs at least {fold_count} rows, but there are {targets.row_count}."
        )
    if targets.time is not None:
        blocks = assign_time_blocks(targets, np.full(fold_count + 1, 1 / (fold_count + 1)), seed)
        time = None if targets.groups is None else targets.time
        return FoldAssignment(blocks[None], fold_count, True, time)
    # RandomState reproduces the folds of scikit-learn's shuffled splitters exactly.
    legacy_rng, fractions = np.random.RandomState(seed), np.full(fold_count, 1 / fold_count)
    folds = [
        _stratify_folds(targets, fold_count, legacy_rng)
        if targets.groups is None
        else assign_group_blocks(targets, fractions, create_rng(seed, "folds", repeat))
        for repeat in range(repeat_count)
    ]
    return FoldAssignment(np.stack(folds), fold_count)


def _stratify_folds(targets: Targets, fold_count: int, rng: np.random.RandomState) -> Array:
    labels = targets.codes
    sizes = count_codes(labels, len(targets.classes))
    folds = np.empty(targets.row_count, get_code_dtype(fold_count))
    offset = 0
    for label in sorted(np.flatnonzero(sizes), key=lambda code: np.argmax(labels == int(code))):
        quotient, remainder = divmod(int(sizes[label]), fold_count)
        fold_sizes = quotient + ((np.arange(fold_count) - offset) % fold_count < remainder)
        members = np.repeat(np.arange(fold_count, dtype=folds.dtype), fold_sizes)
        rng.shuffle(members)
        folds[labels == int(label)] = members
        offset += remainder
    return folds


def assign_group_blocks(targets: Targets, fractions: Array, rng: np.random.Generator) -> Array:
    """Assign whole groups to blocks, so that each block has `fractions` of each class."""
    assert targets.groups is not None
    sizes = np.bincount(targets.groups)
    order = rng.permutation(np.flatnonzero(sizes))
    if len(order) < len(fractions):
        raise InsufficientDataError(
            f"groups must have a group for each of the {len(fractions)} folds or parts, but it has "
            f"{len(order)}. Use fewer folds, or finer groups."
        )
    # Sort by coarse size bin, largest first, so that the split still depends on the seed.
    order = order[np.argsort(-np.log2(sizes[order]).astype(int), kind="stable")]
    blocks = np.zeros(len(sizes), get_code_dtype(len(fractions)))
    if len(order) > _MAX_GREEDY_GROUPS:
        order = order[np.argsort(get_group_labels(targets)[order], kind="stable")]
        quasi_random = (np.arange(len(order)) * (np.sqrt(5) - 1) / 2) % 1
        blocks[order] = np.searchsorted(np.cumsum(fractions)[:-1], quasi_random, side="right")
    else:
        group_ranks = np.zeros(len(sizes), np.int32)
        group_ranks[order] = np.arange(len(order))
        class_count = len(targets.classes)
        cell_codes = group_ranks[targets.groups] * class_count + targets.codes
        cells = count_codes(cell_codes, len(order) * class_count)
        blocks[order] = _assign_groups_greedily(cells.reshape(-1, class_count), fractions)
    return blocks[targets.groups]


def _assign_groups_greedily(class_rows: Array, fractions: Array) -> Array:
    """Assign each group to the block where its classes are furthest below `fractions`."""
    group_fractions = class_rows / np.maximum(class_rows.sum(axis=0), 1)
    block_fractions = np.zeros((len(fractions), group_fractions.shape[1]))
    blocks = np.empty(len(group_fractions), int)
    for group, group_fraction in enumerate(group_fractions):
        totals = block_fractions.sum(axis=1)
        cost = (block_fractions + group_fraction / 2) @ group_fraction / fractions
        if np.count_nonzero(totals == 0) >= len(group_fractions) - group:
            cost[totals > 0] = np.inf
        blocks[group] = np.lexsort((totals, cost.round(12)))[0]
        block_fractions[blocks[group]] += group_fraction
    return blocks


def assign_time_blocks(targets: Targets, fractions: Array, seed: int) -> Array:
    """Assign rows to consecutive time blocks. Equal timestamps are in the same block.

    A group is assigned by its first timestamp, except in panel data, where each row is assigned by
    its timestamp. A row that belongs to no block gets the index ``len(fractions)``.
    """
    assert targets.time is not None
    if targets.groups is None:
        return _split_timestamps(targets.time, fractions)
    starts = _get_group_starts(targets)
    if not is_panel(targets) and np.count_nonzero(np.bincount(starts)) >= len(fractions):
        return _split_timestamps(starts, fractions)
    blocks = _split_timestamps(targets.time, fractions)
    if has_mixed_groups(targets):
        return blocks
    # An earlier row of the same group would leak the label, so each group is in one block.
    group_blocks = assign_group_blocks(targets, fractions, create_rng(seed, "folds"))
    blocks[blocks != group_blocks] = len(fractions)
    if not count_codes(blocks, len(fractions) + 1)[:-1].all():
        raise InsufficientDataError(
            f"Each group has one label, so each of the {len(fractions)} periods of this split "
            "needs separate groups, but there are too few. Use fewer folds, or omit time."
        )
    return blocks


def is_panel(targets: Targets) -> bool:
    """Whether the groups overlap in time, so that few rows precede the start of the last ones."""
    if targets.time is None or targets.groups is None:
        return False
    late_start = np.quantile(_get_group_starts(targets), 0.8, method="higher")
    return bool(np.mean(targets.time < late_start) < _MIN_FRACTION_BEFORE_LATE_GROUPS)


def _get_group_starts(targets: Targets) -> Array:
    """For each row, the first timestamp of its group."""
    assert targets.time is not None
    assert targets.groups is not None
    starts = np.full(int(targets.groups.max()) + 1, targets.time.max())
    np.minimum.at(starts, targets.groups, targets.time)
    return np.asarray(starts[targets.groups])


def _split_timestamps(time: Array, fractions: Array) -> Array:
    sizes = np.bincount(time)
    timestamps = np.flatnonzero(sizes)
    if len(timestamps) < len(fractions):
        raise InsufficientDataError(
            f"time must have at least {len(fractions)} distinct values for this split, but it has "
            f"{len(timestamps)}. Use fewer folds, or pass a splitter as cv."
        )
    midpoints = np.cumsum(sizes[timestamps]) - sizes[timestamps] / 2
    boundaries = np.searchsorted(midpoints, np.cumsum(fractions)[:-1] * len(time))
    steps = np.arange(1, len(fractions))
    # Give every block at least one timestamp.
    offsets = np.clip(boundaries - steps, 0, len(timestamps) - len(fractions))
    starts = timestamps[np.maximum.accumulate(offsets) + steps]
    return np.searchsorted(starts, time, side="right").astype(get_code_dtype(len(fractions)))


def list_splits(cv: Any, targets: Targets, X: Features | None) -> ExplicitSplits:
    """Validate and store the splits of a scikit-learn splitter or an iterable of index pairs."""
    pairs: Iterable[Any] = cv
    if hasattr(cv, "split"):
        X = np.empty((targets.row_count, 1), np.int8) if X is None else X
        ignores_groups = is_sklearn_splitter(cv) and "Group" not in type(cv).__name__
        pairs = cv.split(X, targets.codes, None if ignores_groups else targets.groups)
    if is_panel(targets) and has_mixed_groups(targets):
        targets = replace(targets, groups=None)  # Only the order in time constrains these splits.
    # A splitter may be infinite, or have combinatorially many splits as LeavePOut does.
    max_count = min(MAX_SPLITS, max(100, _MAX_SPLIT_ROWS // targets.row_count))
    splits = tuple(_validate_split(pair, targets) for pair in islice(pairs, max_count + 1))
    if len(splits) > max_count:
        raise ValueError(
            f"cv must give at most {max_count:,} splits of {targets.row_count:,} rows, but it "
            "gives more. Pass an integer as cv, or a splitter with fewer splits."
        )
    if not splits:
        raise ValueError("cv must give at least one split, but it gave none.")
    return ExplicitSplits(targets.row_count, splits)


def restrict_splits(cv: Any, kept_rows: Array, row_count: int) -> Any:
    """`cv` for a table of only `kept_rows`, if it names rows by their index in the whole table."""
    if hasattr(cv, "split") and not hasattr(cv, "test_fold"):
        return cv
    return [
        [mask_to_indices(np.isin(kept_rows, _validate_rows(rows, row_count))) for rows in pair]
        for pair in (cv.split() if hasattr(cv, "split") else cv)
    ]


def is_sklearn_splitter(cv: Any) -> bool:
    return type(cv).__module__.startswith("sklearn.")


def _validate_split(pair: Any, targets: Targets) -> tuple[Array | None, Array]:
    train, test = (_validate_rows(rows, targets.row_count) for rows in pair)
    complement = complement_rows(targets.row_count, test)
    if np.isin(train, test, kind="table").any():
        raise ValueError("cv must give disjoint training and test rows, but they overlap.")
    if targets.groups is not None and np.isin(targets.groups[test], targets.groups[train]).any():
        raise ValueError(
            "With groups, no group may be on both sides of a split, but cv splits one. "
            "Pass an integer as cv, or a splitter by group such as GroupKFold."
        )
    if targets.time is not None and targets.time[train].max() > targets.time[test].min():
        raise ValueError(
            "With time, training rows must come before test rows, but cv trains on later ones. "
            "Pass an integer as cv, or sort the rows by time and use TimeSeriesSplit."
        )
    return None if np.array_equal(train, complement) else train, np.sort(test)


def _validate_rows(indices: Any, row_count: int) -> Array:
    rows = np.asarray(indices)
    if rows.dtype == bool and rows.shape == (row_count,):
        rows = mask_to_indices(rows)
    is_index_array = rows.ndim == 1 and rows.size and rows.dtype.kind in "iu"
    if not is_index_array or rows.min() < 0 or rows.max() >= row_count:
        raise ValueError(
            f"cv must give pairs of non-empty lists of row indices from 0 to {row_count - 1}, "
            f"but it gave {np.array2string(rows, threshold=6)}."
        )
    return rows.astype(np.int32)


@dataclass(frozen=True)
class SplitStatistics:
    """Split sizes. `repeats` gives each split's repeat: a run with disjoint test sets."""

    repeats: tuple[int, ...]
    train_row_counts: tuple[int, ...]
    test_row_counts: tuple[int, ...]
    tested_row_count: int
    missing_class_split_count: int

    @property
    def folds_per_repeat(self) -> int:
        fold_count = round(self.tested_row_count / np.mean(self.test_row_counts))
        return min(len(self.repeats), max(2, int(fold_count)))

    @property
    def test_train_ratio(self) -> float:
        return sum(self.test_row_counts) / sum(self.train_row_counts)

    def get_fold_index(self, split: int) -> int:
        return split - self.repeats.index(self.repeats[split])


def compute_split_statistics(splits: Splits, targets: Targets) -> SplitStatistics:
    last_repeat = np.full(targets.row_count, -1, get_code_dtype(len(splits)))
    class_count = np.count_nonzero(count_codes(targets.codes, len(targets.classes)))
    repeats, train_sizes, test_sizes, repeat, incomplete_count = [], [], [], 0, 0
    for split in range(len(splits)):
        train, test = splits.get_train_rows(split), splits.get_test_rows(split)
        repeat += bool((last_repeat[test] == repeat).any())
        last_repeat[test] = repeat
        repeats.append(repeat)
        train_sizes.append(len(train))
        test_sizes.append(len(test))
        train_counts = count_codes(targets.codes[train], len(targets.classes))
        incomplete_count += bool(np.count_nonzero(train_counts) < class_count)
    tested_count = int(np.count_nonzero(last_repeat >= 0))
    return SplitStatistics(
        tuple(repeats), tuple(train_sizes), tuple(test_sizes), tested_count, incomplete_count
    )
