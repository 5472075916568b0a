"""Other libraries' device tensors through the real CuPy, and the calls that they cause."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import BackendError, DeviceBuffer, Postprocessor, TensorError
from detpost_ros.core.backends.cuda import device
from detpost_ros.core.synthetic import planted_frame
from test.core.planting import SMALL_KITTI
from test.core.test_bfloat16 import truncate_to_bfloat16

from . import mock_driver, places


class OnlyDlpack:
    def __init__(self, array):
        self._array, self.streams = array, []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self._array.__dlpack__(stream=-1)


class OnlyInterface:
    """As PyCUDA's arrays are."""

    def __init__(self, array, **changes):
        self._array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


KINDS = {
    'cupy': lambda array: array,
    'dlpack': OnlyDlpack,
    'interface': OnlyInterface,
    'pointer': lambda array: DeviceBuffer(array.data.ptr, array.shape, array.dtype, stream=0),
}


@pytest.fixture
def gpu():
    with places.gpu() as place:
        yield place


@pytest.fixture
def calls(gpu):
    if not mock_driver.is_installed:
        pytest.skip('only the mock driver lists its calls')
    mock_driver.calls.clear()
    yield mock_driver.calls
    mock_driver.failures.clear()


def start(backend='auto'):
    post = Postprocessor.from_config('yolov8', input_size=[160, 96], backend=backend)
    (tensor,) = planted_frame(post.settings).values()
    return post, tensor


@pytest.mark.parametrize('backend', ['auto', 'cuda', 'cpu'])
@pytest.mark.parametrize('kind', KINDS)
def test_every_kind_of_gpu_tensor_gives_the_host_result(gpu, kind, backend):
    post, tensor = start(backend)
    expected, remote = post(tensor), gpu.put(tensor)
    found = post(KINDS[kind](remote))
    assert post.backend == ('cpu' if backend == 'cpu' else 'cuda') and len(found) > 5
    assert_array_equal(found.boxes, expected.boxes)


@pytest.mark.parametrize('backend', ['auto', 'cpu'])
def test_a_gpu_interface_may_have_strides(gpu, backend):
    post, tensor = start(backend)
    transposed = gpu.put(tensor[0].T.copy()).T
    assert_array_equal(post(OnlyInterface(transposed)).boxes, post(tensor).boxes)


def test_a_host_address_never_reaches_the_gpu(gpu):
    post, tensor = start()
    with pytest.raises(TensorError, match='not memory of a GPU'):
        post(DeviceBuffer(tensor.ctypes.data, tensor.shape, tensor.dtype))
    assert len(post(gpu.put(tensor))) and post.backend == 'cuda'


def test_host_tensors_make_no_gpu_call(calls):
    post, tensor = start()
    post.warm_up(tensor)
    assert len(post(tensor)) and not calls


@pytest.mark.parametrize('backend', ['auto', 'cuda', 'cpu'])
@pytest.mark.parametrize('kind', KINDS)
def test_the_gpu_context_of_the_caller_is_kept(gpu, calls, kind, backend):
    post, tensor = start(backend)
    remote = gpu.put(tensor)
    assert len(post(KINDS[kind](remote)))
    assert 'cudaSetDevice' not in [call[0] for call in calls]
    assert mock_driver.downloaded_bytes() == (tensor.nbytes if backend == 'cpu' else 0)


def test_after_the_warm_up_a_gpu_frame_loads_and_allocates_nothing(gpu, calls):
    post, tensor = start()
    remote = gpu.put(tensor)
    post.warm_up(gpu.put(np.zeros_like(tensor)))
    assert post.backend == 'cuda'
    calls.clear()
    post(remote)
    assert not {'cuModuleLoadData', 'cudaHostAlloc'} & {call[0] for call in calls}


