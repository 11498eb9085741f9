from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules.errors import InputError
from gpurules.readers import read

HEADER = """% a comment with a ' in it
@RELATION 'all kinds'
@attribute 'the size' integer [1,10]
@Attribute colour {red, 'dark, blue', '?'} % another
@attribute note string
@attribute day date "dd/MM/yyyy"
@attribute class{yes,no}
@data
"""
TABLE = (
    HEADER
    + r"""1, red, 'don\'t\n% stop', 31/01/2024, no % a comment
% and one between rows
?,'?',"{x}",?,yes,{0.5}
{0 3, 1 'dark, blue', 2 ?, 3 01/02/2024}, {2}
{}
"""
)
MATRIX = "@relation m\n@attribute a numeric\n@attribute b {0,1}\n@attribute c {p,q}\n@data\n"


@pytest.mark.parametrize("content", [TABLE, TABLE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_dense_and_sparse_rows(write, content):
    dataset = read(write(content, "a.arff"))
    assert dataset.X.to_dict(as_series=False) == {
        "the size": [1, None, 3, 0],
        "colour": ["red", "?", "dark, blue", "red"],
        "note": ["don't\n% stop", "{x}", None, None],
        "day": [date(2024, 1, 31), None, date(2024, 2, 1), date(1970, 1, 1)],
    }
    assert dataset.X["colour"].dtype == pl.Enum(["red", "dark, blue", "?"])
    assert (dataset.target, dataset.y) == ("class", ["no", "yes", "yes", "yes"])
    assert dataset.declared_classes == ["yes", "no"]
    assert dataset.weights.tolist() == [1, 0.5, 2, 1]


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("", "2024-01-31T10:20:30", datetime(2024, 1, 31, 10, 20, 30)),
        ("'yyyy-MM-dd HH:mm Z'", "'2024-01-31 10:20 +0100'", datetime(2024, 1, 31, 9, 20)),
        ("yyyy-MM", "2024-02", date(2024, 2, 1)),
    ],
)
def test_date_formats(write, declared, value, expected):
    text = f"@attribute d date {declared}\n@attribute y {{a}}\n@data\n{value},a\n"
    assert read(write(text, "a.arff")).X["d"].to_list() == [expected]


def test_sparse_zeros_and_ones_give_a_matrix(write):
    path = write(MATRIX + "{0 1, 2 q}\n{1 1, 0 0}\n{}\n", "a.arff")
    dataset = read(path)
    assert dataset.X.toarray().tolist() == [[1, 0], [0, 1], [0, 0]]
    assert (dataset.feature_names, dataset.y) == (["a", "b"], ["q", "p", "p"])
    assert read(path, drop=["a"]).feature_names == ["b"]


def test_other_sparse_values_give_a_table(write):
    dataset = read(write(MATRIX + "{0 2}\n{0 ?}\n", "a.arff"))
    assert dataset.X.rows() == [(2, "0"), (None, "0")]


def test_prediction_needs_no_labels(write):
    dataset = read(write(MATRIX + "{1 1, 2 ?}\n", "a.arff"), types={"b": "flag"})
    assert dataset.y is None
    assert dataset.X.toarray()[0, dataset.feature_names.index("b")] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX, "no rows"),
        (MATRIX.replace("@data\n", ""), "no @data"),
        (MATRIX.replace("numeric", "relational"), "line 2: the type 'relational'"),
        (MATRIX.replace("{0,1}", "{0,1"), "line 3: the list of values"),
        (MATRIX.replace(" b ", " a "), "'a' appears 2 times"),
        (MATRIX + "1,0\n", "line 6 has 2 value"),
        (MATRIX + "1,0,p\nx,0,p\n", "line 7, column 'a': 'x' is not a number"),
        (MATRIX + "1,0,r\n", "line 6, column 'c': 'r' is not one of the declared"),
        (MATRIX + "1,0,'p\n", "line 6: a quote"),
        (MATRIX + "1,0,?\n", "line 6: the label"),
        (MATRIX + "1,0,p,{-1}\n", "line 6: the weight"),
        (MATRIX + "{3 1}\n", "line 6: an index must be"),
        (MATRIX + "{0 1, 0 1}\n", "line 6: an index is repeated"),
        (MATRIX + "{0 1, 1}\n", "line 6: a sparse row needs pairs"),
        (MATRIX + "{0 1\n", "line 6: a brace"),
    ],
)
def test_a_bad_file_names_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write(text, "a.arff"))


EDITS = st.tuples(st.floats(0, 1), st.integers(0, 8), st.text("{}'\",%?\\@ \n019-yMé", max_size=3))


@settings(max_examples=300)
@given(st.sampled_from([TABLE, MATRIX + "{0 1, 2 q}\n{1 1},{2}\n"]), st.lists(EDITS, max_size=3))
def test_a_damaged_file_is_read_or_refused(write, text, edits):
    for place, removed, added in edits:
        at = int((1 - place) * len(text))
        text = text[:at] + added + text[at + removed :]
    try:
        dataset = read(write(text, "a.arff"))
    except InputError:
        return
    assert dataset.X.shape[0] == len(dataset.y) > 0
