"""Frames in PyTorch with torchvision, from tensors on any device to arrays on the host.

torchvision has no rotated NMS. The lidar baselines give its upright NMS each footprint's bounding
rectangle, which is less work than ours and keeps other boxes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.operator_inputs import NUSCENES_HEADS
from benchmarks.peers import optional
from benchmarks.peers.lidar import CAR, CYCLIST, PEDESTRIAN, anchor_table
from benchmarks.peers.toolkit import logit
from benchmarks.peers.upstream import retinanet_postprocess

Peer = Callable[[Sequence[Any]], Sequence[np.ndarray]]
torch, vision = optional('torch'), optional('torchvision')


def _to_host(boxes: Any, scores: Any, labels: Any) -> tuple[np.ndarray, ...]:
    rows = torch.cat([boxes, scores[:, None], labels[:, None].to(boxes.dtype)], 1).cpu().numpy()
    return rows[:, :-2], rows[:, -2], rows[:, -1]


def _best(scores: Any, count: int) -> Any:
    return slice(None) if len(scores) <= count else scores.topk(count, sorted=False).indices


def _bounding_rectangles(boxes: Any) -> Any:
    cos, sin = boxes[:, 6:7].cos().abs(), boxes[:, 6:7].sin().abs()
    half = (boxes[:, 3:5] * cos + boxes[:, 3:5].flip(1) * sin) / 2
    return torch.cat([boxes[:, :2] - half, boxes[:, :2] + half], 1)


def yolov8(s: Any, device: str) -> Peer:
    def postprocess(tensors: Sequence[Any]) -> Sequence[np.ndarray]:
        output = tensors[0][0]
        scores, labels = output[4:].max(0)
        anchors = (scores > s.score_threshold).nonzero()[:, 0]
        centres, sizes = output[:4, anchors].T.split(2, dim=1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        scores, labels = scores[anchors], labels[anchors]
        kept = vision.ops.batched_nms(boxes, scores, labels, s.nms_threshold)[: s.keep_top_k]
        return _to_host(boxes[kept], scores[kept], labels[kept])

    return postprocess


def build_yolov8_batch(settings: Any) -> Callable[[Sequence[Any]], list[Sequence[np.ndarray]]]:
    """Threshold and suppress all images together, with a group for each image and class."""

    def postprocess(tensors: Sequence[Any]) -> list[Sequence[np.ndarray]]:
        output = tensors[0]
        scores, labels = output[:, 4:].max(1)
        images, anchors = (scores > settings.score_threshold).nonzero().T
        centres, sizes = output[images, :4, anchors].split(2, dim=1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        scores, class_count = scores[images, anchors], len(settings.class_names)
        groups = images * class_count + labels[images, anchors]
        kept = vision.ops.batched_nms(boxes, scores, groups, settings.nms_threshold)
        boxes, scores, groups = _to_host(boxes[kept], scores[kept], groups[kept])
        images, labels = np.divmod(groups, class_count)
        rows = [np.flatnonzero(images == i)[: settings.keep_top_k] for i in range(len(output))]
        return [(boxes[own], scores[own], labels[own]) for own in rows]

    return postprocess


def retinanet_torchvision(s: Any, device: str) -> Peer:
    return retinanet_postprocess(s, device)


def pointpillars_kitti(s: Any, device: str) -> Peer:
    table = anchor_table(tuple(s.point_cloud_range), (248, 216), (CAR, PEDESTRIAN, CYCLIST))
    anchors = torch.from_numpy(table[:, :7].copy()).to(device)
    units = torch.from_numpy(table[:, [7, 7, 5]]).to(device)

    def postprocess(tensors: Sequence[Any]) -> Sequence[np.ndarray]:
        logits, residuals, direction = (t.view(-1, n) for t, n in zip(tensors, (3, 7, 2)))
        highest, labels = logits.max(1)
        chosen = (highest >= logit(s.score_threshold)).nonzero()[:, 0]
        chosen = chosen[_best(highest[chosen], s.nms_top_k)]
        boxes, values, scores = anchors[chosen], residuals[chosen], highest[chosen].sigmoid()
        boxes[:, :3] += values[:, :3] * units[chosen]
        boxes[:, 3:6] *= values[:, 3:6].exp()
        yaw = (boxes[:, 6] + values[:, 6] - 0.78539) % math.pi + 0.78539
        boxes[:, 6] = yaw + math.pi * direction[chosen].argmax(1)
        kept = vision.ops.nms(_bounding_rectangles(boxes), scores, s.nms_threshold)[: s.keep_top_k]
        return _to_host(boxes[kept], scores[kept], labels[chosen[kept]])

    return postprocess


def pointpillars_nuscenes_multihead(s: Any, device: str) -> Peer:
    """One NMS for all classes, without the caps for each, which favours the baseline."""
    per_class = 2 * 128 * 128
    every_anchor, every_label = [], []
    for labels in NUSCENES_HEADS:
        rows = labels[0] * per_class + np.arange(len(labels) * per_class)
        every_anchor.append(rows.repeat(len(labels)))
        every_label.append(np.tile(labels, len(rows)))
    anchor_of, label_of = (
        torch.from_numpy(np.concatenate(parts)).to(device) for parts in (every_anchor, every_label)
    )

    def postprocess(tensors: Sequence[Any]) -> Sequence[np.ndarray]:
        logits = torch.cat([tensor.view(-1) for tensor in tensors[:-1]])
        pairs = (logits >= logit(s.score_threshold)).nonzero()[:, 0]
        boxes, scores = tensors[-1][0, anchor_of[pairs]], logits[pairs].sigmoid()
        labels = label_of[pairs]
        # batched_nms moves classes apart by the largest coordinate, so none may be negative.
        rectangles = _bounding_rectangles(boxes) + 100
        kept = vision.ops.batched_nms(rectangles, scores, labels, s.nms_threshold)
        return _to_host(boxes[kept], scores[kept], labels[kept])

    return postprocess
