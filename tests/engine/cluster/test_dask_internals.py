"""One test for each private Dask API, so that a Dask release that changes one names it."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import distributed.utils
import pandas as pd
import pytest
from distributed import Client

from daskeval.engine.cluster import dask_internals
from daskeval.engine.cluster.clients import ConnectTimeoutClient
from daskeval.engine.cluster.monitored_client import get_scheduler_timeout


def test_the_connect_timeout_covers_the_handshake():
    with socket.create_server(("127.0.0.1", 0)) as silent_server, pytest.raises(OSError):  # noqa: PT011
        ConnectTimeoutClient(f"tcp://127.0.0.1:{silent_server.getsockname()[1]}", timeout=0.1)


def test_later_requests_have_the_scheduler_timeout(threaded_client):
    address = threaded_client.scheduler.address
    with ConnectTimeoutClient(address, timeout=10, set_as_default=False) as client:
        assert client.scheduler.pool.timeout == get_scheduler_timeout()


def test_only_an_initialized_client_can_close(threaded_client):
    assert dask_internals.ConnectTimeoutMixin.can_close.fget(threaded_client)
    assert not dask_internals.ConnectTimeoutMixin().can_close


def test_the_current_client_is_set_without_the_configuration(threaded_client):
    scheduler = dask.config.get("scheduler", None)
    with dask_internals.set_current_client(threaded_client):
        assert Client.current(allow_global=False) is threaded_client
        assert dask.config.get("scheduler", None) == scheduler


def test_a_client_is_inherited_in_another_process(threaded_client, monkeypatch):
    assert not dask_internals.is_inherited(threaded_client)
    other_pid = os.getpid() + 1
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: other_pid)
        assert dask_internals.is_inherited(threaded_client)


def test_a_stopped_offload_executor_is_replaced(threaded_client, monkeypatch):
    with ThreadPoolExecutor(1) as stopped_executor:
        stopped_executor.submit(int)
    monkeypatch.setattr(distributed.utils, "_offload_executor", stopped_executor)
    dask_internals.restart_offload_executor()
    assert threaded_client.sync(distributed.utils.offload, abs, -1) == 1


def test_the_forkserver_preload_is_skipped(monkeypatch):
    preloads = []
    monkeypatch.setattr(distributed.utils, "_forkserver_preload_set", False)
    monkeypatch.setattr("multiprocessing.forkserver.set_forkserver_preload", preloads.append)
    dask_internals.skip_forkserver_preload()
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        distributed.utils.get_mp_context()
    assert preloads == []


def test_a_cluster_is_autoscaling_while_it_adapts(threaded_client):
    cluster = threaded_client.cluster
    assert not dask_internals.is_autoscaling(cluster)
    adaptive = cluster.adapt(minimum=1, maximum=1)
    assert dask_internals.is_autoscaling(cluster)
    adaptive.stop()
    assert not dask_internals.is_autoscaling(cluster)


def test_the_message_log_is_cleared(threaded_client):
    threaded_client.submit(abs, -1).result()
    message_log = threaded_client.scheduler_comm.recent_message_log
    first_message = message_log[0]
    dask_internals.clear_message_logs([threaded_client.scheduler_comm])
    assert first_message not in message_log


def test_only_collections_of_one_source_are_co_aligned():
    frame, other = (dd.from_pandas(pd.DataFrame({"a": [n, 2]}), npartitions=2) for n in (0, 1))
    assert dask_internals.are_co_aligned(frame, frame["a"] + 1)
    assert not dask_internals.are_co_aligned(frame, other["a"])
