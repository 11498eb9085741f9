"""Workers that are killed in the middle of a fit."""

import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from dask import delayed
from distributed import Client

from gpurules import RipperClassifier, RuleClassifier
from gpurules.backends.dask import gains, tasks
from gpurules.backends.dask.shards import Shards
from gpurules.errors import BackendError
from tests.cluster.data import assert_same_fit, cut, documents


@pytest.fixture
def kill_at(client, monkeypatch):
    """Kills the worker of the last shard, or all workers, just before a round trip."""

    def kill_at(trip, everyone=False, then=lambda: None):
        ask = Shards.ask

        def killing(shards, questions):
            if shards.traffic.round_trips == trip:
                pids = shards.cluster.client.run(os.getpid)
                (holder,) = shards.cluster.client.who_has([shards._members[-1].future]).popitem()[1]
                then()
                for pid in pids.values() if everyone else [pids[holder]]:
                    os.kill(pid, signal.SIGKILL)
            return ask(shards, questions)

        monkeypatch.setattr(Shards, "ask", killing)

    return kill_at


@pytest.mark.parametrize(
    ("estimator", "everyone"),
    [
        (RuleClassifier(backend="numpy", max_rules=8), False),
        (RipperClassifier(backend="numpy"), True),
    ],
    ids=["votes", "samples"],
)
def test_a_killed_worker_changes_nothing(kill_at, traffic, monkeypatch, estimator, everyone):
    monkeypatch.setattr(gains, "FEWEST_LISTED", 8)  # so that a step takes several trips
    monkeypatch.setattr(gains, "LISTED_A_PLACE", 0)
    kill_at(25, everyone)
    assert_same_fit(estimator, *documents(), [50, 120, 130])
    assert traffic[0].round_trips > 35
    assert traffic[0].shards_rebuilt >= 1 + everyone


@pytest.mark.parametrize("fault", ["scattered", "deleted", "changed"])
def test_a_partition_that_cannot_be_rebuilt_fails_the_fit(client, kill_at, tmp_path, fault):
    X, file = np.random.default_rng(0).integers(0, 2, (50, 6)), tmp_path / "rows.npy"
    np.save(file, X)
    block = client.scatter(X) if fault == "scattered" else delayed(np.load)(file)
    spoil = {"scattered": bool, "deleted": file.unlink, "changed": lambda: np.save(file, 1 - X)}
    kill_at(2, everyone=fault == "scattered", then=spoil[fault])
    estimator = RuleClassifier(backend="numpy")
    with pytest.raises(BackendError, match="a partition was lost and cannot be rebuilt"):
        estimator.fit(da.from_delayed(block, X.shape, X.dtype), da.from_array(X[:, 0]))
    assert not hasattr(estimator, "rules_")


def test_a_cluster_without_workers_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 0.1)
    monkeypatch.setattr(tasks, "POLL", 0.1)
    X, y = documents()
    with (
        tasks.local_cluster(0) as cluster,
        Client(cluster),
        pytest.raises(BackendError, match="has had no workers"),
    ):
        RuleClassifier().fit(cut(X, []), cut(y, []))


def test_a_fit_keeps_only_its_shards_and_leaves_nothing(client, monkeypatch):
    def held():
        return {key for keys in client.has_what().values() for key in keys}

    def settles_to(n_keys):
        deadline = time.monotonic() + 10
        while len(held() - before) != n_keys and time.monotonic() < deadline:
            time.sleep(0.05)
        return len(held() - before) == n_keys

    def checked(shards):
        assert settles_to(2 * len(shards))  # each shard's rows, and its actor
        close(shards)

    (X, y), before, close = documents(), held(), Shards.close
    monkeypatch.setattr(Shards, "close", checked)
    monkeypatch.setattr(tasks, "POLL", 0.01)  # as if every wait were a long one
    RuleClassifier(backend="numpy", max_rules=2).fit(cut(X, [100]), cut(y, [100]))
    assert settles_to(0)
