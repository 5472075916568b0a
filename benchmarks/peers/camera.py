"""Camera frames in tuned NumPy: threshold the stored scores, decode survivors, call a library."""

import functools
from collections.abc import Sequence

import numpy as np

from benchmarks.peers.operators import PLUS_ONE
from benchmarks.peers.toolkit import Found, Job, clipped, corners, logit, shifted, sigmoid
from benchmarks.simulated import cell_anchors, grid_of, tiled

Tensors = Sequence[np.ndarray]
PYRAMID = (8, 16, 32, 64, 128)
YOLO_ANCHORS = {
    8: np.array([[10, 13], [16, 30], [33, 23]], np.float32),
    16: np.array([[30, 61], [62, 45], [59, 119]], np.float32),
    32: np.array([[116, 90], [156, 198], [373, 326]], np.float32),
}


def with_area(job: Job, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Found:
    boxes = clipped(boxes, *job.settings.input_size)
    has_area = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return boxes[has_area], scores[has_area], labels[has_area]


def suppressed(job: Job, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Found:
    s = job.settings
    kept = job.kit.nms(boxes, scores, s.nms_threshold, s.keep_top_k, labels)
    return with_area(job, boxes[kept], scores[kept], labels[kept])


def labelled(job: Job, boxes: np.ndarray, class_scores: np.ndarray) -> Found:
    """Finish a YOLO frame from the boxes [K, 4] and scores [K, C] of its likely anchors."""
    s = job.settings
    if s.multi_label:
        rows, labels = np.divmod(
            np.flatnonzero(class_scores > s.score_threshold), class_scores.shape[1]
        )
    else:
        labels = class_scores.argmax(1)
        rows = np.flatnonzero(class_scores[np.arange(len(labels)), labels] > s.score_threshold)
        labels = labels[rows]
    scores = class_scores[rows, labels]
    best = job.kit.top(scores, s.nms_top_k)
    return suppressed(job, boxes[rows[best]], scores[best], labels[best])


def yolov8(job: Job, tensors: Tensors) -> Found:
    s, (scale,), output = job.settings, job.scales, tensors[0][0]
    stored = output[4:]
    if s.multi_label:
        pairs = np.flatnonzero(scale.over(stored, s.score_threshold))
        scores = scale.real(stored.take(pairs))
        best = job.kit.top(scores, s.nms_top_k)
        labels, anchors = np.divmod(pairs[best], stored.shape[1])
        scores = scores[best]
    else:
        # Probabilities are ordered like their bits, and NumPy is quicker with integers.
        ordered = stored.view(f'i{stored.itemsize}')
        highest = ordered.max(0).view(stored.dtype)
        anchors = np.flatnonzero(scale.over(highest, s.score_threshold))
        anchors = anchors[job.kit.top(highest[anchors], s.nms_top_k)]
        labels, scores = ordered.take(anchors, axis=1).argmax(0), scale.real(highest[anchors])
    values = scale.real(output[:4].take(anchors, axis=1).T)
    return suppressed(job, corners(values[:, :2], values[:, 2:]), scores, labels)


def _likely_rows(job: Job, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    anchors = np.flatnonzero(job.scales[0].over(output[0, :, 4], job.settings.score_threshold))
    return anchors, job.scales[0].real(output[0].take(anchors, axis=0))


def yolov5(job: Job, tensors: Tensors) -> Found:
    _, rows = _likely_rows(job, tensors[0])
    return labelled(job, corners(rows[:, :2], rows[:, 2:4]), rows[:, 5:] * rows[:, 4:5])


@functools.cache
def cells_and_strides(size: tuple[int, int]) -> np.ndarray:
    """Column, row and stride of each cell of an anchor-free YOLO."""
    levels = [
        np.insert(np.indices(grid_of(size, stride))[::-1].reshape(2, -1).T, 2, stride, axis=1)
        for stride in YOLO_ANCHORS
    ]
    return np.concatenate(levels).astype(np.float32)


def yolox(job: Job, tensors: Tensors) -> Found:
    anchors, rows = _likely_rows(job, tensors[0])
    cells = cells_and_strides(tuple(job.settings.input_size))[anchors]
    strides = cells[:, 2:]
    boxes = corners((rows[:, :2] + cells[:, :2]) * strides, np.exp(rows[:, 2:4]) * strides)
    return labelled(job, boxes, rows[:, 5:] * rows[:, 4:5])


def likely_cells(job: Job, heads: Tensors, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Of raw heads: the values of likely anchors, and their column, row, stride and size."""
    values, priors = [], []
    for head, scale in zip(heads, job.scales):
        rows, columns = head.shape[2:]
        stride = job.settings.input_size[0] // rows
        head = head.reshape(3, -1, rows * columns)
        anchor, cell = np.divmod(np.flatnonzero(scale.over(head[:, 4], threshold)), rows * columns)
        values.append(scale.real(head[anchor, :, cell]))
        prior = np.empty((len(cell), 5), np.float32)
        prior[:, 1], prior[:, 0] = np.divmod(cell, columns)
        prior[:, 2], prior[:, 3:] = stride, YOLO_ANCHORS[stride][anchor]
        priors.append(prior)
    return np.concatenate(values), np.concatenate(priors)


def yolov5_raw(job: Job, tensors: Tensors) -> Found:
    raw, priors = likely_cells(job, tensors, logit(job.settings.score_threshold))
    rows = sigmoid(raw)
    centres = (2 * rows[:, :2] - 0.5 + priors[:, :2]) * priors[:, 2:3]
    boxes = corners(centres, np.square(2 * rows[:, 2:4]) * priors[:, 3:])
    return labelled(job, boxes, rows[:, 5:] * rows[:, 4:5])


def yolov3(job: Job, tensors: Tensors) -> Found:
    raw, priors = likely_cells(job, tensors, logit(job.settings.score_threshold))
    rows = sigmoid(raw)
    centres = (rows[:, :2] + priors[:, :2]) * priors[:, 2:3]
    boxes = corners(centres, np.exp(raw[:, 2:4]) * priors[:, 3:])
    return labelled(job, boxes, rows[:, 5:] * rows[:, 4:5])


def yolo_end2end(job: Job, tensors: Tensors) -> Found:
    _, rows = _likely_rows(job, tensors[0])
    return with_area(job, rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))


@functools.cache
def torchvision_anchors(size: tuple[int, int]) -> list[np.ndarray]:
    levels = []
    for stride in PYRAMID:
        grid = grid_of(size, stride)
        anchors = cell_anchors([int(4 * stride * 2 ** (k / 3)) for k in range(3)]).round()
        levels.append(tiled(anchors, grid, (size[0] // grid[0], size[1] // grid[1])))
    return levels


@functools.cache
def _pyramid_anchors(size: tuple[int, int], stride: int, sizes: tuple[float, ...]) -> np.ndarray:
    return tiled(cell_anchors(sizes), grid_of(size, stride), (stride, stride))


def _best_pairs(job: Job, tensor: int, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat places and logits of a level's best scores."""
    scale = job.scales[tensor]
    pairs = np.flatnonzero(scale.over(stored, logit(job.settings.score_threshold)))
    logits = scale.real(stored.take(pairs))
    best = job.kit.top(logits, job.settings.nms_top_k)
    return pairs[best], logits[best]


def _finished_retinanet(job: Job, levels: Sequence[tuple[np.ndarray, ...]]) -> Found:
    priors, deltas, logits, labels = map(np.concatenate, zip(*levels))
    boxes = clipped(shifted(priors, deltas), *job.settings.input_size)
    return suppressed(job, boxes, sigmoid(logits), labels)


def retinanet_torchvision(job: Job, tensors: Tensors) -> Found:
    (class_logits,), (deltas,) = tensors
    levels, first = [], 0
    for priors in torchvision_anchors(tuple(job.settings.input_size)):
        pairs, logits = _best_pairs(job, 0, class_logits[first : first + len(priors)])
        anchor, label = np.divmod(pairs, class_logits.shape[1])
        levels.append((priors[anchor], job.scales[1].real(deltas[first + anchor]), logits, label))
        first += len(priors)
    return _finished_retinanet(job, levels)


def retinanet_mmdet(job: Job, tensors: Tensors) -> Found:
    levels = []
    for level, stride in enumerate(PYRAMID):
        class_logits, deltas = tensors[2 * level], tensors[2 * level + 1].reshape(9, 4, -1)
        pairs, logits = _best_pairs(job, 2 * level, class_logits)
        channel, cell = np.divmod(pairs, deltas.shape[2])
        anchor, label = np.divmod(channel, class_logits.shape[1] // 9)
        sizes = tuple(4 * stride * 2 ** (k / 3) for k in range(3))
        priors = _pyramid_anchors(tuple(job.settings.input_size), stride, sizes)[cell * 9 + anchor]
        levels.append(
            (priors, job.scales[2 * level + 1].real(deltas[anchor, :, cell]), logits, label)
        )
    return _finished_retinanet(job, levels)


@functools.cache
def _detectron_anchors(size: tuple[int, int], stride: int) -> np.ndarray:
    """Whole-pixel boxes the size of a cell, scaled by eight; by anchor, row and column."""
    ratios = np.array([0.5, 1, 2])
    widths = np.round(stride / np.sqrt(ratios))
    half = (8 * np.stack([widths, np.round(widths * ratios)], axis=1) - 1) / 2
    cell = ((stride - 1) / 2 + np.hstack([-half, half])).astype(np.float32)
    anchors = tiled(cell, grid_of(size, stride), (stride, stride))
    return anchors.reshape(-1, 3, 4).transpose(1, 0, 2).reshape(-1, 4)


def fpn_proposals(job: Job, tensors: Tensors) -> Found:
    s, levels = job.settings, []
    for level, stride in enumerate(s.strides):
        scores, deltas = tensors[2 * level].ravel(), tensors[2 * level + 1].reshape(3, 4, -1)
        best = np.arange(len(scores))[job.kit.top(scores, s.nms_top_k)]
        anchor, cell = np.divmod(best, deltas.shape[2])
        priors = _detectron_anchors(tuple(s.input_size), stride).take(best, axis=0)
        levels.append((priors, deltas[anchor, :, cell], scores[best], np.full(len(best), level)))
    priors, deltas, scores, groups = map(np.concatenate, zip(*levels))
    boxes = clipped(shifted(priors, deltas, pixel=1), s.input_size[0] - 1, s.input_size[1] - 1)
    kept = job.kit.nms(boxes + PLUS_ONE, scores, s.nms_threshold, s.keep_top_k, groups)
    boxes = boxes[kept]
    sides = boxes[:, 2:] - boxes[:, :2] + 1
    pooled_at = np.floor(4 + np.log2(np.sqrt(sides[:, 0] * sides[:, 1]) / 224 + 1e-6))
    return with_area(job, boxes, scores[kept], (pooled_at.clip(2, 5) - 2).astype(np.int32))
