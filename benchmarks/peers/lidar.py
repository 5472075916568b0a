"""Lidar frames in tuned NumPy: threshold the stored scores, decode survivors, call a library."""

import functools
from collections.abc import Sequence

import numpy as np

from benchmarks.operator_inputs import NUSCENES_HEADS
from benchmarks.peers.operators import FOOTPRINT, multihead_candidates, rotated_nms_by_group
from benchmarks.peers.toolkit import Found, Job, distinct, logit, sigmoid

Tensors = Sequence[np.ndarray]

# Length, width, height and bottom.
CAR, PEDESTRIAN, CYCLIST = (3.9, 1.6, 1.56, -1.78), (0.8, 0.6, 1.73, -0.6), (1.76, 0.6, 1.73, -0.6)
NUSCENES_SIZES = ((2.5981, 0.866, 1), (1.7321, 0.5774, 1), (1, 1, 1), (0.4, 0.4, 1))


@functools.cache
def anchor_table(
    extent: tuple[float, ...], grid: tuple[int, int], sizes: tuple, aligned: bool = False
) -> np.ndarray:
    """x, y, z, length, width, height, yaw and diagonal, by row, column, size and rotation."""
    table = np.empty((*grid, len(sizes), 2, 8), np.float32)
    for axis, count in enumerate(reversed(grid)):
        low, high = extent[axis], extent[axis + 3]
        steps = (np.arange(count) + 0.5) / count if aligned else np.linspace(0, 1, count)
        table[..., axis] = (low + steps * (high - low)).reshape(-1, *[1] * (2 + axis))
    for number, (length, width, height, bottom) in enumerate(sizes):
        table[:, :, number, :, 2:6] = bottom + height / 2, length, width, height
        table[:, :, number, :, 7] = np.hypot(length, width)
    table[..., 6] = 0, 1.57
    return table.reshape(-1, 8)


