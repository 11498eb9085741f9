"""The encoded training data, and the translation between its items and the conditions of rules."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition, ItemMatrix, ItemSet
from gpurules.encoding.features import Bins, ColumnNames, Feature, Ranks, RunFeature, Terms
from gpurules.encoding.inputs.cells import from_microseconds
from gpurules.encoding.text.prefixes import starting_with
from gpurules.encoding.text.vocabulary import MOST_SHOWN, Vocabulary
from gpurules.rules.conditions import (
    Condition,
    Cut,
    Presence,
    Substring,
    Threshold,
    as_cut,
    expanded,
    set_of,
    with_order,
)
from gpurules.rules.rule import Rule
from gpurules.rules.schema import Column, ColumnType, Notation, Schema
from gpurules.rules.tokeniser import Tokeniser, is_prefix


@dataclass(frozen=True)
class Encoded:
    """The item matrix, with all that is needed to word its items in the user's terms."""

    matrix: ItemMatrix
    features: Sequence[Feature]
    tokeniser: Tokeniser
    names: ColumnNames | None = None
    """The names of the columns, or None if the data is a list of documents."""
    column_names: list[str] | None = None
    """The names that a data frame came with."""
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    """The type of each column of a table. The columns of a 0/1 matrix are flags."""
    ignored: Mapping[str, str] = field(default_factory=dict)
    """The columns that gave no items, each with the reason."""
    notations: Mapping[str, Notation] = field(default_factory=dict)
    source: object = None
    """The data as it was given, for testing conditions that are not among the items."""

    @property
    def width(self) -> int | None:
        return None if self.names is None else self.names.width

    def condition(self, condition: ItemCondition | ItemSet) -> Condition:
        items = condition.items if isinstance(condition, ItemSet) else [condition.item]
        located, negated = map(self._locate, items), bool(condition.negated)
        return set_of([feature.condition(item, negated) for feature, item in located])

    def respelled(self, rule: Rule) -> Rule:
        """Rewrite a rule from another model so that it fits this data.

        Its terms are folded as this tokeniser folds them, and its thresholds on ordered categories
        follow this data's order.
        """
        return replace(rule, conditions=tuple(dict.fromkeys(map(self._respelled, rule.conditions))))

    def _respelled(self, condition: Condition) -> Condition:
        if self.names is not None and condition.column is None:  # A term here names a column.
            notation = self.notations.get(condition.feature, Notation())
            orders = {condition.feature: notation.order} if notation.order else {}
            return as_cut(with_order(condition, orders), orders)
        terms = tuple(
            type(term)(self.tokeniser.respelled(term, isinstance(term, Substring)))
            for term in condition.terms
        )
        if terms == condition.terms:
            return condition
        column, negated = condition.column, condition.negated
        return set_of([Presence.of(term, column=column, negated=negated) for term in terms])

    def items_of(self, name: str) -> HostArray:
        """Return the items of a term or of a whole column, or none if the name is unknown."""
        items = [
            start + item
            for start, feature in zip(self._starts, self.features, strict=False)
            for item in feature.items_of(name)
        ]
        return np.array(items, np.int64)

    def prefix_items(self) -> HostArray:
        """Return, for each item, the item of the longest prefix that it starts with, or -1.

        The array has one more element at the end, which is always -1.
        """
        found = np.zeros(0, np.int64)
        for start, feature in zip(self._starts, self.features, strict=False):
            if isinstance(feature, Terms):
                prefixes = feature.vocabulary.prefix_items()
                gap = np.full(start - len(found), -1)
                found = np.concatenate([found, gap, np.where(prefixes < 0, -1, prefixes + start)])
        return np.append(found, -1)

    def implies(self, item: int, other: int) -> bool:
        """Whether these are two terms, and every text that has the first has the second."""
        (feature, first), (other_feature, second) = self._locate(item), self._locate(other)
        is_text = feature is other_feature and isinstance(feature, Terms)
        return is_text and feature.vocabulary.implies(first, second)  # type: ignore[attr-defined]

    def prefix_words(self, conditions: Iterable[Condition]) -> dict[str, tuple[str, ...]]:
        """Return the commonest words that each tested prefix matches, over all text columns."""
        vocabularies = {f.column: f.vocabulary for f in self.features if isinstance(f, Terms)}
        counts = defaultdict[str, Counter[str]](Counter)
        for condition in dict.fromkeys(expanded(conditions)):
            term, vocabulary = condition.feature, vocabularies.get(condition.column)
            if isinstance(condition, Presence) and is_prefix(term) and vocabulary is not None:
                counts[term].update(vocabulary.commonest_words(term[:-1]))
        commonest = {term: dict(found.most_common(MOST_SHOWN)) for term, found in counts.items()}
        return {term: tuple(words) for term, words in commonest.items() if words}

    def schema(self, conditions: Iterable[Condition]) -> Schema:
        """Describe the input that a model with these conditions needs."""
        if self.names is None:
            return Schema("text", tokeniser=self.tokeniser)
        mentioned = {c.subject for c in expanded(conditions)}
        names, plain = self.names, Notation()
        columns = [
            Column(n, self.types.get(n, "flag"), names.position(n), self.notations.get(n, plain))
            for n in mentioned
        ]
        columns.sort(key=lambda column: (column.position or 0, column.name))
        types = {column.type for column in columns}
        tokeniser = self.tokeniser if "text" in types else None
        strings: Any = "tidied" if types & {"category", "date"} else "exact"
        return Schema("columns", tuple(columns), self.width, tokeniser, strings=strings)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(feature.n_items for feature in self.features)]

    def _locate(self, item: int) -> tuple[Feature, int]:
        index = bisect.bisect_right(self._starts, item) - 1
        return self.features[index], int(item) - self._starts[index]


