import warnings
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from result.samples import SPECIAL_NAMES, SampleFactory

import daskeval as de
from daskeval.result.presentation import Presentation

BINARY_KINDS = ["precision_recall", "calibration", "threshold", "gains"]
KINDS = {
    "score": ["confusion_matrix", "roc", "estimates", "comparison", "slices", *BINARY_KINDS],
    "holdout": ["confusion_matrix", "roc", "estimates", "comparison", "slices", *BINARY_KINDS],
    "cross_validate": ["folds", "comparison", "confusion_matrix", "roc", "slices", *BINARY_KINDS],
    "bootstrap": ["distribution", "estimates"],
    "y_randomization": ["distribution"],
    "adversarial_validation": ["folds", "features"],
    "perturbation_test": ["curve", "distribution"],
    "permutation_importance": ["importance"],
    "feature_curve": ["curve"],
    "learning_curve": ["curve"],
    "leakage": ["features"],
}


@pytest.fixture(scope="module")
def results():
    return SampleFactory().create_results()


def draw_plot(result, kind=None, **options):
    return result.plot(kind, Figure().subplots(), **options)


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_vertical_lines(ax):
    return [x[0] for x, y in (line.get_data() for line in ax.lines) if list(y) == [0, 1]]


@pytest.mark.parametrize("check", KINDS)
def test_every_check_draws_its_plots_on_the_given_axes(check, results):
    assert results[check].plot_kinds == KINDS[check]
    for kind in KINDS[check]:
        ax = Figure().subplots()
        assert results[check].plot(kind, ax) is ax
        assert ax.has_data()
        assert ax.get_title()
        assert ax.get_xlabel()
        assert ax.figure.axes == [ax]


def test_new_figure_does_not_change_rcparams(results):
    before = dict(matplotlib.rcParams)
    ax = results["cross_validate"].plot()
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)
    assert ax.get_title() == "Fold scores"
    assert dict(matplotlib.rcParams) == before


def test_the_confusion_matrix_has_the_truth_in_rows():
    result = de.score_predictions([0, 0, 0, 0, 1], y_pred=[0, 1, 1, 1, 1])
    ax = draw_plot(result, "confusion_matrix")
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells[1, 0] == "3\n75.0%"
    assert cells[0, 1] == "0\n0.0%"
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("predicted", "truth")
    assert result.confusion_matrix.to_numpy().tolist() == [[1, 3], [0, 1]]


@pytest.mark.parametrize(("metric", "area"), [("roc_auc", "0.750"), ("accuracy", "~0.75")])
def test_roc_shows_auc_and_confidence_band(metric, area):
    scores = {"m": [0.1, 0.6, 0.4, 0.9]}  # three of the four pairs are in order
    ax = draw_plot(de.score_predictions([0, 0, 1, 1], y_score=scores, metrics=metric), "roc")
    assert get_legend_labels(ax) == [f"m, AUC {area}", "chance level"]
    assert len(ax.collections) == 1


def test_roc_legend_uses_the_auc_of_the_plotted_rows(results):
    for table, check, name in [
        ("summary", "holdout", "AUC"),
        ("pooled", "cross_validate", "pooled AUC"),
    ]:
        scores = results[check].all_tables[table].query("model == 'forest' and metric == 'roc_auc'")
        # A hold-out's test row is last.
        expected = f"forest, {name} {scores['estimate'].iloc[-1]:.3f}"
        assert get_legend_labels(draw_plot(results[check], "roc", model="forest"))[0] == expected


def test_a_plot_of_one_model_prefers_the_selected_one(results):
    assert draw_plot(results["score"]).get_title().endswith("logistic")
    assert draw_plot(results["holdout"]).get_title().endswith("forest")
    assert draw_plot(results["holdout"], model="logistic").get_title().endswith("logistic")


def test_null_histogram_counts_every_permutation_and_marks_the_true_score(results):
    result = results["y_randomization"]
    ax = draw_plot(result, model="logistic")
    assert ax.patches[0].get_data().values.sum() == 99
    assert get_vertical_lines(ax) == [result.summary["estimate"].iloc[0]]
    assert get_legend_labels(ax)[1].endswith("p = 0.010")


def test_constant_null_distribution_is_visible(results):
    result = results["y_randomization"]
    ax = draw_plot(replace(result, replicates=result.replicates.assign(value=0.5)))
    low, high = ax.patches[0].get_data().edges
    assert low < 0.5 < high


