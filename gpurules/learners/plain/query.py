"""One label's plain rules while they are learned, and the objective that judges an edit."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from operator import and_, mul
from typing import NamedTuple

from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Weigh
from gpurules.learners.conjunctions import column_of, items_of, size_of
from gpurules.learners.plain.clauses import Rules, merged, replaced
from gpurules.learners.search import RULES_A_STEP, Search, weigh_sides
from gpurules.learners.task import Budget, ClassTask
from gpurules.learners.theory import Conjunction

WAYS_AN_ITEM = 8.0
"""An item can be plain or negated, in one of a few places."""


class Counts(NamedTuple):
    """The weight of the positives and of the negatives among a set of rows."""

    p: float = 0.0
    n: float = 0.0

    def plus(self, p: float, n: float) -> "Counts":
        return Counts(self.p + p, self.n + n)

    def less(self, other: "Counts") -> "Counts":
        return self.plus(-other.p, -other.n)

    @property
    def loss(self) -> float:
        """The log-loss of predicting the share of positives for all these rows, in nats."""
        return sum(side * ln(sum(self) / side) for side in self if side > 0)

    def information(self, part: "Counts") -> float:
        """Return the loss that is saved by setting a part of the rows apart."""
        return self.loss - part.loss - self.less(part).loss


def naming_cost(n_items: int, size: int = 1) -> float:
    """Return the nats that name so many conditions in any order. Chance gains about as much."""
    n_ways = WAYS_AN_ITEM * max(n_items, 1)
    # Stirling's lower bound stands in for the logarithm of the number of orders.
    return size * ln(n_ways / min(size, n_ways)) + size - 1


class Objective(NamedTuple):
    """Rows are worth covering if their share of positives is above a threshold."""

    totals: Counts
    least_threshold: float
    follows_kappa: bool
    """Whether the threshold rises to that at which covering rows raises Cohen's kappa."""

    @property
    def base_rate(self) -> float:
        return self.totals.p / sum(self.totals)

    def threshold(self, covered: Counts) -> float:
        if not self.follows_kappa:
            return self.least_threshold
        rate, size = self.base_rate, sum(covered)
        kappa = 2 * (covered.p - rate * size) / (self.totals.p + size * (1 - 2 * rate))
        return max(self.least_threshold, rate + kappa * (0.5 - rate))

    def value(self, covered: Counts) -> float:
        return covered.p - self.threshold(covered) * sum(covered)

    def gain(self, before: Counts, after: Counts) -> float:
        """Count the positives gained, beyond the threshold's share of the rows that move."""
        moved = after.less(before)
        return moved.p - self.threshold(before) * sum(moved)

    def evidence(self, before: Counts, after: Counts) -> float:
        """Convert the gain to nats, up to the information that the rows that move give."""
        gain, moved = self.gain(before, after), after.less(before)
        strictness = max(self.threshold(before), 0.5)
        # A positive counts for at least a half, or no term could pay at a high threshold.
        nats_a_row = self._log_odds_ratio(after) * 0.5 / (1 - strictness)
        if min(moved) >= 0:
            # Laplace's two pseudo-rows keep a few lucky rows from passing a high threshold.
            gain += 1 - 2 * strictness
            return min(gain * nats_a_row, self.totals.less(before).information(moved))
        if max(moved) <= 0:
            return min(gain * nats_a_row, before.information(after))
        return gain * nats_a_row

    def _log_odds_ratio(self, covered: Counts) -> float:
        prior = self.base_rate, 1 - self.base_rate
        inside, outside = covered.plus(*prior), self.totals.less(covered).plus(*prior)
        return max(ln(inside.p / inside.n * outside.n / outside.p), 0.0)


LEAST_PENALTY, MOST_PENALTY = 0.002, 0.07
"""The penalty stays between these shares of the null loss. On many rows a condition can be
significant and still change nothing, and a tiny class could never pay for naming one."""
PENALTY_IN_BUDGET, PENALTY_WITH_TARGET = 0.5, 0.85
"""The share of the penalty that remains when a budget or a cross-validation also curbs the size."""


class Edit(NamedTuple):
    """A change to a query: the rules and counts that result, and what it takes of the budget."""

    merit: float
    """The rows gained for each unit of size."""
    rules: Rules
    covered: Counts
    cost: Budget


