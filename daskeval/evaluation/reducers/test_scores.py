"""Metrics, confidence intervals, curves and the model comparison on one test set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from daskeval.data.features import Array
from daskeval.data.targets import Targets
from daskeval.engine.graph.nodes import CallNode, Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.context.dataset import RowSubset
from daskeval.evaluation.operations.scoring import MetricSet, Scorer
from daskeval.evaluation.reducers import result_tables
from daskeval.evaluation.reducers.predictions import (
    PredictionWriter,
    build_prediction_table,
    pack_row_predictions,
)
from daskeval.evaluation.reducers.result_tables import ReplicateRecord
from daskeval.metrics import (
    IntervalOptions,
    LabeledPredictions,
    build_detail_tables,
    build_slice_table,
    compare_predictions,
    summarize_metrics,
)
from daskeval.models.predictions import Predictions
from daskeval.result import Result


def compute_score_tables(
    metric_set: MetricSet,
    options: IntervalOptions,
    targets: Targets,
    labeled_predictions: LabeledPredictions,
    summary_only: bool,
) -> dict[str, Any]:
    metrics = metric_set.metrics
    summary, notes = summarize_metrics(labeled_predictions, metrics, options)
    tables = {} if summary_only else build_detail_tables(labeled_predictions, options)
    if targets.slicings and not summary_only:
        parts = [
            build_slice_table(labeled_predictions, by.codes, by.names, metrics, options).assign(
                by=str(by.name)
            )
            for by in targets.slicings
        ]
        slices = pd.concat(parts, ignore_index=True)
        tables["slices"] = slices[["by", *slices.columns[:-1]]]
    return {"summary": summary, "notes": list(notes), "tables": tables}


def _score_split(
    metric_set: MetricSet,
    options: IntervalOptions,
    summary_only: bool,
    keeps_rows: bool,
    positions: Array | None,
    targets: Targets,
    predictions: Predictions,
    threshold: float | None,
) -> dict[str, Any]:
    labeled_rows = metric_set.label_predictions(targets, predictions)
    scores = compute_score_tables(metric_set, options, targets, labeled_rows, summary_only)
    rows = pack_row_predictions(positions, targets, predictions) if keeps_rows else None
    return scores | {"threshold": threshold, "row_predictions": rows}


def _compare_models(
    metric_set: MetricSet,
    options: IntervalOptions,
    targets: Targets,
    names: tuple[str, ...],
    predictions: list[Predictions | None],
) -> pd.DataFrame | None:
    labeled_predictions = {
        name: metric_set.label_predictions(targets, model_predictions)
        for name, model_predictions in zip(names, predictions, strict=True)
        if model_predictions is not None
    }
    return (
        compare_predictions(labeled_predictions, metric_set.metrics, options)
        if len(labeled_predictions) > 1
        else None
    )


def _sort_slices(slices: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
    """Sort each model's slices by the first metric, worst first."""
    metric = scorer.metrics[0]
    scores = slices["estimate"].where(slices["metric"] == metric.name) * metric.sign
    minima = scores.groupby([slices["model"], slices["by"], slices["value"]]).transform("min")
    keys = pd.DataFrame({"model": pd.factorize(slices["model"])[0], "score": minima})
    order = keys.sort_values(["model", "score"], kind="stable").index
    return slices.iloc[order].reset_index(drop=True)


def merge_score_tables(
    scorer: Scorer, tables: Mapping[str, Mapping[str, pd.DataFrame]]
) -> dict[str, pd.DataFrame]:
    """Concatenate the models' tables. The baseline's are omitted, since it is only compared."""
    by_model = {model: tables[model] for model in tables if model != scorer.context.baseline}
    merged_tables = result_tables.concat_model_tables(by_model)
    if "slices" in merged_tables:
        merged_tables["slices"] = _sort_slices(merged_tables["slices"], scorer)
    return merged_tables


