"""Models from different directories do not share same-named modules."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest

from daskeval.cli.models import loading

# SIGN=1 predicts the label of ROWS, and SIGN=-1 its opposite.
ROWS = pd.DataFrame({"x": [-1.0, 1.0] * 30, "y": [0, 1] * 30})
MODEL = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
{module_level}

class M(ClassifierMixin, BaseEstimator):
    def __init__(self):
        self.classes_ = np.array([0, 1])

    def fit(self, X, y):
        return self

    def predict(self, X):
        {function_level}
        return (helpers.SIGN * np.asarray(X)[:, 0] > 0).astype(int)
"""
ADD_LIB = "import os, sys; sys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib'))"
# The path of the helper module, and the statements that import it.
IMPORT_STYLES = {
    "module level": ("helpers.py", "import helpers", ""),
    "in a function": ("helpers.py", "", "import helpers"),
    "namespace package": ("src/helpers.py", "", "from src import helpers"),
    "dotted": ("src/helpers.py", "", "import src.helpers; helpers = src.helpers"),
    "computed name": ("helpers.py", "helpers = __import__('HELPERS'.lower())", ""),
    "import_module": (
        "helpers.py",
        "import importlib",
        "helpers = importlib.import_module('helpers')",
    ),
    "sys.path edit": ("lib/helpers.py", f"{ADD_LIB}; import helpers", ""),
    "sys.path edit, in a function": ("lib/helpers.py", ADD_LIB, "import helpers"),
    "standard name": ("statistics.py", "import statistics as helpers", ""),
}


@pytest.fixture(autouse=True)
def isolate_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr("daskeval.cli.models.imports._scopes", {})
    yield
    for name, module in list(sys.modules.items()):
        members = getattr(module, "__dict__", {})
        if str(tmp_path) in f"{members.get('__file__')}{members.get('__spec__')}":
            del sys.modules[name]


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def write_versions(root, style):
    helper_path, module_level, function_level = IMPORT_STYLES[style]
    for directory, sign in [("old", 1), ("new", -1)]:
        source = MODEL.format(module_level=module_level, function_level=function_level)
        write_file(root / directory / "model.py", source)
        write_file(root / directory / helper_path, f"SIGN = {sign}")


def compute_accuracies(*sources):
    models = [loading.load_model(source) for source in sources]
    return [np.mean(model.predict(ROWS[["x"]]) == ROWS["y"]) for model in models]


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_each_model_imports_its_own_helpers(tmp_path, style):
    write_versions(tmp_path, style)
    assert compute_accuracies("old/model.py:M", "new/model.py:M", "old/model.py:M") == [1, 0, 1]


def test_a_module_of_the_working_directory_is_not_another_directorys(tmp_path, monkeypatch):
    write_versions(tmp_path, "in a function")
    monkeypatch.chdir("new")
    assert compute_accuracies("../old/model.py:M", "model:M") == [1, 0]


def test_a_missing_file_or_helper_is_not_taken_from_another_directory(tmp_path):
    write_versions(tmp_path, "module level")
    (tmp_path / "new/helpers.py").unlink()
    loading.load_model("old/model.py:M")
    with pytest.raises(ValueError, match=r"no file typo/model\.py"):
        loading.load_model("typo/model.py:M")
    with pytest.raises(ValueError, match=r"No module named .*helpers"):
        loading.load_model("new/model.py:M")


@pytest.mark.parametrize("name", ["random", "json", "sklearn", "time", "model.v2", "my-model"])
def test_a_file_may_have_any_name(tmp_path, name):
    modules_before = dict(sys.modules)
    source = """
        import json, random, time
        from sklearn.svm import SVC
        model = SVC(C=json.loads("7"), random_state=random.randrange(1), tol=time.time())
    """
    write_file(tmp_path / f"{name}.py", source)
    assert loading.load_model(f"{name}.py:model").C == 7
    assert sys.modules.get(name) is modules_before.get(name) or name == "my-model"


def test_pickles_refer_to_the_modules_beside_them(tmp_path):
    write_versions(tmp_path, "in a function")
    for directory in ("old", "new"):
        # Protocol 0 for `model.M()`.
        (tmp_path / directory / "m.pkl").write_bytes(b"cmodel\nM\n(tR.")
    assert compute_accuracies("old/m.pkl", "new/m.pkl") == [1, 0]


def test_two_versions_on_worker_processes_with_a_checkpoint(tmp_path):
    write_versions(tmp_path, "in a function")
    ROWS.to_parquet("rows.parquet")
    command = [
        *(sys.executable, "-m", "daskeval", "run", "rows.parquet", "--target", "y", "--json"),
        *("--model", "prod=old/model.py:M", "--model", "new=new/model.py:M"),
        *("--checks", "cross_validate", "--metrics", "accuracy", "--workers", "1"),
        *("--checkpoint", "checkpoint", "--require", "new-prod:accuracy>=0"),
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1, process.stderr
    summary = json.loads(process.stdout)["cross_validate"]["summary"]
    assert {row["model"]: row["estimate"] for row in summary if row["model"] != "baseline"} == {
        "prod": 1,
        "new": 0,
    }
