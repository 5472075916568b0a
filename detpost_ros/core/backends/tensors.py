"""Tensors of any array library, as NumPy arrays on the host and as `DeviceTensor`s on a GPU."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import TensorError
from ..views import BFLOAT16, Shape
from . import dlpack

Array = Any  # a NumPy array or a `DeviceTensor` inside the package; any library's outside it

# What libraries raise for a tensor that they cannot export.
EXPORT_ERRORS = (BufferError, KeyError, RuntimeError, TypeError, ValueError)

# All that a prepared pipeline assumes about a tensor.
get_layout = operator.attrgetter('__class__', 'shape', 'strides', 'dtype')


@dataclass(slots=True, eq=False)
class DeviceTensor:
    """Strided memory on a GPU, which is valid for as long as `owner` is referenced."""

    address: int
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype
    device_id: int
    stream: int  # the CUDA stream for our kernels; 0 is the default stream
    writer_stream: int  # the stream that writes the tensor, which `stream` must wait for
    owner: object

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: int | slice) -> DeviceTensor:
        """Index the first axis, as NumPy does."""
        rows, shape, strides = range(self.shape[0])[index], self.shape[1:], self.strides[1:]
        if isinstance(rows, range):
            shape, strides = (len(rows), *shape), (rows.step * self.strides[0], *strides)
            rows = rows.start
        return DeviceTensor(
            self.address + rows * self.strides[0], shape, strides, self.dtype,
            self.device_id, self.stream, self.writer_stream, self.owner,
        )  # fmt: skip


class DeviceBuffer:
    """A contiguous tensor at an address on a GPU, such as an output binding of TensorRT.

    `dtype` is a NumPy dtype or 'bfloat16'. `stream` is the handle of the CUDA stream that writes
    the tensor, or None if that work is complete.
    """

    def __init__(
        self, address: int, shape: Sequence[int], dtype: DTypeLike, stream: int | None = None
    ) -> None:
        self.__cuda_array_interface__ = {
            'version': 3,
            'data': (int(address), False),
            'shape': tuple(map(int, shape)),
            'typestr': (BFLOAT16 if dtype == 'bfloat16' else np.dtype(dtype)).str,
            'stream': None if stream is None else int(stream) or 1,  # 1 is the default stream
        }


def is_on_device(tensor: Any) -> bool:
    """Return whether `tensor` is in GPU memory."""
    if hasattr(tensor, '__dlpack_device__'):
        return tensor.__dlpack_device__()[0] in dlpack.CUDA_DEVICE_TYPES
    return hasattr(tensor, '__cuda_array_interface__')


def detach_gradient(tensor: Any) -> Any:
    """Return `tensor` without its autograd graph, with which PyTorch refuses to export it."""
    return tensor.detach() if getattr(tensor, 'requires_grad', False) else tensor


def read_host_tensor(tensor: Any) -> np.ndarray:
    """Return a tensor in host memory as a NumPy array, without a copy where its library allows."""
    has_numpy_form = hasattr(tensor, '__array__') and (
        isinstance(tensor, np.ndarray) or 'bfloat16' not in str(getattr(tensor, 'dtype', ''))
    )
    try:
        tensor = detach_gradient(tensor)
        if has_numpy_form or not hasattr(tensor, '__dlpack__'):
            return np.asarray(tensor)
        if (device_type := tensor.__dlpack_device__()[0]) not in dlpack.HOST_DEVICE_TYPES:
            raise ValueError(f'DLPack device type {device_type} is neither the host nor CUDA')
        capsule = tensor.__dlpack__()
        address, shape, strides, dtype = dlpack.read_capsule(capsule)
        if 0 in shape:  # the address may be null
            return np.empty(shape, dtype)
    except EXPORT_ERRORS as error:
        raise TensorError(f'cannot read this {type(tensor).__name__}: {error}') from error
    interface = {
        'version': 3,
        'data': (address, False),
        'shape': shape,
        'strides': strides,
        'typestr': dtype.str,
        'descr': dtype.descr,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, capsule=capsule))


def widen_bfloat16(array: Any) -> Any:
    """Return the float32 values of a NumPy or CuPy array that holds the bits of bfloat16."""
    return np.left_shift(array.view(np.uint16), 16, dtype=np.uint32).view(np.float32)


def compute_byte_span(tensor: Array) -> tuple[int, int]:
    """Return the offset of a tensor's lowest byte from its first element, and its span in bytes."""
    if 0 in tensor.shape:
        return 0, 0
    extents = [(size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides)]
    return sum(min(extent, 0) for extent in extents), sum(map(abs, extents)) + tensor.dtype.itemsize
