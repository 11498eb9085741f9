"""The format of a model file: its fields and their ranges, and how a `Model` maps to them."""

import dataclasses
import datetime
import math
import re
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, inspect
from msgspec.structs import asdict, astuple

from gpurules.errors import InputError
from gpurules.rules import limits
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
from gpurules.rules.model import Estimate, Model
from gpurules.rules.policies import Decision, LabelForm
from gpurules.rules.profile import ColumnProfile, Profile, ScoreProfile
from gpurules.rules.rule import Label, Rule
from gpurules.rules.schema import Column, ColumnType, Notation, Schema, orders_of
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Analyzer, Tokeniser
from gpurules.rules.validation import Fault
from gpurules.rules.words import read_date

FORMAT = "gpurules"
VERSION = 3

_Weight: TypeAlias = Annotated[float, Meta(ge=0, le=limits.MAX_WEIGHT)]
_Points: TypeAlias = Annotated[int, Meta(ge=-limits.MAX_POINTS, le=limits.MAX_POINTS)]
_Lead: TypeAlias = Annotated[int, Meta(ge=0, le=limits.MAX_POINTS)]
_Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
_Place: TypeAlias = Annotated[int, Meta(ge=0, le=limits.MAX_WIDTH)]


# These are separate from the model's classes, so that a change there cannot alter the format.
class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    """A field with a default is written only where it differs, so older files may lack it.

    A field that this release does not know is refused by name.
    """


class Tagged(_Entry):
    """A value that JSON has no type for."""

    date: str | None = None
    number: Literal["inf", "-inf"] | None = None


class ConditionEntry(_Entry):
    feature: str
    op: str
    value: str | bool | float | Tagged | tuple[str | bool | float | Tagged, ...] | None = None
    column: str | None = None
    substring: bool = False


class RuleEntry(_Entry):
    conditions: tuple[ConditionEntry, ...]
    label: Label
    covered: _Weight
    errors: _Weight
    points: int
    mistaken: tuple[tuple[Label, _Weight], ...]
    comment: str = ""


class NotationEntry(_Entry):
    missing: tuple[str, ...] = ()
    literal: tuple[str, ...] = ()
    decimal_mark: Literal[".", ","] | None = None
    unit: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    last_year: Annotated[int, Meta(ge=100, le=9999)] | None = None
    written: tuple[str, ...] = ()
    order: tuple[str, ...] = ()


class ColumnEntry(_Entry):
    name: str
    type: ColumnType
    position: _Place | None
    notation: NotationEntry | None = None


class TokeniserEntry(_Entry):
    lowercase: bool
    stop_words: frozenset[str]
    analyzer: Analyzer
    fold_forms: bool = False


class SchemaEntry(_Entry):
    kind: Literal["text", "columns"]
    columns: tuple[ColumnEntry, ...]
    width: _Place | None
    tokeniser: TokeniserEntry | None
    text_column: str | None
    strings: Literal["exact", "tidied"] = "exact"


class ColumnProfileEntry(_Entry):
    missing: _Share
    categories: dict[str, _Share]
    rare: _Share | None


class ScoreProfileEntry(_Entry):
    digest: str
    scores: tuple[tuple[Annotated[int, Meta(ge=-(2**62), le=2**62)], _Share], ...]
    labels: tuple[_Share, ...]


class ProfileEntry(_Entry):
    rows: Annotated[int, Meta(ge=1, le=limits.MAX_WIDTH)]
    columns: dict[str, ColumnProfileEntry]
    rules: dict[str, _Share]
    bins: dict[str, tuple[_Share, float | None]] = {}
    score: ScoreProfileEntry | None = None


class ModelFile(_Entry):
    format: str
    version: int
    decision: Decision
    label_form: LabelForm
    estimate: Estimate
    scale: float
    target: str | None
    classes: tuple[Label, ...]
    class_totals: tuple[_Weight, ...]
    schema: SchemaEntry
    rules: tuple[RuleEntry, ...]
    defaults: tuple[RuleEntry, ...]
    offsets: tuple[tuple[Label, _Points], ...] = ()
    abstain: Label | None = None
    leads: tuple[tuple[Label, _Lead], ...] = ()
    positive: Label | None = None
    monotone: tuple[tuple[str, Literal[-1, 1]], ...] = ()
    forbid: tuple[str, ...] = ()
    checksums: str = ""
    prefix_words: tuple[tuple[str, tuple[str, ...]], ...] = ()
    profile: ProfileEntry | None = None


def to_document(model: Model) -> dict[str, Any]:
    schema = _fields(model.schema, SchemaEntry)
    schema["columns"] = list(map(_write_column, model.schema.columns))
    if (tokeniser := model.schema.tokeniser) is not None:
        stop_words = sorted(tokeniser.stop_words)
        schema["tokeniser"] = _fields(tokeniser, TokeniserEntry, stop_words=stop_words)
    rules, defaults = (list(map(_write_rule, group)) for group in (model.rules, model.defaults))
    parts: dict[str, object] = {"schema": schema, "rules": rules, "defaults": defaults}
    parts["prefix_words"] = tuple(model.prefix_words.items())
    parts["profile"] = model.profile and _write_profile(model.profile)
    return _fields(model, ModelFile, format=FORMAT, version=VERSION, **parts)


