"""The images of `debug_image`, read back by ROS's own class."""

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.messages.cdr import MessageError, deserialise
from detpost_ros.messages.pictures import read_picture, rgb_of, write_picture
from detpost_ros.messages.tensors import IMAGE
from test.messages.builders import header, with_data

ORANGE = [200, 100, 10]


def raw_image(encoding, cell, height=480, width=640):
    """Repeat rows of bytes over an image, whose rows are padded."""
    cell = np.uint8(cell).reshape(2 if 'bayer' in encoding else 1, -1)
    rows = np.tile(cell, (height // len(cell), width // len(cell) + 3))
    image = Image(
        header=header(), height=height, width=width, encoding=encoding, step=rows.shape[1]
    )
    return serialize_message(with_data(image, rows.tobytes()))


def drawn(raw, found, size=(480, 640), names=('car', '行人')):
    message = write_picture(read_picture(raw), found, size, names)
    image = deserialize_message(message, Image)
    assert (image.header, image.encoding, image.step) == (header(), 'rgb8', 3 * image.width)
    assert len(message) < 450_000
    return np.reshape(image.data, (image.height, image.width, 3))


@pytest.mark.parametrize(
    ('encoding', 'cell', 'colour'),
    [
        ('rgb8', ORANGE, ORANGE),
        ('bgra8', [10, 100, 200, 255], ORANGE),
        ('bayer_grbg8', [100, 200, 10, 100], ORANGE),
        ('mono16', [0, 77], [77] * 3),
        ('yuv422_yuy2', [77, 128], [77] * 3),
    ],
)
@pytest.mark.parametrize('size', [(120, 160), (2160, 3840)])
def test_encodings_and_sizes(encoding, cell, colour, size):
    pixels = drawn(raw_image(encoding, cell, *size), Detections.empty(BoxFormat.UPRIGHT_2D))
    assert (pixels == colour).all()
    assert pixels.shape[1] / pixels.shape[0] == pytest.approx(size[1] / size[0], 0.01)


def test_a_big_endian_image_shows_its_high_bytes():
    image = Image(height=1, width=1, step=2, encoding='mono16', is_bigendian=1, data=[77, 9])
    assert rgb_of(deserialise(serialize_message(image), IMAGE)).tolist() == [[[77] * 3]]


def test_a_bayer_image_keeps_its_size_in_colour():
    image = deserialise(raw_image('bayer_grbg8', [100, 200, 10, 100], 6, 7), IMAGE)
    assert rgb_of(image).tolist() == [[ORANGE] * 7] * 6


@pytest.mark.parametrize(
    ('box', 'box_format'),
    [
        ([200, 100, 400, 400], BoxFormat.UPRIGHT_2D),
        ([300, 250, 300, 200, np.pi / 2], BoxFormat.ROTATED_2D),
    ],
)
@pytest.mark.parametrize('label', [0, 1])
def test_a_box_has_its_outline_and_a_tag(box, box_format, label):
    found = Detections(
        np.float32([box]), np.float32([0.9]), np.int32([label]), box_format=box_format
    )
    pixels = drawn(raw_image('rgb8', ORANGE), found)
    is_drawn = (pixels != ORANGE).any(2)
    np.testing.assert_allclose(np.flatnonzero(is_drawn[150]), [100, 200], atol=1)
    assert is_drawn[199:201, 150].any() and not is_drawn[202:].any()
    assert 20 < (pixels[:50].max(2) < 128).sum() < 300  # black letters over the box


def test_other_images_are_refused():
    with pytest.raises(MessageError, match="'32FC1'"):
        read_picture(raw_image('32FC1', [0] * 4))
    with pytest.raises(MessageError, match='needs'):
        read_picture(raw_image('rgb8', [0]))
