"""A library-independent array representation of tree ensembles."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskeval.data.features import Array

# A row goes right if its value exceeds the threshold or, at a node with a category bitset of
# `word_count` words, if its bit is set. A leaf has a negative feature index.
_NODE = np.dtype(
    [
        ("threshold", float),
        ("feature", np.int32),
        ("left", np.uint32),
        ("right", np.uint32),
        ("first_word", np.int32),
        ("word_count", np.int32),
        ("missing_right", bool),
    ],
    align=True,
)


@dataclass(frozen=True)
class Tree:
    """One entry per node, root first. `categories` maps nodes to bitsets of 32-bit words."""

    feature: Array
    threshold: Array
    left: Array
    right: Array
    missing_right: Array
    values: Array
    first_output: int = 0
    categories: Mapping[int, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class InputEncoding:
    """How a library converts a table to the values that its trees compare."""

    dtype: type
    allows_missing: bool = True
    allows_infinite: bool = True
    absent_is_missing: bool = False
    min_category: float = 0.0
    levels: Mapping[int, Sequence[Any]] = field(default_factory=dict)


class Ensemble:
    """Concatenated trees. A node's feature is an index into `columns`, the columns with a split.

    Leaf sums (rows by outputs) start at `base_margin`. `to_probabilities` and `to_labels` receive
    the sums. Without `to_labels`, the label is the most probable class.
    """

    def __init__(
        self,
        trees: Iterable[Tree],
        base_margin: Array,
        to_probabilities: Callable[[Array], Array],
        to_labels: Callable[[Array], Array] | None = None,
    ) -> None:
        trees = list(trees)
        self.base_margin = base_margin
        self.to_probabilities, self.to_labels = to_probabilities, to_labels
        bounds = np.cumsum([0, *(len(tree.feature) for tree in trees)])
        self.roots = bounds[:-1]
        self.max_leaf_count = (int(np.diff(bounds).max()) + 1) // 2
        self.first_outputs = np.array([tree.first_output for tree in trees])
        self.leaf_values = np.concatenate([tree.values for tree in trees], dtype=base_margin.dtype)
        self.nodes = np.zeros(bounds[-1], _NODE)
        bits, word_count = [np.zeros(0, np.uint32)], 0
        for tree, root in zip(trees, self.roots, strict=True):
            nodes = self.nodes[root : root + len(tree.feature)]
            nodes["feature"], nodes["threshold"] = tree.feature, tree.threshold
            nodes["left"], nodes["right"] = tree.left + root, tree.right + root
            nodes["missing_right"] = tree.missing_right
            for node, words in tree.categories.items():
                nodes["first_word"][node], nodes["word_count"][node] = word_count, len(words)
                bits.append(words)
                word_count += len(words)
        self.bits = np.concatenate(bits)
        features = self.nodes["feature"]
        is_split = features >= 0
        is_used = np.bincount(features[is_split]) > 0
        self.columns = np.flatnonzero(is_used)
        features[is_split] = (np.cumsum(is_used) - 1)[features[is_split]]
