"""Hold-out splits, bootstrap resamples, row samples and label permutations."""

from collections.abc import Iterator

import numpy as np

from daskeval.data.features import Array
from daskeval.data.labels import count_codes, get_code_dtype
from daskeval.data.randomness import create_rng
from daskeval.data.splits import (
    InsufficientDataError,
    Splits,
    assign_group_blocks,
    assign_time_blocks,
    mask_to_indices,
)
from daskeval.data.targets import Targets, get_group_labels

TRAIN, VALIDATION, TEST, UNUSED = range(4)


def assign_holdout_parts(targets: Targets, validation: float, test: float, seed: int) -> Array:
    """TRAIN, VALIDATION, TEST or UNUSED for each row."""
    fractions = np.array([1 - validation - test, validation, test])
    used_parts = np.flatnonzero(fractions).astype(np.int8)
    rng = create_rng(seed, "holdout")
    if targets.time is not None:
        blocks = assign_time_blocks(targets, fractions[used_parts], seed)
        parts = np.append(used_parts, np.int8(UNUSED))[blocks]
        # A group that starts early can extend into a later part, which would leak future rows.
        for part in used_parts[1:]:
            parts[(parts < part) & (targets.time >= targets.time[parts == part].min())] = UNUSED
        return parts
    if targets.groups is not None:
        return used_parts[assign_group_blocks(targets, fractions[used_parts], rng)]
    sizes = count_codes(targets.codes, len(targets.classes))
    test_counts = _apportion_total(sizes, max(1, round(test * targets.row_count)))
    validation_size = max(validation > 0, round(validation * targets.row_count))
    validation_counts = _apportion_total(sizes - test_counts, validation_size)
    train_counts = sizes - test_counts - validation_counts
    counts = np.stack([train_counts, validation_counts, test_counts], axis=1)
    if counts[:, TRAIN].sum() < 2:
        raise InsufficientDataError(
            f"The hold-out must leave rows to train on, but there are only {targets.row_count} "
            "in all. Lower test_size or validation_size."
        )
    parts = np.empty(targets.row_count, np.int8)
    for label, class_counts in enumerate(counts):
        members = np.repeat(np.arange(3, dtype=np.int8), class_counts)
        parts[targets.codes == label] = rng.permutation(members)
    return parts


def get_part_rows(parts: Array, part: int) -> Array:
    return mask_to_indices(parts == part)


def _apportion_total(sizes: Array, total: int) -> Array:
    """Divide `total` in proportion to `sizes`, by the largest remainder method."""
    counts, remainders = np.divmod(sizes * total, max(1, sizes.sum()))
    counts[np.argsort(-remainders, kind="stable")[: total - counts.sum()]] += 1
    return np.asarray(counts)


def _iter_code_indices(codes: Array) -> Iterator[Array]:
    """Yield the row indices of each code that occurs, in code order."""
    sizes = count_codes(codes, int(codes.max()) + 1)
    if len(sizes) <= 32:
        return (mask_to_indices(codes == int(code)) for code in np.flatnonzero(sizes))
    return iter(np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes[sizes > 0])[:-1]))


def draw_bootstrap_counts(targets: Targets, seed: int, resample: int) -> Array:
    """The multiplicity of each row in a bootstrap resample, stratified or drawn by group."""
    rng = create_rng(seed, "bootstrap", resample)
    if targets.groups is not None:
        codes = np.flatnonzero(np.bincount(targets.groups))
        draw_counts = np.bincount(rng.choice(codes, len(codes)), minlength=codes[-1] + 1)
        return draw_counts.astype(np.uint8)[targets.groups]
    counts = np.zeros(targets.row_count, np.uint8)
    for members in _iter_code_indices(targets.codes):
        size, class_counts = len(members), np.zeros(len(members), np.uint8)
        np.add.at(class_counts, rng.integers(size, size=size, dtype=np.int32), np.uint8(1))
        counts[members] = class_counts
    return counts


def expand_row_counts(counts: Array) -> Array:
    blocks = range(0, len(counts), 2**20)
    rows = np.arange(len(counts), dtype=np.int32)
    return np.concatenate([np.repeat(rows[i : i + 2**20], counts[i : i + 2**20]) for i in blocks])


