"""A refitted CatBoost model repeats what its fit was given, or the check is skipped."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline

import daskeval as de
from daskeval.evaluation.context.options import NotApplicableError

catboost = pytest.importorskip("catboost")

CatBoost = partial(
    catboost.CatBoostClassifier,
    iterations=5,
    depth=2,
    silent=True,
    thread_count=1,
    allow_writing_files=False,
)
RNG = np.random.default_rng(0)
X = pd.DataFrame({"noise": RNG.normal(size=300), "code": RNG.integers(0, 10, 300)})
Y = (X["code"].to_numpy() % 2) ^ (RNG.random(300) < 0.1)
FOLDS = StratifiedKFold(2)

MODELS = {
    "fit": lambda: CatBoost().fit(X, Y, cat_features=["code"]),
    "pipeline": lambda: Pipeline([("last", CatBoost())]).fit(X, Y, last__cat_features=[1]),
    "search": lambda: GridSearchCV(CatBoost(), {"depth": [2]}, cv=2).fit(X, Y, cat_features=[1]),
    "constructor": lambda: CatBoost(cat_features=["code"]),
    "constructor-pipeline": lambda: Pipeline([("last", CatBoost(cat_features=[1]))]).fit(X, Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_refit_repeats_cat_features(name):
    expected = []
    for train, test in FOLDS.split(X, Y):
        reference = CatBoost().fit(X.iloc[train], Y[train], cat_features=["code"])
        expected.append(roc_auc_score(Y[test], reference.predict_proba(X.iloc[test])[:, 1]))
    reordered = X[["code", "noise"]] if name != "constructor" else X
    result = de.cross_validate(MODELS[name](), reordered, Y, cv=FOLDS, metrics="roc_auc")
    np.testing.assert_allclose(result.replicates["value"], expected)


@pytest.mark.parametrize(
    ("reason", "create_model"),
    [
        ("init_model", lambda: CatBoost().fit(X, Y, init_model=CatBoost().fit(X, Y))),
        ("eval_set", lambda: CatBoost().fit(X, Y, eval_set=(X, Y))),
        ("eval_set", lambda: GridSearchCV(CatBoost(early_stopping_rounds=3), {})),
    ],
)
def test_fit_argument_that_a_refit_lacks_is_refused(reason, create_model):
    with pytest.raises(NotApplicableError, match=reason):
        de.cross_validate(create_model(), X, Y, cv=2)
