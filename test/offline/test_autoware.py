"""Autoware's objects as detections and as truth, built by Autoware's own message classes."""

from pathlib import Path

import numpy as np
import pytest
from autoware_perception_msgs.msg import DetectedObject, DetectedObjects, Shape
from autoware_perception_msgs.msg import ObjectClassification as Class
from geometry_msgs.msg import Point, Point32, Quaternion, Vector3
from rclpy.serialization import deserialize_message, serialize_message

from detpost_ros.core import Postprocessor
from detpost_ros.core.config import dump_config
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.autoware import DETECTED_OBJECTS, read_objects
from detpost_ros.messages.cdr import MessageError, typestore
from test.core.planting import small
from test.messages.builders import header
from test.nodes.test_autoware import assert_objects

from .label_files import kitti_line, save_kitti
from .support import (
    SECOND,
    array,
    car,
    cloud,
    counts,
    fails,
    messages_of,
    record,
    result_of,
    succeeds,
    tensors,
    transforms,
)

LIDAR = '--config', 'lidar.yaml'
UNAVAILABLE, SIGN_UNKNOWN, AVAILABLE = range(3)


def thing(label, box, score=1.0, heading=AVAILABLE, twist=None):
    made, (x, y, z, length, width, height, yaw) = DetectedObject(), map(float, box)
    made.existence_probability = float(score)
    made.classification = [Class(label=label, probability=1.0)]
    motion = made.kinematics
    motion.pose_with_covariance.pose.position = Point(x=x, y=y, z=z)
    motion.pose_with_covariance.pose.orientation = Quaternion(z=np.sin(yaw / 2), w=np.cos(yaw / 2))
    motion.orientation_availability, motion.has_twist = heading, twist is not None
    if twist is not None:
        motion.twist_with_covariance.twist.linear = Vector3(x=twist.real, y=twist.imag)
    made.shape.dimensions = Vector3(x=length, y=width, z=height)
    return made


def objects(things, topic='/truth', frame_id='sensor'):
    message = DetectedObjects(header=header(1, frame_id), objects=things)
    return topic, DETECTED_OBJECTS, SECOND, serialize_message(message)


def by_class(result):
    return {name: counts(own) for name, own in result['classes'].items() if any(counts(own))}


@pytest.mark.parametrize('seed', range(12))
def test_any_message_is_read(seed):
    random, things, expected = np.random.default_rng(seed), [], []
    for _ in range([0, 1, 25][seed % 3]):
        box, twist = random.uniform(0.5, 3, 7), complex(*random.normal(size=2))
        known, has_twist, turn = int(random.integers(3)), random.random() < 0.5, np.exp(1j * box[6])
        made = thing(0, box, random.random(), known, twist if has_twist else None)
        chances = random.permutation(12)[: random.integers(4)].tolist()
        made.classification = [Class(label=n, probability=n / 12) for n in chances]
        made.shape.type = int(random.integers(3))
        if made.shape.type == Shape.CYLINDER:
            made.shape.dimensions.y, box[4] = 0.0, box[3]
        if made.shape.type == Shape.POLYGON:
            corners = (
                random.normal(size=(random.integers(3, 7), 2)).astype(np.float32).astype(float)
            )
            made.shape.footprint.points = [Point32(x=x, y=y) for x, y in corners]
            shift = complex(*(corners.min(0) + corners.max(0)) / 2) * turn
            box[:2], box[3:5] = (
                box[:2] + np.array([shift.real, shift.imag]),
                np.ptp(corners, axis=0),
            )
        velocity = twist * turn if has_twist else complex(np.nan, np.nan)
        things.append(made)
        rest = (
            max(chances, default=0),
            velocity.real,
            velocity.imag,
            [np.nan, np.pi, 2 * np.pi][known],
        )
        expected.append([*box, made.existence_probability, *rest])
    raw, store = objects(things, frame_id='x' * seed)[3], typestore()
    message = store.get_msgdef(DETECTED_OBJECTS)
    parsed = message.deserialize_cdr_le(memoryview(raw)[4:], 0, message.cls, store)[0]
    exact, swapped = (
        bytes(store.serialize_cdr(parsed, DETECTED_OBJECTS, little_endian=order))
        for order in (True, False)
    )
    for form in raw, exact, swapped:
        stamp, *columns, _ = read_objects(form)
        assert stamp == (1, 0, 'x' * seed)
        np.testing.assert_allclose(
            np.column_stack(columns), np.reshape(expected, (-1, 12)), atol=1e-6
        )
    for length in random.integers(len(exact), size=40):
        with pytest.raises(MessageError):
            read_objects(exact[:length])