def test_importance_shows_the_top_twenty_with_error_bars():
    result = SampleFactory(["m"], columns=range(500)).create_results()["permutation_importance"]
    top = result.summary.nlargest(20, "estimate")
    ax = draw_plot(result)
    assert get_row_labels(ax) == [str(name) for name in top["feature"]]
    assert [bar.get_width() for bar in ax.patches] == top["estimate"].tolist()
    np.testing.assert_allclose(ax.lines[-1].get_xdata()[::3], top["estimate"] - top["std"])
    assert "20 of 500" in ax.get_title()


@pytest.mark.parametrize("greater_is_better", [True, False])
def test_slices_are_sorted_worst_first(greater_is_better, results):
    result = replace(results["score"], info={"greater_is_better": {"f1": greater_is_better}})
    values = result.slices.query("model == 'logistic' and metric == 'f1'")["estimate"]
    plotted = draw_plot(result, "slices", metric="f1").lines[1].get_xdata()
    assert list(plotted) == sorted(values, reverse=not greater_is_better)


def test_multiclass_roc_labels_the_worst_classes():
    result = SampleFactory(["m"], classes=range(20)).create_results()["score"]
    areas = {name: np.trapezoid(r["tpr"], r["fpr"]) for name, r in result.roc.groupby("class")}
    labels = get_legend_labels(draw_plot(result, "roc"))
    assert [int(label.split(",")[0]) for label in labels[:5]] == sorted(areas, key=areas.get)[:5]
    assert labels[5] == "15 better classes"


def test_names_are_drawn_literally():
    names = ["_hidden", r"$\nosuch{$ 5", "$a$"]
    results = SampleFactory(names, names, names).create_results()
    assert get_legend_labels(draw_plot(results["score"], "estimates")) == names
    assert get_row_labels(draw_plot(results["score"])) == names
    for result in results.values():
        for kind in result.plot_kinds if result.check not in ("holdout", "cross_validate") else ():
            draw_plot(
                result, kind, model=names[1] if names[1] in result.models else None
            ).figure.draw_without_rendering()


def test_korean_names_have_their_glyphs():
    if "Noto Sans CJK KR" not in fontManager.get_font_names():
        pytest.skip("no Korean font is installed")
    result = SampleFactory([SPECIAL_NAMES[3], "b"], ["예", "아니요"]).create_results()["score"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for kind in ("confusion_matrix", "roc", "comparison"):
            draw_plot(result, kind).figure.draw_without_rendering()
    assert [str(warning.message) for warning in caught] == []


def replace_with_nan(table):
    float_columns = set(table.select_dtypes("float")) - {"noise"}
    return table.assign(**dict.fromkeys(float_columns, np.nan))


TRUNCATIONS = {
    "no columns": lambda table: pd.DataFrame(),
    "no rows": lambda table: table.iloc[:0],
    "undefined": replace_with_nan,
    "one row": lambda table: table if "count" in table else table.iloc[:1],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("truncate", TRUNCATIONS.values(), ids=TRUNCATIONS)
@pytest.mark.parametrize("complete_table", [None, "summary", "replicates"])
def test_partial_results_render(truncate, complete_table, results):
    for check, complete in results.items():
        if check == "holdout" or (complete_table and check == "score"):
            continue  # the same plots as another
        tables = {
            name: t if name == complete_table else truncate(t)
            for name, t in complete.all_tables.items()
        }
        summary, replicates = tables.pop("summary"), tables.pop("replicates")
        result = replace(
            complete, summary=summary, replicates=replicates, tables=tables, partial=True
        )
        assert "PARTIAL" in repr(result)
        assert result.to_dict()["partial"]
        ax = Figure().subplots()
        for kind in [None, *KINDS[check]]:
            result.plot(kind, ax)
            assert ax.get_title().endswith("(partial)") or "yet" in ax.texts[-1].get_text()


def test_default_presentation_has_generic_plots(results):
    result = replace(results["score"], check="my_check", tables={}, presentation=Presentation())
    assert result.plot_kinds == ["estimates", "distribution"]
    assert draw_plot(result, "distribution", metric="f1").get_xlabel() == "f1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "per_class"}, "kind must be one of .*'roc'.* got 'per_class'"),
        ({"model": "svm"}, "model must be one of 'logistic', 'forest', got 'svm'"),
        ({"metric": "auc"}, "metric must be one of .*'roc_auc'.* got 'auc'"),
    ],
)
def test_an_unknown_name_lists_the_known_ones(options, message, results):
    with pytest.raises(ValueError, match=message):
        draw_plot(results["score"], **options)


def test_array_of_axes_raises_type_error(results):
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        results["score"].plot(ax=Figure().subplots(2))
