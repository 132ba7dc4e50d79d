import csv
import json
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from result.samples import SampleFactory, create_large_report

import daskeval as de
from daskeval.result.presentation import SCORE_PRESENTATION


def create_result(model="m", **columns):
    row = {"model": model, "metric": "roc_auc", "estimate": 0.9124, "low": 0.8971, "high": 0.925}
    summary = pd.DataFrame([row | columns])
    return de.Result("score", summary, pd.DataFrame(), ["A note."], presentation=SCORE_PRESENTATION)


def test_result_repr_is_a_table():
    assert repr(create_result()).splitlines() == [
        "Scores (score)",
        "  metric                      m",
        "  roc_auc  0.912 [0.897, 0.925]",
        "  - A note.",
    ]


def test_a_narrow_interval_gets_more_decimals():
    assert "0.9124 [0.9122, 0.9126]" in repr(create_result(low=0.9122, high=0.9126))


def test_control_characters_in_names_are_escaped():
    assert r"\x1b[2J\nPASS" in repr(create_result("\x1b[2J\nPASS"))


def test_large_report_fits_the_line_width_and_starts_with_verdicts():
    text = repr(create_large_report())
    for line in text.splitlines():
        assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= 100
    assert text.startswith("Failed: 3 problems found")
    assert text.rindex("  FAIL  ") < text.index("Scores (score)")


@pytest.mark.parametrize(
    ("statuses", "partial", "passed", "headline"),
    [
        (["pass", "skipped"], False, True, "Passed (1 pass, 1 skipped)"),
        (["pass", "warn"], False, True, "Passed, with 1 warning (1 warn, 1 pass)"),
        (["warn", "fail"], False, False, "Failed: 1 problem found (1 fail, 1 warn)"),
        (["pass"], True, False, "Partial: the run had not finished (1 pass)"),
        ([], False, True, "No verdicts"),
    ],
)
def test_headline_reports_the_worst_status(statuses, partial, passed, headline):
    report = de.Report({}, pd.DataFrame({"status": statuses}), partial=partial)
    assert report.passed is passed
    assert repr(report).splitlines()[0] == headline


def test_dry_run_reports_its_cost():
    report = SampleFactory().create_report()
    report = replace(report, results={}, info=report.info | {"dry_run": True})
    assert "201 fits, 1,201 predictions" in repr(report)
    assert "1,201" in report.to_html()


def test_a_report_is_a_mapping_that_explains_a_missing_check():
    report = de.Report({"score": create_result()}, pd.DataFrame())
    assert list(report) == ["score"]
    assert report.get("bootstrap") is None
    with pytest.raises(KeyError, match="the report holds 'score'"):
        report["bootstrap"]


def test_a_table_that_does_not_apply_is_none():
    assert create_result().comparison is None
    with pytest.raises(AttributeError, match="comparsion"):
        _ = create_result().comparsion


def test_json_has_null_for_non_finite_values():
    result = create_result(low=np.nan, high=np.inf, n=np.int64(3))
    content = json.loads(json.dumps(result.to_dict()), parse_constant=pytest.fail)
    assert [content["summary"][0][key] for key in ("low", "high", "n")] == [None, None, 3]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1"])
def test_exported_names_are_not_formulas(name, tmp_path):
    result = create_result(name, **{name: -0.5})
    result.tables["predictions"] = pd.DataFrame({"truth": pd.Categorical([name])}, index=[name])
    summary, _, predictions = (
        list(csv.reader(path.read_text("utf-8-sig").splitlines()))
        for path in result.to_csv(tmp_path)
    )
    assert (summary[0][-1], summary[1][0], summary[1][-1]) == (f"'{name}", f"'{name}", "-0.5")
    assert predictions[1] == [f"'{name}"] * 2
