"""Tiny models whose detections a test chooses, bags of them, and the commands run in process."""

import contextlib
import io
import json
from typing import NamedTuple

import numpy as np
from rosbags.rosbag2 import Reader

from detpost_ros.cli import main
from detpost_ros.core import BoxFormat
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.cdr import Header, typestore
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.messages.detections import (
    DetectionWriter,
    read_detections,
)
from detpost_ros.offline.bags.bag import write_bag
from detpost_ros.offline.bags.sensor_messages import write_camera_info

SECOND = 10**9
CLASSES = ['Car', 'Pedestrian', 'Cyclist']
SIDE = 128  # of the camera model's input
CONFIGS = {
    'lidar': {'preset': 'pointpillars_tao', 'score_threshold': 0.3},
    'camera': {'preset': 'yolov8', 'input_size': [SIDE, SIDE]},
    'rotated': {
        'head': 'test.offline.rotated_head:RotatedRows',
        'tensor_names': ['rows'],
        'input_size': [SIDE, SIDE],
    },
}
FORMATS = {
    'lidar': BoxFormat.CUBOID,
    'camera': BoxFormat.UPRIGHT_2D,
    'rotated': BoxFormat.ROTATED_2D,
}


class Ended(NamedTuple):
    status: int
    out: str  # with single spaces, since lines are wrapped
    err: str


