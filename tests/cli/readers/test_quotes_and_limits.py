"""Quotes never merge rows silently, and oversized files are refused or read in bounded work."""

import csv
import gzip
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from daskeval.cli.readers import ReadOptions, delimited, read_table


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(tmp_path / name), ReadOptions(target="y", **options), tmp_path)

    return read_csv


def make_songs(row_count, titles):
    """`titles` replaces the default title at some row indices."""
    return pd.DataFrame(
        {
            "title": [titles.get(index, f"Song {index}") for index in range(row_count)],
            "plays": np.arange(row_count),
            "y": np.resize(["hit", "flop"], row_count),
        }
    )


def write_unquoted(table, separator):
    return table.to_csv(index=False, sep=separator, quoting=csv.QUOTE_NONE, quotechar=None)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize(
    "titles",
    [
        {100: "'Round Midnight", 1500: "Walkin'"},
        {0: "'Round Midnight", 1: "Walkin'"},
        {7: "'Quoted'", 9: "'Tis"},
        {5: "'Round Midnight", 9: 'A "Train", 2', 1999: "Walkin'"},
    ],
)
def test_apostrophes_are_ordinary_characters(read_csv, titles, separator):
    table = make_songs(2000, titles)
    pd.testing.assert_frame_equal(read_csv(table.to_csv(index=False, sep=separator)).frame, table)


@pytest.mark.parametrize("header", ["'title','plays','y'", "title,plays,y"])
@pytest.mark.parametrize("escaping", [{}, {"doublequote": False, "escapechar": "\\"}])
def test_every_text_cell_in_single_quotes(read_csv, header, escaping):
    table = make_songs(40, {3: "Walkin', again", 8: "Two\nlines"})
    options = {"quotechar": "'", "quoting": csv.QUOTE_NONNUMERIC, **escaping}
    rows = table.to_csv(index=False, header=False, **options)
    pd.testing.assert_frame_equal(read_csv(f"{header}\n{rows}").frame, table)


@pytest.mark.parametrize(
    "options", [{"quotechar": "'"}, {"doublequote": False, "escapechar": "\\", "quoting": 2}]
)
def test_other_quoting_that_the_rows_need(read_csv, options):
    table = make_songs(40, {3: "So, what", 8: 'A "Train"'})
    pd.testing.assert_frame_equal(read_csv(table.to_csv(index=False, **options)).frame, table)


@pytest.mark.parametrize("separator", ["\t", ",", "|"])
@pytest.mark.parametrize(
    "titles",
    [
        {5: '"Heroes', 30: 'Single 12"'},
        {5: '"Heroes', 30: '"Help'},
        {5: '"Heroes" live', 30: '"Help"'},
        {39: '"Heroes'},
        {5: 'Single 12"', 30: 'Single 7"'},
    ],
)
def test_stray_quotes_in_an_unquoted_file(read_csv, titles, separator):
    table = make_songs(40, titles)
    pd.testing.assert_frame_equal(read_csv(write_unquoted(table, separator)).frame, table)


def test_stray_quotes_on_adjacent_lines_or_one_line_of_a_tsv_file(read_csv):
    table = make_songs(40, {5: '"Heroes', 6: 'Single 12"'})
    pd.testing.assert_frame_equal(read_csv(write_unquoted(table, "\t")).frame, table)
    table = make_songs(40, {5: '"Heroes'}).assign(plays=['12"', *"abcd", '7"', *"e" * 34])
    pd.testing.assert_frame_equal(read_csv(write_unquoted(table, "\t")).frame, table)


@pytest.mark.parametrize("closing_index", [6, 30])
def test_stray_quotes_in_different_columns(read_csv, closing_index):
    table = make_songs(40, {5: '"Heroes'}).assign(plays="many")
    table.loc[closing_index, "plays"] = '12"'
    pd.testing.assert_frame_equal(read_csv(write_unquoted(table, ",")).frame, table)


