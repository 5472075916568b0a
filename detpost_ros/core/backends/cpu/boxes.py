"""NMS and IoU of boxes that are already decoded, where a plan would cost more than the work."""

import numpy as np

from detpost_ros.core.formulas.overlap import footprint_bounds, upright_iou
from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.jit.compiler import jit
from detpost_ros.core.jit.intrinsics import BLOCK, inlined, trailing_zeros, unsigned
from detpost_ros.core.jit.objects import returned

from ..reading import INFINITY
from .grid import nms_on_grid
from .keys import index_of, key_of, partial_sort
from .nms import Bounds, footprint_of, iou_with, keep_rotated, keep_upright, near_lanes, new_kept

_TO_BITS = f32(1.5 * 2**23)
_CELLS = 32  # along each side of a grid that wraps round
_WORTH_A_GRID = 1024  # survivors, and as many boxes to come


@jit
def best_first(rows: np.ndarray, scores: np.ndarray, most: int) -> np.ndarray:
    """Return the indices of the best rows that are finite, and whose score is under +inf."""
    keys = np.empty(len(scores), np.int64)
    all_finite = True
    for value in rows.ravel():
        all_finite &= abs(value) < INFINITY
    count = 0
    for index in range(len(scores)):
        is_usable = scores[index] < INFINITY
        for column in range(0 if all_finite else rows.shape[1]):
            is_usable &= abs(rows[index, column]) < INFINITY
        keys[unsigned(count)] = key_of(scores[index], index)
        count += is_usable
    most = min(most, count)
    partial_sort(keys[:count], 0, most)
    for position in range(most):
        keys[position] = index_of(keys[position])
    return keys[:most]


@jit(nogil=True)
def nms(boxes: np.ndarray, scores: np.ndarray, threshold: float, is_rotated: bool) -> np.ndarray:
    order = best_first(boxes, scores, len(scores))
    kept = new_kept(1, min(len(order), 2 * _WORTH_A_GRID), is_rotated)
    latest, cells_a_unit = np.full(_CELLS**2, -1, np.int32), _cells_a_unit(boxes, order)
    survivors = 0
    for position, index in enumerate(order):
        if survivors == _WORTH_A_GRID < len(order) - position:
            survivors = nms_on_grid(boxes, order, survivors, position, f32(threshold), is_rotated)
            break
        row = unsigned(index)
        box = (boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3])
        if is_rotated:
            survives = keep_rotated(kept, 0, (*box, boxes[row, 4]), f32(threshold))
        else:
            # Most duplicates fall to the last survivor of their cell, without a search.
            cell = _cell_of(box, cells_a_unit)
            if latest[cell] >= 0 and _iou(box, boxes[unsigned(latest[cell])]) > f32(threshold):
                continue
            survives = keep_upright(kept, 0, box, f32(threshold), f32(0))
            latest[cell] = index if survives else latest[cell]
        order[unsigned(survivors)] = index
        survivors += survives
    return returned(order[:survivors])


@inlined
def _cells_a_unit(boxes: np.ndarray, order: np.ndarray) -> f32:
    sides, some = f32(0), order[:8]
    for index in some:
        sides += abs(boxes[index, 2] - boxes[index, 0]) + abs(boxes[index, 3] - boxes[index, 1])
    return f32(len(some)) / sides


@inlined
def _cell_of(box: Bounds, cells_a_unit: f32) -> int:
    # A sum with this leaves the whole part in the low bits, and no value is out of range.
    x = f32((box[0] + box[2]) * cells_a_unit + _TO_BITS).view(np.int32)
    y = f32((box[1] + box[3]) * cells_a_unit + _TO_BITS).view(np.int32)
    return unsigned((x & _CELLS - 1) * _CELLS + (y & _CELLS - 1))


@inlined
def _iou(box: Bounds, other: np.ndarray) -> f32:
    return upright_iou(*box, other[0], other[1], other[2], other[3], f32(0))


@jit(nogil=True)
def iou_rotated(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    others = new_kept(1, len(b), True)
    for j in range(len(b)):
        keep_rotated(others, 0, (b[j, 0], b[j, 1], b[j, 2], b[j, 3], b[j, 4]), f32(1))
    ious = np.zeros((len(a), len(b)), f32)
    for i in range(len(a)):
        footprint = footprint_of((a[i, 0], a[i, 1], a[i, 2], a[i, 3], a[i, 4]))
        bounds = footprint_bounds(*footprint)
        for start in range(0, len(b), BLOCK):
            near = near_lanes(others, start // BLOCK, len(b) - start, bounds)
            while near:
                lane = trailing_zeros(near)
                ious[i, start + lane] = iou_with(footprint, others, start // BLOCK, lane)
                near &= near - 1
    return ious
