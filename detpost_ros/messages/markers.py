"""3D boxes as markers for RViz."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from detpost_ros.core import Detections
from detpost_ros.core.jit.compiler import jit
from detpost_ros.messages.cdr import Header, pack_string
from detpost_ros.messages.colours import colour_of
from detpost_ros.messages.words import new_stream, put, string_table

MARKERS = 'visualization_msgs/msg/MarkerArray'

_ARROW, _CUBE, _TEXT = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3
_ARROW_WIDTH, _TEXT_HEIGHT = 0.15, 0.6  # metres
_LEAST_SPEED = 0.1  # m/s; RViz warns of an arrow without a length
_BOX_OPACITY = 0.6

_EMPTY = pack_string('')
# Each lives for one second, so a silent node leaves no boxes behind.
_BEFORE_TEXT = np.frombuffer(
    struct.pack('<iI?3x2I', 1, 0, False, 0, 0)  # lifetime, frame_locked, points, colors
    + (_EMPTY + Header(0, 0, '').pack() + _EMPTY + bytes(8)),  # texture and uv_coordinates
    np.uint32,
)
_AFTER_TEXT = np.frombuffer(_EMPTY * 2 + bytes(8), np.uint32)  # the mesh
_FIXED_WORDS = 4 + 2 * 10 + 4 + len(_BEFORE_TEXT) + len(_AFTER_TEXT)
_ZERO = ord('0')

_SHAPE = np.dtype(
    [
        ('type', 'u4'),
        ('label', 'i4'),  # -1 clears the last array
        ('place', 'f8', 3),
        ('yaw', 'f8'),
        ('size', 'f8', 3),
        ('colour', 'f4', 4),
        ('score', 'f8'),
    ]
)


class MarkerWriter:
    """Serialises a `MarkerArray` that clears the last one, then shows each box.

    A class has its own colour and namespace, so RViz can show and hide it.
    """

    def __init__(self, class_names: Sequence[str]) -> None:
        captions = [f'{name} 0.00' for name in class_names]
        self._strings = string_table(['', *class_names, *captions])
        self._colours = np.array([colour_of(label) for label in range(len(class_names))])

    def write(self, header: Header, found: Detections) -> bytes:
        velocities = found.velocities
        if velocities is None:
            velocities = np.zeros((len(found), 2), np.float32)
        columns = found.boxes, velocities, found.scores, found.labels
        shapes = np.zeros(1 + 4 * len(found), _SHAPE)
        count = _draw(shapes, *map(np.ascontiguousarray, columns), self._colours)
        opening = np.frombuffer(header.pack(), np.uint32)
        message: np.ndarray = _pack(opening, shapes[:count], *self._strings)
        return message.tobytes()


@jit
def _draw(
    shapes: np.ndarray,
    boxes: np.ndarray,
    velocities: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    colours: np.ndarray,
) -> int:
    """Draw each box, its heading on its roof, its text, and in white the way of one second."""
    shapes[0].type, shapes[0].label, count = _CUBE, -1, 1
    for row, label in enumerate(labels):
        if not 0 <= label < len(colours):
            raise ValueError('a label has no class')
        x, y, z, length, width, height, yaw = boxes[row].astype(np.float64)
        vx, vy = velocities[row].astype(np.float64)
        roof, speed, course = z + height / 2, math.hypot(vx, vy), math.atan2(vy, vx)
        red, green, blue = colours[label]
        white, shaft = (1.0, 1.0, 1.0, 1.0), _ARROW_WIDTH
        for kind, level, turn, size, colour in (
            (_CUBE, z, yaw, (length, width, height), (red, green, blue, _BOX_OPACITY)),
            (_ARROW, roof, yaw, (length / 2 + 0.5, shaft, shaft), (red, green, blue, 1.0)),
            (_TEXT, roof + _TEXT_HEIGHT, 0.0, (0.0, 0.0, _TEXT_HEIGHT), white),
            (_ARROW, z, course, (speed, shaft, shaft), white),
        ):
            shape = shapes[count]
            shape.type, shape.label, shape.yaw, shape.score = kind, label, turn, scores[row]
            shape.place[0], shape.place[1], shape.place[2] = x, y, level
            shape.size[0], shape.size[1], shape.size[2] = size
            shape.colour[0], shape.colour[1], shape.colour[2], shape.colour[3] = colour
            count += 1
        count -= not speed >= _LEAST_SPEED
    return count


@jit
def _pack(
    header: np.ndarray, shapes: np.ndarray, strings: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    classes, longest = len(starts) // 2 - 1, 0
    for string in range(len(starts) - 1):
        longest = max(longest, starts[string + 1] - starts[string])
    words, values = new_stream(1 + len(shapes) * (len(header) + 2 * longest + _FIXED_WORDS))
    singles, characters = words.view(np.float32), words.view(np.uint8)
    words[2], at = len(shapes), 3
    for number, shape in enumerate(shapes):
        name = 1 + shape.label
        at = put(words, put(words, at, header), strings[starts[name] : starts[name + 1]])
        words[at], words[at + 1], words[at + 2] = number, shape.type, _ADD if name else _DELETE_ALL
        pose = (at + 4) // 2
        for axis in range(3):
            values[pose + axis], values[pose + 7 + axis] = shape.place[axis], shape.size[axis]
        values[pose + 5], values[pose + 6] = math.sin(shape.yaw / 2), math.cos(shape.yaw / 2)
        at = put(singles, 2 * (pose + 10), shape.colour)
        caption = put(words, at, _BEFORE_TEXT)
        text = name + classes if shape.type == _TEXT else 0
        at = put(words, caption, strings[starts[text] : starts[text + 1]])
        if text:
            end = 4 * (caption + 1) + np.int64(words[caption]) - 1
            hundredths = min(max(round(100 * shape.score), 0), 999)
            for back, unit in (4, 100), (2, 10), (1, 1):
                characters[end - back] = _ZERO + hundredths // unit % 10
        at = put(words, at, _AFTER_TEXT)
    return words[1:at]
