"""Assertions on a stored model's arrays. Each raises a ValueError that names the array."""

from typing import Any

import numpy as np


def require_valid(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(f"The model is corrupt: {problem}.")


def require_shape(name: str, values: Any, expected: tuple[Any, ...]) -> None:
    shape, sizes = np.shape(values), tuple(map(int, expected))
    require_valid(shape == expected, f"{name} has shape {shape}, expected {sizes}")


def require_range(name: str, values: Any, stop: int, start: int = 0) -> None:
    """Require ``start <= values < stop``."""
    values = np.asarray(values)
    if (outliers := values[~((values >= start) & (values < stop))]).size:
        require_valid(False, f"{name} has the value {outliers[0]}, outside [{start}, {stop})")


def require_offsets(name: str, offsets: Any, size: int) -> None:
    """Require the boundaries of consecutive segments that cover `size` elements."""
    is_bounded = len(offsets) and offsets[0] == 0 and offsets[-1] == size
    is_valid = is_bounded and (np.diff(offsets) >= 0).all()
    require_valid(is_valid, f"{name} does not increase from 0 to {size}")


def require_tree(name: str, left: Any, right: Any, node_count: int) -> None:
    """Require that the children of the split nodes form a tree below node 0.

    A cycle that the root reaches needs a node with two parents, or a parent of the root.
    """
    require_valid(node_count > 0, f"{name} has no nodes")
    children = np.concatenate([left, right])
    require_range(f"a child index of {name}", children, node_count, start=1)
    is_tree = np.bincount(children.astype(np.intp), minlength=1).max() <= 1
    require_valid(is_tree, f"a node of {name} has two parents")
