"""Verdicts on a test score: a model against chance level, and models against each other."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from daskeval.data.labels import format_values
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, SummaryRow, Verdict
from daskeval.metrics.uncertainty import compute_critical_value
from daskeval.result import Result

_CHANCE_LEVELS = {"roc_auc": 0.5, "gini": 0.0, "mcc": 0.0, "kappa": 0.0}
_BALANCED_ACCURACY = "balanced_accuracy"
_FAILURE_ADVICE = "so do not rely on it"
# A mean over folds differs slightly from the same metric on all rows.
_BASELINE_TOLERANCE = 0.01


class _ScoreDifference(NamedTuple):
    """Positive if the first score is better, whatever the direction of the metric."""

    estimate: float
    low: float
    high: float
    p_value: float = math.nan


def select_test_rows(result: Result) -> pd.DataFrame:
    """Return the summary without the validation rows, which serve only for model selection."""
    summary = result.summary
    return summary[summary["split"] == "test"] if "split" in summary else summary


def build_accuracy_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    summary = _add_balanced_accuracy(result, select_test_rows(result))
    for model, rows in rules.iter_model_rows(result, summary):
        if not rows:
            yield rules.create_undefined_verdict(rules.ACCURACY_QUESTION, model)
            continue
        defined_rows = summary[summary["model"] == model].dropna(subset="estimate")
        by_metric = {row["metric"]: row for row in defined_rows.to_dict("records")}
        status, reason = _compare_with_chance(result, limits, rows[0], by_metric)
        yield Verdict(rules.ACCURACY_QUESTION, model, status, reason)


def _add_balanced_accuracy(result: Result, summary: pd.DataFrame) -> pd.DataFrame:
    """For models without scores, since accuracy would hide their recall of a rare class."""
    if _BALANCED_ACCURACY in summary["metric"].tolist():
        return summary
    rates = ["recall", "specificity"] if len(result.info["classes"]) == 2 else ["recall"]
    new_rows = []
    for model, rows in summary[summary["metric"].isin(rates)].groupby("model", sort=False):
        if rows["estimate"].count() == len(rates):
            mean = rows["estimate"].mean()
            lower_margin, upper_margin = (
                math.hypot(*(rows[end] - rows["estimate"])) / len(rates) for end in ("low", "high")
            )
            bounds = {"estimate": mean, "low": mean - lower_margin, "high": mean + upper_margin}
            new_rows.append({"model": model, "metric": _BALANCED_ACCURACY, **bounds})
    return pd.concat([summary, pd.DataFrame(new_rows)]) if new_rows else summary


def _get_theoretical_chance(result: Result, metric: str) -> float | None:
    if metric == _BALANCED_ACCURACY:
        return 1 / len(result.info["classes"])
    return _CHANCE_LEVELS.get(metric)


def _get_chance_level(result: Result, metric: str) -> float:
    """Return the score of a model that ignores the features, or NaN if it is unknown."""
    if (chance_level := _get_theoretical_chance(result, metric)) is not None:
        return chance_level
    baseline = _get_baseline_estimate(result, metric)
    if metric != "accuracy" or (confusion := result.tables.get("confusion")) is None:
        return baseline
    # With a threshold, the baseline may not predict the most frequent class.
    counts = confusion.groupby("truth", sort=False)["count"].sum()
    majority_fraction = float(counts.max() / counts.sum())
    return baseline if baseline > majority_fraction - _BASELINE_TOLERANCE else majority_fraction


def _get_baseline_estimate(result: Result, metric: str) -> float:
    summary, baseline = select_test_rows(result), result.info.get("baseline")
    rows = summary[(summary["model"] == baseline) & (summary["metric"] == metric)]
    return float(rows["estimate"].iloc[0]) if len(rows) else math.nan


def _get_paired_difference(
    result: Result, metric: str, model: str, reference: str | None
) -> _ScoreDifference | None:
    table = result.tables.get("comparison")
    for row in () if table is None else table[table["metric"] == metric].to_dict("records"):
        if {row["model_a"], row["model_b"]} == {model, reference} and pd.notna(row["difference"]):
            sign = 1 if (row["model_a"] == model) == result.greater_is_better(metric) else -1
            # Adding 0.0 converts -0.0 to 0.0.
            low, high = sorted((sign * row["low"] + 0.0, sign * row["high"] + 0.0))
            return _ScoreDifference(sign * row["difference"] + 0.0, low, high, row["p_adjusted"])
    return None


def _compute_gain_over_chance(result: Result, row: SummaryRow) -> _ScoreDifference:
    metric, chance_level = row["metric"], _get_chance_level(result, row["metric"])
    paired_gain = _get_paired_difference(result, metric, row["model"], result.info.get("baseline"))
    is_empirical = _get_theoretical_chance(result, metric) is None
    is_baseline_score = is_empirical and chance_level == _get_baseline_estimate(result, metric)
    if paired_gain and pd.notna(paired_gain.low) and is_baseline_score:
        return paired_gain
    gain, *bounds = (
        rules.compute_improvement(result, metric, row[column], chance_level)
        for column in ("estimate", "low", "high")
    )
    return _ScoreDifference(gain, min(bounds), max(bounds))


def _format_with_chance(result: Result, row: SummaryRow) -> str:
    if math.isnan(chance_level := _get_chance_level(result, row["metric"])):
        return rules.format_score(row)
    return f"{rules.format_score(row)} against a chance level of {chance_level:.3f}"


def _compare_with_chance(
    result: Result, limits: Limits, row: SummaryRow, by_metric: Mapping[str, SummaryRow]
) -> tuple[str, str]:
    """Return the status and the reason."""
    gain, low, high, _ = _compute_gain_over_chance(result, row)
    is_empirical = _get_theoretical_chance(result, row["metric"]) is None
    score_text, caveat = f"Its {_format_with_chance(result, row)}", ""
    if row["metric"] != "accuracy" and (accuracy := by_metric.get("accuracy")):
        chance_accuracy = _get_chance_level(result, "accuracy")
        if (accuracy["estimate"] > chance_accuracy) == (gain > 0):
            score_text += f", and its {_format_with_chance(result, accuracy)}"
        elif gain > 0 and not math.isnan(chance_accuracy):
            caveat = (
                f", though its accuracy of {accuracy['estimate']:.3f} does not exceed the "
                f"{chance_accuracy:.3f} of always predicting the most frequent class"
            )
    if gain <= 0 or high < limits.min_lead or (low <= 0 and high < limits.max_interval_width):
        if is_empirical and _has_ranking_signal(result, row["model"], limits):
            return "warn", f"{score_text}, yet it ranks the rows well; add roc_auc to the metrics."
        margin = f" by min_lead={limits.min_lead:g}" if low > 0 else ""
        return "fail", f"{score_text}: it does not exceed chance level{margin}, {_FAILURE_ADVICE}."
    if is_empirical and not _has_ranking_signal(result, row["model"], limits):
        # Predicting the classes at other rates than the baseline improves F1, recall or a cost.
        informedness, margin_of_error = _compute_informedness(result, row["model"])
        if informedness <= margin_of_error:
            score_text = f"Its {rules.format_score(row)}, but its predictions are not "
            score_text += "significantly associated with the labels"
            if informedness + margin_of_error < 2 * limits.max_interval_width:
                return "fail", f"{score_text}: it does not exceed chance level, {_FAILURE_ADVICE}."
            return "warn", f"{score_text}; get more rows."
    if math.isnan(gain):
        return "warn", f"{score_text}, with no known chance level; add roc_auc to the metrics."
    if clause := rules.check_interval_width(row, limits):
        return "warn", f"{score_text}, {clause}."
    if not low > 0:
        return "warn", f"{score_text}, but the difference is not significant; get more rows."
    if gain < limits.min_lead:
        clause = f"the difference is under min_lead={limits.min_lead:g}"
        return "warn", f"{score_text}: {clause}, so add more informative features."
    if any(by_metric.get(rate, {}).get("estimate") == 0 for rate in ("recall", "specificity")):
        clause = "but recall of one class is 0 at its decision threshold; set threshold"
        return "warn", f"{score_text}, {clause}."
    if caveat:
        return "pass", f"{score_text}: by that metric it is above chance{caveat}."
    return "pass", f"{score_text}: it exceeds chance level."


def _compute_informedness(result: Result, model: str) -> tuple[float, float]:
    """Return balanced accuracy scaled to 0 at chance level and 1 at best, and its error margin."""
    confusion = result.tables.get("confusion")
    if confusion is None or (confusion := confusion[confusion["model"] == model]).empty:
        return math.nan, math.nan
    counts = confusion.pivot(index="truth", columns="predicted", values="count")
    counts = counts * (result.info["rows"] / counts.to_numpy().sum())
    class_sizes = counts.sum(axis=1).loc[lambda sizes: sizes > 0]
    correct_counts = pd.Series({label: counts.loc[label, label] for label in class_sizes.index})
    recalls, scale = correct_counts / class_sizes, max(1, len(class_sizes) - 1)
    standard_error = math.sqrt((recalls * (1 - recalls) / class_sizes).sum()) / scale
    critical_value = compute_critical_value(result.info["confidence_level"])
    return (recalls.sum() - 1) / scale, critical_value * standard_error


def _has_ranking_signal(result: Result, model: str, limits: Limits) -> bool:
    """Whether the ROC curve's band is well above the diagonal, which label metrics can miss."""
    if (roc := result.tables.get("roc")) is None:
        return False
    curve = roc[roc["model"] == model]
    return bool((curve["low"] - curve["fpr"] > 2 * limits.min_lead).any())


