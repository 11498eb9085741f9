"""Generators that work in steps, such as a learner's search or a question to a cluster."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

Asked = TypeVar("Asked")
Result = TypeVar("Result")

Steps: TypeAlias = Generator[Sequence[Asked], list[Any], Result]
"""A generator that yields each step's requests, is sent their replies, and returns a result."""


def together(searches: Iterable[Steps[Asked, Result]]) -> Steps[Asked, list[Result]]:
    """Advance independent searches side by side, in as many steps as the longest of them takes."""
    running: list[tuple[int, Steps[Asked, Result], Any]] = [
        (position, search, None) for position, search in enumerate(searches)
    ]
    results: list[Any] = [None] * len(running)
    while True:
        batch: list[Asked] = []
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
        running = [(position, search, replies[span]) for position, search, span in waiting]
