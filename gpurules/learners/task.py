"""What `RuleClassifier` or `RuleRegressor` is asked to learn, and which rows it may learn from."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.conjunctions import Nesting
from gpurules.learners.operating_point import N_FOLDS, Target, held_out_folds
from gpurules.learners.search import Search, together, weigh_classes, weigh_sides
from gpurules.learners.theory import Conjunction, ItemRule
from gpurules.rules.conditions import Condition

DECISIVE = 1000
"""A user's rule with so many points counts as deciding its rows, and not as voting."""


class Budget(NamedTuple):
    """How large a model may be, or how much of that a change takes."""

    n_rules: float = math.inf
    size: float = math.inf
    """The number of conditions in all the rules, where a set counts once for each member."""

    def less(self, n_rules: float, size: float) -> "Budget":
        return Budget(self.n_rules - n_rules, self.size - size)

    def allows(self, cost: "Budget") -> bool:
        return min(self.less(*cost)) >= 0

    @property
    def is_open(self) -> bool:
        """Whether there is no limit, so that the learner chooses the size."""
        return min(self) == math.inf


class GivenRule(NamedTuple):
    """A rule of `initial_rules`, which never changes. Without points, it decides its rows."""

    conditions: tuple[Condition, ...]
    items: Conjunction
    """The conditions as the nearest items. It is empty if the data has no item for one of them."""
    label: int
    points: int | None
    rows: Rows

    @property
    def decides(self) -> bool:
        return self.points is None or self.points >= DECISIVE


class OldRule(NamedTuple):
    """A rule of the `start_from` model, which is to be refitted. See `GivenRule`."""

    conditions: tuple[Condition, ...]
    items: Conjunction
    label: int
    weight: float
    """The log-odds that it added to its label."""
    sides: tuple[float, float]
    """The weight of the positives and of the negatives that it covered in the earlier data."""
    rows: Rows
    is_pinned: bool
    """Whether it stays whatever the data says."""

    @property
    def size(self) -> int:
        return sum(condition.size for condition in self.conditions)


class Start(NamedTuple):
    """The earlier model that an update starts from."""

    rules: Sequence[OldRule]
    intercepts: Sequence[float]
    """Each label's log-odds before any rule. It is empty if a label is new."""
    point: float
    """The log-odds that one of its points was worth."""
    total: float
    """The sum of its class totals, or 0 if they are not known."""
    limits_rows: bool
    """Whether `min_rows` applies to its rules. By default, a rule without rows may stay."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """The data and the parameters of a search, whether the target is a class or a number."""

    engine: Engine
    negation: bool
    max_conditions: int | None
    min_rows: float
    """The least weight of rows that a rule may cover, or leave out by a negation."""
    budget: Budget
    """What is left of the budget after the user's rules."""
    given: Sequence[GivenRule]
    point: float
    """The weight that one point of the user's rules is worth. For classes, it is in log-odds."""
    trend: Callable[[int], int] | None
    """Gives an item's `monotone` direction: +1 or -1 if the score must rise or fall with its
    column, and else 0. With two classes, the score is that of the second."""
    seed: int
    nesting: Nesting
    start: Start | None

    @property
    def has_two_classes(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class ClassTask(Task):
    """The task of `RuleClassifier`."""

    multi_label: bool
    is_text: bool
    source_of: Callable[[int], Hashable]
    """Gives the same value for terms that may share a set, and None for an item that is no term."""
    positive: int | None
    abstains: bool
    """Whether the rows that match no rule, or that a vote is unsure of, get a separate label."""
    target: Target | None
    judged: list[int]
    """The labels that must meet the target."""
    real_rows: Sequence[tuple[Rows, float]]
    """Parts of the data, each with the number of real rows that a weight of 1 stands for there.
    Precision and recall are counted in real rows, which undoes the class weights."""

    @property
    def labels(self) -> range:
        return range(len(self.engine.classes))

    @property
    def has_two_classes(self) -> bool:
        return len(self.labels) == 2 and not self.multi_label

    @property
    def has_many_classes(self) -> bool:
        return len(self.labels) > 2 and not self.multi_label

    @cached_property
    def decided(self) -> list[Rows]:
        """For each label, the rows that a deciding rule of the user's gives it to."""
        everything = self.engine.all_rows
        decided, open_rows = [~everything for _ in self.labels], everything
        for rule in self.given:
            if rule.decides:
                decided[rule.label] |= rule.rows & open_rows
                open_rows = open_rows if self.multi_label else open_rows - rule.rows
        return decided

    @cached_property
    def undecided(self) -> list[Rows]:
        """For each label, the rows that the user's rules leave to the learner."""
        if self.multi_label:
            return [~rows for rows in self.decided]
        rows = self.engine.all_rows
        for rule in self.given:
            rows = rows - rule.rows if rule.decides else rows
        return [rows for _ in self.labels]

    def folds(self, share: float = 1.0, n_folds: int = N_FOLDS) -> Search[list[Rows]]:
        """Make the folds of a cross-validation, where ``share`` of the rows count for a target."""
        engine = self.engine
        (totals,) = yield from weigh_classes(engine, [engine.all_rows])
        strata = [engine.all_rows] if self.multi_label else engine.classes
        rarest = min((totals[label] for label in self.judged), default=0.0)
        return held_out_folds(engine, strata, share * rarest, self.seed, n_folds)

    def counted_given(self) -> Search[list[ItemRule]]:
        """Return the user's rules with their counts on the training rows."""
        counts = yield from together(
            weigh_sides([rule.rows], self.engine.classes[rule.label]) for rule in self.given
        )
        return [
            ItemRule((), rule.label, p, n, points=rule.points or 0, written=rule.conditions)
            for rule, ((p, n),) in zip(self.given, counts, strict=True)
        ]
