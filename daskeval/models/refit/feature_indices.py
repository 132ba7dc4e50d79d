"""Decides whether features can be removed without changing what a parameter refers to."""

import inspect
from annotationlib import Format
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from daskeval.models import inspection

_LIBRARIES = inspection.KNOWN_LIBRARIES - {"daskeval"}
# Their defaults assume a minimum number of features.
_FIXED_WIDTH_CLASSES = ("SelectorMixin", "_BasePCA", "TruncatedSVD")
# No value of these refers to a feature. Nested estimators are examined separately.
_SAFE_PARAMETERS = {
    *("steps", "estimators", "transformer_list", "cv", "scoring", "random_state", "class_weight"),
    *("class_weights", "priors", "class_prior", "hidden_layer_sizes", "Cs", "alphas", "l1_ratios"),
    *("weights", "feature_range", "quantile_range", "eval_metric", "sampling_strategy", "memory"),
}
# No integer or string value of these refers to a feature.
_SAFE_SCALAR_PARAMETERS = {
    *("C", "activation", "algorithm", "alpha", "auto_class_weights", "average", "batch_size"),
    *("boosting_type", "booster", "border_count", "cache_size", "constant", "criterion", "degree"),
    *("depth", "device", "eta", "gamma", "grow_policy", "handle_unknown", "iterations", "kernel"),
    *("k_neighbors", "l1_ratio", "l2_leaf_reg", "l2_regularization", "leaf_size", "learning_rate"),
    *("logging_level", "loss", "loss_function", "max_bin", "max_bins", "max_delta_step"),
    *("max_depth", "max_iter", "max_leaf_nodes", "max_leaves", "max_samples", "method", "metric"),
    *("min_child_samples", "min_child_weight", "min_data_in_leaf", "min_samples_leaf", "n_bins"),
    *("min_samples_split", "n_estimators", "n_iter", "n_iter_no_change", "n_jobs", "n_neighbors"),
    *("n_quantiles", "norm", "num_leaves", "objective", "output_distribution", "p", "penalty"),
    *("pos_label", "random_seed", "refit", "reg_alpha", "reg_lambda", "response_method", "seed"),
    *("scale_pos_weight", "shrinkage", "solver", "splitter", "stack_method", "strategy"),
    *("subsample", "subsample_freq", "thread_count", "tree_method", "verbose", "verbosity"),
    "voting",
}


def allows_feature_removal(model: Any) -> bool:
    """Whether every estimator and parameter is known to be independent of the feature set."""
    return all(
        inspection.get_library(type(estimator)) in _LIBRARIES
        and not inspection.is_frozen(estimator)
        and not inspection.is_instance_of(estimator, "sklearn", *_FIXED_WIDTH_CLASSES)
        and all(_is_safe(name, value) for name, value in _iter_nondefault_parameters(estimator))
        for estimator in inspection.iter_estimators(model, include_frozen=True)
        if hasattr(estimator, "get_params") or hasattr(estimator, "fit")
    )


def _iter_nondefault_parameters(estimator: Any) -> Iterator[tuple[str, Any]]:
    signature = inspect.signature(type(estimator).__init__, annotation_format=Format.FORWARDREF)
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    for name, value in estimator.get_params(deep=False).items():
        if name in ("param_grid", "param_distributions"):
            for grid in [value] if isinstance(value, dict) else value:
                for key, candidates in grid.items():
                    # A distribution counts as an integer, since it may draw one.
                    for item in [1] if hasattr(candidates, "rvs") else candidates:
                        yield key.rpartition("__")[2], item
        elif not (isinstance(value, str | int | tuple) and value == defaults.get(name)):
            yield name, value


def _is_safe(name: str, value: Any) -> bool:
    if name in _SAFE_PARAMETERS or value is None or hasattr(value, "get_params"):
        return True
    if isinstance(value, bool | float | np.bool_ | np.floating):
        return True
    if name == "max_features":
        return isinstance(value, str)
    return isinstance(value, str | Integral) and name in _SAFE_SCALAR_PARAMETERS
