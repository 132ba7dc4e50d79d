"""Parsing and tuning of the decision threshold."""

import math
import re
from dataclasses import dataclass
from numbers import Real

import numpy as np

from daskeval.metrics import counts
from daskeval.metrics.counts import Counts
from daskeval.metrics.outcomes import Array, LabeledPredictions, iter_chunks
from daskeval.metrics.ranking import ROUNDING_FACTOR, Ranking

_CONSTRAINT_PATTERN = re.compile(r"(recall|precision)\s*>=\s*(\d*\.?\d+)")
_REMEDY = "Give a number, 'f1', 'youden', 'recall>=0.9' or 'precision>=0.8'."


@dataclass(frozen=True)
class ThresholdRule:
    """Maximise F1 or Youden's J, or reach a recall or precision of `at_least`."""

    goal: str
    at_least: float | None = None

    def __str__(self) -> str:
        return self.goal if self.at_least is None else f"{self.goal}>={self.at_least:g}"

    def compute_objective(self, cells: Counts) -> Array:
        """The objective at each threshold; -inf where the constraint is violated."""
        recall: Array = np.divide(*counts.recall(cells))
        if self.at_least is None:
            if self.goal == "youden":
                return np.asarray(recall + np.divide(*counts.specificity(cells)))
            return np.asarray(np.divide(*counts.f1(cells)))
        if self.goal == "recall":
            return np.where(recall * ROUNDING_FACTOR >= self.at_least, -recall, -np.inf)
        precision = np.divide(*counts.precision(cells))
        return np.where(precision * ROUNDING_FACTOR >= self.at_least, recall, -np.inf)


def parse_threshold(spec: object) -> float | ThresholdRule:
    """Parse `threshold=` as a fixed threshold or a tuning rule.

    Examples
    --------
    >>> parse_threshold("0.3"), parse_threshold("recall>=0.9")
    (0.3, ThresholdRule(goal='recall', at_least=0.9))
    """
    if isinstance(spec, ThresholdRule):
        return spec
    if isinstance(spec, bool) or not isinstance(spec, (str, Real)):
        raise TypeError(f"threshold must be a number or a rule, got {spec!r:.80}. {_REMEDY}")
    text = str(spec).strip().lower()
    if text in ("f1", "youden"):
        return ThresholdRule(text)
    if constraint := _CONSTRAINT_PATTERN.fullmatch(text):
        if not 0 < float(constraint[2]) <= 1:
            raise ValueError(
                f"threshold must ask for a {constraint[1]} above 0 and up to 1, got {spec!r}. "
                "Write 90% as 0.9."
            )
        return ThresholdRule(constraint[1], float(constraint[2]))
    try:
        threshold = float(spec)
    except ValueError:
        threshold = math.nan
    if not math.isfinite(threshold):
        raise ValueError(f"threshold must be a finite number or a rule, got {spec!r}. {_REMEDY}")
    return threshold


def select_threshold(predictions: LabeledPredictions, rule: float | ThresholdRule) -> float:
    """The threshold that maximizes the rule's objective; the highest one in case of a tie.

    A row is predicted positive if its score is at least the threshold.

    Examples
    --------
    >>> predictions = LabeledPredictions(np.r_[0, 1, 0, 1], (0, 1), 1, scores=np.r_[1.0, 2, 3, 4])
    >>> select_threshold(predictions, parse_threshold("recall>=0.9"))
    2.0
    """
    if not isinstance(rule, ThresholdRule):
        return rule
    if predictions.positive is None or predictions.scores is None:
        class_count = len(predictions.classes)
        actual = "no scores" if predictions.scores is None else f"{class_count} classes"
        raise ValueError(
            f"threshold='{rule}' needs two classes and a model that gives scores, got {actual}. "
            "Omit threshold."
        )
    ranking = Ranking(predictions)
    if not (ranking.is_defined and ranking.negatives.total):
        raise ValueError(
            f"threshold='{rule}' needs scored rows of both classes for tuning, got one "
            "class. Use more rows, or give the threshold as a number."
        )
    keys, best_objective, threshold = ranking.positives.keys, -np.inf, math.nan
    for rows, s in zip(iter_chunks(len(keys)), ranking.iter_steps(), strict=True):
        objective = rule.compute_objective(
            Counts(s.tp, s.fp, s.positives - s.tp, s.negatives - s.fp)
        )
        if objective.max() > best_objective:
            best_objective, threshold = objective.max(), 0.0 - float(keys[rows][objective.argmax()])
    if math.isnan(threshold):
        max_precision = max(np.max(s.tp / (s.tp + s.fp)) for s in ranking.iter_steps())
        raise ValueError(
            f"threshold='{rule}' cannot be met: the highest precision at any threshold is "
            f"{max_precision:.3g}. Lower the required precision, or use 'f1'."
        )
    return threshold
