"""SIGTERM and SIGHUP end a command as Ctrl-C does: no worker and no temporary file is left."""

import os
import signal
import subprocess
import sys
import tempfile
import time

import pandas as pd
import psutil
import pytest

from daskeval.cli import main

MODEL_SOURCE = """
import pathlib, time
from sklearn.naive_bayes import GaussianNB

class Model(GaussianNB):
    def fit(self, X, y):
        pathlib.Path("started").touch()
        time.sleep(300)
"""


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": range(60), "y": [0, 1] * 30}).to_csv("data.csv", index=False)
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


def test_sigterm_during_a_fit_leaves_no_process_and_no_file(temporary_directory, tmp_path):
    (tmp_path / "slow.py").write_text(MODEL_SOURCE)
    line = "run data.csv --target y --model slow.py:Model --checks holdout --workers 1"
    command = [sys.executable, "-m", "daskeval", *line.split(), "--predictions-to", "preds"]
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: (tmp_path / "started").exists() or process.poll() is not None)
            descendants = process.children(recursive=True)
        finally:
            process.terminate()
        exit_code = process.wait(120)
    assert descendants
    assert psutil.wait_procs(descendants, timeout=30)[1] == []
    assert list(temporary_directory.iterdir()) == []
    assert list((tmp_path / "preds" / "holdout").iterdir()) == []
    assert exit_code == 128 + signal.SIGTERM


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_repeated_signal_removes_temporary_files(number, temporary_directory, monkeypatch):
    def send_signals(*args, **kwargs):
        assert list(temporary_directory.iterdir())
        assert signal.getsignal(number) != signal.SIG_DFL
        try:
            signal.raise_signal(number)
        finally:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    monkeypatch.setattr("daskeval.score_predictions", send_signals)
    previous_handler = signal.signal(number, signal.SIG_DFL)
    try:
        assert main(["score", "data.csv", "--target", "y", "--pred", "x", "--json"]) == 128 + number
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, previous_handler)
    assert list(temporary_directory.iterdir()) == []


def test_sighup_stays_ignored_under_nohup(temporary_directory, monkeypatch):
    def send_signal(args, console, workers):
        signal.raise_signal(signal.SIGHUP)
        return 0

    monkeypatch.setattr("daskeval.cli.commands.show.run_command", send_signal)
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert main(["show", "out"]) == 0
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
