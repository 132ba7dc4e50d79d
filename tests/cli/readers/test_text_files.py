"""Text files as people save them give the clean file's table, or a message with the cause."""

import bz2
import gzip
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

from daskeval.cli.readers import ReadOptions, delimited, read_table

CLEAN = """name,age,income,joined,member,y
Zoë,34,1234.5,2021-03-04,true,yes
Bob,45,22345.25,2021-12-25,false,no
"Lee, A",23,0.5,2020-01-13,true,yes
Kim,51,-17.75,2022-06-07,false,no
Ann,38,1000000.0,2022-07-08,false,no
"""
EXPECTED = pd.DataFrame(
    {
        "name": ["Zoë", "Bob", "Lee, A", "Kim", "Ann"],
        "age": [34, 45, 23, 51, 38],
        "income": [1234.5, 22345.25, 0.5, -17.75, 1e6],
        "joined": pd.to_datetime(
            ["2021-03-04", "2021-12-25", "2020-01-13", "2022-06-07", "2022-07-08"]
        ).as_unit("us"),
        "member": [True, False, True, False, False],
        "y": ["yes", "no", "yes", "no", "no"],
    }
)


def format_csv_with(**columns):
    return EXPECTED.assign(**columns).to_csv(index=False)


EQUIVALENT_FILES = {
    "clean": CLEAN,
    "tabs": EXPECTED.to_csv(index=False, sep="\t"),
    "decimal commas": EXPECTED.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": EXPECTED.to_csv(index=False, decimal=","),
    "every cell quoted": EXPECTED.to_csv(index=False, quoting=1),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("yes\n", "yes\r\n").replace("y\n", "y\r"),
    "spaces": CLEAN.replace(",", " , ").replace('"Lee ,  A" ', '"Lee, A"'),
    "empty rows": CLEAN.replace("Bob", "\n   \n,,,,,\nBob") + "\n\n,,,,,\n",
    "title": "Members; by income, 2022\n\n" + CLEAN,
    "padded title": "Members,,,,,\n,,,,,\n" + CLEAN,
    "title that is the target's name": "y\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "units": CLEAN.replace("Zoë", ",years,EUR,,,\nZoë"),
    "totals": CLEAN + "Total,191,1023562.5,,,2\n",
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after data rows": CLEAN.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "capital target": CLEAN.replace(",y\n", ",Y \n"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "label spellings": format_csv_with(y=["yes", "no", "Yes ", " NO", "no"]),
    "thousands commas": format_csv_with(
        income=["1,234.5", "22,345.25", ".5", "-17.75", "1,000,000"]
    ),
    "thousands points": format_csv_with(
        income=["1.234,5", "22\xa0345,25", "0,5", "-17,75", "1.000.000"]
    ),
    "accounts": format_csv_with(income=["$1,234.50", "22345.25", "50%", "(17.75)", "1e6"]),
    "other minus": CLEAN.replace("-17.75", "\u221217.75"),
    "day first": format_csv_with(joined=EXPECTED["joined"].dt.strftime("%d/%m/%Y")),
    "month first": format_csv_with(joined=EXPECTED["joined"].dt.strftime("%m/%d/%Y")),
    "month names": format_csv_with(joined=EXPECTED["joined"].dt.strftime("%d %b %Y")),
}


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(content, file="table.csv", target="y", **options):
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(path), ReadOptions(target=target, **options), tmp_path)

    return read_csv


def format_column_csv(values, labels="ab"):
    return "x;y\n" + "".join(f"{v};{labels[i % len(labels)]}\n" for i, v in enumerate(values))


@pytest.mark.parametrize("form", EQUIVALENT_FILES)
def test_forms_of_one_table(read_csv, form):
    pd.testing.assert_frame_equal(read_csv(EQUIVALENT_FILES[form]).frame, EXPECTED)


@pytest.mark.parametrize(("file", "codec"), [("t.csv.gz", gzip), ("T.CSV.BZ2", bz2)])
def test_compressed(read_csv, file, codec):
    pd.testing.assert_frame_equal(read_csv(codec.compress(CLEAN.encode()), file).frame, EXPECTED)


