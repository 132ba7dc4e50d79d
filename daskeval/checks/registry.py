"""The built-in checks. Each is the `CHECK` of the module or package that has its name."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NoReturn

from daskeval.evaluation.check import DECLARATION_KEY, Check
from daskeval.evaluation.verdicts.rules import Verdict
from daskeval.result import Result

# In report order.
_CHECK_NAMES = (
    "score",
    "score_predictions",
    "holdout",
    "cross_validate",
    "bootstrap",
    "learning_curve",
    "y_randomization",
    "leakage",
    "adversarial_validation",
    "perturbation_test",
    "permutation_importance",
    "feature_curve",
)

ALL_CHECKS: dict[str, Check] = {
    name: import_module(f"daskeval.checks.{name}").CHECK for name in _CHECK_NAMES
}
# Those that `evaluate` can run: it takes models, not saved predictions.
CHECKS = {name: check for name, check in ALL_CHECKS.items() if name != "score_predictions"}
PRESENTATIONS = {name: check.presentation for name, check in ALL_CHECKS.items()}


def resolve_check(result: Result) -> Check:
    """The check that produced `result`. An external one is restored without its code."""
    if DECLARATION_KEY not in result.info and result.check in ALL_CHECKS:
        return ALL_CHECKS[result.check]
    declaration = {"question": result.check, "subject": "refitted_model"}
    declaration |= result.info.get(DECLARATION_KEY, {})

    def refuse_plan(*_: Any) -> NoReturn:
        raise ValueError(f"The code of the external check {result.check!r} is not in the save.")

    def build_skipped_verdicts(*_: Any) -> Iterator[Verdict]:
        reason = "A saved result has no verdicts of an external check; save a report of evaluate."
        return (Verdict(check.question, model, "skipped", reason) for model in result.models)

    summary = result.summary
    check = Check(
        name=result.check,
        build_plan=refuse_plan,
        build_verdicts=build_skipped_verdicts,
        extra_fields=tuple(summary.loc[:, "n":].iloc[:, 1:].select_dtypes("number")),
        fixed_metrics=tuple(summary["metric"].unique()),
        **declaration,  # type: ignore[arg-type]
    )
    return check
