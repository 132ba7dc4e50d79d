"""Labels, groups, slice values and a model's categories are read verbatim from every file."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.semi_supervised import SelfTrainingClassifier

import daskeval as de
from daskeval.cli import main

ROW_COUNT = 360
CODES = [str(code) for code in range(100, 112)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(capsys):
    def run_command(line, status=0):
        actual_status = main([*line.split(), "--json"])
        output, errors = capsys.readouterr()
        assert actual_status == status, errors
        return errors if status else json.loads(output)

    return run_command


@pytest.fixture
def evaluate_calls(monkeypatch):
    """The arguments that `run` passes to `evaluate`."""
    calls, evaluate = [], de.evaluate

    def record_call(models, frame, target, **keywords):
        calls.append({"frame": frame, **keywords})
        return evaluate(models, frame, target, **keywords)

    monkeypatch.setattr(de, "evaluate", record_call)
    return calls


def get_estimate(output, metric, model=None):
    rows = (output.get("score") or output["score_predictions"])["summary"]
    (row,) = [row for row in rows if row["metric"] == metric and model in (None, row["model"])]
    return row["estimate"]


def get_slice_names(output):
    rows = (output.get("score") or output["score_predictions"])["slices"]
    return {row["value"] for row in rows}


def make_table(categories):
    """Every other category raises the probability of class 1."""
    rng = np.random.default_rng(0)
    indices, x = np.arange(ROW_COUNT) % len(categories), rng.normal(size=ROW_COUNT).round(3)
    y = (4 * (indices % 2) - 2 + x + rng.logistic(size=ROW_COUNT) > 0).astype(int)
    return pd.DataFrame({"code": [categories[i] for i in indices], "x": x, "y": y})


def fit_pipeline(table, *steps):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encoder, ["code"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression()).fit(table[["code", "x"]], table["y"])


def compute_auc(model, table):
    return roc_auc_score(table["y"], model.predict_proba(table[["code", "x"]])[:, 1])


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize(
    "labels",
    [
        ["01", "1", "2"],
        ["1.1", "1.10", "2"],
        ["1e3", "1000", "2"],
        ["5%", "0.05", "$5"],
        ["9007199254740993", "9007199254740992", "0.5"],
        ["12345678901234567890123", "12345678901234567890124", "1"],
        ["2024-01-01", "2024-01-01 00:00", "2024-01-02"],
        ["m2", "m\u00b2", "None"],
    ],
)
def test_labels_that_are_equal_as_numbers_stay_distinct(run_command, labels, extension):
    table = pd.DataFrame({"y": labels * 10, "p": [labels[1], labels[0], labels[2]] * 10})
    getattr(table, f"to_{extension}")(f"t.{extension}", index=False)
    output = run_command(f"score t.{extension} --target y --pred p")
    assert get_estimate(output, "accuracy") == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("labels", "predictions", "accuracy"),
    [
        ("0 1 2", "0.0 1.0 2.0", 1),
        ("1.0 2.0 x", "1 2 x", 1),
        ("01 1 2", "01 1.0 2.0", 1),
        ("-1 +1 +1", "-1.000000e+00 1.000000e+00 1.000000e+00", 1),
        ("TRUE FALSE TRUE", "True False False", 2 / 3),
        ("01 02 10", "1 2 10", 1),
        ("1 2 3", "01 1 3", 1 / 3),
        ("1.1 2 3", "1.10 2 3", 2 / 3),
    ],
)
def test_labels_from_two_programs(run_command, labels, predictions, accuracy):
    table = pd.DataFrame({"y": labels.split() * 10, "p": predictions.split() * 10})
    table.to_csv("t.csv", index=False)
    output = run_command("score t.csv --target y --pred p")
    assert get_estimate(output, "accuracy") == pytest.approx(accuracy)


@pytest.mark.parametrize(("positive", "negative"), [("01", "1"), ("1", "01"), ("1.10", "1.1")])
def test_pos_label_names_one_spelling(run_command, positive, negative):
    labels, predictions = [positive, positive, negative], [positive, negative, negative]
    pd.DataFrame({"y": labels * 10, "p": predictions * 10}).to_csv("t.csv", index=False)
    output = run_command(f"score t.csv --target y --pred p --pos-label {positive}")
    assert get_estimate(output, "recall") == recall_score(labels, predictions, pos_label=positive)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ("01 1 2", "--relabel 01 a", {"a", "1", "2"}),
        ("01 1 2", "--relabel 1 a", {"01", "a", "2"}),
        ("+1 -1 1.0", "--relabel 1 a --relabel -1 b", {"a", "b"}),
        ("TRUE FALSE TRUE", "--relabel True a --relabel FALSE b", {"a", "b"}),
        ("None 1 2", "--relabel None None", {"None", "1", "2"}),
        ("1 1.0 2", "--keep-text", {"1", "1.0", "2"}),
    ],
)
def test_relabel_names_one_spelling(run_command, evaluate_calls, labels, options, expected):
    pd.DataFrame({"x": np.arange(60) % 7, "y": labels.split() * 20}).to_csv("t.csv", index=False)
    run_command(f"run t.csv --target y --checks holdout --dry-run {options}")
    assert set(evaluate_calls[0]["frame"]["y"]) == expected


def test_a_test_file_keeps_its_labels(run_command, evaluate_calls):
    train = pd.DataFrame({"x": np.arange(60) % 7, "y": ["01", "1", "2"] * 20})
    train.to_csv("train.csv", index=False)
    train[train["y"] != "1"].to_csv("test.csv", index=False)
    run_command("run train.csv --target y --test test.csv --checks holdout --dry-run")
    assert evaluate_calls[0]["test"][0]["y"].tolist() == ["01", "2"] * 20

    train[train["y"] != "01"].to_csv("integers.csv", index=False)
    errors = run_command("run integers.csv --target y --test train.csv --dry-run", status=2)
    assert "has the labels '01', which match none of 1, 2" in errors


@pytest.mark.parametrize("labels", [("NA", "EU"), ("None", "1"), ("01", "1"), ("TRUE", "FALSE")])
def test_a_model_s_classes_are_labels(run_command, labels):
    table = make_table(["a", "b"])
    table["y"] = np.array(labels)[table["y"]]
    joblib.dump(model := fit_pipeline(table), "m.joblib")
    table.to_csv("t.csv", index=False)
    output = run_command("score t.csv --target y --model m.joblib")
    assert get_estimate(output, "accuracy") == accuracy_score(table["y"], model.predict(table))


def test_the_string_na_in_parquet_is_a_label(run_command):
    pd.DataFrame({"y": ["NA", "EU"] * 10, "p": ["NA", "NA"] * 10}).to_parquet("t.parquet")
    assert get_estimate(run_command("score t.parquet --target y --pred p"), "accuracy") == 0.5


@pytest.mark.parametrize(
    "groups",
    [
        [f"{prefix}{number}" for prefix in ("", "0") for number in range(10)],
        [f"{number}.{suffix}" for suffix in ("1", "10") for number in range(10)],
        [*map(str, range(2**53, 2**53 + 19)), "1.0"],
        [*map(str, range(19)), "A7"],
        [*"ABCDEFGHIJKLMNOPQR", "NA", "null"],
    ],
)
def test_groups_stay_distinct(run_command, evaluate_calls, groups):
    make_table(groups).to_csv("t.csv", index=False)
    run_command("run t.csv --target y --groups code --checks holdout --dry-run")
    assert evaluate_calls[0]["frame"]["code"].tolist() == groups * (ROW_COUNT // len(groups))


def test_groups_that_are_text_only_in_the_test_file(run_command, evaluate_calls):
    make_table(CODES).to_csv("train.csv", index=False)
    make_table(["0100", "7"]).to_csv("test.csv", index=False)
    run_command("run train.csv --target y --test test.csv --groups code --dry-run")
    assert set(evaluate_calls[0]["frame"]["code"]) == set(CODES)
    assert set(evaluate_calls[0]["test"][0]["code"]) == {"0100", "7"}


@pytest.mark.parametrize(
    "values",
    [["01", "1", "2"], ["1.1", "1.10"], ["1.10", "2.5"], ["NA", "EU"], [f"0{c}" for c in CODES]],
)
def test_slices_stay_verbatim_and_features_keep_their_type(run_command, values):
    make_table(values).assign(p=1).to_csv("t.csv", index=False)
    assert get_slice_names(run_command("score t.csv --target y --pred p --by code")) == set(values)

    table = pd.read_csv("t.csv")
    joblib.dump(model := fit_pipeline(table), "m.joblib")
    output = run_command("score t.csv --target y --model m.joblib --by code")
    assert get_slice_names(output) == set(values)
    assert get_estimate(output, "roc_auc") == pytest.approx(compute_auc(model, table))


def test_a_continuous_column_is_still_binned(run_command):
    make_table(["a"]).assign(p=1).to_csv("t.csv", index=False, float_format="%.3f")
    assert len(get_slice_names(run_command("score t.csv --target y --pred p --by x"))) == 5


@pytest.mark.slow
def test_a_slice_column_with_codes_only_in_the_test_file(run_command):
    make_table(["1", "2"]).to_csv("train.csv", index=False)
    make_table(["01", "1"]).to_csv("test.csv", index=False)
    line = "run train.csv --target y --test test.csv --by code --model logistic --checks score"
    assert get_slice_names(run_command(f"{line} --workers 1")) == {"01", "1"}


@pytest.mark.parametrize("extension", ["joblib", "native"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("categories", [CODES, ["NA", "EU", "None", "01", "1"], [3, 5, 8, 13]])
def test_a_booster_gets_its_categories(run_command, categories, library, extension):
    table = make_table(categories).astype({"code": "category"})
    module, settings = pytest.importorskip(library), {"n_estimators": 5, "n_jobs": 1}
    if library == "lightgbm":
        model = module.LGBMClassifier(min_data_per_group=5, verbose=-1, **settings)
    else:
        model = module.XGBClassifier(enable_categorical=True, **settings)
    joblib.dump(model.fit(table[["code", "x"]], table["y"]), "m.joblib")
    (model.booster_ if library == "lightgbm" else model).save_model("m.json")
    path = "m.joblib" if extension == "joblib" else "m.json"
    table.to_csv("t.csv", index=False)
    output = run_command(f"score t.csv --target y --model {path}")
    assert get_estimate(output, "roc_auc") == pytest.approx(compute_auc(model, table))
    if categories == CODES:
        pd.read_csv("t.csv").to_parquet("integers.parquet")
        output = run_command(f"score integers.parquet --target y --model {path}")
        assert get_estimate(output, "roc_auc") == pytest.approx(compute_auc(model, table))


@pytest.mark.parametrize(
    "categories",
    [
        CODES,
        ["01", "1", "1.0", "1.10"],
        ["TRUE", "FALSE"],
        ["2024-01-01", "2024-02-01"],
        [*CODES[:9], "other"],
        ["NA", "None", "", "null", "n/a", "a"],
        ["e\u0301", "\u00e9"],
    ],
)
def test_an_encoder_gets_its_categories(run_command, categories):
    table = make_table(categories)
    joblib.dump(model := fit_pipeline(table), "m.joblib")
    table.to_csv("t.csv", index=False)
    output = run_command("score t.csv --target y --model m.joblib")
    assert get_estimate(output, "roc_auc") == pytest.approx(compute_auc(model, table))


def test_histogram_boosting_gets_its_categories(run_command):
    table = make_table(CODES).astype({"code": "category"})
    model = HistGradientBoostingClassifier(max_iter=5).fit(table[["code", "x"]], table["y"])
    joblib.dump(model, "m.joblib")
    table.to_csv("t.csv", index=False)
    output = run_command("score t.csv --target y --model m.joblib")
    assert get_estimate(output, "roc_auc") == pytest.approx(compute_auc(model, table))


def test_a_model_without_feature_names_gets_its_categories(run_command):
    table = make_table(CODES)[["y", "code"]]
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    joblib.dump(model.fit(X := table[["code"]].to_numpy(), table["y"]), "m.joblib")
    table.to_csv("t.csv", index=False)
    output = run_command("score t.csv --target y --model m.joblib")
    assert get_estimate(output, "accuracy") == accuracy_score(table["y"], model.predict(X))


@pytest.mark.parametrize("steps", [(), (SimpleImputer(strategy="constant", fill_value="gap"),)])
def test_none_is_missing_for_a_pipeline_fitted_through_read_csv(run_command, steps):
    make_table(["Brick", "None", "Stone", "Wood"]).to_csv("t.csv", index=False)
    table = pd.read_csv("t.csv")
    joblib.dump(model := fit_pipeline(table, *steps), "m.joblib")
    output = run_command("score t.csv --target y --model m.joblib")
    assert get_estimate(output, "roc_auc") == pytest.approx(compute_auc(model, table))


@pytest.mark.parametrize("categories", [["Brick", "None", "NA", "Wood"], ["01", "1", "02", "3"]])
def test_two_models_get_separate_conversions_of_one_file(run_command, categories):
    tables = {"verbatim": make_table(categories)}
    tables["verbatim"].to_csv("t.csv", index=False)
    tables["parsed"] = pd.read_csv("t.csv")
    models = {name: fit_pipeline(table) for name, table in tables.items()}
    for name, model in models.items():
        joblib.dump(model, f"{name}.joblib")
    output = run_command("score t.csv --target y --model verbatim.joblib --model parsed.joblib")
    for name, model in models.items():
        expected = compute_auc(model, tables[name])
        assert get_estimate(output, "roc_auc", name) == pytest.approx(expected)


@pytest.mark.parametrize(
    "categories",
    [["01", "1", "002", "10"], ["None", "a", "b", "c"], [f"2020-01-0{day}" for day in "1234"]],
)
def test_categories_behind_a_custom_step(run_command, categories):
    codes = np.arange(ROW_COUNT) % 4
    y = np.isin(codes, [0, 3]).astype(int)
    pd.DataFrame({"code": np.array(categories)[codes], "y": y}).to_csv("rows.csv", index=False)
    X = pd.read_csv("rows.csv", dtype=str)[["code"]]
    fill_missing = FunctionTransformer(pd.DataFrame.fillna, kw_args={"value": "missing"})
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(fill_missing, encoder, LogisticRegression()).fit(X, y)
    joblib.dump(model, "model.joblib")
    output = run_command("score rows.csv --target y --model model.joblib --metrics log_loss")
    expected = log_loss(y, model.predict_proba(X))
    assert output["score"]["summary"][0]["estimate"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("categories", "steps"),
    [
        ([True, False, np.nan], []),
        (["NA", "EU", "AS"], [FunctionTransformer(pd.DataFrame.copy)]),
    ],
)
def test_nullable_booleans_and_a_known_marker(run_command, categories, steps):
    codes = np.arange(ROW_COUNT) % 3
    X, y = pd.DataFrame({"code": np.array(categories, object)[codes]}), (codes == 0).astype(int)
    X.assign(y=y).to_csv("rows.csv", index=False)
    model = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    joblib.dump(model.fit(X, y), "model.joblib")
    output = run_command("score rows.csv --target y --model model.joblib --metrics log_loss")
    expected = log_loss(y, model.predict_proba(X))
    assert output["score"]["summary"][0]["estimate"] == pytest.approx(expected)


def test_pos_label_with_a_semi_supervised_model(run_command):
    generator = np.random.default_rng(0)
    truth = np.arange(ROW_COUNT) % 2
    frame = pd.DataFrame({"x": generator.normal(truth), "y": truth})
    frame.loc[:99, "y"] = -1
    frame.to_csv("rows.csv", index=False)
    model = SelfTrainingClassifier(LogisticRegression()).fit(frame[["x"]], frame["y"])
    joblib.dump(model, "model.joblib")
    output = run_command(
        "score rows.csv --target y --model model.joblib --metrics recall --pos-label 0"
    )
    expected = recall_score(truth[100:], model.predict(frame[["x"]][100:]), pos_label=0)
    assert output["score"]["summary"][0]["estimate"] == pytest.approx(expected)


def test_integer_labels_with_a_trailing_point(run_command, tmp_path):
    (tmp_path / "rows.csv").write_text("y,p\n" + "0.,0\n1.,1\n1.,0\n1.,1\n" * 5)
    output = run_command("score rows.csv --target y --pred p --metrics accuracy")
    assert output["score_predictions"]["summary"][0]["estimate"] == 0.75
