"""Which input features an estimator takes as categories."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)

from daskeval.models.boosters import wrap_booster
from daskeval.models.categories import find_categorical_features

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=120), "code": RNG.integers(3, size=120)})
Y = (X["size"] + (X["code"] == 1) > 0.5).astype(int)


def encode_code(*steps, selection=("code",)):
    branch = make_pipeline(*steps), selection if isinstance(selection, slice) else list(selection)
    return make_pipeline(
        make_column_transformer(branch, remainder="passthrough"), LogisticRegression()
    )


ESTIMATORS = {
    "name": encode_code(OneHotEncoder()),
    "index": encode_code(TargetEncoder(), selection=[-1]),
    "mask": encode_code(OneHotEncoder(), selection=[False, True]),
    "slice": encode_code(OneHotEncoder(), selection=slice(1, None)),
    "imputed": encode_code(SimpleImputer(), OneHotEncoder()),
    "cast": encode_code(FunctionTransformer(lambda X: X.astype(str)), OneHotEncoder()),
    "search": GridSearchCV(encode_code(OneHotEncoder()), {}, cv=2),
    "calibrated": CalibratedClassifierCV(encode_code(OneHotEncoder()), cv=2),
    "voting": VotingClassifier([("a", LogisticRegression()), ("b", encode_code(OneHotEncoder()))]),
    "one-vs-one": OneVsOneClassifier(encode_code(OneHotEncoder(), selection=[1])),
    "histogram": HistGradientBoostingClassifier(max_iter=2, categorical_features=["code"]),
    "reordered": make_pipeline(
        make_column_transformer(("passthrough", ["code"]), (StandardScaler(), ["size"])),
        HistGradientBoostingClassifier(max_iter=2, categorical_features=[0]),
    ),
    "naive Bayes": make_pipeline(make_column_transformer(("passthrough", [1])), CategoricalNB()),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, categorical_column=[1]),
    "xgboost": xgboost.XGBClassifier(
        n_estimators=2, feature_types=["q", "c"], enable_categorical=True
    ),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_integer_codes_are_found_before_and_after_the_fit(name):
    estimator = clone(ESTIMATORS[name])
    assert find_categorical_features(estimator, X.columns) == {1: None}
    fitted = estimator.fit(X.to_numpy() if name == "xgboost" else X, Y)
    assert list(find_categorical_features(fitted, X.columns)) == [1]


def test_binned_features_stay_numeric():
    estimator = encode_code(KBinsDiscretizer(encode="ordinal"), OneHotEncoder(), selection=["size"])
    assert find_categorical_features(estimator.fit(X, Y), X.columns) == {}


def test_fitted_estimators_give_their_categories():
    table = X.assign(code=(X["code"] + 100).astype(str).astype("category"))
    estimators = [
        encode_code(OneHotEncoder()),
        HistGradientBoostingClassifier(max_iter=2),
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1),
        xgboost.XGBClassifier(n_estimators=2, enable_categorical=True),
    ]
    estimators = [estimator.fit(table, Y) for estimator in estimators]
    reloaded = lightgbm.Booster(model_str=estimators[2].booster_.model_to_string())
    estimators += [wrap_booster(reloaded), wrap_booster(estimators[3].get_booster())]
    for estimator in estimators:
        assert find_categorical_features(estimator, X.columns) == {1: ("100", "101", "102")}


def test_a_callable_selection_is_resolved_on_the_sample():
    encoder = make_column_transformer((OneHotEncoder(), make_column_selector(dtype_include=int)))
    assert find_categorical_features(encoder, X.columns, X) == {1: None}
