"""From conditions to the items that say the same, or most nearly so: `Encoded.condition` undone."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.encoding.columns import Bins, Ranks, RunFeature
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import Feature, Terms
from gpurules.encoding.text.prefixes import starting_with
from gpurules.encoding.text.vocabulary import Vocabulary
from gpurules.encoding.values import from_microseconds
from gpurules.rules.conditions import Condition, Cut, Substring, Threshold
from gpurules.rules.tokeniser import is_prefix


class Lookup:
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
        """One for each of a rule's conditions, or none at all if the data lacks any of them."""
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
        """For a condition that is no set, or is a cut."""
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
    forms = [(item, negated) for negated in (True, False) for item in range(feature.n_items)]
    if isinstance(feature, Ranks):  # Its other items are cuts.
        forms = [form for form in forms if form[0] == feature.n_known]
    return {feature.condition(*form): form for form in forms}


def _bin(feature: Bins, threshold: Any) -> int | None:
    """The last bin that is wholly up to the threshold, unless all the bins lie on one side."""
    as_value = from_microseconds if feature.column.type == "date" else float
    item = bisect.bisect_right(feature.edges[1], threshold, key=as_value) - 1
    return item if 0 <= item < feature.n_known - 1 else None


def _rank(feature: Ranks, cut: Cut) -> int | None:
    """The last category below the cut, unless all the categories lie on one side."""
    inside = len(set(cut.value).intersection(feature.values))
    item = (feature.n_known - inside if cut.value.threshold.above else inside) - 1
    return item if 0 <= item < feature.n_known - 1 else None


def _term(vocabulary: Vocabulary, term: str) -> int | None:
    """A prefix that is no item gives the widest one within it, or else its commonest word."""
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
