"""Fix a kernel's arguments once, for calls so short that finding their types would dominate."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from hedgerow.numerics.jit import COMPILED


def bound(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """Return a call of `compiled` on these very arrays. It cannot be pickled."""
    if COMPILED and hasattr(compiled, "compile"):
        compiled = compiled.compile(tuple(map(numba.typeof, arguments)))
    return partial(compiled, *arguments)


def sealed(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """Hide a bound call in a function, or River's memory gauge would wander into Numba and fail."""
    call = bound(compiled, *arguments)
    return lambda: call()
