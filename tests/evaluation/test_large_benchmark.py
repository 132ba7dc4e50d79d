"""A small version of benchmarks/large.py: its calls, without timing."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import daskeval as de

BENCHMARK = Path(__file__).resolve().parents[2] / "benchmarks" / "large.py"


def test_every_check_completes_on_parquet_files_with_no_worker_restarted(tmp_path):
    benchmark = runpy.run_path(str(BENCHMARK))
    for index in range(4):
        benchmark["write_file"](tmp_path, 10_000, index)
    with de.local_cluster(2, benchmark["WORKER_MEMORY"]) as client:
        initial_workers = benchmark["get_worker_pids"](client)
        results = {name: call() for name, call in benchmark["create_calls"](tmp_path).items()}
        assert benchmark["get_worker_pids"](client) == initial_workers
    expected = results.pop(benchmark["PEER"])
    np.testing.assert_allclose(results["score"].summary["estimate"], expected, atol=1e-9)
    assert not any(result.info["failed"] for result in results.values())
    estimates = results["cross_validate"].summary.set_index("metric")["estimate"]
    assert estimates["roc_auc"] == pytest.approx(expected[-1], abs=0.02)
