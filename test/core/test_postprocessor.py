"""The Python interface: tensors as they come, live settings, and refusals."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import BoxFormat, Postprocessor, SettingsError, TensorError, load_settings
from detpost_ros.core.synthetic import planted_frame

from .planting import kitti, kitti_frame, yolo, yolo_frame
from .reference import assert_same, clipped, clustered_boxes, suppressed


def assert_identical(found, expected):
    for field in ('boxes', 'scores', 'labels', 'velocities'):
        assert_array_equal(getattr(found, field), getattr(expected, field), field)


def noisy_kitti(seed=0):
    random = np.random.default_rng(seed)
    shapes = [(32, 40, channels) for channels in (18, 42, 12)]
    tensors = [np.float32(random.integers(-12, 12, shape) / 16) for shape in shapes]
    tensors[0] = np.float32(random.normal(-6, 1.4, shapes[0]) * 16).round().clip(-128, 127) / 16
    return tensors


def unaligned(tensor):
    moved = np.frombuffer(b'\0' + tensor.tobytes(), tensor.dtype, offset=1)
    return moved.reshape(tensor.shape)


def in_wider_rows(tensor):
    return np.concatenate([tensor, np.full_like(tensor, np.nan)], -1)[..., : tensor.shape[-1]]


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


LAYOUTS = {
    'batch axis': lambda tensor: tensor[None],
    'flat': np.ravel,
    'rows': lambda tensor: tensor.reshape(-1, tensor.shape[-1] // 6),
    'column-major': np.asfortranarray,
    'reversed': lambda tensor: tensor[::-1, :, ::-1].copy()[::-1, :, ::-1],
    'unaligned and read-only': unaligned,
    'interleaved': in_wider_rows,
    'DLPack': OnlyDlpack,
    'float16': np.float16,
    'int8': lambda tensor: np.int8(tensor * 16),
}


@pytest.mark.parametrize('layout', LAYOUTS)
@pytest.mark.parametrize('multi_label', [False, True])
def test_tensors_are_read_as_they_come(place, layout, multi_label):
    post = kitti(place, tensor_scales=[1 / 16] * 3, multi_label=multi_label, nms_threshold=0.3)
    tensors = noisy_kitti()
    expected = post(tensors)
    assert len(expected) > 20
    assert_identical(post([LAYOUTS[layout](tensor) for tensor in tensors]), expected)
    assert_identical(post([place.put(tensor) for tensor in tensors]), expected)
    assert_array_equal(tensors[0], noisy_kitti()[0])


def test_zero_points(place):
    tensors = noisy_kitti()
    post = kitti(place, tensor_scales=[1 / 16] * 3, tensor_zero_points=[128, 20, 0])
    mixed = [np.uint8(tensors[0] * 16 + 128), np.int8(tensors[1] * 16 + 20), tensors[2]]
    assert_identical(post(mixed), post(tensors))


def test_every_float16_is_widened_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    rows = np.ones((len(values), 9), np.float16)
    rows[:, 2], rows[:, 7] = values, 0
    post = Postprocessor.from_config(
        'pointpillars_tao', backend='cpu', nms_top_k=-1, keep_top_k=-1, nms_threshold=1
    )
    assert_array_equal(post([rows, np.int32([len(rows)])]).boxes[:, 2], np.float32(values))


@pytest.mark.parametrize('seed', range(16))
def test_any_tunables_give_the_plain_loop(place, seed):
    random = np.random.default_rng(seed)
    boxes = clustered_boxes(random, 336, extent=128).round()
    scores = np.float32(random.integers(0, 64, (336, 3)) / 64) ** 2
    output = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], scores]).T
    score_thresholds, nms_thresholds = (
        random.choice([0.0, 0.25, 0.6], 3),
        random.uniform(0.2, 0.8, 3),
    )
    top, keep = random.choice([5, 100, 2000], 2)
    multi_label, agnostic, eta = seed & 1, seed >> 1 & 1, random.choice([1, 0.9])
    post = yolo(place, input_size=[128, 128])
    post.update(
        score_threshold=score_thresholds[0],
        nms_threshold=nms_thresholds[0],
        class_score_threshold=dict(zip(['car', 'stop sign'], score_thresholds[1:])),
        class_nms_threshold=dict(zip(['car', 'stop sign'], nms_thresholds[1:])),
        nms_top_k=top,
        keep_top_k=keep,
        nms_eta=eta,
        multi_label=bool(multi_label),
        class_agnostic=bool(agnostic),
    )
    offered = multi_label | (np.arange(3) == scores.argmax(1)[:, None])
    anchors, labels = np.nonzero(offered & (scores > np.float32(score_thresholds)))
    boxes, scores = boxes[anchors], scores[anchors, labels]
    kept = suppressed(
        boxes,
        scores,
        labels,
        nms_thresholds[labels],
        agnostic=agnostic,
        top=top,
        keep=keep,
        eta=eta,
    )
    expected = clipped(boxes[kept], scores[kept], labels[kept], 128, 128)
    found = post(output)
    assert_same(found, *expected, 0)
    assert_array_equal(found.labels, expected[2])


def test_a_copy_stands_on_its_own():
    post = Postprocessor.from_config('yolov8', backend='cpu')
    post.update(score_threshold=0.8)
    frame = planted_frame(post.settings)
    expected, stored = post(frame), pickle.dumps(post)
    del post
    assert_identical(pickle.loads(stored)(frame), expected)


def test_results_belong_to_the_caller(place):
    post = yolo(place)
    first = post(yolo_frame((0, 0, 9, 9, 0, 0.9)))
    post(yolo_frame((20, 20, 90, 90, 1, 0.5))).boxes[:] = 7
    assert (first.boxes.tolist(), first.labels.tolist()) == ([[0, 0, 9, 9]], [0])


def test_tensors_come_by_name_or_in_order(place):
    post, tensors = kitti(place), noisy_kitti()
    named = {'extra': None, **dict(reversed(list(zip(post.settings.tensor_names, tensors))))}
    assert_identical(post(named), post(tensors))
    assert len(yolo(place)({'output_tensor': yolo_frame((0, 0, 9, 9, 0, 0.9))})) == 1


def replaced(position, tensor):
    tensors = kitti_frame()
    tensors[position] = tensor
    return tensors


@pytest.mark.parametrize(
    ('tensors', 'message'),
    [
        (kitti_frame()[:2], 'got 2 tensors.*dir_cls_preds'),
        (dict(zip('abc', kitti_frame())), r"no tensor 'cls_preds' among \['a', 'b', 'c'\]"),
        (kitti_frame(grid=(40, 32)), r'\[40, 32, 6, 3\].*\[1, 32, 40, 18\].*whole stride'),
        (kitti_frame(grid=(32, 20)), r'\[32, 20, 6, 3\]'),
        (kitti_frame(grid=(0, 0)), r'\[0, 0, 6, 3\]'),
        ([tensor.ravel() for tensor in kitti_frame(grid=(16, 20))], 'output_stride'),
        ([np.stack([tensor] * 2) for tensor in kitti_frame()], r'\[2, 32, 40, 6, 3\]'),
        (replaced(0, np.zeros((18, 32, 40), np.float32)), r'\[18, 32, 40\]'),
        (replaced(1, np.zeros((32, 40, 42))), "'box_preds' is float64"),
        (replaced(1, np.zeros((32, 40, 42), '>f4')), "'box_preds' is >f4"),
        (replaced(1, np.zeros((32, 40, 42), np.int32)), "'box_preds' is int32"),
        (replaced(0, np.zeros((32, 40, 18), np.int8)), 'int8, but tensor_scales is not set'),
        (replaced(0, np.broadcast_to(np.float32(0), 2**30)), 'over the limit'),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(tensors, message):
    post = Postprocessor.from_config(
        'pointpillars_kitti', backend='cpu', point_cloud_range=[0, -5.12, -3, 12.8, 5.12, 1]
    )
    with pytest.raises(TensorError, match=message):
        post(tensors)


def test_values_from_another_model_are_refused(place):
    with pytest.raises(TensorError, match=r'score of 4\.5.*probabilities'):
        yolo(place)(yolo_frame((0, 0, 9, 9, 0, 4.5)))
    post = Postprocessor.from_config('yolo_end2end', backend=place.backend)
    found = post(np.float32([[0, 0, 9, 9, 0.9, 79], [0, 0, 9, 9, 0.8, 79], [0, 0, 9, 9, 0, 99]]))
    assert found.labels.tolist() == [79, 79]
    for label in (80, -1, 0.5):
        with pytest.raises(TensorError, match='not one of the 80 class_names'):
            post(np.float32([[0, 0, 9, 9, 0.9, label]]))


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        ({'nms_threshold': 1.5}, 'nms_threshold must be from 0 to 1; got 1.5'),
        ({'nms_top_k': 0}, 'nms_top_k must be from 1 to'),
        ({'nms_treshold': 0.5}, "did you mean 'nms_threshold'"),
        ({'input_size': [320, 320]}, 'input_size is fixed at start-up'),
        ({'image_size': [0, 5]}, 'image_size must be from 1'),
    ],
)
def test_an_update_is_all_or_nothing(change, message):
    post = Postprocessor.from_config('yolov8', backend='cpu')
    before = post.settings
    with pytest.raises(SettingsError, match=message):
        post.update(score_threshold=0.9, **change)
    assert post.settings is before


@pytest.mark.parametrize(
    ('preset', 'facts', 'message'),
    [
        ('pointpillars_kitti', {'voxel_size': [0.17, 0.17, 4]}, 'whole voxels'),
        ('pointpillars_kitti', {'anchor_bottoms': [0, 0]}, 'anchor_sizes has 9 values'),
        ('pointpillars_kitti', {'distance_bins': [50, 20]}, 'must ascend'),
        ('pointpillars_kitti', {'distance_score_thresholds': [0.1, 0.2]}, 'makes 1 bins'),
        ('pointpillars_kitti', {'tensor_scales': [0.1]}, 'needs 3'),
        ('pointpillars_nuscenes_multihead', {'classes_per_head': [5, 4]}, 'add up to the 10'),
        ('yolov3', {'anchors': [1, 2, 3, 4]}, 'anchors has 4 values'),
        ('yolov8', {'crop': [0, 0, 900, 9], 'image_size': [480, 640]}, 'reaches outside'),
        ('yolo_end2end', {'multi_label': True}, 'one class a box'),
        ('retinanet_torchvision', {'anchors_file': '/absent.npz'}, 'absent.npz'),
        ('retinanet_torchvision', {'input_size': [60000, 60000]}, 'over the limit'),
    ],
)
def test_facts_that_do_not_go_together_are_refused(preset, facts, message):
    with pytest.raises(SettingsError, match=message):
        Postprocessor(load_settings(preset, backend='cpu', **facts))


def test_the_core_imports_nothing_of_ros():
    code = (
        'import sys, detpost_ros.core.ops;'
        "print([name for name in sys.modules if name.startswith(('rclpy', 'rosbags', 'cupy'))])"
    )
    assert subprocess.check_output([sys.executable, '-c', code], text=True).strip() == '[]'


def test_detections_say_what_they_hold_and_check_it(place):
    flat = yolo(place)(yolo_frame((0, 0, 9, 9, 0, 0.5), (20, 20, 90, 90, 1, 0.9)))
    assert (flat.box_format, flat.anchors.tolist()) == (BoxFormat.UPRIGHT_2D, [10, 0])
    solid = kitti(place)(kitti_frame((3, 5, 1, 0, 0.9)))
    assert (solid.box_format, solid.anchors.tolist()) == (BoxFormat.CUBOID, [(3 * 40 + 5) * 6 + 1])
    for wrong in {'scores': flat.scores[:1]}, {'box_format': BoxFormat.CUBOID}:
        with pytest.raises(ValueError, match='boxes has shape'):
            dataclasses.replace(flat, **wrong)
