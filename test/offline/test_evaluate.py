"""`detpost evaluate`: pairing frames, coordinate frames and classes, and what is forgiven."""

from pathlib import Path

import numpy as np
import pytest

from detpost_ros.core import load_settings
from detpost_ros.messages.cdr import typestore
from detpost_ros.offline.datasets.pairing import nearest_stamps

from .label_files import coco, dont_care, kitti_line, save_coco, save_dumps, save_kitti
from .support import (
    SECOND,
    array,
    camera_info,
    car,
    counts,
    fails,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
    tensors,
    transforms,
)

LIDAR = 'evaluate', 'bag', '--config', 'lidar.yaml'
CAMERA = 'evaluate', 'bag', '--config', 'camera.yaml'
TRUTH = '--truth', '/truth'
MILLISECOND = 10**6
HALF = 0.5**0.5


def one_frame(found, labels, *more):
    record(Path('bag'), [tensors(SECOND, found), array(SECOND, labels), *more], force=True)


def test_rates_at_the_configs_thresholds_and_the_effective_config():
    found = [
        ('Car', car(10), 0.9),
        ('Car', car(20), 0.45),
        ('Car', car(40), 0.6),
        ('Car', car(60), 0.7),
    ]
    one_frame(found, [('Car', car(10)), ('Car', car(20)), ('Car', car(30))])
    result = result_of(*LIDAR, *TRUTH, '--set', 'score_threshold=0.5')
    assert counts(result) == (1, 2, 2)
    assert [result[key] for key in ('precision', 'recall', 'f1')] == pytest.approx([1 / 3] * 3)
    assert [counts(band) for band in result['ranges'].values()] == [(1, 1, 0), (0, 1, 1), (0, 0, 1)]
    assert result['config'] == load_settings('lidar.yaml', score_threshold=0.5).flat()
    assert (result['format'], result['format_version']) == ('detpost evaluation', 1)
    assert '0.500 0.667 0.571 2 1 2 All 3' in succeeds(*LIDAR, *TRUTH)


def test_only_labelled_frames_are_scored_within_the_tolerance():
    frames = [tensors(second * SECOND, [('Car', car(10), 0.9)]) for second in (1, 2, 3, 4)]
    stamps = [SECOND + 9 * MILLISECOND, 2 * SECOND - 30 * MILLISECOND, 9 * SECOND]
    record(Path('bag'), frames + [array(stamp, [('Car', car(10))]) for stamp in stamps])
    assert 'Without a partner: 3 frames, 2 sets of labels' in succeeds(*LIDAR, *TRUTH)
    assert counts(result_of(*LIDAR, *TRUTH, '--tolerance', 0.05)) == (2, 0, 0)
    said = fails(*LIDAR, *TRUTH, '--tolerance', 0.001)
    assert 'no label is stamped within 0.001 s' in said and 'labels from 1.009 to 9 s' in said


def test_stamps_pair_one_to_one_closest_first_and_in_turn():
    assert nearest_stamps([10, 20, 30], [19, 22, 26], 6) == {1: 0, 2: 2}
    assert nearest_stamps([10, 11, 0, 10], [10, 0, 10], 0) == {0: 0, 2: 1, 3: 2}


def test_bags_with_equal_stamps_keep_their_own_labels():
    for name, x in (('a', 10), ('b', 40)):
        scene_bag(Path(name), [([('Car', car(x), 0.9)], [('Car', car(x))])])
    assert counts(result_of('evaluate', 'b', 'a', '--config', 'lidar.yaml', *TRUTH)) == (2, 0, 0)


@pytest.mark.parametrize('sensor', ['lidar', 'camera', 'rotated'])
@pytest.mark.parametrize('class_ids', ['name', 'index'])
def test_a_replayed_topic_scores_like_its_tensors(sensor, class_ids):
    scene_bag(Path('bag'), street(2, 12, sensor), sensor)
    config = '--config', f'{sensor}.yaml', '--set', f'class_id_format={class_ids}'
    succeeds('replay', 'bag', *config, '-o', 'out')
    direct = result_of('evaluate', 'bag', *config, *TRUTH)
    recorded = result_of('evaluate', 'bag', 'out', '--detections', '/detections', *TRUTH)
    assert direct['hits'] > 20 and recorded['classes'] == direct['classes']


