"""Values out of a frame's tensors, through the plan's tables."""

from typing import Any, NamedTuple

import numpy as np

from ..formulas.scalar import f32
from ..jit.intrinsics import (
    divide,
    inlined,
    load_float32,
    load_int8,
    load_int16,
    load_int32,
    load_rank,
    load_uint8,
    unsigned,
)
from ..views import Kind

Record = Any  # a row of a table such as `tables.VIEW`
Cell = tuple[int, int, int]

FLOAT32, FLOAT16, BFLOAT16, INT8, UINT8, INT32, INT64 = map(int, Kind)
INFINITY = f32('inf')
ALL_BITS = -1
# The ranks of zero. Twice these are +inf's, and NaN's lie above.
FLOAT32_ZERO, FLOAT16_ZERO, BFLOAT16_ZERO = 0x7F800000, 0x7C00, 0x7F80


class Frame(NamedTuple):
    addresses: np.ndarray  # of each tensor's first element
    views: np.ndarray
    segments: np.ndarray
    num_anchors: int
    num_labels: int
    is_logit: f32
    counts_minus_infinity: f32
    counters: np.ndarray


@inlined
def segment_of(frame: Frame, anchor: int) -> int:
    index = len(frame.segments) - 1
    while frame.segments[index].first_anchor > anchor:
        index -= 1
    return index


@inlined
def cell_of(segment: Record, anchor: int) -> Cell:
    """Return the place in a segment's grid of an anchor, counted from the segment's first."""
    outer, inner = divide(anchor, segment.size2)
    first, second = divide(outer, segment.size1)
    return first, second, inner


@inlined
def locate(frame: Frame, view: Record, cell: Cell) -> int:
    """Return the address of a cell's first channel."""
    start = frame.addresses[unsigned(view.tensor)] + view.offset
    return start + cell[0] * view.stride0 + cell[1] * view.stride1 + cell[2] * view.stride2


@inlined
def from_half(bits: int) -> f32:
    """Widen a float16. Numba has none, and not every CPU has an instruction for it."""
    magnitude = bits & 0x7FFF
    if magnitude < 0x400:
        value = f32(magnitude) * f32(2.0**-24)
    else:
        exponent_shift = 224 if magnitude >= FLOAT16_ZERO else 112
        value = np.int32((magnitude << 13) + (exponent_shift << 23)).view(f32)
    return np.int32(f32(value).view(np.int32) | (bits & 0x8000) << 16).view(f32)


@inlined
def dequantised(view: Record, stored: f32) -> f32:
    return (stored - view.zero_point) * view.scale


@inlined
def value_at(view: Record, address: int) -> f32:
    if view.kind == FLOAT32:
        return load_float32(address)
    if view.kind == FLOAT16:
        return from_half(load_int16(address))
    if view.kind == BFLOAT16:
        return np.int32(load_int16(address) << 16).view(f32)
    if view.kind == INT8:
        return dequantised(view, f32(load_int8(address)))
    if view.kind == UINT8:
        return dequantised(view, f32(load_uint8(address)))
    return f32(load_int32(address))


@inlined
def is_bad_score(frame: Frame, value: f32) -> bool:
    return not (abs(value) if frame.counts_minus_infinity else value) < INFINITY


@inlined
def rank_at(kind: int, address: int) -> int:
    if kind == FLOAT32:
        return load_rank(address, FLOAT32)
    if kind == FLOAT16:
        return load_rank(address, FLOAT16)
    if kind == BFLOAT16:
        return load_rank(address, BFLOAT16)
    if kind == INT8:
        return load_rank(address, INT8)
    return load_rank(address, UINT8)


@inlined
def bits_to_scan(frame: Frame, kind: int) -> int:
    """Return the mask for a scan. Without its sign, minus infinity is a hit, and gets counted."""
    if frame.counts_minus_infinity and kind <= BFLOAT16:
        return 0x7FFFFFFF if kind == FLOAT32 else 0x7FFF
    return ALL_BITS


@inlined
def first_bad_rank(kind: int) -> int:
    """Return the rank of +inf, or for 8-bit kinds the one past their last."""
    if kind == FLOAT32:
        return 2 * FLOAT32_ZERO
    if kind == BFLOAT16:
        return 2 * BFLOAT16_ZERO
    return 2 * FLOAT16_ZERO if kind == FLOAT16 else 256


@inlined
def rank_below(view: Record, bound: f32) -> int:
    """Return a rank that all values of `bound` or more reach, and few others."""
    if not bound > -INFINITY:
        return 0
    magnitude = np.int64(f32(abs(bound)).view(np.int32))
    if view.kind == FLOAT32:
        return int(FLOAT32_ZERO + (magnitude if bound > 0 else -magnitude))
    if view.kind == BFLOAT16:
        return int(BFLOAT16_ZERO + (magnitude >> 16 if bound > 0 else -(magnitude >> 16)))
    if view.kind == FLOAT16:
        is_subnormal = abs(bound) < 2.0**-14
        steps = int(abs(bound) * 2**24) if is_subnormal else int(magnitude >> 13) - (112 << 10)
        steps = min(steps, FLOAT16_ZERO)
        return FLOAT16_ZERO + (steps if bound > 0 else -steps)
    stored = bound / view.scale + view.zero_point + (128 if view.kind == INT8 else 0)
    return int(min(max(stored + 0.999, 0), 255))


@inlined
def value_of_rank(view: Record, rank: int) -> f32:
    if view.kind == FLOAT32:
        magnitude = np.int32(abs(rank - FLOAT32_ZERO)).view(f32)
        return -magnitude if rank < FLOAT32_ZERO else magnitude
    if view.kind == FLOAT16:
        magnitude = from_half(abs(rank - FLOAT16_ZERO))
        return -magnitude if rank < FLOAT16_ZERO else magnitude
    if view.kind == BFLOAT16:
        magnitude = np.int32(abs(rank - BFLOAT16_ZERO) << 16).view(f32)
        return -magnitude if rank < BFLOAT16_ZERO else magnitude
    return dequantised(view, f32(rank - 128 if view.kind == INT8 else rank))
