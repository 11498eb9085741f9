"""The last stage of the learners whose first matching rule decides."""

from collections.abc import Iterable, Sequence

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.counting import RULES_A_STEP, weigh_classes
from gpurules.learners.implied import without_implied
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions, Theory, default_rule, majority_rule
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
