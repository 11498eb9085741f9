"""The kernels give exactly what the array-API definition gives."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gpurules.backends import scores
from gpurules.backends.arrays import bits, logarithm
from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import NONE, AdditiveModel, Jobs
from gpurules.backends.cuda.backend import store_for
from gpurules.backends.cuda.source import Tuning
from gpurules.backends.cuda.stores import BitStore, ByteStore, SparseStore
from gpurules.backends.losses import LOGISTIC, FixedPoint
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reductions.gains import BestGains, Prior
from tests.backends.problems import random_problem
from tests.cuda.comparison import (
    ALL_FORMS,
    assert_equal_to_definition,
    backend_on,
    table_problem,
    uneven_problem,
)
from tests.cuda.emulator import TINY


def two_classes(offsets, items, n_items, classes):
    n_rows = len(classes)
    return (
        ItemMatrix(np.array(offsets, np.int64), np.array(items, np.int32), n_items),
        Labels(np.arange(n_rows), np.array(classes), 2),
        Weights(np.ones(n_rows, np.int32)),
    )


ALL_ROWS = Jobs(np.array([[2, 3, 0]], np.int32), n_groups=2)
ANY_CONDITION = BestConditions(np.array([[scores.Heuristic(scores.LAPLACE, ALL_FORMS)]]), 1.0)


@pytest.mark.parametrize("store", [SparseStore, BitStore])
@settings(max_examples=15, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_small_problems(device_with, store, seed):
    assert_equal_to_definition(device_with(TINY), random_problem(seed), seed, store=store)


@settings(max_examples=8, phases=[Phase.generate])
@given(
    n_rows=st.sampled_from([1, 64, 150]),
    widths=st.lists(st.sampled_from([2, 3, 40, 256]), min_size=1, max_size=9),
    seed=st.integers(0, 2**32),
)
def test_small_tables(device_with, n_rows, widths, seed):
    problem = table_problem(n_rows, widths, seed)
    assert_equal_to_definition(device_with(TINY), problem, seed, store=ByteStore)


@pytest.mark.parametrize("store", [ByteStore, BitStore])
def test_dense_stores_with_more_words_than_a_block_has_threads(device_with, store):
    assert_equal_to_definition(device_with(TINY), table_problem(4200, [3, 2, 5]), store=store)


@pytest.mark.parametrize("store", [ByteStore, BitStore])
def test_dense_stores_with_the_shipped_tuning(device_with, store):
    assert_equal_to_definition(device_with(Tuning()), table_problem(600, [256] * 13), store=store)


def test_the_store_suits_the_matrix():
    def flags(share):
        rows = scipy.sparse.csr_array(np.random.default_rng(0).random((128, 50)) < share)
        return ItemMatrix(rows.indptr, rows.indices, 50)

    tables = (table_problem(64, widths).matrix for widths in ([256, 2], [257, 2]))
    matrices = [*tables, uneven_problem(64, 900).matrix, flags(0.1), flags(0.03)]
    expected = [ByteStore, SparseStore, SparseStore, BitStore, SparseStore]
    assert list(map(store_for, matrices)) == expected


@pytest.mark.parametrize("size", [1, 70])
def test_of_many_equal_gains_the_lowest_items_are_listed(device_with, size):
    """More than a block's threads, so the selection has to go on from the gains to the codes."""
    device, items = device_with(TINY), np.arange(700)[::-1]
    problem = two_classes([0, 700, 700], items, 700, [1, 0])
    tables = ([4], [0], [0], np.zeros((0, 2)), [])
    model = AdditiveModel(LOGISTIC, 0, *(np.array(own, np.int32) for own in tables), key=0)
    best = BestGains(size, 0.0, True, Prior(3.0, 0.03, 2.0, 0.3), FixedPoint.of(problem[2]))
    lines = backend_on(device, problem).reduce_gradients(model, np.zeros((1, 2), np.int32), best)
    assert device.download(lines)[0, 5::5].tolist() == list(range(0, 2 * size, 2))


@pytest.mark.parametrize("heaviest", [1, 2**31 - 1])
def test_the_shipped_tuning(device_with, heaviest):
    tuning, problem = Tuning(), uneven_problem(5000, 13_000, heaviest)
    assert problem.matrix.n_items > tuning.hot_items
    assert problem.matrix.n_entries > tuning.tile_entries
    assert_equal_to_definition(device_with(tuning), problem)


def test_more_lines_than_a_warp_has_lanes(device_with):
    assert_equal_to_definition(device_with(TINY), uneven_problem(200, 900), n_jobs=40)


