"""What RIPPER, REP, IREP and Swap-1 share: growing and pruning a rule, and covering the classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count
from operator import and_

from gpurules.backends import scores
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best
from gpurules.backends.scores import Heuristic
from gpurules.learners.conjunctions import forms_of
from gpurules.learners.decision_list import decision_list
from gpurules.learners.search import Progress, Search, unmatched, weigh_classes, weigh_sides
from gpurules.learners.theory import Conditions, Theory

FOLDS = 3
"""One fold is the pruning set, and the others are the growing set."""
Merit = Callable[[float, float, float, float], float]
"""Scores a rule from its ``p`` and ``n`` on the pruning set, and that set's totals."""
LearnClass = Callable[[Rows, Rows, float], Search[list[Conditions]]]
"""Learns one class's rules. It is given the remaining rows, the class's rows, and the class's share
of the weight of the classes that are still to be learned."""


@dataclass(frozen=True)
class Grower:
    engine: Engine
    negation: bool
    max_conditions: int | None
    seed: int
    min_weight: float = 0.0
    priors: tuple[float, float] = (0.0, 0.0)
    """The pseudo-counts in the gain, as in `Heuristic`. With none, it is FOIL's gain."""
    _split_numbers: Iterator[int] = field(default_factory=count)

    def split(self, rows: Rows, positives: Rows) -> tuple[Rows, Rows]:
        """Make a fresh stratified split into a growing and a pruning set."""
        seed = (self.seed << 32) + next(self._split_numbers)
        pruning = self.engine.sample([rows & positives, rows & ~positives], seed, FOLDS)
        return rows & ~pruning, rows & pruning

    def grow(self, rows: Rows, positives: Rows, rule: Conditions = ()) -> Search[Conditions]:
        """Add the condition of highest gain until no negative is covered, or none gains."""
        gain = Heuristic(scores.GAIN, forms_of(self.negation), *self.priors)
        cover = rows & self.engine.cover(rule)
        while len(rule) != self.max_conditions:
            (choice,) = yield [Best(cover, positives, (gain,))]
            (best,) = choice.candidates
            if best is None or best.p < self.min_weight:
                break
            rule += (best.condition,)
            if best.n == 0:
                break
            cover &= self.engine.where(best.condition)
        return rule

    def prune(
        self, rule: Conditions, rows: Rows, positives: Rows, merit: Merit
    ) -> Search[Conditions]:
        """Keep the best prefix of the rule. A tie goes to the shortest."""
        prefixes = list(accumulate(map(self.engine.where, rule), and_, initial=rows))
        (total_p, total_n), *counts = yield from weigh_sides(prefixes, positives)
        if total_p + total_n == 0:
            return rule
        merits = [scores.laplace(total_p, total_n)]
        merits += [merit(p, n, total_p, total_n) for p, n in counts]
        return rule[: merits.index(max(merits))]


def laplace_merit(p: float, n: float, total_p: float, total_n: float) -> float:
    return float(scores.laplace(p, n))


def accuracy(p: float, n: float, total_p: float, total_n: float) -> float:
    return (p + total_n - n) / (total_p + total_n)


def covering_set(
    engine: Engine,
    rows: Rows,
    positives: Rows,
    learn_rule: Callable[[Rows, float], Search[Conditions]],
) -> Search[list[Conditions]]:
    """Add rules until every positive is covered, or ``learn_rule`` finds no condition.

    ``learn_rule`` is given all the negatives with the uncovered positives, and the latter's weight.
    """
    rules: list[Conditions] = []
    while True:
        ((left, _),) = yield from weigh_sides([rows], positives)
        rule = (yield from learn_rule(rows, left)) if left else ()
        if not rule:
            return rules
        rules.append(rule)
        rows -= engine.cover(rule) & positives


def class_by_class(grower: Grower, learn_class: LearnClass, why_empty: str) -> Search[Theory]:
    """Learn the classes from the rarest up, removing covered rows. The heaviest is the default."""
    engine = grower.engine
    if not grower.negation:
        why_empty += "; if a class is marked by what its rows lack, try negation=True"
    (totals,) = yield from weigh_classes(engine, [engine.all_rows])
    *order, _ = sorted(range(len(totals)), key=lambda label: (totals[label], -label))
    progress, still_to_come = Progress(sum(totals) - max(totals)), sum(totals)
    rules: list[Conditions] = []
    remaining = engine.all_rows
    for label in order:
        if totals[label] > 0:
            share = totals[label] / still_to_come
            class_rules = yield from learn_class(remaining, engine.classes[label], share)
            rules += class_rules
            remaining = unmatched(engine, class_rules, remaining)
            still_to_come -= totals[label]
            progress.advance(totals[label])
    return (yield from decision_list(engine, rules, why_empty))
