"""The built-in models of --model, as scikit-learn pipelines."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from daskeval.cli.models.preprocessing import EncoderBuilder
from daskeval.data.feature_types import FeatureType

# The size limit of an encoded training matrix, 64 MiB.
_MAX_ENCODED_CELLS = 2**23
_MAX_TRAIN_ROWS = {"logistic": 400_000, "random-forest": 50_000, "svm": 2_000, "boosting": 200_000}
BUILTIN_NAMES = tuple(_MAX_TRAIN_ROWS)


def create_builtin_model(
    name: str, sample: pd.DataFrame, types: Mapping[Hashable, FeatureType], row_count: int
) -> tuple[Pipeline, int]:
    """Return an unfitted pipeline for a table of `row_count` rows, and its maximum training size.

    `sample` sets only the sizes of the encodings; nothing is learned from it.

    >>> X = pd.DataFrame({"size": [1.5, None, 3.0, 4.5], "kind": ["a", "b", None, "b"]})
    >>> model, _ = create_builtin_model("logistic", X, {"size": "number", "kind": "category"}, 4)
    >>> model.fit(X, [0, 0, 1, 1]).predict(X).shape
    (4,)
    """
    builder = EncoderBuilder(sample, types)
    max_rows = max(2_000, _MAX_ENCODED_CELLS // builder.estimate_feature_count())
    max_rows = min(_MAX_TRAIN_ROWS[name], max_rows)
    classifier = _create_classifier(name, min(row_count, max_rows), len(builder.categories))
    needs_scaling = isinstance(classifier, LogisticRegression | SVC)
    encoder = builder.build_scaled_encoder() if needs_scaling else builder.build_ordinal_encoder()
    return Pipeline([("columns", encoder), ("classifier", classifier)]), max_rows


def _create_classifier(name: str, row_count: int, categorical_count: int) -> Any:
    if name == "logistic":
        return LogisticRegression(max_iter=1000)
    if name == "svm":
        return SVC()
    if name == "random-forest":
        leaf_size = int(np.clip(row_count // 400, 1, 5))
        return RandomForestClassifier(n_estimators=50, min_samples_leaf=leaf_size)
    is_small = row_count < 10_000
    return HistGradientBoostingClassifier(
        max_iter=50 if is_small else 100,
        max_leaf_nodes=12 if is_small else 31,
        min_samples_leaf=int(np.clip(row_count // 20, 2, 20)),
        l2_regularization=1.0,
        categorical_features=list(range(categorical_count)) or None,
        # Its own validation split would ignore groups and time.
        early_stopping=False,
    )
