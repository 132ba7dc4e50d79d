"""Processes for the cluster tests. All of them listen on loopback only."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

DEPLOYMENT_DIRECTORY = Path(__file__).resolve().parents[2] / "cluster"
TIMEOUT_SECONDS = 120


def wait_until(condition, timeout=TIMEOUT_SECONDS):
    """Return the condition's first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition was not met before the timeout"
        time.sleep(0.05)
    return value


def filter_running(processes):
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def get_process_tree(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def get_listening_hosts(processes):
    connections = [c for process in filter_running(processes) for c in process.net_connections()]
    return {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN}


@contextlib.contextmanager
def reserve_closed_port():
    """Bind a port without listening, so that connections to it are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@contextlib.contextmanager
def start_script(directory, source, *arguments, **environment):
    """Run a user's script in `directory`, with its output as text."""
    (directory / "script.py").write_text(textwrap.dedent(source))
    with subprocess.Popen(
        [sys.executable, "-B", "-u", "script.py", *map(str, arguments)],
        cwd=directory,
        env={**os.environ, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run_script(directory, source, *arguments, **environment):
    with start_script(directory, source, *arguments, **environment) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, stderr
    return stdout.strip()


def run_notebook(directory, *cells):
    """Execute the cells in a kernel, and return what the last one printed."""
    import nbformat
    from notebook_kernel import execute_notebook

    cells = [nbformat.v4.new_code_cell(textwrap.dedent(cell)) for cell in cells]
    notebook = nbformat.v4.new_notebook(cells=cells)
    execute_notebook(notebook, directory, TIMEOUT_SECONDS)
    outputs = notebook.cells[-1].outputs
    return "".join(output.text for output in outputs if output.get("name") == "stdout").strip()


class ScriptCluster:
    """A cluster of cluster/cluster.py, whose workers cannot import the tests' modules."""

    def __init__(self, state_directory, *options):
        self.state_directory = state_directory
        process = self.run_command("start", "--port", "0", "--dashboard-port", "0", *options)
        assert process.returncode == 0, process.stderr
        self.address = process.stdout.strip()
        self.page_url = process.stderr.split()[-1].replace("/status", "/daskeval")

    def run_command(self, *arguments):
        return subprocess.run(
            [
                sys.executable,
                DEPLOYMENT_DIRECTORY / "cluster.py",
                *arguments,
                "--state",
                self.state_directory,
            ],
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            capture_output=True,
            text=True,
        )

    def get_processes(self, name="*"):
        records = [
            json.loads(path.read_text()) for path in self.state_directory.glob(f"{name}.pid")
        ]
        return [process for pid, _ in records for process in get_process_tree(pid)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.run_command("stop").returncode == 0


@contextlib.contextmanager
def start_extra_worker(address, directory, **environment):
    """Start a worker process that imports from `directory` first."""
    options = "--no-nanny --nthreads 1 --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    command = [sys.executable, "-m", "dask", "worker", address, "--no-dashboard", *options.split()]
    environment = {**os.environ, **environment}
    with subprocess.Popen(
        command, cwd=directory, env=environment, stderr=subprocess.DEVNULL
    ) as worker:
        try:
            yield worker
        finally:
            worker.kill()
