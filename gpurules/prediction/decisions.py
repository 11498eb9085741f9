"""Turns matching rules into predictions and probabilities, with a class for each policy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.prediction.matching import Matched, Matches
from gpurules.rules import checksums
from gpurules.rules.amounts import amount_of
from gpurules.rules.model import Estimate, Model
from gpurules.rules.rule import NO_LABEL, Label, Rule

MARGIN = 1e-6
"""A rule's label is made this much likelier than its rivals, which survives a cast to float32."""
IMAGINED_ROWS = 2


class Decider(ABC):
    """The arithmetic of one `Policy`. It keeps only host arrays, so it serves any device."""

    def __init__(self, model: Model) -> None:
        self.column_of = {label: i for i, label in enumerate(model.classes or [NO_LABEL])}
        self.labels = self.columns(model.rules)

    @abstractmethod
    def choice(self, matches: Matched) -> Array:
        """Return each row's place in `Model.answers`.

        With several labels a row, the result is a boolean ``[rows, classes]``. A regression model
        returns the number itself.
        """

    def probabilities(self, matches: Matched) -> Array:
        """Return float64 ``[rows, classes]``. Only a policy with classes implements this."""
        raise NotImplementedError

    def columns(self, rules: Sequence[Rule]) -> HostArray:
        return np.array([self.column_of[rule.label] for rule in rules], dtype=np.int64)

    def cells(self, matches: Matches) -> Array:
        """Return the place of each match in a flattened ``[rows, classes]``."""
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

    def choice(self, matches: Matched) -> Array:
        return matches.device.upload(self.labels)[self.deciding_rule(matches)]

    def probabilities(self, matches: Matched) -> Array:
        device = matches.device
        table = device.upload(self.distributions)
        return device.xp.take(table, self.deciding_rule(matches), axis=0)

    def deciding_rule(self, matches: Matched) -> Array:
        # An earlier rule is further ahead of the default, so the first match has the maximum.
        default = len(self.rules) - 1
        ahead = default - np.arange(default)
        return default - matches.tally(np.zeros_like(ahead), 1, ahead, highest=True)[:, 0]


class AnyMatch(Decider):
    """A label is given when any of its rules matches."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        least = 0.5 + MARGIN if model.predicts_likeliest else 0
        right = np.maximum([confidence(*pair) for pair in estimates_of(model)], least)
        self.otherwise = 1 - right[len(model) :]
        self.if_matched = np.maximum(right[: len(model)], self.otherwise[self.labels])

    def choice(self, matches: Matched) -> Array:
        return matches.tally(self.labels, len(self.column_of), np.ones_like(self.labels)) > 0

    def probabilities(self, matches: Matched) -> Array:
        device, xp = matches.device, matches.device.xp
        levels, rank = np.unique(np.append(0.0, self.if_matched), return_inverse=True)
        best = matches.tally(self.labels, len(self.column_of), rank[1:], highest=True)
        found = xp.reshape(xp.take(device.upload(levels), xp.reshape(best, (-1,))), best.shape)
        return xp.maximum(found, device.upload(self.otherwise))


class Additive(Decider):
    """Every matching rule adds its points to a total: its label's, or the only one."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.points = np.array([rule.points for rule in model.rules], dtype=np.int64)
        self.start = np.array([rule.points for rule in model.defaults], dtype=np.int64)
        self.scale = float(model.scale)

    def totals(self, matches: Matched) -> Array:
        points = matches.tally(self.labels, len(self.column_of), self.points)
        points += matches.device.upload(self.start)
        return points


