"""A corrupt model file is bad input: it never crashes or hangs the process."""

import io
import json
import re
import subprocess
import sys
import zipfile

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from daskeval.cli.models.loading import load_model

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=120), RNG.integers(0, 6, 120)])
Y = ((X[:, 0] > 1) ^ (X[:, 1] % 2 == 0)).astype(int)
FRAME = pd.DataFrame(
    {"a": X[:, 0], "b": pd.Categorical.from_codes(X[:, 1].astype(int), [*"uvwxyz"])}
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def load_skops(model):
    skops.io.dump(model, "m.skops")
    return load_model("m.skops", tuple(skops.io.get_untrusted_types(file="m.skops")))


def edit_skops_members(model, edit_member):
    with (
        zipfile.ZipFile(io.BytesIO(skops.io.dumps(model))) as source,
        zipfile.ZipFile("m.skops", "w") as output,
    ):
        for name in source.namelist():
            output.writestr(name, edit_member(name, source.read(name)))


def set_root_field(tree, field, value):
    tree.__getstate__()["nodes"][field][0] = value


def test_a_child_index_out_of_range_is_exit_2():
    model = DecisionTreeClassifier().fit(X, Y)
    set_root_field(model.tree_, "left_child", 10**9)
    skops.io.dump(model, "m.skops")
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}).to_parquet("t.parquet")
    arguments = ["score", "t.parquet", "--target", "y", "--model", "m.skops"]
    process = subprocess.run([sys.executable, "-m", "daskeval", *arguments], capture_output=True)
    assert process.returncode == 2
    assert b"child index" in process.stderr


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("right_child", -5),
        ("left_child", 0),
        ("right_child", 1),
        ("left_child", -1),
        ("feature", 2),
    ],
)
@pytest.mark.parametrize("ensemble_type", [RandomForestClassifier, GradientBoostingClassifier])
def test_a_corrupt_tree_is_found_at_any_depth(ensemble_type, field, value):
    model = make_pipeline(CalibratedClassifierCV(ensemble_type(n_estimators=2), cv=2)).fit(X, Y)
    members = model[0].calibrated_classifiers_[1].estimator.estimators_
    set_root_field(np.asarray(members, dtype=object).flat[-1].tree_, field, value)
    joblib.dump(model, "m.joblib")
    with pytest.raises(ValueError, match="corrupt"):
        load_model("m.joblib")


def test_tree_constructor_arguments_are_validated():
    def edit_member(name, content):
        if name != "schema.json":
            return content
        schema = json.loads(content)
        n_outputs = schema["content"]["content"]["tree_"]["__reduce__"]["args"]["content"][2]
        n_outputs.update({"content": "1000", "__id__": 1})
        return json.dumps(schema)

    edit_skops_members(DecisionTreeClassifier().fit(X, Y), edit_member)
    with pytest.raises(ValueError, match="n_classes has shape"):
        load_model("m.skops")


@pytest.mark.parametrize(
    ("field", "value"), [("left", 10**6), ("right", 0), ("feature_idx", -1), ("bitset_idx", 99)]
)
def test_histogram_boosting_nodes(field, value):
    model = HistGradientBoostingClassifier(max_iter=1, categorical_features=[1]).fit(X, Y)
    np.testing.assert_array_equal(load_skops(model).predict_proba(X), model.predict_proba(X))
    nodes = model._predictors[0][0].nodes
    assert nodes["is_categorical"][0]
    nodes[field][0] = value
    with pytest.raises(ValueError, match="corrupt"):
        load_skops(model)


