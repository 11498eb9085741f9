"""The `Plan` that every export starts from: each column's type, and each rule as a formula.

A formula is made of conditions joined by AND, OR and NOT. The plan reduces the conditions to a few
simple kinds, so that an export needs to write only those.
"""

import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, TypeAlias

from gpurules.encoding.inputs.cells import from_microseconds, to_microseconds
from gpurules.encoding.strings import forms
from gpurules.encoding.strings.columns import sentinels
from gpurules.encoding.strings.numbers import CLOCK
from gpurules.errors import InputError
from gpurules.export.notation import category_meanings, describe_form, written_forms
from gpurules.rules.conditions import (
    AnyOf,
    Condition,
    Contains,
    ContainsAny,
    Equality,
    Interval,
    Missing,
    OneOf,
    Presence,
    Threshold,
    Within,
    expanded,
    type_of,
)
from gpurules.rules.model import Model
from gpurules.rules.policies import ANY, FIRST, SUM, VOTE
from gpurules.rules.rule import Label
from gpurules.rules.schema import ColumnType, Notation
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser


@dataclass(frozen=True, slots=True)
class Known:
    """The column has a value. A search index can look this up, but not a missing value."""

    subject: str


@dataclass(frozen=True, slots=True)
class All:
    """Every part holds. With no parts, it holds for every row."""

    parts: "tuple[Formula, ...]"


@dataclass(frozen=True, slots=True)
class Either:
    """At least one part holds. With no parts, it holds for no row."""

    parts: "tuple[Formula, ...]"


@dataclass(frozen=True, slots=True)
class Not:
    """The rows that do not meet a formula.

    Only the search exports make one. SQL never negates, so its NULL can always stand for false.
    """

    part: "Formula"


Formula: TypeAlias = Condition | Known | All | Either | Not

ALWAYS = All(())
NEVER = Either(())


def all_of(parts: Iterable[Formula]) -> Formula:
    """Join formulas by AND, flattening and simplifying them."""
    flat = tuple(one for part in parts for one in (part.parts if type(part) is All else [part]))
    return NEVER if NEVER in flat else flat[0] if len(flat) == 1 else All(flat)


def either(parts: Iterable[Formula]) -> Formula:
    """Join formulas by OR, flattening and simplifying them."""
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


DEFAULT_TEXT_COLUMN = "text"

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class Step(NamedTuple):
    """A rule whose conditions have become one formula."""

    when: Formula
    label: Label
    points: int


