"""Validates XGBoost's JSON and UBJSON formats, whose indices XGBoost uses unchecked."""

import json
from typing import Any

import numpy as np

from daskeval.cli.models.validation.arrays import (
    require_offsets,
    require_range,
    require_shape,
    require_tree,
    require_valid,
)
from daskeval.cli.models.validation.ubjson import decode_ubjson

_NODE_ARRAYS = ("left_children", "right_children", "parents", "split_indices", "default_left")
# XGBoost holds a category in a float32, and allocates one bit for each possible value.
_MAX_CATEGORIES = 2**24


def normalize_xgboost_model(content: bytes) -> bytes:
    """Return a validated model, starting with the two bytes by which XGBoost tells its format."""
    is_binary = content.startswith(b"{L")
    try:
        document = decode_ubjson(content) if is_binary else json.loads(content)
        # A pickled booster has its configuration beside the model.
        _validate_learner(document.get("Model", document)["learner"])
    except json.JSONDecodeError as error:
        require_valid(False, f"its JSON is truncated or malformed ({error})")
    except KeyError as error:
        require_valid(False, f"it has no {error} field")
    return content if is_binary else b"{" + content[1:].lstrip()


def _validate_learner(learner: dict[str, Any]) -> None:
    parameters, booster = learner["learner_model_param"], learner["gradient_booster"]
    feature_count = int(parameters["num_feature"])
    output_count = max(int(parameters["num_class"]), int(parameters.get("num_target", 1)))
    for key in ("feature_names", "feature_types"):
        if len(learner.get(key, ())):
            require_shape(key, learner[key], (feature_count,))
    model = booster.get("gbtree", booster)["model"]
    if booster["name"] == "gblinear":
        require_shape("weights", model["weights"], ((feature_count + 1) * output_count,))
        return
    trees, parameters = model["trees"], model["gbtree_model_param"]
    tree_count, tree_ids = int(parameters["num_trees"]), sorted(tree["id"] for tree in trees)
    has_all_trees = len(trees) == tree_count and tree_ids == list(range(tree_count))
    require_valid(has_all_trees, f"the tree ids do not fit num_trees={tree_count}")
    require_range("num_parallel_tree", int(parameters.get("num_parallel_tree", 1)), 2**31, 1)
    require_shape("tree_info", model["tree_info"], (tree_count,))
    require_range("tree_info", model["tree_info"], output_count)
    if "iteration_indptr" in model:
        require_offsets("iteration_indptr", model["iteration_indptr"], tree_count)
    for owner in (booster, model):
        if len(owner.get("weight_drop", ())):
            require_shape("weight_drop", owner["weight_drop"], (tree_count,))
    if "cats" in model:
        _validate_category_levels(model["cats"], feature_count)
    for tree in trees:
        _validate_tree(tree, feature_count, output_count)


def _validate_category_levels(levels: dict[str, Any], feature_count: int) -> None:
    if not levels["enc"]:
        return
    require_shape("cats.enc", range(len(levels["enc"])), (feature_count,))
    segments, order = levels["feature_segments"], levels["sorted_idx"]
    require_shape("feature_segments", segments, (feature_count + 1,))
    require_offsets("feature_segments", segments, len(order))
    for feature, start, stop in zip(levels["enc"], segments, segments[1:], strict=False):
        level_count = len(feature["values"])
        if len(feature.get("offsets", ())):
            require_offsets("the offsets of a category", feature["offsets"], level_count)
            level_count = len(feature["offsets"]) - 1
        is_permutation = np.array_equal(np.sort(order[start:stop]), np.arange(level_count))
        require_valid(is_permutation, f"sorted_idx is not a permutation of {level_count} levels")


def _validate_tree(tree: dict[str, Any], feature_count: int, output_count: int) -> None:
    node_count = int(tree["tree_param"]["num_nodes"])
    for key in (*_NODE_ARRAYS, "split_conditions", *tree.keys() & {"split_type"}):
        require_shape(key, tree[key], (node_count,))
    left, right, parents, features, _ = (np.asarray(tree[key]) for key in _NODE_ARRAYS)
    is_split = left != -1
    splits = np.flatnonzero(is_split)
    require_tree("a tree", left[splits], right[splits], node_count)
    # Prediction takes the node after the left child for the right child.
    is_adjacent = (right[splits] == left[splits] + 1).all()
    require_valid(is_adjacent, "right_children is not left_children + 1")
    require_range("parents", parents[1:], node_count)
    is_linked = (parents[left[splits]] == splits) & (parents[right[splits]] == splits)
    has_root = parents[0] in (-1, 2**31 - 1)
    require_valid(has_root and is_linked.all(), "parents differs from the children")
    require_range("split_indices", features[splits], feature_count)
    if (leaf_size := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        require_range("size_leaf_vector", leaf_size, output_count + 1, start=output_count)
        require_shape("base_weights", tree["base_weights"], (node_count * leaf_size,))
        if "leaf_weights" in tree:  # A leaf's right_children entry is then its row of weights.
            leaf_count = node_count - len(splits)
            require_shape("leaf_weights", tree["leaf_weights"], (leaf_count * leaf_size,))
            require_range("a leaf index", right[~is_split], leaf_count)
    if "split_type" in tree:
        _validate_category_splits(tree)


def _validate_category_splits(tree: dict[str, Any]) -> None:
    nodes, sizes = np.asarray(tree["categories_nodes"]), np.asarray(tree["categories_sizes"])
    require_range("split_type", tree["split_type"], 2)
    is_consistent = np.array_equal(nodes, np.flatnonzero(tree["split_type"]))
    require_valid(is_consistent, "categories_nodes differs from split_type")
    for key in ("categories_sizes", "categories_segments"):
        require_shape(key, tree[key], nodes.shape)
    category_count = len(tree["categories"])
    require_range("categories_sizes", sizes, category_count + 1, start=1)
    require_range("categories_segments", tree["categories_segments"], category_count)
    require_range("a category segment end", sizes + tree["categories_segments"], category_count + 1)
    require_range("categories", tree["categories"], _MAX_CATEGORIES)
