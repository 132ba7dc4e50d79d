"""Out-of-fold naive Bayes scores from the tokens of texts, or from the cells of a sparse table."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import softmax

from daskeval.data.features import Array

# Thai, kana and Han have no spaces between words, so each character is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN_PATTERN = rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+|[^\w\s]"
_AFFIX_LENGTHS = (1, 3)
# A token contributes to the scores only if its chi-squared statistic reaches this, per class.
_MIN_CHI_SQUARED_PER_CLASS = 8


def tokenize_texts(texts: pd.Series) -> Any:
    """A sparse document-term matrix, including each text's first and last token and characters."""
    texts = texts.astype("str").fillna("").reset_index(drop=True)
    tokens = texts.str.findall(_TOKEN_PATTERN)
    prefixes = [tokens.str[0].fillna(""), *(" " + texts.str[:n] for n in _AFFIX_LENGTHS)]
    suffixes = [tokens.str[-1].fillna(""), *(texts.str[-n:] + " " for n in _AFFIX_LENGTHS)]
    affixes = ["^" + prefix for prefix in prefixes] + [suffix + "$" for suffix in suffixes]
    cells = pd.concat([tokens.explode(), *affixes]).dropna()
    columns, vocabulary = pd.factorize(cells)
    shape = len(texts), len(vocabulary)
    return sp.csr_array((np.ones(len(cells)), (cells.index, columns)), shape)


def compute_token_scores(
    matrix: Any, labels: Array, class_count: int, folds: Array, select: bool = True
) -> Array:
    """Out-of-fold class probabilities from the nonzero pattern of `matrix`.

    With `select`, only columns that pass a chi-squared test contribute, so that the noise of the
    others does not mask a few predictive ones.
    """
    is_nonzero = sp.csr_array(matrix != 0, dtype=float)
    indicators = np.eye(class_count)[labels]
    scores = np.zeros((len(labels), class_count))
    for fold in np.unique(folds):
        is_test = folds == fold
        counts = is_nonzero[~is_test].T @ indicators[~is_test]
        priors = (indicators[~is_test].sum(axis=0) + 1) / (np.count_nonzero(~is_test) + class_count)
        expected = counts.sum(axis=1, keepdims=True) * priors
        weights = np.log((counts + priors) / (expected + priors))
        if select:
            chi_squared = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum(axis=1)
            weights[chi_squared < _MIN_CHI_SQUARED_PER_CLASS * class_count] = 0
        scores[is_test] = is_nonzero[is_test] @ weights
    return np.asarray(softmax(scores, axis=1))
