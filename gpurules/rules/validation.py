"""How the parts of a model must agree with each other. `document` checks each field alone."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gpurules.errors import InputError
from gpurules.rules import amounts, limits
from gpurules.rules.conditions import (
    Condition,
    Contains,
    Equality,
    Missing,
    Presence,
    Substring,
    Threshold,
    Within,
    expanded,
)
from gpurules.rules.model import Model
from gpurules.rules.policies import Policy
from gpurules.rules.rule import NO_LABEL, Label, Rule
from gpurules.rules.schema import ColumnType, Schema
from gpurules.rules.spelling import shown, spell_label
from gpurules.rules.tokeniser import Tokeniser

_CHECKSUMS = re.compile(r"(?a)(?:[\w-]{4})*+")
_ROUNDING = 1 + 1e-5
"""Sums of fractional weights may overshoot their total by this factor."""

_KINDS_WITHOUT_VALUES = (Presence, Contains, Missing, Equality, Within)
"""The kinds of condition that prediction can test without a column's values."""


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
    with _checking("labels"):
        forms = sorted(model.policy.label_forms, reverse=True)
        cause = f"where the decision is {model.decision}, they must be {' or '.join(forms)}"
        _require(model.label_form in forms, cause)
    (_check_classes if model.policy.has_classes else _check_amounts)(model)
    with _checking("offsets"):
        _check_points_by_label(model, model.offsets)
    _check_abstention(model)
    _check_steering(model)
    with _checking("columns"):
        _check_columns(model.schema)
    types = {column.name: column.type for column in model.schema.columns}
    classes = frozenset(model.classes or [NO_LABEL])
    for index, rule in enumerate(model.rules + model.defaults):
        with _checking(index):
            _check_outcome(rule, classes, model.policy)
            if len(rule.conditions) > limits.MAX_CONDITIONS:
                raise InputError(f"the number of conditions is at most {limits.MAX_CONDITIONS:,}")
            for condition in expanded(rule.conditions):
                _check_condition(condition, model.schema, types)
    with _checking("checksums"):
        cause = "they are damaged: restore them, or delete them to vouch for every rule's counts"
        _require(bool(_CHECKSUMS.fullmatch(model.checksums)), cause)
    with _checking("defaults"):
        _check_defaults(model)


@contextmanager
def _checking(part: str | int) -> Iterator[None]:
    """Blame an error on this rule or setting."""
    try:
        yield
    except InputError as error:
        raise Fault(part, str(error)) from None


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise InputError(cause)


def _check_classes(model: Model) -> None:
    classes: tuple[Any, ...] = model.classes
    with _checking("classes"):
        types = {type(label) for label in classes}
        _require(
            len(types) == 1,
            "there must be classes, all of one type: text, true and false, or numbers",
        )
        _require(types != {float} or all(map(math.isfinite, classes)), "a class must be finite")
        ordered = sorted(classes) if model.label_form == "matrix" else classes
        in_order = all(a < b for a, b in itertools.pairwise(ordered))
        _require(in_order, "the classes must be distinct and sorted")
    with _checking("class totals"):
        _require(
            len(model.class_totals) in (0, len(classes)),
            "each class needs one total, in the order of classes: (0 for a new one)",
        )
    with _checking("scale"):
        _check_range("scale", "a number", model.scale, limits.MIN_SCALE, limits.MAX_SCALE)


def _check_amounts(model: Model) -> None:
    for setting, value in (("classes", model.classes), ("class totals", model.class_totals)):
        with _checking(setting):
            _require(not value, "rules that add up to a number have none")
    with _checking("scale"):
        powers = map(amounts.power_of_ten, range(limits.MIN_EXPONENT, limits.MAX_EXPONENT + 1))
        _require(model.scale in powers, "where the decision is sum, it must be a power of ten")
    with _checking("rules"):
        total = sum(abs(rule.points) for rule in model.rules + model.defaults)
        _require(total <= limits.MAX_TOTAL, amounts.TOO_MANY_DIGITS)


