"""Rules from a pruned C4.5 tree: simplified, sifted, and left to vote, in the manner of C5.0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from gpurules.backends.engine import Engine
from gpurules.backends.scores import laplace
from gpurules.learners.counting import (
    RULES_A_STEP,
    covers_without_each,
    unmatched,
    weigh_classes,
    weigh_sides,
    without_each,
)
from gpurules.learners.decision_list import first_matches
from gpurules.learners.implied import without_implied
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conditions, Conjunction, ItemRule, Theory, heaviest
from gpurules.learners.trees.calibration import FULL_POINTS, calibrate
from gpurules.learners.trees.tree import PRUNING_BIAS, Node, TreeGrower

THEORY_WEIGHT = 0.23
LONGEST_PATH = 16  # simplifying costs the cube of the length, and paths on text run to thousands


def learn_tree_rules(grower: TreeGrower, max_conditions: int | None) -> Search[Theory]:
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
    """Grow the whole tree, many nodes a step, then replace the subtrees that leaves would beat."""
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
    for node in reversed(nodes):  # children before their parents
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
        """Drop conditions while the estimate gets no worse, or they are too many or too dear."""
        label, conditions = heaviest(leaf.by_class), without_implied(self.engine, leaf.path)
        if len(conditions) > LONGEST_PATH:
            # Keep what is present, and else what is nearest the leaf.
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
            conditions = cast(Conditions, best.conditions)  # a tree has no sets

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
            for rule, mask, own in reversed(list(zip(rules, masks, reached, strict=True))):
                positives = engine.classes[rule.label]
                counts = yield from weigh_sides([own, own & right_without], positives)
                errors_saved = counts[0][0] - sum(counts[1])
                if errors_saved * bits_an_error > THEORY_WEIGHT * self.bits(rule.conditions):
                    kept.append(rule)
                    right_without = (mask & positives) | (right_without & ~mask)
            if len(kept) == len(rules):
                return rules
            rules = kept[::-1]

    def vote(self, rules: Sequence[ItemRule]) -> Search[Theory]:
        """A rule's points are its Laplace estimate in percent."""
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
        """Whether the information that a rule gives about its rows outweighs its own bits."""
        prior, covered = self.prior(rule.label), rule.p + rule.n
        sides = ((rule.p, prior), (rule.n, 1 - prior))
        information = sum(own * math.log2(own / covered / share) for own, share in sides if own)
        return information >= THEORY_WEIGHT * self.bits(rule.conditions)

    def bits(self, conditions: Conjunction) -> float:
        """The bits that name the conditions, in any order."""
        ways = len(conditions) * math.log2(self.engine.n_items)
        return max(ways - math.log2(math.factorial(len(conditions))), 1.0)
