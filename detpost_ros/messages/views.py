"""Bounds-checked NumPy views of the payload of a message."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from detpost_ros.messages.cdr import MessageError

MAX_RANK = 8
MAX_TENSORS = 256

Shapes = Mapping[str, Sequence[int]]


def view(
    name: str,
    data: np.ndarray,
    dtype: np.dtype,
    shape: Sequence[int],
    strides: Sequence[int] | None = None,
    offset: int = 0,
) -> np.ndarray:
    """View `data` as a tensor. Strides and offset are in bytes; no strides means packed."""
    if len(shape) > MAX_RANK:
        raise MessageError(f'tensor {name!r} has {len(shape)} axes; the limit is {MAX_RANK}')
    if is_empty_table(shape):
        return np.empty(shape, dtype.newbyteorder('='))
    if any(size < 1 for size in shape):
        raise MessageError(f'tensor {name!r} has the shape {list(shape)}, which holds no values')
    # Axes may not overlap to hold more values than were sent: that bounds the work on a frame.
    needed = math.prod(shape) * dtype.itemsize
    if strides is not None:
        if len(strides) != len(shape) or any(stride < 0 for stride in strides):
            raise MessageError(
                f'tensor {name!r} has the shape {list(shape)} but the strides '
                f'{list(strides[: MAX_RANK + 1])}; each axis needs one, and none may be negative'
            )
        # The stride of an axis of size 1 is never used, so publishers put anything there.
        strides = [stride if size > 1 else 0 for size, stride in zip(shape, strides)]
        last = sum((size - 1) * stride for size, stride in zip(shape, strides))
        needed = max(needed, last + dtype.itemsize)
    if offset + needed > data.nbytes:
        raise MessageError(
            f'tensor {name!r}, {dtype.name} {list(shape)}, needs {offset + needed} bytes '
            f'but {data.nbytes} came'
        )
    tensor: np.ndarray = np.ndarray(shape, dtype, data, offset, strides)
    return tensor if dtype.isnative else tensor.astype(dtype.newbyteorder('='))


def is_empty_table(shape: Sequence[int]) -> bool:
    """Tell a table or a column without rows, as a model gives for a clear road."""
    if [*shape[-2:]] in ([0], [1, 0]):
        shape = [*shape, 1]
    return len(shape) > 1 and shape[-2] == 0 < min(shape[-1], *shape[:-2], 1) and max(shape) < 2**31


def refuse_surplus(what: str, data: np.ndarray, declared: int) -> None:
    """Refuse more data than was declared: the declared type or shape is then the wrong one."""
    if data.nbytes > declared:
        raise MessageError(f'{what} declares {declared} bytes but {data.nbytes} came')


def by_name(tensors: Sequence[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Collect tensors, refusing a name that comes twice."""
    named = dict(tensors)
    if len(named) < len(tensors):
        raise MessageError(f'tensor names must differ, but {[name for name, _ in tensors]} came')
    return named


def refuse_too_many(count: int) -> None:
    """Refuse a message of more tensors than any model has."""
    if count > MAX_TENSORS:
        raise MessageError(f'{count} tensors came; the limit is {MAX_TENSORS}')


def expected_axes(name: str, shapes: Shapes) -> list[int]:
    """Return the axes longer than 1 that a tensor should have. A lone tensor may have any name."""
    shape = next(iter(shapes.values())) if len(shapes) == 1 else shapes.get(name, ())
    return [size for size in shape if size != 1]


def channels_as_expected(cells: np.ndarray, expected: Sequence[int]) -> np.ndarray:
    """Put the channels of (rows, columns, channels) first, if the model has them there.

    A point or a pixel always holds its channels together, whatever the model's own order.
    """
    channels = cells.shape[2]
    grid = [size for size in cells.shape[:2] if size != 1]
    if channels > 1 and [channels, *grid] == expected != [*grid, channels]:
        return cells.transpose(2, 0, 1)
    return cells
