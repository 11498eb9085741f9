"""The last stage of the learners that learn each class on its own, against all other rows."""

from collections.abc import Sequence

from gpurules.backends.engine import Engine
from gpurules.backends.scores import laplace
from gpurules.learners.counting import recount, unmatched, weigh_classes, weigh_sides
from gpurules.learners.implied import without_implied
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conditions, ItemRule, Theory, default_rule


def rules_for(engine: Engine, label: int, rules: Sequence[Conditions]) -> Search[list[ItemRule]]:
    """The rules with their counts on the whole training set."""
    counts = yield from recount(engine, rules, engine.classes[label])
    return [
        ItemRule(without_implied(engine, rule), label, p, n)
        for rule, (p, n) in zip(rules, counts, strict=True)
    ]


def most_reliable_first(
    engine: Engine, by_class: Sequence[Sequence[ItemRule]], multi_label: bool, why_empty: str
) -> Search[Theory]:
    """Sort all classes' rules by their Laplace estimate. Then add the defaults."""
    rules = sorted((rule for own in by_class for rule in own), key=lambda r: -laplace(r.p, r.n))
    if multi_label:
        defaults = yield from together(
            _withhold(engine, label, own) for label, own in enumerate(by_class)
        )
        return Theory(rules, defaults, "any", why_empty=why_empty)
    uncovered = unmatched(engine, [rule.conditions for rule in rules], engine.all_rows)
    left, totals = yield from weigh_classes(engine, [uncovered, engine.all_rows])
    return Theory(rules, [default_rule(left, totals)], why_empty=why_empty)


def _withhold(engine: Engine, label: int, rules: Sequence[ItemRule]) -> Search[ItemRule]:
    """The default of a label is to withhold it, so its errors are the rows that have it."""
    rest = unmatched(engine, [rule.conditions for rule in rules], engine.all_rows)
    ((missed, rightly_left),) = yield from weigh_sides([rest], engine.classes[label])
    return ItemRule((), label, rightly_left, missed)
