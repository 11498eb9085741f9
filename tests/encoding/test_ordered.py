"""Ordered categories: cut in their order, from the fit to the file and the exports."""

import copy
import pickle
import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpurules
from gpurules import InputError, RuleClassifier, RuleSet
from gpurules.rules.conditions import OneOf, as_cut

ORDER = ["none", "low", "fair", "unused", "high", "top"]
TEXT = "grade > low => yes +3\ngrade <= none => no +1\ncolumns: grade category order {%s}"


def loans(n_rows=600):
    """The risk rises with the grade, except that the best grade is the worst."""
    rng = np.random.default_rng(0)
    rank = rng.choice([0, 1, 2, 4, 5, -1], n_rows)
    y = rng.random(n_rows) < np.array([0.9, 0.05, 0.1, 0, 0.6, 0.95, 0.5])[rank]
    return pd.DataFrame({"grade": pd.Categorical.from_codes(rank, ORDER, ordered=True)}), y


def fit(X, y, **options):
    return RuleClassifier(backend="numpy", **options).fit(X, y).rules_


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table])
def test_an_ordered_column_is_cut_and_a_cut_counts_once(form, tmp_path):
    X, y = loans()
    with warnings.catch_warnings(action="error"):
        rules = fit(form(X), y, max_size=2)
        predicted = rules.predict(X)
        assert not gpurules.drift(rules.recount(X, y), X)
    cuts = {str(c).replace(">", "<=") for rule in rules for c in rule.conditions}
    assert (rules.size, cuts) == (2, {"grade <= none", "grade <= fair"})
    rules.save(tmp_path / "model.json")
    copies = RuleSet.parse(str(rules)), pickle.loads(pickle.dumps(rules)), copy.deepcopy(rules)
    for again in (gpurules.load(tmp_path / "model.json"), *copies):
        assert (again, str(again)) == (rules, str(rules))
    assert rules.profile.bins == rules.recount(X, y).profile.bins
    plain = pl.DataFrame({"grade": X.grade.astype(object).where(X.grade.notna(), None).tolist()})
    found = duckdb.from_arrow(plain.to_arrow()).select(rules.to_sql()).fetchall()
    assert [label for (label,) in found] == predicted.tolist() == rules.predict(plain).tolist()


def test_a_category_without_training_rows_has_its_place_and_an_unknown_one_has_none():
    rules = RuleSet.parse(TEXT % ", ".join(ORDER))
    X = pl.DataFrame({"grade": ["none", "low", "unused", "other", None]})
    matches = rules.matches(X)
    assert list(zip(matches.row.tolist(), matches.rule.tolist(), strict=True)) == [(0, 1), (2, 0)]


def test_ordered_numbers_are_numbers_and_ranges_keep_their_order():
    age = np.arange(300) % 60
    numbers = fit(pd.DataFrame({"age": pd.Categorical(age // 10, ordered=True)}), age >= 30)
    assert numbers.schema.columns[0].type == "number"
    ranges = pd.DataFrame({"age": pd.cut(age, [-1, 9, 19, 29, 39, 59])})
    rules = fit(ranges, age >= 30)
    assert (rules.size, rules.predict(ranges).tolist()) == (1, (age >= 30).tolist())


@given(st.sets(st.sampled_from(ORDER), min_size=1), st.booleans())
def test_a_set_becomes_a_cut_only_if_it_holds_for_the_same_categories(members, negated):
    given = OneOf.of("grade", tuple(sorted(members)), negated=negated)
    found = as_cut(given, {"grade": ORDER})
    assert all(((c in found.value) != found.negated) == ((c in members) != negated) for c in ORDER)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("none, fair", 'line 1: "low" is not among the ordered categories'),
        ("none, low", 'line 1: no category of "grade" is above'),
        ("none, low, top, low", "repeats a category"),
    ],
)
def test_a_cut_must_suit_its_order(order, cause):
    with pytest.raises(InputError, match=cause):
        RuleSet.parse(TEXT % order)
    with pytest.raises(InputError, match="give their order"):
        RuleSet.parse("grade > low => yes +3\nclasses: no, yes")
