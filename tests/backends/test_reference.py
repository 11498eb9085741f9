"""The reference's ways to spare work and memory change no result."""

from unittest import mock

import numpy as np
import pytest

from gpurules.backends.arrays import device
from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.reductions import gains
from gpurules.backends.reference import additive, backend, histograms
from gpurules.backends.reference.backend import ArrayBackend
from tests.cuda.comparison import results_of, table_problem, uneven_problem

OTHER_WAYS = {
    "small passes": [
        (device, "MEMBERS_A_PRODUCT", 50),
        (backend, "MEMBERS_A_PASS", 1),
        (additive, "MASK_BITS_A_PASS", 1),
        (additive, "SCORES_A_PASS", 1),
        (additive, "ENTRIES_A_BATCH", 1),
        (additive, "SUMS_A_PRODUCT", 1),
        (histograms, "ENTRIES_A_PRODUCT", 1),
        (additive, "CELLS_A_PASS", 100),
    ],
    "overlaps by pairs": [(additive, "DENSE_FROM", 1)],
    "overlaps by pairs, in small passes": [
        (additive, "DENSE_FROM", 1),
        (additive, "CELLS_A_PASS", 9),
    ],
    "no shortlist": [(gains, "SHORTLISTED_FROM", 10**9)],
    "always a shortlist": [(gains, "SHORTLISTED_FROM", 0)],
}


@pytest.mark.parametrize("way", OTHER_WAYS)
@pytest.mark.parametrize("problem", [uneven_problem(300, 900), table_problem(200, [3, 40, 9])])
def test_another_way_gives_the_same(way, problem, monkeypatch):
    def results():
        return [dict(results_of(ArrayBackend(*problem), problem, seed, 4)) for seed in range(2)]

    expected = results()
    for setting in OTHER_WAYS[way]:
        monkeypatch.setattr(*setting)
    np.testing.assert_equal(results(), expected)


@pytest.mark.parametrize("lengths", [[], [0, 0], [3, 0, 70, 1, 0], [0, 9, 9, 9]])
def test_the_hosts_primitives_equal_the_portable_ones(lengths):
    rng, offsets = np.random.default_rng(0), np.cumsum([0, *lengths])
    members = rng.integers(0, 7, offsets[-1], np.int32)
    by_line, by_list = (rng.integers(-(2**55), 2**55, (n, 3)) for n in (7, len(lengths)))
    words = rng.integers(0, 2**64, len(lengths), np.uint64)

    def results(own):
        sums = (
            own.gather_sums(offsets, members, by_line),
            own.scatter_sums(offsets, members, by_list, 7),
        )
        return [*sums, own.unpack(words)]

    with mock.patch.object(device, "MEMBERS_A_PRODUCT", 8):
        np.testing.assert_equal(results(HOST), results(Device()))
