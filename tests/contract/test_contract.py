"""What holds for every check: the numbers depend on the rows and the seed, and on nothing else."""

import functools
import pickle
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from contract_cases import (
    CHECKS,
    assert_same_numbers,
    create_check_calls,
    create_mixed_frame,
    create_mixed_models,
    create_numeric_table,
)
from sklearn.linear_model import LogisticRegression

import daskeval as de

parametrize_checks = pytest.mark.parametrize("check", CHECKS)
FRAME, OTHER_FRAME = create_mixed_frame(), create_mixed_frame(seed=1, shift=2)
(ARRAY, LABELS), (OTHER_ARRAY, _) = create_numeric_table(), create_numeric_table(seed=1, shift=2)
FITTED_MODELS = {
    name: model.set_params(**{k: 0 for k in model.get_params() if k.endswith("random_state")}).fit(
        FRAME.drop(columns="y"), FRAME["y"]
    )
    for name, model in create_mixed_models().items()
}
ARRAY_MODEL = LogisticRegression().fit(ARRAY, LABELS)


def run_on_frames(check, convert_frame=lambda frame: frame, **options):
    return create_check_calls(
        create_mixed_models(),
        FITTED_MODELS,
        convert_frame(FRAME),
        "y",
        convert_frame(OTHER_FRAME),
        **options,
    )[check]()


def run_on_arrays(check, X=ARRAY, y=LABELS, test=OTHER_ARRAY, **options):
    return create_check_calls(LogisticRegression(), ARRAY_MODEL, X, y, test, **options)[check]()


get_expected_result = functools.cache(run_on_frames)


def create_partitioner(count):
    return lambda frame: dd.from_pandas(frame, npartitions=count, sort=False)


def partition_unevenly(frame):
    """Each partition has only its own categories, as files that are written apart do."""
    edges = [0, 0, 1, 150, 150, 153, len(frame), len(frame)]
    parts = [frame.iloc[a:b].copy() for a, b in pairwise(edges)]
    parts[1]["colour"] = parts[1]["colour"].cat.remove_unused_categories()
    meta = dd.utils.clear_known_categories(frame.iloc[:0])
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=meta, verify_meta=False)


@parametrize_checks
@pytest.mark.parametrize("batch_size", ["auto", 1])
def test_a_cluster_gives_the_numbers_of_one_process(check, batch_size, workers):
    assert_same_numbers(
        run_on_frames(check, client=workers, batch_size=batch_size), get_expected_result(check)
    )


@parametrize_checks
def test_the_batch_size_and_the_fast_paths_change_nothing(check):
    assert_same_numbers(run_on_frames(check, batch_size=3, fast=False), get_expected_result(check))


@parametrize_checks
@pytest.mark.parametrize(
    "convert_frame",
    [create_partitioner(1), create_partitioner(7), partition_unevenly],
    ids=["1", "7", "uneven"],
)
def test_a_dask_frame_gives_the_numbers_of_pandas(check, convert_frame, workers):
    result = run_on_frames(check, convert_frame, client=workers)
    assert_same_numbers(result, get_expected_result(check), predictions=False)


@pytest.mark.parametrize(
    "check",
    [c if c in ("score", "holdout") else pytest.param(c, marks=pytest.mark.slow) for c in CHECKS],
)
def test_200_partitions_give_the_numbers_of_pandas(check, workers):
    result = run_on_frames(check, create_partitioner(200), client=workers)
    assert_same_numbers(result, get_expected_result(check), predictions=False)


@parametrize_checks
def test_a_dask_array_gives_the_numbers_of_numpy(check, workers):
    def create_unknown_chunks(X):
        padded = da.from_array(np.repeat(X, 2, axis=0), chunks=(170, 3))
        return padded[da.arange(len(padded), chunks=170) % 2 == 0]

    X, test = create_unknown_chunks(ARRAY), create_unknown_chunks(OTHER_ARRAY)
    assert np.isnan(X.shape[0])
    result = run_on_arrays(check, X, da.from_array(LABELS, chunks=110), test, client=workers)
    assert_same_numbers(result, run_on_arrays(check), predictions=False)