class Vote(Additive):
    """The label with the most points wins. With several labels a row, each positive total does."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.offsets = np.array([model.offset_of(k) for k in model.classes], dtype=np.int64)
        self.leads = np.array([model.lead_of(k) for k in model.classes], dtype=np.int64)
        self.abstain = None if model.abstain is None else model.answers.index(model.abstain)
        self.single_label = model.label_form == "single"

    def choice(self, matches: Matched) -> Array:
        totals, xp = self.totals(matches), matches.device.xp
        if not self.single_label:
            return totals > 0
        best = xp.argmax(totals, axis=1)
        if self.abstain is None:
            return best
        bar = xp.max(totals, axis=1) - xp.take(matches.device.upload(self.leads), best)
        has_rival = xp.count_nonzero(totals > bar[:, None], axis=1) > 1
        return xp.where(has_rival, xp.full_like(best, self.abstain), best)

    def probabilities(self, matches: Matched) -> Array:
        offsets = matches.device.upload(self.offsets)
        return self.probabilities_of(matches.device.xp, self.totals(matches) - offsets)

    def probabilities_of(self, xp: Any, totals: Array) -> Array:
        """Return the probabilities for totals from which the offsets have been subtracted."""
        totals = xp.astype(totals, xp.float64)
        if self.single_label:
            odds = xp.exp((totals - xp.max(totals, axis=1, keepdims=True)) * self.scale)
            return odds / xp.sum(odds, axis=1, keepdims=True)
        # The logistic function, in a form that cannot overflow.
        logit = (totals - 0.5) * self.scale
        odds = xp.exp(-xp.abs(logit))
        return xp.where(logit > 0, xp.ones_like(odds), odds) / (1 + odds)


class Sum(Additive):
    """The total, in the target's unit, is the prediction."""

    def choice(self, matches: Matched) -> Array:
        xp = matches.device.xp
        return amount_of(xp.astype(self.totals(matches)[:, 0], xp.float64), self.scale)


DECIDERS: dict[str, type[Decider]] = {
    "first": FirstMatch,
    "any": AnyMatch,
    "vote": Vote,
    "sum": Sum,
}


def doubt_about_counts(model: Model) -> str | None:
    """Return a warning if the model was edited after its rules were counted, and else None."""
    rules, remedy = model.rules + model.defaults, "Renew the counts with recount"
    if model.stale:
        first, more = min(model.stale), len(model.stale) - 1
        tested = " AND ".join(map(str, rules[first].conditions))
        tested = tested if len(tested) <= 60 else f"{tested[:60]}..."
        which = f"rule {first + 1} ({tested})" if first < len(model) else "a default"
        which += f" and {more:,} more were" if more else " was"
        if model.policy.adds_points:
            results = "probabilities" if model.policy.has_classes else "predictions"
            effect = f"The points were fitted to other rules, so the {results} may be far off"
            return f"{which} edited after counting. {effect}. {remedy}, and the points too."
        effect = "Stale counts are not used: such a rule gives its label no better than even odds"
        return f"{which} edited after counting. {effect}. {remedy}."
    if not model.policy.adds_points and checksums.of_rules(rules) not in ("", model.checksums):
        effect = "so the probabilities of the others may be off"
        return f"rules were added, removed or moved after counting, {effect}. {remedy}."
    return None


def estimates_of(model: Model) -> Iterator[tuple[Rule, Estimate]]:
    """Yield each rule and default with its estimate. A stale one counts as right half the time."""
    for index, rule in enumerate(model.rules + model.defaults):
        if index in model.stale:
            yield Rule(rule.conditions, rule.label, covered=2, errors=1), "laplace"
        else:
            yield rule, model.estimate


def confidence(rule: Rule, estimate: Estimate) -> float:
    """Return the probability that the rule is right."""
    if estimate == "certain" or (not rule.covered and estimate != "smoothed"):
        return 1.0
    added = 0 if estimate == "shares" else 1
    return (rule.covered - rule.errors + added) / (rule.covered + 2 * added)


def distribution(
    rule: Rule, estimate: Estimate, column_of: Mapping[Label, int], prior: HostArray
) -> HostArray:
    """Return each class's probability. Unless it is smoothed, the rule's label has the highest."""
    if len(column_of) == 1:
        return np.ones(1)
    if estimate == "smoothed":
        weights = _class_counts(rule, column_of) + IMAGINED_ROWS * prior / prior.sum()
        return np.asarray(weights / weights.sum())
    predicted = column_of[rule.label]
    if rule.covered and estimate in ("shares", "add-one"):
        weights = _class_counts(rule, column_of) + (estimate == "add-one")
    else:
        right = confidence(rule, estimate)
        weights = np.full(len(column_of), (1 - right) / (len(column_of) - 1))
        weights[predicted] = right
    weights /= weights.sum()
    weights[predicted] = max(weights[predicted], np.delete(weights, predicted).max() * (1 + MARGIN))
    return np.asarray(weights / weights.sum())


def _class_counts(rule: Rule, column_of: Mapping[Label, int]) -> HostArray:
    """Return the rule's rows by class. Errors that name no class are shared out evenly."""
    unattributed = max(rule.errors - sum(weight for _, weight in rule.mistaken), 0)
    counts = np.full(len(column_of), unattributed / (len(column_of) - 1))
    for label, weight in rule.mistaken:
        counts[column_of[label]] += weight
    counts[column_of[rule.label]] = rule.covered - rule.errors
    return counts
