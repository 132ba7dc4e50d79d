"""Which outputs of a fitted transformer depend on which of its input columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.features import Array
from daskeval.models.fast.independence import is_elementwise
from daskeval.models.recognition import UnsupportedError, flatten_pipeline, get_supported_name

_ONE_TO_ONE_TRANSFORMERS = {
    *("Binarizer", "MaxAbsScaler", "MinMaxScaler", "OrdinalEncoder", "PowerTransformer"),
    *("QuantileTransformer", "RobustScaler", "StandardScaler"),
}
_SELECTORS = {
    *("GenericUnivariateSelect", "RFE", "RFECV", "SelectFdr", "SelectFpr", "SelectFromModel"),
    *("SelectFwe", "SelectKBest", "SelectPercentile", "SequentialFeatureSelector"),
    "VarianceThreshold",
}
# These are row-independent, but each output may depend on every input column.
_MIXING_TRANSFORMERS = {
    *("CountVectorizer", "HashingVectorizer", "Normalizer", "PCA", "PolynomialFeatures"),
    *("TfidfTransformer", "TfidfVectorizer", "TruncatedSVD"),
}


class Branch(NamedTuple):
    """One transformer of a ColumnTransformer. With `is_vector`, its input is one-dimensional."""

    step: Any
    inputs: list[int]
    outputs: slice
    is_vector: bool


def list_branches(union: Any) -> list[Branch]:
    """The branches of a fitted ColumnTransformer that have outputs."""
    return [
        Branch(step, list(union._transformer_to_input_indices[name]), outputs, np.isscalar(columns))
        for name, step, columns in union.transformers_
        if (outputs := union.output_indices_[name]).stop > outputs.start
    ]


def compute_jacobian(step: Any, input_count: int) -> Any:
    """A sparse matrix of inputs by outputs, or None for a step that mixes all of its inputs.

    An entry is the derivative of the output at a non-missing input, or NaN where that is not a
    constant. Raises UnsupportedError unless the step is known to be row-independent.
    """
    name = get_supported_name(step)
    if name in _MIXING_TRANSFORMERS:
        return None
    if name != "ColumnTransformer":
        sources = _get_source_columns(name, step, input_count)
        return _create_jacobian(sources, input_count, _get_slopes(name, step))
    if step.transformer_weights:
        raise UnsupportedError
    blocks = [
        _create_jacobian(np.array(branch.inputs), input_count) @ _compose_jacobians(branch)
        for branch in list_branches(step)
    ]
    return sp.hstack(blocks, format="csr")


def create_dense_jacobian(input_count: int, output_count: int) -> Any:
    return sp.csr_array(np.full((input_count, output_count), np.nan))


def _compose_jacobians(branch: Branch) -> Any:
    input_count, output_count = len(branch.inputs), branch.outputs.stop - branch.outputs.start
    product = _create_jacobian(np.arange(input_count), input_count)
    for step in flatten_pipeline(branch.step):
        # After a mixing step the width is unknown, and later steps need only be supported.
        width = getattr(step, "n_features_in_", 1) if product is None else product.shape[1]
        jacobian = compute_jacobian(step, width)
        product = None if product is None or jacobian is None else product @ jacobian
    return create_dense_jacobian(input_count, output_count) if product is None else product


def _create_jacobian(sources: Array, input_count: int, slopes: Array | float = 1.0) -> Any:
    entries = np.full(len(sources), slopes), (sources, np.arange(len(sources)))
    return sp.csr_array(entries, (input_count, len(sources)))


def _get_slopes(name: str, step: Any) -> Any:
    match name:
        case "StandardScaler" | "RobustScaler":
            return 1.0 if step.scale_ is None else 1 / step.scale_
        case "MaxAbsScaler" if not step.clip:
            return 1 / step.scale_
        case "MinMaxScaler" if not step.clip:
            return step.scale_
        case "FunctionTransformer" if step.func is None:
            return 1.0
        case "SimpleImputer" if pd.isna(step.missing_values) and not step.add_indicator:
            return 1.0
    return 1.0 if name in _SELECTORS else np.nan


def _get_source_columns(name: str, step: Any, input_count: int) -> Array:
    """The index of the input column that each output depends on."""
    columns = np.arange(input_count)
    if name in _ONE_TO_ONE_TRANSFORMERS or (name == "FunctionTransformer" and is_elementwise(step)):
        return columns
    if name in _SELECTORS:
        return np.asarray(step.get_support(indices=True))
    match name:
        case "OneHotEncoder":
            return columns.repeat(step._n_features_outs)
        case "KBinsDiscretizer":
            return columns if step.encode == "ordinal" else columns.repeat(step.n_bins_)
        case "SplineTransformer":
            return columns.repeat(step.n_features_out_ // input_count)
        case "TargetEncoder":
            return columns.repeat(len(step.encodings_) // input_count)
        case "MissingIndicator":
            return np.asarray(step.features_)
        case "SimpleImputer":
            is_empty = step.statistics_ != step.statistics_
            kept_columns = columns if step.keep_empty_features else columns[~is_empty]
            return (
                np.append(kept_columns, step.indicator_.features_)
                if step.add_indicator
                else kept_columns
            )
    raise UnsupportedError
