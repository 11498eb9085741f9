"""Runs each operation of the CUDA backend beside its definition."""

from unittest import mock

import numpy as np

from gpurules.backends import scores
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Run, Weights
from gpurules.backends.contract import NONE, AdditiveModel, Jobs
from gpurules.backends.cuda import backend as cuda_backend
from gpurules.backends.cuda.stores import SparseStore
from gpurules.backends.losses import FixedPoint
from gpurules.backends.reductions.conditions import BestConditions
from gpurules.backends.reductions.gains import BestGains, Prior
from gpurules.backends.reductions.screening import BestPairs, MostEven
from gpurules.backends.reductions.splits import GainRatioSplit, SplitRules, Splitter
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


def table_problem(n_rows, widths, seed=0):
    """Only columns, of all four sorts. A row's items are not in order."""
    rng, stops = np.random.default_rng(seed), np.cumsum(widths).tolist()
    flags = rng.random((len(widths), 2)) < 0.5
    runs = tuple(Run(b - w, b, *f) for b, w, f in zip(stops, widths, flags.tolist(), strict=True))
    items = np.column_stack([rng.integers(run.start, run.stop, n_rows) for run in runs])
    items[0] = np.subtract(stops, 1)
    offsets = np.arange(n_rows + 1) * len(runs)
    units = rng.integers(0, rng.choice([2, 2**31]), n_rows).astype(np.int32)
    units[0] = 1
    return Problem(
        ItemMatrix(offsets, rng.permuted(items, axis=1).ravel().astype(np.int32), stops[-1], runs),
        Labels(np.arange(n_rows), rng.integers(0, 3, n_rows), 3),
        Weights(units, 2.0**-7),
    )


def backend_on(device, problem, store=SparseStore):
    with mock.patch.object(cuda_backend, "store_for", return_value=store):
        return cuda_backend.CudaBackend(*problem, device)


def assert_equal_to_definition(device, problem, seed=0, n_jobs=3, prepare=None, store=SparseStore):
    with device.active():
        backend = backend_on(device, problem, store)
        if prepare:
            prepare(backend)
        found = dict(results_of(backend, problem, seed, n_jobs))
    for operation, expected in results_of(ArrayBackend(*problem), problem, seed, n_jobs):
        np.testing.assert_array_equal(found[operation], expected, err_msg=operation)


def results_of(backend, problem, seed, n_jobs):
    rng, device = np.random.default_rng(seed), backend.device
    backend.reserve(N_SLOTS)
    for turn in range(2):  # the second finds the masks and the scratch memory used
        _fill_masks(backend, rng)
        yield f"masks {turn}", device.download(backend.masks)[:N_SLOTS].copy()
        jobs = _random_jobs(rng, n_jobs)
        yield f"weigh {turn}", device.download(backend.weigh(jobs))
        yield f"best {turn}", device.download(backend.reduce(jobs, _heuristics(rng, n_jobs)))
        job, item, counts, totals = map(device.download, backend.histogram(jobs))
        yield f"histogram {turn}", np.column_stack([job, item, counts])[counts.any(axis=1)]
        yield f"totals {turn}", totals
        last_cover = Jobs(np.int32([[0, *jobs.covers[-1]]]), n_groups=1)
        items = device.download(backend.reduce(last_cover, MostEven(20)))
        yield f"even splits {turn}", items[items != NONE]
        yield f"splits {turn}", device.download(_splits(backend, problem.weights, rng, jobs))
        for name, result in _additive(backend, FixedPoint.of(problem.weights), rng, jobs, turn):
            yield f"{name} {turn}", device.download(result)
    yield "sketch", device.download(backend.sketch(np.int32([0, 7, 4, 9]), 12))
    keys = rng.integers(0, backend.n_items + 1, backend.n_items, np.int32)
    yield "row minima", device.download(backend.row_minima(3, device.upload(keys)))[:-1]


def _splits(backend, weights, rng, jobs):
    fixed_point, classes = FixedPoint.of(weights), 2 + 2 * np.arange(backend.n_classes)
    table = np.column_stack([np.tile(classes, (len(jobs.table), 1)), jobs.covers])
    min_weight = rng.choice([0.001, 0.02, 0.2]) * fixed_point.total * fixed_point.unit
    rules = SplitRules(min_weight, many_values=rng.choice([0, 3.5, 1000]))
    split = GainRatioSplit(Splitter(backend.layout, fixed_point), rules)
    return backend.reduce(Jobs(table.astype(np.int32), len(classes)), split)


def _additive(backend, fixed_point, rng, jobs, loss):
    n_outputs, n_rules = backend.n_classes, 7
    rules = [np.sort(rng.integers(0, n_outputs, n_rules)), rng.integers(0, 2 * N_SLOTS, n_rules)]
    counted = rng.integers(0, 2 * N_SLOTS, n_outputs) * (np.arange(n_outputs) % 2)
    if rng.random() < 0.4:
        counted[:] = counted[-1]
    tables = [2 + 2 * np.arange(n_outputs), counted, rng.integers(-300, 300, n_outputs)]
    tables += [np.transpose(rules), rng.integers(-300, 300, n_rules)]
    model = AdditiveModel(loss, fixed_point.shift, *(t.astype(np.int32) for t in tables), key=loss)
    yield "derivatives", backend.derivatives(model, 4)
    yield "margins", backend.margins(model, 3)
    outputs = np.arange(len(jobs.table), dtype=np.int32) % n_outputs
    literals = np.int32([0, *rng.integers(0, 2 * N_SLOTS, 34)])
    best_pairs = BestPairs(9, fixed_point.gradient_unit)
    for name, reduction in (("best pairs", best_pairs), ("sums of pairs", _whole_sums)):
        yield name, backend.reduce_pairs(model, outputs[:3], literals, reduction)
    for name, covers, size in (("roots", 0 * jobs.covers, 150), ("parents", jobs.covers, 3)):
        covers = np.column_stack([outputs, covers])
        least_weight = rng.choice([0, 0.02, 0.2]) * fixed_point.total * fixed_point.unit
        best = BestGains(size, -0.5, True, Prior(3.0, 0.03, 2.0, 0.3), fixed_point, least_weight)
        yield f"gains of {name}", backend.reduce_gradients(model, covers, best)
        yield f"histograms of {name}", backend.reduce_gradients(model, covers, _checksums)


def _whole_sums(device, sums):
    return device.xp.reshape(sums, (sums.shape[0], -1))


def _checksums(layout, histogram, jobs):
    """A reduction that no backend knows."""
    xp, (job, item, counts, totals) = layout.device.xp, histogram
    sums = layout.device.zeros(totals.shape[0], xp.int64)
    for group in range(4):
        layout.device.scatter_add(sums, job, counts[:, group] % 1009 * (4 * item + group + 1))
    number = layout.device.arange(totals.shape[0]) + jobs.start
    return xp.concat([xp.stack([number, sums], axis=1), totals], axis=1)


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
    if len(slots) > 3:
        seed, one_in, before = rng.integers([0, 1, 0], [2**62, 6, 100]).tolist()
        backend.sample(int(slots[0]), (0, 3), seed, one_in, before)


def _random_jobs(rng, n_jobs):
    """The first covers every row."""
    covers = rng.integers(0, 2 * N_SLOTS, (n_jobs, 2)) * (rng.random((n_jobs, 2)) < 0.7)
    covers[0] = 0
    table = np.column_stack([np.full(n_jobs, 2), np.full(n_jobs, 3), covers])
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
