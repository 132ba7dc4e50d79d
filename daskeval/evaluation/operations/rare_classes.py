"""Classes with so few rows that they distort a refitted model's macro averages."""

from typing import Any

from daskeval.data.labels import format_values
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.metrics.aggregation import is_macro_average, omit_classes

MIN_CLASS_UNITS = 5


def omit_singleton_classes(scorer: Scorer) -> Scorer:
    """Omit classes of one row or group from macro averages: no split trains and tests on them.

    Call it before any node is built from `scorer`, which it modifies and returns.
    """
    context, codes = scorer.context, _find_singleton_classes(scorer)
    metrics = tuple(omit_classes(metric, codes) for metric in scorer.metrics)
    if metrics != scorer.metrics:
        scorer.set_metrics(metrics)
        labels = format_values(context.classes.labels[code] for code in codes)
        unit = "row" if context.train.statistics.group_count is None else "group"
        scorer.notes.append(
            f"Macro averages leave out class {labels}: it has one {unit}, so no split both trains "
            "and tests on it."
        )
    return scorer


def _find_singleton_classes(scorer: Scorer) -> tuple[int, ...]:
    unit_counts = scorer.context.train.statistics.class_unit_counts
    if sum(count > 1 for count in unit_counts) < 2:
        return ()
    return tuple(code for code, count in enumerate(unit_counts) if count == 1)


def describe_rare_classes(scorer: Scorer) -> dict[str, Any]:
    """Return the `Result.info` entry that the overfitting verdict reads, if a class is rare."""
    context, omitted_codes = scorer.context, _find_singleton_classes(scorer)
    unit_counts = {
        context.classes.labels[code]: count
        for code, count in enumerate(context.train.statistics.class_unit_counts)
        if count and code not in omitted_codes
    }
    rare_labels = [label for label, count in unit_counts.items() if count < MIN_CLASS_UNITS]
    if not rare_labels or context.classes.positive is not None:
        return {}
    metrics = [metric.name for metric in scorer.metrics if is_macro_average(metric)]
    fraction = len(rare_labels) / len(unit_counts)
    return {"rare_classes": {"classes": rare_labels, "share": fraction, "metrics": metrics}}
