"""Regression models: their text, their file and their predictions."""

import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules import InputError, RuleSet, RuleWarning, load
from gpurules.rules.model import regression_model

PRICES = """\
carat > 0.95 => +2140  (covers 6410)
carat > 1.45 AND clarity NOT IN {I1, SI2} => +3080  (covers 1620)
clarity == I1 => -0.035
START => 1270"""
STONES = pd.DataFrame({"carat": [0.5, 1, 2, 2], "clarity": ["I1", "IF", "IF", "SI2"]})
STEPS = RuleSet.parse("x > 0 => 1\nx > 1 => 1\nx > 2 => 1\nSTART => 0")


def test_amounts_are_printed_as_written_and_add_up():
    rules = RuleSet.parse(PRICES)
    assert (rules.decision, rules.classes, rules.scale) == ("sum", (), 0.001)
    assert str(rules).startswith(PRICES + "\n\ndecision: sum\n")
    assert [str(rule) for rule in rules.rules + rules.defaults] == PRICES.splitlines()
    assert [rule.amount for rule in rules] == [2140, 3080, -0.035]
    predicted = rules.predict(STONES)
    assert predicted.dtype == np.float64
    assert predicted.tolist() == [1269.965, 3410, 6490, 3410]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=3, max_size=3),
    st.integers(-(2**52), 2**52),
    st.integers(-22, 9) | st.integers(-307, 292),
)
def test_any_shift_and_scale_is_kept_exactly(tmp_path_factory, points, start, exponent):
    conditions = [rule.conditions for rule in STEPS]
    parts = {"start": start, "exponent": exponent, "total": 4, "schema": STEPS.schema}
    rules = RuleSet(**regression_model(conditions, points, [3, 2, 1], **parts).fields())
    rules.save(path := tmp_path_factory.getbasetemp() / "amounts.json")
    assert RuleSet.parse(str(rules)) == load(path) == pickle.loads(pickle.dumps(rules)) == rules
    exact = [float((start + sum(points[:k])) * Fraction(10) ** exponent) for k in range(4)]
    tolerance = 0 if 1e-22 <= rules.scale <= 1e22 else 1e-15
    np.testing.assert_allclose(rules.predict(pd.DataFrame({"x": range(4)})), exact, tolerance)


def test_documents_and_dask_collections_get_numbers():
    dd = pytest.importorskip("dask.dataframe")
    ratings = RuleSet.parse("great => +0.1\nNOT dull => +0.2\nSTART => 0")
    assert ratings.predict(["great fun", "dull"]).tolist() == [0.3, 0]
    lazy = RuleSet.parse(PRICES).predict(dd.from_pandas(STONES, npartitions=2))
    assert lazy.dtype == np.float64
    assert lazy.compute(scheduler="synchronous").tolist() == [1269.965, 3410, 6490, 3410]


def test_signed_numbers_stay_labels_without_a_start():
    assert RuleSet.parse("a => +1\nOTHERWISE => -1").classes == (-1, 1)
    assert RuleSet.parse("a => +1\ndecision: sum").predict(["a", "b"]).tolist() == [1, 0]


def test_an_edited_condition_makes_the_counts_stale():
    with pytest.warns(RuleWarning, match="predictions may be far off"):
        RuleSet.parse(str(RuleSet.parse(PRICES)).replace("0.95", "0.9"))


def test_there_are_no_probabilities():
    with pytest.raises(InputError, match="add up to a number, so they have no probabilities"):
        RuleSet.parse(PRICES).predict_proba(STONES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a => +1", "line 1: .* START => amount"),
        ("a => dear\nSTART => 1", "line 1: expected an amount"),
        ("a => inf\nSTART => 1", "line 1: an amount must be below"),
        ("a => 1e-999999\nSTART => 1", "line 1: an amount must be below"),
        ("a => 1e99999999999999999999\nSTART => 1", "line 1: expected an amount"),
        ("a => 1e-9\nSTART => 1e9", "cannot be added exactly"),
        ("a => 1 (covers 3, errors 1)\nSTART => 1", "line 1: .* no label or errors"),
        ("START => 1\nSTART => 2", "line 2: the model has a default on line 1"),
        ("START => 1\nOTHERWISE => 2", "line 2: .* START => amount"),
        ("START => 1\nscale: 10", "line 2: amounts are in the target's unit"),
        ("START => 1\nlabels: lists", "line 2: .* must be single"),
        ("START => 1\ndecision: sum\nclasses: 1, 2", "line 3: .* have none"),
        ("START => 1\noffsets: a +1", "line 2: they need rules that vote"),
    ],
)
def test_bad_text_names_its_line(text, cause):
    with pytest.raises(InputError, match=cause):
        RuleSet.parse(text)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"scale": 0.5}, "power of ten"), ({"classes": [1]}, "have none"), ({"defaults": []}, "one")],
)
def test_a_damaged_file_is_refused(tmp_path, change, cause):
    RuleSet.parse(PRICES).save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        load(path)
