"""The camera node: where it learns the image's size, and what it does until then."""

import signal
from functools import partial

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Float32MultiArray

from detpost_ros.messages.cloud import tensor_cloud
from test.messages import builders as build
from test.messages.builders import camera_info, header
from test.nodes.frames import ask, connect, contents, yolov8_frame
from test.nodes.harness import BEST_EFFORT, ERROR, Peer

# The whole of a 16:9 image, letterboxed.
FRAME = yolov8_frame((0, 140, 640, 500, 2, 0.9))


def box(array):
    return contents(array).boxes.round(3).tolist()


@pytest.fixture(scope='module')
def peer():
    with Peer('camera').watch() as peer:
        # Here the publishers are first, and the camera has said its one word already.
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        peer.advertise('camera_info', CameraInfo, latched).publish(camera_info(720, 1280))
        peer.advertise()
        peer.start('--params-file', 'config/yolov8.yaml', frame_id='front')
        assert box(connect(peer, FRAME)) == [[0, 0, 1280, 720]]
        yield peer
        assert peer.process.stop(signal.SIGTERM) == 0
        assert 'Traceback' not in peer.process.log


def test_the_transform_is_logged(peer):
    peer.wait_for_log('1280 x 720 at (0, 0) of the image is 640 x 360 at (0, 140)')


@pytest.mark.parametrize(
    ('info', 'corner'),
    [
        (camera_info(1080, 1920), [1920, 1080]),
        (camera_info(2000, 3000, roi=(720, 1280), binning=(2, 2)), [640, 360]),
    ],
)
def test_boxes_follow_camera_info(peer, info, corner):
    peer.advertise('camera_info', CameraInfo, BEST_EFFORT)
    peer.advertise()
    frame = {'camera_info': info, 'tensors': tensor_cloud(FRAME, header(2))}
    peer.connect(frame, also=lambda: box(peer.arrays[-1]) == [[0, 0, *corner]])
    assert contents(peer.arrays[-1]).class_ids == ['car']


def test_another_model_is_refused_with_both_shapes(peer):
    connect(peer, FRAME)
    cloud = tensor_cloud({'out': np.zeros((1, 5, 2100), 'f4')}, header())
    send = partial(peer.publishers['tensors'].publish, cloud)
    status, _ = peer.status(lambda status: '5, 2100' in status.message, send)
    assert status.level == ERROR and '[1, 84, 8400]' in status.message
    assert len(ask(peer, FRAME).detections) == 1


def test_one_image_for_the_one_tensor(peer):
    peer.advertise('tensors', Image)
    image = build.image(FRAME['output0'].astype(np.float16), header(3))
    array = peer.connect({'tensors': image}, also=lambda: peer.arrays[-1].header == image.header)
    assert contents(array).class_ids == ['car']


def test_a_multi_array_gets_the_time_and_frame_id_of_the_node(peer):
    peer.advertise('tensors', Float32MultiArray)
    began = peer.node.get_clock().now().nanoseconds
    frame = {'tensors': build.multi_array(FRAME['output0'])}
    array = peer.connect(frame, also=lambda: peer.arrays[-1].header.frame_id == 'front')
    assert began < contents(array).header.stamp < peer.node.get_clock().now().nanoseconds
    assert contents(array).class_ids == ['car']


def test_without_a_size_it_says_what_it_waits_for():
    pinned = {'input_type': 'cloud', 'input_reliability': 'best_effort'}
    options = {'class_id_format': 'index', 'crop': [0, 0, 1280, 720], 'use_sim_time': 'true'}
    with Peer('camera').start(config='yolov8', **pinned, **options).watch() as peer:
        peer.wait(lambda: peer.node.count_subscribers(f'{peer.namespace}/tensors'))
        peer.status(lambda status: 'camera_info' in status.message)  # with no /clock at all

        def dropped(why):
            publisher.publish(tensor_cloud(FRAME, header()))
            return why in peer.process.log

        publisher = peer.advertise()
        peer.wait(lambda: dropped('no image size, dropped: waiting for'))
        assert peer.set(image_size=[1080, 1920]).successful
        assert box(connect(peer, FRAME)) == [[0, 0, 1280, 720]]
        assert contents(peer.arrays[-1]).class_ids == ['2']

        publisher, info = peer.publishers['tensors'], peer.advertise('camera_info', CameraInfo)
        peer.wait(lambda: info.publish(camera_info(480, 640)) or dropped('reaches outside'))
