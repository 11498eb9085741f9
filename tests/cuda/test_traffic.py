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

from gpurules import BackendError, NegationRuleClassifier, OlexClassifier, RuleClassifier
from gpurules.backends import selection
from gpurules.backends.cuda.source import Tuning
from gpurules.backends.engine import Engine
from gpurules.backends.ranking import PAGE_SIZE
from gpurules.bench.corpora import generate
from tests.cuda.devices import EmulatedDevice, StrictArray, as_the_gpu


class Step(NamedTuple):
    n_requests: int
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
        steps.append(Step(len(requests), *(r[n:] for r, n in zip(records, before, strict=True))))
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
        assert len(step.uploads) <= 5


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


def bytes_needed(X, y):
    with pytest.raises(BackendError, match=r"4,294,967,296 are free.*budget is 10$") as error:
        fit(EmulatedDevice(), X, y, memory_budget=10)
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
