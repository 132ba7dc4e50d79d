"""Plans each check of an `evaluate` run, on shared data and shared fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daskeval.checks.registry import ALL_CHECKS, CHECKS
from daskeval.data.splits import InsufficientDataError
from daskeval.engine.graph.nodes import topological_sort
from daskeval.engine.graph.plan import Plan
from daskeval.evaluation.check import Check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.model_specs import ModelSpec
from daskeval.evaluation.context.options import NotApplicableError, reject_unknown_names
from daskeval.evaluation.operations.fitting import is_fit
from daskeval.evaluation.operations.prediction import is_prediction
from daskeval.evaluation.output.publishing import join_subdirectory
from daskeval.result import Result

# The options that one check may override; the others describe the data or the cluster.
_OVERRIDABLE_OPTIONS = (
    *("metrics", "threshold", "confidence_level", "interval", "interval_resamples"),
    *("random_state", "fit_mode", "max_train_rows", "predictions_to", "fast"),
)

# By check name and model, why it does not apply; the model is None for the whole check.
SkipReasons = dict[tuple[str, str | None], str]


def select_checks(checks: Any) -> dict[Check, dict[str, Any]]:
    """Each requested check with its arguments: built-in ones in report order, then the others."""
    if checks is None:
        return {check: {} for check in CHECKS.values() if check.runs_by_default}
    items = [checks] if isinstance(checks, str | Check) else list(checks)
    if not items:
        raise ValueError("checks must name at least one check, or be None for all that apply.")
    names = [item for item in items if not isinstance(item, Check)]
    reject_unknown_names(names, CHECKS, "There is no check", ValueError)
    external_checks = list(dict.fromkeys(item for item in items if isinstance(item, Check)))
    used_names = set(ALL_CHECKS)
    for check in external_checks:
        if check.name in used_names:
            other = "a built-in check" if check.name in ALL_CHECKS else "another one in checks"
            raise ValueError(
                f"checks must have distinct names, but a Check has the name {check.name!r}, as "
                f"does {other}. Give it another name."
            )
        used_names.add(check.name)
    selected_checks = {}
    keys: list[str | Check] = [*(name for name in CHECKS if name in names), *external_checks]
    for key in keys:
        check = key if isinstance(key, Check) else CHECKS[key]
        selected_checks[check] = dict(checks[key] or {}) if isinstance(checks, Mapping) else {}
        known_names = [*check.parameter_names, *check.evaluate_defaults, *_OVERRIDABLE_OPTIONS]
        prefix = f"In checks, {check.name} has no argument"
        reject_unknown_names(selected_checks[check], dict.fromkeys(known_names), prefix)
    return selected_checks


def plan_checks(
    context: EvaluationContext, checks: Mapping[Check, Mapping[str, Any]]
) -> tuple[list[Plan[Result]], SkipReasons]:
    if any(check.subject == "fitted_model" for check in checks):
        _require_test_set(context)
    plans = []
    skip_reasons: SkipReasons = {}
    for check, user_arguments in checks.items():
        arguments = {**check.evaluate_defaults, **user_arguments}
        options = {name: arguments[name] for name in _OVERRIDABLE_OPTIONS if name in arguments}
        if (directory := context.settings.predictions_to) is not None:
            options.setdefault("predictions_to", join_subdirectory(directory, check.name))
        subcontext = context.with_settings(**options)
        specs = _select_models(check, subcontext, skip_reasons)
        if not specs and check.subject != "data":
            continue
        subcontext = replace(subcontext, model_specs=specs)
        try:
            if check.limit_cost:
                subcontext = check.limit_cost(subcontext, arguments)
            plans.append(check.create_plan(subcontext, check.create_parameters(arguments)))
        except (NotApplicableError, InsufficientDataError) as error:
            skip_reasons[check.name, None] = str(error)
    return plans, skip_reasons


def _require_test_set(context: EvaluationContext) -> None:
    for spec in context.model_specs:
        if spec.is_fitted and context.labelled_test is None:
            raise ValueError(
                f"{spec.name!r} is already fitted, so it must be scored on rows that it has not "
                "seen, but there are no labelled test rows. Pass test=(X_test, y_test); or pass "
                "sklearn.base.clone(model); or, if it was not fitted on X, call score."
            )


def _select_models(
    check: Check, context: EvaluationContext, skip_reasons: SkipReasons
) -> list[ModelSpec]:
    """The models that `check` applies to. The others are added to `skip_reasons`."""
    specs, refits = [], check.subject == "refitted_model"
    for spec in context.model_specs if check.subject != "data" else ():
        try:
            if refits or not spec.is_fitted:
                has_test_set = not refits and context.labelled_test is not None
                has_weights = context.train.statistics.has_weights
                spec.require_refittable(weighted=has_weights, has_test_set=has_test_set)
            specs.append(spec)
        except NotApplicableError as error:
            skip_reasons[check.name, spec.name] = str(error)
    return specs


def count_operations(plans: Sequence[Plan]) -> list[dict[str, Any]]:
    """Count fits and predictions. A node that several plans share is counted for the first."""
    counted_keys: set[str] = set()
    costs = []
    for plan in plans:
        outputs = (replicate.node for replicate in plan.replicates)
        nodes = topological_sort(outputs, lambda node: node.key in counted_keys)
        nodes = [node for node in nodes if node.key not in counted_keys]
        counted_keys.update(node.key for node in nodes)
        fit_count, prediction_count = sum(map(is_fit, nodes)), sum(map(is_prediction, nodes))
        costs.append({"check": plan.check, "fits": fit_count, "predictions": prediction_count})
    return costs
