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


class Budget(NamedTuple):
    n_rules: float = math.inf
    size: float = math.inf
    """The conditions of all rules, where a set counts once for each member."""

    def less(self, n_rules: float, size: float) -> "Budget":
        return Budget(self.n_rules - n_rules, self.size - size)

    def allows(self, cost: "Budget") -> bool:
        return min(self.less(*cost)) >= 0

    @property
    def is_open(self) -> bool:
        """Whether the learner is left to choose."""
        return min(self) == math.inf


DECISIVE = 1000  # points


class Steering(NamedTuple):
    negation: bool
    max_conditions: int | None
    min_rows: float
    """The least weight of rows that a rule may cover, or leave out by a negation."""


class GivenRule(NamedTuple):
    """One of the user's own rules. Without points, it decides the rows that it matches."""

    conditions: tuple[Condition, ...]
    items: Conjunction
    """The nearest that items come to the conditions. It is empty if the data lacks one."""
    label: int
    points: int | None
    rows: Rows

    @property
    def decides(self) -> bool:
        return self.points is None or self.points >= DECISIVE


class OldRule(NamedTuple):
    """A rule of an earlier model, which is to be refitted. See `GivenRule`."""

    conditions: tuple[Condition, ...]
    items: Conjunction
    label: int
    weight: float
    """The log-odds that it added to its label."""
    sides: tuple[float, float]
    """The weight of the rows that it covered then, with the label and without."""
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
    """By label: its log-odds before any rule. It is empty if a label is new."""
    point: float
    """The log-odds that one of its points was worth."""
    total: float
    """The sum of its class totals, or 0 if they are not known."""
    limits_rows: bool
    """Whether `min_rows` holds for its rules. By default, one without rows may stay."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """What steers a search, whatever the target is."""

    engine: Engine
    steering: Steering
    budget: Budget
    """What the user's own rules leave."""
    given: Sequence[GivenRule]
    point: float
    """The weight that one of their points is worth: for classes, its log-odds."""
    trend: Callable[[int], int] | None
    """By item: +1 or -1 if the score must rise or fall with its column, else 0. Of two classes,
    the score is that of the second."""
    seed: int
    nesting: Nesting
    start: Start | None

    @property
    def has_two_classes(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class ClassTask(Task):
    multi_label: bool
    is_text: bool
    source_of: Callable[[int], Hashable]
    """By item: the same for terms that may share a set. None for what is no term."""
    positive: int | None
    abstains: bool
    """Whether the rows that match no rule, or that a vote is unsure of, get a label apart."""
    target: Target | None
    judged: list[int]
    """The labels that the target is for."""
    real_rows: Sequence[tuple[Rows, float]]
    """Parts of the rows, each with the rows that a weight of 1 is there without class weights."""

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
        """By label: the rows that a deciding rule of the user's gives it to."""
        everything = self.engine.all_rows
        decided, open_rows = [~everything for _ in self.labels], everything
        for rule in self.given:
            if rule.decides:
                decided[rule.label] |= rule.rows & open_rows
                open_rows = open_rows if self.multi_label else open_rows - rule.rows
        return decided

    @cached_property
    def undecided(self) -> list[Rows]:
        if self.multi_label:
            return [~rows for rows in self.decided]
        rows = self.engine.all_rows
        for rule in self.given:
            rows = rows - rule.rows if rule.decides else rows
        return [rows for _ in self.labels]

    def folds(self, share: float = 1.0, n_folds: int = N_FOLDS) -> Search[list[Rows]]:
        """The held-out rows of a cross-validation, of which ``share`` may bear on the target."""
        engine = self.engine
        (totals,) = yield from weigh_classes(engine, [engine.all_rows])
        strata = [engine.all_rows] if self.multi_label else engine.classes
        rarest = min((totals[label] for label in self.judged), default=0.0)
        return held_out_folds(engine, strata, share * rarest, self.seed, n_folds)

    def counted_given(self) -> Search[list[ItemRule]]:
        counts = yield from together(
            weigh_sides([rule.rows], self.engine.classes[rule.label]) for rule in self.given
        )
        return [
            ItemRule((), rule.label, p, n, points=rule.points or 0, written=rule.conditions)
            for rule, ((p, n),) in zip(self.given, counts, strict=True)
        ]
