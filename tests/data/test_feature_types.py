import datetime

import numpy as np
import pandas as pd
import pytest

from daskeval.data.feature_types import infer_feature_type

ROW_COUNT = 500
RNG = np.random.default_rng(0)
WORDS = [f"word{number}" for number in range(50)]

CASES = [
    ("weight", RNG.normal(size=ROW_COUNT), "number"),
    ("age", RNG.integers(18, 90, ROW_COUNT), "number"),
    ("income", RNG.choice(10**7, ROW_COUNT, replace=False), "number"),
    ("paid", RNG.choice(10**7, ROW_COUNT, replace=False), "number"),
    ("ratio", [np.inf, *range(ROW_COUNT)], "number"),
    ("few rows", range(10), "number"),
    ("member", RNG.random(ROW_COUNT) > 0.5, "flag"),
    ("member", [0, 1, None] * 50, "flag"),
    ("seen", [1, None] * 50, "flag"),
    ("n", RNG.permutation(ROW_COUNT), "id"),
    ("n", np.arange(ROW_COUNT) + 0.0, "id"),
    ("n", RNG.choice(10 * ROW_COUNT, ROW_COUNT, replace=False), "id"),
    ("customerID", RNG.choice(10**7, ROW_COUNT, replace=False), "id"),
    ("code", [f"C{number}" for number in range(ROW_COUNT)], "id"),
    ("store_id", RNG.integers(0, 30, ROW_COUNT), "number"),
    ("city", RNG.choice(WORDS, ROW_COUNT), "category"),
    ("city", pd.Categorical(RNG.choice(WORDS, ROW_COUNT)), "category"),
    ("answer", ["I do not agree at all", "I agree with all of it"] * 50, "category"),
    ("mixed", [1, "a", 2.5] * 50, "category"),
    ("review", [" ".join(RNG.choice(WORDS, 8)) for _ in range(ROW_COUNT)], "text"),
    ("day", pd.date_range("2024-01-01", periods=ROW_COUNT), "date"),
    ("day", [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)], "date"),
    ("one", [7] * 50, "constant"),
    ("one", ["a"] * 50, "constant"),
    ("one", pd.Categorical(["a"] * 50), "constant"),
    ("seen", pd.Categorical(["a", None] * 50), "category"),
    ("none", [None] * 50, "empty"),
]


@pytest.mark.parametrize(
    ("name", "values", "expected"), CASES, ids=[f"{c[0]}-{c[2]}" for c in CASES]
)
def test_feature_type_is_independent_of_row_order(name, values, expected):
    values = pd.Series(values)
    assert infer_feature_type(name, values) == expected
    assert infer_feature_type(name, values.sample(frac=1, random_state=0)) == expected


def test_only_the_recording_name_is_an_id_in_the_public_data(public_data):
    ids = []
    for file in ["adult", "aSAH", "bank-additional", "parkinsons", "penguins"]:
        sep = ";" if file.startswith("bank") else ","
        table = pd.read_csv(public_data / f"{file}.csv", sep=sep)
        ids += [name for name, values in table.items() if infer_feature_type(name, values) == "id"]
    assert ids == ["name"]
