"""Numbers for the bodies of rules, so that thousands of candidates are a few arrays."""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.logarithm import ln
from gpurules.backends.matrix import ItemCondition, ItemSet
from gpurules.learners.additive import constants
from gpurules.learners.conjunctions import column_of, items_of
from gpurules.learners.theory import Conjunction

Codes: TypeAlias = tuple[int, ...]
"""See `ItemCondition.from_code`."""


class Traits(NamedTuple):
    """Of one body, or arrays of them."""

    unordered: HostArray
    """The same for the same conditions in any order."""
    split: HostArray
    """The same also for two lone conditions that are each other's mirror."""
    length: HostArray
    size: HostArray
    chance: HostArray
    """What it gains just by being the best of many, in naming costs."""


class _Part(NamedTuple):
    condition: ItemCondition | ItemSet
    size: int
    chance: float
    tests: object
    """The same for its mirror."""


class Bodies:
    """Having one term is that item's number. Other conjunctions get the next ones as they come.

    They are kept as tuples of codes, which the garbage collector need not follow.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._sets: list[ItemSet] = []
        """Their codes follow those of the items."""
        self._code_of_set: dict[ItemSet, int] = {}
        self._parts: dict[int, _Part] = {}
        self._codes: list[Codes] = []
        self._number_of: dict[Codes, int] = {}
        self._first_with: dict[object, int] = {}
        self._traits: list[tuple[float, ...]] = []

    def __getitem__(self, body: int) -> Conjunction:
        at = body - self.engine.n_items
        return (
            tuple([self._part(k).condition for k in self._codes[at]])
            if at >= 0
            else (ItemCondition(body),)
        )

    def codes_of(self, conditions: Conjunction) -> Codes:
        return tuple(map(self._code, conditions))

    def number_of(self, codes: Codes) -> int:
        if (body := self._number_of.get(codes)) is not None:
            return body
        engine, size = self.engine, len(codes)
        is_term = size == 1 and codes[0] < 2 * engine.n_items and not engine.in_run[codes[0] >> 1]
        if is_term and not codes[0] & 1:
            return codes[0] >> 1
        body = self._number_of[codes] = engine.n_items + len(self._codes)
        unordered = split = self._first_with.setdefault(tuple(sorted(codes)), body)
        chance = constants.CONJUNCTION_COST * max(size - 1, 0)
        self._codes.append(codes)
        if is_term:
            split = codes[0] >> 1
        elif engine.runs:
            size = 0
            for part in map(self._part, codes):
                size, chance = size + part.size, chance + part.chance
            if len(codes) == 1:
                split = self._first_with.setdefault(("tests", part.tests), body)
        self._traits.append((unordered, split, len(codes), size, chance))
        return body

    def traits(self, bodies: HostArray) -> Traits:
        table, first = np.zeros((5, len(bodies))), self.engine.n_items
        table[:2], table[2:4] = bodies, 1
        if len(others := np.flatnonzero(bodies >= first)):
            table.T[others] = [self._traits[at] for at in (bodies[others] - first).tolist()]
        return Traits(*table)

    def rows(self, bodies: HostArray) -> Masks:
        having, cover, n_items = self.engine.having, self.engine.cover, self.engine.n_items
        return Masks([having(k, k + 1) if k < n_items else cover(self[k]) for k in bodies.tolist()])

    def _code(self, condition: ItemCondition | ItemSet) -> int:
        if isinstance(condition, ItemCondition):
            return 2 * condition.item + condition.negated
        if condition not in self._code_of_set:
            self._code_of_set[condition] = 2 * self.engine.n_items + len(self._sets)
            self._sets.append(condition)
        return self._code_of_set[condition]

    def _part(self, code: int) -> _Part:
        if code not in self._parts:
            at, chance = code - 2 * self.engine.n_items, 0.0
            condition = self._sets[at] if at >= 0 else ItemCondition.from_code(code)
            items, run = items_of(condition), column_of(self.engine, condition)
            if run and run.ordered:
                chance = constants.THRESHOLD_COST * ln(run.known_stop - run.start - 1) / ln(255)
            has_two_values = run and not run.ordered and run.known_stop - run.start == 2
            tests = run.start if run and has_two_values else items
            self._parts[code] = _Part(condition, len(items), chance, tests)
        return self._parts[code]
