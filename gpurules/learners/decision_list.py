"""The last stage of the learners whose first matching rule decides."""

from collections.abc import Iterable, Sequence

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.scores import laplace
from gpurules.learners.conjunctions import without_implied
from gpurules.learners.search import (
    RULES_A_STEP,
    Search,
    recount,
    together,
    unmatched,
    weigh_classes,
    weigh_sides,
)
from gpurules.learners.theory import Conditions, ItemRule, Theory, default_rule, majority_rule
from gpurules.rules.model import Estimate


def first_matches(masks: Iterable[Rows], rows: Rows) -> tuple[list[Rows], Rows]:
    """The rows that each rule of a list is first to match, and the rows that none matches."""
    reached = []
    for mask in masks:
        reached.append(rows & mask)
        rows -= mask
    return reached, rows


def decision_list(
    engine: Engine,
    rules: Sequence[Conditions],
    why_empty: str | None,
    estimate: Estimate = "shares",
) -> Search[Theory]:
    """Give each rule, and the default, the heaviest class of the rows that it is first to match."""
    if () in rules:
        rules = rules[: rules.index(())]  # it matches every row, so it is the default
    rules = [without_implied(engine, rule) for rule in rules]
    finished, rest = [], engine.all_rows
    for first in range(0, len(rules), RULES_A_STEP):
        some = rules[first : first + RULES_A_STEP]
        reached, rest = first_matches(map(engine.cover, some), rest)
        weights = yield from weigh_classes(engine, reached)
        for rule, by_class in zip(some, weights, strict=True):
            if any(by_class):
                finished.append(majority_rule(rule, by_class))
    left, totals = yield from weigh_classes(engine, [rest, engine.all_rows])
    if why_empty and sum(weight > 0 for weight in totals) == 1:
        why_empty = "all rows have the same class"
    return Theory(finished, [default_rule(left, totals)], "first", estimate, why_empty=why_empty)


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
