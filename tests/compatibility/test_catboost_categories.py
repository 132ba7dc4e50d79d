"""CatBoost keeps only hashes of its categories, and still gets them as it was fitted on them."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from daskeval.cli import main

catboost = pytest.importorskip("catboost")


@pytest.mark.parametrize(
    ("categories", "dtype"),
    [
        (["001", "002", "003", "010"], str),
        (["001", "002", "003", "010"], int),
        (["1.1", "1.10", "2.1", "2.2"], str),
        (["NA", "EU", "None", "AS"], str),
    ],
)
def test_catboost_gets_its_categories(tmp_path, monkeypatch, capsys, categories, dtype):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    indices = rng.integers(4, size=300)
    y = (indices % 2 + rng.normal(scale=0.4, size=300) > 0.5).astype(int)
    table = pd.DataFrame({"code": np.array(categories)[indices], "x": rng.normal(size=300)})
    table.assign(y=y).to_csv("t.csv", index=False)
    X = table.astype({"code": dtype})
    model = catboost.CatBoostClassifier(10, cat_features=["code"], verbose=0, thread_count=1)
    joblib.dump(model.fit(X, y), "m.joblib")

    assert main(["score", "t.csv", "--target", "y", "--model", "m.joblib", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)["score"]["summary"]
    (estimate,) = [row["estimate"] for row in summary if row["metric"] == "roc_auc"]
    assert estimate == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]))
