"""Training and validation scores against the number of training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Unpack

import numpy as np

from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import Options
from daskeval.evaluation.operations import rare_classes
from daskeval.evaluation.operations.scoring import RANKING_METRICS, Scorer
from daskeval.evaluation.operations.splitting import MAX_TRAINING_ROWS_SCORED, Folds, create_folds
from daskeval.evaluation.operations.training import create_learners
from daskeval.evaluation.reducers.fold_estimates import get_standard_error
from daskeval.evaluation.reducers.result_tables import build_result
from daskeval.evaluation.reducers.validation_curve import (
    build_point_replicates,
    resolve_sizes,
    summarize_point,
)
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.overfitting import build_overfitting_verdict
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_VALIDATION_TASK, _TRAINING_TASK = "learning-curve", "learning-curve-training"
_DEFAULT_FRACTIONS = (0.1, 0.2, 0.4, 0.7, 1.0)
_MIN_ROWS_PER_CLASS = 5


@dataclass(frozen=True)
class Parameters:
    cv: Any = 5
    n_rows: Any = None


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = Parameters.cv,
    n_rows: Any = Parameters.n_rows,
    **options: Unpack[Options],
) -> Result:
    """Score clones fitted on increasing numbers of rows, to see whether more rows would help.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    cv : int, splitter or list of index pairs, default 5
    n_rows : list of int, optional
        The sizes of the stratified samples of each training fold. By default 10% to all of it.
    **options
        The keywords that every check takes; see `Options`. The default metric is roc_auc.

    Returns
    -------
    Result
        One row for each ``n_rows`` and ``split`` (training or validation).

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> de.learning_curve(GaussianNB(), X, y).summary["n_rows"].unique().tolist()
    [15, 24, 48, 84, 120]
    """
    return run_check(CHECK, model, X, y, cv=cv, n_rows=n_rows, **options)


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    scorer = rare_classes.omit_singleton_classes(Scorer(context, RANKING_METRICS))
    learners, seed = create_learners(scorer), context.settings.seed
    folds = create_folds(context.session, context.train, parameters.cv, seed)
    row_limits = [context.settings.get_max_train_rows(learner.name) for learner in learners]
    max_size = min([*folds.statistics.train_row_counts, *filter(None, row_limits)])
    min_size = min(max_size, _MIN_ROWS_PER_CLASS * len(context.classes))
    default_sizes = [max(min_size, fraction * max_size) for fraction in _DEFAULT_FRACTIONS]
    sizes = resolve_sizes(parameters.n_rows, "n_rows", max_size, default_sizes)
    replicates: list[Replicate] = []
    for learner, size in product(learners, sizes):
        train_sets = [folds.get_train_rows(learner.data, split) for split in range(len(folds))]
        samples = [rows.sample_rows(size, seed) for rows in train_sets]
        fits = [learner.fit_model(rows, _VALIDATION_TASK) for rows in samples]
        replicates += build_point_replicates(learner, _VALIDATION_TASK, size, folds, fits)
        for split, (model, rows) in enumerate(zip(fits, samples, strict=True)):
            node = scorer.build_score_node(model, rows.sample_rows(MAX_TRAINING_ROWS_SCORED, seed))
            key = (size, split)
            replicates.append(Replicate(_TRAINING_TASK, learner.name, key, node, is_auxiliary=True))
    return CheckPlan(replicates, partial(_reduce_results, scorer, folds, sizes))


def _reduce_results(
    scorer: Scorer, folds: Folds, sizes: list[int], results: ReplicateResults
) -> Result:
    summary, records = [], []
    for spec, size in product(scorer.context.model_specs, sizes):
        for task_name, split in ((_TRAINING_TASK, "training"), (_VALIDATION_TASK, "validation")):
            point, keys = (spec.name, task_name, size), {"n_rows": size, "split": split}
            point_rows, point_records = summarize_point(scorer, folds, results, point, keys)
            summary += point_rows
            records += point_records
    note = "Training scores have no confidence interval: they do not apply to new rows."
    return build_result(
        scorer,
        summary,
        records,
        summary_columns=["n_rows", "split"],
        key_columns=["n_rows", "split"],
        notes=[*folds.describe_missing_classes(), note],
        info=rare_classes.describe_rare_classes(scorer),
    )


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    for model, rows in rules.iter_model_rows(result):
        validation = [r for r in rows if r["split"] == "validation" and not np.isnan(r["estimate"])]
        if not validation:
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        last_row = validation[-1]
        midpoint = min(validation, key=lambda row: abs(row["n_rows"] - last_row["n_rows"] / 2))
        training_scores = {r["n_rows"]: r["estimate"] for r in rows if r["split"] == "training"}
        training_score = training_scores[last_row["n_rows"]]
        metric = last_row["metric"]
        gain = rules.compute_improvement(result, metric, last_row["estimate"], midpoint["estimate"])
        is_rising = gain > max(limits.min_lead / 5, get_standard_error(last_row))
        advice = "more rows should help" if is_rising else "more rows are unlikely to help much"
        score_text = f"Fitted on {last_row['n_rows']:,} rows its {rules.format_score(last_row)}"
        if midpoint is last_row:
            advice = "give n_rows more sizes to see whether more rows would help"
        else:
            score_text += f", and on {midpoint['n_rows']:,} it is {midpoint['estimate']:.3f}"
        yield build_overfitting_verdict(
            result,
            limits,
            last_row,
            training_score,
            score_text=score_text,
            if_overfitted=f"it overfits ({training_score:.3f} on its training rows), and {advice}",
            if_passed=advice,
        )


CHECK = Check(
    name="learning_curve",
    question=rules.GENERALISATION_QUESTION,
    subject="refitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    runs_by_default=False,
    main_rows={"split": "validation"},
    presentation=Presentation(
        "Score by number of rows",
        "A persistent gap between the training and validation scores is overfitting. A validation "
        "score that still rises at the largest size means that more rows would help.",
        (
            Plot(
                "curve",
                "The validation curve estimates the score on new rows. Bands are confidence "
                "intervals.",
                chart="training_size_curve",
            ),
        ),
        SummaryLayout(
            ("model", "metric", "n_rows"), pivot_column="split", one_metric_when_long=True
        ),
        averages_splits=True,
    ),
)
