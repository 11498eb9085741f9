import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from gpurules.encoding.targets import encode_targets
from gpurules.encoding.weights import encode_weights
from gpurules.errors import InputError

COLUMNS = [list, np.array, pd.Series, pl.Series, pa.array, lambda y: pa.chunked_array([y])]
COLUMNS += [lambda y: np.array(y, object), lambda y: pd.Series(y, dtype="category")]


def pairs(targets):
    return list(zip(targets.labels.rows.tolist(), targets.labels.classes.tolist(), strict=True))


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("classes", [["a", "東京"], [False, True], [-1, 1], [3.0, 7.0]])
def test_labels_keep_their_type(column, classes):
    targets = encode_targets(column([classes[1], classes[0], classes[1]]))
    assert repr(targets.classes.tolist()) == repr(classes)
    assert (targets.form, pairs(targets)) == ("single", [(0, 1), (1, 0), (2, 1)])


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, sp.csc_array, sp.coo_matrix])
def test_label_matrix(form):
    targets = encode_targets(form([[0, 1, 1], [0, 0, 0], [0, 1, 0]]))
    assert (targets.form, targets.classes.tolist()) == ("matrix", [0, 1, 2])
    assert pairs(targets) == [(0, 1), (0, 2), (2, 1)]


@pytest.mark.parametrize("form", [list, pl.Series, pd.Series, pa.array, lambda y: [*map(set, y)]])
def test_label_lists(form):
    targets = encode_targets(form([["b", "a", "b"], [], ["b"]]))
    assert (targets.form, targets.classes.tolist(), targets.n_rows) == ("lists", ["a", "b"], 3)
    assert pairs(targets) == [(0, 0), (0, 1), (2, 1)]


def test_column_vector_and_device_labels(device):
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert encode_targets(np.array([[3], [7]])).form == "single"
    assert encode_targets(device.upload(np.array([7, 3]))).classes.tolist() == [3, 7]


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "target y is None"),
        ([], "no rows"),
        ("ab", "1d array"),
        ([[], []], "no row of y has a label"),
        *[(["a", gap], "missing label.*row 1") for gap in (None, np.nan, pd.NA, "", " ")],
        *[(form([1, None]), "missing label.*row 1") for form in (pl.Series, pd.Series, pa.array)],
        ([["a"], None], "missing label.*row 1"),
        (np.array([[0, 1], [np.nan, 1]]), "missing label.*row 1"),
        (["a", 1], "numbers and text"),
        ([True, 2], "booleans and numbers"),
        ([["a"], "b"], "mixes label lists"),
        ([0.5, 1], "continuous"),
        ([np.inf, 1], "continuous"),
        (np.array([1j]), "Complex data not supported"),
        (np.array([[0, 2]]), "only 0 and 1"),
        (sp.csr_array([[0, 2]]), "only 0 and 1"),
    ],
)
def test_bad_labels(y, cause):
    with pytest.raises(InputError, match=cause):
        encode_targets(y)


def test_whole_weights_are_repeats():
    weights = encode_weights([5, 0, 2**28], {"b": 3}, encode_targets(["a", "a", "b"]))
    assert (weights.units.tolist(), weights.unit) == ([5, 0, 3 * 2**28], 1)


@given(st.lists(st.floats(0, 1e300), min_size=1, max_size=9).filter(any))
def test_fixed_point(given_weights):
    weights = encode_weights(given_weights, None, encode_targets([0] * len(given_weights)))
    assert weights.units.dtype == np.int32
    assert weights.units.max() <= 2**30
    assert np.frexp(weights.unit)[0] == 0.5
    assert (weights.units > 0).tolist() == [weight > 0 for weight in given_weights]
    error = np.abs(weights.units * weights.unit * weights.scale - given_weights).max()
    assert error <= max(max(given_weights) / 2**28, 1e-320)


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 0.6, 1, 1000, 1e12])
def test_the_scale_of_weights_does_not_matter(scale):
    targets = encode_targets([0, 0, 1])
    equal = encode_weights([scale, 0, scale], None, targets)
    assert (equal.units.tolist(), equal.unit, equal.scale) == ([1, 0, 1], 1, scale)
    uneven = encode_weights(np.array([1, 2, 3]) * np.pi * scale / 7, None, targets)
    assert uneven.units * uneven.unit == pytest.approx([0.5, 1, 1.5], rel=1e-3)
    assert encode_weights([1000, 2000, 5000], None, targets).units.tolist() == [1, 2, 5]


def test_short_decimals_tie_exactly():
    units = encode_weights(None, {0: 0.1, 1: 0.3, 2: 0.77}, encode_targets([0, 1, 2])).units
    assert 3 * units[0] == units[1]


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.booleans())
def test_balanced_classes_tie_in_favour_of_the_first(sizes, weighted):
    y = np.repeat(np.arange(len(sizes)), sizes)
    given_weights = np.random.default_rng(0).random(len(y)) + 0.1 if weighted else None
    totals = np.bincount(y, encode_weights(given_weights, "balanced", encode_targets(y)).units)
    assert (np.diff(totals) <= 0).all()
    assert totals[-1] == pytest.approx(totals[0], rel=1e-6)


def test_balancing_shares_out_the_effective_size_of_the_repeated_rows():
    weights = encode_weights([70, 29, 1], "balanced", encode_targets([0, 1, 1]))
    effective = 100**2 / (70 * (50 / 70) ** 2 + 30 * (50 / 30) ** 2)
    assert weights.units.sum() * weights.unit == pytest.approx(effective, rel=1e-3)


def test_balanced_weights():
    y = [0, 0, 0, 1, 2, 2]
    weights = encode_weights([1] * 6 + [0], "balanced", encode_targets([*y, 3]))
    in_users_terms = weights.units * weights.unit * weights.scale
    assert in_users_terms == pytest.approx([*compute_sample_weight("balanced", y), 0])


def test_a_row_takes_the_mean_weight_of_its_labels():
    weights = encode_weights(None, {"a": 5}, encode_targets([["a", "b"], [], ["a"]]))
    assert weights.units.tolist() == [3, 1, 5]


@pytest.mark.parametrize(
    ("rows", "classes", "cause"),
    [
        ([1, -1], None, "negative"),
        ([1, np.nan], None, "NaN"),
        ([0, 0], "balanced", "weight is zero"),
        ([1, 1, 1], None, "each of the 2 rows"),
        (["x", "y"], None, "numbers"),
        (None, "even", "balanced"),
        (None, {"c": 2}, "'c'"),
        (None, {"a": -2}, "class_weight contains a negative"),
        ([1e300, 1], {"a": 1e300}, "infinity"),
    ],
)
def test_bad_weights(rows, classes, cause):
    with pytest.raises(InputError, match=cause):
        encode_weights(rows, classes, encode_targets(["a", "b"]))
