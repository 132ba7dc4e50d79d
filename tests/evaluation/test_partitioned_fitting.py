"""Fits on partitioned data: gathered, streamed, sampled or as Dask collections."""

import dask.array as da
import dask.dataframe as dd
import dask_ml.linear_model
import dask_ml.model_selection
import numpy as np
import pandas as pd
import pytest
from checks.support import has_note
from contract_cases import assert_same_numbers
from dask_ml.wrappers import Incremental, ParallelPostFit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import daskeval as de


def create_sorted_frame(row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    frame["y"] = (2 * frame["a"] + rng.normal(size=row_count) > 0).astype(int)
    return frame.sort_values("y", kind="stable", ignore_index=True)


LARGE_FRAME, SMALL_FRAME = create_sorted_frame(32_000), create_sorted_frame(600)
COLUMNS = list("abc")
SGD = SGDClassifier(loss="log_loss", alpha=0.01)


def partition_frame(frame, partition_count=7):
    return dd.from_pandas(frame, npartitions=partition_count, sort=False)


def get_auc(result):
    return result.summary.set_index("metric")["estimate"]["roc_auc"]


@pytest.fixture
def low_gather_limit(monkeypatch):
    """Set MAX_GATHER_BYTES to 10 kB."""
    monkeypatch.setattr("daskeval.evaluation.operations.fitting.MAX_GATHER_BYTES", 10_000)


@pytest.mark.parametrize("partition_count", [1, 7, 60])
def test_a_streamed_fit_ignores_the_partitions_and_their_order(
    partition_count, low_gather_limit, workers
):
    model = make_pipeline(StandardScaler(), SGD)
    result = de.holdout(model, partition_frame(LARGE_FRAME, partition_count), "y", client=workers)
    expected = de.holdout(model, LARGE_FRAME, "y", fit_mode="stream")
    assert_same_numbers(result, expected, predictions=False)
    assert has_note(result, "partial_fit")
    assert result.summary.set_index("metric")["estimate"]["accuracy"] > 0.84


@pytest.mark.parametrize(
    ("check", "options"),
    [
        (de.cross_validate, {"cv": 2, "sample_weight": np.linspace(1, 2, len(LARGE_FRAME))}),
        (de.bootstrap, {"n_resamples": 2}),
        (de.y_randomization, {"cv": 2, "n_permutations": 2}),
        (de.learning_curve, {"cv": 2, "n_rows": [50, 11_000]}),
        (de.feature_curve, {"cv": 2, "n_features": [1, 2]}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_refitting_check_streams(check, options, low_gather_limit, workers):
    model = make_pipeline(Normalizer(), SGD)
    options = options | {"metrics": "roc_auc", "interval_resamples": 50}
    result = check(model, partition_frame(LARGE_FRAME), "y", client=workers, **options)
    expected = check(model, LARGE_FRAME, "y", fit_mode="stream", **options)
    assert_same_numbers(result, expected, predictions=False)


def test_a_streamed_fit_uses_each_training_row_once(low_gather_limit, workers):
    """Naive Bayes has the same parameters after partial_fit and after fit."""
    train, test = np.arange(0, len(LARGE_FRAME), 3), np.arange(1, len(LARGE_FRAME), 3)
    model = GaussianNB(var_smoothing=0)
    result = de.cross_validate(
        model, partition_frame(LARGE_FRAME), "y", cv=[(train, test)], client=workers
    )
    reference = model.fit(LARGE_FRAME.loc[train, COLUMNS], LARGE_FRAME["y"][train])
    scores = reference.predict_proba(LARGE_FRAME.loc[test, COLUMNS])[:, 1]
    assert get_auc(result) == pytest.approx(roc_auc_score(LARGE_FRAME["y"][test], scores), abs=1e-9)


def test_incremental_is_streamed_at_any_size(workers):
    result = de.holdout(Incremental(SGD), partition_frame(SMALL_FRAME), "y", client=workers)
    assert_same_numbers(result, de.holdout(Incremental(SGD), SMALL_FRAME, "y"), predictions=False)
    assert has_note(result, "partial_fit")
    assert get_auc(result) > 0.85


def test_a_model_that_cannot_stream_is_rejected_with_a_remedy_that_works(low_gather_limit, workers):
    model = RandomForestClassifier(3)
    with pytest.raises(ValueError, match=r"600 rows take 14.06 kiB. Pass max_train_rows=416 "):
        de.holdout(model, partition_frame(SMALL_FRAME), "y", client=workers)
    result = de.holdout(
        model, partition_frame(SMALL_FRAME), "y", max_train_rows=416, client=workers
    )
    assert_same_numbers(result, de.holdout(model, SMALL_FRAME, "y", max_train_rows=416), False)
    assert result.confusion_matrix.to_numpy().sum() == 120
    assert has_note(result, "sample of at most 416")


def test_gathering_can_be_forced(low_gather_limit, workers):
    result = de.holdout(SGD, partition_frame(SMALL_FRAME), "y", fit_mode="gather", client=workers)
    assert_same_numbers(result, de.holdout(SGD, SMALL_FRAME, "y"), predictions=False)
    assert has_note(result, "gathered")


def test_streaming_cannot_be_forced_on_a_model_without_partial_fit():
    with pytest.raises(ValueError, match="must have partial_fit"):
        de.holdout(LogisticRegression(), SMALL_FRAME, "y", fit_mode="stream")


@pytest.mark.parametrize("check", [de.score, de.perturbation_test, de.permutation_importance])
def test_parallel_post_fit_scores_as_the_model_inside_it(check, workers):
    model = LogisticRegression().fit(SMALL_FRAME[COLUMNS], SMALL_FRAME["y"])
    result = check(
        {"m": ParallelPostFit(model)}, partition_frame(SMALL_FRAME, 3), "y", client=workers
    )
    assert_same_numbers(result, check({"m": model}, SMALL_FRAME, "y"), predictions=False)


@pytest.mark.parametrize(
    "model",
    [
        dask_ml.linear_model.LogisticRegression(solver="newton", max_iter=3),
        dask_ml.model_selection.GridSearchCV(LogisticRegression(), {"C": [1e-9, 1]}, cv=2),
    ],
    ids=["estimator", "search"],
)
def test_models_of_dask_ml_get_collections(model, workers):
    shuffled = SMALL_FRAME.sample(frac=1, random_state=0)
    frame = shuffled.assign(y=shuffled["y"].map({0: "no", 1: "yes"}))
    result = de.holdout(model, partition_frame(frame, 2), "y", client=workers)
    assert has_note(result, "Dask collections")
    assert get_auc(result) == pytest.approx(
        get_auc(de.holdout(LogisticRegression(), frame, "y")), abs=0.01
    )


def test_the_binary_model_of_dask_ml_rejects_three_classes(workers):
    X, y = da.from_array(SMALL_FRAME[COLUMNS].to_numpy(), chunks=200), np.arange(600) % 3
    with pytest.raises(ValueError, match="only two classes"):
        de.holdout(dask_ml.linear_model.LogisticRegression(), X, y, client=workers)


def test_a_dask_booster_that_was_fitted_locally_is_scored(workers):
    lightgbm = pytest.importorskip("lightgbm")
    local = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(
        SMALL_FRAME[COLUMNS], SMALL_FRAME["y"]
    )
    model = lightgbm.DaskLGBMClassifier()
    vars(model).update(vars(local))
    expected = roc_auc_score(SMALL_FRAME["y"], local.predict_proba(SMALL_FRAME[COLUMNS])[:, 1])
    assert get_auc(
        de.score(model, partition_frame(SMALL_FRAME), "y", client=workers)
    ) == pytest.approx(expected)


def test_a_dry_run_counts_the_fits_that_the_run_makes(tmp_path, workers):
    class FitCountingBayes(GaussianNB):
        def fit(self, X, y):
            with open(tmp_path / "fits", "a") as log_file:
                log_file.write("x")
            return super().fit(X, y)

    checks = {"score": {}, "holdout": {}, "cross_validate": {"cv": 3}}
    checks |= {"y_randomization": {"cv": 3, "n_permutations": 4}, "bootstrap": {"n_resamples": 2}}
    args = (FitCountingBayes(), partition_frame(SMALL_FRAME, 3), "y")
    dry_run = de.evaluate(*args, checks=checks, dry_run=True, client=workers)
    assert not (tmp_path / "fits").exists()
    de.evaluate(*args, checks=checks, client=workers)
    # One hold-out, 3 folds, 3 folds of 4 permutations, 2 resamples and the fit on all rows.
    assert sum(row["fits"] for row in dry_run.info["cost"]) == 19
    assert len((tmp_path / "fits").read_text()) == 19
