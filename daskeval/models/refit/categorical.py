"""Restores the categorical features that LightGBM and CatBoost were given in fit."""

from typing import Any

from daskeval.models.inspection import are_generated_names, get_booster_library, iter_estimators
from daskeval.models.refit.members import iter_fitted_estimators

_CATBOOST_GETTERS = {
    "cat_features": "get_cat_feature_indices",
    "text_features": "get_text_feature_indices",
    "embedding_features": "get_embedding_feature_indices",
}


def get_categorical_error(model: Any) -> str | None:
    lightgbm_models, catboost_models = _list_boosters(model)
    for estimator in lightgbm_models:
        if not _is_exact_lgbm_classifier(estimator) and _overrides_dtypes(estimator):
            return (
                f"{type(estimator).__name__} was given categorical_feature in fit, which only a "
                "refit of LGBMClassifier repeats; give those features the category dtype instead"
            )
    flags = {item for m in lightgbm_models for item in _get_categorical_flags(m).items()}
    arguments = {tuple(_get_catboost_arguments(m).items()) for m in catboost_models}
    # The fitted members are not paired with the parameters that they were cloned from.
    if len(flags) > len(dict(flags)) or (len(arguments) > 1 and any(arguments)):
        return (
            "its boosters were given different categorical features in fit, which a refit cannot "
            "repeat; declare them by the category dtype or in each constructor"
        )
    return None


def restore_categorical(model: Any, model_clone: Any) -> None:
    """Modify the boosters in `cloned` to treat as categorical what those in `model` did."""
    lightgbm_models, catboost_models = _list_boosters(model)
    flags = dict(item for m in lightgbm_models for item in _get_categorical_flags(m).items())
    has_categories = any(flags.values()) or any(map(_count_categorical_dtypes, lightgbm_models))
    for member in iter_estimators(model_clone):
        if has_categories and _is_exact_lgbm_classifier(member):
            from daskeval.models.refit.lightgbm_classifier import CategoricalLGBMClassifier

            member.__class__, member.categorical_flags = CategoricalLGBMClassifier, flags
        elif catboost_models and get_booster_library(member) == "catboost":
            member.set_params(**_get_catboost_arguments(catboost_models[0]) | member.get_params())


def _list_boosters(model: Any) -> tuple[list[Any], list[Any]]:
    """The fitted LightGBM models and the fitted CatBoost models."""
    members = list(iter_fitted_estimators(model))
    lightgbm_models = [member for member in members if get_booster_library(member) == "lightgbm"]
    catboost_models = [member for member in members if get_booster_library(member) == "catboost"]
    return lightgbm_models, catboost_models


def _is_exact_lgbm_classifier(estimator: Any) -> bool:
    cls = type(estimator)
    return (cls.__module__, cls.__name__) == ("lightgbm.sklearn", "LGBMClassifier")


def _get_categorical_indices(estimator: Any) -> list[int]:
    """The indices from fit and from the category dtype, but not those from the constructor."""
    indices = estimator.booster_.params.get("categorical_column", [])
    return indices if isinstance(indices, list) else []


def _count_categorical_dtypes(estimator: Any) -> int:
    return len(estimator.booster_.pandas_categorical or ())


def _overrides_dtypes(estimator: Any) -> bool:
    return len(_get_categorical_indices(estimator)) > _count_categorical_dtypes(estimator)


def _get_categorical_flags(estimator: Any) -> dict[str | int, bool]:
    """Whether each feature is categorical; by name if it has one, since indices vary by fold."""
    indices, names = set(_get_categorical_indices(estimator)), estimator.feature_name_
    has_names = not are_generated_names(names)
    return {name if has_names else index: index in indices for index, name in enumerate(names)}


def _get_catboost_arguments(estimator: Any) -> dict[str, tuple[Any, ...]]:
    """The arguments of fit as constructor parameters, in tuples, since clone rejects lists."""
    names = estimator.feature_names_
    has_names = not are_generated_names(names, prefix="")
    return {
        parameter: tuple(names[index] if has_names else index for index in indices)
        for parameter, getter in _CATBOOST_GETTERS.items()
        if parameter not in estimator.get_params() and (indices := getattr(estimator, getter)())
    }
