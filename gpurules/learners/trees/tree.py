"""The parts of C4.5 (Quinlan, 1993) that PART and the rules from trees share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.reductions.splits import SplitRules
from gpurules.backends.requests import BestSplit
from gpurules.learners.search import Search, weigh_classes
from gpurules.learners.theory import Conditions

MANY_VALUES = 0.3
"""A column with as many categories as this share of the rows is left out of the average gain."""
PRUNING_BIAS = 0.1
"""A leaf replaces a subtree even if it makes so many more estimated errors."""


@dataclass(eq=False)
class Node:
    path: Conditions
    by_class: Sequence[float]
    children: list["Node"] = field(default_factory=list)

    @property
    def weight(self) -> float:
        return sum(self.by_class)

    @property
    def errors(self) -> float:
        return self.weight - max(self.by_class)

    @property
    def entropy(self) -> float:
        # The weights are sorted, so that branches with the same counts in other classes tie
        # exactly.
        shares = [weight / self.weight for weight in sorted(self.by_class) if weight]
        return -sum(share * math.log2(share) for share in shares)


@dataclass(frozen=True)
class TreeGrower:
    engine: Engine
    min_weight: float
    confidence: float

    def split(self, node: Node, rows: Rows) -> Search[list[Node]]:
        """Return the branches of a node that have rows, or none if the node is a leaf."""
        if node.errors == 0 or node.weight < 2 * self.min_weight:
            return []
        unit, total, _ = self.engine.fixed_point[:3]
        rules = SplitRules(float(self.min_weight), MANY_VALUES * (total * unit))
        (split,) = yield [BestSplit(rows, rules)]
        if split is None:
            return []
        run = self.engine.run_of(split.item)
        # The cut goes midway across the bins that have no rows.
        midway = (split.item + split.following - 1) // 2
        branches = self.branches_at(midway if run and run.ordered else split.item)
        covers = [rows & self.engine.where(branch) for branch in branches]
        weights = yield from weigh_classes(self.engine, covers)
        return [
            Node((*node.path, branch), by_class)
            for branch, by_class in zip(branches, weights, strict=True)
            if any(by_class)
        ]

    def rows_of(self, child: Node, parent_rows: Rows) -> Rows:
        return (parent_rows & self.engine.where(child.path[-1])).stored()

    def leaf_errors(self, node: Node) -> float:
        return estimated_errors(node.weight, node.errors, self.confidence)

    def branches_at(self, item: int) -> list[ItemCondition]:
        """Return the conditions of the branches of a test of this item."""
        run = self.engine.run_of(item)
        two_ways = [ItemCondition(item), ItemCondition(item, negated=True)]
        if run is None:
            return two_ways
        if not run.ordered:
            return [ItemCondition(value) for value in range(run.start, run.stop)]
        if item == run.known_stop:
            return self.branches_at(run.start)
        return two_ways + [ItemCondition(run.known_stop)] * run.has_missing


def estimated_errors(weight: float, errors: float, confidence: float) -> float:
    """Estimate a leaf's errors pessimistically, by the upper limit of a confidence interval."""
    if errors < 1:
        with_none = weight * (1 - math.pow(confidence, 1 / weight))
        if errors == 0:
            return with_none
        return with_none + errors * (estimated_errors(weight, 1, confidence) - with_none)
    if errors + 0.5 >= weight:
        return weight
    z, rate = NormalDist().inv_cdf(1 - confidence), (errors + 0.5) / weight
    spread = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight)
