"""The sweep operator, compiled or not."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.requests import Derivatives
from gpurules.encoding import kernels
from gpurules.learners.additive.sweeps import TINY, Blocks


def random_blocks(rng):
    """Of random rules in two outputs, and the rules' Hessian within blocks."""
    n_rules, width = int(rng.integers(1, 40)), int(rng.choice([1, 5, 19]))
    output, ridge = np.sort(rng.integers(0, 2, n_rules)), rng.random(n_rules) + 0.1
    curvatures, covers = rng.random((2, 50)), rng.random((n_rules, 50)) < 0.4
    totals, own = curvatures.sum(axis=1), (covers * curvatures[output]).sum(axis=1)
    block = np.arange(n_rules) // width
    are_related = (output[:, None] == output) & (block[:, None] == block)
    shared, overlaps = (
        (covers * curvatures[output]) @ covers.T * are_related,
        np.zeros((n_rules, width)),
    )
    for rule, other in zip(*np.nonzero(are_related), strict=True):
        overlaps[rule, other % width] = shared[rule, other]
    fit = SimpleNamespace(
        model=SimpleNamespace(votes=SimpleNamespace(output=output, ridge=ridge)),
        derivatives=Derivatives(0.0, None, np.r_[totals, own], overlaps),
    )
    hessian = shared - are_related * np.outer(own / totals[output], own) + np.diag(ridge + TINY)
    return Blocks(SimpleNamespace(n_outputs=2, stiffness=1.0), fit), hessian


def swept(seed, is_compiled):
    """Some rules are taken in, and then some are taken in or out."""
    rng = np.random.default_rng(seed)
    blocks, hessian = random_blocks(rng)
    blocks.vector = blocks.of(rng.normal(size=blocks.n_rules))
    with mock.patch.object(kernels, "are_loaded", return_value=is_compiled):
        for share in (0.7, 0.2):
            blocks.sweep_all(rng.random(blocks.n_rules) < share)
    return blocks, hessian


@given(st.integers(0, 2**32))
def test_compiled_sweeps_give_exactly_the_same_numbers(seed):
    (plain, _), (compiled, _) = swept(seed, False), swept(seed, True)
    for name in ("matrix", "vector", "is_swept"):
        np.testing.assert_array_equal(getattr(compiled, name), getattr(plain, name))


@given(st.integers(0, 2**32))
def test_the_swept_rules_take_a_newton_step(seed):
    blocks, hessian = swept(seed, False)
    rng, moves = np.random.default_rng(seed), blocks.by_rule(blocks.is_swept)
    is_member, gradients = moves | (rng.random(len(moves)) < 0.5), rng.normal(size=len(moves))
    expected = np.zeros(len(moves))
    expected[moves] = np.linalg.solve(hessian[np.ix_(moves, moves)], gradients[moves])
    found = blocks.solver(is_member)(gradients[is_member])
    np.testing.assert_allclose(found, expected[is_member], atol=1e-7)
