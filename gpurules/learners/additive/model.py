"""An additive model while it is learned: its rules, their weights, and how well those fit."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Derivatives, Differentiate
from gpurules.learners.additive.problem import Problem
from gpurules.learners.search import Search
from gpurules.learners.task import OldRule
from gpurules.learners.theory import Conjunction


class Rule(NamedTuple):
    """A rule that adds its weight to the score of one output. The weight is in the `Model`."""

    output: int
    sign: int
    """The sign that the weight must keep. It is 0 for a user's rule, whose weight is fixed."""
    ridge: float = 0.0
    """The L2 regularisation of the weight, before `Problem.ridge_scale` multiplies it."""
    block_key: float = 0.0
    """Sorting by this key puts rules that are likely to overlap in one block of the Hessian."""
    size: int = 0
    """The number of conditions that count against the budget."""
    chance_gain: float = 0.0
    """The gain that it can owe to being the best of many, in units of `Problem.chance_unit`."""
    conditions: Conjunction = ()
    identity: Hashable = None
    """Rules that say the same share this, even in another order or as each other's opposite."""
    parent: "Rule | None" = None
    """The rule of the model that it extends, and may come to replace."""
    old: OldRule | None = None
    """In an update, what it was in the earlier model."""
    anchor: float = 0.0
    """The weight that the ridge pulls it towards. It is 0 except for an old rule."""
    credit: float = 0.0
    """The nats by which an old rule is favoured over a new one."""

    @property
    def is_pinned(self) -> bool:
        """Whether it is an old rule that must stay, since the user edited or commented it."""
        return self.old is not None and self.old.is_pinned


class Rules:
    """A list of `Rule` records with their rows. Each numeric field is also an array."""

    def __init__(self, records: HostArray, numbers: HostArray, masks: Masks) -> None:
        self.records, self._numbers, self.masks = records, numbers, masks
        self.output = numbers[0].astype(np.int64)
        self.sign, self.ridge, self.block_key, self.size, self.chance_gain = numbers[1:6]
        self.anchor, self.credit = numbers[6:8]
        self.is_pinned = numbers[8] > 0

    @classmethod
    def of(cls, rules: Sequence[Rule], rows: Iterable[Rows]) -> "Rules":
        lines = [(*rule[:6], rule.anchor, rule.credit, rule.is_pinned) for rule in rules]
        numbers = np.array(lines, np.float64).reshape(-1, 9).T
        return cls(np.fromiter(rules, object, len(rules)), numbers, Masks(rows))

    @property
    def is_given(self) -> HostArray:
        """Whether each rule is the user's, so that its weight never moves."""
        return np.asarray(self.sign == 0)

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def covers(self) -> Covers:
        return Covers(self.output, self.masks)

    def only(self, places: HostArray) -> "Rules":
        """Select rules by their places or by a mask."""
        return Rules(self.records[places], self._numbers[:, places], self.masks.only(places))

    def joined(self, others: "Rules") -> "Rules":
        numbers = np.hstack([self._numbers, others._numbers])
        records = np.append(self.records, others.records)
        return Rules(records, numbers, self.masks.joined(others.masks))


