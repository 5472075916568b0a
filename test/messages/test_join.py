"""Tensors joined by stamp, and image sizes found by stamp."""

import pytest
from rclpy.serialization import serialize_message
from rclpy.validate_topic_name import validate_topic_name

from detpost_ros.messages.camera_info import ImageSizes, read_image_size
from detpost_ros.messages.cdr import Header, MessageError
from detpost_ros.messages.join import StampJoin, tensor_topic
from detpost_ros.messages.tensors import Frame
from test.messages.builders import camera_info, header


def feed(join, parts, sensor=''):
    """Feed parts like 'a1' (tensor a, second 1), and list the frames that come out."""
    added = [join.add(Frame(Header(int(part[1:]), 0, sensor), {part[0]: part})) for part in parts]
    return [list(frame.tensors.values()) for frames in added for frame in frames]


def test_topics_may_run_ahead_of_each_other():
    join = StampJoin('ab')
    assert feed(join, ['b1', 'b2', 'a1', 'a2']) == [['a1', 'b1'], ['a2', 'b2']]
    assert join.dropped == 0


def test_a_looping_bag_is_joined():
    frames = feed(StampJoin('ab'), ['a10', 'b10', 'a11', 'a0', 'b11', 'b0'])
    assert frames == [['a10', 'b10'], ['a11', 'b11'], ['a0', 'b0']]


def test_a_stalled_topic_is_named_and_holds_few_frames():
    join = StampJoin('abc', depth=4)
    assert not feed(join, [f'{name}{second}' for second in range(100) for name in 'ac'])
    assert (join.dropped, join.missing) == (96, ['b'])
    assert feed(join, ['b99']) == [['a99', 'b99', 'c99']]
    assert join.dropped == 99


@pytest.mark.parametrize('stamp', [0, 7])
def test_frames_with_one_stamp_are_refused_and_never_mixed(stamp):
    join, frames, refusals = StampJoin('abc'), [], 0
    for name in 'ab' + 'abc' * 3:  # the first frame has lost its c
        try:
            frames += feed(join, [f'{name}{stamp}'])
        except MessageError as error:
            refusals += 'Stamp all tensors of a frame' in str(error)
    assert not frames + join.flush() and refusals == 8
    assert feed(join, ['a8', 'b8', 'c8']) == [['a8', 'b8', 'c8']]


def test_a_late_start_on_unset_stamps_gives_no_frame():
    join = StampJoin('abc')
    assert not feed(join, ['b0', 'c0', 'a0'])
    with pytest.raises(MessageError, match='in a row are stamped 0 s'):
        feed(join, ['b0'])
    assert not join.flush()


def test_a_clock_may_start_at_zero():
    assert feed(StampJoin('ab'), ['a0', 'b0', 'a1', 'b1']) == [['a0', 'b0'], ['a1', 'b1']]


def test_sensors_with_equal_stamps_stay_apart():
    join = StampJoin('ab')
    assert not feed(join, ['a1'], 'left') + feed(join, ['b1'], 'right')
    assert feed(join, ['a1'], 'right') == feed(join, ['b1'], 'left') == [['a1', 'b1']]


@pytest.mark.parametrize('name', ['p3', '/model.24/m.0/Conv:0', '339', 'größe', ''])
def test_any_tensor_name_gives_a_valid_topic(name):
    assert validate_topic_name(tensor_topic('/lidar/tensors', name))


@pytest.mark.parametrize(
    ('options', 'size'),
    [
        ({}, (1080, 1920)),
        ({'binning': (2, 4)}, (540, 480)),
        ({'roi': (300, 201)}, (300, 201)),
        ({'roi': (300, 201), 'binning': (2, 2)}, (150, 100)),
    ],
)
def test_image_size_honours_roi_and_binning(options, size):
    assert read_image_size(serialize_message(camera_info(1080, 1920, **options)))[1] == size


def test_an_uncalibrated_camera_gives_no_size():
    with pytest.raises(MessageError, match='no image size: 0 x 0'):
        read_image_size(serialize_message(camera_info(0, 0)))


def test_a_frame_gets_the_size_of_its_own_image():
    sizes = ImageSizes()
    assert sizes.of(Header(1, 0, ''), ()).size == ()
    sizes.add(serialize_message(camera_info(720, 1280, header(1))))
    sizes.add(serialize_message(camera_info(480, 640, header(2))))
    assert sizes.of(Header(1, 0, 'sensor'), ()) == ((720, 1280), 'camera_info', '')
    assert sizes.of(Header(3, 0, ''), ()) == ((480, 640), 'camera_info', '')


def test_triggered_cameras_each_get_their_own_size():
    sizes = ImageSizes()
    for camera in range(6):
        sizes.add(serialize_message(camera_info(100 + camera, 640, header(1, f'/cam{camera}'))))
    for camera in range(6):
        for second in 1, 2:
            assert sizes.of(Header(second, 0, f'cam{camera}'), ()).size == (100 + camera, 640)
    size, _, doubt = sizes.of(Header(1, 0, 'cam9'), ())
    assert size == () and 'cam9' in doubt


def test_sizes_that_contradict_each_other_are_named():
    sizes = ImageSizes()
    sizes.add(serialize_message(camera_info(1215, 1935, header(1, 'rear'))))
    size, _, doubt = sizes.of(Header(1, 0, 'rear'), (364, 580))
    assert size == (1215, 1935) and '1935 x 1215' in doubt and '580 x 364' in doubt
    size, _, doubt = sizes.of(Header(1, 0, 'front'), (364, 580))
    assert size == (364, 580) and 'front' in doubt and 'rear' in doubt
