"""Frames of the right shape and another meaning are refused, and right ones never are."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

from detpost_ros.core import (
    BoxFormat,
    MisreadError,
    Postprocessor,
    SettingsError,
    TensorError,
    load_settings,
)
from detpost_ros.core.config import presets
from detpost_ros.core.formulas.boxes import Box2D
from detpost_ros.core.formulas.scalar import YES, f32, formula
from detpost_ros.core.heads.yolo_export import YoloV8
from detpost_ros.core.plan import Plan, Segment
from detpost_ros.core.planning import plan_for
from detpost_ros.core.synthetic import blank_frame, planted_frame
from detpost_ros.core.views import views_of

from .planting import kitti, kitti_frame, logit, small, yolo, yolo_frame
from .real_sets import REAL_SETS, real_frames
from .reference import sigmoid


def start(preset, place, **settings):
    return Postprocessor(small(preset, backend=place.backend, **settings))


def refused(post, place, tensors, cause, kind=MisreadError):
    """Whole or as candidates, and on the host or not. Only a wrong config is a `MisreadError`."""
    tensors = list(tensors.values()) if isinstance(tensors, dict) else tensors
    moved = [place.put(tensor) for tensor in tensors]
    for run in post, lambda frame: post(post.candidates(frame)):
        for frame in tensors, moved:
            with pytest.raises(TensorError, match=cause) as caught:
                run(frame)
            assert type(caught.value) is kind


def parts(post, frame):
    """Yield each segment with the frame's arrays, in which its views can be written."""
    tensors = list(frame.values())
    for segment in blank_frame(post.settings)[1].segments:
        yield segment, tensors


@pytest.mark.parametrize('dtype', [np.float32, np.float16])
def test_boxes_from_0_to_1(place, dtype):
    frame = yolo_frame((0.345, 0.42, 0.655, 0.58, 1, 0.9), dtype=dtype)
    refused(yolo(place, image_size=[720, 1280]), place, [frame], 'from 0 to 1.*TFLite')
    rows = np.array([[0.5, 0.5, 0.25, 0.5, 0.9, 2]], dtype)
    refused(start('yolo_end2end', place), place, [rows], 'from 0 to 1.*RT-DETR')


@pytest.mark.parametrize('threshold', [0, 0.25])
def test_a_real_tflite_export(shared, threshold):
    for path in sorted(shared.glob('real/coco_yolov8n_tflite_int8/0*.npz')):
        frame = np.load(path)
        post = Postprocessor.from_config(
            'yolov8',
            score_threshold=threshold,
            tensor_scales=[frame['output0_scale']],
            tensor_zero_points=[frame['output0_zero_point']],
        )
        with pytest.raises(MisreadError, match='from 0 to 1'):
            post(frame['output0'])


@pytest.mark.parametrize('threshold', [0.25, 0.9])
@pytest.mark.parametrize('preset', presets())
def test_scores_with_one_sigmoid_too_many_or_too_few(place, preset, threshold):
    post = start(preset, place, score_threshold=threshold)
    frame, is_logit = planted_frame(post.settings), blank_frame(post.settings)[1].logits
    for segment, tensors in parts(post, frame):
        for view in filter(None, (segment.scores, segment.objectness)):
            values = view.over(tensors)
            values[...] = sigmoid(values) if is_logit else logit(values.clip(1e-6))
    refused(post, place, frame, 'sigmoid already' if is_logit else 'gives logits')


@pytest.mark.parametrize('threshold', [0, 0.25, 1])
@pytest.mark.parametrize('encoding', [('f4', 0), ('f2', 0), ('i1', -128), ('u1', 200)])
@pytest.mark.parametrize(
    'preset', ['pointpillars_kitti', 'yolov8', 'yolov5', 'centerpoint_nuscenes']
)
def test_a_dead_engine(place, preset, encoding, threshold):
    (dtype, zero_point), count = encoding, len(load_settings(preset).tensor_names)
    scales = {'tensor_scales': [0.05] * count, 'tensor_zero_points': [zero_point] * count}
    post = start(preset, place, score_threshold=threshold, **scales)
    zeros = [tensor.astype(dtype) for tensor in blank_frame(post.settings)[0]]
    refused(post, place, zeros, 'all 0', TensorError)


def test_only_rows_after_nms_may_be_all_0(place):
    post = start('yolo_end2end', place)
    assert len(post(np.zeros((1, 300, 6), np.float32))) == 0
    refused(post, place, [np.zeros((1, 8400, 6), np.float32)], 'all 0', TensorError)


