"""An operator's inputs as floats on one back end, and the array library of its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..backends import pytorch
from ..backends.protocol import Backend
from ..backends.selection import CPU, find_cuda_backend, get_cuda_backend, read_tensor, read_tensors
from ..backends.tensors import Array, DeviceTensor, widen_bfloat16
from ..errors import TensorError
from ..views import Shape, is_bfloat16

FLOAT32 = np.dtype(np.float32)
_READ_IN_PLACE = (FLOAT32, np.dtype(np.float16))


class Library(Protocol):
    """NumPy, CuPy or PyTorch, on the device of an operator's inputs."""

    def from_host(self, array: np.ndarray) -> Any:
        """Return a NumPy array as one of this library's."""

    def allocate_array(self, shape: Shape, dtype: DTypeLike) -> Any:
        """Return an uninitialised, contiguous array."""


class _NumPyLibrary:
    def from_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def allocate_array(self, shape: Shape, dtype: DTypeLike) -> np.ndarray:
        return np.empty(shape, dtype)


_NUMPY = _NumPyLibrary()


def load_operands(*tensors: Any) -> tuple[Backend, Library, Sequence[Array]]:
    """Return the back end, the library of the results, and `tensors` as floats on that back end.

    The first tensor on a GPU decides both. On the host, any PyTorch tensor selects PyTorch.
    """
    for tensor in tensors:  # the general case takes longer than NMS of a few boxes
        if type(tensor) is not np.ndarray or tensor.dtype is not FLOAT32:
            break
    else:
        return CPU, _NUMPY, tensors
    arrays = [*map(_ensure_floats, tensors, read_tensors(tensors))]
    backend = find_cuda_backend(arrays)
    if backend is None:
        has_torch_tensor = any(map(pytorch.is_tensor, tensors))
        return CPU, pytorch.TorchLibrary('cpu') if has_torch_tensor else _NUMPY, arrays
    first = tensors[[*map(type, arrays)].index(DeviceTensor)]
    library = pytorch.TorchLibrary(first.device) if pytorch.is_tensor(first) else backend.gpu
    return backend, library, backend.move_tensors(arrays)


def _ensure_floats(tensor: Any, array: Array) -> Array:
    """Return `array`, the view of `tensor`, or else a float32 copy that kernels can read."""
    if array.dtype in _READ_IN_PLACE or is_bfloat16(array.dtype):
        return array
    if array.dtype.kind not in 'fiu':
        raise TensorError(f'an operator takes arrays of real numbers; got {array.dtype}')
    is_torch_tensor = pytorch.is_tensor(tensor)  # which then stays on PyTorch's stream
    return read_tensor(tensor.float() if is_torch_tensor else convert_to_float32(array))


def convert_to_float32(array: Array) -> Any:
    """Return a NumPy array or a `DeviceTensor` in float32, as a NumPy or a CuPy array."""
    native = array
    if type(array) is DeviceTensor:
        gpu = get_cuda_backend(array.device_id).gpu
        with gpu:
            native = gpu.wrap_tensor(array)
    if is_bfloat16(array.dtype):
        return widen_bfloat16(native)
    return native if native.dtype == FLOAT32 else native.astype(FLOAT32)
