"""K-fold cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from daskeval.data.features import Array
from daskeval.data.splits import Splits
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import Options
from daskeval.evaluation.operations import rare_classes, splitting
from daskeval.evaluation.operations.scoring import MetricSet, Scorer
from daskeval.evaluation.operations.splitting import Folds
from daskeval.evaluation.operations.training import Learner, create_learners
from daskeval.evaluation.reducers import fold_estimates, result_tables
from daskeval.evaluation.reducers.predictions import (
    PredictionWriter,
    build_prediction_table,
    pack_row_predictions,
)
from daskeval.evaluation.reducers.result_tables import ReplicateRecord
from daskeval.evaluation.reducers.test_scores import compute_score_tables, merge_score_tables
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.overfitting import build_overfitting_verdict
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.metrics import IntervalOptions, compare_folds, compare_predictions
from daskeval.metrics.replicates import widen_pooled_comparison
from daskeval.models.predictions import Predictions
from daskeval.result import Result
from daskeval.result.presentation import SCORE_PLOTS, Plot, Presentation

_FOLD_TASK, _POOL_TASK, _COMPARE_TASK = "cv-fold", "cv-pool", "cv-compare"


@dataclass(frozen=True)
class Parameters:
    cv: Any = 5
    n_repeats: int = 1


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = Parameters.cv,
    n_repeats: int = Parameters.n_repeats,
    **options: Unpack[Options],
) -> Result:
    """Fit a clone on each fold's training rows, and score it on the rest.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
        A search is fitted inside each fold, which makes this nested validation.
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    cv : int, splitter or list of index pairs, default 5
        An integer gives shuffled stratified folds: by group with `groups`, in order with `time`.
    n_repeats : int, default 1
        Repetitions of an integer `cv`, each with new random folds.
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        The mean over folds, with ``train_estimate`` beside it. Where folds are too small or lack
        a class, the estimate is pooled instead, as the column ``aggregation`` says. ``.pooled``
        and the curves are always those of all out-of-fold ``.predictions`` together; ``.folds``
        has sizes and times.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> result = de.cross_validate(GaussianNB(), X, y, metrics="accuracy")
    >>> result.summary["estimate"].round(2).tolist()
    [0.96]
    """
    return run_check(CHECK, model, X, y, cv=cv, n_repeats=n_repeats, **options)


class _FoldResult(TypedDict):
    values: Array
    training_values: Array
    times: dict[str, float]
    threshold: float | None
    # None for partitioned data, whose predictions stay on the workers.
    row_predictions: Any


class _ModelPlan(NamedTuple):
    replicates: list[Replicate]
    fold_nodes: list[Node]
    # None for a fold whose `_FoldResult` has the predictions.
    prediction_nodes: list[Node | None]


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    scorer = rare_classes.omit_singleton_classes(Scorer(context, needs_all_responses=True))
    learners, settings = create_learners(scorer, with_baseline=True), context.settings
    cv, repeat_count = parameters.cv, parameters.n_repeats
    folds = splitting.create_folds(context.session, context.train, cv, settings.seed, repeat_count)
    pooled_rows = learners[0].select_rows(None, sum(folds.statistics.test_row_counts))
    scorer.check_memory(pooled_rows)
    writer, names = PredictionWriter(scorer), tuple(learner.name for learner in learners)
    plans = [_plan_model(learner, folds, writer) for learner in learners]
    replicates = [replicate for plan in plans for replicate in plan.replicates]
    if any(is_pooled := folds.select_pooled(scorer.metrics)) and len(names) > 1:
        scorer.check_memory(pooled_rows, len(names))
        args = (scorer.metric_set, settings.uncertainty, context.train.targets, folds.splits)
        nodes = [nodes for plan in plans for nodes in (plan.fold_nodes, plan.prediction_nodes)]
        inputs = (*args, is_pooled, names, *nodes)
        node = CallNode(_compare_pooled, *inputs, accepts_failed_inputs=True)
        replicates.append(Replicate(_COMPARE_TASK, None, (), node, is_auxiliary=True))
    return CheckPlan(replicates, partial(_reduce_results, scorer, folds, names), "estimate")


def _get_fold_keys(folds: Folds, split: int) -> dict[str, int]:
    statistics = folds.statistics
    return {"repeat": statistics.repeats[split], "fold": statistics.get_fold_index(split)}


def _plan_model(learner: Learner, folds: Folds, writer: PredictionWriter) -> _ModelPlan:
    scorer, data, builder = learner.scorer, learner.data, learner.fit_builder
    settings, is_pooled = scorer.context.settings, folds.select_pooled(scorer.metrics)
    is_baseline, keeps_predictions = builder is None, not data.is_partitioned
    plan = _ModelPlan([], [], [])
    for split in range(len(folds)):
        train, test = folds.get_train_rows(data, split), folds.get_test_rows(data, split)
        # A training set's class prior falls as its test set's rises. Pooled, that would give the
        # baseline an AUC of 0 under leave-one-out, so it takes the prior of all rows.
        uses_all_rows = is_baseline and any(is_pooled)
        model = learner.fit_model(data.select_all_rows() if uses_all_rows else train, _FOLD_TASK)
        predictions = scorer.build_prediction_node(model, test, task_name=_FOLD_TASK)
        fitted_rows = builder.sample_training_rows(train) if builder else train
        scored_rows = fitted_rows.sample_rows(splitting.MAX_TRAINING_ROWS_SCORED, settings.seed)
        training = scorer.build_score_node(model, scored_rows)
        args = (model.fit, model.threshold, test.positions, test.targets, predictions, training)
        node = CallNode(_score_fold, scorer.metric_set, keeps_predictions, *args)
        plan.fold_nodes.append(node)
        # Predictions that reach the client are in a checkpoint too, so pooling them needs no refit.
        plan.prediction_nodes.append(None if keeps_predictions else predictions)
        plan.replicates.append(Replicate(_FOLD_TASK, learner.name, (split,), node, is_baseline))
        keys = _get_fold_keys(folds, split)
        plan.replicates.extend(writer.build_replicates(learner.name, keys, test, predictions))
    shared_args = (scorer.metric_set, settings.uncertainty, is_baseline, data.targets, folds.splits)
    nodes = (plan.fold_nodes, plan.prediction_nodes)
    node = CallNode(_pool_folds, *shared_args, is_pooled, *nodes, accepts_failed_inputs=True)
    plan.replicates.append(Replicate(_POOL_TASK, learner.name, (), node, is_auxiliary=True))
    return plan


def _score_fold(
    metric_set: MetricSet,
    keeps_predictions: bool,
    fitted_model: Any,
    threshold: float | None,
    rows: Array,
    targets: Targets,
    predictions: Predictions,
    training_values: Array,
) -> _FoldResult:
    row_predictions = (
        pack_row_predictions(rows, targets, predictions) if keeps_predictions else None
    )
    return _FoldResult(
        values=metric_set.compute_values(targets, predictions),
        training_values=training_values,
        times={"fit_seconds": fitted_model.seconds, "predict_seconds": predictions.seconds},
        threshold=threshold,
        row_predictions=row_predictions,
    )


def _pool_folds(
    metric_set: MetricSet,
    options: IntervalOptions,
    summary_only: bool,
    targets: Targets,
    splits: Splits,
    is_pooled: tuple[bool, ...],
    folds: list[_FoldResult | None],
    predictions: list[Predictions | None],
) -> dict[str, Any] | None:
    if not any(folds):
        return None
    predictions = _get_fold_predictions(folds, predictions)
    test_targets, labeled_predictions = fold_estimates.pool_oof_predictions(
        metric_set, targets, splits, predictions
    )
    values = [fold["values"] for fold in folds if fold]
    estimates = fold_estimates.aggregate_splits(metric_set, labeled_predictions, values, is_pooled)
    intervals = fold_estimates.estimate_over_splits(
        metric_set, options, labeled_predictions, estimates
    )
    tables = compute_score_tables(
        metric_set, options, test_targets, labeled_predictions, summary_only
    )
    return {**tables, "fixed_intervals": intervals}


def _get_fold_predictions(folds: list[Any], predictions: list[Any]) -> list[Any]:
    """Each fold's predictions, from their own node or from the fold; None for a failed fold."""
    return [
        fold and (node_value or fold["row_predictions"][2])
        for fold, node_value in zip(folds, predictions, strict=True)
    ]


