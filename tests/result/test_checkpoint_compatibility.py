"""A checkpoint in format 1, written by the first release, still loads. Never regenerate it.

It holds `cross_validate` of GaussianNB on two species of iris, with `StratifiedKFold(3)` and
`metrics="accuracy"`.
"""

import json
import shutil
from pathlib import Path

import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.engine.checkpoint.store import Checkpoint

X, y = (part[50:] for part in load_iris(return_X_y=True))
EXPECTED_SCORES = cross_val_score(GaussianNB(), X, y, cv=StratifiedKFold(3)).tolist()


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(Path(__file__).parent / "saved" / "checkpoint-1", tmp_path / "copy")


def test_every_entry_decodes(directory):
    keys = [key for p in directory.iterdir() for key in json.loads(p.read_bytes().split(b"\n")[1])]
    entries = Checkpoint(directory).load(keys)
    assert entries.keys() == set(keys)
    scores = [value["values"].item() for value, _ in entries.values() if "training" in value]
    assert {round(score, 12) for score in EXPECTED_SCORES} <= {round(score, 12) for score in scores}


def test_run_returns_expected_scores_and_preserves_files(directory):
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    result = de.cross_validate(
        GaussianNB(), X, y, cv=StratifiedKFold(3), metrics="accuracy", checkpoint=directory
    )
    assert result.replicates["value"].tolist() == pytest.approx(EXPECTED_SCORES)
    assert {path: path.read_bytes() for path in contents} == contents
