"""The operators in tuned NumPy, for one image: threshold first, decode survivors, call a library.

Each takes a toolkit, the operator's inputs and its settings, and gives the operator's rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.peers.toolkit import Toolkit, clipped, corners, logit, shifted, sigmoid

Arrays = Sequence[np.ndarray]
PLUS_ONE = np.array([0, 0, 1, 1], np.float32)
FOOTPRINT = [0, 1, 3, 4, 6]


def as_rows(labels: np.ndarray, scores: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    rows = np.empty((len(scores), 2 + boxes.shape[1]), np.float32)
    rows[:, 0], rows[:, 1], rows[:, 2:] = labels, scores, boxes
    return rows


def multiclass_nms(kit: Toolkit, bboxes: np.ndarray, scores: np.ndarray, **s: Any) -> np.ndarray:
    found = []
    for image_boxes, image_scores in zip(bboxes, scores):
        pairs = np.flatnonzero(image_scores > s['score_threshold'])
        labels, anchors = np.divmod(pairs, image_scores.shape[1])
        values = image_scores.take(pairs)
        if len(pairs) > s['nms_top_k'] and np.bincount(labels).max() > s['nms_top_k']:
            classes = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(labels)) + 1)
            best = np.concatenate([c[kit.top(values[c], s['nms_top_k'])] for c in classes])
            labels, anchors, values = labels[best], anchors[best], values[best]
        boxes = image_boxes.take(anchors, axis=0)
        kept = kit.nms(boxes, values, s['nms_threshold'], s['keep_top_k'], labels)
        kept = kept[np.argsort(labels[kept], kind='stable')]
        found.append(as_rows(labels[kept], values[kept], boxes[kept]))
    return np.concatenate(found)


def yolo_box_head(x: np.ndarray, class_num: int) -> np.ndarray:
    result = np.negative(x)
    np.exp(result, out=result)
    result += 1
    np.reciprocal(result, out=result)
    by_anchor = (-1, 5 + class_num, x.shape[2] * x.shape[3])
    np.exp(x.reshape(by_anchor)[:, 2:4], out=result.reshape(by_anchor)[:, 2:4])
    return result


def yolo_box_post(
    kit: Toolkit, heads: Arrays, image_shape: np.ndarray, image_scale: np.ndarray, **s: Any
) -> np.ndarray:
    height, width = (image_shape / image_scale)[0]
    cells, priors = [], []
    for head, sizes, stride in zip(heads, s['anchors'], s['downsample_ratios']):
        rows, columns = head.shape[2:]
        head = head.reshape(-1, 5 + s['class_num'], rows * columns)
        anchor, cell = np.nonzero(head[:, 4] >= s['conf_thresh'])
        cells.append(head[anchor, :, cell])
        prior = np.empty((len(cell), 6), np.float32)
        prior[:, 1], prior[:, 0] = np.divmod(cell, columns)
        prior[:, 2:4] = width / columns, height / rows
        prior[:, 4:] = np.reshape(sizes, (-1, 2))[anchor] / stride
        priors.append(prior)
    value, prior = np.concatenate(cells), np.concatenate(priors)
    labels = value[:, 5:].argmax(1)
    scores = value[:, 4] * value[np.arange(len(labels)), 5 + labels]
    pitch = prior[:, 2:4]
    boxes = corners((prior[:, :2] + value[:, :2]) * pitch, value[:, 2:4] * prior[:, 4:] * pitch)
    boxes = clipped(boxes, height - 1, width - 1)
    kept = kit.nms(boxes, scores, s['nms_threshold'], groups=labels)
    kept = kept[np.argsort(labels[kept], kind='stable')]
    return as_rows(labels[kept], scores[kept], boxes[kept])


def retinanet_detection_output(
    kit: Toolkit, bboxes: Arrays, scores: Arrays, anchors: Arrays, im_info: np.ndarray, **s: Any
) -> np.ndarray:
    found = []
    for level, (deltas, level_scores, level_anchors) in enumerate(zip(bboxes, scores, anchors)):
        pairs = np.flatnonzero(
            level_scores > (s['score_threshold'] if level + 1 < len(scores) else 0)
        )
        pairs = pairs[kit.top(level_scores.take(pairs), s['nms_top_k'])]
        anchor, label = np.divmod(pairs, level_scores.shape[2])
        found.append((level_scores.take(pairs), label, level_anchors[anchor], deltas[0, anchor]))
    values, labels, priors, deltas = map(np.concatenate, zip(*found))
    height, width, scale = im_info[0]
    boxes = clipped(
        shifted(priors, deltas, pixel=1) / scale,
        round(height / scale) - 1,
        round(width / scale) - 1,
    )
    kept = kit.nms(boxes + PLUS_ONE, values, s['nms_threshold'], s['keep_top_k'], labels)
    return as_rows(labels[kept] + 1, values[kept], boxes[kept])


def generate_proposals(
    kit: Toolkit,
    scores: np.ndarray,
    bbox_deltas: np.ndarray,
    im_info: np.ndarray,
    anchors: np.ndarray,
    **s: Any,
) -> np.ndarray:
    _, count, rows, columns = scores.shape
    best = np.arange(scores.size)[kit.top(scores.ravel(), s['pre_nms_top_n'])]
    anchor, cell = np.divmod(best, rows * columns)
    row, column = np.divmod(cell, columns)
    shifts = np.stack([column, row, column, row], axis=1).astype(np.float32) / s['spatial_scale']
    deltas = bbox_deltas.reshape(count, 4, -1)[anchor, :, cell]
    height, width, scale = im_info[0]
    boxes = clipped(shifted(anchors[anchor] + shifts, deltas, pixel=1), height - 1, width - 1)
    sizes = boxes[:, 2:] - boxes[:, :2] + 1
    large = np.flatnonzero(np.minimum(sizes[:, 0], sizes[:, 1]) >= s['min_size'] * scale)
    boxes, values = boxes[large], scores.take(best[large])
    kept = kit.nms(boxes + PLUS_ONE, values, s['nms_thresh'], s['post_nms_top_n'])
    return as_rows(np.zeros(len(kept)), values[kept], boxes[kept])


def collect_and_distribute(
    rois: Arrays, probs: Arrays, **s: Any
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    order = np.argsort(-np.concatenate(probs))[: s['post_nms_top_n']]
    best = np.concatenate(rois).take(order, axis=0)
    side = np.sqrt((best[:, 3] - best[:, 1] + 1) * (best[:, 4] - best[:, 2] + 1))
    levels = np.floor(s['roi_canonical_level'] + np.log2(side / s['roi_canonical_scale'] + 1e-6))
    levels = levels.clip(s['roi_min_level'], s['roi_max_level']).astype(np.int8)
    by_level = np.argsort(levels, kind='stable')
    restore = np.empty(len(order), np.int32)
    restore[by_level] = np.arange(len(order))
    ends = np.cumsum(np.bincount(levels, minlength=s['roi_max_level']))
    per_level = np.split(best.take(by_level, axis=0), ends[s['roi_min_level'] : s['roi_max_level']])
    return best, per_level, restore


def multihead_candidates(
    kit: Toolkit, cls_preds: Arrays, mapping: Sequence[Sequence[int]], threshold: float, cap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, labels and anchors of each class's best `cap` over the threshold."""
    found, first = [], 0
    for logits, labels in zip(cls_preds, mapping):
        pairs = np.flatnonzero(logits >= logit(threshold))
        anchor, column = np.divmod(pairs, len(labels))
        values = logits.take(pairs)
        if len(pairs) > cap:
            classes = (np.flatnonzero(column == c) for c in range(len(labels)))
            best = np.concatenate([c[kit.top(values[c], cap)] for c in classes])
            values, anchor, column = values[best], anchor[best], column[best]
        found.append((values, np.take(labels, column), first + anchor))
        first += logits.size // len(labels)
    values, label, anchor = map(np.concatenate, zip(*found))
    return sigmoid(values), label, anchor


