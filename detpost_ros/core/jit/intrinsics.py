"""What Numba cannot say: loads from an address, and whole-vector comparisons.

These are LLVM's portable instructions, so they become AVX-512, AVX2 or NEON as the CPU allows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import carray, extending, types
from numba.cpython.unsafe import numbers
from numba.extending import register_jitable

from ..views import Kind

_OPTIONS = {'error_model': 'numpy', 'no_cfunc_wrapper': True}
# Without reference counting, which would cost more than these functions do. So neither kind
# may return an array.
inlined = register_jitable(**_OPTIONS, _nrt=False, forceinline=True)
called = register_jitable(**_OPTIONS, _nrt=False)
allocating = register_jitable(**_OPTIONS, _nrt=True)

# Compiled code calls an intrinsic without its first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic
leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros
# Numba tests a signed index for a negative value at every access.
unsigned: Any = np.uint64

STRIDED_LANES = 8
BLOCK = 64  # boxes that `touching` tests at once

# On AMD's Zen, a "non-temporal" prefetch keeps a frame from evicting the code that handles it, and
# is a tenth faster. Other CPUs treat that hint differently, so they get the plain one.
_LOCALITY = 0 if binding.get_host_cpu_name().startswith('znver') else 3

_I32, _I64, _FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
_BITS = {Kind.FLOAT32: 32, Kind.FLOAT16: 16, Kind.BFLOAT16: 16, Kind.INT8: 8, Kind.UINT8: 8}
_INFINITY = {Kind.FLOAT32: 0x7F800000, Kind.FLOAT16: 0x7C00, Kind.BFLOAT16: 0x7F80}


def _load(builder: Any, address: Any, kind: Any) -> Any:
    # A payload inside a serialised message need not be aligned.
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    vector = ir.VectorType(value.type, lanes)
    first = builder.insert_element(vector(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, lanes)(None))


def _bit_mask(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), _I64)


def _loader(kind: Any) -> Any:
    @intrinsic
    def load(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _load(builder, args[0], context.get_value_type(kind))

        return kind(types.int64), emit

    return load


load_float32, load_int64, load_int32, load_int16, load_int8, load_uint8 = map(
    _loader, (types.float32, types.int64, types.int32, types.int16, types.int8, types.uint8)
)


@intrinsic(prefer_literal=True)
def load_floats(typing: Any, address: Any, count: Any) -> Any:
    """Return a tuple of a constant number of float32. Numba's own way goes through the stack."""
    floats = types.Tuple([types.float32] * count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = (builder.add(args[0], _I64(4 * index)) for index in range(len(floats)))
        return context.make_tuple(builder, floats, [_load(builder, at, _FLOAT) for at in places])

    return floats(types.int64, count), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to bring an address, which need not be valid, into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        hint = builder.module.declare_intrinsic('llvm.prefetch', [pointer.type], kind)
        builder.call(hint, [pointer, _I32(0), _I32(_LOCALITY), _I32(1)])  # read, data

    return types.none(types.int64), emit


def _ranks(builder: Any, stored: Any, kind: Kind, constant: Callable[[int], Any]) -> Any:
    """Map stored bits to unsigned integers in the values' order: -inf is 0, and NaN is on top."""
    sign_bit = 1 << (_BITS[kind] - 1)
    if kind in _INFINITY:
        sign = builder.ashr(stored, constant(_BITS[kind] - 1))
        magnitude = builder.and_(stored, constant(sign_bit - 1))
        signed = builder.sub(builder.xor(magnitude, sign), sign)
        return builder.add(signed, constant(_INFINITY[kind]))
    return builder.xor(stored, constant(-sign_bit)) if kind == Kind.INT8 else stored


def _float_of_rank(builder: Any, rank: Any) -> Any:
    signed = builder.sub(rank, _I32(_INFINITY[Kind.FLOAT32]))
    negated = builder.sub(_I32(-(2**31)), signed)
    bits = builder.select(builder.icmp_signed('<', signed, _I32(0)), negated, signed)
    return builder.bitcast(bits, _FLOAT)


@intrinsic(prefer_literal=True)
def load_rank(typing: Any, address: Any, kind: Any) -> Any:
    """Return the rank of the element at an address; `kind` is a constant."""
    element = ir.IntType(_BITS[kind.literal_value])

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = _load(builder, args[0], element)
        return builder.zext(_ranks(builder, stored, kind.literal_value, element), _I64)

    return types.int64(types.int64, kind), emit


@intrinsic(prefer_literal=True)
def ranks_reaching(
    typing: Any, address: Any, stride: Any, least: Any, kept_bits: Any, kind: Any, lanes: Any
) -> Any:
    """Return a bit for each of `lanes` elements whose rank is `least` or more.

    Up to `STRIDED_LANES` may lie any stride apart. More are neighbours, and take one load.
    """
    element, count = ir.IntType(_BITS[kind.literal_value]), lanes.literal_value
    vector = ir.VectorType(element, count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, step, rank, mask = args[:4]
        if count > STRIDED_LANES:
            stored = _load(builder, place, vector)
        else:
            stored = vector(None)
            for lane in range(count):
                stored = builder.insert_element(stored, _load(builder, place, element), _I32(lane))
                place = builder.add(place, step)
        if kind.literal_value in _INFINITY:
            stored = builder.and_(stored, _splat(builder, builder.trunc(mask, element), count))
        if kind.literal_value == Kind.FLOAT32:
            # The one kind that a CPU compares by itself. "Unordered" lets NaN pass.
            bound = _splat(builder, _float_of_rank(builder, builder.trunc(rank, _I32)), count)
            floats = builder.bitcast(stored, bound.type)
            return _bit_mask(builder, builder.fcmp_unordered('>=', floats, bound))
        ranks = _ranks(builder, stored, kind.literal_value, lambda value: vector([value] * count))
        bound = _splat(builder, builder.trunc(rank, element), count)
        return _bit_mask(builder, builder.icmp_unsigned('>=', ranks, bound))

    return types.int64(*[types.int64] * 4, kind, lanes), emit


@intrinsic
def touching(typing: Any, address: Any, x1: Any, y1: Any, x2: Any, y2: Any) -> Any:
    """Return a bit for each box of a float32 [4, BLOCK] that touches the given one."""
    vector = ir.VectorType(_FLOAT, BLOCK)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        truths = None
        for row, (test, side) in enumerate((('<=', 3), ('<=', 4), ('>=', 1), ('>=', 2))):
            sides = _load(builder, builder.add(args[0], _I64(4 * BLOCK * row)), vector)
            passed = builder.fcmp_ordered(test, sides, _splat(builder, args[side], BLOCK))
            truths = passed if truths is None else builder.and_(truths, passed)
        return _bit_mask(builder, truths)

    return types.int64(types.int64, *[types.float32] * 4), emit


@intrinsic
def call_decoder(typing: Any, function: Any, values: Any, count: Any, box: Any) -> Any:
    """Call `void function(float* values, int64 count, float* box)`, given their addresses."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _FLOAT.as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, _I64, pointer])
        values, box = (builder.inttoptr(address, pointer) for address in args[1::2])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [values, args[2], box])

    return types.none(*[types.int64] * 4), emit


@intrinsic
def _pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


@allocating
def array_at(address: int, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    return carray(_pointer(address), shape, dtype)


@inlined
def address_of(array: np.ndarray) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inlined
def divide(number: int, divisor: int) -> tuple[int, int]:
    """Return divmod of 31-bit numbers, without Python's costly rules for signs."""
    quotient = np.int64(np.uint32(number) // np.uint32(divisor))
    return quotient, number - quotient * divisor  # type: ignore[return-value]
