"""Nodes that fit a clone: in memory, incrementally with `partial_fit`, or on Dask collections."""

from dataclasses import dataclass, replace
from operator import getitem
from typing import Literal

import numpy as np
from dask.utils import format_bytes
from sklearn.base import clone

from daskeval.data.features import Array, Features, take_rows
from daskeval.data.sampling import sample_rows
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import AccumulateNode, CallNode, ClientNode, DataNode, Node
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset
from daskeval.models import dask_estimators, incremental
from daskeval.models.fitting import MAX_GATHER_BYTES, FitSpec, fit_clone, prepare_training_table
from daskeval.models.input_adapter import InputAdapter
from daskeval.models.inspection import get_final_estimator
from daskeval.models.unsupervised_prefix import split_unsupervised_prefix

FitStrategy = Literal["in_memory", "incremental", "distributed"]


@dataclass(frozen=True)
class FitNodeBuilder:
    """Builds one model's fits on one data set. `data` is `original_data`, gathered if allowed."""

    fit_spec: DataNode
    original_data: LazyDataset
    data: LazyDataset
    strategy: FitStrategy
    max_rows: int | None
    seed: int
    # A node that computes the FitSpec to use instead of `fit_spec`.
    fit_spec_override: Node | None = None
    unlabelled: RowSubset | None = None

    def build_fit_node(self, rows: RowSubset, task_name: str) -> Node:
        """Return a node that computes a `FittedModel`."""
        rows, fit_spec = self.sample_training_rows(rows), self.fit_spec_override or self.fit_spec
        if self.strategy == "incremental":
            return self._build_incremental_fit(fit_spec, rows, task_name)
        if self.strategy == "distributed":
            positions = rows.positions and CallNode(np.sort, rows.positions)
            targets = replace(rows, positions=positions).targets
            vectors = CallNode(dask_estimators.get_training_vectors, self.fit_spec, targets)
            args = (self.original_data.table, positions, vectors, self.fit_spec)
            return ClientNode(dask_estimators.fit_on_collections, *args, task_name=task_name)
        table, positions = rows.data.table, rows.positions
        if rows.data.has_partitioned_features:
            table, positions = rows.take_features(), None
        inputs = [fit_spec, table, positions, rows.targets]
        if unlabelled := self.unlabelled:
            all_targets = (unlabelled.targets, rows.targets, rows.data.targets)
            inputs.append(CallNode(_select_unlabelled, unlabelled.take_features(), *all_targets))
        return CallNode(fit_clone, *inputs, task_name=task_name)

    def sample_training_rows(self, rows: RowSubset) -> RowSubset:
        if self.max_rows is None:
            return rows
        # Stratified by the true labels, so that all label permutations share the sample.
        sample = CallNode(sample_rows, self.data.targets, rows.positions, self.max_rows, self.seed)
        return RowSubset(rows.data, sample, min(rows.row_count, self.max_rows))

    def _build_incremental_fit(self, fit_spec: Node, rows: RowSubset, task_name: str) -> Node:
        stages = incremental.get_incremental_stages(self.fit_spec.value.model)
        assert stages
        row_count, targets = rows.data.statistics.row_count, rows.data.targets
        counts = rows.positions and CallNode(_count_occurrences, rows.positions, row_count)
        state: Node = CallNode(incremental.start_fit, fit_spec, stages[0])
        for next_stage in [*stages[1:], None]:
            args = (rows.data.table, self.seed, state, counts, targets)
            state = AccumulateNode(incremental.consume_rows, *args, estimated_bytes=row_count)
            if next_stage is not None:
                state = CallNode(incremental.finish_stage, state, targets, next_stage)
        return CallNode(incremental.finish_fit, state, targets, task_name=task_name)

    def describe_strategy(self) -> str | None:
        sentences = []
        if self.strategy == "incremental":
            sentences.append(
                "Fitted by partial_fit: one pass in a seeded order, in batches of "
                f"{incremental.BATCH_ROWS:,} rows."
            )
        elif self.strategy == "distributed":
            sentences.append("Fitted on Dask collections, so the fit may depend on the partitions.")
        elif self.data.is_partitioned:
            sentences.append("Its training rows were gathered on a worker.")
        if self.max_rows:
            sentences.append(
                f"Each fit used a stratified sample of at most {self.max_rows:,} training rows; "
                "every test row was scored."
            )
        return " ".join(sentences) or None


def is_fit(node: Node) -> bool:
    is_local = isinstance(node, CallNode) and node.function in (fit_clone, incremental.finish_fit)
    return is_local or isinstance(node, ClientNode)


