import datetime
import errno
import uuid

import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem

from daskeval.engine.checkpoint.codec import decode_value, encode_value
from daskeval.engine.checkpoint.store import Checkpoint
from daskeval.engine.checkpoint.verification import values_match
from daskeval.errors import RunError

TABLE = pd.DataFrame(
    {
        "single": np.array([1, np.nan], "f4"),
        "text": ["한", None],
        "text with NA": pd.array(["a", None], "string"),
        "objects": pd.Series(["a", "b"], dtype=object),
        "mixed": [1, ("a", 2)],
        "nullable": pd.array([1, None], "Int8"),
        "category": pd.Categorical(["b", None], ["b", "a"], ordered=True),
        "bands": pd.cut([1, 2], 2),
        "moment": pd.to_datetime([0, None]).tz_localize("Asia/Seoul"),
        0: [True, False],
    }
)
VALUES = [
    *(None, True, 2**70, -1, float("nan"), float("-inf"), "é\ud800", np.float32(0.1), np.int8(3)),
    *(np.float64(2), np.str_("a"), np.True_, pd.Timestamp(5), datetime.date(2020, 1, 2)),
    {"a": [1, (2, [])], (0, "b"): {}, 3: ()},
    *(np.arange(6, dtype="i1").reshape(2, 3).T, np.array(1.5), np.zeros((0, 3)), np.array(["a"])),
    *(np.array([(1, 2), None], object), np.array([1], "M8[s]"), np.array(["a"], "T")),
    *(TABLE, TABLE.iloc[:0], TABLE.set_axis([7, 7]), TABLE.set_index(["text", 0]), TABLE[[]]),
    *(pd.DataFrame(), pd.DataFrame([[1, 2.0]], columns=["a", "a"]), TABLE["text"]),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values_round_trip_with_their_types(tmp_path, value):
    Checkpoint(tmp_path).add_entries({"key": value})
    loaded = Checkpoint(tmp_path).load(["key"])["key"]
    assert type(loaded) is type(value)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, value, check_exact=True)
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(loaded, value)
    elif isinstance(value, np.ndarray):
        np.testing.assert_array_equal(loaded, value, strict=True)
        assert loaded.flags.writeable
    else:
        assert repr(loaded) == repr(value)


def test_a_stored_value_matches_its_original_and_no_other_value():
    for index, value in enumerate(VALUES):
        stored = decode_value(encode_value(value))
        assert [n for n, other in enumerate(VALUES) if values_match(stored, other)] == [index]


@pytest.mark.parametrize("remote_store", [False, True])
def test_runs_share_a_directory_and_load_only_the_requested_keys(tmp_path, remote_store):
    url = f"memory://{uuid.uuid4().hex}" if remote_store else tmp_path / "new" / "run [1]"
    first_store, other = Checkpoint(url), Checkpoint(url)
    assert first_store.load(["a"]) == {}
    first_store.add_entries({"a": 1, "../b\n": 2})
    other.add_entries({"c": 3})
    assert first_store.load(iter(["../b\n", "c", "d"])) == {"../b\n": 2, "c": 3}


def test_a_truncated_corrupt_or_newer_file_is_ignored(tmp_path):
    Checkpoint(tmp_path).add_entries({"a": np.arange(3)})
    (path,) = tmp_path.iterdir()
    original = path.read_bytes()
    Checkpoint(tmp_path).add_entries({"b": 2})
    (tmp_path / "notes.txt").write_text("mine")
    corrupt_contents = [original[:end] for end in range(len(original))]
    corrupt_contents += [
        original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :]
        for offset in range(len(original))
    ]
    for content in [*corrupt_contents, original.replace(b"checkpoint 1", b"checkpoint 2")]:
        path.write_bytes(content)
        assert Checkpoint(tmp_path).load(["a", "b"]) == {"b": 2}


def test_a_full_disk_is_named_and_earlier_entries_survive(tmp_path, monkeypatch):
    store = Checkpoint(tmp_path)
    store.add_entries({"a": 1})

    def write_half(self, path, data):
        with open(path, "wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(LocalFileSystem, "pipe_file", write_half)
    with pytest.raises(RunError, match="could not be written: No space left"):
        store.add_entries({"a": 2, "b": 2})
    assert store.load(["a", "b"]) == {"a": 1}
    assert len(list(tmp_path.iterdir())) == 1


def test_invalid_urls_and_values_are_rejected(tmp_path):
    (tmp_path / "file").touch()
    for url in (tmp_path / "file", "nonsense://directory"):
        with pytest.raises(ValueError, match="checkpoint must be a writable directory"):
            Checkpoint(url)
    with pytest.raises(TypeError, match="checkpoint must be"):
        Checkpoint(True)
    with pytest.raises(TypeError, match="holds a object"):
        Checkpoint(tmp_path).add_entries({"a": object()})
