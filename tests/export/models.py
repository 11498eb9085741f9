"""Seeded rule sets and tables, and the comparison with `predict`."""

import itertools
import random
from collections.abc import Callable
from typing import NamedTuple

import polars as pl
import pytest

from gpurules import InputError
from gpurules.rule_set import RuleSet
from gpurules.rules import Rule
from gpurules.rules.schema import Column, Schema
from gpurules.rules.validation import validate
from tests.export.search_engines import can_be_indexed

DECISIONS = [("first", "single"), ("any", "lists"), ("vote", "single"), ("vote", "matrix")]
every_decision = pytest.mark.parametrize("form", DECISIONS, ids="-".join)
ANY = ("any", "lists")


def only(*names):
    """The tests of PMML run in both of its evaluators."""
    names += ("pypmml",) * ("pmml" in names)
    return pytest.mark.parametrize("engine", names, indirect=True)


class Engine(NamedTuple):
    name: str
    run: Callable

    def check(self, rules, table, **asked):
        """The export gives every row the labels that `predict` does. Returns them."""
        if self.name == "elasticsearch":
            table = table.filter(pl.Series(map(can_be_indexed, table.rows())))
        expected = rules.predict(table)
        if rules.label_form == "matrix":
            expected = [list(itertools.compress(rules.classes, row)) for row in expected]
        elif rules.label_form == "single":
            expected = expected.tolist()
        pairs = zip(table.rows(), self.run(rules, table, **asked), expected, strict=True)
        wrong = [(row, found, wanted) for row, found, wanted in pairs if found != wanted]
        assert not wrong, f"(row, {self.name}, predict): {wrong[:3]!a}"
        return expected

    def refuses(self, rules, table, reason):
        with pytest.raises(InputError, match=f"^cannot export to .*{reason}"):
            self.run(rules, table)


def schema_of(tokeniser=None, **types):
    return Schema("columns", tuple(map(Column, types, types.values())), tokeniser=tokeniser)


def model(schema, rules, classes, form, start=None):
    decision, label_form = form
    labels = classes[-1:] if decision == "first" else classes
    points = start or [0] * len(labels)
    rule_set = RuleSet(
        rules=tuple(rules),
        defaults=tuple(Rule((), c, points=p) for c, p in zip(labels, points, strict=True)),
        classes=tuple(classes),
        schema=schema,
        decision=decision,
        label_form=label_form,
    )
    validate(rule_set)
    return rule_set


def each_alone(schema, conditions):
    """A label for each condition, so that no wrong answer can hide behind another rule."""
    rules = [Rule((condition,), label) for label, condition in enumerate(conditions)]
    return model(schema, rules, range(len(rules)), ANY)


def random_model(schema, conditions, form, n_rules, lengths=(1, 2, 2, 3), classes="abc"):
    rng, votes = random.Random(n_rules), form[0] == "vote"
    rules = [
        Rule(
            tuple(rng.sample(conditions, rng.choice(lengths))),
            rng.choice(classes),
            points=rng.randint(-3, 3) * votes,
        )
        for _ in range(n_rules)
    ]
    return model(schema, rules, classes, form, [rng.randint(-2, 2) for _ in classes] * votes)


def random_table(n_rows, **values):
    rng = random.Random(0)
    return pl.DataFrame({name: rng.choices(own, k=n_rows) for name, own in values.items()})


def varied(labels):
    """Agreement means little if every row gets the same."""
    return len(set(map(str, labels))) > 1
