"""Serialised tensor messages to named NumPy views, without copying their payload."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.messages import views
from detpost_ros.messages.cdr import Header, MessageError, Serialised, deserialise
from detpost_ros.messages.cloud import POINT_CLOUD, read_cloud

ISAAC_TENSOR_LIST = 'isaac_ros_tensor_list_interfaces/msg/TensorList'
ISAAC_5_TENSOR_LIST = 'isaac_ros_tensor_msgs/msg/TensorList'
IMAGE = 'sensor_msgs/msg/Image'
MULTI_ARRAY = 'std_msgs/msg/Float32MultiArray'

_ISAAC_DTYPES = {
    **dict(enumerate(map(np.dtype, 'i1 u1 i2 u2 i4 u4 i8 u8 f4 f8'.split()), start=1)),  # noqa: SIM905
    13: np.dtype('f2'),
}
_DLPACK_DTYPES = {('iuf'.index(d.kind), 8 * d.itemsize, 1): d for d in _ISAAC_DTYPES.values()}
_IMAGE_DEPTHS = {f'{8 * d.itemsize}{"SUF"["iuf".index(d.kind)]}': d for d in _ISAAC_DTYPES.values()}
_IMAGE_ENCODING = re.compile(f'({"|".join(_IMAGE_DEPTHS)})C([0-9]{{0,9}})')


class Frame(NamedTuple):
    """The tensors of one inference. A `Float32MultiArray` has no header."""

    header: Header | None
    tensors: dict[str, np.ndarray]


def read_tensors(
    raw: Serialised, message_type: str, shapes: views.Shapes | None = None, name: str = 'tensor'
) -> Frame:
    """Read a message of one of `TENSOR_TYPES` as views of `raw`, or raise `MessageError`.

    `shapes`, from `Settings.tensor_shapes`, tells in which order the model has the axes of a cloud
    or an image. `name` is for the one tensor of an `Image` or a `Float32MultiArray`.
    """
    if message_type not in TENSOR_TYPES:
        raise MessageError(f'{message_type} holds no tensors; these do: {", ".join(TENSOR_TYPES)}')
    message = deserialise(raw, message_type)
    if message_type == MULTI_ARRAY:
        return Frame(None, {name: _read_multi_array(message, name)})
    if message_type == IMAGE:
        tensors = {name: _read_image(message, name, shapes or {})}
    elif message_type == POINT_CLOUD:
        tensors = read_cloud(message, shapes or {})
    else:
        views.refuse_too_many(len(message.tensors))
        tensors = views.by_name(_LIST_READERS[message_type](message))
    return Frame(Header.of(message.header), tensors)


def _read_isaac(message: Any) -> list[tuple[str, np.ndarray]]:
    tensors = []
    for tensor in message.tensors:
        dtype = _ISAAC_DTYPES.get(tensor.data_type)
        if dtype is None:
            raise MessageError(
                f'tensor {tensor.name!r} has the data_type {tensor.data_type}; '
                '9 (float32), 13 (float16), 1 (int8) and 2 (uint8) fit'
            )
        shape, strides = tensor.shape.dims.tolist(), tensor.strides.tolist()
        if tensor.shape.rank not in (0, len(shape)):  # 0: the publisher left it unset
            raise MessageError(
                f'tensor {tensor.name!r} has rank {tensor.shape.rank} but {len(shape)} dims'
            )
        array = views.view(tensor.name, tensor.data, dtype, shape, strides or None)
        declared = max([array.nbytes, *(size * step for size, step in zip(shape, strides))])
        views.refuse_surplus(f'tensor {tensor.name!r}', tensor.data, declared)
        tensors.append((tensor.name, array))
    return tensors


def _read_isaac_5(message: Any) -> list[tuple[str, np.ndarray]]:
    if len(message.names) != len(message.tensors):
        raise MessageError(f'{len(message.names)} names came for {len(message.tensors)} tensors')
    tensors = []
    for name, tensor in zip(message.names, message.tensors):
        kind = (tensor.dtype_code, tensor.dtype_bits, tensor.dtype_lanes)
        dtype = _DLPACK_DTYPES.get(kind)
        if dtype is None:
            raise MessageError(
                f'tensor {name!r} has the type (code, bits, lanes) {kind}; '
                '(2, 32, 1), (2, 16, 1), (0, 8, 1) and (1, 8, 1) fit'
            )
        strides = [stride * dtype.itemsize for stride in tensor.strides.tolist()] or None
        shape = tensor.shape.tolist()
        array = views.view(name, tensor.data, dtype, shape, strides, tensor.byte_offset)
        tensors.append((name, array))
    return tensors


def _read_image(image: Any, name: str, shapes: views.Shapes) -> np.ndarray:
    encoding = _IMAGE_ENCODING.fullmatch('8UC1' if image.encoding == 'mono8' else image.encoding)
    if encoding is None:
        raise MessageError(
            f'tensor {name!r} has the encoding {image.encoding[:40]!r}; '
            '32FC<channels>, 16FC<channels>, 8SC<channels> and 8UC<channels> fit'
        )
    dtype, channels = _IMAGE_DEPTHS[encoding[1]], int(encoding[2] or 1)
    if image.is_bigendian:
        dtype = dtype.newbyteorder('>')
    pixel = channels * dtype.itemsize
    if image.step < image.width * pixel:
        raise MessageError(
            f'tensor {name!r} has a step of {image.step}, '
            f'less than {image.width} pixels of {pixel} bytes'
        )
    views.refuse_surplus(f'tensor {name!r}', image.data, image.height * image.step)
    shape, strides = (image.height, image.width, channels), (image.step, pixel, dtype.itemsize)
    cells = views.view(name, image.data, dtype, shape, strides)
    return views.channels_as_expected(cells, views.expected_axes(name, shapes))


def _read_multi_array(message: Any, name: str) -> np.ndarray:
    data, axes = message.data[message.layout.data_offset :], message.layout.dim
    shape = [axis.size for axis in axes] or [data.size]
    # Publishers fill in strides in many ways, so they count only where the data is not packed.
    if len(shape) > views.MAX_RANK or math.prod(shape) >= data.size:
        return views.view(name, data, data.dtype, shape)
    views.refuse_surplus(f'tensor {name!r}, {shape},', data, axes[0].stride * data.itemsize)
    strides = [axis.stride * data.itemsize for axis in axes[1:]] + [data.itemsize]
    if any(axis.stride * data.itemsize < axis.size * step for axis, step in zip(axes, strides)):
        raise MessageError(
            f'tensor {name!r} has the shape {shape} but the strides {[a.stride for a in axes]}'
        )
    return views.view(name, data, data.dtype, shape, strides)


_LIST_READERS: dict[str, Callable[[Any], list[tuple[str, np.ndarray]]]] = {
    ISAAC_TENSOR_LIST: _read_isaac,
    ISAAC_5_TENSOR_LIST: _read_isaac_5,
}
TENSOR_TYPES = (*_LIST_READERS, POINT_CLOUD, IMAGE, MULTI_ARRAY)
