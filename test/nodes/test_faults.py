"""What a running node says about frames, stamps and transports that are not right."""

import itertools
import signal
import sys
import time

import numpy as np
import pytest
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Float32MultiArray

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.messages.tensors import read_tensors
from detpost_ros.nodes import transport
from detpost_ros.nodes.sources import values_for
from test.messages import builders as build
from test.messages.builders import camera_info, header
from test.nodes.frames import SMALL_RANGE, ask, connect, contents, kitti_frame, yolov8_frame
from test.nodes.harness import BEST_EFFORT, ERROR, OK, WARN, Peer, Process

OVERRIDES = {'config': 'pointpillars_kitti', 'point_cloud_range': SMALL_RANGE, 'time_budget': 0}
POST = Postprocessor(load_settings('pointpillars_kitti', point_cloud_range=SMALL_RANGE))
CARS = kitti_frame(0.9, 0.6, 0.07)


@pytest.fixture(scope='module')
def running():
    with Peer('lidar').start(wheel_base=2.7, stale_timeout=0, **OVERRIDES).watch() as peer:
        yield peer


@pytest.fixture
def peer(running):
    running.withdraw()
    connect(running, kitti_frame())
    yield running
    running.withdraw()
    connect(running, kitti_frame())
    assert running.set(score_threshold=0.1, keep_top_k=500, max_stamp_age=5).successful


def says(peer, text, send):
    """Send frames until the status has a text, and return it."""
    peer.reports.clear()

    def found():
        send()
        time.sleep(0.02)
        return next((s for r in peer.reports for s in r.status if text in s.message), None)

    return peer.wait(found)


def test_another_programs_parameter_is_a_warning_and_a_near_miss_is_not(peer):
    assert 'ignoring wheel_base' in peer.process.log
    for name in 'score_treshold', 'nms_thresh0ld', 'center_range':
        with pytest.raises(ValueError, match='did you mean'):
            values_for('lidar', {name: 0.5}, print)


def test_a_tight_cap_is_named(peer):
    assert peer.set(keep_top_k=1).successful
    assert says(peer, 'keep_top_k cuts', lambda: ask(peer, CARS)).level >= WARN


def test_frozen_and_old_stamps(peer):
    says(peer, 'frozen', lambda: ask(peer, CARS, header(77)))
    status = says(peer, 'behind', lambda: ask(peer, CARS, header(time.time() - 30)))
    peer.wait(lambda: ask(peer, CARS, header(time.time() - 30)) and len(peer.reports) > 1)
    values = {pair.key: pair.value for pair in peer.reports[-1].status[0].values}
    assert status.level >= WARN and float(values['stamp age (s)']) == pytest.approx(30, abs=3)


def test_a_silent_best_effort_publisher_costs_no_frame(peer):
    seconds, sent = itertools.count(5000), []

    def stream_until(text, times):
        def send():
            sent.append(next(seconds))
            ask(peer, CARS, header(sent[-1]))  # which waits for each frame's array
            heard.extend(array.header.stamp.sec for array in peer.arrays)

        peer.wait(lambda: send() or peer.process.log.count(text) > times)
        for _ in range(50):
            send()

    heard, log = [], peer.process.log
    silent = peer.node.create_publisher(PointCloud2, 'tensors', BEST_EFFORT)
    stream_until(', best_effort', log.count(', best_effort'))
    peer.node.destroy_publisher(silent)
    stream_until(', reliable', log.count(', reliable'))
    assert heard == sent


def test_losses_and_delay_under_overload():
    with Peer('lidar').start(max_stamp_age=0, **OVERRIDES).watch() as peer:
        connect(peer, CARS, qos=1)
        before = peer.status()[1]
        for burst in range(12):  # stamps alone would show no loss, since each burst has one
            peer.process.popen.send_signal(signal.SIGSTOP)
            for _ in range(20):
                peer.publishers['tensors'].publish(tensor_cloud(CARS, header(burst)))
            time.sleep(0.1)
            peer.process.popen.send_signal(signal.SIGCONT)
            ask(peer, CARS, header(burst + 0.5))
        status, values = peer.status()
        came, lost = (
            int(values[key]) - int(before[key])
            for key in ('frames received', 'frames lost before arrival')
        )
        assert came < 200 and lost == 12 * 21 - came
        assert status.level == WARN and 'lost' in status.message
        assert float(values['latency p99 (ms)']) > 100


def test_topics_without_stamps_are_not_joined(peer):
    peer.withdraw()
    images = {f'tensors/{name}': build.image(CARS[name], header(0)) for name in CARS}
    publishers = {topic: peer.advertise(topic, Image) for topic in images}
    peer.arrays.clear()
    status = says(peer, 'Stamp all', lambda: [publishers[t].publish(images[t]) for t in images])
    assert status.level == ERROR and not peer.arrays


def test_candidates_go_out_while_they_have_a_subscriber(peer):
    clouds = peer.listen('candidates', PointCloud2)
    peer.wait(lambda: ask(peer, CARS) and clouds)
    kept = read_tensors(serialize_message(clouds[-1]), POINT_CLOUD).tensors
    np.testing.assert_array_equal(POST(kept).boxes, POST(CARS).boxes)