def _decoded(anchors: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    boxes = np.empty((len(anchors), 7), np.float32)
    boxes[:, :3] = anchors[:, :3] + residuals[:, :3] * anchors[:, [7, 7, 5]]
    boxes[:, 3:6] = anchors[:, 3:6] * np.exp(residuals[:, 3:6])
    boxes[:, 6] = anchors[:, 6] + residuals[:, 6]
    return boxes


def _turn(boxes: np.ndarray, direction: np.ndarray, offset: float) -> None:
    """Half a turn does not change a footprint, so only NMS's survivors need it."""
    yaw = (boxes[:, 6] - offset) % np.pi + offset + np.pi * direction.argmax(1)
    boxes[:, 6] = wrapped(yaw)


def wrapped(yaw: np.ndarray) -> np.ndarray:
    return (yaw + np.pi) % (2 * np.pi) - np.pi


def kitti_anchors(job: Job, grid: tuple[int, int]) -> np.ndarray:
    return anchor_table(tuple(job.settings.point_cloud_range), grid, (CAR, PEDESTRIAN, CYCLIST))


def pointpillars_kitti(job: Job, tensors: Tensors, table: np.ndarray | None = None) -> Found:
    s, (class_scale, box_scale, _) = job.settings, job.scales
    stored, residuals, direction = (t.reshape(-1, n) for t, n in zip(tensors, (3, 7, 2)))
    anchors = distinct(np.flatnonzero(class_scale.over(stored, logit(s.score_threshold))) // 3)
    logits = class_scale.real(stored.take(anchors, axis=0))
    highest = np.maximum(np.maximum(logits[:, 0], logits[:, 1]), logits[:, 2])
    best = job.kit.top(highest, s.nms_top_k)
    anchors, logits, scores = anchors[best], logits[best], sigmoid(highest[best])
    table = kitti_anchors(job, tensors[0].shape[1:3]) if table is None else table
    boxes = _decoded(table.take(anchors, axis=0), box_scale.real(residuals.take(anchors, axis=0)))
    kept = job.kit.nms(boxes[:, FOOTPRINT], scores, s.nms_threshold, s.keep_top_k)
    boxes = boxes[kept]
    _turn(boxes, direction[anchors[kept]], 0.78539)
    return boxes, scores[kept], logits[kept].argmax(1)


def pointpillars_nuscenes_multihead(job: Job, tensors: Tensors) -> Found:
    s = job.settings
    scores, labels, anchors = multihead_candidates(
        job.kit, tensors[:-1], NUSCENES_HEADS, s.score_threshold, s.nms_top_k
    )
    boxes = tensors[-1].reshape(-1, 9).take(anchors, axis=0)
    kept = rotated_nms_by_group(job.kit, boxes, scores, labels, s.nms_threshold, s.keep_top_k)
    boxes = boxes[kept, :7]
    boxes[:, 6] = wrapped(boxes[:, 6])
    return boxes, scores[kept], labels[kept]


def _mmdet3d(job: Job, tensors: Tensors, level_sizes: Sequence[tuple], offset: float) -> Found:
    s, levels = job.settings, []
    threshold = logit(s.score_threshold)
    for level, sizes in enumerate(level_sizes):
        grid, per_cell = tensors[3 * level].shape[2:], 2 * len(sizes)
        stored, residuals, direction = (
            t.reshape(per_cell, -1, grid[0] * grid[1]) for t in tensors[3 * level : 3 * level + 3]
        )
        anchor, cell = np.divmod(np.flatnonzero((stored > threshold).any(1)), stored.shape[2])
        if len(cell) > s.nms_top_k:
            best = job.kit.top(stored[anchor, :, cell].max(1), s.nms_top_k)
            anchor, cell = anchor[best], cell[best]
        table = anchor_table(tuple(s.point_cloud_range), grid, sizes, aligned=True)
        gathered = (t[anchor, :, cell] for t in (stored, residuals, direction))
        levels.append((table[cell * per_cell + anchor], *gathered))
    priors, logits, residuals, direction = map(np.concatenate, zip(*levels))
    rows, labels = np.nonzero(logits > threshold)
    boxes, scores = _decoded(priors, residuals)[rows], sigmoid(logits[rows, labels])
    kept = job.kit.nms(boxes[:, FOOTPRINT], scores, s.nms_threshold, s.keep_top_k, labels)
    boxes = boxes[kept]
    _turn(boxes, direction[rows[kept]], offset)
    return boxes, scores[kept], labels[kept]


def pointpillars_kitti_mmdet3d(job: Job, tensors: Tensors) -> Found:
    return _mmdet3d(job, tensors, [(PEDESTRIAN, CYCLIST, CAR)], -np.pi / 2)


_NUSCENES_LEVELS = [
    tuple((*(scale * side for side in size), -1.8) for size in NUSCENES_SIZES)
    for scale in (1, 2, 4)
]


def pointpillars_nuscenes_mmdet3d(job: Job, tensors: Tensors) -> Found:
    return _mmdet3d(job, tensors, _NUSCENES_LEVELS, -0.7854)


def pointpillars_tao(job: Job, tensors: Tensors) -> Found:
    s, rows = job.settings, tensors[0][0, : tensors[1].item()]
    rows = rows[rows[:, 8] > s.score_threshold]
    rows = rows[job.kit.top(rows[:, 8], s.nms_top_k)]
    rows = rows[job.kit.nms(rows[:, FOOTPRINT], rows[:, 8], s.nms_threshold, s.keep_top_k)]
    rows[:, 6] = wrapped(rows[:, 6])
    return rows[:, :7], rows[:, 8], rows[:, 7].astype(np.int32)


def centerpoint_nuscenes(job: Job, tensors: Tensors) -> Found:
    s, tasks = job.settings, []
    for task, task_labels in enumerate(NUSCENES_HEADS):
        heat, *maps = (t.reshape(t.shape[1], -1) for t in tensors[6 * task : 6 * task + 6])
        passing = job.scales[0].over(heat, logit(s.score_threshold))
        cells = np.flatnonzero(passing[0] | passing[-1])
        logits = heat.take(cells, axis=1).astype(np.float32, copy=False)
        highest = logits.max(0)
        best = job.kit.top(highest, s.nms_top_k)
        cells = cells[best]
        values = np.concatenate([m.take(cells, axis=1) for m in maps], dtype=np.float32)
        labels = task_labels[0] + logits[:, best].argmax(0)
        tasks.append((cells, highest[best], labels, np.full(len(cells), task), values.T))
    cells, highest, labels, groups, values = map(np.concatenate, zip(*tasks))
    columns = tensors[0].shape[3]
    x_min, y_min, _, x_max, *_ = s.point_cloud_range
    boxes = np.empty((len(cells), 7), np.float32)
    boxes[:, 1], boxes[:, 0] = np.divmod(cells, columns)
    boxes[:, :2] = (boxes[:, :2] + values[:, :2]) * ((x_max - x_min) / columns) + (x_min, y_min)
    boxes[:, 2], boxes[:, 3:6] = values[:, 2], np.exp(values[:, [4, 3, 5]])
    boxes[:, 6] = wrapped(-np.arctan2(values[:, 6], values[:, 7]) - np.pi / 2)
    scores = sigmoid(highest)
    kept = rotated_nms_by_group(job.kit, boxes, scores, groups, s.nms_threshold, s.keep_top_k)
    return boxes[kept], scores[kept], labels[kept]
