"""Rotated 2D boxes along the whole path, against Shapely's polygons."""

import json
from pathlib import Path

import numpy as np
import pytest
from shapely import MultiPoint, Polygon, affinity
from shapely.geometry import box as rectangle

from detpost_ros.core import BoxFormat
from detpost_ros.messages.detections import read_detections
from detpost_ros.offline.geometry import geometry, overlap

from .label_files import coco, save_coco, save_dumps, save_files
from .support import CLASSES, SIDE, counts, messages_of, result_of, scene_bag, street, succeeds
from .test_report import Page

ROTATED = 'evaluate', 'bag', '--config', 'rotated.yaml'
UPRIGHT = 'evaluate', 'bag', '--config', 'camera.yaml'
TRUTH = '--truth', '/truth'
PLANK = [64, 60, 80, 10, np.pi / 6]


def polygon(box):
    x, y, width, height, angle = box
    upright = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return affinity.rotate(upright, angle, use_radians=True)


def obb_line(name, box):
    corners = np.array(polygon(box).exterior.coords[:4]) / SIDE
    return f'{CLASSES.index(name)} {" ".join(f"{value:.6f}" for value in corners.flat)}\n'


def cvat(box):
    x, y, width, height, angle = box
    bbox = [x - width / 2, y - height / 2, width, height]
    return coco(annotations={'bbox': bbox, 'attributes': {'rotation': np.degrees(angle)}})


def packed(found, sensor, *options):
    save_dumps({'a': found}, sensor, image_hw=[SIDE, SIDE])
    succeeds('pack', 'dumps', '-o', 'bag', '--force', *options)


@pytest.mark.parametrize('seed', range(3))
def test_close_pairs_are_all_pairs_that_overlap_enough(seed):
    random = np.random.default_rng(seed)
    boxes, others = random.uniform([0, 0, 2, 2, -4], [90, 90, 50, 20, 4], (2, 60, 5))
    frames, other_frames = np.sort(random.choice([0, 1, 4], 60)), np.sort(random.integers(1, 6, 60))
    crowds = random.random(60) < 0.2
    expected = {}
    for row, other in np.argwhere(frames[:, None] == other_frames).tolist():
        a, b = polygon(boxes[row]), polygon(others[other])
        value = (a & b).area / (a if crowds[other] else a | b).area
        if value >= 0.02:
            expected[row, other] = value
    rows, partners, values = overlap.close_pairs(
        frames, boxes, other_frames, others, crowds, overlap.IOU_ROTATED, 0.02
    )
    assert len(expected) > 20
    assert dict(zip(zip(rows, partners), values)) == pytest.approx(expected, abs=1e-5)


def test_the_rectangle_round_four_points_is_the_smallest():
    quadrangles = np.random.default_rng(0).uniform(0, 50, (200, 4, 2))
    for points, box in zip(quadrangles, geometry.rotated_round(quadrangles)):
        assert polygon(box).buffer(1e-6).contains(MultiPoint(points))
        assert box[2] * box[3] == pytest.approx(MultiPoint(points).oriented_envelope.area)


def test_the_true_overlap_is_scored_not_that_of_upright_boxes():
    mirrored = [*PLANK[:4], -PLANK[4]]
    assert polygon(mirrored).bounds == pytest.approx(polygon(PLANK).bounds)
    same = [64, 60, 10, 80, PLANK[4] + np.pi / 2 + 0.02]
    frames = [([('Car', box, 0.9)], [('Car', PLANK)]) for box in (mirrored, same)]
    scene_bag(Path('bag'), frames, 'rotated')
    result = result_of(*ROTATED, *TRUTH)
    assert (result['sensor'], result['box_format'], counts(result)) == (
        'camera', 'ROTATED_2D', (1, 1, 1)
    )  # fmt: skip
    assert (result['heading_error'], result['size_error']) == pytest.approx((0.02, 0), abs=1e-5)

    drawn = Page(sensor='rotated').corners('polygon', 'box miss')[0] * SIDE / 420
    assert (Polygon(drawn) ^ polygon(PLANK)).area < 5


def test_replay_writes_theta():
    scene_bag(Path('bag'), [([('Car', PLANK, 0.9)], [])], 'rotated')
    succeeds('replay', *ROTATED[1:], '-o', 'out')
    ((_, kind, _, raw),) = messages_of(Path('out'), '/detections')
    np.testing.assert_allclose(read_detections(raw, kind, BoxFormat.ROTATED_2D).boxes, [PLANK])


@pytest.mark.parametrize('truth', ['labels.json', 'yolo'])
def test_rotated_label_files_for_both_kinds_of_detector(truth):
    save_coco(cvat(PLANK))
    save_files({'yolo/labels/a.txt': obb_line('Car', PLANK)})
    packed([('Car', PLANK, 0.9)], 'rotated', '--truth', truth)
    for source in (truth, '/truth'):
        result = result_of(*ROTATED, '--truth', source, '--iou', 0.99)
        assert (result['box_format'], result['ap'], result['f1']) == ('ROTATED_2D', 1, 1)

    packed([('Car', polygon(PLANK).bounds, 0.9)], 'camera')
    result = result_of(*UPRIGHT, '--truth', truth, '--iou', 0.99)
    assert (result['box_format'], result['f1']) == ('UPRIGHT_2D', 1)
    assert result['sizes']['medium']['labels'] == 1
    assert 'Only the labels are rotated' in result['notes'][0]


def test_rotated_detections_meet_upright_labels_by_the_box_round_them():
    x1, y1, x2, y2 = polygon(PLANK).bounds
    save_coco(coco(annotations={'bbox': [x1, y1, x2 - x1, y2 - y1], 'attributes': {'rotation': 0}}))
    packed([('Car', PLANK, 0.9)], 'rotated')
    result = result_of(*ROTATED, '--truth', 'labels.json', '--iou', 0.99)
    assert (result['box_format'], result['f1']) == ('UPRIGHT_2D', 1)
    assert 'Only the detections are rotated' in result['notes'][0]


def test_rotated_results_are_written_as_cvat_reads_them():
    packed([('Car', PLANK, 0.9)], 'rotated')
    succeeds(*ROTATED, '--truth', save_coco(cvat(PLANK)), '--coco-results', 'found.json')
    (found,) = json.loads(Path('found.json').read_text())
    assert [*found['bbox'], found['attributes']['rotation']] == pytest.approx([24, 55, 80, 10, 30])


def test_tuning_a_rotated_model():
    scene_bag(Path('bag'), street(3, sensor='rotated'), 'rotated')
    parts = result_of('tune', *ROTATED[1:], *TRUTH, '-o', 'tuned.yaml')['parts']
    assert parts['held-out']['after']['f1'] > parts['held-out']['before']['f1'] + 0.1
    again = result_of('evaluate', 'bag', '--config', 'tuned.yaml', *TRUTH)
    assert (again['box_format'], again['classes']) == (
        'ROTATED_2D',
        parts['all']['after']['classes'],
    )
