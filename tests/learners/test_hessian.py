"""The Hessian's blocks, and the exchange step on them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from gpurules.backends.arrays.matrix import ItemCondition, ItemMatrix, Labels, Weights
from gpurules.backends.engine.selection import open_engine
from gpurules.backends.handles.additive import Masks
from gpurules.backends.losses import LOGISTIC
from gpurules.learners.additive.hessian import Hessian
from gpurules.learners.additive.model import Model, Rule, Rules
from gpurules.learners.additive.problem import Language, Problem
from gpurules.learners.additive.refit import refit
from gpurules.learners.additive.selection import Selection
from gpurules.learners.search import run
from gpurules.learners.task import Budget


def engine_of(has, truth):
    offsets, (rows, classes) = np.r_[0, has.sum(axis=1).cumsum()], np.nonzero(truth)
    matrix = ItemMatrix(offsets, np.nonzero(has)[1].astype(np.int32), has.shape[1])
    labels = Labels(rows, classes, truth.shape[1])
    return open_engine(matrix, labels, Weights(np.ones(len(has), np.int32)), "numpy")


def problem_of(engine):
    language, rows = Language(True, None, 1, True, None), [engine.all_rows] * len(engine.classes)
    problem = Problem(engine, LOGISTIC, language, Budget(), Masks(engine.classes), Masks(rows))
    return run(engine, problem.weighed())


def model_of(problem, outputs, weights, ridge):
    """Its rule number k has the term k."""
    conditions = [(ItemCondition(k),) for k in range(len(outputs))]
    records = [Rule(k, 1, ridge, 0, 1, 0, c, c) for k, c in zip(outputs, conditions, strict=True)]
    rules = Rules.of(records, map(problem.engine.cover, conditions))
    return Model(rules, np.zeros(problem.n_outputs), np.array(weights, float))


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_the_swept_rules_take_a_newton_step(seed):
    rng = np.random.default_rng(seed)
    outputs = np.sort(rng.integers(0, 3, rng.integers(1, 12)))
    has, truth = rng.random((60, len(outputs))) < 0.4, rng.random((60, 3)) < 0.5
    with engine_of(has, truth) as engine:
        problem = problem_of(engine)
        model = model_of(problem, outputs, np.zeros(len(outputs)), ridge=0.5)
        _, hessian = run(engine, Hessian.at(problem, model, problem))
    moves, gradients = rng.random(len(outputs)) < 0.7, rng.normal(size=len(outputs))
    hessian.sweep_all(moves)
    centred = has - has.mean(axis=0)
    exact = centred.T @ centred / 4 * (outputs[:, None] == outputs) + 0.5 * np.eye(len(outputs))
    expected = np.zeros(len(outputs))
    expected[moves] = np.linalg.solve(exact[np.ix_(moves, moves)], gradients[moves])
    found = hessian.solver(np.ones(len(outputs), bool))(gradients)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_candidate_that_gains_next_to_nothing_enters_if_it_replaces_two_rules(seed):
    rng = np.random.default_rng(seed)
    kind, other = rng.integers(0, 4, 4000), rng.random(4000) < 0.5
    has = np.column_stack([kind == 0, kind == 1, kind <= 1, other])
    truth = (rng.random(4000) < expit(1.0 * has[:, 2]))[:, None]
    with engine_of(has, truth) as engine:
        problem = problem_of(engine)
        model = model_of(problem, [0] * 4, [1, 1, 0, 0], ridge=0.1)
        fit, hessian = run(engine, Hessian.at(problem, model, problem))
        is_old = model.weights > 0
        hessian.sweep_all(is_old)
        fit = run(engine, refit(problem, fit, hessian, np.ones(4, bool), 8))
        selection = Selection(problem, *run(engine, Hessian.at(problem, fit.model, problem)))
    selection.admit(10.0, Budget())
    assert selection.is_kept.tolist() == [True, True, False, False]
    selection.exchange(10.0, is_bold=False)
    selection.eliminate(10.0, Budget())
    assert selection.is_kept.tolist() == [False, False, True, False]
