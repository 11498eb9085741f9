"""Divides a model's points among its features, and finds which features are a row's reasons.

A feature is a column or a term. Python and every export rank the same `Reason` records, whose
weights are integers, so all of them give the same reasons in the same order.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from gpurules.errors import InputError, require_count
from gpurules.prediction.bins import Bin, Conditions, bins_by_column, has_bins, rules_by_column
from gpurules.prediction.decisions import AnyMatch
from gpurules.prediction.points import points_for
from gpurules.rules import checksums
from gpurules.rules.conditions import Condition, Presence, expanded, set_of
from gpurules.rules.model import Model
from gpurules.rules.rule import Label, Rule

Feature: TypeAlias = str | Condition
"""The name of a column, or the condition that a text has a term."""

MAX_REASONS = 100
_FINEST = 720_720
"""A reason's weight counts this many parts to a point. Every number up to 16 divides it."""


class Part(NamedTuple):
    """A feature gets this fraction of a rule's points in the rows that meet the conditions."""

    feature: int
    conditions: Conditions
    fraction: float
    average: float
    """The fraction that the feature gets in the average training row. For a term it is 0."""
    tests: Conditions
    """The conditions of the rule that test this feature."""


class Reason(NamedTuple):
    """A feature is a reason where its weight is positive. No two of a row's weights are equal."""

    start: int
    steps: list[tuple[Conditions, int]]
    """What is added to the weight where the conditions hold."""
    bins: list[Bin]
    """The first bin that holds gives the reason's wording. The last one always holds."""


