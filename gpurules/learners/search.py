"""Learners are sequential generators that yield requests. This gathers them into batches."""

from typing import TypeAlias, TypeVar

from gpurules.backends.arrays.threads import fewer_collections
from gpurules.backends.engine import Engine
from gpurules.backends.engine.steps import Steps, together
from gpurules.backends.requests import Request

__all__ = ["Search", "run", "together"]

Result = TypeVar("Result")

Search: TypeAlias = Steps[Request, Result]


def run(engine: Engine, search: Search[Result]) -> Result:
    try:
        with fewer_collections():
            requests = next(search)
            while True:
                requests = search.send(engine.answer(requests))
    except StopIteration as stop:
        result: Result = stop.value
        return result
