"""The independent units that the bootstrap draws, and per-unit sums."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks
from daskeval.metrics.sample import Sample
from daskeval.metrics.uncertainty import create_rng

MAX_UNITS = 2000
_MAX_SPARSE_ROWS = 30_000
_BATCH_CELLS = 2**15

# Maps predictions to pairs of (each row's cell index, the amount that it adds to that cell).
type Entries = Callable[[LabeledPredictions], Iterable[tuple[Values, Values]]]


def get_weights(predictions: LabeledPredictions) -> Array:
    return np.ones(len(predictions.truth)) if predictions.weights is None else predictions.weights


class Units(NamedTuple):
    """The resampling unit of each row: its group, or the row itself.

    Above `MAX_UNITS`, units are merged at random into that many buckets. The buckets are
    independent and identically distributed too, so resampling them estimates the same variance.
    """

    codes: Array
    size: int

    @classmethod
    def from_sample(cls, sample: Sample, seed: int) -> Units:
        groups = sample.groups
        size = len(sample.predictions.truth) if groups is None else groups.size
        if size <= MAX_UNITS:
            codes = np.arange(size, dtype=np.int16)
        else:
            codes = create_rng(seed, 0).integers(MAX_UNITS, size=size, dtype=np.int16)
        return cls(codes if groups is None else codes[groups.codes], min(size, MAX_UNITS))

    def take(self, rows: Array | slice) -> Units:
        return Units(self.codes[rows], self.size)

    def build_table(
        self, predictions: LabeledPredictions, cell_count: int, iter_entries: Entries
    ) -> Any:
        """The total that each unit (columns) adds to each cell (rows); sparse for few rows."""
        if len(self.codes) <= _MAX_SPARSE_ROWS:
            cell_indices, amounts = zip(*iter_entries(predictions), strict=True)
            coordinates = np.concatenate(cell_indices), np.tile(self.codes, len(cell_indices))
            entries = np.concatenate(amounts, dtype=float), coordinates
            return sparse.csr_array(entries, (cell_count, self.size))
        table = np.zeros(cell_count * self.size)
        for rows in iter_chunks(len(self.codes)):
            for cell, amount in iter_entries(predictions.take(rows)):
                index = np.multiply(cell, self.size, dtype=np.intp) + self.codes[rows]
                np.add.at(table, index, amount.astype(float, copy=False))
        return table.reshape(cell_count, self.size)

    def draw_counts(self, resamples: int, seed: int) -> Array:
        """How often each unit (rows) is drawn in each resample (columns)."""
        bits, width = create_rng(seed, 1).bit_generator, _BATCH_CELLS // self.size
        width = min(width, resamples + 1) // 2 * 2
        columns = np.tile(np.arange(width, dtype=np.uint64), self.size)
        batches = []
        for _ in range(0, resamples, width):
            # Scaling 32 random bits is twice as fast as `integers`, and uniform to within 5e-7.
            random_bits = bits.random_raw(len(columns) // 2).view(np.uint32)
            draws = np.multiply(random_bits, self.size, dtype=np.uint64)
            draws >>= 32
            draws *= width
            draws += columns
            counts = np.bincount(draws.view(np.int64), minlength=len(draws))
            batches.append(counts.reshape(self.size, width).astype(np.uint8))
        return np.hstack(batches)[:, :resamples]
