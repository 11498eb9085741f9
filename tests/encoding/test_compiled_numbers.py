"""Compiled and threaded binning gives the items of the array code."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import placement
from gpurules.encoding.tables import local as tables
from gpurules.errors import InputError
from tests.encoding.helpers import awkward_table, described, fit

pytest.importorskip("numba")


def compiled_on(n_jobs, *data, **options):
    with (
        mock.patch.object(placement, "pay_for", return_value=True),
        mock.patch.multiple(tables, THREADS_FROM_CELLS=1, CELLS_A_BATCH=4000),
    ):
        return fit(*data, hardware=Hardware(n_jobs=n_jobs), **options)


@settings(max_examples=30, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32),
    max_bins=st.sampled_from([2, 7, 32, 255, 256, 300]),
    discretise=st.sampled_from([None, None, "class-aware"]),
)
def test_the_items_are_the_same(seed, max_bins, discretise):
    rng = np.random.default_rng(seed)
    X = awkward_table(rng, n_rows := rng.choice([40, 1024, 5000]))
    y = (X[:, 0] > 0.3) + (X[:, 1] == 5) + (rng.random(n_rows) < 0.1).astype(int)
    y = np.column_stack([y > 0, y > 1, X[:, 2] > 0]) if seed % 4 == 0 else y
    weights = [None, rng.integers(0, 3, n_rows), rng.lognormal(0, 3, n_rows)][seed % 3]
    options = {"max_bins": max_bins, "discretise": discretise}
    expected, found = fit(X, y, weights, **options), compiled_on(2, X, y, weights, **options)
    assert described(found) == described(expected)
    np.testing.assert_array_equal(found.matrix.items, expected.matrix.items)


def test_the_first_bad_column_is_named_whatever_the_threads():
    X = np.array([[1.5, {}, 2.5, []]] * 50, object)
    with pytest.raises(InputError, match="'x1' holds a dict"):
        compiled_on(4, X)
