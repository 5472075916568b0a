"""Errors over the hits, the confusion matrix, what the headline leaves out, and `--require`."""

from pathlib import Path

import numpy as np
import pytest

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.detections import LABEL_INFO, write_label_info

from .label_files import kitti_line, save_dumps, save_kitti
from .support import (
    SECOND,
    array,
    car,
    counts,
    detpost,
    fails,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
    tensors,
)
from .test_report import Page

LIDAR = 'evaluate', 'bag', '--config', 'lidar.yaml'
TRUTH = '--truth', '/truth'
ERRORS = 'position_error', 'size_error', 'heading_error', 'velocity_error'


def test_errors_are_means_over_the_hits():
    longer = [40, 0, -1, 5, 2, 1.5, 0]
    found = [('Car', car(10.3, 0.4, 3.1), 0.9), ('Car', longer, 0.9), ('Car', car(60), 0.9)]
    scene_bag(
        Path('bag'), [(found, [('Car', car(10, 0, -3.1)), ('Car', car(40)), ('Car', car(70))])]
    )
    result, turn = result_of(*LIDAR, *TRUTH, '--iou', 0.5), 2 * np.pi - 6.2
    rows = [result, *result['ranges'].values()]
    expected = [[0.25, 0.1, turn / 2, None], [0.5, 0, turn, None], [0, 0.2, 0, None], [None] * 4]
    for row, values in zip(rows, expected, strict=True):
        assert [row[key] for key in ERRORS] == pytest.approx(values, abs=1e-5)
    assert 'Heading, rad Car 0.250 0.100 0.042' in succeeds(*LIDAR, *TRUTH, '--iou', 0.5)
    assert '0.042' in Page('--iou', 0.5).texts


def pack_own_answers(preset, changes, spoil=lambda boxes: boxes):
    """Pack a simulated frame with its own detections as labels; return the options to score it."""
    settings = load_settings(preset, **changes)
    frame = planted_frame(settings, 8)
    found = Postprocessor(settings)(frame)
    boxes = np.hstack([found.boxes, *[found.velocities] * (found.velocities is not None)])
    Path('dumps').mkdir()
    np.savez(
        'dumps/a.npz',
        **frame,
        gt_boxes=spoil(boxes),
        gt_names=np.take(settings.class_names, found.labels),
    )
    succeeds('pack', 'dumps', '-o', 'bag')
    return '--config', preset, *(f'--set={name}={value}' for name, value in changes.items())


def test_boxes_that_face_backwards_show():
    config = pack_own_answers('pointpillars_kitti', {'voxel_size': [1.44, 2.48, 4]})
    right = result_of('evaluate', 'bag', *config, *TRUTH)
    turned = result_of('evaluate', 'bag', *config, *TRUTH, '--set', 'dir_limit_offset=1.0')
    assert right['f1'] == turned['f1'] == 1
    assert (right['heading_error'], turned['heading_error']) == pytest.approx((0, np.pi), abs=1e-5)
    assert 'face backwards' in turned['notes'][-1]


def test_velocity_errors_from_tensors_and_from_a_replay():
    shift = np.r_[np.zeros(7), 3, 4]
    config = pack_own_answers(
        'centerpoint_nuscenes', {'voxel_size': [1.6, 1.6, 8]}, lambda boxes: boxes + shift
    )
    succeeds('replay', 'bag', *config, '-o', 'out')
    for words in (config, ('out', '--detections', '/detections')):
        assert result_of('evaluate', 'bag', *words, *TRUTH)['velocity_error'] == pytest.approx(5)


def test_the_confusion_matrix():
    found = [('Car', car(10)), ('Cyclist', car(20)), ('Car', car(30)), ('Pedestrian', car(50))]
    labels = [
        ('Car', car(10)),
        ('Pedestrian', car(20)),
        ('Car', car(30, 0.7)),
        ('Cyclist', car(40)),
    ]
    scene_bag(Path('bag'), [([(*row, 0.9) for row in found], labels)])
    expected = [[1, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0]]
    assert result_of(*LIDAR, *TRUTH)['confusion'] == {
        'classes': ['Car', 'Pedestrian', 'Cyclist'],
        'counts': expected,
    }
    shaded = [cell['style'] != '--share:0.00' for cell in Page().all('td') if 'style' in cell]
    assert shaded == np.ravel(expected).astype(bool).tolist()


@pytest.mark.parametrize('sensor', ['lidar', 'camera', 'rotated'])
def test_the_confusion_matrix_adds_up_to_the_counts(sensor):
    swap = {'Car': 'Pedestrian', 'Pedestrian': 'Cyclist', 'Cyclist': 'Cyclist'}
    scene = [([(swap[n] if k % 3 else n, b, s) for k, (n, b, s) in enumerate(found)], labels)
             for found, labels in street(1, 12, sensor)]  # fmt: skip
    scene_bag(Path('bag'), scene, sensor)
    result = result_of('evaluate', 'bag', '--config', f'{sensor}.yaml', *TRUTH)
    matrix = np.array(result['confusion']['counts'])
    assert matrix.min() >= 0 and matrix[0, 1] > 5
    for index, own in enumerate(result['classes'].values()):
        hits = matrix[index, index]
        assert (hits, matrix[index].sum() - hits, matrix[:, index].sum() - hits) == counts(own)


