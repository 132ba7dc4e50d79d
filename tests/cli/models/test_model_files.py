import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from daskeval.cli.models.category_inputs import expects_padded_text
from daskeval.cli.models.loading import load_model

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X[:, 0] > 0


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(("file", "dump"), [("m.skops", skops.io.dump), ("m.joblib", joblib.dump)])
@pytest.mark.parametrize(
    "model", [RandomForestClassifier(3), HistGradientBoostingClassifier(max_iter=3)]
)
def test_round_trip(model, file, dump):
    dump(model.fit(X, Y), file)
    np.testing.assert_array_equal(load_model(file).predict_proba(X), model.predict_proba(X))


def test_a_skops_file_with_other_code_needs_trust():
    model = make_pipeline(FunctionTransformer(pd.isna), LogisticRegression()).fit(X, Y)
    skops.io.dump(model, "m.skops")
    (name,) = skops.io.get_untrusted_types(file="m.skops")
    with pytest.raises(ValueError, match=f"--trust {name}"):
        load_model("m.skops")
    assert load_model("m.skops", (name,))[0].func is pd.isna


def test_a_pickle_under_another_name_is_not_opened():
    joblib.dump(LogisticRegression(), "m.skops")
    with pytest.raises(ValueError, match="runs code"):
        load_model("m.skops")


def test_objects_classes_and_functions_of_a_local_module(tmp_path):
    (tmp_path / "my_loaded_models.py").write_text(
        "from sklearn.svm import SVC\nready = SVC(C=2)\ndef make(): return SVC(C=3)\nsize = 4\n"
    )
    names = ["my_loaded_models:ready", "my_loaded_models.py:make", "my_loaded_models:SVC"]
    assert [load_model(name).C for name in names] == [2, 3, 1]
    with pytest.raises(ValueError, match="must be a classifier"):
        load_model("my_loaded_models:size")
    with pytest.raises(ValueError, match="no attribute 'absent'"):
        load_model("my_loaded_models:absent")
    with pytest.raises(ValueError, match="No module named 'absent_models'"):
        load_model("absent_models:model")


def test_corrupt_joblib_file(tmp_path):
    (tmp_path / "m.joblib").write_bytes(b"\x80\x04broken")
    with pytest.raises(ValueError, match="cannot be loaded"):
        load_model("m.joblib")


def test_a_text_pipeline_reads_the_one_feature():
    texts = ["good film", "bad film", "good", "bad"]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, [1, 0, 1, 0])
    joblib.dump(model, "m.joblib")
    actual = load_model("m.joblib").predict_proba(pd.DataFrame({"review": texts}))
    np.testing.assert_array_equal(actual, model.predict_proba(texts))


@pytest.mark.parametrize(("levels", "padded"), [([" a", " b"], True), (["a", "b c"], False)])
def test_padded_categories_are_detected(levels, padded):
    encoder = make_column_transformer((make_pipeline(OneHotEncoder()), ["kind"]))
    model = make_pipeline(encoder, LogisticRegression()).fit(pd.DataFrame({"kind": levels}), [0, 1])
    assert expects_padded_text(model) is padded
