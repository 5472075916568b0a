"""Where `backend='cuda'` can run in tests: on the harness, or on a real GPU.

Each context yields an object with `put(numpy_array)` and `get(device_array)`.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from detpost_ros.core.backends.cuda import device, interchange
from detpost_ros.core.backends.selection import get_cuda_backend, move_to_host
from detpost_ros.core.errors import BackendError

from .harness import Controls, DeviceArray, HarnessGpu, read_device_tensor, to_device, to_host


@contextmanager
def _own_backends():
    get_cuda_backend.cache_clear()
    try:
        yield
    finally:
        get_cuda_backend.cache_clear()


@contextmanager
def harness():
    """Replace the CuPy adapter, and nothing else. What it yields is also the `Controls`."""
    controls = Controls()
    controls.put, controls.get = to_device, to_host
    with pytest.MonkeyPatch.context() as patch, _own_backends():
        harness_gpu = HarnessGpu(controls)
        patch.setattr(device, 'get_gpu', lambda device_id: harness_gpu)
        patch.setattr(device, 'get_current_device_id', lambda: 0)
        patch.setattr(interchange, 'read_device_tensor', read_device_tensor)
        yield controls


@contextmanager
def gpu():
    try:
        real = device.get_gpu(device.get_current_device_id())
    except BackendError as error:
        pytest.skip(str(error))
    with _own_backends():
        yield SimpleNamespace(put=real.from_host, get=move_to_host)


class _Bfloat16Array:
    """A device array of bfloat16, which CuPy 13 lacks, described as PyTorch describes one."""

    def __init__(self, bits):
        self._bits = bits
        self.__cuda_array_interface__ = bits.__cuda_array_interface__ | {'typestr': '<V2'}


def put_bfloat16(place, array):
    """Copy an array of `BFLOAT16` to the harness or the GPU."""
    bits = place.put(array.view(np.uint16))
    return bits.view(array.dtype) if isinstance(bits, DeviceArray) else _Bfloat16Array(bits)
