"""The first stage: threshold the scores, and keep the best candidates of each group."""

import numpy as np

from detpost_ros.core.formulas.scalar import f32, larger
from detpost_ros.core.formulas.score import activate, value_floor
from detpost_ros.core.jit.intrinsics import allocating, array_at, called, divide, inlined

from ..reading import (
    Frame,
    Record,
    bits_to_scan,
    cell_of,
    is_bad_score,
    locate,
    rank_below,
    segment_of,
    value_at,
)
from ..tables import ABSENT
from .keys import LAST_KEY, index_of, key_of, score_of
from .options import group_count, group_of
from .scan import HIT_CAPACITY, LOOPS, RankThreshold, find_hits, least_rank
from .threshold import (
    BAD_LABELS,
    EVERY,
    EVERY_OF_BEST_ANCHORS,
    Selection,
    add_anchors,
    add_lone_hits,
    add_pairs,
    thresholds_of,
)
from .top_k import gathered, new_top_k, trim


@allocating
def select(frame: Frame, options: Record) -> np.ndarray:
    """Return the candidates' keys, unordered, indexed by anchor x labels + label."""
    all_loops = array_at(options.loops.address, len(frame.segments), LOOPS)
    groups = group_count(options.cap_group, len(frame.segments), frame.num_labels)
    burst = HIT_CAPACITY * options.most_per_hit
    best = new_top_k(groups, options.nms_top_k, options.max_candidates, burst)
    seen = np.zeros(frame.num_anchors // 64 + 1, np.int64)
    hits = np.empty((HIT_CAPACITY, 2), np.int64)
    for number in range(len(frame.segments)):
        thresholds, lowest = thresholds_of(frame, options, number)
        work = Selection(frame, options, best, number, frame.segments[number], thresholds, lowest)
        _select_segment(work, all_loops[number], hits, seen)
    trim(frame, options, best, 0, groups, best.top_k)
    keys = gathered(best)
    if options.labelling == EVERY_OF_BEST_ANCHORS:
        return _every_class(frame, options, keys)
    return keys


@called
def _select_segment(work: Selection, loops: Record, hits: np.ndarray, seen: np.ndarray) -> None:
    frame, segment, best = work.frame, work.segment, work.best
    has_objectness = segment.objectness != ABSENT
    scanned = frame.views[segment.objectness if has_objectness else segment.scores]
    anchors = _valid_anchors(frame, segment)
    length = loops.size3
    if length == loops.row_size:  # the index only rises, so the run can end with the valid anchors
        length = min(length, (anchors * scanned.channels + loops.step3 - 1) // loops.step3)
    first_group, last_group = _groups(work)
    start = locate(frame, scanned, (0, 0, 0))
    threshold, floor = _rank_threshold(work, scanned)
    run = position = visited = 0
    is_first = True
    while run >= 0 and visited < anchors:
        run, position, count = find_hits(
            scanned.kind, loops, start, length, run, position, threshold, hits
        )
        if not has_objectness and (work.options.labelling == EVERY or scanned.channels == 1):
            add_pairs(work, hits[:count], anchors)
        else:
            if is_first and run < 0 and not has_objectness:
                count = add_lone_hits(work, hits[:count], scanned.channels, anchors)
            is_first = False
            visited += add_anchors(work, hits[:count], scanned.channels, anchors, floor, seen)
        if trim(frame, work.options, best, first_group, last_group, 2 * best.top_k):
            threshold, floor = _rank_threshold(work, scanned)


@inlined
def _valid_anchors(frame: Frame, segment: Record) -> int:
    anchors = segment.size0 * segment.size1 * segment.size2
    if segment.count == ABSENT:
        return anchors
    view = frame.views[segment.count]
    count = value_at(view, locate(frame, view, (0, 0, 0)))
    if 0 <= count <= anchors:
        return int(count)
    frame.counters[BAD_LABELS] += 1
    return anchors if count > 0 else 0


@inlined
def _groups(work: Selection) -> tuple[int, int]:
    """Return the range of the groups that a segment's candidates can fall in."""
    segment, grouping = work.segment, work.options.cap_group
    last_label = work.frame.num_labels - 1
    if segment.labels == ABSENT:
        last_label = segment.first_label + work.frame.views[segment.scores].channels - 1
    first = group_of(grouping, work.number, segment.first_label)
    return first, group_of(grouping, work.number, last_label) + 1


@called
def _rank_threshold(work: Selection, scanned: Record) -> tuple[RankThreshold, f32]:
    """Return what a scanned value must reach to matter, and the same for a final score."""
    is_logit, bits = work.frame.is_logit, bits_to_scan(work.frame, scanned.kind)
    least = work.lowest
    if work.segment.objectness != ABSENT:
        least = larger(least, work.options.objectness_threshold)
    rank = rank_below(scanned, value_floor(least, is_logit))
    first_group, last_group = _groups(work)
    worst = work.best.worst[first_group]
    for group in range(first_group, last_group):
        worst = max(worst, work.best.worst[group])
    if worst == LAST_KEY:
        return RankThreshold(rank, rank, 0, bits), work.lowest
    # Every group is full. Only a better score gets in, or an equal one at an earlier anchor.
    score, better = score_of(worst), score_of(worst - (1 << 32))
    anchor = index_of(worst) // work.frame.num_labels - work.segment.first_anchor
    threshold = RankThreshold(
        max(rank, least_rank(scanned, score, is_logit)),
        max(rank, least_rank(scanned, better, is_logit)),
        (anchor + 1) * scanned.channels,
        bits,
    )
    return threshold, larger(work.lowest, score)


@allocating
def _every_class(frame: Frame, options: Record, anchors: np.ndarray) -> np.ndarray:
    """Turn the best anchors into a candidate for each class that passes."""
    keys = np.empty(len(anchors) * frame.num_labels, np.int64)
    count = 0
    for key in anchors:
        anchor = divide(index_of(key), frame.num_labels)[0]
        number = segment_of(frame, anchor)
        segment, thresholds = frame.segments[number], thresholds_of(frame, options, number)[0]
        scores = frame.views[segment.scores]
        address = locate(frame, scores, cell_of(segment, anchor - segment.first_anchor))
        for channel in range(scores.channels):
            value = value_at(scores, address + channel * scores.channel_stride)
            score, label = activate(value, frame.is_logit), segment.first_label + channel
            if not is_bad_score(frame, value) and score >= thresholds[label]:
                keys[count] = key_of(score, anchor * frame.num_labels + label)
                count += 1
    return keys[:count]
