"""Finds arguments of fit, and earlier calls of it, that a model depends on and a refit lacks."""

import json
import re
from typing import Any

import numpy as np

from daskeval.models.inspection import get_booster_library, is_instance_of, iter_estimators
from daskeval.models.refit.members import iter_fitted_estimators

# Metadata that a refit supplies, or restores from the fitted model.
_SUPPLIED_METADATA = {"groups", "sample_weight", "categorical_feature", "cat_features"}
_LIGHTGBM_STOPPING = (
    *("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
)
_CATBOOST_STOPPING = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
_ITERATIVE_CLASSES = ("BaseSGD", "BaseMultilayerPerceptron", "LogisticRegression")
_EARLY_STOPPING = (
    "stops early, which needs an eval_set that a refit does not have; "
    "set the number of trees that it reached, and no early stopping"
)
_SAMPLE_WEIGHT = (
    "was fitted with sample_weight, but this run has none; pass sample_weight, or "
    "sklearn.base.clone(model) to evaluate unweighted fits"
)
# Gradient and Hessian sums are stored with single precision.
_TOLERANCE = 1e-3


def get_fit_argument_error(model: Any, weighted: bool) -> str | None:
    for estimator in iter_estimators(model):
        name = type(estimator).__name__
        if _has_early_stopping(estimator):
            return f"{name} {_EARLY_STOPPING}"
        if missing_metadata := sorted(_list_requested_metadata(estimator) - _SUPPLIED_METADATA):
            return (
                f"{name} requests {', '.join(missing_metadata)} in fit, which a refit does not have"
            )
    for member in iter_fitted_estimators(model):
        if reason := _inspect_fitted(member):
            return f"{type(member).__name__} {reason}"
    for member in () if weighted else iter_fitted_estimators(model, enter_ensembles=False):
        if _was_weighted(member):
            return f"{type(member).__name__} {_SAMPLE_WEIGHT}"
    return None


def _describe_missing(argument: str) -> str:
    return (
        f"was fitted with {argument}, which a refit does not have; "
        "pass sklearn.base.clone(model) to evaluate fits without that"
    )


def _has_early_stopping(estimator: Any) -> bool:
    if (library := get_booster_library(estimator)) == "xgboost":
        callbacks = estimator.callbacks or ()
        has_callback = any(is_instance_of(c, "xgboost", "EarlyStopping") for c in callbacks)
        return bool(estimator.early_stopping_rounds or has_callback)
    if library == "lightgbm":
        parameters = estimator.get_params()
        return any((parameters.get(name) or 0) > 0 for name in _LIGHTGBM_STOPPING)
    return library == "catboost" and any(map(estimator.get_params().get, _CATBOOST_STOPPING))


def _list_requested_metadata(estimator: Any) -> set[str]:
    """The names that set_fit_request turned on or gave an alias."""
    request = getattr(estimator, "__dict__", {}).get("_metadata_request")
    requests = getattr(getattr(request, "fit", None), "requests", {})
    return {
        name
        for name, alias in requests.items()
        if alias is True or (isinstance(alias, str) and alias.isidentifier())
    }


def _inspect_fitted(estimator: Any) -> str | None:
    match get_booster_library(estimator):
        case "xgboost":
            return _inspect_xgboost(estimator)
        case "lightgbm":
            return _inspect_lightgbm(estimator)
        case "catboost":
            return _inspect_catboost(estimator)
    # A subclass may call partial_fit from its own fit.
    is_library_fit = getattr(type(estimator), "fit", type).__module__.startswith("sklearn.")
    return _inspect_scikit_learn(estimator) if is_library_fit else None


def _inspect_scikit_learn(estimator: Any) -> str | None:
    if is_instance_of(estimator, "sklearn", "BaseGradientBoosting"):
        has_stopped = estimator.n_estimators_ < estimator.n_estimators
        has_monitor = has_stopped and estimator.n_iter_no_change is None
        return _describe_missing("a monitor that stopped it early") if has_monitor else None
    if not is_instance_of(estimator, "sklearn", *_ITERATIVE_CLASSES):
        return None
    iteration_count = int(np.max(getattr(estimator, "n_iter_", 0)))
    if hasattr(estimator, "partial_fit") and iteration_count == 1 < estimator.max_iter:
        return (
            "was trained by partial_fit, in batches and epochs that it does not record; pass "
            "sklearn.base.clone(model), with fit_mode='stream' for one epoch of partial_fit"
        )
    # n_iter_ counts the last call alone, whereas loss_curve_ spans all calls.
    if (loss_curve := getattr(estimator, "loss_curve_", None)) is not None:
        is_continued = len(loss_curve) > iteration_count
    else:
        has_warm_start = getattr(estimator, "warm_start", False)
        is_continued = has_warm_start and iteration_count >= estimator.max_iter
    if is_continued:
        return (
            f"may hold the result of several calls of max_iter={estimator.max_iter} iterations, "
            "through warm_start or partial_fit, and a refit makes one call; pass an unfitted "
            "classifier with the total as max_iter"
        )
    return None


def _inspect_xgboost(estimator: Any) -> str | None:
    booster = estimator.get_booster()
    round_count = booster.num_boosted_rounds()
    # load_model fills in these two parameters, and none of those that shaped the trees.
    has_loaded_parameters = estimator.booster is not None and estimator.base_score is not None
    is_loaded = estimator.n_estimators is None and has_loaded_parameters
    if is_loaded or round_count != estimator.get_num_boosting_rounds():
        return (
            f"holds {round_count} rounds of trees but not the parameters that grew them, as after "
            "load_model or fit(xgb_model=...); pass an unfitted classifier with those parameters"
        )
    return _describe_missing("base_margin") if _has_base_margin(estimator) else None


def _has_base_margin(estimator: Any) -> bool:
    """Since XGBoost 3.1 the intercept makes the first gradients sum to 0; base_margin does not."""
    is_comparable = (
        estimator.objective in ("binary:logistic", "multi:softprob")
        and estimator.booster in (None, "gbtree")
        and estimator.multi_strategy in (None, "one_output_per_tree")
        and estimator.subsample in (None, 1)
        and estimator.scale_pos_weight in (None, 1)
        and estimator.base_score is None
        and not getattr(estimator, "kwargs", None)
        and estimator.get_num_boosting_rounds() > 0
    )
    if not is_comparable:
        return False
    first_round = json.loads(estimator.get_booster()[:1].save_raw("json"))
    trees = first_round["learner"]["gradient_booster"]["model"]["trees"]
    root_weight = max(abs(tree["base_weights"][0]) for tree in trees)
    return bool(first_round["version"] >= [3, 1] and root_weight > _TOLERANCE)


def _inspect_lightgbm(estimator: Any) -> str | None:
    booster = estimator.booster_
    if estimator.best_iteration_:
        return _EARLY_STOPPING
    if booster.current_iteration() > int(booster.params.get("num_iterations", 2**31)):
        return _describe_missing("init_model")
    text = booster.model_to_string()
    if not _has_parameters(text, boosting="gbdt"):
        return None
    # A tree that includes the intercept has a shrinkage of 1.
    shrinkages = _parse_tree_field(text, "shrinkage")
    rates = [values[0] for values in shrinkages if values[0] != 1]
    if rates and not np.allclose(rates, rates[0], rtol=_TOLERANCE):
        return _describe_missing("a callback that changes learning_rate")
    # Without init_score, the intercept is omitted only where it is 0, and so is the root's value.
    if _has_default_first_tree(text) and shrinkages[0][0] != 1:
        root_value = np.abs(_parse_tree_field(text, "internal_value")[0][:1]).sum()
        if root_value > _TOLERANCE * shrinkages[0][0]:
            return _describe_missing("init_score")
    return None


def _has_default_first_tree(text: str) -> bool:
    """Whether LightGBM's first tree sees every row, with the gradients of the intercept."""
    has_objective = re.search(r"^objective=(binary|multiclass) ", text, re.MULTILINE)
    return bool(has_objective) and _has_parameters(
        text,
        boosting="gbdt",
        boost_from_average="1",
        data_sample_strategy="bagging",
        bagging_freq="0",
        is_unbalance="0",
        scale_pos_weight="1",
        use_quantized_grad="0",
    )


def _has_parameters(text: str, **parameters: str) -> bool:
    """LightGBM's text format lists each parameter under its canonical name."""
    return all(f"\n[{name}: {value}]\n" in text for name, value in parameters.items())


def _parse_tree_field(text: str, field: str) -> list[Any]:
    lines = re.findall(rf"^{field}=(.*)$", text, re.MULTILINE)
    return [np.array(line.split(), float) for line in lines]


def _inspect_catboost(estimator: Any) -> str | None:
    parameters = estimator.get_all_params()
    if parameters.get("use_best_model") or parameters.get("od_type", "None") != "None":
        return _EARLY_STOPPING
    tree_count = estimator.tree_count_
    if tree_count != parameters.get("iterations", tree_count):
        return _describe_missing("init_model, or a callback that stopped it early")
    return None


def _was_weighted(estimator: Any) -> bool:
    """Whether the fitted state shows unequal sample weights; most estimators do not record them."""
    if "sample_weight" in _list_requested_metadata(estimator):
        return True
    if getattr(estimator, "class_weight", None) is not None:
        return False
    if is_instance_of(estimator, "sklearn", "BaseForest", "BaseBagging"):
        weights = getattr(estimator, "_sample_weight", None)
        return weights is not None and _are_unequal(weights)
    if is_instance_of(estimator, "sklearn", "BaseGradientBoosting"):
        return _was_weighted(estimator.estimators_[0, 0])
    if is_instance_of(estimator, "sklearn", "BaseDecisionTree"):
        tree = estimator.tree_
        return _are_unequal(tree.weighted_n_node_samples / tree.n_node_samples)
    if is_instance_of(estimator, "sklearn", "_BaseNB"):
        return bool(np.any(getattr(estimator, "class_count_", 0) % 1))
    if get_booster_library(estimator) == "lightgbm":
        # Every row has the same Hessian in the first tree.
        text = estimator.booster_.model_to_string(num_iteration=1)
        hessians, counts = (_parse_tree_field(text, f)[0] for f in ("leaf_weight", "leaf_count"))
        return _has_default_first_tree(text) and len(counts) > 1 and _are_unequal(hessians / counts)
    return False


def _are_unequal(weights: Any) -> bool:
    return not np.allclose(weights, weights[0], rtol=_TOLERANCE, atol=0)
