"""Inputs that broke other post-processors. Those about topics are in the nodes' tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detpost_ros.core import Postprocessor, SettingsError, TensorError, ops
from detpost_ros.core.config import presets
from detpost_ros.core.synthetic import planted_frame

from .planting import kitti, kitti_frame, logit, tao_frame, yolo, yolo_frame
from .reference import best_first, corners, sigmoid


@pytest.mark.parametrize(
    ('settings', 'image_size', 'network_box', 'image_box'),
    [
        ({}, (720, 1280), (0, 140, 640, 500), (0, 0, 1280, 720)),
        ({}, (427, 640), (10, 106, 20, 533), (10, 0, 20, 427)),  # the odd pixel is at the bottom
        ({}, (1000, 333), (213, 0, 426, 320), (0, 0, 333, 500)),
        ({'resize': 'letterbox_corner'}, (720, 1280), (0, 0, 320, 400), (0, 0, 640, 720)),
        ({'resize': 'letterbox_corner'}, (999, 1280), (0, 0, 64, 249.5), (0, 0, 128, 499.5)),
        ({'resize': 'letterbox_corner_rounded'}, (999, 1280), (0, 0, 64, 250), (0, 0, 128, 499.5)),
        ({'resize': 'stretch'}, (720, 1280), (160, 320, 320, 640), (320, 360, 640, 720)),
        ({'crop': [100, 50, 320, 160]}, (720, 1280), (-9, 160, 320, 600), (100, 50, 260, 210)),
    ],
)
def test_the_resize_is_undone(place, settings, image_size, network_box, image_box):
    post, frame = yolo(place, **settings), yolo_frame((*network_box, 0, 0.9))
    assert_allclose(post(frame, image_size=image_size).boxes, [image_box], atol=1e-3)
    post.update(image_size=image_size)
    assert_allclose(post(frame).boxes, [image_box], atol=1e-3)


def test_boxes_follow_the_image_size(place):
    post, frame = yolo(place), yolo_frame((0, 140, 640, 500, 0, 0.9))
    for scale in [*range(1, 20), 1]:
        found = post(frame, image_size=(90 * scale, 160 * scale))
        assert_allclose(found.boxes, [[0, 0, 160 * scale, 90 * scale]])


def test_a_box_in_the_padding_is_dropped(place):
    assert len(yolo(place)(yolo_frame((0, 0, 640, 100, 0, 0.9)), image_size=(720, 1280))) == 0


def test_another_model_is_refused_with_both_shapes(place):
    post = Postprocessor.from_config('yolov8', backend=place.backend)
    with pytest.raises(TensorError, match=r'\[1, 5, 2100\].*\[1, 84, 8400\]'):
        post(np.zeros((1, 5, 2100), np.float32))
    assert len(post(np.full((1, 84, 8400), 0.01, np.float32))) == 0


def turned_box_frame(preset, shapes):
    """Plant a 4 x 2 x 1.5 m box at yaw 0.3 on the first anchor, in each framework's encoding."""
    tensors = [np.zeros(shape, np.float32) for shape in shapes.values()]
    size, box = np.array([4, 2, 1.5]), [5, 6, 0, 4, 2, 1.5, 0.3]
    for tensor, name in zip(tensors, shapes):
        if name.startswith('cls') or name.endswith(('_hm', 'heatmap')):
            tensor[:] = -10
    tensors[0].flat[0] = 3
    if preset == 'pointpillars_kitti':
        tensors[1][0, 0, 0, 3:7] = *np.log(size / [3.9, 1.6, 1.56]), 0.3
        tensors[2][0, 0, 0, 1] = 1  # 0.3 lies in the second bin, which starts at 5 pi / 4
    elif preset == 'pointpillars_kitti_mmdet3d':
        tensors[1][0, 3:7, 0, 0] = *np.log(size / [0.8, 0.6, 1.73]), 0.3
    elif preset == 'pointpillars_nuscenes_mmdet3d':
        tensors[1][0, 3:7, 0, 0] = *np.log(size / [2.5981, 0.866, 1]), 0.3
    elif preset == 'pointpillars_nuscenes_multihead':
        tensors[-1][0, 0, :7] = box
    elif preset == 'pointpillars_tao':
        tensors[0][0, 0], tensors[1][0] = [*box, 0, 0.9], 1
    elif preset == 'centerpoint_mmdeploy':
        tensors[1][0, 3:6, 0, 0], tensors[2][0, :2, 0, 0] = np.log(size), (np.sin(0.3), np.cos(0.3))
    else:
        tensors[3][0, :, 0, 0] = np.log([2, 4, 1.5])
        tensors[4][0, :, 0, 0] = np.sin(-0.3 - np.pi / 2), np.cos(-0.3 - np.pi / 2)
    return tensors


