"""A CUDA runtime and driver for the real CuPy 14, in this process only.

Device memory is host memory, and kernels run on the harness. `pytest --mock-gpu` installs it, so
that the `gpu` tests go through CuPy's own arrays, streams, pools, modules and launches. It says
nothing of NVIDIA's driver or machine code, and cannot run CuPy's own kernels.
"""

import ctypes
import itertools
import struct
import threading
from ctypes import c_int, c_size_t, c_uint
from ctypes import c_void_p as pointer

import numpy as np

from detpost_ros.core.backends.cuda import compiler

from .compiler import find_kernel, runtime, source_line

calls = []
"""Every call so far, as its name and arguments."""
failures = {}
"""An error code for a function to return, by its name."""
is_installed = False
runs_kernels = True
"""False makes launches free, for timing the host's work. Earlier results stay in their buffers."""
device_count = 1

ILLEGAL_ADDRESS, NOT_SUPPORTED = 700, 801
DEVICE_TO_HOST = 2

_FUNCTIONS = {}
_ERROR_TEXT = ctypes.create_string_buffer(b'mock driver error')
_lock = threading.RLock()  # the harness has one set of fibers
_handles = itertools.count(0x1000, 0x10)
_memory, _sources, _objects, _callbacks = {}, {}, {}, []


def _exports(names, *types):
    def register(function):
        _FUNCTIONS.update(dict.fromkeys(names.split(), (function, types)))

    return register


def _answer(at, kind, value):
    kind.from_address(at).value = value


def _hand_out(at, meaning=None):
    handle = next(_handles)
    _objects[handle] = meaning
    _answer(at, c_size_t, handle)


@_exports(
    'cudaGetLastError cudaSetDevice cudaDeviceSynchronize cudaStreamSynchronize cudaStreamDestroy '
    'cudaEventQuery cudaEventDestroy cuModuleUnload',
    pointer,
)
def _(_handle):
    pass


@_exports('cudaEventRecord cudaStreamWaitEvent', pointer, pointer)
def _(_first, _second):
    pass


@_exports('cudaGetDeviceCount', pointer)
def _(at):
    _answer(at, c_int, device_count)


@_exports('cudaGetDevice', pointer)
def _(at):
    _answer(at, c_int, 0)


@_exports('cudaDriverGetVersion', pointer)
def _(at):
    _answer(at, c_int, 12060)


@_exports('cudaMemGetInfo', pointer, pointer)
def _(free, total):
    _answer(free, c_size_t, 2**33)
    _answer(total, c_size_t, 2**33)


@_exports('cudaDeviceGetAttribute', pointer, c_int)
def _(at, attribute):
    _answer(at, c_int, {75: 8, 76: 7}.get(attribute, 1))  # an Orin


@_exports('cudaStreamIsCapturing', pointer, pointer)
def _(_stream, at):
    _answer(at, c_int, 0)


@_exports('cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority', pointer)
def _(at):
    _hand_out(at)


@_exports('cudaEventCreateWithFlags', pointer)
def _(at):
    _hand_out(at)


@_exports('cuGetErrorName cuGetErrorString', c_int, pointer)
def _(_error, at):
    _answer(at, c_size_t, ctypes.addressof(_ERROR_TEXT))


@_exports('cudaMalloc cudaHostAlloc', pointer, c_size_t)
def _(at, size):
    block = np.zeros(size + 512, np.uint8)
    address = block.ctypes.data + -block.ctypes.data % 512
    _memory[address] = size, block
    runtime().simt_allocate(address, size)
    runtime().simt_fill(address, size, False)
    _answer(at, c_size_t, address)


@_exports('cudaFree cudaFreeHost', pointer)
def _(address):
    if _memory.pop(address, None):
        runtime().simt_free(address)


@_exports('cudaPointerGetAttributes', pointer, pointer)
def _(at, address):
    is_ours = any(start <= (address or 0) < start + size for start, (size, _) in _memory.items())
    attributes = (2, 0, address, 0) if is_ours else (0, -2, 0, 0)
    ctypes.memmove(at, struct.pack('iiQQ', *attributes), 24)


@_exports('cudaMemcpy cudaMemcpyAsync', pointer, pointer, c_size_t, c_int)
def _(target, source, size, _kind):
    ctypes.memmove(target, source, size)


@_exports('cudaMemsetAsync', pointer, c_int, c_size_t)
def _(target, value, size):
    ctypes.memset(target, value, size)


@_exports('cuModuleLoadData', pointer, pointer)
def _(at, image):
    ours = [code for code in _sources if ctypes.string_at(image, 64) == code[:64]]
    ours = [code for code in ours if ctypes.string_at(image, len(code)) == code]
    _hand_out(at, _sources[ours[0]] if ours else None)


@_exports('cuModuleGetFunction', pointer, pointer, ctypes.c_char_p)
def _(at, module, name):
    _hand_out(at, _objects[module] and find_kernel(_objects[module], name.decode()))


@_exports('cuLaunchKernel', pointer, *[c_uint] * 7, pointer, pointer)
def _(function, blocks, images, _z, threads, _ty, _tz, _shared, _stream, arguments):
    if not runs_kernels:
        return None
    if not _objects[function]:
        return NOT_SUPPORTED
    kernel, path = _objects[function]
    launch = runtime().simt_launch
    if fault := launch(ctypes.byref(kernel), arguments, blocks, images, threads, 0, False):
        what, offset = fault.decode().split('|')
        print(f'{what} at {source_line(path, offset)}')
        return ILLEGAL_ADDRESS


def _callback(name):
    function, types = _FUNCTIONS[name]

    def call(*arguments):
        with _lock:
            calls.append((name, *arguments))
            return failures.get(name) or function(*arguments) or 0

    _callbacks.append(ctypes.CFUNCTYPE(c_int, *types)(call))
    return ctypes.cast(_callbacks[-1], pointer)


def install():
    """Redirect the functions that CuPy takes from `cuda.bindings`. Call before it is imported."""
    global is_installed
    from cuda.bindings import cydriver, cyruntime

    ctypes.pythonapi.PyCapsule_SetPointer.argtypes = (ctypes.py_object, pointer)
    for name in _FUNCTIONS:
        module = cyruntime if name.startswith('cuda') else cydriver
        ctypes.pythonapi.PyCapsule_SetPointer(module.__pyx_capi__[name], _callback(name))

    def record_source(source, capability, load_or_compile=compiler.load_or_compile):
        code = load_or_compile(source, capability)
        _sources[code] = source
        return code

    compiler.load_or_compile, is_installed = record_source, True


def downloaded_bytes():
    copies = (call for call in calls if call[0].startswith('cudaMemcpy'))
    return sum(size for _, _, _, size, kind in copies if kind == DEVICE_TO_HOST)
