"""Parquet values arrive as they are stored."""

import json
from datetime import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskeval.cli import main
from daskeval.cli.readers import ReadOptions, parquet, read_table, table

LABELS = [0, 1] * 50


@pytest.fixture
def read_source(tmp_path_factory):
    return lambda source, **options: read_table(
        str(source), ReadOptions(target="y", **options), tmp_path_factory.mktemp("scratch")
    )


@pytest.fixture
def write_columns(tmp_path):
    def write_columns(columns, **options):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet", **options)
        return str(tmp_path / "t.parquet")

    return write_columns


def test_the_dask_index_is_not_a_column(tmp_path, read_source):
    frame = pd.DataFrame({"x": np.arange(100.0), "y": LABELS})
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path, compute_kwargs={"scheduler": "sync"})
    pd.testing.assert_frame_equal(read_source(tmp_path).frame, frame)


@pytest.mark.parametrize("index_name", ["__index_level_0__", "__null_dask_index__"])
def test_an_index_in_only_some_files_needs_no_metadata(tmp_path, read_source, index_name):
    pq.write_table(pa.table({"y": [0, 1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": [1, 0], index_name: [7, 3]}), tmp_path / "b.parquet")
    assert read_source(tmp_path).frame.to_dict("list") == {"y": [0, 1, 1, 0]}


@pytest.mark.parametrize("key", ["code", "_code"])
@pytest.mark.parametrize(
    "values", [["01", "1", "2"], ["0x10", "16"], ["1.1", "1.10"], ["a/b", "c d"], [-3, 2**40]]
)
def test_partition_values_keep_their_spelling(tmp_path, read_source, key, values):
    pd.DataFrame({key: values, "y": 1}).to_parquet(tmp_path, partition_cols=[key])
    assert sorted(read_source(tmp_path).frame[key]) == values


def test_a_null_partition_value_is_missing(tmp_path, read_source):
    pq.write_to_dataset(pa.table({"year": [2024, None], "y": [0, 1]}), tmp_path, ["year"])
    np.testing.assert_array_equal(read_source(tmp_path).frame["year"], [2024, np.nan])


@pytest.mark.parametrize(
    ("start", "decimal_type"),
    [
        (10**17, pa.decimal128(38, 0)),
        (10**37, pa.decimal128(38, 0)),
        (10**17, pa.decimal128(38, 10)),
    ],
)
def test_decimal_ids_keep_their_values(write_columns, read_source, start, decimal_type):
    ids = [start + offset for offset in range(100)]
    path = write_columns({"id": pa.array(map(Decimal, ids), decimal_type), "y": LABELS})
    assert [int(value) for value in read_source(path).frame["id"]] == ids


def test_decimal_quantities_are_correctly_rounded(write_columns, read_source):
    prices = [Decimal(cents) / 100 for cents in range(100)]
    path = write_columns({"price": pa.array(prices, pa.decimal128(10, 2)), "y": LABELS})
    assert read_source(path).frame["price"].tolist() == [float(price) for price in prices]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (["0.00", "1.00"], [0, 1]),
        (["0.35", "0.70"], [0.35, 0.7]),
        (["1.00000000000000000001", "1.00000000000000000002"], None),
    ],
)
def test_decimal_labels_and_groups_stay_distinct(write_columns, read_source, stored, expected):
    values = [Decimal(text) for text in stored]
    path = write_columns({"group": values, "y": values})
    frame = read_source(path, required_columns={"group": "--groups"}).frame
    assert frame["group"].tolist() == frame["y"].tolist() == (expected or stored)


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize(
    ("start", "integer_type"),
    [(2**53, pa.int64()), (-(2**62), pa.int64()), (2**63, pa.uint64()), (2**60, pa.decimal128(20))],
)
def test_large_integers_with_nulls_are_not_rounded(
    write_columns, read_source, monkeypatch, start, integer_type, partitioned
):
    if partitioned:
        monkeypatch.setattr(table, "IN_MEMORY_BYTES", 1)
        monkeypatch.setattr(parquet, "PARTITION_BYTES", 1)
    ids = [start + offset for offset in range(99)]
    path = write_columns(
        {"id": pa.array([*ids, None], integer_type), "y": LABELS}, row_group_size=50
    )
    frame = read_source(path).frame
    column = frame["id"].compute(scheduler="sync") if partitioned else frame["id"]
    assert column.dropna().tolist() == ids
    assert column.isna().sum() == 1


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_timestamps_outside_the_nanosecond_range(write_columns, read_source, store_schema):
    dates = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 2, 29, 1, 2, 3, 456789)]
    path = write_columns(
        {"end": dates, "y": [0, 1, 0]},
        use_deprecated_int96_timestamps=True,
        store_schema=store_schema,
    )
    assert read_source(path).frame["end"].tolist() == dates


def test_int96_timestamps_keep_nanoseconds(write_columns, read_source):
    dates = pd.to_datetime(["2024-01-01 00:00:00.000000001", "2024-01-01 00:00:00.000000002"])
    path = write_columns({"at": dates, "y": [0, 1]}, use_deprecated_int96_timestamps=True)
    assert read_source(path).frame["at"].tolist() == dates.tolist()


def test_a_date_that_no_timestamp_holds_is_rejected(write_columns, read_source):
    path = write_columns({"end": pa.array([0, 2**31 - 1], pa.date32()), "y": [0, 1]})
    with pytest.raises(ValueError, match="out of bounds"):
        read_source(path)


def test_slices_of_large_ids_are_scored_separately(write_columns, capsys):
    shops = pa.array([2**60] * 40 + [2**60 + 1] * 40 + [None] * 20)
    predictions = LABELS[:40] + [1 - label for label in LABELS[40:]]
    path = write_columns({"shop": shops, "pred": predictions, "y": LABELS})
    options = ["--pred", "pred", "--by", "shop", "--metrics", "accuracy", "--json"]
    assert main(["score", path, "--target", "y", *options]) == 0
    output = json.dumps(json.loads(capsys.readouterr().out))
    assert str(2**60) in output
    assert str(2**60 + 1) in output
