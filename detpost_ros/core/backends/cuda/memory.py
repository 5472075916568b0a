"""Filling device memory from the host."""

from collections.abc import Mapping

import numpy as np

from ..tensors import DeviceTensor
from .device import Buffer, Gpu

_ALIGNMENT = 16


def upload_array(gpu: Gpu, array: np.ndarray) -> Buffer:
    """Enqueue a copy of `array`, in C order, on CuPy's current stream."""
    array = np.asarray(array, order='C')
    buffer = gpu.allocate_buffer(array.nbytes)
    if array.nbytes:
        gpu.copy_to_device(buffer.address, array, gpu.get_current_stream())
    return Buffer(buffer.address, (buffer, array))


def upload_tensor(gpu: Gpu, tensor: np.ndarray) -> DeviceTensor:
    """Do as `upload_array`, and describe the copy."""
    tensor, stream = np.asarray(tensor, order='C'), gpu.get_current_stream()
    address, owner = upload_array(gpu, tensor)
    return DeviceTensor(
        address, tensor.shape, tensor.strides, tensor.dtype, gpu.device_id, stream, stream, owner
    )


def upload_tables(gpu: Gpu, tables: Mapping[str, np.ndarray]) -> tuple[Buffer, dict[str, int]]:
    """Do as `upload_array` for several arrays in one copy; also return each one's address."""
    memory, offsets = bytearray(), {}
    for name, table in tables.items():
        offsets[name] = len(memory)
        memory += table.tobytes() + bytes(-table.nbytes % _ALIGNMENT)
    buffer = upload_array(gpu, np.frombuffer(memory, np.uint8))
    return buffer, {name: buffer.address + offset for name, offset in offsets.items()}
