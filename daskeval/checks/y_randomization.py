"""The label permutation test: is the score better than with labels independent of the features?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Unpack

import numpy as np

from daskeval.data.features import Array
from daskeval.data.sampling import assign_fold_blocks, shuffle_labels
from daskeval.data.splits import Splits
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset
from daskeval.evaluation.context.options import Options, require_replicate_count
from daskeval.evaluation.context.sampling import DEFAULT_SAMPLE_ROWS, sample_context
from daskeval.evaluation.operations.fitting import build_prefix_nodes
from daskeval.evaluation.operations.rare_classes import omit_singleton_classes
from daskeval.evaluation.operations.scoring import RANKING_METRICS, MetricSet, ModelNode, Scorer
from daskeval.evaluation.operations.splitting import Folds, count_class_rows, create_folds
from daskeval.evaluation.operations.training import Learner, create_learners
from daskeval.evaluation.reducers import fold_estimates, result_tables
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, SummaryRow, Verdict
from daskeval.metrics import (
    IntervalOptions,
    LabeledPredictions,
    ThresholdRule,
    compute_metrics,
    compute_permutation_p_value,
)
from daskeval.metrics.aggregation import select_pooled_metrics
from daskeval.models.fitting import fit_clone
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_PERMUTATION_TASK, _TRUE_LABELS_TASK = "label-shuffle", "true-labels"
# A fold with fewer rows or groups than this has too few distinct permutations.
_MIN_UNITS_PER_FOLD = 3


@dataclass(frozen=True)
class Parameters:
    cv: Any = 5
    n_permutations: int = 99


def y_randomization(
    model: Any,
    X: Any,
    y: Any,
    *,
    test: Any = None,
    cv: Any = Parameters.cv,
    n_permutations: int = Parameters.n_permutations,
    **options: Unpack[Options],
) -> Result:
    """Test whether the score is better than that of clones fitted on permuted labels.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    test : (X_test, y_test), optional
        The rows to score on. Their labels are permuted too, among themselves.
    cv : int, splitter or list of index pairs, default 5
        The folds to score by, when there is no `test`.
    n_permutations : int, default 99
        The smallest p-value is 1 / (1 + n_permutations).
    **options
        The keywords that every check takes; see `Options`. The default metric is roc_auc.

    Returns
    -------
    Result
        The score with the true labels, ``null_mean`` and ``p_value``. ``.replicates`` holds the
        scores with permuted labels, and ``std`` and ``n`` describe those.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> de.y_randomization(GaussianNB(), X, y, n_permutations=19).summary["p_value"].tolist()
    [0.05]
    """
    return run_check(CHECK, model, X, y, test, cv=cv, n_permutations=n_permutations, **options)


class _Split[T](NamedTuple):
    train: T
    test: T


@dataclass(frozen=True)
class _PermutationDesign:
    """Scores come from the first `split_count` of `folds`, or else from the test set."""

    context: EvaluationContext
    folds: Folds | None
    split_count: int = 1
    # Labels are permuted within these blocks of rows.
    blocks: Node | None = None

    @property
    def splits(self) -> Node | None:
        return None if self.folds is None else self.folds.splits

    def get_row_splits(self, data: LazyDataset) -> list[_Split[RowSubset]]:
        if (folds := self.folds) is None:
            assert self.context.test is not None
            return [_Split(data.select_all_rows(), self.context.test.select_all_rows())]
        return [
            _Split(folds.get_train_rows(data, split), folds.get_test_rows(data, split))
            for split in range(self.split_count)
        ]

    def permute_targets(self, number: int) -> _Split[Node]:
        """The permuted targets that the training rows, and the test rows, are taken from."""

        def build_node(data: LazyDataset, blocks: Node | None, table_index: int) -> Node:
            args = (data.statistics.has_one_label_per_group, self.context.settings.seed)
            return CallNode(_permute_labels, data.targets, blocks, *args, number, table_index)

        train, test = build_node(self.context.train, self.blocks, 0), self.context.test
        if self.folds is not None or test is None:
            return _Split(train, train)
        return _Split(train, build_node(test, None, 1))


def _permute_labels(
    targets: Targets, blocks: Array | None, between_groups: bool, seed: int, *numbers: int
) -> Targets:
    return replace(targets, labels=shuffle_labels(targets, blocks, between_groups, seed, *numbers))


def _create_design(context: EvaluationContext, cv: Any, notes: list[str]) -> _PermutationDesign:
    statistics, row_count = context.train.statistics, context.train.statistics.row_count
    if statistics.group_count is not None:
        notes.append(
            "Each group has one label, so labels were permuted between groups."
            if statistics.has_one_label_per_group
            else "Labels were exchanged between groups of similar size, then permuted within each."
        )
    if context.labelled_test is not None:
        return _PermutationDesign(context, None)
    folds = create_folds(context.session, context.train, cv, context.settings.seed)
    notes += folds.describe_missing_classes()
    unit_count = statistics.group_count or row_count
    units_per_fold = np.mean(folds.statistics.test_row_counts) * unit_count / row_count
    if folds.is_label_independent or units_per_fold < _MIN_UNITS_PER_FOLD:
        return _PermutationDesign(context, folds, len(folds))
    # Permuting within each fold keeps it stratified, which holds only if folds do not overlap.
    split_count = folds.statistics.repeats.count(0)
    if split_count < len(folds):
        notes.append(
            f"Only the first {split_count} of the {len(folds)} splits were used: "
            "the others test the same rows."
        )
    folds = replace(folds, class_counts=folds.class_counts[:split_count])
    blocks = CallNode(assign_fold_blocks, folds.splits, split_count, row_count)
    return _PermutationDesign(context, folds, split_count, context.session.persist(blocks))


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    if not context.in_evaluate and context.test is not None and context.labelled_test is None:
        raise ValueError(
            "test must be (X_test, y_test) here, but it has no labels. Omit it to use cv."
        )
    scorer = Scorer(context, RANKING_METRICS)
    if context.labelled_test is None:
        omit_singleton_classes(scorer)
    learners = create_learners(scorer)
    design = _create_design(context, parameters.cv, scorer.notes)
    count = require_replicate_count(parameters.n_permutations, "n_permutations", design.split_count)
    replicates = [_plan_true_labels(learner, design) for learner in learners]
    predictors = [
        [_SplitPredictor(learner, rows) for rows in design.get_row_splits(learner.data)]
        for learner in learners
    ]
    for number in range(count):
        targets = design.permute_targets(number)
        args = (scorer.metric_set, targets.test, design.splits)
        for learner, split_predictors in zip(learners, predictors, strict=True):
            nodes = [predictor.build_prediction_node(targets) for predictor in split_predictors]
            node = CallNode(_score_permutation, *args, nodes)
            replicates.append(Replicate(_PERMUTATION_TASK, learner.name, (number,), node))
    return CheckPlan(replicates, partial(_reduce_results, scorer, design.folds, count), "estimate")


class _SplitPredictor:
    """One model on one split. Its unsupervised prefix is fitted once for all permutations."""

    def __init__(self, learner: Learner, rows: _Split[RowSubset]) -> None:
        self._learner, self._rows = learner, rows
        settings, builder = learner.scorer.context.settings, learner.fit_builder
        assert builder is not None
        tunes_threshold = isinstance(settings.parsed_threshold, ThresholdRule)
        reuses_prefix = settings.fast and not (tunes_threshold and learner.scorer.uses_labels)
        self._threshold = None if tunes_threshold else settings.parsed_threshold
        self._preprocessed = build_prefix_nodes(builder, *rows) if reuses_prefix else []
        self._sampled_rows = builder.sample_training_rows(rows.train)

    def build_prediction_node(self, targets: _Split[Node]) -> Node:
        learner, test = self._learner, self._rows.test.with_targets(targets.test)
        if not self._preprocessed:
            train = self._rows.train.with_targets(targets.train)
            model = learner.fit_model(train, _PERMUTATION_TASK)
            return learner.scorer.build_prediction_node(model, test)
        fit_spec, train_table, test_table = self._preprocessed
        labels = self._sampled_rows.with_targets(targets.train).targets
        fit = CallNode(fit_clone, fit_spec, train_table, None, labels, task_name=_PERMUTATION_TASK)
        data = replace(test.data, table=test_table, targets=test.targets)
        rows = RowSubset(data, None, test.row_count)
        return learner.scorer.build_prediction_node(ModelNode(fit, self._threshold), rows)


def _plan_true_labels(learner: Learner, design: _PermutationDesign) -> Replicate:
    scorer, row_splits = learner.scorer, design.get_row_splits(learner.data)
    task_name = "fit" if design.folds is None else "cv-fold"
    predictions = [
        scorer.build_prediction_node(learner.fit_model(rows.train, task_name), rows.test)
        for rows in row_splits
    ]
    args = (scorer.metric_set, row_splits[0].test.data.targets, design.splits, predictions)
    node = CallNode(_score_true_labels, scorer.context.settings.uncertainty, *args)
    return Replicate(_TRUE_LABELS_TASK, learner.name, (), node, is_auxiliary=True)


def _score_splits(
    metric_set: MetricSet, targets: Targets, splits: Splits | None, predictions: list[Any]
) -> tuple[Array, list[Array], LabeledPredictions]:
    """Return the test statistic, each split's values, and the pooled predictions.

    The choice between the mean and the pooled value is made anew for each permutation, so true and
    permuted labels are treated alike, as an exact test requires.
    """
    if splits is None:
        labeled_predictions = metric_set.label_predictions(targets, predictions[0])
        statistic = compute_metrics(labeled_predictions, metric_set.metrics)
        return statistic, [statistic], labeled_predictions
    test_rows = [splits.get_test_rows(split) for split in range(len(predictions))]
    values = [
        metric_set.compute_values(targets.take(rows), split_predictions)
        for rows, split_predictions in zip(test_rows, predictions, strict=True)
    ]
    class_counts = np.array([count_class_rows(targets, rows) for rows in test_rows])
    is_grouped = targets.groups is not None
    is_pooled = select_pooled_metrics(metric_set.metrics, class_counts, grouped=is_grouped)
    _, labeled_predictions = fold_estimates.pool_oof_predictions(
        metric_set, targets, splits, predictions
    )
    statistic = fold_estimates.aggregate_splits(
        metric_set, labeled_predictions, values, is_pooled.tolist()
    )
    return statistic, values, labeled_predictions


def _score_permutation(*args: Any) -> Array:
    return _score_splits(*args)[0]


def _score_true_labels(
    options: IntervalOptions, metric_set: MetricSet, *args: Any
) -> dict[str, Array]:
    statistic, split_values, labeled_rows = _score_splits(metric_set, *args)
    intervals = fold_estimates.estimate_over_splits(metric_set, options, labeled_rows, statistic)
    return {"split_values": np.array(split_values), "fixed_intervals": intervals}


def _reduce_results(
    scorer: Scorer, folds: Folds | None, permutation_count: int, results: ReplicateResults
) -> Result:
    summary, records, metric_count = [], [], len(scorer.metrics)
    notes: list[str] = []
    for name in (spec.name for spec in scorer.context.model_specs):
        keys = [(name, _PERMUTATION_TASK, number) for number in range(permutation_count)]
        records += result_tables.build_records(name, (results.get(*key) for key in keys))
        # A failed permutation counts against the model; one that has not run yet does not.
        finished_values = [
            results.get(*k) for k in keys if k in results.values or k in results.failed
        ]
        null_scores = result_tables.stack_replicates(finished_values, metric_count)
        true_labels = results.get(name, _TRUE_LABELS_TASK) or {}
        split_values = true_labels.get("split_values", np.full((1, metric_count), np.nan))
        intervals = true_labels.get("fixed_intervals")
        for index, metric in enumerate(scorer.metrics):
            row: dict[str, Any] = {"model": name, "metric": metric.name}
            low, high, estimate, _ = np.full(4, np.nan) if intervals is None else intervals[index]
            if folds is None:
                row |= result_tables.build_interval_columns((low, high), "fixed model")
            else:
                values = split_values[:, index]
                row |= fold_estimates.estimate_over_folds(scorer, folds, index, values, intervals)
            scores = null_scores[:, index]
            row |= result_tables.summarize_values(scores)
            p_value = compute_permutation_p_value(estimate, scores, metric.greater_is_better)
            row |= {"estimate": estimate, "null_mean": row["estimate"], "p_value": p_value}
            summary.append(row)
            notes += _describe_p_value(row, len(finished_values))
    return result_tables.build_result(
        scorer, summary, records, summary_columns=["null_mean", "p_value"], notes=notes
    )


def _describe_p_value(row: SummaryRow, permutation_count: int) -> Iterator[str]:
    if undefined_count := permutation_count - row["n"]:
        yield (
            f"{row['model']}: {row['metric']} has no value in {undefined_count:,} of "
            f"{permutation_count:,} permutations, which count as at least as good as the true "
            "labels."
        )
    if permutation_count and row["p_value"] == 1 / (1 + permutation_count):
        yield (
            f"A p-value of {row['p_value']:.3g} is the floor, the smallest that "
            f"{permutation_count:,} permutations can give; raise n_permutations to go lower."
        )


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    for model, rows in rules.iter_model_rows(result):
        if not rows or not (row := rows[0])["n"]:
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        gain = rules.compute_improvement(result, row["metric"], row["estimate"], row["null_mean"])
        is_large, is_significant = gain >= limits.min_lead, row["p_value"] <= limits.alpha
        score_text = (
            f"Its {rules.describe_metric(row)} is {row['estimate']:.3f} with the true labels and "
            f"{row['null_mean']:.3f} with permuted ones (p = {row['p_value']:.2g})"
        )
        status = "warn"
        if is_significant and is_large:
            status, conclusion = "pass", ": the difference is significant"
        elif is_significant:
            conclusion = ": the difference is significant but small, so look for better features"
        elif is_large and 1 / (1 + row["n"]) > limits.alpha:
            conclusion = f", but {row['n']} permutations are too few; raise n_permutations"
        elif gain > 0 and gain + 2 * row["std"] >= limits.max_interval_width:
            conclusion = ", which is not significant on so few rows; get more"
        else:
            status = "fail"
            conclusion = ": it does no better than on random labels, so check that y matches X"
        yield Verdict(CHECK.question, model, status, f"{score_text}{conclusion}.")


def _limit_cost(context: EvaluationContext, arguments: dict[str, Any]) -> EvaluationContext:
    # A splitter or a list of splits may refer to rows by their index in the whole table.
    can_sample = isinstance(arguments.get("cv", Parameters.cv), Integral)
    return sample_context(CHECK.name, context, arguments) if can_sample else context


CHECK: Check = Check(
    name="y_randomization",
    question=rules.SIGNAL_QUESTION,
    subject="refitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    evaluate_defaults={"sample_rows": DEFAULT_SAMPLE_ROWS},
    limit_cost=_limit_cost,
    extra_fields=("null_mean", "p_value"),
    presentation=Presentation(
        "Label permutation test",
        "Clones are fitted on permuted labels, which are independent of the features. A small "
        "p-value means that few permutations score as well as the true labels.",
        (
            Plot(
                "distribution",
                "The histogram is the null distribution. The score with the true labels, the "
                "vertical line, should lie far outside it.",
                chart="null_distribution",
            ),
        ),
        SummaryLayout(
            ("model", "metric"),
            headings={
                "estimate": "true labels",
                "null_mean": "permuted",
                "p_value": "p-value",
                "n": "permutations",
            },
        ),
    ),
)
