"""Every file of a directory or archive is read, named in a note, or refused."""

import gzip
import io
import os
import tarfile
import zipfile

import pandas as pd
import pytest

from daskeval.cli import main
from daskeval.cli.readers import ReadOptions, read_table

FRAME = pd.DataFrame({"n": range(12), "y": ["no", "yes"] * 6})
PARTS = [FRAME[:4], FRAME[4:8], FRAME[8:]]
CSV = [part.to_csv(index=False).encode() for part in PARTS]
PARQUET = [part.to_parquet(index=False) for part in PARTS]


@pytest.fixture
def read_source(tmp_path_factory):
    return lambda source: read_table(
        str(source), ReadOptions(target="y"), tmp_path_factory.mktemp("scratch")
    )


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


MEMBERS = {
    "README.txt": b"About the rows",
    "./c/part.csv.gz": gzip.compress(CSV[2]),
    "b.csv": CSV[1],
    "a.csv": CSV[0],
    "__MACOSX/._a.csv": b"\x00\x05",
}
COMPLETE_SOURCES = {
    "zip": ("t.zip", {"t.zip": build_zip(MEMBERS)}),
    "csv.zip": ("t.csv.zip", {"t.csv.zip": build_zip(MEMBERS)}),
    "tar.gz": ("t.tar.gz", {"t.tar.gz": build_tar(MEMBERS, "w:gz")}),
    "concatenated tar": (
        "t.tar",
        {"t.tar": build_tar({"a.csv": CSV[0]}) + build_tar({"b.csv": CSV[1], "c.csv": CSV[2]})},
    ),
    "only member": ("t.zip", {"t.zip": build_zip({"t.dat": FRAME.to_csv(index=False)})}),
    "zip in directory": ("", {"a.csv": CSV[0], "b.zip": build_zip({"1": CSV[1], "2": CSV[2]})}),
    "multi-member gzip": (
        "t.csv.gz",
        {
            "t.csv.gz": gzip.compress(CSV[0])
            + gzip.compress(FRAME[4:].to_csv(index=False, header=False).encode())
        },
    ),
    "Parquet without suffix": (
        "",
        {"a.parquet": PARQUET[0], "b": PARQUET[1], "c.snappy": PARQUET[2], "LICENSE": b"MIT"},
    ),
    "text without suffix": ("", {"a.csv": CSV[0], "b": CSV[1], "c.txt": CSV[2], "_SUCCESS": b""}),
    "glob of directories": ("*", {"a.csv": CSV[0], "b/1.csv": CSV[1], "c/d/1.csv": CSV[2]}),
}


@pytest.mark.parametrize("case", COMPLETE_SOURCES)
def test_all_rows_are_read(tmp_path, read_source, case):
    source, files = COMPLETE_SOURCES[case]
    write_files(tmp_path, files)
    table = read_source(tmp_path / source)
    pd.testing.assert_frame_equal(table.frame, FRAME)
    assert table.notes == []


def test_symbolic_links_are_followed_once(tmp_path, read_source):
    write_files(tmp_path, {"data/a.csv": CSV[0], "other/b.csv": CSV[1], "c.csv": CSV[2]})
    os.symlink(tmp_path / "other", tmp_path / "data/b")
    os.symlink(tmp_path / "other", tmp_path / "data/latest")
    os.symlink(tmp_path / "data", tmp_path / "data/loop")
    os.symlink(tmp_path / "c.csv", tmp_path / "data/c.csv")
    pd.testing.assert_frame_equal(read_source(tmp_path / "data").frame, FRAME)


@pytest.mark.parametrize(("suffix", "contents"), [("csv", CSV), ("parquet", PARQUET)])
def test_skipped_files_are_named_in_a_note(tmp_path, read_source, suffix, contents):
    files = {f"a.{suffix}": contents[0], f"_temporary/b.{suffix}": contents[1], "log.txt": b"ok"}
    write_files(tmp_path, files | {".a.crc": b"crc"})
    table = read_source(tmp_path)
    assert table.row_count == 4
    (note,) = table.notes
    assert note.endswith(f"(2): '_temporary/b.{suffix}', 'log.txt'.")


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        ("t.zip", {"t.zip": build_zip({"a.csv": CSV[0], "b.csv": "m,y\n1,no\n"})}, "same columns"),
        ("t.zip", {"t.zip": build_zip({"a.csv": CSV[0], "./a.csv": CSV[1]})}, "duplicate member"),
        ("t.zip", {"t.zip": build_zip({"a.csv": CSV[0], "b.zip": build_zip({})})}, "inside an"),
        ("t.zip", {"t.zip": build_zip({"a.parquet": PARQUET[0]})}, "Extract it"),
        ("t.zip", {"t.zip": build_zip(MEMBERS)[:-30]}, "cannot be read"),
        ("t.tgz", {"t.tgz": build_tar(MEMBERS, "w:gz")[:-60]}, "cannot be read"),
        ("", {"a.csv": CSV[0], "b": PARQUET[1]}, "both Parquet and text"),
        ("", {"a.csv": CSV[0], "b.jsonl": b'{"n": 4, "y": "no"}'}, r"b\.jsonl is a \.jsonl file"),
    ],
    ids=["columns", "duplicate", "nested", "parquet", "zip end", "tar end", "mixed", "jsonl"],
)
def test_sources_that_cannot_be_read_whole_are_rejected(
    tmp_path, read_source, source, files, message
):
    write_files(tmp_path, files)
    with pytest.raises(ValueError, match=message):
        read_source(tmp_path / source)


@pytest.mark.parametrize("source", ["", "t", "t/data", "t/data/*.parquet", "**/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "format_name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Apache Hudi"),
        ("metadata/v2.metadata.json", "Apache Iceberg"),
    ],
)
def test_versioned_tables_are_rejected(tmp_path, capsys, source, marker, format_name):
    files = {"data/old.parquet": PARQUET[0], "data/new.parquet": PARQUET[0], marker: b"{}"}
    write_files(tmp_path / "t", files)
    assert main(["score", str(tmp_path / source), "--target", "y", "--pred", "y"]) == 2
    assert format_name in capsys.readouterr().err


def test_an_ordinary_metadata_directory_is_not_iceberg(tmp_path, read_source):
    write_files(tmp_path, {"data/a.parquet": PARQUET[0], "metadata/schema.json": b"{}"})
    assert read_source(tmp_path / "data").row_count == 4
