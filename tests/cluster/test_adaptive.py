"""A cluster that retires its idle workers."""

import time

import pytest
from distributed import Client

from gpurules import InputError, RuleClassifier
from gpurules.backends.dask.keeping import KeepWorkers
from gpurules.backends.dask.tasks import local_cluster
from tests.cluster.data import assert_same_fit, cut, documents


def soon(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


@pytest.fixture
def cluster():
    threads = {"processes": False, "protocol": "tcp", "threads_per_worker": 1}
    # Dask retires no worker that holds data unless the others have a limit with room for it.
    with local_cluster(2, memory_limit=1.0, **threads) as cluster, Client(cluster):
        yield cluster


def test_it_shrinks_after_a_fit_and_not_during_it(cluster, traffic, monkeypatch):
    learn, sizes = RuleClassifier._learn, []

    def adapting(estimator, engine, *arguments):
        theory = yield from learn(estimator, engine, *arguments)
        if engine.backend.name == "dask":
            adaptive = cluster.adapt(minimum=1, maximum=2, wait_count=1, interval="20ms")
            cluster.sync(adaptive.adapt)
            sizes.append((cluster.sync(adaptive.safe_target), len(cluster.scheduler.workers)))
        return theory

    monkeypatch.setattr(RuleClassifier, "_learn", adapting)
    assert_same_fit(RuleClassifier(backend="numpy", max_rules=2), *documents(), [120])
    assert (sizes, traffic[0].shards_rebuilt) == ([(2, 2)], 0)
    assert soon(lambda: len(cluster.scheduler.workers) == 1)


def test_neither_a_failed_fit_nor_a_lost_client_holds_the_workers(cluster):
    X, y = documents()
    with pytest.raises(InputError, match="rows"):
        RuleClassifier().fit(cut(X, [100]), cut(y, [120]))
    assert cluster.scheduler.workers_to_close(n=1)
    with Client(cluster, set_as_default=False) as other:
        other.register_plugin(KeepWorkers(other.id))
        assert not cluster.scheduler.workers_to_close(n=1)
    assert soon(lambda: cluster.scheduler.workers_to_close(n=1))
