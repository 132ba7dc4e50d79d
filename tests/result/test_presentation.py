"""A result's presentation: validation, saving, loading and escaping."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from result.samples import SampleFactory, assert_results_equal

import daskeval as de
from daskeval.checks.registry import PRESENTATIONS
from daskeval.result.presentation import CHART_NAMES, Plot, Presentation, SummaryLayout
from daskeval.result.rendering.plots.charts import CHARTS

CUSTOM_PRESENTATION = Presentation(
    "Seed sensitivity",
    "One hold-out for each seed.",
    [Plot("seeds", "Each point is a seed.", chart="folds"), Plot("estimates")],
    SummaryLayout(["model", "metric"], headings={"estimate": "mean", "interval": "method"}),
)


@pytest.fixture
def result():
    result = SampleFactory().create_results()["score"]
    return replace(result, check="my_check", tables={}, presentation=CUSTOM_PRESENTATION)


def load_edited_save(result, directory, edit_entry):
    path = result.save(directory) / "daskeval.json"
    manifest = {k: v for k, v in json.loads(path.read_text()).items() if "sha256" not in k}
    edit_entry(manifest["result"])
    path.write_text(json.dumps(manifest))
    return de.load(directory)


def test_every_chart_name_has_a_chart():
    assert set(CHART_NAMES) == CHARTS.keys()


def test_custom_presentation_round_trips_and_renders(result, tmp_path):
    loaded = de.load(result.save(tmp_path))
    assert_results_equal(loaded, result)
    heading, header = repr(loaded).splitlines()[:2]
    assert heading.startswith("Seed sensitivity (my_check)")
    assert header.split() == ["model", "metric", "mean", "method"]
    assert loaded.plot_kinds == ["seeds", "estimates"]
    assert "Each point is a seed." in loaded._repr_html_()
    assert "presentation" not in loaded.to_dict()


def test_first_release_save_gets_the_registered_presentations():
    report = de.load(Path(__file__).parent / "saved" / "format-1")
    assert all(result.presentation == PRESENTATIONS[name] for name, result in report.items())


def test_unregistered_check_without_a_saved_presentation_gets_the_default(result, tmp_path):
    loaded = load_edited_save(result, tmp_path, lambda entry: entry.pop("presentation"))
    assert loaded.presentation == Presentation()
    assert repr(loaded).startswith("my_check (my_check)")


def test_unknown_charts_and_keys_in_a_save_are_ignored(result, tmp_path):
    def add_unknown_values(entry):
        entry["presentation"]["plots"].insert(0, {"kind": "new", "chart": "new"})
        entry["presentation"]["new_key"] = 1

    assert_results_equal(load_edited_save(result, tmp_path, add_unknown_values), result)


@pytest.mark.parametrize(
    "values",
    [
        {"title": ["a"]},
        {"averages_splits": "yes"},
        {"plots": "roc"},
        {"plots": [{"kind": 1, "chart": "roc"}]},
        {"plots": [{"kind": str(index), "chart": "roc"} for index in range(2)]},
        {"summary": None},
        {"summary": {"keys": [["model"]]}},
        {"summary": {"headings": {"estimate": 1}}},
    ],
)
def test_malformed_saved_presentation_raises_value_error(values, result, tmp_path):
    with pytest.raises(ValueError, match="damaged or incomplete"):
        load_edited_save(result, tmp_path, lambda entry: entry["presentation"].update(values))


def test_presentation_text_is_escaped(result):
    text = "<b>x</b>\x1b[2J"
    layout = SummaryLayout(headings={"estimate": text})
    result.presentation = Presentation(text, text, [Plot("estimates", text)], layout, text, True)
    page = de.Report({"my_check": result}, pd.DataFrame()).to_html()
    assert "<b>x" not in page
    assert page.count(r"&lt;b&gt;x&lt;/b&gt;\x1b[2J") == 6
    assert "\x1b" not in page + repr(result)


def test_charts_and_layouts_tolerate_missing_columns(result):
    layout = SummaryLayout(["absent", "metric"], pivot_column="absent")
    result.presentation = Presentation(plots=list(map(Plot, CHART_NAMES)), summary=layout)
    assert "roc_auc" in repr(result)
    assert "importance" not in result.plot_kinds
    for kind in result.plot_kinds:
        result.plot(kind, Figure().subplots())


def test_invalid_declaration_names_the_parameter():
    with pytest.raises(ValueError, match=r"chart must be one of .*roc.* got 'rock'"):
        Plot("rock")
    with pytest.raises(TypeError, match="plots must be of type"):
        Presentation(plots=["roc"])
    with pytest.raises(ValueError, match="at least one Plot"):
        Presentation(plots=[])