@pytest.mark.parametrize("n_items", [0, 3])
def test_a_matrix_with_no_entries(device_with, n_items):
    device = device_with(TINY)
    backend = backend_on(device, two_classes([0, 0, 0], [], n_items, [0, 1]))
    result = device.download(backend.reduce(ALL_ROWS, ANY_CONDITION))
    assert result.tolist() == [[1, 1, NONE, 0, 0]]
    assert device.download(backend.histogram(ALL_ROWS).counts).tolist() == [[0, 0]] * n_items


def test_a_tie_goes_to_the_lowest_item_though_another_is_more_frequent(device_with):
    device = device_with(TINY)
    backend = backend_on(device, two_classes([0, 2, 3, 4], [0, 1, 1, 1], 2, [0, 1, 1]))
    assert device.download(backend.store.entries).tolist() == [1, 0, 0, 0]
    only_positives = Jobs(np.array([[2, 3, 2]], np.int32), n_groups=2)
    result = device.download(backend.reduce(only_positives, ANY_CONDITION))
    assert result.tolist() == [[1, 0, 0, 1, 0]]


def test_a_histogram_of_many_groups_in_several_parts(device_with):
    device, problem = device_with(TINY), uneven_problem(100, 50)
    backend = backend_on(device, problem)
    backend.batch_limit = lambda n_groups: 2
    histogram = backend.histogram(Jobs(np.array([[2, 4, 6, 0]], np.int32), n_groups=3))
    by_class = np.eye(3, dtype=np.int64)[problem.labels.classes] * problem.weights.units[:, None]
    np.testing.assert_array_equal(device.download(histogram.counts), problem.dense().T @ by_class)


@pytest.mark.parametrize("kind", [scores.CHI_SQUARE, scores.LAPLACE, scores.GAIN])
def test_scores_have_the_same_bits(device_with, kind):
    """A last bit rarely changes a winner, so this reads the scores that `choose` leaves."""
    device, rng, n_jobs = device_with(TINY), np.random.default_rng(kind), 200
    # Each job covers four rows of its own: a positive and a negative with the item, and without.
    units = rng.integers(1, 2 ** rng.integers(1, 32, (n_jobs, 4))).astype(np.int32)
    offsets = np.cumsum([0, *[1, 0, 1, 0] * n_jobs])
    matrix, labels, _ = two_classes(offsets, [0, 0] * n_jobs, 1, [0, 0, 1, 1] * n_jobs)
    backend = backend_on(device, (matrix, labels, Weights(units.ravel())))
    backend.reserve(3 + n_jobs)
    for job in range(n_jobs):
        backend.load(3 + job, bits.pack(HOST, np.arange(4 * n_jobs) // 4 == job), HOST)
    jobs = Jobs(np.array([[2, 3, 2 * (3 + job)] for job in range(n_jobs)], np.int32), n_groups=2)
    launch, arguments_of = device.launch, {}

    def watched(kernel, *arguments):
        arguments_of[kernel] = arguments
        launch(kernel, *arguments)

    device.launch = watched
    backend.reduce(
        jobs, BestConditions(np.tile([kind, scores.PRESENT, 0.3, 1.7, 0], (n_jobs, 1, 1)), 1.0)
    )
    finalists = device.download(arguments_of["finish"][-2])

    p, other_p, n, other_n = units.T.astype(np.float64)
    ln = np.vectorize(logarithm.ln)
    counts = scores.Contingency(p, n, p + other_p, n + other_n, 0.3, 1.7)
    value, admitted = scores.kind_of(kind).formula(counts, ln)
    assert admitted.sum() > 50
    np.testing.assert_array_equal(finalists[:, 1] != NONE, admitted)
    np.testing.assert_array_equal(finalists[admitted, 0], value[admitted].view(np.int64))


@pytest.mark.parametrize(
    ("position", "wrong", "error", "message"),
    [
        (0, lambda d: np.zeros((3, 1), np.uint64), TypeError, "masks of combine"),
        (0, lambda d: d.zeros((3, 1), d.xp.int64), TypeError, "uint64"),
        (0, lambda d: d.zeros((3, 2), d.xp.uint64)[:, :1], TypeError, "contiguous"),
        (1, lambda d: 1.0, TypeError, "integer"),
        (4, lambda d: 2**31, OverflowError, "int32"),
        (4, lambda d: np.int64(2**31), OverflowError, "int32"),
        (5, lambda d: 0, TypeError, "takes 5 arguments"),
    ],
)
def test_wrong_arguments_never_reach_a_kernel(device_with, position, wrong, error, message):
    device = device_with(TINY)
    arguments = [device.zeros((3, 1), device.xp.uint64), 1, device.zeros(2, device.xp.int32), 1, 2]
    device_with(TINY).launch("combine", 1, *arguments)
    arguments[position : position + 1] = [wrong(device)]
    with pytest.raises(error, match=message):
        device.launch("combine", 1, *arguments)
