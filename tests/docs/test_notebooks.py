"""The notebooks run, and are stored so that a repository page can show them."""

from pathlib import Path

import nbformat
import pytest
from notebook_kernel import execute_notebook

NOTEBOOKS = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))


def get_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_images(notebook):
    return sum("image/png" in output.get("data", {}) for output in get_outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_runs_and_draws_its_plots(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    stored, executed = (nbformat.read(path, as_version=4) for _ in range(2))
    execute_notebook(executed, tmp_path, 600)
    assert count_images(executed) == count_images(stored) > 0


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_stored_notebook_needs_no_scripts_and_shows_no_warnings(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert not [output for output in get_outputs(notebook) if output.get("name") == "stderr"]
    assert "<script" not in path.read_text("utf-8")
    assert path.stat().st_size < 500_000
