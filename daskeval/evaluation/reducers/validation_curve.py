"""Cross-validated scores at each size, for `learning_curve` and `feature_curve`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.context.options import require_count
from daskeval.evaluation.operations.scoring import MetricSet, ModelNode, Scorer
from daskeval.evaluation.operations.splitting import Folds
from daskeval.evaluation.operations.training import Learner
from daskeval.evaluation.reducers import fold_estimates, result_tables
from daskeval.evaluation.reducers.result_tables import ReplicateRecord

# The model, the task name and the size.
type PointKey = tuple[str, str, int]


def resolve_sizes(value: Any, argument: str, max_size: int, default: Sequence[float]) -> list[int]:
    if value is None:
        return sorted({round(size) for size in default})
    sizes = sorted({require_count(size, argument) for size in np.atleast_1d(value).tolist()})
    if not sizes or sizes[-1] > max_size:
        raise ValueError(
            f"{argument} must list counts from 1 to {max_size:,}, but it is {value!r}."
        )
    return sizes


def build_point_replicates(
    learner: Learner, task_name: str, size: int, folds: Folds, fits: Sequence[ModelNode]
) -> Iterator[Replicate]:
    """Yield a replicate for each fold at `size`, and one for the interval of their mean."""
    scorer, predictions, scores = learner.scorer, [], []
    for split, fit in enumerate(fits):
        test = folds.get_test_rows(learner.data, split)
        predictions.append(scorer.build_prediction_node(fit, test, task_name=task_name))
        args = (scorer.metric_set, test.targets, predictions[-1])
        scores.append(CallNode(MetricSet.compute_values, *args))
        yield Replicate(task_name, learner.name, (size, split), scores[-1])
    node = fold_estimates.build_fixed_interval_node(learner, folds, predictions, scores)
    yield Replicate(f"{task_name}-interval", learner.name, (size,), node, is_auxiliary=True)


def summarize_point(
    scorer: Scorer, folds: Folds, results: ReplicateResults, point: PointKey, keys: dict[str, Any]
) -> tuple[list[dict[str, Any]], list[ReplicateRecord]]:
    """Return summary rows and records, with the key columns `keys`."""
    model, task_name, size = point
    fold_scores = [results.get(*point, split) for split in range(len(folds))]
    fixed_intervals, rows = results.get(model, f"{task_name}-interval", size), []
    by_metric = result_tables.stack_replicates(fold_scores, len(scorer.metrics)).T
    for index, values in enumerate(by_metric):
        if keys.get("split") == "training":
            row = fold_estimates.summarize_splits(scorer.metrics[index], values, False, None)
        else:
            row = fold_estimates.estimate_over_folds(scorer, folds, index, values, fixed_intervals)
        rows.append({"model": model, **keys, **row})
    return rows, result_tables.build_records(model, fold_scores, *keys.values())
