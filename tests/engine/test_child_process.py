"""A child process is killed with its descendants, and exits when its input is closed."""

import os

import psutil
import pytest
from engine.support import filter_running, wait_until

from daskeval.engine.child_process import ChildProcess

CHILD_SOURCE = """
import os, subprocess, sys, time
from daskeval.engine.child_process import listen_to_parent, open_parent_pipes
requests, _ = open_parent_pipes()
def run_code(code):
    subprocess.Popen([sys.executable, "-c", code])
listen_to_parent(requests, run_code, lambda: os._exit(0))
time.sleep(60)
"""


@pytest.fixture
def child(tmp_path, monkeypatch):
    (tmp_path / "child_main.py").write_text(CHILD_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    child = ChildProcess("child_main", os.environ)
    yield child
    child.kill()


def test_kill_includes_the_descendants(child):
    child.send_message("import time; time.sleep(60)")
    descendants = wait_until(psutil.Process(child.pid).children)
    child.kill()
    assert not child.is_running
    wait_until(lambda: not filter_running(descendants), 30)


def test_stop_resumes_a_suspended_child_and_lets_it_exit(child):
    process = psutil.Process(child.pid)
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    child.stop()
    assert child._process.returncode == 0
    assert not child.is_owned
