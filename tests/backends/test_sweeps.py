"""The sweep operator, compiled or not."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpurules.learners.additive import hessian


def swept(seed, is_compiled):
    """Some variables are taken in, and then some are taken in or out."""
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 5)), int(rng.choice([1, 5, 19])))
    covers = rng.random((*shape, 50)) < rng.choice([0.05, 0.4])
    original = covers * rng.random(50) @ covers.mT + 0.1 * np.eye(shape[1])
    gradients = rng.normal(size=shape)
    state = (original.copy(), gradients.copy(), np.zeros(shape, bool))
    with mock.patch.object(hessian, "is_numba_loaded", return_value=is_compiled):
        for share in (0.7, 0.2):
            places = np.flatnonzero(rng.random(shape) < share)
            hessian.sweep(*state, *np.divmod(places, shape[1]))
    return original, gradients, state


@given(st.integers(0, 2**32))
def test_compiled_sweeps_give_exactly_the_same_numbers(seed):
    for plain, compiled in zip(swept(seed, False)[2], swept(seed, True)[2], strict=True):
        np.testing.assert_array_equal(compiled, plain)


@given(st.integers(0, 2**32))
def test_the_swept_variables_are_solved_for(seed):
    original, gradients, state = swept(seed, False)
    for before, gradient, matrix, vector, is_in in zip(original, gradients, *state, strict=True):
        inverse = np.linalg.inv(before[np.ix_(is_in, is_in)])
        np.testing.assert_allclose(-matrix[np.ix_(is_in, is_in)], inverse, atol=1e-7)
        np.testing.assert_allclose(vector[is_in], inverse @ gradient[is_in], atol=1e-7)
