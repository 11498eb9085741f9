"""Numbers for the bodies of rules, so that thousands of candidates are a few arrays."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.logarithm import ln
from gpurules.backends.matrix import ItemCondition
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.conjunctions import column_of, size_of
from gpurules.learners.theory import Conjunction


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


class Bodies:
    """Having one term is that item's number. Other conjunctions get the next ones as they come."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._numbers: dict[Conjunction, int] = {}
        self._first_with: dict[object, int] = {}
        self._conditions: list[Conjunction] = []
        self._traits: list[tuple[float, ...]] = []

    def __getitem__(self, body: int) -> Conjunction:
        at = body - self.engine.n_items
        return self._conditions[at] if at >= 0 else (ItemCondition(body),)

    def number_of(self, conditions: Conjunction) -> int:
        if (body := self._numbers.get(conditions)) is not None:
            return body
        engine, term = self.engine, self._lone_term(conditions)
        if term is not None and not conditions[0].negated:
            return term
        body = self._numbers[conditions] = engine.n_items + len(self._conditions)
        unordered = split = self._first_with.setdefault(frozenset(conditions), body)
        if term is not None:
            split = term
        elif len(conditions) == 1:
            run = column_of(engine, conditions[0])
            has_two_values = run and not run.ordered and run.known_stop - run.start == 2
            split = self._first_with.setdefault(run if has_two_values else conditions[0][:1], body)
        chance = constants.CONJUNCTION_COST * max(len(conditions) - 1, 0)
        for condition in conditions if engine.runs else ():
            if (run := column_of(engine, condition)) and run.ordered:
                chance += constants.THRESHOLD_COST * ln(run.known_stop - run.start - 1) / ln(255)
        self._conditions.append(conditions)
        self._traits.append((unordered, split, len(conditions), size_of(conditions), chance))
        return body

    def traits(self, bodies: HostArray) -> Traits:
        table = np.tile([0.0, 0.0, 1.0, 1.0, 0.0], (len(bodies), 1))
        table[:, :2] = bodies[:, None]
        if len(others := np.flatnonzero(bodies >= self.engine.n_items)):
            table[others] = [
                self._traits[k] for k in (bodies[others] - self.engine.n_items).tolist()
            ]
        return Traits(*table.T)

    def rows(self, bodies: HostArray) -> Masks:
        engine, n_items = self.engine, self.engine.n_items
        return Masks(
            engine.having(body, body + 1) if body < n_items else engine.cover(self[body])
            for body in bodies.tolist()
        )

    def _lone_term(self, conditions: Conjunction) -> int | None:
        if len(conditions) != 1 or not isinstance(conditions[0], ItemCondition):
            return None
        return None if self.engine.run_of(conditions[0].item) else conditions[0].item