def build_comparison_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    """Name the best of several models, and those that do not differ significantly from it."""
    summary = select_test_rows(result).dropna(subset="estimate")
    summary = summary[summary["model"] != result.info.get("baseline")]
    model_count = summary["model"].nunique()
    common_rows = summary[summary.groupby("metric")["model"].transform("size") == model_count]
    ranking = [rows[0] for _, rows in rules.iter_model_rows(result, common_rows)]
    if len(ranking) < 2:
        return
    metric = ranking[0]["metric"]
    ranking.sort(key=lambda row: rules.compute_improvement(result, metric, 0, row["estimate"]))
    best_model, *other_models = (row["model"] for row in ranking)
    gains = {
        name: _get_paired_difference(result, metric, best_model, name) for name in other_models
    }
    tied_models = [
        name for name, gain in gains.items() if not (gain and gain.p_value <= limits.alpha)
    ]
    reference = (tied_models or other_models)[0]
    if (gain := gains[reference]) is None:
        return
    score_text = f"its {rules.describe_metric(ranking[0])} is better than that of {reference!r}"
    score_text += f" by {rules.format_interval(gain.estimate, gain.low, gain.high)}"
    reason = f"It is the best of the {model_count} models: {score_text}."
    if tied_models:
        reason = f"It does not differ significantly from {format_values(tied_models)}: {score_text}"
        reason += ", so choose by other criteria."
    yield Verdict(rules.ACCURACY_QUESTION, best_model, "pass", reason)
