"""Checksums of a save, leftovers of a killed one, and the files that an export may replace."""

import json
import multiprocessing
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import daskeval as de

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def create_result(estimate):
    summary = pd.DataFrame({"model": ["a"], "metric": ["roc_auc"], "estimate": [estimate]})
    return de.Result("score", summary, summary.iloc[:0], ["A note."], info={"rows": 1234})


def load_estimate(directory):
    return de.load(directory).summary["estimate"].item()


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def run_until_killed(function, call_index):
    """End a child process without cleanup before its nth file operation. Return if it got there."""

    def run_patched():
        remaining = iter(range(call_index))

        def patch_operation(original):
            def call_or_exit(*args, **kwargs):
                if next(remaining, None) is None:
                    os._exit(9)
                return original(*args, **kwargs)

            return call_or_exit

        for name in ("fsync", "replace", "unlink", "mkdir", "rmdir"):
            setattr(os, name, patch_operation(getattr(os, name)))
        function()

    child = multiprocessing.get_context("fork").Process(target=run_patched)
    child.start()
    child.join()
    assert child.exitcode in (0, 9)
    return child.exitcode == 9


def test_flipped_bit_in_a_table_is_an_error(tmp_path):
    path = next(create_result(0.5436).save(tmp_path).rglob("*summary.parquet"))
    content = bytearray(path.read_bytes())
    content[content.index(pd.Series([0.5436]).to_numpy().tobytes()) + 6] ^= 8
    path.write_bytes(content)
    assert pd.read_parquet(path)["estimate"].item() == pytest.approx(0.7936)
    with pytest.raises(ValueError, match="does not match its checksum"):
        de.load(tmp_path)


def test_flipped_bit_in_the_manifest_is_an_error(tmp_path):
    path = create_result(0.5).save(tmp_path) / "daskeval.json"
    content = path.read_bytes()
    for index in range(0, len(content), 3):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        with pytest.raises(ValueError, match=r"damaged|newer"):
            de.load(tmp_path)


def test_manifest_with_other_line_ends_loads(tmp_path):
    path = create_result(0.5).save(tmp_path) / "daskeval.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_estimate(tmp_path) == 0.5


def test_save_without_checksums_loads_and_is_replaced(tmp_path):
    path = create_result(0.5).save(tmp_path) / "daskeval.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps({k: v for k, v in manifest.items() if "sha256" not in k}))
    assert load_estimate(tmp_path) == 0.5
    create_result(0.6).save(tmp_path)
    assert len(list_names(tmp_path)) == 2


def test_edited_manifest_is_not_replaced(tmp_path):
    path = create_result(0.5).save(tmp_path) / "daskeval.json"
    path.write_text(path.read_text().replace("A note.", "Approved."))
    with pytest.raises(ValueError, match="was edited"):
        create_result(0.6).save(tmp_path)
    assert "Approved." in path.read_text()


def test_edited_table_is_not_deleted(tmp_path):
    path = next(create_result(0.5).save(tmp_path).rglob("*summary.parquet"))
    pd.read_parquet(path).assign(checked=True).to_parquet(path)
    for estimate in (0.6, 0.7):
        create_result(estimate).save(tmp_path)
    assert pd.read_parquet(path)["checked"].item()
    assert load_estimate(tmp_path) == 0.7


def test_next_save_removes_what_a_save_killed_at_any_point_left(tmp_path):
    directory, call_index = create_result(0.5).save(tmp_path / "out"), 0
    shutil.copytree(next(directory.glob("tables-*")), directory / "tables-deadbeef")
    (directory / "tables-2026").mkdir()
    while run_until_killed(lambda: create_result(0.6).save(directory), call_index):
        assert load_estimate(directory) in (0.5, 0.6)
        manifest = json.loads((create_result(0.5).save(directory) / "daskeval.json").read_text())
        expected = ["daskeval.json", "tables-2026", "tables-deadbeef"]
        assert list_names(directory) == sorted([*expected, manifest["files"][0].split("/")[0]])
        call_index += 1
    assert call_index > 8
    assert len(list_names(directory / "tables-deadbeef")) == 2


def test_concurrent_saves_do_not_interfere(tmp_path, monkeypatch):
    started, released, original_fsync = threading.Event(), threading.Event(), os.fsync

    def blocking_fsync(descriptor):
        if threading.current_thread() is not threading.main_thread():
            started.set()
            assert released.wait(120)
        original_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", blocking_fsync)
    with ThreadPoolExecutor() as pool:
        blocked_save = pool.submit(create_result(0.6).save, tmp_path)
        assert started.wait(120)
        create_result(0.5).save(tmp_path)
        released.set()
        blocked_save.result()
    assert load_estimate(tmp_path) == 0.6
    assert len(list_names(tmp_path)) == 2


@pytest.mark.parametrize("has_earlier_export", [False, True])
def test_csv_export_refuses_a_file_that_it_did_not_write(has_earlier_export, tmp_path):
    if has_earlier_export:
        create_result(0.5).to_csv(tmp_path)
    (tmp_path / "replicates.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=r"replicates\.csv is not an unmodified file"):
        create_result(0.6).to_csv(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_csv_export_killed_at_any_point_leaves_whole_replaceable_files(tmp_path):
    summary_path, call_index = create_result(0.5).to_csv(tmp_path)[0], 0
    expected_names = list_names(tmp_path)
    while run_until_killed(lambda: create_result(0.6).to_csv(tmp_path), call_index):
        assert pd.read_csv(summary_path)["estimate"].item() in (0.5, 0.6)
        create_result(0.5).to_csv(tmp_path)
        assert list_names(tmp_path) == expected_names
        call_index += 1
    assert call_index > 4
    assert pd.read_csv(summary_path)["estimate"].item() == 0.6
