"""Candidates give their frame's result bit for bit, and nothing else is taken for them."""

import contextlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import FloorError, Postprocessor, TensorError
from detpost_ros.core.candidates import FLOOR, HEADER, MODEL, NAMES, PAIRS, ROWS
from detpost_ros.core.config import presets
from detpost_ros.core.synthetic import blank_frame, planted_frame

from .planting import logit, small
from .real_sets import REAL_SETS, real_frames


def assert_identical(found, expected):
    for field in ('boxes', 'scores', 'labels', 'velocities', 'anchors'):
        assert_array_equal(getattr(found, field), getattr(expected, field), field)


def noisy_frame(settings, seed):
    """Objects, and scattered scores of all heights with many ties."""
    frame, plan = planted_frame(settings, seed=seed), blank_frame(settings)[1]
    random, tensors = np.random.default_rng(seed), list(frame.values())
    for segment in plan.segments:
        anchors = random.random(segment.scores.shape[:-1]) < 0.05
        for view in filter(None, (segment.scores, segment.objectness)):
            values = view.over(tensors)
            chosen = anchors[..., None] & (random.random(values.shape) < 3 / values.shape[-1])
            scores = random.integers(1, 16, chosen.sum()) / 32
            values[chosen] = np.maximum(values[chosen], logit(scores) if plan.logits else scores)
    return frame


def tunables(random, settings):
    def threshold():
        return random.choice([0.05, 0.125, 0.25, 0.5])

    changes = {
        'score_threshold': threshold(),
        'nms_threshold': random.choice([0.05, 0.45, 1]),
        'nms_top_k': random.choice([3, 40, 3000]),
        'keep_top_k': random.choice([2, 30, 500]),
        'nms_eta': random.choice([1, 0.9]),
        'class_agnostic': random.random() < 0.5,
        'multi_label': bool(settings.multi_labelling) and random.random() < 0.5,
    }
    if settings.head != 'fpn_proposals':
        changes['class_score_threshold'] = {random.choice(settings.class_names): threshold()}
    if settings.sensor == 'lidar':
        changes |= {'distance_bins': [8], 'distance_score_thresholds': [threshold(), threshold()]}
        changes['nms_distance'] = random.choice([0, 1])
    return changes


@pytest.mark.parametrize('preset', presets())
def test_any_settings_from_the_floor_up_give_the_frames_result(place, preset):
    post = Postprocessor(small(preset, backend=place.backend, score_threshold=0.3))
    random, size = np.random.default_rng(len(preset)), (480, 700)
    frame = [place.put(tensor) for tensor in noisy_frame(post.settings, 1).values()]
    kept = pickle.loads(pickle.dumps(dict(post.candidates(frame, size))))
    assert list(kept) == list(NAMES)
    for _ in range(30 if place.backend == 'cpu' else 3):
        post.update(**tunables(random, post.settings))
        assert_identical(post(kept), post(frame, size))
    assert_identical(post([place.put(array[None]) for array in kept.values()]), post.finish(kept))


@pytest.mark.parametrize(
    ('preset', 'changes'),
    [
        ('centerpoint_nuscenes', {'convention': 'openpcdet'}),
        ('pointpillars_kitti', {'anchor_bottoms': [0, 1, 2], 'dir_offset': 0}),
        ('retinanet_mmdet', {'delta_order': 'yxhw', 'resize': 'stretch'}),
        ('yolov3', {'encoding': 'v5', 'scale_x_y': [2]}),
    ],
)
def test_the_decoding_may_still_change(preset, changes):
    before, after = (Postprocessor(small(preset, **each)) for each in ({}, changes))
    frame = noisy_frame(before.settings, 2)
    assert_identical(after(before.candidates(frame), (480, 700)), after(frame, (480, 700)))


@pytest.mark.parametrize('name', REAL_SETS)
def test_real_frames(shared, place, name):
    frames = list(real_frames(shared, name))
    for settings, tensors in frames if place.backend == 'cpu' else frames[:1]:
        post = Postprocessor(settings.changed({'backend': place.backend}))
        kept = post.candidates([place.put(tensor) for tensor in tensors])
        on_cpu = Postprocessor(settings)
        for changes in {}, {'score_threshold': 0.05, 'multi_label': True}:
            on_cpu.update(**changes)
            assert_identical(on_cpu(kept), on_cpu(tensors))


