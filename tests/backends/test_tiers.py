"""Numba skips the rare items that cannot win. That must never change an answer."""

from dataclasses import replace
from functools import reduce
from operator import or_
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gpurules import RuleClassifier
from gpurules.backends import scores
from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemCondition, Labels, Weights
from gpurules.backends.contract import Jobs
from gpurules.backends.engine.selection import open_engine
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.losses import LOGISTIC, SOFTMAX
from gpurules.backends.numba import additive, by_frequency, gradient_jobs, sparse_store
from gpurules.backends.numba.by_frequency import FrequencyOrder
from gpurules.backends.numba.gradient_jobs import TermJobs
from gpurules.backends.reductions.gains import Prior
from gpurules.backends.requests import Best, Propose
from gpurules.backends.scores import ABSENT, PRESENT, Heuristic
from gpurules.bench.corpora import generate
from gpurules.learners.additive import problem as additive_problem
from tests.backends.problems import Problem
from tests.every_backend import engine_on, every_backend, running_on

HEURISTICS = [
    (Heuristic(scores.GAIN, PRESENT | ABSENT, 4, 8),),
    (Heuristic(scores.GAIN, PRESENT, 1, 1, min_p=2),),
    (Heuristic(scores.GAIN, ABSENT, 0.01, 8),),
    (Heuristic(scores.UNIQUE_NEGATIVE, ABSENT), Heuristic(scores.UNIQUE_POSITIVE, PRESENT)),
    (Heuristic(scores.UNIQUE_NEGATIVE, ABSENT),),
    (Heuristic(scores.OVERLAP, PRESENT),),
    (Heuristic(scores.LAPLACE, PRESENT | ABSENT), Heuristic(scores.CHI_SQUARE, PRESENT)),
]
PRIOR = Prior(3.0, 0.03, 16.0, 0.3)


def zipf_problem(seed, n_entries=12_000, n_terms=3000):
    corpus = generate(n_entries, n_terms, 3, mean_length=15, noise=0.2, seed=seed)
    n_rows, rng = len(corpus.labels), np.random.default_rng(seed)
    units = rng.choice([[1, 1], [0, 1], [1, 500]][seed % 3], n_rows, p=[0.9, 0.1]).astype(np.int32)
    labels = Labels(np.arange(n_rows), corpus.labels, 3)
    return Problem(corpus.matrix, labels, Weights(units, 0.25))


def proposals(engine, loss, covers, size, least, against, least_weight=0.0):
    """For each cover in each class, under a model with a rule for each cover but the first."""
    outputs = np.arange(len(covers) - 1) // 2
    points = np.array([300, -200, 90, 700, -40, 150])[: len(outputs)]
    rows, rules = Masks([engine.all_rows] * 3), Covers(outputs, Masks(covers[1:]))
    model = Additive(loss, Masks(engine.classes), rows, np.array([-20, 0, -300]), rules, points)
    jobs = [(output, cover) for cover in covers for output in range(3)]
    for parents in (jobs[:1], jobs[:3], jobs[3:] + jobs[3:5]):
        (found,) = engine.answer(
            [Propose(model, parents, size, least, against, PRIOR, least_weight)]
        )
        yield [own.tolist() for own in (*found[:3], *found.sums, *found.totals)]


def answers(backend, problem):
    common = np.argsort(-np.bincount(problem.matrix.items))[[0, 3, 10, 30, 100, 300]].tolist()
    with engine_on(backend, problem) as engine:
        covers = [engine.all_rows, *(engine.where(ItemCondition(item)) for item in common)]
        pairs = [(cover, side) for cover in covers for c in engine.classes for side in (c, ~c)]
        requests = [Best(*pair, heuristics) for pair in pairs for heuristics in HEURISTICS]
        found = engine.answer(requests) + [engine.answer([one]) for one in requests[::11]]
        found += proposals(engine, SOFTMAX, covers, 5, 0.0, against=False)
        found += proposals(engine, LOGISTIC, covers, 40, 0.02, against=True)
        found += proposals(engine, LOGISTIC, covers, 5, 0.0, against=True, least_weight=1.5)
        return found


@pytest.mark.parametrize("seed", range(6))
def test_skipping_changes_no_answer(seed):
    problem = zipf_problem(seed)
    expected = answers("numpy", problem)
    assert answers("numba-1", problem) == expected
    assert answers("numba-2", problem) == expected
    assert answers("numba-7", problem) == expected


def count_only_by(monkeypatch, way):
    is_by_column = way == "column"
    monkeypatch.setattr(TermJobs, "_how_many_by_column", lambda _, jobs: len(jobs) * is_by_column)
    monkeypatch.setattr(gradient_jobs, "TIERING", 0.0 if way == "tier" else np.inf)
    monkeypatch.setattr(by_frequency, "ENTRIES_A_CHUNK", 500)


@pytest.mark.parametrize("way", ["column", "row", "tier"])
@pytest.mark.parametrize("seed", range(3))
def test_any_cover_can_be_counted_in_any_way(monkeypatch, seed, way):
    count_only_by(monkeypatch, way)
    problem = zipf_problem(seed)
    assert answers("numba-2", problem) == answers("numpy", problem)


