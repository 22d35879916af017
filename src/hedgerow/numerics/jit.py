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
import numpy as np
from numba.core import event
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, overload, register_jitable, type_callable

from hedgerow.numerics.arrays import Bundle
from hedgerow.numerics.cache import KernelCache
from hedgerow.numerics.linking import LinkingCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILED: bool = not numba.config.DISABLE_JIT
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_LINKED = {"pipeline_class": LinkingCompiler, **_OPTIONS}
_INLINED = {"jit_options": {"forceinline": True, **_LINKED}, "strict": False}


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


def kernel_for(function: Function, *states: Any) -> Function:
    """Return `function` compiled for these types of state."""
    return cast(Function, _kernel_for(function, *map(type, states)))


@cache
def _kernel_for(function: Callable[..., Any], *state_types: type) -> Callable[..., Any]:
    # The cache cannot see a type from outside the package change, so those are not cached.
    ours = all(kind.__module__.startswith("hedgerow.") for kind in state_types)
    return _dispatcher(function, f"_{state_types[0].__name__}", cached=ours)


def inline(function: Function) -> Function:
    """Let compiled code call `function`, at no cost. From Python it stays an ordinary function."""
    return cast(Function, register_jitable(forceinline=True, **_LINKED)(function))


def routine(function: Function) -> Function:
    """Like `inline`, for a long function that is better compiled once and called."""
    return cast(Function, register_jitable(**_LINKED)(function))


def called(function: Function) -> Function:
    """Like `routine`, which Numba inlines after all if an `inline` function is what calls it."""
    return cast(Function, register_jitable(forceinline=False, **_LINKED)(function))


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
    overload(function, **_INLINED)(choose)
    return cast(Generic, function)


def method(name: str, default: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Return a function that calls this method of a named tuple, also in compiled code."""

    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(type(owner), name, default)(owner, *arguments)  # type: ignore[misc]

    overload(call, **_INLINED)(lambda owner, *_: getattr(owner.instance_class, name, default))
    return call


def select(bundle: Bundle, index: int) -> Bundle:
    """Replace every array in nested tuples by a view of its entry `index`."""
    if not isinstance(bundle, tuple):
        return bundle[index] if isinstance(bundle, np.ndarray) else bundle
    make: Any = getattr(bundle, "_make", tuple)
    return cast(Bundle, make(select(part, index) for part in bundle))


def for_each(function: Callable[..., None], items: tuple[Any, ...], *arguments: Any) -> None:
    """Call `function(item, *arguments)` for each item. Compiled, the items may differ in type."""
    for item in items:
        function(item, *arguments)


def _selected(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        parts = [_selected(part) for part in kind]
        return numba.types.BaseTuple.from_types(parts, getattr(kind, "instance_class", None))
    return kind.copy(ndim=kind.ndim - 1) if isinstance(kind, numba.types.Array) else kind


@type_callable(select)  # type: ignore[untyped-decorator]
def _type_select(context: Any) -> Any:
    return lambda bundle, index: _selected(bundle)


@lower_builtin(select, numba.types.Any, numba.types.Integer)  # type: ignore[untyped-decorator]
def _lower_select(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def pick(kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.BaseTuple):
            parts = [pick(part, builder.extract_value(value, i)) for i, part in enumerate(kind)]
            return context.make_tuple(builder, _selected(kind), parts)
        if not isinstance(kind, numba.types.Array):
            return value
        getitem = context.get_function(operator.getitem, _selected(kind)(kind, signature.args[1]))
        return getitem(builder, (value, values[1]))

    return pick(signature.args[0], values[0])


@infer_global(for_each)
class _TypeForEach(AbstractTemplate):  # type: ignore[misc]
    def generic(self, kinds: Any, named: Any) -> Any:
        function, items, *arguments = kinds
        for item in items:  # Compiles the call, or says what is wrong with it.
            function.get_call_type(self.context, (item, *arguments), {})
        return numba.types.none(*kinds)


@lower_builtin(for_each, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
def _lower_for_each(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    function, items, *arguments = signature.args
    for i, item in enumerate(items):
        call = function.get_call_type(context.typing_context, (item, *arguments), {})
        given = builder.extract_value(values[1], i), *values[2:]
        context.get_function(function, call)(builder, given)
    return context.get_dummy_value()