def sample_rows(
    targets: Targets, rows: Array | None, size: int, seed: int, min_class_rows: int = 1
) -> Array:
    """A sorted, stratified sample of at most `size` rows, with `min_class_rows` per class."""
    rows = np.arange(targets.row_count, dtype=np.int32) if rows is None else rows
    if len(rows) <= size:
        return np.sort(rows)
    labels = np.zeros(len(rows), np.int8) if targets.labels is None else targets.labels[rows]
    sizes = count_codes(labels, int(labels.max()) + 1)
    sizes = sizes[sizes > 0]
    reserved_counts = np.minimum(sizes, max(1, min(min_class_rows, size // len(sizes))))
    counts = reserved_counts + _apportion_total(
        sizes - reserved_counts, max(0, size - reserved_counts.sum())
    )
    rng = create_rng(seed, "sample")
    class_samples = [
        members[rng.choice(len(members), count, replace=False, shuffle=False)]
        for members, count in zip(_iter_code_indices(labels), counts, strict=True)
    ]
    return np.sort(rows.take(np.concatenate(class_samples)))


def assign_fold_blocks(splits: Splits, split_count: int, row_count: int) -> Array:
    """For each row, the 1-based index of the split that tests it, or 0 if none does."""
    blocks = np.zeros(row_count, get_code_dtype(split_count + 1))
    for split in range(split_count):
        blocks[splits.get_test_rows(split)] = split + 1
    return blocks


def shuffle_labels(
    targets: Targets, blocks: Array | None, between_groups: bool, seed: int, *keys: int
) -> Array:
    """Permute the labels within each block. With groups, permute them between whole groups."""
    rng = create_rng(seed, "label-shuffle", *keys)
    if targets.groups is None:
        return _shuffle_within_blocks(targets.codes, blocks, rng)
    if not between_groups:
        return _permute_mixed_groups(targets.codes, targets.groups, blocks, rng)
    labels = get_group_labels(targets)
    # Unused group codes form a separate block.
    group_block = np.zeros(len(labels), np.int32)
    group_block[targets.groups] = 1 if blocks is None else blocks + 1
    return _shuffle_within_blocks(labels, group_block, rng)[targets.groups]


def _permute_mixed_groups(
    labels: Array, groups: Array, blocks: Array | None, rng: np.random.Generator
) -> Array:
    """Give each group the labels of a similarly sized group, tiled to its size and permuted.

    Permuting only within groups would change little if most groups have one label.
    """
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    group_block = np.zeros(len(sizes), np.int64)
    group_block[groups] = 0 if blocks is None else blocks
    size_bin = np.frexp(sizes)[1]
    strata = np.unique(group_block * 64 + size_bin, return_inverse=True)[1]
    donors = _shuffle_within_blocks(np.arange(len(sizes)), strata, rng)
    by_group = np.argsort(groups, kind="stable")
    donor_labels = _shuffle_within_blocks(labels, groups, rng)[by_group]
    shuffled_values = np.empty_like(labels)
    for first in range(0, len(labels), 2**20):
        rows = by_group[first : first + 2**20]
        recipient, donor = groups[rows], donors[groups[rows]]
        offset = np.arange(first, first + len(rows)) - starts[recipient]
        shuffled_values[rows] = donor_labels[starts[donor] + offset % sizes[donor]]
    # Tiling repeats the donor's first labels, which must not correlate with row order.
    return _shuffle_within_blocks(shuffled_values, groups, rng)


def _shuffle_within_blocks(values: Array, blocks: Array | None, rng: np.random.Generator) -> Array:
    if blocks is None:
        return rng.permutation(values)
    shuffled_values = values.copy()
    if blocks.max() < 32:
        for members in _iter_code_indices(blocks):
            shuffled_values[members] = rng.permutation(values[members])
    else:
        order = rng.permutation(len(values))
        order = order[np.argsort(blocks[order], kind="stable")]
        shuffled_values[np.argsort(blocks, kind="stable")] = values[order]
    return shuffled_values
