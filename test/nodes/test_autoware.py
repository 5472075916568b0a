"""`objects`, read back by Autoware's message class."""

import numpy as np
import pytest
from autoware_perception_msgs.msg import DetectedObjectKinematics as Kinematics
from autoware_perception_msgs.msg import DetectedObjects, Shape
from autoware_perception_msgs.msg import ObjectClassification as Class
from rclpy.serialization import deserialize_message

from detpost_ros.core import BoxFormat, Detections, Postprocessor, SettingsError, load_settings
from detpost_ros.core.autoware_labels import label_of
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.outputs import outputs_of
from test.core.real_sets import real_frames
from test.messages.builders import header
from test.nodes.frames import ask, connect
from test.nodes.harness import Peer

NUSCENES = {
    **{'car': Class.CAR, 'truck': Class.TRUCK, 'construction_vehicle': Class.TRUCK},
    **{'bus': Class.BUS, 'trailer': Class.TRAILER, 'motorcycle': Class.MOTORCYCLE},
    **{'bicycle': Class.BICYCLE, 'pedestrian': Class.PEDESTRIAN},
    **{'barrier': Class.UNKNOWN, 'traffic_cone': Class.UNKNOWN},
}


def assert_objects(message, found, names):
    assert len(message.objects) == len(found)
    for row, each in enumerate(message.objects):
        [kind], motion, size = each.classification, each.kinematics, each.shape.dimensions
        assert (kind.label, kind.probability) == (NUSCENES[names[found.labels[row]]], 1)
        assert each.existence_probability == found.scores[row]
        pose, speed = motion.pose_with_covariance.pose, motion.twist_with_covariance.twist.linear
        heading = complex(pose.orientation.w, pose.orientation.z) ** 2
        box = [pose.position.x, pose.position.y, pose.position.z, size.x, size.y, size.z]
        np.testing.assert_allclose([*box, np.angle(heading)], found.boxes[row], atol=1e-9)
        assert motion.has_twist == (found.velocities is not None)
        velocity = complex(*found.velocities[row]) if motion.has_twist else 0
        assert complex(speed.x, speed.y) * heading == pytest.approx(velocity)
        is_vehicle = kind.label in (Class.CAR, Class.TRUCK, Class.BUS, Class.TRAILER)
        known = Kinematics.SIGN_UNKNOWN if is_vehicle else Kinematics.UNAVAILABLE
        assert (motion.orientation_availability, each.shape.type) == (known, Shape.BOUNDING_BOX)
        assert not (motion.has_position_covariance or motion.has_twist_covariance)


@pytest.mark.parametrize('seed', range(12))
def test_any_boxes_under_any_frame_id(seed):
    random, count = np.random.default_rng(seed), [0, 1, 30][seed % 3]
    values = random.uniform(-3, 3, (count, 9)).astype(np.float32)
    labels, velocities = random.integers(10, size=count), values[:, 7:].copy() if seed % 2 else None
    found = Detections(
        values[:, :7].copy(),
        random.random(count, np.float32),
        labels,
        velocities,
        box_format=BoxFormat.CUBOID,
    )
    settings, stamp = load_settings('centerpoint_nuscenes'), header(5.5, 'x' * seed)
    raw = outputs_of(settings, BoxFormat.CUBOID)['objects'].write(Header.of(stamp), found)
    message = deserialize_message(raw, DetectedObjects)
    assert message.header == stamp
    assert_objects(message, found, settings.class_names)


def test_the_real_centerpoint_frame_through_the_node(shared):
    settings, tensors = next(real_frames(shared, 'nuscenes_centerpoint'))
    post = Postprocessor(settings)
    with Peer('lidar').watch().start(config='centerpoint_nuscenes') as peer:
        messages = peer.listen('objects', DetectedObjects)
        connect(peer, post.candidates(tensors), also=lambda: messages)
        array = ask(peer, post.candidates(tensors))
        peer.wait(lambda: messages[-1].header == array.header)
    assert len(messages[-1].objects) > 20
    assert_objects(messages[-1], post(tensors), settings.class_names)


def test_labels():
    names = ['Car', 'Van', 'Pedestrian', 'Person_sitting', 'Cyclist', 'MOTORBIKE', 'hazard', 'sofa']
    assert [*map(label_of, names)] == [1, 1, 7, 7, 6, 5, 9, 0]
    settings = load_settings('pointpillars_kitti', class_autoware_label={'Cyclist': 'motorcycle'})
    assert settings.autoware_labels() == [Class.CAR, Class.PEDESTRIAN, Class.MOTORCYCLE]
    with pytest.raises(SettingsError, match='Car must be one of UNKNOWN, CAR'):
        settings.changed({'class_autoware_label.Car': 'sedan'})
