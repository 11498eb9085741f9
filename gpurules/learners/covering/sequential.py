"""Sequential covering: of one class, and of many in RIPPER's order."""

from collections.abc import Callable

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.counting import unmatched, weigh_classes, weigh_sides
from gpurules.learners.covering.growing import Grower
from gpurules.learners.decision_list import decision_list
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions, Theory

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
