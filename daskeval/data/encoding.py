"""Numeric encoding and row hashes of any table, for checks that use no user estimator."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from daskeval.data.feature_types import infer_feature_type
from daskeval.data.features import Array, Features, get_column_values
from daskeval.data.targets import hash_values

MAX_SPARSE_COLUMNS = 500
_MAX_CATEGORIES = 254
_HASHED_FEATURE_COUNT = 64


@dataclass(frozen=True)
class EncodedFeature:
    """A feature and the indices of its columns in the encoded matrix."""

    feature_index: int
    feature_type: str
    output_indices: tuple[int, ...]
    is_categorical: bool


def select_feature_indices(X: Features) -> list[int]:
    """All feature indices, or the `MAX_SPARSE_COLUMNS` densest of a sparse matrix."""
    if not hasattr(X, "nnz"):
        return list(range(1 if X.ndim == 1 else X.shape[1]))
    nonzero_counts = np.bincount(X.indices, minlength=X.shape[1])
    return sorted(np.argsort(-nonzero_counts, kind="stable")[:MAX_SPARSE_COLUMNS].tolist())


def extract_feature_series(X: Features, indices: list[int]) -> dict[int, pd.Series]:
    if hasattr(X, "nnz"):
        return dict(zip(indices, map(pd.Series, X[:, indices].toarray().T), strict=True))
    series = {index: get_column_values(X, index) for index in indices}
    return {index: s.infer_objects() if s.dtype == object else s for index, s in series.items()}


def encode_features(
    series: dict[int, pd.Series], names: Sequence[Hashable], first_row_count: int | None = None
) -> tuple[Array, list[EncodedFeature]]:
    """Encode the features without using labels. Two concatenated sets may each restart a row
    counter, so IDs are also detected in the first set alone, the first `first_row_count` rows."""
    blocks, features, width = [], [], 0
    for index, values in series.items():
        feature_type: str = infer_feature_type(names[index], values)
        if first_row_count and feature_type == "number" and values.dtype.kind in "iu":
            first_type = infer_feature_type(names[index], values.iloc[:first_row_count])
            feature_type = "id" if first_type == "id" else feature_type
        block, is_categorical = _encode_feature(values, feature_type)
        blocks.append(block.reshape(len(values), -1))
        output_indices = tuple(range(width, width := width + blocks[-1].shape[1]))
        features.append(EncodedFeature(index, feature_type, output_indices, is_categorical))
    return np.hstack(blocks), features


def get_ordered_values(values: pd.Series, feature_type: str) -> Array | None:
    """An order-preserving numeric encoding, with NaN for missing values; None for categories."""
    is_missing = values.isna().to_numpy()
    if values.dtype.kind in "biuf":
        return np.asarray(np.clip(values.to_numpy(float, na_value=np.nan), -1e300, 1e300))
    if values.dtype.kind in "mM":
        return np.where(is_missing, np.nan, values.dt.as_unit("us").array.asi8)
    texts = values.astype("str").fillna("")
    if feature_type == "text":
        return np.asarray(texts.str.len(), float)
    if feature_type in ("id", "date"):  # Lexicographic order separates batches and periods.
        return np.where(is_missing, np.nan, pd.factorize(texts, sort=True)[0])
    return None


def _encode_feature(values: pd.Series, feature_type: str) -> tuple[Array, bool]:
    if (numbers := get_ordered_values(values, feature_type)) is not None and feature_type != "text":
        return numbers, False
    is_missing, texts = values.isna().to_numpy(), values.astype("str").fillna("")
    if numbers is not None:
        vectorizer = HashingVectorizer(n_features=_HASHED_FEATURE_COUNT, alternate_sign=False)
        return np.column_stack([numbers, vectorizer.transform(texts).toarray()]), False
    codes, categories = pd.factorize(texts, sort=True)
    frequent_codes = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_CATEGORIES]
    code_map = np.full(len(categories), len(frequent_codes), float)
    code_map[frequent_codes] = np.arange(len(frequent_codes))
    return np.where(is_missing, np.nan, code_map[codes]), True


def hash_rows(X: Features, indices: Sequence[int]) -> Array:
    """One hash per row, equal for rows with equal values in the columns `indices`."""
    hashes = np.zeros(X.shape[0], np.uint64)
    if hasattr(X, "nnz"):
        cells = X[:, list(indices)].tocoo()
        cell_hashes = hash_values(pd.Series(cells.data)) + cells.col.astype(np.uint64)
        np.add.at(hashes, cells.row, pd.util.hash_array(cell_hashes) * (cells.data != 0))
        return hashes
    for index in indices:
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + hash_values(get_column_values(X, index))
    return hashes
