"""One split into training, validation and test rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import Options
from daskeval.evaluation.operations.rare_classes import omit_singleton_classes
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.evaluation.operations.splitting import describe_split_strategy, split_holdout
from daskeval.evaluation.operations.training import create_learners
from daskeval.evaluation.reducers.test_scores import SplitPredictions, TestScoreReducer
from daskeval.evaluation.verdicts.baseline import build_accuracy_verdicts
from daskeval.evaluation.verdicts.rules import ACCURACY_QUESTION
from daskeval.result import Result
from daskeval.result.presentation import SCORE_PLOTS, Presentation


@dataclass(frozen=True)
class Parameters:
    test_size: float = 0.2
    validation_size: float = 0.0


def holdout(
    model: Any,
    X: Any,
    y: Any,
    *,
    test_size: float = Parameters.test_size,
    validation_size: float = Parameters.validation_size,
    **options: Unpack[Options],
) -> Result:
    """Fit a clone on one part of the rows, and score it on the rest.

    The parts are stratified; with `groups` no group is split, and with `time` the test rows are
    the latest.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    test_size : float, default 0.2
        The fraction of rows to test on.
    validation_size : float, default 0.0
        The fraction of rows whose score selects among several models, by the first of `metrics`
        (roc_auc by default). 5:3:2 is ``validation_size=0.3, test_size=0.2``.
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        As from `score`, with the summary columns ``split`` and ``selected``. Curves and the
        comparison are those of the test rows.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> de.holdout(GaussianNB(), X, y, test_size=0.3).confusion_matrix.sum(axis=1).tolist()
    [15, 15, 15]
    """
    parameters = Parameters(test_size, validation_size)
    return run_check(CHECK, model, X, y, **vars(parameters), **options)


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    scorer = omit_singleton_classes(Scorer(context, needs_all_responses=True))
    parts = split_holdout(context, parameters.test_size, parameters.validation_size)
    predictions = []
    for learner in create_learners(scorer, with_baseline=True):
        model = learner.fit_model(learner.select_rows(*parts["train"]), "holdout-fit")
        for split in [name for name in parts if name != "train"]:
            rows = learner.select_rows(*parts[split])
            node = scorer.build_prediction_node(model, rows, task_name="holdout")
            predictions.append(SplitPredictions(learner.name, rows, node, model.threshold, split))
    sizes = ", ".join(f"{row_count:,} {name}" for name, (_, row_count) in parts.items())
    scorer.notes += [f"The split is {sizes} rows.", *describe_split_strategy(context)]
    reducer = TestScoreReducer(scorer, "holdout", predictions, partial(_select_model, scorer))
    return CheckPlan(reducer.build_replicates(), reducer.reduce)


def _select_model(scorer: Scorer, summary: list[dict[str, Any]]) -> tuple[str | None, list[str]]:
    """The model with the best validation score, and the notes on that selection."""
    context, specs = scorer.context, scorer.context.model_specs
    if len(specs) == 1:
        return specs[0].name, []
    rows = [r for r in summary if r["split"] == "validation" and r["model"] != context.baseline]
    prefers_auc = context.settings.metrics is None and context.all_models_support("scores")
    for metric in sorted(scorer.metrics, key=lambda m: prefers_auc and m.name != "roc_auc"):
        scores = {
            row["model"]: metric.sign * row["estimate"]
            for row in rows
            if row["metric"] == metric.name and not np.isnan(row.get("estimate", np.nan))
        }
        if scores:
            best_model = max(scores, key=scores.__getitem__)
            return best_model, [
                f"{best_model} was selected by its {metric.name} on the validation rows."
            ]
    return None, ["No model was selected: that needs validation scores; see validation_size."]


CHECK = Check(
    name="holdout",
    question=ACCURACY_QUESTION,
    subject="refitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_accuracy_verdicts,
    main_rows={"split": "test"},
    presentation=Presentation(
        "Hold-out",
        "A clone is fitted on the training set and scored on held-out rows. The validation set "
        "only selects among models; report the test score.",
        SCORE_PLOTS,
    ),
)
