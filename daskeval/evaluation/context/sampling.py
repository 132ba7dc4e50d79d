"""A context on a sample of the rows, for the checks that refit hundreds of times."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import materialize_subset
from daskeval.evaluation.context.options import require_count

DEFAULT_SAMPLE_ROWS = 20_000


def sample_context(
    check_name: str, context: EvaluationContext, arguments: Mapping[str, Any]
) -> EvaluationContext:
    """Limit each labelled table to ``arguments["sample_rows"]`` rows; None keeps all."""
    if arguments["sample_rows"] is None:
        return context
    size = require_count(arguments["sample_rows"], "sample_rows", minimum=2)

    def sample_dataset(data: Any) -> Any:
        if data is None or data.statistics.row_count <= size:
            return data
        rows = data.select_all_rows().sample_rows(size, context.settings.seed)
        return materialize_subset(context.session, rows)

    train, test = sample_dataset(context.train), sample_dataset(context.labelled_test)
    if train is context.train and test is context.labelled_test:
        return context
    note = (
        f"This check used a stratified sample of at most {size:,} rows of each table; "
        f"checks={{'{check_name}': {{'sample_rows': None}}}} uses them all."
    )
    return replace(context, train=train, test=test, notes=[*context.notes, note])
