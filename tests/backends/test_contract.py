"""Every backend's replies equal a brute-force count."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends import scores
from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.backends.requests import Best, Candidate, Choice, Page, Weigh
from gpurules.backends.scores import Heuristic
from tests.backends.problems import random_problem
from tests.cuda.comparison import uneven_problem
from tests.every_backend import engine_on, every_backend

seeds = st.integers(0, 2**32)
ALL_FORMS = scores.PLAIN_FORMS | scores.NEGATED_FORMS


def chi_square(p, n, P, N, *priors):
    determinant, margins = p * N - n * P, (p + n) * (P + N - p - n) * P * N
    return (P + N) * determinant * abs(determinant) / margins if margins else 0.0


def gain(p, n, P, N, a, m):
    ratio = ((p + a) / (p + n + m)) / ((P + a) / (P + N + m))
    return p * ln(ratio) if ratio > 1 else None


# None is not admitted. Ties must fall alike, so these round as the contract says.
FORMULAS = {
    scores.UNIQUE_POSITIVE: lambda p, n, P, N, a, m: None if n else p,
    scores.UNIQUE_NEGATIVE: lambda p, n, P, N, a, m: N - n if p == P and n != N else None,
    scores.OVERLAP: lambda p, n, P, N, a, m: p - n if n and (p, n) != (P, N) else None,
    scores.CHI_SQUARE: chi_square,
    scores.LAPLACE: lambda p, n, P, N, a, m: (p + a) / (p + n + m),
    scores.GAIN: gain,
    scores.COST: lambda p, n, P, N, a, m: s if (s := p * (m - a) - n * a) > 0 else None,
}


class BruteForce:
    def __init__(self, problem):
        self.dense, self.runs = problem.dense(), problem.matrix.runs
        self.weights = problem.weights.units * problem.weights.unit
        self.classes = [problem.labels.classes == k for k in range(problem.labels.n_classes)]

    def run_of(self, item):
        return next((run for run in self.runs if run.start <= item < run.known_stop), None)

    def where(self, condition):
        item, negated = condition
        run = self.run_of(item)
        if run is None:
            return self.dense[:, item] != negated
        rows = self.dense[:, run.start if run.ordered else item : item + 1].any(axis=1)
        return self.dense[:, run.start : run.known_stop].any(axis=1) & ~rows if negated else rows

    def offers(self, item):
        run = self.run_of(item)
        if any(run.has_missing and item == run.known_stop for run in self.runs):
            yield scores.MISSING, ItemCondition(item)
        elif run is None or not run.ordered:
            yield scores.PRESENT, ItemCondition(item)
            yield scores.ABSENT, ItemCondition(item, True)
        else:
            if item > run.start:
                yield scores.ABOVE, ItemCondition(item - 1, True)
            if item < run.known_stop - 1:
                yield scores.AT_MOST, ItemCondition(item)

    def counts(self, rows, positives):
        return self.weights[rows & positives].sum(), self.weights[rows & ~positives].sum()

    def best(self, rows, positives, heuristics, formulas=FORMULAS):
        totals = self.counts(rows, positives)
        offered = [
            (form, Candidate(condition, *self.counts(rows & self.where(condition), positives)))
            for item in np.flatnonzero(self.dense[rows & (self.weights > 0)].any(axis=0)).tolist()
            for form, condition in self.offers(item)
        ]
        winners = []
        for heuristic in heuristics:
            admitted = []
            for form, candidate in offered:
                if form & heuristic.forms and candidate.p > 0 and candidate.p >= heuristic.min_p:
                    counts = (candidate.p, candidate.n, *totals)
                    value = formulas[heuristic.kind](*counts, *heuristic[2:4])
                    admitted += [] if value is None else [(-value, candidate)]
            winners.append(min(admitted)[1] if admitted else None)
        return Choice(*totals, winners)


def random_covers(rng, engine, brute, count):
    """Pairs of the same set of rows: the engine's handle, and a boolean array."""
    covers = [(engine.all_rows, np.ones(len(brute.dense), bool))]
    for _ in range(count):
        condition = ItemCondition(int(rng.integers(brute.dense.shape[1])), rng.random() < 0.6)
        new, expected = engine.where(condition), brute.where(condition)
        old, before = covers[rng.integers(len(covers))]
        options = [
            (old & new, before & expected),
            (old & ~new, before & ~expected),
            (old - new, before & ~expected),
            (old | new, before | expected),
        ]
        covers.append(options[rng.integers(4)])
    return covers


