"""The rows that get one label, as a formula: what a search engine can be asked for."""

import itertools
from collections.abc import Sequence

from gpurules.export.formula import (
    ALWAYS,
    All,
    Either,
    Formula,
    Known,
    Not,
    all_of,
    either,
    negated,
)
from gpurules.export.plan import Plan
from gpurules.rules.conditions import (
    Condition,
    Missing,
)
from gpurules.rules.rule import Label

MAX_CLAUSES = 1024
"""Lucene's default limit."""

Verdicts = Sequence[tuple[Formula, bool]]
"""The first formula that a row meets says whether it has the label. The last is always met."""


def verdicts(plan: Plan, label: Label) -> Verdicts:
    """For the decisions ``first`` and ``any``."""
    steps = plan.steps if plan.decision == "first" else plan.steps_of[label]
    by_default = plan.decision == "first" and plan.default == label
    # The rules after the last that disagrees with the default change nothing.
    found = [(step.when, step.label == label) for step in steps]
    while found and found[-1][1] == by_default:
        found.pop()
    return [*found, (ALWAYS, by_default)]


def selection(verdicts: Verdicts) -> Formula:
    runs = itertools.groupby(verdicts, key=lambda verdict: verdict[1])
    return _halved([(either(when for when, _ in run), accepts) for accepts, run in runs])


def _halved(runs: Verdicts) -> Formula:
    """Nesting each run inside the one before it would be too deep for a parser."""
    if len(runs) == 1:
        return either(when for when, accepts in runs if accepts)
    early, late = runs[: len(runs) // 2], runs[len(runs) // 2 :]
    passed = [negated(when) for when, accepts in early if not accepts]
    return either([_halved(early), all_of([_halved(late), *passed])])


def as_lookups(formula: Formula) -> Formula:
    """The same without negated conditions and `Missing`, which an index cannot look up."""
    match formula:
        case Not():
            return negated(as_lookups(formula.part))
        case All() | Either():
            return (all_of if isinstance(formula, All) else either)(map(as_lookups, formula.parts))
        case Missing():
            return Not(Known(formula.subject))
        case Condition(negated=True):
            lacks = Not(formula.opposite())
            # A missing document lacks every term, but a missing value meets no comparison.
            return lacks if formula.terms else All((Known(formula.subject), lacks))
    return formula


def wanted_and_barred(formula: All | Not) -> tuple[list[Formula], list[Formula]]:
    """What a row must meet, and what it must not."""
    parts = formula.parts if isinstance(formula, All) else (formula,)
    wanted: list[Formula] = [part for part in parts if not isinstance(part, Not)]
    return wanted, [part.part for part in parts if isinstance(part, Not)]
