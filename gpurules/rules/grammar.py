"""The grammar of one line of rule text, which is a rule or a setting.

Labels stay words here, since their type depends on all the lines.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from gpurules.errors import InputError
from gpurules.rules.conditions import KINDS, Condition, Presence
from gpurules.rules.policies import ANY, FIRST, VOTE
from gpurules.rules.schema import Column, ColumnType, Notation
from gpurules.rules.spelling import shown
from gpurules.rules.words import Line, Word

HASH_ADVICE = '# starts a comment, unless it is in double quotes: a hashtag is written "# refund"'


class DraftRule(NamedTuple):
    """A rule as it is written, before its label has a type."""

    default_arrow: str | None
    """The words that open a default. An ordinary rule has none."""
    conditions: list[Condition]
    label: Word
    """In a regression model, this is the amount."""
    points: int | None
    covered: float
    errors: float | None
    mistaken: list[tuple[Word, float]]
    comment: str = ""


def is_rule(line: Line) -> bool:
    return Word("=>", "mark") in line.words


def is_commented_out(line: Line) -> bool:
    try:
        return "=>" in line.comment and bool(read_rule(Line(line.comment.lstrip("#"))))
    except InputError:
        return False


def read_rule(line: Line) -> DraftRule:
    default_arrow, conditions = _head(line)
    if line.accept("NOT"):
        raise InputError("a rule cannot deny a label, except with negative points, such as -3")
    label = line.word("a label")
    rule = DraftRule(default_arrow, conditions, label, line.signed_integer(), *_counts(line))
    line.end()
    return rule


def _head(line: Line) -> tuple[str | None, list[Condition]]:
    if line.accept("OTHERWISE =>"):
        return (ANY if line.accept("NOT") else FIRST).default_arrow, []
    if line.words[0].text == "START" and line.accept("START =>"):
        return VOTE.default_arrow, []
    if line.words[0].text == "ALWAYS" and line.accept("ALWAYS =>"):
        return None, []
    conditions = [_condition(line)]
    while line.accept("AND"):
        conditions.append(_condition(line))
    if line.accept("OR"):
        raise InputError("there is no OR: write one rule for each alternative")
    if not line.accept("=>"):
        line.fail("AND or => (text with spaces needs double quotes)")
    return None, conditions


def _condition(line: Line) -> Condition:
    denied = line.accept("NOT")
    # Most conditions are a name alone, so it saves time not to offer those to every kind.
    kinds = () if line.sees("_ AND") or line.sees("_ =>") else KINDS
    condition = next(filter(None, (kind.read(line) for kind in kinds)), None)
    condition = condition or Presence.of(line.word("a term or column").text)
    if denied and not condition.terms:
        raise InputError("NOT goes before a term only: use the opposite comparison")
    return condition.opposite() if denied else condition


def _counts(line: Line) -> tuple[float, float | None, list[tuple[Word, float]]]:
    """Read ``(covers 9, errors 2: a 1, b 1)``, of which the later parts are optional."""
    if not line.accept("("):
        return 0, None, []
    line.expect("covers")
    covered = line.number()
    if line.accept(")"):
        return covered, None, []
    line.expect(", errors")
    errors = line.number()
    mistaken = line.listed(_mistake) if line.accept(":") else []
    line.expect(")")
    return covered, errors, mistaken


def _mistake(line: Line) -> tuple[Word, float]:
    return line.word("a label"), line.number()


def _label_and_points(line: Line) -> tuple[Word, int]:
    return line.word("a label"), line.integer()


def _name(line: Line) -> str:
    return line.word("a name").text


def _choice(line: Line) -> str:
    return _name(line).lower()


def _column(line: Line) -> Column:
    name, kind = _name(line), line.word("the column's type").text.lower()
    position = line.integer() if line.accept("at") else None
    settled = {key.replace(" ", "_"): read(line) for key, read in _NOTATION if line.accept(key)}
    return Column(name, cast(ColumnType, kind), position, Notation(**settled))


def _spellings(line: Line) -> tuple[str, ...]:
    line.expect("{")
    spellings = line.listed(_name)
    line.expect("}")
    return tuple(spellings)


_NOTATION: tuple[tuple[str, Callable[[Line], Any]], ...] = (
    ("missing", _spellings),
    ("literal", _spellings),
    ("decimal mark", _name),
    ("unit", _name),
    ("date order", _choice),
    ("last year", Line.integer),
    ("written", _spellings),
    ("order", _spellings),
)


def _tokeniser_option(line: Line) -> tuple[str, object]:
    if line.accept("lower case"):
        return "lowercase", True
    if line.accept("keep case"):
        return "lowercase", False
    if line.accept("fold forms"):
        return "fold_forms", True
    if line.accept("analyzer"):
        return "analyzer", _choice(line)
    if line.accept("ngrams"):
        return "ngrams", line.integer()
    if not line.accept("english stop words"):
        line.fail("lower case, keep case, fold forms, analyzer and its name, or english stop words")
    return "english", True


SINGLE_SETTINGS: dict[str, Callable[[Line], Any]] = {
    "decision": _choice,
    "estimate": _choice,
    "scale": Line.number,
    "abstain": lambda line: line.word("a label"),
    "positive": lambda line: line.word("a label"),
    "labels": _choice,
    "target": _name,
    "input": _choice,
    "text column": _name,
    "width": Line.integer,
    "strings": _choice,
}
LIST_SETTINGS: dict[str, Callable[[Line], Any]] = {
    "classes": lambda line: line.word("a label"),
    "label columns": lambda line: line.word("a label"),
    "monotone": lambda line: (_name(line), line.integer()),
    "forbid": _name,
    "class totals": Line.number,
    "offsets": _label_and_points,
    "leads": _label_and_points,
    "checksums": _name,
    "columns": _column,
    "tokeniser": _tokeniser_option,
    "stop words": _name,
}


def read_setting(line: Line) -> tuple[str, Any]:
    """The key and its value, which for `LIST_SETTINGS` is a list."""
    for key, read in (SINGLE_SETTINGS | LIST_SETTINGS).items():
        if line.accept(f"{key} :"):
            value = line.listed(read) if key in LIST_SETTINGS else read(line)
            line.end()
            return key, value
    if "=>" in line.comment:
        raise InputError(f"in {shown(line.text)}, {HASH_ADVICE}")
    raise InputError(
        f"{shown(line.text)} is neither a rule, such as  bike AND NOT honda => x  on one line, "
        f"nor a setting ({', '.join(SINGLE_SETTINGS | LIST_SETTINGS)})"
    )
