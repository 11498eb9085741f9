"""Conditions in the user's terms: names and real values, with no item numbers.

Each kind is one class, which reads, prints, checks and tests itself.
"""

from gpurules.rules.conditions.base import KINDS, Condition, Interval, Scalar, Value
from gpurules.rules.conditions.comparisons import Equality, Missing, Threshold, Within, type_of
from gpurules.rules.conditions.terms import Presence, Substring

__all__ = [
    "KINDS",
    "Condition",
    "Equality",
    "Interval",
    "Missing",
    "Presence",
    "Scalar",
    "Substring",
    "Threshold",
    "Value",
    "Within",
    "type_of",
]
