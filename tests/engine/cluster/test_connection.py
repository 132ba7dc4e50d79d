import importlib
import socket
from concurrent.futures import CancelledError

import dask
import pytest
from distributed import Client, LocalCluster
from engine.controlled_run import assert_results_equal
from engine.support import TIMEOUT_SECONDS, reserve_closed_port, start_extra_worker, wait_until
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import daskeval as de
from daskeval.engine.cluster.connection import resolve_client
from daskeval.engine.cluster.version_check import check_package_versions
from daskeval.engine.monitoring.dashboard.publisher import DashboardPublisher
from daskeval.errors import RunError


@pytest.fixture
def empty_cluster():
    with LocalCluster(
        n_workers=0,
        processes=False,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


def test_only_a_client_opened_here_is_closed(remote):
    with resolve_client(remote.address) as new_client, resolve_client(None) as active_client:
        assert new_client.submit(sum, [1, 2]).result() == 3
        assert active_client is not new_client
    assert new_client.status == "closed"
    with Client(remote.address) as user_client:
        for argument in (user_client, None):
            with resolve_client(argument) as client:
                assert client is user_client
        assert user_client.submit(sum, [1, 2]).result() == 3
    with pytest.raises(RunError, match="client is closed"), resolve_client(user_client):
        pass


def test_an_unreachable_or_silent_scheduler_is_named():
    with (
        reserve_closed_port() as closed_port,
        socket.create_server(("127.0.0.1", 0)) as silent_server,
    ):
        for port in (closed_port, silent_server.getsockname()[1]):
            with (
                dask.config.set({"daskeval.connect-timeout": "300ms"}),
                pytest.raises(RunError, match=f"127.0.0.1:{port} cannot be reached"),
                resolve_client(f"tcp://127.0.0.1:{port}"),
            ):
                pass


@pytest.mark.parametrize("target", [8786, "", "http://127.0.0.1:8787/status", "tcp://127.0.0.1:x"])
def test_an_invalid_address_is_rejected(target):
    with pytest.raises((TypeError, ValueError), match="client must be"), resolve_client(target):
        pass


def test_no_workers_is_an_error_unless_the_cluster_adapts(empty_cluster):
    messages = []
    with dask.config.set({"daskeval.worker-wait": "0s"}):
        for target in (empty_cluster, empty_cluster.scheduler_address):
            with (
                pytest.raises(RunError, match="has no workers"),
                resolve_client(target, messages.append),
            ):
                pass
        empty_cluster.adapt(minimum=0, maximum=1, interval="200ms")
        with resolve_client(empty_cluster, messages.append) as client:
            assert client.submit(sum, [1, 2]).result() == 3
    assert "Waiting for the first worker" in messages[0]
    assert empty_cluster.status.name == "running"


def test_an_adaptive_cluster_receives_enough_tasks_to_scale_up(empty_cluster, controlled_run):
    expected, _ = controlled_run.compute_expected(None, n_permutations=199)
    empty_cluster.adapt(minimum=0, maximum=3, interval="200ms")
    controlled_run.block_after(0)
    with Client(empty_cluster, set_as_default=False) as client:
        job = de.submit(
            de.y_randomization, **controlled_run.build_arguments(client=client, n_permutations=199)
        )
        wait_until(lambda: job.done() or len(client.nthreads()) == 3)
        controlled_run.unblock()
        assert_results_equal(job.result(TIMEOUT_SECONDS), expected)


def test_a_job_that_waits_for_workers_can_be_cancelled(empty_cluster, controlled_run):
    empty_cluster.adapt(minimum=0, maximum=0)
    job = de.submit(de.y_randomization, **controlled_run.build_arguments(client=empty_cluster))
    wait_until(lambda: empty_cluster.scheduler.tasks)
    job.cancel()
    with pytest.raises(CancelledError, match="before the cluster had a worker"):
        job.result()
    wait_until(lambda: not empty_cluster.scheduler.tasks)


def test_a_package_that_the_workers_lack_stops_the_run_before_any_fit(
    remote_client, controlled_run, tmp_path, monkeypatch
):
    install_package(tmp_path, "only_here", "1.0")
    (tmp_path / "only_here.py").write_text("def identity(X):\n    return X\n")
    (tmp_path / "only_here-1.0.dist-info/RECORD").write_text("only_here.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    step = FunctionTransformer(importlib.import_module("only_here").identity)
    model = make_pipeline(step, controlled_run.build_arguments()["model"])
    with pytest.raises(RunError, match=r"only_here 1.0 is missing on worker tcp://127.0.0.1"):
        controlled_run.run_check(remote_client, model=model)
    assert controlled_run.fit_log == []


def install_package(directory, name, version):
    (directory / f"{name}-{version}.dist-info").mkdir(parents=True)
    (directory / f"{name}-{version}.dist-info/METADATA").write_text(
        f"Name: {name}\nVersion: {version}"
    )
    (directory / f"{name}.py").touch()


def test_the_package_check_names_package_version_and_machine(empty_cluster, tmp_path, monkeypatch):
    for name in ("absent_there", "older_there", "patched_there"):
        install_package(tmp_path / "here", name, "2.1.0")
    install_package(tmp_path / "there", "older_there", "2.0.0")
    install_package(tmp_path / "there", "patched_there", "2.1.5")
    monkeypatch.syspath_prepend(tmp_path / "here")
    with (
        start_extra_worker(empty_cluster.scheduler_address, tmp_path / "there"),
        Client(empty_cluster, set_as_default=False) as client,
    ):
        (worker,) = wait_until(client.nthreads)
        assert check_package_versions(client, {"sklearn"}, print) == []
        with pytest.raises(RunError) as caught:
            check_package_versions(client, {"absent_there", "older_there"}, print)
        assert f"absent_there 2.1.0 is missing on worker {worker}" in str(caught.value)
        assert f"older_there is 2.0.0 on worker {worker}, and 2.1.0 here" in str(caught.value)
        (note,) = check_package_versions(client, {"patched_there"}, print)
        assert f"patched_there is 2.1.5 on worker {worker}" in note
        monkeypatch.setattr(client, "run", None)  # A package that has passed is not queried again.
        assert check_package_versions(client, {"sklearn"}, print) == []
        assert check_package_versions(client, {"patched_there"}, print) == [note]


def test_a_scheduler_without_a_dashboard_has_no_page(empty_cluster):
    with Client(empty_cluster, set_as_default=False) as client:
        publisher = DashboardPublisher(client, "job", "title")
        publisher.close("done")
    assert publisher.url is None
