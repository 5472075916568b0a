"""Reading a DLPack capsule. NumPy's and CuPy 13's own readers reject bfloat16."""

import ctypes
import struct
from typing import Any

import numpy as np

from ..views import BFLOAT16, Shape, compute_strides

# DLDeviceType: kDLCPU and kDLCUDAHost (pinned memory); kDLCUDA and kDLCUDAManaged.
HOST_DEVICE_TYPES, CUDA_DEVICE_TYPES = (1, 3), (2, 13)

# DLTensor: data, device type and id, ndim, dtype code, bits and lanes, shape, strides, byte_offset.
_TENSOR = struct.Struct('PiiiBBHPPQ')
_DTYPES = {
    **{(0, 8 * size): np.dtype(f'i{size}') for size in (1, 2, 4, 8)},
    **{(1, 8 * size): np.dtype(f'u{size}') for size in (1, 2, 4, 8)},
    **{(2, 8 * size): np.dtype(f'f{size}') for size in (2, 4, 8)},
    (4, 16): BFLOAT16,
}

_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ('PyCapsule_GetPointer', ctypes.pythonapi)
)


def read_capsule(capsule: Any) -> tuple[int, Shape, Shape, np.dtype]:
    """Return the address, shape, byte strides and dtype of the tensor in `capsule`.

    The capsule is not consumed, so the memory is valid for as long as the capsule is referenced.
    Raises `TypeError` unless the elements are real numbers.
    """
    fields = _TENSOR.unpack(ctypes.string_at(_get_pointer(capsule, b'dltensor'), _TENSOR.size))
    data, _, _, ndim, code, bits, lanes, shape_address, strides_address, byte_offset = fields
    dtype = _DTYPES.get((code, bits))
    if dtype is None or lanes != 1:
        raise TypeError(f'DLPack type code {code} with {bits} bits x {lanes} lanes is unsupported')
    shape = _read_integers(shape_address, ndim)
    if strides_address:
        strides = tuple(dtype.itemsize * step for step in _read_integers(strides_address, ndim))
    else:
        strides = compute_strides(shape, dtype.itemsize)
    return data + byte_offset, shape, strides, dtype


def _read_integers(address: int, count: int) -> Shape:
    return struct.unpack(f'{count}q', ctypes.string_at(address, 8 * count))
