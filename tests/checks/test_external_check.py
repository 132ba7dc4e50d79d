"""A check that is written with daskeval.extend alone."""

import runpy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from checks.support import SpyClassifier, create_signal_data, create_spy_case, get_value
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval import extend
from daskeval.cli import main

X, Y = create_signal_data(120)
MANUAL_PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture(scope="module")
def stability(tmp_path_factory):
    """The manual's example, without the calls at its end."""
    code = MANUAL_PAGE.read_text().split("```python\n")[1].partition("X, y = load_wine")[0]
    (path := tmp_path_factory.mktemp("example") / "example.py").write_text(code)
    return runpy.run_path(str(path))["split_stability"]


def create_mean_check(compute_mean=lambda table: np.array([table[:, 0].mean()]), status="pass"):
    def build_plan(context, parameters):
        scorer, table = extend.Scorer(context), context.train.select_all_rows().take_features()
        node = extend.create_call_node(context, compute_mean, table)

        def reduce_results(results):
            values = results.to_array(None, "mean", shape=(1,))
            row = {"model": extend.DATA_MODEL, "metric": "first_mean", "offset": 2.0}
            return extend.build_result(
                scorer,
                [row | extend.summarize_values(values)],
                extend.build_records(extend.DATA_MODEL, [values]),
                summary_columns=["offset"],
                metric_names=["first_mean"],
            )

        return extend.CheckPlan([extend.Replicate("mean", None, (), node)], reduce_results)

    return extend.Check(
        name="feature_mean",
        question="What is the mean?",
        subject="data",
        build_plan=build_plan,
        build_verdicts=lambda *_: [extend.Verdict("What is the mean?", "data", status, "Known.")],
    )


def test_evaluate_runs_it_with_its_own_question_and_arguments(stability):
    checks = {stability: {"n_splits": 2, "metrics": "accuracy"}, "holdout": {}}
    report = de.evaluate(GaussianNB(), X, Y, checks=checks, interval="none")
    assert list(report) == report.verdicts["check"].tolist() == ["holdout", "split_stability"]
    verdict = report.verdicts.iloc[1]
    assert (verdict["question"], verdict["subject"]) == (stability.question, "a refitted copy")
    first_split = get_value(report["split_stability"].replicates, column="value", replicate=0)
    assert first_split == get_value(report["holdout"], "accuracy", model="GaussianNB")
    assert [row["fits"] for row in report.info["cost"]] == [1, 1]  # One fit is shared.


def test_a_saved_report_is_shown_and_gated_without_the_code(stability, tmp_path):
    checks = {stability: {"n_splits": 2}, create_mean_check(): {}}
    report = de.evaluate(GaussianNB(), X, Y, checks=checks, metrics="accuracy")
    loaded = de.load(report.save(tmp_path))
    assert repr(loaded) == repr(report)
    assert loaded["split_stability"].presentation == stability.presentation
    assert loaded["split_stability"].plot_kinds == ["estimates", "distribution"]
    page = (tmp_path / "report.html").read_text()
    assert "Split stability" in page
    assert stability.question in page
    expected = {
        "pass": 0,
        "split_stability.accuracy.std<=0.5": 0,
        "split_stability.accuracy>=0.999": 1,
        "feature_mean.first_mean>0": 0,
        "feature_mean.first_mean.offset<1": 1,
    }
    assert {r: main(["show", str(tmp_path), "--require", r]) for r in expected} == expected


def test_a_saved_result_meets_rules_on_numbers_but_has_no_verdict(stability, tmp_path):
    result = extend.run_check(stability, GaussianNB(), X, Y, n_splits=2, metrics="accuracy")
    directory = str(result.save(tmp_path))
    assert main(["show", directory, "--require", "split_stability.accuracy>=0.5"]) == 0
    assert main(["show", directory, "--require", "pass"]) == 1


