"""`Scorer`: a check's metrics, and the nodes that predict and compute them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskeval.data.features import Array
from daskeval.data.labels import Classes
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import BYTES_PER_ROW, RowSubset, check_vector_memory
from daskeval.evaluation.context.options import NotApplicableError
from daskeval.evaluation.operations import prediction
from daskeval.evaluation.operations.prediction import NoiseSpec, PermutationSpec, ResponseRequest
from daskeval.metrics import (
    LabeledPredictions,
    Metric,
    ThresholdRule,
    compute_metrics,
    resolve_metrics,
)
from daskeval.metrics.counts import Counts
from daskeval.models.predictions import ClassPrior, Predictions, predict_prior

DEFAULT_METRICS = ("accuracy", "precision", "recall", "specificity", "f1", "roc_auc")
RANKING_METRICS = ("roc_auc",)
RARE_CLASS_FRACTION = 0.05


@dataclass(frozen=True)
class MetricSet:
    metrics: tuple[Metric, ...]
    classes: Classes

    def label_predictions(self, targets: Targets, predictions: Predictions) -> LabeledPredictions:
        labels, scores, are_probabilities, _ = predictions
        if scores is not None and np.isnan(scores.max(initial=0)):
            raise ValueError("The model's scores must be numbers, but some are NaN.")
        truth = (targets.codes, self.classes.labels, self.classes.positive)
        outputs = (labels, scores, are_probabilities)
        return LabeledPredictions(*truth, *outputs, targets.weights, targets.groups)

    def compute_values(self, targets: Targets, predictions: Predictions) -> Array:
        return compute_metrics(self.label_predictions(targets, predictions), self.metrics)


@dataclass(frozen=True)
class ModelNode:
    """`fit` computes a `FittedModel` or, if `is_baseline`, a `ClassPrior`."""

    fit: Node
    threshold: Node | float | None = None
    is_baseline: bool = False


class Scorer:
    """`needs_all_responses` requests both labels and scores, for curves and confusion matrices."""

    def __init__(
        self,
        context: EvaluationContext,
        default_metrics: tuple[str, ...] = DEFAULT_METRICS,
        needs_all_responses: bool = False,
    ) -> None:
        self.context = context
        self.notes: list[str] = []
        classes, settings = context.classes, context.settings
        if (names := settings.metrics) is None:
            names = self._adapt_defaults(default_metrics)
        self.set_metrics(resolve_metrics(names, len(classes)))
        responses = {metric.needs for metric in self.metrics}
        has_threshold = settings.parsed_threshold is not None
        # A threshold has no effect unless predicted labels are used.
        self.uses_labels = needs_all_responses or "labels" in responses
        self.response_request = ResponseRequest(
            labels=self.uses_labels and not has_threshold,
            scores=needs_all_responses or responses != {"labels"} or has_threshold,
            score_column_count=len(classes) if classes.positive is None else 1,
            fast=bool(settings.fast),
        )
        self._validate_responses(has_threshold)

    def set_metrics(self, metrics: tuple[Metric, ...]) -> None:
        self.metrics, metric_set = metrics, MetricSet(metrics, self.context.classes)
        self.metric_set = self.context.session.create_data_node(metric_set, contains_code=True)

    def _adapt_defaults(self, names: tuple[str, ...]) -> tuple[str, ...]:
        if names == RANKING_METRICS and not self.context.all_models_support("scores"):
            self.notes.append("balanced_accuracy replaces roc_auc, since a model has no scores.")
            return ("balanced_accuracy",)
        classes, statistics = self.context.classes, self.context.train.statistics
        if names == DEFAULT_METRICS and classes.positive is not None:
            positive_count = statistics.class_row_counts.get(classes.labels[classes.positive], 0)
            if positive_count < RARE_CLASS_FRACTION * statistics.row_count:
                return (*names, "average_precision")
        return names

    def _validate_responses(self, has_threshold: bool) -> None:
        if has_threshold and (classes := self.context.classes).positive is None:
            raise ValueError(f"threshold needs two classes, but y has {len(classes)}. Omit it.")
        for spec in self.context.model_specs:
            has_scores = spec.supports_response("scores")
            if has_threshold and not has_scores:
                raise ValueError(
                    f"threshold needs scores, but {spec.name!r} has neither predict_proba nor "
                    "decision_function. Omit it."
                )
            unsupported_names = [
                m.name for m in self.metrics if not spec.supports_response(m.needs)
            ]
            names = ", ".join(unsupported_names)
            method = "predict_proba" if has_scores else "predict_proba or decision_function"
            if len(unsupported_names) == len(self.metrics):
                raise NotApplicableError(
                    f"{names} needs a model with {method}, but {spec.name!r} has none. Choose "
                    "other metrics, such as accuracy."
                )
            if unsupported_names:
                self.notes.append(f"{spec.name} has no {method}, so {names} is undefined.")

    @cached_property
    def metric_names(self) -> list[str]:
        return [metric.name for metric in self.metrics]

    def check_memory(self, rows: RowSubset, model_count: int = 1) -> None:
        """Raise ValueError if the scores of `model_count` models exceed a worker's memory."""
        if rows.data.has_partitioned_features:
            column_count = model_count * self.response_request.score_column_count
            extra_bytes = 9 * (column_count - 1) + rows.data.statistics.extra_bytes_per_row
            check_vector_memory(self.context.session, rows.row_count, BYTES_PER_ROW + extra_bytes)

    def build_prediction_node(
        self,
        model: ModelNode,
        rows: RowSubset,
        perturbation: PermutationSpec | NoiseSpec | None = None,
        task_name: str | None = None,
    ) -> Node:
        """Set `task_name` if several replicates share the predictions."""
        classes = self.context.classes
        if model.is_baseline:
            prior = CallNode(predict_prior, model.fit, rows.targets, classes)
            if (threshold := self._get_baseline_threshold(model)) is None:
                return prior
            return CallNode(apply_threshold, prior, threshold, classes.positive)
        args = (model.fit, rows, self.response_request, perturbation)
        if model.threshold is None:
            return prediction.build_prediction_node(*args, task_name)
        inputs = (prediction.build_prediction_node(*args), model.threshold, classes.positive)
        return CallNode(apply_threshold, *inputs, task_name=task_name)

    def _get_baseline_threshold(self, baseline: ModelNode) -> Node | float | None:
        threshold = self.context.settings.parsed_threshold
        if isinstance(threshold, ThresholdRule):
            return CallNode(_tune_baseline_threshold, baseline.fit, threshold, self.context.classes)
        # A threshold on a decision function does not apply to the baseline's probabilities.
        return threshold if self.context.all_models_support("probabilities") else None

    def build_score_node(
        self,
        model: ModelNode,
        rows: RowSubset,
        perturbation: PermutationSpec | NoiseSpec | None = None,
    ) -> Node:
        """Return a node that computes an array with one value for each metric."""
        predictions = self.build_prediction_node(model, rows, perturbation)
        return CallNode(MetricSet.compute_values, self.metric_set, rows.targets, predictions)

    def build_info(self, row_count: int) -> dict[str, Any]:
        classes = self.context.classes
        return {
            "classes": list(classes.labels),
            "pos_label": None if classes.positive is None else classes.labels[classes.positive],
            "pos_label_guessed": classes.is_positive_inferred,
            "rows": row_count,
            "confidence_level": float(self.context.settings.confidence_level),
            "greater_is_better": {metric.name: metric.greater_is_better for metric in self.metrics},
        }


def _tune_baseline_threshold(prior: ClassPrior, rule: ThresholdRule, classes: Classes) -> float:
    """With a constant score, all rows or none are predicted positive; `rule` selects which."""
    assert classes.positive is not None
    positives, zero = prior.fractions[[classes.positive]], np.zeros(1)
    if rule.goal == "youden":  # Both constant predictions have J = 0.
        return 0.5
    with np.errstate(invalid="ignore"):
        objective = rule.compute_objective(Counts(positives, 1 - positives, zero, zero))[0]
    return 0.0 if np.isfinite(objective) else np.inf


def apply_threshold(predictions: Predictions, threshold: float, positive_code: int) -> Predictions:
    assert predictions.scores is not None
    # In float64, so that the threshold is not rounded to the precision of float32 scores.
    is_positive = predictions.scores >= np.float64(threshold)
    labels = is_positive if positive_code else ~is_positive
    return predictions._replace(labels=labels.view(np.int8))
