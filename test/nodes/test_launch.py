"""The launch files under `ros2 launch`, and the nodes under `ros2 param`, from a colcon build."""

import contextlib
import os
import re
import shutil
import signal
import sys

import pytest
from isaac_ros_tensor_list_interfaces.msg import TensorList
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray, Detection3DArray

from detpost_ros.core import load_settings
from detpost_ros.messages.cloud import tensor_cloud
from test.messages.builders import camera_info, header, isaac_list
from test.nodes.frames import ask, connect, contents, kitti_frame, yolov8_frame
from test.nodes.harness import ROOT, Peer, Process

pytestmark = pytest.mark.skipif(not shutil.which('ros2'), reason='there is no ros2 command')

CARS = kitti_frame(0.9, 0.6, rows=62, columns=54)
PICTURE = yolov8_frame((0, 140, 640, 500, 2, 0.9), (0, 200, 50, 300, 0, 0.3))


@pytest.fixture(scope='module')
def ros2(tmp_path_factory):
    work = tmp_path_factory.mktemp('workspace')
    bases = '--build-base', work / 'build', '--install-base', work / 'install'
    colcon = [sys.executable, '-m', 'colcon', '--log-base', work / 'log']
    build = Process([*colcon, 'build', '--paths', ROOT, *bases])
    assert build.exit_status() == 0, build.log
    sourced = ['bash', '-c', 'source "$0" && exec ros2 "$@"', work / 'install/setup.bash']
    return lambda *arguments: Process([*sourced, *arguments])


@contextlib.contextmanager
def launched(ros2, sensor, namespace, file, *arguments):
    with Peer(sensor, namespace) as peer:
        peer.process = ros2('launch', 'detpost_ros', f'{file}.launch.py', *arguments)
        yield peer
        assert peer.process.stop() == 0
        assert 'Traceback' not in peer.process.log and 'has died' not in peer.process.log


def test_set_dump_and_reload(ros2, tmp_path):
    def param(verb, *arguments):
        for seconds in 1, 4, 16:  # the command looks for the node for this long, and only once
            process = ros2('param', verb, '--no-daemon', '--spin-time', seconds, node, *arguments)
            if process.exit_status() == 0:
                break
        log = process.log.replace('start_type_description_service failed', '')  # ROS's own
        assert process.exit_status() == 0 and 'failed' not in log, log
        return log

    node, dump = '/lidar/lidar_node', tmp_path / 'dump.yaml'
    with launched(ros2, 'lidar', '/lidar', 'lidar', 'config:=pointpillars_kitti') as peer:
        assert len(connect(peer.watch(), CARS).detections) == 2
        param('set', 'class_score_threshold.Car', '0.7')
        assert len(ask(peer, CARS).detections) == 1
        dump.write_text(param('dump'))
        param('set', 'class_score_threshold.Car', '1')
        assert len(ask(peer, CARS).detections) == 0
        param('load', dump)
        assert len(ask(peer, CARS).detections) == 1
    assert load_settings(dump) == load_settings(
        'pointpillars_kitti', class_score_threshold={'Car': 0.7}
    )
    with launched(ros2, 'lidar', '/lidar', 'lidar', f'config:={dump}') as peer:
        assert len(connect(peer.watch(), CARS).detections) == 1


def test_namespace_topics_size_and_time(ros2):
    arguments = 'namespace:=front', 'tensors:=/net/out', 'detections:=found', 'use_sim_time:=true'
    with launched(ros2, 'camera', '/front', 'camera', *arguments, 'image_size:=[72, 128]') as peer:
        peer.arrays = peer.listen('found', Detection2DArray)
        peer.advertise('/net/out')
        array = peer.connect({'/net/out': tensor_cloud(PICTURE, header())})
        assert contents(array).boxes[0].tolist() == [0, 0, 128, 72]
        assert peer.get('use_sim_time') == {'use_sim_time': True}


def test_both(ros2):
    with launched(ros2, 'camera', '/camera', 'both', 'camera_config:=yolox') as peer:
        assert peer.get('head') == {'head': 'yolox'}
        peer.wait_for_log('ready, waiting for tensors on /lidar/tensors')


def test_the_demo(ros2):
    with launched(ros2, 'camera', '/camera', 'demo', 'rviz:=false') as peer:
        flat = peer.listen('/camera/detections', Detection2DArray)
        solid = peer.listen('/lidar/detections', Detection3DArray)
        peer.wait(lambda: flat and solid and flat[-1].detections and solid[-1].detections)


