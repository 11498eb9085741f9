"""The exact search for class association rules: level by level, with branch and bound.

A *level* holds the sets of conditions of one length. Sets that differ only in their last condition
are a *family*. As in Eclat, a set is extended by the last condition of each later member of its
family, its *partners*, so every set is made once. A set is abandoned when even the best counts that
its extensions could have would not be kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import WeighConjunctions
from gpurules.learners.mining.query import Consequent, Query, confidence, support
from gpurules.learners.search import Progress, Search
from gpurules.learners.theory import Conditions

PADDING = -1
"""This fills the start of the line of a rule that is shorter than the longest."""
CANDIDATES_A_STEP = 2**16
"""About so many sets are counted in one step."""
MANY_PARTNERS = 4096
"""So many partners of a set are counted by one histogram, so bounding them first saves nothing."""
SCOUTED = 4
"""The greedy search that comes first extends so many sets of each level."""
Promising: TypeAlias = Callable[[HostArray, HostArray, HostArray], HostArray]
"""Says whether a rule could be kept, given its most positives, its fewest negatives, and the
confidence that it must beat."""


class Mined(NamedTuple):
    """Rules, as arrays with an element for each."""

    codes: HostArray
    """``[rules, longest]``. A line has any `PADDING`, the plain conditions, then the negated ones.
    """
    consequent: HostArray
    p: HostArray
    n: HostArray
    merit: HostArray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def lengths(self) -> HostArray:
        return np.asarray(np.count_nonzero(self.codes != PADDING, axis=1))

    def at(self, places: HostArray | slice) -> Self:
        return type(self)(*(values[places] for values in self))

    def conditions(self, place: int) -> Conditions:
        codes = self.codes[place].tolist()
        return tuple(ItemCondition.from_code(code) for code in codes if code != PADDING)

    def ranked(self) -> Self:
        """Sort by merit, then by support, then the shortest first, then by column."""
        return self.at(np.lexsort((self.consequent, *self.codes.T[::-1], -self.p, -self.merit)))


def mine(
    engine: Engine,
    consequents: Sequence[Consequent],
    codes: HostArray,
    query: Query,
    progress: Progress,
) -> Search[Mined]:
    """Find the rules on these conditions, the best first. Each consequent is a unit of progress."""
    found = Found(query.top, query.max_conditions)
    miners = [_Miner(engine, query, found, *numbered) for numbered in enumerate(consequents)]
    is_large = query.max_conditions > 1 and len(codes) ** query.max_conditions > CANDIDATES_A_STEP
    if query.top is not None and is_large:
        # A greedy search sets the bar, so that the exact one prunes from its first step.
        for miner in miners:
            yield from miner.search(codes, SCOUTED, Progress(0))
        found.forget()
    for miner in miners:
        yield from miner.search(codes, None, progress)
    return found.ranked()


def mine_each(
    engine: Engine,
    consequents: Sequence[Consequent],
    codes: HostArray,
    query: Query,
    progress: Progress,
) -> Search[Mined]:
    """Do as `mine` does, but keep the ``top`` rules of each consequent."""
    parts = []
    for number, consequent in enumerate(consequents):
        rules = yield from mine(engine, [consequent], codes, query, progress)
        parts.append(rules._replace(consequent=rules.consequent + number))
    return Mined.joined(parts).ranked()


def weigh_conjunctions(
    engine: Engine, codes: HostArray, groups: Sequence[Rows]
) -> Search[HostArray]:
    """Return the weights, ``[groups, conjunctions]``, in as many steps as their masks need."""
    size = max(1, engine.masks_at_once // (4 * codes.shape[1]))
    parts = [np.zeros((0, len(groups)))]
    for first in range(0, len(codes), size):
        parts += yield [WeighConjunctions(codes[first : first + size], groups)]
    return np.concatenate(parts).T


class Found:
    """Keeps the ``top`` best rules, or all. The worst of them is the *bar* for further ones."""

    def __init__(self, top: int | None, longest: int) -> None:
        self._top, self._longest = top, longest
        self._bar: tuple[float, float, int] | None = None
        self.forget()

    def forget(self) -> None:
        """Drop the rules, but keep the bar, which they will clear again."""
        integers, reals = np.zeros(0, np.int32), np.zeros(0)
        self._parts = [Mined(integers.reshape(0, self._longest), integers, reals, reals, reals)]
        self.size = 0

    def clears_bar(self, merit: HostArray, p: HostArray, length: int) -> HostArray:
        if self._bar is None:
            return np.ones(len(p), bool)
        least, least_p, longest = self._bar
        wins_tie = p >= least_p if length <= longest else p > least_p
        return np.where(wins_tie, merit >= least, merit > least)

    def add(self, rules: Mined) -> None:
        """Take in rules whose codes are in any order, and have no padding."""
        codes = np.full((len(rules.p), self._longest), PADDING, np.int32)
        # The bit for negation is moved from last to first, so that negated conditions sort last.
        keys = np.sort(rules.codes >> 1 | (rules.codes & 1) << 30, axis=1)
        codes[:, self._longest - keys.shape[1] :] = (keys & 2**30 - 1) << 1 | keys >> 30
        self._parts.append(rules._replace(codes=codes))
        self.size += len(codes)
        if self._top is not None and self.size >= self._top:
            best = self.ranked().at(slice(self._top))
            self._parts, self.size = [best], self._top
            self._bar = (best.merit[-1], best.p[-1], best.lengths[-1])

    def ranked(self) -> Mined:
        return Mined.joined(self._parts).ranked()


class Level(NamedTuple):
    """Arrays with an element for each set. A family is consecutive, by falling ``removed``."""

    codes: HostArray
    p: HostArray
    n: HostArray
    removed: HostArray
    """The negatives that the last condition removes. In a longer set it can remove no more."""
    to_beat: HostArray
    """The highest confidence known of the set and its subsets."""
    n_partners: HostArray
    """How many of the sets that follow this one are worth joining it with."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pairs(self, sets: HostArray) -> tuple[HostArray, HostArray]:
        """Return the places of these sets, repeated for each partner, and those of the partners."""
        sizes = self.n_partners[sets]
        first = np.repeat(sets + 1 - (np.cumsum(sizes) - sizes), sizes)
        return np.repeat(sets, sizes), first + np.arange(len(first))

    def most_removed(self, sets: HostArray, n_conditions: int) -> HostArray:
        """Bound the negatives that so many more conditions could remove from each set."""
        total = np.zeros(len(sets))
        for step in range(1, n_conditions + 1):
            n_partners = self.n_partners[sets]
            total += self.removed[sets + np.minimum(step, n_partners)] * (step <= n_partners)
        return total

    def narrowed(self, to_add: int, promising: Promising) -> Self:
        """Drop the partners that cannot help a set, if it may grow by ``to_add`` conditions.

        This is what makes negation tractable: nearly every absent term keeps all the positives, but
        few remove enough negatives.
        """
        sets = np.flatnonzero(self.n_partners)
        n = self.n[sets] - self.most_removed(sets, to_add - 1)
        n_partners, low, high = np.zeros_like(self.n_partners), sets, sets + self.n_partners[sets]
        # The first partner settles most sets. The others are bisected.
        probe = sets + 1
        while len(sets):
            fewest = np.maximum(n - self.removed[probe], 0)
            helps = promising(self.p[sets], fewest, self.to_beat[sets])
            low, high = np.where(helps, probe, low), np.where(helps, high, probe - 1)
            n_partners[sets] = low - sets
            sets, n, low, high = (values[low < high] for values in (sets, n, low, high))
            probe = (low + high + 1) // 2
        places = np.arange(len(n_partners))
        reach = np.maximum.accumulate(np.where(n_partners > 0, places + n_partners, -1))
        (kept,) = np.nonzero(places <= reach)
        return type(self)(*(values.take(kept, axis=0) for values in (*self[:-1], n_partners)))