def _compare_pooled(
    metric_set: MetricSet,
    options: IntervalOptions,
    targets: Targets,
    splits: Splits,
    is_pooled: tuple[bool, ...],
    names: tuple[str, ...],
    *model_values: list[Any],
) -> pd.DataFrame | None:
    """Paired differences in the pooled metrics, on the folds that failed for no model.

    `model_values` has, for each model, the values of its fold nodes and of its prediction nodes.
    """
    model_folds = zip(names, model_values[::2], model_values[1::2], strict=True)
    by_model = {
        name: _get_fold_predictions(folds, predictions)
        for name, folds, predictions in model_folds
        if any(folds)
    }
    is_shared = [all(fold) for fold in zip(*by_model.values(), strict=True)]
    if len(by_model) < 2 or not any(is_shared):
        return None
    labeled_predictions = {}
    for name, predictions in by_model.items():
        shared_predictions = [
            p if is_kept else None for p, is_kept in zip(predictions, is_shared, strict=True)
        ]
        _, labeled_predictions[name] = fold_estimates.pool_oof_predictions(
            metric_set, targets, splits, shared_predictions
        )
    metrics = list(compress(metric_set.metrics, is_pooled))
    return widen_pooled_comparison(
        compare_predictions(labeled_predictions, metrics, options), metrics
    )


