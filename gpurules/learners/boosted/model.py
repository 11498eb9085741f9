"""An additive model while it is learned: rules, their weights, and how well those fit."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.additive import Additive, Covers, Masks
from gpurules.backends.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.logarithm import ln
from gpurules.backends.losses import SCORE_UNIT
from gpurules.backends.requests import Derivatives, Differentiate
from gpurules.backends.rows import Rows
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.conjunctions import column_of, size_of
from gpurules.learners.boosted.problem import Problem
from gpurules.learners.search import Search
from gpurules.learners.theory import Conjunction

Key: TypeAlias = tuple[int, frozenset[object]]
"""An output, and conditions in any order."""


class Vote(NamedTuple):
    """A rule that adds its weight to one output's score."""

    output: int
    family: float
    """Rules that are likely to overlap have nearly the same, which puts them in one block."""
    sign: int
    """That of its weight, for good. 0 if the weight is given, and not learned."""
    ridge: float
    """At a stiffness of 1."""
    size: int
    chance: float
    """What it gains just by being the best of many, in naming costs."""
    conditions: Conjunction
    rows: Rows
    is_neighbour: bool = False

    @classmethod
    def of(
        cls,
        engine: Engine,
        output: int,
        family: float,
        sign: int,
        ridge: float,
        conditions: Conjunction,
    ) -> "Vote":
        chance = constants.CONJUNCTION_COST * (len(conditions) - 1)
        for condition in conditions if engine.runs else ():
            if (run := column_of(engine, condition)) and run.ordered:
                chance += constants.THRESHOLD_COST * ln(run.known_stop - run.start - 1) / ln(255)
        rows = engine.cover(conditions).stored()
        return cls(output, family, sign, ridge, size_of(conditions), chance, conditions, rows)

    @property
    def key(self) -> Key:
        return self.output, frozenset(self.conditions)


class Votes:
    """Rules by output and family, and their numbers as arrays."""

    def __init__(self, rules: Sequence[Vote], table: HostArray | None = None) -> None:
        self.rules = rules
        self.table = _table_of(rules) if table is None else table
        self.family, self.sign, self.ridge, self.size, self.chance = self.table.T[1:]
        self.output = self.table[:, 0].astype(np.int64)

    def __len__(self) -> int:
        return len(self.rules)

    @cached_property
    def covers(self) -> Covers:
        return Covers(self.output, [rule.rows for rule in self.rules])

    def only(self, is_kept: HostArray) -> "Votes":
        return Votes(list(compress(self.rules, is_kept.tolist())), self.table[is_kept])

    def joined(self, others: Sequence[Vote]) -> tuple["Votes", HostArray]:
        """All in order, and where each was in the two lists, end to end."""
        rules, table = [*self.rules, *others], np.vstack([self.table, _table_of(others)])
        order = np.lexsort((table[:, 1], table[:, 0]))
        return Votes([rules[at] for at in order.tolist()], table[order]), order


def _table_of(rules: Sequence[Vote]) -> HostArray:
    return np.array([rule[:6] for rule in rules], np.float64).reshape(-1, 6)


class Model(NamedTuple):
    votes: Votes
    start: HostArray
    """By output: the log-odds before any rule."""
    weights: HostArray

    @property
    def size(self) -> int:
        return int(self.votes.size.sum())

    @property
    def n_rules(self) -> int:
        """The learned ones."""
        return int(np.count_nonzero(self.votes.sign))

    @property
    def parameters(self) -> HostArray:
        return np.concatenate([self.start, self.weights])

    def at(self, parameters: HostArray) -> "Model":
        """With the nearest parameters that a backend can hold, and that keep the rules' signs."""
        start, weights = np.split(np.rint(parameters / SCORE_UNIT) * SCORE_UNIT, [len(self.start)])
        weights = np.where(weights * self.votes.sign < 0, 0.0, weights)
        return Model(self.votes, start, np.where(self.votes.sign == 0, self.weights, weights))

    def only(self, is_kept: HostArray) -> "Model":
        return Model(self.votes.only(is_kept), self.start, self.weights[is_kept])

    def joined(self, rules: Sequence[Vote], weights: HostArray) -> "Model":
        votes, order = self.votes.joined(rules)
        return Model(votes, self.start, np.concatenate([self.weights, weights])[order])

    def on(self, problem: Problem, rows: Masks | None = None) -> Additive:
        start, points = (np.rint(own / SCORE_UNIT) for own in (self.start, self.weights))
        counted = rows or problem.rows
        return Additive(problem.loss, problem.truth, counted, start, self.votes.covers, points)


class Fit(NamedTuple):
    """A model, with its loss and derivatives on a problem's rows."""

    model: Model
    derivatives: Derivatives

    @classmethod
    def of(cls, problem: Problem, model: Model) -> Search["Fit"]:
        (derivatives,) = yield [Differentiate(model.on(problem))]
        return cls(model, derivatives)

    def only(self, is_kept: HostArray) -> "Fit":
        """Without some rules whose weight is 0."""
        lines = np.r_[np.ones(len(self.model.start), bool), is_kept]
        loss, gradients, curvatures, overlaps = self.derivatives
        own = Derivatives(loss, gradients[lines], curvatures[lines], overlaps[:0])
        return Fit(self.model.only(is_kept), own)

    def objective(self, problem: Problem) -> float:
        """The loss, and the ridges' part."""
        weights, ridges = self.model.weights, self.model.votes.ridge * problem.stiffness
        return self.derivatives.loss + float((ridges * weights * weights).sum()) / 2

    def downhill(self, problem: Problem) -> HostArray:
        """The objective's gradient in the parameters, negated."""
        pull = self.model.votes.ridge * problem.stiffness * self.model.weights
        return np.asarray(self.derivatives.gradients - np.append(np.zeros(problem.n_outputs), pull))

    @property
    def shares(self) -> HostArray:
        """By rule: its part of its output's curvature."""
        totals, own = np.split(self.derivatives.curvatures, [len(self.model.start)])
        return np.asarray(own / np.maximum(totals[self.model.votes.output], 1e-300))
