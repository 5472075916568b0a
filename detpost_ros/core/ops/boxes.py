"""NMS and IoU of plain lists of boxes."""

import numpy as np

from ..backends.cpu import boxes as cpu_boxes
from ..backends.cuda import CudaBackend
from ..backends.cuda import boxes as cuda_boxes
from ..backends.selection import read_tensor
from ..backends.tensors import Array
from ..box_format import BoxFormat
from .arguments import require_range, require_shape
from .operands import FLOAT32, convert_to_float32, load_operands


def nms(boxes: Array, scores: Array, iou_threshold: float) -> Array:
    """Return the int64 indices of the boxes that greedy NMS keeps, best first.

    `boxes` is [N, 4] as (x1, y1, x2, y2) and `scores` is [N]. A box is dropped when its IoU with
    a kept one is > `iou_threshold`. Of equal scores, the lower index comes first.
    """
    return _run_nms(boxes, scores, iou_threshold, BoxFormat.UPRIGHT_2D)


def nms_rotated(boxes: Array, scores: Array, iou_threshold: float) -> Array:
    """Do as `nms`, for [N, 5] as (x, y, length, width, yaw), with yaw counter-clockwise."""
    return _run_nms(boxes, scores, iou_threshold, BoxFormat.ROTATED_2D)


def iou_rotated(a: Array, b: Array) -> Array:
    """Return float32 [N, M] for [N, 5] and [M, 5] as in `nms_rotated`. No area gives 0."""
    backend, library, (a, b) = load_operands(a, b)
    shape = (require_shape('a', a, 'N', 5)[0], require_shape('b', b, 'M', 5)[0])
    if 0 in shape:
        return library.allocate_array(shape, FLOAT32)
    if not isinstance(backend, CudaBackend):
        return library.from_host(cpu_boxes.iou_rotated(_pack_float32(a), _pack_float32(b)))
    ious = library.allocate_array(shape, FLOAT32)
    cuda_boxes.fill_iou_matrix(backend.gpu, a, b, read_tensor(ious))
    return ious


def _run_nms(boxes: Array, scores: Array, threshold: float, box_format: BoxFormat) -> Array:
    backend, library, (boxes, scores) = load_operands(boxes, scores)
    box_count = require_shape('boxes', boxes, 'N', box_format.width)[0]
    require_shape('scores', scores, box_count)
    threshold = require_range('iou_threshold', threshold, 0)
    if not box_count:
        return library.allocate_array((0,), np.int64)
    if not isinstance(backend, CudaBackend):
        is_rotated = box_format is BoxFormat.ROTATED_2D
        indices = cpu_boxes.nms(_pack_float32(boxes), _pack_float32(scores), threshold, is_rotated)
        return library.from_host(indices)
    indices = library.allocate_array((box_count,), np.int64)
    output = read_tensor(indices)
    return indices[: cuda_boxes.run_nms(backend.gpu, boxes, scores, threshold, box_format, output)]


def _pack_float32(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array if array.dtype is FLOAT32 else convert_to_float32(array))
