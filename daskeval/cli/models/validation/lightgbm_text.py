"""Validates LightGBM's text format. LightGBM aborts the process on a tree that it cannot parse."""

import re
from typing import Any

import numpy as np

from daskeval.cli.models.validation.arrays import (
    require_offsets,
    require_range,
    require_shape,
    require_tree,
    require_valid,
)

_TREE_SIZES = re.compile(r"^tree_sizes=(.*)\n", re.MULTILINE)
_TREE_START = re.compile(r"^(?=Tree=)", re.MULTILINE)
_PARAMETER = re.compile(r"\[\w+: .*\]")
_SPLIT_ARRAYS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_OPTIONAL_SPLIT_ARRAYS = ("split_gain", "internal_value", "internal_weight", "internal_count")
_INTEGER_ARRAYS = re.compile(r"num_|is_|cat_|.*_(child|count|features?|type)$")


def normalize_lightgbm_model(text: str) -> str:
    """Return a validated model with LF line ends, and without byte offsets that edits outdate."""
    text = re.sub(r"\r+\n?", "\n", text)
    _validate_model(text)
    return _TREE_SIZES.sub("", text, count=1)


def validate_lightgbm_state(text: str) -> None:
    """Validate a model that LightGBM will get unchanged, including its byte offsets."""
    sizes = [str(len(tree.encode())) for tree in _validate_model(text)]
    if sizes_match := _TREE_SIZES.search(text):
        require_valid(
            sizes_match[1].split() == sizes, "tree_sizes differs from the sizes of the trees"
        )


def _validate_model(text: str) -> list[str]:
    """Return the text of each tree."""
    require_valid("\0" not in text, "it has a NUL character")
    body, end_marker, footer = text.partition("end of trees\n")
    require_valid(end_marker, "it is truncated before 'end of trees'")
    _validate_footer(footer)
    header_text, *trees = _TREE_START.split(body)
    header = dict(line.partition("=")[::2] for line in header_text.split("\n"))
    try:
        if "tree_sizes" in header:
            require_shape("tree_sizes", header["tree_sizes"].split(), (len(trees),))
        _validate_header(header, len(trees))
        for tree in trees:
            _validate_tree(_parse_tree(tree), int(header["max_feature_idx"]) + 1)
    except KeyError as error:
        require_valid(False, f"it has no {error} line")
    return trees


def _validate_header(header: dict[str, str], tree_count: int) -> None:
    class_count = int(header["num_class"])
    require_range("num_class", class_count, max(tree_count, 1) + 1, start=1)
    is_consistent = int(header["num_tree_per_iteration"]) == class_count
    require_valid(is_consistent, f"num_tree_per_iteration differs from num_class={class_count}")
    require_valid(not tree_count % class_count, f"{tree_count} trees for num_class={class_count}")
    if objective := header.get("objective"):
        class_count_match = re.search(r" num_class:(\S*)", objective)
        is_consistent = int(class_count_match[1] if class_count_match else 1) == class_count
        require_valid(is_consistent, f"objective={objective} does not fit num_class={class_count}")
    require_valid(objective is None or objective.strip(), "objective is empty")


def _validate_footer(footer: str) -> None:
    """The category levels come last, so a file that ends early would lose them unnoticed."""
    parameters, end_marker, last_line = footer.partition("\nend of parameters")
    if "\nparameters:\n" not in footer and "\npandas_categorical:" in footer:
        return  # The parameters are optional, and LightGBM parses the last line in Python.
    require_valid(end_marker, "it is truncated before 'end of parameters'")
    for line in filter(None, parameters.partition("\nparameters:\n")[2].split("\n")):
        require_valid(_PARAMETER.fullmatch(line), f"the parameter line {line[:60]!r} is malformed")
    is_complete = re.fullmatch(r"(pandas_categorical:(null|\[.*\]))?", last_line.strip())
    require_valid(is_complete, "its pandas_categorical line is truncated")


def _parse_tree(text: str) -> dict[str, Any]:
    arrays = {}
    for line in text.rstrip("\n").split("\n"):
        key, separator, values = line.partition("=")
        require_valid(separator and key not in arrays, f"the tree line {line[:60]!r} is malformed")
        dtype = np.int64 if _INTEGER_ARRAYS.match(key) else np.float64
        try:
            arrays[key] = np.array([value for value in values.split(" ") if value], dtype=dtype)
        except (ValueError, OverflowError) as error:
            require_valid(False, f"{key} is not numeric ({error})")
    return arrays


def _validate_tree(tree: dict[str, Any], feature_count: int) -> None:
    for key in ("num_leaves", "num_cat"):
        require_shape(key, tree[key], (1,))
    leaf_count, category_split_count = tree["num_leaves"][0], tree["num_cat"][0]
    require_valid(leaf_count > 0 and category_split_count >= 0, "num_leaves or num_cat is invalid")
    require_shape("leaf_value", tree["leaf_value"], (leaf_count,))
    if np.any(tree.get("is_linear", 0)):
        for key in ("leaf_const", "num_features"):
            require_shape(key, tree[key], (leaf_count,))
        require_range("num_features", tree["num_features"], feature_count + 1)
        for key in ("leaf_features", "leaf_coeff"):
            require_shape(key, tree[key], (tree["num_features"].sum(),))
        require_range("leaf_features", tree["leaf_features"], feature_count)
    if leaf_count == 1:
        return
    split_count = leaf_count - 1
    for key in (*_SPLIT_ARRAYS, *tree.keys() & _OPTIONAL_SPLIT_ARRAYS):
        require_shape(key, tree[key], (split_count,))
    for key in tree.keys() & {"leaf_weight", "leaf_count"}:
        require_shape(key, tree[key], (leaf_count,))
    children = np.array([tree["left_child"], tree["right_child"]])
    require_range("left_child or right_child", children, split_count, start=-leaf_count)
    # A negative child is the bitwise complement of a leaf index.
    left, right = np.where(children < 0, split_count + ~children, children)
    require_tree("a tree", left, right, split_count + leaf_count)
    require_range("split_feature", tree["split_feature"], feature_count)
    is_categorical = tree["decision_type"] & 1 == 1
    require_range("a category threshold", tree["threshold"][is_categorical], category_split_count)
    if category_split_count:
        require_shape("cat_boundaries", tree["cat_boundaries"], (category_split_count + 1,))
        require_offsets("cat_boundaries", tree["cat_boundaries"], len(tree["cat_threshold"]))