def test_partitions_on_a_cluster_give_the_same_numbers(stability, workers):
    options = {"checks": {stability: {"n_splits": 2}, create_mean_check(): {}}, "metrics": "f1"}
    expected = de.evaluate(GaussianNB(), X, Y, **options)
    partitioned = da.from_array(X, chunks=(50, -1)), da.from_array(Y, chunks=50)
    report = de.evaluate(GaussianNB(), *partitioned, client=workers, **options)
    for name, result in expected.items():
        pd.testing.assert_frame_equal(report[name].summary, result.summary)
    assert get_value(report["feature_mean"]) == pytest.approx(X[:, 0].mean())


def test_a_checkpoint_saves_its_fits(stability, tmp_path):
    case, options = create_spy_case(), {"checks": [stability], "checkpoint": tmp_path}
    expected = de.evaluate(*case, **options)["split_stability"]
    SpyClassifier.log.clear()
    resumed = de.evaluate(*case, **options)["split_stability"]
    pd.testing.assert_frame_equal(resumed.replicates, expected.replicates)
    assert len(SpyClassifier.log) <= 2  # Of 10; some are recomputed to verify the checkpoint.


def test_an_edited_function_gets_no_stale_checkpoint_entry(tmp_path):
    checks = [create_mean_check(lambda _: np.zeros(1)), create_mean_check(lambda _: np.ones(1))]
    results = [extend.run_check(check, None, X, Y, checkpoint=tmp_path) for check in checks]
    assert [get_value(result) for result in results] == [0, 1]


@pytest.mark.parametrize("uses_checkpoint", [False, True])
def test_call_node_arguments_with_equal_repr_are_distinct(tmp_path, uses_checkpoint):
    zeros, impulse = np.zeros(2000), np.eye(1, 2000, 1000)[0]
    assert repr(zeros) == repr(impulse)

    def build_plan(context, parameters):
        create_node = partial(extend.create_call_node, context, np.sum)
        zero_node = create_node(zeros)
        assert create_node(zeros).key == zero_node.key
        nodes = [zero_node, create_node(impulse)]
        nodes += [create_node([zero_node, create_node(array)]) for array in (zeros, impulse)]
        replicates = [extend.Replicate("sum", None, (i,), node) for i, node in enumerate(nodes)]

        def reduce_results(results):
            sums = [results.get(None, "sum", index) for index in range(len(nodes))]
            return extend.build_result(extend.Scorer(context), [], [], info={"sums": sums})

        return extend.CheckPlan(replicates, reduce_results)

    check = replace(create_mean_check(), build_plan=build_plan)
    result = extend.run_check(check, None, X, Y, checkpoint=tmp_path if uses_checkpoint else None)
    assert result.info["sums"] == [0, 1, 0, 1]


def test_the_built_in_question_on_accuracy_keeps_its_verdict():
    question = de.evaluate(GaussianNB(), X, Y, checks="holdout").verdicts["question"][0]
    verdicts = [extend.Verdict(question, "data", "fail", "Too low.")]
    check = replace(create_mean_check(), question=question, build_verdicts=lambda *_: verdicts)
    assert not de.evaluate(GaussianNB(), X, Y, checks=check).passed


@dataclass
class SeedParameters:
    random_state: int = 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "bootstrap"}, "'bootstrap', as does a built-in check"),
        ({"name": "score_predictions"}, "as does a built-in check"),
        ({"name": "feature_mean"}, "'feature_mean', as does another one in checks"),
        ({"name": "../up"}, "name must be an identifier"),
        ({"name": "verdicts"}, "name must be an identifier"),
        ({"subject": "model"}, "subject must be one of"),
        ({"parameters": dict}, "parameters must be a dataclass"),
        ({"parameters": SeedParameters}, "'random_state' of split_stability is also a shared"),
    ],
)
def test_an_invalid_declaration_is_rejected(stability, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        de.evaluate(GaussianNB(), X, Y, checks=[create_mean_check(), replace(stability, **changes)])


def test_an_unknown_argument_or_status_is_rejected(stability):
    with pytest.raises(TypeError, match=r"no argument 'n_split'. Did you mean 'n_splits'"):
        de.evaluate(GaussianNB(), X, Y, checks={stability: {"n_split": 2}})
    with pytest.raises(ValueError, match="feature_mean gave 'failed'"):
        de.evaluate(GaussianNB(), X, Y, checks=[create_mean_check(status="failed")])
