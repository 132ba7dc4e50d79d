"""The bootstrap: refit on resamples, and score the out-of-bag rows of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from daskeval.data.features import Array
from daskeval.data.sampling import draw_bootstrap_counts, expand_row_counts
from daskeval.data.splits import mask_to_indices
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import NotApplicableError, Options, require_replicate_count
from daskeval.evaluation.context.sampling import DEFAULT_SAMPLE_ROWS, sample_context
from daskeval.evaluation.operations import rare_classes
from daskeval.evaluation.operations.scoring import MetricSet, Scorer
from daskeval.evaluation.operations.splitting import count_class_rows
from daskeval.evaluation.operations.training import Learner, create_learners
from daskeval.evaluation.reducers import fold_estimates, result_tables
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.overfitting import build_overfitting_verdict
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.metrics import IntervalOptions, Metric, compute_metrics, compute_no_information_scores
from daskeval.metrics.aggregation import find_complete_folds, is_row_mean, select_pooled_metrics
from daskeval.models.predictions import Predictions, concat_predictions
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_RESAMPLE_TASK = "bootstrap-resample"
_APPARENT_TASK, _INTERVAL_TASK = "bootstrap-apparent", "bootstrap-interval"
_IN_BAG_FRACTION, _OOB_FRACTION = 0.632, 0.368
# In four resamples, 84% of the rows are out of bag at least once.
_MIN_KEPT_RESAMPLES, _MAX_POOLED_SCORES = 4, 1_000_000
# A resample draws every one of this many rows or groups with a probability under 1 in 10,000.
_MIN_UNITS_NEVER_POOLED = 20
_INTERVAL_NOTE = (
    "The apparent score is computed on the training rows, and .632 depends on it, so neither has a "
    "valid confidence interval. That of .632+ is the out-of-bag one, extended by the correction."
)


@dataclass(frozen=True)
class Parameters:
    n_resamples: int = 200


def bootstrap(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int = Parameters.n_resamples,
    **options: Unpack[Options],
) -> Result:
    """Fit a clone on each resample of the rows, and score it on the out-of-bag rows.

    Rows are drawn within their class; with `groups`, whole groups are drawn.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    n_resamples : int, default 200
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        One row for each ``method``: apparent, oob, .632 and .632+. ``.replicates`` holds the
        out-of-bag scores.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> de.bootstrap(GaussianNB(), X, y, n_resamples=20, metrics="f1").summary["method"].tolist()
    ['apparent', 'oob', '.632', '.632+']
    """
    return run_check(CHECK, model, X, y, n_resamples=n_resamples, **options)


class _ResampleResult(TypedDict):
    values: Array
    class_counts: Array
    has_probabilities: bool
    # The fields of a `Predictions`, if the resample keeps them.
    predictions: tuple[Any, ...] | None


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    resample_count = require_replicate_count(parameters.n_resamples, "n_resamples")
    if context.train.statistics.has_time:
        raise NotApplicableError(
            "The bootstrap would train on rows later than those that it scores, so it does not "
            "apply with time. Use cross_validate, or name the column in drop."
        )
    scorer, settings = rare_classes.omit_singleton_classes(Scorer(context)), context.settings
    learners, kept_count = create_learners(scorer), _count_kept_resamples(scorer)
    # Models are interleaved, so that they share each resample's rows and progress together.
    resamples = [
        _plan_resample(learner, number, number < kept_count)
        for number in range(resample_count)
        for learner in learners
    ]
    replicates = [replicate for replicate, _ in resamples]
    for index, learner in enumerate(learners):
        model_resamples, rows = resamples[index :: len(learners)], learner.data.select_all_rows()
        model = learner.fit_model(rows, "fit")
        predictions = scorer.build_prediction_node(model, rows, task_name=_APPARENT_TASK)
        apparent_node = CallNode(_score_apparent, scorer.metric_set, rows.targets, predictions)
        args = (scorer.metric_set, settings.uncertainty, learner.data.targets, settings.seed)
        nodes = [replicate.node for replicate, _ in model_resamples]
        kept_nodes = [prediction_node for _, prediction_node in model_resamples[:kept_count]]
        interval = CallNode(
            _estimate_out_of_bag, *args, nodes, kept_nodes, accepts_failed_inputs=True
        )
        replicates.append(
            Replicate(_APPARENT_TASK, learner.name, (), apparent_node, is_auxiliary=True)
        )
        replicates.append(Replicate(_INTERVAL_TASK, learner.name, (), interval, is_auxiliary=True))
    return CheckPlan(replicates, partial(_reduce_results, scorer, resample_count), "estimate")


def _count_kept_resamples(scorer: Scorer) -> int:
    """How many resamples keep their predictions: a few for the interval, more for pooling."""
    statistics = scorer.context.train.statistics
    if all(n == 0 or n >= _MIN_UNITS_NEVER_POOLED for n in statistics.class_unit_counts):
        return _MIN_KEPT_RESAMPLES
    score_count = statistics.row_count * scorer.response_request.score_column_count
    return max(_MIN_KEPT_RESAMPLES, _MAX_POOLED_SCORES // score_count)


def _plan_resample(learner: Learner, number: int, is_kept: bool) -> tuple[Replicate, Node | None]:
    """The node has the predictions; it is None if the replicate's value has them."""
    scorer, data, row_count = learner.scorer, learner.data, learner.data.statistics.row_count
    counts = CallNode(draw_bootstrap_counts, data.targets, scorer.context.settings.seed, number)
    in_bag = learner.select_rows(CallNode(expand_row_counts, counts), row_count)
    oob = learner.select_rows(CallNode(_get_oob_rows, counts), round(_OOB_FRACTION * row_count))
    predictions = scorer.build_prediction_node(learner.fit_model(in_bag, _RESAMPLE_TASK), oob)
    # Predictions that reach the client are in a checkpoint too, so the interval needs no refit.
    keeps_predictions = is_kept and not data.is_partitioned
    node = CallNode(_score_resample, scorer.metric_set, oob.targets, predictions, keeps_predictions)
    replicate = Replicate(_RESAMPLE_TASK, learner.name, (number,), node)
    return replicate, predictions if data.is_partitioned else None


