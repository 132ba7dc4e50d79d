"""Scores of saved predictions."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from daskeval.data import inputs
from daskeval.data.features import Array
from daskeval.data.labels import (
    Classes,
    encode_labels,
    format_values,
    get_code_dtype,
    resolve_classes,
    sort_labels,
    to_python_scalar,
)
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.session import Session
from daskeval.evaluation.check import Check, CheckPlan, run_with_context
from daskeval.evaluation.context.context import EvaluationContext, recode_targets, resolve_roles
from daskeval.evaluation.context.dataset import create_vector_node, open_targets
from daskeval.evaluation.context.options import Options, Settings
from daskeval.evaluation.operations.scoring import Scorer, apply_threshold
from daskeval.evaluation.reducers.test_scores import SplitPredictions, TestScoreReducer
from daskeval.evaluation.verdicts.baseline import build_accuracy_verdicts
from daskeval.evaluation.verdicts.rules import ACCURACY_QUESTION
from daskeval.metrics import ThresholdRule
from daskeval.models.predictions import (
    ROUNDING_TOLERANCE,
    Predictions,
    align_scores,
    are_probabilities,
)
from daskeval.result import Result
from daskeval.result.presentation import SCORE_PRESENTATION

_DEFAULT_MODEL_NAME = "model"
_LABEL_METRICS = ["accuracy", "precision", "recall", "specificity", "f1"]


@dataclass(frozen=True)
class Parameters:
    """`y_pred` and `y_score` are by model name."""

    y: Any
    y_pred: dict[str, Any]
    y_score: dict[str, Any]
    classes: Sequence[Any] | None


def score_predictions(
    y: Any,
    y_pred: Any = None,
    y_score: Any = None,
    classes: Sequence[Any] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Score saved predictions, with no model.

    Parameters
    ----------
    y : labels
    y_pred : predicted labels, or dict of name to labels
        Without them, the most probable class is predicted, and other scores need `threshold`.
    y_score : scores, or dict of name to scores
        A vector that increases with the positive class, or a table with one column per class.
    classes : list of labels
        The class of each column of `y_score`. By default its column names, else the sorted labels.
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        As from `score`.

    Examples
    --------
    >>> import daskeval as de
    >>> y, p_ill = ["ill", "ill", "well", "well"], [0.9, 0.8, 0.2, 0.1]
    >>> result = de.score_predictions(y, y_score=p_ill, pos_label="ill", metrics="roc_auc")
    >>> result.summary["estimate"].tolist()
    [1.0]
    """
    arguments = [value for value in (y_pred, y_score) if value is not None]
    if not arguments or any(isinstance(value, Mapping) and not value for value in arguments):
        raise ValueError("score_predictions needs y_pred or y_score, but both are None or empty.")
    if len({isinstance(value, Mapping) for value in arguments}) > 1:
        raise ValueError("y_pred and y_score must both be dicts of name to vector, or neither.")
    parameters = Parameters(y, _index_by_model(y_pred), _index_by_model(y_score), classes)
    return run_with_context(CHECK, partial(_load_context, parameters), parameters, options)


class _EncodedLabels(NamedTuple):
    codes: Array
    labels: tuple[Any, ...]


def _index_by_model(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(name): vector for name, vector in value.items()}
    return {} if value is None else {_DEFAULT_MODEL_NAME: value}


