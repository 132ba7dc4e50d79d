"""Parquet, directories, globs, URLs, and tables too large for the client."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskeval.cli.readers import ReadOptions, delimited, parquet, read_table, table

ROW_COUNT = 1200


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "n": np.arange(ROW_COUNT),
            "x.1": rng.normal(size=ROW_COUNT),
            "late gap": np.append(np.ones(ROW_COUNT - 1), np.nan),
            "kind": pd.Series([None] * 200 + ["a", "b"] * 500, dtype="str"),
            "y": rng.choice(["no", "yes"], ROW_COUNT),
        }
    )


@pytest.fixture
def read_source(tmp_path_factory):
    def read_source(source, **options):
        scratch = tmp_path_factory.mktemp("scratch")
        return read_table(str(source), ReadOptions(target="y", **options), scratch)

    return read_source


@pytest.fixture
def small_memory_limits(monkeypatch):
    monkeypatch.setattr(table, "IN_MEMORY_BYTES", 10_000)
    monkeypatch.setattr(parquet, "PARTITION_BYTES", 10_000)
    monkeypatch.setattr(parquet, "MAX_ROW_GROUP_BYTES", 20_000)
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 1)


def write_partition_files(frame, directory, extension):
    """Twelve files, each with the types that its own rows suggest."""
    for index in range(12):
        part = frame.iloc[100 * index : 100 * (index + 1)].convert_dtypes()
        part = part.astype({"kind": object}) if index < 2 else part
        getattr(part, f"to_{extension}")(directory / f"part.{index}.{extension}", index=False)
    (directory / "_SUCCESS").touch()
    (directory / "README.md").write_text("Notes")


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("pattern", ["", "part.*"])
def test_a_directory_is_one_table_in_natural_order(
    frame, tmp_path, read_source, extension, pattern
):
    write_partition_files(frame, tmp_path, extension)
    pd.testing.assert_frame_equal(read_source(tmp_path / pattern).frame, frame)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_large_data_is_partitioned_with_one_set_of_dtypes(
    frame, tmp_path, read_source, small_memory_limits, extension
):
    frame.loc[5, "y"], frame.loc[1100, "y"] = None, "YES "
    write_partition_files(frame, tmp_path, extension)
    actual = read_source(tmp_path)
    assert isinstance(actual.frame, dd.DataFrame)
    parts = [part.compute(scheduler="sync") for part in actual.frame.to_delayed()]
    assert len(parts) > 3
    assert all(part.dtypes.equals(actual.frame.dtypes) for part in parts)
    frame.loc[1100, "y"] = "yes"
    expected = frame.drop(index=5).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), expected)
    assert actual.class_counts == expected["y"].value_counts().to_dict()


def test_a_large_row_group_is_split(frame, tmp_path, read_source, small_memory_limits):
    frame.to_parquet(tmp_path / "one.parquet")
    actual = read_source(tmp_path / "one.parquet").frame
    assert actual.npartitions > 3
    pd.testing.assert_frame_equal(actual.compute(scheduler="sync").reset_index(drop=True), frame)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_url(frame, read_source, extension):
    url = f"memory://daskeval-test/rows.{extension}"
    with fsspec.open(url, "wb") as file:
        getattr(frame, f"to_{extension}")(file, index=False)
    try:
        pd.testing.assert_frame_equal(read_source("memory://daskeval-test").frame, frame)
    finally:
        fsspec.filesystem("memory").rm(url)


def test_hive_directories_below_the_source_are_columns(frame, tmp_path, read_source):
    frame.to_parquet(tmp_path / "run=1", partition_cols=["y"], index=False)
    actual = read_source(tmp_path / "run=1").frame.sort_values("n", ignore_index=True)
    pd.testing.assert_frame_equal(actual, frame)


def test_parquet_types_become_those_that_models_take(tmp_path, read_source):
    columns = {
        "price": [Decimal("1.50"), None],
        "day": [datetime.date(2024, 1, 31), None],
        "flag": [True, None],
        "level": pa.array(["low", "high"]).dictionary_encode(),
        "digits": ["1.5", "2"],
        "tags": [[1], [2]],
        "ratio": [np.inf, 1.0],
        "y": [1.0, 0.0],
    }
    pq.write_table(pa.table(columns), tmp_path / "no-extension")
    actual = read_source(tmp_path / "no-extension", infinite_as_missing=True)
    assert [dtype.kind for dtype in actual.frame.dtypes] == [*"fMfOOfi"]
    assert list(actual.frame["level"].cat.categories) == ["low", "high"]
    assert actual.frame["ratio"].isna().tolist() == [True, False]
    assert [note.rpartition(" ")[2] for note in actual.notes] == [
        "'tags'.",
        "'ratio'.",
        "'digits'.",
    ]


def test_a_shuffled_index_is_not_a_feature(frame, tmp_path, read_source):
    frame.sample(frac=1, random_state=0).to_parquet(tmp_path / "t.parquet")
    assert list(read_source(tmp_path / "t.parquet").frame) == list(frame)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_files_need_the_same_columns_in_any_order(frame, tmp_path, read_source, extension):
    getattr(frame[:600], f"to_{extension}")(tmp_path / f"a.{extension}", index=False)
    getattr(frame.iloc[600:, ::-1], f"to_{extension}")(tmp_path / f"b.{extension}", index=False)
    pd.testing.assert_frame_equal(read_source(tmp_path).frame, frame)
    getattr(frame.drop(columns="n"), f"to_{extension}")(tmp_path / f"c.{extension}", index=False)
    with pytest.raises(ValueError, match=r"same columns.*'n'"):
        read_source(tmp_path)


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ([], "absent.csv", "no file or directory"),
        ([], "*.csv", "No file matches"),
        (["notes.md"], "", "holds no CSV"),
        (["a.csv", "b.parquet"], "", "both Parquet and text"),
        (["a.xlsx"], "a.xlsx", "Save the table as CSV"),
        (["a.parquet"], "a.parquet", "cannot be read"),
        (["a.csv.gz"], "a.csv.gz", "cannot be read"),
    ],
)
def test_unusable_sources(tmp_path, read_source, files, source, message):
    for name in files:
        (tmp_path / name).write_text("x,y\n1,a\n")
    with pytest.raises(ValueError, match=message):
        read_source(tmp_path / source)
