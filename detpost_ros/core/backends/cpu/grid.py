"""Greedy NMS of many boxes, whose survivors are found through a hashed grid.

A survivor belongs to the cell of its centre, and cells share the groups of a `Kept`. The few boxes
that are too large for a cell have a group of their own, which every candidate meets.
"""

from typing import NamedTuple

import numpy as np

from detpost_ros.core.formulas.overlap import footprint_bounds
from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.jit.intrinsics import (
    BLOCK,
    address_of,
    allocating,
    inlined,
    leading_zeros,
    prefetch,
    unsigned,
)

from .keys import key_of, partial_sort, score_of
from .nms import (
    Bounds,
    Footprint,
    Kept,
    add,
    add_rotated,
    footprint_of,
    is_covered_rotated,
    is_covered_upright,
    new_kept,
)

_SIDES_A_CELL = 8
_FARTHEST_CELL = 2.0**30
_AHEAD = 8  # boxes


class Grid(NamedTuple):
    kept: Kept
    largest: f32  # the longest side of a box that lies in a cell
    cells_a_unit: float
    shift: int  # from a hash to a group
    large: int  # the last group


@allocating
def nms_on_grid(
    boxes: np.ndarray,
    order: np.ndarray,
    survivors: int,
    start: int,
    threshold: f32,
    is_rotated: bool,
) -> int:
    """Go on from `order[start]`, with so many survivors at its front; return how many there are."""
    grid = _new_grid(boxes, is_rotated)
    for index in order[:survivors]:
        _add(grid, *_shape(boxes, index, is_rotated), is_rotated)
    for position in range(start, len(order)):
        ahead = order[unsigned(min(position + _AHEAD, len(order) - 1))]
        prefetch(address_of(boxes) + ahead * boxes.strides[0])
        _prefetch_cell(grid, boxes[order[min(position + _AHEAD // 2, len(order) - 1)]], is_rotated)
        bounds, footprint = _shape(boxes, order[position], is_rotated)
        if not _is_covered(grid, bounds, footprint, threshold, is_rotated):
            _add(grid, bounds, footprint, is_rotated)
            order[unsigned(survivors)] = order[position]
            survivors += 1
    return survivors


@allocating
def _new_grid(boxes: np.ndarray, is_rotated: bool) -> Grid:
    keys = np.empty(len(boxes), np.int64)
    for index in range(len(boxes)):
        a, b, c, d = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        side = abs(c) + abs(d) if is_rotated else max(c - a, d - b)
        keys[index] = key_of(side if side > 0 else f32(0), index)
    partial_sort(keys, BLOCK, BLOCK + 1)
    largest = f32(1.001) * score_of(keys[BLOCK])
    bits = 64 - leading_zeros(len(boxes) // BLOCK)
    kept = new_kept((1 << bits) + 1, len(boxes), is_rotated)
    return Grid(
        kept, largest, 1 / max(_SIDES_A_CELL * np.float64(largest), 1e-30), 64 - bits, 1 << bits
    )


@inlined
def _shape(boxes: np.ndarray, index: int, is_rotated: bool) -> tuple[Bounds, Footprint]:
    row = unsigned(index)
    box = (boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3])
    if not is_rotated:
        return box, (*box, f32(0), f32(0))
    footprint = footprint_of((*box, boxes[row, 4]))
    return footprint_bounds(*footprint), footprint


@inlined
def _cell(grid: Grid, value: np.floating) -> int:
    return int(min(max(value * grid.cells_a_unit + _FARTHEST_CELL, 0), 2 * _FARTHEST_CELL))


@inlined
def _group(grid: Grid, column: int, row: int) -> int:
    # Multiples of these two spread a patch of cells most evenly.
    mixed = unsigned(column) * unsigned(0xC13FA9A902A6328F) + unsigned(row) * unsigned(
        0x91E10DA5C79E7B1D
    )
    return np.int64(mixed >> unsigned(grid.shift))  # type: ignore[return-value]


@inlined
def _prefetch_cell(grid: Grid, box: np.ndarray, is_rotated: bool) -> None:
    x, y = (box[0], box[1]) if is_rotated else ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    group = _group(grid, _cell(grid, np.float64(x)), _cell(grid, np.float64(y)))
    for line in range(0, 16 * BLOCK, 64):
        prefetch(address_of(grid.kept.bounds) + 16 * BLOCK * group + line)


@inlined
def _add(grid: Grid, bounds: Bounds, footprint: Footprint, is_rotated: bool) -> None:
    x1, y1, x2, y2 = bounds
    group = grid.large
    if max(x2 - x1, y2 - y1) <= grid.largest:
        x, y = (np.float64(x1) + x2) / 2, (np.float64(y1) + y2) / 2
        group = _group(grid, _cell(grid, x), _cell(grid, y))
    if is_rotated:
        add_rotated(grid.kept, group, footprint, bounds)
    else:
        add(grid.kept, group, bounds)


@inlined
def _is_covered(
    grid: Grid, bounds: Bounds, footprint: Footprint, threshold: f32, is_rotated: bool
) -> bool:
    reach = 0.501 * np.float64(grid.largest)
    left, top = _cell(grid, bounds[0] - reach), _cell(grid, bounds[1] - reach)
    right, bottom = _cell(grid, bounds[2] + reach), _cell(grid, bounds[3] + reach)
    # A box over more cells than there are groups meets each group once.
    cells = max(right - left + 1, 0) * max(bottom - top + 1, 0)
    column, row = left, top
    for turn in range(min(cells, grid.large) + 1):
        if turn == min(cells, grid.large):
            group = grid.large
        else:
            group = turn if cells > grid.large else _group(grid, column, row)
            column, row = (column + 1, row) if column < right else (left, row + 1)
        if is_rotated:
            if is_covered_rotated(grid.kept, group, footprint, bounds, threshold):
                return True
        elif is_covered_upright(grid.kept, group, bounds, threshold, f32(0)):
            return True
    return False
