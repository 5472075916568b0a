"""A candidate is one integer, its score above its index, so that ascending keys are best first."""

import numpy as np

from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.jit.intrinsics import allocating, called, inlined, leading_zeros, unsigned

LAST_KEY = 2**63 - 1
_FEW = 24  # so few keys are sorted faster by insertion than through buckets
_MAX_BUCKET_BITS = 11  # the counts stay in the first-level cache


@inlined
def key_of(score: f32, index: int) -> int:
    bits = np.int64(f32(score + f32(0)).view(np.int32))  # the sum turns -0 into 0
    return ~(bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | index  # type: ignore[return-value]


@inlined
def score_of(key: int) -> f32:
    ordered = ~(key >> 32)
    return np.int32(ordered ^ (ordered >> 31 & 0x7FFFFFFF)).view(f32)


@inlined
def index_of(key: int) -> int:
    return key & 0xFFFFFFFF


@allocating
def partial_sort(keys: np.ndarray, first: int, last: int) -> None:
    """Give `keys[first:last]` their sorted values, with lower keys before and higher ones after.

    Keys are dealt into buckets that span their range, and only buckets in that part are refined.
    """
    if len(keys) <= _FEW:
        _insertion_sort(keys)
        return
    spare = np.empty_like(keys)
    ends = np.empty(1 << _MAX_BUCKET_BITS, np.uint32)
    pending = np.empty((len(keys) // _FEW + 1, 2), np.int64)
    pending[0, 0], pending[0, 1] = 0, len(keys)
    waiting = 1
    while waiting:
        waiting -= 1
        base, stop = pending[waiting, 0], pending[waiting, 1]
        start = base
        for bucket in range(_bucket_sort_pass(keys[base:stop], spare, ends)):
            end = base + ends[bucket]
            if start >= last:
                break
            if end - start > _FEW and end > first:
                pending[waiting, 0], pending[waiting, 1] = start, end
                waiting += 1
            start = end
    # Now no key that matters is far from its place.
    _insertion_sort(keys[max(first - _FEW, 0) : last + _FEW])


@called
def _bucket_sort_pass(keys: np.ndarray, spare: np.ndarray, ends: np.ndarray) -> int:
    """Reorder distinct keys by bucket; return the number of buckets, whose ends are in `ends`."""
    count = unsigned(len(keys))
    lowest = highest = keys[0]
    for i in range(count):
        spare[i] = keys[i]
        lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
    span = unsigned(highest) - unsigned(lowest)
    bits = min(65 - leading_zeros(len(keys)), _MAX_BUCKET_BITS)
    shift = unsigned(max(64 - leading_zeros(np.int64(span)) - bits, 0))
    buckets = (span >> shift) + unsigned(1)
    for bucket in range(buckets):
        ends[bucket] = 0
    for i in range(count):
        ends[(unsigned(spare[i]) - unsigned(lowest)) >> shift] += 1
    total = 0
    for bucket in range(buckets):
        ends[bucket], total = total, total + ends[bucket]
    for i in range(count):
        bucket = (unsigned(spare[i]) - unsigned(lowest)) >> shift
        keys[ends[bucket]] = spare[i]
        ends[bucket] += 1
    return np.int64(buckets)  # type: ignore[return-value]


@called
def _insertion_sort(keys: np.ndarray) -> None:
    for position in range(1, len(keys)):
        key, place = keys[unsigned(position)], position
        while place > 0 and keys[unsigned(place - 1)] > key:
            keys[unsigned(place)] = keys[unsigned(place - 1)]
            place -= 1
        keys[unsigned(place)] = key