def detpost(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    return Ended(status, ' '.join(out.getvalue().split()), err.getvalue())


def succeeds(*words):
    ended = detpost(*words)
    assert ended.status == 0, ended.err
    return ended.out


def fails(*words):
    ended = detpost(*words)
    assert ended.status == 1, ended.out
    return ended.err


def result_of(*words):
    """Run `evaluate` or `tune` in the test's folder, and return its JSON."""
    succeeds(*words, '--json', 'result.json', '--force')
    with open('result.json') as file:
        return json.load(file)


def counts(figures):
    return figures['hits'], figures['misses'], figures['false_alarms']


def without_sources(result):
    """A result's figures, without what names the bags."""
    return {key: result[key] for key in result.keys() - {'bags', 'notes'}}


def car(x, y=0.0, yaw=0.0):
    return [x, y, -1.0, 4.0, 2.0, 1.5, yaw]


def lidar_tensors(objects):
    """TAO's outputs for (class, box, score) rows."""
    rows = np.zeros((1, max(len(objects), 64), 9), np.float32)
    for row, (name, box, score) in zip(rows[0], objects):
        row[:] = *box, CLASSES.index(name), score
    return {'output_boxes': rows, 'num_boxes': np.array([len(objects)], np.int32)}


def camera_tensors(objects):
    """YOLOv8's output for (class, corners, score) rows."""
    output = np.zeros((1, 4 + len(CLASSES), 336), np.float32)
    output[0, :4] = SIDE / 2  # all zeros would be a dead engine
    for column, (name, (x1, y1, x2, y2), score) in zip(output[0].T, objects):
        column[:4] = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        column[4 + CLASSES.index(name)] = score
    return {'output0': output}


def rotated_tensors(objects):
    """The output of `rotated_head` for (class, box, score) rows."""
    rows = np.zeros((1, 64, 5 + len(CLASSES)), np.float32)
    rows[0, :, :4] = SIDE / 2
    for row, (name, box, score) in zip(rows[0], objects):
        row[:5], row[5 + CLASSES.index(name)] = box, score
    return {'rows': rows}


MODELS = {'lidar': lidar_tensors, 'camera': camera_tensors, 'rotated': rotated_tensors}


def tensors(stamp, objects, sensor='lidar', topic='/tensors', frame_id='sensor'):
    """A message, as (topic, type, time, bytes)."""
    return cloud(stamp, MODELS[sensor](objects), topic, frame_id)


def cloud(stamp, arrays, topic='/tensors', frame_id='sensor'):
    return topic, POINT_CLOUD, stamp, tensor_cloud(arrays, Header.at(stamp, frame_id), stacked=True)


def array(stamp, objects, sensor='lidar', topic='/truth', frame_id='sensor'):
    """A detection array of (class, box) or (class, box, score) rows."""
    box_format = FORMATS[sensor]
    boxes = np.array([row[1] for row in objects]).reshape(-1, box_format.width)
    scores = np.array([(*row, 1.0)[2] for row in objects])
    writer = DetectionWriter([row[0] for row in objects], box_format)
    raw = writer.write(Header.at(stamp, frame_id), boxes, scores, np.arange(len(objects)))
    return topic, writer.message_type, stamp, raw


def camera_info(stamp, size=(SIDE, SIDE), topic='/camera_info', frame_id='sensor'):
    return topic, CAMERA_INFO, stamp, write_camera_info(Header.at(stamp, frame_id), size)


def transforms(*links, stamp=None):
    """Links are (parent, child, translation, quaternion); without a stamp, static."""
    types = typestore().types

    def make(name, *fields):
        return types[name.replace('/', '/msg/')](*fields)

    stamped = [
        make(
            'geometry_msgs/TransformStamped',
            make(
                'std_msgs/Header',
                make('builtin_interfaces/Time', *divmod(stamp or 0, SECOND)),
                parent,
            ),
            child,
            make(
                'geometry_msgs/Transform',
                make('geometry_msgs/Vector3', *shift),
                make('geometry_msgs/Quaternion', *turn),
            ),
        )
        for parent, child, shift, turn in links
    ]
    kind = 'tf2_msgs/msg/TFMessage'
    return (
        '/tf' if stamp else '/tf_static',
        kind,
        stamp or 1,
        bytes(typestore().serialize_cdr(types[kind](stamped), kind)),
    )


def record(path, messages, **options):
    with write_bag(path, **options) as bag:
        for message in messages:
            bag.write(*message)
    return path


def scene_bag(path, frames, sensor='lidar', start=SECOND):
    """A bag of (detections, labels) frames, ten a second."""
    messages = [camera_info(start)] * (sensor != 'lidar')
    for index, (found, labels) in enumerate(frames):
        stamp = start + index * SECOND // 10
        messages += [tensors(stamp, found, sensor), array(stamp, labels, sensor)]
    return record(path, messages)


def messages_of(path, topic=None):
    with Reader(path) as reader:
        return [
            (connection.topic, connection.msgtype, time, bytes(raw))
            for connection, time, raw in reader.messages()
            if topic in (None, connection.topic)
        ]


def arrays_of(path, topic='/detections'):
    return [read_detections(raw, kind) for _, kind, _, raw in messages_of(path, topic)]


def street(seed, frames=40, sensor='lidar'):
    """Labels, and detections with duplicates and false alarms, whose scores fall with distance."""
    random = np.random.default_rng(seed)

    def box(name):
        if sensor == 'camera':
            corner, size = random.uniform(0, 90, 2), random.uniform(12, 36, 2)
            return np.array([*corner, *(corner + size)])
        if sensor == 'rotated':
            return random.uniform([20, 20, 20, 10, -3], [108, 108, 36, 16, 3])
        size = (4, 2, 1.5) if name == 'Car' else (1, 1, 1.7)
        return np.array(
            [random.uniform(3, 70), random.uniform(-15, 15), -1, *size, random.random()]
        )

    def near(label, spread):
        shift = random.normal(0, spread * (1 if sensor == 'lidar' else 12), 2)
        return label + np.r_[shift, shift if sensor == 'camera' else np.zeros(len(label) - 2)]

    def score(low, high, label):
        fading = 1 - label[0] / 100 if sensor == 'lidar' else 1
        return round(random.uniform(low, high) * fading, 2)  # equal scores, as 8 bits give

    scene = []
    for index in range(frames):
        names = ['Car'] * 4 + ['Pedestrian'] * 2 + ['Cyclist'] * (index % 10 == 0)
        labels = [(name, box(name)) for name in names]
        found = [(name, near(b, 0.08), score(0.5, 1, b)) for name, b in labels[1:]]
        found += [(name, near(b, 0.3), score(0.3, 0.7, b)) for name, b in labels[::2]]
        found += [(name, b := box(name), score(0.1, 0.62, b)) for name in CLASSES * 2]
        scene.append((found, labels))
    return scene
