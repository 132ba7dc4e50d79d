"""The encoders of the built-in models, by feature type."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from daskeval.data.feature_types import FeatureType
from daskeval.data.features import Array
from daskeval.models.fast.independence import mark_row_independent

UNUSED_FEATURE_TYPES: tuple[FeatureType, ...] = ("id", "constant", "empty")
_MAX_CATEGORIES = 100
_MAX_TERMS = 20_000
# Trees need dense columns, so they get only the terms with the highest chi-squared statistic.
_MAX_TREE_TERMS = 100
_FEATURES_PER_DATE = 4
# Above this many one-hot features, the encoded matrix is sparse.
_MAX_DENSE_FEATURES = 200


@mark_row_independent
def encode_dates(dates: pd.DataFrame) -> Array:
    """Days since 1970, month, weekday and hour of each column; NaN for a missing date."""
    features = []
    for _, column in dates.items():
        timestamps = pd.to_datetime(column, utc=True)
        days = (timestamps - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
        features += [days, timestamps.dt.month, timestamps.dt.day_of_week, timestamps.dt.hour]
    return np.column_stack([feature.to_numpy(np.float64, na_value=np.nan) for feature in features])


@mark_row_independent
def convert_to_documents(texts: pd.Series) -> pd.Series:
    return texts.astype("str").fillna("")


class EncoderBuilder:
    """Groups the features by type, and builds an encoder for each family of models."""

    def __init__(self, sample: pd.DataFrame, roles: Mapping[Hashable, FeatureType]) -> None:
        def select_columns(*selected_types: FeatureType) -> list[Hashable]:
            return [name for name, role in roles.items() if role in selected_types]

        self.sample = sample
        self.numbers, self.categories = select_columns("number", "flag"), select_columns("category")
        self.dates, self.texts = select_columns("date"), select_columns("text")
        cardinalities = [sample[name].nunique() for name in self.categories]
        self.category_count = sum(min(count, _MAX_CATEGORIES) for count in cardinalities)
        if len(select_columns(*UNUSED_FEATURE_TYPES)) == len(roles):
            description = ", ".join(f"{name!r} ({role})" for name, role in list(roles.items())[:8])
            raise ValueError(
                "A built-in model needs a feature that is not an ID, constant or "
                f"empty, but the features are: {description or 'none'}."
            )

    def estimate_feature_count(self) -> int:
        """Estimate the number of features after encoding."""
        count = len(self.numbers + self.categories) + min(self.category_count, _MAX_DENSE_FEATURES)
        return count + _FEATURES_PER_DATE * len(self.dates) + _MAX_TREE_TERMS * len(self.texts)

    def build_scaled_encoder(self) -> ColumnTransformer:
        """One-hot encode and standardize, for linear and kernel models."""
        is_sparse = bool(self.texts or self.category_count > _MAX_DENSE_FEATURES)
        one_hot = OneHotEncoder(
            handle_unknown="ignore", max_categories=_MAX_CATEGORIES, sparse_output=is_sparse
        )
        steps = [
            ("categories", one_hot, self.categories),
            ("numbers", make_pipeline(_create_imputer(), StandardScaler()), self.numbers),
            ("dates", _create_date_encoder(StandardScaler()), self.dates),
        ]
        return _combine_steps(steps, {n: _create_text_encoder() for n in self.texts}, is_sparse)

    def build_ordinal_encoder(self) -> ColumnTransformer:
        """Encode for trees. The categorical features come first in the output."""
        # Boosting accepts NaN, but not a feature that is entirely NaN in some fold.
        nullable = [name for name in self.numbers if self.sample[name].hasnans]
        ordinal = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MAX_CATEGORIES
        )
        steps = [
            ("categories", ordinal, self.categories),
            ("numbers", "passthrough", [name for name in self.numbers if name not in nullable]),
            ("gaps", _create_imputer(), nullable),
            ("dates", _create_date_encoder(), self.dates),
        ]
        texts = {name: _create_text_encoder(self._create_selector(name)) for name in self.texts}
        return _combine_steps(steps, texts, is_sparse=False)

    def _create_selector(self, name: Hashable) -> SelectKBest:
        count = _create_text_encoder().fit_transform(self.sample[name].iloc[:2000]).shape[1]
        return SelectKBest(chi2, k=min(count // 2, _MAX_TREE_TERMS) if count > 40 else "all")


def _combine_steps(steps: list[Any], texts: dict[Any, Any], is_sparse: bool) -> ColumnTransformer:
    steps = [(name, encoder, columns) for name, encoder, columns in steps if columns]
    steps += [(f"text{index}", texts[column], column) for index, column in enumerate(texts)]
    return ColumnTransformer(steps, sparse_threshold=float(is_sparse))


def _create_imputer() -> SimpleImputer:
    return SimpleImputer(add_indicator=True, keep_empty_features=True)


def _create_date_encoder(*final_steps: Any) -> Any:
    return make_pipeline(FunctionTransformer(encode_dates), _create_imputer(), *final_steps)


def _create_text_encoder(*final_steps: Any) -> Any:
    vectorizer = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True, max_features=_MAX_TERMS)
    return make_pipeline(FunctionTransformer(convert_to_documents), vectorizer, *final_steps)
