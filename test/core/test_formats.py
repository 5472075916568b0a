"""The further export formats, against upstream's results and against plain NumPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detpost_ros.core import (
    Detections,
    MisreadError,
    Postprocessor,
    SettingsError,
    TensorError,
    load_settings,
)
from detpost_ros.core.formulas.boxes import Box2D
from detpost_ros.core.formulas.scalar import YES, Run, f32, formula
from detpost_ros.core.heads.yolo_export import YoloV8
from detpost_ros.core.plan import Plan, Segment
from detpost_ros.core.synthetic import blank_frame, planted_frame

from .planting import logit, small
from .reference import (
    assert_same,
    clipped,
    clustered_boxes,
    frames,
    rotated_iou,
    sigmoid,
    suppressed,
)
from .test_camera_upstream import expected_of
from .test_candidates import assert_identical
from .test_silent_faults import refused

SIZE = (96, 160)
GRIDS = [(12, 20), (6, 10), (3, 5)]
CELLS = 315
MODEL = {'input_size': SIZE, 'class_names': ['a', 'b', 'c']}
UNITS = np.float32([160, 96, 160, 96])


def start(preset, place, **settings):
    return Postprocessor.from_config(preset, backend=place.backend, **settings)


def run(post, place, tensors):
    """Return the result, which is the same from the host, from the device and from candidates."""
    found, moved = post(tensors), [place.put(tensor) for tensor in tensors]
    assert_identical(post(moved), found)
    assert_identical(post(post.candidates(moved)), found)
    return found


def scene(seed, rows=CELLS):
    """Return corners in the input, and three classes' scores."""
    random = np.random.default_rng(seed)
    scores = np.float32(random.random((rows, 3)) ** 12)
    return clustered_boxes(random, rows, extent=90), scores


def centred(corners):
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


def assert_plain(found, corners, scores, iou=0.7, size=SIZE):
    """Compare with the best class of each row, a threshold of 0.25 and a greedy loop."""
    rows = np.flatnonzero(scores.max(1) > 0.25)
    boxes, best, labels = corners[rows], scores[rows].max(1), scores[rows].argmax(1)
    kept = suppressed(boxes, best, labels, iou)
    assert len(kept) > 5
    assert_same(found, *clipped(boxes[kept], best[kept], labels[kept], *size), 1e-3)


@pytest.mark.parametrize('is_last', [False, True])
@pytest.mark.parametrize('logits', [True, False])
def test_real_dfl_maps(shared, place, logits, is_last):
    post = start('yolov8_raw', place, logits=logits)
    for name, frame in frames(shared, 'coco_yolov8n_maps'):
        maps = [frame[key] for key in post.settings.tensor_names]
        maps[1::2] = maps[1::2] if logits else map(sigmoid, maps[1::2])
        maps = [each.transpose(0, 2, 3, 1).copy() if is_last else each for each in maps]
        post.update(image_size=frame['image_hw'])
        expected = expected_of(frame, 'deploy', 'boxes', frame['image_hw'])
        assert_same(run(post, place, maps), *expected, 5e-3, name)


def test_the_real_tflite_export(shared, place):
    for name, frame in frames(shared, 'coco_yolov8n_tflite_int8'):
        scales = {f'tensor_{key}s': [frame[f'output0_{key}']] for key in ('scale', 'zero_point')}
        post = start(
            'yolov8', place, box_units='normalised', image_size=frame['image_hw'], **scales
        )
        found = run(post, place, [frame['output0']])
        expected = expected_of(frame, 'deploy', 'boxes', frame['image_hw'])

        # Scores tie often, so the plain loop runs with our order of equals and with upstream's.
        post.update(nms_threshold=1)
        every = post(frame)
        rows = (np.float32(frame['output0'][0].T) - scales['tensor_zero_points'])[every.anchors]
        x, y, width, height = (rows[:, :4] * scales['tensor_scales'] * 640).T
        corners = np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        assert_array_equal(
            found.anchors, every.anchors[suppressed(corners, every.scores, every.labels, 0.7)]
        )
        is_upstreams = abs(every.boxes[:, None] - expected[0]).max(2).min(1) < 5e-3
        order = np.argsort(~is_upstreams, kind='stable')
        kept = order[suppressed(corners[order], every.scores[order], every.labels[order], 0.7)]
        as_upstream = Detections(every.boxes[kept], every.scores[kept], every.labels[kept])
        assert_same(as_upstream, *expected, 5e-3, name)


