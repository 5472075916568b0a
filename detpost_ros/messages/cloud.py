"""Tensors in a `sensor_msgs/PointCloud2`, a field each.

Tensors over one grid are an ordinary organised cloud: a point is a cell, and a field's `count` is
its tensor's channels. Tensors of different sizes lie one after another in a cloud of four-byte
points, and each field's name says where: `p4[1,255,40,40]@1632000` starts at that point.
`PointField` has no half precision, so such a field is UINT16 and named like `p4:float16`.
"""

import functools
import math
import operator
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.core.backends.tensors import read_host_tensor, widen_bfloat16
from detpost_ros.core.views import is_bfloat16
from detpost_ros.messages import views
from detpost_ros.messages.cdr import ENCAPSULATION, Header, MessageError, pack_string

POINT_CLOUD = 'sensor_msgs/msg/PointCloud2'

_DTYPES = dict(enumerate(map(np.dtype, ['i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8']), start=1))
_HALF = np.dtype('f2')
_INT64 = np.dtype('i8')
_UINT16 = 4
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()} | {_HALF: _UINT16}
_FIELD_NAME = re.compile(
    r'(?P<name>.*?)(?P<half>:float16)?'
    r'(\[(?P<shape>[0-9]{1,10}(,[0-9]{1,10})*)\]@(?P<start>[0-9]{1,10}))?',
    re.DOTALL,
)
_MAX_NAME = 1024
_STACKED_STEP = 4
_IS_DENSE = b'\x01'
_SHAPE_AND_TYPE = operator.attrgetter('shape', 'dtype')
# sensor_msgs_py makes a column of every value in a point, in quadratic time.
_MAX_COLUMNS = 1024


class Field(NamedTuple):
    """A `sensor_msgs/PointField`."""

    name: str
    offset: int
    dtype: np.dtype
    values: int = 1


def read_cloud(cloud: Any, shapes: views.Shapes) -> dict[str, np.ndarray]:
    """View each field of a cloud as a tensor."""
    views.refuse_too_many(len(cloud.fields))
    row_step = cloud.row_step if cloud.height > 1 else cloud.width * cloud.point_step
    if row_step < cloud.width * cloud.point_step:
        raise MessageError(
            f"the cloud's row_step is {row_step}, less than {cloud.width} points "
            f'of {cloud.point_step} bytes'
        )
    views.refuse_surplus('the cloud', cloud.data, cloud.height * max(row_step, cloud.row_step))
    return views.by_name([_read_field(cloud, field, row_step, shapes) for field in cloud.fields])


def _read_field(
    cloud: Any, field: Any, row_step: int, shapes: views.Shapes
) -> tuple[str, np.ndarray]:
    parts = _FIELD_NAME.fullmatch(field.name[:_MAX_NAME])
    assert parts is not None  # the name alone matches any text
    name = parts['name']
    if field.datatype not in _DTYPES or (parts['half'] and field.datatype != _UINT16):
        raise MessageError(
            f'field {field.name!r} has the datatype {field.datatype}; '
            f'1 to 8 fit, and float16 needs {_UINT16} (UINT16)'
        )
    dtype = _HALF if parts['half'] else _DTYPES[field.datatype]
    if cloud.is_bigendian:
        dtype = dtype.newbyteorder('>')
    if parts['shape']:
        shape = [int(size) for size in parts['shape'].split(',')]
        start = int(parts['start']) * cloud.point_step
        return name, views.view(name, cloud.data, dtype, shape, offset=start)

    end = field.offset + field.count * dtype.itemsize
    if end > cloud.point_step:
        raise MessageError(f'field {name!r} ends at byte {end} of a {cloud.point_step}-byte point')
    expected = views.expected_axes(name, shapes)
    rows, columns = cloud.height, cloud.width
    if _sides_are_swapped(cloud, field.count, expected):
        rows, columns, row_step = columns, rows, rows * cloud.point_step
    strides = (row_step, cloud.point_step, dtype.itemsize)
    cells = views.view(name, cloud.data, dtype, (rows, columns, field.count), strides, field.offset)
    return name, views.channels_as_expected(cells, expected)


def _sides_are_swapped(cloud: Any, channels: int, expected: Sequence[int]) -> bool:
    """Recognise a grid from `sensor_msgs_py.create_cloud`, which gives its rows as `width`."""
    if cloud.is_dense or len(expected) != 3 or cloud.row_step != cloud.width * cloud.point_step:
        return False
    rows, columns = expected[:2] if expected[2] == channels else expected[1:]
    return bool(cloud.width * columns == cloud.height * rows)


