"""Views say where values lie in a frame's tensors, before any frame has come."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import TensorError

Shape = tuple[int, ...]

# NumPy has no bfloat16, so arrays of it have this dtype, or that of the package `ml_dtypes`.
BFLOAT16 = np.dtype([('bfloat16', np.uint16)])


class Kind(IntEnum):
    FLOAT32 = 0
    FLOAT16 = 1
    BFLOAT16 = 2
    INT8 = 3
    UINT8 = 4
    INT32 = 5  # these two are for classes and counts only
    INT64 = 6  # read by its low word


KINDS = {BFLOAT16 if kind is Kind.BFLOAT16 else np.dtype(kind.name.lower()): kind for kind in Kind}
WHOLE_NUMBERS = (np.dtype(np.int32), np.dtype(np.int64))


@dataclass(frozen=True, eq=False)
class View:
    """A strided window on one tensor, sliced and transposed like a NumPy array.

    An 8-bit element's value is `(stored - zero_point) * scale`, in float32.
    """

    source: int | np.ndarray  # a tensor's position in the frame, or a table of constants
    name: str
    dtype: np.dtype
    shape: Shape
    strides: Shape  # in bytes
    offset: int = 0
    scale: float = 1.0
    zero_point: float = 0.0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def squeezed_shape(self) -> Shape:
        return tuple(size for size in self.shape if size != 1)

    def fits(self, *shape: int) -> bool:
        """Tell whether each of this view's axes is one of `shape`'s, or a run of them merged."""
        return self._split_strides(shape) is not None

    def fit(self, *shape: int) -> View:
        """Split this view's axes into `shape`, or refuse the tensor."""
        strides = self._split_strides(shape)
        if strides is None:
            raise TensorError(f'{self.name!r} has shape {list(self.shape)}')
        return replace(self, shape=shape, strides=strides)

    def _split_strides(self, shape: Shape) -> Shape | None:
        axes = [axis for axis in zip(self.shape, self.strides) if axis[0] != 1]
        strides = []
        left = stride = 1
        for size in reversed(shape):
            if left == 1 and size != 1 and axes:
                left, stride = axes.pop()
            if size <= 0 or left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return tuple(reversed(strides)) if left == 1 and not axes else None

    def fit_rows(self, rows: int, width: int, *, is_transposed: bool = False) -> View:
        """Read [rows, width] or [width, rows] as rows. Where both fit, `is_transposed` says."""
        if self.fits(rows, width) != self.fits(width, rows):
            is_transposed = self.fits(width, rows)
        return self.fit(width, rows).transpose(1, 0) if is_transposed else self.fit(rows, width)

    def table(self, width: int) -> View | None:
        """Read any number of rows of a width; None if the shape says that there are none."""
        if self.shape[-2:] == (0, width) and math.prod(self.shape[:-2]) == 1:
            return None
        return self.fit(self.size // width, width)

    def transpose(self, *order: int) -> View:
        shape, strides = zip(*((self.shape[axis], self.strides[axis]) for axis in order))
        return replace(self, shape=shape, strides=strides)

    def channels_first(self, anchors: int, channels: int, rows: int, columns: int) -> View:
        """Read a convolution's [anchors x channels, H, W] as (row, column, anchor, channel)."""
        return self.fit(anchors, channels, rows, columns).transpose(2, 3, 0, 1)

    def split(self, grids: Sequence[Shape]) -> list[View]:
        """Cut [anchors, channels] into one view for each grid of anchors."""
        stops = list(itertools.accumulate(map(math.prod, grids)))
        return [
            self.rows(start, stop).fit(*grid, self.shape[-1])
            for grid, start, stop in zip(grids, [0, *stops], stops)
        ]

    def cut(self, widths: Sequence[int]) -> list[View]:
        """Cut the last axis into views of so many channels each."""
        stops = list(itertools.accumulate(widths))
        return [self.channels(start, stop) for start, stop in zip([0, *stops], stops)]

    def reordered(self, order: Sequence[int]) -> list[View]:
        """Return views that together hold all channels, in the given order."""
        if list(order) == sorted(order):
            return [self]
        return [self.channels(channel, channel + 1) for channel in order]

    def channels(self, start: int, stop: int | None = None) -> View:
        """Slice the last axis."""
        return self._slice(len(self.shape) - 1, start, stop)

    def rows(self, start: int, stop: int | None = None) -> View:
        """Slice the first axis."""
        return self._slice(0, start, stop)

    def _slice(self, axis: int, start: int, stop: int | None) -> View:
        stop = self.shape[axis] if stop is None else stop
        if not 0 <= start < stop <= self.shape[axis]:
            raise IndexError(f'{start}:{stop} lies outside axis {axis} of shape {self.shape}')
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return replace(self, shape=shape, offset=self.offset + start * self.strides[axis])

    def strides_over(self, grid: Shape) -> Shape:
        """Return the strides that broadcast all axes but the last over `grid`, as NumPy would."""
        missing = len(grid) + 1 - len(self.shape)
        shape, strides = (1,) * missing + self.shape, (0,) * missing + self.strides
        if missing < 0 or any(size not in (1, cells) for size, cells in zip(shape, grid)):
            raise IndexError(f'shape {self.shape} does not broadcast over the grid {grid}')
        return tuple(0 if size == 1 else stride for size, stride in zip(shape, strides))

    def over(self, tensors: Sequence[np.ndarray]) -> np.ndarray:
        """Return this window on a frame of contiguous NumPy arrays."""
        base = tensors[self.source] if isinstance(self.source, int) else self.source
        return np.ndarray(self.shape, self.dtype, base, self.offset, self.strides)


def is_bfloat16(dtype: np.dtype) -> bool:
    """Return whether `dtype` is `BFLOAT16` or `ml_dtypes.bfloat16`."""
    return dtype.kind == 'V' and (dtype == BFLOAT16 or dtype.name == 'bfloat16')


def view_of(position: int, name: str, tensor: Any) -> View:
    """Describe a whole tensor, on the host or on a device."""
    dtype = BFLOAT16 if is_bfloat16(tensor.dtype) else tensor.dtype
    return View(position, name, dtype, tuple(tensor.shape), tuple(tensor.strides))


def packed_view(position: int, shape: Shape) -> View:
    """Describe a contiguous float32 tensor of a shape."""
    return View(position, 'input', np.dtype(np.float32), shape, compute_strides(shape, 4))


def compute_strides(shape: Shape, item_size: int) -> Shape:
    """Return the byte strides of a C-contiguous array."""
    return tuple(item_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def views_of(tensors: Sequence[Any]) -> list[View]:
    return [view_of(position, 'input', tensor) for position, tensor in enumerate(tensors)]


def constants(values: ArrayLike) -> View:
    """Describe values that are the same for every frame, such as anchor sizes."""
    table = np.ascontiguousarray(values, np.float32)
    return View(table, 'constants', table.dtype, table.shape, table.strides)


def cell_positions(
    rows: int, columns: int, row_step: float = 1.0, column_step: float = 1.0
) -> tuple[View, View]:
    """Return x and y of each cell's corner, over a grid of (row, column, anchor)."""
    x = np.arange(columns)[None, :, None, None] * column_step
    y = np.arange(rows)[:, None, None, None] * row_step
    return constants(x), constants(y)