def test_labels_in_a_bag_of_their_own():
    record(Path('bag'), [tensors(SECOND, [('Car', car(10), 0.9)])])
    record(Path('labels'), [array(SECOND, [('Car', car(10))])])
    assert counts(result_of('evaluate', 'labels', *LIDAR[1:], *TRUTH)) == (1, 0, 0)


def test_truth_moves_through_tf_static_or_is_refused():
    # The sensor is 1 m ahead of base and 2 m up. The rig is 5 m to its left, and faces left.
    links = (
        ('base', 'sensor', (1, 0, 2), (0, 0, 0, 1)),
        ('base', 'rig', (0, 5, 0), (0, 0, HALF, HALF)),
    )
    label = array(SECOND, [('Car', [-3, -11, 1, 4, 2, 1.5, 0.3 - np.pi / 2])], frame_id='rig')
    frame = tensors(SECOND, [('Car', car(10, 2, 0.3), 0.9)])
    record(Path('bag'), [transforms(*links), frame, label])
    assert result_of(*LIDAR, *TRUTH, '--iou', 0.99)['ap_3d'] == 1

    record(Path('bag'), [transforms(links[0]), frame, label], force=True)
    said = fails(*LIDAR, *TRUTH)
    assert "labels are in the frame 'rig' and the detections in 'sensor'" in said
    assert 'WARNING: no detection hit a label' in succeeds(
        *LIDAR, *TRUTH, '--truth-frame', 'sensor'
    )


def test_truth_in_an_optical_frame_needs_upright_boxes():
    link = transforms(('sensor', 'optical', (0, 0, 0), (-0.5, 0.5, -0.5, 0.5)))
    topic, kind, time, raw = array(SECOND, [('Car', [-2, 1, 10, 4, 2, 1.5, 0])], frame_id='optical')
    frame = tensors(SECOND, [('Car', car(10, 2), 0.9)])
    record(Path('bag'), [link, frame, (topic, kind, time, raw)])
    assert 'z axes do not point up' in fails(*LIDAR, *TRUTH)

    message = typestore().deserialize_cdr(raw, kind)
    turn = message.detections[0].bbox.center.orientation
    turn.x, turn.y, turn.z, turn.w = 0.5, -0.5, 0.5, 0.5
    upright = topic, kind, time, bytes(typestore().serialize_cdr(message, kind))
    record(Path('bag'), [link, frame, upright], force=True)
    assert result_of(*LIDAR, *TRUTH, '--iou', 0.99)['ap_3d'] == 1


def test_classes_pair_by_case_index_or_map_and_the_rest_is_named():
    found = [('Car', car(10), 0.9), ('Pedestrian', car(20), 0.9), ('Cyclist', car(30), 0.9)]
    one_frame(found, [('CAR', car(10)), ('person', car(20)), ('2', car(30))])
    result = result_of(*LIDAR, *TRUTH)
    assert (list(result['classes']), counts(result)) == (['Car', 'Cyclist'], (2, 0, 0))
    assert all(
        text in ' '.join(result['notes'])
        for text in ('person (1)', ': Pedestrian.', '2 is Cyclist')
    )

    assert counts(result_of(*LIDAR, *TRUTH, '--class-map', 'Person=pedestrian')) == (3, 0, 0)
    merged = [
        word
        for name in ('person', 'Pedestrian', 'Cyclist')
        for word in ('--class-map', f'{name}=soft')
    ]
    assert counts(result_of(*LIDAR, *TRUTH, *merged)['classes']['soft']) == (2, 0, 0)
    assert "'persn'; the nearest is 'person'" in fails(*LIDAR, *TRUTH, '--class-map', 'persn=Car')
    assert "the nearest is 'Car'" in fails(*LIDAR, *TRUTH, '--iou', 'cra=0.5')


def test_no_shared_class_is_refused():
    one_frame(
        [('Car', car(10), 0.9)], [('auto', car(10))], array(SECOND, [('7', car(10))], topic='/d')
    )
    assert 'is among those of /truth (auto); pair them with --class-map' in fails(*LIDAR, *TRUTH)
    assert 'detections (7)' in fails('evaluate', 'bag', '--detections', '/d', *TRUTH)


