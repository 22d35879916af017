"""Names for array types, and helpers for named tuples of arrays."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Record: TypeAlias = Any  # Numbers by name, which compiled code can change in place.
Records: TypeAlias = Any  # An array of those. Even one is passed so, which is ten times as quick.

Bundle = TypeVar("Bundle", bound=tuple[Any, ...])
State = TypeVar("State")


def take(bundle: Bundle, index: Any) -> Bundle:
    """Index every array of a named tuple along its first axis."""
    return type(bundle)(*(array[index] for array in bundle))


def copy(state: State) -> State:
    """Copy nested named tuples deeply. Arrays of floats come out aligned."""
    if isinstance(state, tuple):
        return type(state)(*map(copy, state))
    if not isinstance(state, np.ndarray) or state.dtype != np.float64:
        return deepcopy(state)
    aligned = aligned_zeros(state.shape)
    aligned[...] = state
    return cast(State, aligned)


def concatenate(first: Bundle, second: Bundle) -> Bundle:
    """Stack two named tuples of arrays. If the first is empty, the second is returned itself."""
    if not len(first[0]):
        return second
    return type(first)(*map(np.concatenate, zip(first, second, strict=True)))


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Return zeros that start on a cache line and share none with another array."""
    size = math.prod(shape)
    spare = np.zeros(size + 32)
    start = 8 + -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(shape)


def record_type(**fields: Any) -> np.dtype[Any]:
    """Each field is `int`, `float`, or (`float`, length)."""
    return np.dtype((np.record, np.dtype([*fields.items()], align=True)))


def elementwise(kernel: Callable[..., None], *arrays: ArrayLike) -> Floats:
    """Broadcast the arrays, and return what `kernel(*flat copies, out)` writes, in their shape."""
    together = np.broadcast_arrays(*arrays)
    out = np.empty(together[0].shape)
    kernel(*(array.astype(np.float64).flatten() for array in together), out.reshape(-1))
    return out


def owned(array: NDArray[Any]) -> NDArray[Any]:
    """Return a contiguous, writable array: Numba compiles anew for every other kind."""
    return np.require(array, requirements=["C", "W"])