def rotated_nms_by_group(
    kit: Toolkit, boxes: np.ndarray, scores: np.ndarray, groups: np.ndarray, iou: float, cap: int
) -> np.ndarray:
    """The survivors, best first, with at most `cap` of each group."""
    kept = kit.nms(boxes[:, FOOTPRINT], scores, iou, groups=groups)
    if len(kept) <= cap:
        return kept
    kept_groups = groups[kept]
    allowed = np.ones(len(kept), bool)
    for group in np.flatnonzero(np.bincount(kept_groups) > cap):
        allowed[np.flatnonzero(kept_groups == group)[cap:]] = False
    return kept[allowed]


def pointpillars_multihead(
    kit: Toolkit, cls_preds: Arrays, box_preds: np.ndarray, **s: Any
) -> np.ndarray:
    scores, labels, anchors = multihead_candidates(
        kit, cls_preds, s['multihead_label_mapping'], s['score_threshold'], s['nms_pre_maxsize']
    )
    boxes = box_preds.reshape(-1, box_preds.shape[-1]).take(anchors, axis=0)
    kept = rotated_nms_by_group(
        kit, boxes, scores, labels, s['nms_threshold'], s['nms_post_maxsize']
    )
    return as_rows(labels[kept], scores[kept], boxes[kept])