class Query:
    """The rules of one label. A row gets the label if any rule matches it."""

    def __init__(self, task: ClassTask, label: int, rows: Rows, objective: Objective) -> None:
        self.task, self.label, self.rows, self.objective = task, label, rows, objective
        self.engine, self.positives = task.engine, task.engine.classes[label]
        chance, null_loss = naming_cost(task.engine.n_items), objective.totals.loss
        self.penalty = min(max(chance, LEAST_PENALTY * null_loss), MOST_PENALTY * null_loss)
        """The nats that each unit of size must gain."""
        if not task.budget.is_open:
            self.penalty *= PENALTY_IN_BUDGET
        elif task.target:
            self.penalty *= PENALTY_WITH_TARGET
        self.certain_penalty = min(self.penalty, chance)
        """The penalty of an edit that makes no error, which is at most what chance gains."""
        # A rule of only negated terms would match the very documents to abstain on.
        self.needs_term = task.abstains and task.is_text
        self._discount = 0.0
        if task.target and task.target.min_recall:
            # The last few positives are never enough evidence, and must be reached all the same.
            self._discount = max(1 - objective.threshold(Counts()) / objective.base_rate, 0.0)
        self.least_weight = 0.0
        """The search passes over conditions whose positives are too light for ``min_rows``."""
        if task.min_rows > 1:
            self.least_weight = task.min_rows / max(n for _, n in task.real_rows)
        self.rules: Rules = ()
        self.covered = Counts()
        self.unmatched = [rows]
        """For each rule, the rows that no other rule matches. The last are those that none matches.
        """
        self.last_merits: dict[object, float] = {}
        """The merit of the best addition at each place, when that place was last searched."""

    @property
    def size(self) -> int:
        return sum(map(size_of, self.rules))

    def apply(self, edit: Edit) -> None:
        self.rules, self.covered = merged(self.task, edit.rules), edit.covered
        misses = [~self.engine.cover(rule) for rule in self.rules]
        *before, by_any = accumulate(misses, _both, initial=self.rows)
        *after, _ = accumulate(misses[::-1], _both, initial=self.engine.all_rows)
        self.unmatched = [*map(and_, before, after[::-1]), by_any]

    def cost(self, rules: Rules) -> Budget:
        return Budget(len(rules) - len(self.rules), sum(map(size_of, rules)) - self.size)

    def profit(self, before: Counts, after: Counts, size: float) -> float:
        """Return the nats that an edit gains beyond its penalty."""
        moved = after.less(before)
        # An edit that adds no size is charged as one condition, unless it makes no error.
        penalty, least_size = (self.penalty, 1) if all(moved) else (self.certain_penalty, 0)
        charged = max(max(size, least_size) - self._discount * (moved.p > 0), 0.0)
        return self.objective.evidence(before, after) - penalty * charged

    def pays(self, before: Counts, after: Counts, size: float) -> bool:
        return self.profit(before, after, size) > 0

    def allows(self, rule: Conjunction) -> bool:
        is_short = len(rule) <= (self.task.max_conditions or math.inf)
        return is_short and not (self.needs_term and all(clause.negated for clause in rule))

    def has_support(self, rules: Rules) -> Search[bool]:
        """Whether each new rule, negation and member of a set affects ``min_rows`` real rows."""
        if self.task.min_rows <= 1:
            return True
        new = [rule for rule in merged(self.task, rules) if rule not in self.rules]
        covers = [rows for rule in new for rows in self._supports(rule)]
        if not covers:
            return True
        parts, rows_a_weight = zip(*self.task.real_rows, strict=True)
        (weights,) = yield [Weigh([self.rows & rows for rows in covers], parts)]
        fewest = min(sum(map(mul, by_part, rows_a_weight)) for by_part in weights)
        # Rounding undoes the error of fixed-point weights.
        return bool(round(fewest, 1) >= self.task.min_rows)

    def _supports(self, rule: Conjunction) -> Iterator[Rows]:
        """Yield the rule's cover, what each negation leaves out, and each new member's rows."""
        engine = self.engine
        known = {item for old in self.rules for clause in old for item in items_of(clause)}
        yield engine.cover(rule)
        for at, clause in enumerate(rule):
            others, run = engine.cover(replaced(rule, at)), column_of(engine, clause)
            if run and run.ordered:
                continue
            if clause.negated:
                yield others & ~engine.where(clause)
            # The members of NOT IN are just the categories that are left, and may have no rows.
            if not (run and clause.negated):
                new_members = (item for item in items_of(clause) if item not in known)
                yield from (others & engine.where(ItemCondition(item)) for item in new_members)

    def weigh(self, rules: Iterable[tuple[Rows, Conjunction]]) -> Search[list[Counts]]:
        """Count each rule on its rows, in steps that keep the masks of all labels within bounds."""
        rules, counts = iter(rules), []
        n_at_once = max(self.engine.masks_at_once // len(self.task.labels), RULES_A_STEP)
        while batch := list(islice(rules, n_at_once)):
            covers = [rows & self.engine.cover(rule) for rows, rule in batch]
            counts += yield from weigh_sides(covers, self.positives)
        return [Counts(p, n) for p, n in counts]


def _both(one: Rows, other: Rows) -> Rows:
    return (one & other).stored()
