"""3D boxes as a cloud, which also holds their velocities."""

import functools

import numpy as np

from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import Field, write_cloud


def write_boxes(
    header: Header,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    velocities: np.ndarray | None = None,
) -> bytes:
    """Serialise a `PointCloud2` with a point for each box.

    The fields are x, y, z, length, width, height, yaw, then vx and vy if the model has them, score
    (all float32) and label (uint32).
    """
    fields = _box_fields(velocities is not None)
    points = np.empty((len(boxes), len(fields)), np.float32)
    points[:, :7] = boxes
    if velocities is not None:
        points[:, 7:9] = velocities
    points[:, -2] = scores
    points.view(np.uint32)[:, -1] = labels
    return write_cloud(header, (1, len(boxes)), fields, 4 * len(fields), [points])


@functools.cache
def _box_fields(moving: bool) -> list[Field]:
    names = ['x', 'y', 'z', 'length', 'width', 'height', 'yaw', *['vx', 'vy'] * moving, 'score']
    fields = [Field(name, 4 * index, np.dtype('f4')) for index, name in enumerate(names)]
    return [*fields, Field('label', 4 * len(names), np.dtype('u4'))]