def from_document(document: dict[str, Any]) -> Model:
    file = checked(_migrated(document))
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
        columns = {key: ColumnProfile(**asdict(entry)) for key, entry in profile.columns.items()}
        score = None if profile.score is None else ScoreProfile(**asdict(profile.score))
        fields["profile"] = Profile(profile.rows, columns, profile.rules, profile.bins, score)
    return Model(**fields)


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Update a file of version 1, which had only one analyzer, and an ``ngrams`` that is unused."""
    match document:
        case {"version": 1, "schema": {"tokeniser": {"ngrams": _, **kept}} as schema}:
            tokeniser = kept | {"analyzer": "alphanumeric"}
            return document | {"schema": schema | {"tokeniser": tokeniser}}
    return document


def _fields(source: object, entry: Any, **given: object) -> dict[str, Any]:
    """An ``entry``'s fields that differ from their defaults, from ``given`` or else ``source``."""
    names = entry.__struct_fields__
    defaults = dict(zip(reversed(names), reversed(entry.__struct_defaults__), strict=False))
    values = {name: given[name] if name in given else getattr(source, name) for name in names}
    return {k: value for k, value in values.items() if k not in defaults or value != defaults[k]}


def _write_profile(profile: Profile) -> dict[str, Any]:
    """The fields that the first release lacked are left out where they are empty."""
    fields = dataclasses.asdict(profile).items()
    return {k: value for k, value in fields if value or k in ("rows", "columns", "rules")}


def _write_column(column: Column) -> dict[str, Any]:
    notation = _fields(column.notation, NotationEntry)
    return _fields(column, ColumnEntry, notation=notation or None)


def _read_column(entry: ColumnEntry) -> Column:
    notation = Notation(**asdict(entry.notation or NotationEntry()))
    return Column(entry.name, entry.type, entry.position, notation)


def _write_rule(rule: Rule) -> dict[str, Any]:
    return _fields(rule, RuleEntry, conditions=list(map(_write_condition, rule.conditions)))


def _write_condition(condition: Condition) -> dict[str, Any]:
    if isinstance(condition, Cut) and not condition.negated:
        condition = condition.value.threshold
    value = _write_value(condition.value)
    substring = any(isinstance(term, Substring) for term in condition.terms)
    return _fields(condition, ConditionEntry, value=value, substring=substring)


def _write_value(value: Value) -> object:
    if isinstance(value, tuple):
        return list(map(_write_value, value))
    if isinstance(value, datetime.datetime):
        return {"date": value.isoformat()}
    if isinstance(value, float) and math.isinf(value):
        return {"number": "inf" if value > 0 else "-inf"}
    return value


def _read_rule(rule: RuleEntry, orders: dict[str, tuple[str, ...]]) -> Rule:
    conditions = tuple(with_order(_read_condition(entry), orders) for entry in rule.conditions)
    return Rule(conditions, *astuple(rule)[1:])


def _read_condition(entry: ConditionEntry) -> Condition:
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
        case Tagged(date=None, number=str(number)):
            return float(number)
        case Tagged():
            return read_date(str(value.date))
    return value


_SETTING_OF = {"label_form": "labels", "kind": "input"}
_PLAIN = {inspect.StrType: "text", inspect.BoolType: "true or false", inspect.NoneType: "null"}


def checked(document: dict[str, Any]) -> ModelFile:
    """Check the fields of a file, or of rule text after `to_document`.

    A `Fault` names the rule or setting, what it must be and what it is. msgspec's messages would
    not list the choices, and would speak of JSON paths to the author of rule text.
    """
    try:
        return msgspec.convert(document, ModelFile)
    except UnicodeEncodeError as error:
        raise InputError(f"{shown(error.object)} is not valid Unicode") from None
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$")
    path = [int(step) if step.isdecimal() else step for step in re.findall(r"\w+", where)]
    names = [step for step in path if isinstance(step, str)] or ["the model"]
    if field := re.fullmatch(r"(?s)Object (missing|contains) \w+ field `(.*)`", cause):
        cause = f"it {'lacks' if field[1] == 'missing' else 'has the unknown field'}"
        cause += f" {shown(field[2])}"
    elif names[0] != "profile" and names[-1] in (types := _field_types()):
        found: Any = document
        for step in path:
            found = found[step]
        cause = f"{shown(names[-1])} must be {_described(types[names[-1]])}; found {shown(found)}"
    match path:
        case ["rules" | "defaults" as group, int(index), *_]:
            raise Fault(index + (len(document["rules"]) if group == "defaults" else 0), cause)
    setting = names[1] if names[0] == "schema" and names[1:] else names[0]
    raise Fault(_SETTING_OF.get(setting, setting.replace("_", " ")), cause)


def _field_types() -> dict[str, inspect.Type]:
    entries = set(_Entry.__subclasses__()) - {ProfileEntry}  # Its fields reuse the others' names.
    fields = (f for entry in entries for f in msgspec.structs.fields(entry))
    return {field.name: inspect.type_info(field.type) for field in fields}


def _described(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType(values=values):
            return f"one of {', '.join(map(str, values))}"
        case inspect.IntType(ge=low, le=high) | inspect.FloatType(ge=low, le=high):
            number = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return number if low is None else f"{number} from {low} to {high}"
        case inspect.UnionType(types=types):
            return " or ".join(map(_described, types))
        case inspect.TupleType(item_types=types):
            return f"[{', '.join(map(_described, types))}]"
        case inspect.CollectionType(item_type=item):
            return f"a list (each entry {_described(item)})"
    return _PLAIN.get(type(kind), "an object")
