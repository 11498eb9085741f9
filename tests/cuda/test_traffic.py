"""What passes between the host and the device in a whole fit, and what stays on the device."""

import gc
import re
import tracemalloc
import weakref
from collections import Counter
from functools import reduce
from operator import or_
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from gpurules import (
    BackendError,
    NegationRuleClassifier,
    OlexClassifier,
    PartClassifier,
    RipperClassifier,
    RuleClassifier,
)
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.cuda.source import Tuning
from gpurules.backends.engine import Engine, selection
from gpurules.backends.handles.ranking import PAGE_SIZE
from gpurules.backends.requests import Weigh, shape_of
from gpurules.bench.corpora import generate
from gpurules.learners.additive import problem
from tests.cuda.comparison import uneven_problem
from tests.cuda.devices import EmulatedDevice, StrictArray, as_the_gpu
from tests.cuda.emulator import TINY


class Step(NamedTuple):
    n_requests: int
    n_operations: int
    kinds: set
    launches: list
    uploads: list
    downloads: list


def data(n_entries=1500, n_terms=300, n_classes=3):
    corpus = generate(n_entries, n_terms, n_classes, mean_length=12, noise=0.05)
    return corpus.to_scipy(), corpus.labels


def fit(device, X, y, Learner=NegationRuleClassifier, **parameters):
    """The model, and the traffic of each batched step."""
    steps, answer = [], Engine.answer

    def watched(engine, requests):
        records = (device.launches, device.uploads, device.downloads)
        before = [len(record) for record in records]
        replies = answer(engine, requests)
        shapes = {(type(request).__name__, shape_of(request)) for request in requests}
        traffic = (r[n:] for r, n in zip(records, before, strict=True))
        steps.append(Step(len(requests), len(shapes), {kind for kind, _ in shapes}, *traffic))
        assert engine.n_steps == len(steps)
        return replies

    with as_the_gpu(device), mock.patch.object(Engine, "answer", watched):
        return Learner(**{"backend": "cupy", **parameters}).fit(X, y), steps


def on_numpy(X, y):
    return str(NegationRuleClassifier(backend="numpy").fit(X, y).rules_)


@pytest.mark.parametrize(("n_entries", "n_terms"), [(1500, 150), (15_000, 150), (1500, 15_000)])
def test_a_step_is_one_download_whose_size_ignores_rows_and_vocabulary(n_entries, n_terms):
    device, (X, y) = EmulatedDevice(), data(n_entries, n_terms)
    model, steps = fit(device, X, y)
    assert (model.backend_, str(model.rules_)) == ("cupy", on_numpy(X, y))
    assert len(steps) > 10
    assert all(len(step.downloads) == 1 for step in steps)
    assert len(device.downloads) <= len(steps) + 2  # the rest is the probe's
    assert max(device.downloads) <= 3 * 8 * PAGE_SIZE


@pytest.mark.parametrize("n_classes", [2, 12])
def test_launches_and_uploads_of_a_step_do_not_grow_with_the_classes(n_classes):
    _, steps = fit(EmulatedDevice(), *data(n_classes=n_classes))
    assert max(step.n_requests for step in steps) == n_classes
    for step in steps:
        assert len(step.launches) == len(set(step.launches)) <= 8
        assert len(step.uploads) <= step.n_operations


@pytest.mark.parametrize("Learner", [RipperClassifier, PartClassifier])
def test_sequential_learners_make_one_upload_an_operation_and_few_arrays(Learner):
    """Every call of the array API makes an array, and on a GPU most of them launch a kernel."""
    device, (X, y) = EmulatedDevice(), data()
    with mock.patch.object(StrictArray, "_new", side_effect=StrictArray._new) as new:
        model, steps = fit(device, X, y, Learner)
    assert model.rules_ == Learner(backend="numpy").fit(X, y).rules_
    n_operations = sum(step.n_operations for step in steps)
    assert n_operations > 20
    assert len(device.uploads) <= n_operations + 25  # the matrix, and what describes it
    assert new.call_count <= 15 * n_operations


def test_proposals_use_the_derivatives_that_the_last_step_left():
    _, steps = fit(EmulatedDevice(), *data(), RuleClassifier, max_size=6)
    proposing = [step for step in steps if step.kinds == {"Propose"}]
    assert any(step.n_requests == 2 for step in proposing)
    assert max(step.launches.count("derive") for step in proposing) <= 1
    assert sum("derive" in step.launches for step in proposing) < len(proposing) / 2
    assert all(len(step.uploads) == step.n_requests for step in proposing)


