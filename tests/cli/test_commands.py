"""The commands from end to end, with scikit-learn and published values as the reference."""

import json
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import daskeval as de
from daskeval.cli import main
from daskeval.cli.readers import parquet, table


def generate_patients(row_count, seed):
    rng = np.random.default_rng(seed)
    dose, ward = rng.normal(size=row_count), rng.choice(["east", "west"], row_count)
    risk = 2 * dose + (ward == "east") - 0.5
    return pd.DataFrame(
        {
            "patient_id": [f"P{seed}-{index}" for index in range(row_count)],
            "dose": dose.round(3),
            "ward": ward,
            "y": np.where(risk + rng.logistic(size=row_count) > 0, "ill", "well"),
        }
    )


TRAIN, TEST = generate_patients(300, 0), generate_patients(200, 1)


def fit_pipeline(table, columns=("dose", "ward")):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [name for name in columns if name == "ward"]),
        remainder="passthrough",
    )
    return make_pipeline(encoder, LogisticRegression()).fit(table[list(columns)], table["y"])


NEW, PROD = fit_pipeline(TRAIN), fit_pipeline(TRAIN, ["ward"])


@pytest.fixture(scope="module")
def scheduler():
    with de.local_cluster(n_workers=1) as client:
        yield client.scheduler.address


@pytest.fixture(autouse=True)
def write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    saved = TEST.assign(label=NEW.predict(TEST), risk=NEW.predict_proba(TEST)[:, 0])
    saved.to_csv("saved.csv", index=False)
    joblib.dump(NEW, "new.joblib")
    joblib.dump(PROD, "prod.joblib")


@pytest.fixture
def run_command(capsys):
    def run_command(line, *extra_arguments, exit_code=0):
        actual_code = main([*line.split(), *map(str, extra_arguments)])
        out, err = capsys.readouterr()
        assert actual_code == exit_code, err
        assert "Traceback" not in err
        return json.loads(out) if "--json" in line else err if exit_code > 1 else out

    return run_command


def get_estimates(content, model=None):
    (check,) = [name for name in content if name.startswith("score")]
    rows = [row for row in content[check]["summary"] if model in (None, row["model"])]
    return {row["metric"]: row["estimate"] for row in rows}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "daskeval", "score", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert not imported & {"numpy", "pandas", "dask", "sklearn", "pyarrow"}
    assert "joblib file runs code" in " ".join(process.stdout.split())


