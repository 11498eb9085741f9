"""Conditions in the user's terms: names and real values, with no item numbers.

Each kind is one class, which reads, prints, checks and tests itself.
"""

from gpurules.rules.conditions.base import KINDS, Condition, Interval, Scalar, Value
from gpurules.rules.conditions.comparisons import Equality, Missing, Threshold, Within, type_of
from gpurules.rules.conditions.sets import AnyOf, ContainsAny, OneOf, expanded, set_of
from gpurules.rules.conditions.terms import Contains, Presence, Substring

__all__ = [
    "KINDS",
    "AnyOf",
    "Condition",
    "Contains",
    "ContainsAny",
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
    "expanded",
    "set_of",
    "type_of",
]
