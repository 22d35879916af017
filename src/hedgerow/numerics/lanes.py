"""Arithmetic on eight experts at once, in SIMD registers.

    total = spread(0.0)
    for k in blocks(len(weights)):
        weights[k] = prior[k] * exp(rate * regret[k])
        total += weights[k]
    return lane_sum(total)

In compiled code `array[k]` is eight numbers, and LLVM maps them onto whatever vector
instructions the processor has. Past the end of the array, lanes read as 0 and are not written.
Run as plain Python, the same loop makes one pass with `k` a slice over the whole array.

The compiler's own vectoriser would leave ten experts to its scalar remainder loop, and could
not skip a rare, costly case with `if any_lane(...)`.
"""

import operator
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

Lanes: TypeAlias = Any
WIDTH = 8

_INDEX = ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(_INDEX, WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


def blocks(size: int) -> Iterator[Any]:
    """Yield indices that cover an array of `size` numbers, a register at a time."""
    yield slice(0, size)


def spread(value: float) -> Lanes:
    """Put one number in every lane."""
    return value


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    return np.where(condition, if_true, if_false)


def maximum(first: Lanes, second: Lanes) -> Lanes:
    """Take the larger in each lane, or `second` where `first` is NaN."""
    return np.where(first > second, first, second)


def minimum(first: Lanes, second: Lanes) -> Lanes:
    """Take the smaller in each lane, or `second` where `first` is NaN."""
    return np.where(first < second, first, second)


def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


def rint(x: Lanes) -> Lanes:
    return np.rint(x)


def power_of_two(exponent: Lanes) -> Lanes:
    """Return 2**exponent, for whole exponents from -1022 to 1023."""
    return np.exp2(exponent)


def binary_exponent(x: Lanes) -> Lanes:
    """Return floor(log2(x)), for positive normal x."""
    return np.frexp(x)[1] - 1.0


def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Evaluate a polynomial whose constant term comes first."""
    return np.polyval(coefficients[::-1], x)


def lane_sum(x: Lanes) -> float:
    return np.sum(x)  # type: ignore[no-any-return]


def lane_max(x: Lanes) -> float:
    return np.max(x)  # type: ignore[no-any-return]


def any_lane(condition: Lanes) -> bool:
    return bool(np.any(condition))


def inside(k: Any) -> Lanes:
    """Tell which lanes of block `k` lie within the array."""
    return np.ones(k.stop, dtype=bool)


def prefetch(array: Any, k: Any) -> None:
    """Start to bring a block from memory, because it will be needed soon."""


# The rest of the file tells Numba how to compile the functions above.


class _Register(types.Type):  # type: ignore[misc]
    pass


class _Blocks(types.SimpleIteratorType):  # type: ignore[misc]
    pass


_lanes, _mask, _block = _Register("lanes"), _Register("mask"), _Register("block")
_blocks = _Blocks("blocks", _block)
_LAYOUTS = {
    _lanes: _DOUBLES,
    _mask: _BITS,
    _block: ir.LiteralStructType([_INDEX, _INDEX]),  # Where it starts; how many numbers are left.
    _blocks: ir.LiteralStructType([_INDEX.as_pointer(), _INDEX]),  # The cursor; the size.
}
for _kind in (_Register, _Blocks):
    register_model(_kind)(
        lambda manager, kind: models.PrimitiveModel(manager, kind, _LAYOUTS[kind])
    )


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lower(function: Any, result: Any, *kinds: Any) -> Callable[[Any], Any]:
    """Compile `function(*kinds)` by the decorated IR builder. Numbers may stand in for lanes."""

    def fits(given: Any, kind: Any) -> bool:
        if isinstance(kind, type):
            return isinstance(given, kind)
        return bool(given == kind) or (kind == _lanes and isinstance(given, types.Number))

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, keywords: Any) -> Any:
            ours = function.__module__ == __name__ or any(kind in _LAYOUTS for kind in given)
            if ours and len(given) == len(kinds) and all(map(fits, given, kinds)):
                return result(*given)
            return None

    def register(build: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def prepare(value: Any, given: Any, kind: Any) -> Any:
                if kind is types.Array:
                    if (given.ndim, given.layout, given.dtype) != (1, "C", types.float64):
                        raise TypeError(f"blocks index contiguous rows of float64, not {given}")
                    return context.make_array(given)(context, builder, value).data
                if kind == _lanes and given != _lanes:
                    return _broadcast(builder, context.cast(builder, value, given, types.float64))
                return value

            built = build(builder, *map(prepare, values, signature.args, kinds))
            return context.get_dummy_value() if result == types.none else built

        infer_global(function)(Typing)
        choices = [(kind, types.Number) if kind == _lanes else (kind,) for kind in kinds]
        for chosen in product(*choices):
            if function.__module__ == __name__ or any(kind in _LAYOUTS for kind in chosen):
                lower_builtin(function, *chosen)(lower)
        return build

    return register


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _pair(builder: Any, kind: Any, first: Any, second: Any) -> Any:
    return builder.insert_value(builder.insert_value(_LAYOUTS[kind](None), first, 0), second, 1)


@_lower(blocks, _blocks, types.Integer)
def _start(builder: Any, size: Any) -> Any:
    return _pair(builder, _blocks, cgutils.alloca_once_value(builder, _INDEX(0)), size)


def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    cursor, size = (builder.extract_value(values[0], field) for field in (0, 1))
    start = builder.load(cursor)
    result.set_valid(builder.icmp_signed("<", start, size))
    result.yield_(_pair(builder, _block, start, builder.sub(size, start)))
    builder.store(builder.add(start, _INDEX(WIDTH)), cursor)


lower_builtin("iternext", _Blocks)(iternext_impl(RefType.UNTRACKED)(_advance))


@_lower(inside, _mask, _block)
def _inside(builder: Any, block: Any) -> Any:
    left = _broadcast(builder, builder.extract_value(block, 1))
    return builder.icmp_signed("<", _INTEGERS(list(range(WIDTH))), left)


def _locate(builder: Any, data: Any, block: Any) -> tuple[Any, Any]:
    """Return a block's address, and whether all its lanes lie within the array."""
    address = builder.gep(data, [builder.extract_value(block, 0)])
    whole = builder.icmp_signed(">=", builder.extract_value(block, 1), _INDEX(WIDTH))
    return builder.bitcast(address, _DOUBLES.as_pointer()), whole


_ALIGNMENT = ir.IntType(32)(8)


@_lower(operator.getitem, _lanes, types.Array, _block)
def _load(builder: Any, data: Any, block: Any) -> Any:
    address, whole = _locate(builder, data, block)
    loaded = cgutils.alloca_once(builder, _DOUBLES)
    # Masked access is slow on many processors, so only the last block pays for it.
    with builder.if_else(whole, likely=True) as (plain, masked):
        with plain:
            builder.store(builder.load(address, align=8), loaded)
        with masked:
            arguments = address, _ALIGNMENT, _inside(builder, block), _DOUBLES(None)
            builder.store(_call(builder, "llvm.masked.load.v8f64.p0", _DOUBLES, *arguments), loaded)
    return builder.load(loaded)


@_lower(operator.setitem, types.none, types.Array, _block, _lanes)
def _store(builder: Any, data: Any, block: Any, value: Any) -> None:
    address, whole = _locate(builder, data, block)
    with builder.if_else(whole, likely=True) as (plain, masked):
        with plain:
            builder.store(value, address, align=8)
        with masked:
            arguments = value, address, _ALIGNMENT, _inside(builder, block)
            _call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), *arguments)


