import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from daskeval.cli.models.presets import BUILTIN_NAMES, create_builtin_model
from daskeval.data.feature_types import infer_feature_type

ROW_COUNT = 240
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, ROW_COUNT)
NOISE_TERMS = [f"word{number}" for number in range(60)]
# One feature of each type, each of which determines the label.
PREDICTIVE_FEATURES = {
    "number": pd.Series(Y * 6 + RNG.normal(size=ROW_COUNT)),
    "gap": pd.Series(np.where(Y, np.nan, RNG.normal(size=ROW_COUNT))),
    "flag": pd.Series(Y == 1),
    "category": pd.Series(
        np.where(Y, RNG.choice(["a", "c"], ROW_COUNT), RNG.choice(["b", None], ROW_COUNT))
    ),
    "date": pd.Series(pd.to_datetime(Y * 1000 + RNG.integers(0, 300, ROW_COUNT), unit="D")),
    "text": pd.Series([" ".join([*RNG.choice(NOISE_TERMS, 4), ["poor", "fine"][y]]) for y in Y]),
}


def build_model(name, X, row_count=ROW_COUNT):
    return create_builtin_model(
        name, X, {column: infer_feature_type(column, X[column]) for column in X}, row_count
    )


@pytest.mark.parametrize("kind", PREDICTIVE_FEATURES)
@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_each_model_learns_from_each_feature_type(name, kind):
    X = PREDICTIVE_FEATURES[kind].to_frame(kind)
    model, _ = build_model(name, X)
    model[-1].set_params(random_state=0)
    assert accuracy_score(Y[160:], model.fit(X[:160], Y[:160]).predict(X[160:])) > 0.95


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_values_unseen_in_training(name):
    X = pd.DataFrame(PREDICTIVE_FEATURES).assign(
        late=[np.nan] * (ROW_COUNT - 2) + [1, 2],
        late_kind=pd.Series([None] * (ROW_COUNT - 2) + ["p", "q"], dtype="str"),
    )
    X.loc[ROW_COUNT - 1, ["number", "date", "text"]] = None
    X.loc[ROW_COUNT - 2, "category"] = "new"
    model, _ = build_model(name, X)
    assert accuracy_score(Y[160:], model.fit(X[:160], Y[:160]).predict(X[160:])) > 0.95


def test_an_id_is_not_read():
    X = pd.DataFrame({"id": np.argsort(np.argsort(Y)), "noise": RNG.normal(size=ROW_COUNT)})
    model, _ = build_model("logistic", X)
    model.fit(X, Y)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X.assign(id=0)))
    with pytest.raises(ValueError, match=r"'id' \(id\)"):
        build_model("logistic", X[["id"]])


def test_row_limits_decrease_with_feature_count_and_are_lowest_for_svm():
    narrow, wide = (pd.DataFrame(RNG.normal(size=(30, n))).add_prefix("x") for n in (20, 1000))
    limits = {name: build_model(name, narrow, 10**7)[1] for name in BUILTIN_NAMES}
    assert 10 * limits.pop("svm") < min(limits.values())
    assert build_model("logistic", wide, 10**7)[1] * 1000 * 8 <= 64 * 2**20
