import importlib
import shutil
import sys
import textwrap

import pytest
from distributed import Client, LocalCluster
from engine.controlled_run import ControlledRun
from engine.support import ScriptCluster


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with ScriptCluster(tmp_path_factory.mktemp("remote"), "--workers", "2") as cluster:
        yield cluster


@pytest.fixture
def remote_client(remote):
    with Client(remote.address, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def threaded_client():
    """A cluster of one single-threaded worker inside this process, which starts quickly."""
    with (
        LocalCluster(
            n_workers=1,
            processes=False,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def load_modules(tmp_path_factory, monkeypatch):
    """Write local modules to a new directory, and import the last of them."""
    names = set()

    def write_and_import(sources):
        directory = tmp_path_factory.mktemp("modules")
        for name, source in sources.items():
            (directory / f"{name}.py").write_text(textwrap.dedent(source))
            sys.modules.pop(name, None)
            names.add(name)
        monkeypatch.syspath_prepend(directory)
        return importlib.import_module(name)

    yield write_and_import
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def controlled_run(tmp_path):
    controlled_run = ControlledRun(tmp_path / "controlled_run")
    yield controlled_run
    controlled_run.unblock()
