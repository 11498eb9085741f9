"""The questions that many learners ask, as searches of one or a few steps."""

from collections.abc import Sequence
from itertools import accumulate
from operator import and_
from typing import TypeVar

from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Weigh
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions, Conjunction

Part = TypeVar("Part")

RULES_A_STEP = 32  # bounds the masks that are alive at once
HALF_A_ROW = 0.5  # less weight than this is no evidence for a rule


def weigh_sides(covers: Sequence[Rows], positives: Rows) -> Search[list[list[float]]]:
    """Each cover's ``[p, n]``."""
    replies: list[list[list[float]]] = yield [Weigh(covers, (positives, ~positives))]
    return replies[0]


def weigh_classes(engine: Engine, covers: Sequence[Rows]) -> Search[list[list[float]]]:
    """Each cover's weight in each class."""
    replies: list[list[list[float]]] = yield [Weigh(covers, engine.classes)]
    return replies[0]


def recount(
    engine: Engine, rules: Sequence[Conditions], positives: Rows
) -> Search[list[list[float]]]:
    """Each rule's ``[p, n]`` on the whole training set."""
    counts = []
    # All classes recount together, and each condition of each rule holds a mask.
    step = max(1, min(RULES_A_STEP, engine.masks_at_once // (4 * len(engine.classes))))
    for first in range(0, len(rules), step):
        covers = [engine.cover(rule) for rule in rules[first : first + step]]
        counts += yield from weigh_sides(covers, positives)
    return counts


def covers_without_each(engine: Engine, rule: Conditions) -> list[Rows]:
    """The rule's cover, and then its cover without each of its conditions in turn."""
    masks = [engine.where(condition) for condition in rule]
    *before, whole = accumulate(masks, and_, initial=engine.all_rows)
    *after, _ = accumulate(masks[::-1], and_, initial=engine.all_rows)
    return [whole, *map(and_, before, after[::-1])]


def without_each(rule: tuple[Part, ...]) -> list[tuple[Part, ...]]:
    """The rule without each of its conditions in turn."""
    return [rule[:k] + rule[k + 1 :] for k in range(len(rule))]


def unmatched(engine: Engine, rules: Sequence[Conjunction], rows: Rows) -> Rows:
    """Those of the rows that none of the rules covers."""
    for rule in rules:
        rows -= engine.cover(rule)
    return rows
