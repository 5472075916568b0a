"""PyTorch's tensors, read directly: its DLPack export takes longer than a frame's host work.

PyTorch is never imported here. A caller who has one of its tensors has imported it.
"""

import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import TensorError
from ..views import BFLOAT16, Shape
from .tensors import EXPORT_ERRORS, Array, DeviceTensor


def is_tensor(tensor: Any) -> bool:
    """Return whether `tensor` is a `torch.Tensor`, or of a subclass."""
    return isinstance(tensor, getattr(sys.modules.get('torch'), 'Tensor', ()))


def is_plain_tensor_type(tensor_type: type) -> bool:
    """Return whether this is `torch.Tensor` itself. A subclass may redefine its storage."""
    return tensor_type is getattr(sys.modules.get('torch'), 'Tensor', None)


def read_tensor(tensor: Any) -> Array:
    """Return a view of a `torch.Tensor`: a NumPy array, or a `DeviceTensor` if it is on a GPU.

    Kernels then run on PyTorch's current stream, as its own operators would.
    """
    torch = sys.modules['torch']
    try:
        if not tensor.is_cuda:
            if tensor.dtype is torch.bfloat16:
                return tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
            return (tensor.detach() if tensor.requires_grad else tensor).numpy()
        dtype, device_id = _get_numpy_dtype(tensor.dtype), tensor.get_device()
        item_size = dtype.itemsize
        strides = tuple([item_size * step for step in tensor.stride()])
        # What Triton and torch.compile call; `torch.cuda.current_stream` builds an object.
        stream = torch._C._cuda_getCurrentRawStream(device_id)
        address, shape = tensor.data_ptr(), tuple(tensor.shape)
    except EXPORT_ERRORS as error:
        raise TensorError(f'cannot read this Tensor: {error}') from error
    return DeviceTensor(address, shape, strides, dtype, device_id, stream, stream, tensor)


@cache
def _get_numpy_dtype(torch_dtype: Any) -> np.dtype:
    name = str(torch_dtype).removeprefix('torch.')
    return BFLOAT16 if name == 'bfloat16' else np.dtype(name)


@cache
def _get_torch_dtype(numpy_dtype: np.dtype) -> Any:
    return getattr(sys.modules['torch'], numpy_dtype.name)


class TorchLibrary:
    """Makes results on `device`, with PyTorch's allocator and on its current stream."""

    def __init__(self, device: Any) -> None:
        self._torch, self._device = sys.modules['torch'], device

    def from_host(self, array: np.ndarray) -> Any:
        return self._torch.from_numpy(array).to(self._device)

    def allocate_array(self, shape: Shape, dtype: DTypeLike) -> Any:
        return self._torch.empty(
            shape, dtype=_get_torch_dtype(np.dtype(dtype)), device=self._device
        )
