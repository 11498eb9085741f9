"""Runs each operation of the CUDA backend beside its definition."""

import numpy as np

from gpurules.backends import scores
from gpurules.backends.contract import Jobs
from gpurules.backends.cuda.backend import CudaBackend
from gpurules.backends.matrix import ItemMatrix, Labels, Run, Weights
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reference.backend import ArrayBackend
from tests.backends.problems import Problem

N_SLOTS = 14
ALL_FORMS = scores.PLAIN_FORMS | scores.NEGATED_FORMS


def uneven_problem(n_rows, n_terms, heaviest=2**31 - 1):
    """Two columns of a table, then terms: skewed, with empty rows and one that has them all."""
    rng = np.random.default_rng(0)
    runs = (Run(0, 70, ordered=True, has_missing=True), Run(70, 74, False, True))
    lengths = rng.choice([0, 3, 40], n_rows)
    rows = [np.unique((n_terms ** rng.random(length)).astype(int)) for length in lengths]
    rows[1] = np.arange(n_terms)
    item_of_term = 74 + rng.permutation(n_terms)
    rows = [[rng.integers(70), rng.integers(70, 74), *item_of_term[row]] for row in rows]
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return Problem(
        ItemMatrix(offsets, np.concatenate(rows).astype(np.int32), 74 + n_terms, runs),
        Labels(np.arange(n_rows), rng.integers(0, 3, n_rows), 3),
        Weights(rng.integers(1, heaviest, n_rows, np.int32, endpoint=True), 2.0**-7),
    )


def assert_equal_to_definition(device, problem, seed=0, n_jobs=3, prepare=None):
    with device.active():
        backend = CudaBackend(*problem, device)
        if prepare:
            prepare(backend)
        found = dict(_results(backend, seed, n_jobs))
    for operation, expected in _results(ArrayBackend(*problem), seed, n_jobs):
        np.testing.assert_array_equal(found[operation], expected, err_msg=operation)


def _results(backend, seed, n_jobs):
    rng, device = np.random.default_rng(seed), backend.device
    backend.reserve(N_SLOTS)
    for turn in range(2):  # the second finds the masks and the scratch memory used
        _fill_masks(backend, rng)
        yield f"masks {turn}", device.download(backend.masks)[:N_SLOTS].copy()
        jobs = _random_jobs(rng, n_jobs, backend.weights.shape[0])
        yield f"weigh {turn}", device.download(backend.weigh(jobs))
        yield f"best {turn}", device.download(backend.reduce(jobs, _heuristics(rng, n_jobs)))
        job, item, counts, totals = map(device.download, backend.histogram(jobs))
        yield f"histogram {turn}", np.column_stack([job, item, counts])[counts.any(axis=1)]
        yield f"totals {turn}", totals
        more_weights = rng.integers(0, 3, (1, backend.n_rows), np.int32)
        backend.weights = backend.xp.concat([backend.weights, device.upload(more_weights)])
    keys = rng.integers(0, backend.n_items + 1, backend.n_items, np.int32)
    yield "row minima", device.download(backend.row_minima(3, device.upload(keys)))[:-1]


def _fill_masks(backend, rng):
    slots = np.arange(1 + backend.n_classes, N_SLOTS)
    ranges = []
    for slot in slots[:-3]:
        # A range is one term, or items of one column.
        start = rng.integers(backend.n_items if slot % 2 else min(backend.n_items, 74))
        stop = next((r.stop for r in backend.layout.runs if r.start <= start < r.stop), start + 1)
        ranges.append((slot, start, rng.integers(start, stop) + 1))
    backend.mark(np.array(ranges, np.int32))
    program = [(slot, 2 * slot - 1, *rng.integers(0, 2 * slot, 1)) for slot in slots[-3:]]
    backend.combine(np.array(program, np.int32))


def _random_jobs(rng, n_jobs, n_weight_slots):
    """The first covers every row."""
    covers = rng.integers(0, 2 * N_SLOTS, (n_jobs, 2)) * (rng.random((n_jobs, 2)) < 0.7)
    covers[0] = 0
    weight_slots = rng.integers(0, n_weight_slots, n_jobs)
    table = np.column_stack([weight_slots, np.full(n_jobs, 2), np.full(n_jobs, 3), covers])
    return Jobs(table.astype(np.int32), n_groups=2)


def _heuristics(rng, n_jobs):
    forms = [ALL_FORMS if rng.random() < 0.6 else rng.integers(1, 32) for _ in range(6)]
    fields = np.array(
        [
            [(kind, forms[kind], rng.random(), 1 + rng.random(), job % 2) for kind in range(6)]
            for job in range(n_jobs)
        ]
    )
    return BestConditions(fields, 2.0**-7)