def test_in_place_of_the_isaac_decoder(ros2):
    with launched(ros2, 'camera', '/', 'isaac_yolov8', 'confidence_threshold:=0.5') as peer:
        peer.arrays = peer.listen('detections_output', Detection2DArray)
        camera = peer.advertise('camera_info', CameraInfo)
        peer.advertise('tensor_sub', TensorList)
        twice = yolov8_frame((0, 140, 640, 500, 2, 0.9), (0, 150, 640, 500, 7, 0.8))
        tensors = isaac_list({'output_tensor': twice['output0']}, header())
        found = contents(peer.connect({'tensor_sub': tensors}))
        assert not camera.get_subscription_count()
        assert (found.class_ids, found.boxes.tolist()) == (['2'], [[0, 140, 640, 500]])
        assert list(peer.get('score_threshold', 'nms_threshold').values()) == [0.5, 0.45]


def test_the_isaac_launch_keeps_a_files_thresholds_and_can_give_the_cameras_pixels(ros2, tmp_path):
    (tmp_path / 'own.yaml').write_text('preset: yolov8\nscore_threshold: 0.6\nnms_threshold: 0.7')
    arguments = f'config:={tmp_path}/own.yaml', 'camera_info:=/camera_info_rect'
    with launched(ros2, 'camera', '/', 'isaac_yolov8', *arguments) as peer:
        assert list(peer.get('score_threshold', 'nms_threshold').values()) == [0.6, 0.7]
        peer.arrays = peer.listen('detections_output', Detection2DArray)
        peer.advertise('camera_info_rect', CameraInfo)
        peer.advertise('tensor_sub', TensorList)
        tensors = isaac_list({'output_tensor': PICTURE['output0']}, header())
        array = peer.connect({'camera_info_rect': camera_info(720, 1280), 'tensor_sub': tensors})
        assert contents(array).boxes.tolist() == [[0, 0, 1280, 720]]


VEHICLE = """
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, LogInfo
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import SetParameter
from launch_ros.substitutions import FindPackageShare

def include(sensor, **arguments):
    file = [FindPackageShare('detpost_ros'), f'/launch/{sensor}.launch.py']
    return IncludeLaunchDescription(file, launch_arguments=arguments.items())

def generate_launch_description():
    return LaunchDescription([
        SetParameter('wheel_base', 2.7),
        include('lidar', config='pointpillars_tao', score_threshold='0.4'),
        include('camera', namespace='front', config='yolox', image_size='[72, 128]'),
        include('camera', namespace='left', config='yolox', score_threshold='0.9'),
        include('camera', nms_threshold='0.2'),
        LogInfo(msg=['the last config was ', LaunchConfiguration('config')]),
    ])
"""


def test_each_included_file_has_its_own_arguments(ros2, tmp_path):
    (tmp_path / 'vehicle.launch.py').write_text(VEHICLE)
    names = 'head', 'score_threshold', 'nms_threshold', 'image_size'
    expected = {
        '/lidar/lidar_node': ['tao', 0.4, 0.01],
        '/front/camera_node': ['yolox', 0.25, 0.45, [72, 128]],
        '/left/camera_node': ['yolox', 0.9, 0.45, []],
        '/camera/camera_node': ['yolov8', 0.25, 0.2, []],
    }
    process = ros2('launch', tmp_path / 'vehicle.launch.py')
    try:
        for node, values in expected.items():
            with Peer('camera', name=node) as peer:
                assert list(peer.get(*names[: len(values)]).values()) == values
    finally:
        process.stop()
    assert 'ignoring wheel_base' in process.log and 'the last config was yolox' in process.log


def test_a_bad_file_ends_the_launch_with_the_cause(ros2, tmp_path):
    (tmp_path / 'tabs.yaml').write_text('/**:\n\tros__parameters:\n')
    process = ros2('launch', 'detpost_ros', 'lidar.launch.py', f'config:={tmp_path}/tabs.yaml')
    process.exit_status()
    assert 'line 2' in process.log and 'tabs' in process.log


def test_cameras_and_respawn(ros2):
    arguments = 'cameras:=[front, rear]', 'respawn:=true', 'camera_image_size:=[72, 128]'
    with Peer('camera', '/camera') as peer:
        peer.process = ros2('launch', 'detpost_ros', 'both.launch.py', *arguments)
        peer.arrays = peer.listen('rear/detections', Detection2DArray)
        peer.advertise('rear/tensors')
        frame = {'rear/tensors': tensor_cloud(PICTURE, header())}
        assert contents(peer.connect(frame)).boxes[0].tolist() == [0, 0, 128, 72]
        first = re.search(r'camera_node-.\]: process started with pid \[(\d+)', peer.process.log)
        os.kill(int(first[1]), signal.SIGTERM)
        peer.wait(lambda: peer.process.log.count('/camera/rear/tensors\n') == 2)
        assert peer.connect(frame).detections


def test_the_example_vehicle(ros2):
    with Peer('camera', '/camera') as peer:
        peer.process = ros2('launch', ROOT / 'examples/vehicle.launch.py')
        peer.wait_for_log('ready, waiting for tensors on /lidar/tensors')
        peer.wait_for_log('/camera/rear_right/tensors')
        thresholds = peer.get('front.score_threshold', 'rear.score_threshold')
        assert list(thresholds.values()) == [0.2, 0.3]
