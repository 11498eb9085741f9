"""Turns Python functions into kernels, and caches their machine code.

By default Numba optimises each function, wraps it for Python and for C, and makes machine code of
it. It then does all that again in each caller. Here only a kernel that Python calls gets machine
code, which shortens the first fit.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any, ClassVar, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from gpurules.backends.arrays.threads import fewer_collections

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_ERRORS = (OSError, EOFError, UnpicklingError)
_BACKEND_SOURCES = (
    "backends/*.py",
    "backends/arrays/*.py",
    "backends/numba/*.py",
    "backends/reductions/*.py",
)
"""A change to any of these files invalidates every cached kernel."""
_OTHER_SOURCES = ("encoding/**/*.py", "prediction/**/*.py", "rules/**/*.py")
"""A change to these also invalidates the kernels that are defined outside the backends."""


def compiled(function: Function, variant: str = "", **names: Any) -> Function:
    """Compile a function that releases the GIL, and may allocate and return arrays.

    One function can be compiled in several variants. Each has its own ``variant`` name, and
    ``names`` overrides some of the globals that it reads.
    """
    return cast(Function, _Kernel(_renamed(function, variant, names), _nrt=True))


def kernel(function: Function, variant: str = "", **names: Any) -> Function:
    """`compiled`, for a function in which no array is allocated or returned, even by a callee.

    Such a function needs no reference counting, so it compiles a third sooner. It can get scratch
    space from `intrinsics.local`.
    """
    return cast(Function, _Kernel(_renamed(function, variant, names), _nrt=False))


def inlined(function: Any) -> Any:
    """Make a plain Python formula, and the functions that it calls, callable from a kernel."""
    called = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    names = {name: inlined(f) for name, f in called.items() if isinstance(f, FunctionType)}
    return _Callee(_with_globals(function, names), forceinline=True)


def callback(signature: Any, function: Any, variant: str | None, names: dict[str, Any]) -> Any:
    """Compile a `kernel` that is called by its address. The variant None is not cached on disk."""
    renamed = _renamed(function, variant or "", names)
    options = {"error_model": "numpy", "_nrt": False}
    types = (signature.args, signature.return_type)
    result: Any = CFunc(renamed, types, {}, options, _KernelCompiler)
    if variant is not None:
        result._cache = _Cache(renamed)
    result.compile()
    return result


def _renamed(function: Any, variant: str, names: dict[str, Any]) -> FunctionType:
    # Numba's cache watches only a kernel's own file, so after an update it would silently keep old
    # constants and callees from other files. The cache goes by the function's name, so the name
    # includes a digest of all those files.
    is_backend = function.__module__.startswith("gpurules.backends.")
    digest = _digest(_BACKEND_SOURCES if is_backend else _BACKEND_SOURCES + _OTHER_SOURCES)
    renamed = _with_globals(function, names)
    renamed.__qualname__ = f"{function.__name__}{variant}_{digest}"
    return renamed


def _with_globals(function: Any, names: dict[str, Any]) -> FunctionType:
    scope = function.__globals__ | names if names else function.__globals__
    return FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


@cache
def _digest(patterns: tuple[str, ...]) -> str:
    sources = sorted(path for glob in patterns for path in Path(__file__).parents[2].glob(glob))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that Python calls. It gets a wrapper and machine code."""

    def __init__(self, function: FunctionType, **options: bool) -> None:
        super().__init__(function, {}, _OPTIONS | options | {"nogil": True}, _KernelCompiler)
        self._cache, self._options = _Cache(function), options

    @cached_property
    def _callee(self) -> "_Callee":
        return _Callee(self.py_func, **self._options)

    @property
    def _numba_type_(self) -> Any:
        """Another kernel that calls this one gets the `_Callee` in its place."""
        return numba.typeof(self._callee)


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that only kernels call. It is linked into them."""

    def __init__(self, function: FunctionType, **options: bool) -> None:
        options |= _OPTIONS | {"no_cpython_wrapper": True}  # type: ignore[arg-type]
        super().__init__(function, {}, options, _CalleeCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Ignore literal values, or Numba would compile the function again for each constant."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        self.overloads[result.signature.args] = result


class _Library(JITCodeLibrary):  # type: ignore[misc]
    counts_references = True

    def _optimize_functions(self, module: Any) -> None:
        """Run this early pass only to cancel reference counts. The final pass does the rest."""
        module.data_layout = self._codegen._data_layout
        if self.counts_references:
            super()._optimize_functions(module)


class _CalleeLibrary(_Library):
    """A library that is only linked into its callers, and optimised there."""

    def _optimize_final_module(self) -> None:
        if self.counts_references:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):  # type: ignore[misc]
    library_class = _Library

    def compile_extra(self, function: FunctionType) -> Any:
        _announce()
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.counts_references = state.flags.nrt
        state.library.enable_object_caching()
        with fewer_collections():
            return super().compile_extra(function)


class _CalleeCompiler(_KernelCompiler):
    library_class = _CalleeLibrary

    def compile_extra(self, function: FunctionType) -> Any:
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers look a function up by its entry point, for which any key will do.
        result.target_context.insert_user_function(result.library, result.fndesc, [result.library])
        return result._replace(entry_point=result.library)


@cache
def _announce() -> None:
    # A progress bar replaces `sys.stderr` by a stand-in that prints above the bar.
    if sys.__stderr__ and not sys.__stderr__.closed and sys.__stderr__.isatty():
        print("gpurules is compiling its kernels, for some seconds and only once.", file=sys.stderr)


class _InUserFolder(FunctionCache):  # type: ignore[misc]
    class _impl_class(CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes: ClassVar = [
            c for c in CompileResultCacheImpl._locator_classes if "UserWide" in c.__name__
        ]


class _Cache(NullCache):  # type: ignore[misc]
    """Caches in Numba's folder, or else in the user's, or not at all if neither can be written."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def load_overload(self, *arguments: Any) -> Any:
        for folder in (FunctionCache, _InUserFolder):
            # Numba raises RuntimeError if the folder cannot be written.
            with suppress(RuntimeError, *_CACHE_ERRORS):
                if result := folder(self._function).load_overload(*arguments):
                    return result
        return None

    def save_overload(self, *arguments: Any) -> None:
        for folder in (FunctionCache, _InUserFolder):
            with suppress(RuntimeError, *_CACHE_ERRORS):
                folder(self._function).save_overload(*arguments)
                return
