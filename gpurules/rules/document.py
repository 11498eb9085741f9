"""A `Model` to and from the JSON values of a model file."""

import datetime
import math
from typing import Any

from msgspec.structs import asdict, astuple

from gpurules.rules import shape
from gpurules.rules.conditions import Condition, Interval, Value, Within
from gpurules.rules.model import Model
from gpurules.rules.rule import Rule
from gpurules.rules.schema import Column, Schema
from gpurules.rules.tokeniser import Tokeniser
from gpurules.rules.words import read_date

FORMAT = "gpurules"
VERSION = 1


def to_document(model: Model) -> dict[str, Any]:
    schema = _fields(model.schema, shape.SchemaEntry)
    schema["columns"] = [_fields(column, shape.ColumnEntry) for column in model.schema.columns]
    if (tokeniser := model.schema.tokeniser) is not None:
        stop_words = sorted(tokeniser.stop_words)
        schema["tokeniser"] = _fields(
            tokeniser, shape.TokeniserEntry, stop_words=stop_words, ngrams=1
        )
    rules, defaults = (list(map(_write_rule, group)) for group in (model.rules, model.defaults))
    parts = {"schema": schema, "rules": rules, "defaults": defaults}
    return _fields(model, shape.ModelFile, format=FORMAT, version=VERSION, **parts)


def from_document(document: dict[str, Any]) -> Model:
    file = shape.checked(document)
    fields, schema = asdict(file), asdict(file.schema)
    del fields["format"], fields["version"]
    schema["columns"] = tuple(Column(**asdict(column)) for column in file.schema.columns)
    if file.schema.tokeniser is not None:
        schema["tokeniser"] = Tokeniser(
            *(
                getattr(file.schema.tokeniser, name)
                for name in ("lowercase", "stop_words", "analyzer")
            )
        )
    fields |= {group: tuple(map(_read_rule, fields[group])) for group in ("rules", "defaults")}
    fields["schema"] = Schema(**schema)
    return Model(**fields)


def _fields(source: object, entry: Any, **given: object) -> dict[str, Any]:
    return {k: given[k] if k in given else getattr(source, k) for k in entry.__struct_fields__}


def _write_rule(rule: Rule) -> dict[str, Any]:
    conditions = (
        _fields(c, shape.ConditionEntry, value=_write_value(c.value)) for c in rule.conditions
    )
    written = [{key: value for key, value in c.items() if value is not None} for c in conditions]
    return _fields(rule, shape.RuleEntry, conditions=written)


def _write_value(value: Value) -> object:
    if isinstance(value, tuple):
        return list(map(_write_value, value))
    if isinstance(value, datetime.datetime):
        return {"date": value.isoformat()}
    if isinstance(value, float) and math.isinf(value):
        return {"number": "inf" if value > 0 else "-inf"}
    return value


def _read_rule(rule: shape.RuleEntry) -> Rule:
    conditions = (
        Condition(c.feature, c.op, _read_value(c.value, c.op), c.column) for c in rule.conditions
    )
    return Rule(tuple(conditions), *astuple(rule)[1:])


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
