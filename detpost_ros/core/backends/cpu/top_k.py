"""The best `nms_top_k` candidates of each group, kept in bounded memory as they come."""

from typing import NamedTuple

import numpy as np

from detpost_ros.core.jit.intrinsics import allocating, called, inlined, unsigned
from detpost_ros.core.plan import Counter

from ..reading import Frame, Record
from .keys import LAST_KEY, key_of, partial_sort

CUT, CUT_BEFORE_NMS = int(Counter.CUT), int(Counter.CUT_BEFORE_NMS)


class TopK(NamedTuple):
    keys: np.ndarray  # [groups, room]; a hit's worth of room is always free
    counts: np.ndarray
    worst: np.ndarray  # a key must be lower than its group's to get in
    top_k: int


@allocating
def new_top_k(groups: int, top_k: int, max_candidates: int, burst: int) -> TopK:
    """Make a buffer that can take `burst` keys a group between two calls of `trim`."""
    room = min(2 * top_k + burst, max_candidates)
    keys = np.empty((groups, room), np.int64)
    return TopK(keys, np.zeros(groups, np.int64), np.full(groups, LAST_KEY), top_k)


@inlined
def push(best: TopK, group: int, key: int) -> bool:
    row = unsigned(group)
    if key >= best.worst[row]:
        return False
    best.keys[row, unsigned(best.counts[row])] = key
    best.counts[row] += 1
    return True


@called
def trim(frame: Frame, options: Record, best: TopK, first: int, last: int, above: int) -> bool:
    """Cut those of the groups that hold more than `above` keys; tell whether any did."""
    has_cut = False
    for group in range(first, last):
        if best.counts[group] > above:
            keys = best.keys[group, : best.counts[group]]
            partial_sort(keys, best.top_k - 1, best.top_k)
            count_cut(frame, options, keys[best.top_k :], CUT_BEFORE_NMS)
            best.counts[group], best.worst[group] = best.top_k, keys[best.top_k - 1]
            has_cut = True
    return has_cut


@called
def count_cut(frame: Frame, options: Record, keys: np.ndarray, counter: int) -> None:
    """Count keys that a cap has cut, and in `counter` the confident ones."""
    least_confident, confident = key_of(options.confident_score, 0xFFFFFFFF), 0
    for position in range(unsigned(len(keys))):
        confident += keys[position] <= least_confident
    frame.counters[CUT] += len(keys)
    frame.counters[counter] += confident


@allocating
def gathered(best: TopK) -> np.ndarray:
    """Return all keys in one array, which reuses the buffer's memory."""
    flat = best.keys.reshape(-1)
    count = best.counts[0]
    for group in range(1, len(best.counts)):
        for position in range(best.counts[group]):
            flat[count] = best.keys[group, position]
            count += 1
    return flat[:count]
