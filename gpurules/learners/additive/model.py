"""An additive model while it is learned: rules, their weights, and how well those fit."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.additive import Additive, Covers, Masks
from gpurules.backends.device import HostArray
from gpurules.backends.losses import SCORE_UNIT
from gpurules.backends.requests import Derivatives, Differentiate
from gpurules.backends.rows import Rows
from gpurules.learners.additive.bodies import Bodies, Traits
from gpurules.learners.additive.problem import Problem
from gpurules.learners.search import Search
from gpurules.learners.theory import Conjunction


class Vote(NamedTuple):
    """One of `Votes`."""

    output: int
    family: float
    sign: int
    conditions: Conjunction
    rows: Rows


class Drafts(NamedTuple):
    """Rules that each add their weight to one output's score, as arrays."""

    output: HostArray
    body: HostArray
    family: HostArray
    """Rules that are likely to overlap have nearly the same, which puts them in one block."""
    sign: HostArray
    """That of its weight, for good. 0 if the weight is given, and not learned."""
    ridge: HostArray
    """At a stiffness of 1."""

    def only(self, places: HostArray) -> "Drafts":
        return Drafts(*(column[places] for column in self))


class Votes:
    """`Drafts` with their `Traits` and rows. Those of a model are by output and family."""

    def __init__(self, bodies: Bodies, table: HostArray, masks: Masks) -> None:
        self.bodies, self.table, self.masks = bodies, table, masks
        self.output, self.body = table[:2].astype(np.int64)
        self.family, self.sign, self.ridge, self.is_neighbour = table[2:6]
        self.traits = Traits(*table[6:])

    @classmethod
    def of(
        cls,
        bodies: Bodies,
        drafts: Drafts,
        masks: Masks | None = None,
        are_neighbours: bool = False,
    ) -> "Votes":
        flags = np.full(len(drafts.body), are_neighbours)
        table = np.array([*drafts, flags, *bodies.traits(drafts.body)], np.float64)
        return cls(bodies, table, masks or bodies.rows(drafts.body))

    def __len__(self) -> int:
        return len(self.output)

    def listed(self, places: HostArray) -> list[Vote]:
        columns = (self.output, self.family, self.sign.astype(int), self.body, self.masks.sets)
        lines = zip(*(column[places].tolist() for column in columns), strict=True)
        return [Vote(k, family, sign, self.bodies[b], rows) for k, family, sign, b, rows in lines]

    @cached_property
    def covers(self) -> Covers:
        return Covers(self.output, self.masks)

    def only(self, places: HostArray) -> "Votes":
        """By their numbers, or by flags."""
        places = np.flatnonzero(places) if places.dtype == bool else places
        return Votes(self.bodies, self.table.take(places, axis=1), self.masks.only(places))

    def joined(self, others: "Votes") -> "Votes":
        table = np.hstack([self.table, others.table])
        return Votes(self.bodies, table, self.masks.joined(others.masks))


def keys_of(output: HostArray, number: HostArray) -> HostArray:
    """One integer for each pair of an output and a number that `Bodies` has given."""
    return np.asarray(output << 32 | number.astype(np.int64))


class Model(NamedTuple):
    votes: Votes
    start: HostArray
    """By output: the log-odds before any rule."""
    weights: HostArray

    @property
    def size(self) -> int:
        return int(self.votes.traits.size.sum())

    @property
    def n_rules(self) -> int:
        """The learned ones."""
        return int(np.count_nonzero(self.votes.sign))

    @property
    def parameters(self) -> HostArray:
        return np.concatenate([self.start, self.weights])

    def at(self, parameters: HostArray) -> "Model":
        """With the nearest parameters that a backend can hold, and that keep the rules' signs."""
        nearest, n_outputs = np.rint(parameters / SCORE_UNIT) * SCORE_UNIT, len(self.start)
        start, weights = nearest[:n_outputs], nearest[n_outputs:]
        weights = np.where(weights * self.votes.sign < 0, 0.0, weights)
        return Model(self.votes, start, np.where(self.votes.sign == 0, self.weights, weights))

    def only(self, places: HostArray) -> "Model":
        return Model(self.votes.only(places), self.start, self.weights[places])

    def joined(self, others: Votes) -> "Model":
        """With more rules, of weight 0."""
        votes, weights = self.votes.joined(others), np.append(self.weights, np.zeros(len(others)))
        return Model(votes, self.start, weights).in_order()

    def in_order(self) -> "Model":
        return self.only(np.lexsort((self.votes.family, self.votes.output)))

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
        lines = np.append(np.ones(len(self.model.start), bool), is_kept)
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
        curvatures, output = self.derivatives.curvatures, self.model.votes.output
        return np.asarray(
            curvatures[len(self.model.start) :] / np.maximum(curvatures[output], 1e-300)
        )
