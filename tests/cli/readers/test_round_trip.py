"""A table that pandas writes is read back with the same rows and values."""

import csv
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from daskeval.cli.readers import ReadOptions, read_table
from daskeval.cli.readers.formats import TEXT_NULL_MARKERS

SETTINGS = settings(derandomize=True, suppress_health_check=list(HealthCheck))
FRAGMENTS = [
    *"\"',;|\t\n\r\\ #\0\x01\ufeff",
    '""',
    "\r\n",
    "a",
    "y",
    "1",
    "0.5",
    "\u00e9",
    "\ud55c",
]
TEXTS = st.one_of(
    st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join),
    st.sampled_from(["'Round Midnight", "Walkin'", '12"', '"Heroes', "Total", "None", "01", "5%"]),
    st.text(max_size=5),
).filter(lambda text: text.strip() not in TEXT_NULL_MARKERS)
# No two differ only in case, spaces or a zero fraction, and no subset is all integers or booleans.
LABELS = [
    "01",
    "001",
    "1.1",
    "1.10",
    "1e3",
    "a,b",
    "it's",
    "'s",
    '12"',
    '"q"',
    "a\nb",
    "x\ty",
    "5%",
]
COLUMNS = {
    "text": (TEXTS | st.none(), "str"),
    "integer": (st.integers(-(2**63), 2**63 - 1), "int64"),
    "float": (st.floats(), "float64"),
    "flag": (st.booleans(), "bool"),
}


@st.composite
def draw_table(draw):
    row_count = draw(st.integers(1, 12))

    def draw_column(values, dtype):
        cells = draw(st.lists(values, min_size=row_count, max_size=row_count))
        return pd.Series(cells, dtype=dtype)

    columns = {"y": draw_column(st.sampled_from(LABELS), "str")}
    for index, kind in enumerate(
        draw(st.lists(st.sampled_from(["text", *COLUMNS]), min_size=1, max_size=4))
    ):
        infix = draw(st.sampled_from(["", " ", ",", ";", "'", '"', "\t", "\n"]))
        columns[f"{kind}{infix}{index}"] = draw_column(*COLUMNS[kind])
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


def assert_round_trip(table, extension, **write_options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"table.{extension}")
        getattr(table, f"to_{extension}")(path, index=False, **write_options)
        texts = tuple(name for name in table if name.startswith("text"))
        options = ReadOptions(target="y", text=texts, keep_text=True)
        actual = read_table(str(path), options, directory).frame
    # A text file does not say that a column without values, or with whole ones, holds floats.
    floats = {name: "float64" for name in table if name.startswith("float") and extension == "csv"}
    pd.testing.assert_frame_equal(actual.astype(floats), table, check_exact=True)


@pytest.mark.parametrize("example_count", [60, pytest.param(1500, marks=pytest.mark.slow)])
def test_csv_round_trip(example_count):
    @settings(SETTINGS, max_examples=example_count)
    @given(
        draw_table(),
        st.sampled_from(",;\t|"),
        st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
        st.sampled_from(["\n", "\r\n"]),
    )
    def check_table(table, separator, quoting, line_end):
        assert_round_trip(table, "csv", sep=separator, quoting=quoting, lineterminator=line_end)

    check_table()


@pytest.mark.parametrize("example_count", [30, pytest.param(500, marks=pytest.mark.slow)])
def test_parquet_round_trip(example_count):
    @settings(SETTINGS, max_examples=example_count)
    @given(draw_table())
    def check_table(table):
        assert_round_trip(table, "parquet")

    check_table()
