"""IREP, incremental reduced error pruning (Fürnkranz and Widmer, 1994)."""

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.counting import covers_without_each, weigh_sides, without_each
from gpurules.learners.covering.growing import Grower
from gpurules.learners.covering.sequential import class_by_class
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions, Theory


def learn_irep(grower: Grower) -> Search[Theory]:
    def learn_class(rows: Rows, positives: Rows, share: float) -> Search[list[Conditions]]:
        """Prune each rule as soon as it is grown, and stop at one that is no better than none."""
        rules: list[Conditions] = []
        while True:
            growing, pruning = grower.split(rows, positives)
            grown = yield from grower.grow(growing, positives)
            rule, advantage = yield from prune(grower.engine, grown, pruning, positives)
            if not rule or advantage <= 0:
                return rules
            rules.append(rule)
            rows -= grower.engine.cover(rule)

    why_empty = "no rule was more often right than wrong on the pruning rows"
    return class_by_class(grower, learn_class, why_empty)


def prune(
    engine: Engine, rule: Conditions, pruning: Rows, positives: Rows
) -> Search[tuple[Conditions, float]]:
    """Drop the condition whose loss gives the best accuracy, as long as that does not fall.

    The accuracy is (p + N - n) / (P + N), so ``p - n`` stands for it, and is returned.
    """
    while True:
        covers = [pruning & cover for cover in covers_without_each(engine, rule)]
        whole, *shorter = [p - n for p, n in (yield from weigh_sides(covers, positives))]
        if len(rule) <= 1 or max(shorter) < whole:
            return rule, whole
        _, latest_of_best = max((value, k) for k, value in enumerate(shorter))
        rule = without_each(rule)[latest_of_best]