class Attribution:
    """Divides each rule's points equally among the features that it tests.

    Columns are measured against the average training row. Terms are measured against a text that
    has none of them, so that a document's contributions are as sparse as the document.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.columns = model, bins_by_column(model)
        members = list(expanded(condition for rule in model for condition in rule.conditions))
        tested = dict.fromkeys(map(self._feature, members))
        in_order = [column.name for column in model.schema.columns if column.name in tested]
        self.features: list[Feature] = list(dict.fromkeys([*in_order, *tested]))
        self._number = {feature: n for n, feature in enumerate(self.features)}
        self._reasons: dict[Label, list[Reason]] = {}

    @property
    def names(self) -> list[str]:
        """The features' names. A term in a text column is written as it is in a rule."""
        return [
            str(f.feature if isinstance(f, Presence) and f.column is None else f)
            for f in self.features
        ]

    @cached_property
    def shares(self) -> list[float]:
        """For each rule, the share of the training rows that it matches."""
        model = self.model
        recorded = model.profile.rules if model.profile else {}
        total = model.training_weight

        def share(index: int, rule: Rule) -> float:
            if recorded and (key := checksums.of_conditions(rule)) in recorded:
                return recorded[key]
            if total and model.label_form == "single" and rule.covered and index not in model.stale:
                return min(rule.covered / total, 1.0)
            return self._even_share(rule)

        return [share(index, rule) for index, rule in enumerate(model)]

    @cached_property
    def parts(self) -> list[list[Part]]:
        """The parts into which each rule is divided."""
        return [list(self._parts(*pair)) for pair in zip(self.model, self.shares, strict=True)]

    @cached_property
    def conditions(self) -> set[Condition]:
        """The conditions that the parts and the bins test, which may not be in any rule."""
        if not self.model.policy.adds_points:
            return set()
        groups = [part.conditions + part.tests for parts in self.parts for part in parts]
        groups += [bin.conditions for feature in self.features for bin in self._bins(feature, {})]
        return {condition for group in groups for condition in group}

    def points(self, label: Label) -> dict[int, dict[Conditions, float]]:
        """Return each feature's points by the conditions that earn them.

        The key ``()`` holds the negative of the feature's points in the average training row.
        """
        points = defaultdict[int, dict[Conditions, float]](lambda: defaultdict(float))
        for index, of_rule in points_for(self.model, label).of_rule.items():
            for feature, conditions, fraction, average, _ in self.parts[index]:
                points[feature][conditions] += of_rule * fraction
                points[feature][()] -= of_rule * average
        return dict(sorted(points.items()))

    def reasons(self, label: Label) -> list[Reason]:
        """Return all the possible reasons for the label. Without points, they are whole rules."""
        if label not in self._reasons:
            self._reasons[label] = (
                self._features_as_reasons(label)
                if self.model.policy.adds_points
                else _rules_as_reasons(self.model, label)
            )
        return self._reasons[label]

    def _features_as_reasons(self, label: Label) -> list[Reason]:
        of_rule, reasons = points_for(self.model, label).of_rule, []
        by_column, blame = rules_by_column(self.model, of_rule), self._blame(of_rule)
        reach = max((sum(abs(n) for _, n in amounts) for amounts in blame.values()), default=0)
        # The lowest digits of a weight break ties, and the whole must be exact in a float64.
        ties = len(blame) + 1
        unit = min(_FINEST, 2**51 / (ties * (reach + 1)))
        for place, feature in enumerate(sorted(blame), 1):
            weights = defaultdict[Conditions, int](int)
            for conditions, amount in blame[feature]:
                weights[conditions] += round(amount * unit) * ties
            start = weights.pop(()) - place
            steps = [(conditions, weight) for conditions, weight in weights.items() if weight]
            if start + sum(max(weight, 0) for _, weight in steps) > 0:
                name = self.features[feature]
                alone = by_column.get(name, []) if isinstance(name, str) else []
                bins = self._bins(name, {index: of_rule[index] for index in alone})
                reasons.append(Reason(start, steps, bins))
        return reasons

    def _blame(self, of_rule: Mapping[int, int]) -> dict[int, list[tuple[Conditions, float]]]:
        """By feature, the amounts that add up to its weight as a reason, with their conditions.

        The weight is the feature's contribution, with one exception. A row that misses a rule
        against the label falls short of the average row. That shortfall is not held against a
        column whose conditions hold, since the row's value in that column is not at fault.
        """
        blame = defaultdict[int, list[tuple[Conditions, float]]](list)
        for index, points in of_rule.items():
            for feature, conditions, fraction, average, tests in self.parts[index]:
                blame[feature] += [(conditions, points * fraction), ((), -points * average)]
                if points < 0:
                    blame[feature] += [(tests, points * average), (conditions, -points * average)]
        return blame

    def _feature(self, member: Condition) -> Feature:
        if member.terms and not has_bins(self.model, member):
            return member.opposite() if member.negated else member
        return member.subject

    @cached_property
    def _unbinned(self) -> set[str]:
        """The columns with a condition that varies within a bin, so that no bin is the reason."""
        tests = expanded(condition for rule in self.model for condition in rule.conditions)
        return {test.subject for test in tests if not (test.terms or has_bins(self.model, test))}

    def _bins(self, feature: Feature, alone: Mapping[int, int]) -> list[Bin]:
        """Word a feature's bins. ``alone`` has the points of the rules that test only it."""
        if isinstance(feature, Condition):
            return [Bin((feature,), str(feature)), Bin((), str(feature.opposite()))]
        if feature not in self.columns or feature in self._unbinned:
            return [Bin((), feature)]
        column, bins = self.columns[feature], list(self.columns[feature].bins)
        points = column.points((self.model[index].conditions, n) for index, n in alone.items())
        average = sum(n * self.shares[index] for index, n in alone.items())
        # A bin that speaks for the label is worded as on the scorecard. Any other is a reason only
        # through a combination, so it keeps the finer cuts that the combinations make.
        for group in column.with_equal(points):
            if points[group[0]] > average:
                text = column.joined(group).text
                for n in group:
                    bins[n] = bins[n]._replace(text=text)
        return [*bins[1:], Bin((), bins[0].text)]

    def _parts(self, rule: Rule, share: float) -> Iterator[Part]:
        """Divide one rule. A set of terms gets one part, for the first member that a row has."""
        # A term that a text lacks gets no part, unless the rule tests nothing else.
        sharing = [
            condition
            for condition in rule.conditions
            if not (
                condition.negated and isinstance(self._feature(condition.members[0]), Condition)
            )
        ] or list(rule.conditions)
        sets = [c for c in sharing if len(c.terms) > 1 and not c.negated]
        singles = dict.fromkeys(map(self._feature, expanded(c for c in sharing if c not in sets)))
        fraction = 1 / max(len(singles) + len(sets), 1)

        def part(feature: Feature, when: Conditions, fraction: float, share: float) -> Part:
            average = fraction * share if isinstance(feature, str) else 0.0
            return Part(self._number[feature], when, fraction, average, self._tests(rule, feature))

        yield from (part(feature, rule.conditions, fraction, share) for feature in singles)
        for whole in sets:
            rest, members = [c for c in rule.conditions if c != whole], whole.members
            up_to = [(*rest, set_of(members[: n + 1])) for n in range(len(members))]
            for n, feature in enumerate(map(self._feature, members)):
                yield part(feature, up_to[n], fraction, share / len(members))
                if n:
                    yield part(feature, up_to[n - 1], -fraction, 0.0)

    def _tests(self, rule: Rule, feature: Feature) -> Conditions:
        """The rule's conditions on a feature. A negated set gives only its members on it."""
        tests: list[Condition] = []
        for condition in rule.conditions:
            members = [m for m in condition.members if self._feature(m) == feature]
            is_whole = members and (not condition.negated or len(members) == len(condition.members))
            tests += [condition] if is_whole else members
        return tuple(tests)

    def _even_share(self, rule: Rule) -> float:
        """Estimate the share of a rule without counts, as if rows filled the bins evenly."""
        by_feature = defaultdict[Feature, list[Condition]](list)
        for condition in rule.conditions:
            by_feature[self._feature(condition.members[0])].append(condition)
        # The last bin is that of the missing values, which the average row does not have.
        return math.prod(
            float(self.columns[feature].holds(conditions)[:-1].mean())
            if feature in self.columns
            and all(has_bins(self.model, m) and m.subject == feature for m in expanded(conditions))
            else 0.5
            for feature, conditions in by_feature.items()
        )


def checked_reasons(count: int) -> int:
    require_count("reasons", count, 1)
    if count > MAX_REASONS:
        raise InputError(f"reasons must be at most {MAX_REASONS}, not {count}.")
    return int(count)


def most_reasons(model: Model, asked: int) -> int:
    """Limit the number of reasons. Where the first match decides, that rule is the only one."""
    return 1 if model.policy.is_ordered else asked


def rule_codes(model: Model) -> list[str]:
    """Word each rule as a reason, and last the default."""
    return [*(" AND ".join(map(str, rule.conditions)) or "ALWAYS" for rule in model), "OTHERWISE"]


def _rules_as_reasons(model: Model, label: Label) -> list[Reason]:
    """Rank the rules as reasons: in their order, or by confidence where any match decides."""
    rules, codes = model.rules + model.defaults, rule_codes(model)
    order = list(range(len(codes)))
    if not model.policy.is_ordered:
        sureness = AnyMatch(model).if_matched.tolist()
        order = sorted(
            (n for n in order[:-1] if rules[n].label == label), key=lambda n: -sureness[n]
        )
    distinct = {codes[n]: rules[n].conditions for n in order}
    return [
        Reason(-1, [(conditions, len(distinct) - place + 1)], [Bin((), code)])
        for place, (code, conditions) in enumerate(distinct.items())
    ]
