"""Paddle's multiclass_nms3."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..backends.selection import move_to_host
from ..backends.tensors import Array
from ..box_format import BoxFormat
from ..errors import TensorError
from ..formulas.boxes import corner_box
from ..plan import Group, Plan, Segment, Survivors
from ..views import View, constants
from .arguments import cap, require_shape
from .operands import load_operands
from .stages import by_label, counts_of, detection_rows, joined, rules_of, run_batch


def multiclass_nms(
    bboxes: Array,
    scores: Array,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
    normalized: bool = True,
    background_label: int = 0,
    rois_num: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Run NMS for each class but the background (-1: none), and keep each image's best.

    Takes boxes [N, M, 4] with scores [N, C, M]; or boxes [M, C, 4] with scores [M, C], and
    `rois_num` [N] to share M among the images. Scores must be > `score_threshold`. A top-k of -1
    keeps all. Unless `normalized`, every extent counts one more pixel.

    Returns rows [K, 6] of (label, score, x1, y1, x2, y2) by image, class, then score (in the
    second form, then box); each row's int32 index among all boxes; and int32 counts [N].
    """
    backend, library, (bboxes, scores) = load_operands(bboxes, scores)
    per_class = scores.ndim == 2
    if per_class:
        total, classes = scores.shape
        require_shape(f'with scores {list(scores.shape)}, bboxes', bboxes, total, classes, 4)
        spans = _spans(rois_num, total)
        images = [
            (bboxes[start:stop], scores[start:stop], start * classes) for start, stop in spans
        ]
    else:
        batch, classes, each = require_shape('scores', scores, 'N', 'C', 'M')
        require_shape(f'with scores {list(scores.shape)}, bboxes', bboxes, batch, each, 4)
        if rois_num is not None:
            raise TensorError(f'rois_num goes with scores [M, C]; got {list(scores.shape)}')
        images = [(bboxes[image], scores[image], image * each) for image in range(batch)]

    rules = rules_of(
        classes,
        (float(score_threshold),),
        float(nms_threshold),
        inclusive=False,
        without_label=int(background_label),
        nms_eta=float(nms_eta),
        nms_top_k=cap(nms_top_k),
        keep_top_k=cap(keep_top_k),
        cap_group=Group.CLASS,
    )
    frames = [image[:2] for image in images if 0 not in image[1].shape]
    results = iter(run_batch(backend, _plan, (per_class, bool(normalized)), frames, rules))
    found, indices = [], []
    for _, image_scores, first_index in images:
        is_empty = 0 in image_scores.shape
        survivors = Survivors.none(BoxFormat.UPRIGHT_2D) if is_empty else next(results)
        found.append(by_label(survivors, then_anchor=per_class))
        indices.append(found[-1].anchors + first_index)
    index = joined(indices, np.empty(0, np.int32))
    put = library.from_host
    return put(detection_rows(found)), put(index), put(counts_of(found))


def _plan(views: Sequence[View], per_class: bool, normalized: bool) -> Plan:
    boxes, scores = views
    if per_class:
        count, classes = scores.shape
        labels = constants(np.arange(classes)[:, None])
        segment = Segment(scores.fit(count, classes, 1), (boxes,), labels=labels)
    else:
        classes = scores.shape[0]
        segment = Segment(scores.transpose(1, 0), (boxes,))
    offset = 0.0 if normalized else 1.0
    return Plan(
        (segment,),
        classes,
        corner_box,
        BoxFormat.UPRIGHT_2D,
        pixel_offset=offset,
        ties_by_label=True,
    )


def _spans(rois_num: Array | None, total: int) -> list[tuple[int, int]]:
    counts = np.array([total]) if rois_num is None else move_to_host(rois_num)
    if counts.ndim != 1 or counts.sum() != total or (counts < 0).any() or (counts % 1).any():
        raise TensorError(f'rois_num is {counts.tolist()}; counts that add up to {total} fit')
    stops = counts.cumsum().astype(int).tolist()
    return list(zip([0, *stops], stops))
