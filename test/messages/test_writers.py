"""The writers, read back by ROS itself."""

import contextlib
import itertools
import math

import numpy as np
import pytest
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2
from vision_msgs import msg as vision
from visualization_msgs.msg import Marker, MarkerArray

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.messages.boxes import write_boxes
from detpost_ros.messages.cdr import Header, MessageError, deserialise, typestore
from detpost_ros.messages.detections import (
    DETECTIONS_2D,
    DetectionWriter,
    read_detections,
    write_label_info,
)
from detpost_ros.messages.markers import MarkerWriter
from test.messages.builders import header, type_name

# Every length modulo 8 occurs, since padding depends on it.
NAMES = ('', 'a', 'ab', 'car', 'bike', 'truck', 'person', 'vélo x', 'traffic light')


def random_frame(seed, values):
    random = np.random.default_rng(seed)
    count = [0, 1, 30][seed % 3]
    boxes = random.uniform(-3, 3, (count, values)).astype(np.float32)
    scores, labels = random.random(count, np.float32), random.integers(0, len(NAMES), count)
    return header(1_600_000_000.5, NAMES[seed % len(NAMES)]), boxes, scores, labels


def pose_and_size(box):
    x, y, z, length, width, height, yaw = box
    turn = Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    pose = Pose(position=Point(x=x, y=y, z=z), orientation=turn)
    return pose, Vector3(x=length, y=width, z=height)


def as_objects(stamp, boxes, scores, labels):
    flat = boxes.shape[1] == 4
    message = (vision.Detection2DArray if flat else vision.Detection3DArray)(header=stamp)
    for box, score, label in zip(boxes.tolist(), scores.tolist(), labels):
        result = vision.ObjectHypothesisWithPose()
        result.hypothesis = vision.ObjectHypothesis(class_id=NAMES[label], score=score)
        if flat:
            x1, y1, x2, y2 = box
            centre = vision.Pose2D(position=vision.Point2D(x=(x1 + x2) / 2, y=(y1 + y2) / 2))
            bbox = vision.BoundingBox2D(center=centre, size_x=x2 - x1, size_y=y2 - y1)
        else:
            result.pose.pose, size = pose_and_size(box)
            bbox = vision.BoundingBox3D(center=result.pose.pose, size=size)
        detection = vision.Detection2D if flat else vision.Detection3D
        message.detections.append(detection(header=stamp, results=[result], bbox=bbox))
    return message


@pytest.mark.parametrize('values', [4, 7])
@pytest.mark.parametrize('seed', range(0, 90, 4))
def test_detections_equal_message_objects(seed, values):
    stamp, boxes, scores, labels = random_frame(seed, values)
    expected = as_objects(stamp, boxes, scores, labels)
    writer = DetectionWriter(NAMES, BoxFormat.CUBOID if values == 7 else BoxFormat.UPRIGHT_2D)
    raw = writer.write(Header.of(stamp), boxes, scores, labels)
    assert deserialize_message(raw, type(expected)) == expected

    found = read_detections(serialize_message(expected), type_name(expected))
    assert found.header == Header.of(stamp)
    assert found.class_ids == [NAMES[label] for label in labels]
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-12)
    np.testing.assert_array_equal(found.scores, scores)


@pytest.mark.parametrize(
    ('shape', 'labels'), [((1, 5), [0]), ((2, 4), [0]), ((1, 4), [-1]), ((1, 4), [len(NAMES)])]
)
def test_the_writer_checks_its_arrays(shape, labels):
    with pytest.raises(ValueError, match='label'):
        DetectionWriter(NAMES, BoxFormat.UPRIGHT_2D).write(
            Header(0, 0, ''), np.ones(shape), np.ones(1), np.array(labels)
        )


def test_the_reader_takes_the_best_hypothesis_and_needs_one():
    message = as_objects(*random_frame(1, 4))
    best = vision.ObjectHypothesis(class_id='best', score=2.0)
    message.detections[0].results.append(vision.ObjectHypothesisWithPose(hypothesis=best))
    assert read_detections(serialize_message(message), DETECTIONS_2D).class_ids == ['best']
    message.detections[0].results = []
    with pytest.raises(MessageError, match='detection 0 has no results'):
        read_detections(serialize_message(message), DETECTIONS_2D)


