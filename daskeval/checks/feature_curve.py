"""The score against the number of features kept."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from daskeval.data.features import Array, Features
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import RowSubset
from daskeval.evaluation.context.options import NotApplicableError, Options
from daskeval.evaluation.operations.prediction import PermutationSpec, build_prediction_node
from daskeval.evaluation.operations.rare_classes import omit_singleton_classes
from daskeval.evaluation.operations.scoring import RANKING_METRICS, Scorer
from daskeval.evaluation.operations.splitting import MAX_TRAINING_ROWS_SCORED, Folds, create_folds
from daskeval.evaluation.operations.training import Learner, create_learners
from daskeval.evaluation.reducers.fold_estimates import get_standard_error
from daskeval.evaluation.reducers.result_tables import build_result
from daskeval.evaluation.reducers.validation_curve import (
    build_point_replicates,
    resolve_sizes,
    summarize_point,
)
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.metrics import Metric
from daskeval.models.fitting import FitSpec
from daskeval.models.input_adapter import select_features
from daskeval.models.predictions import Predictions
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_POINT_TASK, _RANKING_TASK = "feature-curve", "rank-columns"
_MAX_POINTS, _MAX_FEATURES = 12, 5000


@dataclass(frozen=True)
class Parameters:
    cv: Any = 5
    n_features: Any = None


def feature_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = Parameters.cv,
    n_features: Any = Parameters.n_features,
    **options: Unpack[Options],
) -> Result:
    """Score clones fitted on decreasing numbers of features, to find how many the model needs.

    Inside each training fold, features are ranked by how much permuting them changes the
    predictions of the clone that has them all. The ranking does not use the test fold.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
    X : table, array, sparse matrix or Dask collection, of at most 5,000 columns
    y : labels, or the name of a column of X
    cv : int, splitter or list of index pairs, default 5
    n_features : list of int, optional
        The counts to try. By default up to 12, from one to all.
    **options
        The keywords that every check takes; see `Options`. The default metric is roc_auc.

    Returns
    -------
    Result
        One row for each ``n_features``. ``selected`` marks the smallest that scores within one
        standard error of the best, and ``.ranking`` has each feature's mean rank.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> de.feature_curve(GaussianNB(), X, y).summary["n_features"].tolist()
    [1, 2, 3, 4]
    """
    return run_check(CHECK, model, X, y, cv=cv, n_features=n_features, **options)


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    scorer = omit_singleton_classes(Scorer(context, RANKING_METRICS))
    if not 1 < (total := len(context.train.columns)) <= _MAX_FEATURES:
        raise NotApplicableError(
            f"feature_curve needs 2 to {_MAX_FEATURES:,} features, but X has {total:,}."
        )
    learners = create_learners(scorer)
    folds = create_folds(context.session, context.train, parameters.cv, context.settings.seed)
    replicates: list[Replicate] = []
    sizes = {}
    for learner, spec in zip(learners, context.model_specs, strict=True):
        columns = spec.input_adapter.columns or tuple(range(total))
        count = len(columns)
        grid = np.geomspace(1, count, _MAX_POINTS) if count > _MAX_POINTS else np.arange(count) + 1
        sizes[spec.name] = resolve_sizes(parameters.n_features, "n_features", count, grid.tolist())
        replicates += _plan_model(learner, folds, columns, sizes[spec.name])
    return CheckPlan(replicates, partial(_reduce_results, scorer, folds, sizes))


def _plan_model(
    learner: Learner, folds: Folds, columns: tuple[int, ...], sizes: list[int]
) -> Iterator[Replicate]:
    scorer, data, builder = learner.scorer, learner.data, learner.fit_builder
    assert builder is not None
    if builder.strategy == "distributed":
        raise NotApplicableError(
            f"feature_curve cannot fit {learner.name!r} on Dask collections. "
            "Pass fit_mode='gather'."
        )
    train_sets = [folds.get_train_rows(data, split) for split in range(len(folds))]
    fitted_sets = map(builder.sample_training_rows, train_sets)
    samples = [rows.sample_rows(MAX_TRAINING_ROWS_SCORED, builder.seed) for rows in fitted_sets]
    rankings = [
        _build_ranking_node(scorer, builder.build_fit_node(rows, "cv-fold"), sample, columns)
        for rows, sample in zip(train_sets, samples, strict=True)
    ]
    for split, node in enumerate(rankings):
        yield Replicate(_RANKING_TASK, learner.name, (split,), node, is_auxiliary=True)
    for size in sizes:
        models = []
        for rows, sample, ranking in zip(train_sets, samples, rankings, strict=True):
            if size == len(columns):
                models.append(learner.fit_model(rows, "cv-fold"))
                continue
            args = (builder.fit_spec, ranking, size, sample.take_features())
            subset_builder = replace(builder, fit_spec_override=CallNode(_keep_top_features, *args))
            models.append(replace(learner, fit_builder=subset_builder).fit_model(rows, _POINT_TASK))
        yield from build_point_replicates(learner, _POINT_TASK, size, folds, models)


def _build_ranking_node(
    scorer: Scorer, fit: Node, rows: RowSubset, columns: tuple[int, ...]
) -> Node:
    has_scores = scorer.context.all_models_support("scores")
    request = replace(scorer.response_request, labels=not has_scores, scores=has_scores)
    # The sample is small, so it is gathered once, and permuting it needs no partition scan.
    rows = RowSubset(replace(rows.data, table=rows.take_features()), None, rows.row_count)
    predict, seed = partial(build_prediction_node, fit, rows, request), scorer.context.settings.seed
    original_output = predict()
    changes = [
        CallNode(_measure_change, original_output, predict(PermutationSpec((column,), seed, 0)))
        for column in columns
    ]
    return CallNode(_rank_features, columns, changes)


def _measure_change(original_output: Predictions, permuted_output: Predictions) -> float:
    if original_output.scores is None:
        return float(np.mean(original_output.labels != permuted_output.labels))
    # Nine digits, so that rounding in a sum cannot reorder features with an equal effect.
    return float(f"{np.abs(original_output.scores - permuted_output.scores).mean():.9g}")


def _rank_features(columns: tuple[int, ...], changes: list[float]) -> Array:
    return np.array(columns)[np.argsort(-np.array(changes), kind="stable")]


def _keep_top_features(spec: FitSpec, ranking: Array, size: int, sample: Features) -> FitSpec:
    adapter = select_features(spec.input_adapter, spec.model, ranking[:size].tolist(), sample)
    return replace(spec, input_adapter=adapter)


def _mark_selected_row(rows: list[dict[str, Any]], metric: Metric) -> None:
    """The one-standard-error rule."""
    defined_rows = [row for row in rows if not np.isnan(row["estimate"])]
    best_row = max(defined_rows, key=lambda row: metric.sign * row["estimate"], default=None)
    threshold = best_row and metric.sign * best_row["estimate"] - get_standard_error(best_row)
    selected_row = next(
        (row for row in defined_rows if metric.sign * row["estimate"] >= threshold), None
    )
    for row in rows:
        row["selected"] = row is selected_row


def _reduce_results(
    scorer: Scorer, folds: Folds, sizes: dict[str, list[int]], results: ReplicateResults
) -> Result:
    summary, records, ranking = [], [], []
    for name, model_sizes in sizes.items():
        points = [
            summarize_point(scorer, folds, results, (name, _POINT_TASK, size), {"n_features": size})
            for size in model_sizes
        ]
        records += [record for _, point_records in points for record in point_records]
        for index, metric in enumerate(scorer.metrics):
            _mark_selected_row(curve := [rows[index] for rows, _ in points], metric)
            summary += curve
        orders = [results.get(name, _RANKING_TASK, split) for split in range(len(folds))]
        if orders := [order for order in orders if order is not None]:
            mean_ranks = np.mean([np.argsort(order) + 1 for order in orders], axis=0)
            ranks = pd.Series(mean_ranks, np.sort(orders[0])).sort_values(kind="stable")
            ranking += [(name, scorer.context.train.columns[c], rank) for c, rank in ranks.items()]
    return build_result(
        scorer,
        summary,
        records,
        summary_columns=["n_features", "selected"],
        key_columns=["n_features"],
        notes=folds.describe_missing_classes(),
        tables={"ranking": pd.DataFrame(ranking, columns=["model", "feature", "mean_rank"])},
    )


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    for model, rows in rules.iter_model_rows(result):
        if not (selected_row := next((row for row in rows if row["selected"]), None)):
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        counts = f"{selected_row['n_features']:,} of {rows[-1]['n_features']:,}"
        if caveat := rules.check_interval_width(selected_row, limits):
            conclusion = caveat
        elif selected_row is rows[-1]:
            conclusion = "and with fewer it is worse, so keep them all"
        else:
            conclusion = "within one standard error of the best, so try the first in .ranking"
        reason = f"With {counts} features its {rules.format_score(selected_row)}, {conclusion}."
        yield Verdict(CHECK.question, model, "warn" if caveat else "pass", reason)


CHECK = Check(
    name="feature_curve",
    question=rules.IMPORTANCE_QUESTION,
    subject="refitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    runs_by_default=False,
    main_rows={"selected": True},
    extra_fields=("n_features",),
    presentation=Presentation(
        "Score by number of features",
        "Clones are fitted on the highest-ranked features only. The selected count is the smallest "
        "that scores within one standard error of the best.",
        (
            Plot(
                "curve",
                "Where the curve is flat, further features add nothing.",
                chart="feature_count_curve",
            ),
        ),
        SummaryLayout(("metric", "n_features"), one_metric_when_long=True),
        averages_splits=True,
    ),
)
