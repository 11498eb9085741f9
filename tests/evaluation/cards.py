"""Seeded models of a table that has every kind of column, and every kind of condition on them."""

import datetime
import math
from dataclasses import replace

from gpurules.rules import Condition
from gpurules.rules.conditions import Interval
from tests.export.models import random_model, random_table, schema_of

DAYS = [datetime.datetime(2020, 1, day) for day in (1, 2, 3)]
SCHEMA = schema_of(x="number", y="number", kind="category", ok="boolean", day="date", f="flag")
TABLE_OF_CARD = random_table(
    40,
    x=[-1.0, 0.0, 0.5, 1.0, 2.0, 3.0, None],
    y=[0.0, 1.0, 2.0, None],
    kind=[*"pqrs", None],
    ok=[True, False, None],
    day=[*DAYS, None],
    f=[0.0, 1.0],
)
CONDITIONS = [
    *(Condition("x", op, value) for op in ("<=", ">", "==", "!=") for value in (0.0, 1.0, 2.5)),
    *(Condition("x", op, Interval(0.0, high)) for op in ("==", "!=") for high in (2.0, math.inf)),
    *(Condition("y", op, 1.0) for op in ("<=", ">")),
    Condition("y", "<=", math.inf),
    *(Condition("kind", op, value) for op in ("==", "!=") for value in "pq"),
    *(Condition("kind", op, ("q", "r")) for op in ("in", "not in")),
    *(Condition("ok", op, True) for op in ("==", "!=")),
    *(Condition("day", op, DAYS[1]) for op in ("<=", ">", "==")),
    Condition("day", "==", Interval(-math.inf, DAYS[0])),
    *(Condition("f", op) for op in ("present", "absent")),
    *(Condition(name, "missing") for name in ("x", "y", "kind", "day")),
]


def random_card(seed, form=("vote", "single"), classes="ab"):
    """The seed also sets the number of rules."""
    lengths = (1, 1, 1, 2, 2, 3) if form[0] == "vote" else (2, 3)
    rules = random_model(SCHEMA, CONDITIONS, form, 5 + seed, lengths, classes)
    return replace(rules, scale=0.3)
