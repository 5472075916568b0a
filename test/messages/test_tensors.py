"""The readers, on bytes that ROS itself serialised."""

import array

import numpy as np
import pytest
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointField

from detpost_ros.messages.cdr import Header, MessageError, typestore
from detpost_ros.messages.tensors import TENSOR_TYPES, read_tensors
from test.messages import builders as build
from test.messages.builders import header, type_name, with_data

STAMP = header(1_600_000_000.25, 'größe')


def values(*shape, dtype='float32'):
    return (np.arange(np.prod(shape)) % 100).astype(dtype).reshape(shape)


def read(message, shapes=None):
    return read_tensors(serialize_message(message), type_name(message), shapes)


def every_message():
    tensors = {'scores': values(4, 5, 3), 'boxes': values(4, 5, 7)}
    return [
        build.isaac_list(tensors, STAMP),
        build.isaac5_list(tensors, STAMP),
        build.grid_cloud(tensors, STAMP),
        build.image(tensors['boxes'], STAMP),
        build.multi_array(tensors['boxes']),
    ]


@pytest.mark.parametrize('dtype', ['float32', 'float16', 'int8', 'uint8', 'int32'])
@pytest.mark.parametrize('make', [build.isaac_list, build.isaac5_list])
def test_tensor_lists(make, dtype):
    tensors = {'odd': values(1, 3, dtype='int8'), 'output:0': values(1, 5, 7, dtype=dtype)}
    frame = read(make(tensors, STAMP))
    assert frame.header == Header(1_600_000_000, STAMP.stamp.nanosec, 'größe')
    assert list(frame.tensors) == list(tensors)
    for name, tensor in tensors.items():
        assert frame.tensors[name].dtype == tensor.dtype
        np.testing.assert_array_equal(frame.tensors[name], tensor)


@pytest.mark.parametrize('message', every_message(), ids=type_name)
def test_tensors_are_views_of_the_message(message):
    raw = serialize_message(message)
    *_, boxes = read_tensors(raw, type_name(message)).tensors.values()
    np.testing.assert_array_equal(boxes, values(4, 5, 7))
    assert np.shares_memory(boxes, np.frombuffer(raw, np.uint8))


@pytest.mark.parametrize('message', every_message(), ids=type_name)
def test_big_endian_streams(message):
    name = type_name(message)
    parsed = typestore().deserialize_cdr(serialize_message(message)[:], name)
    raw = typestore().serialize_cdr(parsed, name, little_endian=False)
    *_, boxes = read_tensors(raw, name).tensors.values()
    assert boxes.dtype.isnative
    np.testing.assert_array_equal(boxes, values(4, 5, 7))


def test_isaac_strides_are_bytes_and_may_be_left_out():
    message = build.isaac_list({'a': values(4, 8), 'b': values(2, 3)}, STAMP)
    message.tensors[0].shape.dims = [4, 5]
    message.tensors[1].strides = []
    tensors = read(message).tensors
    np.testing.assert_array_equal(tensors['a'], values(4, 8)[:, :5])
    np.testing.assert_array_equal(tensors['b'], values(2, 3))


def test_isaac5_strides_are_elements():
    message = build.isaac5_list({'a': values(4, 8)}, STAMP)
    tensor = message.tensors[0]
    tensor.shape, tensor.strides, tensor.byte_offset = [8, 3], [1, 8], 32
    np.testing.assert_array_equal(read(message).tensors['a'], values(4, 8)[1:].T)


def test_padded_and_big_endian_images():
    message = build.image(values(4, 6, 3, dtype='>f4'), STAMP)
    message.width, message.is_bigendian = 5, 1
    np.testing.assert_array_equal(read(message).tensors['tensor'], values(4, 6, 3)[:, :5])


def test_channels_of_pixels_and_points_go_where_the_model_has_them():
    cells, shapes = values(4, 5, 3), {'heatmap': (1, 3, 4, 5)}
    for message in build.image(cells, STAMP), build.grid_cloud({'heatmap': cells}, STAMP):
        [tensor] = read(message, shapes).tensors.values()
        np.testing.assert_array_equal(tensor, cells.transpose(2, 0, 1))


def test_multi_array_layouts():
    message = build.multi_array(values(4, 6))
    assert read(message).header is None
    message.layout.dim[1].size = 5  # rows padded to 6
    np.testing.assert_array_equal(read(message).tensors['tensor'], values(4, 6)[:, :5])
    message.layout.dim[0].stride = message.layout.dim[1].stride = 0  # as many leave them
    message.layout.data_offset = 4
    np.testing.assert_array_equal(read(message).tensors['tensor'].ravel(), values(24)[4:])
    message.layout.dim = []
    assert read(message).tensors['tensor'].shape == (20,)


