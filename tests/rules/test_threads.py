"""Prediction by blocks of rows, on threads and compiled, gives what one pass of array code does."""

import itertools
import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules import InputError, RuleSet
from gpurules.backends.arrays import threads
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import placement
from gpurules.prediction import matching
from gpurules.prediction.masks import evaluator as prediction
from gpurules.prediction.masks import tables as table_masks
from gpurules.rule_set import apply_rules
from gpurules.rules.conditions import Equality, Interval, Missing, Threshold, Within
from gpurules.rules.schema import Column, Schema
from tests.encoding.helpers import truth
from tests.rules.test_predict import as_list, matrices, models

pytest.importorskip("numba")

RULES = RuleSet.parse(
    """
    size <= 0.3 AND kind IN {a, b} => x
    size > 1 AND weight IS MISSING => y
    kind == gone AND share > 0.5 => y
    empty > 0 => x
    weight > 0 => x
    OTHERWISE => z
    """
)


@contextmanager
def in_blocks(compiled):
    blocks = {"ROWS_A_BLOCK": 1, "COMPILED_CELLS_A_BLOCK": 2500, "SHARED_FROM_CELLS": 0}
    with (
        mock.patch.object(placement, "pay_for", return_value=compiled),
        mock.patch.multiple(prediction, ENTRIES_A_BLOCK=1, WORDS_A_BLOCK=1),
        mock.patch.multiple(table_masks, **blocks),
        mock.patch.object(matching, "CACHED_SCORES", 1),
    ):
        yield


def frame(n_rows=300):
    size, weight, share = np.random.default_rng(0).normal(size=(3, n_rows))
    kind, weight = np.resize(["a", "b", "c"], n_rows), np.where(weight > 1, np.nan, weight)
    spelled = [f"{value:.2f}" for value in share]
    columns = {"size": size, "kind": kind, "weight": weight, "share": spelled, "empty": np.nan}
    return pd.DataFrame(columns)


def stored_oddly(X, with_negatives):
    """With stored zeros and repeats, which may cancel."""
    rows, columns = np.repeat(np.arange(len(X)), 8), np.tile([3, 1, 0, 2, 0, 1, 2, 3], len(X))
    data = X[rows, columns].astype(np.float64)
    if with_negatives:
        data[2::8], data[4::8] = data[2::8] + 1, -1
    return scipy.sparse.csr_array((data, columns, 8 * np.arange(len(X) + 1)), X.shape)


@settings(max_examples=60)
@given(models, matrices, st.booleans(), st.sampled_from([None, False, True]))
def test_labels_and_probabilities_are_the_same(model, X, compiled, with_negatives):
    given = X if with_negatives is None else stored_oddly(X, with_negatives)
    with in_blocks(compiled):
        labels = apply_rules(model, given, Hardware(n_jobs=3))
        probabilities = apply_rules(model, given, Hardware(n_jobs=3), probabilities=True)
    assert repr(as_list(labels)) == repr(as_list(model.predict(X)))
    np.testing.assert_array_equal(probabilities, model.predict_proba(X), strict=True)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_frame_gives_the_same_labels_and_warnings(compiled):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        expected = RULES.predict(frame())
        with in_blocks(compiled):
            labels = apply_rules(RULES, frame(), Hardware(n_jobs=3))
    np.testing.assert_array_equal(labels, expected, strict=True)
    assert set(labels) == {"x", "y", "z"}
    first, second = (str(warning.message) for warning in seen)
    assert first == second
    assert "gone" in first
    assert "empty" in first


@pytest.mark.parametrize(
    "form", [np.asarray, lambda X: np.asfortranarray(X, np.float32), pd.DataFrame]
)
@pytest.mark.parametrize("n_rows", [63, 1024, 2700])
def test_compiled_comparisons_hold_where_the_conditions_do(form, n_rows):
    numbers = [-np.inf, -1.0, 0.0, 0.1, float(np.float32(0.1)), 2.0, np.inf]
    X = form(np.random.default_rng(0).choice([*numbers, -0.0, np.nan], (n_rows, 3)))
    tests = [Missing.of("x2")]
    for name, negated in itertools.product(["x2", "x0"], [False, True]):
        tests += [
            kind.of(name, v, negated=negated) for v in numbers for kind in (Threshold, Equality)
        ]
        tests += [
            Within.of(name, Interval(*ends), negated=negated)
            for ends in itertools.pairwise(numbers[1:-1])
        ]
    schema = Schema("columns", (Column("x0", "number", 0), Column("x2", "number", 2)), width=3)
    with in_blocks(True), mock.patch.object(table_masks, "compare", side_effect=AssertionError):
        found = truth(X, schema, tests)
    assert found == truth(X, schema, tests)


def test_a_bad_column_is_named_from_any_thread():
    X = frame().assign(size=pd.Timestamp("2020-01-01"))
    with in_blocks(False), pytest.raises(InputError, match="'size' holds dates"):
        apply_rules(RULES, X, Hardware(n_jobs=3))


def test_a_column_index_out_of_range_is_not_followed():
    X = stored_oddly(np.ones((200, 4)), False)
    X.indices[-1] = 2**30
    with in_blocks(True), pytest.raises(IndexError):
        RuleSet.parse("x0 => a\nOTHERWISE => b").predict(X)


@pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")
def test_a_small_input_starts_no_thread():
    with mock.patch.object(threads, "ThreadPool", side_effect=AssertionError):
        assert len(RULES.predict_proba(frame(5000))) == 5000
