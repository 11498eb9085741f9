"""One label's plain rules while they are learned."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from operator import and_, mul
from typing import NamedTuple

from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Weigh
from gpurules.learners.budget import Budget
from gpurules.learners.conjunctions import column_of, items_of, size_of
from gpurules.learners.counting import RULES_A_STEP, weigh_sides
from gpurules.learners.plain.clauses import Rules, merged, replaced
from gpurules.learners.plain.objective import Counts, Objective, naming_cost
from gpurules.learners.search import Search
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import Conjunction

LEAST_PENALTY, MOST_PENALTY = 0.002, 0.07
"""The penalty stays between these shares of the null loss. On many rows a condition can be
significant and still change nothing, and a tiny class could never pay for naming one."""
PENALTY_IN_BUDGET, PENALTY_WITH_TARGET = 0.5, 0.85
"""The share of the penalty that remains when a budget or a cross-validation also curbs the size."""


class Edit(NamedTuple):
    merit: float
    """The rows gained for each unit of size."""
    rules: Rules
    covered: Counts
    cost: Budget


class Query:
    """A row gets the label if any rule matches it."""

    def __init__(self, task: ClassTask, label: int, rows: Rows, objective: Objective) -> None:
        self.task, self.label, self.rows, self.objective = task, label, rows, objective
        self.engine, self.positives = task.engine, task.engine.classes[label]
        chance, null_loss = naming_cost(task.engine.n_items), objective.totals.loss
        self.penalty = min(max(chance, LEAST_PENALTY * null_loss), MOST_PENALTY * null_loss)
        """The nats that a unit of size must gain."""
        if not task.budget.is_open:
            self.penalty *= PENALTY_IN_BUDGET
        elif task.target:
            self.penalty *= PENALTY_WITH_TARGET
        self.certain_penalty = min(self.penalty, chance)
        """An edit without errors pays no more than chance gains, however few rows it moves."""
        # A rule that only lacks terms would match the very documents to abstain on.
        self.needs_term = task.abstains and task.is_text
        self._discount = 0.0
        if task.target and task.target.min_recall:
            # The last few positives are never enough evidence, and must be reached all the same.
            self._discount = max(1 - objective.threshold(Counts()) / objective.base_rate, 0.0)
        self.least_weight = 0.0
        """The search passes over conditions whose positives are too light for ``min_rows``."""
        if task.steering.min_rows > 1:
            self.least_weight = task.steering.min_rows / max(n for _, n in task.real_rows)
        self.rules: Rules = ()
        self.covered = Counts()
        self.unmatched = [rows]
        """For each rule, the rows that no other rule matches. Last, those that none does."""
        self.promise: dict[object, float] = {}
        """The merit of the best addition at each place, when it was last looked at."""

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
        """The nats that an edit gains beyond its penalty."""
        moved = after.less(before)
        # An edit that adds no size is charged as one condition, unless it makes no error.
        penalty, least_size = (self.penalty, 1) if all(moved) else (self.certain_penalty, 0)
        charged = max(max(size, least_size) - self._discount * (moved.p > 0), 0.0)
        return self.objective.evidence(before, after) - penalty * charged

    def pays(self, before: Counts, after: Counts, size: float) -> bool:
        return self.profit(before, after, size) > 0

    def allows(self, rule: Conjunction) -> bool:
        is_short = len(rule) <= (self.task.steering.max_conditions or math.inf)
        return is_short and not (self.needs_term and all(clause.negated for clause in rule))

    def has_support(self, rules: Rules) -> Search[bool]:
        """Whether each new rule, negation and member of a set bears on ``min_rows`` real rows."""
        if self.task.steering.min_rows <= 1:
            return True
        new = [rule for rule in merged(self.task, rules) if rule not in self.rules]
        covers = [rows for rule in new for rows in self._supports(rule)]
        if not covers:
            return True
        parts, rows_a_weight = zip(*self.task.real_rows, strict=True)
        (weights,) = yield [Weigh([self.rows & rows for rows in covers], parts)]
        fewest = min(sum(map(mul, by_part, rows_a_weight)) for by_part in weights)
        # Rounding undoes the error of fixed-point weights.
        return bool(round(fewest, 1) >= self.task.steering.min_rows)

    def _supports(self, rule: Conjunction) -> Iterator[Rows]:
        """The rule's cover, what each negation leaves out, and what each new member bears on."""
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
        """Count each rule among its rows, in steps that keep all labels' masks within bounds."""
        rules, counts = iter(rules), []
        n_at_once = max(self.engine.masks_at_once // len(self.task.labels), RULES_A_STEP)
        while batch := list(islice(rules, n_at_once)):
            covers = [rows & self.engine.cover(rule) for rows, rule in batch]
            counts += yield from weigh_sides(covers, self.positives)
        return [Counts(p, n) for p, n in counts]


def _both(one: Rows, other: Rows) -> Rows:
    return (one & other).stored()
