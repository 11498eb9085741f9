"""Growing and pruning one rule, for the learners of the reduced-error family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count
from operator import and_

from gpurules.backends import scores
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best
from gpurules.backends.scores import Heuristic
from gpurules.learners.counting import weigh_sides
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions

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
