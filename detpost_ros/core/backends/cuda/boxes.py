"""NMS and IoU of boxes that are already decoded."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from detpost_ros.core.box_format import BoxFormat
from detpost_ros.core.errors import TensorError
from detpost_ros.core.formulas.boxes import corner_box, rotated_box
from detpost_ros.core.plan import Decoder, Plan, Rules, Segment
from detpost_ros.core.views import KINDS, view_of, views_of

from ..pipelines import Pipelines
from ..tensors import DeviceTensor
from . import workspace
from .device import Gpu
from .job import ROW_COUNT
from .launching import run_kernels
from .layout import check_strides
from .pipeline import CudaPipeline
from .records import IOU_TILE, THREADS, TILE, Argument
from .source import build_common_program

MAX_BOXES = 2**24  # the time grows with boxes times survivors
_DECODERS: dict[BoxFormat, Decoder] = {
    BoxFormat.UPRIGHT_2D: corner_box,
    BoxFormat.ROTATED_2D: rotated_box,
}


def run_nms(
    gpu: Gpu,
    boxes: DeviceTensor,
    scores: DeviceTensor,
    threshold: float,
    box_format: BoxFormat,
    indices: DeviceTensor,
) -> int:
    """Write the survivors' indices, best first, to the int64 [N] `indices`; return their number.

    N usually differs from call to call, so a plan serves every N up to a power of two.
    """
    box_count = boxes.shape[0]
    if box_count > MAX_BOXES:
        raise TensorError(f'{box_count} boxes is over the limit of {MAX_BOXES} on a GPU')
    capacity = max(1 << (box_count - 1).bit_length(), TILE)
    frame = _resize_rows(boxes, capacity), _resize_rows(scores, capacity)
    pipeline = _pipelines.get(frame, gpu, box_format)
    with gpu:
        job = pipeline.acquire_job(_build_rules(threshold))
        job.max_elements[0], job.indices[0] = box_count, indices.address
        run_kernels(gpu, (job,), (frame,), -(-box_count // workspace.WINDOW_SIZE))
    survivor_count = job.report[ROW_COUNT]
    pipeline.release_job(job)
    return survivor_count


def _resize_rows(tensor: DeviceTensor, row_count: int) -> DeviceTensor:
    return DeviceTensor(
        tensor.address, (row_count, *tensor.shape[1:]), tensor.strides, tensor.dtype,
        tensor.device_id, tensor.stream, tensor.writer_stream, tensor.owner,
    )  # fmt: skip


def _prepare_nms(tensors: Sequence[DeviceTensor], gpu: Gpu, box_format: BoxFormat) -> CudaPipeline:
    boxes, scores = views_of(tensors)
    segment = Segment(scores.fit(scores.size, 1), (boxes,))
    return CudaPipeline(gpu, Plan((segment,), 1, _DECODERS[box_format], box_format), tensors)


_pipelines = Pipelines(_prepare_nms)


@lru_cache(8)
def _build_rules(threshold: float) -> Rules:
    return Rules(np.full((1, 1), -np.inf, np.float32), np.full(1, threshold, np.float32))


def fill_iou_matrix(gpu: Gpu, a: DeviceTensor, b: DeviceTensor, ious: DeviceTensor) -> None:
    """Write the IoU of each of `a` [N, 5] with each of `b` [M, 5] to the float32 `ious` [N, M]."""
    check_strides((a, b))
    blocks = -(-a.shape[0] // IOU_TILE) * -(-b.shape[0] // IOU_TILE)
    footprints = [
        (boxes.address, *boxes.strides, boxes.shape[0], KINDS[view_of(0, '', boxes).dtype])
        for boxes in (a, b)
    ]
    argument = Argument('IouMatrix', a=footprints[0], b=footprints[1], ious=ious.address)
    with gpu:
        for writer_stream in {a.writer_stream, b.writer_stream} - {ious.stream}:
            gpu.order_streams(writer_stream, ious.stream)
        kernel = gpu.load_kernel(build_common_program(), 'fill_iou_matrix')
        gpu.launch_kernel(kernel, blocks, 1, THREADS, argument, ious.stream)
        gpu.synchronize_stream(ious.stream)  # the inputs may be freed on their own streams
