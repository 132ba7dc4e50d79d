import datetime as dt
import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from result.samples import SPECIAL_NAMES, SampleFactory, assert_results_equal

import daskeval as de
from daskeval.report.loading import check_destination

LABELS = {
    "text": list(SPECIAL_NAMES[:3]),
    "korean": ["예", "아니요", ""],
    "lookalikes": [1, "1", 1.5],
    "equal values": [1, True, 1.0],
    "missing": [None, float("nan"), pd.NA],
    "infinite": [float("inf"), -float("inf"), 0.1],
    "huge": [2**70, -1, 0],
    "tuples": [("a", 1), ("a", (2, 3)), ()],
    "bytes": [b"\xff", b"a", b""],
    "dates": [dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3), dt.time(4, 5)],
    "timestamps": [pd.Timestamp("2020-01-01", tz="UTC"), pd.Timestamp(1), pd.NaT],
    "spans": [pd.Interval(0, 1.5), pd.Period("2020-03"), pd.Timedelta(days=2)],
    "others": [Decimal("1.10"), UUID(int=5), frozenset({1})],
    "not utf-8": ["\udcff", "a\x00b", "c"],
}
INDEXES = {
    "range": pd.RangeIndex(10, 4, -2, name="row"),
    "repeated": pd.Index([3, 3, 1], dtype="int16"),
    "named as a column": pd.Index(list("abc"), name="model"),
    "days": pd.date_range("2020-01-01", periods=3, tz="Asia/Seoul"),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
    "durations": pd.timedelta_range("1D", periods=3),
    "intervals": pd.interval_range(0, 3),
    "categories": pd.CategoricalIndex([2, 1, 2], categories=[3, 2, 1], ordered=True),
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), (None, 1)], names=["x", 0]),
    "one level": pd.MultiIndex.from_arrays([[1, 2, 3]]),
    "nullable": pd.Index([1, None, 3], dtype="Int64"),
}


def create_result(table, **info):
    empty = pd.DataFrame()
    return de.Result("score", empty, empty, tables={"predictions": table}, info=info)


def read_files(directory):
    return {p.relative_to(directory): p.is_file() and p.read_bytes() for p in directory.rglob("*")}


def get_types_and_reprs(values):
    return [(type(value), repr(value)) for value in values]


@pytest.fixture
def result():
    return SampleFactory().create_results()["y_randomization"]


@pytest.fixture
def report():
    return de.Report({}, SampleFactory().create_report().verdicts)


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_keep_their_types_as_values_names_and_index(labels, tmp_path):
    names = pd.Index(labels, dtype=object, tupleize_cols=False)
    table = pd.DataFrame({i: pd.Series(labels, dtype=object) for i in range(3)})
    table = table.set_axis(names, axis=1).set_axis(names, axis=0)
    loaded = de.load(
        create_result(table, classes=labels, thresholds={labels[0]: 0.5}).save(tmp_path)
    )
    predictions = loaded.predictions
    for values in (
        predictions.iloc[:, 0],
        predictions.columns,
        predictions.index,
        loaded.info["classes"],
    ):
        assert get_types_and_reprs(values) == get_types_and_reprs(labels)
    assert get_types_and_reprs(loaded.info["thresholds"]) == get_types_and_reprs(labels[:1])


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_indexes_round_trip(index, tmp_path):
    table = pd.DataFrame({"model": list("abc"), "index_0": [1, 2, 3]}, index=index)
    loaded = de.load(create_result(table).save(tmp_path))
    pd.testing.assert_frame_equal(loaded.predictions, table, check_index_type=True)


@pytest.mark.parametrize("rows", [0, 2])
def test_dtypes_round_trip(rows, tmp_path):
    dtypes = ["int8", "uint64", "float32", "bool", "boolean", "Int64", "str", "string", "category"]
    dtypes += ["object", "int64[pyarrow]", "datetime64[s]"]
    table = pd.DataFrame({dtype: pd.Series([0, 1]).astype(dtype) for dtype in dtypes}).iloc[:rows]
    pd.testing.assert_frame_equal(de.load(create_result(table).save(tmp_path)).predictions, table)


def test_a_save_is_strict_json_and_parquet(result, tmp_path):
    result.info["limit"] = float("inf")
    result.save(tmp_path)
    manifest = json.loads((tmp_path / "daskeval.json").read_text(), parse_constant=pytest.fail)
    assert manifest["format_version"] == 1
    assert {p.suffix for p in tmp_path.rglob("*.*")} == {".json", ".parquet"}
    summary = pd.read_parquet(tmp_path / manifest["result"]["summary"]["file"])
    pd.testing.assert_frame_equal(summary, result.summary)


def test_loading_unpickles_nothing(result, tmp_path, monkeypatch):
    result.save(tmp_path)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    assert_results_equal(de.load(tmp_path), result)