def _check_range(name: str, kind: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{shown(name)} must be {kind} from {low} to {high}; found {shown(value)}")


def _check_points_by_label(model: Model, pairs: tuple[tuple[Label, int], ...]) -> None:
    _require(model.policy.votes or not pairs, "they need rules that vote")
    _require(len(dict(pairs)) == len(pairs), "a label has only one")
    for label, _ in pairs:
        _require(label in model.classes, f"{shown(label)} is not one of the classes")


def _check_abstention(model: Model) -> None:
    with _checking("leads"):
        _check_points_by_label(model, model.leads)
        cause = "they need a label for the rows that lack them, such as  abstain: unsure"
        _require(model.abstain is not None or not model.leads, cause)
    if (label := model.abstain) is None:
        return
    with _checking("abstain"):
        _require(model.policy.votes, "it needs rules that vote; others have OTHERWISE")
        has_rivals = model.label_form == "single" and len(model.classes) > 1
        _require(has_rivals, "it needs one label a row, among two classes or more")
        first = model.classes[0]
        cause = f"it must be of the type of the classes, such as {spell_label(first)}"
        _require(type(label) is type(first), cause)
        _require(not isinstance(label, float) or math.isfinite(label), "it must be finite")
        cause = f"it needs the lead that a label must have, such as  leads: {spell_label(first)} 5"
        _require(bool(model.leads), cause)


def _check_steering(model: Model) -> None:
    """Check ``positive`` and ``monotone``."""
    if (label := model.positive) is not None:
        with _checking("positive"):
            _require(model.label_form == "single", "it needs one label a row")
            is_class = label in model.classes and type(label) is type(model.classes[0])
            _require(is_class, f"{shown(label)} is not one of the classes")
    if model.monotone:
        with _checking("monotone"):
            _require(model.policy.adds_points, "it needs rules whose points add up")
            has_one_score = model.label_form != "single" or len(model.classes) <= 2
            _require(has_one_score, "it needs two classes, not more")
            _require(len(dict(model.monotone)) == len(model.monotone), "a column has one direction")


def _check_columns(schema: Schema) -> None:
    _require(schema.kind == "columns" or not schema.columns, "text input has no columns")
    seen = set()
    for column in schema.columns:
        name = shown(column.name)
        _require(column.name not in seen, f"{name} is declared twice")
        seen.add(column.name)
        if order := column.notation.order:
            _require(column.type == "category", f"{name} has an order, so it must be a category")
            _require(len(set(order)) == len(order), f"the order of {name} repeats a category")
            _require(len(order) <= limits.MAX_MEMBERS, f"the order of {name} is too long")
        if schema.width is not None and column.position is not None:
            _require(column.position < schema.width, f"{name} lies beyond the width")


def _check_defaults(model: Model) -> None:
    _require(not any(rule.conditions for rule in model.defaults), "a default has no conditions")
    labels = tuple(rule.label for rule in model.defaults)
    if model.policy.is_ordered or not model.policy.has_classes:
        _require(len(labels) == 1, "there must be exactly one")
    else:
        _require(labels == model.classes, "there must be one for each class, in class order")


def _check_outcome(rule: Rule, classes: frozenset[Label], policy: Policy) -> None:
    labels = [rule.label, *(label for label, _ in rule.mistaken)]
    for label in labels:
        if label not in classes:
            raise InputError(
                f"the label {shown(label)} is not one of the declared classes: correct it, or add "
                "it under classes:"
            )
    _require(len(set(labels)) == len(labels), "errors are counted once for each other class")
    _require(policy.adds_points or not rule.points, "points count only where the decision is vote")
    if policy.has_classes:
        _check_range("points", "a whole number", rule.points, -limits.MAX_POINTS, limits.MAX_POINTS)
    else:
        _require(not rule.errors, "a rule with an amount has no errors")
    _require(rule.errors <= rule.covered, "a rule cannot have more errors than it covers")
    by_class = sum(weight for _, weight in rule.mistaken)
    _require(by_class <= rule.errors * _ROUNDING, "the errors by class exceed the errors")


def _check_condition(condition: Condition, schema: Schema, types: Mapping[str, ColumnType]) -> None:
    name = condition.subject
    is_cut = isinstance(condition, Threshold) and isinstance(condition.value, str)
    advice = (
        ": to cut categories, give their order, as in  columns: x category order {a, b}" * is_cut
    )
    if schema.kind == "text":
        is_term = bool(condition.terms) and condition.column is None
        _require(is_term, "the input is text, so a condition is a term or NOT a term")
    elif name not in types:
        raise InputError(
            f"unknown column {shown(name)}: correct it, or declare it and its type under columns:"
        )
    elif not condition.can_test(types[name]):
        cause = f"a condition does not suit the {types[name]} column {shown(name)}"
        raise InputError(cause + advice)
    _require(condition.column is None or bool(condition.terms), "only a term is in a text column")
    if not condition.value_suits(kind := types.get(name, "text")):
        cause = f"the value for {shown(condition.feature)} does not suit a {kind} column"
        raise InputError(cause + advice)
    # Text and flags are only searched, and categories are only codes, so a new kind of condition
    # would have no values to test there.
    is_known = all(type(part) in _KINDS_WITHOUT_VALUES for part in condition.members)
    has_values = kind not in ("text", "flag", "category")
    _require(is_known or has_values, f"{shown(condition)} cannot be tested on a {kind} column")
    if kind == "text":
        for term in condition.terms:
            check_term(term, schema.tokeniser)


def check_term(term: str, tokeniser: Tokeniser | None) -> None:
    """Refuse a term that no document could have: its rule would silently never apply."""
    if tokeniser is None:
        raise InputError("a term needs a tokeniser, and the model has none")
    if reason := tokeniser.why_impossible(term, substring=isinstance(term, Substring)):
        raise InputError(f"the term {shown(term)} can never match: {reason}")
