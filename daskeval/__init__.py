"""Can this classifier be trusted? Validation and diagnostics as Dask tasks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from daskeval.checks.adversarial_validation import adversarial_validation
    from daskeval.checks.bootstrap import bootstrap
    from daskeval.checks.cross_validate import cross_validate
    from daskeval.checks.feature_curve import feature_curve
    from daskeval.checks.holdout import holdout
    from daskeval.checks.leakage import leakage
    from daskeval.checks.learning_curve import learning_curve
    from daskeval.checks.permutation_importance import permutation_importance
    from daskeval.checks.perturbation_test import perturbation_test
    from daskeval.checks.score import score
    from daskeval.checks.score_predictions import score_predictions
    from daskeval.checks.y_randomization import y_randomization
    from daskeval.engine.cluster.local import local_cluster
    from daskeval.engine.job import Job, submit
    from daskeval.errors import RunError
    from daskeval.evaluation.context.options import Options
    from daskeval.evaluation.verdicts.rules import Limits
    from daskeval.metrics import Metric
    from daskeval.report.evaluate import evaluate
    from daskeval.report.loading import load
    from daskeval.report.report import Report
    from daskeval.result import Result

__all__ = [
    "Job", "Limits", "Metric", "Options", "Report", "Result", "RunError",
    "adversarial_validation", "bootstrap", "cross_validate", "evaluate", "feature_curve", "holdout",
    "leakage", "learning_curve", "load", "local_cluster", "permutation_importance",
    "perturbation_test", "score", "score_predictions", "submit", "y_randomization",
]  # fmt: skip

# Names load on first use, so that the command line can answer --help at once. A check is in the
# module of its own name.
_MODULES = {
    "Job": "engine.job",
    "Limits": "evaluation.verdicts.rules",
    "Metric": "metrics",
    "Options": "evaluation.context.options",
    "Report": "report.report",
    "Result": "result",
    "RunError": "errors",
    "evaluate": "report.evaluate",
    "load": "report.loading",
    "local_cluster": "engine.cluster.local",
    "submit": "engine.job",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'daskeval' has no attribute {name!r}")
    module = import_module(f"daskeval.{_MODULES.get(name, f'checks.{name}')}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
