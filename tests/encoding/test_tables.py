from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

from gpurules import RuleClassifier
from gpurules.errors import InputError
from gpurules.rules.conditions import Condition
from gpurules.rules.schema import Column, Schema
from tests.encoding.helpers import (
    assert_conditions_select_their_items,
    conditions,
    dense,
    described,
    fit,
    truth,
)

EAST = timezone(timedelta(hours=2))
DATA = {
    "size": [2, None, 1, 2],
    "colour": ["red", "blue", None, "red"],
    "same": ["k"] * 4,
    "note": ["aa bb cc", "bb cc dd", None, "aa aa dd"],
    "ok": [True, None, False, True],
    "day": [date(2020, 1, 1), date(2020, 1, 5), None, date(2020, 1, 1)],
    "time": [datetime(2020, 1, 1, hour, tzinfo=EAST) for hour in (4, 6, 4, 4)],
    "price": [Decimal("1.5"), None, None, Decimal("1.5")],
    "blank": [None] * 4,
}
FRAMES = [
    pl.DataFrame,
    pl.LazyFrame,
    pa.table,
    pd.DataFrame,
    lambda data: pd.DataFrame(data, dtype=object),
    lambda data: pd.DataFrame(data).convert_dtypes(),
    lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
]
ITEMS = [
    *[("size", "<=", 1.5), ("size", "<=", np.inf), ("size", "missing", None)],
    *[("colour", "==", "blue"), ("colour", "==", "red"), ("colour", "missing", None)],
    *[(term, "present", None) for term in ("aa", "bb", "cc", "dd")],
    *[("ok", "==", False), ("ok", "==", True), ("ok", "missing", None)],
    *[("day", "<=", datetime(2020, 1, 3)), ("day", "<=", datetime.max), ("day", "missing", None)],
    *[("time", "<=", datetime(2020, 1, 1, 3)), ("time", "<=", datetime.max)],
    *[("price", "==", 1.5), ("price", "missing", None)],
]


@pytest.mark.parametrize("frame", FRAMES)
def test_columns_of_every_type_side_by_side(frame):
    encoded = fit(frame(DATA), [0, 1, 0, 1])
    assert repr(described(encoded)) == repr(ITEMS)
    assert (encoded.width, encoded.column_names) == (9, list(DATA))
    assert list(encoded.ignored) == ["same", "blank"]
    assert encoded.items_of("note").tolist() == [6, 7, 8, 9]
    assert encoded.items_of("colour").tolist() == [3, 4, 5]
    assert encoded.schema(conditions(encoded)[6:7]).columns == (Column("note", "text", 3),)
    assert_conditions_select_their_items(encoded, frame(dict(reversed(DATA.items()))))
    assert_conditions_select_their_items(encoded, list(zip(*DATA.values(), strict=True)))
    tests = conditions(encoded)
    empty = frame({name: [] for name in DATA})
    assert truth(empty, encoded.schema(tests), tests) == [[]] * len(tests)


@pytest.mark.parametrize("discretise", [None, "equal-width", "class-aware"])
def test_rows_arrays_and_text_cells_agree(discretise):
    rows = list(zip(*DATA.values(), strict=True))
    encoded = fit(rows, names=list(DATA), discretise=discretise)
    assert np.array_equal(dense(encoded), dense(fit(pl.DataFrame(DATA), discretise=discretise)))
    as_text = [[None if cell is None else str(cell) for cell in row] for row in rows]
    assert_conditions_select_their_items(encoded, as_text)


@pytest.mark.parametrize(
    ("X", "first"),
    [
        (np.array([["b"], ["a"]]), ("==", "a")),
        (
            np.array([["2020-01-01"], ["2020-01-02"], ["NaT"]], "M8[ns]"),
            ("<=", datetime(2020, 1, 1)),
        ),
        (np.ma.masked_equal([[1], [-9], [2]], -9), ("<=", 1.5)),
        (pa.table({"x0": [2**62, 2**62 + 2**12 + 1]}), ("<=", 2.0**62 + 2**11)),
        (pl.DataFrame({"x0": [1.0, np.nan, None, 2.0]}), ("<=", 1.5)),
    ],
)
def test_other_arrays(X, first):
    encoded = fit(X)
    assert described(encoded)[0][1:] == first
    assert_conditions_select_their_items(encoded, X)


VALUES = ["low", "high", None, "mid"]
DECLARED = ["mid", "never", "low", "high"]


@pytest.mark.parametrize(
    ("X", "order"),
    [
        (pd.DataFrame({"c": pd.Categorical(VALUES, DECLARED)}), ["mid", "low", "high"]),
        (pl.DataFrame({"c": VALUES}, {"c": pl.Enum(DECLARED)}), ["mid", "low", "high"]),
        (pa.table({"c": pd.Categorical(VALUES, DECLARED)}), ["mid", "low", "high"]),
        (pl.DataFrame({"c": VALUES}, {"c": pl.Categorical}), ["high", "low", "mid"]),
        (
            pd.DataFrame({"c": pd.cut([1, 3, np.nan], [0, 2, 4]).as_unordered()}),
            ["(0, 2]", "(2, 4]"],
        ),
        (pd.DataFrame({"c": pd.Categorical([1, "3+", None], [1, "3+"])}), ["1", "3+"]),
    ],
)
def test_the_order_of_categories(X, order):
    encoded = fit(X)
    assert [value for _, _, value in described(encoded)] == [*order, None]
    assert_conditions_select_their_items(encoded, X)