def _select_unlabelled(
    X: Features, targets: Targets, train: Targets, labelled_targets: Targets
) -> tuple[Features, Targets]:
    """Select the unlabelled rows, except those in held-out groups or after the training period."""
    is_allowed = np.ones(targets.row_count, bool)
    if (
        targets.groups is not None
        and labelled_targets.groups is not None
        and train.groups is not None
    ):
        is_allowed &= ~np.isin(targets.groups, np.setdiff1d(labelled_targets.groups, train.groups))
    if targets.time is not None and train.time is not None:
        is_allowed &= targets.time <= train.time.max()
    positions = np.flatnonzero(is_allowed)
    return take_rows(X, positions), targets.take(positions)


def _count_occurrences(positions: Array, row_count: int) -> Array:
    counts = np.zeros(row_count, np.uint8)
    np.add.at(counts, positions, np.uint8(1))
    return counts


def select_fit_builder(
    name: str, fit_spec: DataNode, data: LazyDataset, fit_mode: str, max_rows: int | None, seed: int
) -> FitNodeBuilder:
    """The strategy depends on the size of the data, and never on the cluster."""
    model, row_count = fit_spec.value.model, data.statistics.row_count
    max_rows = None if max_rows is None or max_rows >= row_count else max_rows
    is_partitioned = data.has_partitioned_features
    is_small = data.estimated_bytes <= MAX_GATHER_BYTES
    sample_bytes = data.estimated_bytes * (max_rows or row_count) // row_count
    is_too_large = is_partitioned and fit_mode != "gather" and sample_bytes > MAX_GATHER_BYTES
    is_incremental = incremental.get_incremental_stages(model) is not None
    strategy: FitStrategy = "in_memory"
    if is_partitioned and dask_estimators.accepts_dask_collections(model) and fit_mode == "auto":
        strategy = "distributed"
    elif fit_mode == "stream" or incremental.requests_incremental_fit(model):
        strategy = "incremental"
        if not is_incremental:
            raise ValueError(
                "A streamed model must have partial_fit, and so must each stateful step before "
                f"it, but {name!r} does not. Pass fit_mode='auto', or max_train_rows=N."
            )
    elif is_too_large and is_incremental:
        strategy = "incremental"
    elif is_too_large:
        raise ValueError(
            f"The training rows of {name!r} must fit in {format_bytes(MAX_GATHER_BYTES)}, since it "
            f"has no partial_fit, but {max_rows or row_count:,} rows take "
            f"{format_bytes(sample_bytes)}. Pass "
            f"max_train_rows={MAX_GATHER_BYTES * row_count // data.estimated_bytes} or fewer to "
            "fit on a stratified sample and still score every test row, or fit_mode='gather' if "
            "each worker has enough memory."
        )
    should_gather = is_small or (fit_mode == "gather" and strategy == "in_memory")
    fit_data = data.gather_features() if should_gather else data
    return FitNodeBuilder(fit_spec, data, fit_data, strategy, max_rows, seed)


def build_prefix_nodes(builder: FitNodeBuilder, train: RowSubset, test: RowSubset) -> list[Node]:
    """Fit a pipeline's unsupervised prefix once, for reuse under permuted labels.

    Return nodes for the remaining steps' `FitSpec` and the transformed `train` and `test` tables;
    none if the prefix cannot be reused.
    """
    fit_spec = builder.fit_spec.value
    if (
        builder.strategy != "in_memory"
        or builder.unlabelled
        or any(rows.data.has_partitioned_features for rows in (train, test))
        or fit_spec.input_adapter.as_polars
        or fit_spec.weight_keyword == "sample_weight"
        or split_unsupervised_prefix(fit_spec.model) is None
    ):
        return []
    train = builder.sample_training_rows(train)
    tables = (train.data.table, train.positions, test.data.table, test.positions)
    outputs = CallNode(_apply_prefix, builder.fit_spec, *tables, task_name="preprocess")
    return [CallNode(getitem, outputs, index) for index in range(3)]


def _apply_prefix(
    fit_spec: FitSpec, X: Features, train: Array | None, X_test: Features, test: Array | None
) -> tuple[FitSpec, Features, Features]:
    split_pipeline = split_unsupervised_prefix(fit_spec.model)
    assert split_pipeline is not None
    prefix, suffix = clone(split_pipeline[0]), split_pipeline[1]
    is_final_step = suffix is get_final_estimator(fit_spec.model)

    def strip_step_name(keyword: str | None) -> str | None:
        return keyword.partition("__")[2] or keyword if keyword and is_final_step else keyword

    suffix_spec = replace(
        fit_spec,
        model=suffix,
        input_adapter=InputAdapter(),
        weight_keyword=strip_step_name(fit_spec.weight_keyword),
        group_keyword=strip_step_name(fit_spec.group_keyword),
    )
    X = prefix.fit_transform(prepare_training_table(fit_spec.input_adapter, X, train))
    X_test = prefix.transform(prepare_training_table(fit_spec.input_adapter, X_test, test))
    return suffix_spec, _to_csr_if_sparse(X), _to_csr_if_sparse(X_test)


def _to_csr_if_sparse(X: Features) -> Features:
    return X.tocsr() if hasattr(X, "tocsr") else X
