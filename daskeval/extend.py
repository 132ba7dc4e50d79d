"""The public names for writing a check; see docs/extending.md."""

from collections.abc import Callable
from operator import call
from types import NoneType
from typing import Any

from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import NotApplicableError
from daskeval.evaluation.operations.prediction import PermutationSpec
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.evaluation.operations.splitting import create_folds, split_holdout
from daskeval.evaluation.operations.test_setup import create_test_setup
from daskeval.evaluation.operations.training import create_learners
from daskeval.evaluation.reducers.result_tables import build_records, build_result, summarize_values
from daskeval.evaluation.verdicts.rules import (
    DATA_MODEL,
    Verdict,
    create_undefined_verdict,
    format_score,
    iter_model_rows,
)
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

__all__ = [
    "DATA_MODEL", "Check", "CheckPlan", "EvaluationContext", "NotApplicableError",
    "PermutationSpec", "Plot", "Presentation", "Replicate", "ReplicateResults", "Scorer",
    "SummaryLayout", "Verdict", "build_records", "build_result", "create_call_node", "create_folds",
    "create_learners", "create_test_setup", "create_undefined_verdict", "format_score",
    "iter_model_rows", "run_check", "split_holdout", "summarize_values",
]  # fmt: skip


def create_call_node(context: EvaluationContext, function: Callable[..., Any], *args: Any) -> Node:
    """A node for ``function(*args)``, where each node in `args` is replaced by its value.

    `function` and the other `args` are pickled and hashed like a model, so workers need not import
    them, and editing one invalidates its checkpoint entries. Do not modify them afterwards.
    """

    def convert_argument(value: Any) -> Any:
        if isinstance(value, Node) or type(value) in (NoneType, bool, int, float, str):
            return value
        if isinstance(value, list) and _contains_node(value):
            return list(map(convert_argument, value))
        # A key would include the value's repr, which NumPy and pandas abbreviate.
        # The node references the value, so its id is not reused.
        return context.get_shared_node(("argument", id(value)), lambda: value)

    function_node = context.get_shared_node(function, lambda: function)
    return CallNode(call, function_node, *map(convert_argument, args))


def _contains_node(value: Any) -> bool:
    return any(map(_contains_node, value)) if isinstance(value, list) else isinstance(value, Node)