@pytest.mark.parametrize('make', [None, build.isaac_list, build.isaac5_list])
def test_candidates_come_in_with_no_setting(peer, make):
    kept, stamp = POST.candidates(CARS), header(7)
    message = make(kept, stamp) if make else tensor_cloud(kept, stamp)
    peer.advertise('tensors', type(message) if make else PointCloud2)
    array = peer.connect({'tensors': message}, also=lambda: peer.arrays[-1].header == stamp)
    np.testing.assert_array_equal(contents(array).scores, POST(CARS).scores)


def test_a_threshold_under_the_floor(peer):
    kept = POST.candidates(CARS)
    ask(peer, kept)
    result = peer.set(score_threshold=0.01)
    assert not result.successful and 'floor' in result.reason
    assert peer.set(score_threshold=0.06).successful and len(ask(peer, kept).detections) == 3
    ask(peer, CARS)
    assert peer.set(score_threshold=0.01).successful
    status = says(peer, 'floor serves', lambda: ask(peer, kept))
    assert '0.01 is under' in status.message and '0.05' in status.message


def test_a_whole_file_loads_at_once(peer, tmp_path):
    def load(text):
        (tmp_path / 'tuned.yaml').write_text(text)
        command = ['-m', 'detpost_ros.cli', 'load', f'{peer.namespace}/lidar_node']
        process = Process([sys.executable, *command, tmp_path / 'tuned.yaml', '--timeout', 200])
        return process.exit_status(), process.log

    assert load('distance_bins: [4]\ndistance_score_thresholds: [0.7, 1]')[0] == 0
    bins = 'distance_bins: [3, 9]\ndistance_score_thresholds: [0.5, 0.95, 1]\n'
    assert load(f'preset: pointpillars_kitti\n{bins}')[0] == 0
    assert len(ask(peer, CARS).detections) == 1
    status, log = load('score_threshold: 0.9\nvoxel_size: [0.32, 0.32, 4]')
    assert status == 1 and 'unchanged' in log and peer.get('score_threshold').popitem()[1] == 0.1
    assert 'detpost load' in peer.set(preset='yolov8').reason
    assert 'detpost load' in peer.set(distance_bins=[5.0]).reason
    assert peer.set(distance_bins=[], distance_score_thresholds=[], time_budget=0).successful


def test_a_camera_node_keeps_its_doubts():
    picture, units = (
        yolov8_frame((0, 140, 640, 500, 2, 0.9)),
        yolov8_frame((0.3, 0.4, 0.6, 0.5, 2, 0.9)),
    )
    quiet = {'max_stamp_age': 0, 'time_budget': 0, 'stale_timeout': 0}
    with Peer('camera').start(config='yolov8', image_size=[360, 640], **quiet).watch() as peer:
        connect(peer, picture)
        publisher = peer.publishers['tensors']
        says(peer, 'all 0', lambda: publisher.publish(tensor_cloud(zeros(picture), header())))
        peer.status(lambda status: status.level == OK)  # a dead frame leaves no mark

        info = peer.advertise('camera_info', CameraInfo)
        for camera, text, corner in (
            ('rear', 'but camera_info', 640),
            ('sensor', '1280 x 720', 1280),
        ):
            message = camera_info(720, 1280, header(1, camera))
            says(peer, text, lambda m=message: info.publish(m) or ask(peer, picture))
            assert contents(ask(peer, picture)).boxes[0, 2] == corner

        says(peer, 'from 0 to 1', lambda: publisher.publish(tensor_cloud(units, header())))
        assert len(ask(peer, picture).detections) == 1
        status, _ = peer.status(lambda status: status.level == WARN and '; ' not in status.message)
        assert 'config does not fit' in status.message

        publisher = peer.advertise('tensors', Float32MultiArray)
        array = build.multi_array(picture['output0'])
        says(peer, 'no frame_id', lambda: publisher.publish(array))


def zeros(tensors):
    return {name: np.zeros_like(tensor) for name, tensor in tensors.items()}


@pytest.mark.parametrize(
    ('profile', 'free', 'cause'),
    [('SHM', 2**26, '64 MB free'), ('UDPv4', 2**30, 'only UDP'), ('SHM', 2**30, None)],
)
def test_a_publisher_is_told_why_its_frames_would_vanish(tmp_path, profile, free, cause):
    path = tmp_path / 'profile.xml'
    path.write_text(transport.PROFILE.read_text().replace('>SHM<', f'>{profile}<'))
    script = (
        'import shutil, types; from detpost_ros.nodes import transport\n'
        f'shutil.disk_usage = lambda _: types.SimpleNamespace(free={free})\n'
        'transport.prepare_for_large_frames()'
    )
    process = Process([sys.executable, '-c', script], {'FASTRTPS_DEFAULT_PROFILES_FILE': str(path)})
    assert process.exit_status() == 0 and (cause in process.log if cause else not process.log)
