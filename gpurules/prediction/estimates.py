"""Probabilities from a rule's counts."""

from collections.abc import Iterator, Mapping

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.rules import checksums
from gpurules.rules.model import Estimate, Model
from gpurules.rules.rule import Label, Rule

MARGIN = 1e-6
"""By how much a rule's label is held above its rivals: enough to survive a cast to float32."""
IMAGINED_ROWS = 2


def doubt_about_counts(model: Model) -> str | None:
    """What to tell the user of a model that was edited after its rules were counted."""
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
    """The rules and defaults. One with stale counts stands as if right on half of its rows."""
    for index, rule in enumerate(model.rules + model.defaults):
        if index in model.stale:
            yield Rule(rule.conditions, rule.label, covered=2, errors=1), "laplace"
        else:
            yield rule, model.estimate


def confidence(rule: Rule, estimate: Estimate) -> float:
    """The probability that the rule is right, as against wrong."""
    if estimate == "certain" or (not rule.covered and estimate != "smoothed"):
        return 1.0
    added = 0 if estimate == "shares" else 1
    return (rule.covered - rule.errors + added) / (rule.covered + 2 * added)


def distribution(
    rule: Rule, estimate: Estimate, column_of: Mapping[Label, int], prior: HostArray
) -> HostArray:
    """The probability of each class. Unless smoothed, the rule's own label has the highest."""
    if len(column_of) == 1:
        return np.ones(1)
    if estimate == "smoothed":
        weights = _class_counts(rule, column_of) + IMAGINED_ROWS * prior / prior.sum()
        return np.asarray(weights / weights.sum())
    own = column_of[rule.label]
    if rule.covered and estimate in ("shares", "add-one"):
        weights = _class_counts(rule, column_of) + (estimate == "add-one")
    else:
        right = confidence(rule, estimate)
        weights = np.full(len(column_of), (1 - right) / (len(column_of) - 1))
        weights[own] = right
    weights /= weights.sum()
    weights[own] = max(weights[own], np.delete(weights, own).max() * (1 + MARGIN))
    return np.asarray(weights / weights.sum())


def _class_counts(rule: Rule, column_of: Mapping[Label, int]) -> HostArray:
    """Errors that the rule does not attribute to a class are shared evenly."""
    unattributed = max(rule.errors - sum(weight for _, weight in rule.mistaken), 0)
    counts = np.full(len(column_of), unattributed / (len(column_of) - 1))
    for label, weight in rule.mistaken:
        counts[column_of[label]] += weight
    counts[column_of[rule.label]] = rule.covered - rule.errors
    return counts
