"""Files with unknown suffixes are read, and compressed copies of other files are not read twice."""

import gzip
import traceback
import zipfile

import pyarrow as pa
import pytest

from daskeval.cli.readers import ReadOptions, read_table
from daskeval.cli.readers.parquet import Partition, RowGroups

TEXT = "x,y\n1,0\n2,1\n"


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("members", "row_count"),
    [
        ({"a.txt": TEXT, "b.txt": TEXT}, 4),
        ({"0.part": TEXT, "1.part": TEXT}, 4),
        ({"a.data": TEXT, "README.md": "About"}, 2),
        ({"a.csv": TEXT, "b.txt": "\ufeff" + TEXT, "VERSION": "1.2"}, 4),
    ],
)
def test_members_with_unknown_suffixes_are_read(tmp_path, members, row_count):
    write_zip(tmp_path / "rows.zip", members)
    table = read_table(str(tmp_path / "rows.zip"), ReadOptions(target="y"), str(tmp_path))
    assert table.row_count == row_count


def test_compressed_copies_are_not_read_twice(tmp_path):
    (directory := tmp_path / "rows").mkdir()
    (directory / "a.csv").write_text(TEXT)
    (directory / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    (directory / "latest.csv").symlink_to("a.csv")
    write_zip(directory / "download.zip", {"a.csv": TEXT, "later/a.csv": "x,y\n3,0\n"})
    table = read_table(str(directory), ReadOptions(target="y"), str(tmp_path))
    assert sorted(table.sample["x"]) == [1, 2, 3]
    assert "'a.csv.gz', 'download.zip/a.csv', 'latest.csv'" in " ".join(table.notes)


def test_a_failed_read_masks_the_token_of_its_url():
    class FailingFileSystem:
        def open_input_file(self, path):
            raise FileNotFoundError(path)

    row_groups = [RowGroups("memory://rows.parquet?token=s3cret", [0], {})]
    partition = Partition(FailingFileSystem(), row_groups, pa.schema({"x": pa.int64()}), 8)
    with pytest.raises(FileNotFoundError) as caught:
        partition.read_columns(["x"])
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
