"""Random streams derived from (seed, purpose, keys), so that any worker can reproduce them."""

import zlib

import numpy as np

from daskeval.data.features import Array

_NOISE_BLOCK_CELLS = 2**16


def create_rng(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    entropy = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *keys))
    return np.random.Generator(np.random.SFC64(entropy))


def draw_permutation(row_count: int, seed: int, purpose: str, *keys: int) -> Array:
    order = np.arange(row_count, dtype=np.int32)
    create_rng(seed, purpose, *keys).shuffle(order)
    return order


def draw_replacement_indices(
    row_count: int, fraction: float, seed: int, repeat: int, column: int
) -> Array:
    """The identity row indices, with `fraction` of them replaced by uniform random indices."""
    rng = create_rng(seed, "redraw", repeat, column)
    order = np.arange(row_count, dtype=np.int32)
    redrawn_rows = np.flatnonzero(rng.random(row_count, np.float32) < fraction)
    order[redrawn_rows] = rng.integers(row_count, size=len(redrawn_rows))
    return order


def draw_standard_noise(seed: int, repeat: int, start: int, stop: int, column_count: int) -> Array:
    """Rows `start` to `stop` of an unbounded, reproducible matrix of standard normal draws."""
    block_rows = max(1, _NOISE_BLOCK_CELLS // max(column_count, 1))
    first = start - start % block_rows
    noise = np.empty((stop - first, column_count))
    for row in range(first, stop, block_rows):
        block = noise[row - first : row - first + block_rows]
        create_rng(seed, "noise", repeat, row // block_rows).standard_normal(out=block)
    return noise[start - first :]
