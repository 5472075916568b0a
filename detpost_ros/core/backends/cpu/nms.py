"""Greedy NMS, one candidate at a time against its group's survivors.

Survivors lie in chained blocks. One vector comparison finds those of a block that are near a
candidate, and only they meet the exact IoU.
"""

from typing import NamedTuple

import numpy as np

from detpost_ros.core.formulas.overlap import footprint_bounds, is_nearer, rotated_iou, upright_iou
from detpost_ros.core.formulas.scalar import PI, cos, f32, sin, smaller
from detpost_ros.core.jit.intrinsics import (
    BLOCK,
    address_of,
    allocating,
    called,
    inlined,
    touching,
    trailing_zeros,
    unsigned,
)

Bounds = tuple[f32, f32, f32, f32]
Footprint = tuple[f32, f32, f32, f32, f32, f32]  # x, y, length, width, cos, sin

_LOW_THRESHOLD = 0.15  # a disc in a car gives an IoU of about 0.2 at most


class Kept(NamedTuple):
    bounds: np.ndarray  # [blocks, 4, BLOCK]: x1, y1, x2, y2
    footprints: np.ndarray  # [blocks, BLOCK, 6], for rotated boxes
    following: np.ndarray  # the next block of a group; a group's first is its own number
    last: np.ndarray  # each group's last block, then the last block in use
    counts: np.ndarray  # each group's survivors


@allocating
def new_kept(groups: int, most: int, is_rotated: bool) -> Kept:
    blocks = groups + most // BLOCK
    last = np.arange(groups + 1)
    last[groups] = groups - 1
    return Kept(
        np.empty((blocks, 4, BLOCK), f32),
        np.empty((blocks if is_rotated else 0, BLOCK, 6), f32),
        np.empty(blocks, np.uint64),
        last,
        np.zeros(groups, np.int64),
    )


@inlined
def near_lanes(kept: Kept, block: int, left: int, probe: Bounds) -> int:
    """Return a bit for each of a block's first `left` survivors that touches `probe`."""
    address = address_of(kept.bounds) + 16 * BLOCK * np.int64(block)
    unused = -2 << min(left, BLOCK) - 1
    return touching(address, probe[0], probe[1], probe[2], probe[3]) & ~unused


@inlined
def add(kept: Kept, group: int, bounds: Bounds) -> tuple[int, int]:
    block, lane = kept.last[group], kept.counts[group] & (BLOCK - 1)
    if lane == 0 and kept.counts[group]:
        kept.last[-1] += 1
        kept.following[block] = kept.last[-1]
        block = kept.last[group] = kept.last[-1]
    for side in range(4):
        kept.bounds[block, side, lane] = bounds[side]
    kept.counts[group] += 1
    return block, lane


@inlined
def keep_upright(kept: Kept, group: int, box: Bounds, threshold: f32, offset: f32) -> bool:
    """Add a box to its group's survivors, unless one of them suppresses it."""
    if is_covered_upright(kept, group, box, threshold, offset):
        return False
    add(kept, group, box)
    return True


@inlined
def is_covered_upright(kept: Kept, group: int, box: Bounds, threshold: f32, offset: f32) -> bool:
    x1, y1, x2, y2 = box
    # An IoU above t needs more than t of this box's width and height, so a survivor must reach
    # that far in. The factor is a margin for rounding.
    inset_x = f32(0.99) * threshold * (x2 - x1 + offset) - offset
    inset_y = f32(0.99) * threshold * (y2 - y1 + offset) - offset
    probe = (x1 + inset_x, y1 + inset_y, x2 - inset_x, y2 - inset_y)
    block, left = unsigned(group), kept.counts[group] if threshold < 1 else 0
    while left > 0:
        near = near_lanes(kept, block, left, probe)
        while near:
            other = kept.bounds[block, :, unsigned(trailing_zeros(near))]
            iou = upright_iou(x1, y1, x2, y2, other[0], other[1], other[2], other[3], offset)
            if iou > threshold:
                return True
            near &= near - 1
        block, left = kept.following[block], left - BLOCK
    return False


@inlined
def iou_with(footprint: Footprint, kept: Kept, block: int, lane: int) -> f32:
    row = kept.footprints[unsigned(block), unsigned(lane)]
    return rotated_iou(*footprint, row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def _is_plainly_covered(kept: Kept, group: int, box: tuple[f32, ...], threshold: f32) -> bool:
    """Tell whether a disc round a box's centre already shares enough with some survivor.

    At the low thresholds of lidar this settles most duplicates, without a sine or an integral.
    """
    x, y, length, width, _ = box
    enough = threshold + f32(1e-3)  # more than the exact formula's rounding
    block, left = unsigned(group), kept.counts[group]
    while left > 0:
        near = near_lanes(kept, block, left, (x, y, x, y))
        while near:
            other = kept.footprints[block, unsigned(trailing_zeros(near))]
            along = other[4] * (x - other[0]) + other[5] * (y - other[1])
            across = other[4] * (y - other[1]) - other[5] * (x - other[0])
            room = smaller(other[2] - f32(2) * abs(along), other[3] - f32(2) * abs(across))
            diameter = smaller(smaller(length, width), room)
            shared = f32(0.25) * PI * diameter * diameter
            if diameter > 0 and shared > enough * (length * width + other[2] * other[3] - shared):
                return True
            near &= near - 1
        block, left = kept.following[block], left - BLOCK
    return False


@called
def has_centre_near(kept: Kept, group: int, x: f32, y: f32, distance: f32) -> bool:
    """Tell whether a rotated survivor's centre is nearer to a point than a distance."""
    reach = f32(1.001) * distance
    block, left = unsigned(group), kept.counts[group]
    while left > 0:
        near = near_lanes(kept, block, left, (x - reach, y - reach, x + reach, y + reach))
        while near:
            other = kept.footprints[block, unsigned(trailing_zeros(near))]
            if is_nearer(x - other[0], y - other[1], distance):
                return True
            near &= near - 1
        block, left = kept.following[block], left - BLOCK
    return False


@inlined
def keep_rotated(kept: Kept, group: int, box: tuple[f32, ...], threshold: f32) -> bool:
    """Add a footprint to its group's survivors, unless one of them suppresses it."""
    if threshold < _LOW_THRESHOLD and _is_plainly_covered(kept, group, box, threshold):
        return False
    footprint = footprint_of(box)
    bounds = footprint_bounds(*footprint)
    if is_covered_rotated(kept, group, footprint, bounds, threshold):
        return False
    add_rotated(kept, group, footprint, bounds)
    return True


@inlined
def footprint_of(box: tuple[f32, ...]) -> Footprint:
    x, y, length, width, yaw = box
    return x, y, length, width, cos(yaw), sin(yaw)


@inlined
def is_covered_rotated(
    kept: Kept, group: int, footprint: Footprint, bounds: Bounds, threshold: f32
) -> bool:
    block, left = unsigned(group), kept.counts[group] if threshold < 1 else 0
    while left > 0:
        near = near_lanes(kept, block, left, bounds)
        while near:
            if iou_with(footprint, kept, block, trailing_zeros(near)) > threshold:
                return True
            near &= near - 1
        block, left = kept.following[block], left - BLOCK
    return False


@inlined
def add_rotated(kept: Kept, group: int, footprint: Footprint, bounds: Bounds) -> None:
    block, lane = add(kept, group, bounds)
    for position in range(6):
        kept.footprints[block, lane, position] = footprint[position]
