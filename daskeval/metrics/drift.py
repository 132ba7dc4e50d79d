"""Distribution shift: the test of adversarial validation, and the population stability index."""

import math

import numpy as np
import pandas as pd
from scipy import special

from daskeval.metrics.outcomes import Array, LabeledPredictions, sum_by_code
from daskeval.metrics.sample import Groups

_BIN_COUNT = 10
_MAX_CATEGORIES = 50
_MIN_CATEGORY_ROWS = 10


def compute_mann_whitney_z(predictions: LabeledPredictions) -> float:
    """The Mann-Whitney z statistic of the positive rows' scores, corrected for ties.

    With groups, the mean score of a group's rows of one class is one observation.
    """
    assert predictions.scores is not None
    scores, is_positive = predictions.scores, predictions.mask_positives()
    if groups := Groups.from_predictions(predictions):
        score_groups = pd.Series(scores, dtype=float).groupby([is_positive, groups.codes])
        # Clip, so that rounding does not break ties between groups with constant scores.
        group_scores = score_groups.mean().clip(score_groups.min(), score_groups.max())
        scores = group_scores.to_numpy()
        is_positive = group_scores.index.get_level_values(0).to_numpy(bool)
    row_count, positives = len(scores), int(np.count_nonzero(is_positive))
    if not 0 < positives < row_count or np.isnan(scores).any():
        return math.nan
    _, inverse, tie_counts = np.unique(scores, return_inverse=True, return_counts=True)
    centered_ranks = tie_counts.cumsum() - (tie_counts + row_count) / 2
    squares, negatives = (tie_counts * centered_ranks**2).sum(), row_count - positives
    variance = squares * positives * negatives / row_count / (row_count - 1)
    rank_sum = centered_ranks[inverse[is_positive]].sum()
    return float(rank_sum / math.sqrt(variance)) if variance else 0.0


def compute_adversarial_p_value(z: Array) -> float:
    """Combine the folds' z statistics. Overlapping training sets double the variance.

    A NaN fold contributes 0 to the sum and still counts as a fold.

    Examples
    --------
    >>> compute_adversarial_p_value(np.zeros(5))
    0.5
    """
    if np.isnan(z).all():
        return math.nan
    return float(special.ndtr(-np.nansum(z) / math.sqrt(2 * len(z))))


def compute_stability_index(a: pd.Series, b: pd.Series) -> float:
    """The population stability index of a feature, from the reference `a` to `b`.

    Numbers and dates are binned at the deciles of `a`; other values are categories, with the rare
    ones pooled. Missing values are a separate bin.

    Examples
    --------
    >>> compute_stability_index(pd.Series(range(100)), pd.Series(range(100)))
    0.0
    """
    if not len(a) or not len(b):
        return math.nan
    all_values = pd.concat([a, b], ignore_index=True).infer_objects()
    is_numeric = all_values.dtype.kind in "iufmM"
    bins = _bin_numbers(all_values, len(a)) if is_numeric else _bin_categories(all_values)
    counts = np.array([sum_by_code(part, int(bins.max()) + 1) for part in np.split(bins, [len(a)])])
    counts = counts[:, counts.any(0)]
    # An empty bin would make the index infinite: it gets half a row, up to the other's fraction.
    fractions, half_rows = counts / [[len(a)], [len(b)]], [[0.5 / len(a)], [0.5 / len(b)]]
    expected, actual = np.where(counts > 0, fractions, np.minimum(half_rows, fractions[::-1]))
    return float(((expected - actual) * np.log(expected / actual)).sum())


def _bin_numbers(all_values: pd.Series, reference_rows: int) -> Array:
    is_missing: Array = all_values.isna().to_numpy()
    non_null_values, is_time = all_values[~is_missing], all_values.dtype.kind in "mM"
    numbers = np.zeros(len(all_values))
    numbers[~is_missing] = (
        non_null_values.array.asi8 if is_time else non_null_values.to_numpy(float)
    )
    reference = np.sort(numbers[:reference_rows][~is_missing[:reference_rows]])
    if not len(reference):
        return np.where(is_missing, 1, 0)
    deciles = reference[(np.arange(1, _BIN_COUNT) * len(reference) - 1) // _BIN_COUNT]
    # A value that spans several deciles gets a separate bin, to detect a shift in either direction.
    repeated_edges = deciles[1:][deciles[1:] == deciles[:-1]]
    edges = np.unique([*deciles, *np.nextafter(repeated_edges, -np.inf)])
    return np.where(is_missing, len(edges) + 1, edges.searchsorted(numbers))


def _bin_categories(all_values: pd.Series) -> Array:
    values = (
        all_values.astype(str).where(all_values.notna())
        if all_values.dtype == object
        else all_values
    )
    codes, uniques = pd.factorize(values)
    counts = np.bincount(codes + 1, minlength=len(uniques) + 1)[1:]
    frequent_codes = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    if len(uniques) > _BIN_COUNT:
        frequent_codes = frequent_codes[counts[frequent_codes] >= _MIN_CATEGORY_ROWS]
    bins = np.full(len(uniques) + 1, len(frequent_codes))
    bins[frequent_codes], bins[-1] = np.arange(len(frequent_codes)), len(frequent_codes) + 1
    return np.asarray(bins[codes])
