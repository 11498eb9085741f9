"""Tables on the host that are binned and tested on a GPU."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gpurules import BackendError, RuleClassifier
from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.matrix import ItemMatrix, Run
from gpurules.backends.engine import hardware
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import order
from gpurules.encoding.labels.targets import encode_targets
from gpurules.encoding.tables import assembly
from gpurules.prediction.masks import tables as table_masks
from tests.cuda.devices import EmulatedDevice, as_the_gpu
from tests.cuda.test_cupy_data import cupy, measurements  # noqa: F401
from tests.encoding.helpers import awkward_table, dense, described, fit

X, y = measurements()
FRAME = pd.DataFrame(
    {
        "real": X[:, 0],
        "gaps": X[:, 1].astype(np.float32),
        "tiny": np.float32(1e-42) * (1 + y + np.arange(len(y)) % 2).astype(np.float32),
        "whole": X[:, 2].astype(np.int8),
        "nullable": pd.array(X[:, 1].round(), "Int32"),
        "flag": X[:, 3] > 0,
        "day": pd.to_datetime((X[:, 0] * 40 + 20_000).astype(int), unit="D"),
        "row": np.arange(len(y), dtype=np.uint64),
        "kind": np.array(["a", "b", "c"])[(y + (X[:, 3] > 0)) % 3],
        "spelled": [f"{value:.1f}%" for value in X[:, 0] + X[:, 2]],
        "note": [f"the {'red' if k else 'old'} bike of number {n}" for n, k in enumerate(y)],
    }
)
TABLES = {
    "rows": X.astype(np.float32),
    "columns": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[::-1, ::2][::-1],
    "half": X.astype(np.float16),
    "big-endian": X.astype(">f8"),
    "pandas": FRAME.drop(columns="note"),
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.table(FRAME.drop(columns=["note", "kind", "spelled"])),
}


@contextmanager
def uploading_all():
    with (
        mock.patch.object(table_masks, "SHARED_FROM_CELLS", 0),
        mock.patch.object(hardware, "GPU_FROM_BYTES", 0),
    ):
        yield


def encoded_on(device, *data, backend="cupy", memory_budget=None, **options):
    with as_the_gpu(device), uploading_all():
        return fit(*data, hardware=Hardware(backend, None, memory_budget), **options)


@settings(max_examples=12, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32),
    max_bins=st.sampled_from([2, 32, 255, 300]),
    discretise=st.sampled_from([None, None, "class-aware", "equal-width"]),
    memory_budget=st.sampled_from([None, 800_000]),
)
def test_the_items_are_the_same(seed, max_bins, discretise, memory_budget):
    rng = np.random.default_rng(seed)
    X = awkward_table(rng, n_rows := 1500)
    y = (X[:, 0] > 0.3) + (rng.random(n_rows) < 0.1).astype(int)
    y = np.column_stack([y > 0, y > 1, X[:, 2] > 0]) if seed % 4 == 0 else y
    weights = [None, rng.integers(0, 3, n_rows), rng.lognormal(0, 3, n_rows)][seed % 3]
    options = {"max_bins": max_bins, "discretise": discretise, "orders_columns": True}
    device, expected = EmulatedDevice(), fit(X, y, weights, **options)
    found = encoded_on(device, X, y, weights, memory_budget=memory_budget, **options)
    assert found.matrix.device is device
    assert described(found) == described(expected)
    np.testing.assert_array_equal(device.download(found.matrix.items), expected.matrix.items)


@pytest.mark.parametrize("form", TABLES)
def test_every_kind_of_table_gives_the_same_items(cupy, form):  # noqa: F811
    options = {"max_bins": 32, "orders_columns": True}
    expected = fit(TABLES[form], y, **options)
    found = fit(TABLES[form], y, hardware=Hardware("cupy"), **options)
    assert found.matrix.device is not HOST
    assert (described(found), found.ignored) == (described(expected), expected.ignored)
    np.testing.assert_array_equal(dense(found), dense(expected))


@pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")
@pytest.mark.parametrize("form", ["rows", "pandas", "polars"])
def test_a_fit_and_its_predictions_are_the_same(cupy, form):  # noqa: F811
    table, settings = TABLES[form], {"max_bins": 32, "max_size": 8}
    expected = RuleClassifier(backend="numpy", **settings).fit(table, y)
    labels, probabilities = expected.predict(table), expected.predict_proba(table)
    reasons = expected.rules_.explain(table)
    with uploading_all():
        model = RuleClassifier(**settings).fit(table, y)
        assert (model.backend_, model.rules_) == ("cupy", expected.rules_)
        np.testing.assert_array_equal(model.predict(table), labels, strict=True)
        np.testing.assert_array_equal(model.predict_proba(table), probabilities, strict=True)
        assert model.rules_.explain(table) == reasons


def test_the_waits_grow_with_neither_rows_nor_columns_and_a_cell_goes_up_once():
    waits = set()
    for shape in [(20_000, 2), (200_000, 2), (20_000, 20)]:
        device, X = EmulatedDevice(), np.random.default_rng(0).random(shape, np.float32)
        encoded_on(device, X, X[:, 0] > 0.3, orders_columns=True, binary_is_presence=True)
        waits.add(len(device.downloads))
        assert max(device.downloads) < 8000 * shape[1]
        assert X.nbytes < sum(device.uploads) < X.nbytes + 24 * shape[0] + 30_000 * shape[1]
    assert len(waits) == 1
    assert waits.pop() < 20


def test_a_small_budget_uploads_and_bins_a_few_columns_at_a_time():
    X, device = np.random.default_rng(0).random((2000, 16)), EmulatedDevice()
    with mock.patch.object(device.xp, "argsort", wraps=device.xp.argsort) as sort:
        found = encoded_on(device, X, memory_budget=600_000)
    assert found.matrix.device is device
    assert {call.args[0].shape for call in sort.call_args_list} == {(1, 2000)}
    assert max(device.uploads) < X.nbytes / 8
    assert described(found) == described(fit(X))


@pytest.mark.parametrize("limit", [{"free_bytes": 20_000}, {"memory_budget": 20_000}])
def test_the_host_bins_and_tests_what_the_card_has_no_room_for(limit):
    device = EmulatedDevice(free_bytes=limit.get("free_bytes", 2**32))
    model = RuleClassifier(max_size=4, memory_budget=limit.get("memory_budget"))
    with as_the_gpu(device), uploading_all():
        labels = model.fit(X, y).predict(X)
    assert max(device.uploads) < 100  # the probe's
    np.testing.assert_array_equal(labels, RuleClassifier(max_size=4).fit(X, y).predict(X))


@pytest.mark.parametrize("max_bins", [32, 300])
def test_the_measurements_of_a_sparse_matrix_are_binned_there_too(cupy, max_bins):  # noqa: F811
    matrix = scipy.sparse.csr_array(np.column_stack([X[:, 3] > 0, X[:, 0], X[:, 2] > 0]))
    on_gpu, on_host = (
        RuleClassifier(max_size=4, max_bins=max_bins, backend=backend).fit(matrix, y)
        for backend in ("cupy", "numpy")
    )
    assert "number" in [column.type for column in on_host.rules_.schema.columns]
    assert on_gpu.rules_ == on_host.rules_


def test_the_host_takes_over_from_a_card_that_runs_out_of_memory():
    device = EmulatedDevice()
    with mock.patch.object(device, "scatter", side_effect=BackendError("out of memory")):
        found = encoded_on(device, X, y, backend="auto")
    assert found.matrix.device is HOST
    assert described(found) == described(fit(X, y))


def test_prediction_waits_once_a_column_and_leaves_a_few_rows_on_the_host():
    model = RuleClassifier(max_size=8).fit(X, y).set_params(backend="cupy")
    with as_the_gpu(device := EmulatedDevice()):
        expected = model.predict(X)
        assert not device.uploads
        with uploading_all():
            np.testing.assert_array_equal(model.predict(X), expected, strict=True)
    assert device.launches.count("tally") == 1
    probes = device.launches.count("combine")
    assert len(device.downloads) == probes + len(model.rules_.schema.columns) + 1


@pytest.mark.parametrize("columns_on_gpu", [False, True])
@pytest.mark.parametrize("text_on_gpu", [False, True])
def test_blocks_are_joined_from_any_device(columns_on_gpu, text_on_gpu):
    gpu, labels = EmulatedDevice(), encode_targets([0, 1, 1, 0]).labels
    device, holder = (gpu if on_gpu else HOST for on_gpu in (columns_on_gpu, text_on_gpu))
    column = np.array([1, 0, 0, 1], np.uint8)
    lists = np.array([0, 0, 2, 3, 3]), np.array([2, 0, 1], np.int32)
    blocks = [ItemMatrix(*map(holder.upload, lists), 3, device=holder), device.upload(column)]
    with gpu.active():
        matrix = assembly.side_by_side(device, 4, blocks, [3, 2], (Run(3, 5, False, False),))
        keys = order.column_keys(device, blocks, labels, np.ones(4, np.int32))
    assert matrix.device is (gpu if columns_on_gpu or text_on_gpu else HOST)
    assert matrix.device.download(matrix.offsets).tolist() == [0, 1, 4, 6, 7]
    assert matrix.device.download(matrix.items).tolist() == [4, 2, 0, 3, 1, 3, 4]
    on_host = [ItemMatrix(*lists, 3), column]
    assert keys.tolist() == order.column_keys(HOST, on_host, labels, np.ones(4, np.int32)).tolist()
