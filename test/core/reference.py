"""Slow and obvious post-processing, which shares no code with the core."""

import json

import numpy as np
import pytest


def _shapely():
    return pytest.importorskip('shapely')  # a machine with a GPU may lack it


def cases(conformance, folder):
    """Yield the name, arrays and parameters of each conformance case."""
    paths = sorted((conformance / folder).glob('*.npz'))
    assert len(paths) >= 3
    for path in paths:
        case = dict(np.load(path))
        yield path.stem, case, json.loads(str(case['params']))


def frames(shared, folder):
    paths = sorted((shared / 'real' / folder).glob('0*.npz'))
    assert paths
    return [(path.stem, dict(np.load(path))) for path in paths]


def sigmoid(x):
    return np.float32(1) / (np.float32(1) + np.exp(-np.float64(x)).astype(np.float32))


def upright_iou(box, others, offset=0):
    box, others = np.float64(box), np.float64(others)
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + offset
    shared = sides.clip(0).prod(1)
    union = (box[2:] - box[:2] + offset).prod() + (others[:, 2:] - others[:, :2] + offset).prod(1)
    return np.divide(shared, union - shared, out=np.zeros_like(shared), where=shared > 0)


def corners(x, y, length, width, yaw):
    along, across = np.array([np.cos(yaw), np.sin(yaw)]), np.array([-np.sin(yaw), np.cos(yaw)])
    signs = ((1, 1), (-1, 1), (-1, -1), (1, -1))
    return [(x, y) + a * along * length / 2 + b * across * width / 2 for a, b in signs]


def rotated_iou(box, others):
    """Take (x, y, length, width, yaw)."""
    polygon = _shapely().Polygon(corners(*np.float64(box)))
    ious = np.zeros(len(others))
    reach = (np.hypot(*box[2:4]) + np.hypot(others[:, 2], others[:, 3])) / 2
    for index in np.flatnonzero(np.hypot(*(others[:, :2] - box[:2]).T) < reach):
        other = _shapely().Polygon(corners(*np.float64(others[index])))
        shared = polygon.intersection(other).area
        ious[index] = shared / (polygon.area + other.area - shared)
    return ious


def greedy(boxes, order, threshold, iou=upright_iou, eta=1.0):
    """Return those of `order` that NMS keeps. `threshold` may be one for each box."""
    thresholds = np.broadcast_to(np.float32(threshold), len(boxes)).copy()
    kept = []
    for index in order:
        if not kept or iou(boxes[index], boxes[kept]).max() <= thresholds[index]:
            kept.append(index)
            thresholds[thresholds > 0.5] *= np.float32(eta)
    return kept


def best_first(scores):
    return np.argsort(-scores, kind='stable')


def suppressed(boxes, scores, labels, threshold, *, agnostic=False, top=None, keep=None, **how):
    """Return the indices that survive, for candidates given in tie order."""
    order = best_first(scores)[:top]
    groups = np.zeros_like(labels) if agnostic else labels
    kept = {
        index
        for group in set(groups)
        for index in greedy(boxes, order[groups[order] == group], threshold, **how)
    }
    return np.array([index for index in order if index in kept][:keep], int)


def clipped(boxes, scores, labels, height, width):
    boxes = boxes.clip(0, [width, height, width, height])
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
    return boxes[has_area], scores[has_area], labels[has_area]


def assert_same(found, boxes, scores, labels, tolerance, note=''):
    """Compare detections with a reference in any order, pairing rows that share a label."""
    assert len(found) == len(scores), note
    assert (np.diff(found.scores) <= 0).all(), note
    ours = found.boxes
    if boxes.shape[1] == 9:
        ours = np.hstack([ours, found.velocities])
    unused = np.ones(len(found), bool)
    for box, score, label in zip(boxes, scores, labels):
        errors = np.float64(ours) - box
        if len(box) > 4:
            errors[:, 6] = (errors[:, 6] + np.pi) % (2 * np.pi) - np.pi
        matches = unused & (found.labels == label) & (abs(found.scores - score) <= 1e-6)
        matches &= abs(errors).max(1) <= tolerance
        assert matches.any(), f'{note}: nothing like {box}, score {score}, label {label}'
        unused[matches.argmax()] = False


def clustered_boxes(random, count, rotated=False, extent=100):
    centres = random.uniform(0, extent, (count // 6 + 1, 2))[
        random.integers(count // 6 + 1, size=count)
    ]
    centres += random.normal(0, 2, (count, 2))
    sizes = random.uniform(5, 15, (count, 2))
    if rotated:
        return np.float32(np.hstack([centres, sizes, random.uniform(-4, 4, (count, 1))]))
    return np.float32(np.hstack([centres - sizes / 2, centres + sizes / 2]))