def _score_resample(
    metric_set: MetricSet, targets: Targets, predictions: Predictions, keeps_predictions: bool
) -> _ResampleResult:
    return _ResampleResult(
        values=metric_set.compute_values(targets, predictions),
        class_counts=count_class_rows(targets, slice(None)),
        has_probabilities=predictions.probabilities,
        predictions=tuple(predictions) if keeps_predictions else None,
    )


def _get_oob_rows(counts: Array) -> Array:
    if counts.all():
        raise ValueError("The resample drew every row, and left none to score.")
    return mask_to_indices(counts == 0)


def _score_apparent(
    metric_set: MetricSet, targets: Targets, predictions: Predictions
) -> dict[str, Array]:
    labeled_rows = metric_set.label_predictions(targets, predictions)
    return {
        "apparent": compute_metrics(labeled_rows, metric_set.metrics),
        "no_information": compute_no_information_scores(labeled_rows, metric_set.metrics),
    }


def _stack_values(metrics: tuple[Metric, ...], resamples: list[_ResampleResult]) -> Array:
    """Resamples by metrics. If the out-of-bag rows lack a class, only means over rows count."""
    values = result_tables.stack_replicates([r["values"] for r in resamples], len(metrics))
    if resamples:
        is_complete = find_complete_folds(metrics, np.array([r["class_counts"] for r in resamples]))
        values[np.ix_(~is_complete, [not is_row_mean(metric) for metric in metrics])] = np.nan
    return values


