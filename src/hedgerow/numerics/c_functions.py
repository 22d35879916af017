"""Let kernels call a Python function of two numbers, through an address given at run time.

So a kernel is compiled once for all such functions, and stays cached.
"""

import ctypes
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from hedgerow.numerics.arrays import Ints
from hedgerow.numerics.jit import COMPILED
from hedgerow.numerics.lanes import WIDTH, Lanes

Formula = Callable[[float, float], float]
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double)
_SIGNATURE = "float64(float64, float64)"
_CALLS_WORTH_COMPILING = 100_000  # These take about as long as compiling does.


class CFunction:
    """Keeps in `address[0]` a C function that evaluates `formula`, and compiles it once that pays.

    Where the formula raises, the C function returns NaN. Until it is compiled it also sets `error`.
    """

    def __init__(self, formula: Formula, address: Ints) -> None:
        self.formula, self.address = formula, address
        self.error: BaseException | None = None
        calls = count()

        def call(x: float, y: float) -> float:
            try:
                if next(calls) == _CALLS_WORTH_COMPILING and COMPILED:
                    self._compile()
                if x:
                    return float(formula(x, y))
                with np.errstate(all="ignore"):  # Zero may be a lane past an array's end.
                    return float(formula(x, y))
            except BaseException as error:  # Even Ctrl-C: nothing may be raised into C.
                if self.error is None or isinstance(self.error, Exception):
                    self.error = error
                return math.nan

        self._python = _C_FUNCTION(call)
        address[0] = ctypes.cast(self._python, ctypes.c_void_p).value or 0

    def _compile(self) -> None:
        with suppress(Exception), warnings.catch_warnings():  # What Numba refuses stays Python.
            warnings.simplefilter("ignore")
            plain = getattr(self.formula, "py_func", self.formula)
            formula = numba.njit(_SIGNATURE, boundscheck=True)(plain)

            def call(x: float, y: float) -> Any:
                try:
                    return formula(x, y)
                except Exception:
                    return math.nan

            self._compiled = numba.cfunc(_SIGNATURE)(call)
            self.address[0] = self._compiled.address


def call_at(address: int, x: float, y: float) -> float:
    """Call the `CFunction` at this address."""
    return float(_C_FUNCTION(int(address))(x, y))


@intrinsic  # type: ignore[untyped-decorator]
def _call_at(typing_context: Any, address: Any, x: Any, y: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), given[1:])

    return types.float64(types.int64, types.float64, types.float64), build


overload(call_at, strict=False)(lambda address, x, y: lambda address, x, y: _call_at(address, x, y))


def lane_by_lane(function: Callable[[Any, int, float, float], float]) -> Callable[..., Lanes]:
    """Extend the routine `function(data, index, x, y)` to lanes of x, and lanes or a number y."""

    def in_lanes(data: Any, index: int, x: Lanes, y: Lanes) -> Lanes:
        return np.vectorize(lambda *pair: function(data, index, *pair), otypes=[float])(x, y)

    def one_lane(data: Any, index: int, x: float, y: float) -> float:
        return function(data, index, x, y)

    @intrinsic  # type: ignore[untyped-decorator]
    def compiled(typing_context: Any, data: Any, index: Any, x: Any, y: Any) -> Any:
        scalar = types.float64(data, types.int64, types.float64, types.float64)

        def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            out, number = given[2], cgutils.alloca_once(builder, ir.DoubleType())
            previous: list[Any] = []
            for lane in map(ir.IntType(32), range(WIDTH)):
                pair = [
                    builder.extract_element(v, lane) if isinstance(v.type, ir.VectorType) else v
                    for v in given[2:]
                ]
                fresh = cgutils.false_bit if previous else cgutils.true_bit
                for now, before in zip(pair, previous, strict=False):
                    fresh = builder.or_(fresh, builder.fcmp_unordered("!=", now, before))
                with builder.if_then(fresh):  # Padding costs one call, not one per lane.
                    result = context.compile_internal(
                        builder, one_lane, scalar, [*given[:2], *pair]
                    )
                    builder.store(result, number)
                out, previous = builder.insert_element(out, builder.load(number), lane), pair
            return out

        return x(data, types.int64, x, types.float64 if isinstance(y, types.Number) else y), build

    overload(in_lanes, strict=False)(
        lambda data, index, x, y: lambda data, index, x, y: compiled(data, index, x, y)
    )
    return in_lanes