@pytest.mark.parametrize("way", ["column", "tier"])
def test_a_gain_that_is_only_rounding_wins_alike(monkeypatch, way):
    """With one class every net gradient cancels, and heavy rows leave a large rounding error."""
    count_only_by(monkeypatch, way)
    matrix = zipf_problem(0, 3000, 300).matrix
    rows = np.arange(matrix.n_rows)
    problem = Problem(matrix, Labels(rows, 0 * rows, 1), Weights(np.int32(0 * rows + 2**31 - 1)))

    def chosen(backend):
        with engine_on(backend, problem) as engine:
            sides, no_rules = Masks(engine.classes), Covers(np.zeros(0), Masks([]))
            for start in range(-300, 300, 37):
                model = Additive(LOGISTIC, sides, sides, np.array([start]), no_rules, np.zeros(0))
                asked = Propose(model, [(0, engine.all_rows)], 3, 0.0, True, PRIOR)
                yield engine.answer([asked])[0].item.tolist()

    expected = list(chosen("numpy"))
    assert any(expected)
    assert list(chosen("numba-1")) == list(chosen("emulated")) == expected


@settings(max_examples=20, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32), backend=st.sampled_from(["numba-1", "numba-2"]))
def test_a_scan_marks_the_rows_that_the_columns_have(seed, backend):
    rng = np.random.default_rng(seed)
    problem = zipf_problem(seed, int(rng.choice([2000, 40_000])), 200_000)
    matrix, slots = problem.matrix, np.arange(4, 64)
    # Some terms twice, some in no row, and some that share their low 16 bits with a common one.
    terms = (rng.choice(matrix.items, 60) + rng.choice([0, 0, 2**16], 60)) % matrix.n_items
    marked = []
    for scans in (0, 1):
        with (
            mock.patch.object(sparse_store, "SCANS_A_ROOT", scans),
            engine_on(backend, problem) as engine,
        ):
            engine.backend.reserve(64)
            engine.backend.masks[slots] = 2**64 - 1
            engine.backend.mark(np.int32(np.c_[slots, terms, terms + 1]))
            marked.append(bits.unpack(HOST, engine.backend.masks[slots], matrix.n_rows))
    by_column = csr_array(
        (matrix.items >= 0, matrix.items, matrix.offsets), (matrix.n_rows, 200_000)
    )
    for found in marked:
        np.testing.assert_array_equal(found, by_column[:, terms].toarray().T)


@pytest.mark.parametrize("backend", ["numba-1", "numba-2"])
def test_a_fit_on_a_sample_makes_no_copy_of_all_the_rows(monkeypatch, backend):
    corpus, sizes = generate(100_000, 3000, 3, mean_length=15, noise=0.1), []
    monkeypatch.setattr(additive, "SUBSET_FROM_ROWS", 1)
    monkeypatch.setattr(sparse_store, "SCANS_A_ROOT", 1)
    monkeypatch.setattr(additive_problem, "SAMPLED_MINORITY", 1000)
    order_of = FrequencyOrder.of  # the tiers and the columns both begin with it
    monkeypatch.setattr(FrequencyOrder, "of", lambda m, t: sizes.append(m.n_rows) or order_of(m, t))
    with running_on(backend) as on:
        rules = RuleClassifier(max_size=12, **on).fit(corpus.to_scipy(), corpus.labels).rules_
    expected = RuleClassifier(max_size=12, backend="numpy").fit(corpus.to_scipy(), corpus.labels)
    assert rules == expected.rules_
    assert 0 < max(sizes) < len(corpus.labels) / 2


@pytest.mark.parametrize("n_items", [100_000, 10**6])
def test_a_large_cover_reads_only_the_frequent_items(n_items):
    problem = zipf_problem(0, 300_000, 100_000)
    with open_engine(replace(problem.matrix, n_items=n_items), *problem[1:], "numba") as engine:
        # The second heuristic has no bound, so its search reads every tier.
        heuristics = (HEURISTICS[0], (Heuristic(scores.LAPLACE, PRESENT),))
        requests = [Best(engine.all_rows, engine.classes[0], h) for h in heuristics]
        bounded, unbounded = engine.answer(requests)

        # Spoil the tiers that hold the last fifth of the entries: the first item of each now
        # seems to be in the positives alone, and so wins if its tier is read.
        tiers = engine.backend._tiers
        assert not len(tiers.entries)
        for offsets in tiers.offsets[tiers.offsets[:, -1] > 0.8 * problem.matrix.n_entries]:
            is_negative = np.repeat(problem.labels.classes != 0, np.diff(offsets))
            tiers.narrow[offsets[0] : offsets[-1]] = is_negative
        assert engine.answer(requests[:1]) == [bounded]
        assert engine.answer(requests[1:]) != [unbounded]


@every_backend
def test_chosen_items_are_weighed_as_they_are_counted(backend):
    problem = zipf_problem(2, 2000, 500)
    dense, items = problem.dense(), np.arange(0, 500, 3)
    in_class = problem.labels.classes == 0
    sides = np.array([in_class, ~in_class]) * (problem.labels.classes != 1) * problem.weights.units
    with engine_on(backend, problem) as engine:
        weights = engine.backend.weigh_items(Jobs(np.array([[2, 3, 5]], np.int32), 2), items)
        assert (engine.backend.device.download(weights) == (sides @ dense[:, items]).T).all()


def test_items_past_sixteen_bits_keep_their_numbers():
    problem = zipf_problem(0, 500_000, 10**6)
    rare = np.flatnonzero(np.bincount(problem.matrix.items) == 1)
    heuristics = (Heuristic(scores.UNIQUE_POSITIVE, PRESENT),)

    def best_in_the_rows_of_rare_items(backend):
        with open_engine(*problem, backend) as engine:
            covers = [engine.where(ItemCondition(item)) for item in rare[-40:].tolist()]
            best = engine.answer([Best(rows, rows, heuristics) for rows in covers])
            union = [reduce(or_, covers[:20]), covers[-1] | covers[-2]]
            return best, list(proposals(engine, SOFTMAX, union, 99, 0.0, against=True))

    assert len(rare) > 2**16
    assert best_in_the_rows_of_rare_items("numba") == best_in_the_rows_of_rare_items("numpy")
