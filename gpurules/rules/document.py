"""A `RuleSet` to and from the JSON values of a model file.

Reading checks only the shape. What the values may be is for `validation`.
"""

import dataclasses
import datetime
import math
from typing import Any

from gpurules.errors import InputError
from gpurules.rules.conditions import Condition, Interval, Value
from gpurules.rules.model import Model
from gpurules.rules.rule import Rule
from gpurules.rules.schema import Column, Schema
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser

FORMAT = "gpurules"
VERSION = 1

# Spelt out, so that a change to a class cannot change the format unnoticed.
_SETTINGS = ("decision", "label_form", "estimate", "scale", "target")
_MODEL = ("format", "version", *_SETTINGS, "classes", "class_totals", "schema", "rules", "defaults")
_SCHEMA = ("kind", "columns", "width", "tokeniser", "text_column")
_COLUMN = ("name", "type", "position")
_TOKENISER = ("lowercase", "stop_words", "ngrams")
_RULE = ("conditions", "label", "covered", "errors", "points", "mistaken")


def to_document(model: Model) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        **_attributes(model, (*_SETTINGS, "classes", "class_totals")),
        "schema": _write_schema(model.schema),
        "rules": [_write_rule(rule) for rule in model.rules],
        "defaults": [_write_rule(rule) for rule in model.defaults],
    }


def from_document(document: object) -> Model:
    model = _object(document, "the model", _MODEL)
    return Model(
        **{key: model[key] for key in _SETTINGS},
        classes=_list(model, "classes"),
        class_totals=_list(model, "class_totals"),
        schema=_read_schema(model["schema"]),
        rules=tuple(map(_read_rule, _list(model, "rules"))),
        defaults=tuple(map(_read_rule, _list(model, "defaults"))),
    )


def _attributes(source: object, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(source, key) for key in keys}


def _write_schema(schema: Schema) -> dict[str, Any]:
    fields = _attributes(schema, _SCHEMA)
    fields["columns"] = [_attributes(column, _COLUMN) for column in schema.columns]
    if schema.tokeniser is not None:
        fields["tokeniser"] = _attributes(schema.tokeniser, _TOKENISER)
        fields["tokeniser"]["stop_words"] = sorted(schema.tokeniser.stop_words)
    return fields


def _write_rule(rule: Rule) -> dict[str, Any]:
    return _attributes(rule, _RULE) | {"conditions": list(map(_write_condition, rule.conditions))}


def _write_condition(condition: Condition) -> dict[str, Any]:
    fields = _attributes(condition, ("feature", "op", "value", "column"))
    fields["value"] = _write_value(condition.value)
    return {key: value for key, value in fields.items() if value is not None}


def _write_value(value: Value) -> object:
    if isinstance(value, Interval):
        return [_write_value(end) for end in value]
    if isinstance(value, datetime.datetime):
        return {"date": value.isoformat()}
    if isinstance(value, float) and math.isinf(value):
        return {"number": "inf" if value > 0 else "-inf"}
    return value


def _object(
    value: object, what: str, keys: tuple[str, ...], optional: tuple[str, ...] = ()
) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{what} must be an object; found {shown(value)}")
    if missing := [key for key in keys if key not in value]:
        raise InputError(f"{what} lacks {shown(missing[0])}")
    if unknown := [key for key in value if key not in keys + optional]:
        raise InputError(f"{what} has the unknown field {shown(unknown[0])}")
    return value


def _list(fields: dict[str, Any], key: str) -> tuple[Any, ...]:
    if not isinstance(fields[key], list):
        raise InputError(f"{shown(key)} must be a list; found {shown(fields[key])}")
    return tuple(fields[key])


def _read_schema(value: object) -> Schema:
    fields = _object(value, "the schema", _SCHEMA)
    columns = [Column(**_object(c, "a column", _COLUMN)) for c in _list(fields, "columns")]
    tokeniser = None if fields["tokeniser"] is None else _read_tokeniser(fields["tokeniser"])
    return dataclasses.replace(Schema(**fields), columns=tuple(columns), tokeniser=tokeniser)


def _read_tokeniser(value: object) -> Tokeniser:
    fields = _object(value, "the tokeniser", _TOKENISER)
    stop_words = _list(fields, "stop_words")
    if not all(isinstance(word, str) for word in stop_words):
        raise InputError("a stop word must be text")
    return Tokeniser(fields["lowercase"], frozenset(stop_words), fields["ngrams"])


def _read_rule(value: object) -> Rule:
    fields = _object(value, "a rule", _RULE)
    mistaken = _list(fields, "mistaken")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in mistaken):
        raise InputError('"mistaken" must hold pairs of a label and a count')
    return dataclasses.replace(
        Rule(**fields),
        conditions=tuple(map(_read_condition, _list(fields, "conditions"))),
        mistaken=tuple(map(tuple, mistaken)),
    )


def _read_condition(value: object) -> Condition:
    fields = _object(value, "a condition", ("feature", "op"), optional=("value", "column"))
    operand = fields.get("value")
    if isinstance(operand, list) and len(operand) == 2:
        operand = Interval(*map(_read_scalar, operand))
    elif operand is not None:
        operand = _read_scalar(operand)
    return Condition(fields["feature"], fields["op"], operand, fields.get("column"))


def _read_scalar(value: object) -> Any:
    match value:
        case str() | bool():
            return value
        case int(number) | float(number) | {"number": ("inf" | "-inf") as number}:
            return float(str(number))  # By way of text, which no integer overflows.
        case {"date": str(text)}:
            try:
                return datetime.datetime.fromisoformat(text)
            except ValueError:
                raise InputError(f"{shown(text)} is not a valid date") from None
    raise InputError(f"{shown(value)} is not a value that a condition can have")
