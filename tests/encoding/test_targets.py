import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from gpurules.encoding.labels.targets import encode_targets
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


LONG_FORMS = {
    "array": np.array,
    "pandas": pd.Series,
    "objects": lambda labels: pd.Series(labels, dtype=object),
    "categorical": lambda labels: pd.Series(pd.Categorical(labels, [*set(labels)][::-1])),
    "polars": pl.Series,
    "arrow": lambda labels: pa.chunked_array([labels[:9], labels[9:]]),
}


@pytest.mark.parametrize("form", LONG_FORMS)
@pytest.mark.parametrize(
    "kinds", [["b", "é", "a"], [7, -2, 0], [2.0, 1.0, 5.0], [True, False, True], [2**62, 0, 1]]
)
@pytest.mark.parametrize("is_rare", [False, True])
def test_many_labels_are_numbered_as_a_few_are(form, kinds, is_rare):
    labels = [kinds[0], kinds[2], *([kinds[0], kinds[1]] if is_rare else kinds) * 5000]
    targets = encode_targets(LONG_FORMS[form](labels))
    assert repr(targets.classes.tolist()) == repr(sorted(set(kinds)))
    assert targets.labels.classes.dtype == np.int64
    assert targets.classes[targets.labels.classes].tolist() == labels


def test_an_unused_category_is_no_class_and_a_blank_among_many_labels_is_found():
    labels = pd.Series(pd.Categorical(["b", "a"] * 5000, ["c", "b", "a"]))
    assert encode_targets(labels).classes.tolist() == ["a", "b"]
    for missing in (None, " "):
        with pytest.raises(InputError, match="in row 10000"):
            encode_targets(pl.Series([*labels, missing]))
