"""Finds the pipeline prefix that ignores y, so that label permutations can share its fit."""

from itertools import takewhile
from typing import Any

from daskeval.models.inspection import get_final_estimator
from daskeval.models.recognition import get_supported_name

_UNSUPERVISED_TRANSFORMERS = {
    *("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler", "Normalizer", "Binarizer"),
    *("PowerTransformer", "QuantileTransformer", "FunctionTransformer", "VarianceThreshold"),
    *("KBinsDiscretizer", "OneHotEncoder", "OrdinalEncoder", "PolynomialFeatures"),
    *("SplineTransformer", "KNNImputer", "MissingIndicator", "SimpleImputer"),
    *("CountVectorizer", "HashingVectorizer", "TfidfTransformer", "TfidfVectorizer"),
    *("DictVectorizer", "FeatureHasher", "GaussianRandomProjection", "SparseRandomProjection"),
    *("FactorAnalysis", "FastICA", "IncrementalPCA", "KernelPCA", "PCA", "TruncatedSVD"),
    *("AdditiveChi2Sampler", "Nystroem", "RBFSampler"),
}
_STEP_ATTRIBUTES = {
    "Pipeline": "steps",
    "imblearn.Pipeline": "steps",
    "ColumnTransformer": "transformers",
    "FeatureUnion": "transformer_list",
}


def split_unsupervised_prefix(model: Any) -> tuple[Any, Any] | None:
    """Split an unfitted pipeline into its longest unsupervised prefix and the rest.

    None when there is no such prefix. Both halves share their steps with `model`, so clone
    them before fitting.
    """
    if _STEP_ATTRIBUTES.get(get_supported_name(model)) != "steps":
        return None
    # The prefix would have to transform these arguments of `fit`. X_val is never passed.
    if set(model.transform_input or ()) - {"X_val"}:
        return None
    prefix = list(takewhile(_is_unsupervised, (step for _, step in model.steps[:-1])))
    if all(map(_is_placeholder, prefix)):
        return None
    suffix = model[len(prefix) :] if model.steps[len(prefix) + 1 :] else get_final_estimator(model)
    return model[: len(prefix)], suffix


def _is_placeholder(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _is_unsupervised(step: Any) -> bool:
    if _is_placeholder(step):
        return True
    name = get_supported_name(step)
    if name not in _STEP_ATTRIBUTES:
        return name in _UNSUPERVISED_TRANSFORMERS
    members = [member[1] for member in getattr(step, _STEP_ATTRIBUTES[name])]
    return all(_is_unsupervised(member) for member in [*members, getattr(step, "remainder", None)])
