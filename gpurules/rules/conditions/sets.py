"""The conditions that are sets. A row must match one of the members or, if negated, none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, final

from gpurules.errors import InputError
from gpurules.rules.conditions.base import Condition, Scalar, Value
from gpurules.rules.conditions.comparisons import Equality, Threshold
from gpurules.rules.conditions.terms import Contains, Presence, Substring, in_column, read_opening
from gpurules.rules.limits import MAX_MEMBERS
from gpurules.rules.spelling import quote, shown, spell_name, spell_value
from gpurules.rules.words import Line, Word


class _Set(Condition):
    """A set needs only its text and its `members`, from which everything else follows."""

    value: tuple[Any, ...]

    @classmethod
    def takes(cls, feature: str, value: Value) -> bool:
        if type(value) is not tuple or not all(isinstance(one, Scalar | int) for one in value):
            raise InputError(f'the value for "{cls.ops[0]}" must be a tuple of its members')
        if not 0 < len(value) <= MAX_MEMBERS:
            raise InputError(f"a set must have from 1 to {MAX_MEMBERS:,} members")
        return True


class OneOf(_Set):
    """``make IN {Honda, Toyota}`` and ``make NOT IN {Honda, Toyota}``."""

    ops = ("in", "not in")

    @classmethod
    def read(cls, line: Line) -> Self | None:
        for op in cls.ops:
            if (name := line.name_before(f"{op} {{")) is not None:
                return cls(name, op, tuple(word.value() for word in _listed(line, "a value")))
        return None

    def __str__(self) -> str:
        values = ", ".join(map(spell_value, self.value))
        return f"{spell_name(self.feature)} {self.op.upper()} {{{values}}}"

    @cached_property
    def members(self) -> tuple[Condition, ...]:
        of, negated = Equality.of, self.negated
        return tuple(of(self.feature, value, self.column, negated=negated) for value in self.value)


class _Side(tuple[str, ...]):
    """The categories on one side of a threshold in their order."""

    threshold: Threshold


@final
class Cut(OneOf):
    """``grade <= C`` and ``grade > C``, where the categories have an order.

    It is the set of the categories on that side, so whatever takes a set takes it too. Only its
    text and its size are those of a threshold. A category outside the order is on neither side.
    """

    value: _Side

    @classmethod
    def takes(cls, feature: str, value: Value) -> bool:
        return isinstance(value, _Side)

    @classmethod
    def read(cls, line: Line) -> None:
        """It is read as a threshold, until `with_order` is given the column's order."""

    @classmethod
    def at(cls, threshold: Threshold, order: Sequence[str]) -> Self:
        name, last = shown(threshold.feature), threshold.value
        if last not in order:
            quotes = "" if isinstance(last, str) else ", which are text and need double quotes"
            raise InputError(f"{shown(last)} is not among the ordered categories of {name}{quotes}")
        stop = order.index(last) + 1
        side = _Side(order[stop:] if threshold.above else order[:stop])
        if not side:
            raise InputError(f"no category of {name} is above {shown(last)}")
        side.threshold = threshold
        return cls.of(threshold.feature, side)

    def __str__(self) -> str:
        return super().__str__() if self.negated else str(self.value.threshold)

    @property
    def size(self) -> int:
        return 1


def with_order(condition: Condition, orders: Mapping[str, Sequence[str]]) -> Condition:
    """A threshold on a column of ordered categories as a `Cut`. Other conditions stay."""
    if isinstance(condition, Threshold) and condition.feature in orders:
        return Cut.at(condition, orders[condition.feature])
    return condition


def as_cut(condition: Condition, orders: Mapping[str, Sequence[str]]) -> Condition:
    """Write a test of categories as a `Cut` if they are one end of their order, else as a set."""
    if not isinstance(condition, OneOf | Equality):
        return condition
    name, values = condition.feature, {member.value for member in condition.members}
    order = orders.get(name, ())
    if order and values <= set(order):
        is_in = [(category in values) != condition.negated for category in order]
        changes = [n for n in range(len(order) - 1) if is_in[n] != is_in[n + 1]]
        if len(changes) == 1 or all(is_in):
            last = order[changes[0] if changes else -1]
            return Cut.at(Threshold.of(name, last, negated=not is_in[0]), order)
    return set_of(condition.members) if isinstance(condition, Cut) else condition


class _TermSet(_Set):
    """Its terms are in ``value``, and its ``feature`` is empty."""

    of_substrings: ClassVar[bool]

    @classmethod
    def takes(cls, feature: str, value: Any) -> bool:
        super().takes(feature, value)
        if feature or not all(isinstance(term, str) for term in value):
            raise InputError("a set of terms has an empty feature, and its terms as the value")
        if len({isinstance(term, Substring) for term in value}) > 1:
            raise InputError("a set holds either words or substrings, not both")
        return isinstance(value[0], Substring) == cls.of_substrings

    @classmethod
    def read(cls, line: Line) -> Self | None:
        for op in cls.ops:
            found, column = read_opening(line, f"{op} {{", substring=cls.of_substrings)
            if found:
                line.expect(f"{op} {{")
                as_term = Substring if cls.of_substrings else str
                return cls("", op, tuple(as_term(w.text) for w in _listed(line, "a term")), column)
        return None

    def __str__(self) -> str:
        terms = ", ".join(map(quote if self.of_substrings else spell_name, self.value))
        return f"{in_column(self.column, self.of_substrings)}{self.op.upper()} {{{terms}}}"

    @cached_property
    def members(self) -> tuple[Condition, ...]:
        of = Contains.of if self.of_substrings else Presence.of
        return tuple(of(term, column=self.column, negated=self.negated) for term in self.value)

    @property
    def terms(self) -> tuple[str, ...]:
        return self.value


@final
class AnyOf(_TermSet):
    """``ANY OF {bad, worst}``, ``NONE OF {great, best}`` and ``review HAS ANY OF {...}``."""

    ops = ("any of", "none of")
    of_substrings = False


@final
class ContainsAny(_TermSet):
    """``CONTAINS ANY OF {"GAT", "TAC"}`` and ``dna CONTAINS NONE OF {...}``."""

    ops = AnyOf.ops
    of_substrings = True


def expanded(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """The conditions, with each set replaced by its members."""
    return (member for condition in conditions for member in condition.members)


def set_of(members: Sequence[Condition]) -> Condition:
    """The condition that has these `Condition.members`."""
    first = members[0]
    if len(members) == 1:
        return first
    whole: Condition
    if first.terms:
        terms = tuple(member.feature for member in members)
        whole = AnyOf.of("", terms, first.column, negated=first.negated)
    else:
        values: Any = tuple(member.value for member in members)
        whole = OneOf.of(first.feature, values, negated=first.negated)
    if whole.members != tuple(members):
        raise ValueError(f"no set has the members {', '.join(map(str, members))}")
    return whole


def _listed(line: Line, what: str) -> list[Word]:
    words = line.listed(lambda line: line.word(what))
    if not line.accept("}"):
        line.fail('a comma or "}" (text with spaces needs double quotes)')
    return words
