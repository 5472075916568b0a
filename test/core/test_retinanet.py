"""RetinaNet and FPN proposals against torchvision, real frames and the specification."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detpost_ros.core import Postprocessor, ops

from .data.retinanet_torchvision import CASES, RESULTS, seeded_tensors
from .reference import assert_same, best_first, clipped, frames, sigmoid, suppressed
from .ties import assert_same_but_for_ties


@pytest.mark.parametrize('name', CASES)
def test_equals_torchvision(place, name):
    input_size, picture = CASES[name]
    stored = np.load(RESULTS)
    expected = [stored[f'{name}_{key}'] for key in ('boxes', 'scores', 'labels')]
    post = Postprocessor.from_config(
        'retinanet_torchvision', backend=place.backend, input_size=input_size
    )
    found = post(seeded_tensors(input_size)[:2], image_size=picture)
    assert_same(found, *clipped(*expected, *picture), 5e-3)


@pytest.mark.parametrize(
    ('setting', 'threshold'), [('deploy', 0.25), ('torchvision_default', 0.05), ('eval', 0.001)]
)
def test_real_tensorflow_frames(shared, place, setting, threshold):
    real = frames(shared, 'kitti_retinanet_fpnlite')
    names = ['cls_logits', 'box_encodings']
    post = Postprocessor.from_config(
        'retinanet_torchvision',
        backend=place.backend,
        class_names=['car', 'bike', 'truck', 'bus', 'taxi', 'pickup', 'trailer'],
        tensor_names=names,
        tensor_scales=[real[0][1][f'{name}_scale'] for name in names],
        tensor_zero_points=[real[0][1][f'{name}_zero_point'] for name in names],
        anchors_file=shared / 'real/kitti_retinanet_fpnlite/anchors.npz',
        background_column=True,
        delta_order='yxhw',
        delta_weights=[10, 10, 5, 5],
        input_size=[320, 320],
        resize='stretch',
        score_threshold=threshold,
    )
    for name, frame in real:
        inside, boxes, *rest = (
            frame[f'{setting}_{key}'] for key in ('boxes_input', 'boxes', 'scores', 'labels')
        )
        if assert_same_but_for_ties(post, frame, clipped(inside, *rest, 320, 320), name):
            found = post(frame, image_size=frame['image_hw'])
            assert_same(found, *clipped(boxes, *rest, *frame['image_hw']), 5e-3, name)


def test_mmdet_equals_its_specification(place):
    random = np.random.default_rng(0)
    height, width, classes = 96, 160, 3
    tensors, boxes, scores, labels = [], [], [], []
    for stride in (8, 16, 32, 64, 128):
        rows, columns = -(-height // stride), -(-width // stride)
        logits = np.float32(random.normal(-4, 1.5, (9, classes, rows, columns)))
        deltas = np.float32(random.normal(0, 0.3, (9, 4, rows, columns)))
        deltas[0, 2], deltas[1, 3] = -9, 9
        tensors += [logits.reshape(1, -1, rows, columns), deltas.reshape(1, -1, rows, columns)]
        level = sigmoid(logits.transpose(2, 3, 0, 1))
        for flat in sorted(best_first(level.ravel())[:40]):
            row, column, anchor, label = np.unravel_index(flat, level.shape)
            ratio, side = (0.5, 1, 2)[anchor // 3], 4 * stride * 2 ** (anchor % 3 / 3)
            size, delta = side * np.array([ratio**-0.5, ratio**0.5]), deltas[anchor, :, row, column]
            centre = np.array([column, row]) * stride + delta[:2] * size
            half = size * np.exp(delta[2:]).clip(16 / 1000, 1000 / 16) / 2
            if level.flat[flat] > 0.05:
                boxes.append(np.clip([*centre - half, *centre + half], 0, [width, height] * 2))
                scores.append(level.flat[flat])
                labels.append(label)
    boxes, scores, labels = map(np.array, (boxes, scores, labels))
    kept = suppressed(boxes, scores, labels, 0.5, keep=100)
    post = Postprocessor.from_config(
        'retinanet_mmdet',
        backend=place.backend,
        class_names=['a', 'b', 'c'],
        input_size=[height, width],
        nms_top_k=40,
    )
    assert_same(
        post(tensors), *clipped(boxes[kept], scores[kept], labels[kept], height, width), 5e-3
    )


def test_fpn_proposals_equal_the_two_operators(place):
    random = np.random.default_rng(0)
    post = Postprocessor.from_config(
        'fpn_proposals', backend=place.backend, input_size=[256, 384], nms_top_k=150, keep_top_k=200
    )
    # What Detectron's generate_anchors gives at stride 16 and size 128, as Faster R-CNN lists it.
    expected_anchors = [[-84, -40, 99, 55], [-56, -56, 71, 71], [-36, -80, 51, 95]]
    assert_array_equal(post.settings.cell_anchors(2), expected_anchors)

    tensors, levels = [], []
    for level, stride in enumerate((4, 8, 16, 32, 64)):
        scores = np.float32(
            random.random((1, 3, 256 // stride, 384 // stride)) * (0.98 + level / 250)
        )
        deltas = np.float32(random.normal(0, 0.1, (1, 12, *scores.shape[2:])))
        tensors += [scores, deltas]
        levels.append(
            ops.generate_proposals(
                scores, deltas, [[256, 384, 1]], post.settings.cell_anchors(level),
                spatial_scale=1 / stride, pre_nms_top_n=150, post_nms_top_n=200, min_size=0,
            )
        )  # fmt: skip
    rois, per_level, restore = ops.collect_and_distribute(*zip(*levels), post_nms_top_n=200)
    found = post(tensors)
    assert_allclose(found.boxes, rois[:, 1:], atol=1e-4)
    assert_array_equal(
        found.labels, np.repeat(range(4), [len(part) for part in per_level])[restore]
    )
    assert len(set(found.labels)) > 1
