"""Raw XGBoost and LightGBM boosters as classifiers."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskeval.models.inspection import are_generated_names, is_instance_of

_OBJECTIVES = {
    "XGBoost": ("binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax"),
    "LightGBM": ("binary", "multiclass", "multiclassova", "cross_entropy"),
}


class BoosterClassifier:
    """A fitted booster. Its classes are indices into the sorted labels."""

    positional_classes = True

    def __init__(self, booster: Any, class_count: int, feature_count: int, names: Sequence[str]):
        self.booster = booster
        self.classes_ = np.arange(max(class_count, 2))
        self.n_features_in_ = feature_count
        if names:
            self.feature_names_in_ = np.asarray(names, dtype=object)

    def _compute_probabilities(self, X: Any) -> NDArray[Any]:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> NDArray[Any]:
        scores = np.asarray(self._compute_probabilities(X))
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_features_in_} features)"


class XGBoostBooster(BoosterClassifier):
    def __init__(self, booster: Any):
        learner = json.loads(booster.save_config())["learner"]
        self.objective = learner["objective"]["name"]
        _validate_objective("XGBoost", self.objective)
        class_count = int(learner["learner_model_param"]["num_class"])
        super().__init__(booster, class_count, booster.num_features(), booster.feature_names)
        self.categories = get_xgboost_categories(booster)

    def _compute_probabilities(self, X: Any) -> NDArray[Any]:
        from scipy.special import expit, softmax

        if isinstance(X, pd.DataFrame):
            X = _recode_categories(X, self.categories)
        # Like XGBClassifier, ignore the trees that follow the best iteration.
        best_iteration = self.booster.attr("best_iteration")
        rounds = (0, 0 if best_iteration is None else int(best_iteration) + 1)
        predict_type = "margin" if self.objective == "multi:softmax" else "value"
        scores = self.booster.inplace_predict(X, iteration_range=rounds, predict_type=predict_type)
        if self.objective == "multi:softmax":
            return np.asarray(softmax(scores, axis=1))
        return np.asarray(expit(scores) if self.objective == "binary:logitraw" else scores)


class LightGBMBooster(BoosterClassifier):
    def __init__(self, booster: Any):
        dump = booster.dump_model(num_iteration=1)
        _validate_objective("LightGBM", dump.get("objective", "custom").split()[0])
        names = [] if are_generated_names(dump["feature_names"]) else dump["feature_names"]
        super().__init__(booster, dump["num_class"], len(dump["feature_names"]), names)
        parameters = booster.params
        declared_indices = parameters.get("categorical_column") or parameters.get(
            "categorical_feature"
        )
        declared_indices = declared_indices if isinstance(declared_indices, list | tuple) else ()
        self.categorical_indices = find_lightgbm_categorical_indices(booster, declared_indices)

    def _compute_probabilities(self, X: Any) -> NDArray[Any]:
        if isinstance(X, pd.DataFrame):
            X = _recode_categories(X, self.get_categories(X))
        return np.asarray(self.booster.predict(X))

    def get_categories(self, X: pd.DataFrame) -> dict[int, list[Any]]:
        levels = self.booster.pandas_categorical or []
        non_numeric = [i for i, dtype in enumerate(X.dtypes) if dtype.kind not in "biuf"]
        indices = non_numeric if len(non_numeric) == len(levels) else self.categorical_indices
        return dict(zip(indices, levels, strict=True)) if len(indices) == len(levels) else {}


def _validate_objective(library: str, objective: str) -> None:
    if objective not in _OBJECTIVES[library]:
        raise ValueError(
            f"model must be a probabilistic classifier, but this {library} booster has the "
            f"objective {objective!r}. Use one trained with {', '.join(_OBJECTIVES[library])}."
        )


def get_xgboost_categories(model: Any) -> dict[int, list[Any] | None]:
    """The levels of each categorical feature of a booster or estimator; None if not stored."""
    indices = [index for index, code in enumerate(model.feature_types or ()) if code == "c"]
    has_levels = indices and hasattr(model, "get_categories")
    if not has_levels or (stored_categories := model.get_categories(export_to_arrow=True)).empty():
        return dict.fromkeys(indices)
    levels = stored_categories.to_arrow()
    return {index: levels[index][1].to_pylist() for index in indices}


def find_lightgbm_categorical_indices(booster: Any, declared_indices: Sequence[int]) -> list[int]:
    """The features that were binned as categories. `declared` decides those without bins.

    Pandas categoricals override the constructor parameter, yet a model file stores that parameter.
    """
    text = booster.model_to_string(num_iteration=1).partition("\nfeature_infos=")[2]
    # Each item is "none", a numeric range such as "[0:1]", or category codes such as "-1:0:1".
    items = enumerate(text.partition("\n")[0].split())
    return [i for i, item in items if (i in declared_indices if item == "none" else item[0] != "[")]


def _recode_categories(X: pd.DataFrame, categories: dict[int, Any]) -> pd.DataFrame:
    """Recode to the levels seen in training; any other value becomes missing."""
    X = X.copy(deep=False)
    for index, levels in categories.items():
        column = X.iloc[:, index]
        if levels is not None:
            codes = pd.Index(levels).get_indexer(column)
            X.isetitem(index, pd.Categorical.from_codes(codes, categories=levels))
        elif column.dtype.kind not in "biuf" and column.dtype != "category":
            raise ValueError(
                f"The booster did not store the levels of the categorical feature {column.name!r}. "
                "Pass that feature with the categorical dtype or the codes that it had in training."
            )
    return X


def wrap_booster(model: Any) -> Any:
    """Wrap a raw XGBoost or LightGBM booster; return any other model unchanged."""
    if is_instance_of(model, "xgboost", "Booster"):
        return XGBoostBooster(model)
    return LightGBMBooster(model) if is_instance_of(model, "lightgbm", "Booster") else model
