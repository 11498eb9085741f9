"""A new kind of condition is one class, and an export without an entry for it says so."""

import dataclasses
import pickle

import polars as pl
import pytest

from gpurules import Condition, InputError, RuleSet, load
from gpurules.rules.conditions import KINDS, Equality, Interval, Presence, Threshold, Within
from gpurules.rules.validation import validate


@pytest.fixture
def rules():
    class Odd(Condition):
        ops = ("odd", "even")

        @classmethod
        def read(cls, line):
            for op in cls.ops:
                if name := line.name_before(f"IS {op}"):
                    return cls(name, op)
            return None

        def __str__(self):
            return f"{self.feature} IS {self.op.upper()}"

        def can_test(self, column_type):
            return True

        def holds(self, values, as_number):
            return self._signed(values % 2 == 1, values)

    yield RuleSet.parse("n IS ODD => odd\nn IS EVEN => even\nOTHERWISE => unknown")
    KINDS.remove(Odd)


def test_one_class_parses_prints_saves_predicts_and_explains(rules, tmp_path):
    rules.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == rules == RuleSet.parse(str(rules))
    table = pl.DataFrame({"n": [3, 4, None]})
    assert rules.predict(table).tolist() == ["odd", "even", "unknown"]
    assert str(rules.explain(table)[0].blocked[0].by[0]) == "n IS ODD"


@pytest.mark.parametrize("form", ["sql", "python", "pmml", "lucene", "elasticsearch"])
def test_an_export_without_an_entry_refuses(rules, form):
    with pytest.raises(InputError, match=r'cannot export .*it cannot write "n IS ODD"'):
        getattr(rules, f"to_{form}")()


@pytest.mark.parametrize("settings", ["columns: n flag", "columns: n text", "input: text"])
def test_it_is_refused_where_prediction_would_take_it_for_presence(rules, settings):
    with pytest.raises(InputError, match=r"only presence can be tested|a condition is a term"):
        RuleSet.parse(f"n IS ODD => odd\nOTHERWISE => even\n{settings}")


def test_a_new_kind_of_term_is_refused_too():
    class Twice(Presence):
        ops = ("twice", "not twice")

    try:
        plain = RuleSet.parse("good => yes\nOTHERWISE => no")
        rule = dataclasses.replace(plain[0], conditions=(Twice.of("good"),))
        with pytest.raises(InputError, match="only presence can be tested in text"):
            validate(dataclasses.replace(plain, rules=(rule,)))
    finally:
        KINDS.remove(Twice)


def test_the_operator_and_the_value_choose_the_class():
    equal = Condition("size", "==", 2.0)
    assert type(equal) is type(pickle.loads(pickle.dumps(equal))) is Equality
    assert type(dataclasses.replace(equal, op=">")) is Threshold
    assert type(dataclasses.replace(equal, value=Interval(1, 2))) is Within
    assert Condition(feature="bike", op="absent") == Presence.of("bike").opposite()
    with pytest.raises(InputError, match=r'operator must be one of .*<=.*; found ">="'):
        Condition("size", ">=", 2.0)
