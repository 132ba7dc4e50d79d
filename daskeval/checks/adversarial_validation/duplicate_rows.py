"""Test rows that duplicate training rows, against the matches expected by chance."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from daskeval.checks.adversarial_validation.chance_matches import (
    ChanceMatches,
    estimate_chance_matches,
)
from daskeval.data.encoding import hash_rows
from daskeval.data.features import Array, Features
from daskeval.engine.graph.nodes import Aggregation, CallNode, MapReduceNode, Node, collect_args
from daskeval.evaluation.context.dataset import RowSubset

_BLOCK_ROWS = 2**20


def build_overlap_node(
    train_sample: RowSubset, test_sample: RowSubset, columns: tuple[int, ...]
) -> Node:
    """Compare all rows of both datasets on `columns`. The samples estimate the chance matches."""
    hashes = [
        MapReduceNode(
            _HASH, d.table, None, (), (columns,), estimated_bytes=8 * d.statistics.row_count
        )
        for d in (train_sample.data, test_sample.data)
    ]
    samples = (train_sample.take_features(), test_sample.take_features(), train_sample.targets)
    return CallNode(_measure_overlap, *hashes, CallNode(estimate_chance_matches, *samples, columns))


def _hash_chunk(
    prepared_input: tuple[Features], row_range: range, node_args: list[tuple[Any, ...]]
) -> list[Array]:
    return [hash_rows(prepared_input[0], columns) for (columns,) in node_args]


_HASH = Aggregation(collect_args, _hash_chunk, np.concatenate)


def _measure_overlap(train: Array, test: Array, chance: ChanceMatches) -> dict[str, float]:
    train, shared_count = np.sort(train), 0
    for start in range(0, len(test), _BLOCK_ROWS):
        block = np.sort(test[start : start + _BLOCK_ROWS])
        is_shared = train.take(train.searchsorted(block), mode="clip") == block
        shared_count += int(np.count_nonzero(is_shared))
    equals_previous = np.concatenate([[False], train[1:] == train[:-1], [False]])
    # A new row from the same distribution has a duplicate about as often as a training row does.
    duplicate_count = int(np.count_nonzero(equals_previous[1:] | equals_previous[:-1]))
    shared_fraction, expected = shared_count / len(test), duplicate_count / len(train)
    pooled_rate = (shared_count + duplicate_count) / (len(test) + len(train))
    # Duplicates come in pairs, which doubles the variance of the training set's fraction.
    error = np.sqrt(pooled_rate * (1 - pooled_rate) * (1 / len(test) + 2 / len(train)))
    p_value = float(ndtr((expected - shared_fraction) / error)) if error else 1.0
    # Copies made before the split raise both rates alike, but not that of near matches.
    if chance.p_value < 1:
        expected, p_value = (
            min(expected, shared_fraction * chance.fraction),
            min(p_value, chance.p_value),
        )
    return {
        "rows": shared_count,
        "share": shared_fraction,
        "expected_share": expected,
        "p_value": p_value,
    }
