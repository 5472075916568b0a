"""Which back end takes a frame, and moving its tensors there."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ..errors import BackendError
from . import pytorch
from .cpu import CpuBackend
from .cuda import CudaBackend, device, interchange
from .protocol import Backend
from .tensors import Array, DeviceTensor, is_on_device, read_host_tensor

CPU = CpuBackend()
_HOST_TYPES = frozenset([np.ndarray])

_log = logging.getLogger('detpost_ros')


@cache
def get_cuda_backend(device_id: int) -> CudaBackend:
    """Return the process's back end on a GPU."""
    return CudaBackend(device_id)


def read_tensors(tensors: Sequence[Any]) -> Sequence[Array]:
    """Return views of any library's tensors: NumPy arrays, or `DeviceTensor`s for those on a GPU.

    Raises `TensorError` if a library cannot export one.
    """
    tensor_types: set[Any] = set(map(type, tensors))
    if len(tensor_types) == 1:
        return _find_reader(*tensor_types)(tensors)
    return [read_tensor(tensor) for tensor in tensors]


def read_tensor(tensor: Any) -> Array:
    """Do as `read_tensors` for one."""
    return _find_reader(tensor.__class__)((tensor,))[0]


@lru_cache(64)
def _find_reader(tensor_type: type) -> Callable[[Sequence[Any]], Sequence[Array]]:
    if tensor_type in (np.ndarray, DeviceTensor):
        return list
    if interchange.is_cupy_array_type(tensor_type):
        return interchange.read_cupy_arrays
    read = pytorch.read_tensor if pytorch.is_plain_tensor_type(tensor_type) else _read_by_protocol
    return lambda tensors: [*map(read, tensors)]


def _read_by_protocol(tensor: Any) -> Array:
    if not isinstance(tensor, np.ndarray) and is_on_device(tensor):
        return interchange.read_device_tensor(tensor)
    return read_host_tensor(tensor)


def find_cuda_backend(arrays: Sequence[Array]) -> CudaBackend | None:
    """Return the back end of the first `DeviceTensor` among `arrays`, if there is one."""
    for array in arrays:
        if type(array) is DeviceTensor:
            return get_cuda_backend(array.device_id)
    return None


def move_to_host(tensor: Any) -> np.ndarray:
    """Return any tensor as a NumPy array, which is a copy only if it was on a GPU."""
    try:
        array = read_tensor(tensor)
        if type(array) is not DeviceTensor:
            return array
        gpu = device.get_gpu(array.device_id)
        with gpu:
            return gpu.download_tensor(array)
    except BackendError as error:
        raise BackendError(f'a tensor cannot be read from its GPU: {error}') from error


class BackendSelector:
    """Applies the setting `backend`. `failure` says why `auto` has stopped using CUDA."""

    def __init__(self, requested_backend: str) -> None:
        self.failure: str | None = None
        self._may_fall_back = requested_backend == 'auto'
        self._is_cpu_only = requested_backend == 'cpu'
        self._required: CudaBackend | None = None
        if requested_backend == 'cuda':
            self._required = get_cuda_backend(device.get_current_device_id())

    def move_to_backend(self, tensors: Sequence[Any]) -> tuple[Backend, Sequence[Array]]:
        """Return the back end for a frame, and its tensors in that back end's memory."""
        if self._required is None and _HOST_TYPES.issuperset(map(type, tensors)):
            return CPU, tensors
        if self._is_cpu_only:
            return CPU, [move_to_host(tensor) for tensor in tensors]
        arrays = read_tensors(tensors)
        backend = self._required or find_cuda_backend(arrays)
        return (backend, backend.move_tensors(arrays)) if backend else (CPU, arrays)

    def fall_back(self, error: BackendError) -> bool:
        """Stop using CUDA if the setting allows it. Return whether to run the frame again."""
        if not self._may_fall_back or self._is_cpu_only:
            return False
        _log.error('CUDA failed, so the CPU takes over: %s', error)
        self._is_cpu_only, self.failure = True, str(error)
        return True
