"""Autoware's `DetectedObjects`: filled as its own CenterPoint fills them, and read as boxes."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detpost_ros.core import Detections
from detpost_ros.core.autoware_labels import Label
from detpost_ros.core.jit.compiler import jit
from detpost_ros.messages.cdr import (
    ENCAPSULATION,
    Header,
    MessageError,
    Serialised,
    deserialise,
    typestore,
)

DETECTED_OBJECTS = 'autoware_perception_msgs/msg/DetectedObjects'

# One object on the wire, with one classification and no footprint.
_OBJECT = np.dtype(
    [
        ('existence_probability', '<f4'),
        ('classifications', '<u4'),
        ('label', 'u1'),
        ('probability', '<f4'),
        ('pose', '<f8', 7 + 36),
        ('has_position_covariance', '?'),
        ('orientation_availability', 'u1'),
        ('twist', '<f8', 6 + 36),
        ('has_twist', '?'),
        ('has_twist_covariance', '?'),
        ('shape_type', 'u1'),
        ('footprint_points', '<u4'),
        ('dimensions', '<f8', 3),
    ],
    align=True,
)
_POSE_AT = 16
_SIGN_UNKNOWN, _AVAILABLE = 1, 2
_CYLINDER, _POLYGON = 1, 2
_CAR, _TRAILER = int(Label.CAR), int(Label.TRAILER)
_NO_VELOCITIES = np.empty((0, 2), np.float32)


class ObjectWriter:
    """Serialises cuboids, giving label `i` Autoware's label `labels[i]`."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = np.array(labels, np.uint8)

    def write(self, header: Header, found: Detections) -> bytes:
        objects = np.zeros(len(found), _OBJECT)
        velocities = _NO_VELOCITIES if found.velocities is None else found.velocities
        _fill(objects, found.boxes, velocities, found.scores, self._labels[found.labels])
        opening, data = header.pack() + struct.pack('<I', len(found)), objects.view(np.uint8)
        # Once the first object's doubles lie on a multiple of eight, so do all that follow.
        padding = bytes(len(opening) % 8 if len(found) else 0)
        parts = ENCAPSULATION, opening, data[:_POSE_AT].data, padding, data[_POSE_AT:].data
        return b''.join(parts)


@jit
def _fill(
    objects: np.ndarray,
    boxes: np.ndarray,
    velocities: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
) -> None:
    for row in range(len(objects)):
        each, yaw = objects[row], np.float64(boxes[row, 6])
        each.existence_probability = scores[row]
        each.classifications, each.label, each.probability = 1, labels[row], 1
        for axis in range(3):
            each.pose[axis], each.dimensions[axis] = boxes[row, axis], boxes[row, 3 + axis]
        each.pose[5], each.pose[6] = math.sin(yaw / 2), math.cos(yaw / 2)
        if _CAR <= labels[row] <= _TRAILER:
            each.orientation_availability = _SIGN_UNKNOWN
        if len(velocities):
            each.has_twist = True
            each.twist[0] = math.cos(yaw) * velocities[row, 0] + math.sin(yaw) * velocities[row, 1]
            each.twist[1] = math.cos(yaw) * velocities[row, 1] - math.sin(yaw) * velocities[row, 0]


class ObjectList(NamedTuple):
    """Objects as float64 cuboids in the message's frame, each with its likeliest label."""

    header: Header
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray  # numbers of `Label`
    velocities: np.ndarray  # NaN without a twist
    heading_periods: np.ndarray  # 2 pi; pi if the sign is unknown; NaN if the heading is
    rotations: np.ndarray  # quaternions