class Model(NamedTuple):
    """Rules with their weights, sorted by output and then by block key, and the intercepts."""

    rules: Rules
    intercepts: HostArray
    weights: HostArray

    @classmethod
    def without_rules(cls, intercepts: HostArray) -> "Model":
        return cls(Rules.of([], []), intercepts, np.zeros(0))

    @property
    def size(self) -> int:
        """The number of conditions in the learned rules."""
        return int(self.rules.size.sum())

    @property
    def n_rules(self) -> int:
        """The number of learned rules."""
        return int(np.count_nonzero(self.rules.sign))

    @property
    def parameters(self) -> HostArray:
        """The intercepts, followed by the weights. Gradients and curvatures have the same order."""
        return np.concatenate([self.intercepts, self.weights])

    def at(self, parameters: HostArray, problem: Problem) -> "Model":
        """Move the model to the nearest parameters that a backend can hold and the signs allow."""
        unit, n_outputs = problem.score_unit, len(self.intercepts)
        nearest = np.rint(parameters / unit) * unit
        weights = np.where(nearest[n_outputs:] * self.rules.sign < 0, 0.0, nearest[n_outputs:])
        weights = np.where(self.rules.is_given, self.weights, weights)
        return Model(self.rules, nearest[:n_outputs], weights)

    def snapped(self, problem: Problem) -> "Model":
        """Do as `at` does, for the model's present parameters."""
        return self.at(self.parameters, problem)

    def only(self, places: HostArray) -> "Model":
        return Model(self.rules.only(places), self.intercepts, self.weights[places])

    def joined(self, others: Rules, weights: HostArray) -> "Model":
        """Add rules at these weights, and sort all the rules again."""
        rules = self.rules.joined(others)
        model = Model(rules, self.intercepts, np.append(self.weights, weights))
        return model.only(np.lexsort((rules.block_key, rules.output)))

    def as_additive(self, problem: Problem) -> Additive:
        """Convert the model to what a backend takes, to be evaluated on the problem's rows."""
        start, points = (np.rint(a / problem.score_unit) for a in (self.intercepts, self.weights))
        rows = (problem.truth, problem.rows)
        return Additive(problem.loss, *rows, start, self.rules.covers, points, problem.precision)


class Fit(NamedTuple):
    """A model, with its loss and derivatives on a problem's rows.

    A *gradient* is here the negated derivative, so it is positive where a weight should rise.
    """

    model: Model
    derivatives: Derivatives

    @classmethod
    def of(cls, problem: Problem, model: Model) -> Search["Fit"]:
        (derivatives,) = yield [Differentiate(model.as_additive(problem))]
        return cls(model, derivatives)

    def only(self, is_kept: HostArray) -> "Fit":
        """Keep only the flagged rules. The others must have no weight, so that no score changes."""
        lines = np.append(np.ones(len(self.model.intercepts), bool), is_kept)
        loss, gradients, curvatures, overlaps = self.derivatives
        derivatives = Derivatives(loss, gradients[lines], curvatures[lines], overlaps[:0])
        return Fit(self.model.only(is_kept), derivatives)

    def scaled(self, factor: float) -> "Fit":
        """Return the fit under a `Problem.precision` that is so many times as high."""
        return Fit(self.model, Derivatives(*(part * factor for part in self.derivatives)))  # type: ignore[arg-type]

    def regularisation(self, problem: Problem) -> float:
        """Add up the ridges' penalties on the weights."""
        ridges, weights = self.model.rules.ridge * problem.ridge_scale, self.model.weights
        # This is ridge * (weight - anchor)² / 2 less a constant, so that a rule of weight 0 adds
        # nothing, just like a rule outside the model.
        return float((ridges * weights * (weights - 2 * self.model.rules.anchor)).sum()) / 2

    def objective(self, problem: Problem) -> float:
        """Return what a refit minimises: the loss and the regularisation."""
        return self.derivatives.loss + self.regularisation(problem)

    def gradients(self, problem: Problem) -> HostArray:
        """Return how fast the objective, with its ridges, falls as each parameter rises."""
        gradients = self.derivatives.gradients.copy()
        ridges = self.model.rules.ridge * problem.ridge_scale
        gradients[problem.n_outputs :] -= ridges * (self.model.weights - self.model.rules.anchor)
        return gradients

    @property
    def shares(self) -> HostArray:
        """Each rule's share of its output's curvature, which is about its share of the rows."""
        curvatures, output = self.derivatives.curvatures, self.model.rules.output
        by_rule = curvatures[len(self.model.intercepts) :]
        return np.asarray(by_rule / np.maximum(curvatures[output], 1e-300))

    def with_weights(self, weights: HostArray) -> Model:
        """Return the model with other weights, and with intercepts that make up for the change."""
        rules, intercepts, before = self.model
        shift = np.bincount(rules.output, self.shares * (before - weights), len(intercepts))
        return Model(rules, intercepts + shift, weights)