def _estimate_out_of_bag(
    metric_set: MetricSet,
    options: IntervalOptions,
    targets: Targets,
    seed: int,
    resamples: list[Any],
    predictions: list[Predictions | None],
) -> dict[str, Array] | None:
    kept_predictions = {
        number: node_value or Predictions(*resample["predictions"])
        for number, (resample, node_value) in enumerate(zip(resamples, predictions, strict=False))
        if resample
    }
    if not kept_predictions:
        return None
    completed_resamples = [resample for resample in resamples if resample]
    class_counts = np.array([resample["class_counts"] for resample in completed_resamples])
    is_pooled = select_pooled_metrics(
        metric_set.metrics, class_counts, grouped=targets.groups is not None, resampled=True
    )
    rows = np.concatenate(
        [_get_oob_rows(draw_bootstrap_counts(targets, seed, n)) for n in kept_predictions]
    )
    pooled_predictions = concat_predictions(list(kept_predictions.values()))
    pooled_predictions = pooled_predictions._replace(
        probabilities=all(r["has_probabilities"] for r in completed_resamples)
    )
    labeled_predictions = metric_set.label_predictions(targets.take(rows), pooled_predictions)
    values = list(_stack_values(metric_set.metrics, completed_resamples))
    estimates = fold_estimates.aggregate_splits(
        metric_set, labeled_predictions, values, is_pooled.tolist()
    )
    # The interval takes one out-of-bag prediction of each row. Predictions on training rows are
    # often nearly perfect, and do not reflect the variance at the estimate.
    one_per_row = labeled_predictions.take(np.unique(rows, return_index=True)[1])
    intervals = fold_estimates.estimate_over_splits(metric_set, options, one_per_row, estimates)
    return {"fixed_intervals": intervals, "is_pooled": is_pooled}


def _compute_632_estimates(
    metric: Metric, apparent_score: float, oob: float, no_information: float
) -> tuple[float, float]:
    """Efron and Tibshirani's .632 and .632+ estimates, which are defined on errors."""
    sign = -metric.sign
    error, oob_error, max_error = sign * apparent_score, sign * oob, sign * no_information
    error_632 = _OOB_FRACTION * error + _IN_BAG_FRACTION * oob_error
    gap = min(oob_error, max_error) - error
    rate = gap / (max_error - error) if oob_error > error and max_error > error else 0
    correction = gap * _OOB_FRACTION * _IN_BAG_FRACTION * rate / (1 - _OOB_FRACTION * rate)
    return sign * error_632, sign * (error_632 + correction)


def _summarize_out_of_bag(
    metric: Metric, level: float, values: Array, fixed_interval: Array | None, is_pooled: bool
) -> dict[str, Any]:
    """`fixed` is the metric's row of `estimate_over_splits`, once known."""
    row = fold_estimates.summarize_splits(metric, values, is_pooled, fixed_interval)
    if (
        fixed_interval is not None
        and not is_pooled
        and not np.isnan(fixed_interval[:2]).any()
        and row["n"] > 1
    ):
        quantiles = [(1 - level) / 2, (1 + level) / 2]
        low, high = np.nanquantile(values, quantiles, method="inverted_cdf")
        bounds = min(low, fixed_interval[0]), max(high, fixed_interval[1])
        row |= result_tables.build_interval_columns(bounds, "percentile")
    return row


def _summarize_methods(
    metric: Metric, oob: dict[str, Any], apparent_score: float, no_information: float
) -> dict[str, dict[str, Any]]:
    estimate_632, estimate_plus = _compute_632_estimates(
        metric, apparent_score, oob["estimate"], no_information
    )
    plus_row = {"estimate": estimate_plus, "std": oob["std"], "n": oob["n"]}
    if "low" in oob:
        low, high = oob["low"], oob["high"]
        shifted_bounds = np.clip(
            np.array([low, high]) + estimate_plus - oob["estimate"], *metric.bounds
        )
        bounds = np.minimum(low, shifted_bounds[0]), np.maximum(high, shifted_bounds[1])
        plus_row |= result_tables.build_interval_columns(bounds, oob["interval"])
    return {
        "apparent": {"estimate": apparent_score, "n": int(not np.isnan(apparent_score))},
        "oob": oob,
        ".632": {"estimate": estimate_632, "std": _IN_BAG_FRACTION * oob["std"], "n": oob["n"]},
        ".632+": plus_row,
    }


