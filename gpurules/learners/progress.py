"""How far a fit has come, for whoever is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting(listener: Callable[[float], None]) -> Iterator[None]:
    """Within this context, a fit calls ``listener`` with the fraction that it has done."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Progress:
    def __init__(self, total: float) -> None:
        self._total, self._done, self._listener = total, 0.0, _listener.get()

    def reach(self, done: float) -> None:
        self.advance(max(done - self._done, 0))

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._listener is not None and self._total > 0:
            self._listener(min(self._done / self._total, 1.0))
