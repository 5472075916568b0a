"""Frames for the node tests, and the comparison of an array with the core's result."""

import itertools
import math

import numpy as np
from rclpy.serialization import serialize_message

from detpost_ros.messages.cloud import tensor_cloud
from detpost_ros.messages.detections import read_detections
from test.messages.builders import header, type_name

SMALL_RANGE = [0.0, -5.12, -3.0, 7.68, 5.12, 1.0]  # a grid of 32 x 24

_seconds = itertools.count(1000)


def ask(peer, tensors, stamp=None):
    """Send tensors as a cloud with a stamp of their own, and return their array."""
    stamp = stamp or header(next(_seconds))
    return peer.answer(tensor_cloud(tensors, stamp), stamp)


def connect(peer, tensors, also=lambda: True, qos=10):
    """Make a new publisher, and return an array for it once no other is on its way."""
    peer.advertise(qos=qos)
    stamp = header(next(_seconds))
    frame = {'tensors': tensor_cloud(tensors, stamp)}
    peer.connect(frame, lambda: peer.arrays[-1].header == stamp and also())
    return ask(peer, tensors)  # frames keep their order, so this one follows all repeats


def yolov8_frame(*objects):
    """Plant (x1, y1, x2, y2, label, score) rows in the output of a 640 x 640 model."""
    output = np.zeros((1, 84, 8400), np.float32)
    output[0, :4] = 32 * (not objects)  # all zeros would be a dead engine
    for anchor, (x1, y1, x2, y2, label, score) in enumerate(objects):
        output[0, :4, anchor] = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        output[0, 4 + label, anchor] = score
    return {'output0': output}


def kitti_frame(*scores, rows=32, columns=24):
    """Plant cars with zero residuals along the first column of the grid, eight cells apart."""
    logits = np.full((1, rows, columns, 18), -9, np.float32)
    for index, score in enumerate(scores):
        logits[0, 8 * index, 0, 0] = math.log(score / (1 - score))
    return {
        'cls_preds': logits,
        'box_preds': np.zeros((1, rows, columns, 42), np.float32),
        'dir_cls_preds': np.zeros((1, rows, columns, 12), np.float32),
    }


def contents(array, box_format=None):
    return read_detections(serialize_message(array), type_name(array), box_format)


def assert_equal(array, found, class_ids):
    published = contents(array, found.box_format)
    assert published.class_ids == [class_ids[label] for label in found.labels]
    np.testing.assert_array_equal(published.scores, found.scores)
    np.testing.assert_allclose(published.boxes, found.boxes, atol=1e-9)
