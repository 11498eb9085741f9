"""Where data is encoded: on a GPU or on the host, on how many threads, and whether by Numba.

The choice never changes a result, only the time that it takes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.arrays.threads import in_threads
from gpurules.backends.engine.hardware import Hardware
from gpurules.backends.engine.selection import has_numba, is_numba_loaded
from gpurules.errors import BackendError

Result = TypeVar("Result")

FROM_SIZE = 1 << 24
"""Work on fewer characters or entries than this does not earn back the time to load Numba."""
FROM_SIZE_ONCE_LOADED = 1 << 20
"""Smaller work than this is not worth the seconds that a kernel may take to compile."""


def pay_for(size: int) -> bool:
    """Whether compiled kernels pay for work on this many characters or entries.

    Modules of kernels import Numba, so import one only where this returns True.
    """
    return size >= (FROM_SIZE_ONCE_LOADED if is_numba_loaded() else FROM_SIZE) and has_numba()


class Workers(Protocol):
    """Runs a step on each part of the data, so that one driver serves threads and Dask alike.

    A `Site` returns the results themselves. A `Cluster` returns futures, which stay on its workers
    until `fetch` or `gather` asks for them.
    """

    def map(self, work: Callable[..., Any], /, *each: Sequence[Any], **same: Any) -> list[Any]: ...

    def submit(self, work: Callable[..., Any], /, *arguments: Any) -> Any: ...

    def fetch(self, result: Any, /) -> Any: ...

    def gather(self, results: Sequence[Any], /) -> list[Any]: ...


@dataclass(frozen=True)
class Site:
    """The device and the threads of this process that do a piece of work."""

    device: Device = HOST
    spare_bytes: int = 0
    """The memory that a GPU has beyond the least that the work needs."""
    n_threads: int = 1
    is_compiled: bool = False

    def map(self, work: Callable[..., Any], /, *arguments: Sequence[Any], **same: Any) -> list[Any]:
        # The current GPU is a setting of each thread, so a single thread drives it.
        n_threads = self.n_threads if self.device is HOST else 1
        calls = zip(*arguments, strict=True)
        return in_threads(lambda each: work(*each, **same), list(calls), n_threads)

    def submit(self, work: Callable[..., Any], /, *arguments: Any) -> Any:
        return work(*arguments)

    def fetch(self, result: Any) -> Any:
        return result

    def gather(self, results: Sequence[Any]) -> list[Any]:
        return list(results)


def on_gpu_or_host(
    work: Callable[[Site], Result],
    hardware: Hardware,
    size: int,
    bytes_needed: int,
    home: Device = HOST,
) -> Result:
    """Do the work on a GPU if the hardware offers one and the work fits, and else on the host.

    ``size`` measures the work in bytes of text, and ``bytes_needed`` is the least GPU memory that
    it takes. If ``work`` raises `BackendError` on the GPU, as it does when memory runs out, the
    host starts again. Data whose ``home`` is a GPU is always worked on there.
    """
    device = hardware.device_for(size) if home is HOST else home
    if device is not HOST:
        spare_bytes = hardware.room_on(device) - bytes_needed
        if home is not HOST:
            return work(Site(device, max(spare_bytes, 0)))
        if spare_bytes >= 0:
            with suppress(BackendError), device.active():
                return work(Site(device, spare_bytes))
    return work(Site())
