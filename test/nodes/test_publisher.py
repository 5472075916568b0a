"""`DetectionPublisher` as a guest in someone else's node."""

import itertools
import signal
import sys
import threading

import numpy as np
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import SetParametersResult
from rclpy.executors import MultiThreadedExecutor
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray

from detpost_ros.core import Postprocessor, SettingsError, load_settings
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.nodes.publisher import DetectionPublisher
from test.messages.builders import camera_info, header
from test.nodes.frames import SMALL_RANGE, contents, kitti_frame, yolov8_frame
from test.nodes.harness import ERROR, OK, Peer

CARS = kitti_frame(0.9, 0.6)
PICTURE = yolov8_frame((0, 140, 640, 500, 2, 0.9))


@pytest.fixture
def peer():
    with Peer('lidar', name='host') as peer:
        peer.reports = peer.listen('/diagnostics', DiagnosticArray)
        yield peer


def host(peer, *arguments, kind=rclpy.node.Node, spins=True, **options):
    arguments = ['--ros-args', *map(str, arguments)]
    node = kind(
        'host', namespace=peer.namespace, context=peer.context, cli_args=arguments, **options
    )
    if spins:
        peer.executor.add_node(node)
    return node


def lidar(node, **settings):
    return DetectionPublisher(node, 'pointpillars_kitti', point_cloud_range=SMALL_RANGE, **settings)


def heard(peer, topic, message_type, publish):
    """Publish until an array comes, and return it."""
    arrays = peer.listen(topic, message_type)
    peer.wait(lambda: arrays or (publish() is None and None))
    return contents(arrays[-1])


def test_overrides_beat_keywords_which_beat_the_config(peer, tmp_path):
    config, file = tmp_path / 'config.yaml', tmp_path / 'params.yaml'
    config.write_text(
        'preset: yolov8\nmodel: mine.onnx\nscore_threshold: 0.1\nnms_threshold: 0.1\nnms_eta: 1\n'
        'keep_top_k: 1\nfront:\n  keep_top_k: 2\nrear:\n  keep_top_k: 3\n'
    )
    file.write_text(
        '/**:\n  ros__parameters:\n    front:\n      class_score_threshold: {car: 0.7}\n'
    )
    node = host(peer, '--params-file', file, '-p', 'front.score_threshold:=1', '-p', 'nms_eta:=0.5')
    front = DetectionPublisher(node, config, name='front', score_threshold=0.2, nms_threshold=0.2)
    expected = {'score_threshold': 1, 'nms_threshold': 0.2, 'class_score_threshold.car': 0.7}
    assert front.post.settings == load_settings('yolov8', keep_top_k=2, **expected)
    assert peer.get('front.keep_top_k') == {'front.keep_top_k': 2}


@pytest.mark.parametrize('automatic', [False, True])
def test_an_override_may_name_the_config(peer, automatic):
    arguments = '-p', 'config:=yolox', '-p', 'keep_top_k:=7', '-p', 'score_treshold:=0.9'
    node = host(peer, *arguments, automatically_declare_parameters_from_overrides=automatic)
    assert DetectionPublisher(node, 'yolov8').post.settings == load_settings('yolox', keep_top_k=7)


def test_parameters_are_live_and_the_host_keeps_its_own(peer):
    node, seen = host(peer, '-p', 'config:=for the host'), []
    node.declare_parameters('', [('gain', 1.0), ('config', '')])

    def own_callback(parameters):
        seen.extend(parameter.name for parameter in parameters)
        return SetParametersResult(successful=all(p.value != 0.75 for p in parameters))

    node.add_on_set_parameters_callback(own_callback)
    detections = lidar(node)
    for changes, is_taken, count in (
        ({'score_threshold': 0.7, 'gain': 2.0}, True, 1),
        ({'score_threshold': 0.1, 'gain': 0.75}, False, 1),  # the host refuses after we agree
        ({'score_threshold': 2.0, 'gain': 3.0}, False, 1),
        ({'voxel_size': [0.32, 0.32, 4.0]}, False, 1),
        ({'voxel_size': [0.16, 0.16, 4.0], 'score_threshold': 1}, True, 0),
    ):
        assert peer.set(**changes).successful == is_taken
        assert len(detections.publish(CARS, header())) == count
    assert repr(peer.get('gain', 'score_threshold')) == "{'gain': 2.0, 'score_threshold': 1.0}"
    assert 'gain' in seen


def test_a_name_that_is_taken_raises_and_leaves_nothing(peer):
    node = host(peer, '-p', 'frame_id:=mine')
    node.declare_parameter('frame_id', '')
    before = peer.get()
    with pytest.raises(SettingsError, match=r"'frame_id'.*name="):
        lidar(node)
    assert peer.get() == before
    lidar(node, name='roof')
    with pytest.raises(SettingsError, match='name='):
        lidar(node, name='roof')