def read_objects(raw: Serialised) -> ObjectList:
    """Read a message, or raise `MessageError`. A cylinder or polygon gives the box round it."""
    header = Header.of(deserialise(raw, 'std_msgs/msg/Header'))
    if not raw[1]:  # big-endian
        message = deserialise(raw, DETECTED_OBJECTS)
        raw = typestore().serialize_cdr(message, DETECTED_OBJECTS, little_endian=True)
    body = raw[len(ENCAPSULATION) :]
    values = np.frombuffer(body, np.float64, len(body) // 8).copy()
    words = np.frombuffer(body, np.uint32, len(body) // 4).copy()
    try:
        return ObjectList(header, *_unpack(words, words.view(np.float32), values))
    except IndexError:
        raise MessageError(f'{len(raw)} bytes are not a whole {DETECTED_OBJECTS}') from None


@jit
def _unpack(words: np.ndarray, singles: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Walk a message, given in three types, or raise `IndexError` where it ends early."""
    at = 3 + (_count(words, 2, 0) + 3) // 4
    count = _count(words, at, 2 * (43 + 42))
    boxes, rotations = np.empty((count, 7)), np.empty((count, 4))
    scores, labels = np.empty(count), np.zeros(count, np.int64)
    velocities, periods = np.full((count, 2), np.nan), np.full(count, np.nan)
    at += 1
    for row in range(count):
        kinds, best = _count(words, at + 1, 2), -np.inf
        scores[row] = singles[at]
        for kind in range(at + 2, at + 2 + 2 * kinds, 2):
            if singles[kind + 1] > best:
                labels[row], best = words[kind] & 0xFF, singles[kind + 1]
        pose = (at + 2 + 2 * kinds + 1) // 2
        twist = pose + 43 + 1
        flags = 2 * (twist + 42)  # has_twist, its covariance's flag, and the shape's type
        corners = _count(words, flags + 1, 3)
        size = (flags + 2 + 3 * corners + 1) // 2
        at = 2 * (size + 3)
        if at > len(words):
            raise IndexError

        box, shape, x, y = boxes[row], words[flags] >> 16 & 0xFF, 0.0, 0.0
        for axis in range(3):
            box[axis], box[3 + axis] = values[pose + axis], values[size + axis]
        if shape == _CYLINDER:  # its diameter is in x alone
            box[4] = box[3]
        elif shape == _POLYGON and corners:
            x, box[3] = _middle_and_length(singles, flags + 2, corners)
            y, box[4] = _middle_and_length(singles, flags + 3, corners)
        rotation = rotations[row]
        for axis in range(4):
            rotation[axis] = values[pose + 3 + axis]
        shift, ahead = _turned(rotation, x, y, 0.0), _turned(rotation, 1.0, 0.0, 0.0)
        box[0], box[1], box[6] = (
            box[0] + shift[0],
            box[1] + shift[1],
            math.atan2(ahead[1], ahead[0]),
        )
        if words[flags] & 0xFF:
            speed = _turned(rotation, values[twist], values[twist + 1], values[twist + 2])
            velocities[row, 0], velocities[row, 1] = speed
        availability = words[2 * (pose + 43)] >> 8 & 0xFF
        if _SIGN_UNKNOWN <= availability <= _AVAILABLE:
            periods[row] = math.pi * availability
    return boxes, scores, labels, velocities, periods, rotations


@jit
def _count(words: np.ndarray, at: int, words_each: int) -> int:
    """Return the length of a sequence, if there is room for it."""
    if at >= len(words) or at + np.int64(words[at]) * words_each >= len(words):
        raise IndexError
    return np.int64(words[at])  # type: ignore[return-value]


@jit
def _middle_and_length(singles: np.ndarray, first: int, corners: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for at in range(first, first + 3 * corners, 3):
        low, high = min(low, singles[at]), max(high, singles[at])
    return (low + high) / 2, high - low


@jit
def _turned(quaternion: np.ndarray, a: float, b: float, c: float) -> tuple[float, float]:
    """Return x and y of a vector in an object's frame. A quaternion of zeros is no rotation."""
    x, y, z, w = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    norm = x * x + y * y + z * z + w * w
    if norm == 0:
        return a, b
    return (
        (a * (w * w + x * x - y * y - z * z) + 2 * (b * (x * y - z * w) + c * (x * z + y * w)))
        / norm,
        (b * (w * w - x * x + y * y - z * z) + 2 * (a * (x * y + z * w) + c * (y * z - x * w)))
        / norm,
    )