@pytest.mark.filterwarnings("ignore:in a model of this size")
@pytest.mark.parametrize("form", ["lists", "bytes"])
def test_a_sample_costs_what_it_holds_for_two_more_downloads_at_most(form):
    X, y = data(12_000)
    if form == "bytes":
        X = np.random.default_rng(0).normal(y[:, None], 1, (len(y), 2)).round(1)
    sizes = {"SAMPLED_MINORITY": 100, "SAMPLED_A_CONDITION": 1, "SAMPLED_AN_OUTPUT": 8}
    whole, device = EmulatedDevice(TINY._replace(subset_from_rows=2**31)), EmulatedDevice()
    with mock.patch.multiple(problem, **sizes):
        expected = RuleClassifier(max_size=3, backend="numpy").fit(X, y).rules_
        for gpu in (whole, device):
            assert fit(gpu, X, y, RuleClassifier, max_size=3)[0].rules_ == expected
    assert 0 < len(device.downloads) - len(whole.downloads) <= 2
    for kernel in ("add_points", "derive"):
        assert device.accesses[kernel] < 0.6 * whole.accesses[kernel]


def test_a_default_fit_takes_at_most_300_steps_of_one_download_each():
    device, (X, y) = EmulatedDevice(), data(2000, 300, 2)
    model, steps = fit(device, X, y, RuleClassifier)
    assert model.rules_ == RuleClassifier(backend="numpy").fit(X, y).rules_
    assert len(model.rules_) > 0
    assert len(steps) <= 300
    assert all(len(step.downloads) == 1 for step in steps)
    assert len(device.downloads) <= len(steps) + 2  # the rest is the probe's


@pytest.mark.filterwarnings("ignore:in a model of this size")
def test_the_launches_of_voting_do_not_grow_with_rows_vocabulary_or_classes():
    most = set()
    for size in [(1500, 600, 3), (15_000, 600, 3), (1500, 6000, 3), (1500, 600, 30)]:
        device = EmulatedDevice()
        _, steps = fit(device, *data(*size), RuleClassifier, max_size=6)
        assert all(len(step.downloads) == 1 for step in steps)
        of_masks = ("blank", "mark", "combine")
        others = [Counter(k for k in step.launches if k not in of_masks) for step in steps]
        most.add(tuple(sorted(reduce(or_, others).items())))
        assert all(
            step.launches.count(name) <= step.n_requests for step in steps for name in of_masks
        )
        assert len(device.launches) - sum(len(step.launches) for step in steps) <= 4  # the upload
    assert len(most) == 1


@pytest.mark.filterwarnings("ignore:in a model of this size")
def test_a_sketch_is_one_upload_and_one_launch_for_all_classes():
    _, steps = fit(EmulatedDevice(), *data(n_classes=12), RuleClassifier, max_size=2)
    (step,) = (step for step in steps if step.kinds == {"Sketch"})
    assert (len(step.uploads), step.launches.count("sketch")) == (1, 1)


def test_the_host_handles_nothing_the_size_of_the_entries_or_the_vocabulary():
    """Between steps, it allocates under a byte for each. In them, the device does the work."""
    # The screen for pairs holds 1,024 conditions, whatever the data, in about 500 kB.
    size, answer, peaks = 700_000, Engine.answer, []
    corpus = generate(size, size, 2, mean_length=200)

    def watched(engine, requests):
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        replies = answer(engine, requests)
        tracemalloc.start()
        return replies

    device = EmulatedDevice(Tuning(block_size=64))
    try:
        with mock.patch.object(Engine, "answer", watched):
            _, steps = fit(device, corpus.to_scipy(), corpus.labels, RuleClassifier, max_size=4)
    finally:
        tracemalloc.stop()
    assert 0 < max(peaks) < size
    assert max(sum(step.uploads + step.downloads) for step in steps) < size


@pytest.mark.parametrize("Learner", [NegationRuleClassifier, OlexClassifier])
def test_a_hundred_labels_take_the_steps_of_one(Learner):
    X, y = data()
    steps = []
    for n_labels in (2, 100):
        with mock.patch.object(Engine, "answer", autospec=True, side_effect=Engine.answer) as spy:
            Learner(backend="numpy").fit(X, np.tile((y == 0)[:, None], n_labels))
        steps.append(spy.call_count)
    assert steps[0] == steps[1] > 5


def bytes_needed(X, y, Learner=NegationRuleClassifier):
    with pytest.raises(BackendError, match=r"4,294,967,296 are free.*budget is 10$") as error:
        fit(EmulatedDevice(), X, y, Learner, memory_budget=10)
    return int(re.search(r"needs ([\d,]+) bytes", str(error.value))[1].replace(",", ""))


def test_a_small_budget_shrinks_the_batch_and_keeps_the_rules():
    X, y = data()
    model, steps = fit(EmulatedDevice(), X, y, memory_budget=bytes_needed(X, y) + 10_000)
    assert max(step.launches.count("choose") for step in steps) == 3
    assert str(model.rules_) == on_numpy(X, y)


