"""Training data as items, and the way back from items to names and values."""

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
from gpurules.encoding.features import ColumnNames, Feature, Terms
from gpurules.encoding.text.vocabulary import MOST_SHOWN
from gpurules.rules.conditions import (
    Condition,
    Presence,
    Substring,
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
    matrix: ItemMatrix
    features: Sequence[Feature]
    tokeniser: Tokeniser
    names: ColumnNames | None = None
    """None for documents."""
    column_names: list[str] | None = None
    """The names that a data frame came with."""
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    """The type of each column of a table. The columns of a 0/1 matrix are flags."""
    ignored: Mapping[str, str] = field(default_factory=dict)
    """The columns that gave no items, each with the reason."""
    notations: Mapping[str, Notation] = field(default_factory=dict)
    source: object = None
    """The data as it was given, to test conditions that are no items."""

    @property
    def width(self) -> int | None:
        return None if self.names is None else self.names.width

    def condition(self, condition: ItemCondition | ItemSet) -> Condition:
        items = condition.items if isinstance(condition, ItemSet) else [condition.item]
        located, negated = map(self._locate, items), bool(condition.negated)
        return set_of([feature.condition(item, negated) for feature, item in located])

    def respelled(self, rule: Rule) -> Rule:
        """A rule for other data, with the forms in its terms folded and its cuts in this order."""
        return replace(rule, conditions=tuple(dict.fromkeys(map(self._respelled, rule.conditions))))

    def _respelled(self, condition: Condition) -> Condition:
        if self.names is not None and condition.column is None:  # Then a term is a column's name.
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
        """The items of a term or a whole column: none if the data has no such name."""
        items = [
            start + item
            for start, feature in zip(self._starts, self.features, strict=False)
            for item in feature.items_of(name)
        ]
        return np.array(items, np.int64)

    def prefix_items(self) -> HostArray:
        """By item: that of the longest prefix that it starts with, or -1. The last is always -1."""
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
        """The commonest words behind each prefix that the conditions test, in whatever column."""
        vocabularies = {f.column: f.vocabulary for f in self.features if isinstance(f, Terms)}
        counts = defaultdict[str, Counter[str]](Counter)
        for condition in dict.fromkeys(expanded(conditions)):
            term, vocabulary = condition.feature, vocabularies.get(condition.column)
            if isinstance(condition, Presence) and is_prefix(term) and vocabulary is not None:
                counts[term].update(vocabulary.commonest_words(term[:-1]))
        commonest = {term: dict(found.most_common(MOST_SHOWN)) for term, found in counts.items()}
        return {term: tuple(words) for term, words in commonest.items() if words}

    def schema(self, conditions: Iterable[Condition]) -> Schema:
        """What a model with these conditions must know about its input."""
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
