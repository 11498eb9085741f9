"""What a fit spends outside its backend's operations, which no faster backend can save."""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from benchmarks.speed.programs import Fit, Report
from gpurules.backends.contract import Backend
from gpurules.backends.engine import Engine
from gpurules.backends.numba.backend import NumbaBackend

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
        whole, inside, steps = Stopwatch(), Stopwatch(), Stopwatch()
        methods = {name: getattr(NumbaBackend, name) for name in OPERATIONS}
        timed = {name: inside.timing(own) for name, own in methods.items() if callable(own)}
        with (
            mock.patch.multiple(NumbaBackend, **timed),
            mock.patch.object(Engine, "answer", steps.timing(Engine.answer)),
        ):
            whole.timing(self.run)()
        outside = whole.seconds - inside.seconds
        return super().report() | {"steps": steps.n_calls, "host_seconds": outside}
