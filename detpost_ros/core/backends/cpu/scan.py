"""One pass over a segment's scores, in memory order, for the few that are high enough.

It compares ranks (see `machine`), so nothing is converted and a NaN always counts as a hit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.formulas.score import activate
from detpost_ros.core.jit.intrinsics import (
    STRIDED_LANES,
    called,
    divide,
    inlined,
    prefetch,
    ranks_reaching,
    trailing_zeros,
    unsigned,
)
from detpost_ros.core.plan import Segment

from ..reading import (
    ALL_BITS,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT8,
    UINT8,
    Record,
    first_bad_rank,
    rank_at,
    value_of_rank,
)

# Four nested loops, outermost first; the innermost is a run. An element's index is
# anchor x channels + channel, and each loop adds its stride to the address and its step to that.
LOOPS = np.dtype(
    [(f'{part}{loop}', 'i8') for loop in range(4) for part in ('size', 'stride', 'step')]
    # A run may hold rows that are neighbours in memory only: each adds `row_step` to the index.
    + [('row_size', 'i8'), ('row_step', 'i8'), ('is_dense', 'i8')]
)

HITS = 4096  # gathered before the caller sees them, and can raise the threshold
HIT_CAPACITY = HITS + 64

# How far to prefetch: in bytes along a dense run, and in elements along a strided one.
_AHEAD = 12288  # a third of the first-level cache; 4096 reads the third level a quarter slower
_STRIDES_AHEAD = 48


class RankThreshold(NamedTuple):
    """The least rank of a hit. Ties lose to earlier elements, so later ones may need more."""

    rank: int
    later_rank: int
    later_index: int
    kept_bits: int  # see `bits_to_scan`


def loops_of(segment: Segment) -> tuple[int, ...]:
    """Order the axes by stride, and merge those that continue one another."""
    view = segment.objectness or segment.scores
    sizes = (*segment.grid, view.shape[-1])
    steps = [math.prod(sizes[axis + 1 :]) for axis in range(4)]
    axes = [axis for axis in zip(sizes, view.strides_over(segment.grid), steps) if axis[0] > 1]
    loops: list[tuple[int, int, int]] = []
    for size, stride, step in sorted(axes, key=lambda axis: -abs(axis[1])):
        if loops and loops[-1][1:] == (size * stride, size * step):
            size *= loops.pop()[0]
        loops.append((size, stride, step))
    row_size, stride, step = loops.pop() if loops else (1, 0, 1)
    rows, _, row_step = loops.pop() if loops and loops[-1][1] == row_size * stride else (1, 0, 0)
    loops = [(1, 0, 1)] * (3 - len(loops)) + [*loops, (rows * row_size, stride, step)]
    is_dense = stride == view.dtype.itemsize
    return (*(part for loop in loops for part in loop), row_size, row_step, is_dense)


@called
def least_rank(view: Record, bound: f32, is_logit: f32) -> int:
    """Return exactly the lowest rank whose activated value is `bound` or more."""
    low, high = 0, first_bad_rank(view.kind)
    while low < high:
        middle = (low + high) >> 1
        if activate(value_of_rank(view, middle), is_logit) >= bound:
            high = middle
        else:
            low = middle + 1
    return min(low, 255) if view.kind >= INT8 else low


@inlined
def _itemsize(kind: int) -> int:
    return 4 if kind == FLOAT32 else 2 if kind <= BFLOAT16 else 1


def _comparison(lanes: int) -> Callable[..., int]:
    @inlined
    def reaching(kind: int, address: int, stride: int, least: int, bits: int) -> int:
        if kind == FLOAT32:
            return ranks_reaching(address, stride, least, bits, FLOAT32, lanes)
        if kind == FLOAT16:
            return ranks_reaching(address, stride, least, bits, FLOAT16, lanes)
        if kind == BFLOAT16:
            return ranks_reaching(address, stride, least, bits, BFLOAT16, lanes)
        if kind == INT8:
            return ranks_reaching(address, stride, least, bits, INT8, lanes)
        return ranks_reaching(address, stride, least, bits, UINT8, lanes)

    return reaching


_wide, _narrow, _strided, _single = map(_comparison, (64, 16, STRIDED_LANES, 1))


@inlined
def _next_hits(
    kind: int,
    run: int,
    stride: int,
    is_dense: int,
    position: int,
    length: int,
    least: int,
    bits: int,
) -> tuple[int, int, int]:
    """Return a position in a run, a bit for each hit from there on, and where to go on."""
    if is_dense and length >= 16:
        # A load across two cache lines costs double, so a short step reaches a line's edge.
        skew = ((run + position * stride) & 63) // _itemsize(kind)
        if skew and position + 256 <= length:
            mask = _wide(kind, run + position * stride, stride, least, bits) & (1 << 64 - skew) - 1
            return position, mask, position + 64 - skew
        while position + 64 <= length:
            address = run + position * stride
            for line in range(_itemsize(kind)):
                prefetch(address + _AHEAD + 64 * line)
            mask = _wide(kind, address, stride, least, bits)
            if mask:
                return position, mask, position + 64
            position += 64
        while position < length:
            # The last vector steps back to stay inside the run.
            start = min(position, length - 16)
            mask = _narrow(kind, run + start * stride, stride, least, bits) >> (position - start)
            if mask:
                return position, mask, min(position + 16, length)
            position += 16
        return length, 0, length
    while position + STRIDED_LANES <= length:
        for lane in range(STRIDED_LANES):
            prefetch(run + (position + _STRIDES_AHEAD + lane) * stride)
        mask = _strided(kind, run + position * stride, stride, least, bits)
        if mask:
            return position, mask, position + STRIDED_LANES
        position += STRIDED_LANES
    while position < length:
        if _single(kind, run + position * stride, stride, least, bits):
            return position, 1, position + 1
        position += 1
    return length, 0, length


@inlined
def _index_in_run(loops: Record, position: int) -> int:
    row, column = (0, position) if position < loops.row_size else divide(position, loops.row_size)
    return row * loops.row_step + column * loops.step3


@inlined
def _find_hits(
    kind: int, loops: Record, start: int, length: int, run: int, position: int,
    threshold: RankThreshold, hits: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    stride, is_dense = loops.stride3, loops.is_dense
    count = 0
    while run < loops.size0 * loops.size1 * loops.size2:
        outer, third = divide(run, loops.size2)
        first, second = divide(outer, loops.size1)
        address = start + first * loops.stride0 + second * loops.stride1 + third * loops.stride2
        index = first * loops.step0 + second * loops.step1 + third * loops.step2
        for _ in range(third, loops.size2):
            # Short runs lie apart, as in a cloud whose points hold other tensors too.
            ahead = address + _STRIDES_AHEAD * loops.stride2
            if length < 64:
                prefetch(ahead)
                prefetch(ahead + (length - 1) * stride)
            while position < length:
                if count >= HITS:
                    return run, position, count
                least, stop = threshold.rank, length
                if threshold.later_rank != threshold.rank:  # the index rises along a row only
                    stop = min(
                        stop, position + loops.row_size - divide(position, loops.row_size)[1]
                    )
                    if index + _index_in_run(loops, position) >= threshold.later_index:
                        least = threshold.later_rank
                base, mask, position = _next_hits(
                    kind, address, stride, is_dense, position, stop, least, threshold.kept_bits
                )
                while mask:
                    hit = base + trailing_zeros(mask)
                    hits[unsigned(count), 0] = index + _index_in_run(loops, hit)
                    hits[unsigned(count), 1] = address + hit * stride
                    count += 1
                    mask &= mask - 1
            run, position = run + 1, 0
            address, index = address + loops.stride2, index + loops.step2
    return -1, 0, count


@called
def find_hits(
    kind: int, loops: Record, start: int, length: int, run: int, position: int,
    threshold: RankThreshold, hits: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `hits` with (index, address) rows, going on from a position in a run of `length`.

    Returns the run (-1 at the end) and position to go on from, and the number of hits.
    """
    # A constant kind gives each its own loop.
    if kind == FLOAT32:
        return _find_hits(FLOAT32, loops, start, length, run, position, threshold, hits)
    if kind == FLOAT16:
        return _find_hits(FLOAT16, loops, start, length, run, position, threshold, hits)
    if kind == BFLOAT16:
        return _find_hits(BFLOAT16, loops, start, length, run, position, threshold, hits)
    if kind == INT8:
        return _find_hits(INT8, loops, start, length, run, position, threshold, hits)
    return _find_hits(UINT8, loops, start, length, run, position, threshold, hits)


