"""`ModelSpec`: a model's name, its features, its labels and its response methods."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskeval.data.inputs import get_column_indices
from daskeval.data.labels import Classes, format_values, to_python_scalar
from daskeval.evaluation.context.options import NotApplicableError
from daskeval.models import dask_estimators, inspection
from daskeval.models.boosters import wrap_booster
from daskeval.models.fitting import FittedModel, get_label_indices
from daskeval.models.input_adapter import (
    InputAdapter,
    get_fitted_feature_count,
    get_fitted_feature_names,
    needs_original_container,
)
from daskeval.models.refit import get_refit_error

_RESPONSE_METHODS = {
    "probabilities": ["predict_proba"],
    "scores": ["predict_proba", "decision_function"],
}


@dataclass(frozen=True)
class ModelSpec:
    """One of the user's models. `is_fitted` is None if the state cannot be determined."""

    name: str
    model: Any
    is_fitted: bool | None
    input_adapter: InputAdapter
    # Cached, since every check needs the result, and computing it may dump a large booster.
    _refit_errors: dict[tuple[bool, bool], str | None] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def require_refittable(self, *, weighted: bool, has_test_set: bool) -> None:
        """Raise NotApplicableError if a refit would not reproduce the model."""
        if (key := (weighted, has_test_set)) not in self._refit_errors:
            self._refit_errors[key] = get_refit_error(
                self.model, weighted=weighted, has_test_set=has_test_set
            )
        if reason := self._refit_errors[key]:
            raise NotApplicableError(
                f"This check refits clones, which {self.name!r} does not allow: {reason}."
            )

    @property
    def fitted_labels(self) -> list[Any] | None:
        estimator = inspection.unwrap_estimator(self.model)
        labels = getattr(estimator, "classes_", None) if self.is_fitted else None
        return None if labels is None else list(map(to_python_scalar, np.asarray(labels)))

    def supports_response(self, response: str) -> bool:
        model = inspection.unwrap_incremental(inspection.unwrap_estimator(self.model))
        return response == "labels" or any(
            inspection.has_method(model, method) for method in _RESPONSE_METHODS[response]
        )

    def wrap_fitted_model(self, classes: Classes) -> FittedModel:
        if self.is_fitted is False:
            raise ValueError(
                f"model must be fitted for this check, but {self.name!r} is not. Call its fit "
                "first, or use holdout, cross_validate or evaluate, which fit a clone."
            )
        model, labels = dask_estimators.to_local_estimator(self.model), self.fitted_labels
        codes = np.arange(len(classes))
        if labels is not None and not self._has_unnamed_classes(classes.labels):
            codes = get_label_indices(labels, list(classes.labels))
        label_array = classes.to_array() if labels is None else np.asarray(labels)
        return FittedModel(model, self.input_adapter, label_array, codes, classes)

    def _has_unnamed_classes(self, labels: Sequence[Any]) -> bool:
        if (fitted_labels := self.fitted_labels) is None:
            return True
        is_positional = getattr(self.model, "positional_classes", False)
        return is_positional and len(fitted_labels) == len(labels)

    def describe_class_order(self, classes: Classes) -> list[str]:
        """Return a note on the class order assumed for a fitted model without class labels."""
        is_assumed = self.is_fitted and self._has_unnamed_classes(classes.labels)
        are_codes = classes.labels == tuple(range(len(classes)))
        if not (is_assumed and self.supports_response("scores")) or are_codes:
            return []
        return [
            f"{self.name} does not name its classes, so its scores were read in sorted order: "
            f"{format_values(classes.labels)}."
        ]

    def merge_labels(self, labels: Sequence[Any]) -> list[Any]:
        """Return the data's `labels`, followed by those of the fitted model if they differ."""
        model_labels = self.fitted_labels or []
        if self._has_unnamed_classes(labels) or set(map(str, labels)) == set(
            map(str, model_labels)
        ):
            return list(labels)
        if not (set(model_labels) <= set(labels) or set(labels) <= set(model_labels)):
            raise ValueError(
                f"y must have the labels that {self.name!r} was fitted on, "
                f"{format_values(model_labels)},"
                f" but it has {format_values(labels)}. Encode y as it was for the fit."
            )
        return [*labels, *model_labels]


def resolve_models(model: Any) -> dict[str, Any]:
    by_name = model if isinstance(model, Mapping) else {inspection.get_default_name(model): model}
    models = {str(name): wrap_booster(estimator) for name, estimator in by_name.items()}
    if not models or len(models) < len(by_name):
        names = format_values(by_name) or "none"
        raise ValueError(f"model must hold models with distinct names, but has {names}.")
    for name, estimator in models.items():
        inspection.validate_classifier(estimator, name)
    return models


def resolve_features(
    models: Mapping[str, Any],
    X: Any,
    columns: Sequence[Hashable],
    excluded_columns: Mapping[Hashable, str],
    table_name: str,
    is_polars: bool,
) -> tuple[tuple[Hashable, ...], list[ModelSpec], list[str]]:
    """Return the columns that any model receives, each model's `ModelSpec`, and notes.

    `excluded` maps each column that is not a feature to the argument that excludes it.
    """
    candidates = tuple(column for column in columns if column not in excluded_columns)
    has_names = hasattr(X, "columns")
    is_fitted = {name: inspection.is_fitted(model) for name, model in models.items()}
    fitted_names = {
        name: get_fitted_feature_names(model, columns) if is_fitted[name] else None
        for name, model in models.items()
    }
    by_model = {name: (has_names and fitted_names[name]) or candidates for name in models}
    for name, inputs in by_model.items():
        if inputs is not candidates:
            get_column_indices(inputs, columns, f"The model {name!r}", table_name)
        if conflicts := [
            column for column in inputs if excluded_columns.get(column) in ("y", "drop")
        ]:
            raise ValueError(
                f"{name!r} was fitted on the column {conflicts[0]!r}, but "
                f"{excluded_columns[conflicts[0]]} "
                "names it, so it is not a feature. Fit the model without it."
            )
        is_checked = is_fitted[name] and len(X.shape) == 2
        feature_count = get_fitted_feature_count(models[name]) if is_checked else None
        if feature_count not in (None, len(inputs)):
            raise ValueError(
                f"{name!r} was fitted on {feature_count} columns, but {table_name} has "
                f"{len(inputs)} features. Pass the same columns, or name the others in drop."
            )
    used_columns = {column for inputs in by_model.values() for column in inputs}
    features = tuple(filter(used_columns.__contains__, columns)) if models else candidates
    if len(set(by_model.values())) == 1:
        (features,) = set(by_model.values())
    if not features:
        raise ValueError(f"{table_name} must have a column that is a feature, but none is left.")
    specs = []
    for name, model in models.items():
        inputs, estimator = by_model[name], inspection.unwrap_estimator(model)
        is_array_fit = (
            is_fitted[name] and get_fitted_feature_count(model) and not fitted_names[name]
        )
        adapter = InputAdapter(
            columns=None if inputs == features else get_column_indices(inputs, features, name),
            names=None if has_names else fitted_names[name],
            as_array=bool(is_array_fit) or dask_estimators.requires_dask_arrays(estimator),
            as_polars=is_polars and needs_original_container(model),
        )
        specs.append(ModelSpec(name, model, is_fitted[name], adapter))
    ignored_columns = [column for column in candidates if column not in features]
    note = f"Columns that no model was fitted on were ignored: {format_values(ignored_columns)}."
    return features, specs, [note] if ignored_columns else []
