"""The variance and confidence interval of a binary, unweighted AUC."""

import math

import numpy as np
from scipy import special

from daskeval.metrics.outcomes import Array, LabeledPredictions, Values, iter_chunks
from daskeval.metrics.proportions import INSUFFICIENT_GROUPS, compute_jackknife_variance
from daskeval.metrics.ranking import Ranking, SortedScores, search_bounds
from daskeval.metrics.sample import Groups, Sample
from daskeval.metrics.uncertainty import Interval, compute_critical_value

# Large enough that searching for a sorted chunk seldom misses the cache.
_SEARCH_ROWS = 2**18


def _rank_keys(reference: Array, sorted_keys: Array) -> Array:
    """Twice the number of `reference` values below each key; ties count half."""
    return np.asarray(np.add(*search_bounds(reference, sorted_keys)))


def compute_delong_variance(ranking: Ranking, auc: float) -> float:
    def compute_term(scores: SortedScores, other: SortedScores, mean: float) -> float:
        squares = 0.0
        for rows in iter_chunks(len(scores.keys)):
            ranks = _rank_keys(other.keys, scores.keys[rows])
            squares += np.square(ranks / (2 * other.total) - mean).sum()
        return float(squares / (scores.total * (scores.total - 1)))

    positives, negatives = ranking.positives, ranking.negatives
    return compute_term(positives, negatives, 1 - auc) + compute_term(negatives, positives, auc)


def _compute_doubled_ranks(
    predictions: LabeledPredictions, reference: SortedScores, rows: Array
) -> Array:
    """For each masked row, twice the count of higher `reference` scores; ties count half."""
    assert predictions.scores is not None
    ranks, offset = np.empty(np.count_nonzero(rows), np.uint32), 0
    for chunk in iter_chunks(len(rows), _SEARCH_ROWS):
        scores = predictions.scores[chunk].compress(rows[chunk])
        keys = -scores.astype(reference.keys.dtype, copy=False)
        order = keys.argsort()
        ranks[offset : offset + len(keys)][order] = _rank_keys(reference.keys, keys[order])
        offset += len(keys)
    return ranks


def compute_placements(sample: Sample) -> tuple[Array, Array]:
    """The doubled ranks of positive rows among negative ones, and the reverse, in row order."""
    predictions, ranking = sample.predictions, sample.ranking
    is_positive = predictions.mask_positives()
    return (
        _compute_doubled_ranks(predictions, ranking.negatives, is_positive),
        _compute_doubled_ranks(predictions, ranking.positives, ~is_positive),
    )


def compute_paired_delong_variance(a: tuple[Array, Array], b: tuple[Array, Array]) -> float:
    """The variance of the difference between two models' AUCs, from their placements."""
    variance = 0.0
    for first, second, other_count in zip(a, b, (len(a[1]), len(a[0])), strict=True):
        row_count = len(first)
        mean = (int(first.sum()) - int(second.sum())) / row_count
        squares = sum(
            np.square(np.subtract(first[chunk], second[chunk], dtype=float) - mean).sum()
            for chunk in iter_chunks(row_count)
        )
        variance += squares / (4.0 * other_count * other_count * row_count * (row_count - 1))
    return variance