class Plan:
    """A model, prepared for one export.

    ``form`` is the export's name, for its refusals. With ``typed``, the user promises that the
    table will hold tidy values of the right types.
    """

    def __init__(
        self, model: Model, form: str, text_column: str | None = None, *, typed: bool = False
    ) -> None:
        schema = model.schema
        self.form = form
        self.classes = model.classes
        self.policy = model.policy
        # The exports repeat each policy's arithmetic, so they would take a new one for another.
        if self.policy not in (FIRST, ANY, VOTE, SUM):
            self.refuse(f"it cannot decide by {model.decision}")
        self.scale = None if model.policy.has_classes else model.scale
        """In a regression model, the amount of one point."""
        self.single_label = model.label_form == "single"
        self.default = model.defaults[0].label
        """The label of a row that no rule matches, where the first match decides."""
        self.start = {rule.label: rule.points for rule in model.defaults}
        self.answers, self.abstain = model.answers, model.abstain
        self.leads = {label: model.lead_of(label) for label in model.classes}
        self.tokeniser = schema.tokeniser or Tokeniser()
        self.documents = None
        """The name of the only column, if the model's input is text."""
        if schema.kind == "text":
            self.documents = text_column or schema.text_column or DEFAULT_TEXT_COLUMN
        elif text_column is not None:
            self.refuse("a text column was named, but these rules name their own columns")

        conditions = defaultdict(list)
        for rule in model:
            for condition in expanded(rule.conditions):
                conditions[self.documents or condition.subject].append(condition)
        self.notations = {column.name: column.notation for column in schema.columns}
        self.conditions: dict[str, list[Condition]] = dict(conditions)
        """The conditions on each column, with every set replaced by its members."""
        self.declared = {column.name: column.type for column in schema.columns}
        self.tidies_strings = schema.strings == "tidied" and not typed
        """Whether a category is read as `words.read_categories` reads it."""
        self.columns = {
            name: self._type(name, self.declared.get(name, "text"), tests)
            for name, tests in conditions.items()
        }
        """The type of each column that the rules test."""
        self.times = [
            c.name for c in schema.columns if c.notation.unit == CLOCK and c.name in conditions
        ]
        """The columns of times of day, which the rules compare as hours."""
        self.typed = typed
        self.written = {
            name: found
            for name, kind in self.columns.items()
            if kind not in ("category", "text") and not typed
            if not self.is_coded(name)
            if (found := written_forms(kind, self.notations[name]))
        }
        """The forms of each column that was not tidy in training: see `encoding.strings.forms`.

        An export reads these in the column's notation, or calls `require_typed`.
        """
        self.terms, self.substrings = (
            {
                name: sorted(terms)
                for name, tests in conditions.items()
                if self.columns[name] == "text"
                and (terms := {c.feature for c in tests if isinstance(c, kind)})
            }
            for kind in (Presence, Contains)
        )
        self.steps = [Step(self.when(rule.conditions), rule.label, rule.points) for rule in model]
        self.steps_of: dict[Label, list[Step]] = {
            label: [] for label in (*self.classes, *self.start)
        }
        for step in self.steps:
            self.steps_of[step.label].append(step)

    def when(self, conditions: Iterable[Condition]) -> Formula:
        """The formula that holds where all these conditions on the tested columns do."""
        return all_of(map(self._minding_missing, conditions))

    def least_total(self, label: Label) -> int:
        """The fewest points that the label can have."""
        return self.start[label] + sum(min(step.points, 0) for step in self.steps_of[label])

    def operands(self, name: str) -> list[Any]:
        """The values that the rules compare a column with."""
        return [c.value for c in self.conditions[name] if c.value is not None]

    def is_tidied(self, name: str) -> bool:
        """Whether the column has categories that `predict` trims, and words that mean missing."""
        return self.tidies_strings and self.columns[name] == "category"

    def is_coded(self, name: str) -> bool:
        """Whether the column has categories that the rules compare with numbers, dates or booleans.

        Any other word is one more category to `predict`, so an export must not take it for missing.
        """
        return self.declared.get(name) == "category" != self.columns[name]

    def meanings(self, name: str) -> dict[str, str | None]:
        return category_meanings(self.operands(name), self.notations[name])

    def refuse(self, reason: str) -> NoReturn:
        refuse(self.form, reason)

    def require_typed(self, can_read: Callable[[str], bool] = lambda form: False) -> None:
        """Refuse a column with a form that the export cannot read."""
        for name, written in self.written.items():
            for form in (form for form in written if not can_read(form)):
                values = "times of day as hours" if name in self.times else "typed values"
                values = "seconds" if forms.is_duration(form) else values
                self.refuse(
                    f"in training, column {shown(name)} held {describe_form(form)}, which it "
                    f"cannot read. If the column will hold {values} there, with nulls where they "
                    "are missing, pass typed=True (or --typed)"
                )

    def unknown_kind(self, condition: object) -> InputError:
        """The error for a kind of condition that the export cannot write."""
        return InputError(f"cannot export to {self.form}: it cannot write {shown(condition)}.")

    def fresh_name(self, name: str) -> str:
        """A name for one of the export's variables. No column's name starts with it."""
        while any(column.lower().startswith(name.lower()) for column in self.columns):
            name = f"_{name}"
        return name

    def _type(self, name: str, declared: ColumnType, conditions: list[Condition]) -> ColumnType:
        """The type to compare a column in. A category takes the type of the rules' values."""
        notation = self.notations.get(name, Notation())
        if declared != "category":
            return "number" if declared == "flag" and sentinels(declared, notation) else declared
        types = {type_of(c.value) or "number" for c in conditions if c.value is not None}
        if len(types) > 1:
            self.refuse(
                f"column {shown(name)} is compared with values of several types. "
                "Put them all in double quotes if it holds text"
            )
        return types.pop() if types else "category"

    def spread(self, whole: Condition) -> Formula:
        """A set as a formula of its members."""
        return (all_of if whole.negated else either)(map(self._formula, whole.members))

    def _minding_missing(self, condition: Condition) -> Formula:
        """The condition's formula, in which a code for missing, such as -9, behaves as NULL."""
        if self.documents is not None or not any(self._gaps(c.subject) for c in condition.members):
            return self._formula(condition)
        if condition.terms and len(condition.members) > 1:  # The members test different columns.
            parts = map(self._minding_missing, condition.members)
            return (all_of if condition.negated else either)(parts)
        name, formula = condition.subject, self._formula(condition)
        gaps = OneOf.of(name, self._gaps(name))
        if isinstance(condition, Missing):
            return either([formula, self._formula(gaps)])
        names_other_values = self.columns[name] == "category" and not condition.negated
        if names_other_values and not any(c.value in gaps.value for c in condition.members):
            return formula
        return all_of([formula, self._formula(gaps.opposite())])

    def _gaps(self, name: str) -> tuple[Any, ...]:
        """The values that the model takes for missing in a column."""
        kind, notation = self.columns[name], self.notations[name]
        if kind in ("category", "text"):
            return notation.missing if kind == "category" else ()
        values = sentinels(kind, notation)
        if kind == "date":
            return tuple(from_microseconds(to_microseconds(value)) for value in values)
        return tuple(map(float, values))

    def _formula(self, condition: Condition) -> Formula:
        """The condition in simpler kinds, where it can be. Every term then names its column."""
        match condition:
            case OneOf() if self.columns[condition.feature] == "category":
                return condition
            case OneOf() | AnyOf() | ContainsAny():
                return self.spread(condition)
            case _ if self.documents is not None:
                return replace(condition, column=self.documents)
            case Presence(column=None):
                return Equality.of(condition.feature, 0.0, negated=not condition.negated)
            case Within():
                return self._thresholds(condition)
            case Threshold(value=datetime.datetime() as cut):
                return replace(condition, value=_rounding_alike(cut)[1])
            case Equality(value=datetime.datetime() as day) if len({*_rounding_alike(day)}) > 1:
                first, last = _rounding_alike(day)
                ends = Interval(first - _MICROSECOND if first > first.min else -math.inf, last)
                return self._thresholds(
                    Within.of(condition.feature, ends, negated=condition.negated)
                )
        return condition

    def _thresholds(self, within: Within) -> Formula:
        """An interval as tests of its two ends."""
        name, (low, high) = within.feature, within.value
        inside = [Threshold.of(name, low, negated=True), Threshold.of(name, high)]
        if self.columns[name] == "date":
            # A date cannot be infinite, so an open end needs no test. A number can be.
            inside = [end for end in inside if end.value not in (-math.inf, math.inf)]
        if within.negated:
            return either(self._formula(end.opposite()) for end in inside)
        any_date = (Threshold.of(name, _EPOCH, negated=above) for above in (False, True))
        return all_of(map(self._formula, inside)) if inside else either(any_date)


def _rounding_alike(time: datetime.datetime) -> tuple[datetime.datetime, datetime.datetime]:
    """The first and last time that `predict` takes for this one.

    It holds microseconds in a float64, which rounds those more than 285 years from 1970.
    """
    rounded = to_microseconds(time)
    near = (int(rounded) + step for step in range(-16, 17))
    alike = [count for count in near if float(count) == rounded]
    return from_microseconds(alike[0]), from_microseconds(alike[-1])


def refuse(form: str, reason: str) -> NoReturn:
    raise InputError(f"cannot export to {form}: {reason}.")


def require_unicode(form: str, text: str) -> None:
    """Refuse half of a surrogate pair, which only Python's strings can hold."""
    if any("\ud800" <= character <= "\udfff" for character in text):
        refuse(form, f"{shown(text)} is not valid Unicode")