@dataclass(frozen=True)
class SplitPredictions:
    """One model's predictions on `rows`. `split` is their name, if the check has several sets."""

    model: str
    rows: RowSubset
    predictions: Node
    threshold: Node | float | None = None
    split: str | None = None

    @property
    def keys(self) -> dict[str, str]:
        return {} if self.split is None else {"split": self.split}

    @property
    def is_test(self) -> bool:
        return self.split != "validation"


@dataclass(frozen=True)
class TestScoreReducer:
    """`select_model` returns, from the summary rows, the model to mark as selected, and notes."""

    scorer: Scorer
    task_name: str
    splits: Sequence[SplitPredictions]
    select_model: Callable[[list[dict[str, Any]]], tuple[str | None, list[str]]] | None = None

    def build_replicates(self) -> list[Replicate]:
        scorer, writer, replicates = self.scorer, PredictionWriter(self.scorer), []
        shared_args = (scorer.metric_set, scorer.context.settings.uncertainty)
        for split in self.splits:
            rows, is_baseline = split.rows, split.model == scorer.context.baseline
            summary_only = is_baseline or not split.is_test
            keeps_rows = not is_baseline and not rows.data.is_partitioned
            inputs = (rows.positions, rows.targets, split.predictions, split.threshold)
            node = CallNode(_score_split, *shared_args, summary_only, keeps_rows, *inputs)
            key = tuple(split.keys.values())
            replicates.append(Replicate(self.task_name, split.model, key, node, is_baseline))
            replicates += writer.build_replicates(split.model, split.keys, rows, split.predictions)
        tests = [split for split in self.splits if split.is_test]
        scorer.check_memory(tests[0].rows, len(tests))
        if len(tests) > 1:
            names = tuple(split.model for split in tests)
            args = (tests[0].rows.targets, names, [split.predictions for split in tests])
            node = CallNode(_compare_models, *shared_args, *args, accepts_failed_inputs=True)
            replicates.append(Replicate("compare", None, (), node, is_auxiliary=True))
        return replicates

    def reduce(self, results: ReplicateResults) -> Result:
        scorer, records, thresholds = self.scorer, [], {}
        summary: list[dict[str, Any]] = []
        notes: dict[str, list[str]] = {}
        tables: dict[str, dict[str, pd.DataFrame]] = {}
        row_predictions: dict[str, list[Any]] = {}
        for split in self.splits:
            model, keys, key = split.model, split.keys, tuple(split.keys.values())
            if (scores := results.get(model, self.task_name, *key)) is None:
                if (model, self.task_name, *key) in results.failed:
                    summary += [{"model": model, "metric": m, **keys} for m in scorer.metric_names]
                continue
            for row in scores["summary"].to_dict("records"):
                summary.append({"model": model, **row, **keys, "n": int(pd.notna(row["estimate"]))})
            records.append(ReplicateRecord(model, 0, key, scores["summary"]["estimate"].to_numpy()))
            if split.is_test and model != scorer.context.baseline:
                notes[model], tables[model] = scores["notes"], dict(scores["tables"])
                if scores["threshold"] is not None:
                    thresholds[model] = float(scores["threshold"])
            if scores["row_predictions"] is not None:
                row_predictions.setdefault(model, []).append((keys, scores["row_predictions"]))
        for model, chunks in row_predictions.items():
            classes, index = scorer.context.classes, self.splits[0].rows.data.index
            table = build_prediction_table(classes, index, chunks)
            tables.setdefault(model, {})["predictions"] = table
        merged_tables = merge_score_tables(scorer, tables)
        if (comparison := results.get(None, "compare")) is not None:
            merged_tables["comparison"] = comparison
        key_columns = list(self.splits[0].keys)
        selected_model, selection_notes = (
            self.select_model(summary) if self.select_model else (None, [])
        )
        return result_tables.build_result(
            scorer,
            [row | {"selected": row["model"] == selected_model} for row in summary],
            records,
            summary_columns=[*key_columns, "selected"] if self.select_model else key_columns,
            key_columns=key_columns,
            row_count=next(split.rows.row_count for split in self.splits if split.is_test),
            notes=selection_notes + result_tables.merge_model_notes(notes),
            tables=merged_tables,
            info={"threshold": thresholds} if thresholds else {},
        )
