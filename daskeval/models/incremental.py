"""Fits a model with partial_fit, in batches whose size does not depend on the partitions."""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from daskeval.data.features import Array, Features, stack_rows, take_rows
from daskeval.data.targets import Targets
from daskeval.models import inspection
from daskeval.models.estimator_adapter import copy_table
from daskeval.models.fitting import FitSpec, FittedModel

BATCH_ROWS = 10_000


def _flatten_steps(model: Any) -> list[Any]:
    """The estimators in order, with nested pipelines flattened."""
    if inspection.is_pipeline(model):
        return [nested_step for _, step in model.steps for nested_step in _flatten_steps(step)]
    return [] if model is None or isinstance(model, str) else [inspection.unwrap_incremental(model)]


def _remove_incremental(model: Any) -> Any:
    if inspection.is_pipeline(model):
        model.steps = [(name, _remove_incremental(step)) for name, step in model.steps]
    return inspection.unwrap_incremental(model)


def _is_stateless(step: Any) -> bool:
    """Whether it is a transformer that learns nothing from the training rows."""
    if inspection.is_instance_of(step, "sklearn", "ColumnTransformer", "FeatureUnion"):
        branches = getattr(step, "transformer_list", None) or step.transformers
        members = [*(branch[1] for branch in branches), getattr(step, "remainder", None)]
        return all(
            _is_stateless(nested_step)
            for member in members
            for nested_step in _flatten_steps(member)
        )
    is_stateless = hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit
    return (is_stateless or inspection.is_frozen(step)) and hasattr(step, "transform")


def _supports_partial_fit(step: Any) -> bool:
    # A FrozenEstimator forwards partial_fit to the estimator inside it.
    estimators = inspection.iter_estimators(step, include_frozen=True)
    return not any(map(inspection.is_frozen, estimators)) and hasattr(step, "partial_fit")


def requests_incremental_fit(model: Any) -> bool:
    return inspection.is_incremental(inspection.get_final_estimator(model))


def get_incremental_stages(model: Any) -> list[int] | None:
    """The indices of the steps that need a pass over the rows; None if one lacks partial_fit."""
    steps = _flatten_steps(inspection.unwrap_estimator(model))
    stages = [n for n, step in enumerate(steps) if not _is_stateless(step)]
    return stages if stages and all(_supports_partial_fit(steps[n]) for n in stages) else None


@dataclass(frozen=True)
class FitState:
    """A model whose step `stage` is being fitted, and the rows that do not yet fill a batch."""

    fit_spec: FitSpec
    model: Any
    stage: int
    pending_table: Features = None
    pending_rows: Array | None = None
    batch_count: int = 0
    seconds: float = 0.0


def start_fit(fit_spec: FitSpec, stage: int) -> FitState:
    return FitState(fit_spec, _remove_incremental(fit_spec.create_model()), stage)


def consume_rows(
    state: FitState, X: Features, positions: Array, counts: Array | None, targets: Targets
) -> FitState:
    """Fit on the rows at `positions`, each repeated `counts` times, or once if that is None."""
    if counts is not None:
        rows = np.repeat(np.arange(len(positions)), counts[positions])
        X, positions = take_rows(X, rows), positions[rows]
    if state.pending_rows is not None:
        X = stack_rows([state.pending_table, X])
        positions = np.append(state.pending_rows, positions)
    stop = len(positions) - len(positions) % BATCH_ROWS
    remainder = take_rows(X, np.arange(stop, len(positions)))
    state = _fit_batches(state, X, positions[:stop], targets)
    return replace(state, pending_table=remainder, pending_rows=positions[stop:].copy())


def finish_stage(state: FitState, targets: Targets, next_stage: int) -> FitState:
    assert state.pending_rows is not None
    state = _fit_batches(state, state.pending_table, state.pending_rows, targets)
    return FitState(state.fit_spec, state.model, next_stage, seconds=state.seconds)


def finish_fit(state: FitState, targets: Targets) -> FittedModel:
    state, classes = finish_stage(state, targets, -1), state.fit_spec.classes
    codes = np.arange(len(classes))
    return state.fit_spec.wrap_fitted_model(state.model, classes.to_array(), codes, state.seconds)


def _fit_batches(state: FitState, X: Features, positions: Array, targets: Targets) -> FitState:
    start_time, model = time.perf_counter(), copy.deepcopy(state.model)
    input_adapter, labels = state.fit_spec.input_adapter, state.fit_spec.classes.to_array()
    steps, batch_count = _flatten_steps(model), state.batch_count
    for start in range(0, len(positions), BATCH_ROWS):
        rows = positions[start : start + BATCH_ROWS]
        batch = copy_table(input_adapter.adapt_table(take_rows(X, slice(start, start + len(rows)))))
        batch = input_adapter.convert_container(batch) if input_adapter.convert_container else batch
        for step in steps[: state.stage]:
            needs_fit = not batch_count and _is_stateless(step) and not inspection.is_frozen(step)
            batch = step.fit_transform(batch) if needs_fit else step.transform(batch)
        fit_params = {}
        if state.stage == len(steps) - 1:
            fit_params["classes"] = labels
            if targets.weights is not None:
                fit_params["sample_weight"] = targets.weights[rows]
        steps[state.stage].partial_fit(batch, labels[targets.codes[rows]], **fit_params)
        batch_count += 1
    seconds = state.seconds + time.perf_counter() - start_time
    return replace(state, model=model, batch_count=batch_count, seconds=seconds)
