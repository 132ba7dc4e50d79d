"""The fields and node types of fitted trees that the tree path reads or can ignore.

Each check raises UnsupportedError for any other, such as one that a later release adds.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from daskeval.data.features import Array
from daskeval.models import recognition

_SKLEARN_TREES = "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier"
_SKLEARN_NODE = """
    feature impurity left_cat_bitset left_child missing_go_to_left n_node_samples right_child
    split_kind threshold weighted_n_node_samples
"""
# A leaf, and a numeric split.
_SKLEARN_SPLIT_KINDS = (-1, 0)
_HISTOGRAM_NODE = """
    bin_threshold bitset_idx count depth feature_idx gain is_categorical is_leaf left
    missing_go_to_left num_threshold right value
"""
_XGBOOST_LEARNER = """
    attributes feature_names feature_types gradient_booster learner_model_param objective
"""
_XGBOOST_MODEL_PARAMETERS = "base_score boost_from_average num_class num_feature num_target"
_XGBOOST_OBJECTIVE = "name reg_loss_param softmax_multiclass_param"
_XGBOOST_MODEL = "cats gbtree_model_param iteration_indptr tree_info trees"
_XGBOOST_TREE = """
    base_weights categories categories_nodes categories_segments categories_sizes default_left id
    left_children loss_changes parents right_children split_conditions split_indices split_type
    sum_hessian tree_param
"""
_XGBOOST_TREE_PARAMETERS = "num_deleted num_feature num_nodes size_leaf_vector"
# A numeric and a categorical split.
_XGBOOST_SPLIT_TYPES = {0, 1}
_LIGHTGBM_HEADER = """
    feature_infos feature_names label_index max_feature_idx monotone_constraints num_class
    num_tree_per_iteration objective tree tree_sizes version
"""
_LIGHTGBM_OBJECTIVES = "binary cross_entropy multiclass multiclassova"
_LIGHTGBM_TREE = """
    cat_boundaries cat_threshold decision_type internal_count internal_value internal_weight
    is_linear leaf_count leaf_value leaf_weight left_child num_cat num_leaves right_child shrinkage
    split_feature split_gain threshold
"""
# Bit 0 marks a categorical split, and bit 1 sends missing values left. Bits 2 and 3 give the
# missing type: none, zero or NaN. Zero (4 and 6) is unsupported in numeric splits.
_LIGHTGBM_DECISION_TYPES = (0, 2, 8, 10, 1, 3, 5, 7, 9, 11)


def _require_support(is_supported: Any) -> None:
    if not is_supported:
        raise recognition.UnsupportedError


def _require_names(actual: Iterable[str], supported_names: str) -> None:
    _require_support(set(actual) <= set(supported_names.split()))


def check_sklearn_tree(estimator: Any) -> None:
    _require_names([recognition.get_supported_name(estimator)], _SKLEARN_TREES)
    _require_support(estimator.n_outputs_ == 1)
    _require_support(recognition.get_library_class_name(estimator.tree_) == "Tree")
    # Categorical features are encoded before the tree sees them.
    _require_support(getattr(estimator, "is_categorical_", None) is None)
    nodes = estimator.tree_.__getstate__()["nodes"]
    _require_names(nodes.dtype.names, _SKLEARN_NODE)
    if "split_kind" in nodes.dtype.names:
        _require_support(np.isin(nodes["split_kind"], _SKLEARN_SPLIT_KINDS).all())


def check_histogram_tree(predictor: Any) -> None:
    _require_support(recognition.get_library_class_name(predictor) == "TreePredictor")
    _require_support(not recognition.is_patched(predictor))
    _require_names(predictor.nodes.dtype.names, _HISTOGRAM_NODE)
    _require_support(predictor.nodes["is_categorical"].max() <= 1)


def check_booster(booster: Any) -> None:
    _require_support(recognition.get_supported_name(booster))


def check_xgboost_learner(learner: dict[str, Any]) -> None:
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    _require_names(learner, _XGBOOST_LEARNER)
    _require_names(learner["objective"], _XGBOOST_OBJECTIVE)
    _require_names(parameters, _XGBOOST_MODEL_PARAMETERS)
    _require_names(booster, "model name")
    _require_support(booster["name"] == "gbtree" and parameters["num_target"] == "1")
    _require_names(booster["model"], _XGBOOST_MODEL)


def check_xgboost_tree(tree: dict[str, Any]) -> None:
    _require_names(tree, _XGBOOST_TREE)
    _require_names(tree["tree_param"], _XGBOOST_TREE_PARAMETERS)
    _require_support(int(tree["tree_param"]["size_leaf_vector"]) <= 1)
    _require_support(set(tree["split_type"]) <= _XGBOOST_SPLIT_TYPES)


def check_lightgbm_header(header: dict[str, str]) -> None:
    _require_names(filter(None, header), _LIGHTGBM_HEADER)
    objective, *options = header.get("objective", "custom").split()
    _require_names([objective], _LIGHTGBM_OBJECTIVES)
    _require_names((option.partition(":")[0] for option in options), "num_class sigmoid")


def check_lightgbm_tree(fields: dict[str, str], decision_types: Array) -> None:
    # The first line holds the index of the tree.
    _require_names(filter(None, list(fields)[1:]), _LIGHTGBM_TREE)
    _require_support(fields["is_linear"] == "0")
    _require_support(np.isin(decision_types, _LIGHTGBM_DECISION_TYPES).all())