def test_a_bad_frame_gives_none_and_an_error(peer):
    detections = DetectionPublisher(host(peer), 'yolov8')
    nan = np.full((84, 8400), np.nan, np.float32)
    for bad in None, 'text', [], [[1], [2, 3]], {}, np.zeros((5, 2100), np.float32), nan:
        assert detections.publish(bad, header(), (720, 1280)) is None
    for size in None, (0, 5), (1, 2, 3), 7:
        assert detections.publish(PICTURE, header(), size) is None
    status, values = peer.status()
    assert (status.level, values['frames dropped']) == (ERROR, '11')
    assert len(detections.publish(PICTURE, header(), (720, 1280))) == 1


def test_camera_info_gives_the_size_and_the_status_is_ok(peer):
    detections = DetectionPublisher(host(peer), 'yolov8', name='front', max_stamp_age=0)
    seconds = itertools.count(1)
    info = peer.advertise('front/camera_info', CameraInfo)

    def publish():
        info.publish(camera_info(720, 1280))
        return detections.publish(PICTURE, header(next(seconds)))

    found = heard(peer, 'front/detections', Detection2DArray, publish)
    assert found.boxes.tolist() == [[0, 0, 1280, 720]]
    peer.wait(lambda: publish() and any(r.status[0].level == OK for r in peer.reports))


def test_a_lifecycle_node_makes_and_destroys_one_again_and_again(peer):
    class Managed(LifecycleNode):
        def on_configure(self, state):
            self.detections = DetectionPublisher(self, 'yolov8', image_size=[720, 1280])
            return TransitionCallbackReturn.SUCCESS

        def on_cleanup(self, state):
            self.detections.destroy()
            return TransitionCallbackReturn.SUCCESS

    def holdings():
        return peer.get(), *map(list, (node.publishers, node.subscriptions, node.timers))

    node = host(peer, '-p', 'keep_top_k:=7', kind=Managed)
    before, handler = holdings(), signal.getsignal(signal.SIGINT)
    for _ in range(3):
        assert node.trigger_configure() == TransitionCallbackReturn.SUCCESS
        assert peer.get('keep_top_k') == {'keep_top_k': 7} and peer.set(keep_top_k=8).successful
        assert len(node.detections.publish(PICTURE, header())) == 1
        assert node.trigger_cleanup() == TransitionCallbackReturn.SUCCESS
        assert holdings() == before
    assert signal.getsignal(signal.SIGINT) == handler


def test_frames_from_several_threads_each_see_one_whole_set(peer):
    node, executor = host(peer, spins=False), MultiThreadedExecutor(3, context=peer.context)
    detections, frame = lidar(node, keep_top_k=3), kitti_frame(0.9, 0.8, 0.7, 0.6)
    executor.add_node(node)
    counts, stop = [], threading.Event()

    def publish():
        while not stop.wait(0.001):
            counts.append(len(detections.publish(frame, header())))

    threads = [threading.Thread(target=work) for work in (executor.spin, publish, publish)]
    for thread in threads:
        thread.start()
    try:
        # Whole sets give two or three boxes. A mixed one would give one or four.
        for turn in range(30):
            threshold, cap = ((0.75, 4), (0.1, 3))[turn % 2]
            assert peer.set(score_threshold=threshold, keep_top_k=cap).successful
            peer.wait(lambda t=turn: counts[-1:] == [2 + t % 2])
        peer.status(lambda status: status.values)
    finally:
        stop.set()
        executor.shutdown()
        for thread in threads:
            thread.join()
    assert set(counts) == {2, 3}


def test_a_change_from_the_hosts_own_code_applies(peer):
    node = host(peer)
    detections = lidar(node)
    assert node.set_parameters([Parameter('class_score_threshold.Car', value=0.7)])[0].successful
    assert len(detections.publish(CARS, header())) == 1


def test_other_threads_run_while_the_kernels_do():
    post = Postprocessor.from_config('retinanet_torchvision', score_threshold=0)
    frame, in_frame, seen, stop = planted_frame(post.settings), [False], [], threading.Event()
    post(frame)

    def watch():
        while not stop.wait(0.0001):
            seen.append(in_frame[0])

    interval, thread = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)  # so that only a kernel lets the other thread in
    thread.start()
    try:
        for _ in range(200):
            in_frame[0] = True
            post(frame)
            in_frame[0] = False
            if True in seen:
                break
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        thread.join()
    assert True in seen
