"""`predictions_to` replaces only daskeval's own files, and only with a complete output."""

import shutil
import threading
import uuid

import fsspec
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from fsspec.implementations.local import LocalFileSystem
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.cli import main

X, y = make_classification(120, 4, random_state=0)
OPTIONS = {"metrics": "accuracy", "interval_resamples": 20}


class FailingModel(GaussianNB):
    """Fails in every fold, or only in the one that tests the first row."""

    def __init__(self, always_fails=False):
        super().__init__()
        self.always_fails = always_fails

    def fit(self, features, labels):
        if self.always_fails or not np.array_equal(features[0], X[0]):
            raise RuntimeError("the fit failed")
        return super().fit(features, labels)


class BlockingModel(GaussianNB):
    """Blocks in the fold that tests the last row."""

    started, released = threading.Event(), threading.Event()

    def fit(self, features, labels):
        if not np.array_equal(features[-1], X[-1]):
            self.started.set()
            assert self.released.wait(120)
        return super().fit(features, labels)


def write_predictions(directory, fold_count=5, model=None, **options):
    options |= OPTIONS | {"cv": KFold(fold_count), "predictions_to": directory}
    return de.cross_validate(model or GaussianNB(), X, y, **options)


def read_tree(directory):
    return {
        str(p.relative_to(directory)): p.is_file() and p.read_bytes() for p in directory.rglob("*")
    }


def assert_complete(directory, fold_count):
    expected_names = [f"predictions-{n + 1:05}.parquet" for n in range(fold_count)]
    assert sorted(read_tree(directory)) == expected_names
    expected = cross_val_predict(GaussianNB(), X, y, cv=KFold(fold_count), method="predict_proba")
    np.testing.assert_allclose(
        pd.read_parquet(directory).sort_values("row")["score"], expected[:, 1]
    )


@pytest.fixture
def output_directory(tmp_path):
    write_predictions(tmp_path / "preds")
    return tmp_path / "preds"


@pytest.fixture
def blocked_job(output_directory):
    BlockingModel.started.clear()
    BlockingModel.released.clear()
    job = de.submit(write_predictions, output_directory, 3, BlockingModel(), batch_size=1)
    assert BlockingModel.started.wait(120)
    yield job
    BlockingModel.released.set()
    job.result()


def score_file(source, *options):
    return main(["score", str(source), "--target", "truth", "--pred", "prediction", *options])


def test_input_and_similarly_named_files_are_not_deleted(tmp_path, capsys):
    for day in ("20270105", "20270106"):
        table = pd.DataFrame({"truth": y, "prediction": y})
        table.to_parquet(tmp_path / f"predictions-{day}.parquet")
    snapshot = read_tree(tmp_path)
    source = tmp_path / "predictions-20270106.parquet"
    status = score_file(source, "--predictions-to", str(tmp_path))
    assert read_tree(tmp_path) == snapshot
    assert status == 2
    assert "predictions-20270106.parquet" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["preds", "preds/predictions-00002.parquet", "link.parquet"])
def test_own_earlier_output_is_not_replaced_when_it_is_the_input(source, output_directory, capsys):
    (output_directory.parent / "link.parquet").symlink_to(next(output_directory.iterdir()))
    snapshot = read_tree(output_directory)
    status = score_file(output_directory.parent / source, "--predictions-to", str(output_directory))
    assert read_tree(output_directory) == snapshot
    assert status == 2
    assert "would replace the input file" in capsys.readouterr().err


def test_saved_table_is_not_replaced_when_it_is_the_input(tmp_path):
    de.score_predictions(y, y_pred=y, **OPTIONS).save(tmp_path)
    snapshot = read_tree(tmp_path)
    status = score_file(next(tmp_path.rglob("*-predictions.parquet")), "--out", str(tmp_path))
    assert read_tree(tmp_path) == snapshot
    assert status == 2


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[40] ^= 1
    path.write_bytes(content)


MODIFICATIONS = {
    "edited": lambda path: pd.read_parquet(path).assign(checked=True).to_parquet(path),
    "rewritten": lambda path: pd.read_parquet(path).to_parquet(path),
    "bit flipped": flip_bit,
    "emptied": lambda path: path.write_bytes(b""),
    "renamed": lambda path: path.rename(path.with_stem("predictions-20270106")),
    "copied": lambda path: shutil.copy(path, path.with_stem("predictions-00009")),
    "linked": lambda path: path.symlink_to(path.rename(path.with_name("kept"))),
    "directory": lambda path: path.with_stem("predictions-7").mkdir(),
}


@pytest.mark.parametrize("modify", MODIFICATIONS.values(), ids=MODIFICATIONS)
def test_modified_file_is_rejected_before_any_fit(modify, output_directory):
    modify(output_directory / "predictions-00002.parquet")
    snapshot = read_tree(output_directory)
    with pytest.raises(ValueError, match=r"predictions-\d+\.parquet is in the way"):
        write_predictions(output_directory, model=FailingModel(always_fails=True))
    assert read_tree(output_directory) == snapshot


