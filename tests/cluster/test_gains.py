"""The best gains over a large vocabulary, from each shard's few best terms."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.dask import gains
from gpurules.backends.dask.backend import DaskBackend
from gpurules.backends.losses import FixedPoint
from gpurules.backends.numba import gradients_by_row
from gpurules.backends.reductions.gains import BestGains, Prior
from gpurules.backends.reference.backend import ArrayBackend
from gpurules.bench.corpora import generate
from tests.backends.problems import Problem
from tests.cluster.local import LocalShards

PRIOR = Prior(3.0, 0.03, 16.0, 0.3)
N_CLASSES, N_RULES = 3, 6


def corpus(seed, n_entries, n_terms, is_sorted, heaviest=1):
    """Sorted by label, no shard's gradients have the mean of all."""
    made = generate(n_entries, n_terms, N_CLASSES, mean_length=30, noise=0.05, seed=seed)
    rows = np.arange(made.matrix.n_rows)
    order = np.argsort(made.labels, kind="stable") if is_sorted else rows
    X, units = (
        made.to_scipy()[order],
        np.random.default_rng(seed).integers(heaviest, size=len(rows)),
    )
    matrix = ItemMatrix(X.indptr.astype(np.int64), X.indices, n_terms)
    weights = Weights(np.int32(1 + units), 2.0 ** (1 - heaviest.bit_length()))
    return Problem(matrix, Labels(rows, made.labels[order], N_CLASSES), weights), made.planted


def compare(problem, planted, backend, n_shards, seed, **settings):
    """One round, on the shards and on all rows. Returns the shards."""
    rng, n_rows = np.random.default_rng(seed), problem.matrix.n_rows
    shards = LocalShards(problem, np.arange(n_shards + 1) * n_rows // n_shards, backend)
    outputs, slots = np.arange(N_CLASSES), 1 + N_CLASSES + np.arange(N_RULES)
    terms, fixed_point = planted[:, :2, 0].ravel(), FixedPoint.of(problem.weights)
    rules = np.c_[np.repeat(outputs, 2), 2 * slots]
    points = rng.integers(rng.choice([1, 500, 3000]), size=N_RULES)
    arrays = (2 + 2 * outputs, 0 * outputs, rng.integers(-300, 1, N_CLASSES), rules, points)
    model = AdditiveModel(int(rng.integers(2)), fixed_point.shift, *map(np.int32, arrays), 0)
    best = BestGains(prior=PRIOR, fixed_point=fixed_point, **settings)
    covers = np.int32(np.c_[outputs, 0 * outputs]), np.int32(rules ^ [0, seed % 2])

    results = []
    for own in (ArrayBackend(*problem), DaskBackend(shards, n_rows, problem.matrix.n_entries)):
        own.reserve(slots[-1] + 1)
        own.mark(np.int32(np.c_[slots, terms, terms + 1]))
        found = own.fetch([own.reduce_gradients(model, lines, best) for lines in covers])
        results.append([lines.tolist() for lines in found])
    assert results[0] == results[1]
    return shards


def lists_of(monkeypatch, size):
    monkeypatch.setattr(gains, "FEWEST_LISTED", size)
    monkeypatch.setattr(gains, "LISTED_A_PLACE", 0)


@given(st.integers(0, 10**6))
def test_short_lists_change_no_choice(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    lists_of(monkeypatch, int(rng.choice([1, 8, 60])))
    made = corpus(seed, 4000, 2000, rng.random() < 0.5, int(rng.choice([1, 2**30])))
    size, least = int(rng.choice([1, 4, 12])), float(rng.choice([0, 0.05, 2]))
    n_shards, against = int(rng.choice([1, 2, 5])), bool(rng.integers(2))
    settings = {"least": least, "against": against, "least_weight": rng.choice([0, 2, 6])}
    compare(*made, "numpy", n_shards, seed, size=size, **settings)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_term_may_be_light_in_each_shard_and_heavy_enough_in_all(monkeypatch, backend):
    lists_of(monkeypatch, 60)
    made = corpus(0, 30_000, 9000, False)
    settings = {"least": 0.05, "against": True, "least_weight": made[0].matrix.n_rows / 10}
    assert compare(*made, backend, 8, 0, size=4, **settings).asked["list_gradients"]


def test_doubts_are_settled_by_exact_sums_or_longer_lists(monkeypatch):
    lists_of(monkeypatch, 8)
    asked, n_runs, n_shards = Counter(), 6, 2
    for seed in range(n_runs):
        made, settings = corpus(seed, 30_000, 9000, seed < 3), {"least": 0.0, "against": seed != 1}
        asked += compare(*made, "numba", n_shards, seed, size=4, **settings).asked
    first_trips = 2 * n_runs * n_shards
    assert asked["reduce_gradients"] > first_trips
    assert asked["list_gradients"] > first_trips
    assert not asked["count_gradients"]


def test_rivals_are_summed_from_the_columns_once_a_shard_has_them(monkeypatch):
    lists_of(monkeypatch, 8)
    look_up = gradients_by_row.look_up_by_column
    with mock.patch.object(gradients_by_row, "look_up_by_column", wraps=look_up) as by_column:
        compare(*corpus(0, 30_000, 9000, True), "numba", 2, 0, size=4, least=0.0, against=True)
    assert by_column.called


def test_whole_histograms_are_sent_if_any_gain_at_all_would_win(monkeypatch):
    lists_of(monkeypatch, 8)
    settings = {"size": 2000, "least": 0.0, "against": True}
    asked = compare(*corpus(0, 4000, 2000, False), "numba", 2, 0, **settings).asked
    assert asked["list_gradients"] > 0
    assert asked["count_gradients"] > 0


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_round_sends_a_small_part_of_the_histograms(monkeypatch, is_sorted):
    made, settings = corpus(0, 200_000, 50_000, is_sorted), {"least": 2.0, "against": True}
    by_lists = compare(*made, "numba", 2, 1, size=4, **settings).traffic
    lists_of(monkeypatch, 10**6)
    whole = compare(*made, "numba", 2, 1, size=4, **settings).traffic
    assert by_lists.bytes_received < whole.bytes_received / 10
    assert whole.round_trips == 1 < by_lists.round_trips <= 3
