import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules.errors import InputError
from gpurules.readers import ReadOptions, cells, read, wide

KINDS = [
    ["1", "-20", "+3", "0", "", "NA"],
    ["1.234", "12.500", "7", "?"],
    ["0.5", "1.234", "1.5e3", " 2.25 ", "-"],
    ["1,5", "2,25", "1.234"],
    ["007", "7", "12345678901234567", "1e5", "inf"],
    ["red", "NA", "None", "", "café", "inf"],
    ["true", "False", "2024-01-31", "a1"],
]
COLUMNS = st.sampled_from(KINDS).flatmap(
    lambda kind: st.lists(st.sampled_from(kind), min_size=3, max_size=3)
)


def outcome(path, options):
    try:
        X = read(path, target="y", options=options).X
    except InputError as error:
        return str(error)
    return X.schema, X.rows()


@settings(max_examples=120)
@given(
    st.lists(COLUMNS, min_size=1, max_size=3),
    st.sampled_from(",;"),
    st.sampled_from([ReadOptions(), ReadOptions(decimal_mark=","), ReadOptions(missing="7")]),
)
def test_columns_typed_at_once_equal_those_typed_singly(write, columns, delimiter, options):
    text = io.StringIO()
    rows = [[*(f"c{k}" for k in range(len(columns))), "y"], *zip(*columns, "pqr", strict=True)]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    path = write(text.getvalue())
    singly = outcome(path, options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wide, "MIN_COLUMNS", 1)
        assert outcome(path, options) == singly


@pytest.mark.parametrize("cell", ["3", "0.25", "7.123", "red", "A1"])
def test_plain_columns_are_not_looked_at_one_by_one(write, monkeypatch, cell):
    monkeypatch.setattr(cells, "infer", lambda *_: pytest.fail("typed singly"))
    header = ",".join(f"c{k}" for k in range(60))
    assert read(write(f"{header}\n{','.join([cell] * 60)}\n")).X.shape == (1, 60)
