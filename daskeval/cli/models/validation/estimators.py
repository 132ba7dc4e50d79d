"""Validates the scikit-learn and SciPy objects inside a loaded model."""

from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp

from daskeval.cli.models.validation.arrays import (
    require_range,
    require_shape,
    require_tree,
    require_valid,
)

_BITSET_WORDS = 8
_LEAF_TYPES = (str, int, float, np.generic, type, ModuleType, FunctionType)


def validate_estimators(model: Any) -> None:
    """Raise a ValueError if prediction would index out of bounds or never end."""
    for value in _iter_objects(model):
        if sp.issparse(value) and hasattr(value, "check_format"):
            value.check_format(full_check=True)
        # Another library's subclass may store its fitted state differently.
        for cls in type(value).__mro__ if type(value).__module__.startswith("sklearn.") else ():
            if cls.__name__ in _VALIDATORS:
                attribute, validate = _VALIDATORS[cls.__name__]
                if getattr(value, attribute, None) is not None:
                    validate(value)


def _iter_objects(root: Any) -> Iterator[Any]:
    """Yield every object that is reachable through attributes and containers, once."""
    stack, visited = [root], set[int]()
    while stack:
        value = stack.pop()
        if isinstance(value, _LEAF_TYPES) or id(value) in visited:
            continue
        visited.add(id(value))
        yield value
        if isinstance(value, dict):
            stack.extend(value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            stack.extend(value)
        elif isinstance(value, np.ndarray) and value.dtype == object:
            stack.extend(value.flat)
        elif isinstance(value, partial):
            stack += [value.func, value.args, value.keywords]
        elif isinstance(value, MethodType):
            stack.append(value.__self__)
        stack.extend(getattr(value, "__dict__", {}).values())


def _validate_decision_tree(estimator: Any) -> None:
    tree, name = estimator.tree_, f"{type(estimator).__name__}.tree_"
    # Tree's array properties are views of node_count nodes, whatever was allocated.
    require_range(f"{name}.node_count", tree.node_count, tree.capacity + 1, start=1)
    is_split = tree.children_left != -1
    left, right = tree.children_left[is_split], tree.children_right[is_split]
    require_tree(name, left, right, tree.node_count)
    require_valid((tree.children_right[~is_split] == -1).all(), f"a leaf of {name} has a child")
    # Builders number children after their parent, and compute_node_depths relies on it.
    require_valid((np.minimum(left, right) > np.flatnonzero(is_split)).all(), f"{name} has a cycle")
    require_valid(tree.node_count == 2 * len(left) + 1, f"{name} has unreachable nodes")
    require_range(f"{name}.feature", tree.feature[is_split], tree.n_features)
    require_range(f"{name}.n_features", tree.n_features, _get_feature_count(estimator) + 1)
    class_counts = np.broadcast_to(getattr(estimator, "n_classes_", 1), estimator.n_outputs_)
    expected_shape = (tree.node_count, len(class_counts), max(class_counts))
    require_shape(f"{name}.value", tree.value, expected_shape)
    depth = tree.compute_node_depths().max() - 1
    require_valid(tree.max_depth >= depth, f"{name}.max_depth is below the actual depth, {depth}")


def _get_feature_count(estimator: Any) -> int:
    """Without this attribute, scikit-learn accepts input with any number of features."""
    has_count = hasattr(estimator, "n_features_in_")
    require_valid(has_count, f"{type(estimator).__name__} has no n_features_in_")
    return int(estimator.n_features_in_)


def _validate_tree_ensemble(ensemble: Any) -> None:
    """An ensemble checks the input's feature count once, and its trees do not check it again."""
    name = f"n_features of a tree of {type(ensemble).__name__}"
    members = np.asarray(ensemble.estimators_, dtype=object).flat
    feature_counts = [member.tree_.n_features for member in members if hasattr(member, "tree_")]
    require_range(name, feature_counts, _get_feature_count(ensemble) + 1)


def _validate_gradient_boosting(ensemble: Any) -> None:
    _validate_tree_ensemble(ensemble)
    name, stages = f"{type(ensemble).__name__}.estimators_", ensemble.estimators_
    require_valid(all(stage.tree_ is not None for stage in stages.flat), f"{name} lacks a tree")
    class_count = len(getattr(ensemble.init_, "class_prior_", getattr(ensemble, "classes_", ())))
    require_shape(name, stages, (len(stages), class_count if class_count > 2 else 1))


def _validate_histogram_boosting(ensemble: Any) -> None:
    name, feature_count = f"a predictor of {type(ensemble).__name__}", _get_feature_count(ensemble)
    mapper = ensemble._bin_mapper
    require_shape("is_categorical_", mapper.is_categorical_, (feature_count,))
    stage_sizes = {len(stage) for stage in ensemble._predictors}
    is_consistent = stage_sizes <= {ensemble.n_trees_per_iteration_}
    require_valid(is_consistent, "_predictors does not fit n_trees_per_iteration_")
    for predictor in (predictor for stage in ensemble._predictors for predictor in stage):
        splits = predictor.nodes[predictor.nodes["is_leaf"] == 0]
        require_tree(name, splits["left"], splits["right"], len(predictor.nodes))
        require_range(f"feature_idx of {name}", splits["feature_idx"], feature_count)
        categorical = splits[splits["is_categorical"] != 0]
        is_declared = mapper.is_categorical_[categorical["feature_idx"]].all()
        require_valid(is_declared, f"{name} has a categorical split on a numeric feature")
        for bitsets in (predictor.raw_left_cat_bitsets, predictor.binned_left_cat_bitsets):
            require_shape(f"a bitset array of {name}", bitsets, (len(bitsets), _BITSET_WORDS))
            require_range(f"bitset_idx of {name}", categorical["bitset_idx"], len(bitsets))


def _validate_neighbors(estimator: Any) -> None:
    name, row_count = type(estimator).__name__, estimator.n_samples_fit_
    require_shape(f"{name}._fit_X", estimator._fit_X, (row_count, _get_feature_count(estimator)))
    if hasattr(estimator, "classes_") and not estimator.outputs_2d_:
        require_shape(f"{name}._y", estimator._y, (row_count,))
        require_range(f"{name}._y", estimator._y, len(estimator.classes_))


def _validate_binary_tree(tree: Any) -> None:
    name = type(tree).__name__
    data, indices, nodes, bounds, _, _, node_count, *_ = tree.__getstate__()
    row_count, feature_count = data.shape
    require_shape(f"{name}.idx_array", indices, (row_count,))
    require_range(f"{name}.idx_array", indices, row_count)
    require_valid(node_count > 0, f"{name} has no nodes")
    require_shape(f"{name}.node_data", nodes, (node_count,))
    bound_count = 2 if name.startswith("KD") else 1
    require_shape(f"{name}.node_bounds", bounds, (bound_count, node_count, feature_count))
    require_range(f"{name}.node_data", [nodes["idx_start"], nodes["idx_end"]], row_count + 1)
    right_children = 2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2
    require_range(f"a child index of {name}", right_children, node_count)


def _validate_libsvm(estimator: Any) -> None:
    name, vector_count = type(estimator).__name__, len(estimator.support_)
    is_classifier = estimator._impl in ("c_svc", "nu_svc")
    class_count = len(estimator.classes_) if is_classifier else 2
    pair_count = class_count * (class_count - 1) // 2
    require_shape(f"{name}._n_support", estimator._n_support, (class_count,))
    if is_classifier:
        require_range(f"{name}._n_support", estimator._n_support, vector_count + 1)
        is_consistent = estimator._n_support.sum() == vector_count
        require_valid(is_consistent, f"{name}._n_support does not sum to {vector_count}")
    if vector_count or not estimator._sparse:
        require_shape(f"{name}._dual_coef_", estimator._dual_coef_, (class_count - 1, vector_count))
    require_shape(f"{name}._intercept_", estimator._intercept_, (pair_count,))
    if len(estimator._probA) or len(estimator._probB):
        require_shape(f"{name}._probA", estimator._probA, (pair_count,))
        require_shape(f"{name}._probB", estimator._probB, (pair_count,))
    if estimator.kernel == "precomputed" or callable(estimator.kernel):
        require_range(f"{name}.support_", estimator.support_, estimator.shape_fit_[0])
    else:
        expected = vector_count, _get_feature_count(estimator)
        require_shape(f"{name}.support_vectors_", estimator.support_vectors_, expected)


def _validate_kmeans(estimator: Any) -> None:
    name, centers = f"{type(estimator).__name__}.cluster_centers_", estimator.cluster_centers_
    require_shape(name, centers, (max(len(centers), 1), _get_feature_count(estimator)))


# By base class: an attribute that only a fitted instance has, and the validator.
_VALIDATORS = {
    "BaseDecisionTree": ("tree_", _validate_decision_tree),
    "BaseForest": ("estimators_", _validate_tree_ensemble),
    "IsolationForest": ("estimators_", _validate_tree_ensemble),
    "BaseGradientBoosting": ("estimators_", _validate_gradient_boosting),
    "BaseHistGradientBoosting": ("_predictors", _validate_histogram_boosting),
    "NeighborsBase": ("_fit_X", _validate_neighbors),
    "BinaryTree64": ("data", _validate_binary_tree),
    "BaseLibSVM": ("support_", _validate_libsvm),
    "_BaseKMeans": ("cluster_centers_", _validate_kmeans),
}
