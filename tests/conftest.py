import os
from pathlib import Path

import dask.config
import pytest
from hypothesis import settings

# Set before the libraries load. Their idle threads would spin on cores that other tests need.
os.environ |= {"MPLBACKEND": "Agg", "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}

# The same examples in every run, whatever the machine's load.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

PUBLIC_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    """The directory of public data sets beside the checkout."""
    if not PUBLIC_DATA_DIRECTORY.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return PUBLIC_DATA_DIRECTORY


@pytest.fixture(autouse=True)
def use_thread_executor():
    """The executor must not depend on the machine's load. Tests of "auto" override this."""
    with dask.config.set({"daskeval.executor": "thread"}):
        yield


@pytest.fixture(scope="module")  # An idle cluster would take a sixth of a core from later tests.
def workers():
    """A client of two worker processes that receives tasks only when it is passed as client=."""
    from daskeval.engine.cluster import local

    with local.start_cluster(2, "2GiB", set_as_default=False) as client:
        yield client
