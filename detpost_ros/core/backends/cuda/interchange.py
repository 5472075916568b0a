"""Device tensors of CuPy, DLPack and `__cuda_array_interface__` as `DeviceTensor`s.

Kernels read all of them on CuPy's current stream.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from detpost_ros.core.errors import BackendError, TensorError
from detpost_ros.core.views import BFLOAT16, compute_strides

from .. import dlpack
from ..tensors import EXPORT_ERRORS, DeviceTensor, detach_gradient
from . import device
from .compiler import format_error, import_cupy

# The default stream in DLPack and in `__cuda_array_interface__`. CUDA also calls it 0.
_DEFAULT_STREAM = 1


def is_cupy_array_type(tensor_type: type) -> bool:
    return tensor_type is getattr(sys.modules.get('cupy'), 'ndarray', None)


def read_cupy_arrays(arrays: Sequence[Any]) -> list[DeviceTensor]:
    """Describe the CuPy arrays of one frame, with the stream of the first one's GPU."""
    first_id = arrays[0].data.device_id if arrays[0].size else device.get_current_device_id()
    stream, tensors = device.get_gpu(first_id).get_current_stream(), []
    for array in arrays:
        memory = array.data
        address = memory.ptr
        tensors.append(
            DeviceTensor(
                address, array.shape, array.strides, array.dtype,
                memory.device_id if address else first_id, stream, stream, array,
            )
        )  # fmt: skip
    return tensors


def read_device_tensor(tensor: Any) -> DeviceTensor:
    """Describe a tensor that has DLPack or `__cuda_array_interface__`, or raise `TensorError`."""
    if hasattr(tensor, '__dlpack_device__'):
        return _read_dlpack(tensor)
    runtime = import_cupy().cuda.runtime
    try:
        return _read_array_interface(tensor, runtime)
    except runtime.CUDARuntimeError as error:
        raise BackendError(format_error(error)) from error
    except (BackendError, TensorError):
        raise
    except EXPORT_ERRORS as error:
        raise TensorError(f'cannot read this {type(tensor).__name__}: {error}') from error


def _read_dlpack(tensor: Any) -> DeviceTensor:
    gpu = device.get_gpu(int(tensor.__dlpack_device__()[1]))
    stream = gpu.get_current_stream()
    with gpu:  # PyTorch exports only from the current device
        try:
            # The producer makes `stream` wait for the stream that writes the tensor.
            capsule = detach_gradient(tensor).__dlpack__(stream=stream or _DEFAULT_STREAM)
            return DeviceTensor(
                *dlpack.read_capsule(capsule), gpu.device_id, stream, stream, capsule
            )
        except EXPORT_ERRORS as error:
            raise TensorError(f'cannot read this {type(tensor).__name__}: {error}') from error


def _read_array_interface(tensor: Any, runtime: Any) -> DeviceTensor:
    interface = tensor.__cuda_array_interface__
    if interface.get('mask') is not None:
        raise ValueError('its __cuda_array_interface__ has a mask')
    address, shape = int(interface['data'][0]), tuple(map(int, interface['shape']))
    # The interface has no code for bfloat16, so producers give it as two untyped bytes.
    dtype = BFLOAT16 if interface['typestr'][1:] == 'V2' else np.dtype(interface['typestr'])
    strides = tuple(map(int, interface.get('strides') or compute_strides(shape, dtype.itemsize)))
    if 0 in shape:
        device_id = device.get_current_device_id()
    elif (device_id := runtime.pointerGetAttributes(address).device) < 0:
        # A kernel that read such an address would end the whole process's use of the GPU.
        raise TensorError(f'the address {address:#x} is not memory of a GPU')
    stream, writer_stream = device.get_gpu(device_id).get_current_stream(), interface.get('stream')
    if writer_stream is None or writer_stream == (stream or _DEFAULT_STREAM):
        writer_stream = stream
    return DeviceTensor(address, shape, strides, dtype, device_id, stream, writer_stream, tensor)
