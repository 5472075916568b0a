"""Every preset, and real frames, through running nodes."""

import time

import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo, PointCloud2

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.core.config import dump_config, presets
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.cloud import tensor_cloud
from test.core.real_sets import REAL_SETS, real_frames
from test.messages.builders import camera_info, header
from test.nodes.frames import ask, assert_equal, connect, contents
from test.nodes.harness import BEST_EFFORT, Peer

KITTI = ('cls_preds', 'box_preds', 'dir_cls_preds')


@pytest.mark.parametrize('preset', presets())
def test_a_preset_gives_what_the_core_gives(preset):
    settings = load_settings(preset, backend='cpu')
    size = {'image_size': [480, 854]} if settings.sensor == 'camera' else {}
    with Peer(settings.sensor).start(config=preset, **size).watch() as peer:
        tensors = planted_frame(settings)
        found = Postprocessor(settings)(tensors, **size)
        assert len(found) > 5
        clouds = peer.listen('boxes', PointCloud2)
        array = connect(peer, tensors, also=lambda: clouds or found.velocities is None)
    assert_equal(array, found, settings.class_names)
    if found.velocities is not None:
        points = np.frombuffer(clouds[-1].data, np.float32).reshape(len(found), -1)
        np.testing.assert_array_equal(points[:, 7:9], found.velocities)


def test_real_kitti_frames_give_the_upstream_boxes(shared):
    frames = [np.load(path) for path in sorted(shared.glob('real/kitti_pillars_int8/0*.npz'))]
    scales = [float(frames[0][f'{name}_scale']) for name in KITTI]
    with Peer('lidar').start(config='pointpillars_kitti', tensor_scales=scales).watch() as peer:
        connect(peer, {name: frames[0][name] for name in KITTI})
        for frame in frames:
            found = contents(ask(peer, {name: frame[name] for name in KITTI}))
            names = np.array(['Car', 'Pedestrian', 'Cyclist'])[frame['default_labels']]
            assert found.class_ids == names.tolist()
            np.testing.assert_allclose(found.scores, frame['default_scores'], atol=1e-6)
            error = found.boxes - frame['default_boxes']
            error[:, 6] = np.angle(np.exp(1j * error[:, 6]))
            np.testing.assert_allclose(error, 0, atol=1e-4)
    assert len(frames) == 24


def test_real_coco_frames_give_the_upstream_boxes(shared):
    frames = [np.load(path) for path in sorted(shared.glob('real/coco_yolov8n/0*.npz'))]
    with Peer('camera').start(config='yolov8', class_id_format='index').watch() as peer:
        peer.advertise('camera_info', CameraInfo)
        peer.advertise()
        for second, frame in enumerate(frames, start=1):
            stamp = header(second)
            messages = {
                'camera_info': camera_info(*frame['image_hw'].tolist(), stamp),
                'tensors': tensor_cloud({'output0': frame['output0']}, stamp),
            }
            array = peer.connect(messages, also=lambda s=stamp: peer.arrays[-1].header == s)
            found = contents(array)
            np.testing.assert_array_equal(found.scores, frame['deploy_scores'])
            # Upstream orders equal scores in its own way.
            rows = np.column_stack([found.boxes, np.array(found.class_ids, int)])
            expected = np.column_stack([frame['deploy_boxes'], frame['deploy_labels']])
            assert np.abs(rows[:, None] - expected).max(2).min(0).max() < 1e-3
    assert len(frames) == 12


@pytest.mark.parametrize('name', REAL_SETS)
def test_real_candidates_give_what_their_whole_frames_give(shared, name, tmp_path):
    frames = list(real_frames(shared, name))
    model, config = frames[0][0], tmp_path / 'model.yaml'
    config.write_text(dump_config(model))
    with Peer(model.sensor).start(config=str(config)).watch() as peer:
        connect(peer, Postprocessor(model).candidates(frames[0][1]))
        for settings, tensors in frames:
            post = Postprocessor(settings)
            kept = post.candidates(tensors, getattr(settings, 'image_size', None))
            assert_equal(ask(peer, kept), post(tensors), settings.class_names)


def test_a_hundred_frames_of_15_mb_at_10_hz_all_arrive():
    tensors = planted_frame(load_settings('pointpillars_kitti'))
    assert sum(tensor.nbytes for tensor in tensors.values()) > 15e6
    with Peer('lidar').start(config='pointpillars_kitti').watch() as peer:
        connect(peer, tensors, qos=BEST_EFFORT)
        began = time.monotonic()
        for second in range(1, 101):
            peer.wait(lambda s=second: time.monotonic() > began + s / 10)
            assert ask(peer, tensors, header(second)).detections
