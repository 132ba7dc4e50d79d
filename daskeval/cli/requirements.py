"""Parses the rules of --require, and validates them before the run."""

import math
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from daskeval.checks.registry import ALL_CHECKS
from daskeval.data.labels import Classes, format_values
from daskeval.evaluation.check import Check
from daskeval.evaluation.operations.scoring import DEFAULT_METRICS
from daskeval.metrics import resolve_metrics

_SHARED_FIELDS = ("estimate", "std", "low", "high", "n")
_PAIR_FIELDS = ("estimate", "difference", "low", "high", "p_value", "p_adjusted")
_BUILTIN_FIELDS = {*_SHARED_FIELDS, *_PAIR_FIELDS}
_BUILTIN_FIELDS.update(name for check in ALL_CHECKS.values() for name in check.extra_fields)
# These metrics are invariant to swapping the two classes.
_SYMMETRIC_METRIC = re.compile(
    r"(neg_)?(accuracy|balanced_accuracy|roc_auc.*|mcc|matthews_corrcoef|kappa|log_loss|brier.*"
    r"|gini|ks|.+_(macro|micro|weighted))"
)
_RULE = re.compile(r"(?P<subject>[^<>]+)(?P<operator>[<>]=?)\s*(?P<limit>[-+.\deE]+)")
_EXAMPLES = "'roc_auc>=0.8', 'roc_auc.low>=0.8', 'y_randomization.p_value<=0.05' or 'pass'"


@dataclass(frozen=True)
class Requirement:
    """``[MODEL: | A-B:][check.][metric][.field] operator limit``, or ``[MODEL:]pass``."""

    text: str
    # No model, one, or the two of a paired difference.
    models: tuple[str, ...] = ()
    check: Check | None = None
    metric: str | None = None
    field: str = "estimate"
    # None for `pass`.
    operator: str | None = None
    limit: float = math.nan

    @property
    def is_about_data(self) -> bool:
        return self.check is not None and self.check.subject == "data"


def parse_requirements(
    texts: Sequence[str], models: Sequence[str], checks: Mapping[str, Check] = ALL_CHECKS
) -> list[Requirement]:
    """`models` and `checks` have the names that a rule may use."""
    rules = []
    for text in texts:
        with _prefix_errors(text):
            rules.append(_parse_rule(text, models, checks))
    return rules


def _parse_rule(text: str, names: Sequence[str], checks: Mapping[str, Check]) -> Requirement:
    prefix, colon, condition = map(str.strip, text.rpartition(":"))
    models = _parse_models(prefix, names) if colon else ()
    if condition == "pass" and len(models) < 2:
        return Requirement(text, models)
    match, limit = _RULE.fullmatch(condition), math.nan
    with suppress(ValueError):
        limit = float(match["limit"]) if match else limit
    if match is None or not math.isfinite(limit):
        raise ValueError(
            f"it must compare with >=, <=, > or <, like {_EXAMPLES}. Put the rule in quotes, or "
            "the shell takes > for a redirection"
        )
    tokens = match["subject"].rstrip().split(".")
    check = checks[tokens.pop(0)] if tokens[0] in checks else None
    fields = _BUILTIN_FIELDS.union(check.extra_fields if check else ())
    fixed_metrics = check.fixed_metrics if check else ()
    has_field = tokens and tokens[-1] in fields and ".".join(tokens) not in fixed_metrics
    field = tokens.pop() if has_field else "estimate"
    metric = ".".join(tokens) or None  # A name such as recall@fpr=0.01 contains a dot.
    if "." in match["subject"] and "@" not in match["subject"] and metric not in fixed_metrics:
        for token in tokens:
            if close_matches := get_close_matches(token, [*checks, *fields], n=1, cutoff=0.8):
                raise ValueError(f"{token!r} is not valid here. Did you mean {close_matches[0]}?")
    rule = Requirement(text, models, check, metric, field, match["operator"], limit)
    _validate_rule(rule)
    return rule


def _parse_models(prefix: str, names: Sequence[str]) -> tuple[str, ...]:
    if prefix in names:
        return (prefix,)
    pairs = [(a, b) for a in names for b in names if a != b and prefix == f"{a}-{b}"]
    if len(pairs) != 1:
        choices = format_values(names)
        raise ValueError(f"{prefix!r} must be one of the models {choices}, or two of them as A-B")
    return pairs[0]


def _validate_rule(rule: Requirement) -> None:
    check, is_paired = rule.check, len(rule.models) == 2
    subject = check.name if check else "a score"
    fields = _PAIR_FIELDS if is_paired else _SHARED_FIELDS + (check.extra_fields if check else ())
    if rule.field not in fields:
        subject = "a difference" if is_paired else subject
        raise ValueError(f"{subject} has no {rule.field}, only {', '.join(fields)}")
    if rule.is_about_data and rule.models:
        raise ValueError(f"{subject} is about the data, so the rule takes no model")
    if check and check.fixed_metrics and (rule.metric or rule.is_about_data):
        if rule.metric not in check.fixed_metrics:
            raise ValueError(f"{subject} measures {' and '.join(check.fixed_metrics)}")
    elif rule.metric is not None:
        resolve_metrics(rule.metric, 2)
    elif check is None:
        raise ValueError(f"it names no metric and no check; write it like {_EXAMPLES}")


def validate_against_classes(
    rules: Sequence[Requirement], classes: Classes, metrics: Sequence[str], has_threshold: bool
) -> None:
    """Reject a rule whose metric depends on a positive class that was only inferred."""
    for rule in rules:
        if rule.operator is None or rule.is_about_data:
            continue
        names = [rule.metric] if rule.metric else [] if "roc_auc" in metrics else metrics
        with _prefix_errors(rule.text):
            for metric in _resolve_known_metrics(rule, names, len(classes)):
                is_thresholded = has_threshold and metric.needs == "labels"
                is_symmetric = _SYMMETRIC_METRIC.fullmatch(metric.name) and not is_thresholded
                if classes.is_positive_inferred and not is_symmetric:
                    raise ValueError(
                        f"{metric.name} depends on which of {format_values(classes.labels)} is "
                        "the positive class. Name it with --pos-label"
                    )


def _resolve_known_metrics(rule: Requirement, names: Sequence[str], class_count: int) -> list[Any]:
    """An external check may report a metric that is not in the registry."""
    with suppress(ValueError) if rule.check and rule.check.fixed_metrics else nullcontext():
        return [metric for name in names for metric in resolve_metrics(name, class_count)]
    return []


def validate_against_options(
    rules: Sequence[Requirement], args: Namespace, classes: Classes | None, checks: Sequence[str]
) -> list[str]:
    """Validate against `classes`; return a warning for each check or metric that is not run."""
    if classes is not None:
        validate_against_classes(rules, classes, args.metrics, args.threshold is not None)
    warnings = []
    for rule in rules:
        metrics = (rule.check and rule.check.fixed_metrics) or args.metrics or DEFAULT_METRICS
        if rule.check and checks and rule.check.name not in checks:
            warnings.append(f"--require {rule.text!r} cannot be met: {rule.check.name} is not run.")
        elif rule.metric is not None and rule.metric not in metrics:
            warnings.append(f"--require {rule.text!r} needs {rule.metric} among --metrics.")
    return warnings


@contextmanager
def _prefix_errors(text: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        suffix = "" if str(error).endswith((".", "?")) else "."
        raise ValueError(f"--require {text!r}: {error}{suffix}") from None
