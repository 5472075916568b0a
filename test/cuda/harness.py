"""A stand-in for `device.Gpu` that runs the same kernels on the CPU, checking every access.

As on a GPU, copies and launches only queue. They run at the next wait, so code that reads a result
too early, or changes a buffer too soon, goes wrong here too.
"""

import collections
import ctypes
import threading
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np

from detpost_ros.core.backends.cuda.device import Buffer
from detpost_ros.core.backends.tensors import DeviceTensor, compute_byte_span
from detpost_ros.core.errors import BackendError
from detpost_ros.core.views import is_bfloat16

from .compiler import find_kernel, runtime, source_line

LOAD = np.dtype([(name, 'u8') for name in ('block', 'thread', 'code', 'address', 'size')])
_RUNNING = threading.RLock()  # the runtime has one set of fibers


class KernelFault(AssertionError):
    """Not a `BackendError`, so that no fallback to the CPU can hide it."""


class _Stream(threading.local):
    def __init__(self):
        self.work, self.freed = [], []

    def drain(self):
        work, self.work = self.work, []
        with _RUNNING:
            try:
                for step in work:
                    step()
            finally:
                runtime().simt_end_loans()
                while self.freed:
                    runtime().simt_free(self.freed.pop().ctypes.data)


_stream = _Stream()


class Controls:
    """What a test can set and see of all harness GPUs."""

    def __init__(self):
        self.seed = 0  # the order of threads: 0 forwards, 1 backwards, more shuffled
        self.failure = None  # a message for every wait to fail with
        self.counts = collections.Counter()
        self.launched = []  # kernel names
        self.loads = None  # set to {} to have each kernel's loads from tensors, as LOAD records


def _aligned(size):
    memory = np.empty(size + 256, np.uint8)
    return memory[-memory.ctypes.data % 256 :][: max(size, 1)]


class _Allocation:
    def __init__(self, size):
        memory = _aligned(size)
        self.address = memory.ctypes.data
        self.__array_interface__ = memory[:size].__array_interface__
        with _RUNNING:
            runtime().simt_allocate(self.address, size)
        weakref.finalize(self, lambda: _stream.freed.append(memory))


def _fill(target, source, size):
    if not runtime().simt_fill(target, size, source is not None):
        raise KernelFault(f'the host writes {size} bytes out of bounds')
    if source is None:
        ctypes.memset(target, 0, size)
    else:
        ctypes.memmove(target, source.ctypes.data, size)


class _Loan:
    """Opens the span of an array to kernels, for as long as a `DeviceTensor` refers to it."""

    def __init__(self, array):
        self.array = array
        with _RUNNING:
            _loans.add(self)


_loans = weakref.WeakSet()


def _lend_array(array):
    offset, size = compute_byte_span(array)
    is_output, array._is_unwritten = array._is_unwritten, False
    runtime().simt_lend(array._memory.ctypes.data + offset, size, is_output)


def read_device_tensor(array):
    assert isinstance(array, DeviceArray)
    address = array._memory.ctypes.data
    return DeviceTensor(address, array.shape, array.strides, array.dtype, 0, 0, 0, _Loan(array))


