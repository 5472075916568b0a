"""The real PyTorch's tensors, on the host and on a GPU."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detpost_ros.core import Postprocessor, TensorError, ops
from detpost_ros.core.synthetic import planted_frame

from .planting import small
from .test_batches import assert_equal_detections

torch = pytest.importorskip('torch')


class TensorSubclass(torch.Tensor):
    """Is read through PyTorch's own DLPack export, as `torch.Tensor` itself is not."""


class OnlyDlpack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


WRAPPERS = {
    'plain': lambda tensor: tensor,
    'gradient': lambda tensor: tensor.clone().requires_grad_() * 1,
    'parameter': torch.nn.Parameter,
    'subclass': lambda tensor: tensor.as_subclass(TensorSubclass),
    'dlpack': OnlyDlpack,
    'strided': lambda tensor: torch.stack([tensor, tensor], -1).mT.contiguous().mT[..., 1],
    'channels last': lambda tensor: tensor.movedim(1, -1).contiguous().movedim(-1, 1),
}


@pytest.fixture(params=['host', 'gpu'])
def device(request):
    if request.param == 'gpu' and not torch.cuda.is_available():
        pytest.skip('PyTorch has no GPU')
    return 'cuda' if request.param == 'gpu' else 'cpu'


@pytest.mark.parametrize('dtype', ['float32', 'float16', 'bfloat16'])
@pytest.mark.parametrize('wrapper', WRAPPERS)
@pytest.mark.parametrize('preset', ['yolov8', 'pointpillars_kitti'])
def test_tensors_give_the_result_of_their_values(device, preset, wrapper, dtype):
    post = Postprocessor(small(preset))
    tensors = [
        torch.from_numpy(array).to(device, getattr(torch, dtype))
        for array in planted_frame(post.settings).values()
    ]
    expected = post([tensor.float().cpu().numpy() for tensor in tensors])
    frame = [WRAPPERS[wrapper](tensor) for tensor in tensors]
    assert len(expected)
    assert_equal_detections(post(frame), expected)
    assert_equal_detections(post.process_batch(frame)[0], expected)
    assert_equal_detections(post.finish(post.candidates(frame)), expected)
    assert post.backend == device
    assert_equal_detections(Postprocessor(small(preset, backend='cpu'))(frame), expected)


def test_unreadable_tensors_raise_tensor_error(device):
    post = Postprocessor(small('yolov8'))
    tensor = torch.ones(1, 84, 525, device=device)
    unreadable = (
        tensor.to_sparse(),
        tensor.to('meta'),
        tensor.to(torch.float8_e5m2),
        tensor.double(),
    )
    for frame in unreadable:
        with pytest.raises(TensorError):
            post(frame)
    assert post.cuda_failure is None


def list_operator_calls():
    random = np.random.default_rng(0)

    def draw(*shape):
        return random.random(shape, np.float32)

    boxes = np.hstack([corners := 20 * draw(50, 2), corners + 2 + 9 * draw(50, 2)])
    rotated, image_info = 1 + 5 * draw(50, 5), np.float32([[64, 64, 1]] * 2)
    rois = np.hstack([np.zeros((50, 1), np.float32), 20 * boxes])
    top_k = {'nms_top_k': 20, 'keep_top_k': 10}
    yolo_options = {'anchors': [[9, 9]], 'downsample_ratios': [8], 'class_num': 2}
    return {
        'nms': ([boxes, draw(50), 0.3], {}),
        'nms_rotated': ([rotated, draw(50), 0.3], {}),
        'iou_rotated': ([rotated, rotated[:7]], {}),
        'multiclass_nms': (
            [np.stack([boxes] * 2), draw(2, 3, 50)],
            {'score_threshold': 0.5, **top_k},
        ),
        'yolo_box_head': ([draw(2, 7, 4, 4), 2], {}),
        'yolo_box_post': ([[draw(2, 7, 4, 4)], image_info[:, :2], 1 + draw(2, 2)], yolo_options),
        'retinanet_detection_output': (
            [[draw(2, 50, 4)], [draw(2, 50, 3)], [boxes], image_info],
            top_k,
        ),
        'generate_proposals': (
            [draw(2, 2, 4, 4), draw(2, 8, 4, 4), image_info, 3 * boxes[:2]],
            {'min_size': 1},
        ),
        'collect_and_distribute': ([[rois, rois], [draw(50), draw(50)]], {}),
        'pointpillars_multihead': (
            [[draw(2, 50, 2)], 1 + 5 * draw(2, 50, 7)],
            {'multihead_label_mapping': [[0, 1]]},
        ),
    }


