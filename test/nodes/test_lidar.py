"""One running lidar node: its outputs, its inputs and its parameters."""

import itertools
import signal
from functools import partial

import numpy as np
import pytest
from rcl_interfaces import srv
from rcl_interfaces.msg import ParameterType
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import String
from vision_msgs.msg import LabelInfo
from visualization_msgs.msg import Marker, MarkerArray

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.cloud import tensor_cloud
from test.messages import builders as build
from test.messages.builders import header
from test.nodes.frames import SMALL_RANGE, ask, assert_equal, connect, contents, kitti_frame
from test.nodes.harness import BEST_EFFORT, ERROR, OK, WARN, Peer

OVERRIDES = {'point_cloud_range': SMALL_RANGE, 'backend': 'cpu'}
SETTINGS = load_settings('pointpillars_kitti', **OVERRIDES)


@pytest.fixture(scope='module')
def running():
    with Peer('lidar').start(config='pointpillars_kitti', **OVERRIDES).watch() as peer:
        peer.wait_for_log('ready')  # here the node is first, and its publishers come later
        yield peer
        assert peer.process.stop(signal.SIGINT) == 0
        assert 'Traceback' not in peer.process.log


@pytest.fixture
def peer(running):
    running.withdraw()
    connect(running, kitti_frame())
    yield running
    defaults = {'score_threshold': 0.1, 'keep_top_k': 500, 'time_budget': 0.1}
    assert running.set(**defaults, max_stamp_age=5.0).successful


def test_the_array_and_each_detection_carry_the_header(peer):
    stamp = header(1_590_000_000.5, 'velodyne')
    array = ask(peer, kitti_frame(0.9, 0.6), stamp)
    assert [detection.header for detection in array.detections] == [stamp, stamp]
    car = contents(array)
    assert car.class_ids == ['Car', 'Car']
    np.testing.assert_allclose(car.scores, [0.9, 0.6], atol=1e-6)
    np.testing.assert_allclose(car.boxes[0, :6], [0, -5.12, -1, 3.9, 1.6, 1.56], atol=1e-5)


def test_a_looping_bag(peer):
    for second in 10, 11, 0.5:
        assert len(ask(peer, kitti_frame(0.9), header(second)).detections) == 1


def test_markers_and_boxes_follow_the_detections(peer):
    markers, clouds = peer.listen('markers', MarkerArray), peer.listen('boxes', PointCloud2)
    connect(peer, kitti_frame(), also=lambda: markers and clouds)
    for count in 3, 1, 0:
        stamp = header(20 + count)
        assert len(ask(peer, kitti_frame(*[0.9] * count), stamp).detections) == count
        peer.wait(lambda s=stamp: clouds[-1].header == markers[-1].markers[0].header == s)
        actions = [marker.action for marker in markers[-1].markers]
        assert actions == [Marker.DELETEALL] + [Marker.ADD] * 3 * count
        assert clouds[-1].width == count


def test_label_info_waits_for_late_subscribers_and_follows_the_threshold(peer):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    infos = peer.listen('label_info', LabelInfo, latched)
    names = [entry.class_name for entry in peer.wait(lambda: infos)[0].class_map]
    assert names == ['Car', 'Pedestrian', 'Cyclist']
    assert peer.set(score_threshold=0.75).successful
    peer.wait(lambda: infos[-1].threshold == 0.75)


@pytest.mark.parametrize(
    ('make', 'qos'),
    [(build.isaac_list, 10), (build.isaac5_list, BEST_EFFORT), (build.grid_cloud, BEST_EFFORT)],
)
def test_the_publisher_returns_with_another_type_and_reliability(peer, make, qos):
    tensors = planted_frame(SETTINGS, objects=3, seed=1)
    message = make(tensors, header(7))
    peer.advertise('tensors', type(message), qos)
    peer.connect({'tensors': message}, also=lambda: peer.arrays[-1].header == message.header)
    assert peer.arrays[-1].detections
    assert_equal(peer.arrays[-1], Postprocessor(SETTINGS)(tensors), SETTINGS.class_names)


