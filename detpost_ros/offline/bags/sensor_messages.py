"""Scans and pictures, in messages and in files."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.cdr import Header, typestore
from detpost_ros.messages.cloud import Field, read_cloud, write_cloud
from detpost_ros.messages.pictures import rgb_of

COMPRESSED_IMAGE = 'sensor_msgs/msg/CompressedImage'
SCAN_FORMATS = ('bin', 'npy', 'pcd')

_MAGICS = {'jpg': b'\xff\xd8\xff', 'png': b'\x89PNG'}
_PCD_HEADER = (
    'VERSION 0.7\nFIELDS x y z intensity\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n'
    'WIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n'
)


def write_camera_info(header: Header, size: tuple[int, int]) -> bytes:
    """Serialise the info of a camera that is not calibrated, which ROS marks with zeros."""
    region = typestore().types['sensor_msgs/msg/RegionOfInterest'](0, 0, 0, 0, False)
    matrices = np.zeros(0), np.zeros(9), np.zeros(9), np.zeros(12)
    return _serialise(CAMERA_INFO, header, *size, '', *matrices, 0, 0, region)


def write_image(header: Header, path: Path) -> bytes:
    kind = path.suffix.lower()[1:].replace('jpg', 'jpeg')
    return _serialise(COMPRESSED_IMAGE, header, kind, np.fromfile(path, np.uint8))


def write_scan(header: Header, points: np.ndarray) -> bytes:
    if points.ndim != 2 or points.shape[1] < 3:
        raise ValueError(f'its scan is {list(points.shape)}; it must be [N, 3 or more]')
    points = np.ascontiguousarray(points[:, :4], np.float32)
    names = ('x', 'y', 'z', 'intensity')[: points.shape[1]]
    fields = [Field(name, 4 * index, points.dtype) for index, name in enumerate(names)]
    return write_cloud(header, (1, len(points)), fields, 4 * len(fields), [points])


def read_scan(cloud: Any) -> np.ndarray:
    """Return a deserialised cloud's finite points as x, y, z and intensity, which may be 0."""
    fields = read_cloud(cloud, {})
    columns = [
        *(fields[axis] for axis in 'xyz'),
        fields.get('intensity', np.zeros_like(fields['x'])),
    ]
    points = np.column_stack([column.ravel() for column in columns]).astype(float)
    return points[np.isfinite(points[:, :3]).all(axis=1)]


def read_picture(message: Any) -> Image.Image:
    """Decode a deserialised `Image` or `CompressedImage`."""
    if not hasattr(message, 'encoding'):
        return Image.open(io.BytesIO(message.data)).convert('RGB')
    return Image.fromarray(rgb_of(message))


def picture_file(message: Any) -> tuple[str, bytes]:
    """Return the suffix and bytes of an image's file; a JPEG or PNG stays as it came."""
    for suffix, magic in () if hasattr(message, 'encoding') else _MAGICS.items():
        if message.data[: len(magic)].tobytes() == magic:
            return suffix, message.data.tobytes()
    file = io.BytesIO()
    read_picture(message).save(file, 'png', compress_level=1)
    return 'png', file.getvalue()


def scan_file(points: np.ndarray, scan_format: str) -> bytes:
    """Return the bytes of a file of x, y, z and intensity, in one of `SCAN_FORMATS`."""
    points, file = points.astype('<f4'), io.BytesIO()
    if scan_format == 'npy':
        np.save(file, points)
        return file.getvalue()
    header = _PCD_HEADER.format(count=len(points)) if scan_format == 'pcd' else ''
    return header.encode() + points.tobytes()


def _serialise(message_type: str, header: Header, *fields: Any) -> bytes:
    types = typestore().types
    stamp = types['builtin_interfaces/msg/Time'](header.sec, header.nanosec)
    message = types[message_type](types['std_msgs/msg/Header'](stamp, header.frame_id), *fields)
    return bytes(typestore().serialize_cdr(message, message_type))
