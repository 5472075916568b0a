"""`DetectionPublisher` with batches, and with several cameras in a host node."""

import numpy as np
import pytest
from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, PointCloud2
from vision_msgs.msg import Detection2DArray, Detection3DArray

from detpost_ros.core import Postprocessor, SettingsError, load_settings
from detpost_ros.nodes.publisher import DetectionPublisher
from test.core.reference import frames
from test.cuda import mock_driver, places
from test.messages.builders import camera_info, header
from test.nodes.frames import contents, yolov8_frame
from test.nodes.harness import ERROR, WARN
from test.nodes.test_publisher import CARS, heard, host, lidar, peer  # noqa: F401

# ruff: noqa: F811

CAMERAS = ['front', 'left', 'rear']
SIZE = (720, 1280)
IMAGE = yolov8_frame((0, 140, 640, 500, 2, 0.9), (100, 200, 200, 300, 0, 0.4))['output0']
BATCH = IMAGE.repeat(3, axis=0)


def count_detections(publisher, batch=BATCH):
    results = publisher.publish(batch, header(), SIZE)
    return [None if result is None else len(result) for result in results]


def receive_arrays(peer, names, publish):
    """Publish until each camera's topic has an array, and return the latest ones."""
    arrays = [peer.listen(f'{name}/detections', Detection2DArray) for name in names]
    peer.wait(lambda: all(arrays) or (publish() and None))
    return [received[-1] for received in arrays]


def wait_for_status(peer, camera, text, cause):
    return peer.status(lambda s: f' {camera}/' in s.name and text in s.message, cause)[0]


@pytest.mark.parametrize('memory', ['host', 'gpu'])
def test_lidar_and_six_cameras_publish_the_references(peer, shared, memory):
    put = np.asarray
    if memory == 'gpu':
        with places.gpu() as gpu:
            put = gpu.put
    node, tensor_names = host(peer), ('cls_preds', 'box_preds', 'dir_cls_preds')
    scan = np.load(shared / 'real/kitti_pillars_int8/000001.npz')
    scales = [float(scan[f'{name}_scale']) for name in tensor_names]
    roof = DetectionPublisher(node, 'pointpillars_kitti', name='roof', tensor_scales=scales)
    names = [f'camera{index}' for index in range(6)]
    cameras = DetectionPublisher(node, 'yolov8', cameras=names)
    mock_driver.calls.clear()

    tensors = [put(scan[name]) for name in tensor_names]
    lidar_result = heard(
        peer, 'roof/detections', Detection3DArray, lambda: roof.publish(tensors, header())
    )
    np.testing.assert_allclose(lidar_result.boxes[:, :6], scan['default_boxes'][:, :6], atol=1e-4)

    images = [image for _, image in frames(shared, 'coco_yolov8n')][:6]
    batch = put(np.concatenate([image['output0'] for image in images]))
    headers = [header(index, f'{name}_optical') for index, name in enumerate(names)]
    sizes = [image['image_hw'] for image in images]
    arrays = receive_arrays(peer, names, lambda: cameras.publish_batch(batch, headers, sizes))
    for array, image, expected_header in zip(arrays, images, headers, strict=True):
        assert array.header == expected_header
        result = contents(array)
        np.testing.assert_array_equal(result.scores, image['deploy_scores'])
        assert np.abs(result.boxes[:, None] - image['deploy_boxes']).max(2).min(0).max() < 1e-3

    backend = 'cuda' if memory == 'gpu' else 'cpu'
    assert roof.post.backend == backend and not mock_driver.downloaded_bytes()
    for name in names:
        peer.status(lambda s, n=name: f': {n}/' in s.name and s.hardware_id == backend)
    if memory == 'gpu' and mock_driver.is_installed:
        mock_driver.calls.clear()
        cameras.publish_batch(batch, headers, sizes)
        expected_calls = [*['cuLaunchKernel'] * 4, 'cudaStreamSynchronize']
        assert [call[0] for call in mock_driver.calls] == expected_calls


@pytest.mark.parametrize('source', ['keywords', 'settings', 'file', 'overrides'])
def test_cameras_and_their_thresholds_come_from_any_source(peer, tmp_path, source):
    config, keywords, arguments = 'yolov8', {}, ()
    if source in ('keywords', 'settings'):
        keywords = {'cameras': CAMERAS, 'rear.score_threshold': 0.5}
        config = load_settings(config) if source == 'settings' else config
    elif source == 'file':
        config = tmp_path / 'config.yaml'
        config.write_text(f'preset: yolov8\ncameras: {CAMERAS}\nrear: {{score_threshold: 0.5}}\n')
    else:
        arguments = '-p', f'cameras:={CAMERAS}', '-p', 'rear.score_threshold:=0.5'
    publisher = DetectionPublisher(host(peer, *arguments), config, **keywords)
    assert count_detections(publisher) == [2, 2, 1]
    assert peer.set(score_threshold=0.95).successful
    assert count_detections(publisher) == [0, 0, 1]
    assert publisher.post.settings.score_threshold == 0.95


def test_a_name_or_no_cameras_serves_one_camera(peer, tmp_path):
    config = tmp_path / 'config.yaml'
    config.write_text(f'preset: yolov8\ncameras: {CAMERAS}\nrear: {{score_threshold: 0.5}}\n')
    node = host(peer)
    assert len(DetectionPublisher(node, config, name='rear').publish(IMAGE, header(), SIZE)) == 1
    assert len(DetectionPublisher(host(peer), config, cameras=[]).publish(IMAGE, None, SIZE)) == 2


