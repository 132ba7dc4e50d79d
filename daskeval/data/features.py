"""Row and column indexing of in-memory feature containers."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

# A DataFrame, a 2-D array, a CSR matrix, or texts as a Series or 1-D array.
type Features = Any
type Array = NDArray[Any]


def get_column_names(X: Features) -> tuple[Hashable, ...]:
    if isinstance(X, pd.DataFrame):
        return tuple(X.columns)
    return ("text",) if X.ndim == 1 else tuple(range(X.shape[1]))


def take_rows(X: Features, rows: Array | slice | None) -> Features:
    """Select rows by position; None selects all rows."""
    if rows is None:
        return X
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    if isinstance(X, np.ndarray) and not isinstance(rows, slice) and X.flags.c_contiguous:
        return X.take(rows, axis=0)
    return X[rows]


def take_columns(X: Features, indices: Sequence[int]) -> Features:
    """Select columns by position, keeping the container type. Texts are one column."""
    if X.ndim == 1:
        return X
    return X.iloc[:, list(indices)] if isinstance(X, pd.DataFrame) else X[:, list(indices)]


def get_column_values(X: Features, index: int) -> pd.Series:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, index]
    if X.ndim == 1:
        return pd.Series(X)
    if sp.issparse(X):
        return pd.Series(X[:, [index]].toarray().ravel())
    return pd.Series(X[:, index]).infer_objects()


def stack_rows(parts: Sequence[Features]) -> Features:
    # An empty partition may have other dtypes, which would upcast the result.
    nonempty_parts = [part for part in parts if part.shape[0]] or [parts[0]]
    if len(nonempty_parts) == 1:
        return nonempty_parts[0]
    if isinstance(nonempty_parts[0], pd.DataFrame | pd.Series):
        return pd.concat(nonempty_parts, ignore_index=True)
    is_sparse = sp.issparse(nonempty_parts[0])
    return sp.vstack(nonempty_parts, format="csr") if is_sparse else np.concatenate(nonempty_parts)