def test_a_topic_for_each_tensor_and_one_that_stalls(peer):
    frame, early, late = kitti_frame(0.9), range(5, 10**6), range(10**6, 10**7)

    def send(names, second):
        for name in names:
            peer.publishers[f'tensors/{name}'].publish(build.image(frame[name], header(second)))

    def joined(seconds):
        fresh = iter(seconds)  # a repeated stamp would be refused

        def answers():
            send(frame, next(fresh))
            return [array for array in peer.arrays if array.header.stamp.sec in seconds]

        return peer.wait(answers)[-1]

    def stalled():
        send(['cls_preds', 'box_preds'], next(later))
        text = f'came on {peer.namespace}/tensors/dir_cls_preds'
        told = [s for report in peer.reports for s in report.status if text in s.message]
        return text in peer.process.log and told

    peer.withdraw()
    peer.arrays.clear()
    for name in frame:
        peer.advertise(f'tensors/{name}', Image)
    assert len(joined(late).detections) == 1
    peer.reports.clear()
    later = itertools.count(late.stop)
    status = peer.wait(stalled)[0]
    assert status.level == ERROR and 'incomplete frame' in status.message
    assert len(joined(early).detections) == 1


def test_a_topic_of_another_type_is_reported(peer):
    peer.advertise('tensors', String)
    status, _ = peer.status(lambda status: 'std_msgs/msg/String' in status.message)
    assert status.level == ERROR


def test_bad_frames_give_an_error_and_no_array(peer):
    good = kitti_frame(0.9)
    bad = {
        '[32, 24, 41]': {**good, 'box_preds': good['box_preds'][..., :41]},
        "no tensor 'box_preds'": {'cls_preds': good['cls_preds'], 'boxes': good['box_preds']},
        'is float64': {**good, 'box_preds': good['box_preds'].astype(np.float64)},
        'are NaN': {**good, 'cls_preds': good['cls_preds'] * np.nan},
    }
    bad = {text: tensor_cloud(tensors, header(40)) for text, tensors in bad.items()}
    bad['not a whole sensor_msgs/msg/PointCloud2'] = tensor_cloud(good, header(40))[:-100]
    dropped = int(peer.status()[1].get('frames dropped: bad frame', 0))
    peer.arrays.clear()
    for text, message in bad.items():
        send = partial(peer.publishers['tensors'].publish, message)
        status, values = peer.status(lambda status, text=text: text in status.message, send)
        assert not peer.arrays
        assert len(ask(peer, good).detections) == 1 and len(peer.arrays) == 1
        peer.arrays.clear()
    assert 'box_preds [1, 32, 24, 42]' in peer.process.log
    assert (status.level, int(values['frames dropped: bad frame'])) == (ERROR, dropped + len(bad))


def test_diagnostics_warn_go_stale_and_recover(peer):
    frame = kitti_frame(0.9, 0.8, 0.7)
    frame['box_preds'][0, 0] = np.nan
    assert peer.set(keep_top_k=1, time_budget=1e-9).successful
    send = partial(ask, peer, frame)
    status, values = peer.status(lambda status: 'non-finite' in status.message, send)
    np.testing.assert_allclose(contents(peer.arrays[-1]).scores, [0.8], atol=1e-6)
    assert status.level >= WARN and 'time budget' in status.message
    assert int(values['non-finite values']) > 0 and int(values['candidates cut by a cap']) > 0
    assert values['backend'] == 'cpu'
    assert 0 < float(values['latency median (ms)']) <= float(values['latency p99 (ms)'])

    peer.status(lambda status: status.level == ERROR and 'stale' in status.message)
    assert peer.set(time_budget=0, max_stamp_age=0).successful
    peer.reports.clear()
    peer.wait(
        lambda: ask(peer, kitti_frame()) and any(r.status[0].level == OK for r in peer.reports)
    )


def test_in_a_flood_the_newest_frame_wins(peer):
    peer.process.popen.send_signal(signal.SIGSTOP)
    try:
        peer.arrays.clear()
        for second in range(100, 200):
            peer.publishers['tensors'].publish(tensor_cloud(kitti_frame(0.9), header(second)))
    finally:
        peer.process.popen.send_signal(signal.SIGCONT)
    peer.wait(lambda: peer.arrays and peer.arrays[-1].header == header(199))
    seconds = [array.header.stamp.sec for array in peer.arrays]
    assert seconds == sorted(seconds)


