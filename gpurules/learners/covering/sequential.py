"""Sequential covering: of one class, and of many in RIPPER's order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count
from operator import and_

from gpurules.backends import scores
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best
from gpurules.backends.scores import Heuristic
from gpurules.learners.decision_list import decision_list
from gpurules.learners.search import Progress, Search, unmatched, weigh_classes, weigh_sides
from gpurules.learners.theory import Conditions, Theory

FOLDS = 3  # one prunes, and the others grow

Merit = Callable[[float, float, float, float], float]
"""How good a rule is on the pruning set, from its p and n, and that set's P and N."""


def forms_of(negation: bool) -> int:
    forms = scores.PRESENT | scores.THRESHOLDS | scores.MISSING
    return forms | scores.ABSENT if negation else forms


@dataclass(frozen=True)
class Grower:
    engine: Engine
    negation: bool
    max_conditions: int | None
    seed: int
    min_weight: float = 0.0
    priors: tuple[float, float] = (0.0, 0.0)
    """Of the gain, as in `Heuristic`. Without any, it is FOIL's."""
    _split_numbers: Iterator[int] = field(default_factory=count)

    def split(self, rows: Rows, positives: Rows) -> tuple[Rows, Rows]:
        """A fresh stratified split into a growing and a pruning set."""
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
        """Keep the best prefix of the rule; the shortest of equals."""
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


LearnClass = Callable[[Rows, Rows, float], Search[list[Conditions]]]
"""From the remaining rows, the positives, and their share among this class and the later ones."""


def covering_set(
    engine: Engine,
    rows: Rows,
    positives: Rows,
    learn_rule: Callable[[Rows, float], Search[Conditions]],
) -> Search[list[Conditions]]:
    """Add rules until every positive is covered, or `learn_rule` finds no condition.

    It is given all the negatives with the positives that are left, and the weight of these.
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
    """Learn from the rarest class up, removing covered rows. The heaviest gets the default."""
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
            own = yield from learn_class(remaining, engine.classes[label], share)
            rules += own
            remaining = unmatched(engine, own, remaining)
            still_to_come -= totals[label]
            progress.advance(totals[label])
    return (yield from decision_list(engine, rules, why_empty))