def changed(index, path, value):
    message = every_message()[index]
    *parents, last = path.split('.')
    target = message
    for step in parents:
        target = target[int(step)] if step.isdigit() else getattr(target, step)
    setattr(target, last, value)
    return message


@pytest.mark.parametrize(
    ('index', 'path', 'value', 'complaint'),
    [
        (0, 'tensors.0.data', array.array('B', bytes(239)), 'needs 240 bytes but 239 came'),
        (0, 'tensors.0.data', array.array('B', bytes(480)), 'declares 240 bytes but 480 came'),
        (0, 'tensors.0.data_type', 11, 'data_type 11'),
        (0, 'tensors.0.shape.rank', 2, 'rank 2 but 3 dims'),
        (0, 'tensors.0.shape.dims', [4, 3, 0], 'no values'),
        (0, 'tensors.0.strides', [2**64 - 1, 12, 4], 'needs'),
        (0, 'tensors.0.strides', [4], 'each axis needs one'),
        (0, 'tensors.0.name', 'boxes', 'names must differ'),
        (1, 'names', ['scores'], '1 names came for 2 tensors'),
        (1, 'tensors.0.dtype_code', 4, r'\(4, 32, 1\)'),
        (1, 'tensors.0.shape', [-4, -5, 3], 'no values'),
        (1, 'tensors.0.shape', [1] * 9, 'the limit is 8'),
        (1, 'tensors.0.shape', [2**62, 2**62], 'needs'),
        (1, 'tensors.0.strides', [15, -3, 1], 'negative'),
        (1, 'tensors.0.byte_offset', 1, 'needs 241 bytes'),
        (2, 'height', 5, 'but 800 came'),
        (2, 'height', 2, 'declares 400 bytes but 800 came'),
        (2, 'row_step', 100, 'row_step is 100'),
        (2, 'fields.1.count', 8, 'ends at byte 44 of a 40-byte point'),
        (2, 'fields.1.datatype', 9, 'datatype 9'),
        (2, 'fields.1.name', 'boxes:float16', 'float16 needs 4'),
        (2, 'fields.1.name', 'boxes[20,7]@7', 'needs 840 bytes'),
        (2, 'fields', [PointField()] * 257, 'the limit is 256'),
        (3, 'encoding', 'bgr8', "'bgr8'"),
        (3, 'step', 139, 'step of 139'),
        (3, 'height', 5, 'needs 700 bytes'),
        (4, 'layout.data_offset', 1, 'needs 560 bytes but 556 came'),
        (4, 'layout.dim.0.size', 5, 'needs 700 bytes'),
    ],
)
def test_bad_messages_are_refused_with_the_cause(index, path, value, complaint):
    with pytest.raises(MessageError, match=complaint):
        read(changed(index, path, value))


def test_a_zero_stride_cannot_make_a_huge_tensor_of_a_few_bytes():
    message = changed(1, 'tensors.0.strides', [0, 0])
    message.tensors[0].shape = [2**20, 2**10]
    with pytest.raises(MessageError, match='needs'):
        read(message)


def test_short_data_in_a_cloud():
    message = every_message()[2]
    with pytest.raises(MessageError, match='needs 800 bytes but 799 came'):
        read(with_data(message, bytes(message.data)[:-1]))


def test_other_types_are_refused():
    with pytest.raises(MessageError, match=TENSOR_TYPES[0]):
        read(build.camera_info(1, 1))


@pytest.mark.parametrize('message', every_message(), ids=type_name)
def test_damaged_bytes_give_a_refusal_or_views_within_them(message):
    random = np.random.default_rng(0)
    whole = serialize_message(message)
    damaged = [whole[:length] for length in range(len(whole))]
    for _ in range(1500):
        raw = bytearray(whole)
        for place in random.integers(0, 160, random.integers(1, 4)):
            raw[place] = random.choice([0, 1, 2, 127, 128, 255, random.integers(256)])
        damaged.append(bytes(raw))
    refused = 0
    for raw in damaged:
        try:
            tensors = read_tensors(raw, type_name(message), {'boxes': (1, 7, 4, 5)}).tensors
        except MessageError:
            refused += 1
            continue
        start = np.frombuffer(raw, np.uint8).ctypes.data
        for tensor in tensors.values():
            assert tensor.nbytes <= len(raw)
            if not tensor.flags.writeable:  # the others are byte-swapped copies
                last = np.dot(np.subtract(tensor.shape, 1), tensor.strides) + tensor.itemsize
                assert start <= tensor.ctypes.data <= start + len(raw) - last
    assert len(whole) // 2 < refused < len(damaged)