@pytest.mark.parametrize('truth', ['kitti', '/truth'])
def test_kitti_forgives_what_it_did_not_label(truth):
    labels = (
        kitti_line('Car', car(10))
        + kitti_line('Van', car(20, 8))
        + kitti_line('Truck', car(20, -8))
    )
    labels += dont_care(480, 195, 520, 220) + dont_care(0, 200, 280, 400)
    forgiven = {
        'van': car(20, 8),
        'far, in DontCare': car(60),
        'beside': car(5, 20),
        'behind': car(-20),
    }
    forgiven['visible part in DontCare'] = car(4, 3.9)
    wrong = {'truck': car(20, -8), 'before a small DontCare': car(16), 'open road': car(40, -20)}
    found = [('Car', box, 0.9) for box in (car(10), *forgiven.values(), *wrong.values())]
    succeeds('pack', save_dumps({'a': found}), '-o', 'bag', '--truth', save_kitti({'a': labels}))

    assert counts(result_of(*LIDAR, '--truth', truth)) == (1, 0, 3)
    assert counts(result_of(*LIDAR, '--truth', truth, '--field-of-view', 360)) == (1, 0, 5)
    assert counts(result_of(*LIDAR, '--truth', truth, '--class-map', 'Van=Car')) == (2, 0, 3)
    assert counts(result_of(*LIDAR, '--truth', truth, '--max-range', 30)) == (1, 0, 2)


def test_kitti_labels_all_round_have_no_blind_side():
    save_kitti({'a': kitti_line('Car', car(-30))})
    succeeds(
        'pack', save_dumps({'a': [('Car', car(-30), 0.9), ('Car', car(-20), 0.9)]}), '-o', 'bag'
    )
    assert counts(result_of(*LIDAR, '--truth', 'kitti')) == (1, 0, 1)


def test_a_stated_field_of_view_holds_for_a_topic():
    found = [('Car', box, 0.9) for box in (car(10), car(10, 9), car(10, 12))]
    one_frame(found, [('Car', car(10)), ('Car', car(-10))])
    assert counts(result_of(*LIDAR, *TRUTH, '--field-of-view', 90)) == (1, 0, 1)


def test_dont_care_in_2d():
    save_kitti({'a': kitti_line('Car', car(10), (10, 10, 40, 40)) + dont_care(60, 60, 100, 100)})
    found = [('Car', box, 0.9) for box in ([10, 10, 40, 40], [70, 70, 105, 90], [90, 90, 120, 120])]
    succeeds('pack', save_dumps({'a': found}, 'camera', image_hw=[128, 128]), '-o', 'bag')
    assert counts(result_of(*CAMERA, '--truth', 'kitti')) == (1, 0, 1)


def test_names_survive_a_replay_and_mismatches_are_refused():
    save_dumps({'a': [('Car', [10, 20, 40, 60], 0.9)]}, 'camera', image_hw=[128, 128])
    succeeds('pack', 'dumps', '-o', 'bag')
    succeeds('replay', 'bag', '--config', 'camera.yaml', '-o', 'out')
    labels = '--truth', save_coco(coco())
    assert result_of('evaluate', 'out', '--detections', '/detections', *labels)['ap'] == 1

    succeeds('pack', 'dumps', '-o', 'again')
    assert "both have a frame 'a'" in fails('evaluate', 'again', *CAMERA[1:], *labels)
    assert 'labels.json has upright 2D boxes, and the detections are 3D' in fails(*LIDAR, *labels)
    save_coco(coco(images={'width': 640}))
    assert '(128, 128), and the labels for one of (128, 640)' in fails(*CAMERA, *labels)
    save_coco(coco(images={'file_name': 'b.jpg'}))
    assert 'no frame (a) is named like any in labels.json (b)' in fails(*CAMERA, *labels)
    record(Path('bag'), [camera_info(1), tensors(1, [], 'camera'), array(1, [])], force=True)
    assert 'the frames have no names' in fails(*CAMERA, *labels)
    assert '/truth has 3D boxes, and the detections are upright 2D' in fails(*CAMERA, *TRUTH)
