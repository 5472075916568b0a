"""The first stage again, over candidates that were listed earlier, from a lower threshold."""

import numpy as np

from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.formulas.score import activate, joint_score
from detpost_ros.core.jit.intrinsics import allocating, divide, inlined
from detpost_ros.core.plan import Counter

from ..reading import INFINITY, Frame, Record, segment_of
from ..tables import ABSENT
from .keys import index_of, key_of, partial_sort
from .options import group_count
from .threshold import EVERY, EVERY_OF_BEST_ANCHORS, Selection, add_candidate, thresholds_of
from .top_k import gathered, new_top_k, trim

BAD_SCORES, BAD_PAIRS = int(Counter.BAD_SCORES), int(Counter.BAD_PAIRS)


@allocating
def index_rows(frame: Frame, pairs: np.ndarray, first: int) -> np.ndarray:
    """Return (anchor x labels + label) << 32 | row for the pairs from `first` on, ascending.

    A pair that is not the plan's, or that comes twice, is counted, and leaves nothing listed.
    """
    listed = np.empty(len(pairs) - first, np.int64)
    for row in range(len(pairs)):
        if not _is_pair_of(frame, pairs[row, 0], pairs[row, 1]):
            frame.counters[BAD_PAIRS] += 1
            return listed[:0]
    is_sorted = True
    for position in range(len(listed)):
        anchor, label = pairs[first + position, 0], pairs[first + position, 1]
        listed[position] = (anchor * frame.num_labels + label) << 32 | first + position
        is_sorted &= position == 0 or listed[position - 1] < listed[position]
    if not is_sorted:
        partial_sort(listed, 0, len(listed))
    for position in range(1, len(listed)):
        if listed[position - 1] >> 32 == listed[position] >> 32:
            frame.counters[BAD_PAIRS] += 1
            return listed[:0]
    return listed


@inlined
def _is_pair_of(frame: Frame, anchor: int, label: int) -> bool:
    if not 0 <= anchor < frame.num_anchors:
        return False
    segment = frame.segments[segment_of(frame, anchor)]
    stop = segment.first_label + frame.views[segment.scores].channels
    return segment.first_label <= label < (stop if segment.labels == ABSENT else frame.num_labels)


@inlined
def first_listed(frame: Frame, listed: np.ndarray, anchor: int) -> int:
    """Return the position in `listed` of an anchor's first pair."""
    least, low, high = anchor * frame.num_labels << 32, 0, len(listed)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if listed[middle] < least else (low, middle)
    return low


@allocating
def select_listed(
    frame: Frame, options: Record, listed: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the keys that `select` would have given for the whole frame."""
    groups = group_count(options.cap_group, len(frame.segments), frame.num_labels)
    best = new_top_k(groups, options.nms_top_k, len(listed), len(listed))
    start = 0
    for number in range(len(frame.segments)):
        thresholds, lowest = thresholds_of(frame, options, number)
        work = Selection(frame, options, best, number, frame.segments[number], thresholds, lowest)
        while start < len(listed):
            anchor, stop = _anchor_at(frame, listed, start)
            if segment_of(frame, anchor) != number:
                break
            _add_anchor(work, anchor, listed[start:stop], rows)
            start = stop
    trim(frame, options, best, 0, groups, best.top_k)
    keys = gathered(best)
    if options.labelling == EVERY_OF_BEST_ANCHORS:
        return _every_class(frame, options, listed, rows, keys)
    return keys


@inlined
def _add_anchor(work: Selection, anchor: int, entries: np.ndarray, rows: np.ndarray) -> None:
    frame, segment = work.frame, work.segment
    best, highest = entries[0], -INFINITY
    for entry in entries:
        row = rows[index_of(entry)]
        if not (row[0] < INFINITY and row[int(segment.objectness != ABSENT)] < INFINITY):
            frame.counters[BAD_SCORES] += 1
        elif row[0] > highest:
            best, highest = entry, row[0]
    for entry in entries:
        if entry == best or work.options.labelling == EVERY:
            label, score = _scored(frame, segment, entry, rows)
            add_candidate(work, anchor - segment.first_anchor, label, score)


@inlined
def _anchor_at(frame: Frame, listed: np.ndarray, start: int) -> tuple[int, int]:
    """Return the anchor at a position, and the position after its last pair."""
    anchor, stop = divide(listed[start] >> 32, frame.num_labels)[0], start + 1
    while stop < len(listed) and listed[stop] >> 32 < (anchor + 1) * frame.num_labels:
        stop += 1
    return anchor, stop


@inlined
def _scored(frame: Frame, segment: Record, entry: int, rows: np.ndarray) -> tuple[int, f32]:
    """Return a pair's label and score, which is NaN where the row's is not finite."""
    row = rows[index_of(entry)]
    score = activate(row[0], frame.is_logit) if row[0] < INFINITY else f32(np.nan)
    if segment.objectness != ABSENT:
        objectness = activate(row[1], frame.is_logit)
        score = joint_score(objectness, score) if 0 <= objectness < INFINITY else f32(np.nan)
    return divide(entry >> 32, frame.num_labels)[1], score


@allocating
def _every_class(
    frame: Frame,
    options: Record,
    listed: np.ndarray,
    rows: np.ndarray,
    anchors: np.ndarray,
) -> np.ndarray:
    keys, count = np.empty(len(listed), np.int64), 0
    for key in anchors:
        anchor = divide(index_of(key), frame.num_labels)[0]
        number, start = segment_of(frame, anchor), first_listed(frame, listed, anchor)
        thresholds = thresholds_of(frame, options, number)[0]
        for entry in listed[start : _anchor_at(frame, listed, start)[1]]:
            label, score = _scored(frame, frame.segments[number], entry, rows)
            if score >= thresholds[label]:
                keys[count] = key_of(score, entry >> 32)
                count += 1
    return keys[:count]
