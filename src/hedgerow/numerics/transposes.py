"""Move eight scattered records of eight numbers to the columns of a table and back, in registers.

A record is one cache line, which suits random access; a table's rows suit SIMD arithmetic.
Kernels call these as they do @inline functions.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from hedgerow.numerics.arrays import Floats, Ints
from hedgerow.numerics.lanes import WIDTH, Lanes

_OPTIONS = {"forceinline": True, "_nrt": False}
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_POSITIONS = ir.VectorType(ir.IntType(32), WIDTH)


def gather(records: Floats, picks: Ints, table: Floats, first: int) -> None:
    table[:, first : first + WIDTH] = records[picks[first : first + WIDTH]].T


def scatter(records: Floats, picks: Ints, table: Floats, first: int) -> None:
    records[picks[first : first + WIDTH]] = table[:, first : first + WIDTH].T


def whole_block(lanes: Lanes) -> Lanes:
    """Return a last, partial block with the zeros that it has anyway in compiled code."""
    return np.pad(lanes, (0, WIDTH - len(lanes)))


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    for bit in (1, 2, 4):
        low = _POSITIONS([WIDTH + (i ^ bit) if i & bit else i for i in range(WIDTH)])
        high = _POSITIONS([WIDTH + i if i & bit else i ^ bit for i in range(WIDTH)])
        rows = [
            builder.shuffle_vector(rows[i & ~bit], rows[i | bit], high if i & bit else low)
            for i in range(WIDTH)
        ]
    return rows


def _compile(function: Any, to_table: bool) -> None:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, index = values[3], values[3].type

        def address(argument: int, *indices: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, indices)

        picks = [builder.load(address(1, builder.add(first, index(i)))) for i in range(WIDTH)]
        records = [address(0, pick, index(0)) for pick in picks]
        rows = [address(2, index(i), first) for i in range(WIDTH)]
        sources, targets = (
            [builder.bitcast(pointer, _VECTOR.as_pointer()) for pointer in side]
            for side in ((records, rows) if to_table else (rows, records))
        )
        turned = _transposed(builder, [builder.load(source, align=8) for source in sources])
        for vector, target in zip(turned, targets, strict=True):
            builder.store(vector, target, align=8)
        return context.get_dummy_value()

    def typed(typing_context: Any, records: Any, picks: Any, table: Any, first: Any) -> Any:
        return types.none(records, picks, table, types.int64), build

    move = intrinsic(typed)
    overload(function, jit_options=_OPTIONS, strict=False)(
        lambda records, picks, table, first: (
            lambda records, picks, table, first: move(records, picks, table, first)
        )
    )


overload(whole_block, jit_options=_OPTIONS, strict=False)(lambda lanes: lambda lanes: lanes)
_compile(gather, to_table=True)
_compile(scatter, to_table=False)
