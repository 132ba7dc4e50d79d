"""`Verdict`, `Limits`, the questions, and the formatting that verdict rules share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from daskeval.evaluation.context.options import is_number, reject_unknown_names
from daskeval.result import Result

ACCURACY_QUESTION = "How accurate is it, and does it beat guessing?"
GENERALISATION_QUESTION = "Will that generalise?"
SIGNAL_QUESTION = "Did it learn something real?"
DRIFT_QUESTION = "Do training and test data look alike?"
ROBUSTNESS_QUESTION = "Does it survive noise?"
IMPORTANCE_QUESTION = "What does it rely on, and could it use fewer inputs?"
QUESTIONS = (
    ACCURACY_QUESTION,
    GENERALISATION_QUESTION,
    SIGNAL_QUESTION,
    DRIFT_QUESTION,
    ROBUSTNESS_QUESTION,
    IMPORTANCE_QUESTION,
)
DATA_MODEL = "data"
UNDEFINED_REASON = "No metric was defined, so nothing can be said; see the notes."

# Ranking metrics come first: with rare positives, accuracy stays near its chance level.
_RANKING_PRIORITY = ("roc_auc", "average_precision", "gini", "ks")
_METRIC_PRIORITY = (*_RANKING_PRIORITY, "balanced_accuracy", "mcc", "kappa", "accuracy")


@dataclass(frozen=True)
class Limits:
    """Thresholds of the verdict rules. Differences are in the units of the verdict's metric.

    Attributes
    ----------
    alpha : float, default 0.05
        The significance level.
    min_lead : float, default 0.05
        The minimum improvement over chance level, or over permuted labels.
    max_interval_width : float, default 0.2
        The maximum width of a confidence interval that can pass.
    max_gap : float, default 0.1
        The maximum by which the training score may exceed the held-out score, and by which the
        test score may differ from the cross-validated score.
    max_drift_auc : float, default 0.6
        The maximum adversarial AUC at which training and test rows count as equally distributed.
    max_noise_drop : float, default 0.05
        The maximum drop in the score at the lowest noise level.
    leak_auc : float, default 0.95
        A single feature that reaches this AUC is reported as possible leakage.
    max_shared_rows : float, default 0.01
        The maximum fraction of test rows that duplicate training rows, beyond the chance rate.

    Examples
    --------
    >>> import daskeval as de
    >>> de.Limits(max_gap=0.2).max_gap
    0.2
    """

    alpha: float = 0.05
    min_lead: float = 0.05
    max_interval_width: float = 0.2
    max_gap: float = 0.1
    max_drift_auc: float = 0.6
    max_noise_drop: float = 0.05
    leak_auc: float = 0.95
    max_shared_rows: float = 0.01

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (is_number(value) and value >= 0):
                raise ValueError(
                    f"The limit {name} must be a number, 0 or more, but it is {value!r}."
                )

    @classmethod
    def from_argument(cls, limits: Limits | Mapping[str, float] | None) -> Limits:
        if isinstance(limits, Limits):
            return limits
        if not isinstance(limits, Mapping | None):
            raise TypeError(
                f"limits must be a dict, such as {{'max_gap': 0.2}}, but it is {limits!r}."
            )
        reject_unknown_names(limits or {}, vars(cls()), "There is no limit", ValueError)
        return cls(**(limits or {}))


class Verdict(NamedTuple):
    question: str
    model: str
    status: str
    reason: str


SummaryRow = Mapping[str, Any]


def iter_model_rows(
    result: Result, summary: pd.DataFrame | None = None
) -> Iterator[tuple[str, list[SummaryRow]]]:
    """Yield each model but the baseline, with the rows of its highest-priority defined metric."""
    by_model: dict[str, list[SummaryRow]] = {}
    for row in (result.summary if summary is None else summary).to_dict("records"):
        by_model.setdefault(row["model"], []).append(row)
    by_model.pop(result.info.get("baseline", ""), None)
    for model, rows in by_model.items():
        defined_metrics = [row["metric"] for row in rows if pd.notna(row["estimate"])]
        candidates = (*_METRIC_PRIORITY, *defined_metrics)
        metric = next(filter(defined_metrics.__contains__, candidates), None)
        yield model, [row for row in rows if row["metric"] == metric]


def create_undefined_verdict(question: str, model: str) -> Verdict:
    return Verdict(question, model, "warn", UNDEFINED_REASON)


def format_metric_name(metric: str) -> str:
    return "AUC" if metric == "roc_auc" else metric


def describe_metric(row: SummaryRow) -> str:
    """Such as "AUC" or, for an estimate over folds, "mean AUC" or "pooled AUC"."""
    aggregation = row.get("aggregation")
    return f"{aggregation} " * isinstance(aggregation, str) + format_metric_name(row["metric"])


def format_interval(estimate: float, low: float, high: float) -> str:
    return f"{estimate:z.3f}" + (f" ({low:z.3f} to {high:z.3f})" if pd.notna(low) else "")


def format_score(row: SummaryRow) -> str:
    """Such as "AUC is 0.812 (0.790 to 0.833)"."""
    return f"{describe_metric(row)} is {format_interval(row['estimate'], row['low'], row['high'])}"


def compute_improvement(result: Result, metric: str, score: float, reference: float) -> float:
    return (score - reference) * (1 if result.greater_is_better(metric) else -1)


def check_interval_width(row: SummaryRow, limits: Limits) -> str | None:
    """Return a closing clause if the confidence interval is missing or too wide to pass."""
    if pd.isna(row["low"]):
        return "but it has no confidence interval; see the notes"
    if row["high"] - row["low"] > limits.max_interval_width:
        return "but the confidence interval is too wide; get more rows"
    return None
