"""Compiled tree traversal. Importing this module imports numba, so import it lazily."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from daskeval.data.features import Array

# With unsigned indices, numba omits its check for negative ones.
_index: Any = np.uint64
_ROW_BITS = _index(16)
_ROW_MASK = _index(2**16 - 1)

MAX_MASK_LEAVES = 64
_ALL_LEAVES = _index(2**MAX_MASK_LEAVES - 1)
_find_first_leaf: Any = trailing_zeros
# Few enough rows that their masks stay in the CPU cache.
_MASKED_ROWS = 512

_Split = tuple[float, bool, int, int, float]


def _compile_kernel[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    try:
        return cast(Kernel, njit(cache=True, nogil=True)(function))
    except RuntimeError:  # numba found no writable cache directory.
        return cast(Kernel, njit(nogil=True)(function))


# Reference counting of `bits` on every call would make the traversal six times slower.
@njit(_nrt=False, forceinline=True)  # type: ignore[call-overload, untyped-decorator]
def _goes_right(x: float, split: _Split, bits: Array) -> Any:
    threshold, missing_right, first_word, word_count, min_category = split
    is_right = x > threshold
    if word_count:
        is_right = False
        if min_category <= x < 32 * word_count:
            code = int(x)
            is_right = (bits[first_word + (code >> 5)] >> (code & 31)) & 1 == 1
    return _index(is_right | ((x != x) & missing_right))


@_compile_kernel
def add_trees(
    nodes: Array,
    leaf_values: Array,
    bits: Array,
    roots: Array,
    first_outputs: Array,
    min_category: float,
    values: Array,
    slots: Array,
    totals: Array,
) -> None:
    """Add every tree's leaf value to totals[output, variant, row], for at most 65,536 rows.

    A variant is a perturbed table: values[slots[feature, variant]] holds a feature in that variant,
    and values[feature] the unperturbed one. Each row traverses a tree once. Where a variant takes
    the other child, a fork (variant, row) continues separately; other variants keep the row's leaf.

    Rows move in lists, node by node, and are written to both children's lists, of which only one
    grows: a branch there would be mispredicted half the time. The left child's lists are at the
    start of their arrays, and the right child's are on a stack after them.

    Trees are added in the library's order, so the sums are bit-identical to the library's.
    """
    zero, one = _index(0), _index(1)
    variant_count, row_count = _index(totals.shape[1]), _index(totals.shape[2])
    width = leaf_values.shape[1]
    rows = np.empty(2 * totals.shape[2] + 4, np.uint32)
    forks = np.empty(2 * totals[0].size + 4, np.uint32)
    has_forked = np.zeros(totals.shape[1:], np.uint8)
    base_leaves = np.empty((width, totals.shape[2]), totals.dtype)
    stack = np.empty((totals[0].size + totals.shape[2], 3), np.uint64)

    variants = np.empty(slots.shape, np.uint64)
    variant_counts = np.zeros(len(slots), np.uint64)
    for column in range(len(slots)):
        for candidate in range(variant_count):
            variants[column, variant_counts[column]] = candidate
            variant_counts[column] += _index(slots[column, candidate] != column)

    for tree in range(len(roots)):
        for position in range(row_count):
            rows[position] = position
        sums = totals[first_outputs[tree] : first_outputs[tree] + width]
        node_index, depth = _index(roots[tree]), 0
        row_start, row_stop, row_top = zero, row_count, row_count + one
        fork_start, fork_stop, fork_top = zero, zero, row_count * variant_count + one
        while True:
            node = nodes[node_index]
            if node.feature < 0:
                for output in range(width):
                    value = leaf_values[node_index, output]
                    for i in range(row_start, row_stop):
                        base_leaves[output, rows[i]] = value
                    if value != 0:
                        for i in range(fork_start, fork_stop):
                            sums[output, forks[i] >> _ROW_BITS, forks[i] & _ROW_MASK] += value
            else:
                feature = _index(node.feature)
                split = (
                    node.threshold,
                    node.missing_right,
                    node.first_word,
                    node.word_count,
                    min_category,
                )
                fork_left, fork_right = zero, fork_top
                for i in range(fork_start, fork_stop):
                    fork = forks[i]
                    x = values[slots[feature, fork >> _ROW_BITS], fork & _ROW_MASK]
                    is_right = _goes_right(x, split, bits)
                    forks[fork_left] = forks[fork_right] = fork
                    fork_left += one - is_right
                    fork_right += is_right

                row_left, row_right = zero, row_top
                for i in range(row_start, row_stop):
                    row = rows[i]
                    is_right = _goes_right(values[feature, row], split, bits)
                    rows[row_left] = rows[row_right] = row
                    row_left += one - is_right
                    row_right += is_right

                for index in range(variant_counts[feature]):
                    variant = variants[feature, index]
                    slot, tag = slots[feature, variant], variant << _ROW_BITS
                    for i in range(zero, row_left):
                        row = rows[i]
                        is_right = _goes_right(values[slot, row], split, bits)
                        forks[fork_right] = tag | row
                        fork_right += is_right & ~_index(has_forked[variant, row])
                        has_forked[variant, row] |= is_right
                    for i in range(row_top, row_right):
                        row = rows[i]
                        is_left = one - _goes_right(values[slot, row], split, bits)
                        forks[fork_left] = tag | row
                        fork_left += is_left & ~_index(has_forked[variant, row])
                        has_forked[variant, row] |= is_left

                stack[depth, 0] = node.right
                stack[depth, 1] = row_top
                stack[depth, 2] = fork_top
                depth += (row_right > row_top) | (fork_right > fork_top)
                row_top, fork_top = row_right, fork_right
                if row_left or fork_left:
                    node_index = _index(node.left)
                    row_start, row_stop = zero, row_left
                    fork_start, fork_stop = zero, fork_left
                    continue
            if depth == 0:
                break
            depth -= 1
            node_index, row_start, fork_start = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            row_stop, fork_stop = row_top, fork_top
            row_top, fork_top = row_start, fork_start

        for output in range(width):
            for variant in range(variant_count):
                total, leaf = sums[output, variant], base_leaves[output]
                forked = has_forked[variant]
                for position in range(row_count):
                    old = total[position]
                    new = old + leaf[position]
                    total[position] = old if forked[position] else new
        has_forked[:] = 0


@_compile_kernel
def _index_tree(
    nodes: Array, leaf_values: Array, root: int, splits: Array, masks: Array, leaves: Array
) -> int:
    """Fill `leaves` from left to right and `splits` by feature, and return the split count.

    A split's mask has a bit for each leaf that a row can still reach if it goes right there.
    """
    ancestors = np.empty(len(leaves), np.int64)
    first_leaves = np.empty(len(leaves), np.int64)
    node_index, depth, split_count, leaf = root, 0, 0, 0
    while True:
        while nodes[node_index].feature >= 0:
            ancestors[depth], first_leaves[depth] = node_index, leaf
            node_index, depth = nodes[node_index].left, depth + 1
        leaves[leaf] = leaf_values[node_index, 0]
        leaf += 1
        if depth == 0:
            return split_count
        depth -= 1
        node_index, index = ancestors[depth], split_count
        while index and nodes[splits[index - 1]].feature > nodes[node_index].feature:
            splits[index], masks[index] = splits[index - 1], masks[index - 1]
            index -= 1
        splits[index] = node_index
        masks[index] = (_ALL_LEAVES << _index(leaf)) | ~(_ALL_LEAVES << _index(first_leaves[depth]))
        node_index, split_count = nodes[node_index].right, split_count + 1


@njit(_nrt=False, forceinline=True)  # type: ignore[call-overload, untyped-decorator]
def _mask_rows(
    reachable: Array, out: Array, x: Array, split: _Split, mask: Any, bits: Array
) -> None:
    for i in range(len(x)):
        out[i] = reachable[i] & (mask if _goes_right(x[i], split, bits) else _ALL_LEAVES)


@njit(_nrt=False)  # type: ignore[call-overload, untyped-decorator]
def _apply_split_mask(
    reachable: Array, out: Array, x: Array, node: Any, mask: Any, min_category: float, bits: Array
) -> None:
    # Constants give each kind of split a loop of its own, with one comparison in it.
    if node.word_count:
        split = (node.threshold, node.missing_right, node.first_word, node.word_count, min_category)
        _mask_rows(reachable, out, x, split, mask, bits)
    elif node.missing_right:
        _mask_rows(reachable, out, x, (node.threshold, True, 0, 0, min_category), mask, bits)
    else:
        _mask_rows(reachable, out, x, (node.threshold, False, 0, 0, min_category), mask, bits)


@_compile_kernel
def add_small_trees(
    nodes: Array,
    leaf_values: Array,
    bits: Array,
    roots: Array,
    first_outputs: Array,
    min_category: float,
    values: Array,
    slots: Array,
    totals: Array,
) -> None:
    """Like `add_trees`, for single-output trees whose leaves fit the bits of one word.

    Every split is evaluated on every row, which vectorises, and masks out some leaves. The first
    remaining leaf is the row's (QuickScorer; Lucchese et al., 2015). With the splits sorted by
    feature, a variant reevaluates only a range of them: the prefix and suffix masks are reused.
    """
    _, variant_count, row_count = totals.shape
    splits = np.empty(MAX_MASK_LEAVES, np.int64)
    masks = np.empty(MAX_MASK_LEAVES, np.uint64)
    leaves = np.empty(MAX_MASK_LEAVES, totals.dtype)
    base_leaves = np.empty(_MASKED_ROWS, totals.dtype)
    prefix = np.empty((MAX_MASK_LEAVES, _MASKED_ROWS), np.uint64)
    suffix = np.empty((MAX_MASK_LEAVES, _MASKED_ROWS), np.uint64)
    # Two buffers, since a loop that writes where it reads is not vectorised.
    scratch = np.empty((2, _MASKED_ROWS), np.uint64)
    run_starts, run_stops = np.empty(variant_count, np.int64), np.empty(variant_count, np.int64)

    for tree in range(len(roots)):
        split_count = _index_tree(nodes, leaf_values, roots[tree], splits, masks, leaves)
        prefix_stop, suffix_start = 0, split_count
        for variant in range(variant_count):
            start, stop = split_count, 0
            for k in range(split_count):
                feature = nodes[splits[k]].feature
                if slots[feature, variant] != feature:
                    start, stop = min(start, k), k + 1
            run_starts[variant], run_stops[variant] = start, stop
            if stop:
                prefix_stop, suffix_start = max(prefix_stop, start), min(suffix_start, stop)
        suffix_start = min(suffix_start, prefix_stop)
        for i in range(_MASKED_ROWS):
            prefix[0, i] = suffix[split_count, i] = _ALL_LEAVES

        for block_start in range(0, row_count, _MASKED_ROWS):
            block_stop = min(block_start + _MASKED_ROWS, row_count)
            for k in range(prefix_stop):
                node = nodes[splits[k]]
                x = values[node.feature, block_start:block_stop]
                _apply_split_mask(prefix[k], prefix[k + 1], x, node, masks[k], min_category, bits)
            for k in range(split_count - 1, suffix_start - 1, -1):
                node = nodes[splits[k]]
                x = values[node.feature, block_start:block_stop]
                _apply_split_mask(suffix[k + 1], suffix[k], x, node, masks[k], min_category, bits)
            for i in range(block_stop - block_start):
                combined = prefix[suffix_start, i] & suffix[suffix_start, i]
                base_leaves[i] = leaves[_index(_find_first_leaf(combined))]

            for variant in range(variant_count):
                total = totals[first_outputs[tree], variant, block_start:block_stop]
                if not run_stops[variant]:
                    for i in range(len(total)):
                        total[i] += base_leaves[i]
                    continue
                reachable, suffix_mask = prefix[run_starts[variant]], suffix[run_stops[variant]]
                for k in range(run_starts[variant], run_stops[variant]):
                    node = nodes[splits[k]]
                    x = values[slots[node.feature, variant], block_start:block_stop]
                    out = scratch[k & 1]
                    _apply_split_mask(reachable, out, x, node, masks[k], min_category, bits)
                    reachable = out
                for i in range(len(total)):
                    total[i] += leaves[_index(_find_first_leaf(reachable[i] & suffix_mask[i]))]


@_compile_kernel
def compute_softmax(margins: Array) -> Array:
    """As XGBoost and LightGBM compute it: NumPy's exponential differs in the last bit."""
    probabilities = np.empty(margins.shape, margins.dtype)
    divisor = np.empty(1, margins.dtype)
    for row in range(len(margins)):
        max_margin, total = margins[row].max(), 0.0
        for k in range(margins.shape[1]):
            probabilities[row, k] = math.exp(margins[row, k] - max_margin)
            total += probabilities[row, k]
        divisor[0] = total
        for k in range(margins.shape[1]):
            probabilities[row, k] /= divisor[0]
    return probabilities
