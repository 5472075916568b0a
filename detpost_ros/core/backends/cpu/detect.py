"""A frame in one compiled call."""

import numpy as np

from detpost_ros.core.jit.compiler import jit
from detpost_ros.core.jit.intrinsics import allocating, array_at, divide
from detpost_ros.core.jit.objects import record_in, returned

from ..reading import Frame, Record
from ..rows import read_rows
from ..tables import VIEW
from .batches import new_batch, new_queue, next_batch
from .decode import decode
from .keys import index_of, partial_sort
from .listed import index_rows, select_listed
from .options import OPTIONS, open_frame
from .select import select
from .suppress import CUT_AFTER_NMS, is_full, new_result, suppress, survivors_of
from .top_k import count_cut


@jit(nogil=True)
def detect(arrays: int, options_id: int, first: int, stop: int) -> tuple[np.ndarray, ...]:
    """Return the fields of `Survivors`, given the `id` of a tuple of the arrays that views name.

    Listed candidates are the rows from `first` to `stop`.
    """
    options = record_in(options_id, OPTIONS)
    frame = open_frame(arrays, options)

    keys, listed, sample = _select(frame, options, first, stop)
    result = new_result(frame, options, len(keys))
    queue, batch = new_queue(frame, options, keys), new_batch(frame, options, listed)
    # Best first, so that the candidates which a full result leaves are never sorted or decoded.
    while len(keys) > queue.taken[0] and not is_full(result):
        size = next_batch(frame, options, queue, batch, result)
        size = decode(frame, options, batch, size)
        suppress(frame, options, batch, size, result)
    count_cut(frame, options, keys[queue.taken[0] :], CUT_AFTER_NMS)
    return (*survivors_of(result), returned(frame.counters), returned(sample))


@jit(nogil=True)
def list_pairs(arrays: int, options_id: int) -> tuple[np.ndarray, ...]:
    """Stop after the first stage, and return the fields of `Listing`."""
    options = record_in(options_id, OPTIONS)
    frame = open_frame(arrays, options)
    keys, sample = select(frame, options), _sample(options)
    for position, key in enumerate(keys):
        keys[position] = index_of(key)
    partial_sort(keys, 0, len(keys))
    pairs = np.empty((len(sample) + len(keys), 2), np.int32)
    for row in range(len(sample)):
        pairs[row, 0], pairs[row, 1] = sample[row, 0], sample[row, 1]
    for row, key in enumerate(keys, len(sample)):
        pairs[row, 0], pairs[row, 1] = divide(key, frame.num_labels)
    rows = read_rows(frame, _columns(frame, options), pairs)
    return returned(pairs), returned(rows), returned(frame.counters)


@allocating
def _select(frame: Frame, options: Record, first: int, stop: int) -> tuple[np.ndarray, ...]:
    """Return the candidates' keys, where they are listed if they are, and the sample's rows."""
    if not options.is_listed:
        sample = read_rows(frame, _columns(frame, options), _sample(options))
        return select(frame, options), np.empty(0, np.int64), sample
    _, rows_at, pairs_at = frame.addresses
    rows = array_at(rows_at, (stop, options.num_columns), np.float32)
    listed = index_rows(frame, array_at(pairs_at, (stop, 2), np.int32), first)
    return select_listed(frame, options, listed, rows), listed, rows[:first].copy()


@allocating
def _sample(options: Record) -> np.ndarray:
    return array_at(options.sample.address, (options.sample.rows, 2), np.int32)


@allocating
def _columns(frame: Frame, options: Record) -> np.ndarray:
    return array_at(options.columns.address, (len(frame.segments), options.num_columns), VIEW)