@parametrize_checks
def test_the_callers_data_and_models_are_unchanged(check):
    models, frame, other = create_mixed_models(), FRAME.copy(), OTHER_FRAME.copy()
    pickled_before = pickle.dumps((models, FITTED_MODELS))
    create_check_calls(models, FITTED_MODELS, frame, "y", other)[check]()
    assert pickle.dumps((models, FITTED_MODELS)) == pickled_before
    pd.testing.assert_frame_equal(frame, FRAME)
    pd.testing.assert_frame_equal(other, OTHER_FRAME)


@parametrize_checks
def test_the_result_survives_saving(check, tmp_path):
    result = get_expected_result(check)
    result.save(tmp_path)
    loaded = de.load(tmp_path)
    assert_same_numbers(loaded, result)
    assert (loaded.notes, repr(loaded)) == (result.notes, repr(result))


@pytest.mark.parametrize("check", sorted(set(CHECKS) - {"score", "leakage"}))
def test_another_seed_gives_other_draws(check):
    values = [run_on_arrays(check, random_state=seed).replicates["value"] for seed in (0, 1)]
    assert not values[0].equals(values[1])


def get_auc_row(result, **where):
    rows = result.summary[result.summary["metric"] == "roc_auc"]
    for column, value in where.items():
        rows = rows[rows[column] == value]
    return rows.iloc[0]


PLANTED_EFFECTS = {
    "score": lambda r: get_auc_row(r)["low"] > 0.85,
    "holdout": lambda r: get_auc_row(r, split="test")["low"] > 0.7,
    "cross_validate": lambda r: get_auc_row(r)["low"] > 0.8,
    "bootstrap": lambda r: get_auc_row(r, method=".632+")["estimate"] > 0.85,
    "y_randomization": lambda r: (
        get_auc_row(r)["p_value"] == 0.25 and get_auc_row(r)["null_mean"] < 0.6
    ),
    "adversarial_validation": lambda r: (
        r.features["feature"][0] == "gappy" and get_auc_row(r)["p_value"] < 0.001
    ),
    "perturbation_test": lambda r: (
        get_auc_row(r, noise=2)["drop"] > 0.1 > get_auc_row(r, noise=0.1)["drop"]
    ),
    "permutation_importance": lambda r: (
        get_auc_row(r)["feature"] == "signal" and get_auc_row(r)["estimate"] > 0.3
    ),
    "feature_curve": lambda r: (
        r.ranking["feature"][0] == "signal" and get_auc_row(r)["estimate"] > 0.85
    ),
    "learning_curve": lambda r: (
        get_auc_row(r, model="forest", n_rows=30, split="training")["estimate"]
        > get_auc_row(r, model="forest", n_rows=30, split="validation")["estimate"] + 0.05
    ),
    "leakage": lambda r: r.features["feature"][0] == "signal",
}


@parametrize_checks
def test_a_planted_effect_is_found(check):
    assert PLANTED_EFFECTS[check](get_expected_result(check))


def test_evaluate_gives_the_same_report_on_partitions(workers):
    checks = {"score": {}, "cross_validate": {"cv": 2}, "adversarial_validation": {"cv": 2}}
    checks |= {"permutation_importance": {"n_repeats": 2}, "bootstrap": {"n_resamples": 2}}
    reports = [
        de.evaluate(
            create_mixed_models(),
            convert_frame(FRAME),
            "y",
            test=convert_frame(OTHER_FRAME),
            checks=checks,
            **options,
        )
        for convert_frame, options in (
            (lambda frame: frame, {}),
            (create_partitioner(7), {"client": workers}),
        )
    ]
    pd.testing.assert_frame_equal(reports[1].verdicts, reports[0].verdicts)
    for check in checks:
        assert_same_numbers(reports[1][check], reports[0][check], predictions=False)
