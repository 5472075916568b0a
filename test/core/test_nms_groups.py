"""NMS within numbered groups of classes, and by the distance between centres."""

import numpy as np
import pytest

from detpost_ros.core import Postprocessor

from .planting import tao_frame
from .reference import best_first, clustered_boxes, rotated_iou

CLASSES = ['car', 'truck', 'pedestrian', 'cyclist']


def tao(place, **settings):
    return Postprocessor.from_config(
        'pointpillars_tao', backend=place.backend, class_names=CLASSES, **settings
    )


def test_a_pedestrian_beside_a_car_survives(place):
    frame = [*map(place.put, tao_frame((5, 5, 0, 0.9), (5, 5.2, 1, 0.8), (5.2, 5, 2, 0.7)))]
    post = tao(place, class_agnostic=True)
    assert post(frame).labels.tolist() == [0]
    post.update(**{'class_nms_group.pedestrian': 7})
    assert post(frame).labels.tolist() == [0, 2]
    post.update(class_agnostic=False)
    assert post(frame).labels.tolist() == [0, 1, 2]


def test_a_centre_at_the_very_distance_stays(place):
    frame = [*map(place.put, tao_frame((0, 0, 0, 0.9), (3, 4, 0, 0.8)))]
    for distance, count in (5, 2), (5.001, 1):
        assert len(tao(place, nms_distance=distance, nms_threshold=1)(frame)) == count


@pytest.mark.parametrize('seed', range(6))
def test_against_a_plain_loop(place, seed):
    random, count = np.random.default_rng(seed), 300
    footprints = clustered_boxes(random, count, rotated=True)
    scores, labels = random.uniform(0.3, 1, count).astype('f4'), random.integers(4, size=count)
    rows = np.ones((count, 9), np.float32)
    rows[:, [0, 1, 3, 4, 6]], rows[:, 7], rows[:, 8] = footprints, labels, scores
    groups, distance, iou = random.integers(-1, 2, 4), [0, 1, 6][seed % 3], [0.3, 1][seed % 2]

    kept = np.empty(0, int)
    for index in best_first(scores):
        rivals = footprints[kept[groups[labels[kept]] == groups[labels[index]]]]
        is_near = np.hypot(*(rivals[:, :2] - footprints[index, :2]).T) < distance
        if not (is_near | (rotated_iou(footprints[index], rivals) > iou)).any():
            kept = np.append(kept, index)
    post = tao(place, class_agnostic=True, nms_distance=distance, nms_threshold=iou)
    post.update(class_nms_group=dict(zip(CLASSES, groups)))
    assert post([place.put(rows), place.put(np.int32([count]))]).anchors.tolist() == kept.tolist()
