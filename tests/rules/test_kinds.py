"""A new kind of condition is one class, and an export without an entry for it says so."""

import dataclasses
import pickle
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from gpurules import Condition, InputError, RuleSet, load
from gpurules.export.sql_dialects import DIALECTS
from gpurules.export.sql_syntax import Dialect
from gpurules.rules.conditions import KINDS, Equality, Interval, Presence, Threshold, Within
from gpurules.rules.policies import FIRST, POLICIES
from gpurules.rules.validation import validate


@pytest.fixture
def types():
    return {"number"}


@pytest.fixture
def rules(types):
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
            return column_type in types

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
def test_an_export_without_an_entry_refuses(rules, types, form):
    types.add("boolean")  # Lucene would refuse any column of numbers.
    rules = RuleSet.parse("n IS ODD => odd\nOTHERWISE => even\ncolumns: n boolean")
    with pytest.raises(InputError, match=r'cannot export .*it cannot write "n IS ODD"'):
        getattr(rules, f"to_{form}")()


@pytest.mark.parametrize("kind", ["flag", "text", "category"])
def test_it_is_refused_where_prediction_has_no_values_to_give_it(rules, types, kind):
    types.add(kind)
    with pytest.raises(InputError, match=f"cannot be tested on a {kind} column"):
        RuleSet.parse(f"n IS ODD => odd\nOTHERWISE => even\ncolumns: n {kind}")


def test_a_reason_names_its_column_and_no_bin(rules):
    vote = RuleSet.parse("n IS ODD => bad +10\nn > 2 => bad +3\nSTART => good +4\npositive: bad")
    assert list(vote.explain(pl.DataFrame({"n": [1]}))[0].reasons) == ["n"]


def test_an_export_refuses_a_new_way_of_deciding(monkeypatch):
    monkeypatch.setitem(POLICIES, "last", dataclasses.replace(FIRST, name="last"))
    rules = dataclasses.replace(RuleSet.parse("n > 1 => a\nOTHERWISE => b"), decision="last")
    for export in (rules.to_sql, rules.to_python, rules.to_pmml, rules.to_elasticsearch):
        with pytest.raises(InputError, match="cannot decide by last"):
            export()


def test_a_new_kind_of_term_is_refused_too():
    class Twice(Presence):
        ops = ("twice", "not twice")

    try:
        plain = RuleSet.parse("good => yes\nOTHERWISE => no")
        rule = dataclasses.replace(plain[0], conditions=(Twice.of("good"),))
        with pytest.raises(InputError, match="cannot be tested on a text column"):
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


def test_a_dialect_with_only_its_abstract_methods_exports_a_typed_table(monkeypatch):
    class Bare(Dialect):
        title, greatest, least = "Bare", "max", "min"

        def column(self, name, kind, numbers):
            return self.name(name)

        def number(self, value):
            return repr(value)

        moment = label_list = None

    monkeypatch.setitem(DIALECTS, "bare", Bare())
    rules = RuleSet.parse('n > 2 => big\nOTHERWISE => small\ncolumns: n number written {"$#"}')
    with pytest.raises(InputError, match="typed=True"):
        rules.to_sql("bare")
    query = f"SELECT {rules.to_sql('bare', typed=True)} FROM (SELECT 1 n UNION SELECT 3)"
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(query).fetchall() == [("small",), ("big",)]
