"""Several cameras in one node."""

import itertools
from functools import partial

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from detpost_ros.core import Detections, Postprocessor, SettingsError
from detpost_ros.core.config import cameras_from, read_config
from detpost_ros.messages.cloud import tensor_cloud
from detpost_ros.nodes.sources import values_for
from test.core.reference import assert_same, clipped, frames
from test.messages.builders import camera_info, header
from test.nodes.frames import contents, yolov8_frame
from test.nodes.harness import ERROR, OK, ROOT, WARN, Peer

SIZES = {'front': (720, 1280), 'left': (360, 640), 'rear': (1080, 1920)}
# The whole of a 16:9 image, and a less likely box.
FRAME = yolov8_frame((0, 140, 640, 500, 2, 0.9), (100, 200, 200, 300, 0, 0.4))
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_seconds = itertools.count(100)


def batch_of(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def ask(peer, tensors, topic='tensors', frame_id='rig', cameras=SIZES):
    """Return some cameras' arrays for a frame, once no other is on its way."""
    if '/' in topic:
        cameras = [topic.partition('/')[0]]

    def send(stamp):
        peer.publishers[topic].publish(tensor_cloud(tensors, stamp))

    def answers(stamp):
        found = {
            name: array
            for name in cameras
            for array in peer.by_camera[name]
            if array.header.stamp == stamp.stamp
        }
        return len(found) == len(cameras) and found

    def is_connected():
        if next(turns) % 20 == 0:
            send(first)
        return answers(first)

    turns = itertools.count()
    first, last = header(next(_seconds), frame_id), header(next(_seconds), frame_id)
    peer.wait(is_connected)
    send(last)  # frames keep their order, so this one follows all repeats
    return peer.wait(lambda: answers(last))


def counts(peer):
    return [len(array.detections) for array in ask(peer, batch_of(*[FRAME] * 3)).values()]


def tell_sizes(peer, sizes):
    for name, size in sizes.items():
        info = camera_info(*size, header(0, f'{name}_optical'))
        peer.publishers[f'{name}/camera_info'].publish(info)


def status_of(peer, camera, condition, cause=lambda: None):
    return peer.status(lambda status: f' {camera}/' in status.name and condition(status), cause)[0]


@pytest.fixture(scope='module')
def running(tmp_path_factory):
    config = tmp_path_factory.mktemp('cameras') / 'cameras.yaml'
    config.write_text(
        'preset: yolov8\ncameras: [front, left, rear]\nmax_stamp_age: 0\nstale_timeout: 0\n'
        'rear: {score_threshold: 0.5}\n'
    )
    with Peer('camera').watch() as peer:
        peer.by_camera = {n: peer.listen(f'{n}/detections', Detection2DArray) for n in SIZES}
        peer.advertise()
        for name in SIZES:
            peer.advertise(f'{name}/tensors')
            peer.advertise(f'{name}/camera_info', CameraInfo, LATCHED)
        tell_sizes(peer, SIZES)
        yield peer.start(config=config)
        assert peer.process.stop() == 0 and 'Traceback' not in peer.process.log


@pytest.fixture
def peer(running):
    yield running
    tell_sizes(running, SIZES)
    # As a dump would, this leaves only the rear with a value of its own.
    values = {
        f'{name}.{key}': value
        for name in SIZES
        for key, value in (('head', 'yolov8'), ('score_threshold', 0.25))
    }
    assert running.set(**values | {'score_threshold': 0.25, 'rear.score_threshold': 0.5}).successful


@pytest.mark.parametrize('as_candidates', [False, True])
def test_each_camera_has_its_own_size_frame_and_threshold(peer, as_candidates):
    frame = Postprocessor.from_config('yolov8').candidates(FRAME) if as_candidates else FRAME
    in_batch = ask(
        peer, batch_of(*[{n: a[None] if as_candidates else a for n, a in frame.items()}] * 3)
    )
    for name, (height, width) in SIZES.items():
        for array in in_batch[name], ask(peer, frame, f'{name}/tensors', 'any')[name]:
            assert array.header.frame_id == f'{name}_optical'
            assert contents(array).boxes[0].tolist() == [0, 0, width, height]
            assert len(array.detections) == (1 if name == 'rear' else 2)


def test_real_frames_of_different_sizes_in_one_batch(peer, shared):
    by_size = {
        tuple(frame['image_hw'].tolist()): frame for _, frame in frames(shared, 'coco_yolov8n')
    }
    sizes, chosen = zip(*list(by_size.items())[:3])
    assert peer.set(**{'rear.score_threshold': 0.25}).successful
    tell_sizes(peer, dict(zip(SIZES, sizes)))
    for size in sizes:
        peer.wait(
            lambda size=size: (
                ask(peer, batch_of(*[FRAME] * 3))
                and f'{size[1]} x {size[0]} at' in peer.process.log
            )
        )
    arrays = ask(peer, batch_of(*({'output0': frame['output0']} for frame in chosen)))
    names = Postprocessor.from_config('yolov8').settings.class_names
    for array, frame, size in zip(arrays.values(), chosen, sizes):
        found = contents(array)
        ours = Detections(found.boxes, found.scores, np.array([*map(names.index, found.class_ids)]))
        expected = (frame[f'deploy_{part}'] for part in ('boxes', 'scores', 'labels'))
        assert_same(ours, *clipped(*expected, *size), 5e-3)


def test_cameras_follow_the_node_until_they_have_a_value_of_their_own(peer):
    assert counts(peer) == [2, 2, 1]
    assert peer.set(**{'left.score_threshold': 0.25}).successful
    for threshold in 0.5, 0.95:
        assert peer.set(score_threshold=threshold).successful
    assert counts(peer) == [0, 2, 1]
    assert list(peer.get(*(f'{n}.score_threshold' for n in SIZES)).values()) == [0.95, 0.25, 0.5]


def test_a_change_that_one_camera_refuses_reaches_none(peer):
    ask(peer, Postprocessor.from_config('yolov8').candidates(FRAME), 'left/tensors')
    assert 'floor' in peer.set(score_threshold=0.01).reason
    assert 'read-only' in peer.set(**{'left.resize': 'stretch'}).reason
    assert not peer.set(**{'lft.score_threshold': 0.5}).successful
    assert set(peer.get('score_threshold', 'front.score_threshold').values()) == {0.25}


def test_a_bad_camera_holds_up_no_other(peer):
    dead = {'output0': np.zeros_like(FRAME['output0'])}
    counts(peer)
    before = peer.by_camera['left'][-1].header
    send = partial(ask, peer, batch_of(FRAME, dead, FRAME), cameras=['front', 'rear'])
    assert status_of(peer, 'left', lambda status: 'all 0' in status.message, send).level == ERROR
    assert status_of(peer, 'front', lambda status: status.level == OK)
    assert peer.by_camera['left'][-1].header == before


def test_a_batch_of_another_size_is_refused_by_all(peer):
    counts(peer)
    cloud = tensor_cloud(batch_of(FRAME, FRAME), header(1))
    send = partial(peer.publishers['tensors'].publish, cloud)
    for name in SIZES:
        assert status_of(peer, name, lambda status: 'no batch of the 3' in status.message, send)


def test_crossed_topics_give_a_warning(peer):
    send = partial(ask, peer, FRAME, 'left/tensors', 'rear_optical')
    assert status_of(peer, 'left', lambda s: "rear's camera" in s.message, send).level >= WARN


def test_debug_image_is_drawn_only_for_a_subscriber(peer):
    camera = peer.advertise('rear/image', Image)
    ask(peer, FRAME, 'rear/tensors')
    assert not camera.get_subscription_count()
    pictures = peer.listen('rear/debug_image', Image, 1)
    # Half the size that camera_info gives.
    image = Image(height=540, width=960, step=960, encoding='mono8', data=bytes([50] * 540 * 960))

    def drawn():
        image.header = ask(peer, yolov8_frame((160, 230, 480, 410, 2, 0.9)), 'rear/tensors')[
            'rear'
        ].header
        camera.publish(image)
        return pictures

    picture = peer.wait(drawn)[0]
    assert (picture.encoding, picture.header.frame_id) == ('rgb8', 'rear_optical')
    pixels = np.reshape(picture.data, (270, 480, 3))
    assert np.flatnonzero((pixels[135] != 50).any(1)).tolist() == [120, 360]
    [viewer] = [each for each in peer.node.subscriptions if 'debug_image' in each.topic_name]
    peer.node.destroy_subscription(viewer)
    peer.wait(lambda: not camera.get_subscription_count())


@pytest.mark.parametrize(
    ('values', 'cause'),
    [
        ({'cameras': ['front', 'front']}, 'another camera'),
        ({'cameras': ['crop']}, 'or a setting'),
        ({'cameras': ['front/left']}, 'letters, digits'),
        ({'cameras': 'front, rear'}, 'square brackets'),
        ({'cameras': ['front'], 'frnt.score_threshold': 0.5}, "did you mean 'front'"),
        ({'cameras': ['front'], 'front.score_treshold': 0.5}, "front: .*'score_threshold'"),
        ({'cameras': ['front'], 'front.score_threshold': 5}, 'front: .*from 0 to 1'),
    ],
)
def test_a_wrong_config_is_refused(values, cause):
    with pytest.raises(SettingsError, match=cause):
        values_for('camera', {'preset': 'yolov8', **values}, print)


def test_the_example_vehicle():
    file = ROOT / 'examples/vehicle.yaml'
    cameras = cameras_from(read_config(file, '/camera/camera_node'))
    assert [each.score_threshold for each in cameras.values()] == [0.2] + [0.3] * 5
    assert values_for('lidar', read_config(file, '/lidar/lidar_node'), print)['nms_distance']
