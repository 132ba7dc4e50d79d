"""Every check that applies, in one run."""

import platform
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Unpack

from daskeval.checks.registry import resolve_check
from daskeval.data.inputs import is_column_name
from daskeval.engine.serialization.hashing import get_package_versions
from daskeval.evaluation.check import Check, open_session
from daskeval.evaluation.context.context import BASELINE, EvaluationContext, create_context
from daskeval.evaluation.context.model_specs import resolve_models
from daskeval.evaluation.context.options import Options, Settings, parse_settings
from daskeval.evaluation.reducers.reduction import ResultsByCheck, run_check_plans
from daskeval.evaluation.verdicts.rules import Limits
from daskeval.models.inspection import iter_estimators
from daskeval.redaction import redact_text
from daskeval.report.planning import count_operations, plan_checks, select_checks
from daskeval.report.report import Report
from daskeval.report.verdicts import build_verdict_table
from daskeval.result import Result

_PACKAGES = ("daskeval", "dask", "numpy", "pandas", "scipy", "sklearn")
_MODEL_PACKAGES = {"xgboost", "lightgbm", "catboost", "imblearn", "dask_ml"}
# These say where the work ran, may hold credentials, and change no number.
_UNRECORDED_OPTIONS = ("client", "progress", "checkpoint", "predictions_to", "batch_size")
_MAX_MODEL_REPR_LENGTH, _MAX_ARGUMENT_REPR_LENGTH = 2000, 200


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    test: Any = None,
    checks: Any = None,
    limits: Limits | Mapping[str, float] | None = None,
    dry_run: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Run every check that applies, with each fit done once, and say whether to trust the model.

    Parameters
    ----------
    model : classifier, or dict of name to classifier
        A fitted one is scored as it is, on `test`. An unfitted one is fitted on the training
        rows, less a hold-out of 20% when there are no labelled test rows.
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    test : (X_test, y_test), or X_test alone, optional
        Without labels it serves adversarial validation only.
    checks : list of checks, or dict of check to its arguments, optional
        Each is a name or a `daskeval.extend.Check`. By default all but feature_curve and
        learning_curve. bootstrap and y_randomization use a sample of 20,000 rows; their argument
        ``sample_rows`` sets another size, or None for all.
    limits : Limits or dict, optional
        Thresholds of the verdict rules.
    dry_run : bool, default False
        Count the fits and predictions, in ``.info["cost"]``, without running them.
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Report

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> de.evaluate(GaussianNB(), X, y, checks=["cross_validate", "leakage"]).passed
    True
    """
    started_at, start_time = datetime.now(UTC), time.perf_counter()
    settings, selected_checks = parse_settings(options, "evaluate"), select_checks(checks)
    verdict_limits, models = Limits.from_argument(limits), resolve_models(model)
    with open_session("evaluate", settings) as session:
        context = create_context(session, settings, models, X, y, test)
        baseline = BASELINE if BASELINE not in models else f"{BASELINE} (class shares)"
        context = replace(context, baseline=baseline, in_evaluate=True)
        plans, skip_reasons = plan_checks(context, selected_checks)
        cost = count_operations(plans)
        fits, predictions = (sum(row[kind] for row in cost) for kind in ("fits", "predictions"))
        cost_note = f"{len(cost)} checks take {fits:,} fits and {predictions:,} predictions."
        session.progress.log_message(cost_note)
        info = _describe_run(context, selected_checks, verdict_limits) | {
            "started": started_at.isoformat(timespec="seconds"),
            "cost": cost,
            "dry_run": dry_run,
        }
        fitted_models = [spec.name for spec in context.model_specs if spec.is_fitted]
        has_test = context.labelled_test is not None

        def create_report(outcomes: ResultsByCheck) -> Report:
            _raise_if_all_crashed(selected_checks, outcomes)
            results = {name: r for name, r in outcomes.items() if isinstance(r, Result)}
            verdicts = build_verdict_table(
                selected_checks,
                outcomes,
                verdict_limits,
                models,
                fitted_models,
                has_test,
                skip_reasons,
            )
            is_partial = any(result.partial for result in results.values())
            notes = [cost_note] * dry_run + list(dict.fromkeys(session.notes))
            seconds = time.perf_counter() - start_time
            return Report(results, verdicts, info | {"seconds": seconds}, notes, is_partial)

        return create_report({}) if dry_run else run_check_plans(session, plans, create_report)


def _raise_if_all_crashed(checks: Iterable[Check], outcomes: ResultsByCheck) -> None:
    """Raise the first error if every model check, or without any every check, crashed."""
    data_checks = {check.name for check in checks if check.subject == "data"}
    model_outcomes = [outcome for name, outcome in outcomes.items() if name not in data_checks]
    relevant_outcomes = model_outcomes or list(outcomes.values())
    errors = [outcome for outcome in relevant_outcomes if isinstance(outcome, BaseException)]
    if errors and len(errors) == len(relevant_outcomes):
        raise errors[0]


def _get_versions(model_packages: Iterable[str] = ()) -> dict[str, Any]:
    packages = [*_PACKAGES, *sorted(_MODEL_PACKAGES.intersection(model_packages))]
    return {"python": platform.python_version(), **get_package_versions(packages)}


def _describe_run(
    context: EvaluationContext, checks: Mapping[Check, Mapping[str, Any]], limits: Limits
) -> dict[str, Any]:
    """What is needed to repeat the run."""
    estimators = [part for spec in context.model_specs for part in iter_estimators(spec.model)]
    settings = {
        name: _describe_argument(value)
        for name, value in vars(context.settings).items()
        if name not in (*_UNRECORDED_OPTIONS, "random_state")
        and _describe_argument(value) != _describe_argument(getattr(Settings, name))
    }
    settings["checks"] = {
        check.name: {
            k: _describe_argument(v) for k, v in arguments.items() if k not in _UNRECORDED_OPTIONS
        }
        for check, arguments in checks.items()
    }
    return {
        "versions": _get_versions(type(part).__module__.partition(".")[0] for part in estimators),
        "random_state": context.settings.seed,
        "data": {
            name: {"rows": data.statistics.row_count, "columns": len(data.columns)}
            for name, data in (("train", context.train), ("test", context.test))
            if data
        },
        "models": {spec.name: _describe_model(spec.model) for spec in context.model_specs},
        "baseline": context.baseline,
        "settings": settings | {"limits": dict(vars(limits))},
    }


def _describe_model(model: Any) -> str:
    # The repr of an object that is no estimator may hold an address or data.
    text = repr(model) if hasattr(model, "get_params") else type(model).__name__
    return redact_text(" ".join(text.split()))[:_MAX_MODEL_REPR_LENGTH]


def _describe_argument(value: Any) -> Any:
    """A JSON value. A vector is named by its type, since a report holds no inputs."""
    if value is None or isinstance(value, bool | float | str) or is_column_name(value):
        return value.item() if hasattr(value, "item") else value
    if isinstance(value, Mapping):
        return {str(name): _describe_argument(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= 30:
        return [_describe_argument(item) for item in value]
    if hasattr(value, "get_n_splits") or hasattr(value, "get_params"):
        return redact_text(" ".join(repr(value).split()))[:_MAX_ARGUMENT_REPR_LENGTH]
    return getattr(value, "name", None) if hasattr(value, "needs") else f"<{type(value).__name__}>"


def build_report(result: Result, limits: Limits | Mapping[str, float] | None = None) -> Report:
    """A report, with verdicts, of one check's result."""
    results, models = {result.check: result}, result.models
    checks = [resolve_check(result)]
    verdicts = build_verdict_table(checks, results, Limits.from_argument(limits), models, models)
    info = {
        "versions": _get_versions(),
        "data": {"scored": {"rows": result.info.get("rows")}},
        "models": {str(name): "" for name in models},
    }
    return Report(results, verdicts, info, [], result.partial)
