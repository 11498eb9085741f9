"""Reduced error pruning: REP (Brunk and Pazzani, 1991) and IREP (Fürnkranz and Widmer, 1994).

REP simplifies all the rules of a class together, one deletion at a time, with a `Pruner` that
Swap-1 also uses. IREP prunes each rule as soon as it is grown.
"""

from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.covering.sequential import Grower, class_by_class, covering_set
from gpurules.learners.search import (
    RULES_A_STEP,
    Search,
    covers_without_each,
    weigh_sides,
    without_each,
)
from gpurules.learners.theory import Conditions, Theory

SHORTLIST = 8
"""After a deletion, so many rules are scored again in one step."""


class Disjunction:
    """Rules of which any may match. An empty rule stands for a deleted one, and matches nothing.

    A binary tree holds the rows that each span of rules leaves uncovered, so that changing a
    rule, or leaving it out, takes a logarithmic number of masks.
    """

    def __init__(self, engine: Engine, rules: Sequence[Conditions]) -> None:
        self.engine, self.rules = engine, list(rules) or [()]
        self.size = sum(map(len, rules))
        """The number of conditions in all the rules."""
        self._tree = [engine.all_rows] * len(self.rules) + [*map(self._missed_by, self.rules)]
        for node in range(len(self.rules) - 1, 0, -1):
            self._join(node)

    def remaining(self) -> list[Conditions]:
        return [rule for rule in self.rules if rule]

    def positions(self) -> list[int]:
        return [position for position, rule in enumerate(self.rules) if rule]

    def uncovered(self) -> Rows:
        return self._tree[1]

    def left_to(self, position: int, rows: Rows) -> Rows:
        """Return those of the rows that no rule covers, other than the one at this position."""
        node = len(self.rules) + position
        while node > 1:
            rows &= self._tree[node ^ 1]
            node >>= 1
        return rows.stored()

    def replace(self, position: int, rule: Conditions) -> None:
        self.size += len(rule) - len(self.rules[position])
        self.rules[position] = rule
        node = len(self.rules) + position
        self._tree[node] = self._missed_by(rule)
        while node := node >> 1:
            self._join(node)

    def _missed_by(self, rule: Conditions) -> Rows:
        return ~self.engine.cover(rule) if rule else self.engine.all_rows

    def _join(self, node: int) -> None:
        self._tree[node] = (self._tree[2 * node] & self._tree[2 * node + 1]).stored()


class Deletion(NamedTuple):
    """The cheapest deletion sorts first. A tie goes to the larger one, then to the later rule."""

    cost: float
    growth: int
    minus_position: int
    rule: Conditions
    """What is left of the rule."""

    @property
    def position(self) -> int:
        return -self.minus_position


class Pruner:
    """Finds the cheapest deletion, which removes a whole rule or makes it one of its shorter forms.

    ``cost`` is given the errors that a deletion adds on the rows, and the conditions that it
    removes. Scoring every rule after every deletion would take quadratic time, so only the rules
    that were cheapest when last scored are scored again, a shortlist at a time.
    """

    def __init__(
        self,
        theory: Disjunction,
        rows: Rows,
        positives: Rows,
        shorter: Callable[[Conditions], list[Conditions]],
        cost: Callable[[float, int], float],
    ) -> None:
        self.theory, self.rows, self.positives = theory, rows.stored(), positives
        self.shorter, self.cost = shorter, cost
        self._queue: list[Deletion] = []

    def cheapest_of_all(self) -> Search[Deletion | None]:
        positions, self._queue = self.theory.positions(), []
        for first in range(0, len(positions), RULES_A_STEP):
            yield from self._score(positions[first : first + RULES_A_STEP])
        return self._queue[0] if self._queue else None

    def delete(self, deletion: Deletion) -> Search[Deletion | None]:
        """Make the deletion that was found last, and find the next."""
        self.theory.replace(deletion.position, deletion.rule)
        if not deletion.rule:
            del self._queue[0]
        fresh: set[int] = set()
        while self._queue and self._queue[0].position not in fresh:
            shortlist = [stale.position for stale in self._queue[:SHORTLIST]]
            del self._queue[:SHORTLIST]
            yield from self._score(shortlist)
            fresh.update(shortlist)
        return self._queue[0] if self._queue else None

    def _score(self, positions: Sequence[int]) -> Search[None]:
        """Queue the cheapest deletion in each of these rules."""
        rules, cover = self.theory.rules, self.theory.engine.cover
        forms = [[rules[at], *filter(None, self.shorter(rules[at]))] for at in positions]
        covers = []
        for position, rule_forms in zip(positions, forms, strict=True):
            rows = self.theory.left_to(position, self.rows)
            covers += [rows & cover(form) for form in rule_forms]
        advantages = (p - n for p, n in (yield from weigh_sides(covers, self.positives)))
        for position, (rule, *others) in zip(positions, forms, strict=True):
            whole, deletions = next(advantages), []
            for form, advantage in [((), 0.0), *zip(others, advantages, strict=False)]:
                removed = len(rule) - len(form)
                cost = self.cost(whole - advantage, removed)
                deletions.append(Deletion(cost, -removed, -position, form))
            insort(self._queue, min(deletions))


