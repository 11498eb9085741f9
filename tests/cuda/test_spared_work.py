"""What the backend keeps between requests, or skips, never changes a result."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import AdditiveModel
from gpurules.backends.cuda.backend import CudaBackend
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.cuda.stores import BitStore, ByteStore, SparseStore
from gpurules.backends.losses import LOGISTIC, SOFTMAX, FixedPoint
from gpurules.backends.reductions.gains import BestGains, Prior
from gpurules.backends.reductions.screening import BestPairs
from gpurules.backends.reference.backend import ArrayBackend
from tests.cuda.comparison import backend_on, table_problem, uneven_problem
from tests.cuda.emulator import TINY

PRIOR = Prior(3.0, 0.03, 2.0, 0.3)
ROOTS = np.int32([[0, 0], [1, 0], [2, 0]])
SAMPLE, RULE, OTHER = 4, 5, 6


def model_of(loss, weights, rows=0, start=(0, 0, 0), rules=(), key=0):
    tables = ([2, 4, 6], [rows] * 3, start, np.reshape(rules, (-1, 2)), [200] * len(rules))
    return AdditiveModel(loss, FixedPoint.of(weights).shift, *map(np.int32, tables), key)


def rare_terms(seed, heaviest=1, n_rows=150, n_terms=400):
    """Each term is in up to 12 rows, and many are in those of one class alone."""
    rng, has = np.random.default_rng(seed), np.zeros((n_rows, n_terms), bool)
    classes = rng.choice(3, n_rows, p=[0.15, 0.25, 0.6])
    for term in range(n_terms):
        among = np.flatnonzero((classes == rng.integers(3)) | (rng.random() < 0.5))
        has[rng.choice(among, 12 // rng.integers(1, 13)), term] = True
    rows = scipy.sparse.csr_array(has)
    return (
        ItemMatrix(rows.indptr.astype(np.int64), rows.indices, n_terms),
        Labels(np.arange(n_rows), classes, 3),
        Weights(rng.integers(1, heaviest, n_rows, np.int32, endpoint=True), 0.5),
    )


@settings(max_examples=40, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_no_rare_term_that_is_among_the_best_is_skipped(device_with, seed):
    rng, device = np.random.default_rng(seed), device_with(TINY._replace(stretch=8))
    problem = rare_terms(seed, heaviest=rng.choice([1, 1, 3, 1000]))
    # Scores far from the truth make gradients as large as the bound allows.
    start = rng.choice([0, -600, 600, -3000, -3000], 3)
    model = model_of(rng.choice([SOFTMAX, LOGISTIC]), problem[2], start=start)
    limits = (rng.choice([1, 5, 60, 400]), max(rng.uniform(-1, 4), -0.5), rng.random() < 0.5)
    best = BestGains(*limits, PRIOR, FixedPoint.of(problem[2]), rng.choice([0.0, 1.5]))
    found = backend_on(device, problem).reduce_gradients(model, ROOTS, best)
    expected = ArrayBackend(*problem).reduce_gradients(model, ROOTS, best)
    np.testing.assert_array_equal(device.download(found), expected)


def test_terms_too_rare_to_gain_enough_are_not_read():
    from tests.cuda.devices import EmulatedDevice

    problem, device = rare_terms(0, n_terms=20_000), EmulatedDevice(TINY._replace(stretch=12))
    model = model_of(SOFTMAX, problem[2], start=(-500, -300, 0))
    best = BestGains(5, 12.0, True, PRIOR, FixedPoint.of(problem[2]))
    backend_on(device, problem).reduce_gradients(model, ROOTS, best)
    # Summing an entry takes two reads: of its row, and of that row's derivatives.
    assert 0 < device.accesses["offer_rare"] < len(ROOTS) * problem[0].n_entries


def changing_masks(backend, problem):
    """The results for the same model on a sample, after each way in which its masks can change."""
    fixed_point, n_rows = FixedPoint.of(problem.weights), problem.matrix.n_rows
    best = BestGains(5, -0.5, True, PRIOR, fixed_point)
    parents = np.int32([[0, 2 * OTHER], [2, 2 * OTHER + 1]])
    changes = [
        lambda: backend.mark(np.int32([[RULE, 0, 20], [OTHER, 10, 50]])),
        lambda: backend.mark(np.int32([[RULE, 5, 60]])),
        lambda: backend.combine(np.int32([[OTHER, 2 * RULE, 3]])),
        lambda: backend.reserve(100),
        lambda: backend.load(RULE, bits.pack(HOST, np.arange(n_rows) % 3 == 0), HOST),
        lambda: backend.sample(RULE, (5,), 1, 2),
        lambda: backend.sample(SAMPLE, (0,), 2, 4),
    ]
    backend.reserve(7)
    backend.sample(SAMPLE, (0,), 1, 3)
    for key, change in enumerate(changes):
        change()
        model = model_of(SOFTMAX, problem.weights, 2 * SAMPLE, rules=[(1, 2 * RULE)], key=key)
        yield backend.reduce_gradients(model, ROOTS, best)
        yield backend.reduce_gradients(model, parents, best)
        yield backend.derivatives(model, 1)
        yield backend.margins(model, 50)
        literals, pairs = np.int32([0, 2 * OTHER, 4]), BestPairs(2, fixed_point.gradient_unit)
        yield backend.reduce_pairs(model, ROOTS[:, 0], literals, pairs)


def assert_follows_the_masks(backend, problem):
    expected = changing_masks(ArrayBackend(*problem), problem)
    for found, right in zip(changing_masks(backend, problem), expected, strict=True):
        np.testing.assert_array_equal(backend.device.download(found), right)


@pytest.mark.parametrize("store", [SparseStore, ByteStore, BitStore])
def test_a_kept_model_and_its_subset_follow_the_masks(device_with, store):
    problem = uneven_problem(300, 60) if store is SparseStore else table_problem(300, [70, 4], 1)
    with mock.patch.object(store, "of_rows", autospec=True, side_effect=store.of_rows) as of_rows:
        assert_follows_the_masks(backend_on(device_with(TINY), problem, store), problem)
    assert of_rows.call_count == 2  # one for each sample


def test_without_room_for_a_subset_the_model_stays_on_all_the_rows(device_with):
    problem = uneven_problem(300, 900)
    with mock.patch.object(SparseStore, "of_rows") as of_rows:
        backend = CudaBackend(*problem, device_with(TINY), memory_budget=400_000)
        assert_follows_the_masks(backend, problem)
    assert not of_rows.called


@pytest.mark.parametrize("n_rows", [1, 64, 9000, 64 * 64 * 24 + 70])
def test_a_sample_of_more_rows_than_one_block_takes(device_with, n_rows):
    device, problem = device_with(TINY), table_problem(n_rows, [2])
    backends = backend_on(device, problem, ByteStore), ArrayBackend(*problem)
    for backend in backends:
        backend.reserve(5)
        backend.sample(4, (3, 5), 2**61, 3, before=7)
    np.testing.assert_array_equal(device.download(backends[0].masks[4, :]), backends[1].masks[4])


@pytest.mark.parametrize("size", [1, 20, 100])
@pytest.mark.parametrize("widths", [[2], [6, 7], [200, 200]])
def test_a_sketch_joins_equal_rows_across_the_passes_of_a_block(device_with, widths, size):
    device, problem = device_with(TINY), table_problem(700, widths, seed=1)
    literals = np.int32([0, 1, 2, 5])
    found = backend_on(device, problem, ByteStore).sketch(literals, size)
    expected = ArrayBackend(*problem).sketch(literals, size)
    np.testing.assert_array_equal(device.download(found), expected)


def test_arrays_are_checked_at_the_first_launch_and_numbers_at_every_one(device_with):
    device = device_with(TINY)
    arrays = device.zeros((3, 1), device.xp.uint64), 1, device.zeros(2, device.xp.int32), 1
    with mock.patch.object(device, "is_plain", side_effect=device.is_plain) as is_plain:
        for _ in range(3):
            CudaDevice.launch(device, "combine", 1, *arrays, 2)
    assert is_plain.call_count == 2
    with pytest.raises(OverflowError):
        CudaDevice.launch(device, "combine", 1, *arrays, 2**31)
