"""A rule set as the source of Python functions that need only the standard library.

Users' text goes in through `repr` alone, and never into a name or a comment. The rules are
separate ``if`` statements, because a long ``elif`` chain overflows Python's parser.
"""

import datetime
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gpurules.encoding.strings import dates, numbers, words
from gpurules.encoding.strings.columns import BOOLEANS
from gpurules.export import python_runtime as runtime
from gpurules.export import scores
from gpurules.export.notation import has_doubtful_commas
from gpurules.export.plan import All, Either, Formula, Plan
from gpurules.export.text import Lookup, key, small_letters
from gpurules.prediction.attribution import rule_codes
from gpurules.prediction.points import has_two_sides, positive_label
from gpurules.rules.amounts import scaling_of
from gpurules.rules.characters import RECENT_CAPITALS, character_class
from gpurules.rules.conditions import (
    Contains,
    Equality,
    Missing,
    OneOf,
    Presence,
    Scalar,
    Threshold,
)
from gpurules.rules.model import Model
from gpurules.rules.rule import NO_LABEL
from gpurules.rules.tokeniser import Tokeniser

_HEAD = '''"""Rules exported by gpurules."""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from typing import Any'''

_READERS: dict[str, Callable[..., object]] = {
    "flag": runtime._number,
    "number": runtime._number,
    "boolean": runtime._boolean,
    "date": runtime._date,
    "category": runtime._string,
    "text": runtime._string,
}


def to_python(model: Model, typed: bool) -> str:
    plan = Plan(model, "Python", typed=typed)
    argument, given = ("document", "a string") if plan.documents else ("row", "one row")
    matching = [
        f'"""The number, label and points of each rule that matches {given}."""',
        *_reading(plan, model),
        *_reading_text(plan),
        *_matching(plan),
    ]
    default_label = positive_label(model)
    sections = [
        _HEAD,
        f"CLASSES = {list(plan.classes)!r}\n" * bool(plan.classes) + f"_LABEL = {default_label!r}",
        *(function.replace("ROW", argument) for function in _functions(plan, model)),
        "\n    ".join([f"def _matches({argument}):", *matching]),
        "\n".join(_tables(plan, model)),
        *_reasons(plan, model, argument),
        *_helpers(plan),
        "\n".join(_tokeniser(plan)),
    ]
    return "\n\n\n".join(filter(None, sections)) + "\n"


def _reading(plan: Plan, model: Model) -> Iterator[str]:
    """The lines that read the row into ``x``, a dict of tidy values by column."""
    if not plan.columns:
        return
    if plan.documents:
        yield "document = _string(document)"
        return
    positions = {c.name: c.position for c in model.schema.columns if c.name in plan.columns}
    if None not in positions.values():
        yield 'if not hasattr(row, "keys"):'
        if (width := model.schema.width) is not None:
            yield f"    if len(row) != {width}:"
            yield f'        raise ValueError("a row without column names needs {width} values")'
        yield f"    row = {{name: row[at] for name, at in {positions!r}.items()}}"
    yield "x = {"
    yield from (f"    {name!r}: {_cell(plan, name)}," for name in plan.columns)
    yield "}"


def _cell(plan: Plan, name: str) -> str:
    """The expression that reads a column's value from the row."""
    cell, kind, notation = f"row[{name!r}]", plan.columns[name], plan.notations[name]
    if plan.is_tidied(name):
        return f"_category({cell}, _MEANINGS[{name!r}])"
    if plan.is_coded(name):
        cell = f"_not_a_word({cell})"
    if name in plan.written:
        cell = f"_known({cell}, {notation.missing!r})" if notation.missing else f"_known({cell})"
    if name in plan.written and kind == "date":
        orders = [notation.date_order] if notation.date_order else ["dmy", "mdy"]
        posix = [dates.POSIX_LAST_YEAR, dates.POSIX_LAST_YEAR - 100][: 1 + plan.tidies_strings]
        years = [notation.last_year] if notation.last_year else posix
        cell = f"_written_date({cell}, {orders}, {years})"
    elif name in plan.written and kind != "boolean":
        marks = ".," if has_doubtful_commas(notation) else notation.decimal_mark or "."
        cell = f"_written_number({cell}, {marks!r}, {notation.unit or ''!r})"
    return f"{_READERS[kind].__name__}({cell})"