def learn_rep(grower: Grower, min_coverage: float) -> Search[Theory]:
    def learn_class(rows: Rows, positives: Rows, share: float) -> Search[list[Conditions]]:
        """Split once, overfit the growing set on purpose, and simplify on the pruning set."""
        growing, pruning = grower.split(rows, positives)
        ((total_p, _),) = yield from weigh_sides([growing], positives)
        grow = replace(grower, min_weight=min_coverage * total_p).grow
        rules = yield from covering_set(
            grower.engine, growing, positives, lambda left, _: grow(left, positives)
        )
        return (yield from _prune_theory(Disjunction(grower.engine, rules), pruning, positives))

    return class_by_class(grower, learn_class, "no rule raised the accuracy on the pruning rows")


def _prune_theory(theory: Disjunction, pruning: Rows, positives: Rows) -> Search[list[Conditions]]:
    """Drop a rule, or a rule's last condition, as long as the theory's accuracy does not fall."""
    pruner = Pruner(theory, pruning, positives, lambda rule: [rule[:-1]], lambda errors, _: errors)
    while (best := (yield from pruner.cheapest_of_all())) and best.cost <= 0:
        while best and best.cost <= 0:
            best = yield from pruner.delete(best)
    return theory.remaining()


def learn_irep(grower: Grower) -> Search[Theory]:
    def learn_class(rows: Rows, positives: Rows, share: float) -> Search[list[Conditions]]:
        """Prune each rule as soon as it is grown, and stop at one that is no better than none."""
        rules: list[Conditions] = []
        while True:
            growing, pruning = grower.split(rows, positives)
            grown = yield from grower.grow(growing, positives)
            rule, advantage = yield from _prune_rule(grower.engine, grown, pruning, positives)
            if not rule or advantage <= 0:
                return rules
            rules.append(rule)
            rows -= grower.engine.cover(rule)

    why_empty = "no rule was more often right than wrong on the pruning rows"
    return class_by_class(grower, learn_class, why_empty)


def _prune_rule(
    engine: Engine, rule: Conditions, pruning: Rows, positives: Rows
) -> Search[tuple[Conditions, float]]:
    """Drop the condition whose removal gives the best accuracy, as long as that does not fall.

    The accuracy is (p + N - n) / (P + N), so ``p - n`` stands for it, and is returned with the
    rule.
    """
    while True:
        covers = [pruning & cover for cover in covers_without_each(engine, rule)]
        whole, *shorter = [p - n for p, n in (yield from weigh_sides(covers, positives))]
        if len(rule) <= 1 or max(shorter) < whole:
            return rule, whole
        _, latest_of_best = max((value, k) for k, value in enumerate(shorter))
        rule = without_each(rule)[latest_of_best]