def test_stray_quotes_beyond_the_sample_and_across_blocks(read_csv, monkeypatch):
    monkeypatch.setattr(delimited, "_SNIFFED_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 1)
    table = make_songs(2000, {900: '"Heroes', 1900: 'Single 12"'})
    pd.testing.assert_frame_equal(read_csv(write_unquoted(table, "\t")).frame, table)


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    "title", ["One\ntwo", "One\r\ntwo\r", "A, b, c\nd", "A\tb\tc\nd", "\n" * 9999]
)
def test_quoted_line_breaks_are_part_of_the_cell(read_csv, monkeypatch, title, separator):
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 1)
    table = make_songs(600, {5: f"<{title}>", 599: f"<{title}>"})
    pd.testing.assert_frame_equal(read_csv(table.to_csv(index=False, sep=separator)).frame, table)


def test_a_quoted_file_whose_quotes_enclose_rows_needs_an_option(read_csv):
    table = make_songs(40, {2: "So, what", 5: "a,1,hit\nb,2,flop\nc"})
    with pytest.raises(ValueError, match=r"join lines 7 to 9 into one row.*--quote double"):
        read_csv(table.to_csv(index=False))
    pd.testing.assert_frame_equal(read_csv(table.to_csv(index=False), quote='"').frame, table)


def test_two_lines_that_may_be_rows_are_reported(read_csv):
    content = write_unquoted(make_songs(40, {5: '"Heroes', 6: 'Single 12"'}), ",")
    assert "join lines 7 to 8 into one row" in read_csv(content).notes[0]
    assert read_csv(content, quote="").row_count == 40


def test_a_quoted_file_that_is_truncated_names_the_line(read_csv):
    content = make_songs(40, {}).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    with pytest.raises(ValueError, match=r"line 41 .* not closed"):
        read_csv(content[:-3])


def test_every_row_that_is_left_out_is_counted(read_csv):
    table = read_csv("x,y\n1,a\n,\nx,y\nstray\n2,b\n")
    assert table.frame.to_dict("list") == {"x": [1, 2], "y": ["a", "b"]}
    kinds = ["Lines with a single cell", "Rows of empty cells", "Repetitions of the header"]
    assert [note.partition(" are left out")[0] for note in table.notes] == kinds


def test_a_labelled_last_row_is_no_total(read_csv):
    assert read_csv("word,y\nplus,a\nminus,b\nsum,a\n").row_count == 3


@pytest.mark.parametrize("name", ["run=1", "c0=x/y=2", "a[1]", "*?", 'it\'s "x"', "{a,b}", "%41"])
def test_special_characters_in_the_scratch_and_input_paths(tmp_path, name):
    (directory := tmp_path / name).mkdir(parents=True)
    (table := make_songs(10, {})).to_csv(directory / "t.csv", index=False)
    actual = read_table(str(directory / "t.csv"), ReadOptions(target="y"), directory)
    pd.testing.assert_frame_equal(actual.frame, table)


@pytest.mark.parametrize("line_number", [1, 152])
def test_a_huge_line_is_rejected_in_bounded_memory(read_csv, line_number):
    start = "".join(make_songs(200, {}).to_csv().splitlines(True)[: line_number - 1])
    content = gzip.compress(start.encode()) + gzip.compress(b"a" * 2**20) * 200
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"Line {line_number} of .* limit of 8 MiB"):
            read_csv(content, "table.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_a_huge_cell_of_many_lines_names_its_line_and_the_limit(read_csv):
    table = make_songs(200, {150: ("word " * 200 + "\n") * 20_000})
    with pytest.raises(ValueError, match=r"line 152 .* limit of 8 MiB"):
        read_csv(table.to_csv(index=False))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_of_very_many_columns_are_read_in_little_memory(tmp_path):
    names = ["y", *(f"x{index}" for index in range(99_999))]
    rows = [names, *([str(label)] * len(names) for label in [0, 1] * 5)]
    (tmp_path / "wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    # Unlike ru_maxrss, VmHWM is not inherited from the parent process.
    code = """if True:
        from pathlib import Path
        from daskeval.cli.readers import ReadOptions, read_table
        options = ReadOptions(target="y", required_columns={"x99998": "--pred"}, only_required=True)
        assert read_table("wide.csv", options, ".").frame["x99998"].tolist() == [0, 1] * 5
        print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    """
    peak_kibibytes = int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert peak_kibibytes < 400 * 1024