def test_second_save_replaces_only_daskeval_files(result, report, tmp_path):
    report.save(tmp_path)
    (first,) = tmp_path.glob("tables-*")
    user_files = [tmp_path / "notes.txt", tmp_path / "summary.parquet", first / "99-mine.parquet"]
    for path in user_files:
        path.write_text("mine")
    result.save(tmp_path)
    assert [path.read_text() for path in user_files] == ["mine"] * 3
    assert list(first.iterdir()) == [user_files[2]]
    assert not (tmp_path / "report.html").exists()
    assert_results_equal(de.load(tmp_path), result)


@pytest.mark.parametrize("name", ["report.html", "daskeval.json"])
def test_conflicting_user_file_prevents_the_save(name, report, tmp_path):
    (tmp_path / name).write_text("{}")
    for function in (check_destination, report.save):
        with pytest.raises(ValueError, match="not written by daskeval"):
            function(tmp_path)
    assert read_files(tmp_path) == {Path(name): b"{}"}


def test_edited_page_is_not_replaced(report, tmp_path):
    page = report.save(tmp_path) / "report.html"
    page.write_bytes(page.read_bytes().replace(b"<h1>", b"<h1>Approved. "))
    with pytest.raises(ValueError, match="edited since"):
        report.save(tmp_path)
    assert b"Approved" in page.read_bytes()


def test_invalid_paths_raise_errors(result, report, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ValueError, match="is a file, and a directory is needed"):
        result.save(tmp_path / "file" / "out")
    with pytest.raises(ValueError, match="must be local"):
        result.save("memory://out")
    with pytest.raises(TypeError, match="path must be a str"):
        result.save(3)
    with pytest.raises(ValueError, match="must name a file"):
        report.to_html(tmp_path)
    with pytest.raises(ValueError, match="not a saved result"):
        de.load(tmp_path)


@pytest.mark.parametrize("max_files", [0, 1, 2])
@pytest.mark.parametrize("has_earlier_save", [True, False])
def test_a_full_disk_changes_nothing(
    max_files, has_earlier_save, result, report, tmp_path, monkeypatch
):
    if has_earlier_save:
        result.save(tmp_path / "out")
    before, remaining_writes = read_files(tmp_path), iter(range(max_files))

    def failing_fsync(descriptor):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", failing_fsync)
    with pytest.raises(OSError, match=r"Could not save .* No space left .* unchanged") as caught:
        report.save(tmp_path / "out")
    assert caught.value.errno == errno.ENOSPC
    with pytest.raises(OSError, match="No space left"):
        report.to_html(tmp_path / "page.html")
    assert read_files(tmp_path) == before


def test_write_over_the_file_size_limit_changes_nothing(result, tmp_path):
    pytest.importorskip("resource")
    result.save(tmp_path)
    before = read_files(tmp_path)
    script = """
import resource, sys, numpy, pandas, daskeval
result = daskeval.load(sys.argv[1])
result.tables["predictions"] = pandas.DataFrame({"score": numpy.linspace(0, 1, 100_000)})
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
result.save(sys.argv[1])
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "File too large. What was there is unchanged" in run.stderr.splitlines()[-1]
    assert read_files(tmp_path) == before


def test_an_interrupted_save_changes_nothing(result, tmp_path, monkeypatch):
    result.save(tmp_path)
    before = read_files(tmp_path)

    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        result.save(tmp_path)
    assert read_files(tmp_path) == before


def test_newer_format_error_suggests_an_upgrade(result, tmp_path):
    manifest = result.save(tmp_path) / "daskeval.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        de.load(tmp_path)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"PAR1")])
def test_a_damaged_table_is_reported(damage, result, tmp_path):
    damage(next(result.save(tmp_path).rglob("*.parquet")))
    with pytest.raises(ValueError, match="damaged or incomplete"):
        de.load(tmp_path)


def test_manifest_cannot_reference_a_file_outside_its_directory(result, tmp_path):
    manifest = result.save(tmp_path / "out") / "daskeval.json"
    name = json.loads(manifest.read_text())["files"][0]
    outside = Path(shutil.copy(tmp_path / "out" / name, tmp_path / "outside.parquet"))
    edited = json.loads(manifest.read_text().replace(name, "../outside.parquet"))
    manifest.write_text(json.dumps({k: v for k, v in edited.items() if "sha256" not in k}))
    with pytest.raises(ValueError, match="not a file inside the directory"):
        de.load(tmp_path / "out")
    result.save(tmp_path / "out")
    assert outside.exists()


def test_a_million_labels_round_trip(tmp_path):
    labels = np.array([1, "1", None], dtype=object)[np.arange(1_000_000) % 3]
    loaded = de.load(create_result(pd.DataFrame({"truth": labels})).save(tmp_path))
    assert loaded.predictions["truth"].tolist() == labels.tolist()
