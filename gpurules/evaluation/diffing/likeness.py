"""Whether two rules are the same or one is an altered form of the other, and how it differs."""

import datetime
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from gpurules.rules import Condition, Rule
from gpurules.rules.conditions import Cut, Scalar, Substring, Threshold, Within, set_of
from gpurules.rules.spelling import spell_name, spell_value
from gpurules.rules.tokeniser import is_prefix

_LISTED_MEMBERS = 8


def identity(rule: Rule) -> frozenset[frozenset[Condition]]:
    """Make a key that ignores the order of the conditions, and of the members of a set."""
    return frozenset(frozenset(condition.members) for condition in rule.conditions)


def outline(rule: Rule) -> Hashable:
    """Make a key of the tested columns and operators, which survives a change of thresholds."""
    return frozenset(Counter(map(_outline, rule.conditions)).items())


def cores(rule: Rule) -> list[Hashable]:
    """Make keys that two rules share if one is the other with a condition added or dropped."""
    whole = identity(rule)
    return [core for core in (whole, *(whole - {part} for part in whole)) if core]


def distance(old: Rule, new: Rule) -> float | None:
    """Add up the conditions' gaps, with 1 for each extra one. Unrelated conditions give None."""
    gaps = [gap for _, _, gap in _counterparts(old, new)]
    extra = abs(len(old.conditions) - len(new.conditions))
    return sum(gaps) + extra if math.inf not in gaps else None


def spell_conditions(rule: Rule, before: Rule | None = None) -> str:
    """Spell the conditions, each with a note on how it differs from its form in ``before``."""
    if before is None:
        return " AND ".join(map(_abridged, rule.conditions))
    paired = list(_counterparts(before, rule))
    notes = {new: f" ({_spell_move(old, new)})" if gap else "" for old, new, gap in paired}
    text = " AND ".join(_abridged(c) + notes.get(c, " (new)") for c in rule.conditions)
    dropped = (c for c in before.conditions if all(c != old for old, _, _ in paired))
    return text + "".join(f" (dropped {_abridged(c)})" for c in dropped)


def _outline(condition: Condition) -> Hashable:
    first = condition.members[0]
    if first.terms:
        return first.column, first.op, isinstance(first.feature, Substring)
    return first.feature, first.op, isinstance(first, Within)


def _counterparts(old: Rule, new: Rule) -> Iterator[tuple[Condition, Condition, float]]:
    """Pair the conditions greedily, nearest first, and yield each pair with its gap."""
    gaps = [
        (_gap(before, after), i, j)
        for i, before in enumerate(old.conditions)
        for j, after in enumerate(new.conditions)
    ]
    old_left, new_left = dict(enumerate(old.conditions)), dict(enumerate(new.conditions))
    for gap, i, j in sorted(gaps):
        if i in old_left and j in new_left:
            yield old_left.pop(i), new_left.pop(j), gap


def _gap(old: Condition, new: Condition) -> float:
    """The gap is 0 between equal conditions, up to about 1 between similar ones, or infinite."""
    if old.terms and new.terms and len(old.terms) == len(new.terms) == 1 and old != new:
        return _gap_of_terms(old, new)
    before, after = set(old.members), set(new.members)
    if shared := len(before & after):
        return 1 - shared / len(before | after)
    if _outline(old) != _outline(new):
        return math.inf
    if isinstance(old, Threshold):
        return _gap_of_values(old.value, new.value)
    if isinstance(old, Within) and isinstance(new, Within):
        return sum(map(_gap_of_values, old.value, new.value)) / 2
    return math.inf


def _gap_of_terms(old: Condition, new: Condition) -> float:
    """Terms are alike if one is a prefix that finds the other."""
    (first,), (second,) = old.terms, new.terms
    for prefix, term in ((first, second), (second, first)):
        if term.startswith(prefix[:-1]) and is_prefix(prefix) and _outline(old) == _outline(new):
            return 1 - (len(prefix) - 1) / (len(term) + 1)
    return math.inf


def _gap_of_values(*values: object) -> float:
    old, new = (
        (v - datetime.datetime.min).total_seconds() if isinstance(v, datetime.datetime) else v
        for v in values
    )
    if not (isinstance(old, int | float) and isinstance(new, int | float)):
        return math.inf
    if old == new:
        return 0
    return 1 if math.isinf(old - new) else abs(old - new) / (abs(old) + abs(new))


def _spell_move(old: Condition, new: Condition) -> str:
    if isinstance(old, Threshold):
        return f"was {spell_value(old.value)}"
    if isinstance(old, Cut) and isinstance(new, Cut):
        return f"was {spell_value(old.value.threshold.value)}"
    if len(old.members) == len(new.members) == 1:
        return f"was {old.members[0]}"
    moves = (("gained", _lacking(new, old)), ("lost", _lacking(old, new)))
    return "; ".join(f"{verb} {_spell_members(members)}" for verb, members in moves if members)


def _lacking(whole: Condition, other: Condition) -> list[Condition]:
    present = set(other.members)
    return [member for member in whole.members if member not in present]


def _spell_members(members: Sequence[Condition]) -> str:
    listed = (
        spell_value(m.value) if isinstance(m.value, Scalar) else spell_name(m.feature)
        for m in members[:_LISTED_MEMBERS]
    )
    more = len(members) - _LISTED_MEMBERS
    return ", ".join(listed) + (f" and {more:,} more" if more > 0 else "")


def _abridged(condition: Condition) -> str:
    listed, rest = condition.members[:_LISTED_MEMBERS], condition.members[_LISTED_MEMBERS:]
    if condition.size <= _LISTED_MEMBERS:
        return str(condition)
    return f"{str(set_of(listed))[:-1]} and {len(rest):,} more}}"