@pytest.mark.parametrize(
    ('name', 'times'),
    [
        ('kitti_pillars_int8', 250),
        ('kitti_published_dumps', 250),
        ('coco_yolov5n', 250),
        ('coco_yolov8n', 250),
        ('nuscenes_centerpoint', 30),
    ],
)
def test_real_candidates_are_small(shared, name, times):
    whole = kept = 0
    for settings, tensors in real_frames(shared, name):
        whole += 4 * sum(tensor.size for tensor in tensors)
        kept += sum(array.nbytes for array in Postprocessor(settings).candidates(tensors).values())
    assert whole / kept > times


@pytest.fixture
def post():
    return Postprocessor(small('yolov5'))


def test_the_floor(post):
    frame = noisy_frame(post.settings, 3)
    kept = post.candidates(frame)
    post.update(**{'class_score_threshold.car': 0.01})
    with pytest.raises(FloorError, match=r'0\.01 is under .* 0\.05'):
        post(kept)
    assert_identical(post(post.candidates(frame)), post(frame))
    at_floor = post.finish(kept, from_floor=True)
    post.update(**{'class_score_threshold.car': 0.05})
    assert_identical(at_floor, post(frame))


@pytest.mark.parametrize(
    ('preset', 'changes'),
    [('yolox', {}), ('yolov5', {'class_names': ['a']}), ('yolov5', {'input_size': [320, 320]})],
)
def test_another_models_are_refused(post, preset, changes):
    other = Postprocessor(small(preset, **changes))
    with pytest.raises(TensorError, match=f"from another model, '{preset}'"):
        post(other.candidates(planted_frame(other.settings)))


@pytest.mark.parametrize(
    ('name', 'index', 'value', 'cause'),
    [
        (HEADER, 0, 2, 'version'),
        (HEADER, 2, 10**6, 'counts'),
        (HEADER, 1, -1, 'damaged'),
        (HEADER, 3, 10**6, "image's size"),
        (MODEL, 0, -5, 'names no head'),
        (MODEL, -4, 99, 'ends within'),
        (FLOOR, 0, np.nan, 'candidates_floor'),
        (PAIRS, (-1, 0), 2**31 - 1, 'out of range'),
        (PAIRS, (0, 0), -1, 'out of range'),
        (PAIRS, (-1, 1), 80, 'out of range'),
        (PAIRS, slice(-2, None), 5, 'twice'),
    ],
)
def test_damaged_ones_are_refused(post, name, index, value, cause):
    kept = post.candidates(planted_frame(post.settings))
    kept[name][index] = value
    with pytest.raises(TensorError, match=cause):
        post(kept)


def test_arrays_that_do_not_fit_are_refused(post):
    kept = post.candidates(planted_frame(post.settings))
    for name in NAMES:
        others = {key: array for key, array in kept.items() if key != name}
        for wrong in {}, {name: kept[name][..., :-1]}, {name: kept[name].astype(np.float64)}:
            with pytest.raises(TensorError):
                post(others | wrong)


@pytest.mark.parametrize('preset', ['yolov5', 'centerpoint_nuscenes', 'pointpillars_kitti_mmdet3d'])
def test_any_order_serves_and_any_bits_are_safe(preset):
    post, random = Postprocessor(small(preset)), np.random.default_rng(0)
    kept = post.candidates(noisy_frame(post.settings, 4))
    sample = kept[HEADER][1]
    order = np.r_[:sample, sample + random.permutation(kept[HEADER][2])]
    assert_identical(post(kept | {name: kept[name][order] for name in (PAIRS, ROWS)}), post(kept))
    for _ in range(300):
        name = random.choice(NAMES)
        words = kept[name].view(np.int32).copy()
        words.flat[random.integers(words.size, size=2)] ^= 1 << random.integers(31)
        with contextlib.suppress(TensorError):
            assert np.isfinite(post(kept | {name: words.view(kept[name].dtype)}).boxes).all()


@pytest.mark.parametrize('columns', ['count box score class angle', 'count class box score angle'])
def test_a_table_in_five_tensors_is_not_taken_for_candidates(columns):
    names = columns.split()
    post = Postprocessor.from_config(
        'efficient_nms', tensor_names=names, tensor_columns=names, box_order='cxcywh'
    )
    frame = {
        'count': np.int32([[1]]),
        'box': np.float32([[[99, 99, 40, 20]] * 3]),
        'score': np.float32([[0.9, 0, 0]]),
        'class': np.int32([[7, 0, 0]]),
        'angle': np.float32([[0.3, 0, 0]]),
    }
    tensors = [frame[name] for name in names]
    assert post(tensors).labels.tolist() == [7]
    assert post(list(post.candidates(tensors).values())).labels.tolist() == [7]