def map_arrays(function, value):
    if isinstance(value, (list, tuple)):
        return [map_arrays(function, item) for item in value]
    return function(value) if hasattr(value, 'shape') else value


def flatten_arrays(value):
    arrays = []
    map_arrays(arrays.append, value)
    return arrays


@pytest.mark.parametrize('dtype', ['float32', 'bfloat16', 'float64'])
@pytest.mark.parametrize('name', ops.__all__)
def test_operators_return_tensors(device, name, dtype):
    arguments, options = list_operator_calls()[name]
    tensors = map_arrays(
        lambda array: torch.tensor(array).to(device, getattr(torch, dtype)).requires_grad_(),
        arguments,
    )
    arrays = map_arrays(lambda tensor: tensor.detach().float().cpu().numpy(), tensors)
    results = flatten_arrays(getattr(ops, name)(*tensors, **options))
    expected_results = flatten_arrays(getattr(ops, name)(*arrays, **options))
    assert len(expected_results[0])
    for result, expected in zip(results, expected_results, strict=True):
        assert type(result) is torch.Tensor and result.device.type == device
        assert result.cpu().numpy().dtype == expected.dtype
        assert_allclose(result.cpu().numpy(), expected, rtol=1e-6)


def test_operators_take_empty_and_mixed_inputs(device):
    kept = ops.nms(torch.zeros(0, 4, device=device), torch.zeros(0, device=device), 0.5)
    assert (kept.shape, kept.dtype, kept.device.type) == ((0,), torch.int64, device)
    boxes = np.float32([[0, 0, 9, 9], [0, 0, 9, 8], [20, 20, 30, 30]])
    kept = ops.nms(boxes, torch.tensor([1, 3, 2], device=device), 0.5)
    assert kept.tolist() == [1, 2] and kept.device.type == device


@pytest.mark.parametrize('wrapper', ['plain', 'subclass'])
def test_gpu_results_on_a_side_stream_are_read_in_order(wrapper):
    if not torch.cuda.is_available():
        pytest.skip('PyTorch has no GPU')
    post = Postprocessor.from_config('yolov8')
    (array,) = planted_frame(post.settings).values()
    expected, finished = post(array), torch.from_numpy(array).cuda()
    post.warm_up(finished)
    (boxes, scores, threshold), _ = list_operator_calls()['nms']
    finished_scores, device_boxes = torch.from_numpy(scores).cuda(), torch.from_numpy(boxes).cuda()
    ops.nms(device_boxes, finished_scores, threshold)

    def write_late(source):
        tensor = torch.zeros_like(source)
        torch.cuda._sleep(10**8)
        return WRAPPERS[wrapper](tensor.copy_(source))

    with torch.cuda.stream(torch.cuda.Stream()):
        assert_equal_detections(post(write_late(finished)), expected)
        kept = ops.nms(boxes, write_late(finished_scores), threshold).cpu()
    assert_array_equal(kept.numpy(), ops.nms(boxes, scores, threshold))


def test_gpu_frame_does_not_wait_for_another_stream():
    if not torch.cuda.is_available():
        pytest.skip('PyTorch has no GPU')
    post = Postprocessor.from_config('yolov8')
    tensor = torch.from_numpy(*planted_frame(post.settings).values()).cuda()
    side_stream, expected = torch.cuda.Stream(), post(tensor)
    torch.cuda._sleep(4 * 10**9)  # about two seconds of another network, on the default stream
    with torch.cuda.stream(side_stream):
        assert_equal_detections(post(tensor), expected)
    assert not torch.cuda.default_stream().query()
    torch.cuda.synchronize()


def test_tensor_cloud_takes_bfloat16_with_a_gradient():
    pytest.importorskip('rosbags')
    from detpost_ros.messages.cdr import Header
    from detpost_ros.messages.cloud import tensor_cloud

    tensor, header = torch.rand(1, 6, 10).bfloat16().requires_grad_(), Header(1, 2, 'camera')
    expected = tensor_cloud({'output0': tensor.detach().float().numpy()}, header)
    assert tensor_cloud({'output0': tensor}, header) == expected


def test_pytorch_is_never_imported():
    program = (
        'import sys, numpy; from detpost_ros.core import ops\n'
        'ops.nms(numpy.ones((1, 4)), [1], 0.5); assert "torch" not in sys.modules'
    )
    subprocess.run([sys.executable, '-c', program], check=True)
