"""Bytes and bits give the answers of the same matrix as lists."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gpurules import RuleClassifier
from gpurules.backends.arrays.dense import BitMatrix, ByteMatrix
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Run, Weights
from gpurules.backends.numba import additive, dense_store
from gpurules.backends.reductions.gains import Prior
from gpurules.backends.requests import Entropies, Propose, Sketch, Weigh
from tests.backends.problems import Problem
from tests.backends.test_additive import Case
from tests.every_backend import engine_on

some = settings(max_examples=40, phases=[Phase.generate])
layouts = pytest.mark.parametrize("layout", [ByteMatrix, BitMatrix])


def both_ways(layout, rng):
    """A problem in the layout, and the same one as lists."""
    n_rows = int(rng.choice([1, 7, 64, 100, 261]))
    if layout is ByteMatrix:
        widths = rng.choice([2, 3, 70, 256], rng.integers(1, 10)).tolist()
        stops = np.cumsum(widths).tolist()
        kinds = (rng.random((len(widths), 2)) < 0.5).tolist()
        runs = tuple(Run(s - w, s, *kind) for s, w, kind in zip(stops, widths, kinds, strict=True))
        cells = rng.integers(0, widths, (n_rows, len(widths))).T.astype(np.uint8, order="C")
        flags = np.hstack([np.eye(w, dtype=bool)[c] for w, c in zip(widths, cells, strict=True)])
    else:
        flags, runs = rng.random((n_rows, rng.choice([1, 20, 90]))) < rng.random(), ()
    offsets = np.r_[0, np.cumsum(flags.sum(axis=1))]
    matrix = ByteMatrix(cells, runs) if runs else BitMatrix.of_ones(flags, offsets)
    lists = ItemMatrix(offsets, np.nonzero(flags)[1].astype(np.int32), flags.shape[1], runs)
    labels = Labels(np.arange(n_rows), rng.integers(0, 3, n_rows), 3)
    units = rng.integers(0, rng.choice([2, 2**30]), n_rows).astype(np.int32)
    units[0] = 1
    return [Problem(own, labels, Weights(units)) for own in (matrix, lists)]


@layouts
@some
@given(seed=st.integers(0, 2**32))
def test_the_lists_of_some_rows_are_those_of_the_matrix(layout, seed):
    rng = np.random.default_rng(seed)
    own, lists = both_ways(layout, rng)
    rows = np.flatnonzero(rng.random(own.matrix.n_rows) < 0.6)
    part = own._replace(matrix=own.matrix.of_rows(rows))
    assert (own.matrix.items.dtype, own.matrix.offsets.dtype) == (np.int32, np.int64)
    assert own.matrix.n_entries == len(own.matrix.items)
    np.testing.assert_array_equal(own.matrix.items, lists.matrix.items)
    np.testing.assert_array_equal(part.dense(), lists.dense()[rows])


@layouts
@some
@given(seed=st.integers(0, 2**32), backend=st.sampled_from(["numba-1", "numba-2"]))
def test_an_additive_model_needs_no_lists(layout, seed, backend):
    own, lists = both_ways(layout, np.random.default_rng(seed))

    def answers(backend, problem):
        rng = np.random.default_rng(seed)
        with engine_on(backend, problem) as engine:
            case, found = Case(engine, lists, rng), []
            roots = [(output, engine.all_rows) for output in range(3)]
            for parents in (roots, [(1, rows) for rows, _ in case.covers], roots[:1]):
                asked = Propose(case.model, parents, 9, -0.5, True, Prior(3.0, 0.03, 2.0, 0.3))
                (reply,) = engine.answer([asked])
                found += [a.tolist() for a in (reply.item, reply.negated, *reply.sums)]
            covers, spans = [rows for rows, _ in case.covers], [(0, 1), (1, engine.n_items)]
            samples, entropies = engine.answer([Sketch(covers, 20), Entropies(spans)])
            found += [entropies.tolist(), *(np.array(sample[:3]).tolist() for sample in samples)]
            return found, np.array(engine.answer([Weigh(covers, engine.classes)])).tolist()

    with (
        mock.patch.object(dense_store, "BAND_ITEMS", 16),
        mock.patch.object(additive, "SUBSET_FROM_ROWS", 1),
    ):
        assert answers(backend, own) == answers("numpy", lists)
    assert "items" not in vars(own.matrix)


def test_planted_rules_come_back_from_bits():
    rng = np.random.default_rng(0)
    X = (rng.random((300, 20_000)) < 0.4).astype(np.uint8)
    y = X[:, 17_000] & ~X[:, 1]
    with mock.patch.object(BitMatrix, "items", property(lambda _: pytest.fail("it was listed"))):
        model = RuleClassifier(backend="numba").fit(X, y)
    assert {c.subject for rule in model.rules_ for c in rule.conditions} == {"x1", "x17000"}
    assert model.score(X, y) == 1