@_lower(prefetch, types.none, types.Array, _block)
def _prefetch(builder: Any, data: Any, block: Any) -> None:
    to_read_into_second_level = map(ir.IntType(32), (0, 2, 1))
    address, _ = _locate(builder, data, block)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *to_read_into_second_level)


def _arithmetic(instruction: str) -> Any:
    # Fused multiply-add is the only liberty taken: NaN and infinity keep their meaning.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Any:
    compare = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, a, b: getattr(builder, compare)(symbol, a, b)


def _choice(symbol: str) -> Any:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _llvm(name: str) -> Any:
    return lambda builder, x: _call(builder, f"llvm.{name}.v8f64", _DOUBLES, x)


_add, _multiply = _arithmetic("fadd"), _arithmetic("fmul")
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _lower(_function, _lanes, _lanes, _lanes)(_arithmetic(_instruction))
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _lower(getattr(operator, _name), _mask, _lanes, _lanes)(_comparison(_symbol))
for _function, _name in ((abs, "fabs"), (sqrt, "sqrt"), (rint, "rint")):
    _lower(_function, _lanes, _lanes)(_llvm(_name))
_lower(operator.and_, _mask, _mask, _mask)(lambda builder, a, b: builder.and_(a, b))
_lower(operator.or_, _mask, _mask, _mask)(lambda builder, a, b: builder.or_(a, b))
_lower(operator.neg, _lanes, _lanes)(lambda builder, x: builder.fneg(x))
_lower(maximum, _lanes, _lanes, _lanes)(_choice(">"))
_lower(minimum, _lanes, _lanes, _lanes)(_choice("<"))
_lower(spread, _lanes, _lanes)(lambda builder, x: x)
_lower(where, _lanes, _mask, _lanes, _lanes)(lambda builder, *values: builder.select(*values))


@_lower(power_of_two, _lanes, _lanes)
def _power_of_two(builder: Any, exponent: Any) -> Any:
    # Adding 2**52 leaves the biased exponent in the low bits, ready to shift into place.
    biased = builder.bitcast(builder.fadd(exponent, _DOUBLES(2.0**52 + 1023)), _INTEGERS)
    return builder.bitcast(builder.shl(biased, _INTEGERS(52)), _DOUBLES)


@_lower(binary_exponent, _lanes, _lanes)
def _binary_exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS(52))
    shifted = builder.or_(biased, builder.bitcast(_DOUBLES(2.0**52), _INTEGERS))
    return builder.fsub(builder.bitcast(shifted, _DOUBLES), _DOUBLES(2.0**52 + 1023))


@_lower(polynomial, _lanes, _lanes, types.UniTuple)
def _polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    # Estrin's scheme: its chain of dependent operations is logarithmic in the degree.
    terms = [_broadcast(builder, term) for term in cgutils.unpack_tuple(builder, coefficients)]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [_add(builder, low, _multiply(builder, high, x)) for low, high in pairs] + odd_one
        x = _multiply(builder, x, x)
    return terms[0]


def _fold(combine: Any) -> Any:
    def build(builder: Any, x: Any) -> Any:
        for distance in (4, 2, 1):
            partners = ir.VectorType(ir.IntType(32), WIDTH)([i ^ distance for i in range(WIDTH)])
            x = combine(builder, x, builder.shuffle_vector(x, x, partners))
        return builder.extract_element(x, ir.IntType(32)(0))

    return build


_lower(lane_sum, types.float64, _lanes)(_fold(_add))
_lower(lane_max, types.float64, _lanes)(_fold(_choice(">")))


@_lower(any_lane, types.boolean, _mask)
def _any_lane(builder: Any, condition: Any) -> Any:
    packed = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(condition, packed), packed(0))