class HarnessGpu:
    device_id = 0

    def __init__(self, controls):
        self._controls, self._kernels = controls, {}

    def __enter__(self):
        pass

    def __exit__(self, kind, error, trace):
        if error:
            _stream.drain()  # while the traceback still holds the memory that it points at

    def count_multiprocessors(self):
        return 1

    def get_current_stream(self):
        return 0

    def load_kernel(self, source, name):
        handle = hash((source, name))
        self._kernels[handle] = name, *find_kernel(source, name)
        return handle

    def launch_kernel(self, handle, blocks, images, threads, argument, stream):
        name, kernel, path = self._kernels[handle]
        sizes = [size for size in kernel.parameter_sizes if size]
        if [argument.record.nbytes] != sizes or sum(sizes) > 4096:
            raise KernelFault(f'{name} takes arguments of {sizes} bytes')
        assert all(type(size) is int and size > 0 for size in (blocks, images, threads))
        assert threads <= 1024 and threads % 32 == 0 and images < 2**16
        self._controls.launched.append(name)
        with _RUNNING:
            arrays = {id(loan.array): loan.array for loan in _loans}
        _stream.work += [partial(_lend_array, array) for array in arrays.values()]
        values = (ctypes.c_char_p * 4)(argument.record.tobytes())
        _stream.work.append(partial(self._run, name, kernel, path, values, blocks, images, threads))

    def _run(self, name, kernel, path, values, *geometry):
        seed, loads = self._controls.seed, self._controls.loads
        launch = runtime().simt_launch
        if fault := launch(ctypes.byref(kernel), values, *geometry, seed, loads is not None):
            what, offset = fault.decode().split('|')
            raise KernelFault(f'{name}: {what} at {source_line(path, offset)}')
        if loads is not None:
            count = ctypes.c_size_t()
            address = runtime().simt_loads(ctypes.byref(count))
            loads[name] = np.frombuffer(
                ctypes.string_at(address, count.value * LOAD.itemsize), LOAD
            )

    def allocate_buffer(self, size):
        self._controls.counts.update(allocations=1, device_bytes=size)
        allocation = _Allocation(size)
        return Buffer(allocation.address, allocation)

    def allocate_pinned(self, size):
        self._controls.counts.update(allocations=1, pinned_bytes=size)
        return np.asarray(_Allocation(size))

    def copy_to_device(self, address, array, stream):
        assert type(address) is int and array.flags.c_contiguous
        self._controls.counts.update(uploads=1, uploaded_bytes=array.nbytes)
        _stream.work.append(partial(_fill, address, array, array.nbytes))

    def zero_memory(self, address, size, stream):
        assert type(address) is type(size) is int
        self._controls.counts.update(memsets=1)
        _stream.work.append(partial(_fill, address, None, size))

    def synchronize_stream(self, stream):
        self._controls.counts.update(waits=1)
        if self._controls.failure:
            raise BackendError(self._controls.failure)
        _stream.drain()

    def download_tensor(self, tensor):
        return _settled(self.wrap_tensor(tensor)).view(tensor.dtype).copy()

    def wrap_tensor(self, tensor):
        offset, size = compute_byte_span(tensor)
        memory = (ctypes.c_char * size).from_address(tensor.address + offset)
        memory.owner = tensor
        dtype = np.uint16 if is_bfloat16(tensor.dtype) else tensor.dtype
        return DeviceArray(np.ndarray(tensor.shape, dtype, memory, -offset, tensor.strides))

    def allocate_array(self, shape, dtype):
        self._controls.counts.update(allocations=1)
        array = DeviceArray(np.empty(shape, dtype))
        array._is_unwritten = True
        return array

    def from_host(self, array):
        self._controls.counts.update(allocations=1, uploads=1, uploaded_bytes=array.nbytes)
        return to_device(array)


class DeviceArray:
    """What the core uses of a CuPy array. Like one, it refuses to become a NumPy array."""

    def __init__(self, memory):
        self._memory, self._is_unwritten = memory, False
        self.shape, self.strides, self.dtype = memory.shape, memory.strides, memory.dtype
        self.ndim, self.size, self.nbytes = memory.ndim, memory.size, memory.nbytes

    def __dlpack_device__(self):
        return 2, 0

    def __array__(self, *args, **options):
        raise TypeError('a device array does not convert to a NumPy array by itself')

    def __len__(self):
        return len(self._memory)

    def __getitem__(self, index):
        return DeviceArray(np.asarray(_settled(self)[index]))

    def __setitem__(self, index, value):
        _settled(self)[index] = _settled(value)

    def reshape(self, *shape):
        return DeviceArray(_settled(self).reshape(*shape))

    def transpose(self, *axes):
        return DeviceArray(_settled(self).transpose(*axes))

    def view(self, dtype):
        return DeviceArray(_settled(self).view(dtype))

    def astype(self, dtype):
        return DeviceArray(_settled(self).astype(dtype))

    def __array_ufunc__(self, ufunc, method, *operands, out=(), **options):
        if out:
            options['out'] = _settled(*out)
        return DeviceArray(getattr(ufunc, method)(*map(_settled, operands), **options))

    def __iadd__(self, other):
        return np.add(self, other, out=self)


def _settled(operand):
    assert not isinstance(operand, np.ndarray), 'CuPy does not mix its arrays with NumPy ones'
    if not isinstance(operand, DeviceArray):
        return operand
    _stream.drain()
    return operand._memory


def pack_pointers(*addresses):
    """Return what `launch_kernel` takes, for a kernel whose argument is a struct of pointers."""
    record = np.uint64(addresses)
    pointers = np.uint64([record.ctypes.data])
    return SimpleNamespace(record=record, pointers=pointers, table=pointers.ctypes.data)


def to_device(array):
    array = np.asarray(array)
    order = 'F' if array.flags.f_contiguous and not array.flags.c_contiguous else 'C'
    memory = np.ndarray(array.shape, array.dtype, _aligned(array.nbytes), order=order)
    memory[...] = array
    return DeviceArray(memory)


def to_host(array):
    assert isinstance(array, DeviceArray)
    return _settled(array).copy()
