"""Permutation feature importance: the score that a fitted model loses per permuted feature."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product
from typing import Any, Unpack

import numpy as np

from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import NotApplicableError, Options, require_replicate_count
from daskeval.evaluation.operations.feature_groups import resolve_feature_groups
from daskeval.evaluation.operations.prediction import PermutationSpec
from daskeval.evaluation.operations.scoring import RANKING_METRICS, Scorer
from daskeval.evaluation.operations.test_setup import HOLDOUT_FRACTION, create_test_setup
from daskeval.evaluation.reducers.result_tables import (
    ReplicateRecord,
    build_result,
    stack_replicates,
    summarize_draws,
)
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_PERMUTATION_TASK, _BASELINE_TASK = "permute-column", "clean-score"
_MAX_NAMED_FEATURES = 3
# Inside `evaluate`, a table with more rows or features than this gets fewer repeats.
_LARGE_ROW_COUNT, _LARGE_FEATURE_COUNT, _LARGE_TABLE_REPEATS = 100_000, 200, 5
_MAX_FEATURES_IN_EVALUATE = 5000


@dataclass(frozen=True)
class Parameters:
    n_repeats: int = 30
    features: Any = None


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_repeats: int = Parameters.n_repeats,
    features: Any = Parameters.features,
    **options: Unpack[Options],
) -> Result:
    """Measure the score that a fitted model loses when a feature is permuted.

    The confidence interval covers the permutations of these rows, not the sampling of the rows.

    Parameters
    ----------
    model : fitted classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    n_repeats : int, default 30
        Permutations of each feature.
    features : list of columns, or dict of name to columns, optional
        The features to permute; those under one name are permuted together. By default each alone.
    **options
        The keywords that every check takes; see `Options`. The default metric is roc_auc.

    Returns
    -------
    Result
        For each ``feature``, largest first, the mean drop from ``baseline``: positive means
        that the score got worse, for losses too.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> result = de.permutation_importance(model, X[1::2], y[1::2], n_repeats=5)
    >>> sorted(result.summary["feature"][:2])
    ['petal length (cm)', 'petal width (cm)']
    """
    return run_check(CHECK, model, X, y, n_repeats=n_repeats, features=features, **options)


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    scorer = Scorer(context, RANKING_METRICS)
    setup = create_test_setup(scorer)
    rows = setup.rows
    scorer.check_memory(rows)
    groups = resolve_feature_groups(parameters.features, rows.data.columns)
    repeat_count = require_replicate_count(parameters.n_repeats, "n_repeats", len(groups))
    group_columns = list(groups.values())
    keys = [(index, repeat) for repeat, index in product(range(repeat_count), range(len(groups)))]
    if rows.data.has_partitioned_features:
        # A feature's repeats run together, so that few gathered columns are in memory at once.
        keys.sort()
    replicates = [
        Replicate(_BASELINE_TASK, name, (), scorer.build_score_node(model, rows), is_auxiliary=True)
        for name, model in setup.models.items()
    ]
    for index, repeat in keys:
        permutation = PermutationSpec(group_columns[index], context.settings.seed, repeat)
        for name, model in setup.models.items():
            node = scorer.build_score_node(model, rows, permutation)
            replicates.append(Replicate(_PERMUTATION_TASK, name, (index, repeat), node))
    reduce = partial(_reduce_results, scorer, rows.row_count, list(groups), repeat_count)
    return CheckPlan(replicates, reduce)


def _reduce_results(
    scorer: Scorer,
    row_count: int,
    features: list[Hashable],
    repeat_count: int,
    results: ReplicateResults,
) -> Result:
    summary, records, notes, metric_count = [], [], [], len(scorer.metrics)
    signs = np.array([metric.sign for metric in scorer.metrics])
    for name in (spec.name for spec in scorer.context.model_specs):
        baseline = results.to_array(name, _BASELINE_TASK, shape=(metric_count,))
        rows_by_metric: list[list[dict[str, Any]]] = [[] for _ in scorer.metrics]
        for feature_index, feature in enumerate(features):
            key = (name, _PERMUTATION_TASK, feature_index)
            scores = [results.get(*key, repeat) for repeat in range(repeat_count)]
            numbers = [number for number, values in enumerate(scores) if values is not None]
            drops = signs * (baseline - stack_replicates(scores, metric_count)[numbers]) + 0.0
            records += [
                ReplicateRecord(name, number, (feature,), values)
                for number, values in zip(numbers, drops, strict=True)
            ]
            for index, metric in enumerate(scorer.metric_names):
                row = summarize_draws(scorer, drops[:, index], (-np.inf, np.inf), "t over shuffles")
                row |= {"feature": feature, "baseline": baseline[index]}
                rows_by_metric[index].append({"model": name, "metric": metric, **row})
        for rows in rows_by_metric:
            summary += sorted(rows, key=lambda row: (np.isnan(row["estimate"]), -row["estimate"]))
        if undefined_metrics := list(compress(scorer.metric_names, np.isnan(baseline))):
            notes.append(
                f"{name}: {', '.join(undefined_metrics)} has no value on the unpermuted rows."
            )
    notes.append("Intervals cover the permutations of these rows, not the sampling of the rows.")
    return build_result(
        scorer,
        summary,
        records,
        summary_columns=["feature", "baseline"],
        key_columns=["feature"],
        row_count=row_count,
        notes=notes,
    )


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    min_importance = limits.min_lead / 10
    for model, rows in rules.iter_model_rows(result):
        if not rows:
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        metric = rules.format_metric_name(rows[0]["metric"])
        important_rows = [r for r in rows if r["estimate"] >= min_importance and not r["low"] <= 0]
        if not important_rows:
            reason = (
                f"No feature clearly lowers its {metric} by {min_importance:g} when permuted: "
                "either it learned little, or its features are redundant, so permute them in "
                "groups."
            )
            yield Verdict(CHECK.question, model, "warn", reason)
            continue
        top_rows = important_rows[:_MAX_NAMED_FEATURES]
        names = ", ".join(f"{row['feature']!r} ({row['estimate']:.3f})" for row in top_rows)
        reason = f"By the {metric} lost when a feature is permuted, it relies most on {names}"
        if negligible_count := len(rows) - len(important_rows):
            reason += f"; the importance of {negligible_count:,} of the {len(rows):,} is negligible"
            reason += ", so try fewer features"
        yield Verdict(CHECK.question, model, "pass", f"{reason}.")


def _limit_cost(context: EvaluationContext, arguments: dict[str, Any]) -> EvaluationContext:
    feature_count, test, train = len(context.train.columns), context.labelled_test, context.train
    row_count = test.statistics.row_count if test else HOLDOUT_FRACTION * train.statistics.row_count
    if "features" not in arguments and feature_count > _MAX_FEATURES_IN_EVALUATE:
        raise NotApplicableError(
            f"Permuting {feature_count:,} features in turn is too expensive; name some in features."
        )
    is_large = row_count > _LARGE_ROW_COUNT or feature_count > _LARGE_FEATURE_COUNT
    if "n_repeats" in arguments or not is_large:
        return context
    arguments["n_repeats"] = _LARGE_TABLE_REPEATS
    note = f"On data this large, each feature was permuted {_LARGE_TABLE_REPEATS} times."
    return replace(context, notes=[*context.notes, note])


CHECK = Check(
    name="permutation_importance",
    question=rules.IMPORTANCE_QUESTION,
    subject="fitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    limit_cost=_limit_cost,
    extra_fields=("baseline",),
    presentation=Presentation(
        "Permutation feature importance",
        "A feature's importance is how much worse the score gets when its values are permuted. "
        "Correlated features can mask each other's importance.",
        (
            Plot(
                "importance",
                "The model relies on the features with long bars. An error bar is the standard "
                "deviation over permutations of these rows.",
            ),
        ),
        SummaryLayout(
            ("feature",), headings={"estimate": "importance"}, ranking_title="lost by permutation"
        ),
    ),
)
