"""Raw boosters give their library's probabilities, and irreproducible refits are detected."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from daskeval.cli.models.loading import load_model
from daskeval.models.boosters import wrap_booster
from daskeval.models.categories import find_categorical_features
from daskeval.models.refit import get_refit_error

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=300), "kind": RNG.choice(list("abc"), 300)})
X["kind"] = pd.Categorical(X["kind"], categories=list("cab"))
SIGNAL = X["size"] + 2 * (X["kind"] == "a") + RNG.normal(size=300)
LABELS = {2: np.digitize(SIGNAL, [0.5]), 3: np.digitize(SIGNAL, [0, 1.5])}


def make_xgboost(**parameters):
    return xgboost.XGBClassifier(n_estimators=7, enable_categorical=True, n_jobs=1, **parameters)


def make_lightgbm(**parameters):
    return lightgbm.LGBMClassifier(n_estimators=7, verbose=-1, n_jobs=1, **parameters)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("make_model", "file"),
    [(make_xgboost, "m.json"), (make_xgboost, "m.ubj"), (make_lightgbm, "m.txt")],
)
def test_a_booster_file_predicts_as_its_classifier_from_plain_text(
    tmp_path, make_model, file, classes
):
    model = make_model().fit(X, LABELS[classes])
    getattr(model, "booster_", model).save_model(tmp_path / file)
    loaded = load_model(str(tmp_path / file))
    rows = X[X["kind"] != "c"]
    as_read = rows.astype({"kind": "str"})
    np.testing.assert_allclose(loaded.predict_proba(as_read), model.predict_proba(rows), atol=1e-6)
    np.testing.assert_array_equal(loaded.predict(as_read), model.predict(rows))
    assert list(loaded.feature_names_in_) == ["size", "kind"]
    assert "raw booster" in get_refit_error(loaded)


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
@pytest.mark.parametrize("is_reloaded", [False, True])
@pytest.mark.parametrize("declared", [[0], [0, 1], "0"])
def test_pandas_categoricals_override_the_lightgbm_parameter(declared, is_reloaded):
    codes = X["kind"].cat.rename_categories([10, 20, 30])
    table = pd.DataFrame({"size": np.digitize(X["size"], [-1, 0, 1]), "kind": codes})
    model = make_lightgbm(categorical_feature=declared).fit(table, LABELS[2])
    booster = model.booster_
    if is_reloaded:
        booster = lightgbm.Booster(model_str=booster.model_to_string())
    wrapped = wrap_booster(booster)
    actual = wrapped.predict_proba(table.astype({"kind": int}))
    np.testing.assert_array_equal(actual, model.predict_proba(table))
    assert find_categorical_features(wrapped, table.columns) == {1: (10, 20, 30)}


def test_trees_after_the_best_iteration_are_ignored():
    model = make_xgboost(early_stopping_rounds=3, learning_rate=1).set_params(n_estimators=50)
    model.fit(X[:200], LABELS[2][:200], eval_set=[(X[200:], LABELS[2][200:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    wrapped = wrap_booster(model.get_booster())
    np.testing.assert_allclose(wrapped.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_a_softmax_booster_gives_probabilities():
    model = make_xgboost(objective="multi:softmax").fit(X, LABELS[3])
    wrapped = wrap_booster(model.get_booster())
    np.testing.assert_allclose(wrapped.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_a_regressor_is_refused():
    booster = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(X, SIGNAL).booster_
    with pytest.raises(ValueError, match="objective 'regression'"):
        wrap_booster(booster)


def test_reproducible_models_have_no_refit_error():
    models = [
        LogisticRegression(),
        make_xgboost(),
        make_xgboost().fit(X, LABELS[2]),
        make_lightgbm().fit(X, LABELS[2]),
    ]
    assert [get_refit_error(model) for model in models] == [None] * 4


def test_a_loaded_classifier_lacks_its_training_parameters(tmp_path):
    make_xgboost(max_depth=2).fit(X, LABELS[2]).save_model(tmp_path / "m.json")
    loaded = xgboost.XGBClassifier()
    loaded.load_model(tmp_path / "m.json")
    assert "7 rounds" in get_refit_error(loaded)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (make_xgboost(early_stopping_rounds=3), "eval_set"),
        (make_pipeline(make_lightgbm(early_stopping_round=3)), "eval_set"),
        (GridSearchCV(make_xgboost(early_stopping_rounds=3), {}), "eval_set"),
        (FrozenEstimator(LogisticRegression()), "ignores fit"),
        (object(), "no fit method"),
    ],
)
def test_refit_error_gives_the_reason(model, reason):
    assert reason in get_refit_error(model)
