import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import distributed
import pytest
import yaml
from distributed.cli import dask_worker
from engine.controlled_run import assert_results_equal
from engine.support import (
    DEPLOYMENT_DIRECTORY,
    ScriptCluster,
    filter_running,
    get_listening_hosts,
    reserve_closed_port,
)

from daskeval.engine.cluster.connection import resolve_client
from daskeval.errors import RunError


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def create_certificates(directory):
    if not shutil.which("openssl"):
        pytest.skip("OpenSSL is not installed")
    run_command("sh", DEPLOYMENT_DIRECTORY / "certificates.sh", directory)
    return directory


def configure_tls(authority, member):
    settings = {
        "ca-file": authority / "ca.pem",
        "client.cert": member / "cert.pem",
        "client.key": member / "key.pem",
    }
    return dask.config.set({f"distributed.comm.tls.{k}": str(v) for k, v in settings.items()})


def test_the_script_starts_private_workers_with_the_shared_settings(remote, remote_client):
    assert get_listening_hosts(remote.get_processes()) == {"127.0.0.1"}
    assert list(remote_client.nthreads().values()) == [1, 1]
    setting = remote_client.run_on_scheduler(dask.config.get, "distributed.scheduler.worker-ttl")
    assert setting == "1 hour"
    second_start = remote.run_command("start")
    assert second_start.returncode == 1
    assert "already running" in second_start.stderr


def test_the_script_reports_a_port_in_use_and_leaves_no_process(tmp_path):
    with reserve_closed_port() as port, pytest.raises(AssertionError, match="scheduler stopped"):
        ScriptCluster(tmp_path, "--workers", "0", "--port", str(port))
    assert list(tmp_path.glob("*.pid")) == []


def test_tls_admits_members_only_and_stop_ends_everything(controlled_run, tmp_path):
    trusted, untrusted = (
        create_certificates(tmp_path / "ours"),
        create_certificates(tmp_path / "foreign"),
    )
    with ScriptCluster(tmp_path / "state", "--workers", "1", "--tls", trusted) as cluster:
        processes = cluster.get_processes()
        with configure_tls(trusted, trusted), resolve_client(cluster.address) as client:
            assert all(worker.startswith("tls://127.0.0.1") for worker in client.nthreads())
            assert_results_equal(
                controlled_run.run_check(cluster.address), controlled_run.run_check(None)
            )
        tcp_address = cluster.address.replace("tls:", "tcp:")
        for address, member in [(cluster.address, untrusted), (tcp_address, trusted)]:
            with (
                configure_tls(trusted, member),
                dask.config.set({"daskeval.connect-timeout": "500ms"}),
                pytest.raises(RunError, match="cannot be reached"),
                resolve_client(address),
            ):
                pass
    assert filter_running(processes) == []


def test_the_shared_settings_match_dasks_schema():
    jsonschema = pytest.importorskip("jsonschema")
    schema = Path(distributed.__file__).with_name("distributed-schema.yaml").read_text()
    settings = yaml.safe_load((DEPLOYMENT_DIRECTORY / "dask.yaml").read_text())
    jsonschema.validate(settings, make_strict(yaml.safe_load(schema)))


def make_strict(schema):
    """Return the schema with additional properties forbidden."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: make_strict(value) for key, value in schema.items()}
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def test_compose_accepts_the_file_and_publishes_on_loopback_only():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    try:
        run_command(*command, "version")
    except OSError, subprocess.CalledProcessError:
        pytest.skip("Docker Compose is not installed")
    config = run_command(
        *command, "-f", DEPLOYMENT_DIRECTORY / "compose.yaml", "config", "--format", "json"
    )
    services = json.loads(config)["services"]
    assert {port["host_ip"] for port in services["scheduler"]["ports"]} == {"127.0.0.1"}
    assert "ports" not in services["worker"]
    build = services["worker"]["build"]
    root = Path(build["context"])
    lines = [line.split() for line in (root / build["dockerfile"]).read_text().splitlines()]
    copied = [source for words in lines if words[:1] == ["COPY"] for source in words[1:-1]]
    assert [source for source in copied if not (root / source).exists()] == []


def test_the_manifest_matches_the_operators_schema():
    jsonschema = pytest.importorskip("jsonschema")
    package = next(importlib.metadata.distributions(name="dask-kubernetes"), None)
    if package is None:
        pytest.skip("dask-kubernetes is not installed")
    files = package.files
    (definition,) = [
        yaml.safe_load(f.read_text()) for f in files if f.match("crds/daskcluster.yaml")
    ]
    (version,) = definition["spec"]["versions"]
    manifest, _ = yaml.safe_load_all((DEPLOYMENT_DIRECTORY / "kubernetes.yaml").read_text())
    assert manifest["apiVersion"] == f"{definition['spec']['group']}/{version['name']}"
    assert manifest["kind"] == definition["spec"]["names"]["kind"]
    schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.Draft4Validator(make_strict(schema)).validate(manifest["spec"])
    assert manifest["spec"]["scheduler"]["service"]["type"] == "ClusterIP"


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_the_slurm_job_script_is_one_that_dask_accepts(tmp_path):
    pytest.importorskip("dask_jobqueue")
    options = ["--interface", "lo", "--queue", "compute", "--tls", create_certificates(tmp_path)]
    job = run_command(sys.executable, DEPLOYMENT_DIRECTORY / "slurm.py", *options, "--show")
    assert "#SBATCH -p compute" in job
    (command,) = [line.split() for line in job.splitlines() if "dask_worker" in line]
    arguments = command[command.index("distributed.cli.dask_worker") + 1 :]
    parsed = dask_worker.main.make_context("worker", arguments).params
    assert parsed["scheduler"].startswith("tls://127.0.0.1")
    assert parsed["tls_ca_file"] == str(tmp_path / "ca.pem")
    assert parsed["nthreads"] == 1
