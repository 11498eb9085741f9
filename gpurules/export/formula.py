"""What must hold of a row, in the few terms that every export can spell."""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gpurules.rules.schema import ColumnType

Operand: TypeAlias = str | bool | float | datetime.datetime | None


@dataclass(frozen=True, slots=True)
class Check:
    """One test of one column. A missing value meets only ``missing`` and ``lacks``."""

    column: str
    type: ColumnType
    op: Literal["==", "!=", "<=", ">", "missing", "known", "has", "lacks"]
    value: Operand = None
    """The term, for ``has`` and ``lacks``."""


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


Formula: TypeAlias = Check | All | Either | Not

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


def checks(formula: Formula) -> Iterator[Check]:
    if isinstance(formula, Check):
        yield formula
    else:
        for part in [formula.part] if isinstance(formula, Not) else formula.parts:
            yield from checks(part)
