"""One simulated input for each operator, at the sizes of the networks that use it."""

from typing import Any

import numpy as np

from benchmarks.peers.operators import yolo_box_head as activated
from benchmarks.peers.toolkit import corners, sigmoid
from benchmarks.simulated import (
    Rng,
    cell_anchors,
    channels_first,
    class_logits,
    distinct_scores,
    grid_of,
    noise,
    shares,
    tiled,
    upright_boxes,
)

Inputs = dict[str, Any]
IMAGE = (800, 1344)
IM_INFO = np.array([[*IMAGE, 1]], np.float32)
NUSCENES_HEADS = [[0], [1, 2], [3, 4], [5], [6, 7], [8, 9]]


def from_yolov8(outputs: list[np.ndarray]) -> Inputs:
    """A batch for `multiclass_nms`."""
    return {
        'bboxes': np.stack([corners(o[0, :2].T, o[0, 2:4].T) for o in outputs]).copy(),
        'scores': np.stack([o[0, 4:] for o in outputs]),
    }


def boxes_for_each_class(rng: Rng, rois: int = 1000, classes: int = 81) -> Inputs:
    """The second stage of Faster R-CNN."""
    boxes = upright_boxes(rng, rois)[:, None] + noise(rng, (rois, classes, 4), 1)
    scores = distinct_scores(rng, (rois, classes)) ** 500
    return {'bboxes': boxes, 'scores': scores, 'rois_num': np.array([rois], np.int32)}


def yolo_head(rng: Rng, grid: tuple[int, int], objects: int) -> np.ndarray:
    """Raw [1, 255, H, W]."""
    classes = class_logits(rng, (*grid, 3, 80), objects)
    objectness = classes.max(3, keepdims=True) + 1
    return channels_first(np.concatenate([noise(rng, (*grid, 3, 4), 0.2), objectness, classes], 3))


def yolo_box_post(rng: Rng) -> Inputs:
    heads = [yolo_head(rng, (side, side), 7) for side in (19, 38, 76)]
    return {
        'heads': [activated(head, 80) for head in heads],
        'image_shape': np.array([[608, 608]], np.float32),
        'image_scale': np.array([[608 / 480, 608 / 640]], np.float32),
    }


def retinanet_detection_output(rng: Rng) -> Inputs:
    inputs: Inputs = {'bboxes': [], 'scores': [], 'anchors': [], 'im_info': IM_INFO}
    for stride in (8, 16, 32, 64, 128):
        grid = grid_of(IMAGE, stride)
        anchors = cell_anchors([4 * stride * 2 ** (k / 3) for k in range(3)])
        inputs['anchors'].append(tiled(anchors, grid, (stride, stride)))
        inputs['scores'].append(sigmoid(class_logits(rng, (*grid, 9, 80), 4)).reshape(1, -1, 80))
        inputs['bboxes'].append(noise(rng, (1, len(inputs['anchors'][-1]), 4), 0.1))
    return inputs


def generate_proposals(rng: Rng, stride: int, sizes: list[int]) -> Inputs:
    anchors, grid = cell_anchors(sizes), grid_of(IMAGE, stride)
    return {
        'scores': channels_first(sigmoid(class_logits(rng, (*grid, len(anchors), 1), 40))),
        'bbox_deltas': noise(rng, (1, 4 * len(anchors), *grid), 0.2),
        'im_info': IM_INFO,
        'anchors': anchors,
    }


def collect_and_distribute(rng: Rng, count: int = 1000) -> Inputs:
    boxes = [upright_boxes(rng, count) * 2.0**level for level in range(-1, 4)]
    return {
        'rois': [np.insert(level, 0, 0, axis=1) for level in boxes],
        'probs': [np.sort(level)[::-1].copy() for level in distinct_scores(rng, (5, count))],
    }


def multihead_logits(
    rng: Rng, objects: int, grid: tuple[int, int] = (128, 128)
) -> list[np.ndarray]:
    """[1, k·n, k] for a head of k classes, with anchors outermost."""
    return [
        class_logits(rng, (*grid, 2 * len(labels), len(labels)), count)
        .transpose(2, 0, 1, 3)
        .reshape(1, -1, len(labels))
        .copy()
        for labels, count in zip(NUSCENES_HEADS, shares(objects, len(NUSCENES_HEADS)))
    ]


def multihead_boxes(rng: Rng, grid: tuple[int, int] = (128, 128)) -> np.ndarray:
    """Decoded boxes [1, 10n, 9] the size of cars, on a grid of 0.8 m."""
    boxes = noise(rng, (20, *grid, 9), 0.1)
    boxes[..., 1], boxes[..., 0] = (
        boxes[..., axis] + cells * 0.8 - 51.2 for axis, cells in zip((1, 0), np.indices(grid))
    )
    boxes[..., 3:6] += np.array([4.6, 1.9, 1.7], np.float32)
    boxes[1::2, ..., 6] += 1.57
    return boxes.reshape(1, -1, 9)


def pointpillars_multihead(rng: Rng) -> Inputs:
    return {'cls_preds': multihead_logits(rng, 40), 'box_preds': multihead_boxes(rng)}
