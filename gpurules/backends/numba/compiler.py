"""How a Python function becomes a kernel, and where its machine code is kept.

Numba optimises each function, wraps it for Python and for C, and makes machine code of it. It then
does all that again in each caller. Here only a kernel that Python calls gets machine code.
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
_OTHER_SOURCES = ("encoding/**/*.py", "prediction/**/*.py", "rules/**/*.py")


def compiled(function: Function, variant: str = "", **names: Any) -> Function:
    """A function that releases the GIL, and may make and return arrays.

    A ``variant`` of it finds other things under some of its global ``names``.
    """
    return cast(Function, _Kernel(_renamed(function, variant, names), _nrt=True))


def kernel(function: Function, variant: str = "", **names: Any) -> Function:
    """`compiled`, for a function that neither makes nor returns an array, and calls none that does.

    It counts no references, so it compiles a third sooner. `intrinsics.local` gives it scratch.
    """
    return cast(Function, _Kernel(_renamed(function, variant, names), _nrt=False))


def inlined(function: Any) -> Any:
    """A plain Python formula, and the functions that it calls, for use in a kernel."""
    called = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    names = {name: inlined(f) for name, f in called.items() if isinstance(f, FunctionType)}
    return _Callee(_with_globals(function, names), forceinline=True)


def callback(signature: Any, function: Any, variant: str | None, names: dict[str, Any]) -> Any:
    """A `kernel` that others call by its address. The variant None is not kept on disk."""
    renamed = _renamed(function, variant or "", names)
    options = {"error_model": "numpy", "_nrt": False}
    types = (signature.args, signature.return_type)
    result: Any = CFunc(renamed, types, {}, options, _KernelCompiler)
    if variant is not None:
        result._cache = _Cache(renamed)
    result.compile()
    return result


def _renamed(function: Any, variant: str, names: dict[str, Any]) -> FunctionType:
    # Numba's cache watches only a kernel's own file, and after an update would silently keep the
    # old constants and callees of other files. It goes by name, so the name follows them all.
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
    """A function as Python calls it."""

    def __init__(self, function: FunctionType, **options: bool) -> None:
        super().__init__(function, {}, _OPTIONS | options | {"nogil": True}, _KernelCompiler)
        self._cache, self._options = _Cache(function), options

    @cached_property
    def _callee(self) -> "_Callee":
        return _Callee(self.py_func, **self._options)

    @property
    def _numba_type_(self) -> Any:
        """This is what another kernel gets when it names this one."""
        return numba.typeof(self._callee)


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """A function as a kernel calls it."""

    def __init__(self, function: FunctionType, **options: bool) -> None:
        options |= _OPTIONS | {"no_cpython_wrapper": True}  # type: ignore[arg-type]
        super().__init__(function, {}, options, _CalleeCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it again for each constant that it is given."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        self.overloads[result.signature.args] = result


class _Library(JITCodeLibrary):  # type: ignore[misc]
    counts_references = True

    def _optimize_functions(self, module: Any) -> None:
        """This early pass serves to cancel reference counts. The final one does all the rest."""
        module.data_layout = self._codegen._data_layout
        if self.counts_references:
            super()._optimize_functions(module)


class _CalleeLibrary(_Library):
    """It is only ever linked into its callers, and optimised there."""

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
    """Numba's cache folder, and then the user's. If neither can be written, the fit goes on."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def load_overload(self, *arguments: Any) -> Any:
        for folder in (FunctionCache, _InUserFolder):
            with suppress(RuntimeError, *_CACHE_ERRORS):  # RuntimeError: it cannot be written
                if result := folder(self._function).load_overload(*arguments):
                    return result
        return None

    def save_overload(self, *arguments: Any) -> None:
        for folder in (FunctionCache, _InUserFolder):
            with suppress(RuntimeError, *_CACHE_ERRORS):
                folder(self._function).save_overload(*arguments)
                return
