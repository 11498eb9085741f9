"""The last stage of most classic learners: count the rules, order them, and add the default.

`decision_list` is for rules that were learned in order. `most_reliable_first` is for rules that
were learned for each class separately, against all the other rows.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.scores import laplace
from gpurules.learners.conjunctions import without_implied
from gpurules.learners.search import (
    RULES_A_STEP,
    Search,
    together,
    unmatched,
    weigh_classes,
    weigh_sides,
)
from gpurules.learners.theory import (
    Conditions,
    Conjunction,
    ItemRule,
    Theory,
    default_rule,
    majority_rule,
)
from gpurules.rules.model import Estimate


def first_matches(masks: Iterable[Rows], rows: Rows) -> tuple[list[Rows], Rows]:
    """Return the rows that each rule is the first to match, and the rows that none matches."""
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
        # A rule without conditions matches every row, so it is the default.
        rules = rules[: rules.index(())]
    rules = [without_implied(engine, rule) for rule in rules]
    finished, rest = [], engine.all_rows
    for first in range(0, len(rules), RULES_A_STEP):
        batch = rules[first : first + RULES_A_STEP]
        reached, rest = first_matches(map(engine.cover, batch), rest)
        weights = yield from weigh_classes(engine, reached)
        for rule, by_class in zip(batch, weights, strict=True):
            if any(by_class):
                finished.append(majority_rule(rule, by_class))
    left, totals = yield from weigh_classes(engine, [rest, engine.all_rows])
    if why_empty and sum(weight > 0 for weight in totals) == 1:
        why_empty = "all rows have the same class"
    return Theory(finished, [default_rule(left, totals)], "first", estimate, why_empty=why_empty)


def rules_for(engine: Engine, label: int, rules: Sequence[Conditions]) -> Search[list[ItemRule]]:
    """Return the rules of one label, with their counts on the whole training set."""
    counts = []
    # All classes are counted in the same steps, and each condition of each rule holds a mask.
    step = max(1, min(RULES_A_STEP, engine.masks_at_once // (4 * len(engine.classes))))
    for first in range(0, len(rules), step):
        covers = [engine.cover(rule) for rule in rules[first : first + step]]
        counts += yield from weigh_sides(covers, engine.classes[label])
    return [
        ItemRule(without_implied(engine, rule), label, p, n)
        for rule, (p, n) in zip(rules, counts, strict=True)
    ]


def most_reliable_first(
    engine: Engine, by_class: Sequence[Sequence[ItemRule]], multi_label: bool, why_empty: str
) -> Search[Theory]:
    """Sort the rules of all classes by their Laplace estimate, and add the defaults."""
    rules = sorted(chain(*by_class), key=lambda rule: -laplace(rule.p, rule.n))
    if multi_label:
        defaults = yield from together(
            withholding_default(engine, label, [r.conditions for r in class_rules], engine.all_rows)
            for label, class_rules in enumerate(by_class)
        )
        return Theory(rules, defaults, "any", why_empty=why_empty)
    uncovered = unmatched(engine, [rule.conditions for rule in rules], engine.all_rows)
    left, totals = yield from weigh_classes(engine, [uncovered, engine.all_rows])
    return Theory(rules, [default_rule(left, totals)], why_empty=why_empty)


def withholding_default(
    engine: Engine, label: int, rules: Sequence[Conjunction], rows: Rows
) -> Search[ItemRule]:
    """Count the default of one of several labels a row, on the rows that its rules miss.

    This default withholds the label, so its errors are the rows that have it.
    """
    rest = unmatched(engine, rules, rows)
    ((missed, rightly_left),) = yield from weigh_sides([rest], engine.classes[label])
    return ItemRule((), label, rightly_left, missed)