def test_a_tunable_takes_effect_at_the_next_frame(peer):
    for threshold, count in (0.5, 1), (0.7, 0), (0.5, 1), (1, 0):
        assert peer.set(score_threshold=threshold).successful
        assert len(ask(peer, kitti_frame(0.6)).detections) == count
    assert repr(peer.get('score_threshold')) == "{'score_threshold': 1.0}"


def test_thresholds_by_class_and_distance(peer):
    frame = kitti_frame(0.6, 0.6)  # at 5.12 m and 2.48 m
    by_class = 'class_distance_score_thresholds.Car'
    assert peer.set(distance_bins=[4], **{by_class: [0.5, 0.7]}).successful
    assert contents(ask(peer, frame)).boxes[:, 1] == pytest.approx([-2.477], abs=1e-3)
    assert peer.set(distance_bins=[], **{by_class: []}).successful
    assert len(ask(peer, frame).detections) == 2


@pytest.mark.parametrize(
    ('changes', 'reason'),
    [
        ({'score_threshold': 1.5}, 'from 0 to 1; got 1.5'),
        ({'score_threshold': float('nan')}, 'must be a number'),
        ({'score_threshold': None}, 'cannot be unset'),
        ({'score_threshold': 0.95, 'keep_top_k': 0}, 'keep_top_k'),
        ({'score_threshold': 0.95, 'voxel_size': [0.32, 0.32, 4.0]}, 'read-only'),
        ({'score_threshold': 0.95, 'use_sim_time': 3}, 'type'),
        ({'score_treshold': 0.95}, "did you mean 'score_threshold'"),
        ({'class_score_threshold.Cra': 0.95}, "did you mean 'Car'"),
        ({'distance_score_thresholds': [0.95, 0.95]}, 'a value for each'),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(peer, changes, reason):
    before = peer.get()
    result = peer.set(**changes)
    assert not result.successful and reason in result.reason
    assert peer.get() == before
    assert len(ask(peer, kitti_frame(0.9)).detections) == 1


def test_every_setting_is_a_described_parameter(peer):
    expected = SETTINGS.flat()
    assert peer.get(*expected) == expected
    answer = peer.call(srv.DescribeParameters, 'describe_parameters', names=list(expected))
    described = {descriptor.name: descriptor for descriptor in answer.descriptors}
    assert all(described[name].description for name in expected)
    assert described['voxel_size'].read_only and described['tensor_scales'].read_only
    assert not described['nms_threshold'].read_only
    assert described['nms_threshold'].floating_point_range[0].to_value == 1
    assert described['distance_bins'].type == ParameterType.PARAMETER_DOUBLE_ARRAY
    assert peer.set(**expected).successful  # as `ros2 param load` of a dump does


def test_each_frame_sees_one_whole_set_in_a_storm_of_changes(peer):
    # Whole sets give two or three boxes. A mixed one would give one or four.
    sets = [{'score_threshold': 0.85, 'keep_top_k': 4}, {'score_threshold': 0.1, 'keep_top_k': 3}]
    sets[0]['class_score_threshold.Car'], sets[1]['class_score_threshold.Car'] = 0.75, -1.0
    frame = kitti_frame(0.9, 0.8, 0.7, 0.6)
    assert peer.set(**sets[0]).successful
    client = peer.node.create_client(
        srv.SetParametersAtomically, 'lidar_node/set_parameters_atomically'
    )
    peer.wait(client.service_is_ready)
    requests = [
        srv.SetParametersAtomically.Request(
            parameters=[Parameter(name, value=v).to_parameter_msg() for name, v in values.items()]
        )
        for values in sets
    ]
    counts = []
    for turn in range(100):
        for step in range(3):
            client.call_async(requests[(turn + step) % 2])
        counts.append(len(ask(peer, frame).detections))
    assert set(counts) == {2, 3}
    assert peer.set(**sets[1]).successful
