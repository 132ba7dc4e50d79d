"""Keeps parameters that refer to a class correct when a model is fitted on integer codes."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskeval.data.labels import Classes
from daskeval.models import inspection
from daskeval.models.inspection import get_parameters, is_instance_of, iter_estimators

type LabelCodes = Mapping[Any, int | None]

# These encode y themselves, in sorted order, before their members receive it.
_LABEL_ENCODERS = (
    *("VotingClassifier", "StackingClassifier", "BaggingClassifier"),
    *("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"),
)
_LABEL_PARAMETERS = ("pos_label", "constant", "outlier_label", "labels", "class_names")
_WEIGHT_PARAMETERS = ("class_weight", "class_weights", "sampling_strategy")
_ORDERED_PARAMETERS = ("priors", "class_prior")
_SEARCH_PARAMETERS = ("param_grid", "param_distributions")
# These apply to the class with code 1.
_CLASS_ONE_PARAMETERS = ("scale_pos_weight", "monotone_constraints", "monotonic_cst")


def needs_label_codes(model: Any, classes: Classes) -> bool:
    """Whether `model` contains XGBoost, which takes only 0, 1, 2..., and rejects these labels."""
    estimators = list(iter_estimators(model))
    encoded_members = {
        id(member): member
        for estimator in estimators
        if is_instance_of(estimator, "sklearn", *_LABEL_ENCODERS)
        for member in iter_estimators(estimator)
    }
    boosters = [value for value in estimators if inspection.get_booster_library(value) == "xgboost"]
    if any(id(booster) not in encoded_members for booster in boosters):
        return True
    # Behind an encoder, a key of class_weight that is not a code cannot match any class.
    labels = set(classes.labels) - set(range(len(classes)))
    return bool(boosters) and any(
        isinstance(weights := getattr(member, "class_weight", None), dict) and labels & set(weights)
        for member in encoded_members.values()
    )


def needs_reversed_codes(model: Any, classes: Classes) -> bool:
    """Whether code 1 must go to the first label, because that is the positive class.

    Where the user's own fit accepts the labels, or has done so, its coding is kept.
    """
    is_coded = classes.labels in ((0, 1), ("0", "1"))
    return (
        classes.positive == 0
        and not is_coded
        and needs_label_codes(model, classes)
        and not (inspection.is_fitted(model) and hasattr(model, "classes_"))
    )


def describe_class_one(model: Any, classes: Classes) -> str | None:
    """A warning for parameters that the model applies to the negative class."""
    if classes.positive != 0 or needs_reversed_codes(model, classes):
        return None
    for estimator in iter_estimators(model):
        parameters = get_parameters(estimator)
        for name in _CLASS_ONE_PARAMETERS:
            if (value := parameters.get(name)) is not None and not np.array_equal(value, 1):
                return (
                    f"{type(estimator).__name__} applies {name} to {classes.labels[1]!r}, as in "
                    f"your own fit, and not to the positive class {classes.labels[0]!r}. Encode "
                    "the positive class as 1 to change that."
                )
    return None


def translate_labels(model: Any, codes: LabelCodes, is_reversed: bool) -> None:
    """Replace labels by their `codes` in the parameters of an unfitted clone.

    The code of a class that is absent from the training rows is None.
    """
    for estimator in list(iter_estimators(model)):
        parameters = get_parameters(estimator) if hasattr(estimator, "set_params") else {}
        translated_parameters = _translate_parameters(parameters, codes, is_reversed)
        if changed_parameters := {
            n: v for n, v in translated_parameters.items() if v is not parameters[n]
        }:
            estimator.set_params(**changed_parameters)


def _translate_parameters(parameters: Any, codes: LabelCodes, is_reversed: bool) -> dict[str, Any]:
    return {n: _translate_parameter(n, v, codes, is_reversed) for n, v in parameters.items()}


def _translate_parameter(name: str, value: Any, codes: LabelCodes, is_reversed: bool) -> Any:
    name = name.rpartition("__")[2]
    if value is None:
        return None
    if name in _WEIGHT_PARAMETERS and isinstance(value, dict):
        weights = {codes.get(label, label): weight for label, weight in value.items()}
        return {code: weight for code, weight in weights.items() if code is not None}
    if name in _LABEL_PARAMETERS:
        if isinstance(value, str) or not hasattr(value, "__len__"):
            return value if codes.get(value) is None else codes[value]
        return [code for label in value if (code := codes.get(label, label)) is not None]
    if name in _ORDERED_PARAMETERS and is_reversed:
        return value[::-1]
    if name == "scoring" and isinstance(value, dict):
        return {k: _translate_parameter(name, v, codes, is_reversed) for k, v in value.items()}
    if is_instance_of(value, "sklearn", "_BaseScorer"):
        scorer = copy.copy(value)
        scorer._kwargs = _translate_parameters(value._kwargs, codes, is_reversed)
        return scorer
    if name in _SEARCH_PARAMETERS and isinstance(value, list | tuple):
        return [_translate_parameter(name, grid, codes, is_reversed) for grid in value]
    if name in _SEARCH_PARAMETERS and isinstance(value, dict):
        return {
            key: [_translate_parameter(key, item, codes, is_reversed) for item in candidates]
            if isinstance(candidates, list | tuple)
            else candidates
            for key, candidates in value.items()
        }
    return value
