"""A `Model` to and from the JSON values of a model file."""

import dataclasses
import datetime
import math
from typing import Any

from msgspec.structs import asdict, astuple

from gpurules.rules import shape
from gpurules.rules.conditions import (
    Condition,
    ContainsAny,
    Cut,
    Interval,
    Substring,
    Value,
    Within,
    with_order,
)
from gpurules.rules.model import Model
from gpurules.rules.profile import ColumnProfile, Profile, ScoreProfile
from gpurules.rules.rule import Rule
from gpurules.rules.schema import Column, Notation, Schema, orders_of
from gpurules.rules.tokeniser import Tokeniser
from gpurules.rules.words import read_date

FORMAT = "gpurules"
VERSION = 2


def to_document(model: Model) -> dict[str, Any]:
    schema = _fields(model.schema, shape.SchemaEntry)
    schema["columns"] = list(map(_write_column, model.schema.columns))
    if (tokeniser := model.schema.tokeniser) is not None:
        stop_words = sorted(tokeniser.stop_words)
        schema["tokeniser"] = _fields(tokeniser, shape.TokeniserEntry, stop_words=stop_words)
    rules, defaults = (list(map(_write_rule, group)) for group in (model.rules, model.defaults))
    parts: dict[str, object] = {"schema": schema, "rules": rules, "defaults": defaults}
    parts["prefix_words"] = tuple(model.prefix_words.items())
    parts["profile"] = model.profile and _write_profile(model.profile)
    return _fields(model, shape.ModelFile, format=FORMAT, version=VERSION, **parts)


def from_document(document: dict[str, Any]) -> Model:
    file = shape.checked(_migrated(document))
    fields, schema = asdict(file), asdict(file.schema)
    del fields["format"], fields["version"]
    schema["columns"] = tuple(map(_read_column, file.schema.columns))
    if file.schema.tokeniser is not None:
        schema["tokeniser"] = Tokeniser(**asdict(file.schema.tokeniser))
    orders = orders_of(schema["columns"])
    for group in ("rules", "defaults"):
        fields[group] = tuple(_read_rule(rule, orders) for rule in fields[group])
    fields["schema"], fields["prefix_words"] = Schema(**schema), dict(file.prefix_words)
    if (profile := file.profile) is not None:
        columns = {name: ColumnProfile(**asdict(own)) for name, own in profile.columns.items()}
        score = None if profile.score is None else ScoreProfile(**asdict(profile.score))
        fields["profile"] = Profile(profile.rows, columns, profile.rules, profile.bins, score)
    return Model(**fields)


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one way of finding words. Its ``ngrams`` only bounded a term's length."""
    match document:
        case {"version": 1, "schema": {"tokeniser": {"ngrams": _, **kept}} as schema}:
            tokeniser = kept | {"analyzer": "alphanumeric"}
            return document | {"schema": schema | {"tokeniser": tokeniser}}
    return document


def _fields(source: object, entry: Any, **given: object) -> dict[str, Any]:
    names = entry.__struct_fields__
    defaults = dict(zip(reversed(names), reversed(entry.__struct_defaults__), strict=False))
    values = {name: given[name] if name in given else getattr(source, name) for name in names}
    return {k: value for k, value in values.items() if k not in defaults or value != defaults[k]}


def _write_profile(profile: Profile) -> dict[str, Any]:
    """The fields that the first release lacked are left out where they are empty."""
    fields = dataclasses.asdict(profile).items()
    return {k: value for k, value in fields if value or k in ("rows", "columns", "rules")}


def _write_column(column: Column) -> dict[str, Any]:
    notation = _fields(column.notation, shape.NotationEntry)
    return _fields(column, shape.ColumnEntry, notation=notation or None)


def _read_column(entry: shape.ColumnEntry) -> Column:
    notation = Notation(**asdict(entry.notation or shape.NotationEntry()))
    return Column(entry.name, entry.type, entry.position, notation)


def _write_rule(rule: Rule) -> dict[str, Any]:
    return _fields(rule, shape.RuleEntry, conditions=list(map(_write_condition, rule.conditions)))


def _write_condition(condition: Condition) -> dict[str, Any]:
    if isinstance(condition, Cut) and not condition.negated:
        condition = condition.value.threshold
    value = _write_value(condition.value)
    substring = any(isinstance(term, Substring) for term in condition.terms)
    return _fields(condition, shape.ConditionEntry, value=value, substring=substring)


def _write_value(value: Value) -> object:
    if isinstance(value, tuple):
        return list(map(_write_value, value))
    if isinstance(value, datetime.datetime):
        return {"date": value.isoformat()}
    if isinstance(value, float) and math.isinf(value):
        return {"number": "inf" if value > 0 else "-inf"}
    return value


def _read_rule(rule: shape.RuleEntry, orders: dict[str, tuple[str, ...]]) -> Rule:
    conditions = tuple(with_order(_read_condition(entry), orders) for entry in rule.conditions)
    return Rule(conditions, *astuple(rule)[1:])


def _read_condition(entry: shape.ConditionEntry) -> Condition:
    feature, value = entry.feature, _read_value(entry.value, entry.op)
    if entry.substring and entry.op in ContainsAny.ops and isinstance(value, tuple):
        value = tuple(Substring(term) if isinstance(term, str) else term for term in value)
    elif entry.substring:
        feature = Substring(feature)
    return Condition(feature, entry.op, value, entry.column)


def _read_value(value: object, op: str) -> Any:
    match value:
        case (low, high) if op in Within.ops:
            return Interval(_read_value(low, op), _read_value(high, op))
        case tuple():
            return tuple(_read_value(member, op) for member in value)
        case shape.Tagged(date=None, number=str(number)):
            return float(number)
        case shape.Tagged():
            return read_date(str(value.date))
    return value
