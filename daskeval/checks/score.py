"""Scores of a fitted model."""

from typing import Any, Unpack

from daskeval.evaluation.check import Check, CheckPlan, NoParameters, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import Options
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.evaluation.operations.test_setup import create_test_setup
from daskeval.evaluation.reducers.test_scores import SplitPredictions, TestScoreReducer
from daskeval.evaluation.verdicts.baseline import build_accuracy_verdicts
from daskeval.evaluation.verdicts.rules import ACCURACY_QUESTION
from daskeval.result import Result
from daskeval.result.presentation import SCORE_PRESENTATION


def score(model: Any, X: Any, y: Any, **options: Unpack[Options]) -> Result:
    """Score a fitted model on rows that it has not seen.

    Parameters
    ----------
    model : fitted classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        Metrics with intervals, ``.confusion_matrix``, ``.curves``, ``.gains``, ``.per_class``,
        ``.slices``, ``.predictions`` and, for several models, ``.comparison``.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> result = de.score(model, X[1::2], y[1::2], metrics="accuracy")
    >>> result.summary[["estimate", "low", "high"]].round(2).values.tolist()
    [[0.96, 0.88, 0.99]]
    """
    return run_check(CHECK, model, X, y, **options)


def build_plan(context: EvaluationContext, parameters: NoParameters) -> CheckPlan:
    scorer = Scorer(context, needs_all_responses=True)
    setup = create_test_setup(scorer, with_baseline=True)
    predictions = []
    for name, model in setup.models.items():
        node = scorer.build_prediction_node(model, setup.rows, task_name="score")
        predictions.append(SplitPredictions(name, setup.rows, node, model.threshold))
    reducer = TestScoreReducer(scorer, "score", predictions)
    return CheckPlan(reducer.build_replicates(), reducer.reduce)


CHECK = Check(
    name="score",
    question=ACCURACY_QUESTION,
    subject="fitted_model",
    build_plan=build_plan,
    build_verdicts=build_accuracy_verdicts,
    presentation=SCORE_PRESENTATION,
)
