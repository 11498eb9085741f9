"""Sets in each engine."""

import math
import random
from datetime import datetime

import polars as pl

from gpurules import Condition
from gpurules.rules.conditions import Substring
from gpurules.rules.tokeniser import Tokeniser
from tests.export.models import (
    each_alone,
    every_decision,
    only,
    random_model,
    random_table,
    schema_of,
    varied,
)

IN, ANY = ("in", "not in"), ("any of", "none of")
CATEGORIES = [
    "Honda",
    "honda",
    "H*",
    "*",
    "%",
    "_",
    "{a, b}",
    "a'b",
    'a" "b',
    "\\",
    "",
    "7",
    "东京",
]


def random_sets(members, ops, feature="", column=None):
    rng = random.Random(0)
    drawn = [tuple(rng.sample(members, rng.randint(1, min(4, len(members))))) for _ in range(10)]
    return [Condition(feature, op, value, column) for value in drawn for op in ops]


def test_categories_stay_text(engine):
    rules = each_alone(schema_of(x="category"), random_sets(CATEGORIES, IN, "x"))
    table = pl.DataFrame({"x": [*CATEGORIES, None, "a", "Hx", "7.0"]})
    # PMML cannot tell the text "7.0" from the number, unless it is told that the table is typed.
    assert varied(engine.check(rules, table, typed=engine.name == "pmml"))


def test_more_categories_than_a_query_has_clauses(engine):
    codes = tuple(f"c{n}" for n in range(1100))
    rules = each_alone(schema_of(x="category"), [Condition("x", op, codes) for op in IN])
    labels = engine.check(rules, pl.DataFrame({"x": ["c0", "c1099", "c1100", None]}))
    assert labels == [[0], [0], [1], []]


@only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")
def test_numbers_and_dates(engine):
    days = [datetime(2020, 1, day) for day in (1, 2, 3)]
    conditions = random_sets([0.0, 1.5, 7.0], IN, "n") + random_sets([1.0, 2.0, 3.0], IN, "code")
    conditions += random_sets(days, IN, "day")
    rules = each_alone(schema_of(n="number", code="category", day="date"), conditions)
    cells = {"n": [0.0, 1.5, 2.0, math.nan, None], "code": [1, 2, 4, None], "day": [*days, None]}
    assert varied(engine.check(rules, random_table(30, **cells)))


@only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")
@every_decision
def test_columns_of_a_matrix_in_every_decision(engine, form):
    flags = dict.fromkeys(["a", "b", "ANY"], "flag")
    conditions = random_sets(list(flags), ANY) + random_sets(CATEGORIES[:4], IN, "x")
    rules = random_model(schema_of(x="category", **flags), conditions, form, 12)
    table = random_table(40, x=[*CATEGORIES[:5], None], **dict.fromkeys(flags, (0, 0, 1, None)))
    assert varied(engine.check(rules, table))


def notes():
    rng, words = random.Random(0), ["Bad", "badly", "not", "good", "好", "吃", "%", "a_b", "*", "{"]
    return pl.DataFrame({"x": [None, *(" ".join(rng.choices(words, k=3)) for _ in range(40))]})


@only("python", "duckdb", "postgresql", "lucene", "elasticsearch")
def test_words_phrases_and_prefixes(engine):
    terms = ["bad", "bad*", "not good", "好吃", "%", "a_b", "a_*"]
    rules = each_alone(schema_of(Tokeniser(), x="text"), random_sets(terms, ANY, column="x"))
    assert varied(engine.check(rules, notes()))


@only("python", "duckdb", "postgresql", "lucene", "elasticsearch")
def test_substrings(engine):
    terms = list(map(Substring, ["adl", "t g", "%", "_", "*", "{"]))
    rules = each_alone(schema_of(Tokeniser(), x="text"), random_sets(terms, ANY, column="x"))
    assert varied(engine.check(rules, notes()))
