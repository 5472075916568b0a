"""`process_batch` gives each image what a call gives it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import Detections, FloorError, Postprocessor, TensorError
from detpost_ros.core.config import presets
from detpost_ros.core.postprocessor import process_frames
from detpost_ros.core.synthetic import planted_frame

from .planting import small, yolo, yolo_frame
from .reference import assert_same, clipped, frames

IMAGE_SIZES = [(480, 640), (100, 300), (720, 400)]
CAR = (100, 100, 200, 200, 1, 0.9)


def stack_frames(images):
    return {name: np.concatenate([image[name] for image in images]) for name in images[0]}


def assert_equal_detections(actual, expected):
    for field in ('boxes', 'scores', 'labels', 'anchors', 'velocities'):
        assert_array_equal(getattr(actual, field), getattr(expected, field), field)


@pytest.mark.parametrize('preset', presets())
def test_batch_equals_single_frames(place, preset):
    settings = small(preset, backend='cpu')
    if preset in ('fpn_proposals', 'pointpillars_tao'):  # to keep the harness quick
        settings = settings.changed({'nms_top_k': 200})
    images = [planted_frame(settings, 5 + seed, seed) for seed in range(3)]
    batch = {name: place.put(tensor) for name, tensor in stack_frames(images).items()}
    post = Postprocessor(settings.changed({'backend': 'auto'}))
    results = post.process_batch(batch, IMAGE_SIZES)
    assert post.backend == place.backend and sum(map(len, results))
    on_cpu = Postprocessor(settings)
    for actual, image, size in zip(results, images, IMAGE_SIZES, strict=True):
        assert_equal_detections(actual, on_cpu(image, size))


def test_real_batch_matches_the_references(place, shared):
    images = [image for _, image in frames(shared, 'coco_yolov8n')][:6]
    batch = place.put(np.concatenate([image['output0'] for image in images]))
    sizes = np.array([image['image_hw'] for image in images])
    results = Postprocessor.from_config('yolov8').process_batch(batch, sizes)
    for result, image, size in zip(results, images, sizes, strict=True):
        expected = (image[f'deploy_{field}'] for field in ('boxes', 'scores', 'labels'))
        assert_same(result, *clipped(*expected, *size), 5e-3)


def test_bad_images_cost_no_other_its_result(place):
    good, post = yolo_frame(CAR), yolo(place)
    batch = np.concatenate([good, good * 0, good * np.nan, good, yolo_frame(), good])
    results = post.process_batch(place.put(batch), [None] * 3 + [(0, 5), None, (1280, 1280)])
    assert [type(result) for result in results] == [
        Detections,
        *[TensorError] * 3,
        *[Detections] * 2,
    ]
    for result, cause in zip(results[1:4], ('all 0', 'NaN', 'image_size')):
        assert cause in str(result)
    assert results[0].boxes.tolist() == [[100, 100, 200, 200]] and len(results[4]) == 0
    assert results[5].boxes.tolist() == [[200, 200, 400, 400]]


def test_each_post_processor_keeps_its_own_settings(place):
    frame = yolo_frame(CAR, (110, 100, 210, 200, 0, 0.6), (300, 300, 400, 400, 2, 0.3))
    changes = [
        {},
        {'score_threshold': 0.5},
        {'class_agnostic': True, 'multi_label': True},
        {'nms_top_k': 1},
        {'backend': 'cpu'},
        {'class_names': ['person']},
    ]
    posts = [Postprocessor(yolo(place).settings.changed(change)) for change in changes]
    *results, error = process_frames(posts, [place.put(frame)] * 6, [None] * 6)
    labels = [result.labels.tolist() for result in results]
    assert labels == [[1, 0, 2], [1, 0], [1, 2], [1], [1, 0, 2]]
    assert isinstance(error, TensorError) and '[1, 7, 8400]' in str(error)


@pytest.mark.parametrize('batch_size', [0, 1, 2, 70])
def test_any_batch_size_with_one_size_for_all(place, batch_size):
    post = Postprocessor(small('yolov8', backend=place.backend, class_names=['car']))
    batch = np.full((batch_size, 5, 525), 20, np.float32)
    batch[:, 4] = 0
    batch[:, 4, 7] = scores = np.linspace(0.3, 0.9, batch_size, dtype=np.float32)
    results = post.process_batch(place.put(batch), (320, 320))
    assert [result.scores.item() for result in results] == scores.tolist()
    assert all(result.boxes.tolist() == [[20, 20, 60, 60]] for result in results)


def test_batch_with_reversed_and_permuted_axes(place):
    post, images = (
        yolo(place),
        [yolo_frame(CAR), yolo_frame(), yolo_frame(CAR, (0, 0, 50, 50, 0, 0.5))],
    )
    stored = place.put(np.concatenate(images).transpose(2, 1, 0).copy())
    assert [*map(len, post.process_batch(stored.transpose(2, 1, 0)[::-1]))] == [2, 0, 1]


def test_batch_of_candidates():
    post = Postprocessor(small('yolov8'))
    candidates = post.candidates(planted_frame(post.settings))
    batch = {name: np.stack([array] * 3) for name, array in candidates.items()}
    batch['candidates_header'][1] = 0
    batch['candidates_floor'][2, 0] = 0.5
    first, dead, under_floor = post.process_batch(batch)
    assert_equal_detections(first, post.finish(candidates))
    assert 'all 0' in str(dead) and isinstance(under_floor, FloorError)


@pytest.mark.parametrize(
    ('change', 'image_sizes', 'message'),
    [
        (lambda tensors: [tensors[0][:1], *tensors[1:]], None, 'same first axis'),
        (lambda tensors: [tensor[0] for tensor in tensors], None, 'in each image of a batch of 32'),
        (lambda tensors: [tensor.ravel()[:500] for tensor in tensors], None, 'a batch of 500'),
        (lambda tensors: [np.float32(1)] * 3, None, 'same first axis'),
        (lambda tensors: [tensor.astype(float) for tensor in tensors], None, 'float64'),
        (lambda tensors: tensors[:2], None, 'got 2 tensors'),
        (list, IMAGE_SIZES, 'each of the 2 images, got 3'),
        (list, 7, 'must be a sequence'),
    ],
)
def test_unreadable_batch_raises(change, image_sizes, message):
    post = Postprocessor(small('pointpillars_kitti'))
    tensors = list(stack_frames([planted_frame(post.settings)] * 2).values())
    with pytest.raises(TensorError, match=message):
        post.process_batch(change(tensors), image_sizes)