@pytest.mark.parametrize('preset', [name for name in presets() if 'point' in name])
def test_a_box_is_neither_turned_nor_mirrored(place, preset):
    post = Postprocessor.from_config(preset, backend=place.backend)
    (box,) = post(turned_box_frame(preset, post.settings.tensor_shapes())).boxes
    assert_allclose(corners(0, 0, *box[[3, 4, 6]]), corners(0, 0, 4, 2, 0.3), atol=1e-5)
    assert box[5] == pytest.approx(1.5)


def test_z_is_the_centre(place):
    assert kitti(place)(kitti_frame((3, 4, 0, 0, 0.9))).boxes[0, 2] == pytest.approx(-1.0)


def test_rotated_iou_of_known_pairs(place):
    box = [0, 0, 180.6422271729, 136.3633728027, 0.9559648633]
    a = np.float32([box, box, [160, 153, 230, 23, np.radians(-37)]])
    b = np.float32([box, [*box[:4], box[4] + np.pi], [190, 127, 80, 21, np.radians(-46)]])
    ious = place.get(ops.iou_rotated(place.put(a), place.put(b))).diagonal()
    assert_allclose(ious, [1, 1, 0.2655], atol=1e-4)


@pytest.mark.uses_cupy_kernels
def test_half_precision_areas_do_not_overflow(place):
    box = (0, 0, 900, 660, 0, 0.9)
    assert len(yolo(place)(place.put(yolo_frame(box, box, dtype=np.float16)))) == 1
    halves = place.put(np.float16([box[:4], box[:4]])), place.put(np.float16([0.9, 0.8]))
    assert place.get(ops.nms(*halves, 0.5)).tolist() == [0]


@pytest.mark.parametrize('dtype', [np.float32, np.float16])
@pytest.mark.parametrize('bad', [np.nan, -np.nan, np.inf])
@pytest.mark.parametrize('channels', [slice(None), slice(0, 1), slice(5, 6)])
def test_one_bad_row_harms_no_other(place, dtype, bad, channels):
    frame = yolo_frame((0, 0, 50, 50, 1, 0.9), (0, 0, 50, 52, 1, 0.5), dtype=dtype)
    frame[0, channels, 0] = bad
    found = yolo(place)(frame)
    assert_array_equal(found.boxes, [[0, 0, 50, 52]])
    assert found.non_finite > 0


@pytest.mark.parametrize('preset', presets())
def test_a_frame_of_nan_is_no_clear_road(place, preset):
    post = Postprocessor.from_config(preset, backend=place.backend)
    shapes = post.settings.tensor_shapes()
    with pytest.raises(TensorError):
        post([np.full(shape, np.nan, np.float16) for shape in shapes.values()])


def test_nan_boxes_under_good_scores_are_no_clear_road(place):
    tensors = kitti_frame((3, 4, 0, 0, 0.9))
    tensors[1][:] = np.nan
    with pytest.raises(TensorError, match='NaN'):
        kitti(place)(tensors)


@pytest.mark.parametrize('size_logit', [100, -200])
@pytest.mark.parametrize('channel', [3, 4, 5])
def test_no_infinite_or_vanished_box_is_given(place, size_logit, channel):
    tensors = kitti_frame((3, 4, 0, 0, 0.9), (30, 30, 0, 0, 0.8))
    tensors[1][3, 4, 0, channel] = size_logit
    assert_allclose(kitti(place)(tensors).scores, [0.8], rtol=1e-6)

    post = Postprocessor.from_config('yolov3', backend=place.backend, class_names=['a'])
    heads = [np.full(shape, -10, np.float32) for shape in post.settings.tensor_shapes().values()]
    heads[0][0, :6, 5, 5] = 0, 0, 0, 0, 5, 5
    heads[0][0, 2 + channel % 2, 5, 5] = size_logit
    with pytest.raises(TensorError, match=r'absurdly large|no box has a size'):
        post(heads)


