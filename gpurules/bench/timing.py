"""The time of one fit, under a cap."""

import _thread
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpurules.rule_set import RuleSet

LONG_FIT_SECONDS = 2  # a shorter fit is timed three times


class OutOfTime(Exception):
    pass


class Timing(NamedTuple):
    seconds: float
    """The median or, for a fit that was stopped, the cap."""
    models: tuple[RuleSet, ...]
    """One for each fit that finished."""

    @property
    def capped(self) -> bool:
        return not self.models


def time_fits(fit: Callable[[], RuleSet], cap: float) -> Timing:
    try:
        with time_limit(cap):
            runs = [_timed(fit)]
    except OutOfTime:
        return Timing(cap, ())
    if runs[0][0] < LONG_FIT_SECONDS:
        runs += [_timed(fit), _timed(fit)]
    seconds, models = zip(*runs, strict=True)
    return Timing(statistics.median(seconds), models)


def same_rules(timings: Iterable[Timing]) -> bool | None:
    """None if fewer than two of the timings have rules to compare."""
    finished = [timing.models for timing in timings if not timing.capped]
    if any(model != finished[0][0] for models in finished for model in models):
        return False
    return True if len(finished) > 1 else None


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `OutOfTime` in the main thread, once the call that it is in returns to Python."""

    def interrupt(*_: object) -> None:
        raise OutOfTime

    # Windows has no alarm, so a timer simulates a signal that every system has.
    previous = signal.signal(signal.SIGABRT, interrupt)
    timer = threading.Timer(
        min(seconds, threading.TIMEOUT_MAX), _thread.interrupt_main, [signal.SIGABRT]
    )
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGABRT, previous)


def _timed(fit: Callable[[], RuleSet]) -> tuple[float, RuleSet]:
    start = time.perf_counter()
    model = fit()
    return time.perf_counter() - start, model
