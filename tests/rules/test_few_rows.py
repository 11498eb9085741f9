"""A model is prepared once, and the quick ways with a few rows give what the others do."""

import datetime
import decimal
import multiprocessing
import pickle
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from gpurules import InputError, RuleSet
from gpurules.encoding import inputs
from gpurules.prediction.masks import tables as table_masks
from gpurules.prediction.masks import terms as term_masks
from gpurules.prediction.masks.evaluator import Groups

TEXT = """
    refund* AND NOT thanks => a +2
    ANY OF {"cancel your*", "not good", 東京} => b +3
    CONTAINS "ik" => c +1
"""
DOCUMENTS = ["Refunded", "refund, thanks", "cancel yours", "NOT good", "bike", "", None, "東京都"]
TABLE = "x <= 1 AND kind IN {a, b} => a +1\nx > 1 => b +2\nnote HAS refund* => c +3"
TESTS = {
    "number": ["x <= 1", "x > 0.1", "x == 2", "x != 2", "x IN (0, 1]", "x NOT IN (0, 1]"],
    "flag": ["x", "NOT x"],
    "category": ["x == a", "x != a", 'x IN {"1", b}'],
    "boolean": ["x == true"],
    "date": ["x > 2020-01-01"],
    "text": ["x HAS a"],
}
DAY = datetime.datetime(2021, 1, 1)
COLUMNS = [
    *[[0, 1, 2], [0.1, np.nan, -np.inf], [2, None, 2**62], [True, False, None], [None] * 3],
    *[["a", "A ", None], ["1", "2", "0.5"], ["a", "b", ""], [DAY, None, DAY]],
    [decimal.Decimal("0.5"), None, decimal.Decimal("2.0")],
]


@contextmanager
def as_many_rows():
    with (
        mock.patch.object(term_masks, "LOOKED_UP_BELOW", 0),
        mock.patch.object(table_masks, "AT_ONCE_BELOW", 0),
        mock.patch.object(inputs, "FEW_ROWS", -1),
    ):
        yield


def outcome(rules, X):
    with warnings.catch_warnings(record=True, action="always") as seen:
        try:
            result = rules.predict(X)
        except InputError as error:
            return re.sub("holds '.*?',", "", str(error))  # It may name any of several bad cells.
    return list(result), [str(warning.message) for warning in seen]


def tables_of(values):
    frame = pd.DataFrame({"x": values})
    yield from (frame, frame.astype(object), frame.astype("category"), frame.convert_dtypes())
    yield from (pl.DataFrame({"x": values}), frame.to_numpy(), np.array(values, object)[:, None])
    if frame["x"].dtype == float:
        yield from (frame.astype(np.float32), pl.from_pandas(frame).cast(pl.Float32))


@pytest.mark.parametrize("kind", [*TESTS, 'number missing {"2"}'])
def test_a_few_rows_of_any_type_give_the_same_labels_warnings_and_errors(kind):
    name, *notation = kind.split(" ", 1)
    tests = TESTS[name] + ["x IS MISSING"] * (name != "flag")
    lines = [f"{test} => {label}" for label, test in enumerate(tests)]
    columns = " ".join([f"columns: x {name} at 0", *notation])
    rules = RuleSet.parse("\n".join([*lines, "labels: lists", columns]))
    for values in COLUMNS:
        for table in tables_of(values):
            for X in (table, table[:1], table[1:2], table[:0]):
                found = outcome(rules, X)
                with as_many_rows():
                    assert found == outcome(rules, X), X


@pytest.mark.parametrize("X", [DOCUMENTS, DOCUMENTS * 9, ["a\ud800"], []])
def test_a_few_documents_give_the_same(X):
    rules = RuleSet.parse(TEXT)
    found = outcome(rules, X)
    with as_many_rows():
        assert found == outcome(rules, X)


def frame():
    return pd.DataFrame({"x": [0, 2, 0], "kind": [*"acc"], "note": ["", "", "refunds"]})


@pytest.mark.parametrize(
    ("text", "X"),
    [
        (TEXT, DOCUMENTS),
        (TEXT, DOCUMENTS * 100),
        (TABLE, frame()),
        ("x0 => a +1\nx1 > 2 => b +2", scipy.sparse.csr_array([[1, 0], [0, 3]])),
    ],
)
def test_a_model_is_prepared_once_and_pickled_without_that(text, X):
    rules = RuleSet.parse(text)
    pickles = pickle.dumps(rules), pickle.dumps(rules._predictor)
    expected = rules.predict(X).tolist()
    assert len(set(expected)) > 1
    with (
        mock.patch.object(Groups, "of", side_effect=AssertionError),
        mock.patch.object(table_masks.ColumnTests, "of", side_effect=AssertionError),
        mock.patch.multiple(term_masks, TermFinder=None, TermLookup=None),
    ):
        assert rules.predict(X).tolist() == expected
    assert b"Evaluator" not in pickle.dumps((rules, rules._predictor))
    assert pickle.loads(pickles[0]) == rules
    assert pickle.loads(pickles[1]).predict(X).tolist() == expected


@pytest.mark.parametrize(("text", "X"), [(TEXT, DOCUMENTS), (TABLE, frame())])
def test_threads_share_a_model_from_its_first_use(text, X):
    expected, rules = RuleSet.parse(text).predict(X).tolist(), RuleSet.parse(text)
    rows = [X[k : k + 1] for k in range(len(X))] * 20
    with ThreadPoolExecutor(4) as threads:
        assert np.concatenate(list(threads.map(rules.predict, rows))).tolist() == expected * 20


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_uses_the_prepared_model():
    rules, X = RuleSet.parse(TABLE), frame()
    expected = rules.predict(X).tolist()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(rules.predict(X).tolist() != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
