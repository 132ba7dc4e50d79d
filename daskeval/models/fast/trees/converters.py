"""Converts the fitted trees of scikit-learn, XGBoost and LightGBM to node arrays."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy import special

from daskeval.data.features import Array, Features
from daskeval.models.boosters import LightGBMBooster, XGBoostBooster
from daskeval.models.estimator_adapter import argmax_scores
from daskeval.models.fast.trees import formats
from daskeval.models.fast.trees.ensemble import Ensemble, InputEncoding, Tree
from daskeval.models.recognition import UnsupportedError, get_supported_name


@dataclass(frozen=True)
class TreeConverter:
    """Converts one model type. `list_encoders` returns the transformers that precede its trees."""

    count_trees: Callable[[Any], int]
    convert_ensemble: Callable[[Any], Ensemble]
    get_encoding: Callable[[Any, Features], InputEncoding]
    list_encoders: Callable[[Any], list[Any]] = lambda model: []


def get_tree_converter(model: Any) -> TreeConverter | None:
    return _CONVERTERS.get(get_supported_name(model))


def _apply_sigmoid(sums: Array, slope: float = 1.0) -> Array:
    scores = special.expit(slope * sums)
    return np.column_stack([1 - scores, scores]) if sums.shape[1] == 1 else np.asarray(scores)


def _apply_native_softmax(sums: Array) -> Array:
    from daskeval.models.fast.trees.kernels import compute_softmax

    return compute_softmax(np.ascontiguousarray(sums))


def _convert_sklearn_tree(member: Any, scale: float = 1.0, first_output: int = 0) -> Tree:
    formats.check_sklearn_tree(member)
    tree = member.tree_
    return Tree(
        tree.feature,
        tree.threshold,
        tree.children_left,
        tree.children_right,
        tree.missing_go_to_left == 0,
        scale * tree.value[:, 0],
        first_output,
    )


def _list_trees(model: Any) -> Any:
    return getattr(model, "estimators_", [model])


def _convert_forest(model: Any) -> Ensemble:
    trees = [_convert_sklearn_tree(member) for member in _list_trees(model)]
    base_margin, tree_count = np.zeros(model.n_classes_), len(trees)
    return Ensemble(trees, base_margin, lambda sums: sums / tree_count)


def _get_sklearn_encoding(model: Any, X: Features) -> InputEncoding:
    allows_missing = model.__sklearn_tags__().input_tags.allow_nan and not sp.issparse(X)
    return InputEncoding(np.float32, allows_missing, allows_infinite=False)


def _convert_gradient_boosting(model: Any) -> Ensemble:
    if model.init not in (None, "zero"):
        raise UnsupportedError
    trees = (
        _convert_sklearn_tree(member, model.learning_rate, output)
        for stage in model.estimators_
        for output, member in enumerate(stage)
    )
    base_margin = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    is_binary = len(base_margin) == 1
    return Ensemble(
        trees,
        base_margin,
        lambda sums: model._loss.predict_proba(np.ascontiguousarray(sums)),
        lambda sums: (sums[:, 0] >= 0).astype(np.intp) if is_binary else argmax_scores(sums),
    )


def _convert_histogram_tree(predictor: Any, output: int) -> Tree:
    formats.check_histogram_tree(predictor)
    nodes = predictor.nodes
    is_categorical = (nodes["is_categorical"] == 1) & (nodes["is_leaf"] == 0)
    return Tree(
        np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
        nodes["num_threshold"],
        np.where(is_categorical, nodes["right"], nodes["left"]),
        np.where(is_categorical, nodes["left"], nodes["right"]),
        (nodes["missing_go_to_left"] == 1) == is_categorical,
        nodes["value"][:, None],
        output,
        {
            int(node): predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
            for node in np.flatnonzero(is_categorical)
        },
    )


def _convert_histogram_boosting(model: Any) -> Ensemble:
    predictors = (pair for stage in model._predictors for pair in enumerate(stage))
    return Ensemble(
        (_convert_histogram_tree(predictor, output) for output, predictor in predictors),
        model._baseline_prediction.ravel(),
        # The memory layout determines the order in which NumPy sums the classes.
        lambda sums: model._loss.predict_proba(np.asfortranarray(sums)),
        lambda sums: argmax_scores(sums[:, 0] if sums.shape[1] == 1 else sums),
    )


def _get_xgboost_booster(model: Any) -> Any:
    return model.booster if isinstance(model, XGBoostBooster) else model.get_booster()


def _convert_xgboost_tree(tree: dict[str, Any], output: int) -> Tree:
    formats.check_xgboost_tree(tree)
    left = np.array(tree["left_children"])
    # This field holds the value of a leaf, and the threshold of a split.
    conditions = np.array(tree["split_conditions"], np.float32)
    categories = {}
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        codes = np.array(tree["categories"][start : start + size], np.uint32)
        categories[node] = np.zeros(codes.max(initial=0) // 32 + 1, np.uint32)
        np.bitwise_or.at(categories[node], codes // 32, 1 << codes % 32)
    return Tree(
        np.where(left < 0, -1, tree["split_indices"]),
        # XGBoost sends a value that equals the threshold to the right.
        np.nextafter(conditions, -np.inf),
        left,
        np.array(tree["right_children"]),
        np.array(tree["default_left"]) == 0,
        conditions[:, None],
        output,
        categories,
    )


def _convert_xgboost(model: Any) -> Ensemble:
    booster = _get_xgboost_booster(model)
    formats.check_booster(booster)
    learner = json.loads(booster.save_raw("json"))["learner"]
    formats.check_xgboost_learner(learner)
    link_function: Any = {
        "binary:logistic": _apply_sigmoid,
        "multi:softprob": _apply_native_softmax,
        "multi:softmax": lambda sums: special.softmax(np.ascontiguousarray(sums), axis=1),
    }.get(learner["objective"]["name"])
    if link_function is None:
        raise UnsupportedError
    gbtree, rounds = learner["gradient_booster"]["model"], booster.num_boosted_rounds()
    tree_count = gbtree["iteration_indptr"][int(booster.attr("best_iteration") or rounds - 1) + 1]
    # An empty iteration range returns the base margin.
    base_margin = booster.inplace_predict(
        np.full((1, booster.num_features()), np.nan),
        iteration_range=(rounds, rounds),
        predict_type="margin",
        validate_features=False,
    )
    outputs = gbtree["tree_info"][:tree_count]
    trees = map(_convert_xgboost_tree, gbtree["trees"][:tree_count], outputs, strict=True)
    return Ensemble(trees, base_margin.ravel(), link_function)


def _get_xgboost_encoding(model: Any, X: Features) -> InputEncoding:
    if not np.isnan(getattr(model, "missing", np.nan)):
        raise UnsupportedError
    levels: dict[int, Any] = {}
    if isinstance(X, pd.DataFrame):
        is_raw = isinstance(model, XGBoostBooster)
        levels = (model if is_raw else XGBoostBooster(model.get_booster())).categories
        if None in levels.values():
            raise UnsupportedError
        levels = {j: levels[j] for j in levels if is_raw or j in _list_categorical_columns(X)}
    return InputEncoding(np.float32, absent_is_missing=True, levels=levels)


def _list_categorical_columns(X: pd.DataFrame) -> list[int]:
    return [j for j, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]


def _get_lightgbm_booster(model: Any) -> Any:
    return model.booster if isinstance(model, LightGBMBooster) else model.booster_


def _parse_lightgbm_fields(block: str) -> dict[str, str]:
    return {name: text for name, _, text in (line.partition("=") for line in block.splitlines())}


def _convert_lightgbm_tree(fields: dict[str, str], output: int) -> Tree:
    def parse_field(name: str, dtype: type = int) -> Array:
        return np.array(fields.get(name, "").split(), dtype)

    decision_type, threshold = parse_field("decision_type"), parse_field("threshold", float)
    leaves = parse_field("leaf_value", float)
    is_categorical, missing_left = decision_type & 1 == 1, decision_type & 2 == 2
    formats.check_lightgbm_tree(fields, decision_type)
    # LightGBM gives leaves separate, negative indices; here they follow the splits.
    left, right = (
        np.where(child < 0, len(decision_type) + ~child, child)
        for child in (parse_field("left_child"), parse_field("right_child"))
    )
    # A feature that had no missing value in training (missing type 0) treats NaN as zero.
    missing_right = np.where(decision_type >> 2 == 0, threshold < 0, ~missing_left)
    words = np.split(parse_field("cat_threshold", np.uint32), parse_field("cat_boundaries")[1:])
    leaf_padding = np.full(len(leaves), -1)
    return Tree(
        np.append(parse_field("split_feature"), leaf_padding),
        np.append(threshold, leaf_padding),
        np.append(np.where(is_categorical, right, left), leaf_padding),
        np.append(np.where(is_categorical, left, right), leaf_padding),
        np.append(missing_right & ~is_categorical, leaf_padding),
        np.append(np.zeros(len(decision_type)), leaves)[:, None],
        output,
        {int(node): words[int(threshold[node])] for node in np.flatnonzero(is_categorical)},
    )


def _convert_lightgbm(model: Any) -> Ensemble:
    booster = _get_lightgbm_booster(model)
    formats.check_booster(booster)
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *blocks = map(_parse_lightgbm_fields, text.split("\nTree="))
    formats.check_lightgbm_header(header)
    objective, *options = header["objective"].split()
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    output_count = int(header["num_tree_per_iteration"])
    trees = (_convert_lightgbm_tree(block, i % output_count) for i, block in enumerate(blocks))
    apply_sigmoid = partial(_apply_sigmoid, slope=slope)
    link_function: Any = _apply_native_softmax if objective == "multiclass" else apply_sigmoid
    return Ensemble(trees, np.zeros(output_count), link_function)


def _get_lightgbm_encoding(model: Any, X: Features) -> InputEncoding:
    levels = {}
    if isinstance(X, pd.DataFrame):
        categories = _get_lightgbm_booster(model).pandas_categorical or []
        levels = model.get_categories(X) if isinstance(model, LightGBMBooster) else {}
        levels = levels or dict(zip(_list_categorical_columns(X), categories, strict=True))
    elif X.dtype.kind != "f" and abs(X).max() > 2**24:
        raise UnsupportedError  # LightGBM rounds such a table to float32, unless it is perturbed.
    # Category codes are truncated towards zero.
    return InputEncoding(np.float64, min_category=np.nextafter(-1, 0), levels=levels)


_FOREST = TreeConverter(
    lambda model: len(_list_trees(model)), _convert_forest, _get_sklearn_encoding
)
_XGBOOST = TreeConverter(
    lambda model: _get_xgboost_booster(model).num_boosted_rounds(),
    _convert_xgboost,
    _get_xgboost_encoding,
)
_LIGHTGBM = TreeConverter(
    lambda model: _get_lightgbm_booster(model).num_trees(),
    _convert_lightgbm,
    _get_lightgbm_encoding,
)
_CONVERTERS = {
    "DecisionTreeClassifier": _FOREST,
    "ExtraTreeClassifier": _FOREST,
    "RandomForestClassifier": _FOREST,
    "ExtraTreesClassifier": _FOREST,
    "GradientBoostingClassifier": TreeConverter(
        lambda model: model.estimators_.size, _convert_gradient_boosting, _get_sklearn_encoding
    ),
    "HistGradientBoostingClassifier": TreeConverter(
        lambda model: model.n_iter_ * model.n_trees_per_iteration_,
        _convert_histogram_boosting,
        lambda model, X: InputEncoding(np.float64),
        lambda model: [] if model._preprocessor is None else [model._preprocessor],
    ),
    "xgboost.XGBClassifier": _XGBOOST,
    "xgboost.XGBRFClassifier": _XGBOOST,
    "daskeval.XGBoostBooster": _XGBOOST,
    "lightgbm.LGBMClassifier": _LIGHTGBM,
    "daskeval.LightGBMBooster": _LIGHTGBM,
}
