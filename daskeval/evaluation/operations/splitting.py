"""Nodes for hold-out splits and cross-validation folds."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from daskeval.data import sampling
from daskeval.data.features import Array
from daskeval.data.labels import count_codes
from daskeval.data.splits import (
    MAX_SPLITS,
    Splits,
    SplitStatistics,
    assign_folds,
    compute_split_statistics,
    is_sklearn_splitter,
    list_splits,
    restrict_splits,
)
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.session import Session
from daskeval.evaluation.context import options
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset
from daskeval.metrics import Metric
from daskeval.metrics.aggregation import select_pooled_metrics

# Enough rows for a training score, which would otherwise cost more than the test score.
MAX_TRAINING_ROWS_SCORED = 5000
_HOLDOUT_PARTS = {"train": sampling.TRAIN, "validation": sampling.VALIDATION, "test": sampling.TEST}


def split_holdout(
    context: EvaluationContext, test_size: float, validation_size: float = 0.0
) -> dict[str, tuple[Node, int]]:
    """Return the row positions and the row count of each non-empty part."""
    test_size = options.require_fraction(test_size, "test_size")
    validation_size = options.require_fraction(validation_size, "validation_size")
    if test_size == 0 or test_size + validation_size >= 1:
        raise ValueError(
            "test_size must be above 0, and with validation_size leave rows to train on, but they "
            f"are {test_size:g} and {validation_size:g}."
        )
    args = (context.train.targets, validation_size, test_size, context.settings.seed)
    assignment = context.session.persist(CallNode(sampling.assign_holdout_parts, *args))
    row_counts = context.session.compute(CallNode(count_codes, assignment, sampling.UNUSED + 1))
    return {
        name: (CallNode(sampling.get_part_rows, assignment, code), int(row_counts[code]))
        for name, code in _HOLDOUT_PARTS.items()
        if row_counts[code]
    }


def describe_split_strategy(context: EvaluationContext) -> list[str]:
    statistics = context.train.statistics
    note = (
        "With both time and groups, splits go forward in time. A group is assigned by its first "
        "timestamp, unless the groups overlap in time or have too few distinct start times: then "
        "each row is assigned by its timestamp, and a group whose label varies is in both the "
        "training and the test set."
    )
    return [note] if statistics.has_time and statistics.group_count is not None else []


@dataclass(frozen=True)
class Folds:
    splits: Node
    statistics: SplitStatistics
    is_label_independent: bool
    # Test row counts, of shape (splits, classes).
    class_counts: Array
    is_grouped: bool

    def __len__(self) -> int:
        return len(self.statistics.repeats)

    def get_train_rows(self, data: LazyDataset, split: int) -> RowSubset:
        positions = CallNode(_get_split_rows, self.splits, split, "train")
        return RowSubset(data, positions, self.statistics.train_row_counts[split])

    def get_test_rows(self, data: LazyDataset, split: int) -> RowSubset:
        positions = CallNode(_get_split_rows, self.splits, split, "test")
        return RowSubset(data, positions, self.statistics.test_row_counts[split])

    def describe_missing_classes(self) -> list[str]:
        split_count = self.statistics.missing_class_split_count
        effect = "a class has no training rows, and gets probability 0"
        return [f"In {split_count} of {len(self)} splits {effect}."] if split_count else []

    def select_pooled(self, metrics: Sequence[Metric]) -> tuple[bool, ...]:
        """Return, for each metric, whether it is estimated from the pooled predictions."""
        flags = select_pooled_metrics(metrics, self.class_counts, grouped=self.is_grouped)
        return tuple(flags.tolist())


def _get_split_rows(splits: Splits, split: int, part: str) -> Array:
    return splits.get_train_rows(split) if part == "train" else splits.get_test_rows(split)


def create_folds(
    session: Session, data: LazyDataset, cv: Any, seed: int, repeat_count: int = 1
) -> Folds:
    repeat_count = options.require_count(repeat_count, "n_repeats")
    if isinstance(cv, Integral):
        if data.statistics.has_time and repeat_count > 1:
            raise ValueError("n_repeats must be 1 with time, since chronological folds never vary.")
        fold_count = options.require_count(cv, "cv", minimum=2)
        splits_per_repeat = min(fold_count, data.statistics.row_count)
        options.require_replicate_count(repeat_count, "n_repeats", splits_per_repeat)
        node = CallNode(assign_folds, data.targets, fold_count, repeat_count, seed)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(
            f"cv must be a number of folds, a splitter or a list of index pairs, but it is {cv!r}."
        )
    elif repeat_count > 1:
        raise ValueError("n_repeats needs a number as cv. With a splitter, use one that repeats.")
    else:
        # A user-defined splitter may read the features.
        table = None if data.is_partitioned or is_sklearn_splitter(cv) else data.table
        splitter: Node = session.create_data_node(_seed_splitter(cv, seed), contains_code=True)
        if origin := data.origin:
            row_count = origin.data.statistics.row_count
            splitter = CallNode(restrict_splits, splitter, origin.positions, row_count)
        node = CallNode(list_splits, splitter, data.targets, table)
    splits = session.persist(node)
    may_use_labels = any(word in type(cv).__name__ for word in ("Stratified", "Predefined"))
    is_label_independent = is_sklearn_splitter(cv) and not may_use_labels
    statistics, class_counts = session.compute(CallNode(_describe_folds, splits, data.targets))
    is_grouped = data.statistics.group_count is not None
    return Folds(splits, statistics, is_label_independent, class_counts, is_grouped)


def count_class_rows(targets: Targets, rows: Array | slice) -> Array:
    """Count the `rows` of each class that have a positive weight."""
    codes = targets.codes[rows]
    if targets.weights is not None:
        codes = codes[targets.weights[rows] > 0]
    return count_codes(codes, len(targets.classes))


def _describe_folds(splits: Splits, targets: Targets) -> tuple[SplitStatistics, Array]:
    counts = [count_class_rows(targets, splits.get_test_rows(i)) for i in range(len(splits))]
    return compute_split_statistics(splits, targets), np.array(counts)


def _seed_splitter(cv: Any, seed: int) -> Any:
    if not hasattr(cv, "split"):
        return list(islice(cv, MAX_SPLITS + 1))
    cv = copy.deepcopy(cv)
    if getattr(cv, "random_state", seed) is None and getattr(cv, "shuffle", True):
        cv.random_state = seed
    return cv