def _reduce_results(scorer: Scorer, resample_count: int, results: ReplicateResults) -> Result:
    summary, records, completed_counts = [], [], {}
    level = scorer.context.settings.confidence_level
    for name in (spec.name for spec in scorer.context.model_specs):
        resamples = [results.get(name, _RESAMPLE_TASK, n) for n in range(resample_count)]
        records += result_tables.build_records(name, (r and r["values"] for r in resamples), "oob")
        values = _stack_values(scorer.metrics, list(filter(None, resamples)))
        completed_counts[name], pooled_result = len(values), results.get(name, _INTERVAL_TASK)
        apparent_score, no_information = (
            results.to_array(name, _APPARENT_TASK, shape=(len(scorer.metrics),), field=field)
            for field in ("apparent", "no_information")
        )
        for index, metric in enumerate(scorer.metrics):
            fixed_interval = pooled_result and pooled_result["fixed_intervals"][index]
            is_pooled = bool(pooled_result and pooled_result["is_pooled"][index])
            oob = _summarize_out_of_bag(metric, level, values[:, index], fixed_interval, is_pooled)
            rows = _summarize_methods(metric, oob, apparent_score[index], no_information[index])
            for method, row in rows.items():
                summary.append({"model": name, "metric": metric.name, "method": method, **row})
    oob_rows = [row for row in summary if row["method"] == "oob"]
    notes = result_tables.describe_undefined_metrics(oob_rows, completed_counts, "resamples")
    return result_tables.build_result(
        scorer,
        summary,
        records,
        summary_columns=["method"],
        key_columns=["method"],
        notes=[_INTERVAL_NOTE, *notes],
        info=rare_classes.describe_rare_classes(scorer),
    )


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    for model, rows in rules.iter_model_rows(result):
        by_method = {row["method"]: row for row in rows}
        if not rows or np.isnan(by_method[".632+"]["estimate"]):
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        oob, apparent_score = by_method["oob"], by_method["apparent"]["estimate"]
        resample_count = result.replicates.groupby("model")["replicate"].nunique()[model]
        yield build_overfitting_verdict(
            result,
            limits,
            by_method[".632+"],  # The out-of-bag score is pessimistic, and would overstate the gap.
            apparent_score,
            score_text=f"Refitted on {resample_count:,} resamples, its {rules.format_score(oob)} "
            f"on the out-of-bag rows, against {apparent_score:.3f} on its training rows",
            if_overfitted="it overfits, so do not report its training score",
            if_passed="the score is stable across resamples",
            interval_row=oob,
        )


CHECK = Check(
    name="bootstrap",
    question=rules.GENERALISATION_QUESTION,
    subject="refitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    evaluate_defaults={"sample_rows": DEFAULT_SAMPLE_ROWS},
    limit_cost=partial(sample_context, "bootstrap"),
    main_rows={"method": ".632+"},
    presentation=Presentation(
        "Bootstrap",
        "Clones are fitted on resamples of the rows. The apparent score, on the training rows, is "
        "optimistic; the out-of-bag (oob) score is pessimistic; .632+ is a weighted mean of the "
        "two.",
        (
            Plot(
                "distribution",
                "Each resample is scored on its out-of-bag rows. A wide distribution means that "
                "the score depends on which rows were sampled.",
                chart="out_of_bag_distribution",
            ),
            Plot(
                "estimates",
                "The gap between the apparent and the out-of-bag score measures overfitting.",
                chart="estimates_by_method",
            ),
        ),
        SummaryLayout(("model", "metric"), pivot_column="method", one_metric_when_long=True),
        split_name="resamples",
    ),
)