def tensor_cloud(tensors: Mapping[str, Any], header: Any, *, stacked: bool = False) -> bytes:
    """Serialise a model's outputs as a `PointCloud2`, for `publish` or for a bag.

    `tensors` maps names to host arrays, and `header` is that of the sensor's message. Tensors over
    one grid become an organised cloud, unless `stacked`, which is quicker to write and to read.
    """
    arrays = [*map(_carriable, tensors.values())]
    form = _stacked_form(*tensors, *map(_SHAPE_AND_TYPE, arrays))
    header = header if type(header) is Header else Header.of(header)
    if not stacked and (cells := _as_cells(dict(zip(form.names, arrays)))):
        return _write_grid(header, cells)
    parts: list[Any] = [ENCAPSULATION, header.pack(), form.description]
    for array, padding in zip(arrays, form.paddings):
        parts += array.ravel(), padding
    return b''.join([*parts, _IS_DENSE])


def _carriable(tensor: Any) -> np.ndarray:
    """A `PointField` has no bfloat16, nor the int64 that models give their classes in."""
    array = tensor if type(tensor) is np.ndarray else read_host_tensor(tensor)
    if is_bfloat16(array.dtype):
        return widen_bfloat16(array)
    return array.clip(-(2**31), 2**31 - 1).astype(np.int32) if array.dtype == _INT64 else array


class _Form(NamedTuple):
    names: list[str]
    description: bytes  # all between the header and the data
    paddings: list[bytes]


@functools.lru_cache(maxsize=2048)  # each number of candidates has its own
def _stacked_form(*names_then_types: Any) -> _Form:
    """Check tensors, and lay them out one after another."""
    count = len(names_then_types) // 2
    if not count:
        raise MessageError('a message needs at least one tensor')
    types = names_then_types[count:]
    point_step = max(_STACKED_STEP, *(dtype.itemsize for _, dtype in types))
    names, fields, paddings, points = [], [], [], 0
    for name, (shape, dtype) in zip(names_then_types, types):
        size = math.prod(shape) * dtype.itemsize
        if dtype not in _DATATYPES or not (size or views.is_empty_table(shape)):
            raise MessageError(
                f'tensor {name!r} is {dtype} {list(shape)}; it needs at least one '
                f'value, of {", ".join(dtype.name for dtype in _DATATYPES)}'
            )
        names.append(name + ':float16' * (dtype == _HALF))
        place = f'[{",".join(map(str, shape or [1]))}]@{points}'
        fields.append(Field(names[-1] + place, 0, dtype, point_step // dtype.itemsize))
        paddings.append(bytes(-size % point_step))
        points += -(-size // point_step)
    return _Form(names, _description((1, points), fields, point_step), paddings)


def _as_cells(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """Reshape every tensor to (rows, columns, channels), if they share rows and columns."""
    cells = {}
    for name, array in arrays.items():
        while array.ndim > 2 and len(array) == 1:
            array = array[0]
        if array.ndim == 2:
            array = array[..., None] if len(arrays) == 1 else array[None]
        if array.ndim != 3 or not array.size:
            return None
        cells[name] = array
    shared = len({array.shape[:2] for array in cells.values()}) == 1
    narrow = sum(array.shape[2] for array in cells.values()) <= _MAX_COLUMNS
    return cells if shared and narrow else None


def _write_grid(header: Header, cells: Mapping[str, np.ndarray]) -> bytes:
    fields, point_step = [], 0
    for name, array in cells.items():
        fields.append(Field(name, point_step, array.dtype, array.shape[2]))
        point_step += array.shape[2] * array.itemsize
    parts = [np.ascontiguousarray(array).view(np.uint8) for array in cells.values()]
    points = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
    return write_cloud(header, (points.shape[0], points.shape[1]), fields, point_step, [points])


def write_cloud(
    header: Header,
    grid: tuple[int, int],
    fields: Sequence[Field],
    point_step: int,
    data: Sequence[Any],
) -> bytes:
    """Serialise a dense cloud of `grid` (height, width) points, whose bytes are `data` joined."""
    description = _description(grid, fields, point_step)
    return b''.join([ENCAPSULATION, header.pack(), description, *data, _IS_DENSE])


def _description(grid: tuple[int, int], fields: Sequence[Field], point_step: int) -> bytes:
    height, width = grid
    parts = [struct.pack('<3I', height, width, len(fields))]
    for name, offset, dtype, values in fields:
        parts += [pack_string(name), struct.pack('<IB3xI', offset, _DATATYPES[dtype], values)]
    row_step = width * point_step
    return b''.join([*parts, struct.pack('<?3x3I', False, point_step, row_step, height * row_step)])
