"""A check's models: the user's fitted ones, or clones that a `Learner` fits and tunes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskeval.data.features import Array
from daskeval.data.splits import FoldAssignment, assign_folds
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset, check_table_memory
from daskeval.evaluation.context.model_specs import ModelSpec
from daskeval.evaluation.context.unlabelled import is_semi_supervised
from daskeval.evaluation.operations.fitting import FitNodeBuilder, select_fit_builder
from daskeval.evaluation.operations.prediction import build_prediction_node
from daskeval.evaluation.operations.scoring import MetricSet, ModelNode, Scorer
from daskeval.metrics import ThresholdRule, select_threshold
from daskeval.models import dask_estimators
from daskeval.models.fitting import create_fit_spec
from daskeval.models.metadata_routing import has_default_inner_cv
from daskeval.models.predictions import Predictions, compute_class_prior, concat_predictions
from daskeval.models.refit.label_codes import describe_class_one

_INNER_FOLD_COUNT, _TUNING_TASK = 5, "pick-threshold"


@dataclass(frozen=True)
class Learner:
    """Fits clones of one model. The baseline has no `fit_builder`."""

    name: str
    scorer: Scorer
    fit_builder: FitNodeBuilder | None
    data: LazyDataset

    def select_rows(self, positions: Node | None, row_count: int) -> RowSubset:
        return RowSubset(self.data, positions, row_count)

    def fit_model(self, rows: RowSubset, task_name: str) -> ModelNode:
        context, builder = self.scorer.context, self.fit_builder
        if builder is None:
            prior = CallNode(compute_class_prior, rows.targets, context.classes)
            return ModelNode(prior, is_baseline=True)
        threshold, uses_labels = context.settings.parsed_threshold, self.scorer.uses_labels
        if isinstance(threshold, ThresholdRule):
            threshold = self._tune_threshold(builder, rows, threshold) if uses_labels else None
        return ModelNode(builder.build_fit_node(rows, task_name), threshold)

    def _tune_threshold(
        self, builder: FitNodeBuilder, rows: RowSubset, rule: ThresholdRule
    ) -> Node:
        """Return a node that selects the threshold on out-of-fold predictions of `rows`."""
        context = self.scorer.context
        request = replace(self.scorer.response_request, labels=False, scores=True)
        folds = CallNode(_assign_inner_folds, rows.data.targets, rows.positions, builder.seed)
        test_positions, predictions = [], []
        for fold in range(_INNER_FOLD_COUNT):
            train = replace(rows, positions=CallNode(_get_inner_rows, folds, fold, "train"))
            test_positions.append(CallNode(_get_inner_rows, folds, fold, "test"))
            test = RowSubset(rows.data, test_positions[-1], rows.row_count // _INNER_FOLD_COUNT)
            fit = builder.build_fit_node(train, _TUNING_TASK)
            predictions.append(build_prediction_node(fit, test, request))
        metric_set = context.get_shared_node("metric_set", lambda: MetricSet((), context.classes))
        args = (metric_set, rule, rows.data.targets, test_positions, predictions)
        return CallNode(_select_oof_threshold, *args, task_name=_TUNING_TASK)


def _assign_inner_folds(
    targets: Targets, rows: Array | None, seed: int
) -> tuple[Array, FoldAssignment]:
    # Deduplicated, since a bootstrap sample's repeats of a row would be in several folds.
    rows = np.arange(targets.row_count, dtype=np.int32) if rows is None else np.unique(rows)
    return rows, assign_folds(targets.take(rows), _INNER_FOLD_COUNT, 1, seed)


def _get_inner_rows(inner_folds: tuple[Array, FoldAssignment], fold: int, part: str) -> Array:
    rows, folds = inner_folds
    return rows[folds.get_train_rows(fold) if part == "train" else folds.get_test_rows(fold)]


def _select_oof_threshold(
    metric_set: MetricSet,
    rule: ThresholdRule,
    targets: Targets,
    test_positions: list[Array],
    predictions: list[Predictions],
) -> float:
    targets = targets.take(np.concatenate(test_positions))
    labeled_rows = metric_set.label_predictions(targets, concat_predictions(predictions))
    return select_threshold(labeled_rows, rule)


def create_fit_builder(
    context: EvaluationContext, spec: ModelSpec, has_test_set: bool = False
) -> FitNodeBuilder:
    settings, data, classes = context.settings, context.train, context.classes
    spec.require_refittable(weighted=data.statistics.has_weights, has_test_set=has_test_set)
    dask_estimators.validate_class_count(spec.model, len(classes))
    may_distribute = data.has_partitioned_features and settings.fit_mode == "auto"
    model = spec.model if may_distribute else dask_estimators.to_local_estimator(spec.model)
    fit_spec = context.get_shared_node(
        ("fit_spec", spec.name, settings.seed, model is spec.model),
        lambda: create_fit_spec(model, spec.input_adapter, classes, settings.seed, data.statistics),
    )
    if data.has_partitioned_features and settings.fit_mode == "gather":
        check_table_memory(context.session, data.estimated_bytes)
    args = (settings.fit_mode, settings.get_max_train_rows(spec.name), settings.seed)
    builder = select_fit_builder(spec.name, fit_spec, data, *args)
    return replace(builder, unlabelled=context.unlabelled) if is_semi_supervised(model) else builder


def create_learners(
    scorer: Scorer,
    with_baseline: bool = False,
    model_specs: Sequence[ModelSpec] | None = None,
    *,
    has_test_set: bool = False,
) -> list[Learner]:
    """Return a learner for each model, or each of `model_specs`, and add notes to `scorer`.

    `has_test_set` means that the fits are scored only on the separate test set.
    """
    context, learners = scorer.context, []
    has_time, group_count = context.train.statistics.has_time, context.train.statistics.group_count
    for spec in context.model_specs if model_specs is None else model_specs:
        builder = create_fit_builder(context, spec, has_test_set)
        learners.append(Learner(spec.name, scorer, builder, builder.data))
        scorer.check_memory(builder.data.select_all_rows())
        notes = [builder.describe_strategy(), describe_class_one(spec.model, context.classes)]
        if (has_time or group_count is not None) and has_default_inner_cv(spec.model):
            role, splitter = ("time", "TimeSeriesSplit") if has_time else ("groups", "GroupKFold")
            notes.append(
                f"its inner folds ignore {role}, which can bias its tuning but not these scores. "
                f"Set its cv to a splitter such as {splitter}."
            )
        scorer.notes += [f"{spec.name}: {note}" for note in notes if note]
    threshold = context.settings.parsed_threshold
    if isinstance(threshold, ThresholdRule) and scorer.uses_labels and learners:
        scorer.notes.append(
            f"Each clone's threshold was tuned for {threshold} on out-of-fold predictions of its "
            "training rows."
        )
    if with_baseline and context.baseline:
        learners.append(Learner(context.baseline, scorer, None, context.train))
    return learners


@dataclass(frozen=True)
class TestSetup:
    """Fitted models, and the rows on which they are scored."""

    models: Mapping[str, ModelNode]
    rows: RowSubset


def create_fitted_node(context: EvaluationContext, spec: ModelSpec) -> ModelNode:
    if isinstance(threshold := context.settings.parsed_threshold, ThresholdRule):
        raise ValueError(
            f"threshold must be a number for a fitted model, but it is '{threshold}', which would "
            "be tuned on the scored rows. Tune it with holdout or cross_validate."
        )
    key = ("fitted", spec.name)
    fit = context.get_shared_node(key, lambda: spec.wrap_fitted_model(context.classes))
    return ModelNode(fit, threshold)
