"""Evaluate a model on a SLURM cluster that scales adaptively with the work.

    pip install dask-jobqueue
    python cluster/slurm.py --interface ib0 --queue compute --tls ~/certificates

Run it on a login node, from an environment that the compute nodes can read too. Other users reach
the same network, so TLS is required, and the dashboards stay on loopback.
"""

import argparse
import shlex
from pathlib import Path

import dask.config
from dask_jobqueue import SLURMCluster
from distributed import Security
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

import daskeval as de

CONFIG_PATH = Path(__file__).resolve().with_name("dask.yaml")


def create_slurm_cluster(interface: str, queue: str | None, certificates: Path) -> SLURMCluster:
    ca, cert, key = (str(certificates.resolve() / f) for f in ("ca.pem", "cert.pem", "key.pem"))
    roles = ("client", "scheduler", "worker")
    return SLURMCluster(
        queue=queue,
        cores=8,
        processes=8,  # One thread each: several libraries' fits hold the GIL.
        memory="32GiB",
        walltime="01:00:00",
        interface=interface,
        protocol="tls://",
        security=Security(
            require_encryption=True,
            tls_ca_file=ca,
            **{f"tls_{role}_cert": cert for role in roles},
            **{f"tls_{role}_key": key for role in roles},
        ),
        scheduler_options={"dashboard_address": "127.0.0.1:8787"},
        job_script_prologue=[f"export DASK_CONFIG={shlex.quote(str(CONFIG_PATH))}"],
        worker_extra_args=[
            *("--dashboard-address", "127.0.0.1:0"),
            # Workers transfer their results and retire before SLURM ends the job.
            *("--lifetime", "55m", "--lifetime-stagger", "4m"),
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--interface", required=True, help="the cluster's private network")
    parser.add_argument("--tls", required=True, type=Path, help="output of certificates.sh")
    parser.add_argument("--queue")
    parser.add_argument("--show", action="store_true", help="print the job script and stop")
    options = parser.parse_args()
    dask.config.update(dask.config.config, dask.config.collect([str(CONFIG_PATH)]))
    with create_slurm_cluster(options.interface, options.queue, options.tls) as cluster:
        if options.show:
            print(cluster.job_script())
            return
        cluster.adapt(maximum_jobs=10)
        X, y = load_breast_cancer(return_X_y=True, as_frame=True)
        model = RandomForestClassifier()
        de.evaluate(model, X, y, client=cluster, checkpoint="checkpoint").to_html("report.html")


if __name__ == "__main__":
    main()
