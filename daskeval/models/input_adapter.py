"""Selects the features that a model receives, and their order and container type."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskeval.data.features import Features, take_columns, take_rows
from daskeval.models import inspection
from daskeval.models.perturbations import ColumnReplacement, apply_perturbation
from daskeval.models.refit.feature_indices import allows_feature_removal


@dataclass(frozen=True)
class InputAdapter:
    """`columns` are table indices, or None for all. `names` turns an array into a DataFrame."""

    columns: tuple[int, ...] | None = None
    names: tuple[Hashable, ...] | None = None
    as_array: bool = False
    as_polars: bool = False
    # Columns that the model requires but must not learn from, and one row of constants for them.
    masked_columns: tuple[int, ...] = ()
    mask_row: Features = None

    def adapt_table(self, X: Features) -> Features:
        if self.masked_columns:
            constants = take_rows(self.mask_row, np.zeros(X.shape[0], int))
            X = apply_perturbation(X, ColumnReplacement(self.masked_columns, constants))
        X = X if self.columns is None else take_columns(X, self.columns)
        return self._convert_table(X, self.names)

    def _convert_table(self, X: Features, names: Sequence[Hashable] | None) -> Features:
        if self.names is not None and isinstance(X, np.ndarray) and X.ndim == 2:
            return pd.DataFrame(X, columns=names, copy=False)
        if self.as_array and isinstance(X, pd.DataFrame):
            is_numeric = all(isinstance(d, np.dtype) and d.kind in "biuf" for d in X.dtypes)
            return X.to_numpy(None if X.dtypes.nunique() == 1 else float) if is_numeric else X
        return X

    def locate_columns(self, columns: Sequence[int]) -> tuple[list[int], tuple[int, ...]]:
        """The indices in `columns` that the model receives, and their indices in its input."""
        if self.columns is None:
            return list(range(len(columns))), tuple(columns)
        model_indices = {column: index for index, column in enumerate(self.columns)}
        used_indices = [index for index, column in enumerate(columns) if column in model_indices]
        return used_indices, tuple(model_indices[columns[index]] for index in used_indices)

    def adapt_values(self, values: Features, used_indices: list[int]) -> Features:
        """The `used` columns of replacement values, in the container type of `adapt_table`."""
        return self._convert_table(take_columns(values, used_indices), None)

    @property
    def convert_container(self) -> Any:
        return _to_polars if self.as_polars else None


def _to_polars(X: Features) -> Any:
    import polars

    return polars.from_pandas(X) if hasattr(X, "iloc") else X


def needs_original_container(model: Any) -> bool:
    """Whether user code would receive the table, and so needs the user's DataFrame library."""
    return any(
        inspection.is_instance_of(estimator, "sklearn", "FunctionTransformer")
        or (
            (hasattr(estimator, "fit") or estimator is model)
            and inspection.get_library(type(estimator)) not in inspection.KNOWN_LIBRARIES
        )
        for estimator in inspection.iter_estimators(model, include_frozen=True)
    )


def select_features(
    adapter: InputAdapter, model: Any, feature_indices: Sequence[int], sample: Features
) -> InputAdapter:
    """An adapter for these features. The others become constants if a parameter may index them."""
    columns, selected_columns = adapter.columns or range(sample.shape[1]), set(feature_indices)
    if not (needs_original_container(model) or adapter.names) and allows_feature_removal(model):
        return replace(
            adapter, columns=tuple(column for column in columns if column in selected_columns)
        )
    masked_columns = tuple(sorted(set(columns) - selected_columns))
    values = take_columns(sample, masked_columns)
    fill_values = values.bfill() if isinstance(values, pd.DataFrame) else values
    return replace(
        adapter, masked_columns=masked_columns, mask_row=take_rows(fill_values, np.zeros(1, int))
    )


def get_fitted_feature_names(
    model: Any, columns: Sequence[Hashable]
) -> tuple[Hashable, ...] | None:
    """The features that a model was fitted on, under their names in `columns`."""
    model = inspection.unwrap_incremental(inspection.unwrap_estimator(model), fitted=True)
    # Pipelines and searches do not forward CatBoost's feature_names_.
    while not hasattr(model, "feature_names_in_"):
        if inspection.is_pipeline(model):
            model = model.steps[0][1]
        elif inspection.is_search(model):
            model = getattr(model, "best_estimator_", None)
        else:
            break
    fitted_names = getattr(model, "feature_names_in_", None)
    fitted_names = getattr(model, "feature_names_", None) if fitted_names is None else fitted_names
    if fitted_names is None:
        return None
    names = list(map(str, fitted_names))
    is_generated = any(inspection.are_generated_names(names, prefix) for prefix in ("Column_", ""))
    if is_generated and not set(names) <= set(columns):
        return None
    # LightGBM replaces a space by _.
    columns_by_name = {str(c).replace(" ", "_"): c for c in columns} | {str(c): c for c in columns}
    return tuple(columns_by_name.get(name, name) for name in names)


def get_fitted_feature_count(model: Any) -> int | None:
    return getattr(inspection.unwrap_estimator(model), "n_features_in_", None) or None
