"""Fits a seeded clone of a model; the caller's model is never modified."""

import copy
import os
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone

from daskeval.data.features import Array, Features, stack_rows, take_rows
from daskeval.data.labels import Classes, count_codes, format_values, to_python_scalar
from daskeval.data.randomness import create_rng
from daskeval.data.targets import Targets, TargetStatistics
from daskeval.models import inspection
from daskeval.models.estimator_adapter import copy_table, index_labels
from daskeval.models.input_adapter import InputAdapter
from daskeval.models.metadata_routing import configure_metadata_routing
from daskeval.models.refit import clone_for_refit, label_codes, supports_clone

# Partitioned rows up to this size, at eight bytes per cell, are gathered on a worker for fitting.
MAX_GATHER_BYTES = 256 * 2**20

_MAX_SEED = 2**31 - 1
_CATBOOST_VERBOSITY = {"verbose", "silent", "logging_level", "verbose_eval"}

# liblinear and libsvm keep one random state for the whole process.
_GLOBAL_RNG_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # A forked child inherits the lock without its holder.
    os.register_at_fork(after_in_child=_GLOBAL_RNG_LOCK._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class FittedModel:
    """A fitted model. `codes` holds the index in `classes` of each of the model's `labels`."""

    model: Any
    input_adapter: InputAdapter
    labels: Array
    codes: Array
    classes: Classes
    seconds: float = 0.0
    # See ArgmaxAdapter.
    verified_estimator_types: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class FitSpec:
    """An unfitted model, with the settings that all of its fits share."""

    model: Any
    input_adapter: InputAdapter
    classes: Classes
    weight_keyword: str | None
    group_keyword: str | None
    uses_routing: bool
    # XGBoost accepts only the labels 0, 1, 2 and so on.
    uses_label_codes: bool
    uses_global_rng: bool
    # Whether code 1 is assigned to the first of two labels.
    reversed_codes: bool = False
    supports_clone: bool = True
    verified_estimator_types: set[str] = field(default_factory=set)

    def build_fit_params(self, weights: Array | None, groups: Array | None) -> dict[str, Array]:
        metadata = {self.weight_keyword: weights, self.group_keyword: groups}
        return {key: array.copy() for key, array in metadata.items() if key and array is not None}

    def create_model(self) -> Any:
        return clone(self.model) if self.supports_clone else copy.deepcopy(self.model)

    def create_coded_model(self, class_indices: Array) -> Any:
        """A model to fit on codes, where code i stands for the class `class_indices[i]`."""
        labels, model = self.classes.labels, self.create_model()
        codes: dict[Any, int | None] = dict.fromkeys(labels)
        codes |= {labels[index]: code for code, index in enumerate(class_indices)}
        if any(label != code for label, code in codes.items()):
            label_codes.translate_labels(model, codes, self.reversed_codes)
        return model

    def wrap_fitted_model(
        self, model: Any, labels: Array, codes: Array, seconds: float
    ) -> FittedModel:
        model_labels = getattr(model, "classes_", None)
        if model_labels is not None and not np.array_equal(model_labels, labels):
            codes = codes[get_label_indices(model_labels, labels.tolist())]
            labels = np.asarray(model_labels)
        adapter, verified_types = self.input_adapter, self.verified_estimator_types
        return FittedModel(model, adapter, labels, codes, self.classes, seconds, verified_types)


def get_label_indices(model_labels: Any, labels: list[Any]) -> Array:
    indices = index_labels(labels)
    if unknown_labels := [
        label for label in map(to_python_scalar, model_labels) if label not in indices
    ]:
        raise ValueError(
            f"The model has the classes {format_values(unknown_labels)}, which y lacks."
        )
    return np.array([indices[to_python_scalar(label)] for label in model_labels])


def create_fit_spec(
    model: Any, adapter: InputAdapter, classes: Classes, seed: int, statistics: TargetStatistics
) -> FitSpec:
    model = inspection.unwrap_estimator(model)
    model_clone, rng = clone_for_refit(model), create_rng(seed, "model")
    estimators = list(inspection.iter_estimators(model_clone))
    for estimator in estimators:
        _set_seed_and_threads(estimator, rng)
    has_groups = statistics.group_count is not None
    return FitSpec(
        model_clone,
        adapter,
        classes,
        *configure_metadata_routing(model_clone, statistics.has_weights, has_groups),
        uses_label_codes=label_codes.needs_label_codes(model_clone, classes),
        uses_global_rng=any(map(_uses_global_rng, estimators)),
        reversed_codes=label_codes.needs_reversed_codes(model, classes),
        supports_clone=supports_clone(model_clone),
    )


def _set_seed_and_threads(estimator: Any, rng: np.random.Generator) -> None:
    """Set a seed, and one thread where it would use all cores or depend on the thread count.

    Each estimator gets a different seed; otherwise an ensemble's members could be identical.
    """
    if (library := inspection.get_booster_library(estimator)) == "catboost":
        estimator.set_params(thread_count=1, allow_writing_files=False)
        if not _CATBOOST_VERBOSITY & estimator.get_params().keys():
            estimator.set_params(silent=True)
    elif hasattr(estimator, "get_params"):
        if estimator.get_params(deep=False).get("random_state", 0) is None:
            estimator.set_params(random_state=int(rng.integers(_MAX_SEED)))
        if library == "lightgbm" or (library == "xgboost" and estimator.n_jobs):
            estimator.set_params(n_jobs=1)
    elif hasattr(estimator, "split") and getattr(estimator, "random_state", 0) is None:
        estimator.random_state = int(rng.integers(_MAX_SEED))


def _uses_global_rng(value: Any) -> bool:
    return (
        (inspection.is_instance_of(value, "sklearn", "BaseSVC") and value.probability is True)
        or inspection.is_instance_of(value, "sklearn", "LinearSVC")
        or (isinstance(value, str) and value == "liblinear")
    )


def prepare_training_table(adapter: InputAdapter, X: Features, rows: Array | None) -> Features:
    """A copy of `rows` of X in the model's format, since a fit may modify its input."""
    X = adapter.adapt_table(take_rows(X, rows))
    if adapter.convert_container:
        return adapter.convert_container(X)
    return copy_table(X) if rows is None else X


def fit_clone(
    fit_spec: FitSpec,
    X: Features,
    rows: Array | None,
    targets: Targets,
    unlabelled: tuple[Features, Targets] | None = None,
) -> FittedModel:
    """Fit on `rows` of X and on the `unlabelled` rows. `targets` covers only `rows`."""
    classes = fit_spec.classes
    codes = np.flatnonzero(count_codes(targets.codes, len(classes)))
    if fit_spec.uses_label_codes:
        codes = codes[::-1] if fit_spec.reversed_codes else codes
        model, labels = fit_spec.create_coded_model(codes), np.zeros(len(classes), np.int64)
        labels[codes] = np.arange(len(codes))
    else:
        model, labels = fit_spec.create_model(), classes.to_array()
    y, labels = labels[targets.codes], labels[codes]
    fit_params = fit_spec.build_fit_params(targets.weights, targets.groups)
    if unlabelled is not None:
        extra_table, extra_targets = unlabelled
        X, rows = stack_rows([take_rows(X, rows), extra_table]), None
        y = np.append(
            y if y.dtype.kind in "if" else y.astype(object), np.full(extra_targets.row_count, -1)
        )
        extra_params = fit_spec.build_fit_params(extra_targets.weights, extra_targets.groups)
        fit_params = {name: np.append(fit_params[name], extra_params[name]) for name in fit_params}
    table = prepare_training_table(fit_spec.input_adapter, X, rows)
    lock = _GLOBAL_RNG_LOCK if fit_spec.uses_global_rng else nullcontext()
    with lock, sklearn.config_context(enable_metadata_routing=fit_spec.uses_routing):
        start_time = time.perf_counter()
        model.fit(table, y, **fit_params)
        return fit_spec.wrap_fitted_model(model, labels, codes, time.perf_counter() - start_time)
