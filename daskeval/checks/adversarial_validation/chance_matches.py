"""How many of the rows that two sets share are explained by coarse features.

Rows that coincide by chance have near matches too: rows that differ in just one block of features.
Copies, such as those of oversampling, have none. Duplicates inside a set are not used here.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from daskeval.data.encoding import hash_rows
from daskeval.data.features import Array, Features, get_column_values
from daskeval.data.targets import Targets, hash_values

_MAX_BLOCKS, _WORD_BLOCKS = 64, 8
# Adjacent features are joined until two rows rarely agree on them, which keeps a one-hot
# encoding in one block. A remainder that agrees more often than the second rate is no block.
_BLOCK_AGREEMENT, _MAX_AGREEMENT = 0.1, 0.5
# Features depend on each other, so exact matches are likelier than their marginals suggest.
_DEPENDENCE_FACTOR = 3
_MIN_EXPECTED_MATCHES = 0.5
# The label disagreement among copies, as a fraction of that among unrelated rows.
_MAX_COPY_DISAGREEMENT = 0.1
# Without labels, a table in which fewer rows are unique is taken to have coarse features.
_MIN_UNIQUE_FRACTION = 0.2
_MAX_CLASSES_TESTED = 3
# A frequent row among unique ones, such as a form's defaults, recurs in any new sample.
_MIN_POINT_MASS_ROWS, _MIN_UNIQUE_BESIDE_POINT_MASS = 8, 0.5
MAX_LEAK_P_VALUE = 0.001


class ChanceMatches(NamedTuple):
    """The fraction of shared rows that chance may explain, and the p-value of a clear excess."""

    fraction: float = 1.0
    p_value: float = 1.0


def estimate_chance_matches(
    train: Features, test: Features, train_targets: Targets, columns: tuple[int, ...]
) -> ChanceMatches:
    train_count = train.shape[0]
    hashes = np.concatenate([hash_rows(table, columns) for table in (train, test)])
    patterns, distinct_hashes = pd.factorize(hashes)
    train_counts = np.bincount(patterns[:train_count], minlength=len(distinct_hashes))
    test_counts = np.bincount(patterns[train_count:], minlength=len(distinct_hashes))
    is_shared = (train_counts > 0) & (test_counts > 0)
    if not is_shared.any():
        return ChanceMatches()
    first_rows = np.unique(patterns, return_index=True)[1]
    parts = np.hstack([_hash_parts(table, columns) for table in (train, test)])[:, first_rows]
    blocks = _merge_parts(parts)
    partitions = [blocks, *_partition_key_parts(parts)]

    def compute_probabilities(in_subset: Array) -> Array:
        estimates = (
            _compute_match_probabilities(partition, in_subset, patterns[:train_count], test_counts)
            for partition in partitions
        )
        return max(estimates, key=lambda estimate: estimate[test_counts > 0].sum())

    probabilities = compute_probabilities(train_counts > 0)
    is_point_mass = np.zeros(len(distinct_hashes), bool)
    is_repeated = (probabilities < 0.5) & (train_counts > 1)
    subsets = [train_counts > 0]
    if (labels := train_targets.labels) is None:
        is_mixed = np.zeros(len(distinct_hashes), bool)
        is_lookup = np.mean((train_counts + test_counts)[patterns] == 1) < _MIN_UNIQUE_FRACTION
    else:
        train_patterns = patterns[:train_count]
        has_other_label = labels != labels[first_rows[train_patterns]]
        is_mixed = np.bincount(train_patterns, has_other_label, len(distinct_hashes)) > 0
        limit = _MAX_COPY_DISAGREEMENT * (1 - _compute_agreement(labels))
        limit += probabilities[train_counts > 0].mean()  # A chance match may have another label.
        is_lookup = is_mixed[is_repeated].sum() > limit * is_repeated.sum()
        # An oversampled class has few distinct rows, which makes its copies stand out.
        by_class = [
            np.bincount(train_patterns[labels == code], minlength=len(distinct_hashes)) > 0
            for code in np.unique(labels)
        ]
        for in_class in by_class:
            # Oversampling repeats a class's rows evenly, so it leaves few of them unique.
            if np.mean(train_counts[in_class] == 1) > _MIN_UNIQUE_BESIDE_POINT_MASS:
                is_point_mass |= in_class & (train_counts >= _MIN_POINT_MASS_ROWS)
        subsets += sorted(by_class, key=np.count_nonzero)[:_MAX_CLASSES_TESTED]
    if is_lookup:  # Such as a shop's attributes, repeated in each of its rows.
        return ChanceMatches()
    candidates = []
    for in_subset in subsets:
        probabilities = np.where(is_point_mass & in_subset, 1, compute_probabilities(in_subset))
        expected_count = probabilities[test_counts > 0].sum() + _MIN_EXPECTED_MATCHES
        p_value = pdtrc(np.count_nonzero(is_shared & in_subset) - 1, expected_count)
        is_copy = in_subset & ~(is_mixed & is_repeated)
        excess = max(0.0, float(test_counts[is_copy].sum() - probabilities @ test_counts))
        if (p_value := len(subsets) * p_value) <= MAX_LEAK_P_VALUE:
            fraction = float(1 - excess / test_counts[is_shared].sum())
            candidates.append(ChanceMatches(fraction, float(p_value)))
    return min(candidates, default=ChanceMatches())


def _hash_parts(X: Features, columns: tuple[int, ...]) -> Array:
    """Hashes by part and row. A part is a few adjacent features, or a word of the only one."""
    if len(columns) > 1:
        chunks = np.array_split(columns, min(len(columns), _MAX_BLOCKS))
        return np.stack([hash_rows(X, chunk.tolist()) for chunk in chunks])
    texts = get_column_values(X, columns[0]).astype("str")
    words = texts.str.split(n=_WORD_BLOCKS - 1, expand=True).reindex(columns=range(_WORD_BLOCKS))
    return np.stack([hash_values(values) for _, values in words.items()])


def _merge_parts(parts: Array) -> list[Array]:
    blocks: list[Array] = []
    open_block = np.zeros(parts.shape[1], np.uint64)
    for index, part in enumerate(parts):
        open_block = open_block + pd.util.hash_array(part + np.uint64(index))
        if _compute_agreement(open_block) <= _BLOCK_AGREEMENT:
            blocks.append(open_block)
            open_block = np.zeros_like(open_block)
    if blocks and _compute_agreement(open_block) > _MAX_AGREEMENT:
        return [*blocks[:-1], blocks[-1] + open_block]
    return [*blocks, open_block]


def _partition_key_parts(parts: Array) -> list[list[Array]]:
    """Two blocks of the coarsest parts that determine all others, if some parts are redundant.

    Features derived from the same inputs change together, which leaves no near matches.
    """
    keys, distinct_count = [np.zeros(parts.shape[1], np.uint64)], 1
    for index in np.argsort([len(pd.unique(part)) for part in parts], kind="stable"):
        key = keys[-1] + pd.util.hash_array(parts[index] + np.uint64(index))
        if (count := len(pd.unique(key))) > distinct_count:
            keys.append(key)
            distinct_count = count
    if not 2 <= len(keys) - 1 < len(parts):
        return []
    blocks = [keys[-2], keys[-1] - keys[-2]]
    return [blocks] if max(map(_compute_agreement, blocks)) <= _MAX_AGREEMENT else []


def _compute_agreement(hashes: Array) -> float:
    """The probability that two different entries are equal."""
    counts = np.unique_counts(hashes).counts
    return float(counts @ (counts - 1) / max(1, len(hashes) * (len(hashes) - 1)))


def _compute_match_probabilities(
    blocks: list[Array], in_subset: Array, train_patterns: Array, test_counts: Array
) -> Array:
    """For each distinct row, a bound on the probability of an equal one in the subset by chance.

    Each block gives an estimate; the one that explains the most test rows counts.
    """
    if len(blocks) == 1:  # With no near matches to count, the other classes show the coarseness.
        other_patterns = train_patterns[~in_subset[train_patterns]]
        rate = (
            in_subset.sum() * _compute_agreement(other_patterns) if len(other_patterns) > 1 else 1
        )
        return np.full(len(in_subset), min(1, _DEPENDENCE_FACTOR * rate))
    total = np.sum(blocks, axis=0, dtype=np.uint64)
    estimates: list[Array] = []
    for block in blocks:
        cells = pd.factorize(total - block)[0]
        near_match_counts = np.bincount(cells, in_subset)[cells] - in_subset
        agreement = _compute_agreement(block)
        rates = near_match_counts * agreement / (1 - agreement)
        estimates.append(np.minimum(1, _DEPENDENCE_FACTOR * rates))
    return max(estimates, key=lambda probabilities: probabilities[test_counts > 0].sum())