def test_labels_pair_with_the_configs_classes_either_way():
    found = [(name, car(10 * n), 0.9) for n, name in enumerate(['Car', 'Pedestrian', 'Cyclist'], 1)]
    labels = [Class.CAR, Class.PEDESTRIAN, Class.BICYCLE, Class.MOTORCYCLE]
    things = [thing(label, car(10 * n)) for n, label in enumerate(labels, 1)]
    record(
        Path('bag'), [tensors(SECOND, found), objects(things), array(SECOND, found, topic='/ours')]
    )
    every = dict.fromkeys(['Car', 'Pedestrian', 'Cyclist'], (1, 0, 0))
    command = 'evaluate', 'bag', *LIDAR, '--truth', '/truth'
    assert by_class(result_of(*command)) == every
    assert (
        by_class(result_of('evaluate', 'bag', '--detections', '/truth', '--truth', '/ours'))
        == every
    )
    assert by_class(result_of(*command, '--detections', '/ours')) == every
    for change in (
        ('--set', 'class_autoware_label.Cyclist=MOTORCYCLE'),
        ('--class-map', 'Cyclist=MOTORCYCLE'),
    ):
        assert counts(result_of(*command, *change)) == (2, 1, 1)
    assert by_class(result_of(*command, '--class-map', 'MOTORCYCLE=Cyclist'))['Cyclist'] == (
        1,
        1,
        0,
    )
    # Now the detector's Car is no CAR, for all that their names agree.
    turned = result_of(*command, '--set', 'class_autoware_label.Car=MOTORCYCLE')
    assert by_class(turned)['Car'] == (0, 1, 1)
    same = result_of('compare', 'bag', '--old', '/truth', '--new', 'lidar.yaml')
    assert (same['unchanged'], same['lost'], same['added'], same['relabelled']) == (3, 1, 0, 0)


def test_classes_that_share_a_label_are_scored_and_tuned_as_one():
    found = [('Car', car(10), 0.9), ('Cyclist', car(20), 0.8), ('Cyclist', car(30), 0.4)]
    record(
        Path('bag'), [tensors(SECOND, found), objects([thing(Class.CAR, car(x)) for x in (10, 20)])]
    )
    options = 'bag', *LIDAR, '--truth', '/truth', '--set', 'class_autoware_label.Cyclist=CAR'
    result = result_of('evaluate', *options)
    assert by_class(result) == {'Car': (2, 0, 1)} and 'CAR is Car and Cyclist' in result['notes'][0]
    tuning = result_of('tune', *options, '--holdout', 0, '-o', 'tuned.yaml')
    assert counts(tuning['parts']['fit']['after']) == (2, 0, 0)


def test_kittis_van_stays_neither_right_nor_wrong():
    rows = [('Car', car(10)), ('Van', car(20)), ('Van', car(30)), ('Cyclist', car(40))]
    save_kitti({'1.0': ''.join(kitti_line(*row) for row in rows)})
    things = [thing(Class.CAR, car(10)), thing(Class.CAR, car(20)), thing(Class.BICYCLE, car(40))]
    record(Path('bag'), [objects(things, '/objects')])
    result = result_of(
        'evaluate', 'bag', '--detections', '/objects', '--truth', 'kitti', '--protocol', 'kitti'
    )
    assert (
        by_class(result) == {'Car': (1, 0, 0), 'Cyclist': (1, 0, 0)}
        and 'Cyclist' in result['kitti']
    )


@pytest.mark.parametrize(
    ('known', 'error', 'moved'),
    [(AVAILABLE, np.pi - 0.02, 1), (SIGN_UNKNOWN, 0.02, 0), (UNAVAILABLE, None, 0)],
)
def test_a_heading_counts_as_far_as_it_is_known(known, error, moved):
    turned = objects([thing(Class.CAR, car(10, yaw=np.pi + 0.02), heading=known)], '/objects')
    record(Path('bag'), [turned, array(SECOND, [('Car', car(10))])])
    for one, other in ('/objects', '/truth'), ('/truth', '/objects'):
        result = result_of('evaluate', 'bag', '--detections', one, '--truth', other)
        assert (result['hits'], result['heading_error']) == (1, pytest.approx(error))
        assert result_of('compare', 'bag', '--old', one, '--new', other)['moved'] == moved


def test_truth_moves_with_its_twist_to_the_detections_frame():
    quarter = 0, 0, np.sin(np.pi / 4), np.cos(np.pi / 4)
    truth = objects([thing(Class.CAR, car(0, 10, np.pi / 2), twist=5 + 0j)], frame_id='base')
    found = objects([thing(Class.CAR, car(10, 0, np.pi), twist=-5 + 1j)], '/objects')
    record(Path('bag'), [transforms(('base', 'sensor', (0, 0, 0), quarter)), truth, found])
    result = result_of('evaluate', 'bag', '--detections', '/objects', '--truth', '/truth')
    assert (result['hits'], result['velocity_error']) == (1, pytest.approx(1))


def test_replay_writes_objects_on_request_and_they_score_as_the_detections():
    settings = small('centerpoint_nuscenes')
    Path('model.yaml').write_text(dump_config(settings))
    frame, config = planted_frame(settings, 30), ('--config', 'model.yaml')
    record(Path('bag'), [cloud(SECOND, frame)])
    succeeds('replay', 'bag', *config, '-o', 'plain')
    succeeds('replay', 'bag', *config, '-o', 'out', '--objects')
    assert [one for one in messages_of(Path('out')) if one[0] != '/objects'] == messages_of(
        Path('plain')
    )
    found, raw = Postprocessor(settings)(frame), messages_of(Path('out'), '/objects')[0][3]
    assert_objects(deserialize_message(raw, DetectedObjects), found, settings.class_names)
    for one, other in ('/objects', '/detections'), ('/detections', '/objects'):
        result = result_of('evaluate', 'out', '--detections', one, '--truth', other)
        assert counts(result) == (len(found), 0, 0) and result['velocity_error'] < 1e-6
    assert 'for 3D boxes' in fails('replay', 'bag', '--config', 'yolov8', '-o', 'o', '--objects')