def _helpers(plan: Plan) -> Iterator[str]:
    """The source of the helpers that the export needs. Strings are read by `predict`'s code."""
    kinds, written = set(plan.columns.values()), {plan.columns[name] for name in plan.written}
    meanings = {name: plan.meanings(name) for name in plan.columns if plan.is_tidied(name)}
    has_values = bool(kinds - {"category", "text"})
    modules = {
        numbers.read_number: written & {"number", "flag"},
        dates.read_date: "date" in written,
    }
    needs: dict[Callable[..., object], object] = {
        **dict.fromkeys((_READERS[kind] for kind in sorted(kinds)), True),
        runtime._is_missing: True,
        runtime._known: has_values,
        runtime._not_a_word: any(map(plan.is_coded, plan.columns)),
        runtime._written_number: modules[numbers.read_number],
        runtime._written_date: modules[dates.read_date],
        runtime._only_reading: any(modules.values()),
        runtime._category: meanings,
        runtime._folded: plan.terms or plan.substrings,
        runtime._terms: plan.terms,
        words.tidy: has_values or meanings,
        words.spelling_key: meanings,
    }
    yield from (inspect.getsource(function).rstrip() for function in needs if needs[function])
    tables = {
        f"PADDING = {words.PADDING!r}": needs[words.tidy],
        f"NO_VALUE = set({sorted(words.NO_VALUE)!r})": has_values,
        f"BOOLEANS = {BOOLEANS!r}": "boolean" in kinds,
        f"RESPELLED = re.compile({words.RESPELLED.pattern!r})": meanings,
        "\n".join(_table("_MEANINGS", meanings)): meanings,
    }
    yield "\n".join(table for table in tables if tables[table])
    for reader in filter(modules.get, modules):
        # Each module is copied into a function, so that the names of two modules cannot clash.
        source = inspect.getsource(sys.modules[reader.__module__])
        body = textwrap.indent(f"{source}\nreturn {reader.__name__}", "    ")
        yield f"def _module():\n{body}\n\n\n{reader.__name__} = _module()"


def _reading_text(plan: Plan) -> Iterator[str]:
    """The lines that find a document's ``terms``, and its normalised ``text`` for substrings."""
    for variable, columns, reading in (
        ("terms", plan.terms, "_terms(_folded({}, *_FOR_WORDS), *_TOKENISER)"),
        ("text", plan.substrings, "_folded({}, *_FOR_SUBSTRINGS)"),
    ):
        if columns and plan.documents:
            yield f"{variable} = {reading.format('document')}"
        elif columns:
            each = reading.format("x[name]")
            yield f"{variable} = {{name: {each} for name in {list(columns)!r}}}"


def _matching(plan: Plan) -> Iterator[str]:
    for number, (when, label, points) in enumerate(plan.steps, 1):
        yield f"if {_holds(plan, when)}:"
        yield f"    yield {number}, {label!r}, {points}"
    if plan.policy.is_ordered:
        yield f"yield {len(plan.steps) + 1}, {plan.default!r}, 0"
    elif not plan.steps:
        yield "yield from ()"


def _functions(plan: Plan, model: Model) -> list[str]:
    if not plan.policy.has_classes:
        scaling = "{} {!r}".format(*scaling_of(model.scale))
        amount = runtime.AMOUNT.format(start=model.defaults[0].points, scaling=scaling)
        return [amount, runtime.REASONS]
    if plan.policy.is_ordered:
        return [*runtime.FIRST_MATCH]
    if plan.policy.denies_by_default:
        return [*runtime.ANY_MATCH, runtime.REASONS]
    winner = runtime.WINNER if plan.abstain is None else runtime.SURE_WINNER
    deciding = winner if plan.single_label else runtime.ABOVE_ZERO
    points = runtime.LEAD if has_two_sides(model) else runtime.TOTAL
    return [*deciding, points, runtime.REASONS, runtime.TOTALS]


def _tables(plan: Plan, model: Model) -> Iterator[str]:
    if plan.policy.is_ordered:
        yield from _table("_PROBABILITIES", dict(enumerate(scores.distributions(model), 1)))
        yield from _table("_REASONS", dict(enumerate(rule_codes(model), 1)))
    elif plan.policy.votes:
        yield f"_START = {plan.start!r}"
        yield f"_OFFSETS = {dict(model.offsets)!r}"
        yield f"_SCALE = {float(model.scale)!r}"
        if plan.abstain is not None:
            yield f"ABSTAIN = {plan.abstain!r}\n_LEADS = {plan.leads!r}"
    elif plan.policy.denies_by_default:
        confidences = scores.confidences(model)
        yield f"_OTHERWISE = { {label: p for label, (_, p) in confidences.items()}!r}"
        by_rule = {i + 1: p for rules, _ in confidences.values() for i, p in rules.items()}
        yield from _table("_PROBABILITIES", by_rule)


