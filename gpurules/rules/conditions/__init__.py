"""Conditions in the user's terms: names and real values, with no item numbers.

Each kind is one class, which reads, prints, checks and tests itself.
"""

from gpurules.rules.conditions.base import KINDS, Condition, Interval, Scalar, Value
from gpurules.rules.conditions.comparisons import Equality, Missing, Threshold, Within, type_of
from gpurules.rules.conditions.sets import (
    AnyOf,
    ContainsAny,
    Cut,
    OneOf,
    as_cut,
    expanded,
    set_of,
    with_order,
)
from gpurules.rules.conditions.terms import Contains, Presence, Substring

__all__ = [
    "KINDS",
    "AnyOf",
    "Condition",
    "Contains",
    "ContainsAny",
    "Cut",
    "Equality",
    "Interval",
    "Missing",
    "OneOf",
    "Presence",
    "Scalar",
    "Substring",
    "Threshold",
    "Value",
    "Within",
    "as_cut",
    "expanded",
    "set_of",
    "type_of",
    "with_order",
]