def test_a_small_budget_proposes_for_a_few_rules_at_a_time_and_keeps_them():
    X, y = data()
    budget = bytes_needed(X, y) + 60_000
    model, steps = fit(EmulatedDevice(), X, y, RuleClassifier, max_size=6, memory_budget=budget)
    assert max(step.launches.count("select_best") for step in steps) > 3
    assert model.rules_ == RuleClassifier(max_size=6, backend="numpy").fit(X, y).rules_


def test_data_that_does_not_fit_is_refused_before_it_is_uploaded():
    device, (X, y) = EmulatedDevice(free_bytes=5000), data()
    with pytest.raises(BackendError, match=rf"needs {bytes_needed(X, y):,} bytes.*5,000 are free$"):
        fit(device, X, y)
    assert max(device.uploads) < 100


def test_masks_that_outgrow_the_budget_are_refused():
    X, y = data()
    with pytest.raises(BackendError, match="bytes of GPU memory"):
        fit(EmulatedDevice(), X, y, memory_budget=bytes_needed(X, y))


@pytest.mark.parametrize(("free_bytes", "on_gpu"), [(2**32, True), (5000, False)])
def test_auto_takes_the_gpu_for_a_large_job_that_fits(free_bytes, on_gpu):
    with mock.patch.object(selection, "GPU_FROM_SIZE", 100):
        model, _ = fit(EmulatedDevice(free_bytes=free_bytes), *data(), backend="auto")
    assert (model.backend_ == "cupy") == on_gpu


def test_auto_knows_from_the_start_whether_the_scores_will_fit():
    X, y = data()
    free_bytes = bytes_needed(X, y, RuleClassifier) - 1
    with mock.patch.object(selection, "GPU_FROM_SIZE", 100):
        voting, _ = fit(EmulatedDevice(free_bytes=free_bytes), X, y, RuleClassifier, backend="auto")
        other, _ = fit(EmulatedDevice(free_bytes=free_bytes), X, y, backend="auto")
    assert (voting.backend_ != "cupy", other.backend_) == (True, "cupy")


@pytest.mark.parametrize("Learner", [RipperClassifier, PartClassifier])
@pytest.mark.parametrize(("from_entries", "backend"), [(10**8, "numba"), (100, "cupy")])
def test_auto_gives_sequential_learners_the_gpu_only_for_many_entries(
    Learner, from_entries, backend
):
    sizes = {"GPU_FROM_SIZE": 100, "NUMBA_FROM_SIZE": 100}
    with mock.patch.multiple(selection, SEQUENTIAL_GPU_FROM_ENTRIES=from_entries, **sizes):
        model, _ = fit(EmulatedDevice(), *data(), Learner, backend="auto")
    assert model.backend_ == backend


@pytest.mark.parametrize(("is_sequential", "free_bytes"), [(True, 2**32), (False, 5000)])
def test_auto_brings_a_matrix_back_from_the_gpu(is_sequential, free_bytes):
    device, (matrix, *rest) = EmulatedDevice(free_bytes=free_bytes), uneven_problem(100, 50)
    arrays = map(device.upload, (matrix.offsets, matrix.items))
    on_gpu, replies = ItemMatrix(*arrays, matrix.n_items, matrix.runs, device), []
    settings = {"effort": selection.Effort(is_sequential=is_sequential)}
    with as_the_gpu(device), mock.patch.object(selection, "NUMBA_FROM_SIZE", 0):
        for data, backend in ((on_gpu, "auto"), (matrix, "numpy")):
            with selection.open_engine(data, *rest, backend, **settings) as engine:
                assert engine.backend.name != "cupy"
                replies += engine.answer([Weigh([engine.having(3, 40)], engine.classes)])
    assert replies[0] == replies[1]


def test_auto_leaves_a_small_job_on_the_cpu():
    device = EmulatedDevice()
    fit(device, *data(), backend="auto")
    assert not device.launches


def test_no_device_memory_outlives_a_fit_even_without_the_garbage_collector():
    X, y = np.array([[1, 0], [0, 1], [1, 1]] * 2), [0, 1, 1] * 2
    alive, new, models = weakref.WeakValueDictionary(), StrictArray._new, []

    def tracked(*arguments, **keywords):
        array = new(*arguments, **keywords)
        alive[id(array)] = array
        return array

    gc.disable()
    try:
        with mock.patch.object(StrictArray, "_new", staticmethod(tracked)):
            for _ in range(100):
                models.append(fit(EmulatedDevice(), X, y)[0])
                assert not alive
            kept = EmulatedDevice().arange(1)
            assert id(kept) in alive
    finally:
        gc.enable()