def _compare_models(
    scorer: Scorer, folds: Folds, values: dict[str, Array], pooled_comparison: pd.DataFrame | None
) -> pd.DataFrame:
    """The corrected t test for the means over folds, with the rows of `pooled` for the others."""
    statistics, level = folds.statistics, scorer.context.settings.confidence_level
    is_pooled = np.array(folds.select_pooled(scorer.metrics))
    fold_values = {name: np.where(is_pooled, np.nan, scores) for name, scores in values.items()}
    table = compare_folds(
        fold_values, scorer.metrics, statistics.folds_per_repeat, statistics.test_train_ratio, level
    )
    if pooled_comparison is not None:
        keys = ["model_a", "model_b", "metric"]
        table = table.set_index(keys)
        table.update(pooled_comparison.set_index(keys))
        table = table.reset_index()
    aggregations = np.where(is_pooled, result_tables.POOLED, result_tables.MEAN)
    return table.assign(aggregation=np.resize(aggregations, len(table)))


def _reduce_results(
    scorer: Scorer, folds: Folds, names: tuple[str, ...], results: ReplicateResults
) -> Result:
    shape = (len(folds), len(scorer.metrics))
    summary, records, values, model_tables, model_notes, fold_counts = [], [], {}, {}, {}, {}
    for name in names:
        fold_results = (results.get(name, _FOLD_TASK, split) for split in range(len(folds)))
        finished_folds = {split: fold for split, fold in enumerate(fold_results) if fold}
        pooled_result = results.get(name, _POOL_TASK) or {}
        values[name] = results.to_array(name, _FOLD_TASK, shape=shape, field="values")
        train_values = results.to_array(name, _FOLD_TASK, shape=shape, field="training_values")
        intervals = pooled_result.get("fixed_intervals")
        for index, scores in enumerate(values[name].T):
            row = fold_estimates.estimate_over_folds(scorer, folds, index, scores, intervals)
            if np.isnan(row["estimate"]):
                values[name][:, index] = np.nan
            train_estimate = result_tables.summarize_values(train_values[:, index])["estimate"]
            summary.append({"model": name, **row, "train_estimate": train_estimate})
        records += [
            ReplicateRecord(name, s, tuple(_get_fold_keys(folds, s).values()), fold["values"])
            for s, fold in finished_folds.items()
        ]
        if name != scorer.context.baseline:
            fold_counts[name], model_notes[name] = (
                len(finished_folds),
                pooled_result.get("notes", []),
            )
            model_tables[name] = _build_tables(scorer.context, folds, finished_folds, pooled_result)
    tables = merge_score_tables(scorer, model_tables)
    if len(names) > 1 and records:
        comparison = results.get(None, _COMPARE_TASK)
        tables["comparison"] = _compare_models(scorer, folds, values, comparison)
    notes = _describe_folds(scorer.context, folds)
    notes += result_tables.describe_undefined_metrics(summary, fold_counts, "folds")
    return result_tables.build_result(
        scorer,
        summary,
        records,
        summary_columns=["train_estimate"],
        key_columns=["repeat", "fold"],
        notes=notes + result_tables.merge_model_notes(model_notes),
        tables=tables,
        info=rare_classes.describe_rare_classes(scorer),
    )


