"""Which backend runs a fit, and which device holds the user's data."""

import importlib
import importlib.metadata
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from numbers import Integral
from typing import NamedTuple

from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.engine import Engine
from gpurules.backends.losses import FixedPoint
from gpurules.backends.reference.backend import ArrayBackend
from gpurules.backends.reference.local import LocalBackend
from gpurules.errors import BackendError, InputError

# The size of a job is its entries times the classes that need rules. Below these sizes a backend
# does not earn back its start-up. docs/backends.md has the measurements behind the GPU's.
NUMBA_FROM_SIZE = 4 * 10**6
GPU_FROM_SIZE = 3 * 10**8
SEQUENTIAL_GPU_FROM_ENTRIES = 10**8


class Effort(NamedTuple):
    """What a learner will ask of its backend, as far as ``"auto"`` needs to know."""

    counting: int = 1
    """How much counting its search may need, as a multiple of an ordinary fit's."""
    is_sequential: bool = False
    """Whether it takes thousands of small steps, as a learner of one rule at a time does."""
    keeps_scores: bool = False
    """Whether it fits an additive model."""


ORDINARY = Effort()


class Availability(NamedTuple):
    """Whether a backend can run on this machine."""

    name: str
    available: bool
    detail: str
    """What the backend runs on, or why it cannot run."""


def survey() -> list[Availability]:
    """Report which backends can run here, and why the others cannot."""
    numpy = Availability("numpy", True, f"NumPy {importlib.metadata.version('numpy')}")
    return [numpy, _probe_numba(), _probe_cupy(None)]


@contextmanager
def open_engine(
    matrix: ItemMatrix,
    labels: Labels,
    weights: Weights,
    backend: str = "auto",
    n_jobs: int | None = None,
    memory_budget: int | None = None,
    effort: Effort = ORDINARY,
) -> Iterator[Engine]:
    """Open an engine on the chosen backend. Only ``"auto"`` may fall back to another."""
    check_settings(backend, n_jobs, memory_budget)
    opened = open_backend(matrix, labels, weights, backend, n_jobs, memory_budget, effort)
    with opened.device.active(), closing(Engine(opened, FixedPoint.of(weights))) as engine:
        yield engine


def open_backend(
    matrix: ItemMatrix,
    labels: Labels,
    weights: Weights,
    backend: str,
    n_jobs: int | None,
    memory_budget: int | None,
    effort: Effort = ORDINARY,
) -> LocalBackend:
    size = matrix.n_entries * max(labels.n_outputs - 1, 1)
    suits_a_gpu = backend == "auto" and _suits_a_gpu(matrix, size, effort)
    if backend.startswith("cupy") or (suits_a_gpu and _probe_cupy(None).available):
        from gpurules.backends.cuda.backend import open_cuda

        settings = (_gpu_number(backend), memory_budget, effort.keeps_scores * labels.n_outputs)
        try:
            return open_cuda(matrix, labels, weights, *settings)
        # The fit needs more memory than the card has.
        except BackendError:
            if backend != "auto":
                raise
    started = "gpurules.backends.numba.backend" in sys.modules
    suits_numba = backend == "auto" and (started or size * effort.counting >= NUMBA_FROM_SIZE)
    if backend == "numba" or (suits_numba and has_numba()):
        from gpurules.backends.numba.backend import NumbaBackend

        return NumbaBackend(matrix, labels, weights, n_jobs)
    return ArrayBackend(matrix, labels, weights, HOST, memory_budget)


def _suits_a_gpu(matrix: ItemMatrix, size: int, effort: Effort) -> bool:
    if effort.is_sequential and matrix.n_entries < SEQUENTIAL_GPU_FROM_ENTRIES and has_numba():
        # Numba finishes such a small step before a GPU would have launched its kernels.
        return False
    return matrix.device is not HOST or size >= GPU_FROM_SIZE


def is_numba_loaded() -> bool:
    """Whether Numba is imported already, so that using a kernel costs no import."""
    return "gpurules.backends.numba.kernels" in sys.modules


def has_numba() -> bool:
    return _probe_numba().available


def usable_gpu(backend: str) -> Device | None:
    """The GPU that the backend's name stands for, if the kernels run on it."""
    from gpurules.backends.cuda.backend import gpu

    number = _gpu_number(backend)
    return gpu(number) if _probe_cupy(number).available else None


def device_of(data: object) -> Device:
    """The device that holds a user's array or sparse matrix. Only CuPy data imports CuPy."""
    if type(data).__module__.partition(".")[0] not in ("cupy", "cupyx"):
        return HOST
    from gpurules.backends.cuda.cupy_device import CupyDevice

    return CupyDevice.holding(data)


def check_name(backend: object) -> str:
    if not isinstance(backend, str) or not re.fullmatch(r"auto|numpy|numba|cupy(:\d+)?", backend):
        hint = ". Dask input runs on its cluster, and this names the workers' own backend"
        raise InputError(
            f"unknown backend {backend!r}: use 'auto', 'numpy', 'numba', 'cupy' or 'cupy:N'"
            + hint * (backend == "dask")
        )
    return backend


def check_settings(backend: object, n_jobs: object, memory_budget: object) -> None:
    """Refuse settings that cannot work, before any slow work is done."""
    backend = check_name(backend)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if memory_budget is not None and not (
        isinstance(memory_budget, Integral) and int(memory_budget) > 0
    ):
        raise InputError(f"memory_budget must be None or a number of bytes, not {memory_budget!r}")
    if backend in ("auto", "numpy"):
        return
    state = _probe_numba() if backend == "numba" else _probe_cupy(_gpu_number(backend))
    if not state.available:
        raise BackendError(f"backend {backend!r} cannot run here: {state.detail}")


def _gpu_number(backend: str) -> int | None:
    _, _, number = backend.partition(":")
    return int(number) if number else None


@cache
def _probe_numba() -> Availability:
    try:
        numba = importlib.import_module("numba")
    except ImportError as error:
        return Availability("numba", False, f"{error}; install the extra 'fast'")
    if numba.config.DISABLE_JIT:  # The kernels use intrinsics, so they cannot run as Python.
        return Availability("numba", False, "NUMBA_DISABLE_JIT is set")
    return Availability("numba", True, f"Numba {numba.__version__}")


def _probe_cupy(number: int | None) -> Availability:
    from gpurules.backends.cuda.backend import probe

    return Availability("cupy", *probe(number))