@pytest.mark.parametrize(
    ("model", "attribute", "edit_value"),
    [
        (SVC(), "_dual_coef_", lambda values: values[:, :1].copy()),
        (SVC(), "_intercept_", lambda values: values[:0]),
        (SVC(), "support_vectors_", lambda values: values[:, :1].copy()),
        (SVC(), "_n_support", lambda values: values + np.array([999, -999], np.int32)),
        (KNeighborsClassifier(algorithm="brute"), "_y", lambda values: values + 10**6),
        (DecisionTreeClassifier(), "n_classes_", lambda count: count + 1),
        (HistGradientBoostingClassifier(max_iter=1), "_predictors", lambda stages: [stages[0] * 2]),
        (RandomForestClassifier(2), "n_features_in_", lambda count: count - 1),
        (GradientBoostingClassifier(n_estimators=2), "estimators_", lambda stages: stages.T),
    ],
)
def test_mismatched_arrays(model, attribute, edit_value):
    np.testing.assert_array_equal(load_skops(model.fit(X, Y)).predict(X), model.predict(X))
    setattr(model, attribute, edit_value(getattr(model, attribute)))
    with pytest.raises(ValueError, match="corrupt"):
        load_skops(model)


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_neighbor_tree_indices(algorithm):
    model = KNeighborsClassifier(algorithm=algorithm).fit(X, Y)
    np.testing.assert_array_equal(load_skops(model).predict(X), model.predict(X))
    model._tree.__getstate__()[1][0] = 10**9
    with pytest.raises(ValueError, match="idx_array"):
        load_skops(model)


def test_sparse_matrix_indices():
    model = SVC().fit(sp.csr_array(X), Y)
    model.support_vectors_.indices[0] = 10**9
    with pytest.raises(ValueError, match="indices must be < 2"):
        load_skops(model)


@pytest.fixture(scope="module")
def lightgbm_model():
    settings = {"min_child_samples": 5, "min_data_per_group": 2, "cat_smooth": 1}
    return lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1, **settings).fit(FRAME, Y)


@pytest.fixture(scope="module")
def xgboost_model():
    return xgboost.XGBClassifier(n_estimators=2, n_jobs=1, enable_categorical=True).fit(FRAME, Y)


def load_content(content):
    with open("model", "wb") as file:
        file.write(content)
    return load_model("model")


@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\r\n", "utf-8"), ("\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_line_ends_and_byte_order_marks(lightgbm_model, xgboost_model, line_end, encoding):
    document = json.loads(xgboost_model.get_booster().save_raw("json"))
    for model, text in [
        (lightgbm_model, lightgbm_model.booster_.model_to_string()),
        (xgboost_model, json.dumps(document, indent=1)),
    ]:
        loaded = load_content(text.replace("\n", line_end).encode(encoding))
        np.testing.assert_allclose(loaded.predict_proba(FRAME), model.predict_proba(FRAME))


def test_truncated_boosters(lightgbm_model, xgboost_model):
    booster = xgboost_model.get_booster()
    text = lightgbm_model.booster_.model_to_string().encode()
    for content in (text, booster.save_raw("json"), booster.save_raw("ubj")):
        for size in np.linspace(40, len(content) - 3, 25, dtype=int):
            with pytest.raises(ValueError, match="truncated"):
                load_content(content[:size])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("left_child", "0"),
        ("right_child", "-99999"),
        ("split_feature", "2"),
        ("leaf_value", "x"),
        ("num_leaves", "99"),
        ("cat_boundaries", "7"),
        ("num_tree_per_iteration", "0"),
    ],
)
def test_corrupt_lightgbm_fields(lightgbm_model, key, value):
    text = re.sub(rf"\n{key}=\S+", f"\n{key}={value}", lightgbm_model.booster_.model_to_string())
    with pytest.raises(ValueError, match="corrupt"):
        load_content(text.encode())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("left_children", 0),
        ("right_children", 10**6),
        ("split_indices", 10**6),
        ("categories_segments", 10**6),
        ("tree_info", 5),
    ],
)
def test_corrupt_xgboost_fields(xgboost_model, key, value):
    text = xgboost_model.get_booster().save_raw("json").decode()
    with pytest.raises(ValueError, match="corrupt"):
        load_content(re.sub(rf'"{key}":\[\d+', f'"{key}":[{value}', text).encode())


def test_corrupt_boosters_inside_skops_files(lightgbm_model, xgboost_model):
    def edit_member(name, content):
        is_xgboost = name.endswith(".bin")
        return content[:-99] if is_xgboost else content.replace(b"left_child=", b"left_chilX=")

    for model in (lightgbm_model, xgboost_model):
        loaded = load_skops(model)
        np.testing.assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
        edit_skops_members(model, edit_member)
        with pytest.raises(ValueError, match="corrupt"):
            load_model("m.skops")