def _load_context(
    parameters: Parameters, session: Session, settings: Settings
) -> EvaluationContext:
    """Targets without features. `build_plan` sets the classes, which the predictions can add to."""
    if isinstance(rule := settings.parsed_threshold, ThresholdRule):
        raise ValueError(
            f"threshold must be a number for saved predictions, but it is '{rule}', which "
            "would be tuned on the rows that it is scored on. Tune it on other rows."
        )
    roles, _ = resolve_roles(settings, parameters.y)
    if names := [value for value in roles.values() if inputs.is_column_name(value)]:
        raise ValueError(
            f"score_predictions has no table, so pass the values and not the name {names[0]!r}."
        )
    if settings.metrics is None and not parameters.y_score:
        settings = replace(settings, metrics=_LABEL_METRICS)
    vectors = (parameters.y, *parameters.y_pred.values(), *parameters.y_score.values())
    data = open_targets(session, roles, any(map(inputs.is_dask, vectors)))
    notes = inputs.describe_index_mismatch(parameters.y, roles, "y")
    return EvaluationContext(session, settings, [], data, None, Classes(()), notes)


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    session, statistics, settings = context.session, context.train.statistics, context.settings
    class_counts, threshold = statistics.class_row_counts, settings.parsed_threshold

    def persist_vector(parse_vector: Any, values: Any, argument: str) -> Node:
        vector = create_vector_node(session, values, argument)
        return session.persist(CallNode(parse_vector, vector, statistics.row_count))

    labels = {n: persist_vector(_parse_labels, v, "y_pred") for n, v in parameters.y_pred.items()}
    scores, columns, true_labels = {}, {}, tuple(class_counts)
    for name, values in parameters.y_score.items():
        table = values.to_pandas() if inputs.get_library_name(values) == "polars" else values
        scores[name] = persist_vector(_parse_scores, table, "y_score")
        width = math.prod(session.compute(CallNode(getattr, scores[name], "shape"))[1:])
        columns[name] = _resolve_column_classes(values, width, parameters.classes, true_labels)
    predicted_labels = [
        session.compute(CallNode(getattr, node, "labels")) for node in labels.values()
    ]
    classes = _merge_classes(
        class_counts, predicted_labels, list(columns.values()), settings.pos_label
    )
    _check_score_direction(classes, columns)
    data = recode_targets(session, context.train, classes)
    notes = classes.describe_positive_class()
    scorer = Scorer(replace(context, train=data, classes=classes, notes=notes))
    if threshold is not None and labels.keys() - scores.keys():
        raise ValueError("threshold needs scores, but y_score has none for some model. Omit it.")
    if not scores and all(metric.needs != "labels" for metric in scorer.metrics):
        raise ValueError(
            f"{', '.join(scorer.metric_names)} needs y_score, but only y_pred was given. Pass the "
            "scores, or choose other metrics, such as accuracy."
        )
    scorer.notes += context.notes
    predictions = []
    for name in labels | scores:
        args = (classes, labels.get(name), scores.get(name), columns.get(name), threshold)
        node = CallNode(_create_predictions, *args)
        predictions.append(SplitPredictions(name, data.select_all_rows(), node, threshold))
        y_pred, y_score = parameters.y_pred.get(name), parameters.y_score.get(name)
        vectors: Any = {"y_pred": y_pred, "y_score": y_score}
        scorer.notes += inputs.describe_index_mismatch(parameters.y, vectors, "y")
    if unknown_labels := [label for label in classes.labels if label not in class_counts]:
        scorer.notes.append(
            f"The predictions have the class {format_values(unknown_labels)}, which y lacks. If "
            "that is a misspelling, these scores are wrong."
        )
    if threshold is None and scores.keys() - labels.keys():
        scorer.notes.append(
            "With no y_pred, probabilities predict their most probable class; other scores predict "
            "no class of two unless threshold is given."
        )
    reducer = TestScoreReducer(scorer, "score", predictions)
    return CheckPlan(reducer.build_replicates(), reducer.reduce)


def _check_length(length: int, row_count: int, argument: str) -> None:
    if length != row_count:
        raise ValueError(
            f"{argument} must have one entry per row, but the lengths differ: it has {length:,} "
            f"and y has {row_count:,}."
        )


def _parse_labels(values: Any, row_count: int) -> _EncodedLabels:
    vector = inputs.as_vector(values, "y_pred")
    _check_length(len(vector), row_count, "y_pred")
    return _EncodedLabels(*encode_labels(vector, "y_pred"))


def _parse_scores(values: Any, row_count: int) -> Array:
    try:
        scores = np.asarray(values)
        scores = scores if scores.dtype == np.float32 else scores.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y_score must hold a number in every row: {error}.") from None
    if scores.ndim not in (1, 2):
        raise ValueError(f"y_score must be a vector or a table, but it has shape {scores.shape}.")
    _check_length(len(scores), row_count, "y_score")
    if missing_count := int(np.isnan(scores).sum()):
        raise ValueError(
            f"y_score must hold a number in every row, but {missing_count:,} are missing."
        )
    return scores[:, 0] if scores.shape[1:] == (1,) else scores


