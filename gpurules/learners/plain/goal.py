"""One label's search for its next rule: what a rule is worth, and how one is grown."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import and_
from typing import ClassVar, NamedTuple

from gpurules.backends import scores
from gpurules.backends.engine import Engine
from gpurules.backends.logarithm import ln
from gpurules.backends.requests import Best, Weigh
from gpurules.backends.rows import Rows
from gpurules.backends.scores import Heuristic
from gpurules.learners.counting import weigh_sides
from gpurules.learners.covering.growing import forms_of
from gpurules.learners.implied import without_implied
from gpurules.learners.search import Search, together
from gpurules.learners.task import Steering
from gpurules.learners.theory import Conditions

IMAGINED_ROWS = 8.0  # the m of the m-estimate that guides growth
NEARLY_PURE = 0.1  # of the negatives' share among all rows
SURE = 3.0  # nats: odds of twenty to one
ROWS_A_PRICE = 600
POINT = ln(2.0) / 4


class Proposal(NamedTuple):
    """A rule for the label or, with ``sign`` -1, against it. ``p`` agrees, and ``n`` does not."""

    worth: float
    conditions: Conditions
    sign: int
    p: float
    n: float


NOTHING = Proposal(0.0, (), 1, 0.0, 0.0)


@dataclass
class Goal:
    engine: Engine
    steering: Steering
    label: int
    rows: Rows
    """The rows that rules are grown on."""
    totals: Sequence[float]
    """The weight of their positives and negatives."""
    smoothing: float
    """The weight imagined on each side of a rule, so that a pure one has finite odds."""
    perfect_p: float
    """The ``p`` of a first rule that covers every positive."""
    signs: tuple[int, ...] = (1,)
    strong: float = math.inf
    """How many times the price makes a rule strong."""
    condition_price: float = 0.4
    """What a condition must add to a rule's worth, in units of the price."""

    looks_ahead: ClassVar[bool] = True
    """Whether to grow on past a condition that does not pay, for the sake of later ones."""

    def __post_init__(self) -> None:
        self.positives = self.engine.classes[self.label]
        self.sides = (self.positives, ~self.positives)
        self.naming_cost = ln(2.0 * max(self.engine.n_items, 1))
        # The nats that it takes to name a condition. A tiny class could never pay them, and for a
        # huge one they would buy rules that change nothing.
        affordable = min(self.naming_cost, self.worth(self.perfect_p, 0) / 3)
        self.price = max(affordable, min(self.totals) / ROWS_A_PRICE)

    def log_odds(self, p: float, n: float) -> float:
        return ln((p + self.smoothing) / (n + self.smoothing))

    def worth(self, p: float, n: float) -> float:
        """Jeffreys' divergence between the two sides, in nats."""
        log_odds = self.log_odds(p, n) if p > n else 0.0
        return (p - n) * log_odds if log_odds >= POINT else 0.0  # less would earn no point

    def is_strong(self, p: float, n: float) -> bool:
        return self.worth(p, n) >= self.strong * self.price

    def weigh(self, rules: Sequence[Conditions]) -> Search[list[list[float]]]:
        covers = [self.rows & self.engine.cover(rule) for rule in rules]
        (counts,) = yield [Weigh(covers, self.sides)]
        return list(counts)

    def propose(self) -> Search[Proposal]:
        """The best rule that grows from the empty one."""
        grown = yield from together(self.grow(NOTHING._replace(sign=sign)) for sign in self.signs)
        return max(grown, key=lambda proposal: proposal.worth)

    def accept(self, proposal: Proposal) -> None:
        """Told when the last proposal has joined the model."""

    def grow(self, seed: Proposal) -> Search[Proposal]:
        """Add the conditions of highest gain, and keep the prefix that is worth most."""
        agreeing = self.sides[seed.sign < 0]
        gain = self.heuristic(scores.GAIN)
        stages, best = [seed], seed
        cover = self.rows & self.engine.cover(seed.conditions)
        while self.may_improve(stages[-1], best):
            (choice,) = yield [Best(cover, agreeing, (gain,))]
            if choice.candidates[0] is None and not stages[-1].conditions:
                # No first condition gains on an exact XOR, or where no negative has a residual.
                precision = self.heuristic(scores.LAPLACE)
                (choice,) = yield [Best(cover, agreeing, (precision,))]
            if choice.candidates[0] is None:
                break
            condition, p, n = choice.candidates[0]
            rule = (*stages[-1].conditions, condition)
            stages.append(Proposal(self.worth(p, n) - self.cost(len(rule)), rule, seed.sign, p, n))
            if stages[-1].worth > best.worth:
                best = stages[-1]
            elif not self.looks_ahead:
                break
            cover &= self.engine.where(condition)
        if best is not seed and len(best.conditions) > 1:
            stages = yield from self.before_chance(stages[: stages.index(best) + 1], agreeing)
            best = max(stages, key=lambda stage: stage.worth)
        return best._replace(conditions=without_implied(self.engine, best.conditions))

    def heuristic(self, kind: int) -> Heuristic:
        prior = self.prior() * IMAGINED_ROWS
        return Heuristic(kind, forms_of(self.steering.negation), prior, IMAGINED_ROWS)

    def prior(self) -> float:
        """The positives' share of the weight. Residuals are as heavy on either side."""
        return 0.5

    def cost(self, n_conditions: int) -> float:
        return self.condition_price * self.price * (n_conditions - 1)

    def may_improve(self, last: Proposal, best: Proposal) -> bool:
        length, limit = len(last.conditions), self.steering.max_conditions
        if length == 0:
            return True
        has_room = last.n > 0 and (limit is None or length < limit)
        return has_room and self.worth(last.p, 0) - self.cost(length + 1) > best.worth

    def before_chance(self, stages: list[Proposal], agreeing: Rows) -> Search[list[Proposal]]:
        """The stages before the first that only trims a nearly pure rule by chance.

        The last few negatives of a good rule are often mislabelled, and among many items there is
        always one that removes some of them.
        """
        added = (self.engine.where(stage.conditions[-1]) for stage in stages[1:])
        first = self.rows & self.engine.cover(stages[0].conditions)
        counts = yield from weigh_sides(list(accumulate(added, and_, initial=first)), agreeing)
        share = self.totals[stages[0].sign > 0] / sum(self.totals)
        for length, ((p, n), (kept_p, kept_n)) in enumerate(pairwise(counts), start=1):
            saved = _entropy(p, n) - _entropy(kept_p, kept_n) - _entropy(p - kept_p, n - kept_n)
            if n < NEARLY_PURE * share * (p + n) and saved < self.naming_cost + SURE:
                return stages[:length]
        return stages


def _entropy(p: float, n: float) -> float:
    """The nats that it takes to tell which rows are the positives."""
    return sum(side * ln((p + n) / side) for side in (p, n) if side > 0)
