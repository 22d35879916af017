"""The one place that holds Numba's options.

Compiled code never allocates: callers pass every buffer. That lets reference counting be
switched off, so slicing an array or passing a tuple of arrays costs nothing.
"""

import inspect
import operator
import os
import types
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, singledispatch
from typing import Any, Protocol, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic, overload, register_jitable

from hedgerow.numerics.arrays import Bundle, take
from hedgerow.numerics.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILED: bool = not numba.config.DISABLE_JIT
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _dispatcher(function: Function, label: str, cached: bool) -> Function:
    # The cache file is named after the function, so a renamed copy gets a file of its own.
    renamed = types.FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}{label}"
    renamed.__doc__ = function.__doc__
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(renamed)
    if COMPILED and cached and os.environ.get("HEDGEROW_CACHE") != "0":
        with suppress(RuntimeError):  # No folder is writable: each process compiles for itself.
            dispatcher._cache = KernelCache(renamed)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _dispatcher(function, "", cached=True)


def kernel_for(function: Function, state: Any) -> Function:
    """Return `function` compiled for this type of state."""
    return cast(Function, _kernel_for(function, state.__class__))


@cache
def _kernel_for(function: Callable[..., Any], state_type: type) -> Callable[..., Any]:
    # The cache cannot see a type from outside the package change, so those are not cached.
    ours = state_type.__module__.startswith("hedgerow.")
    return _dispatcher(function, f"_{state_type.__name__}", cached=ours)


def inline(function: Function) -> Function:
    """Let compiled code call `function`, at no cost. From Python it stays an ordinary function."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Like `inline`, for a long function that is better compiled once and called."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def watching_compiler(
    started: Callable[[], None], ended: Callable[[], None]
) -> AbstractContextManager[Any]:
    """Within the block, call these before and after each function is compiled."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, compilation: Any) -> None:
            started()

        def on_end(self, compilation: Any) -> None:
            ended()

    return event.install_listener("numba:compile", Listener())  # type: ignore[no-any-return]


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