def _resolve_column_classes(
    y_score: Any, width: int, names: Sequence[Any] | None, labels: tuple[Any, ...]
) -> tuple[Any, ...] | None:
    """The class of each column of `y_score`; None for a vector."""
    if width == 1:
        return None
    if names is None and hasattr(y_score, "columns") and list(y_score.columns) != [*range(width)]:
        labels_by_text = {str(label): label for label in labels}
        names = [labels_by_text.get(str(column), column) for column in y_score.columns]
    columns = labels if names is None else tuple(map(to_python_scalar, names))
    is_nested = set(labels) <= set(columns) or set(columns) <= set(labels)
    if len(set(columns)) != width or not is_nested:
        detail = "" if names is None else f", named {format_values(columns)}"
        raise ValueError(
            f"y_score must have one column for each class of y, {format_values(labels)}, but it "
            f"has {width}{detail}. Name the class of each column in classes."
        )
    return columns


def _merge_classes(
    class_counts: Mapping[Any, int],
    predicted_labels: list[tuple[Any, ...]],
    columns: list[tuple[Any, ...] | None],
    pos_label: Any,
) -> Classes:
    """The classes of `y`, of each `y_pred` and of the columns of each `y_score`."""
    resolve_classes(tuple(class_counts), list(class_counts.values()), None)  # Validates y alone.
    for labels in predicted_labels:
        is_other_pair = len(class_counts) == len(labels) == 2 and set(labels) != set(class_counts)
        if is_other_pair or class_counts.keys().isdisjoint(labels):
            raise ValueError(
                f"y_pred must hold the labels of y, {format_values(class_counts)}, but it has "
                f"{format_values(labels)}. Spell them alike, or pass scores as y_score."
            )
    parts = (class_counts, *predicted_labels, *columns)
    labels = sort_labels(label for part in parts for label in part or ())
    return resolve_classes(labels, [class_counts.get(label, 0) for label in labels], pos_label)


def _check_score_direction(
    classes: Classes, columns: Mapping[str, tuple[Hashable, ...] | None]
) -> None:
    if None in columns.values() and classes.positive is None:
        raise ValueError(
            f"y_score must have one column for each of the {len(classes)} classes, but it is a "
            "single vector."
        )
    if None in columns.values() and classes.is_positive_inferred:
        raise ValueError(
            "A single vector of scores needs pos_label, to say which of "
            f"{format_values(classes.labels)} it increases with."
        )


def _create_predictions(
    classes: Classes,
    encoded_labels: _EncodedLabels | None,
    scores: Array | None,
    columns: tuple[Any, ...] | None,
    threshold: float | None,
) -> Predictions:
    def get_codes(labels: tuple[Any, ...]) -> Array:
        return np.array(list(map(classes.labels.index, labels)), get_code_dtype(len(classes)))

    labels = (
        None if encoded_labels is None else get_codes(encoded_labels.labels)[encoded_labels.codes]
    )
    if scores is None:
        return Predictions(labels, None, False)
    has_probabilities = are_probabilities(scores)
    if columns is not None:
        codes = get_codes(columns)
        if labels is None:
            order = np.argsort(codes)
            labels = codes[order][scores[:, order].argmax(axis=1)]
        if classes.positive is not None and not (has_probabilities or _has_constant_sum(scores)):
            # Of two unnormalized scores, such as logits, only the difference is informative.
            scores = scores - scores[:, ::-1]
        scores = align_scores(scores, codes, classes, has_probabilities)
    elif labels is None and has_probabilities:
        labels = ((scores > 0.5) == bool(classes.positive)).view(np.int8)
    predictions = Predictions(labels, scores, has_probabilities)
    if threshold is None or classes.positive is None:
        return predictions
    return apply_threshold(predictions, threshold, classes.positive)


def _has_constant_sum(scores: Array) -> bool:
    sums = scores.sum(axis=1)
    return bool(np.ptp(sums) <= 4 * ROUNDING_TOLERANCE * np.abs(sums).max())


CHECK = Check(
    name="score_predictions",
    question=ACCURACY_QUESTION,
    subject="fitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_accuracy_verdicts,
    presentation=replace(SCORE_PRESENTATION, title="Scores of the saved predictions"),
)
