"""The contract on shards in this process: random problems, few terms sent, and every backend."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends import scores
from gpurules.backends.contract import NONE, AdditiveModel, Jobs
from gpurules.backends.dask import backend as dask_backend
from gpurules.backends.dask import gains as dask_gains
from gpurules.backends.losses import FixedPoint
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reductions.feature_scores import SpanEntropies
from gpurules.backends.reductions.gains import BestGains, Prior
from gpurules.backends.reductions.screening import BestPairs, MostEven
from gpurules.backends.reference.backend import ArrayBackend
from tests.backends.problems import random_problem
from tests.cluster.local import LocalShards


def random_round(problem, slot, rng):
    """A model of the masks in four slots from this one on, some covers, and a `BestGains`."""
    n_outputs, fixed_point = problem.labels.n_classes, FixedPoint.of(problem.weights)
    literals = [0, *range(2 * slot, 2 * slot + 8)]
    rules = np.c_[np.sort(rng.integers(0, n_outputs, 5)), rng.choice(literals, 5)]
    outputs = (2 + 2 * np.arange(n_outputs), np.full(n_outputs, rng.choice([0, 2 * slot + 4])))
    arrays = (*outputs, rng.integers(-300, 300, n_outputs), rules, rng.integers(-900, 900, 5))
    model = AdditiveModel(int(rng.integers(2)), fixed_point.shift, *map(np.int32, arrays), 0)
    covers = np.int32(np.c_[rng.integers(0, n_outputs, 3), [0, *rng.choice(literals, 2)]])
    settings = (int(rng.choice([1, 3, 20])), rng.choice([-0.5, 0, 0.3]), bool(rng.integers(2)))
    least_weight = rng.choice([0, 0.02, 0.2]) * fixed_point.total * fixed_point.unit
    prior = Prior(3.0, 0.03, 16.0, 0.3)
    return model, covers, BestGains(*settings, prior, fixed_point, least_weight)


def compare(seed, backend, n_terms, monkeypatch):
    """Returns how often each question, and each number of terms, was asked for."""
    monkeypatch.setattr(dask_backend, "TERMS_SENT", n_terms)
    for name, value in {"FEWEST_LISTED": n_terms, "LISTED_A_PLACE": 0, "WIDENING": 2}.items():
        monkeypatch.setattr(dask_gains, name, value)
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    n_rows, n_items = problem.matrix.n_rows, problem.matrix.n_items
    shards = LocalShards(problem, sorted({0, n_rows, *rng.integers(0, n_rows, 2)}), backend)
    whole = ArrayBackend(*problem)
    spread = dask_backend.DaskBackend(shards, n_rows, 2**40)
    slot, item = 1 + whole.n_classes, rng.integers(n_items)
    jobs = Jobs(np.array([[2, 3, 0], [3, 2, 2 * slot + 1], [2, 3, 2 * slot + 2]], np.int32), 2)
    allowed = (rng.random(n_items) < 0.9).astype(np.uint8)
    forms = rng.choice([31, scores.PLAIN_FORMS, scores.NEGATED_FORMS])
    fields = [(scores.GAIN, forms, *rng.integers([0, 2, 0], [3, 9, 2])) for _ in range(3)]
    best = BestConditions(np.array(fields, np.float64)[:, None, :], problem.weights.unit)
    only = BestConditions(best.heuristics[:1], best.unit)
    model, covers, gains = random_round(problem, slot, rng)
    monkeypatch.setattr(dask_backend, "SUMS_A_TRIP", 100)  # so a trip takes two outputs
    literals = np.int32([0, 2, 2 * slot, 2 * slot + 3, 2 * slot + 4, 2 * slot + 7, 3])
    screen = (np.arange(whole.n_classes), literals, BestPairs(4, gains.fixed_point.gradient_unit))
    halved = Jobs(np.array([[0, 2 * slot + 2]], np.int32), 1)

    results = []
    for each in (whole, spread):
        each.restrict(allowed)
        (first,) = each.fetch([each.reduce(jobs.part([0]), only)])  # with no slot reserved yet
        each.reserve(slot + 4)
        each.mark(np.array([[slot, item, item + 1]], np.int32))
        each.sample(slot + 1, (0,), seed, 2)
        each.sample(slot + 2, (0,), seed + 1, 2)
        each.combine(np.array([[slot + 3, 2 * slot + 5]], np.int32))
        asked = [each.weigh(jobs), each.reduce(jobs, best), each.derivatives(model, 2)]
        asked += [each.margins(model, 64), each.reduce_gradients(model, covers, gains)]
        asked += [
            each.sketch(literals, 6),
            each.reduce(halved, SpanEntropies(np.array([[0, n_items]]))),
        ]
        asked += [each.reduce_pairs(model, *screen), each.reduce(halved, MostEven(9))]
        *found, even = each.fetch(asked)
        results.append([numbers.tolist() for numbers in (first, *found, even[even != NONE])])
    assert results[0] == results[1]
    return shards.asked


@given(st.integers(0, 10**6), st.sampled_from([1, 4, 30, 1000]))
def test_sending_few_terms_changes_no_choice(monkeypatch, seed, n_terms):
    compare(seed, "numpy", n_terms, monkeypatch)


def test_doubts_are_settled_by_asking_for_some_terms_or_for_more(monkeypatch):
    asked = sum((compare(seed, "numba", 8, monkeypatch) for seed in range(40)), Counter())
    assert asked["weigh_items"] > 0
    assert 0 < asked[8 * dask_backend.WIDENING] < asked[8]


@pytest.mark.parametrize("seed", [1, 4, 5])
def test_shards_on_the_emulated_gpu(monkeypatch, seed):
    from tests.cuda.devices import EmulatedDevice, as_the_gpu

    with as_the_gpu(EmulatedDevice()) as device:
        compare(seed, "cupy", 8, monkeypatch)
    assert "count" in device.launches
