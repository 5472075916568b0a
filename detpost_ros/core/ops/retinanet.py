"""Paddle's retinanet_detection_output."""

from __future__ import annotations

from collections.abc import Sequence

from ..backends.tensors import Array
from ..box_format import BoxFormat
from ..formulas.boxes import Box2D, shifted_span
from ..formulas.scalar import YES, clamp, f32, floor, formula
from ..plan import Group, Plan, Segment, Survivors
from ..views import View
from .arguments import cap, require_levels, require_shape
from .operands import load_operands
from .stages import counts_of, detection_rows, rules_of, run_batch


@formula
def rescaled_span(
    shift: f32, log_scale: f32, low: f32, high: f32, image: f32, scale: f32
) -> tuple[f32, f32]:
    low, high = shifted_span(shift, log_scale, low, high, f32(1))
    last = floor(image / scale + f32(0.5)) - f32(1)
    return clamp(low / scale, f32(0), last), clamp(high / scale, f32(0), last)


@formula
def paddle_retinanet_box(
    dx: f32, dy: f32, dw: f32, dh: f32, x1: f32, y1: f32, x2: f32, y2: f32,
    image_height: f32, image_width: f32, scale: f32,
) -> Box2D:  # fmt: skip
    x1, x2 = rescaled_span(dx, dw, x1, x2, image_width, scale)
    y1, y2 = rescaled_span(dy, dh, y1, y2, image_height, scale)
    return x1, y1, x2, y2, YES


def retinanet_detection_output(
    bboxes: Sequence[Array],
    scores: Sequence[Array],
    anchors: Sequence[Array],
    im_info: Array,
    *,
    score_threshold: float = 0.05,
    nms_top_k: int = 1000,
    keep_top_k: int = 100,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
) -> tuple[Array, Array]:
    """Decode each level's best scores, and run NMS for each class with one more pixel an extent.

    A level has deltas [N, A, 4], probabilities [N, A, C] and anchors [A, 4]; `im_info` [N, 3] is
    (height, width, scale). Scores must be > `score_threshold`, except, as upstream, that **the
    last level is thresholded at 0**. A top-k of -1 keeps all.

    Returns rows [K, 6] of (label, score, x1, y1, x2, y2) by image, then score, with **labels
    from 1**; and int32 counts [N].
    """
    count = require_levels(bboxes=bboxes, scores=scores, anchors=anchors)
    backend, library, (im_info, *arrays) = load_operands(im_info, *bboxes, *scores, *anchors)
    batch = require_shape('im_info', im_info, 'N', 3)[0]
    classes = require_shape('scores[0]', arrays[count], batch, 'A', 'C')[2]
    levels, thresholds = [], []
    for level in range(count):
        deltas, probabilities, priors = arrays[level::count]
        size = require_shape(f'scores[{level}]', probabilities, batch, 'A', classes)[1]
        require_shape(f'bboxes[{level}]', deltas, batch, size, 4)
        require_shape(f'anchors[{level}]', priors, size, 4)
        if size and classes:
            levels.append((deltas, probabilities, priors))
            thresholds.append(float(score_threshold) if level < count - 1 else 0.0)

    rules = rules_of(
        classes,
        tuple(thresholds or [0.0]),
        float(nms_threshold),
        inclusive=False,
        nms_eta=float(nms_eta),
        nms_top_k=cap(nms_top_k),
        keep_top_k=cap(keep_top_k),
        cap_group=Group.SEGMENT,
    )
    found = [Survivors.none(BoxFormat.UPRIGHT_2D)] * batch
    if levels:
        frames = [[im_info[image]] for image in range(batch)]
        for image, frame in enumerate(frames):
            for deltas, probabilities, priors in levels:
                frame += [probabilities[image], deltas[image], priors]
        found = run_batch(backend, _plan, (), frames, rules)
    rows = detection_rows(found, first_label=1)
    return library.from_host(rows), library.from_host(counts_of(found))


def _plan(views: Sequence[View]) -> Plan:
    im_info = views[0]
    segments = tuple(
        Segment(scores, (deltas, anchors, im_info))
        for scores, deltas, anchors in zip(views[1::3], views[2::3], views[3::3])
    )
    return Plan(
        segments,
        views[1].shape[-1],
        paddle_retinanet_box,
        BoxFormat.UPRIGHT_2D,
        pixel_offset=1.0,
        ties_by_label=True,
    )
