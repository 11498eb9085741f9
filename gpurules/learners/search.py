"""Learners are sequential generators that yield requests. This gathers them into batches."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from gpurules.backends.engine import Engine
from gpurules.backends.requests import Request

Result = TypeVar("Result")

Search: TypeAlias = Generator[Sequence[Request], list[Any], Result]
"""Yields the requests of one step, is sent their replies, and at last returns a result."""


def run(engine: Engine, search: Search[Result]) -> Result:
    try:
        requests = next(search)
        while True:
            requests = search.send(engine.answer(requests))
    except StopIteration as stop:
        result: Result = stop.value
        return result


def together(searches: Iterable[Search[Result]]) -> Search[list[Result]]:
    """Advance independent searches side by side, in as many steps as the longest of them takes."""
    running: list[tuple[int, Search[Result], Any]] = [
        (position, search, None) for position, search in enumerate(searches)
    ]
    results: list[Any] = [None] * len(running)
    while True:
        batch: list[Request] = []
        waiting = []
        for position, search, replies in running:
            try:
                requests = search.send(replies)
            except StopIteration as stop:
                results[position] = stop.value
            else:
                waiting.append((position, search, slice(len(batch), len(batch) + len(requests))))
                batch += requests
        if not waiting:
            return results
        replies = yield batch
        running = [(position, search, replies[own]) for position, search, own in waiting]
