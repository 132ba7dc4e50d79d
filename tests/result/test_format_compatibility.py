"""A report saved in each format version still loads completely. Never regenerate the fixtures.

Format 1 is `evaluate` of GaussianNB on two species of iris, with the even rows for training, the
odd rows as the test set, and every check.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.result.storage.manifest import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def directory(request):
    directory = Path(__file__).parent / "saved" / f"format-{request.param}"
    assert json.loads((directory / "daskeval.json").read_text())["format_version"] == request.param
    return directory


def test_saved_scores_match_scikit_learn(directory):
    X, y = (part[50:] for part in load_iris(return_X_y=True))
    model = GaussianNB().fit(X[::2], y[::2])
    score = de.load(directory)["score"]
    auc = score.summary.query("model == 'GaussianNB' and metric == 'roc_auc'")["estimate"].item()
    assert auc == pytest.approx(roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1]))
    expected = confusion_matrix(y[1::2], model.predict(X[1::2]))
    assert score.confusion_matrix.to_numpy().tolist() == expected.tolist()


def test_every_table_equals_its_parquet_file(directory):
    report, manifest = de.load(directory), json.loads((directory / "daskeval.json").read_text())
    tables = {manifest["report"]["verdicts"]["file"]: report.verdicts}
    for check, entry in manifest["report"]["results"].items():
        for name, table in report[check].all_tables.items():
            tables[(entry | entry["tables"])[name]["file"]] = table
    assert {directory / name for name in tables} == set(directory.rglob("*.parquet"))
    for name, table in tables.items():
        stored = pd.read_parquet(directory / name)
        if "index_0" in stored:
            stored = stored.set_index("index_0").rename_axis(None)
        for column in table.columns[table.dtypes == object]:  # noqa: E721
            stored[column] = stored[column].map(json.loads)
        pd.testing.assert_frame_equal(table, stored, check_exact=True, obj=name)


def test_every_table_loads_and_every_result_plots(directory, tmp_path):
    report = de.load(directory)
    loaded = [
        report.verdicts,
        *(t for result in report.values() for t in result.all_tables.values()),
    ]
    stored = [pd.read_parquet(path) for path in directory.rglob("*.parquet")]
    assert sorted(map(len, loaded)) == sorted(map(len, stored))
    assert len(report) == 11
    for result in report.values():
        assert result.plot().has_data()
        pyplot.close("all")
    report.to_html(tmp_path / "page.html")
    assert "it beats guessing" in (tmp_path / "page.html").read_text("utf-8")