def test_zipped(read_csv, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    pd.testing.assert_frame_equal(
        read_csv((tmp_path / "a.zip").read_bytes(), "t.zip").frame, EXPECTED
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(read_csv, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read_csv(CLEAN.encode(encoding))
    pd.testing.assert_frame_equal(
        read_csv(CLEAN.encode(encoding), encoding=encoding).frame, EXPECTED
    )


def test_an_unusual_separator_is_named_and_then_read(read_csv):
    content = EXPECTED.to_csv(index=False, sep=" ")
    with pytest.raises(ValueError, match="--sep"):
        read_csv(content)
    pd.testing.assert_frame_equal(read_csv(content, sep=" ").frame, EXPECTED)


@pytest.mark.parametrize("marker", ["NA", "?", "", " ", "n/a", "NaN", "#DIV/0!", "-"])
def test_missing_numbers(read_csv, marker):
    np.testing.assert_array_equal(
        read_csv(format_column_csv([1, marker, 3])).frame["x"], [1, np.nan, 3]
    )


def test_text_in_a_numeric_column_is_reported(read_csv):
    content = format_column_csv([*range(9), "unknown"])
    with pytest.raises(ValueError, match=r"'x' holds numbers, but also 'unknown'.*--na.*--text"):
        read_csv(content)
    assert read_csv(content, missing_markers=("unknown",)).frame["x"].sum() == 36
    assert read_csv(content, text=("x",)).frame["x"].tolist() == [*"012345678", "unknown"]
    assert list(read_csv(content, skip=("x",)).frame) == ["y"]
    with pytest.raises(ValueError, match="also 'unknown'"):
        read_csv(format_column_csv([*range(30), *["unknown"] * 100]))
    assert "read as text" in read_csv(format_column_csv([1, 2, 3, "A4", "B5"])).notes[0]


def test_a_number_that_means_missing(read_csv):
    table = read_csv(format_column_csv([1, -999, 3]), missing_markers=("-999",))
    np.testing.assert_array_equal(table.frame["x"], [1, np.nan, 3])


def test_type_inference_uses_every_batch(read_csv, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 1)
    assert read_csv(format_column_csv([*range(3000), 0.5])).frame["x"].iloc[-1] == 0.5
    assert read_csv(format_column_csv([*[""] * 3000, "late"])).frame["x"].iloc[-1] == "late"
    with pytest.raises(ValueError, match="also 'late'"):
        read_csv(format_column_csv([*range(3000), "late"]))


def test_quotes_that_start_late(read_csv, monkeypatch):
    monkeypatch.setattr(delimited, "_SNIFFED_CHARACTERS", 10)
    assert read_csv(format_column_csv(["p"] * 500 + ['"q;""r"""'])).frame["x"].iloc[-1] == 'q;"r"'


def test_an_ambiguous_mark_needs_an_option_or_another_column(read_csv):
    with pytest.raises(ValueError, match=r"'1,234'.*--decimal"):
        read_csv(format_column_csv(["1,234", "5,678"]))
    assert read_csv(format_column_csv(["1,234", "5,678"]), decimal=",").frame["x"].tolist() == [
        1.234,
        5.678,
    ]
    assert read_csv("x;z;y\n1,234;0.5;a\n").frame["x"].tolist() == [1234]
    assert read_csv("x;z;y\n1.234;0,5;a\n").frame["x"].tolist() == [1234]
    assert read_csv("x;z;y\n1.234;5;a\n").frame["x"].tolist() == [1.234]
    with pytest.raises(ValueError, match="holds numbers"):
        read_csv(format_column_csv(["1.5", "2,5"]))


def test_an_ambiguous_date_needs_an_option_or_a_related_table(read_csv):
    content = format_column_csv(["01/02/2024", "03/04/2024"])
    with pytest.raises(ValueError, match="--date-format"):
        read_csv(content)
    assert read_csv(content, date_format="%m/%d/%Y").frame["x"].dt.month.tolist() == [1, 3]
    parsers = read_csv(format_column_csv(["25/12/2023"])).parsers
    assert read_csv(content, preferred_parsers=parsers).frame["x"].dt.month.tolist() == [2, 4]


def test_long_codes_keep_their_digits(read_csv):
    codes = ["12345678901234567890123", "12345678901234567890124"]
    assert read_csv(format_column_csv(codes)).frame["x"].tolist() == codes


def test_rows_without_a_label_are_counted(read_csv):
    table = read_csv(format_column_csv(range(6), ["a", "", "b", "NA", "?", "a"]))
    assert table.frame.to_dict("list") == {"x": [0, 2, 5], "y": ["a", "b", "a"]}
    assert table.frame["x"].dtype == np.int64
    assert (table.row_count, table.class_counts) == (3, {"a": 2, "b": 1})
    assert table.notes == [
        "Read as no label: '?', 'NA'. If it is a class, pass --relabel '?' '?'.",
        "3 rows have no label in 'y': left out, of 6 in all.",
    ]


@pytest.mark.parametrize(
    ("stored", "labels"),
    [
        (["1.0", "0", "", "1"], [1, 0, 1]),
        (["TRUE", "false", "True", "NA"], [True, False, True]),
        (["+", "-", "+", "-"], ["+", "-", "+", "-"]),
        (["None", "Mild", "None", "Mild"], ["None", "Mild", "None", "Mild"]),
    ],
)
def test_label_types(read_csv, stored, labels):
    actual = read_csv(format_column_csv(range(4), stored)).frame["y"].tolist()
    assert [(type(label), label) for label in actual] == [(type(label), label) for label in labels]


def test_merged_spellings_are_reported_and_can_be_kept_apart(read_csv):
    content = format_column_csv(range(4), ["Yes", "yes ", "Yes", "no"])
    assert "'Yes', 'yes' as 'Yes'" in read_csv(content).notes[0]
    assert read_csv(content, keep_text=True).class_counts == {"Yes": 2, "yes ": 1, "no": 1}


def test_labels_follow_the_known_ones(read_csv):
    assert read_csv(
        format_column_csv([1, 2], ["YES", "no"]), known_labels=("No", "Yes")
    ).class_counts == {
        "Yes": 1,
        "No": 1,
    }
    with pytest.raises(ValueError, match=r"--relabel a\. a --relabel b\. b"):
        read_csv(format_column_csv([1, 2], ["a.", "b."]), known_labels=("a", "b"))
    table = read_csv(format_column_csv([1, 2]), known_labels=(0, 1), relabel={"a": "0", "b": "1"})
    assert table.frame["y"].tolist() == [0, 1]
    assert read_csv(format_column_csv([1, 2], ["NA", "EU"]), relabel={"NA": "NA"}).row_count == 2


@pytest.mark.parametrize("content", ["x,z\n1,2\n3,4\n", "x,z,y\n1,2,\n3,4,?\n"])
def test_a_test_table_needs_no_labels(read_csv, content):
    table = read_csv(content, is_test=True, expected=("x", "z"))
    assert table.frame.to_dict("list") == {"x": [1, 3], "z": [2, 4]}
    assert not table.class_counts


def test_without_a_header(read_csv):
    with pytest.raises(ValueError, match=r"no header row.*--no-header"):
        read_csv("1,a\n2,b\n")
    assert read_csv("1,a\n2,b\n", target="column2", header=False).class_counts == {
        "a": 1,
        "b": 1,
    }
    assert list(read_csv("1,a\n2,b\n", header=False, names=("x", "y")).frame) == ["x", "y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n", "no labels"),
        ("x,yy\n1,a\n", "Did you mean 'yy'"),
        ("x,y,y\n1,a,b\n", "several columns named 'y'"),
        ("x,z,y\n1,2,a\n1,2\n", "one row has 2 cells"),
        ("x,z,y\n1,2,a\n1,2,b\n1,2,3,a\n", "one row has 4 cells"),
        ("x,z,y\n1,2,a\n1,2,b\n1,2,3,4,5,a\n", "6 cells, on line 4: '1', '2', '3', '4', '5', 'a'"),
    ],
)
def test_errors_name_their_cause(read_csv, content, message):
    with pytest.raises(ValueError, match=message):
        read_csv(content)


def test_names_stay_text(read_csv):
    names = ['a"; DROP TABLE t; --', "it's", "A", "a", "*", "$1", "키, cm", "a"]
    content = pd.DataFrame([[*range(8), "p"]], columns=[*names, "y"]).to_csv(index=False)
    table = read_csv(content, "it's [a] *?/x');--.csv")
    assert list(table.frame) == [*names[:-1], "a.1", "y"]
    assert table.frame.iloc[0].tolist() == [*range(8), "p"]


@pytest.mark.parametrize(
    ("file", "target", "arguments"),
    [
        ("bank-additional.csv", "y", {"sep": ";"}),
        ("adult.csv", "income", {"skipinitialspace": True}),
        ("parkinsons.csv", "status", {}),
        ("penguins.csv", "species", {}),
        ("aSAH.csv", "outcome", {}),
        ("two_class_example.csv", "truth", {}),
        ("hpc_cv.csv", "obs", {}),
    ],
)
def test_public_files_equal_pandas(public_data, tmp_path, file, target, arguments):
    table = read_table(str(public_data / file), ReadOptions(target=target), tmp_path)
    expected = pd.read_csv(public_data / file, **arguments)
    pd.testing.assert_frame_equal(table.frame, expected, rtol=1e-14, atol=0)
