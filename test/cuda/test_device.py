"""The adapter against the real CuPy, as far as that goes without a driver, and on a GPU."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from detpost_ros.core import BackendError, Postprocessor, TensorError
from detpost_ros.core.backends.cuda import device, interchange
from detpost_ros.core.backends.cuda.records import STRUCTS, Argument
from detpost_ros.core.backends.selection import move_to_host
from detpost_ros.core.backends.tables import VIEW
from detpost_ros.core.synthetic import planted_frame

from . import places


def test_the_package_imports_without_cupy_and_says_what_is_missing():
    program = (
        'import sys; sys.modules["cupy"] = None\n'
        'from detpost_ros.core.backends.cuda import CudaBackend; CudaBackend(0)'
    )
    result = subprocess.run([sys.executable, '-c', program], capture_output=True, text=True)
    assert result.stderr.endswith('BackendError: CuPy is not installed\n')


def test_cupy_starts_in_a_home_that_cannot_be_written(tmp_path):
    pytest.importorskip('cupy')
    (tmp_path / 'file').touch()  # not even root can make a folder under it
    environment = {**os.environ, 'HOME': str(tmp_path / 'file' / 'home'), 'TMPDIR': str(tmp_path)}
    environment.pop('CUPY_CACHE_DIR', None)
    program = (
        'from detpost_ros.core.backends.cuda import compiler\n'
        'assert compiler.load_or_compile("", 87)'
    )
    subprocess.run([sys.executable, '-c', program], env=environment, check=True)


def test_the_kernels_view_is_the_tables_view():
    assert STRUCTS['View'] == VIEW


@pytest.fixture
def cupy():
    """CuPy on a machine where it finds no GPU."""
    cupy = pytest.importorskip('cupy')
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        return cupy
    pytest.skip('there is a GPU')


@pytest.fixture
def unplugged(cupy, monkeypatch):
    """An adapter that started well, so that each later call gets as far as the driver."""
    monkeypatch.setattr(cupy.cuda.runtime, 'getDeviceCount', lambda: 1)
    monkeypatch.setattr(cupy.cuda.runtime, 'memGetInfo', lambda: (0, 0))
    monkeypatch.setattr(cupy.cuda, 'get_current_stream', lambda device_id: cupy.cuda.Stream.null)
    gpu = device.Gpu(0)
    monkeypatch.setattr(device, 'get_gpu', lambda device_id: gpu)
    return gpu


def test_without_a_gpu_the_reason_is_cuda_s(cupy):
    with pytest.raises(BackendError, match='no GPU is usable: cudaError'):
        Postprocessor.from_config('yolov8', backend='cuda')


class Foreign:
    """Another library's tensor."""

    def __init__(self, array=None):
        self._array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


@pytest.mark.parametrize(
    'method, arguments',
    [
        ('load_kernel', ('extern "C" __global__ void k() {}', 'k')),
        ('allocate_buffer', (0,)),
        ('allocate_pinned', (16,)),
        ('copy_to_device', (2**40, np.zeros(2), 0)),
        ('zero_memory', (2**40, 16, 0)),
        ('synchronize_stream', (0,)),
        ('order_streams', (0, 0)),
        ('count_multiprocessors', ()),
        ('allocate_array', ((2, 3), np.float32)),
        ('from_host', (np.zeros(3),)),
    ],
)
def test_cupy_takes_each_call_and_its_failure_is_a_backend_error(unplugged, method, arguments):
    with pytest.raises(BackendError, match='cudaError'), unplugged:
        getattr(unplugged, method)(*arguments)


def test_a_tensor_that_its_library_will_not_share_is_no_gpu_failure(unplugged):
    class Unwilling(Foreign):
        def __dlpack__(self, **options):
            raise RuntimeError('it is sparse')

    with pytest.raises(TensorError, match='this Unwilling: it is sparse'):
        interchange.read_device_tensor(Unwilling())


def test_a_failed_copy_to_the_host_is_a_backend_error(cupy):
    with pytest.raises(BackendError, match='cannot be read from its GPU: cudaError'):
        move_to_host(Foreign())


def test_cupy_accepts_the_launch_arguments(unplugged):
    # A wrong number or type of arguments would be a TypeError, before the driver is loaded.
    with pytest.raises(BackendError, match=r'(?i)cuda'), unplugged:
        unplugged.launch_kernel(2**40, 1, 1, 32, Argument('Batch'), 0)


@pytest.mark.parametrize('size', [0, 24])
def test_pinned_memory_is_a_writable_array_at_its_address(cupy, unplugged, monkeypatch, size):
    memory = np.zeros(512, np.uint8)
    block = SimpleNamespace(ptr=memory.ctypes.data, size=512)
    pointer = cupy.cuda.PinnedMemoryPointer(block, 0)
    monkeypatch.setattr(cupy.cuda, 'alloc_pinned_memory', lambda _: pointer)
    pinned = unplugged.allocate_pinned(size)
    pinned[:] = 1
    assert memory.sum() == len(pinned) == size


def test_only_cuda_s_errors_become_backend_errors(cupy, unplugged):
    with pytest.raises(BackendError, match='Out of memory'), unplugged:
        raise cupy.cuda.memory.OutOfMemoryError(1, 2)
    with pytest.raises(TensorError), unplugged:
        raise TensorError('a frame that does not fit')


@pytest.mark.uses_cupy_kernels
def test_on_a_gpu_foreign_tensors_are_read_in_stream_order():
    with places.gpu() as gpu:
        import cupy

        post = Postprocessor.from_config('yolov8', backend='cuda')
        (tensor,) = planted_frame(post.settings).values()
        expected, finished = post(tensor), gpu.put(tensor)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            late, busy = cupy.zeros_like(finished), cupy.ones(2**26, np.float32)
            for _ in range(50):
                busy += 1
            late += finished
            found = post(Foreign(late))
    assert len(found.scores)
    np.testing.assert_array_equal(found.boxes, expected.boxes)
