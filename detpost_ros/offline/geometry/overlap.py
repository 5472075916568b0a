"""How close two boxes are, and which of a frame's boxes are close at all. Compiled."""

import math

import numpy as np
from numba.extending import register_jitable

from detpost_ros.core.formulas.overlap import rotated_iou
from detpost_ros.core.jit.compiler import jit

# The measures. Larger is closer, so distances are negated.
IOU_UPRIGHT, IOU_ROTATED, IOU_BEV, IOU_3D, CENTRE = range(5)

_SLACK = 1.001  # so that rounding hides no pair


@jit
def close_pairs(
    frames: np.ndarray,
    boxes: np.ndarray,
    other_frames: np.ndarray,
    others: np.ndarray,
    crowds: np.ndarray,
    measure: int,
    loosest: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, other rows and closeness of the pairs of one frame from `loosest` up.

    Both sides are sorted by frame, and the result by row. In 2D, a box is compared with one of
    the `crowds` by the share of its own area that lies on it.
    """
    rows, partners, values = [0][:0], [0][:0], [0.0][:0]  # empty, but typed
    reaches = np.empty((len(others), 4))
    for other in range(len(others)):
        reaches[other] = _reach(others[other], measure, loosest)

    # A sweep along x keeps a crowded frame from costing the square of its boxes.
    order, along, widest = np.empty(0, np.int64), np.empty(0), 0.0
    first, last, is_plain = 0, 0, False
    for row in range(len(frames)):
        if row == 0 or frames[row] != frames[row - 1]:
            first = last
            while first < len(others) and other_frames[first] < frames[row]:
                first += 1
            last = first
            while last < len(others) and other_frames[last] == frames[row]:
                last += 1
            if last > first:
                order = first + np.argsort(reaches[first:last, 0])
                along, widest = reaches[:, 0][order], reaches[first:last, 2].max()
                is_plain = measure == IOU_UPRIGHT and not crowds[first:last].any()
        if last == first:
            continue
        x, y, reach_x, reach_y = _reach(boxes[row], measure, loosest)
        span = reach_x + widest
        if is_plain:  # two such boxes share at least `loosest` of the wider one's width
            span = min(span, 2 * reach_x * (_SLACK - loosest) / loosest)
        for position in range(np.searchsorted(along, x - span), len(order)):
            other = order[position]
            if along[position] > x + span:
                break
            if abs(reaches[other, 1] - y) > reach_y + reaches[other, 3]:
                continue
            value = _closeness(boxes[row], others[other], crowds[other], measure)
            if value >= loosest:
                rows.append(row)
                partners.append(other)
                values.append(value)
    return np.array(rows), np.array(partners), np.array(values)


@register_jitable(error_model='numpy')
def _reach(box: np.ndarray, measure: int, loosest: float) -> tuple[float, float, float, float]:
    """Return a box's centre, and how far it reaches along x and y."""
    if measure == IOU_UPRIGHT:
        return box[0] + box[2] / 2, box[1] + box[3] / 2, _SLACK * box[2] / 2, _SLACK * box[3] / 2
    if measure == CENTRE:
        across = -loosest
    elif measure == IOU_ROTATED:
        across = math.hypot(box[2], box[3])
    else:
        across = math.hypot(box[3], box[4])
    return box[0], box[1], _SLACK * across / 2, _SLACK * across / 2


@register_jitable(error_model='numpy')
def _closeness(box: np.ndarray, other: np.ndarray, crowd: bool, measure: int) -> float:
    if measure == CENTRE:
        return -math.hypot(other[0] - box[0], other[1] - box[1])
    if measure == IOU_UPRIGHT:
        width = min(box[0] + box[2], other[0] + other[2]) - max(box[0], other[0])
        height = min(box[1] + box[3], other[1] + other[3]) - max(box[1], other[1])
        shared = max(width, 0.0) * max(height, 0.0)
    elif measure == IOU_ROTATED:
        shared = _shared_area(box, other, 2, 4)
    else:
        shared = _shared_area(box, other, 3, 6)

    if measure in (IOU_UPRIGHT, IOU_ROTATED):
        size, other_size = box[2] * box[3], other[2] * other[3]
    else:
        size, other_size = box[3] * box[4], other[3] * other[4]
    if measure == IOU_3D:
        top = min(box[2] + box[5] / 2, other[2] + other[5] / 2)
        bottom = max(box[2] - box[5] / 2, other[2] - other[5] / 2)
        shared, size, other_size = shared * (top - bottom), size * box[5], other_size * other[5]
    return shared / (size if crowd else size + other_size - shared) if shared > 0 else 0.0


@register_jitable(error_model='numpy')
def _shared_area(box: np.ndarray, other: np.ndarray, sides: int, angle: int) -> float:
    """Intersect two rotated rectangles, given the columns of their first side and their angle."""
    f32 = np.float32
    iou = np.float64(
        rotated_iou(
            f32(0), f32(0), f32(box[sides]), f32(box[sides + 1]),
            f32(np.cos(box[angle])), f32(np.sin(box[angle])),
            f32(other[0] - box[0]), f32(other[1] - box[1]),
            f32(other[sides]), f32(other[sides + 1]),
            f32(np.cos(other[angle])), f32(np.sin(other[angle])),
        )
    )  # fmt: skip
    return iou * (box[sides] * box[sides + 1] + other[sides] * other[sides + 1]) / (1 + iou)
