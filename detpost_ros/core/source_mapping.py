"""The last step of each box format: from the network's coordinates to those that are published."""

import numpy as np

from .box_format import CUBOID, ROTATED_2D
from .formulas.scalar import PI, clamp, f32, formula

Gains = tuple[float, float]  # source pixels for one of the network's, along x and y

# float32's pi is a little over the real one.
_MAX_YAW = np.nextafter(PI, f32(0))


@formula
def place(
    box_format: int,
    windows: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    anchors: np.ndarray,
) -> int:
    """Place decoded boxes. Those of which something is left move to the front; returns how many.

    `windows` are the picture in the network's input, then the same in the source image.
    """
    count, gains = 0, (_gain(windows, 0), _gain(windows, 1))
    for row in range(len(scores)):
        if box_format == CUBOID:
            stays = _place_cuboid(boxes, row, count)
        elif box_format == ROTATED_2D:
            stays = _place_rotated(boxes, row, count, windows, gains)
        else:
            stays = _place_upright(boxes, row, count, windows, gains)
        scores[count], labels[count], anchors[count] = scores[row], labels[row], anchors[row]
        count += stays
    return count


@formula
def _gain(windows: np.ndarray, axis: int) -> float:
    return (windows[1, axis + 2] - windows[1, axis]) / (windows[0, axis + 2] - windows[0, axis])


@formula
def _in_source(value: float, windows: np.ndarray, gain: float, axis: int) -> float:
    return (value - windows[0, axis]) * gain + windows[1, axis]


@formula
def _place_upright(boxes: np.ndarray, row: int, to: int, windows: np.ndarray, gains: Gains) -> bool:
    """Undo the resize, and clip to the image."""
    for side in range(4):
        axis = side & 1
        moved = _in_source(boxes[row, side], windows, gains[axis], axis)
        boxes[to, side] = min(max(moved, windows[1, axis]), windows[1, axis + 2])
    return boxes[to, 2] > boxes[to, 0] and boxes[to, 3] > boxes[to, 1]


@formula
def _place_rotated(boxes: np.ndarray, row: int, to: int, windows: np.ndarray, gains: Gains) -> bool:
    """Undo the resize. A clipped box would be no rectangle, so one that touches the image stays.

    Where the gains differ, the box follows its width's axis and keeps its share of the image.
    """
    (gain_x, gain_y), angle = gains, np.float64(boxes[row, 4])
    x = _in_source(boxes[row, 0], windows, gain_x, 0)
    y = _in_source(boxes[row, 1], windows, gain_y, 1)
    along_x, along_y = gain_x * np.cos(angle), gain_y * np.sin(angle)
    stretch = np.hypot(along_x, along_y)
    width, height = boxes[row, 2] * stretch, boxes[row, 3] * gain_x * gain_y / stretch
    boxes[to, 0], boxes[to, 1], boxes[to, 2], boxes[to, 3] = x, y, width, height
    boxes[to, 4] = clamp(f32(np.arctan2(along_y, along_x)), -_MAX_YAW, _MAX_YAW)
    reach_x = (abs(along_x) * width + abs(along_y) * height) / (2 * stretch)
    reach_y = (abs(along_y) * width + abs(along_x) * height) / (2 * stretch)
    return (
        min(width, height) > 0
        and windows[1, 0] - reach_x < x < windows[1, 2] + reach_x
        and windows[1, 1] - reach_y < y < windows[1, 3] + reach_y
    )


@formula
def _place_cuboid(boxes: np.ndarray, row: int, to: int) -> bool:
    """Wrap the yaw."""
    for column in range(boxes.shape[1]):
        boxes[to, column] = boxes[row, column]
    yaw = boxes[to, 6] - 2 * np.pi * np.rint(boxes[to, 6] / (2 * np.pi))
    boxes[to, 6] = clamp(f32(yaw), -_MAX_YAW, _MAX_YAW)
    return min(boxes[to, 3], boxes[to, 4], boxes[to, 5]) > 0