def test_detections_of_a_class_without_labels():
    found = [('Car', car(10), 0.9), *(('Pedestrian', car(20 + 5 * n), 0.9) for n in range(9))]
    save_dumps({'a': found}, gt_names=['Car'], gt_boxes=[car(10)])
    succeeds('pack', 'dumps', '-o', 'bag')
    # KITTI looks for pedestrians, and found none. The topic does not say that anybody looked.
    kitti = '--truth', save_kitti({'a': kitti_line('Car', car(10))})
    assert counts(result_of(*LIDAR, *kitti)) == (1, 0, 9)
    assert succeeds(*LIDAR, *TRUTH).startswith('Precision 1.000 (without 9 detections of classes')
    assert 'without 9 detections of classes that the labels lack' in Page().texts
    assert counts(result_of(*LIDAR, *TRUTH, '--truth-classes', 'Car, pedestrian')) == (1, 0, 9)


def test_a_label_info_names_and_lists_the_classes_of_a_truth_topic():
    classes = write_label_info(Header(1, 0, ''), ['Pedestrian', 'Car'], 0)
    labels = [
        ('/gt/label_info', LABEL_INFO, 1, classes),
        array(SECOND, [('1', car(10))], topic='/gt/objects'),
    ]
    found = [('Car', car(10), 0.9), ('Pedestrian', car(20), 0.9), ('Cyclist', car(30), 0.9)]
    record(Path('bag'), [*labels, tensors(SECOND, found)])
    result = result_of(*LIDAR, '--truth', '/gt/objects')
    assert (counts(result), result['unscored_detections']) == ((1, 0, 1), {'Cyclist': 1})


def test_the_headline_shows_frames_without_an_answer():
    labels = [array(second * SECOND, [('Car', car(9))]) for second in range(1, 21)]
    record(Path('bag'), labels + [('/d', *message[1:]) for message in labels[::4]])
    command = 'evaluate', 'bag', '--detections', '/d', *TRUTH
    assert 'recall 1.000 (15 of 20 labelled frames had no answer' in succeeds(*command)[:80]
    assert 'recall 0.250 (15 of 20' in succeeds(*command, '--count-unanswered')[:80]


@pytest.mark.parametrize(
    'requirements, status',
    [
        (['Car.recall>=0.5', 'precision == 1', 'car.0-30m.hits>0', 'classes.Car.misses<2'], 0),
        (['Car.recall>=0.5', 'Car.recall>0.5'], 3),
        (['frames.labels_without_frames<=0', 'heading_error<0.01'], 0),
        (['velocity_error<1'], 3),
        (['Car.recal>=0.5'], 1),
        (['Truck.recall>=0'], 1),
    ],
    ids=str,
)
def test_a_gate(requirements, status):
    scene_bag(Path('bag'), [([('Car', car(10), 0.9)], [('Car', car(10)), ('Car', car(40))])])
    ended = detpost(
        *LIDAR, *TRUTH, '--json', 'r.json', *(f'--require={one}' for one in requirements)
    )
    assert (ended.status, 'FAILED' in ended.out) == (status, status == 3)
    assert Path('r.json').exists() == (status != 1)


def test_a_gate_that_is_mistyped():
    scene_bag(Path('bag'), street(0, 2))
    assert "the nearest is 'Car.recall'" in fails(*LIDAR, *TRUTH, '--require', 'Car.recal>0')
    for text in ('Car.recall', 'recall=>0.9', 'recall>=90%', 'recall>=nan'):
        with pytest.raises(SystemExit) as ended:
            detpost(*LIDAR, *TRUTH, '--require', text)
        assert ended.value.code == 2


@pytest.mark.parametrize('sensor', ['lidar', 'camera', 'rotated'])
def test_frames_with_nothing_on_one_side_or_both(sensor):
    _, labels = street(0, 1, sensor)[0]
    topics = {'/none': [], '/nothing': [], '/some': labels}
    record(Path('bag'), [array(SECOND, rows, sensor, topic) for topic, rows in topics.items()])
    evaluate, compare = ((name, 'bag', '--report', 'r.html') for name in ('evaluate', 'compare'))
    missed = result_of(*evaluate, '--detections', '/none', '--truth', '/some')
    assert (counts(missed), missed['position_error']) == ((0, 7, 0), None)
    wrong = result_of(
        *evaluate, '--detections', '/some', '--truth', '/none', '--truth-classes', 'Car'
    )
    assert (counts(wrong), wrong['confusion']['counts']) == ((0, 0, 4), [[0, 0], [4, 0]])
    assert 'nothing to find' in fails(
        *evaluate, '--force', '--detections', '/none', '--truth', '/nothing'
    )
    assert result_of(*compare, '--old', '/none', '--new', '/some')['added'] == 7
    assert result_of(*compare, '--old', '/none', '--new', '/nothing')['frames']['different'] == 0
