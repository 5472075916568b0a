"""A plan's tables, as the records that the kernels read."""

from collections.abc import Sequence

import numpy as np

from detpost_ros.core.errors import TensorError
from detpost_ros.core.views import KINDS

from ..tables import ABSENT, Tables
from ..tensors import DeviceTensor
from .records import STRUCTS, TILE

_ITEM_SIZES = {kind: dtype.itemsize for dtype, kind in KINDS.items()}
_SCORE_ROLES = ('scores', 'objectness', 'labels', 'count')
_STRIDES = ('stride0', 'stride1', 'stride2', 'channel_stride')
_MAX_MISALIGNMENT = 15  # elements by which the first 16-byte load can start before a gate


def build_segment_records(tables: Tables) -> np.ndarray:
    """Return a `Segment` struct for each segment of a plan."""
    records = np.zeros(len(tables.segments), STRUCTS['Segment'])
    for role in _SCORE_ROLES:
        is_present = tables.segments[role] != ABSENT
        records[role][is_present] = tables.views[tables.segments[role][is_present]]
    for name in ('size1', 'size2', 'first_anchor', 'first_label'):
        records[name] = tables.segments[name]
    records['anchors'] = np.diff(tables.segments['first_anchor'], append=tables.num_anchors)
    for record, segment in zip(records, tables.segments):
        gate = record['scores' if segment['objectness'] == ABSENT else 'objectness']
        axes = _sort_axes_by_stride(gate, [int(segment[f'size{axis}']) for axis in range(3)])
        record['gate_axes'] = axes + [(0, 1, 0, 0)] * (4 - len(axes))
        record['gate_elements'] = record['anchors'] * gate['channels']
        dense_strides = np.cumprod([_ITEM_SIZES[gate['kind']], *(axis[1] for axis in axes)])
        is_dense = [axis[0] for axis in axes] == dense_strides[:-1].tolist()
        # 16-byte loads would read past a `count`.
        record['gate_is_dense'] = is_dense and segment['count'] == ABSENT
    return records


def _sort_axes_by_stride(gate: np.void, grid: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the fields of an `Axis` for each axis that is longer than 1."""
    axes = zip(
        (int(gate[name]) for name in _STRIDES),
        (*grid, int(gate['channels'])),
        (grid[1] * grid[2], grid[2], 1, 0),
        (0, 0, 0, 1),
    )
    return sorted((axis for axis in axes if axis[1] != 1), key=lambda axis: abs(axis[0]))


def build_tile_records(segments: np.ndarray) -> np.ndarray:
    """Return a `Tile` struct for each block of `select_candidates`, given `Segment` structs."""
    sizes = segments['gate_elements'].astype(np.int64)
    starts = [
        np.arange(0, size, TILE) for size in sizes + _MAX_MISALIGNMENT * segments['gate_is_dense']
    ]
    tiles = np.zeros(sum(map(len, starts)), STRUCTS['Tile'])
    tiles['segment'] = np.repeat(np.arange(len(starts)), list(map(len, starts)))
    tiles['first_element'] = np.concatenate(starts)
    return tiles


def check_strides(tensors: Sequence[DeviceTensor]) -> None:
    """Raise `TensorError` unless each stride is a multiple of its tensor's element size."""
    for index, tensor in enumerate(tensors):
        for size, stride in zip(tensor.shape, tensor.strides):
            if size > 1 and stride % tensor.dtype.itemsize:
                raise make_alignment_error(index)


def make_alignment_error(tensor_index: int) -> TensorError:
    """Return the error for a misaligned load, which would end the process's use of the GPU."""
    return TensorError(f'tensor {tensor_index} is on the GPU, but not aligned to its element size')