def test_rerun_with_fewer_files_replaces_all_of_them(output_directory):
    result = write_predictions(output_directory, 3)
    assert_complete(output_directory, 3)
    assert f"The predictions are in {output_directory}." in result.notes


def test_rerun_that_fails_in_its_first_fit_keeps_the_earlier_output(output_directory):
    with pytest.raises(RuntimeError, match="the fit failed"):
        write_predictions(output_directory, 3, FailingModel(always_fails=True))
    assert_complete(output_directory, 5)


def test_failed_fold_keeps_the_earlier_output(output_directory):
    result = write_predictions(output_directory, 3, FailingModel())
    assert_complete(output_directory, 5)
    assert any("The predictions were not written" in note for note in result.notes)


def test_failed_fold_without_an_earlier_output_writes_the_others(tmp_path):
    result = write_predictions(tmp_path, 3, FailingModel())
    assert sorted(pd.read_parquet(tmp_path)["row"]) == list(range(40, 120))
    assert any("incomplete: 2 of 3 files" in note for note in result.notes)


def test_cancelled_rerun_keeps_the_earlier_output(output_directory, blocked_job):
    assert blocked_job.partial().partial
    blocked_job.cancel()
    assert_complete(output_directory, 5)
    assert any("The run was cancelled" in note for note in blocked_job.result().notes)


def test_concurrent_runs_each_publish_a_complete_output(output_directory, blocked_job):
    write_predictions(output_directory, 4)
    assert pd.read_parquet(output_directory)["fold"].nunique() == 4
    BlockingModel.released.set()
    blocked_job.result()
    assert_complete(output_directory, 3)


def test_file_that_appears_during_the_run_is_kept(output_directory, blocked_job):
    (output_directory / "predictions-00001.parquet").write_text("mine")
    BlockingModel.released.set()
    assert any("is in the way" in note for note in blocked_job.result().notes)
    assert (output_directory / "predictions-00001.parquet").read_text() == "mine"
    assert len(read_tree(output_directory)) == 5


def test_staging_directory_of_a_killed_run_is_removed(output_directory, blocked_job, tmp_path):
    # A copy of a running job's directory is what a kill leaves: the same files, and no lock.
    copy = shutil.copytree(output_directory, tmp_path / "copy")
    assert len(read_tree(copy)) > 5
    assert pd.read_parquet(copy)["fold"].nunique() == 5
    write_predictions(copy, 2)
    assert_complete(copy, 2)


@pytest.mark.parametrize("move_index", [0, 3, 6])
def test_interrupted_replacement_is_rolled_back(move_index, output_directory, monkeypatch):
    original_move, targets = LocalFileSystem.mv, []

    def interrupt_move(self, source, target):
        original_move(self, source, target)
        if source.endswith(".parquet") or target.endswith(".parquet"):
            targets.append(target)
            if len(targets) == move_index + 1:
                raise KeyboardInterrupt

    monkeypatch.setattr(LocalFileSystem, "mv", interrupt_move)
    with pytest.raises(KeyboardInterrupt):
        write_predictions(output_directory, 3)
    assert_complete(output_directory, 5)


def test_evaluate_keeps_each_subdirectory_until_the_run_succeeds(tmp_path):
    def run_checks(checks, **options):
        return de.evaluate(GaussianNB(), X, y, checks=checks, predictions_to=tmp_path, **options)

    checks = {"holdout": {}, "cross_validate": {"cv": KFold(3)}}
    run_checks(checks, dry_run=True)
    assert read_tree(tmp_path) == {}
    run_checks(checks, **OPTIONS)
    assert_complete(tmp_path / "cross_validate", 3)
    snapshot = read_tree(tmp_path)
    with pytest.raises(ValueError, match="n_permutations"):
        run_checks(checks | {"y_randomization": {"n_permutations": 0}})
    assert read_tree(tmp_path) == snapshot
    shared = {"predictions_to": tmp_path / "holdout"}
    with pytest.raises(ValueError, match="a different directory for each"):
        run_checks({"holdout": shared, "cross_validate": shared})
    assert read_tree(tmp_path) == snapshot


def test_resumed_run_writes_every_file(tmp_path):
    for _ in range(2):
        write_predictions(tmp_path / "preds", 3, checkpoint=tmp_path / "checkpoint")
        assert_complete(tmp_path / "preds", 3)
        (tmp_path / "preds" / "predictions-00002.parquet").unlink()


def test_workers_of_another_cluster_publish_to_a_url():
    url, filesystem = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    with Client(
        protocol="tcp://",
        host="127.0.0.1",
        processes=False,
        n_workers=1,
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    ) as client:
        write_predictions(url, 4, client=client)
        write_predictions(url, 2, client=client)
        snapshot = filesystem.cat(url, recursive=True)
        assert [path[-13:] for path in sorted(snapshot)] == ["00001.parquet", "00002.parquet"]
        filesystem.pipe_file(f"{url}/predictions-1.parquet", b"mine")
        with pytest.raises(ValueError, match="is in the way"):
            write_predictions(url, 3, client=client)
    assert filesystem.cat(list(snapshot)) == snapshot
    filesystem.rm(url, recursive=True)
