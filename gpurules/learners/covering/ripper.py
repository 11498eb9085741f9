"""RIPPER (Cohen, 1995), with the choices that Weka's JRip makes.

It minimises a description length: the bits for a list of rules, and for the rows that it gets
wrong.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from math import log2
from operator import and_
from typing import NamedTuple

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.covering.sequential import Grower, accuracy, class_by_class, laplace_merit
from gpurules.learners.decision_list import first_matches
from gpurules.learners.search import Search, together, weigh_sides
from gpurules.learners.theory import Conditions, Theory

REDUNDANCY = 0.5
"""Many lists of conditions say the same, so a rule is charged this share of its bits."""
SLACK_BITS = 64
"""Rules are added until the description is this much longer than the shortest so far."""
TOLERANCE = 1e-6
WORTH_A_RETRY = 0.2
"""JRip gives up on a class at its first rule that is mostly wrong, often after an unlucky split.
Here another split is tried if this share of the positives is still uncovered."""


class Coverage(NamedTuple):
    """The weight of the positives and negatives that a list of rules covers, and that it leaves."""

    p: float
    n: float
    missed: float
    rejected: float

    def with_rule(self, p: float, n: float) -> "Coverage":
        return Coverage(self.p + p, self.n + n, self.missed - p, self.rejected - n)


@dataclass(frozen=True)
class Coding:
    """The description length of rules, and of their errors."""

    n_conditions: int
    """The number of conditions that there are to choose from."""
    false_positive_share: float
    """The share of all errors that is expected to be false positives."""

    def rule_bits(self, length: int) -> float:
        return _rule_bits(self.n_conditions, length)

    def data_bits(self, coverage: Coverage) -> float:
        p, n, missed, rejected = coverage
        covered, uncovered = p + n, missed + rejected
        if covered > uncovered:
            expected_n, expected_missed = self.false_positive_share * (n + missed), missed
        else:
            expected_n, expected_missed = n, (1 - self.false_positive_share) * (n + missed)
        return (
            log2(covered + uncovered + 1)
            + subset_bits(covered, n, expected_n)
            + subset_bits(uncovered, missed, expected_missed)
        )


def count_conditions(engine: Engine, negation: bool) -> int:
    forms_a_value = 2 if negation else 1
    n_terms = engine.n_items - sum(run.stop - run.start for run in engine.runs)
    return forms_a_value * n_terms + sum(
        (run.known_stop - run.start) * (2 if run.ordered else forms_a_value) + run.has_missing
        for run in engine.runs
    )


def subset_bits(size: float, chosen: float, expected: float) -> float:
    """Count the bits that pick ``chosen`` out of ``size`` things, if ``expected`` were expected."""
    if size == 0:
        return 0.0
    # The bounds keep the cost finite where the expectation is impossible.
    chance = min(max(expected / size, 1e-12), 1 - 1e-12)
    return -chosen * log2(chance) - (size - chosen) * log2(1 - chance)


@lru_cache(256)
def _rule_bits(n_conditions: int, length: int) -> float:
    if length == 0:
        return 0.0
    length_bits = log2(length) + 2 * log2(log2(length)) if length > 1 else 0.0
    return REDUNDANCY * (length_bits + subset_bits(max(n_conditions, length), length, length))


class Listed(NamedTuple):
    """A rule in a list, with the weight of the rows that it is first to match."""

    conditions: Conditions
    mask: Rows
    p: float
    n: float


def learn_ripper(grower: Grower, min_weight: float, n_optimisations: int) -> Search[Theory]:
    """For each class, build a list of rules and then optimise it so many times."""
    grower = replace(grower, min_weight=min_weight, priors=(1.0, 1.0))
    n_conditions = count_conditions(grower.engine, grower.negation)

    def learn_class(rows: Rows, positives: Rows, share: float) -> Search[list[Conditions]]:
        ((total_p, total_n),) = yield from weigh_sides([rows], positives)
        start = Coverage(0, 0, total_p, total_n)
        ripper = Ripper(grower, Coding(n_conditions, share), rows, positives, start)
        rules = yield from ripper.build([], rows)
        for _ in range(n_optimisations):
            rules = yield from ripper.optimise(rules)
        return [rule.conditions for rule in rules]

    why_empty = "no rule held up on the pruning rows and paid for its description length"
    return class_by_class(grower, learn_class, why_empty)


@dataclass(frozen=True)
class Ripper:
    """Learns the rules of one class."""

    grower: Grower
    coding: Coding
    rows: Rows
    positives: Rows
    without_rules: Coverage

    def build(self, rules: list[Listed], remaining: Rows) -> Search[list[Listed]]:
        """Add rules, each grown and pruned on a fresh split, while they are worth their bits."""
        coverage = self.coverage_of(rules)
        rule_bits = sum(self.coding.rule_bits(len(rule.conditions)) for rule in rules)
        fewest_bits = rule_bits + self.coding.data_bits(coverage)
        may_retry = True
        while coverage.missed > 0:
            growing, pruning = self.grower.split(remaining, self.positives)
            grown = yield from self.grower.grow(growing, self.positives)
            rule = yield from self.grower.prune(grown, pruning, self.positives, laplace_merit)
            mask = self.grower.engine.cover(rule).stored()
            ((p, n),) = yield from weigh_sides([remaining & mask], self.positives)
            if n >= p:
                if not may_retry or coverage.missed < WORTH_A_RETRY * self.without_rules.missed:
                    break
                may_retry = False
                continue
            coverage, may_retry = coverage.with_rule(p, n), True
            rule_bits += self.coding.rule_bits(len(rule))
            bits = rule_bits + self.coding.data_bits(coverage)
            if bits > fewest_bits + SLACK_BITS:
                break
            fewest_bits = min(fewest_bits, bits)
            rules = [*rules, Listed(rule, mask, p, n)]
            remaining -= mask
        return rules

    def optimise(self, rules: Sequence[Listed]) -> Search[list[Listed]]:
        """Revisit each rule, cover the positives left over, and delete what is dispensable."""
        revisited: list[Listed] = []
        remaining, coverage = self.rows, self.without_rules
        for position, rule in enumerate(rules):
            if coverage.missed == 0:
                break
            best = yield from self.revisit(rule, rules[position + 1 :], remaining, coverage)
            revisited.append(best)
            remaining, coverage = remaining - best.mask, coverage.with_rule(best.p, best.n)
        extended = yield from self.build(revisited, remaining)
        kept, _, _ = self.without_dispensable(reversed(extended), self.coverage_of(extended))
        return kept[::-1]

    def revisit(
        self, rule: Listed, later: Sequence[Listed], remaining: Rows, before: Coverage
    ) -> Search[Listed]:
        """Choose the rule, its revision or its replacement, by the list's description length."""
        growing, pruning = self.grower.split(remaining, self.positives)
        not_later = reduce(and_, [~other.mask for other in later], pruning).stored()

        def regrow(start: Conditions) -> Search[Conditions]:
            grown = yield from self.grower.grow(growing, self.positives, start)
            return (yield from self.grower.prune(grown, not_later, self.positives, accuracy))

        rivals = yield from together([regrow(rule.conditions), regrow(())])
        masks = {rule.conditions: rule.mask}
        masks |= {new: self.grower.engine.cover(new).stored() for new in rivals if new not in masks}
        # Without a rival there is nothing to compare, so the later rules need no counts.
        later = later if len(masks) > 1 else []
        reached_later, _ = first_matches([other.mask for other in later], remaining)
        covers = []
        for mask in masks.values():
            unmatched = ~mask
            covers += [remaining & mask, *[reached & unmatched for reached in reached_later]]
        counts = iter((yield from weigh_sides(covers, self.positives)))
        lists = [
            [Listed(*variant, *next(counts)), *[Listed(*r[:2], *next(counts)) for r in later]]
            for variant in masks.items()
        ]
        if len(lists) == 1 or lists[0][0].p + lists[0][0].n == 0:
            return lists[0][0]
        return min(lists, key=lambda rules: self.bits_of_variant(rules, before))[0]

    def bits_of_variant(self, rules: Sequence[Listed], before: Coverage) -> float:
        """Count the bits with the first rule, given that it may make later ones dispensable."""
        _, coverage, saved = self.without_dispensable(rules[1:], self.coverage_of(rules, before))
        # This counts a deletion's change in the data's bits twice, as JRip does.
        return (
            self.coding.rule_bits(len(rules[0].conditions))
            + self.coding.data_bits(coverage)
            - saved
        )

    def without_dispensable(
        self, rules: Iterable[Listed], coverage: Coverage
    ) -> tuple[list[Listed], Coverage, float]:
        """Delete each rule that costs more bits than it saves.

        Returns the other rules, their coverage, and the bits that were saved.
        """
        kept, saved, data_bits = [], 0.0, self.coding.data_bits(coverage)
        for rule in rules:
            without = coverage.with_rule(-rule.p, -rule.n)
            bits_without = self.coding.data_bits(without)
            saving = self.coding.rule_bits(len(rule.conditions)) + data_bits - bits_without
            if saving >= -TOLERANCE or rule.n >= rule.p:
                coverage, data_bits, saved = without, bits_without, saved + saving
            else:
                kept.append(rule)
        return kept, coverage, saved

    def coverage_of(self, rules: Sequence[Listed], before: Coverage | None = None) -> Coverage:
        p, n = sum([rule.p for rule in rules]), sum([rule.n for rule in rules])
        return (before or self.without_rules).with_rule(p, n)
