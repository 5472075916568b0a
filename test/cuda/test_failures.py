"""What a `Postprocessor` does when CUDA is wrong from the start, or fails later."""

import numpy as np
import pytest

from detpost_ros.core import BackendError, Postprocessor
from detpost_ros.core.backends.cuda import device, source, workspace
from detpost_ros.core.synthetic import planted_frame

from .harness import HarnessGpu

FAILURE = 'cudaErrorLaunchFailure: unspecified launch failure'


def start(backend):
    return Postprocessor.from_config('yolov8', backend=backend, input_size=[96, 96])


def test_auto_follows_the_tensors(cuda):
    post = start('auto')
    (tensor,) = planted_frame(post.settings).values()
    for put, backend in (np.asarray, 'cpu'), (cuda.put, 'cuda'), (np.asarray, 'cpu'):
        assert len(post(put(tensor))) and post.backend == backend
        assert post.fallback_reason == ('host tensors' if backend == 'cpu' else None)


@pytest.fixture(params=['miscompiled', 'failing'])
def reason(request, harness, monkeypatch):
    """Spoil the GPU, and give what the user should then be told."""
    if request.param == 'failing':
        harness.failure = FAILURE
        return FAILURE

    def miscompiled(*what):
        return source.build_decoder_program(*what).replace('(0.5f) * width_', '(0.6f) * width_')

    monkeypatch.setattr(workspace, 'build_decoder_program', miscompiled)
    return 'CUDA disagrees with the CPU'


def test_auto_uses_the_cpu_after_a_bad_self_check_and_says_why(reason, harness):
    post = start('auto')
    assert len(post(harness.put(*planted_frame(post.settings).values())))
    assert post.backend == 'cpu' and reason in post.fallback_reason


def test_cuda_refuses_to_start_after_a_bad_warm_up(reason):
    with pytest.raises(BackendError, match=reason):
        start('cuda')


def test_auto_finishes_the_frame_on_the_cpu_when_cuda_fails(harness):
    post = start('auto')
    frame = [harness.put(*planted_frame(post.settings).values())]
    before = post(frame)
    harness.failure = FAILURE
    after = post(frame)
    assert post.backend == 'cpu' and FAILURE in post.fallback_reason
    assert len(after.scores)
    np.testing.assert_array_equal(after.boxes, before.boxes)


def test_cuda_raises_when_cuda_fails(harness):
    post = start('cuda')
    harness.failure = FAILURE
    with pytest.raises(BackendError, match=FAILURE):
        post(planted_frame(post.settings))
    assert post.backend == 'cuda'


@pytest.mark.parametrize('allocations', range(0, 12, 2))
def test_running_out_of_memory_while_tuning_spoils_no_later_frame(harness, allocations):
    post, on_cpu = start('cuda'), start('cpu')
    frame = planted_frame(post.settings)
    post(frame)
    for each in (post, on_cpu):
        each.update(multi_label=True, keep_top_k=7)
    left = iter(range(allocations))

    def allocate(gpu, size, real=HarnessGpu.allocate_buffer) -> device.Buffer:
        if next(left, None) is None:
            raise BackendError('Out of memory')
        return real(gpu, size)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(BackendError):
        patch.setattr(HarnessGpu, 'allocate_buffer', allocate)
        post(frame)
    np.testing.assert_array_equal(post(frame).boxes, on_cpu(frame).boxes)
