"""The three decisions, from no rules to thousands, and the rules of every learner."""

import json
import math
import random
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from gpurules.estimators import LEARNERS
from gpurules.rule_set import RuleSet
from gpurules.rules import Condition, Rule
from gpurules.rules.schema import Schema
from gpurules.rules.tokeniser import Tokeniser
from tests.estimators.samples import mixed_table, quick, quiet
from tests.export.models import (
    ANY,
    every_decision,
    model,
    only,
    random_model,
    random_table,
    schema_of,
    varied,
)

SCHEMA = schema_of(colour="category", ok="boolean", **{f"x{i}": "flag" for i in range(12)})
FLAGS = [Condition(f"x{i}", op) for i in range(12) for op in ("present", "absent")]
CONDITIONS = [Condition("colour", op, v) for op in ("==", "!=") for v in ("red", "green")]
CONDITIONS += [Condition("colour", "missing"), Condition("ok", "!=", True), *FLAGS]
TABLE = random_table(
    60,
    colour=["red", "green", "blue", None],
    ok=[True, False, None],
    **{f"x{i}": [0.0, 1.0] * 4 + [None, math.nan] for i in range(12)},
)
VOTE = ("vote", "single")
NO_TEXT = {"sqlite": "neither Unicode normalisation", "pmml": "cannot normalise"}


def check_or_refuse(engine, rules, table):
    """Only the refusals that the manual lists are accepted. Returns the labels, if any."""
    conditions = [condition for rule in rules for condition in rule.conditions]
    types = {column.name: column.type for column in rules.schema.columns}
    has_terms = any(rules.schema.kind == "text" or c.column is not None for c in conditions)
    if engine.name == "lucene" and rules.decision == "vote":
        return engine.refuses(rules, table, r"RuleClassifier\(voting=False\)")
    if engine.name == "lucene" and any(types.get(c.feature) == "number" for c in conditions):
        return engine.refuses(rules, table, "holds numbers")
    if engine.name in NO_TEXT and has_terms:
        return engine.refuses(rules, table, NO_TEXT[engine.name])
    return engine.check(rules, table)


@every_decision
def test_random_rules(engine, form):
    for n_rules in (5, 14):
        labels = check_or_refuse(engine, random_model(SCHEMA, CONDITIONS, form, n_rules), TABLE)
        assert labels is None or varied(labels)


@every_decision
def test_defaults_alone_and_rules_that_always_hold(engine, form):
    votes = form[0] == "vote"
    for schema in (SCHEMA, Schema("text", tokeniser=Tokeniser(), text_column="colour")):
        rules = model(schema, [], "abc", form, [-1, 2, 2] * votes)
        check_or_refuse(engine, rules, TABLE[:3, :1])
    always = [Rule((FLAGS[0],), "c", points=5 * votes), Rule((), "a", points=int(votes))]
    check_or_refuse(engine, model(SCHEMA, always, "abc", form), TABLE[:9])
    check_or_refuse(engine, model(SCHEMA, always[:1], "c", form), TABLE[:9])


@pytest.mark.parametrize("classes", [(False, True), (-1, 1), (0.1, 2.0), ("007", "7")], ids=str)
def test_labels_keep_their_type(engine, classes):
    for form in (("first", "single"), VOTE, ANY):
        rules = model(SCHEMA, [Rule((FLAGS[0],), classes[0])], classes, form)
        check_or_refuse(engine, rules, TABLE[:6])


@pytest.mark.parametrize(
    ("classes", "abstain", "leads"),
    [
        ("ab", "unsure", [2, 3]),
        ("abc", "A", [1, 1, 1]),
        ("abc", "unsure", [0, 3, 0]),
        ("abcd", "b", [2, 0, 1, 4]),
        ((0, 1, 2), -1, [3, 0, 1]),
    ],
    ids=str,
)
def test_a_vote_that_abstains(engine, classes, abstain, leads):
    for n_rules in (9, 30):
        vote = random_model(SCHEMA, CONDITIONS, VOTE, n_rules, lengths=(1, 2), classes=classes)
        rules = replace(vote, abstain=abstain, leads=tuple(zip(classes, leads, strict=True)))
        if (labels := check_or_refuse(engine, rules, TABLE)) is not None:
            assert varied(labels)
            assert (rules.predict(TABLE) != vote.predict(TABLE)).any()


def test_a_vote_on_text_that_abstains(engine):
    text = "good => pos +3\nbad* => neg +2\nabstain: unsure\nleads: neg 2, pos 2"
    table = pl.DataFrame({"text": ["good", "badly", "good, not bad", "", None]})
    labels = check_or_refuse(engine, RuleSet.parse(text), table)
    assert labels in (None, ["pos", "neg", "unsure", "unsure", "unsure"])


