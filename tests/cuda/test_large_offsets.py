"""Offsets past 2**32, in files with holes that cost neither memory nor disk."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpurules.backends.arrays.device import HOST
from gpurules.backends.cuda.backend import CudaBackend
from gpurules.errors import BackendError
from tests.cuda.comparison import assert_equal_to_definition, uneven_problem
from tests.cuda.devices import EmulatedDevice, StrictArray
from tests.cuda.emulator import TINY, module_of

FAR = (2**32 // TINY.tile_entries + 1) * TINY.tile_entries


@pytest.fixture
def far_out(tmp_path):
    """Makes an int32 array whose values start at `FAR`."""
    paths = []

    def make(values):
        paths.append(tmp_path / str(len(paths)))
        array = np.asarray(np.memmap(paths[-1], np.int32, "w+", shape=FAR + len(values)))
        array[FAR:] = values
        return array

    yield make
    for path in paths:
        path.unlink()


def test_the_steps_of_a_fit(far_out):
    device = EmulatedDevice()

    def move_far_out(backend):
        for values, offsets in (("entries", "offsets"), ("column_rows", "column_offsets")):
            moved = far_out(device.download(getattr(backend.store, values)))
            setattr(backend.store, values, StrictArray._new(moved, device=device.place))
            setattr(backend.store, offsets, getattr(backend.store, offsets) + FAR)

    assert_equal_to_definition(device, uneven_problem(300, 900), prepare=move_far_out)


def test_the_last_tiles_of_a_transposition(far_out):
    problem = uneven_problem(100, 60)
    matrix, columns = problem.matrix, problem.dense().T
    items, rows = far_out(matrix.items), far_out(np.zeros(matrix.n_entries))
    by_row = (items, np.int64(len(items)), np.int32(matrix.n_items))

    def run(kernel, *arguments):
        n_tiles, first = -(-len(items) // TINY.tile_entries), FAR // TINY.tile_entries
        module_of(EmulatedDevice().code).run(kernel, n_tiles, 64, arguments, 0, first)

    frequencies = np.zeros(matrix.n_items, np.uint32)
    run("count_frequencies", *by_row, frequencies)
    np.testing.assert_array_equal(frequencies, columns.sum(axis=1))

    starts = FAR + np.cumsum(frequencies, dtype=np.int64) - frequencies
    order = (np.arange(matrix.n_items, dtype=np.int32), starts, np.zeros_like(frequencies))
    run("transpose", matrix.offsets + FAR, np.int64(matrix.n_rows), *by_row, *order, items, rows)
    for column, start, size in zip(columns, starts, frequencies, strict=True):
        assert sorted(rows[start : start + size]) == np.flatnonzero(column).tolist()


def test_more_rows_than_32_bits_can_number_are_refused():
    _, labels, weights = uneven_problem(10, 10)
    matrix = SimpleNamespace(n_rows=2**31, n_items=5, n_entries=2**31, runs=(), device=HOST)
    with pytest.raises(BackendError, match="at most 2,147,483,647 rows"):
        CudaBackend(matrix, labels, weights, EmulatedDevice(free_bytes=2**50))
