"""Any valid rule set is exported exactly or refused, and never crashes an export."""

import datetime
import math
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from gpurules import InputError, RuleSet
from gpurules.rules.conditions import Interval, expanded
from tests.export.models import only, random_table
from tests.rules.models import TERMS, rule_sets

DTYPES = {
    "flag": pl.Float64,
    "number": pl.Float64,
    "boolean": pl.Boolean,
    "date": pl.Datetime("us"),
}
OTHER_VALUES = {
    "flag": [0.0, 1.0],
    "number": [0.0, math.nan],
    "boolean": [True, False],
    "date": [datetime.datetime(2000, 1, 1)],
    "category": ["unseen"],
    "text": [" ".join(TERMS[start::3]).title() for start in range(3)],
}


def with_text_categories(rules):
    def spelled(condition):
        value = condition.value
        if value is None or condition.terms or types[condition.feature] != "category":
            return condition
        return replace(
            condition, value=tuple(map(str, value)) if type(value) is tuple else str(value)
        )

    types = {column.name: column.type for column in rules.schema.columns}
    spelt = (replace(rule, conditions=tuple(map(spelled, rule.conditions))) for rule in rules)
    return replace(rules, rules=tuple(spelt))


def table_for(rules):
    """Rows that hold the rules' own values, in the columns that they test."""
    if rules.schema.kind == "text":
        return pl.DataFrame({rules.schema.text_column or "text": [None, *OTHER_VALUES["text"]]})
    types = {column.name: column.type for column in rules.schema.columns}
    values = {}
    for c in (condition for rule in rules for condition in expanded(rule.conditions)):
        name = c.subject
        own = c.value if isinstance(c.value, Interval) else [c.value]
        values.setdefault(name, [None, *OTHER_VALUES[types[name]]])
        values[name] += [v for v in own if types[name] != "date" or not isinstance(v, float)]
    table = random_table(16, **values or {"unused": ["a"]})
    # One by one, since Polars takes the name "*" for every column.
    return pl.DataFrame({c.name: c.cast(DTYPES.get(types.get(c.name), pl.String)) for c in table})


@only("python", "duckdb", "sqlite", "postgresql")
@settings(max_examples=25)
@given(rules=rule_sets().map(with_text_categories))
def test_exact_or_refused(engine, rules):
    if rules.schema.text_column == "":
        reject()
    try:
        engine.check(rules, table_for(rules))
    except InputError as error:
        if not str(error).startswith("cannot export to"):
            raise
        reject()


@given(
    rules=rule_sets(), form=st.sampled_from(["lucene", "elasticsearch", "pmml", "sql", "python"])
)
def test_an_export_is_valid_unicode_or_a_refusal(rules, form):
    try:
        outcome = str(getattr(rules, f"to_{form}")())
    except InputError as error:
        outcome = str(error)
        assert outcome.startswith("cannot export to")
    assert outcome.encode()


def test_an_unknown_dialect_is_named():
    with pytest.raises(InputError, match="duckdb, postgresql, sqlite, not 'mysql'"):
        RuleSet.parse("OTHERWISE => a").to_sql("mysql")


def test_a_column_compared_with_both_numbers_and_text_is_refused():
    with pytest.raises(InputError, match='"code" is compared with values of several types'):
        RuleSet.parse("code == 7 => a\ncode == b => b\nOTHERWISE => c").to_sql()