@called
def next_channels(
    view: Record, address: int, channel: int, least: int, bits: int
) -> tuple[int, int, int]:
    """Look along one anchor's channels, with the results of `_next_hits`."""
    stride, channels = view.channel_stride, view.channels
    is_dense = stride == _itemsize(view.kind)
    if view.kind == FLOAT32:
        return _next_hits(FLOAT32, address, stride, is_dense, channel, channels, least, bits)
    return _next_hits(view.kind, address, stride, is_dense, channel, channels, least, bits)


@inlined
def _ranked(kind: int, address: int, channel: int, lowest: int) -> int:
    """Return -1 for a bad value. Else the highest of these is the first channel among the best."""
    rank = rank_at(kind, address)
    return rank << 31 | (0x7FFFFFFF - channel) if lowest <= rank < first_bad_rank(kind) else -1


@inlined
def _best_of_all(
    kind: int, address: int, stride: int, channels: int, lowest: int
) -> tuple[int, int]:
    best, bad = -1, 0
    for channel in range(channels):
        ranked = _ranked(kind, address + channel * stride, channel, lowest)
        best, bad = max(best, ranked), bad + (ranked < 0)
    return best, bad


@inlined
def _has_few_hits(kind: int, view: Record, address: int, least: int, bits: int) -> bool:
    """Guess from the first channels. Among many hits, branches cost more than they save."""
    if view.channels < 2 * STRIDED_LANES:
        return False
    mask = _strided(kind, address, view.channel_stride, least, bits)
    return not mask & mask - 1


