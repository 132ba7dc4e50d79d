"""An LGBMClassifier that repeats fit(categorical_feature=...) inside any meta-estimator.

LightGBM overrides the constructor parameter of that name when X has a column of category dtype.
"""

from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier


class CategoricalLGBMClassifier(LGBMClassifier):
    # By feature name, or by index if the original model was fitted on an array.
    categorical_flags: dict[str | int, bool]

    def __sklearn_clone__(self) -> Any:
        model_clone = super().__sklearn_clone__()
        model_clone.categorical_flags = self.categorical_flags
        return model_clone

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Any:  # type: ignore[override]
        indices = [index for index in range(X.shape[1]) if self._is_categorical(X, index)]
        return super().fit(X, y, sample_weight, categorical_feature=indices, **fit_params)

    def _is_categorical(self, X: Any, index: int) -> bool:
        flags = self.categorical_flags
        # LightGBM stores feature names with _ for a space.
        if hasattr(X, "columns") and (name := str(X.columns[index]).replace(" ", "_")) in flags:
            return flags[name]
        if index in flags:
            return flags[index]
        # LightGBM's own rule, for a feature that only this fold's preprocessing produces.
        dtype = X.dtypes.iloc[index] if isinstance(X, pd.DataFrame) else None
        return isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered
