"""Partitioned rows are paired, typed and permuted as if they were one table."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from contract_cases import (
    assert_same_numbers,
    create_mixed_frame,
    create_mixed_models,
    create_numeric_table,
)
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import daskeval as de

X, LABELS = create_numeric_table()
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=LABELS > 0)
MODEL = LogisticRegression().fit(FRAME.drop(columns="y"), FRAME["y"])


def partition_frame(frame, partition_count):
    return dd.from_pandas(frame, npartitions=partition_count, sort=False)


def get_estimates(result):
    return dict(zip(result.summary["metric"], result.summary["estimate"], strict=True))


@pytest.mark.parametrize(
    "y", [partition_frame(FRAME["y"], 3), FRAME["y"].to_numpy()], ids=["dask", "numpy"]
)
def test_labels_in_other_partitions_are_paired_by_position(y, workers):
    features = FRAME.drop(columns="y")
    result = de.score(MODEL, partition_frame(features, 2), y, client=workers)
    expected = metrics.roc_auc_score(FRAME["y"], MODEL.predict_proba(features)[:, 1])
    assert get_estimates(result)["roc_auc"] == pytest.approx(expected, abs=1e-12)
    assert result.predictions is None


def test_labels_of_another_length_are_rejected(workers):
    with pytest.raises(ValueError, match="lengths differ: it has 299 and the data has 300"):
        de.score(
            MODEL,
            partition_frame(FRAME.drop(columns="y"), 2),
            partition_frame(FRAME["y"][1:], 3),
            client=workers,
        )


def test_a_shuffled_frame_keeps_its_own_labels_and_rejects_others(workers):
    shuffled = partition_frame(FRAME, 4).shuffle("a", shuffle_method="tasks")
    expected = get_estimates(de.score(MODEL, FRAME, "y"))
    result = de.score(MODEL, shuffled.drop(columns="y"), shuffled["y"], client=workers)
    assert get_estimates(result) == pytest.approx(expected)
    with pytest.raises(ValueError, match="cannot be paired"):
        de.score(MODEL, shuffled.drop(columns="y"), FRAME["y"], client=workers)


def test_partitions_that_change_between_reads_are_rejected(workers):
    nondeterministic = partition_frame(FRAME, 2).map_partitions(
        lambda partition: partition.sample(frac=1)
    )
    with pytest.raises(RuntimeError, match="another order of rows"):
        de.score(MODEL, nondeterministic, "y", client=workers)


def test_a_feature_is_permuted_across_partitions_that_are_sorted_by_it(workers):
    ordered = FRAME.sort_values("a")
    options = {"features": ["a"], "n_repeats": 5, "client": workers}
    summary = de.permutation_importance(MODEL, partition_frame(ordered, 20), "y", **options).summary
    assert summary["baseline"][0] - summary["estimate"][0] == pytest.approx(0.5, abs=0.06)


def test_log_loss_is_the_mean_of_rows_and_not_of_partitions(workers):
    y = da.from_array(np.array([1] * 98 + [1, 0]), chunks=((98, 2),))
    scores = da.from_array(np.array([0.9] * 98 + [0.1, 0.9]), chunks=((98, 2),))
    result = de.score_predictions(y, y_score=scores, metrics="log_loss", client=workers)
    assert get_estimates(result)["log_loss"] == pytest.approx(
        -0.98 * np.log(0.9) - 0.02 * np.log(0.1)
    )


def test_saved_predictions_with_ties_score_as_in_memory(workers):
    saved = FRAME.assign(first=FRAME["a"].round(), second=FRAME["b"])

    def score_frame(frame, **options):
        scores = {name: frame[name] for name in ("first", "second")}
        metric_names = ["roc_auc", "average_precision"]
        return de.score_predictions(frame["y"], y_score=scores, metrics=metric_names, **options)

    result = score_frame(partition_frame(saved, 7), client=workers)
    assert_same_numbers(result, score_frame(saved), predictions=False)
    expected = metrics.average_precision_score(saved["y"], saved["first"])
    assert result.summary["estimate"][1] == pytest.approx(expected, abs=1e-12)


def test_parquet_with_text_and_every_role_gives_the_numbers_of_pandas(tmp_path, workers):
    rng = np.random.default_rng(0)
    frame = create_mixed_frame().reset_index(drop=True)
    frame = frame.assign(person=rng.integers(40, size=400), weight=rng.random(400) + 0.1)
    partition_frame(frame, 5).to_parquet(tmp_path)
    model = create_mixed_models()["linear"]
    options = {"groups": "person", "sample_weight": "weight", "by": ["colour", "signal"], "cv": 2}
    options |= {"threshold": "f1", "interval_resamples": 50}
    result = de.cross_validate(model, dd.read_parquet(tmp_path), "y", client=workers, **options)
    assert_same_numbers(result, de.cross_validate(model, frame, "y", **options), predictions=False)


def test_workers_write_the_predictions_that_pandas_would_give(tmp_path, workers):
    options = {"cv": 3, "client": workers, "predictions_to": tmp_path}
    de.cross_validate(MODEL, partition_frame(FRAME, 7), "y", **options | {"cv": 5})
    (tmp_path / "_mine.txt").write_text("kept")
    de.cross_validate(MODEL, partition_frame(FRAME, 7), "y", **options)
    written = pd.read_parquet(tmp_path).sort_values("row")
    expected = de.cross_validate(MODEL, FRAME, "y", cv=3).predictions
    assert written["row"].tolist() == list(range(len(FRAME)))
    for column in ("truth", "prediction", "score", "fold"):
        np.testing.assert_allclose(written[column], expected[column], atol=1e-9)
    assert (tmp_path / "_mine.txt").read_text() == "kept"


def test_a_partition_is_read_once_per_scan_and_not_once_per_replicate(tmp_path, workers):
    def read_partition(index):
        with open(tmp_path / str(index), "a") as log_file:
            log_file.write("x")
        return frame.iloc[75 * index : 75 * (index + 1)]

    frame = FRAME
    logged_frame = dd.from_delayed(
        [dask.delayed(read_partition)(n) for n in range(4)], meta=FRAME.iloc[:0]
    )
    result = de.perturbation_test(MODEL, logged_frame, "y", n_repeats=100, client=workers)
    assert result.summary["n"].max() == 100
    # One read to count the rows, one for the scales, and one each for the baseline and the draws.
    assert max(len(log_file.read_text()) for log_file in tmp_path.iterdir()) <= 4


def test_more_rows_than_a_worker_can_score_are_rejected(monkeypatch, workers):
    monkeypatch.setattr("daskeval.evaluation.context.dataset.BYTES_PER_ROW", 2**23)
    with pytest.raises(ValueError, match=r"at most 167 rows .* has 300.*Give each worker thread"):
        de.score(MODEL, partition_frame(FRAME, 2), "y", client=workers)