@inlined
def _best_channel(kind: int, view: Record, address: int, least: int, bits: int) -> tuple[int, int]:
    stride, channels = view.channel_stride, view.channels
    lowest = int(bits != ALL_BITS)  # rank 0 is minus infinity
    if stride == _itemsize(kind):  # a constant stride gives vector loads
        best, bad = _best_of_all(kind, address, _itemsize(kind), channels, lowest)
    elif not _has_few_hits(kind, view, address, least, bits):
        best, bad = _best_of_all(kind, address, stride, channels, lowest)
    else:
        best, bad, following = -1, 0, 0
        while following < channels:
            base, mask, following = _next_hits(
                kind, address, stride, False, following, channels, max(least, best >> 31), bits
            )
            while mask:
                channel = base + trailing_zeros(mask)
                ranked = _ranked(kind, address + channel * stride, channel, lowest)
                best, bad, mask = max(best, ranked), bad + (ranked < 0), mask & mask - 1
    return -1 if best < 0 else 0x7FFFFFFF - (best & 0x7FFFFFFF), bad


@called
def best_channel(view: Record, address: int, least: int, bits: int) -> tuple[int, int]:
    """Return the first channel with the highest value, and how many are bad.

    Where none has the rank `least`, that channel may be any, or -1.
    """
    if view.kind == FLOAT32:
        return _best_channel(FLOAT32, view, address, least, bits)
    if view.kind == FLOAT16:
        return _best_channel(FLOAT16, view, address, least, bits)
    if view.kind == BFLOAT16:
        return _best_channel(BFLOAT16, view, address, least, bits)
    if view.kind == INT8:
        return _best_channel(INT8, view, address, least, bits)
    return _best_channel(UINT8, view, address, least, bits)
