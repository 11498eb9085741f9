"""The input that a text's rules need: as its settings declare, else as its conditions imply."""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gpurules.rules.conditions import Condition, Interval, Value
from gpurules.rules.grammar import DraftCondition
from gpurules.rules.schema import Column, ColumnType, Schema
from gpurules.rules.tokeniser import Tokeniser, english_stop_words

_UNNAMED = re.compile(r"x([0-9]{1,12})")
"""What the columns of an array without names are called."""


def infer_schema(settings: Mapping[str, Any], conditions: Sequence[DraftCondition]) -> Schema:
    kind = settings.get("input", "text" if _reads_documents(settings, conditions) else "columns")
    columns = tuple(settings.get("columns", ()))
    if kind == "columns" and not columns:
        columns = _infer_columns(conditions)
    has_text = kind == "text" or any(column.type == "text" for column in columns)
    terms = [c.feature for c in conditions if kind == "text" or c.column is not None]
    has_tokeniser = has_text or "tokeniser" in settings or "stop words" in settings
    tokeniser = _tokeniser(settings, terms) if has_tokeniser else None
    return Schema(kind, columns, settings.get("width"), tokeniser, settings.get("text column"))


def typed(draft: DraftCondition) -> Condition:
    values: list[Any] = [word.value() for word in draft.operands]
    value: Value = Interval(*values) if len(values) == 2 else next(iter(values), None)
    return Condition(draft.feature, draft.op, value, draft.column)


def _reads_documents(settings: Mapping[str, Any], conditions: Sequence[DraftCondition]) -> bool:
    if "columns" in settings or "width" in settings:
        return False
    only_terms = all(c.op in ("present", "absent") and c.column is None for c in conditions)
    unnamed = all(_UNNAMED.fullmatch(c.feature) for c in conditions)
    return "text column" in settings or (only_terms and not unnamed)


def _infer_columns(conditions: Sequence[DraftCondition]) -> tuple[Column, ...]:
    uses: dict[str, list[DraftCondition]] = {}
    for condition in conditions:
        name = condition.feature if condition.column is None else condition.column
        uses.setdefault(name, []).append(condition)
    unnamed = all(_UNNAMED.fullmatch(name) for name in uses)
    return tuple(
        Column(name, _infer_type(tests), int(name[1:]) if unnamed else None)
        for name, tests in uses.items()
    )


def _infer_type(tests: Sequence[DraftCondition]) -> ColumnType:
    if any(test.column is not None for test in tests):
        return "text"
    if any(test.op in ("present", "absent") for test in tests):
        return "flag"
    types = {type(word.value()) for test in tests for word in test.operands}
    if any(test.op in ("<=", ">") or len(test.operands) == 2 for test in tests):
        return "date" if datetime.datetime in types else "number"
    by_type: dict[type, ColumnType] = {float: "number", bool: "boolean", datetime.datetime: "date"}
    return by_type.get(types.pop(), "category") if len(types) == 1 else "category"


def _tokeniser(settings: Mapping[str, Any], terms: Sequence[str]) -> Tokeniser:
    options = dict(settings.get("tokeniser", ()))
    stop_words = frozenset(settings.get("stop words", ()))
    return Tokeniser(
        lowercase=options.get("lowercase", True),
        stop_words=stop_words | english_stop_words() if "english" in options else stop_words,
        ngrams=options.get("ngrams", max((term.count(" ") + 1 for term in terms), default=1)),
    )