@pytest.mark.parametrize('scores', ['random', 'equal', 'rising'])
def test_the_true_top_k_when_every_anchor_passes(place, scores):
    tensors = kitti_frame(grid=(248, 216))
    tensors[0].flat = {
        'random': np.random.default_rng(0).normal(3, 1, 964224),
        'equal': 2,
        'rising': np.linspace(0, 5, 964224),
    }[scores]
    tensors[1][..., 2] = np.arange(321408).reshape(248, 216, 6)  # so that z tells the anchor
    post = Postprocessor.from_config(
        'pointpillars_kitti',
        backend=place.backend,
        anchor_sizes=[1] * 9,
        anchor_bottoms=[-0.5] * 3,
        nms_threshold=1,
        keep_top_k=-1,
    )
    found = post(tensors)
    assert_array_equal(found.boxes[:, 2], best_first(sigmoid(tensors[0].max(-1).ravel()))[:4096])
    assert found.cut > 0


def test_ties_go_to_the_lowest_anchor_then_class(place):
    frame = yolo_frame(*[(shift, 0, 100 + shift, 100, 2, 1.0) for shift in (3, 1, 2, 0)])
    frame[0, 5, 0] = 1.0
    post = yolo(place, class_agnostic=True)
    for multi_label in (False, True, False):
        post.update(multi_label=multi_label)
        found = post(frame)
        assert (found.boxes.tolist(), found.labels.tolist()) == ([[3, 0, 103, 100]], [1])


def test_dense_scores_at_threshold_zero_give_a_full_and_steady_result(place):
    frame = np.random.default_rng(0).random((1, 7, 8400), np.float32)
    frame[0, :4] *= 600
    post = yolo(place, score_threshold=0, multi_label=True)
    first, second = post(frame), post(frame)
    assert len(first) == 300
    assert first.scores[0] == frame[0, 4:].max()
    assert_array_equal(first.boxes, second.boxes)


def test_integers_are_taken_for_doubles(place):
    post = kitti(place, score_threshold=1, distance_bins=[50], distance_score_thresholds=[1, 0.5])
    assert repr(post.settings.score_threshold) == '1.0'
    assert len(post(kitti_frame((3, 4, 0, 0, 0.9)))) == 0


def test_a_new_threshold_holds_from_the_next_frame(place):
    post, frame = yolo(place, score_threshold=0.5), yolo_frame((0, 0, 9, 9, 0, 0.6))
    assert len(post(frame)) == 1
    post.update(score_threshold=0.7)
    assert len(post(frame)) == 0


def test_thresholds_by_class_and_distance(place):
    post = Postprocessor.from_config(
        'pointpillars_tao',
        backend=place.backend,
        score_threshold=0.45,
        distance_bins=[50, 200],
        distance_score_thresholds=[0.6, -1, 0.2],
        class_score_threshold={'Pedestrian': 0.3},
        class_distance_score_thresholds={'Cyclist': [0.1, 0.9, -1]},
    )
    expected = {0: (0.6, 0.45, 0.2), 1: (0.6, 0.3, 0.3), 2: (0.1, 0.9, 0.2)}
    for label, thresholds in expected.items():
        for position, threshold in zip([(0, 49.99), (-30, 40), (250, 0)], thresholds):
            assert len(post(tao_frame((*position, label, threshold)))) == 1
            assert len(post(tao_frame((*position, label, threshold - 1e-4)))) == 0
    with pytest.raises(SettingsError, match="did you mean 'Pedestrian'"):
        post.update(**{'class_score_threshold.pedestrain': 0.5})


def test_a_box_under_its_distance_threshold_suppresses_nothing(place):
    post = Postprocessor.from_config(
        'pointpillars_tao',
        backend=place.backend,
        distance_bins=[50],
        distance_score_thresholds=[0.9, 0.1],
    )
    found = post(tao_frame((49.9, 0, 0, 0.8), (50.1, 0, 0, 0.3)))
    assert_allclose(found.scores, [0.3])


@pytest.mark.parametrize('threshold', [1e-6, 0.1, 0.5, 0.9, 0.99999])
def test_the_float32_score_decides_at_the_boundary(place, threshold):
    tensors = kitti_frame()
    tensors[0][:] = -100
    near = np.float32(logit(threshold) + np.linspace(-1, 1, 400) ** 3 * 0.02)
    tensors[0][:20, :20, 0, 0] = near.reshape(20, 20)
    found = kitti(place, score_threshold=threshold, nms_threshold=1)(tensors)
    assert 0 < len(found) == (sigmoid(near) >= np.float32(threshold)).sum() < 400


@pytest.mark.parametrize('preset', presets())
def test_every_preset_finds_planted_objects(place, preset):
    post = Postprocessor.from_config(preset, backend=place.backend, score_threshold=0.3)
    frame = planted_frame(post.settings, objects=6, seed=1)
    found = post(frame)
    assert 3 <= len(found) <= 24
    assert np.isfinite(found.boxes).all()
    assert len(post(planted_frame(post.settings, objects=0))) == 0