@pytest.mark.parametrize('values', [4, 7])
def test_the_reader_on_big_endian_and_damaged_bytes(values):
    stamp, boxes, scores, labels = random_frame(2, values)
    message = as_objects(stamp, boxes[:2], scores[:2], labels[:2])
    message.detections[0].id = 'tracked'
    whole, name = serialize_message(message), type_name(message)
    swapped = typestore().serialize_cdr(deserialise(whole, name), name, little_endian=False)
    np.testing.assert_allclose(read_detections(swapped, name).boxes, boxes[:2], atol=1e-12)

    for length in range(len(whole) - 8):
        with pytest.raises(MessageError):
            read_detections(whole[:length], name)
    for place, byte in itertools.product(range(len(whole)), [0, 2, 255]):
        with contextlib.suppress(MessageError):
            found = read_detections(whole[:place] + bytes([byte]) + whole[place + 1 :], name)
            assert len(found.boxes) == len(found.class_ids) <= 2


def test_label_info():
    info = deserialize_message(write_label_info(Header(1, 2, 'a'), NAMES, 0.25), vision.LabelInfo)
    assert [(c.class_id, c.class_name) for c in info.class_map] == list(enumerate(NAMES))
    assert info.threshold == 0.25


@pytest.mark.parametrize('moving', [False, True])
@pytest.mark.parametrize('seed', range(3))
def test_boxes_cloud(seed, moving):
    stamp, boxes, scores, labels = random_frame(seed, 7)
    velocities = boxes[:, :2] * 2 if moving else None
    raw = write_boxes(Header.of(stamp), boxes, scores, labels, velocities)
    cloud = deserialize_message(raw, PointCloud2)
    assert (cloud.header, cloud.height, cloud.width) == (stamp, 1, len(boxes))
    points = np.frombuffer(
        cloud.data, [(field.name, {6: 'u4', 7: 'f4'}[field.datatype]) for field in cloud.fields]
    )
    expected = dict(zip(['x', 'y', 'z', 'length', 'width', 'height', 'yaw'], boxes.T))
    expected |= dict(zip(['vx', 'vy'], velocities.T)) if moving else {}
    expected |= {'score': scores, 'label': labels}
    assert points.dtype.names == tuple(expected)
    for name, column in expected.items():
        np.testing.assert_array_equal(points[name], column)


@pytest.mark.parametrize('seed', range(0, 45, 4))
def test_markers(seed):
    stamp, boxes, scores, labels = random_frame(seed, 7)
    velocities = np.float32([[0, -2]] * len(boxes)).reshape(-1, 2)
    found = Detections(boxes, scores, labels, velocities, box_format=BoxFormat.CUBOID)
    raw = MarkerWriter(NAMES).write(Header.of(stamp), found)
    clear, *shown = markers = deserialize_message(raw, MarkerArray).markers
    assert clear.action == Marker.DELETEALL
    assert len({marker.id for marker in markers}) == 4 * len(boxes) + 1
    for row, (box, label) in enumerate(zip(boxes.tolist(), labels)):
        cube, heading, text, velocity = shown[4 * row : 4 * row + 4]
        assert (heading.type, heading.pose.orientation) == (Marker.ARROW, cube.pose.orientation)
        assert (text.type, text.text) == (
            Marker.TEXT_VIEW_FACING,
            f'{NAMES[label]} {scores[row]:.2f}',
        )
        assert (velocity.type, velocity.scale.x) == (Marker.ARROW, 2)
        assert velocity.pose.orientation.z == pytest.approx(-(0.5**0.5))
        assert (cube.header, cube.ns) == (stamp, NAMES[label])
        assert (cube.type, cube.action, cube.lifetime.sec) == (Marker.CUBE, Marker.ADD, 1)
        assert (cube.pose, cube.scale) == pose_and_size(box)
        assert cube.color.a > 0
