"""One label's plain rules while they are learned."""

import math
from collections.abc import Iterable
from itertools import accumulate, islice
from operator import and_
from typing import NamedTuple

from gpurules.backends.rows import Rows
from gpurules.learners.budget import Budget
from gpurules.learners.conjunctions import size_of
from gpurules.learners.counting import RULES_A_STEP, weigh_sides
from gpurules.learners.plain.clauses import Rules, merged
from gpurules.learners.plain.objective import PENALTY_IN_BUDGET, Counts, Objective
from gpurules.learners.search import Search
from gpurules.learners.task import Task
from gpurules.learners.theory import Conjunction


class Edit(NamedTuple):
    merit: float
    """The rows gained for each unit of size."""
    rules: Rules
    covered: Counts
    cost: Budget


class Query:
    """A row gets the label if any rule matches it."""

    def __init__(self, task: Task, label: int, rows: Rows, objective: Objective) -> None:
        self.task, self.label, self.rows, self.objective = task, label, rows, objective
        self.engine, self.positives = task.engine, task.engine.classes[label]
        self.penalty = objective.penalty(task.engine.n_items)
        self.penalty *= 1 if task.budget.is_open else PENALTY_IN_BUDGET
        # A rule that only lacks terms would match the very documents to abstain on.
        self.needs_term = task.abstains and task.is_text
        self._discount = 0.0
        if task.target and task.target.min_recall:
            # The last few positives are never enough evidence, and must be reached all the same.
            self._discount = max(1 - objective.threshold(Counts()) / objective.base_rate, 0.0)
        self.rules: Rules = ()
        self.covered = Counts()
        self.unmatched = [rows]
        """For each rule, the rows that no other rule matches. Last, those that none does."""
        self.promise: dict[object, float] = {}
        """By place: the merit of the best addition there, when it was last looked at."""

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

    def pays(self, before: Counts, after: Counts, size: float) -> bool:
        charged = max(size, 1) - self._discount * (after.p > before.p)
        return self.objective.evidence(before, after) > self.penalty * charged

    def allows(self, rule: Conjunction) -> bool:
        is_short = len(rule) <= (self.task.steering.max_conditions or math.inf)
        return is_short and not (self.needs_term and all(clause.negated for clause in rule))

    def weigh(self, rules: Iterable[tuple[Rows, Conjunction]]) -> Search[list[Counts]]:
        """Each rule among its rows, in as many steps as keep all labels' masks within bounds."""
        rules, counts = iter(rules), []
        n_at_once = max(self.engine.masks_at_once // len(self.task.labels), RULES_A_STEP)
        while some := list(islice(rules, n_at_once)):
            covers = [rows & self.engine.cover(rule) for rows, rule in some]
            counts += yield from weigh_sides(covers, self.positives)
        return [Counts(p, n) for p, n in counts]


def _both(one: Rows, other: Rows) -> Rows:
    return (one & other).stored()
