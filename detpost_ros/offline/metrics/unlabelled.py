"""The places in a frame where nobody labelled, so that a detection there is no false alarm."""

from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable

from detpost_ros.core import BoxFormat
from detpost_ros.core.jit.compiler import jit

from ..geometry.formats import converted
from ..geometry.geometry import sizes_to_corners
from ..ground_truth import Labels
from .protocol import Protocol

_IGNORED_SHARE = 0.5
_NEAREST_DEPTH = 0.1  # metres; a corner behind the camera is projected from here


class Unlabelled:
    def __init__(self, frames: Sequence[Labels], protocol: Protocol) -> None:
        self._protocol = protocol
        self._projections = np.zeros((len(frames), 3, 4))
        self._views = np.zeros((len(frames), 2))
        for index, frame in enumerate(frames):
            if frame.projection is not None:
                self._projections[index] = frame.projection
                self._views[index] = frame.view or 0
        self._region_starts = np.cumsum([0, *(len(frame.ignored) for frame in frames)])
        self._regions = np.concatenate([frame.ignored for frame in frames], dtype=float)

    def holds(self, frames: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Return which boxes lie beside the labelled view, or mostly on its ignored regions."""
        beside, protocol = self.beside_field_of_view(boxes), self._protocol
        if not (len(self._regions) or self._views.any()):
            return beside
        if protocol.box_format.is_3d:
            rectangles, beside_image = _in_image(frames, boxes, self._projections, self._views)
            beside = beside_image if protocol.field_of_view is None else beside
        else:
            upright = converted(boxes, protocol.box_format, BoxFormat.UPRIGHT_2D)
            rectangles = sizes_to_corners(upright)
        return beside | _covered(frames, rectangles, self._region_starts, self._regions)

    def beside_field_of_view(self, boxes: np.ndarray) -> np.ndarray:
        if (degrees := self._protocol.field_of_view) is None:
            return np.zeros(len(boxes), bool)
        return np.abs(np.arctan2(boxes[:, 1], boxes[:, 0])) > np.radians(degrees / 2)


@jit
def _covered(
    frames: np.ndarray, rectangles: np.ndarray, region_starts: np.ndarray, regions: np.ndarray
) -> np.ndarray:
    result = np.zeros(len(frames), np.bool_)
    for row, frame in enumerate(frames):
        left, top, right, bottom = rectangles[row]
        covered = 0.0
        for index in range(region_starts[frame], region_starts[frame + 1]):
            width = min(right, regions[index, 2]) - max(left, regions[index, 0])
            height = min(bottom, regions[index, 3]) - max(top, regions[index, 1])
            covered += max(width, 0.0) * max(height, 0.0)
        result[row] = covered > 0 and covered >= _IGNORED_SHARE * (right - left) * (bottom - top)
    return result


@jit
def _in_image(
    frames: np.ndarray, cuboids: np.ndarray, projections: np.ndarray, views: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the visible rectangle round each cuboid, and whether its centre is beside the image.

    `views` are the (height, width) of the images that the labels were made on, or zeros.
    """
    rectangles, beside = np.zeros((len(frames), 4)), np.zeros(len(frames), np.bool_)
    for row, frame in enumerate(frames):
        box, view_height, view_width = cuboids[row], views[frame, 0], views[frame, 1]
        u, _, depth = _project(projections[frame], box[0], box[1], box[2])
        if depth <= 0 or (view_width > 0 and not 0 <= u <= view_width):
            beside[row] = view_width > 0
            continue
        left, top, right, bottom = _outline(projections[frame], box)
        if view_width > 0:
            left, top = max(left, 0.0), max(top, 0.0)
            right, bottom = min(right, view_width), min(bottom, view_height)
        rectangles[row] = left, top, right, bottom
    return rectangles, beside


@register_jitable(error_model='numpy')
def _project(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    u = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3]
    v = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3]
    depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3]
    return u / max(depth, _NEAREST_DEPTH), v / max(depth, _NEAREST_DEPTH), depth


@register_jitable(error_model='numpy')
def _outline(matrix: np.ndarray, box: np.ndarray) -> tuple[float, float, float, float]:
    """Return the upright rectangle round a 3D box's corners in the image."""
    left = top = np.inf
    right = bottom = -np.inf
    cos, sin = np.cos(box[6]), np.sin(box[6])
    for corner in range(8):
        along, across = box[3] * (corner % 2 - 0.5), box[4] * (corner // 2 % 2 - 0.5)
        x, y = box[0] + cos * along - sin * across, box[1] + sin * along + cos * across
        u, v, _ = _project(matrix, x, y, box[2] + box[5] * (corner // 4 - 0.5))
        left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
    return left, top, right, bottom