class Lookup:
    """Finds the items that mean the same as given conditions, or nearly so.

    This is the inverse of `Encoded.condition`.
    """

    def __init__(self, encoded: Encoded) -> None:
        self._of_column: dict[str | None, tuple[int, Feature]] = {}
        self._flags: tuple[int, Feature] | None = None
        self._named: dict[str, dict[Condition, tuple[int, bool]]] = {}
        start = 0
        for feature in encoded.features:
            if isinstance(feature, RunFeature):
                self._of_column[feature.column.name] = start, feature
            elif isinstance(feature, Terms):
                self._of_column[feature.column] = start, feature
            else:
                self._flags = start, feature
            start += feature.n_items

    def items(self, conditions: Sequence[Condition]) -> tuple[ItemCondition | ItemSet, ...]:
        """Translate all of a rule's conditions, or return nothing if any has no item."""
        found: list[ItemCondition | ItemSet] = []
        for condition in conditions:
            parts = [condition] if isinstance(condition, Cut) else condition.members
            members = sorted(set(filter(None, map(self.item, parts))))
            if len({member.negated for member in members}) != 1:
                return ()
            whole = ItemSet(tuple(member.item for member in members), members[0].negated)
            found.append(whole if len(members) > 1 else members[0])
        return tuple(found)

    def item(self, member: Condition) -> ItemCondition | None:
        """Translate a single condition or a `Cut`. Any other set must be split up first."""
        located = self._of_column.get(member.subject) or self._of_column.get(None) or self._flags
        if located is None:
            return None
        start, feature = located
        negated = member.negated
        if isinstance(feature, Terms):
            item = _term(feature.vocabulary, member.feature) if member.terms else None
        elif isinstance(feature, Bins) and isinstance(member, Threshold):
            item, negated = _bin(feature, member.value), member.above
        elif isinstance(feature, Ranks) and isinstance(member, Cut):
            item, negated = _rank(feature, member), member.value.threshold.above
        elif isinstance(feature, RunFeature):
            if (name := member.subject) not in self._named:
                self._named[name] = _named(feature)
            item, negated = self._named[name].get(member, (None, False))
        else:
            item = next(iter(feature.items_of(member.feature)), None)
        return None if item is None else ItemCondition(start + item, negated)


def _named(feature: RunFeature) -> dict[Condition, tuple[int, bool]]:
    """Map each condition that a column's items can state to its item and whether it is negated."""
    forms = [(item, negated) for negated in (True, False) for item in range(feature.n_items)]
    if isinstance(feature, Ranks):  # Only its item for missing values is no `Cut`.
        forms = [form for form in forms if form[0] == feature.n_known]
    return {feature.condition(*form): form for form in forms}


def _bin(feature: Bins, threshold: Any) -> int | None:
    """Return the last bin that lies wholly below the threshold, or None if it splits no bins."""
    as_value = from_microseconds if feature.column.type == "date" else float
    item = bisect.bisect_right(feature.edges[1], threshold, key=as_value) - 1
    return item if 0 <= item < feature.n_known - 1 else None


def _rank(feature: Ranks, cut: Cut) -> int | None:
    """Return the last category below the cut, or None if all the categories lie on one side."""
    inside = len(set(cut.value).intersection(feature.values))
    item = (feature.n_known - inside if cut.value.threshold.above else inside) - 1
    return item if 0 <= item < feature.n_known - 1 else None


def _term(vocabulary: Vocabulary, term: str) -> int | None:
    """Return a term's item, if it has one.

    A prefix that is not an item is replaced by the widest prefix within it, or else by its
    commonest word.
    """
    words, starts, tokeniser = vocabulary.words, vocabulary.starts, vocabulary.tokeniser
    if isinstance(term, Substring) != (tokeniser.analyzer == "char"):
        return None
    parts = list(term) if isinstance(term, Substring) else tokeniser.words_of(term)
    ranges = [starting_with(words, part) for part in parts]
    if any(low == high for low, high in ranges):
        return None
    if is_prefix(term) and not isinstance(term, Substring):
        if len(parts) > 1:
            return None
        ((low, high),), prefixes = ranges, vocabulary.prefixes
        spans = (prefixes.high - prefixes.low) * (low <= prefixes.low) * (prefixes.high <= high)
        if spans.any():
            return starts[1] + int(spans.argmax())
        ranges = [(low + int(vocabulary.documents[low:high].argmax()), high)]
    elif any(words[low] != part for (low, _), part in zip(ranges, parts, strict=True)):
        return None
    kinds = [vocabulary.singles[:, None], *vocabulary.phrases]
    for start, kind in zip([0, *starts[2:]], kinds, strict=False):
        if kind.shape[1] == len(parts):
            (found,) = np.nonzero(kind[:, 0] == ranges[0][0])
            found = found[(kind[found] == [low for low, _ in ranges]).all(axis=1)]
            return start + int(found[0]) if len(found) else None
    return None
