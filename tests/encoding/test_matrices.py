import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

from gpurules.encoding.inputs import sparse as blocks
from gpurules.errors import InputError
from gpurules.rules.conditions import Condition
from gpurules.rules.schema import Column
from tests.encoding.helpers import (
    DeviceMatrix,
    assert_conditions_select_their_items,
    conditions,
    dense,
    fit,
    truth,
)

ENTRY = st.tuples(st.integers(0, 4), st.sampled_from([0.0, 1.0, -1.0, 0.5]))
BINARY = np.array([[1, 0, 0, 1], [1, 0, 1, 0], [1, 0, 0, 0]])


@pytest.fixture(params=[3, 1 << 16], ids=["in blocks", "whole"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(blocks, "HOST_BLOCK", request.param)
    monkeypatch.setattr(blocks, "GPU_BLOCK", request.param)


@given(st.lists(st.lists(ENTRY, max_size=7), min_size=1, max_size=9), st.booleans())
def test_unsorted_repeated_and_zero_entries(device, block_size, rows, on_device):
    indices, data = (np.array([entry[k] for row in rows for entry in row]) for k in (0, 1))
    offsets = np.cumsum([0, *map(len, rows)])
    matrix = sp.csr_array((data, indices, offsets), shape=(len(rows), 5), copy=True)
    X = DeviceMatrix.of(matrix, device) if on_device else matrix
    encoded = fit(X, finds_measurements=False)
    assert (encoded.matrix.device is device) == on_device
    assert np.array_equal(dense(encoded), matrix.toarray() != 0)
    assert_conditions_select_their_items(encoded, X)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == (indices.tolist(), data.tolist())


def test_unsorted_rows_are_checked_for_repeats_and_not_copied(monkeypatch):
    monkeypatch.setattr(blocks, "HOST_BLOCK", 50)
    indices = np.random.default_rng(0).random((30, 40)).argsort()[:, :20].astype(np.int32).ravel()
    X = sp.csr_array((np.ones(600), indices, np.arange(31, dtype=np.int32) * 20), shape=(30, 40))
    assert np.shares_memory(fit(X).matrix.items, X.indices)
    for row in range(30):
        repeated = X.copy()
        repeated.indices[20 * row + 19] = repeated.indices[20 * row]
        assert fit(repeated).matrix.n_entries == 599
    for X.indices[7] in (-1, 40, 2**31 - 1):
        with pytest.raises(InputError, match="out of range"):
            fit(X)


def test_a_binary_array_needs_little_memory_beside_its_items():
    X = (np.random.default_rng(0).random((50, 40_000)) < 0.1).astype(np.uint8)
    tracemalloc.start()
    try:
        matrix = fit(X, binary_is_presence=True).matrix
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(matrix.items, np.nonzero(X)[1])
    assert peak < matrix.items.nbytes + X.nbytes / 4


FORMS = [sp.coo_array, sp.csc_matrix, sp.lil_matrix, sp.dok_array, sp.dia_array, sp.bsr_array]


@pytest.mark.parametrize("form", [*FORMS, np.array, np.ndarray.tolist, pd.DataFrame, np.bool_])
def test_every_form_of_a_binary_matrix(form, block_size):
    encoded = fit(form(BINARY), binary_is_presence=True)
    assert np.array_equal(dense(encoded), BINARY)
    assert encoded.schema([Condition("x2", "absent")]).columns == (Column("x2", "flag", 2),)
    assert_conditions_select_their_items(encoded, form(BINARY))
    assert_conditions_select_their_items(encoded, sp.csr_array(BINARY))


def test_binary_array_on_a_device(device, block_size):
    X = device.upload(BINARY)
    encoded = fit(X, binary_is_presence=True)
    assert np.array_equal(dense(encoded), BINARY)
    assert_conditions_select_their_items(encoded, X)


def test_only_rows_that_count_decide_what_is_binary(block_size):
    X = np.array([[0, 1, 1], [1, 0, 0], [2, 1, 0]])
    assert fit(X, binary_is_presence=True).matrix.runs
    assert not fit(X, weights=[1, 1, 0], binary_is_presence=True).matrix.runs


def test_a_wide_matrix_is_not_copied():
    X = sp.csr_matrix(([1, 1], [5, 10**9 - 1], [0, 1, 2]), shape=(2, 10**9))
    encoded = fit(X)
    assert np.shares_memory(encoded.matrix.items, X.indices)
    assert encoded.items_of("x999999999").tolist() == [10**9 - 1]
    assert encoded.items_of("x05").tolist() == []


@pytest.mark.parametrize("on_device", [False, True])
def test_measurements_are_cut_and_the_rest_is_present(device, on_device):
    rng = np.random.default_rng(0)
    hot, age = np.eye(4)[rng.integers(0, 4, 40)], rng.integers(1, 9, 40)
    change = np.where(np.arange(40) < 9, rng.normal(size=40), 0)
    matrix = sp.csr_array(np.column_stack([hot[:, :2], age, hot[:, 2:], change, np.ones(40)]))
    X = DeviceMatrix.of(matrix, device) if on_device else matrix
    encoded = fit(X)
    assert encoded.types == {"x2": "number", "x5": "number"}
    assert [c.feature for c in conditions(encoded)[:6]] == ["x0", "x1", "x3", "x4", "x6", "x2"]
    assert encoded.items_of("x4").tolist() == [3]
    assert_conditions_select_their_items(encoded, X)
    assert_conditions_select_their_items(encoded, matrix.toarray())


@pytest.mark.parametrize("vectoriser", [CountVectorizer, TfidfVectorizer, HashingVectorizer])
def test_words_stay_present_however_common(vectoriser):
    words = np.random.default_rng(0).zipf(1.3, (80, 40)) % 300
    X = vectoriser().fit_transform(" ".join(f"w{k}" for k in row) for row in words)
    assert X.getnnz(axis=0).max() > 70
    assert fit(X).types == {}


def test_prediction_on_flags():
    encoded = fit(sp.csr_array(BINARY), names=np.array(list("abcd")))
    tests = [*conditions(encoded)[2:], Condition("d", "absent"), Condition("d", "missing")]
    schema = encoded.schema(tests)
    frame = pd.DataFrame({"d": [np.nan, 0], "c": [5, 0]})
    assert truth(frame, schema, tests) == [[1, 0], [0, 0], [0, 1], [1, 0]]
    assert truth(sp.csr_array([[0, 0, 0, 1]]), schema, tests) == [[0], [1], [0], [0]]
    assert truth(sp.csr_array((0, 4)), schema, tests) == [[]] * 4
    assert truth(sp.csr_array(BINARY), schema, []) == []
    for X, cause in [
        (sp.eye(3), "X has 3 features, but .* is expecting 4 features as input"),
        (sp.csr_array([[np.nan, 0, 0, 0]]), "NaN"),
        (["some text"], "list of documents"),
        (BINARY[0], "Reshape your data"),
    ]:
        with pytest.raises(InputError, match=cause):
            truth(X, schema, tests)


@pytest.mark.parametrize(
    ("X", "settings", "cause"),
    [
        (BINARY, {"y": [0, 1]}, "X has 3 rows and y has 2"),
        (BINARY, {"names": ["a"]}, "1 names, but X has 4"),
        (BINARY, {"names": list("abca")}, "'a' occurs 2 times"),
        (BINARY, {"names": "abcd"}, "list of strings"),
        (BINARY, {"names": range(4)}, "only strings"),
        (BINARY, {"max_bins": 1}, "max_bins"),
        (BINARY, {"discretise": "mdl"}, "discretise"),
        (BINARY * 1j, {}, "Complex data not supported"),
        (np.empty((2, 0)), {}, r"0 feature\(s\)"),
        (sp.csr_array([[np.nan]]), {}, "NaN"),
        (sp.csr_array(([1], [7], [0, 1]), shape=(1, 2)), {}, "out of range"),
        ([[1, 2], [3]], {}, r"X\[1\] is not a row of 2"),
        (["aa"], {"names": ["a"]}, "documents"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "'a' occurs 2 times"),
        (pd.DataFrame({"a": [1]}), {"names": ["b"]}, "own names"),
    ],
)
def test_bad_input(X, settings, cause):
    with pytest.raises(InputError, match=cause):
        fit(X, **settings)


def test_matrices_arrays_and_documents_do_not_import_polars():
    script = (
        "import sys, numpy, scipy.sparse\n"
        "from tests.encoding.helpers import *\n"
        "for X in numpy.eye(3), scipy.sparse.eye(3), [['a'], ['b']], ['a', 'b']:\n"
        "    assert_conditions_select_their_items(fit(X), X)\n"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
