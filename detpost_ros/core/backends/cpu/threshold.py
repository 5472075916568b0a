"""From the scan's hits to candidates: the exact test of each score against its threshold."""

from typing import NamedTuple

import numpy as np

from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.formulas.score import activate, joint_score, value_floor
from detpost_ros.core.jit.intrinsics import (
    allocating,
    array_at,
    called,
    divide,
    inlined,
    leading_zeros,
    trailing_zeros,
    unsigned,
)
from detpost_ros.core.plan import Counter, Labelling

from ..reading import (
    INFINITY,
    Frame,
    Record,
    bits_to_scan,
    cell_of,
    is_bad_score,
    locate,
    rank_below,
    value_at,
)
from ..tables import ABSENT
from .keys import key_of
from .options import group_of
from .scan import best_channel, next_channels
from .top_k import TopK, push

BAD_SCORES, BAD_CLASSES = int(Counter.BAD_SCORES), int(Counter.BAD_CLASSES)
BAD_VALUES, BAD_LABELS, CUT = map(int, (Counter.BAD_VALUES, Counter.BAD_LABELS, Counter.CUT))
EVERY, EVERY_OF_BEST_ANCHORS = int(Labelling.EVERY), int(Labelling.EVERY_OF_BEST_ANCHORS)


class Selection(NamedTuple):
    """The work on one segment."""

    frame: Frame
    options: Record
    best: TopK
    number: int
    segment: Record
    thresholds: np.ndarray
    lowest: f32  # of the thresholds


@allocating
def thresholds_of(frame: Frame, options: Record, number: int) -> tuple[np.ndarray, f32]:
    """Return a segment's threshold for each label, and the lowest."""
    given = options.score_thresholds
    address = given.address + 4 * frame.num_labels * min(number, given.rows - 1)
    thresholds, lowest = array_at(address, frame.num_labels, f32), INFINITY
    for threshold in thresholds:
        lowest = min(lowest, threshold)
    return thresholds, lowest


@inlined
def _bad_class_counter(segment: Record) -> int:
    return BAD_SCORES if segment.objectness == ABSENT else BAD_CLASSES


@called
def add_pairs(work: Selection, hits: np.ndarray, anchors: int) -> None:
    """Add hits that are each an anchor's score for one class."""
    channels = work.frame.views[work.segment.scores].channels
    for hit in range(len(hits)):
        anchor, channel = divide(hits[hit, 0], channels)
        if anchor < anchors:
            _add_stored(work, anchor, channel, hits[hit, 1], f32(1))


@allocating
def add_lone_hits(work: Selection, hits: np.ndarray, channels: int, anchors: int) -> int:
    """Given all of a segment's hits, add each that is its anchor's only one, and so its best.

    That saves reading the other classes. The remaining hits move to the front; returns how many.
    """
    # Anchors that share a slot look like one with several hits, which only costs a closer look.
    slots = 2 << 64 - leading_zeros(np.int64(4 * len(hits) + 1))
    tally = np.zeros(slots, np.uint8)
    for hit in range(len(hits)):
        slot = unsigned(divide(hits[hit, 0], channels)[0] & slots - 1)
        tally[slot] = min(tally[slot] + 1, 2)
    remaining = 0
    for hit in range(len(hits)):
        anchor, channel = divide(hits[hit, 0], channels)
        if tally[unsigned(anchor & slots - 1)] > 1:
            hits[remaining, 0], hits[remaining, 1] = hits[hit, 0], hits[hit, 1]
            remaining += 1
        elif anchor < anchors:
            _add_stored(work, anchor, channel, hits[hit, 1], f32(1))
    return remaining


@called
def add_anchors(
    work: Selection, hits: np.ndarray, channels: int, anchors: int, floor: f32, seen: np.ndarray
) -> int:
    """Look once at all classes of each anchor that has a hit; return how many were new."""
    visited, least = 0, _least_class_rank(work, floor)
    for hit in range(len(hits)):
        anchor = divide(hits[hit, 0], channels)[0]
        number = work.segment.first_anchor + anchor
        word, bit = unsigned(number >> 6), 1 << (number & 63)
        if anchor < anchors and not seen[word] & bit:
            seen[word] |= bit
            visited += 1
            _add_anchor(work, anchor, hits[hit, 1], floor, least)
    return visited


@inlined
def _least_class_rank(work: Selection, score: f32) -> int:
    scores = work.frame.views[work.segment.scores]
    return rank_below(scores, value_floor(score, work.frame.is_logit))


@inlined
def _add_anchor(work: Selection, anchor: int, hit_address: int, floor: f32, least: int) -> None:
    frame, segment = work.frame, work.segment
    objectness = f32(1)
    if segment.objectness != ABSENT:
        value = value_at(frame.views[segment.objectness], hit_address)
        if is_bad_score(frame, value):
            frame.counters[BAD_SCORES] += 1
            return
        objectness = activate(value, frame.is_logit)
        if objectness < work.options.objectness_threshold:
            return

    scores = frame.views[segment.scores]
    address = locate(frame, scores, cell_of(segment, anchor))
    following, bits = 0, bits_to_scan(frame, scores.kind)
    if work.options.labelling != EVERY:
        if not 0 < objectness <= 1:  # only then can a class under the floor pass
            least = 0
        best, bad = best_channel(scores, address, least, bits)
        frame.counters[_bad_class_counter(segment)] += bad
        if best >= 0:
            _add_stored(work, anchor, best, address + best * scores.channel_stride, objectness)
        return
    least = _least_class_rank(work, floor / abs(objectness))
    while following < scores.channels:
        base, mask, following = next_channels(scores, address, following, least, bits)
        while mask:
            channel = base + trailing_zeros(mask)
            _add_stored(
                work, anchor, channel, address + channel * scores.channel_stride, objectness
            )
            mask &= mask - 1


@inlined
def _add_stored(work: Selection, anchor: int, channel: int, address: int, objectness: f32) -> None:
    value = value_at(work.frame.views[work.segment.scores], address)
    if is_bad_score(work.frame, value):
        work.frame.counters[_bad_class_counter(work.segment)] += 1
        return
    score = activate(value, work.frame.is_logit)
    if work.segment.objectness != ABSENT:
        score = joint_score(objectness, score)
    _add_if_passing(work, anchor, channel, score)


@inlined
def _add_if_passing(work: Selection, anchor: int, channel: int, score: f32) -> None:
    frame, segment = work.frame, work.segment
    if not score >= work.lowest:
        return
    label = segment.first_label + channel
    if segment.labels != ABSENT:
        view = frame.views[segment.labels]
        stored = value_at(view, locate(frame, view, cell_of(segment, anchor)))
        if not (0 <= stored < frame.num_labels - label and stored == np.floor(stored)):
            frame.counters[BAD_LABELS if abs(stored) < INFINITY else BAD_VALUES] += 1
            return
        label += int(stored)
    add_candidate(work, anchor, label, score)


@inlined
def add_candidate(work: Selection, anchor: int, label: int, score: f32) -> None:
    """Keep a pair whose score passes; `anchor` counts from its segment's first."""
    frame, segment = work.frame, work.segment
    is_any_class = work.options.labelling == EVERY_OF_BEST_ANCHORS
    if score >= (work.lowest if is_any_class else work.thresholds[unsigned(label)]):
        key = key_of(score, (segment.first_anchor + anchor) * frame.num_labels + label)
        if not push(work.best, group_of(work.options.cap_group, work.number, label), key):
            frame.counters[CUT] += 1
