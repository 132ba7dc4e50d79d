"""The manual's examples run, its links lead somewhere, and its API page is current."""

import doctest
import inspect
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest
from matplotlib import pyplot

import daskeval as de

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "daskeval").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run(page, monkeypatch):
    script = ModuleType("__main__")  # so that what a page defines is pickled as a script's is
    monkeypatch.setitem(sys.modules, "__main__", script)
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], page, "exec"), vars(script))


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_doctests_pass(name):
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_is_current():
    stored_page = (ROOT / "docs" / "api.md").read_text("utf-8")
    generated_page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["build_page"]()
    assert stored_page == generated_page, "Run: python docs/make_api.py"
    assert sorted(re.findall(r"^## (\w+)", stored_page, re.MULTILINE)) == sorted(de.__all__)


def test_public_signatures_can_be_inspected():
    public = [getattr(de, name) for name in de.__all__]
    members = [
        member for item in public if isinstance(item, type) for member in vars(item).values()
    ]
    functions = filter(inspect.isfunction, public + members)
    signatures = {function.__qualname__: inspect.signature(function) for function in functions}
    assert {"local_cluster", "Result.plot"} <= set(signatures)
