"""Outlines of boxes, and boxes round outlines.

Boxes are float64 rows as the core has them, but for upright ones: those are (x, y, width, height),
which is the form that COCO's IoU is defined on. Outlines are [boxes, points, 2].
"""

import numpy as np

_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
# Round a footprint, and then a stroke from its nose towards its centre.
_NOSED = np.array([(1, 0), (1, 1), (-1, 1), (-1, -1), (1, -1), (1, 0), (0.3, 0)]) / 2
_POINT_PAIRS = np.triu_indices(4, 1)


def corners_to_sizes(corners: np.ndarray) -> np.ndarray:
    boxes = corners.astype(float)
    boxes[:, 2:] -= boxes[:, :2]
    return boxes


def sizes_to_corners(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def upright_outlines(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, None, :2] + (_SQUARE + 0.5) * boxes[:, None, 2:]


def rotated_outlines(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, None, :2] + turned(_SQUARE * boxes[:, None, 2:4], boxes[:, 4:])


def footprints(cuboids: np.ndarray) -> np.ndarray:
    return cuboids[:, None, :2] + turned(_NOSED * cuboids[:, None, 3:5], cuboids[:, 6:])


def turned(points: np.ndarray, angles: np.ndarray) -> np.ndarray:
    x, y, cos, sin = points[..., 0], points[..., 1], np.cos(angles), np.sin(angles)
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def upright_round(outlines: np.ndarray) -> np.ndarray:
    low = outlines.min(axis=1)
    return np.hstack([low, outlines.max(axis=1) - low])


def rotated_round(quadrangles: np.ndarray) -> np.ndarray:
    """Return the smallest rectangle round each four points, which lies along two of them."""
    sides = quadrangles[:, _POINT_PAIRS[1]] - quadrangles[:, _POINT_PAIRS[0]]
    angles = np.arctan2(sides[..., 1], sides[..., 0])
    aligned = turned(quadrangles[:, None], -angles[..., None])
    low, high = aligned.min(axis=2), aligned.max(axis=2)
    best = np.arange(len(angles)), (high - low).prod(axis=2).argmin(axis=1)
    centres = turned((low + high)[best] / 2, angles[best])
    return np.column_stack([centres, (high - low)[best], angles[best]])


def areas(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2] * boxes[:, 3]


def ground_distances(boxes: np.ndarray) -> np.ndarray:
    return np.hypot(boxes[:, 0], boxes[:, 1])
