"""What every model must satisfy, whether it comes from JSON or from text.

Nothing here trusts an annotation: a damaged file can put any value in any field.
"""

import datetime
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from gpurules.errors import InputError
from gpurules.rules import limits
from gpurules.rules.conditions import Condition, Interval, Op
from gpurules.rules.model import Decision, Estimate, LabelForm, Model
from gpurules.rules.rule import Label, Rule
from gpurules.rules.schema import Column, ColumnType, Schema
from gpurules.rules.spelling import shown
from gpurules.rules.terms import check_term
from gpurules.rules.tokeniser import MAX_NGRAMS

_OPS = {
    "flag": ("present", "absent", "missing"),
    "text": ("missing",),
    "category": ("==", "!=", "missing"),
    "boolean": ("==", "!=", "missing"),
    "number": ("==", "!=", "<=", ">", "missing"),
    "date": ("==", "!=", "<=", ">", "missing"),
}
_ROUNDING = 1 + 1e-5
"""Sums of fractional weights may overshoot their total by this factor."""


class Fault(InputError):
    """``part`` is a setting's key, or an index into the rules followed by the defaults."""

    def __init__(self, part: str | int, cause: str) -> None:
        super().__init__(part, cause)
        self.part, self.cause = part, cause

    def __str__(self) -> str:
        place = self.part if isinstance(self.part, str) else f"rule {self.part + 1}"
        return f"{place}: {self.cause}"


def validate(model: Model) -> None:
    """Raise a `Fault` for the first thing that is wrong."""
    with _checking("rules"):
        _require(len(model) <= limits.MAX_RULES, f"at most {limits.MAX_RULES:,} are allowed")
    _check_decision(model)
    _check_classes(model)
    _check_schema(model.schema)
    types = {column.name: column.type for column in model.schema.columns}
    classes = frozenset(model.classes)
    for index, rule in enumerate(model.rules + model.defaults):
        with _checking(index):
            _check_outcome(rule, classes, votes=model.decision == "vote")
            _check_range("the number of conditions", len(rule.conditions), 0, limits.MAX_CONDITIONS)
            for condition in rule.conditions:
                _check_condition(condition, model.schema, types)
    with _checking("defaults"):
        _check_defaults(model)


@contextmanager
def _checking(part: str | int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Fault(part, str(error)) from None


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise InputError(cause)


def _check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}; found {shown(value)}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


def _check_range(what: str, value: Any, low: float, high: float) -> None:
    """Integer bounds ask for an integer."""
    whole = isinstance(high, int)
    if not (_is_number(value) and low <= value <= high and (isinstance(value, int) or not whole)):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{what} must be {kind} from {low} to {high}; found {shown(value)}")


def _check_decision(model: Model) -> None:
    with _checking("decision"):
        _check_choice("the decision", model.decision, get_args(Decision))
    with _checking("labels"):
        forms = {"first": ("single",), "any": ("matrix", "lists"), "vote": get_args(LabelForm)}
        what = f"where the decision is {model.decision}, the form of the labels"
        _check_choice(what, model.label_form, forms[model.decision])
    with _checking("estimate"):
        _check_choice("the estimate", model.estimate, get_args(Estimate))
    with _checking("scale"):
        _check_range("the scale", model.scale, limits.MIN_SCALE, limits.MAX_SCALE)
    with _checking("target"):
        _require(isinstance(model.target, str | None), "the name must be text")


def _check_classes(model: Model) -> None:
    classes: tuple[Any, ...] = model.classes
    with _checking("classes"):
        types = {type(label) for label in classes}
        _require(
            len(types) == 1 and types <= {str, bool, int, float},
            "there must be classes, all of one type: text, true and false, or numbers",
        )
        _require(types != {float} or all(map(math.isfinite, classes)), "a class must be finite")
        in_order = all(a < b for a, b in itertools.pairwise(classes))
        _require(in_order, "the classes must be distinct and sorted")
    with _checking("class totals"):
        _require(
            len(model.class_totals) in (0, len(classes)),
            "each class needs one total, in the order of classes: (0 for a new one)",
        )
        for total in model.class_totals:
            _check_range("a total", total, 0, limits.MAX_WEIGHT)


