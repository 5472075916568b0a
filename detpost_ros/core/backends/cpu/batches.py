"""Candidates in score order, a few at a time, so that their cache misses overlap."""

from typing import NamedTuple

import numpy as np

from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.jit.intrinsics import allocating, array_at, called, divide, prefetch, unsigned

from ..reading import Frame, Record, cell_of, locate, segment_of
from ..tables import VIEW
from .keys import index_of, key_of, partial_sort, score_of
from .listed import first_listed
from .suppress import Result, count_unkept, share_is_full

_BATCH = 32
_CANDIDATE = np.dtype([('score', 'f4'), ('label', 'i4'), ('anchor', 'i4'), ('segment', 'i4')])


class Queue(NamedTuple):
    keys: np.ndarray
    taken: np.ndarray  # how many keys have been handed out, then how many are in order


class Batch(NamedTuple):
    slots: np.ndarray  # see `slots_of`
    listed: np.ndarray  # see `index_rows`; empty for a whole frame
    candidates: np.ndarray
    addresses: np.ndarray  # [candidate, the decoder's arguments]
    values: np.ndarray  # one candidate's arguments, once read
    boxes: np.ndarray  # [candidate, the decoder's results]


@allocating
def new_queue(frame: Frame, options: Record, keys: np.ndarray) -> Queue:
    if options.ties_by_label:
        for position, key in enumerate(keys):
            anchor, label = divide(index_of(key), frame.num_labels)
            keys[position] = key_of(score_of(key), label * frame.num_anchors + anchor)
    return Queue(keys, np.zeros(2, np.int64))


@allocating
def new_batch(frame: Frame, options: Record, listed: np.ndarray) -> Batch:
    return Batch(
        array_at(options.slots.address, (len(frame.segments), options.num_values), VIEW),
        listed,
        np.empty(_BATCH, _CANDIDATE),
        np.empty((_BATCH, options.num_values), np.int64),
        np.empty(options.num_values, f32),
        np.empty((_BATCH, options.box_width + 1), f32),
    )


@called
def next_batch(frame: Frame, options: Record, queue: Queue, batch: Batch, result: Result) -> int:
    """Fill the batch with the best candidates that are left; return how many it holds."""
    start = queue.taken[0]
    if start == queue.taken[1]:
        more = _BATCH * (3 * max(start, len(result.scores)) // _BATCH + 1)
        partial_sort(queue.keys[start:], 0, more)
        queue.taken[1] += more
    queue.taken[0] += _BATCH
    return _fill(frame, options, queue.keys[start : start + _BATCH], batch, result)


@called
def _fill(frame: Frame, options: Record, keys: np.ndarray, batch: Batch, result: Result) -> int:
    size = 0
    for key in keys:
        candidate = batch.candidates[unsigned(size)]
        candidate.score = score_of(key)
        if options.ties_by_label:
            candidate.label, candidate.anchor = divide(index_of(key), frame.num_anchors)
        else:
            candidate.anchor, candidate.label = divide(index_of(key), frame.num_labels)
        candidate.segment = segment_of(frame, candidate.anchor)
        if result.caps_whole_groups and share_is_full(options, result, candidate):
            count_unkept(frame, options, candidate)
            continue
        # Box values are rarely in the cache, so their fetch starts here.
        segment = frame.segments[unsigned(candidate.segment)]
        slots, addresses = batch.slots[unsigned(candidate.segment)], batch.addresses[unsigned(size)]
        cell = in_tensor = cell_of(segment, candidate.anchor - segment.first_anchor)
        if options.is_listed:
            entry = batch.listed[first_listed(frame, batch.listed, candidate.anchor)]
            in_tensor = (0, 0, index_of(entry))
        for position in range(len(slots)):
            slot = slots[position]
            addresses[position] = address = locate(frame, slot, in_tensor if slot.tensor else cell)
            if slot.tensor:
                prefetch(address)
        size += 1
    return size