def test_a_table_without_rows_is_a_clear_road(place):
    post, empty = start('yolo_end2end', place), np.zeros((1, 0, 6), np.float32)
    assert len(post(empty)) == len(post(place.put(empty))) == len(post(post.candidates(empty))) == 0
    for shape in (0,), (0, 300, 6), (1, 0, 7):
        with pytest.raises(TensorError, match='has shape'):
            post(np.zeros(shape, np.float32))


@pytest.mark.parametrize('row', [(84, 84, 30, 40), (20, 20, 9, 9), (300, 200, 150, 120)])
def test_yolox_exported_with_decoding(place, row):
    post = Postprocessor.from_config('yolox', backend=place.backend)
    frame = np.zeros(post.settings.shapes()[0], np.float32)
    frame[1000, :6] = *row, 0.95, 0.95
    refused(post, place, [frame], 'decoded them already')


def cropped(output, height, width):
    """Cut a 640 x 640 YOLOv8's output down to that of a smaller input."""
    levels = np.split(output[0], [6400, 8000], axis=1)
    cut = (
        level.reshape(84, 640 // stride, -1)[:, : height // stride, : width // stride]
        for level, stride in zip(levels, (8, 16, 32))
    )
    return np.concatenate([level.reshape(84, -1) for level in cut], axis=1)


def test_width_and_height_swapped(place):
    frame = yolo_frame((480, 100, 520, 140, 1, 0.9))[..., :5040]
    refused(yolo(place, input_size=[640, 384]), place, [frame], r'\[height, width\]')


@pytest.mark.parametrize('size', [(384, 640), (640, 384), (480, 640), (640, 480)])
def test_width_and_height_swapped_on_real_frames(shared, size):
    right, swapped = (Postprocessor.from_config('yolov8', input_size=s) for s in (size, size[::-1]))
    for _, (output,) in real_frames(shared, 'coco_yolov8n'):
        right(cropped(output, *size))
        with pytest.raises(MisreadError, match='lie outside'):
            swapped(cropped(output, *size))


def test_boxes_without_size_or_of_an_absurd_one(place):
    frame = yolo_frame((0, 0, 0, 0, 1, 0.9))
    frame[0, :4] = 0
    refused(yolo(place), place, [frame], 'no box has a size')
    for residual, cause in (-1e4, 'no box has a size'), (1e4, 'absurdly'), (20, 'absurdly'):
        tensors = kitti_frame((3, 5, 0, 0, 0.9), (20, 5, 0, 0, 0.9))
        tensors[1][..., 3:6] = residual
        refused(kitti(place), place, tensors, cause)


def test_centres_and_sizes_read_as_corners(place):
    random = np.random.default_rng(0)
    rows = np.float32(random.uniform([0.2, 0.2, 0, 0, 0, 0], [1, 1, 0.2, 0.2, 0.01, 0], (300, 6)))
    rows[:4, 4], rows[0, :4] = 0.9, (0.4, 0.5, 0.7, 0.8)  # a large object is a box in either form
    assert len(start('rtdetr', place)(place.put(rows))) == 4
    post = start('rtdetr', place, box_order='xyxy')
    refused(post, place, [rows], 'end before they start.*box_order')
    # Among right boxes, a few odd ones cost only themselves.
    rows[4:, 2:4] += rows[4:, :2]
    assert len(post(place.put(rows))) == 1


def test_centres_far_beyond_the_range(place):
    post = start('centerpoint_nuscenes', place)
    frame = planted_frame(post.settings)
    for name in filter(lambda name: name.endswith('reg'), frame):
        frame[name][...] = 1e4
    refused(post, place, frame, 'far away')


def test_class_scores_that_are_all_nan_behind_a_good_objectness(place):
    post = start('yolov5_raw', place)
    frame = planted_frame(post.settings)
    for segment, tensors in parts(post, frame):
        segment.scores.over(tensors)[...] = np.nan
    refused(post, place, frame, 'NaN', TensorError)


@pytest.mark.parametrize(('value', 'cause'), [(np.nan, 'NaN'), (0, 'all 0')])
@pytest.mark.parametrize('preset', ['centerpoint_nuscenes', 'yolov3', 'retinanet_mmdet'])
def test_one_task_or_level_that_is_broken(place, preset, value, cause):
    post = start(preset, place)
    frame = planted_frame(post.settings)
    segment, tensors = list(parts(post, frame))[1]
    spoilt = (segment.scores, segment.objectness, *(segment.values if value == 0 else ()))
    for view in filter(lambda view: view and isinstance(view.source, int), spoilt):
        view.over(tensors)[...] = value
    refused(post, place, frame, cause, TensorError)


def test_a_few_nan_cost_only_their_own_boxes(place):
    post = start('yolov5', place, score_threshold=1e-7, multi_label=True)
    (frame,) = planted_frame(post.settings).values()
    frame[np.random.default_rng(0).random(frame.shape) < 0.02] = np.nan
    found = post(frame)
    assert (found.scores > 0.3).sum() > 10 and found.non_finite


@pytest.mark.parametrize('rows', [2100, 8400])
def test_rows_from_before_nms_get_it(place, rows):
    frame = np.zeros((1, rows, 6), np.float32)
    frame[0, :9] = [(10 + shift, 10, 110 + shift, 90, 0.9, 2) for shift in range(9)]
    assert len(start('yolo_end2end', place)(frame)) == 1


def test_one_box_under_two_classes_after_nms(place):
    rows = np.float32(
        [[10, 10, 90, 90, 0.6, 7], [10, 10, 90, 90, 0.9, 2], [12, 10, 90, 90, 0.5, 2]]
    )
    assert start('yolo_end2end', place)(rows).labels.tolist() == [2, 7, 2]
    assert start('yolo_end2end', place, class_agnostic=True)(rows).labels.tolist() == [2, 2]


@pytest.mark.parametrize('preset', presets())
def test_nothing_that_is_not_finite_goes_unsaid(place, preset):
    post = start(preset, place, score_threshold=0.3)
    clean, plan = planted_frame(post.settings, objects=6), blank_frame(post.settings)[1]
    classes, random = set(post(clean).labels.tolist()), np.random.default_rng(len(preset))
    for _ in range(40 if place.backend == 'cpu' else 6):
        tensors = [tensor.copy() for tensor in clean.values()]
        segment = plan.segments[random.integers(len(plan.segments))]
        gates = [view for view in (segment.scores, segment.objectness) if view]
        views = [*gates, *segment.values, segment.labels, segment.count]
        views = [view for view in views if view and isinstance(view.source, int)]
        view = views[random.integers(len(views))]
        values = view.over(tensors)[
            ..., random.choice([slice(None), random.integers(view.shape[-1])])
        ]
        is_maskable = plan.logits and view in gates
        oddity = random.choice([np.nan, np.inf, np.inf if is_maskable else -np.inf])
        values[random.random(values.shape) < random.choice([0.02, 0.5, 1])] = oddity
        for run in post, lambda frame: post(post.candidates(frame)):
            with contextlib.suppress(TensorError):
                found = run(tensors)
                assert len(found) and np.isfinite(found.boxes).all()
                assert found.non_finite or classes <= set(found.labels.tolist())


@pytest.mark.parametrize('name', REAL_SETS)
def test_no_real_frame_is_refused(shared, name):
    for settings, tensors in real_frames(shared, name):
        post, quiet = Postprocessor(settings), [tensor.copy() for tensor in tensors]
        for segment in plan_of(settings, quiet).segments:
            scores = (segment.objectness or segment.scores).over(quiet)
            np.minimum(scores, np.median(scores).astype(scores.dtype), out=scores)
        for threshold in 0, 0.001, 0.05, 0.3, 0.9:
            post.update(score_threshold=threshold)
            assert not post(tensors).non_finite and not post(quiet).non_finite
        assert len(post(quiet)) == 0


def plan_of(settings, tensors):
    return plan_for(settings, views_of(tensors), (0, 0, 1, 1))


def test_odd_but_right_frames_pass(place):
    post = yolo(place, image_size=[720, 1280])
    assert len(post(yolo_frame())) == 0
    assert len(post(yolo_frame((10, 10, 60, 60, 0, 0.9)))) == 0  # in the letterbox's padding
    assert len(post(yolo_frame((600, 200, 900, 400, 0, 0.9)))) == 1
    odd = [(0, 0, 1, 1, 0, 0.99), (5, 5, 5, 5, 0, 0.98), (0, 0, 1e9, 9, 0, 0.97)]
    assert len(yolo(place)(yolo_frame(*odd, (50, 50, 90, 90, 1, 0.5)))) == 2


def test_a_lone_box_that_is_clipped_away_in_the_padding_passes(place):
    post = start('retinanet_torchvision', place, image_size=[20, 160])
    logits, deltas = blank_frame(post.settings)[0]
    logits[...] = -np.inf
    logits[0, 9 * 20 * 18, 3] = 2
    assert len(post([logits, deltas])) == 0


@pytest.mark.parametrize('preset', presets())
def test_one_object_at_any_anchor_of_a_plain_background_passes(preset):
    post = Postprocessor(small(preset, score_threshold=0.3))
    plan, random = blank_frame(post.settings)[1], np.random.default_rng(0)
    for segment in plan.segments:
        for anchor in 0, segment.anchors - 1, *random.integers(segment.anchors, size=4):
            tensors = blank_frame(post.settings)[0]
            for other in plan.segments:
                for view in filter(None, (other.scores, other.objectness)):
                    view.over(tensors)[...] = -9 if plan.logits else 0
            cell = np.unravel_index(anchor, segment.scores.shape[:-1])
            for view in filter(None, (segment.scores, segment.objectness)):
                view.over(tensors)[(*cell, 0)] = 3 if plan.logits else 0.9
            if segment.count:
                segment.count.over(tensors)[...] = anchor + 1
            decoder = plan.decoder.__name__
            box = np.divide([9, 9, 20, 20, 4, 4], 160 if decoder.startswith('scaled') else 1)
            if decoder.endswith(('centre_box', 'corner_box', 'decoded_box', 'rotated_box')):
                segment.values[0].over(tensors)[cell][:6] = box[: segment.values[0].shape[-1]]
            if preset == 'centerpoint_autoware':
                tensors[4][...] = 1  # a yaw that it is sure of
            for threshold, count in (0.3, 1), (0.99, 0):
                post.update(score_threshold=threshold)
                assert len(post(tensors)) == len(post(post.candidates(tensors))) == count


def test_the_centre_range_follows_the_point_cloud_range():
    wide = {'point_cloud_range': [-76.8, -76.8, -5, 76.8, 76.8, 3]}
    own = {'center_range': [-62, -62, -9, 62, 62, 9]}
    for settings, count in (wide, 3), (wide | own, 1):
        post = Postprocessor.from_config('centerpoint_nuscenes', **settings)
        frame = dict(zip(post.settings.tensor_names, blank_frame(post.settings)[0]))
        for task in range(6):
            frame[f'task{task}_hm'][...] = -9
        frame['task0_hm'][0, 0, 96, [171, 177, 190]] = 3  # at 60, 65 and 75 m
        assert len(post(frame)) == count


@pytest.mark.parametrize('cap', ['keep_top_k', 'nms_top_k'])
@pytest.mark.parametrize('preset', ['yolov8', 'centerpoint_nuscenes', 'pointpillars_kitti'])
def test_a_cap_that_cuts_confident_boxes_is_named(place, preset, cap):
    post = start(preset, place, **{cap: 2})
    frame = planted_frame(post.settings, objects=30)
    assert post(frame).tight_caps == post(post.candidates(frame)).tight_caps == (cap,)
    post.update(score_threshold=1e-5, nms_threshold=0.1, **{cap: 250 if cap == 'nms_top_k' else 40})
    found = post(frame)
    assert found.cut and not found.tight_caps


def test_scales_that_can_hold_no_object(place):
    frame = np.ones((1, 7, 8400), np.uint8)
    for scale, cause in (2.6, 'no probability but 0'), (1e-5, 'no value over'):
        refused(yolo(place, tensor_scales=[scale]), place, [frame], cause)


def test_anchors_pasted_from_a_darknet_file():
    tiny = {'strides': [32, 16], 'tensor_names': ['a', 'b']}
    with pytest.raises(SettingsError, match='smallest first'):
        load_settings(
            'yolov3', anchors=[10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319], **tiny
        )


def test_torchvisions_resize():
    settings = load_settings('retinanet_torchvision', input_size=[416, 1344])
    assert settings.image_transform((375, 1242)).picture == (0, 0, 1333, 402)
    settings = load_settings('retinanet_torchvision', input_size=[1088, 1344])
    assert settings.image_transform((480, 640)).picture == (0, 0, 1066, 800)
    rounded = settings.changed({'resize': 'short_side_rounded'})
    assert rounded.image_transform((480, 640)).picture == (0, 0, 1067, 800)


def test_anchors_may_have_a_range_of_their_own(place):
    post = kitti(place, anchor_range=[0.4, -4.72, 0, 12.4, 4.72, 0], align_center=True)
    assert_allclose(post(kitti_frame((0, 0, 0, 0, 0.9))).boxes[0, :2], [0.55, -4.5725], atol=1e-5)


@formula
def five_values(x: f32, y: f32, width: f32, height: f32) -> Box2D:
    return x, y, width, height, YES


@formula
def more_than_it_says(x: f32, y: f32, width: f32, height: f32) -> Box2D:
    return x, y, width, height, x, y, YES


@dataclass(frozen=True)
class Miscounted(YoloV8):
    def plan(self, tensors, picture):
        (segment,) = super().plan(tensors, picture).segments
        decoder = five_values if self.class_agnostic else more_than_it_says
        return Plan((Segment(segment.scores, segment.values),), 80, decoder, BoxFormat.CUBOID)


@pytest.mark.parametrize(('which', 'cause'), [(True, 'returns 5 values'), (False, 'returns 7')])
def test_a_formula_with_the_wrong_number_of_values(which, cause):
    with pytest.raises(SettingsError, match=cause):
        Postprocessor.from_config('yolov8', head=f'{__name__}:Miscounted', class_agnostic=which)