def _check_schema(schema: Schema) -> None:
    with _checking("input"):
        _check_choice("the input", schema.kind, ("text", "columns"))
    with _checking("text column"):
        _require(isinstance(schema.text_column, str | None), "the name must be text")
    with _checking("width"):
        if schema.width is not None:
            _check_range("the width", schema.width, 0, limits.MAX_WIDTH)
    with _checking("columns"):
        _require(schema.kind == "columns" or not schema.columns, "text input has no columns")
        _check_columns(schema.columns, limits.MAX_WIDTH if schema.width is None else schema.width)
    with _checking("tokeniser"):
        if schema.tokeniser is not None:
            _require(isinstance(schema.tokeniser.lowercase, bool), "lowercase is true or false")
            _check_range("ngrams", schema.tokeniser.ngrams, 1, MAX_NGRAMS)


def _check_columns(columns: Collection[Column], width: int) -> None:
    seen = set()
    for column in columns:
        name = shown(column.name)
        _require(isinstance(column.name, str), f"the name {name} must be text")
        _require(column.name not in seen, f"{name} is declared twice")
        seen.add(column.name)
        _check_choice(f"the type of {name}", column.type, get_args(ColumnType))
        if column.position is not None:
            _check_range(f"the position of {name}", column.position, 0, width - 1)


def _check_defaults(model: Model) -> None:
    _require(not any(rule.conditions for rule in model.defaults), "a default has no conditions")
    labels = tuple(rule.label for rule in model.defaults)
    if model.decision == "first":
        _require(len(labels) == 1, "there must be exactly one")
    else:
        _require(labels == model.classes, "there must be one for each class, in class order")


def _check_outcome(rule: Rule, classes: frozenset[Label], *, votes: bool) -> None:
    labels = [rule.label, *(label for label, _ in rule.mistaken)]
    for label in labels:
        if not (isinstance(label, str | int | float) and label in classes):
            raise InputError(
                f"the label {shown(label)} is not one of the declared classes: correct it, or add "
                "it under classes:"
            )
    _require(len(set(labels)) == len(labels), "errors are counted once for each other class")
    _check_range("points", rule.points, -limits.MAX_POINTS, limits.MAX_POINTS)
    _require(votes or not rule.points, "points count only where the decision is vote")
    for weight in (rule.covered, rule.errors, *(weight for _, weight in rule.mistaken)):
        _check_range("a count", weight, 0, limits.MAX_WEIGHT)
    _require(rule.errors <= rule.covered, "a rule cannot have more errors than it covers")
    by_class = sum(weight for _, weight in rule.mistaken)
    _require(by_class <= rule.errors * _ROUNDING, "the errors by class exceed the errors")


def _check_condition(condition: Condition, schema: Schema, types: Mapping[str, str]) -> None:
    feature, op, column = condition.feature, condition.op, condition.column
    _require(isinstance(feature, str) and isinstance(column, str | None), "a name must be text")
    _check_choice("the operator", op, get_args(Op))
    compares = op not in ("present", "absent", "missing")
    _require(compares == (condition.value is not None), "comparisons, and only they, have a value")
    name = feature if column is None else column
    if schema.kind == "text":
        is_term = column is None and op in ("present", "absent")
        _require(is_term, "the input is text, so a condition is a term or NOT a term")
        check_term(feature, schema.tokeniser)
    elif name not in types:
        raise InputError(
            f"unknown column {shown(name)}: correct it, or declare it and its type under columns:"
        )
    elif not (op in _OPS[types[name]] if column is None else _has_term(op, types[name])):
        raise InputError(f"{shown(condition)} does not suit the {types[name]} column {shown(name)}")
    elif column is not None:
        check_term(feature, schema.tokeniser)
    elif compares and not _value_suits(condition, types[name]):
        raise InputError(f"the value in {shown(condition)} does not suit a {types[name]} column")


def _has_term(op: Op, column_type: str) -> bool:
    return column_type == "text" and op in ("present", "absent")


def _value_suits(condition: Condition, column_type: str) -> bool:
    value: Any = condition.value
    if not isinstance(value, Interval):
        return _is_of_type(value, column_type)
    if condition.op not in ("==", "!=") or column_type not in ("number", "date"):
        return False
    # Either end may be open, even between dates.
    ends: list[Any] = [
        end for end, far in zip(value, (-math.inf, math.inf), strict=True) if end != far
    ]
    return all(_is_of_type(end, column_type) for end in ends) and (
        len(ends) < 2 or ends[0] < ends[1]
    )


def _is_of_type(value: object, column_type: str) -> bool:
    if column_type == "date":
        return isinstance(value, datetime.datetime) and value.tzinfo is None
    if column_type == "number":
        return _is_number(value)
    if column_type == "boolean":
        return isinstance(value, bool)
    return isinstance(value, str | bool) or _is_number(value) or _is_of_type(value, "date")
