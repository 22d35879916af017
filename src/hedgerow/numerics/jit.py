"""The one place that holds Numba's options.

Compiled code never allocates: callers pass every buffer. That lets reference counting be
switched off, so slicing an array or passing a tuple of arrays costs nothing.
"""

import hashlib
import inspect
import operator
import os
import types
from collections.abc import Callable
from functools import cache, singledispatch
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, overload, register_jitable

from hedgerow.numerics.arrays import Bundle, take

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILED: bool = not numba.config.DISABLE_JIT
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _sources_digest() -> str:
    """Fingerprint all compiled code; Numba itself watches only a kernel's own file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = (b"@kernel", b"@inline", b".register", b"@_lower")
    compiled = b"".join(source for source in sources if any(mark in source for mark in marks))
    return hashlib.sha256(compiled).hexdigest()[:10]


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load machine code without first importing all of the compiler, SciPy's BLAS included.

        That is a quarter of a small command's time. Kernels never allocate, so they need none of
        the symbols that it would define, and compiling does it anyway.
        """
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _dispatcher(function: Function, label: str, cached: bool) -> Function:
    # The cache file is named after the function, so a renamed copy gets a file of its own.
    renamed = types.FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}{label}_{_sources_digest()}"
    renamed.__doc__ = function.__doc__
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(renamed)
    if COMPILED and cached and os.environ.get("HEDGEROW_CACHE") != "0":
        try:
            dispatcher._cache = _Cache(renamed)
        except RuntimeError:  # No folder is writable: each process compiles for itself.
            return cast(Function, dispatcher)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _dispatcher(function, "", cached=True)


def kernel_for(function: Function, state: Any) -> Function:
    """Return `function` compiled for this type of state."""
    return cast(Function, _kernel_for(function, state.__class__))


@cache
def _kernel_for(function: Callable[..., Any], state_type: type) -> Callable[..., Any]:
    # The digest cannot see a type from outside the package change, so those are not cached.
    ours = state_type.__module__.startswith("hedgerow.")
    return _dispatcher(function, f"_{state_type.__name__}", cached=ours)


def inline(function: Function) -> Function:
    """Let compiled code call `function`, at no cost. From Python it stays an ordinary function."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Like `inline`, for a long function that is better compiled once and called."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


class Generic(Protocol):
    def __call__(self, *arguments: Any) -> Any: ...
    def dispatch(self, state_type: type) -> Callable[..., Any]: ...
    def register(self, state_type: type) -> Callable[[Function], Function]: ...


def generic(default: Callable[..., Any]) -> Generic:
    """Make a `functools.singledispatch` function that compiled code can call as well.

    The first argument is a named tuple, and the choice is made at compile time.
    """
    function = singledispatch(default)

    def choose(state: Any, *rest: Any) -> Any:
        return function.dispatch(state.instance_class)

    choose.__signature__ = inspect.signature(default)  # type: ignore[attr-defined]
    overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
    return cast(Generic, function)


def select(bundle: Bundle, index: int) -> Bundle:
    """Return views of entry `index` of every array in a named tuple."""
    return take(bundle, index)


def _select(typing_context: Any, bundle: Any, index: Any) -> Any:
    members = [array.copy(ndim=array.ndim - 1) for array in bundle]
    views = numba.types.BaseTuple.from_types(members, bundle.instance_class)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picked = [
            context.get_function(operator.getitem, view(array, index))(
                builder, (builder.extract_value(values[0], position), values[1])
            )
            for position, (array, view) in enumerate(zip(bundle, members, strict=True))
        ]
        return context.make_tuple(builder, views, picked)

    return views(bundle, index), build


_select_views = intrinsic(_select)
overload(select, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(
    lambda bundle, index: lambda bundle, index: _select_views(bundle, index)
)