@every_backend
@given(seed=seeds)
def test_weights_of_covers_while_slots_are_used_again(backend, seed):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    brute = BruteForce(problem)
    with engine_on(backend, problem) as engine:
        for _ in range(3):
            handles, arrays = zip(*random_covers(rng, engine, brute, 5), strict=True)
            expected = [[brute.weights[rows & c].sum() for c in brute.classes] for rows in arrays]
            assert engine.answer([Weigh(handles, engine.classes)]) == [expected]


@every_backend
@given(seed=seeds)
def test_sets_and_their_negations(backend, seed):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    brute = BruteForce(problem)
    in_runs = {item for run in brute.runs for item in range(run.start, run.stop)}
    terms = sorted(set(range(problem.matrix.n_items)) - in_runs)
    columns = [range(run.start, run.known_stop) for run in brute.runs if not run.ordered]
    with engine_on(backend, problem) as engine:
        for offered in filter(None, [terms, *columns]):
            items = tuple(np.unique(rng.choice(offered, rng.choice([1, 3, 40]))).tolist())
            has_any = brute.dense[:, items].any(axis=1)
            known = offered is terms or brute.dense[:, offered].any(axis=1)
            expected = [
                [brute.weights[rows & c].sum() for c in brute.classes]
                for rows in (has_any, known & ~has_any)
            ]
            covers = [engine.where(ItemSet(items, negated)) for negated in (False, True)]
            assert engine.answer([Weigh(covers, engine.classes)]) == [expected]


@pytest.mark.parametrize("items", [(), (0, 1), (71, 73), (71, 80)])
def test_a_set_of_nothing_of_bins_of_missing_values_or_across_columns_is_refused(items):
    with (
        engine_on("numpy", uneven_problem(20, 10)) as engine,
        pytest.raises(ValueError, match="terms, or categories of one column"),
    ):
        engine.where(ItemSet(items))


@every_backend
@given(seed=seeds, one_job_at_a_time=st.booleans())
def test_best_conditions(backend, seed, one_job_at_a_time):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    brute = BruteForce(problem)
    forms = [ALL_FORMS if rng.random() < 0.6 else int(rng.integers(1, 32)) for _ in FORMULAS]
    with engine_on(backend, problem) as engine:
        if one_job_at_a_time:
            engine.backend.cells_a_pass, engine.backend.batch_limit = 1, lambda n_groups: 1
        requests, expected = [], []
        for cover, rows in random_covers(rng, engine, brute, rng.integers(0, 4)):
            k = rng.integers(len(brute.classes))
            priors = [(1.0, 2.0), (1.0, 1.0), (0.0, 0.0), (0.3, 4.0)][rng.integers(4)]
            min_p = rng.choice([0.0, 2.0])
            heuristics = tuple(Heuristic(kind, forms[kind], *priors, min_p) for kind in FORMULAS)
            requests.append(Best(cover, engine.classes[k], heuristics))
            expected.append(brute.best(rows, brute.classes[k], heuristics))
        assert engine.answer(requests) == expected


def weighted_accuracy(p, n, P, N, *priors):
    return p * N - n * P


NEW_KIND = scores.Kind(
    lambda c, ln: (weighted_accuracy(c.p, c.n, c.total_p, c.total_n), c.p > 1),
    cuda="return {p * total_n - n * total_p, p > 1};",
)


