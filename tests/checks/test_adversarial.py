import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from checks.support import create_signal_data, create_signal_frame, get_value, has_note
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

import daskeval as de


def create_mixed_type_frame(row_count, seed, first_id=0):
    rng = np.random.default_rng(seed)
    words = np.array([f"w{n}" for n in range(40)])
    return pd.DataFrame(
        {
            "customer_id": np.arange(row_count) + first_id,
            "amount": np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count)),
            "town": pd.Categorical([f"t{n}" for n in rng.integers(400, size=row_count)]),
            "day": pd.Timestamp("2024", tz="UTC")
            + pd.to_timedelta(rng.integers(99, size=row_count), "D"),
            "remark": [" ".join(rng.choice(words, 6)) for _ in range(row_count)],
            "flag": pd.array(rng.choice([True, False, None], row_count), "boolean"),
            "empty": np.nan,
            "seldom": [1.5] + [np.nan] * (row_count - 1),
            "seldom_named": ["a" if seed else "b"] + [None] * (row_count - 1),
            "same": "x",
        }
    )


def test_mixed_type_features_run_and_an_id_is_named():
    test = create_mixed_type_frame(500, 1, first_id=500)
    result = de.adversarial_validation(
        create_mixed_type_frame(500, 0), test[test.columns[::-1]], cv=3
    )
    with_id, without_id = result.summary["estimate"]
    assert with_id > 0.98
    assert without_id == pytest.approx(0.5, abs=0.07)
    assert result.features["feature"][0] == "customer_id"
    assert has_note(result, "'customer_id'")


def test_duplicates_stay_in_one_fold_and_are_reported():
    X, _ = create_signal_data(600)
    result = de.adversarial_validation(X[:500], X[100:], cv=3)
    assert get_value(result) == pytest.approx(0.5, abs=0.06)
    assert result.info["shared_rows"]["rows"] == 400
    assert has_note(result, "that is leakage")


def test_a_splitter_is_used_unchanged_even_on_duplicates():
    X, _ = create_signal_data(150)
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    assert has_note(de.adversarial_validation(X[:100], X[50:], cv=cv), "cv may separate them")


def test_a_valid_split_with_natural_duplicates_is_no_leak(public_data):
    table = pd.read_csv(public_data / "adult.csv").drop(columns=["fnlwgt", "income"])
    test = table.sample(frac=0.2, random_state=0)
    model = LogisticRegression(max_iter=1)
    numbers = table.apply(lambda column: pd.factorize(column)[0])
    tables = numbers.drop(test.index), numbers.loc[test.index]
    result = de.adversarial_validation(*tables, cv=2, model=model, interval="none")
    duplicate_count = len(tables[1].merge(tables[0].drop_duplicates()))
    assert result.info["shared_rows"]["rows"] == duplicate_count > 0.15 * len(test)
    assert has_note(result, "no more than chance")


@pytest.mark.parametrize("shift_type", ["mean", "missing", "category", "duration"])
def test_the_shifted_feature_ranks_first(shift_type):
    train, test = create_signal_frame(300)[0], create_signal_frame(300, seed=1)[0]
    if shift_type == "category":
        train["c"], test["c"] = (
            np.where(train["c"] > 0, "p", "q"),
            np.where(test["c"] > 0, "p", "r"),
        )
    elif shift_type == "duration":
        train["c"], test["c"] = (
            pd.to_timedelta(train["c"], "h"),
            pd.to_timedelta(test["c"] + 2, "h"),
        )
    else:
        test["c"] = test["c"] + 1.5 if shift_type == "mean" else test["c"].where(test["d"] > 0)
    result = de.adversarial_validation(train, test, cv=3)
    assert result.features["feature"][0] == result.features.nlargest(1, "psi")["feature"].item()
    assert result.features["feature"][0] == "c"
    assert get_value(result, column="p_value") < 0.001


def test_sparse_tables_and_texts():
    train, test = (sp.random_array((200, 6), density=0.5, rng=seed) for seed in (0, 1))
    rescaled = test @ sp.diags_array([1.0, 1, 9, 1, 1, 1])
    assert de.adversarial_validation(train, rescaled, cv=2).features["feature"][0] == 2
    texts = create_mixed_type_frame(200, 0)["remark"].tolist()
    assert (
        get_value(de.adversarial_validation(texts[:100], [t + " new" for t in texts[100:]])) > 0.95
    )


def test_ignored_weights_are_noted():
    X, _ = create_signal_frame(80)
    result = de.adversarial_validation(X[:40].abs(), X[40:].abs(), sample_weight="d", cv=2)
    assert has_note(result, "ignores sample_weight")
    assert "d" not in result.features["feature"].tolist()