def test_real_yolov5_maps_after_the_sigmoid(shared, place):
    _, frame = frames(shared, 'coco_yolov5n')[3]
    maps = [sigmoid(frame[name]) for name in ('p3', 'p4', 'p5')]
    found = run(start('yolov5_raw', place, logits=False), place, maps)
    assert_same(found, *expected_of(frame, 'deploy', 'boxes_input', (640, 640)), 5e-3)
    refused(start('yolov5_raw', place), place, maps, 'Set logits: false')


def test_real_yolox_frames_decoded_and_as_maps(shared, place):
    model = {'input_size': [416, 416], 'keep_top_k': -1}
    raw, decoded = (start('yolox', place, raw_boxes=each, **model) for each in (True, False))
    as_maps = start('yolox', place, tensor_names=['p3', 'p4', 'p5'], **model)
    for name, frame in frames(shared, 'coco_yolox_nano')[: 12 if place.backend == 'cpu' else 1]:
        output, maps = np.float32(frame['output']), []
        for level, stride in zip(np.split(output[0], [2704, 3380]), (8, 16, 32)):
            maps.append(level.T.reshape(85, 416 // stride, -1).copy())
            level[:, 1::-1] += np.indices([416 // stride] * 2).reshape(2, -1).T
            level[:, :4] = np.hstack([level[:, :2], np.exp(level[:, 2:4])]) * stride
        expected = raw(frame['output'])
        assert_identical(as_maps(maps), expected)
        found = run(decoded, place, [output])
        assert_same(found, expected.boxes, expected.scores, expected.labels, 1e-3, name)
        refused(raw, place, [output], 'set raw_boxes: false')
        refused(decoded, place, [frame['output']], 'set raw_boxes: true')


def test_the_real_centerpoint_frame_as_mmdeploy_gives_it(shared, place):
    frame = np.load(shared / 'real/nuscenes_centerpoint/frame0.npz')
    boxes = frame['default_boxes'][:, [0, 1, 2, 4, 3, 5, 8, 6, 7]]
    boxes[:, 6] = -boxes[:, 6] - np.pi / 2

    def joined(*parts):
        order = {'dim': [1, 0, 2], 'rot': [1, 0]}
        maps = (
            frame[f'task{t}_{p}'][:, order.get(p, slice(None))] for t in range(6) for p in parts
        )
        return np.hstack(list(maps))

    for velocity in ['vel'], []:
        tensors = [joined('hm'), joined('reg', 'height', 'dim', *velocity), -joined('rot')]
        found = run(start('centerpoint_mmdeploy', place, velocity=bool(velocity)), place, tensors)
        expected = boxes[:, : 7 + 2 * len(velocity)]
        assert_same(found, expected, frame['default_scores'], frame['default_labels'], 1e-4)


def dfl_frame(seed, bins, grids=GRIDS, classes=3):
    """Return channels-first maps, and the corners and scores that they stand for."""
    random, maps, corners, scores = np.random.default_rng(seed), [], [], []
    for (rows, columns), stride in zip(grids, (8, 16, 32)):
        box = np.float32(random.normal(0, 2, (4, bins, rows, columns)).round(1).clip(-6, 6))
        logits = np.float32(random.normal(-3 - np.log(classes), 2, (classes, rows, columns)))
        box = abs(box) + 0.5 if bins == 1 else box
        weights = np.exp(np.float64(box))
        means = (weights * np.arange(bins)[:, None, None]).sum(1) / weights.sum(1)
        sides, centres = box[:, 0] if bins == 1 else means, np.indices((rows, columns))[::-1] + 0.5
        corners.append(
            np.vstack([centres - sides[:2], centres + sides[2:]]).reshape(4, -1) * stride
        )
        scores.append(sigmoid(logits).reshape(classes, -1))
        maps += [box.reshape(1, -1, rows, columns), logits[None]]
    return maps, np.hstack(corners).T, np.hstack(scores).T


@pytest.mark.parametrize('bins', [1, 2, 8, 16, 17, 50])
def test_any_number_of_bins_in_any_layout(place, bins):
    maps, corners, scores = dfl_frame(bins, bins)
    post = start('yolov8_raw', place, **MODEL)
    found = run(post, place, maps)
    assert_plain(found, corners, scores)
    assert_identical(run(post, place, [each.transpose(0, 2, 3, 1).copy() for each in maps]), found)
    assert_identical(post([each.ravel() for each in maps]), found)
    sums = [each.sum(1, keepdims=True) for each in maps[1::2]]
    assert_identical(
        post([each for trio in zip(maps[::2], maps[1::2], sums) for each in trio]), found
    )


def test_8_bit_and_joined_maps(place):
    maps, corners, scores = dfl_frame(0, 16)
    joined = [np.hstack(pair) for pair in zip(maps[::2], maps[1::2])]
    post = start('yolov8_raw', place, tensor_names=['p3', 'p4', 'p5'], **MODEL)
    assert_plain(run(post, place, joined), corners, scores)
    with pytest.raises(TensorError, match='has shape'):  # four classes more are not a bin more
        post([np.hstack([each, each[:, :4]]) for each in joined])

    maps[::2] = [np.int8(np.round(each * 10) + 5) for each in maps[::2]]
    maps[1::2] = [np.uint8(np.round(sigmoid(each) * 255)) for each in maps[1::2]]
    scales = {'tensor_scales': [0.1, 1 / 255] * 3, 'tensor_zero_points': [5, 0] * 3}
    post = start('yolov8_raw', place, logits=False, **scales, **MODEL)
    assert_plain(run(post, place, maps), corners, np.round(scores * 255) * np.float32(1 / 255))


@pytest.mark.parametrize(('side', 'bins', 'classes'), [(8, 16, 8), (8, 2, 3), (8, 2, 8)])
def test_a_map_that_fits_both_layouts_follows_the_others(side, bins, classes):
    grids = [(side >> level,) * 2 for level in range(3)]
    first = dfl_frame(1, bins, grids, classes)[0]
    last = [each.transpose(0, 2, 3, 1).copy() for each in first]
    # As the reader of images leaves them: transposed, unless the shape is the same either way.
    read = [e if len({*e.shape[1:]}) == 1 else e.transpose(0, 3, 1, 2) for e in last]
    post = Postprocessor.from_config(
        'yolov8_raw', input_size=[8 * side] * 2, class_names=range(classes), score_threshold=0.05
    )
    expected = post(first)
    assert len(expected) > 5
    for maps in (
        last,
        read,
        [each.transpose(0, 2, 3, 1) for each in first],
        [each.transpose(0, 3, 1, 2) for each in last],
    ):
        assert_identical(post(maps), expected)


def test_dfl_values_that_stay_on_the_host_are_gathered(place):
    post = start('yolov8_raw', place)
    frame = planted_frame(post.settings)
    assert_identical(post(frame), Postprocessor.from_config('yolov8_raw', backend='cpu')(frame))


@pytest.mark.parametrize('is_transposed', [False, True])
@pytest.mark.parametrize('units', ['pixels', 'normalised'])
@pytest.mark.parametrize(
    ('preset', 'extras'), [('yolov8', 0), ('yolov8_seg', 32), ('yolov8_pose', 51), ('yolov5', 0)]
)
def test_a_box_for_every_cell(place, preset, extras, units, is_transposed):
    corners, scores = scene(extras, CELLS * (3 if preset == 'yolov5' else 1))
    boxes = centred(corners) / (UNITS if units == 'normalised' else 1)
    more = np.float32(np.random.default_rng(0).normal(0, 50, (len(boxes), extras)))
    rows = np.hstack([boxes, np.ones_like(boxes)[:, : preset == 'yolov5'], scores, more])
    post = start(preset, place, box_units=units, nms_threshold=0.7, **MODEL)
    output = (rows.T.copy() if is_transposed else rows)[None]
    found = run(post, place, [output])
    assert_plain(found, corners, scores)
    assert_array_equal(scores[found.anchors, found.labels], found.scores)
    other = 'pixels' if units == 'normalised' else 'normalised'
    refused(start(preset, place, box_units=other, **MODEL), place, [output], f'box_units: {units}')


def test_prototypes_may_come_too():
    post = Postprocessor(small('yolov8_seg'))
    (output,), maps = planted_frame(post.settings).values(), np.ones((1, 32, 40, 40), np.float32)
    for frame in [output, maps], [maps, output], {'output0': output, 'output1': maps}:
        assert_identical(post(frame), post(output))


@pytest.mark.parametrize('units', ['pixels', 'normalised'])
def test_oriented_boxes_are_suppressed_by_their_true_overlap(place, units):
    boxes, scores = clustered_boxes(np.random.default_rng(0), CELLS, True, 80), scene(1)[1]
    stored = boxes[:, :4] / (UNITS if units == 'normalised' else 1)
    output = np.hstack([stored, scores, boxes[:, 4:]]).T
    post = start('yolov8_obb', place, nms_threshold=0.3, box_units=units, **MODEL)
    found = run(post, place, [output.copy()])
    rows = np.flatnonzero(scores.max(1) > 0.25)
    best, labels = scores[rows].max(1), scores[rows].argmax(1)
    kept = rows[suppressed(boxes[rows], best, labels, 0.3, iou=rotated_iou)]
    assert found.anchors.tolist() == kept.tolist() and len(kept) < len(rows)
    assert_allclose(found.boxes[:, :4], boxes[kept, :4], atol=1e-4)
    assert_allclose(np.exp(1j * found.boxes[:, 4]), np.exp(1j * boxes[kept, 4]), atol=1e-5)

    doubled = post(output, image_size=(96, 320))  # 24 pixels of padding above it, at half the size
    moved = found.boxes * [2, 2, 2, 2, 1] - [0, 48, 0, 0, 0]
    assert_allclose(doubled.boxes, moved[np.isin(found.anchors, doubled.anchors)], atol=1e-3)


TABLES = {
    'mmdeploy': (['box+score', 'class'], np.int64),
    'qualcomm': (['box', 'score', 'class'], np.uint8),
    'yolo-nas': (['box', 'scores'], None),
    'deepstream': (['box+score+class'], np.float32),
    'yolov7': (['unused+box+class+score'], np.float32),
    'tflite': (['box', 'class', 'score', 'count'], np.float32),
    'efficient': (['count', 'box', 'score', 'class'], np.int32),
    'd-fine': (['class', 'box', 'score'], np.int64),
}


@pytest.mark.parametrize('seed', range(3))
@pytest.mark.parametrize('form', TABLES)
def test_tables_of_boxes(place, form, seed):
    (columns, whole), (corners, scores) = TABLES[form], scene(seed, 200)
    order, row_kind = ('xyxy', 'yxyx', 'cxcywh')[seed], ('after_nms', 'queries', 'before_nms')[seed]
    units = ('pixels', 'normalised')[(seed + len(form)) % 2]
    boxes = (centred(corners) if order == 'cxcywh' else corners) / UNITS ** (units != 'pixels')
    parts = {
        'box': boxes[:, [1, 0, 3, 2]] if order == 'yxyx' else boxes,
        'score': scores.max(1),
        'class': scores.argmax(1).astype(whole),
        'scores': scores,
        'count': np.array([150], whole),
        'unused': np.zeros(200, np.float32),
    }
    tensors = [np.column_stack([parts[name] for name in each.split('+')]) for each in columns]
    form = {'tensor_columns': columns, 'box_order': order, 'box_units': units, 'row_kind': row_kind}
    post = start('efficient_nms', place, tensor_names=columns, **form, **MODEL)
    valid = 150 if 'count' in columns else 200
    found = run(post, place, [tensor[None] for tensor in tensors])
    assert_plain(found, corners[:valid], scores[:valid], 0.7 if row_kind == 'before_nms' else 1)


def test_a_query_can_come_under_two_classes(place):
    boxes, logits = np.full((300, 4), 0.5, np.float32), np.full((300, 3), -8, np.float32)
    logits[7] = logit(0.6), -8, logit(0.9)
    form = {'tensor_names': ['dets', 'labels'], 'tensor_columns': ['box', 'scores']}
    post = start('rtdetr', place, logits=True, multi_label=True, **form, **MODEL)
    found = run(post, place, [boxes, logits])
    assert (found.labels.tolist(), found.boxes.tolist()) == ([2, 0], [[40, 24, 120, 72]] * 2)
    post.update(class_agnostic=True)
    assert post([boxes, logits]).labels.tolist() == [2]
    refused(post, place, [boxes, sigmoid(logits)], 'Set logits: false')


def test_boxes_in_the_source_image_are_only_clipped(place):
    rows = np.float32([[1000, 600, 1400, 700, 0.9, 1]])
    post = start('yolo_end2end', place, box_units='image_pixels')
    assert run(post, place, [rows]).boxes.tolist() == [[1000, 600, 1400, 700]]
    assert post(rows, image_size=(720, 1280)).boxes.tolist() == [[1000, 600, 1280, 700]]
    post = start('yolo_end2end', place, box_units='image_pixels', crop=[50, 10, 1200, 700])
    assert post(rows, image_size=(720, 1280)).boxes.tolist() == [[1050, 610, 1250, 710]]
    refused(start('yolo_end2end', place), place, [rows], 'box_units: image_pixels')


def test_zeros_are_a_clear_road_after_nms_and_a_dead_detr(place):
    post = start('efficient_nms', place)
    assert len(run(post, place, blank_frame(post.settings)[0])) == 0
    detr = start('rtdetr', place)
    refused(detr, place, blank_frame(detr.settings)[0], 'all 0', TensorError)
    columns = ['box+score', 'class']
    post = start('efficient_nms', place, tensor_names=columns, tensor_columns=columns)
    assert len(post([np.zeros((1, 0, 5), np.float32), np.zeros((1, 0), np.int64)])) == 0


def test_rtdetr_read_as_corners_names_its_preset(place):
    rows = np.float32([[0.5, 0.5, 0.25, 0.4, 0.9, 2]])
    for units in 'pixels', 'normalised':
        refused(start('yolo_end2end', place, box_units=units), place, [rows], 'preset rtdetr')


def test_a_barely_trained_model_is_not_taken_for_a_swapped_size():
    right, swapped = (
        Postprocessor.from_config('yolov8', input_size=s) for s in ((384, 640), (640, 384))
    )
    centres = np.hstack(
        [(np.indices((384 // s, 640 // s))[::-1].reshape(2, -1) + 0.5) * s for s in (8, 16, 32)]
    )
    output = np.zeros((84, 5040), np.float32)
    output[:2], output[2:4], output[4, 0] = centres, 300, 0.9
    output[1, 4800:] += 100  # the coarsest level leans down
    assert len(right(output)) == 1
    with pytest.raises(MisreadError, match='lie outside'):
        swapped(output)


def autoware_frame(post, *objects):
    """Take objects as (label, logit, yaw norm), ten cells apart."""
    tensors = blank_frame(post.settings)[0]
    tensors[0][...] = -9
    for number, (label, score, norm) in enumerate(objects):
        tensors[0][0, label, 5, 10 * number] = score
        tensors[4][0, :, 5, 10 * number] = 0, norm
    return tensors


def test_the_yaw_norm_threshold_is_live_and_by_class(place):
    post = Postprocessor(small('centerpoint_autoware', backend=place.backend))
    frame = autoware_frame(post, (0, 5, 0.29), (0, 4, 0.3), (4, 3, 0), (1, 2, 1.2), (3, 1, 0.1))
    kept = post.candidates(frame)
    for changes, labels in (
        ({}, [0, 4, 1]),
        ({'class_yaw_norm_threshold.CAR': 0.0}, [0, 0, 4, 1]),
        ({'yaw_norm_threshold': 1, 'class_yaw_norm_threshold': {'BICYCLE': 0.05}}, [1, 3]),
        ({'yaw_norm_threshold': 0, 'class_yaw_norm_threshold': None}, [0, 0, 4, 1, 3]),
    ):
        post.update(**changes)
        assert run(post, place, frame).labels.tolist() == post(kept).labels.tolist() == labels


def test_autoware_keeps_a_score_that_equals_its_threshold(place):
    post = Postprocessor(small('centerpoint_autoware', backend=place.backend, score_threshold=0.5))
    assert post(autoware_frame(post, (0, 0, 1))).scores.tolist() == [0.5]


def test_other_classes_replace_a_presets_values_by_class():
    settings = load_settings('centerpoint_autoware', class_names=['CAR', 'x'], classes_per_task=[2])
    assert settings.class_yaw_norm_threshold == {'CAR': 0.3}


@pytest.mark.parametrize('raw_boxes', [False, True])
def test_a_multihead_without_velocity(raw_boxes):
    moving, still = (
        Postprocessor(small('pointpillars_nuscenes_multihead', raw_boxes=raw_boxes, velocity=each))
        for each in (True, False)
    )
    *logits, boxes = planted_frame(moving.settings).values()
    found = still([*logits, boxes[..., :-2]])
    assert found.velocities is None and len(found)
    assert_array_equal(found.boxes, moving([*logits, boxes]).boxes)


@pytest.mark.parametrize(
    ('given', 'fits'),
    [
        ('yolov8_pose', 'yolov8_pose'),
        ('yolov8_raw', 'yolov8_raw'),
        ('efficient_nms', 'efficient_nms'),
        ('rtdetr', 'rtdetr or yolo_end2end'),
        ('yolov5', 'yolov5'),
        ('centerpoint_mmdeploy', 'centerpoint_mmdeploy'),
    ],
)
def test_a_shape_error_names_the_preset_that_fits(given, fits):
    post, settings = Postprocessor.from_config('yolov8'), load_settings(given)
    tensors = blank_frame(settings)[0]
    for frame in tensors, dict(zip(settings.tensor_names, tensors)):
        with pytest.raises(TensorError, match=f'fit the preset {fits}$'):
            post(frame)


def test_a_shape_error_tries_the_users_own_size_and_classes_and_then_points_to_init():
    post = Postprocessor.from_config('yolov8', **MODEL)
    with pytest.raises(TensorError, match=r'fit the preset yolov8_seg$'):
        post(np.ones((1, 39, CELLS), np.float32))
    with pytest.raises(TensorError, match='detpost init'):
        post(np.ones((1, 39, CELLS + 1), np.float32))


@pytest.mark.parametrize(
    ('preset', 'facts', 'message'),
    [
        ('efficient_nms', {'tensor_columns': ['box', 'scores']}, 'one for each of tensor_names'),
        ('rtdetr', {'tensor_columns': ['box+score+label']}, "no column 'label'"),
        ('rtdetr', {'tensor_columns': ['box+score']}, 'needs a box, with scores or'),
        ('rtdetr', {'tensor_columns': ['box+scores+count']}, 'tensor of its own'),
        ('yolo_end2end', {'tensor_columns': ['box+scores+angle']}, 'needs box_order: cxcywh'),
        ('yolox', {'box_units': 'normalised'}, 'needs raw_boxes: false'),
        ('yolov3', {'logits': False}, 'needs encoding: v5'),
        ('yolov8_raw', {'tensor_names': ['a', 'b']}, '2 or 1 for each'),
        ('centerpoint_mmdeploy', {'tensor_names': ['a']}, 'the scores, the boxes'),
    ],
)
def test_facts_that_do_not_go_together_are_refused(preset, facts, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(preset, **facts)


@formula
def run_last(x: f32, run: Run) -> Box2D:
    return x, x, x, x, YES


@formula
def three_runs(a: Run, b: Run, c: Run) -> Box2D:
    return YES, YES, YES, YES, YES


@dataclass(frozen=True)
class WrongRuns(YoloV8):
    def plan(self, tensors, picture):
        plan = super().plan(tensors, picture)
        segment = Segment(plan.segments[0].scores, plan.segments[0].values)
        return Plan((segment,), 80, run_last if self.oriented else three_runs, plan.box_format)


@pytest.mark.parametrize(('which', 'cause'), [(True, 'runs before'), (False, 'after 3 runs')])
def test_runs_that_the_channels_do_not_fit_are_refused(which, cause):
    with pytest.raises(SettingsError, match=cause):
        Postprocessor.from_config('yolov8', head=f'{__name__}:WrongRuns', oriented=which)


@pytest.mark.parametrize(('objectness', 'probability'), [(1.04, 0.245), (0.5, 0.51), (1, 0.25)])
def test_a_class_counts_by_its_product_with_the_objectness(place, objectness, probability):
    """Quantisation can put an objectness a little over 1."""
    post = Postprocessor(small('yolov5_raw', logits=False, backend=place.backend))
    post.update(score_threshold=0.2499)
    maps = [np.full((1, 3, 85, side, side), 0.01, np.float32) for side in (20, 10, 5)]
    maps[0][0, 1, [0, 1, 2, 3, 4, 5 + 40], 7, 9] = 0.5, 0.5, 0.5, 0.5, objectness, probability
    found = post([place.put(level.reshape(1, 255, *level.shape[3:])) for level in maps])
    assert found.labels.tolist() == [40]
    assert found.scores[0] == pytest.approx(objectness * probability)
