"""A rule set with each column's type settled and each rule as a formula."""

import datetime
import math
from collections import defaultdict
from typing import NamedTuple, NoReturn

from gpurules.errors import InputError
from gpurules.export.formula import Check, Formula, all_of, either
from gpurules.rules.conditions import Condition, Interval
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.schema import ColumnType
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser

DEFAULT_TEXT_COLUMN = "text"

_TYPE_OF: dict[type, ColumnType] = {str: "category", bool: "boolean", datetime.datetime: "date"}


class Step(NamedTuple):
    when: Formula
    label: Label
    points: int


class Plan:
    """``form`` names the export in refusals."""

    def __init__(self, model: Model, form: str, text_column: str | None = None) -> None:
        schema = model.schema
        self.form = form
        self.classes = model.classes
        self.decision = model.decision
        self.single_label = model.label_form == "single"
        self.default = model.defaults[0].label
        """Only ``first`` has just the one."""
        self.start = {rule.label: rule.points for rule in model.defaults}
        self.tokeniser = schema.tokeniser or Tokeniser()
        self.documents = None
        """The one column of a model whose input is text."""
        if schema.kind == "text":
            self.documents = text_column or schema.text_column or DEFAULT_TEXT_COLUMN
        elif text_column is not None:
            self.refuse("a text column was named, but these rules name their own columns")

        conditions = defaultdict(list)
        for rule in model:
            for condition in rule.conditions:
                conditions[self._column(condition)].append(condition)
        declared = {column.name: column.type for column in schema.columns}
        self.columns = {
            name: self._type(name, declared.get(name, "text"), own)
            for name, own in conditions.items()
        }
        """Only those that the rules test."""
        self.terms = {
            name: sorted(terms)
            for name, own in conditions.items()
            if self.columns[name] == "text"
            and (terms := {c.feature for c in own if c.op != "missing"})
        }
        self.steps = [
            Step(all_of(map(self._formula, rule.conditions)), rule.label, rule.points)
            for rule in model
        ]
        self.steps_of: dict[Label, list[Step]] = {label: [] for label in self.classes}
        for step in self.steps:
            self.steps_of[step.label].append(step)

    def refuse(self, reason: str) -> NoReturn:
        refuse(self.form, reason)

    def fresh_name(self, name: str) -> str:
        """A name for something of the export's own, which no column's name starts with."""
        while any(column.lower().startswith(name.lower()) for column in self.columns):
            name = f"_{name}"
        return name

    def _column(self, condition: Condition) -> str:
        if self.documents is not None:
            return self.documents
        return condition.feature if condition.column is None else condition.column

    def _type(self, name: str, declared: ColumnType, conditions: list[Condition]) -> ColumnType:
        """Categories that are numbers, booleans or dates are compared as such."""
        if declared != "category":
            return declared
        types = {_TYPE_OF.get(type(c.value), "number") for c in conditions if c.value is not None}
        if len(types) > 1:
            self.refuse(
                f"column {shown(name)} is compared with values of several types. "
                "Put them all in double quotes if it holds text"
            )
        return types.pop() if types else "category"

    def _formula(self, condition: Condition) -> Formula:
        name, op, value = self._column(condition), condition.op, condition.value
        kind = self.columns[name]
        if op == "present" or op == "absent":
            if kind == "text":
                return Check(name, kind, "has" if op == "present" else "lacks", condition.feature)
            return Check(name, kind, "!=" if op == "present" else "==", 0.0)
        if not isinstance(value, Interval):
            return Check(name, kind, op, value)
        # An open end is no date. Among numbers it is a value that a row can have.
        low, high = (
            [] if kind == "date" and end in (-math.inf, math.inf) else [end] for end in value
        )
        if op == "!=":
            below = [Check(name, kind, "<=", end) for end in low]
            return either(below + [Check(name, kind, ">", end) for end in high])
        inside = [Check(name, kind, ">", end) for end in low]
        inside += [Check(name, kind, "<=", end) for end in high]
        return all_of(inside or [Check(name, kind, "known")])


def refuse(form: str, reason: str) -> NoReturn:
    raise InputError(f"cannot export to {form}: {reason}.")


def require_unicode(form: str, text: str) -> None:
    """Python's strings can hold half of a surrogate pair, and no other system's can."""
    if any("\ud800" <= character <= "\udfff" for character in text):
        refuse(form, f"{shown(text)} is not valid Unicode")
