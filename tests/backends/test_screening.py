"""The screen for pairs, on every backend, against oracles that take a condition at a time."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.arrays.dense import BitMatrix, ByteMatrix
from gpurules.backends.arrays.matrix import ItemCondition, ItemMatrix, Labels, Run, Weights
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.losses import LOGISTIC
from gpurules.backends.numba import additive
from gpurules.backends.numba import pairs as numba_pairs
from gpurules.backends.reductions.screening import Cells, interaction_gain
from gpurules.backends.requests import EvenSplits, ScreenPairs
from tests.backends.problems import Problem, random_problem
from tests.backends.test_additive import Case, few, seeds
from tests.backends.test_contract import BruteForce, random_covers
from tests.every_backend import engine_on, every_backend


def even_splits(brute, flags, forbidden):
    weights, best = brute.weights * flags, {}
    touched = np.flatnonzero(weights @ brute.dense)
    for item in np.setdiff1d(touched, forbidden).tolist():
        contest = item
        if run := next((run for run in brute.runs if run.start <= item < run.stop), None):
            is_bin = run.ordered and item < run.known_stop
            if is_bin and item == run.known_stop - 1:
                continue
            if is_bin or ((run.start <= touched) & (touched < run.stop)).sum() == 2:
                contest = run
        kept = weights @ brute.where(ItemCondition(item))
        line = (-min(kept, weights.sum() - kept), item)
        best[contest] = min(line, best.get(contest, line))
    return [ItemCondition(item) for lighter, item in sorted(best.values()) if lighter]


@every_backend
@few
@given(seed=seeds, size=st.sampled_from([0, 1, 5, 1000]))
def test_even_splits(backend, seed, size):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    brute = BruteForce(problem)
    forbidden = np.flatnonzero(rng.random(problem.matrix.n_items) < rng.choice([0, 0.2]))
    with engine_on(backend, problem) as engine:
        covers = random_covers(rng, engine, brute, 4)
        engine.forbid(forbidden)
        found = engine.answer([EvenSplits(rows, size) for rows, _ in covers])
    assert found == [even_splits(brute, flags, forbidden)[:size] for _, flags in covers]


@every_backend
@few
@given(seed=seeds, n_masks=st.sampled_from([0, 1, 9, 31, 70]), size=st.sampled_from([0, 3, 5000]))
def test_screened_pairs(monkeypatch, backend, seed, n_masks, size):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    monkeypatch.setattr(additive, "SUBSET_FROM_ROWS", seed % 2 * 10**6)
    monkeypatch.setattr(numba_pairs, "SUMS_A_PASS", 6000)
    with engine_on(backend, problem) as engine:
        case, fixed_point = Case(engine, problem, rng), engine.fixed_point
        covers = random_covers(rng, engine, case.brute, 70)[:n_masks]
        (found,) = engine.answer([ScreenPairs(case.model, Masks(r for r, _ in covers), size)])
    expected = []
    for output, by_row in enumerate(np.stack(case.rows.derived(fixed_point.shift)[:2], axis=1)):
        lines = []
        for (first, (_, a)), (second, (_, b)) in combinations(enumerate(covers), 2):
            g, h = (by_row @ np.transpose([a & b, a & ~b, ~a & b, ~a & ~b])).astype(float)
            if h.all():
                gain = interaction_gain(Cells(*g), Cells(*h), fixed_point.gradient_unit)
                lines.append((-gain, second, first))
        expected += [(output, first, second, -key) for key, second, first in sorted(lines)[:size]]
    assert list(zip(*(column.tolist() for column in found), strict=True)) == expected


def test_the_gain_is_what_a_fourth_parameter_adds_to_the_main_effects():
    g, h = np.array([9.0, -4.0, 2.0, 7.0]), np.array([3.0, 11.0, 6.0, 20.0])
    design = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0]])
    gradient, hessian = g @ design, design.T * (h + 1) @ design
    expected = (g @ (g / (h + 1)) - gradient @ np.linalg.solve(hessian, gradient)) / 2
    assert interaction_gain(Cells(*4 * g), Cells(*4 * h), 0.25) == pytest.approx(expected)


@pytest.mark.parametrize("form", ["lists", "bits", "bytes"])
@every_backend
def test_xor_stands_out(backend, form):
    ones = np.random.default_rng(0).random((300, 40)) < 0.5
    offsets = np.r_[0, np.cumsum(ones.sum(axis=1))]
    matrix = {
        "lists": ItemMatrix(offsets, np.int32(np.nonzero(ones)[1]), 40),
        "bits": BitMatrix.of_ones(ones, offsets),
        "bytes": ByteMatrix(
            np.array(ones.T, np.uint8, order="C"),
            tuple(Run(start, start + 2, False, False) for start in range(0, 80, 2)),
        ),
    }[form]
    labels = Labels(np.arange(300), np.int64(ones[:, 7] ^ ones[:, 33]), 2)
    with engine_on(backend, Problem(matrix, labels, Weights(np.ones(300, np.int32)))) as engine:
        (conditions,) = engine.answer([EvenSplits(engine.all_rows, 99)])
        sides, no_rules = (engine.classes[1:], [engine.all_rows]), Covers(np.zeros(0), Masks([]))
        model = Additive(LOGISTIC, *map(Masks, sides), np.zeros(1), no_rules, np.zeros(0))
        (pairs,) = engine.answer([ScreenPairs(model, Masks(map(engine.where, conditions)), 2)])
    columns = [condition.item // (matrix.n_items // 40) for condition in conditions]
    assert columns == np.argsort(abs(ones.sum(axis=0) - 150), kind="stable").tolist()
    assert {columns[pairs.first[0]], columns[pairs.second[0]]} == {7, 33}
    assert pairs.gain[0] > 10 * pairs.gain[1]
    if backend.startswith("numba") and form != "lists":
        assert "items" not in vars(matrix)
