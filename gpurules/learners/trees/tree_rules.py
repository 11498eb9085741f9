"""Rules from a pruned C4.5 tree: simplified, sifted, and left to vote, in the manner of C5.0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from gpurules.backends.engine import Engine
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.losses import SCORE_BITS, SCORE_UNIT, SOFTMAX
from gpurules.backends.requests import Differentiate
from gpurules.backends.scores import laplace
from gpurules.learners.conjunctions import without_implied
from gpurules.learners.decision_list import first_matches
from gpurules.learners.search import (
    RULES_A_STEP,
    Progress,
    Search,
    covers_without_each,
    together,
    unmatched,
    weigh_classes,
    weigh_sides,
    without_each,
)
from gpurules.learners.theory import Conditions, Conjunction, ItemRule, Theory, heaviest
from gpurules.learners.trees.tree import PRUNING_BIAS, Node, TreeGrower

FULL_POINTS = 100
"""The points of a rule that is always right."""
WEAKEST, STRONGEST = 0.5, 16.0
"""The least and the most log-odds that `FULL_POINTS` may be worth."""
N_HALVINGS = 6
N_START_STEPS = 3
GRAIN = 2**SCORE_BITS // 4
"""Calibration rounds the scores to this, since it needs no more than four steps a doubling."""
THEORY_WEIGHT = 0.23
"""The share of a rule's bits that it is charged, as in C5.0."""
LONGEST_PATH = 16
"""Longer paths are cut first. Simplifying takes cubic time, and on text they run to thousands."""


def learn_tree_rules(grower: TreeGrower, max_conditions: int | None) -> Search[Theory]:
    """Simplify each leaf's path into a rule, keep the rules that pay, and let them vote."""
    (totals,) = yield from weigh_classes(grower.engine, [grower.engine.all_rows])
    leaves = yield from pruned_leaves(grower, Node((), totals))
    maker = RuleMaker(grower.engine, totals, max_conditions or math.inf)
    found: dict[tuple[frozenset[object], int], ItemRule] = {}
    paths = [leaf for leaf in leaves if leaf.path]
    for first in range(0, len(paths), RULES_A_STEP):
        for rule in (yield from together(map(maker.simplify, paths[first : first + RULES_A_STEP]))):
            if maker.is_useful(rule):
                found.setdefault((frozenset(rule.conditions), rule.label), rule)
    error_rate = min(
        laplace(sum(leaf.errors for leaf in leaves), sum(max(leaf.by_class) for leaf in leaves)),
        0.4,
    )
    ranked = sorted(found.values(), key=lambda rule: -laplace(rule.p, rule.n))
    rules = yield from maker.sift(ranked, bits_an_error=math.log2((1 - error_rate) / error_rate))
    return (yield from maker.vote(rules))


def pruned_leaves(grower: TreeGrower, root: Node) -> Search[list[Node]]:
    """Grow the whole tree, many nodes a step, then replace each subtree that a leaf would beat."""
    nodes, waiting, progress = [], [(root, grower.engine.all_rows)], Progress(root.weight)
    while waiting:
        batch, waiting = waiting[-RULES_A_STEP:], waiting[:-RULES_A_STEP]
        branches = yield from together(grower.split(node, rows) for node, rows in batch)
        for (node, rows), children in zip(batch, branches, strict=True):
            node.children = children
            nodes.append(node)
            waiting += [(child, grower.rows_of(child, rows)) for child in children]
            progress.advance(0 if children else node.weight)
    errors: dict[Node, float] = {}
    # Children come before their parents.
    for node in reversed(nodes):
        errors[node] = sum(errors[child] for child in node.children)
        if not node.children or grower.leaf_errors(node) <= errors[node] + PRUNING_BIAS:
            node.children, errors[node] = [], grower.leaf_errors(node)
    reachable = [root]
    for node in reachable:
        reachable += node.children
    return [node for node in reachable if not node.children]