def test_the_gpu_waits_for_the_stream_of_a_tensor_and_the_host_does_not(gpu, calls):
    import cupy

    post, tensor = start()
    remote, theirs = gpu.put(tensor), cupy.cuda.Stream(non_blocking=True)
    post(remote)
    calls.clear()
    post(OnlyInterface(remote, stream=theirs.ptr))
    order = [call for call in calls if 'Stream' in call[0] or call[0] == 'cudaEventRecord']
    (_, event, stream), wait = order[:2]
    assert stream == theirs.ptr and wait == ('cudaStreamWaitEvent', None, event)
    assert calls.index(wait) < [call[0] for call in calls].index('cuLaunchKernel')
    assert ('cudaStreamSynchronize', theirs.ptr) not in calls

    shared = OnlyDlpack(remote)
    with theirs:
        post(shared)
    post(shared)
    assert shared.streams == [theirs.ptr, 1]


@pytest.fixture(params=[1, 2], ids=['one device', 'two devices'])
def device_count(request, monkeypatch):
    monkeypatch.setattr(mock_driver, 'device_count', request.param)
    device.get_gpu.cache_clear()
    yield request.param
    device.get_gpu.cache_clear()


@pytest.mark.parametrize('batch_size', [1, 6])
def test_gpu_kitti_batch_makes_at_most_seven_driver_calls(device_count, gpu, calls, batch_size):
    post = Postprocessor.from_config('pointpillars_kitti', **SMALL_KITTI)
    frame = planted_frame(post.settings).values()
    tensors = [gpu.put(tensor.repeat(batch_size, axis=0)) for tensor in frame]
    process = post if batch_size == 1 else post.process_batch
    process(tensors)
    calls.clear()
    assert len(process(tensors))
    expected = [*['cuLaunchKernel'] * 5, 'cudaStreamSynchronize']
    assert [call[0] for call in calls] == ['cudaGetDevice'] * (device_count > 1) + expected
    assert {call[3] for call in calls if call[0] == 'cuLaunchKernel'} == {batch_size}


def test_gpu_buffer_may_be_bfloat16(gpu):
    post, tensor = start()
    stored, values = truncate_to_bfloat16(tensor)
    bits = gpu.put(stored.view(np.uint16))
    detections = post(DeviceBuffer(bits.data.ptr, bits.shape, 'bfloat16'))
    assert len(detections) and post.backend == 'cuda'
    assert_array_equal(detections.boxes, post(values).boxes)


def test_gpu_tensor_with_a_gradient_is_detached(gpu):
    class WithGradient(OnlyDlpack):
        requires_grad = True

        def __dlpack__(self, stream):
            raise BufferError('the tensor requires a gradient')

        def detach(self):
            return OnlyDlpack(self._array)

    post, tensor = start()
    assert_array_equal(post(WithGradient(gpu.put(tensor))).boxes, post(tensor).boxes)


def test_gpu_launch_failure_in_a_batch(gpu, calls):
    (auto, tensor), (cuda, _) = start(), start('cuda')
    batch = gpu.put(tensor.repeat(2, axis=0))
    expected, _ = auto.process_batch(batch)
    mock_driver.failures['cuLaunchKernel'] = mock_driver.ILLEGAL_ADDRESS
    for detections in auto.process_batch(batch):
        assert_array_equal(detections.boxes, expected.boxes)
    assert auto.backend == 'cpu' and 'CUDA failed' in auto.fallback_reason
    with pytest.raises(BackendError, match='mock driver error'):
        cuda.process_batch(batch)


def test_a_gpu_that_fails_to_launch(gpu, calls):
    (auto, tensor), (cuda, _) = start(), start('cuda')
    remote = gpu.put(tensor)
    expected = auto(remote)
    mock_driver.failures['cuLaunchKernel'] = mock_driver.ILLEGAL_ADDRESS
    assert_array_equal(auto(remote).boxes, expected.boxes)
    assert auto.backend == 'cpu' and 'CUDA failed' in auto.fallback_reason
    with pytest.raises(BackendError, match='mock driver error'):
        cuda(remote)