def _compute_group_jackknife(sample: Sample, groups: Groups) -> tuple[Values, Values]:
    """The exact leave-one-group-out jackknife: subtracts each group's misordered pairs."""
    is_positive = sample.predictions.mask_positives()
    positives, negatives = groups.sum_weights(is_positive), groups.sum_weights(~is_positive)
    # All counts of pairs are doubled, so that ties stay integers.
    pairs, sizes = np.zeros((3, groups.size)), positives + negatives
    is_large = sizes > _SEARCH_ROWS
    for code in np.flatnonzero(is_large):
        pairs[:, code] = _count_large_group_pairs(sample, groups.codes == code)
    group_batches = np.where(is_large, -1, (sizes * ~is_large).cumsum() // _SEARCH_ROWS)
    batches = group_batches.astype(np.int16)[groups.codes]
    for batch in np.unique(group_batches[~is_large]):
        pairs += _count_group_pairs(sample, groups, np.flatnonzero(batches == batch))
    positive_pairs, ordered_pairs, within_pairs = pairs
    negative_pairs = 2 * positives.sum() * negatives - ordered_pairs
    # A within-group pair is subtracted twice, so it is added back once.
    misordered_pairs = positive_pairs.sum() - positive_pairs - negative_pairs + within_pairs
    misordered_pairs /= 2 * (positives.sum() - positives) * (negatives.sum() - negatives)
    return compute_jackknife_variance(misordered_pairs, np.ones(groups.size, bool))


def _count_group_pairs(sample: Sample, groups: Groups, rows: Array) -> Array:
    """For each group, doubled counts of: all negatives ranked above its positives, all positives
    ranked above its negatives, and its negatives ranked above its positives."""
    predictions, ranking = sample.predictions, sample.ranking
    assert predictions.scores is not None
    keys = -predictions.scores[rows].astype(ranking.positives.keys.dtype, copy=False)
    order = keys.argsort()
    keys, rows = keys[order], rows[order]
    codes, is_positive = groups.codes[rows], predictions.truth[rows] == predictions.positive
    # One integer that sorts by group, then by descending score.
    sort_keys = np.append(0, keys[1:] != keys[:-1]).cumsum() + codes * np.int64(len(rows))
    pairs, class_keys = [], []
    for mask, other in ((is_positive, ranking.negatives), (~is_positive, ranking.positives)):
        ranks = _rank_keys(other.keys, keys.compress(mask))
        pairs.append(np.bincount(codes.compress(mask), ranks, groups.size))
        class_keys.append(np.sort(sort_keys.compress(mask)))
    positive_keys, negative_keys = class_keys
    key_groups = positive_keys // len(rows)
    group_starts = negative_keys.searchsorted(key_groups * len(rows))
    within_pairs = _rank_keys(negative_keys, positive_keys) - 2 * group_starts
    return np.array([*pairs, np.bincount(key_groups, within_pairs, groups.size)])


def _count_large_group_pairs(sample: Sample, rows: Array) -> list[float]:
    """`_count_group_pairs` for one large group. `rows` is a mask, to avoid an index array."""

    def count_pairs(scores: SortedScores, reference: SortedScores) -> float:
        chunks = (scores.keys[chunk] for chunk in iter_chunks(len(scores.keys)))
        return float(sum(_rank_keys(reference.keys, keys).sum() for keys in chunks))

    overall, group = sample.ranking, Ranking(sample.predictions, rows)
    return [
        count_pairs(group.positives, overall.negatives),
        count_pairs(group.negatives, overall.positives),
        count_pairs(group.positives, group.negatives),
    ]


def compute_auc_variance(auc: float, positives: float, negatives: float) -> float:
    """Newcombe's model of the variance of an estimated AUC, from the class sizes alone."""
    mean_peer_count = (positives + negatives) / 2 - 1
    inflation = 1 + mean_peer_count * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return auc * (1 - auc) * inflation / (positives * negatives)


def compute_newcombe_interval(
    auc: float, positives: float, negatives: float, z: float
) -> tuple[float, float]:
    """Newcombe's score interval: the AUCs within `z` of their standard errors of `auc`."""
    from scipy.optimize import brentq

    def find_lower_limit(estimate: float) -> float:
        def compute_excess(a: float) -> float:
            return estimate - a - z * math.sqrt(compute_auc_variance(a, positives, negatives))

        upper = min(estimate, 1 - 1e-15)  # A perfect AUC is a root too, so the search excludes it.
        return float(brentq(compute_excess, 0, upper, xtol=1e-14)) if estimate > 0 else 0.0

    return find_lower_limit(auc), 1 - find_lower_limit(1 - auc)


def compute_auc_interval(
    sample: Sample, auc: float, center: float, level: float, use_wald: bool
) -> Interval:
    """The confidence interval around `center`; `use_wald` selects DeLong's symmetric one."""
    sizes = sample.class_sizes
    if sample.groups is None:
        method, z = "delong-newcombe", float(compute_critical_value(level))
        variance = compute_delong_variance(sample.ranking, auc)
    else:
        group_count = min(size.units for size in sizes)
        if group_count <= 1:
            return Interval(missing_reason=f"for one class, {INSUFFICIENT_GROUPS}")
        variance, effective_groups = _compute_group_jackknife(sample, sample.groups)
        method = "group jackknife"
        z = float(compute_critical_value(level, min(group_count, effective_groups)))
    std = math.sqrt(variance)
    if not (std > 1e-14 and 0 < auc < 1):
        low, high = compute_newcombe_interval(center, sizes[0].units, sizes[1].units, z)
        return Interval(std, low, high, "newcombe")
    half_width = z * std / (auc * (1 - auc))
    if center != auc:
        # The logit half-width diverges as the AUC nears 0 or 1, so it is invalid at `center`. The
        # ratio of the variance to Newcombe's model of it is transferred instead.
        center_variance, auc_variance = (
            compute_auc_variance(value, sizes[0].rows, sizes[1].rows) for value in (center, auc)
        )
        std *= math.sqrt(center_variance / auc_variance)
        half_width = min(half_width, z * std / (center * (1 - center))) if 0 < center < 1 else 0.0
    if use_wald and std and sample.groups is None:
        return Interval(std, max(center - z * std, 0), min(center + z * std, 1), "delong")
    low, high = compute_newcombe_interval(center, sizes[0].rows, sizes[1].rows, z)
    logit = special.logit(center)
    logit_low, logit_high = special.expit(logit - half_width), special.expit(logit + half_width)
    return Interval(std, float(min(low, logit_low)), float(max(high, logit_high)), method)
