"""The YOLO presets against their upstreams' results on real frames."""

import numpy as np
import pytest

from detpost_ros.core import Postprocessor

from .reference import assert_same, clipped, frames, sigmoid
from .ties import assert_same_but_for_ties

EVERY = {'score_threshold': 0.001, 'multi_label': True}
FASTEST = {
    'input_size': [320, 320],
    'strides': [32, 16],
    'tensor_names': ['stride32', 'stride16'],
    'anchors': [115, 73, 119, 199, 242, 238, 12, 18, 37, 49, 52, 132],
    'multi_label': True,
    'keep_top_k': -1,
}
# The preset, what describes the model, what differs for evaluation, and the error in image pixels.
# YOLOv5 and YOLOX undo their own resize inexactly: by half a pixel, and by a truncated one.
SETS = {
    'coco_yolov8n': ('yolov8', {}, EVERY, 5e-3),
    'coco_yolov5n': ('yolov5_raw', {}, {**EVERY, 'nms_threshold': 0.6}, 0.51),
    'coco_yolo_fastest': ('yolov3', FASTEST, EVERY, 5e-3),
    'coco_yolox_nano': (
        'yolox',
        {'input_size': [416, 416], 'keep_top_k': -1},
        {'score_threshold': 0.001, 'nms_threshold': 0.65},
        640 / 416,
    ),
}
CLASS_OFFSETS = {'coco_yolov5n': 7680, 'coco_yolov8n': 7680}


def expected_of(frame, setting, boxes, size):
    return clipped(*(frame[f'{setting}_{key}'] for key in (boxes, 'scores', 'labels')), *size)


@pytest.mark.parametrize('folder', SETS)
def test_deployment_results(shared, place, folder):
    preset, model, _, tolerance = SETS[folder]
    post = Postprocessor.from_config(preset, backend=place.backend, **model)
    for name, frame in frames(shared, folder):
        expected = expected_of(frame, 'deploy', 'boxes_input', post.settings.input_size)
        if assert_same_but_for_ties(post, frame, expected, name):
            in_image = expected_of(frame, 'deploy', 'boxes', frame['image_hw'])
            assert_same(post(frame, image_size=frame['image_hw']), *in_image, tolerance, name)


@pytest.mark.parametrize('folder', SETS)
def test_evaluation_results(shared, place, folder):
    preset, model, evaluation, _ = SETS[folder]
    post = Postprocessor.from_config(preset, backend=place.backend, **{**model, **evaluation})
    for name, frame in frames(shared, folder):
        expected = expected_of(frame, 'eval', 'boxes_input', post.settings.input_size)
        assert_same_but_for_ties(post, frame, expected, name, CLASS_OFFSETS.get(folder, 0))


def test_the_v5_export_and_other_layouts_equal_the_raw_heads(shared, place):
    _, frame = frames(shared, 'coco_yolov5n')[3]
    expected = expected_of(frame, 'deploy', 'boxes_input', (640, 640))
    raw = Postprocessor.from_config('yolov5_raw', backend=place.backend)
    anchors = np.reshape(raw.settings.anchors, (3, 3, 1, 1, 2))
    permuted, exported = [], []
    for name, stride, sizes in zip(('p3', 'p4', 'p5'), (8, 16, 32), anchors):
        side = 640 // stride
        head = frame[name].reshape(1, 3, 85, side, side).transpose(0, 1, 3, 4, 2).copy()
        rows = sigmoid(head)
        cells = np.stack(np.meshgrid(range(side), range(side)), -1)
        rows[..., :2] = (2 * rows[..., :2] - 0.5 + cells) * stride
        rows[..., 2:4] = (2 * rows[..., 2:4]) ** 2 * sizes
        permuted.append(head)
        exported.append(rows.reshape(1, -1, 85))
    assert_same(raw(permuted), *expected, 5e-3)
    export = Postprocessor.from_config('yolov5', backend=place.backend)
    assert_same(export(np.hstack(exported)), *expected, 5e-3)


def test_activated_heads_equal_the_raw_ones(shared, place):
    _, frame = frames(shared, 'coco_yolo_fastest')[3]
    heads = []
    for name in FASTEST['tensor_names']:
        raw = frame[name].reshape(3, 85, -1)
        head = np.concatenate([sigmoid(raw[:, :2]), np.exp(raw[:, 2:4]), sigmoid(raw[:, 4:])], 1)
        heads.append(head.reshape(frame[name].shape))
    post = Postprocessor.from_config(
        'yolov3', backend=place.backend, encoding='activated', **FASTEST
    )
    assert_same(post(heads), *expected_of(frame, 'deploy', 'boxes_input', (320, 320)), 5e-3)