@only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")
def test_the_largest_points(engine):
    signs = [1, 1, 1, -1, -1, -1] * 2
    rules = [
        Rule((c,), "ab"[n % 2], points=signs[n] * (10**9 - n)) for n, c in enumerate(FLAGS[::2])
    ]
    for form in (VOTE, ("vote", "lists")):
        if engine.name == "elasticsearch":
            engine.refuses(model(SCHEMA, rules, "ab", form), TABLE, "it would round")
        else:
            assert varied(engine.check(model(SCHEMA, rules, "ab", form), TABLE))


@only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")
def test_a_vote_of_5000_rules(engine):
    rules = random_model(SCHEMA, CONDITIONS, VOTE, 5000, lengths=(1, 2), classes="ab")
    assert varied(engine.check(rules, TABLE[:20]))


@only("python", "duckdb", "postgresql", "elasticsearch")
def test_a_vote_of_thousands_of_terms(engine):
    rng, words = random.Random(0), [f"w{n}" for n in range(3000)]
    terms = [Condition(word, op) for word in words for op in ("present", "present", "absent")]
    schema = Schema("text", tokeniser=Tokeniser())
    rules = random_model(schema, terms, ("vote", "lists"), 2400, lengths=(1, 2), classes="ab")
    table = pl.DataFrame({"text": [" ".join(rng.sample(words, 1500)) for _ in range(12)]})
    assert varied(engine.check(rules, table))


@pytest.mark.parametrize("form", [("first", "single"), ANY], ids="-".join)
def test_more_plain_rules_than_a_query_has_clauses(engine, form):
    schema, values = schema_of(code="category"), [f"v{n}" for n in range(1200)]
    labels = [*"ab" * 50, *"a" * 1100]
    rules = [Rule((Condition("code", "==", v),), c) for v, c in zip(values, labels, strict=True)]
    table = pl.DataFrame({"code": [None, "other", *values[::49]]})
    assert varied(engine.check(model(schema, rules, "abc", form), table))


def test_the_longest_rule(engine):
    conditions = tuple(Condition("code", "!=", f"v{n}") for n in range(1000))
    rules = model(schema_of(code="category"), [Rule(conditions, "a")], "ab", ("first", "single"))
    table = pl.DataFrame({"code": [None, "other", "v0", "v999"]})
    if engine.name == "elasticsearch":
        engine.refuses(rules, table, "more than 1,024 clauses")
    else:
        assert varied(engine.check(rules, table))


@pytest.mark.parametrize("form", [("first", "single"), VOTE], ids="-".join)
def test_elasticsearch_grows_in_proportion_to_the_model(form):
    def size(n_classes):
        rules = random_model(SCHEMA, CONDITIONS, form, 5 * n_classes, classes=range(n_classes))
        return len(json.dumps(rules.to_elasticsearch()))

    assert size(250) < 11 * size(25) < 11 * size(20)


@only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")
def test_a_vote_among_300_classes(engine):
    rules = random_model(SCHEMA, CONDITIONS, VOTE, 400, lengths=(1,), classes=range(300))
    assert varied(engine.check(rules, TABLE[:10]))
    abstaining = replace(rules, abstain=-1, leads=tuple((k, 2) for k in range(300)))
    if engine.name == "elasticsearch":
        engine.refuses(abstaining, TABLE, "300 classes needs more than 1,024 clauses")
        rules = random_model(SCHEMA, CONDITIONS, VOTE, 200, lengths=(1,), classes=range(128))
        abstaining = replace(rules, abstain=-1, leads=tuple((k, k % 3) for k in range(128)))
    assert -1 in engine.check(abstaining, TABLE[:10])


@cache
def fitted(learner):
    """A learner's rules for each kind of input, with rows to run them on."""
    frame, y = mixed_table(0, n_rows=150)
    table = pl.from_pandas(frame)
    plain = table.drop("note").with_columns(pl.col("ratio").cast(pl.Float32))
    matrix = np.array([[word in note for word in ("bike", "honda", "seat")] for note in frame.note])
    flags = pl.DataFrame(matrix.astype(np.int64), schema=["x0", "x1", "x2"])

    def fit(X):
        return quick(LEARNERS[learner], backend="numpy").fit(X, y).rules_

    text = fit(list(frame.note))
    text = replace(text, schema=replace(text.schema, text_column="note"))
    sparse = fit(sp.csr_array(matrix))
    return [(fit(table), table), (fit(plain), plain), (text, table[["note"]]), (sparse, flags)]


@quiet
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner(learner, engine):
    for rules, table in fitted(learner):
        check_or_refuse(engine, rules, table[:60])
