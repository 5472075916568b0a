"""The third stage: greedy NMS in each group, and the cap on what leaves it."""

from typing import Any, NamedTuple

import numpy as np

from detpost_ros.core.box_format import CUBOID, UPRIGHT_2D
from detpost_ros.core.formulas.overlap import decayed
from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.jit.intrinsics import (
    allocating,
    array_at,
    called,
    inlined,
    load_int32,
    unsigned,
)
from detpost_ros.core.jit.objects import returned
from detpost_ros.core.plan import Counter, Group

from ..reading import Frame, Record
from .nms import Kept, has_centre_near, keep_rotated, keep_upright, new_kept
from .options import group_count, group_of

CUT, CUT_AFTER_NMS = int(Counter.CUT), int(Counter.CUT_AFTER_NMS)


class Result(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    anchors: np.ndarray
    taken: np.ndarray  # rows in use by each group of `keep_top_k`, then by all
    kept: Kept
    nms_thresholds: np.ndarray
    # Where that cap cuts across the groups of NMS, a box that it drops still suppresses others.
    caps_whole_groups: bool


@allocating
def new_result(frame: Frame, options: Record, candidates: int) -> Result:
    segments, labels = len(frame.segments), frame.num_labels
    shares = group_count(options.keep_group, segments, labels)
    most = min(candidates, shares * options.keep_top_k)
    caps_whole_groups = options.keep_group in (Group.FRAME.value, options.nms_group)
    kept = new_kept(
        group_count(options.nms_group, segments, labels),
        most if caps_whole_groups else candidates,
        options.box_format != UPRIGHT_2D,
    )
    return Result(
        np.empty((most, options.box_width), f32),
        np.empty(most, f32),
        np.empty(most, np.int32),
        np.empty(most, np.int32),
        np.zeros(shares + 1, np.int64),
        kept,
        array_at(options.nms_thresholds.address, labels, f32),
        caps_whole_groups,
    )


@inlined
def is_full(result: Result) -> bool:
    return result.taken[-1] == len(result.scores)


@inlined
def share_is_full(options: Record, result: Result, candidate: Record) -> bool:
    share = group_of(options.keep_group, candidate.segment, candidate.label)
    return result.taken[unsigned(share)] == options.keep_top_k


@inlined
def count_unkept(frame: Frame, options: Record, candidate: Record) -> None:
    frame.counters[CUT] += 1
    frame.counters[CUT_AFTER_NMS] += candidate.score >= options.confident_score


@called
def suppress(frame: Frame, options: Record, batch: Any, size: int, result: Result) -> None:
    """Append a batch's survivors to the result."""
    count = result.taken[-1]
    for row in range(size):
        candidate, box = batch.candidates[row], batch.boxes[row]
        has_no_room = share_is_full(options, result, candidate)
        if not (has_no_room and result.caps_whole_groups):
            group = group_of(options.nms_group, candidate.segment, candidate.label)
            if options.nms_group == Group.NUMBERED.value:
                group = load_int32(options.class_groups.address + 4 * candidate.label)
            threshold = result.nms_thresholds[unsigned(candidate.label)]
            if not _survives(result.kept, options, group, box, threshold):
                continue
        if has_no_room:
            count_unkept(frame, options, candidate)
            continue
        place = unsigned(count)
        for column in range(options.box_width):
            result.boxes[place, column] = box[column]
        result.scores[place], result.labels[place] = candidate.score, candidate.label
        result.anchors[place] = candidate.anchor
        result.taken[group_of(options.keep_group, candidate.segment, candidate.label)] += 1
        count += 1
    result.taken[-1] = count


@inlined
def _survives(kept: Kept, options: Record, group: int, box: np.ndarray, threshold: f32) -> bool:
    threshold = decayed(threshold, options.nms_eta, f32(kept.counts[unsigned(group)]))
    if options.box_format == UPRIGHT_2D:
        corners = (box[0], box[1], box[2], box[3])
        return keep_upright(kept, group, corners, threshold, options.pixel_offset)
    if options.nms_distance and has_centre_near(kept, group, box[0], box[1], options.nms_distance):
        return False
    size, angle = (3, 6) if options.box_format == CUBOID else (2, 4)
    footprint = (box[0], box[1], box[size], box[size + 1], box[angle])
    return keep_rotated(kept, group, footprint, threshold)


@allocating
def survivors_of(result: Result) -> tuple[np.ndarray, ...]:
    count = result.taken[-1]
    boxes, scores = returned(result.boxes[:count]), returned(result.scores[:count])
    return boxes, scores, returned(result.labels[:count]), returned(result.anchors[:count])
