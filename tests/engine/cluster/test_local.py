import json
import os
import tempfile

import psutil
import pytest
from dask.system import cpu_count
from engine.support import (
    TIMEOUT_SECONDS,
    filter_running,
    get_listening_hosts,
    get_process_tree,
    run_notebook,
    start_script,
    wait_until,
)

from daskeval.engine.cluster.local import is_embedded, local_cluster


def test_the_cluster_binds_loopback_restarts_workers_and_leaves_no_process():
    environment = dict(os.environ)
    with local_cluster(2, "1GiB") as client:
        assert is_embedded(client)
        assert dict(os.environ) == environment
        assert get_listening_hosts(get_process_tree(client.host_process.pid)) == {"127.0.0.1"}
        limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
        assert list(limits.values()) == [2**30, 2**30]

        original_pids = client.run(os.getpid)
        for pid in original_pids.values():
            psutil.Process(pid).kill()
        wait_until(lambda: len(set(client.nthreads()) - set(original_pids)) == 2)
        assert client.submit(os.getpid).result() not in original_pids.values()
        processes = get_process_tree(client.host_process.pid)
    assert filter_running(processes) == []


UNGUARDED_SCRIPT = """
    import json, os, pathlib, time
    import numpy as np, psutil
    from sklearn.naive_bayes import GaussianNB
    import daskeval as de

    CLIENT_PID, LOG = os.getpid(), pathlib.Path("fits").absolute()
    class LoggingClassifier(GaussianNB):
        def fit(self, X, y):
            with LOG.open("a") as log:
                print(os.getpid(), file=log)
            time.sleep(CLIENT_FIT_SECONDS if os.getpid() == CLIENT_PID else 0)
            return super().fit(X, y)

    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 2)) + y[:, None]
    def run_check(permutation_count):
        LOG.write_text("")
        model = LoggingClassifier()
        result = de.y_randomization(model, X, y, test=(X, y), n_permutations=permutation_count)
        return {
            "worker_pids": sorted(set(map(int, LOG.read_text().split())) - {CLIENT_PID}),
            "children": sorted(child.pid for child in psutil.Process().children(recursive=True)),
            "values": result.replicates["value"][:3].tolist(),
        }

    environment = dict(os.environ)
    CLIENT_FIT_SECONDS = 0
    small = run_check(3)
    CLIENT_FIT_SECONDS = 1
    print(json.dumps([small, run_check(120), run_check(120), dict(os.environ) == environment]))
"""
needs_two_cores = pytest.mark.skipif(cpu_count() < 2, reason="one core needs no cluster")


def assert_default_executor(output):
    """Return the PIDs of the processes that the script started."""
    small, large, repeated, same_environment = json.loads(output)
    assert small["worker_pids"] == []
    assert set() < set(large["worker_pids"]) <= set(large["children"])
    assert (
        set() < set(repeated["worker_pids"]) <= set(large["children"]) == set(repeated["children"])
    )
    assert small["values"] == large["values"] == repeated["values"]
    assert same_environment
    return large["children"]


def find_running_processes(pids):
    return filter_running(process for process in psutil.process_iter() if process.pid in pids)


@needs_two_cores
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_script_without_a_guard_gets_workers_and_leaves_nothing(tmp_path, ending):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with start_script(tmp_path, UNGUARDED_SCRIPT + "    input()", TMPDIR=str(scratch)) as process:
        child_pids = assert_default_executor(process.stdout.readline() or process.stderr.read())
        if ending == "kill":
            process.kill()
        assert process.communicate("\n", TIMEOUT_SECONDS) == ("", "")
    wait_until(lambda: not find_running_processes(child_pids))
    assert list(scratch.iterdir()) == []


@needs_two_cores
def test_a_notebook_gets_workers_and_leaves_nothing(tmp_path):
    pytest.importorskip("nbclient")
    child_pids = assert_default_executor(run_notebook(tmp_path, UNGUARDED_SCRIPT))
    wait_until(lambda: not find_running_processes(child_pids))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"n_workers": 0}, ValueError),
        ({"n_workers": 1.5}, TypeError),
        ({"memory_limit": "plenty"}, ValueError),
        ({"memory_limit": -1}, ValueError),
    ],
)
def test_invalid_arguments_are_named(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        local_cluster(**arguments)


def test_a_long_temporary_directory_does_not_stop_the_cluster(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.mkdir(directory := f"{parent}/".ljust(78, "x"))
        monkeypatch.setenv("TMPDIR", directory)
        with local_cluster(1) as client:
            assert client.submit(tempfile.gettempdir).result() == directory
