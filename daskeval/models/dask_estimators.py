"""Estimators that accept Dask collections: dask-ml's, and XGBoost's and LightGBM's."""

import time
from typing import Any

import numpy as np

from daskeval.data.features import Array, take_columns
from daskeval.data.targets import Targets
from daskeval.models.fitting import FitSpec, FittedModel
from daskeval.models.inspection import get_final_estimator, is_instance_of, unwrap_estimator


def _is_dask_booster(model: Any) -> bool:
    is_xgboost = is_instance_of(model, "xgboost", "DaskScikitLearnBase")
    return is_xgboost or is_instance_of(model, "lightgbm", "_DaskLGBMModel")


def accepts_dask_collections(model: Any) -> bool:
    estimator = get_final_estimator(unwrap_estimator(model))
    is_dask_ml = type(estimator).__module__.startswith("dask_ml.")
    is_wrapper = is_instance_of(estimator, "dask_ml", "ParallelPostFit")
    return _is_dask_booster(estimator) or (is_dask_ml and not is_wrapper)


def requires_dask_arrays(model: Any) -> bool:
    return is_instance_of(model, "dask_ml", "_GLM")


def validate_class_count(model: Any, class_count: int) -> None:
    if class_count > 2 and requires_dask_arrays(estimator := get_final_estimator(model)):
        raise ValueError(
            f"dask-ml's {type(estimator).__name__} supports only two classes, but y has "
            f"{class_count}. Use scikit-learn's SGDClassifier, which is streamed over partitions."
        )


def to_local_estimator(model: Any) -> Any:
    """The in-memory equivalent of a Dask booster; any other model unchanged."""
    if not _is_dask_booster(model):
        return model
    if is_instance_of(model, "lightgbm", "_DaskLGBMModel"):
        return model.to_local()
    import xgboost

    is_forest = is_instance_of(model, "xgboost", "DaskXGBRFClassifier")
    local = (xgboost.XGBRFClassifier if is_forest else xgboost.XGBClassifier)(**model.get_params())
    if model.__sklearn_is_fitted__():
        local.load_model(model.get_booster().save_raw())
    return local


def get_training_vectors(fit_spec: FitSpec, targets: Targets) -> tuple[Array, Array | None]:
    # Dask's estimators require numeric labels, so they are fitted on class codes.
    codes = targets.codes.astype(np.int64)
    return 1 - codes if fit_spec.reversed_codes else codes, targets.weights


def fit_on_collections(X: Any, vectors: list[Any], fit_spec: FitSpec) -> FittedModel:
    codes = np.arange(len(fit_spec.classes))
    class_indices = codes[::-1] if fit_spec.reversed_codes else codes
    model, (y, weights) = fit_spec.create_coded_model(class_indices), vectors
    if (columns := fit_spec.input_adapter.columns) is not None:
        is_frame = hasattr(X, "columns")
        X = X[[X.columns[j] for j in columns]] if is_frame else take_columns(X, columns)
    if hasattr(X, "columns") and fit_spec.input_adapter.as_array:
        X = X.to_dask_array(lengths=y.chunks[0]).astype(float)
    start_time = time.perf_counter()
    model.fit(X, y, **fit_spec.build_fit_params(weights, None))
    model = to_local_estimator(model)
    return fit_spec.wrap_fitted_model(model, codes, class_indices, time.perf_counter() - start_time)
