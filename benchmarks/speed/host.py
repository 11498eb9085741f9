"""What a fit spends outside its backend's operations, which no faster backend can save."""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from benchmarks.speed.programs import Fit, Report
from gpurules.backends.contract import Backend
from gpurules.backends.engine import Engine
from gpurules.backends.numba.backend import NumbaBackend

N_RUNS = 3
OPERATIONS = ["__init__", *(name for name in vars(Backend) if not name.startswith("_"))]


class Stopwatch:
    """Adds up the time in some functions, which may call each other."""

    def __init__(self) -> None:
        self.seconds, self.n_calls, self._is_running = 0.0, 0, False

    def timing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            if self._is_running:
                return function(*arguments)
            self._is_running, start = True, time.perf_counter()
            result = function(*arguments)
            self.seconds += time.perf_counter() - start
            self.n_calls, self._is_running = self.n_calls + 1, False
            return result

        return timed


class HostTime(Fit):
    def report(self) -> Report:
        runs = [self._timed() for _ in range(N_RUNS)]
        steps, outside = map(statistics.median, zip(*runs, strict=True))
        return super().report() | {"steps": steps, "host_seconds": outside}

    def _timed(self) -> tuple[int, float]:
        whole, inside, steps = Stopwatch(), Stopwatch(), Stopwatch()
        methods = {name: getattr(NumbaBackend, name) for name in OPERATIONS}
        timed = {name: inside.timing(own) for name, own in methods.items() if callable(own)}
        with (
            mock.patch.multiple(NumbaBackend, **timed),
            mock.patch.object(Engine, "answer", steps.timing(Engine.answer)),
        ):
            whole.timing(self.run)()
        return steps.n_calls, whole.seconds - inside.seconds