def test_run_starts_workers_and_writes_a_report_that_show_prints(run_command, tmp_path):
    line = "run train.csv --target y --model logistic --checks holdout --workers 1 --out out"
    process = subprocess.run(
        [sys.executable, "-m", "daskeval", *line.split()], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "http://127.0.0.1:" in process.stderr
    assert process.stdout.index("ID-like   patient_id") < process.stdout.index("roc_auc")
    assert (tmp_path / "out" / "report.html").stat().st_size > 10_000
    assert "leave out the ID-like columns: 'patient_id'" in run_command("show out")
    assert "NOT MET" in run_command("show out --require roc_auc>=0.999", exit_code=1)


def test_run_scores_a_fitted_model_itself(run_command, scheduler):
    line = "run train.csv --target y --test test.csv --model new.joblib --checks score --json"
    content = run_command(line, "--scheduler", scheduler, "--require", "roc_auc>=0.6")
    assert get_estimates(content, "new")["accuracy"] == accuracy_score(TEST["y"], NEW.predict(TEST))
    assert [(row["model"], row["met"]) for row in content["requirements"]] == [("new", True)]


def test_an_unlabelled_test_file_serves_adversarial_validation(run_command, scheduler):
    shifted = TEST.drop(columns="y").assign(dose=TEST["dose"] + 3)
    shifted.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.tsv", sep="\t", index=False)
    line = "run train.csv --target y --test new.tsv --checks adversarial_validation --json"
    actual = run_command(line, "--scheduler", scheduler)["adversarial_validation"]
    assert actual["summary"][0]["estimate"] > 0.9
    assert actual["features"][0]["feature"] == "dose"


def test_partitioned_and_in_memory_estimates_are_equal(run_command, scheduler, monkeypatch):
    TRAIN.to_parquet("train.parquet", row_group_size=50)
    line = f"run train.parquet --target y --model logistic --checks holdout --scheduler {scheduler}"
    in_memory_summary = run_command(f"{line} --json")["holdout"]["summary"]
    monkeypatch.setattr(table, "IN_MEMORY_BYTES", 1)
    monkeypatch.setattr(parquet, "PARTITION_BYTES", 1)
    assert "in 6 partitions" in run_command(f"{line} --out out")
    partitioned_estimates = de.load("out")["holdout"].summary["estimate"]
    np.testing.assert_allclose(
        partitioned_estimates, np.array([row["estimate"] for row in in_memory_summary], float)
    )


def test_dry_run_reports_cost_and_sampling(run_command, tmp_path):
    generate_patients(3000, 2).to_csv("more.csv", index=False)
    line = "run more.csv --target y --model svm --dry-run --out out"
    assert "svm is fitted on a stratified sample of at most 2,000 rows" in run_command(line)
    assert sum(check["fits"] for check in run_command(f"{line} --json")["cost"]) > 100
    assert not (tmp_path / "out").exists()


def test_a_model_that_cannot_fit_fails_the_run(run_command, scheduler, tmp_path):
    (tmp_path / "failing_models.py").write_text(
        "from sklearn.dummy import DummyClassifier\n"
        "class Broken(DummyClassifier):\n"
        "    def fit(self, X, y): raise ValueError('no luck')\n"
    )
    line = "run train.csv --target y --model failing_models:Broken --checks holdout --scheduler"
    assert "no luck" in run_command(line, scheduler, exit_code=3)


def test_a_challenger_is_gated_on_the_paired_difference(run_command):
    line = "score test.csv --target y --model a=new.joblib --model b=prod.joblib --json --require"
    (result,) = run_command(f"{line} a-b:roc_auc>0")["requirements"]
    a, b = (roc_auc_score(TEST["y"], model.predict_proba(TEST)[:, 1]) for model in (NEW, PROD))
    assert result["value"] == pytest.approx(a - b)
    assert not run_command(f"{line} b-a:roc_auc.low>=-0.005", exit_code=1)["requirements"][0]["met"]


def test_saved_predictions_with_weights_and_slices(run_command):
    saved = pd.read_csv("saved.csv").assign(w=np.arange(200) % 3 + 1, notes=[*range(199), "oops"])
    saved.assign(label=saved["label"].str.upper()).to_csv("saved.csv", index=False)
    line = "score saved.csv --target y --pred label --score risk --pos-label ILL --json"
    content = run_command(line, "--weights", "w", "--by", "ward")
    truth, weights = saved["y"] == "ill", {"sample_weight": saved["w"]}
    actual = get_estimates(content)
    assert actual["roc_auc"] == pytest.approx(roc_auc_score(truth, saved["risk"], **weights))
    assert actual["recall"] == pytest.approx(
        recall_score(truth, saved["label"] == "ill", **weights)
    )


def test_whitespace_is_kept_for_a_model_with_padded_categories(run_command):
    padded = TRAIN.assign(ward=" " + TRAIN["ward"], y=" " + TRAIN["y"])
    model = fit_pipeline(padded, ["ward"])
    joblib.dump(model, "padded.joblib")
    padded.to_csv("padded.csv", index=False)
    actual = get_estimates(run_command("score padded.csv --target y --model padded.joblib --json"))
    expected = roc_auc_score(padded["y"], model.predict_proba(padded)[:, 1])
    assert actual["roc_auc"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "two_class_example.csv --target truth --pred predicted --score Class1 "
            "--pos-label Class1",
            {"roc_auc": 0.939313857389967, "accuracy": 0.838, "f1": 0.848598130841122},
        ),
        (
            "hpc_cv.csv --target obs --pred pred --score VF,F --score M --score L",
            {"roc_auc": 0.869263627712270, "f1": 0.570451209073099},
        ),
        ("aSAH.csv --target outcome --score wfns --pos-label Poor", {"roc_auc": 0.823678861788618}),
    ],
)
def test_published_values(run_command, public_data, monkeypatch, line, expected):
    monkeypatch.chdir(public_data)
    actual = get_estimates(run_command(f"score {line} --json"))
    assert {metric: actual[metric] for metric in expected} == pytest.approx(expected, abs=1e-9)


