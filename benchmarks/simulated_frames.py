"""A simulated float32 frame for each preset, as `preset(rng, settings, objects)`."""

from typing import Any

import numpy as np

from benchmarks.operator_inputs import (
    NUSCENES_HEADS,
    multihead_boxes,
    multihead_logits,
    yolo_head,
)
from benchmarks.peers.camera import PYRAMID, YOLO_ANCHORS, cells_and_strides
from benchmarks.peers.toolkit import sigmoid
from benchmarks.simulated import (
    EVERY_ANCHOR,
    Rng,
    channels_first,
    class_logits,
    grid_of,
    noise,
    rotated_boxes,
    shares,
    upright_boxes,
)

Frame = list[np.ndarray]


def _levels(s: Any, strides: Any, objects: int) -> list[tuple[tuple[int, int], int]]:
    grids = [grid_of(s.input_size, stride) for stride in strides]
    return list(zip(grids, shares(objects, len(grids))))


def yolov5_raw(rng: Rng, s: Any, objects: int) -> Frame:
    return [yolo_head(rng, *level) for level in _levels(s, YOLO_ANCHORS, objects)]


def yolov3(rng: Rng, s: Any, objects: int) -> Frame:
    return yolov5_raw(rng, s, objects)[::-1]


def exported_yolov5(heads: Frame) -> Frame:
    """What YOLOv5's ONNX export makes of its raw heads."""
    levels = []
    for head, (stride, sizes) in zip(heads, YOLO_ANCHORS.items()):
        rows = sigmoid(head.reshape(3, -1, *head.shape[2:]).transpose(0, 2, 3, 1))
        cells = np.indices(head.shape[2:])[::-1].transpose(1, 2, 0)
        rows[..., :2] = (2 * rows[..., :2] - 0.5 + cells) * stride
        rows[..., 2:4] = np.square(2 * rows[..., 2:4]) * sizes[:, None, None]
        levels.append(rows.reshape(-1, rows.shape[-1]))
    return [np.ascontiguousarray(np.concatenate(levels))[None]]


def yolov5(rng: Rng, s: Any, objects: int) -> Frame:
    return exported_yolov5(yolov5_raw(rng, s, objects))


def _cell_scores(rng: Rng, s: Any, objects: int) -> np.ndarray:
    levels = _levels(s, YOLO_ANCHORS, objects)
    logits = [class_logits(rng, (*grid, 1, 80), count).reshape(-1, 80) for grid, count in levels]
    return sigmoid(np.concatenate(logits))


def yolov8(rng: Rng, s: Any, objects: int) -> Frame:
    cells = cells_and_strides(tuple(s.input_size))
    boxes = noise(rng, (len(cells), 4), 0.4) + np.array([0.5, 0.5, 10, 10], np.float32)
    boxes[:, :2] += cells[:, :2]
    return [np.hstack([boxes * cells[:, 2:], _cell_scores(rng, s, objects)]).T.copy()[None]]


def yolox(rng: Rng, s: Any, objects: int) -> Frame:
    scores = _cell_scores(rng, s, objects)
    boxes = noise(rng, (len(scores), 4), 0.1) + np.array([0.5, 0.5, 2, 2], np.float32)
    return [np.hstack([boxes, scores.max(1, keepdims=True) ** 0.5, scores])[None]]


def yolo_end2end(rng: Rng, s: Any, objects: int) -> Frame:
    scores = rng.uniform(0, 0.1, 300)
    scores[: 300 if objects == EVERY_ANCHOR else objects] += 0.8
    rows = np.column_stack([upright_boxes(rng, 300), -np.sort(-scores), rng.integers(80, size=300)])
    return [rows.astype(np.float32)[None]]


def _pyramid(rng: Rng, s: Any, strides: Any, anchors: int, classes: int, objects: int) -> Frame:
    """Logits [H, W, anchors, classes] and deltas of each level in turn."""
    return [
        tensor
        for grid, count in _levels(s, strides, objects)
        for tensor in (
            class_logits(rng, (*grid, anchors, classes), count),
            noise(rng, (*grid, anchors, 4), 0.1),
        )
    ]


def retinanet_torchvision(rng: Rng, s: Any, objects: int) -> Frame:
    levels = _pyramid(rng, s, PYRAMID, 9, len(s.class_names), objects)
    flat = [tensor.reshape(1, -1, tensor.shape[-1]) for tensor in levels]
    return [np.concatenate(flat[::2], axis=1), np.concatenate(flat[1::2], axis=1)]


def retinanet_mmdet(rng: Rng, s: Any, objects: int) -> Frame:
    return list(map(channels_first, _pyramid(rng, s, PYRAMID, 9, len(s.class_names), objects)))


def fpn_proposals(rng: Rng, s: Any, objects: int) -> Frame:
    tensors = list(map(channels_first, _pyramid(rng, s, s.strides, 3, 1, objects)))
    tensors[::2] = map(sigmoid, tensors[::2])
    return tensors


def _lidar_grid(s: Any, stride: int) -> tuple[int, int]:
    extent = np.subtract(s.point_cloud_range[3:5], s.point_cloud_range[:2])
    columns, rows = np.round(extent / s.voxel_size[:2] / stride).astype(int).tolist()
    return rows, columns


def _anchor_head(rng: Rng, s: Any, stride: int, anchors: int, values: int, objects: int) -> Frame:
    cells = (*_lidar_grid(s, stride), anchors)
    logits = class_logits(rng, (*cells, len(s.class_names)), objects)
    return [logits, noise(rng, (*cells, values), 0.1), noise(rng, (*cells, 2), 2)]


def pointpillars_kitti(rng: Rng, s: Any, objects: int) -> Frame:
    return [t.reshape(1, *t.shape[:2], -1) for t in _anchor_head(rng, s, 2, 6, 7, objects)]


def pointpillars_kitti_mmdet3d(rng: Rng, s: Any, objects: int) -> Frame:
    return list(map(channels_first, _anchor_head(rng, s, 2, 6, 7, objects)))


def pointpillars_nuscenes_mmdet3d(rng: Rng, s: Any, objects: int) -> Frame:
    return [
        channels_first(tensor)
        for stride, count in zip((2, 4, 8), shares(objects, 3))
        for tensor in _anchor_head(rng, s, stride, 8, 9, count)
    ]


def pointpillars_nuscenes_multihead(rng: Rng, s: Any, objects: int) -> Frame:
    return [*multihead_logits(rng, objects), multihead_boxes(rng)]


def pointpillars_tao(rng: Rng, s: Any, objects: int) -> Frame:
    rows = np.zeros((1, 393_216, 9), np.float32)
    count = rows.shape[1] if objects == EVERY_ANCHOR else 15 * objects
    valid = rows[0, :count]
    valid[:, [0, 1, 3, 4, 6]] = rotated_boxes(rng, count, 15)
    valid[:, 5], valid[:, 7] = 1.6, rng.integers(len(s.class_names), size=count)
    valid[:, 8] = rng.uniform(0.5, 1, count)
    return [rows, np.array([count], np.int32)]


def centerpoint_nuscenes(rng: Rng, s: Any, objects: int) -> Frame:
    grid, tensors = _lidar_grid(s, 4), []
    for labels, count in zip(NUSCENES_HEADS, shares(objects, len(NUSCENES_HEADS))):
        tensors.append(channels_first(class_logits(rng, (*grid, 1, len(labels)), count)))
        # Offset, height, size, rotation and velocity.
        for channels, mean in ((2, 0.5), (1, -1), (3, 1), (2, 0.7), (2, 0)):
            tensors.append(noise(rng, (1, channels, *grid), 0.2, mean))
    return tensors
