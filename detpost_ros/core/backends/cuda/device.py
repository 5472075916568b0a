"""One GPU through CuPy: load kernels, allocate, copy, launch and synchronise."""

from __future__ import annotations

import threading
from functools import cache
from types import TracebackType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from detpost_ros.core.errors import BackendError
from detpost_ros.core.views import Shape, is_bfloat16

from ..tensors import DeviceTensor, compute_byte_span
from . import compiler
from .compiler import format_error, import_cupy
from .records import Argument

# Values of cudaDeviceAttr.
_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76


class Buffer(NamedTuple):
    """Device memory, which is valid for as long as `owner` is referenced."""

    address: int
    owner: object


def get_current_device_id() -> int:
    """Return the id of the calling thread's GPU."""
    runtime = import_cupy().cuda.runtime
    try:
        runtime.getDeviceCount()
        return runtime.getDevice()
    except RuntimeError as error:
        raise BackendError(f'no GPU is usable: {format_error(error)}') from error


@cache
def get_gpu(device_id: int) -> Gpu:
    """Return the process's adapter for a GPU."""
    return Gpu(device_id)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.previous_device_ids: list[int] = []
        self.has_context = False


class Gpu:
    """Call its methods inside `with gpu:`, which selects it and raises failures as `BackendError`.

    Selecting a device binds its primary context, in place of any that the caller has created with
    PyCUDA. So a GPU that is already current is not selected again, and CuPy's functions that select
    one are avoided. Streams are given as handles.
    """

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id
        self._cupy = import_cupy()
        self._runtime = self._cupy.cuda.runtime
        self._launch_kernel = self._cupy.cuda.driver.launchKernel
        self._thread = _ThreadState()
        self._modules: dict[str, Any] = {}
        try:
            self._is_only_device = self._runtime.getDeviceCount() == 1
        except RuntimeError as error:
            raise BackendError(format_error(error)) from error

    def __enter__(self) -> None:
        thread = self._thread
        try:
            if not self._is_only_device:
                if (previous_id := self._runtime.getDevice()) != self.device_id:
                    self._runtime.setDevice(self.device_id)
                thread.previous_device_ids.append(previous_id)
            if not thread.has_context:  # a launch needs one, and only the runtime API binds it
                self._runtime.memGetInfo()
                thread.has_context = True
        except RuntimeError as error:
            raise BackendError(format_error(error)) from error

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self._is_only_device:
            try:
                if (previous_id := self._thread.previous_device_ids.pop()) != self.device_id:
                    self._runtime.setDevice(previous_id)
            except RuntimeError as later_error:
                error = error or later_error
        if error is None or isinstance(error, BackendError):
            return
        # CuPy's errors, and its libraries' failures to load, are all of these types.
        if isinstance(error, (RuntimeError, MemoryError, OSError, ImportError)):
            raise BackendError(format_error(error) or type(error).__name__) from error

    def count_multiprocessors(self) -> int:
        return self._runtime.deviceGetAttribute(_MULTIPROCESSOR_COUNT, self.device_id)

    def load_kernel(self, source: str, name: str) -> int:
        """Return the handle of a kernel in `source`, which stays loaded."""
        if source not in self._modules:
            major = self._runtime.deviceGetAttribute(_CAPABILITY_MAJOR, self.device_id)
            minor = self._runtime.deviceGetAttribute(_CAPABILITY_MINOR, self.device_id)
            module = self._cupy.cuda.Module()
            module.load(compiler.load_or_compile(source, 10 * major + minor))
            self._modules.setdefault(source, module)  # another thread may have been quicker
        return self._modules[source].get_function(name).ptr

    def launch_kernel(
        self, kernel: int, blocks: int, images: int, threads: int, argument: Argument, stream: int
    ) -> None:
        """Enqueue a kernel on a grid of `blocks` x `images`.

        Calling a CuPy function would convert the argument, and query the device twice, each time.
        """
        self._launch_kernel(kernel, blocks, images, 1, threads, 1, 1, 0, stream, argument.table, 0)

    def get_current_stream(self) -> int:
        """Return CuPy's current stream on this GPU. It needs no `with`."""
        return self._cupy.cuda.get_current_stream(self.device_id).ptr

    def order_streams(self, first_stream: int, second_stream: int) -> None:
        """Make later work on `second_stream` wait for the work that `first_stream` has now."""
        event = self._cupy.cuda.Event(disable_timing=True)
        self._runtime.eventRecord(event.ptr, first_stream)
        self._runtime.streamWaitEvent(second_stream, event.ptr)

    def synchronize_stream(self, stream: int) -> None:
        self._runtime.streamSynchronize(stream)

    def allocate_buffer(self, size: int) -> Buffer:
        """Return `size` bytes from CuPy's pool, for use on CuPy's current stream."""
        memory = self._cupy.cuda.alloc(max(size, 1))
        return Buffer(memory.ptr, memory)

    def allocate_pinned(self, size: int) -> np.ndarray:
        """Return `size` bytes of host memory that kernels can write, at the same address."""
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(max(size, 1)), np.uint8, size)

    def copy_to_device(self, address: int, array: np.ndarray, stream: int) -> None:
        """Enqueue a copy of a contiguous array, which must not change until that has run."""
        kind = self._runtime.memcpyHostToDevice
        self._runtime.memcpyAsync(address, array.ctypes.data, array.nbytes, kind, stream)

    def zero_memory(self, address: int, size: int, stream: int) -> None:
        self._runtime.memsetAsync(address, 0, size, stream)

    def download_tensor(self, tensor: DeviceTensor) -> np.ndarray:
        """Copy a tensor to the host, with its strides."""
        offset, size = compute_byte_span(tensor)
        memory, kind = np.empty(size, np.uint8), self._runtime.memcpyDeviceToHost
        if size:
            source, stream = tensor.address + offset, tensor.writer_stream
            self._runtime.memcpyAsync(memory.ctypes.data, source, size, kind, stream)
            self.synchronize_stream(stream)
        return np.ndarray(tensor.shape, tensor.dtype, memory, -offset, tensor.strides)

    def wrap_tensor(self, tensor: DeviceTensor) -> Any:
        """Return a CuPy view of a tensor, ready on CuPy's current stream; bfloat16 is uint16."""
        cuda, stream = self._cupy.cuda, self.get_current_stream()
        if tensor.writer_stream != stream:
            self.order_streams(tensor.writer_stream, stream)
        offset, size = compute_byte_span(tensor)
        memory = cuda.UnownedMemory(tensor.address + offset, size, tensor, self.device_id)
        dtype = np.uint16 if is_bfloat16(tensor.dtype) else tensor.dtype
        pointer = cuda.MemoryPointer(memory, -offset)
        return self._cupy.ndarray(tensor.shape, dtype, pointer, tensor.strides)

    # These two make a `Gpu` the `Library` of CuPy arrays, and need no `with`.

    def allocate_array(self, shape: Shape, dtype: DTypeLike) -> Any:
        with self:
            return self._cupy.empty(shape, dtype)

    def from_host(self, array: np.ndarray) -> Any:
        array, stream = np.asarray(array, order='C'), self.get_current_stream()
        copy = self.allocate_array(array.shape, array.dtype)
        if array.size:
            with self:
                self.copy_to_device(copy.data.ptr, array, stream)
                self.synchronize_stream(stream)
        return copy
