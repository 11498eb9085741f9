"""Conditions joined by AND, OR and NOT."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from gpurules.rules.conditions import (
    Condition,
)


@dataclass(frozen=True, slots=True)
class Known:
    """The column has a value: what an index can look up, where it cannot look up a gap."""

    subject: str


@dataclass(frozen=True, slots=True)
class All:
    parts: "tuple[Formula, ...]"


@dataclass(frozen=True, slots=True)
class Either:
    parts: "tuple[Formula, ...]"


@dataclass(frozen=True, slots=True)
class Not:
    """Every other row. No rule needs it, so SQL's "unknown" can always stand for false."""

    part: "Formula"


Formula: TypeAlias = Condition | Known | All | Either | Not

ALWAYS = All(())
NEVER = Either(())


def all_of(parts: Iterable[Formula]) -> Formula:
    flat = tuple(one for part in parts for one in (part.parts if type(part) is All else [part]))
    return NEVER if NEVER in flat else flat[0] if len(flat) == 1 else All(flat)


def either(parts: Iterable[Formula]) -> Formula:
    flat = tuple(one for part in parts for one in (part.parts if type(part) is Either else [part]))
    return ALWAYS if ALWAYS in flat else flat[0] if len(flat) == 1 else Either(flat)


def negated(formula: Formula) -> Formula:
    if formula in (ALWAYS, NEVER):
        return NEVER if formula == ALWAYS else ALWAYS
    return formula.part if isinstance(formula, Not) else Not(formula)


def conditions_in(formula: Formula) -> Iterator[Condition]:
    if isinstance(formula, Condition):
        yield formula
    elif not isinstance(formula, Known):
        for part in [formula.part] if isinstance(formula, Not) else formula.parts:
            yield from conditions_in(part)
