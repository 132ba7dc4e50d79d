"""Binning of sorted scores into a bounded number of bins, for resampling and plotting."""

from collections.abc import Callable

import numpy as np

from daskeval.metrics import ranking as formulas
from daskeval.metrics.outcomes import CHUNK_ROWS, Array
from daskeval.metrics.ranking import RankFormula, Ranking, SortedScores

_MAX_EXACT_POSITIVES = 100
_QUANTILE_BIN_COUNT = 32
_TAIL_GROWTH = 1.4
_THRESHOLD_GROWTH = 1.1
_MIN_LOOKUP_ROWS = 100_000
_DROPPED_BITS = 15


def _create_geometric_offsets(limit: int, growth: float) -> Array:
    """Offsets 0, 1, 2, ... whose spacing grows by the factor `growth`, up to `limit`."""
    return np.asarray(growth ** np.arange(np.log(limit + 1) / np.log(growth))).astype(np.intp) - 1


def select_grid_keys(scores: SortedScores, count: int, growth: float = _TAIL_GROWTH) -> Array:
    """Keys at `count` weighted quantiles, and denser in both tails, where single rows matter."""
    row_count = len(scores.keys)
    if row_count <= count:
        return scores.keys
    quantiles = np.arange(1, count) / count
    if scores.cumulative is None:
        uniform_indices = (quantiles * row_count).astype(np.intp)
    else:
        uniform_indices = scores.cumulative[1:].searchsorted(quantiles * scores.total)
    tail_length = min(row_count, int(row_count / count / (growth - 1)) + 1)
    tail = _create_geometric_offsets(tail_length, growth)
    return scores.keys.take(np.concatenate([uniform_indices, tail, row_count - 1 - tail]))


def find_quantile_keys(ranking: Ranking, quantiles: Array) -> Array:
    """The first key at which the cumulative weight of both classes reaches each quantile."""
    classes = ranking.positives, ranking.negatives
    target_weights = quantiles * (classes[0].total + classes[1].total) / formulas.ROUNDING_FACTOR

    def search_weights(keys: Array) -> Array:
        cumulative = classes[0].sum_weight_through(keys) + classes[1].sum_weight_through(keys)
        return np.asarray(cumulative.searchsorted(target_weights))

    # Search a coarse grid of each class, then only the rows between the two grid points found.
    nearby_keys = []
    for scores in classes:
        if len(scores.keys):
            stride = int(np.sqrt(len(scores.keys)))
            ends = search_weights(scores.keys[::stride])[:, None] * stride
            nearby_keys.append(scores.keys.take(ends - np.arange(stride + 1), mode="clip").ravel())
    candidates = np.sort(np.concatenate(nearby_keys))
    return candidates.take(search_weights(candidates), mode="clip")


def compute_bin_edges(ranking: Ranking, formula: RankFormula) -> Array:
    """The upper edge of each bin. Rows in one bin are resampled as ties.

    With few positives each has a separate bin, which is exact. Otherwise the bins are narrowest
    where the metric is most sensitive.
    """
    positives, negatives = ranking.positives, ranking.negatives
    if len(positives.keys) <= _MAX_EXACT_POSITIVES:
        keys = isolated_keys = positives.keys
    else:
        grids = [select_grid_keys(scores, _QUANTILE_BIN_COUNT) for scores in (positives, negatives)]
        keys = np.sort(np.concatenate([*grids, *_select_threshold_keys(ranking, formula)]))
        isolated_keys = keys[1:][keys[1:] == keys[:-1]]
    lower_edges = np.nextafter(isolated_keys, -np.inf)
    edges = np.unique(np.concatenate([keys, lower_edges, [np.inf]], dtype=keys.dtype))
    # Merging adjacent bins without positives changes no metric.
    has_positives = np.diff(positives.keys.searchsorted(edges, "right"), prepend=0) > 0
    return edges.compress(np.append(has_positives[:-1] | has_positives[1:], True))


def create_bin_finder(edges: Array, row_count: int) -> Callable[[Array], Array]:
    """A function from keys to bin indices, optimized for `row_count` keys in total."""
    inner_edges = edges[:-1]
    if row_count < _MIN_LOOKUP_ROWS:
        return inner_edges.searchsorted

    def get_leading_bits(keys: Array) -> Array:
        return keys.astype(np.float32).view(np.uint32) >> _DROPPED_BITS

    # A key's leading bits determine its bin, unless an edge has the same leading bits.
    starts = np.arange(0, 2**32, 2**_DROPPED_BITS, dtype=np.uint32).view(np.float32)
    lookup = inner_edges.searchsorted(starts).astype(np.int16)
    lookup[get_leading_bits(np.append(inner_edges, [0.0, -0.0]))] = -1

    def find_bins(keys: Array) -> Array:
        bins = lookup.take(get_leading_bits(keys))
        ambiguous_rows = np.flatnonzero(bins < 0)
        bins[ambiguous_rows] = inner_edges.searchsorted(keys[ambiguous_rows])
        return bins

    return find_bins


def has_threshold(formula: RankFormula) -> bool:
    return formula.terms not in (formulas.roc_auc, formulas.average_precision)


def _select_threshold_keys(ranking: Ranking, formula: RankFormula) -> list[Array]:
    if not has_threshold(formula):
        return []
    if formula.terms is formulas.precision_at_top:
        threshold = find_quantile_keys(ranking, np.array([formula.parameter]))[0]
    else:
        terms = (formula.terms(steps, formula.parameter)[0] for steps in ranking.iter_steps())
        peaks = [(t.max(), chunk * CHUNK_ROWS + t.argmax()) for chunk, t in enumerate(terms)]
        threshold = ranking.positives.keys[max(peaks, key=lambda peak: peak[0])[1]]
    nearby_keys = []
    for scores in (ranking.positives, ranking.negatives):
        if row_count := len(scores.keys):
            offsets = _create_geometric_offsets(int(10 * np.sqrt(row_count)), _THRESHOLD_GROWTH)
            rows = scores.keys.searchsorted(threshold) + np.concatenate([offsets, -offsets])
            nearby_keys.append(scores.keys[np.unique(rows.clip(0, row_count - 1))])
    return nearby_keys
