"""REP, reduced error pruning (Brunk and Pazzani, 1991)."""

from dataclasses import replace

from gpurules.backends.handles.rows import Rows
from gpurules.learners.counting import weigh_sides
from gpurules.learners.covering.deletions import Disjunction, Pruner
from gpurules.learners.covering.growing import Grower
from gpurules.learners.covering.sequential import class_by_class, covering_set
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions, Theory


def learn_rep(grower: Grower, min_coverage: float) -> Search[Theory]:
    def learn_class(rows: Rows, positives: Rows, share: float) -> Search[list[Conditions]]:
        """Split once, overfit the growing set on purpose, and simplify on the pruning set."""
        growing, pruning = grower.split(rows, positives)
        ((total_p, _),) = yield from weigh_sides([growing], positives)
        grow = replace(grower, min_weight=min_coverage * total_p).grow
        rules = yield from covering_set(
            grower.engine, growing, positives, lambda left, _: grow(left, positives)
        )
        return (yield from simplify(Disjunction(grower.engine, rules), pruning, positives))

    return class_by_class(grower, learn_class, "no rule raised the accuracy on the pruning rows")


def simplify(theory: Disjunction, pruning: Rows, positives: Rows) -> Search[list[Conditions]]:
    """Drop a rule, or a rule's last condition, as long as the theory's accuracy does not fall."""
    pruner = Pruner(theory, pruning, positives, lambda rule: [rule[:-1]], lambda errors, _: errors)
    while (best := (yield from pruner.cheapest_of_all())) and best.cost <= 0:
        while best and best.cost <= 0:
            best = yield from pruner.delete(best)
    return theory.remaining()
