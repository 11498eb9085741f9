"""The three ways from matching rules to labels and their probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpurules.backends.device import Array, HostArray
from gpurules.prediction.estimates import MARGIN, confidence, distribution, estimates_of
from gpurules.prediction.matching import Matches
from gpurules.rules.model import Model
from gpurules.rules.rule import Rule


class Decider(ABC):
    """Holds host arrays only, so that one model serves any device."""

    def __init__(self, model: Model) -> None:
        self.column_of = {label: i for i, label in enumerate(model.classes)}
        self.labels = self.columns(model.rules)

    @abstractmethod
    def choice(self, matches: Matches) -> Array:
        """Each row's class number or, for multi-label data, a boolean ``[rows, classes]``."""

    @abstractmethod
    def probabilities(self, matches: Matches) -> Array:
        """A float64 ``[rows, classes]``."""

    def columns(self, rules: Sequence[Rule]) -> HostArray:
        return np.array([self.column_of[rule.label] for rule in rules], dtype=np.int64)

    def cells(self, matches: Matches) -> Array:
        """Where each match falls in a flattened ``[rows, classes]``."""
        return matches.row * len(self.column_of) + matches.device.upload(self.labels)[matches.rule]


class FirstMatch(Decider):
    """The first matching rule decides, else the default."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.rules = model.rules + model.defaults
        self.labels = self.columns(self.rules)
        self.model = model

    @cached_property
    def distributions(self) -> HostArray:
        totals = self.model.class_totals
        prior = np.array(totals if any(totals) else [1.0] * len(self.column_of))
        estimates = estimates_of(self.model)
        return np.stack([distribution(*pair, self.column_of, prior) for pair in estimates])

    def choice(self, matches: Matches) -> Array:
        return matches.device.upload(self.labels)[self.deciding_rule(matches)]

    def probabilities(self, matches: Matches) -> Array:
        device = matches.device
        table = device.upload(self.distributions)
        return device.xp.take(table, self.deciding_rule(matches), axis=0)

    def deciding_rule(self, matches: Matches) -> Array:
        device, xp = matches.device, matches.device.xp
        # The least rule number is the greatest of the negated ones.
        negated = device.full(matches.n_rows, 1.0 - len(self.rules), xp.float64)
        device.scatter_max(negated, matches.row, -xp.astype(matches.rule, xp.float64))
        return xp.astype(-negated, xp.int64)


class AnyMatch(Decider):
    """A label is given when any of its rules matches."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        least = 0.5 + MARGIN if model.predicts_likeliest else 0
        right = np.maximum([confidence(*pair) for pair in estimates_of(model)], least)
        self.otherwise = 1 - right[len(model) :]
        self.if_matched = np.maximum(right[: len(model)], self.otherwise[self.labels])

    def choice(self, matches: Matches) -> Array:
        device, shape = matches.device, (matches.n_rows, len(self.column_of))
        found = device.zeros(shape[0] * shape[1], device.xp.int64)
        device.scatter_add(found, self.cells(matches), device.xp.ones_like(matches.rule))
        return device.xp.reshape(found, shape) > 0

    def probabilities(self, matches: Matches) -> Array:
        device = matches.device
        best = device.xp.tile(device.upload(self.otherwise), (matches.n_rows,))
        device.scatter_max(best, self.cells(matches), device.upload(self.if_matched)[matches.rule])
        return device.xp.reshape(best, (matches.n_rows, len(self.column_of)))


class Vote(Decider):
    """Every matching rule adds its points to its label."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.points = np.array([rule.points for rule in model.rules], dtype=np.int64)
        self.start = np.array([rule.points for rule in model.defaults], dtype=np.int64)
        self.offsets = np.array([model.offset_of(k) for k in model.classes], dtype=np.int64)
        self.scale = float(model.scale)
        self.single_label = model.label_form == "single"

    def choice(self, matches: Matches) -> Array:
        totals = self.totals(matches)
        return matches.device.xp.argmax(totals, axis=1) if self.single_label else totals > 0

    def probabilities(self, matches: Matches) -> Array:
        offsets = matches.device.upload(self.offsets)
        return self.probabilities_of(matches.device.xp, self.totals(matches) - offsets)

    def probabilities_of(self, xp: Any, totals: Array) -> Array:
        """Of totals less the offsets."""
        totals = xp.astype(totals, xp.float64)
        if self.single_label:
            odds = xp.exp((totals - xp.max(totals, axis=1, keepdims=True)) * self.scale)
            return odds / xp.sum(odds, axis=1, keepdims=True)
        # The logistic function, in a form that cannot overflow.
        logit = (totals - 0.5) * self.scale
        odds = xp.exp(-xp.abs(logit))
        return xp.where(logit > 0, xp.ones_like(odds), odds) / (1 + odds)

    def totals(self, matches: Matches) -> Array:
        device = matches.device
        totals = device.xp.tile(device.upload(self.start), (matches.n_rows,))
        device.scatter_add(totals, self.cells(matches), device.upload(self.points)[matches.rule])
        return device.xp.reshape(totals, (matches.n_rows, len(self.column_of)))


DECIDERS: dict[str, type[Decider]] = {"first": FirstMatch, "any": AnyMatch, "vote": Vote}