def test_cameras_follow_the_node_until_they_are_set(peer):
    node = host(peer)
    node.add_on_set_parameters_callback(
        lambda parameters: SetParametersResult(successful=all(p.value != 0.75 for p in parameters))
    )
    publisher = DetectionPublisher(node, 'yolov8', cameras=CAMERAS)
    assert peer.set(**{'left.score_threshold': 0.25}).successful
    assert not peer.set(**{'rear.score_threshold': 0.75}).successful  # so it still follows
    assert not peer.set(score_threshold=2.0).successful
    assert node.set_parameters([Parameter('score_threshold', value=0.5)])[0].successful
    assert count_detections(publisher) == [1, 2, 1]
    assert list(peer.get(*(f'{name}.score_threshold' for name in CAMERAS)).values()) == [
        0.5,
        0.25,
        0.5,
    ]


def test_bad_image_costs_no_other_camera_its_result(peer):
    publisher = DetectionPublisher(host(peer), 'yolov8', cameras=CAMERAS)
    batch = np.concatenate([IMAGE, IMAGE * 0, IMAGE])
    assert count_detections(publisher, batch) == [2, None, 2]
    status = wait_for_status(peer, 'left', 'all 0', lambda: count_detections(publisher, batch))
    assert status.level == ERROR
    results = publisher.publish_batch(BATCH, [header()] * 3, [SIZE, (0, 5), None])
    assert [result is None for result in results] == [False, True, True]


@pytest.mark.parametrize(
    ('tensors', 'header_count', 'size_count', 'message'),
    [
        (BATCH[:2], 3, 3, 'each of the 3 cameras, got 2'),
        (IMAGE[0], 3, 3, 'a batch of 84'),
        (None, 3, 3, 'same first axis'),
        (BATCH, 2, 3, 'headers must have one for each'),
        (BATCH, 3, 4, 'image_sizes must have one'),
    ],
)
def test_bad_batch_is_an_error_for_every_camera(peer, tensors, header_count, size_count, message):
    publisher = DetectionPublisher(host(peer), 'yolov8', cameras=CAMERAS)
    arguments = tensors, [header()] * header_count, [SIZE] * size_count
    assert publisher.publish_batch(*arguments) == [None] * 3
    status = wait_for_status(peer, 'rear', message, lambda: publisher.publish_batch(*arguments))
    assert status.level == ERROR


def test_camera_info_gives_each_camera_its_size_and_frame(peer):
    keywords = {'cameras': CAMERAS, 'image_size': [360, 640], 'left.frame_id': 'left_optical'}
    publisher = DetectionPublisher(host(peer), 'yolov8', **keywords)
    info = peer.advertise('front/camera_info', CameraInfo)

    def is_size_known():
        info.publish(camera_info(*SIZE, header(0, 'front_optical')))
        return publisher.publish(BATCH, header(1, 'rig'))[0].boxes[0, 2] == 1280

    peer.wait(is_size_known)
    arrays = receive_arrays(peer, CAMERAS, lambda: publisher.publish(BATCH, header(1, 'rig')))
    assert [array.header.frame_id for array in arrays] == ['front_optical', 'left_optical', 'rig']
    assert [contents(array).boxes[0, 2] for array in arrays] == [1280, 640, 640]
    crossed = [None, header(1, 'front_optical'), None]
    status = wait_for_status(
        peer, 'left', "front's camera", lambda: publisher.publish_batch(BATCH, crossed)
    )
    assert status.level >= WARN


def test_batches_of_candidates_go_in_and_out(peer):
    publisher = DetectionPublisher(host(peer), 'yolov8', cameras=CAMERAS)
    publisher.warm_up(BATCH)
    clouds = peer.listen('rear/candidates', PointCloud2)
    peer.wait(lambda: count_detections(publisher) and clouds)
    candidates = Postprocessor.from_config('yolov8').candidates(IMAGE)
    batch = {name: np.stack([array] * 3) for name, array in candidates.items()}
    assert count_detections(publisher, batch) == [2, 2, 2]


def test_without_cameras_a_batch_goes_to_one_topic(peer):
    publisher, arrays = lidar(host(peer)), peer.listen('detections', Detection3DArray)
    batch = {name: tensor.repeat(2, axis=0) for name, tensor in CARS.items()}
    headers = [header(1, 'left'), header(1, 'right')]
    peer.wait(
        lambda: (
            [*map(len, publisher.publish_batch(batch, headers))] == [2, 2]
            and {array.header.frame_id for array in arrays} == {'left', 'right'}
        )
    )
    assert publisher.publish_batch(batch, headers[:1]) == [None]


def test_destroy_and_a_failed_start_leave_nothing(peer):
    node = host(peer)

    def list_entities():
        return peer.get(), *map(list, (node.publishers, node.subscriptions, node.timers))

    before = list_entities()
    DetectionPublisher(node, 'yolov8', cameras=CAMERAS).destroy()
    assert list_entities() == before
    DetectionPublisher(node, 'yolov8', name='rear')
    before = list_entities()
    with pytest.raises(SettingsError, match=r"'rear\."):
        DetectionPublisher(node, 'yolov8', cameras=CAMERAS)
    assert list_entities() == before
