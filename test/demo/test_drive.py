"""The simulated tensors, decoded by the real core, against the simulated truth."""

import numpy as np
import pytest

from detpost_ros.core import Postprocessor
from detpost_ros.demo import camera
from detpost_ros.demo.drive import PRESETS, Drive
from detpost_ros.demo.street import GROUND


@pytest.fixture(scope='module')
def frames():
    return [Drive(seed).frame(index) for seed in (0, 1) for index in (0, 70, 100_000)]


def test_a_frame_depends_on_its_seed_and_index_alone(frames):
    drive = Drive(0)
    drive.frame(3)
    for sensor, again in drive.frame(70).items():
        first, other_street = frames[1][sensor], frames[4][sensor]
        np.testing.assert_array_equal(again.data, first.data)
        for name, tensor in again.tensors.items():
            np.testing.assert_array_equal(tensor, first.tensors[name])
            assert not np.array_equal(tensor, other_street.tensors[name])


def test_sure_lidar_detections_lie_on_labels_of_their_class(frames):
    post = Postprocessor.from_config(PRESETS['lidar'], backend='cpu', score_threshold=0.75)
    seen = set()
    for frame in frames:
        truth, found = frame['lidar'].truth, post(frame['lidar'].tensors)
        for box, label in zip(found.boxes, found.labels):
            nearest = np.linalg.norm(truth.boxes[:, :2] - box[:2], axis=1).argmin()
            assert post.settings.class_names[label] == truth.class_names[nearest]
            np.testing.assert_allclose(box[:6], truth.boxes[nearest, :6], atol=0.4)
            assert np.cos(box[6] - truth.boxes[nearest, 6]) > 0.99
            seen.add(truth.class_names[nearest])
    assert seen == {'Car', 'Pedestrian', 'Cyclist'}


def test_sure_camera_detections_lie_on_labels_of_their_class(frames):
    post = Postprocessor.from_config(
        PRESETS['camera'], backend='cpu', score_threshold=0.75, nms_threshold=0.4
    )
    seen = set()
    for frame in frames:
        truth = frame['camera'].truth
        found = post(frame['camera'].tensors, image_size=(camera.HEIGHT, camera.WIDTH))
        for box, label in zip(found.boxes, found.labels):
            errors = np.abs(truth.boxes - box).max(axis=1)
            assert post.settings.class_names[label] == truth.class_names[errors.argmin()]
            assert errors.min() < 0.2 * (box[2:] - box[:2]).max()
            seen.add(truth.class_names[errors.argmin()])
    assert seen == {'car', 'person', 'bicycle'}


def test_every_lidar_label_holds_points_of_the_scan(frames):
    for frame in frames:
        points = frame['lidar'].data
        assert points[:, 2].min() > GROUND - 0.1
        for *centre, length, width, height, yaw in frame['lidar'].truth.boxes:
            offsets = points - centre
            turned = (offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(-1j * yaw)
            local = np.abs([turned.real, turned.imag, offsets[:, 2]]).T
            assert (local < np.array([length, width, height]) / 2 + 0.1).all(axis=1).any()