@dataclass(frozen=True)
class RuleMaker:
    engine: Engine
    totals: Sequence[float]
    max_conditions: float

    def simplify(self, leaf: Node) -> Search[ItemRule]:
        """Drop conditions while that does no harm, or the rule is too long or too costly."""
        label, conditions = heaviest(leaf.by_class), without_implied(self.engine, leaf.path)
        if len(conditions) > LONGEST_PATH:
            # Keep the plain conditions before the negated ones, and then those nearest the leaf.
            kept = sorted(conditions, key=lambda condition: not condition.negated)[-LONGEST_PATH:]
            conditions = tuple(condition for condition in conditions if condition in kept)
        while True:
            variants = [conditions, *filter(None, without_each(conditions))]
            covers = covers_without_each(self.engine, conditions)[: len(variants)]
            counts = yield from weigh_sides(covers, self.engine.classes[label])
            rule, *others = (
                ItemRule(v, label, p, n) for v, (p, n) in zip(variants, counts, strict=True)
            )
            best = max(others, key=lambda other: laplace(other.p, other.n), default=None)
            if best is None or (
                laplace(best.p, best.n) < laplace(rule.p, rule.n)
                and self.pays(rule)
                and len(conditions) <= self.max_conditions
            ):
                return rule
            conditions = cast(Conditions, best.conditions)  # A tree has no sets.

    def is_useful(self, rule: ItemRule) -> bool:
        return self.pays(rule) and laplace(rule.p, rule.n) >= 0.95 * self.prior(rule.label)

    def sift(self, rules: list[ItemRule], bits_an_error: float) -> Search[list[ItemRule]]:
        """Drop rules, the least reliable first, until each saves more bits of errors than it costs.

        The most reliable matching rule stands in for the vote, and a row without one is an error.
        """
        engine = self.engine
        while True:
            masks = [engine.cover(rule.conditions).stored() for rule in rules]
            reached, _ = first_matches(masks, engine.all_rows)
            kept, right_without = [], ~engine.all_rows
            for rule, mask, first_matched in reversed(
                list(zip(rules, masks, reached, strict=True))
            ):
                positives = engine.classes[rule.label]
                counts = yield from weigh_sides(
                    [first_matched, first_matched & right_without], positives
                )
                errors_saved = counts[0][0] - sum(counts[1])
                if errors_saved * bits_an_error > THEORY_WEIGHT * self.bits(rule.conditions):
                    kept.append(rule)
                    right_without = (mask & positives) | (right_without & ~mask)
            if len(kept) == len(rules):
                return rules
            rules = kept[::-1]

    def vote(self, rules: Sequence[ItemRule]) -> Search[Theory]:
        """Make the rules vote. A rule's points are its Laplace estimate in per cent."""
        engine, classes = self.engine, range(len(self.totals))
        rules = [r._replace(points=max(1, round(FULL_POINTS * laplace(r.p, r.n)))) for r in rules]
        rest = unmatched(engine, [rule.conditions for rule in rules], engine.all_rows)
        (left,) = yield from weigh_classes(engine, [rest])
        default = heaviest([laplace(left[k], sum(left) - left[k]) + self.prior(k) for k in classes])
        scale, start = yield from calibrate(engine, rules, self.totals, default)
        defaults = [
            ItemRule((), k, left[k], sum(left) - left[k], points=points)
            for k, points in enumerate(start)
        ]
        why_empty = "no split of the rows survived pruning"
        return Theory(rules, defaults, "vote", scale=scale, why_empty=why_empty)

    def prior(self, label: int) -> float:
        return self.totals[label] / sum(self.totals)

    def pays(self, rule: ItemRule) -> bool:
        """Whether the information that a rule gives about its rows outweighs its bits."""
        prior, covered = self.prior(rule.label), rule.p + rule.n
        sides = ((rule.p, prior), (rule.n, 1 - prior))
        information = sum(
            weight * math.log2(weight / covered / share) for weight, share in sides if weight
        )
        return information >= THEORY_WEIGHT * self.bits(rule.conditions)

    def bits(self, conditions: Conjunction) -> float:
        """Count the bits that name the conditions, in any order."""
        ways = len(conditions) * math.log2(self.engine.n_items)
        return max(ways - math.log2(math.factorial(len(conditions))), 1.0)


def calibrate(
    engine: Engine, rules: Sequence[ItemRule], totals: Sequence[float], default: int
) -> Search[tuple[float, list[int]]]:
    """Find the log-odds of a point, and each class's starting points, by maximum likelihood.

    The scale is bisected, and the starts are refitted at each scale. The rules were chosen to fit
    these rows, so each is charged with one more error than it makes. The class ``default`` starts
    ahead of the others, so that it gets the rows that no rule matches.
    """
    start = [math.log(total + 0.5) for total in totals]
    rules = sorted(rules, key=lambda rule: rule.label)
    votes = _Votes(engine, rules)
    low, high = WEAKEST / FULL_POINTS, STRONGEST / FULL_POINTS
    for _ in range(N_HALVINGS):
        scale = math.sqrt(low * high)
        for _ in range(N_START_STEPS):
            used, by_class, _ = yield from votes.gradients(scale, start)
            start = [
                log_odds + math.log((total + 0.5) / (max(total - gradient, 0) + 0.5))
                for log_odds, total, gradient in zip(used, totals, by_class, strict=True)
            ]
            start = [min(log_odds, start[default]) for log_odds in start]
        _, _, by_rule = yield from votes.gradients(scale, start)
        slope = sum(r.points * (gradient - 1) for r, gradient in zip(rules, by_rule, strict=True))
        low, high = (scale, high) if slope >= 0 else (low, scale)
    scale = float(f"{scale:.2g}")
    points = [round((log_odds - min(start)) / scale) for log_odds in start]
    points[default] += points.index(max(points)) != default
    return scale, points


class _Votes:
    """The rules as an additive model, whose likelihood a backend can differentiate."""

    def __init__(self, engine: Engine, rules: Sequence[ItemRule]) -> None:
        self.outputs = Masks(engine.classes), Masks([engine.all_rows] * len(engine.classes))
        labels = np.array([rule.label for rule in rules])
        self.covers = Covers(labels, Masks(engine.cover(rule.conditions) for rule in rules))
        self.points = np.array([rule.points for rule in rules])

    def gradients(self, scale: float, start: Sequence[float]) -> Search[list[list[float]]]:
        """Return the starts as they were rounded, the classes' gradients, and the rules' gradients.

        A gradient is the weight of the rows that have the label, less the weight that is expected
        to.
        """
        log_odds = np.array(start) - max(start), self.points * scale
        starts, points = (np.rint(values / (GRAIN * SCORE_UNIT)) * GRAIN for values in log_odds)
        model = Additive(SOFTMAX, *self.outputs, starts, self.covers, points)
        (derivatives,) = yield [Differentiate(model)]
        gradients = np.split(derivatives.gradients, [len(start)])
        return [values.tolist() for values in (starts * SCORE_UNIT, *gradients)]