def _build_tables(
    context: EvaluationContext,
    folds: Folds,
    fold_results: dict[int, _FoldResult],
    pooled_result: dict[str, Any],
) -> dict[str, pd.DataFrame]:
    tables = (
        {"pooled": pooled_result["summary"], **pooled_result["tables"]} if pooled_result else {}
    )
    if fold_results:
        tables["folds"] = pd.DataFrame(
            {
                **_get_fold_keys(folds, split),
                "train_rows": folds.statistics.train_row_counts[split],
                "test_rows": folds.statistics.test_row_counts[split],
                **fold["times"],
                **({} if fold["threshold"] is None else {"threshold": fold["threshold"]}),
            }
            for split, fold in fold_results.items()
        )
    if fold_results and (index := context.train.index) is not None:
        parts = [(_get_fold_keys(folds, s), f["row_predictions"]) for s, f in fold_results.items()]
        tables["predictions"] = build_prediction_table(context.classes, index, parts)
    return tables


def _describe_folds(context: EvaluationContext, folds: Folds) -> list[str]:
    statistics = folds.statistics
    notes = folds.describe_missing_classes() + splitting.describe_split_strategy(context)
    if untested_count := context.train.statistics.row_count - statistics.tested_row_count:
        notes.append(f"{untested_count:,} rows are in no test fold, and have no prediction.")
    if sum(statistics.test_row_counts) > statistics.tested_row_count:
        notes.append(
            "Rows are tested more than once: counts include each time, and intervals each row once."
        )
    if max(statistics.train_row_counts) > (max_rows := splitting.MAX_TRAINING_ROWS_SCORED):
        notes.append(f"train_estimate uses {max_rows:,} training rows per fold.")
    return notes


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    for model, rows in rules.iter_model_rows(result):
        if not rows or np.isnan(training := rows[0]["train_estimate"]):
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        yield build_overfitting_verdict(
            result,
            limits,
            rows[0],
            training,
            score_text=f"Its {rules.format_score(rows[0])} on held-out rows and {training:.3f} "
            "on its training rows",
            if_overfitted="it overfits, so try a simpler model or more rows",
            if_passed="there is no clear sign of overfitting",
        )


CHECK = Check(
    name="cross_validate",
    question=rules.GENERALISATION_QUESTION,
    subject="refitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    extra_fields=("train_estimate",),
    presentation=Presentation(
        "Cross-validation",
        "For each fold, a clone is fitted on the other folds and scored on that one. A high "
        "variance across folds, or a much higher training score, means that the result may not "
        "generalize. A mean averages the fold scores; a pooled score, like the curves and the "
        "confusion matrix, uses all out-of-fold predictions together, and the two can differ.",
        (
            Plot("folds"),
            Plot("comparison"),
            *(plot for plot in SCORE_PLOTS if plot.kind not in ("estimates", "comparison")),
        ),
        averages_splits=True,
    ),
)
