"""How a learner runs, the counts that many learners ask for, and how they report progress.

A *search* is a generator that yields a list of requests, is sent their replies, and returns its
result. Each yield is one *step* of the engine. `together` runs many searches side by side, so that
their requests share steps.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from operator import and_
from typing import TypeAlias, TypeVar

from gpurules.backends.arrays.threads import fewer_collections
from gpurules.backends.engine import Engine
from gpurules.backends.engine.steps import Steps
from gpurules.backends.engine.steps import together as together
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Request, Weigh
from gpurules.learners.theory import Conditions, Conjunction

RULES_A_STEP = 32
"""A step weighs at most so many rules, which bounds the masks that exist at once."""
HALF_A_ROW = 0.5
"""A smaller weight than this is no evidence for a rule."""
Result = TypeVar("Result")
Part = TypeVar("Part")
Search: TypeAlias = Steps[Request, Result]
_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def run(engine: Engine, search: Search[Result]) -> Result:
    """Answer a search's requests until it ends, and return its result."""
    try:
        with fewer_collections():
            requests = next(search)
            while True:
                requests = search.send(engine.answer(requests))
    except StopIteration as stop:
        result: Result = stop.value
        return result


def weigh_sides(covers: Sequence[Rows], positives: Rows) -> Search[list[list[float]]]:
    """Return each cover's ``[p, n]``: the weight of its positives and of its negatives."""
    replies: list[list[list[float]]] = yield [Weigh(covers, (positives, ~positives))]
    return replies[0]


def weigh_classes(engine: Engine, covers: Sequence[Rows]) -> Search[list[list[float]]]:
    """Return each cover's weight in each class."""
    replies: list[list[list[float]]] = yield [Weigh(covers, engine.classes)]
    return replies[0]


def covers_without_each(engine: Engine, rule: Conditions) -> list[Rows]:
    """Return the rule's cover, and then its cover without each condition in turn."""
    masks = [engine.where(condition) for condition in rule]
    *before, whole = accumulate(masks, and_, initial=engine.all_rows)
    *after, _ = accumulate(masks[::-1], and_, initial=engine.all_rows)
    return [whole, *map(and_, before, after[::-1])]


def without_each(rule: tuple[Part, ...]) -> list[tuple[Part, ...]]:
    """Return the rule without each of its conditions in turn."""
    return [rule[:k] + rule[k + 1 :] for k in range(len(rule))]


def unmatched(engine: Engine, rules: Sequence[Conjunction], rows: Rows) -> Rows:
    """Return those of the rows that none of the rules covers."""
    for rule in rules:
        rows -= engine.cover(rule)
    return rows


@contextmanager
def reporting(listener: Callable[[float], None]) -> Iterator[None]:
    """Within this context, a fit calls ``listener`` with the fraction that it has done."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Progress:
    """Reports the finished share of ``total`` to the listener. A total of 0 reports nothing."""

    def __init__(self, total: float) -> None:
        self._total, self._done, self._listener = total, 0.0, _listener.get()

    def reach(self, done: float) -> None:
        self.advance(max(done - self._done, 0))

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._listener is not None and self._total > 0:
            self._listener(min(self._done / self._total, 1.0))