def _reasons(plan: Plan, model: Model, argument: str) -> Iterator[str]:
    """The table of reasons, which refers to tests by number, and the function that runs them."""
    if model.policy.is_ordered:
        return
    tests: dict[Formula, int] = {}

    def numbered(pairs: Sequence[tuple[Formula, object]]) -> list[tuple[int, object]]:
        return [(tests.setdefault(when, len(tests)), value) for when, value in pairs]

    lines = [
        "# For each column or term: its first weight, the tests that add to it, and its wordings.",
        "_REASONS = {",
    ]
    for label, reasons in scores.reasons(plan, model, plan.classes or [NO_LABEL]).items():
        rows = ((start, numbered(steps), numbered(codes)) for start, steps, codes in reasons)
        lines += [
            f"    {label if plan.classes else None!r}: [",
            *(f"        {row!r}," for row in rows),
            "    ],",
        ]
    yield "\n".join([*lines, "}"])
    reading = [*_reading(plan, model), *_reading_text(plan)]
    results = ["return [", *(f"    {_holds(plan, when)}," for when in tests), "]"]
    yield "\n    ".join([f"def _tests({argument}):", *reading, *results])


def _table(name: str, entries: Mapping[Any, object]) -> list[str]:
    return [f"{name} = {{", *(f"    {k!r}: {value!r}," for k, value in entries.items()), "}"]


def _holds(plan: Plan, formula: Formula) -> str:
    match formula:
        case All():
            return " and ".join(_holds(plan, part) for part in formula.parts) or "True"
        case Either():
            return f"({' or '.join(_holds(plan, part) for part in formula.parts) or 'False'})"
        case Presence() | Contains():
            sought, among = formula.feature, "text"
            if isinstance(formula, Presence):
                sought, among = key(plan.tokeniser, sought), "terms"
            column = "" if plan.documents else f"[{formula.column!r}]"
            return f"{sought!r} {'not ' * formula.negated}in {among}{column}"
        case Missing():
            return f"_is_missing(x[{formula.feature!r}])"
        case Equality() | Threshold() | OneOf():
            cell = f"x[{formula.feature!r}]"
            known = f" and not _is_missing({cell})" * formula.negated
            return f"{cell} {formula.op} {_operand(formula.value)}{known}"
    raise plan.unknown_kind(formula)


def _operand(value: Scalar | tuple[str, ...]) -> str:
    if isinstance(value, tuple):
        return f"{{{', '.join(map(repr, value))}}}"
    if isinstance(value, datetime.datetime):
        return f"_date({value.isoformat()!r})"
    if isinstance(value, float):
        return repr(float(value)).replace("inf", "math.inf")
    return repr(value)


def _tokeniser(plan: Plan) -> Iterator[str]:
    """The constants that hold the tokeniser's settings."""
    if plan.substrings:
        substrings = [one for found in plan.substrings.values() for one in found]
        yield f"_FOR_SUBSTRINGS = {_folding(plan.tokeniser.for_substrings(), substrings)}"
    if not plan.terms:
        return
    tokeniser = plan.tokeniser.for_words()
    terms = [term for found in plan.terms.values() for term in found]
    lookup = Lookup.of(tokeniser, terms)
    yield f"_FOR_WORDS = {_folding(tokeniser, terms + lookup.stop_words)}"
    yield "# Python's \\w leaves out combining marks, so the classes of characters are spelled out."
    yield f"_WORD = {_compiled(tokeniser.pattern())}"
    yield "_STOP_WORDS = set(["
    yield from (f"    {', '.join(map(repr, line))}," for line in _lines(lookup.stop_words, 7))
    yield "])"
    yield f"_TOKENISER = (_WORD, _STOP_WORDS, {lookup.phrase_lengths}, {lookup.prefix_lengths})"


def _folding(tokeniser: Tokeniser, sought: Sequence[str]) -> str:
    """The arguments of `runtime._folded`. An older Python does not know the newest capitals."""
    letters = small_letters(tokeniser, sought)
    pairs = [pair for pair in RECENT_CAPITALS.items() if pair[1] in letters]
    pairs += [(apostrophe, "'") for apostrophe in tokeniser.apostrophes]
    arguments = [str(tokeniser.lowercase), f"str.maketrans({dict(pairs)!r})"]
    if forms := tokeniser.forms:
        arguments += (_compiled(character_class(one)) for one in (forms.ignored, forms.replaced))
    return f"({', '.join(arguments)})"


def _compiled(pattern: str) -> str:
    """The source of a regular expression, in lines that break only between escapes."""
    lines = (f'    r"{line}"\n' for line in re.findall(r".{1,90}(?=\\|$)", pattern))
    return f"re.compile(\n{''.join(lines)})"


def _lines(entries: Sequence[str], length: int) -> list[Sequence[str]]:
    return [entries[start : start + length] for start in range(0, len(entries), length)]