def n_later(family: HostArray) -> HostArray:
    """Count the members of its family that follow each set. ``family`` must be sorted."""
    return np.asarray(np.cumsum(np.bincount(family))[family] - np.arange(len(family)) - 1)


@dataclass(frozen=True)
class _Miner:
    """Searches for the rules of one consequent."""

    engine: Engine
    query: Query
    found: Found
    number: int
    consequent: Consequent

    def search(self, codes: HostArray, width: int | None, progress: Progress) -> Search[None]:
        """Go through the levels. With a ``width``, only so many sets of each are extended."""
        (total_p, total_n), longest, done = self.consequent[2:], self.query.max_conditions, 0.0
        if not total_p:
            return progress.advance(1)
        kept, p, n = yield from self._count(codes[:, None], total_n)
        prior, family = np.full(len(p), total_p / (total_p + total_n)), np.zeros_like(kept)
        level = yield from self._sift(codes[kept, None], p, n, total_n - n, prior, family)
        while len(sets := np.flatnonzero(level.n_partners)):
            length, parts = level.codes.shape[1] + 1, []
            if width is None:
                self.query.check_candidates(int(level.n_partners.sum()), length)
            else:
                merit = self._merit(level.p[sets], level.n[sets])
                sets = np.sort(sets[np.argsort(-merit, kind="stable")[:width]])
            n_waiting = 0
            for step in self._steps(level, sets):
                parts.append((yield from self._extend(level, step)))
                n_waiting += len(parts[-1].p)
                self.query.check_held(self.found.size, n_waiting, length)
                if length == longest:
                    progress.advance(len(step) / len(sets))
                    done = 1.0
            level = Level.joined(parts)
        return progress.advance(1 - done)

    def _steps(self, level: Level, sets: HostArray) -> Iterator[HostArray]:
        """Divide the sets into groups whose extensions can be counted in one step."""
        # A backend may list the rows of each cover, which takes far more room than its mask.
        most_sets = max(1, self.engine.masks_at_once // 64)
        work = np.cumsum(np.maximum(level.n_partners[sets], CANDIDATES_A_STEP // most_sets))
        bounds = np.flatnonzero(np.diff(work // CANDIDATES_A_STEP)) + 1
        return filter(len, np.split(sets, bounds))

    def _extend(self, level: Level, sets: HostArray) -> Search[Level]:
        """Join the sets with their partners, and return their part of the next level."""
        length, (stem, partner) = level.codes.shape[1] + 1, level.pairs(sets)
        if len(stem) < MANY_PARTNERS * len(sets):
            others = level.most_removed(sets, self.query.max_conditions - length)
            p = np.minimum(level.p[stem], level.p[partner])
            n = np.repeat(level.n[sets] - others, level.n_partners[sets]) - level.removed[partner]
            to_beat = np.maximum(level.to_beat[stem], level.to_beat[partner])
            (kept,) = np.nonzero(self._promising(length, p, np.maximum(n, 0), to_beat))
            stem, partner = stem[kept], partner[kept]
        codes = np.column_stack([level.codes.take(stem, axis=0), level.codes[:, -1][partner]])
        kept, p, n = yield from self._count(codes, level.n[stem])
        stem, partner, codes = stem[kept], partner[kept], codes.take(kept, axis=0)
        to_beat = np.maximum(level.to_beat[stem], level.to_beat[partner])
        return (yield from self._sift(codes, p, n, level.n[stem] - n, to_beat, stem - sets[0]))

    def _count(
        self, codes: HostArray, n_before: HostArray | float
    ) -> Search[tuple[HostArray, ...]]:
        """Return the places of the sets that a rule may contain, and their ``p`` and ``n``."""
        replies = (yield [WeighConjunctions(codes, self.consequent[:2])]) if len(codes) else None
        p, n = replies[0].T if replies else np.zeros((2, 0))
        # A condition that removes no negative is redundant, whatever is added later.
        (kept,) = np.nonzero((p > 0) & ((n < n_before) | self.query.redundant))
        return kept, p[kept], n[kept]

    def _sift(
        self,
        codes: HostArray,
        p: HostArray,
        n: HostArray,
        removed: HostArray,
        to_beat: HostArray,
        family: HostArray,
    ) -> Search[Level]:
        """Keep the counted sets that are rules, and return those that can be extended."""
        length = codes.shape[1]
        to_add = self.query.max_conditions - length
        # Partners remove no more than the set itself did, which rules out most sets at once.
        fewest = np.maximum(n - to_add * removed, 0)
        (hopeful,) = np.nonzero(self._promising(length, p, fewest, to_beat))
        rules = hopeful[self._promising(length, p[hopeful], n[hopeful], to_beat[hopeful])]
        yield from self._keep(codes.take(rules, axis=0), p[rules], n[rules])

        promising = partial(self._promising, length + 1)
        (kept,) = np.nonzero(np.isin(family, family[hopeful if to_add else []]))
        to_beat[kept] = np.maximum(to_beat[kept], confidence(p[kept], n[kept]))
        kept = kept[promising(p[kept], np.zeros(len(kept)), to_beat[kept])]
        kept = kept[np.lexsort((-removed[kept], family[kept]))]
        sets = [values.take(kept, axis=0) for values in (codes, p, n, removed, to_beat)]
        return Level(*[*sets, n_later(family[kept])]).narrowed(to_add, promising)

    def _keep(self, codes: HostArray, p: HostArray, n: HostArray) -> Search[None]:
        """Add rules, the best first, since each may raise the bar and spare others a check."""
        rules = Mined(codes, np.full(len(p), self.number, np.int32), p, n, self._merit(p, n))
        size = self.query.top or len(p)
        while len(rules.p):
            order = np.argpartition(-rules.merit, min(size, len(rules.p)) - 1)
            best, rules, size = rules.at(order[:size]), rules.at(order[size:]), 2 * size
            if not self.query.redundant:
                best = yield from self._without_redundant(best)
            self.found.add(best)
            rules = rules.at(self.found.clears_bar(rules.merit, rules.p, codes.shape[1]))

    def _without_redundant(self, rules: Mined) -> Search[Mined]:
        """Drop the rules whose confidence does not improve on that of each of their subsets.

        They have already beaten each single condition, and the two sets that they were joined from.
        """
        length = rules.codes.shape[1]
        for size in range(2, length):
            subsets = list(combinations(range(length), size))[2 * (size == length - 1) :]
            codes = rules.codes[:, subsets].reshape(-1, size)
            p, n = yield from weigh_conjunctions(self.engine, codes, self.consequent[:2])
            best = confidence(p, n).reshape(-1, len(subsets)).max(axis=1)
            rules = rules.at(self._improves(confidence(rules.p, rules.n), best))
        return rules

    def _promising(self, length: int, p: HostArray, n: HostArray, to_beat: HostArray) -> HostArray:
        """Whether a rule with these counts would be kept. If not, no rule with worse ones is."""
        query, confidences = self.query, confidence(p, n)
        passes = (p > 0) & (confidences >= query.min_confidence)
        passes &= support(p, n, *self.consequent[2:]) >= query.min_support
        if not query.redundant:
            passes &= self._improves(confidences, to_beat)
        if query.top is not None:
            (at,) = np.nonzero(passes)
            passes[at] = self.found.clears_bar(self._merit(p[at], n[at]), p[at], length)
        return passes

    def _improves(self, confidences: HostArray, to_beat: HostArray) -> HostArray:
        return confidences > to_beat + self.query.min_improvement

    def _merit(self, p: HostArray, n: HostArray) -> HostArray:
        return self.query.measure(p, n, *self.consequent[2:])
