"""Caffe2's GenerateProposals and CollectAndDistributeFpnRpnProposals."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..backends.cpu.boxes import best_first
from ..backends.selection import move_to_host
from ..backends.tensors import Array
from ..box_format import BoxFormat
from ..errors import TensorError
from ..formulas.boxes import proposal_box
from ..heads.proposals import level_segment, pyramid_levels
from ..jit.compiler import jit
from ..plan import Plan
from ..views import View, constants
from .arguments import cap, require_levels, require_range, require_shape
from .operands import convert_to_float32, load_operands
from .stages import joined, rules_of, run_batch


def generate_proposals(
    scores: Array,
    bbox_deltas: Array,
    im_info: Array,
    anchors: Array,
    *,
    spatial_scale: float = 1 / 16,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 300,
    nms_thresh: float = 0.7,
    min_size: float = 16.0,
    legacy_plus_one: bool = True,
) -> tuple[Array, Array]:
    """Decode one level's best anchors, clip them, drop small ones, and run NMS.

    Takes scores [N, A, H, W], deltas [N, 4 A, H, W], `im_info` [N, 3] as (height, width, scale)
    and the first cell's anchors [A, 4]. A top-n of 0 or less keeps all. Equal scores are ordered
    by row, column, then anchor.

    Returns rois [K, 5] as (image, x1, y1, x2, y2) and their scores [K], by image, then score.
    """
    backend, library, arrays = load_operands(scores, bbox_deltas, im_info, anchors)
    scores, deltas, im_info, anchors = arrays
    batch, each, rows, columns = require_shape('scores', scores, 'N', 'A', 'H', 'W')
    require_shape('bbox_deltas', deltas, batch, 4 * each, rows, columns)
    require_shape('im_info', im_info, batch, 3)
    require_shape('anchors', anchors, each, 4)
    stride = 1 / require_range('spatial_scale', spatial_scale, 1e-6, 1e6)
    facts = (stride, require_range('min_size', min_size), bool(legacy_plus_one))
    rules = rules_of(
        1,
        nms_threshold=float(nms_thresh),
        nms_top_k=cap(pre_nms_top_n or -1),
        keep_top_k=cap(post_nms_top_n or -1),
    )
    frames = [
        [scores[image], deltas[image], anchors, im_info[image]]
        for image in range(0 if 0 in scores.shape else batch)
    ]
    rois, probs = [], []
    for image, found in enumerate(run_batch(backend, _proposal_plan, facts, frames, rules)):
        rois.append(np.empty((len(found.scores), 5), np.float32))
        rois[-1][:, 0], rois[-1][:, 1:] = image, found.boxes
        probs.append(found.scores)
    empty = np.empty((0, 5), np.float32)
    return library.from_host(joined(rois, empty)), library.from_host(joined(probs, empty[:, 0]))


def _proposal_plan(views: Sequence[View], stride: float, min_size: float, plus_one: bool) -> Plan:
    scores, deltas, anchors, im_info = views
    each, *grid = scores.shape
    maps = (scores.channels_first(each, 1, *grid), deltas.channels_first(each, 4, *grid))
    segment = level_segment(*maps, anchors, stride, im_info, constants([min_size, plus_one]))
    return Plan((segment,), 1, proposal_box, BoxFormat.UPRIGHT_2D, pixel_offset=float(plus_one))


def collect_and_distribute(
    rois: Sequence[Array],
    probs: Sequence[Array],
    *,
    roi_canonical_scale: float = 224,
    roi_canonical_level: int = 4,
    roi_min_level: int = 2,
    roi_max_level: int = 5,
    post_nms_top_n: int = 2000,
    legacy_plus_one: bool = True,
) -> tuple[Array, list[Array], Array]:
    """Keep the best rois of all levels and images, and share them out by size.

    Each level has rois [n, 5] and scores [n]. A top-n of 0 or less keeps all. Equal scores keep
    their order.

    Returns the rois by score; those of each level from `roi_min_level` to `roi_max_level`; and
    the int32 index `restore`, with `concatenate(per_level)[restore] == rois`.
    """
    count = require_levels(rois=rois, probs=probs)
    require_range('roi_canonical_scale', roi_canonical_scale, 1e-6)
    require_range('roi_max_level', roi_max_level, roi_min_level, roi_min_level + 64)
    _, library, arrays = load_operands(*rois, *probs)
    for level, (boxes, scores) in enumerate(zip(arrays, arrays[count:])):
        require_shape(f'probs[{level}]', scores, require_shape(f'rois[{level}]', boxes, 'n', 5)[0])
    # A few thousand rows, whose number changes with every call: not worth a plan.
    arrays = [convert_to_float32(move_to_host(array)) for array in arrays]
    boxes, scores = np.concatenate(arrays[:count]), np.concatenate(arrays[count:])
    best = boxes.take(best_first(boxes, scores, cap(post_nms_top_n or -1)), 0)

    levels = pyramid_levels(best[:, 1:], legacy_plus_one, roi_canonical_scale, roi_canonical_level)
    if np.isnan(levels).any():
        raise TensorError(f'the roi {best[np.isnan(levels)][0].tolist()} has a negative area')
    shared_out, restore, stops = _distribute(best, levels, int(roi_min_level), int(roi_max_level))
    shared_out, stops = library.from_host(shared_out), stops.tolist()
    per_level = [shared_out[start:stop] for start, stop in zip([0, *stops], stops)]
    return library.from_host(best), per_level, library.from_host(restore)


@jit
def _distribute(
    rois: np.ndarray, levels: np.ndarray, lowest: int, highest: int
) -> tuple[np.ndarray, ...]:
    """Return the rois by level, where each went, and where each level stops."""
    stops = np.zeros(highest - lowest + 1, np.int32)
    for level in levels:
        stops[int(min(max(level, lowest), highest)) - lowest] += 1
    stops = stops.cumsum() - stops
    shared_out, restore = np.empty_like(rois), np.empty(len(rois), np.int32)
    for row, level in enumerate(levels):
        share = int(min(max(level, lowest), highest)) - lowest
        restore[row] = stops[share]
        stops[share] += 1
        for column in range(5):
            shared_out[restore[row], column] = rois[row, column]
    return shared_out, restore, stops