@every_backend
def test_a_new_heuristic_is_one_record(backend, monkeypatch):
    monkeypatch.setattr(scores, "KINDS", list(scores.KINDS))
    kind = scores.define(NEW_KIND)
    formulas = FORMULAS | {kind: lambda p, n, P, N, a, m: p * N - n * P if p > 1 else None}
    heuristics, n_own = (Heuristic(kind, ALL_FORMS), Heuristic(scores.GAIN, ALL_FORMS)), 0
    for problem in map(random_problem, range(12)):
        brute = BruteForce(problem)
        with engine_on(backend, problem) as engine:
            (choice,) = engine.answer([Best(engine.all_rows, engine.classes[0], heuristics)])
        assert choice == brute.best(brute.weights > 0, brute.classes[0], heuristics, formulas)
        n_own += choice.candidates[0] not in (None, choice.candidates[1])
    assert n_own > 0


@every_backend
@pytest.mark.parametrize("kind", [-1, 0.5, len(FORMULAS)])
def test_an_unknown_kind_is_refused(backend, kind):
    with (
        engine_on(backend, random_problem(0)) as engine,
        pytest.raises(ValueError, match="unknown"),
    ):
        engine.answer([Best(engine.all_rows, engine.classes[0], (Heuristic(kind, ALL_FORMS),))])


def read(engine, ranking):
    items = []
    while page := engine.answer([Page(ranking, len(items))])[0]:
        items += page
    return items


@every_backend
@given(seed=seeds, limit=st.sampled_from([None, 1, 4, 100]))
def test_rankings_their_leaders_and_the_vocabulary_they_allow(backend, seed, limit):
    problem = random_problem(seed)
    brute = BruteForce(problem)
    live = brute.weights > 0
    unordered = [
        i for i in range(problem.matrix.n_items) if not (r := brute.run_of(i)) or not r.ordered
    ]
    with engine_on(backend, problem) as engine:
        rankings, vocabulary = engine.rank(engine.classes, limit), set()
        for ranking, rows, positives in zip(rankings, engine.classes, brute.classes, strict=True):
            totals = brute.counts(live, positives)
            counts = {item: brute.counts(brute.dense[:, item], positives) for item in unordered}
            held = [item for item in unordered if counts[item][0] > 0]
            ranked = sorted(held, key=lambda item: -chi_square(*counts[item], *totals))[:limit]
            assert read(engine, ranking) == ranked
            vocabulary.update(ranked)
            firsts = {
                next((i for i in ranked if row[i]), None) for row in brute.dense[live & positives]
            }
            assert read(engine, engine.leading(ranking, rows)) == [i for i in ranked if i in firsts]

        engine.restrict(rankings)
        offers = brute.offers
        brute.offers = lambda item: offers(item) if item in vocabulary else ()
        heuristics = (Heuristic(scores.LAPLACE, ALL_FORMS),)
        (choice,) = engine.answer([Best(engine.all_rows, engine.classes[0], heuristics)])
        assert choice == brute.best(live, brute.classes[0], heuristics)


def test_chi_square_of_ten_million_rows_is_exact_to_rounding():
    p, n, total_p, total_n = 3_000_001, 1_999_999, 4_000_000, 6_000_000
    d = p * total_n - n * total_p
    exact = 10**7 * d * d / ((p + n) * (10**7 - p - n) * total_p * total_n)
    counts = [np.array([count], np.float64) for count in (p, n, total_p, total_n)]
    assert scores.chi_square(*counts)[0] == pytest.approx(exact, rel=1e-14)


@given(st.floats(2.0**-200, 2.0**200))
def test_the_logarithm_is_accurate_and_has_the_same_bits_everywhere(x):
    from gpurules.backends.arrays.device import HOST
    from gpurules.backends.arrays.logarithm import SQRT_HALF, ArrayLogarithm
    from gpurules.backends.numba import kernels

    for value in (x, 1 + x % 1e-6, SQRT_HALF, math.nextafter(SQRT_HALF, 0), 2 * SQRT_HALF):
        assert ln(value) == pytest.approx(math.log(value), rel=1e-15, abs=0)
        assert ln(value) == kernels.ln(value) == ArrayLogarithm(HOST)(np.array([value]))[0]