@pytest.mark.parametrize("later", [[7, 3], [7.0, 3.0], ["7", "3"], ["7.0", "3.0"]])
def test_numbered_categories_match_again(later):
    encoded = fit(pd.DataFrame({"c": pd.Categorical([7, 3])}))
    assert not encoded.matrix.runs[0].ordered
    assert_conditions_select_their_items(encoded, pl.DataFrame({"c": later}))


@pytest.mark.parametrize(
    ("trained", "later"),
    [(["1", "2"], [1, 2]), (["TRUE", "FALSE"], [True, False]), (["1", "3+"], [1.0, "3+"])],
)
def test_categories_that_a_reader_took_for_something_else(trained, later):
    encoded = fit(pd.DataFrame({"c": trained}))
    assert_conditions_select_their_items(encoded, pd.DataFrame({"c": later}))


def test_similar_spellings_stay_different_categories():
    X = pd.DataFrame({"version": ["1.1", "1.10"]})
    assert_conditions_select_their_items(fit(X), X)


@pytest.mark.parametrize(
    ("values", "is_ignored"),
    [
        ([f"id{k}" for k in range(14)], True),
        ([f"id{k // 2}" for k in range(60)] + ["common"] * 5, True),
        ([f"v{k // 2}" for k in range(14)], False),
        ([f"v{k // 6}" for k in range(180)], False),
        ([f"v{k}" for k in range(30)] + ["none"] * 70, False),
    ],
)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_identifiers_are_ignored(values, is_ignored, dtype):
    encoded = fit(pl.DataFrame({"c": values}, {"c": dtype}), weights=[5] * len(values))
    assert (encoded.matrix.n_items == 0) == is_ignored == ("c" in encoded.ignored)


def test_phrases_that_repeat_or_are_declared_are_categories():
    phrases = ["very good indeed", "not so good"]
    assert fit(pl.DataFrame({"c": phrases})).types == {"c": "text"}
    assert fit(pl.DataFrame({"c": phrases * 2})).types == {"c": "category"}
    assert fit(pl.DataFrame({"c": phrases}, {"c": pl.Categorical})).types == {"c": "category"}


def test_rows_of_weight_zero_decide_nothing():
    rows = [["a", 1, "k"], ["b", 2, "k"], ["c", "?", "j"], [None, None, None]]
    weighted, without = fit(rows, weights=[1, 1, 0, 0]), fit(rows[:2])
    assert described(weighted) == described(without)
    assert np.array_equal(dense(weighted)[:2], dense(without))


def test_cells_that_no_rule_can_test():
    with pytest.raises(InputError, match=r"'x0' mixes .* 1.0 and '\?'"):
        fit([[1], ["?"]])
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        fit([[1], [{}]])
    with pytest.raises(InputError, match="'tags' holds a list"):
        fit(pl.DataFrame({"tags": [["a"], ["b"]]}))


def test_unseen_and_missing_values():
    schema = Schema("columns", (Column("c", "category"), Column("n", "number")))
    tests = [Condition("c", "!=", "a"), Condition("n", ">", 0.0), Condition("n", "!=", 1.0)]
    X = pl.DataFrame({"c": ["new", None, "a"], "n": [np.inf, None, -1.0]})
    assert truth(X, schema, tests) == [[1, 0, 0], [1, 0, 0], [1, 0, 1]]
    assert truth(pd.DataFrame({"c": [np.nan], "n": [None]}), schema, tests) == [[0]] * 3


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("size", "big", "'size' holds 'big', but the rules expect numbers"),
        ("size", datetime(2020, 1, 1, tzinfo=UTC), "'size' holds dates"),
        ("colour", 3, "'colour' holds numbers"),
        ("note", 3, "'note' holds numbers"),
        ("ok", 2, "'ok' holds numbers other than 0 and 1"),
        ("day", 3, "'day' holds numbers"),
        ("day", "1/2/2020", "'day' holds '1/2/2020'"),
    ],
)
def test_a_column_of_the_wrong_type_is_named(name, value, cause):
    encoded = fit(pl.DataFrame(DATA))
    with pytest.raises(InputError, match=cause):
        assert_conditions_select_their_items(encoded, pl.DataFrame({**DATA, name: [value] * 4}))


def test_finding_the_columns():
    X = np.array([[1, 9], [2, 8], [3, 9]])
    unnamed, named = fit(X), fit(X, names=["a", "b"])
    assert_conditions_select_their_items(unnamed, pd.DataFrame(X, columns=["p", "q"]))
    assert_conditions_select_their_items(unnamed, pd.DataFrame(X)[[1, 0]])
    assert_conditions_select_their_items(named, pd.DataFrame(X))
    assert_conditions_select_their_items(named, sp.csr_array(X))
    for later, cause in [
        (pd.DataFrame(X, columns=["a", "q"]), "missing column 'b'"),
        (X[:, :1], "X has 1 features"),
    ]:
        with pytest.raises(InputError, match=cause):
            assert_conditions_select_their_items(named, later)
    with pytest.raises(InputError, match="no column names"):
        truth(X, Schema("columns", (Column("a", "number"),)), [Condition("a", "missing")])


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_a_long_array_gives_the_same_rules_by_rows_and_by_columns(dtype):
    rng = np.random.default_rng(0)
    X = (rng.integers(0, 200, (70_000, 13)) * (rng.random((70_000, 13)) < 0.6)).astype(dtype)
    y = (X[:, 1] > 0) & (X[:, 6] > 0) | (X[:, 12] == 0)
    learner = RuleClassifier(max_size=4, backend="numpy", n_jobs=1)
    by_rows, by_columns = (learner.fit(A, y).rules_ for A in (X, np.asfortranarray(X)))
    assert by_rows == by_columns
    assert by_rows.predict(X).tolist() == y.tolist()
