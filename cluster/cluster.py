"""Start or stop a scheduler and workers on this machine, with Dask's own commands.

    python cluster/cluster.py start --workers 4
    python cluster/cluster.py stop

Everything listens on loopback only. `start` prints the scheduler's address, and nothing else, on
standard output.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from dask.system import CPU_COUNT
from distributed import Client, Security
from distributed.system import MEMORY_LIMIT

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_argument = parser.add_argument
    add_argument("action", choices=["start", "stop"])
    add_argument("--workers", type=int, default=CPU_COUNT, help="processes (default: one per core)")
    add_argument("--threads", type=int, default=1, help="threads of each worker (default: 1)")
    add_argument("--memory-limit", help="per worker, such as 4GiB (default: divided equally)")
    add_argument("--port", type=int, default=8786, help="scheduler port; 0 selects a free port")
    add_argument("--dashboard-port", type=int, default=8787, help="0 selects a free port")
    add_argument("--tls", type=Path, metavar="DIR", help="a directory created by certificates.sh")
    default_state = SCRIPT_DIRECTORY / ".run"
    add_argument("--state", type=Path, default=default_state, metavar="DIR", help="logs and PIDs")
    options = parser.parse_args()
    if options.workers < 0 or options.threads < 1:
        parser.error("--workers must be at least 0, and --threads at least 1")
    state_directory = options.state.resolve()
    if options.action == "stop":
        stop_cluster(state_directory)
    elif find_running_processes(state_directory):
        sys.exit(f"A cluster is already running from {state_directory}. Stop it, or set --state.")
    else:
        try:
            start_cluster(state_directory, options)
        except BaseException:
            stop_cluster(state_directory)
            raise


def start_cluster(state_directory: Path, options: argparse.Namespace) -> None:
    state_directory.mkdir(parents=True, exist_ok=True)
    scheduler_file = state_directory / "scheduler.json"
    scheduler_file.unlink(missing_ok=True)
    shared_options = ["--host", LOOPBACK, "--scheduler-file", str(scheduler_file)]
    security = None
    if options.tls:
        ca, cert, key = (str(options.tls.resolve() / f) for f in ("ca.pem", "cert.pem", "key.pem"))
        shared_options += ["--protocol", "tls", "--tls-ca-file", ca]
        shared_options += ["--tls-cert", cert, "--tls-key", key]
        security = Security(tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
    scheduler_command = ["scheduler", *shared_options, "--port", str(options.port)]
    scheduler_command += ["--dashboard-address", f"{LOOPBACK}:{options.dashboard_port}"]
    memory_limit = options.memory_limit or str(MEMORY_LIMIT // max(1, options.workers))
    worker_command = ["worker", *shared_options, "--nthreads", str(options.threads)]
    worker_command += ["--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
    worker_command += ["--memory-limit", memory_limit, "--local-directory", str(state_directory)]
    commands = {
        "scheduler": scheduler_command,
        **{f"worker-{index}": worker_command for index in range(options.workers)},
    }
    processes = {
        name: start_process(state_directory, name, command) for name, command in commands.items()
    }
    deadline = time.monotonic() + START_TIMEOUT_SECONDS

    def check_processes_and_sleep() -> None:
        for name, process in processes.items():
            if process.poll() is not None:
                cause = (state_directory / f"{name}.log").read_text().strip().rpartition("\n")[2]
                sys.exit(f"The {name} stopped: {cause}\nIts log is in {state_directory}.")
        if time.monotonic() > deadline:
            sys.exit(
                f"The cluster did not start in {START_TIMEOUT_SECONDS} s. "
                f"Its logs are in {state_directory}."
            )
        time.sleep(0.1)

    while not scheduler_file.exists():
        check_processes_and_sleep()
    with Client(scheduler_file=str(scheduler_file), security=security) as client:
        while len(client.nthreads()) < options.workers:
            check_processes_and_sleep()
        print(f"Dashboard: {client.dashboard_link}", file=sys.stderr)
        print(client.scheduler.address)


def start_process(state_directory: Path, name: str, arguments: list[str]) -> psutil.Popen:
    command = [sys.executable, "-P", "-m", "dask", *arguments]
    with (state_directory / f"{name}.log").open("w") as log:
        process = psutil.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=state_directory,
            env={"DASK_CONFIG": str(SCRIPT_DIRECTORY / "dask.yaml"), **os.environ},
            start_new_session=True,
        )
    (state_directory / f"{name}.pid").write_text(json.dumps([process.pid, command]))
    return process


def find_running_processes(state_directory: Path) -> list[psutil.Process]:
    processes = []
    for pid_file in state_directory.glob("*.pid"):
        pid, command = json.loads(pid_file.read_text())
        with contextlib.suppress(psutil.Error):
            # The PID of a process that has exited may have been reused.
            if (process := psutil.Process(pid)).cmdline()[1:] == command[1:]:
                processes.append(process)
    return processes


def stop_cluster(state_directory: Path) -> None:
    parents = find_running_processes(state_directory)
    all_processes = list(parents)
    for process in parents:
        with contextlib.suppress(psutil.Error):
            all_processes += process.children(recursive=True)
            process.terminate()
    for process in psutil.wait_procs(all_processes, STOP_TIMEOUT_SECONDS)[1]:
        with contextlib.suppress(psutil.Error):
            process.kill()
    for pid_file in state_directory.glob("*.pid"):
        pid_file.unlink()


if __name__ == "__main__":
    main()