def test_errors_for_the_adult_test_file_name_their_options(run_command, public_data, monkeypatch):
    monkeypatch.chdir(public_data)
    line = "run adult.csv --target income --test adult-test.csv --dry-run"
    message = run_command(line, exit_code=2)
    assert all(fragment in message for fragment in ["no header", "--no-test-header", "'<=50K.'"])
    assert "--relabel '>50K.' '>50K'" in run_command(line, "--no-test-header", exit_code=2)
    relabel = "--no-test-header --relabel <=50K. <=50K --relabel >50K. >50K"
    assert "16,281 rows" in run_command(f"{line} {relabel}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.csv --target y", "no file or directory absent.csv"),
        ("run train.csv --target z", "lacks"),
        ("run train.csv --target dose", "continuous"),
        ("run train.csv --target patient_id", "ID"),
        ("run train.csv --target y --drop wart", "Did you mean 'ward'"),
        ("run train.csv --target y --groups y", "different columns"),
        ("run train.csv --target y --model forest", "random-forest"),
        ("run train.csv --target y --model svm --model svm", "LABEL=FILE"),
        ("run train.csv --target y --model new.joblib", "--test"),
        ("run train.csv --target y --metrics acuracy", "accuracy"),
        ("run train.csv --target y --checks boostrap", "bootstrap"),
        ("run train.csv --target y --limit nonsense=1", "nonsense"),
        ("run train.csv --target y --pos-label sick", "--pos-label must be one of"),
        ("run train.csv --target y --require recall>=0.8", "--pos-label"),
        ("run train.csv --target y --out train.csv", "a directory is needed"),
        ("run train.csv --target y --memory-limit lots", "--memory-limit"),
        ("score test.csv --target y", "neither"),
        ("score test.csv --target y --model logistic", "never fits"),
        ("score test.csv --target y --model sklearn.svm:SVC", "fitted"),
        ("score saved.csv --target y --score risk", "--pos-label"),
        ("score saved.csv --target y --score label --pos-label ill", "--pred"),
        ("score saved.csv --target y --pred lable", "Did you mean 'label'"),
        ("show train.csv", "train.csv"),
    ],
)
def test_bad_input(run_command, line, message):
    assert message in run_command(line, *["--dry-run"] * line.startswith("run"), exit_code=2)


def test_out_keeps_unrelated_files(run_command, tmp_path):
    line = "score test.csv --target y --model new.joblib --out ."
    (tmp_path / "report.html").write_text("mine")
    assert "report.html" in run_command(line, exit_code=2)
    assert (tmp_path / "report.html").read_text() == "mine"
    (tmp_path / "report.html").rename("notes.html")
    run_command(line)
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_model_stdout_is_excluded_from_json(run_command, tmp_path):
    (tmp_path / "printing_models.py").write_text(
        "import joblib\nprint('loading')\nmodel = joblib.load('new.joblib')\n"
    )
    content = run_command("score test.csv --target y --model printing_models:model --json")
    assert set(content) == {"score", "verdicts", "requirements"}


def test_leakage_verdict_names_the_feature(run_command, scheduler, public_data, monkeypatch):
    monkeypatch.chdir(public_data)
    line = "run aSAH.csv --target outcome --model logistic --checks leakage --json"
    (verdict,) = run_command(line, "--scheduler", scheduler)["verdicts"]
    assert verdict["status"] == "warn"
    assert "'gos6'" in verdict["reason"]
