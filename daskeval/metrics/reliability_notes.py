"""Notes on small samples, undefined metrics and missing confidence intervals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from daskeval.metrics import counts
from daskeval.metrics.counts import ClassRatio
from daskeval.metrics.metric import Metric
from daskeval.metrics.outcomes import Array
from daskeval.metrics.ranking import RankFormula
from daskeval.metrics.sample import Sample
from daskeval.metrics.uncertainty import Interval, IntervalOptions

MIN_UNITS_PER_CLASS = 20
_MAX_LISTED_CLASSES = 5
_MISSING_RESPONSE_REASONS = {
    "labels": "there are no predicted labels",
    "scores": "there are no scores, only predicted labels",
    "probabilities": "there are no predicted probabilities",
}


def build_reliability_notes(
    sample: Sample,
    metrics: Sequence[Metric],
    options: IntervalOptions,
    estimates: Array,
    intervals: Sequence[Interval],
) -> list[str]:
    predictions = sample.predictions
    unit_counts = {
        label: sample.count_units(predictions.truth == code)
        for code, label in enumerate(predictions.classes)
    }
    absent_classes = _format_classes([f"'{label}'" for label, n in unit_counts.items() if not n])
    names_by_cause, ranked_names = defaultdict(list), []
    for metric, value, interval in zip(metrics, estimates, intervals, strict=True):
        if np.isnan(value):
            names_by_cause[True, _explain_undefined(sample, metric, absent_classes)].append(
                metric.name
            )
            continue
        if interval.missing_reason:
            names_by_cause[False, interval.missing_reason].append(metric.name)
        if isinstance(metric.function, RankFormula):
            ranked_names.append(metric.name)
    notes = list(_describe_small_sample(sample, unit_counts))
    notes += [
        f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} undefined: {cause}."
        if is_undefined
        else f"No interval for {', '.join(names)}: {cause}."
        for (is_undefined, cause), names in names_by_cause.items()
    ]
    if options.method == "delong" and not (predictions.is_iid and predictions.positive is not None):
        notes.append(
            "DeLong's interval needs two classes and unweighted, independent rows, "
            "so the default intervals are given instead."
        )
    if absent_classes and ranked_names and predictions.positive is None:
        notes.append(
            f"No scored row is of class {absent_classes}, so the average in "
            f"{', '.join(ranked_names)} is over the other classes."
        )
    return [*notes, *_describe_zero_division(sample, metrics)]


def _format_classes(items: list[str]) -> str:
    excess = len(items) - _MAX_LISTED_CLASSES
    return ", ".join(items[:_MAX_LISTED_CLASSES]) + (f" and {excess} more" if excess > 0 else "")


def _describe_small_sample(sample: Sample, unit_counts: dict[object, int]) -> Iterator[str]:
    unit = "rows" if sample.groups is None else "groups"
    small_classes = [
        f"'{label}' has {n}" for label, n in unit_counts.items() if n < MIN_UNITS_PER_CLASS
    ]
    if small_classes:
        yield (
            f"Small sample: fewer than {MIN_UNITS_PER_CLASS} {unit} in a class "
            f"({_format_classes(small_classes)}). The estimates are imprecise, and the confidence "
            "intervals may undercover."
        )
    elif not sample.predictions.is_iid:
        effective_size = min(size.units for size in sample.class_sizes)
        if effective_size < MIN_UNITS_PER_CLASS - 1e-9:
            yield (
                f"Small sample: uneven weights or group sizes give one class an effective size of "
                f"{int(effective_size)} {unit}. The confidence intervals may undercover."
            )


def _explain_undefined(sample: Sample, metric: Metric, absent_classes: str) -> str:
    predictions = sample.predictions
    if not predictions.has_response(metric.needs):
        if metric.needs == "probabilities" and predictions.scores is not None:
            return "the scores are not probabilities, which lie in [0, 1] and sum to 1 in each row"
        return _MISSING_RESPONSE_REASONS[metric.needs]
    if metric.function == ClassRatio(counts.precision):
        return "no row is predicted positive"
    if metric.function == ClassRatio(counts.npv):
        return "no row is predicted negative"
    if absent_classes:
        return f"no row is of class {absent_classes}"
    return "the formula evaluates to NaN for these predictions"


def _describe_zero_division(sample: Sample, metrics: Sequence[Metric]) -> Iterator[str]:
    predictions = sample.predictions
    for metric in metrics if predictions.labels is not None else ():
        formula = metric.function
        if not isinstance(formula, ClassRatio) or formula.average == "micro":
            continue
        if formula.average is None and predictions.positive is not None:
            continue
        cells = sample.confusion_counts
        is_included = cells.tp + cells.fn + (0 if formula.average == "weighted" else cells.fp) > 0
        is_included[list(formula.omitted)] = False
        zeros = np.flatnonzero(is_included & (formula.ratio(cells)[1] == 0))
        if len(zeros):
            names = _format_classes([f"'{predictions.classes[code]}'" for code in zeros])
            yield f"{metric.name} is undefined for class {names}, which counts as 0 in the average."
