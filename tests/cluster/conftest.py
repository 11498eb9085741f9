import dask
import pytest
from distributed import Client

from gpurules.backends.dask import shards
from gpurules.backends.dask.tasks import local_cluster


@pytest.fixture(scope="package")
def two_workers():
    """Worker processes. A killed one is replaced, so that the tests can share them."""
    with (
        # Else the cluster gives up a worker that is absent 15 seconds after any of its deaths.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        local_cluster(2, threads_per_worker=1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(two_workers):
    two_workers.wait_for_workers(2, timeout=60)
    with two_workers.as_current():
        yield two_workers


@pytest.fixture
def traffic(monkeypatch):
    """The `Traffic` of each fit so far."""
    records, kind = [], shards.Traffic
    monkeypatch.setattr(shards, "Traffic", lambda: records.append(kind()) or records[-1])
    return records
