"""Point estimates. All metrics reuse one confusion matrix and one sort of the scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskeval.metrics.counts import Agreement, ClassRatio, Counts, compute_confusion_matrix
from daskeval.metrics.losses import MeanLoss
from daskeval.metrics.metric import Formula, Metric, create_scorer
from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, sum_by_code
from daskeval.metrics.ranking import RankFormula, Ranking, iter_binary_problems

_PERMUTATION_COUNT = 10


@np.errstate(all="ignore")
def compute_metrics(
    predictions: LabeledPredictions, metrics: Sequence[Metric], ranking: Ranking | None = None
) -> Array:
    """One value per metric; NaN if it is undefined or its response type is missing.

    `ranking` avoids sorting binary scores again.

    Examples
    --------
    >>> from daskeval.metrics import resolve_metrics
    >>> predictions = LabeledPredictions(np.r_[0, 0, 1, 1], (0, 1), 1, scores=np.r_[1, 3, 2, 4])
    >>> compute_metrics(predictions, resolve_metrics(["roc_auc", "f1"], 2)).tolist()
    [0.75, nan]
    """
    values: list[Values] = [np.nan] * len(metrics)
    counts, rank_formulas, weights = None, {}, predictions.weights
    has_weight = len(predictions.truth) and (weights is None or weights.any())
    for index, metric in enumerate(metrics if has_weight else ()):
        formula = metric.function
        if not predictions.has_response(metric.needs):
            continue
        if isinstance(formula, RankFormula):
            rank_formulas[index] = formula
        elif isinstance(formula, (ClassRatio, Agreement)):
            counts = counts or Counts.from_confusion(compute_confusion_matrix(predictions))
            values[index] = formula.compute_value(counts, predictions.positive)
        elif isinstance(formula, MeanLoss):
            values[index] = formula.compute_value(predictions)
        else:
            values[index] = create_scorer(metric, predictions)(predictions)
    if rank_formulas and predictions.positive is not None:
        scores = (ranking or Ranking(predictions)).compute_values(list(rank_formulas.values()))
        for (index, formula), value in zip(rank_formulas.items(), scores, strict=True):
            values[index] = formula.rescale_value(value)
    elif rank_formulas:
        for key in {formula.averaging_key for formula in rank_formulas.values()}:
            matching_formulas = {
                i: formula for i, formula in rank_formulas.items() if formula.averaging_key == key
            }
            scores = _average_binary_problems(predictions, list(matching_formulas.values()))
            for index, value in zip(matching_formulas, scores, strict=True):
                values[index] = value
    return np.array(list(map(_clip_rounding_error, values, metrics, strict=True)), dtype=float)


def _clip_rounding_error(value: Values, metric: Metric) -> Values:
    """Weighted sums can put a built-in metric just outside its bounds. NaN stays NaN."""
    if not isinstance(metric.function, Formula):
        return value
    return min(max(value, metric.bounds[0]), metric.bounds[1])


def _average_binary_problems(
    predictions: LabeledPredictions, formulas: list[RankFormula]
) -> list[Values]:
    def score_problem(problem: LabeledPredictions) -> list[Values]:
        ranking = Ranking(problem)
        return [ranking.positives.total, ranking.negatives.total, *ranking.compute_values(formulas)]

    problems = iter_binary_problems(predictions, *formulas[0].averaging_key)
    rows = [score_problem(problem) for problem, _ in problems]
    table: Array = np.reshape(rows, (-1, 2 + len(formulas))).T
    return [f.average_values(v, *table[:2]) for f, v in zip(formulas, table[2:], strict=True)]


@np.errstate(all="ignore")
def compute_no_information_scores(
    predictions: LabeledPredictions, metrics: Sequence[Metric]
) -> Array:
    """The expected value of each metric if the predictions were independent of the labels.

    Examples
    --------
    >>> from daskeval.metrics import resolve_metrics
    >>> perfect = LabeledPredictions(np.r_[0, 0, 0, 1], (0, 1), 1, np.r_[0, 0, 0, 1])
    >>> compute_no_information_scores(perfect, resolve_metrics("accuracy", 2)).tolist()
    [0.625]
    """
    priors = sum_by_code(predictions.truth, len(predictions.classes), predictions.weights)
    priors /= priors.sum()
    return np.array([_compute_chance_level(predictions, m, priors) for m in metrics], dtype=float)


def _compute_chance_level(predictions: LabeledPredictions, metric: Metric, priors: Array) -> Values:
    if not predictions.has_response(metric.needs):
        return np.nan
    formula, truth = metric.function, predictions.truth
    if isinstance(formula, (ClassRatio, Agreement)):
        independent = np.outer(priors, compute_confusion_matrix(predictions).sum(0))
        return formula.compute_value(Counts.from_confusion(independent), predictions.positive)
    if isinstance(formula, RankFormula):
        prevalence = priors if predictions.positive is None else priors[[predictions.positive]]
        prevalence = np.delete(prevalence, list(formula.omitted))
        chance_levels = formula.compute_chance_level(prevalence)
        return formula.average_values(chance_levels, prevalence, 1 - prevalence)
    if isinstance(formula, MeanLoss):
        return sum(
            prior * formula.compute_value(replace(predictions, truth=np.full_like(truth, code)))
            for code, prior in enumerate(priors)
        )
    scorer, rng = create_scorer(metric, predictions), np.random.default_rng(0)
    permutations = (
        predictions.take(rng.permutation(len(truth))) for _ in range(_PERMUTATION_COUNT)
    )
    samples = (replace(predictions, labels=p.labels, scores=p.scores) for p in permutations)
    return np.mean([scorer(sample) for sample in samples])
