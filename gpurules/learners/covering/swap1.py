"""Swap-1 (Weiss and Indurkhya, 1993): swap a rule's components, then prune the weakest links.

A *component* is the paper's word for a condition.
"""

from dataclasses import dataclass
from operator import truediv
from typing import NamedTuple

from gpurules.backends import scores
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best
from gpurules.backends.scores import Heuristic, laplace
from gpurules.learners.conjunctions import forms_of
from gpurules.learners.covering.reduced_error import Disjunction, Pruner
from gpurules.learners.covering.sequential import Grower, class_by_class, covering_set
from gpurules.learners.search import (
    HALF_A_ROW,
    Search,
    covers_without_each,
    together,
    weigh_sides,
    without_each,
)
from gpurules.learners.theory import Conditions, Theory

# With these priors the Laplace estimate is the predictive value, and coverage breaks its ties.
PREDICTIVE_VALUE = (0.0, 2.0**-20)
SHRINKAGE = 0.75
"""Each rule set of the series has at most this share of the components of the one before."""


class Variant(NamedTuple):
    rule: Conditions
    p: float
    n: float


class Tested(NamedTuple):
    """A rule set, with its errors on the held-out rows. The best sorts first."""

    errors: float
    size: int
    rules: list[Conditions]


def learn_swap1(grower: Grower, min_coverage: float) -> Search[Theory]:
    def learn_class(rows: Rows, positives: Rows, share: float) -> Search[list[Conditions]]:
        """Learn from all the rows, and prune to the size that did best on held-out rows."""
        swap1 = Swap1(grower, positives, min_coverage)
        training, held_out = grower.split(rows, positives)
        trial, final = yield from together(
            [swap1.series(training, held_out), swap1.series(rows, held_out)]
        )
        size = min(trial).size
        return next((s for s in reversed(final) if s.size >= size), final[0]).rules

    return class_by_class(grower, learn_class, "no rule set lowered the error on the held-out rows")


@dataclass(frozen=True)
class Swap1:
    """Learns the rules of one class."""

    grower: Grower
    positives: Rows
    min_coverage: float

    def series(self, rows: Rows, test: Rows) -> Search[list[Tested]]:
        """Make ever smaller rule sets, from the covering set down to none, and test each."""
        covering = yield from covering_set(
            self.grower.engine, rows, self.positives, self.learn_rule
        )
        theory, series = Disjunction(self.grower.engine, covering), []
        pruner = Pruner(theory, rows, self.positives, without_each, truediv)
        largest: float = theory.size
        while True:
            weakest = yield from pruner.cheapest_of_all()
            while weakest and (theory.size > largest or weakest.cost <= 0):
                weakest = yield from pruner.delete(weakest)
            for position in theory.positions():
                yield from self.reoptimise(theory, position, rows)
            uncovered = theory.uncovered()
            (missed, _), (_, wrong) = yield from weigh_sides(
                [test & uncovered, test & ~uncovered], self.positives
            )
            series.append(Tested(missed + wrong, theory.size, theory.remaining()))
            if not theory.size:
                return series
            largest = SHRINKAGE * theory.size

    def learn_rule(self, rows: Rows, uncovered: float) -> Search[Conditions]:
        """Make the best swap or deletion. Only if neither helps, add the best component."""
        min_p = max(self.min_coverage * uncovered, HALF_A_ROW)
        value = Heuristic(scores.LAPLACE, forms_of(self.grower.negation), *PREDICTIVE_VALUE, min_p)

        def quality(variant: Variant) -> tuple[float, int]:
            return laplace(variant.p, variant.n, *PREDICTIVE_VALUE), -len(variant.rule)

        rule: Conditions = ()
        while True:
            now, swaps, additions = yield from self.neighbours(rule, rows, (value,))
            best = max([now, *swaps], key=quality)
            if best is now and now.n > 0 and len(rule) != self.grower.max_conditions:
                best = max([now, *additions], key=quality)
            if best is now:
                return rule
            rule = best.rule

    def reoptimise(self, theory: Disjunction, position: int, rows: Rows) -> Search[None]:
        """Swap within one rule while that lowers the training error of the whole set."""
        left_to_rule = theory.left_to(position, rows)
        # Both kinds score p - n. The first takes conditions that leave no negative, and the second
        # takes the others.
        kinds = (scores.UNIQUE_POSITIVE, scores.OVERLAP)
        advantage = tuple(Heuristic(kind, forms_of(self.grower.negation)) for kind in kinds)
        while True:
            now, swaps, _ = yield from self.neighbours(
                theory.rules[position], left_to_rule, advantage
            )
            best = max(
                [now, *swaps], key=lambda variant: (variant.p - variant.n, -len(variant.rule))
            )
            if best is now:
                return
            theory.replace(position, best.rule)

    def neighbours(
        self, rule: Conditions, rows: Rows, heuristics: tuple[Heuristic, ...]
    ) -> Search[tuple[Variant, list[Variant], list[Variant]]]:
        """Count the rule itself, its deletions and best swaps, and its best additions."""
        covers = covers_without_each(self.grower.engine, rule)
        choices = yield [Best(rows & cover, self.positives, heuristics) for cover in covers]
        (now, *additions), *others = (
            [Variant(stem, choice.p, choice.n)]
            + [Variant((*stem, c.condition), c.p, c.n) for c in choice.candidates if c]
            for stem, choice in zip([rule, *without_each(rule)], choices, strict=True)
        )
        return (
            now,
            [variant for variants in others for variant in variants if variant.rule],
            additions,
        )
