"""`vision_msgs` detection arrays and label lists, to and from NumPy arrays."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detpost_ros.core.box_format import CUBOID, ROTATED_2D, BoxFormat
from detpost_ros.core.jit.compiler import jit
from detpost_ros.messages.cdr import (
    ENCAPSULATION,
    Header,
    MessageError,
    Serialised,
    deserialise,
    typestore,
)
from detpost_ros.messages.words import new_stream, put, string_table

DETECTIONS_2D = 'vision_msgs/msg/Detection2DArray'
DETECTIONS_3D = 'vision_msgs/msg/Detection3DArray'
LABEL_INFO = 'vision_msgs/msg/LabelInfo'
DETECTION_TYPES = {
    BoxFormat.UPRIGHT_2D: DETECTIONS_2D,
    BoxFormat.ROTATED_2D: DETECTIONS_2D,
    BoxFormat.CUBOID: DETECTIONS_3D,
}

# A detection's doubles: the score, the hypothesis's pose (7) and covariance (36), then the box.
_POSE = 1
_BOX = 44


class DetectionWriter:
    """Serialises detection arrays, giving label `i` the `class_id` `class_ids[i]`."""

    def __init__(self, class_ids: Sequence[str], box_format: BoxFormat) -> None:
        self.message_type = DETECTION_TYPES[box_format]
        self._box_format, self._width = int(box_format), box_format.width
        self._ids, self._id_starts = string_table(class_ids)

    def write(
        self, header: Header, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray
    ) -> bytes:
        """Serialise boxes of the writer's format as its `message_type`."""
        if boxes.shape != (len(scores), self._width) or len(labels) != len(scores):
            raise ValueError(f'boxes must be [N, {self._width}], with N scores and N labels')
        message: np.ndarray = _pack(
            self._box_format,
            np.frombuffer(header.pack(), np.uint32),
            self._ids,
            self._id_starts,
            *map(np.ascontiguousarray, (boxes, scores, labels)),
        )
        return message.tobytes()


@jit
def _pack(
    box_format: int,
    header: np.ndarray,
    ids: np.ndarray,
    id_starts: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    """Lay a detection array out in four-byte words."""
    count = len(boxes)
    doubles = _BOX + _wire_width(box_format)
    size = 4 + len(header) + count * (len(header) + 2 * doubles + 4)
    for label in labels:
        if not 0 <= label < len(id_starts) - 1:
            raise ValueError('a label has no class')
        size += id_starts[label + 1] - id_starts[label]
    words, values = new_stream(size)
    at = put(words, 2, header)
    words[at] = count
    at += 1
    for i in range(count):
        at = put(words, at, header)
        words[at] = 1  # one hypothesis
        at = put(words, at + 1, ids[id_starts[labels[i]] : id_starts[labels[i] + 1]])
        first = (at + 1) // 2
        values[first] = scores[i]
        _put_box(values[first : first + doubles], boxes[i], box_format)
        at = 2 * (first + doubles)
        words[at] = 1  # an empty id
        at += 2
    return words[1:at]


@jit
def _wire_width(box_format: int) -> int:
    return 10 if box_format == CUBOID else 5


@jit
def _put_box(values: np.ndarray, box: np.ndarray, box_format: int) -> None:
    values[_POSE + 6] = 1.0  # the identity
    if box_format == ROTATED_2D:
        for position, column in enumerate((0, 1, 4, 2, 3)):
            values[_BOX + position] = box[column]
        return
    if box_format != CUBOID:
        for axis in range(2):
            values[_BOX + axis] = (np.float64(box[axis]) + box[2 + axis]) / 2
            values[_BOX + 3 + axis] = np.float64(box[2 + axis]) - box[axis]
        return
    for axis in range(3):
        values[_POSE + axis] = values[_BOX + axis] = box[axis]
        values[_BOX + 7 + axis] = box[3 + axis]
    values[_POSE + 5] = values[_BOX + 5] = math.sin(np.float64(box[6]) / 2)
    values[_POSE + 6] = values[_BOX + 6] = math.cos(np.float64(box[6]) / 2)


def write_label_info(header: Header, class_names: Sequence[str], threshold: float) -> bytes:
    """Serialise a `LabelInfo` that numbers the classes from 0."""
    message = bytearray(ENCAPSULATION + header.pack() + struct.pack('<I', len(class_names)))
    for index, name in enumerate(class_names):
        text = name.encode() + b'\0'
        message += bytes(len(message) % 2) + struct.pack('<H', index)
        message += bytes(-len(message) % 4) + struct.pack('<I', len(text)) + text
    return bytes(message + bytes(-len(message) % 4) + struct.pack('<f', threshold))


class DetectionList(NamedTuple):
    """A detection array: float64 boxes, each with its best hypothesis."""

    header: Header
    boxes: np.ndarray
    scores: np.ndarray
    class_ids: list[str]
    box_format: BoxFormat


def read_detections(
    raw: Serialised, message_type: str, box_format: BoxFormat | None = None
) -> DetectionList:
    """Read an array as boxes of a format, by default unrotated, or raise `MessageError`."""
    fitting = [each for each, carrier in DETECTION_TYPES.items() if carrier == message_type]
    if not fitting:
        raise MessageError(f'{message_type} is neither {DETECTIONS_2D} nor {DETECTIONS_3D}')
    box_format = fitting[0] if box_format is None else box_format
    if box_format not in fitting:
        raise MessageError(f'a {message_type} holds no boxes of the format {box_format.name}')
    header = Header.of(deserialise(raw, 'std_msgs/msg/Header'))
    if not raw[1]:  # big-endian
        message = deserialise(raw, message_type)
        raw = typestore().serialize_cdr(message, message_type, little_endian=True)
    body = bytes(raw[len(ENCAPSULATION) :])
    values = np.frombuffer(body, np.float64, len(body) // 8).copy()
    words = np.frombuffer(body, np.uint32, len(body) // 4).copy()
    try:
        boxes, scores, spans = _unpack(words, values, _wire_width(int(box_format)))
        class_ids = [body[start:stop].decode() for start, stop in spans.tolist()]
    except (IndexError, UnicodeDecodeError) as error:
        raise MessageError(f'{len(raw)} bytes are not a whole {message_type} ({error})') from None
    if not spans.all():
        raise MessageError(f'detection {spans[:, 0].argmin()} has no results, and so no class')
    if box_format is BoxFormat.UPRIGHT_2D and boxes[:, 2].any():
        theta = boxes[np.flatnonzero(boxes[:, 2])[0], 2]
        raise MessageError(f'a 2D box is turned by {theta} rad; only upright ones fit')
    return DetectionList(header, _core_boxes(boxes, box_format), scores, class_ids, box_format)


@jit
def _unpack(words: np.ndarray, values: np.ndarray, box_size: int) -> tuple[np.ndarray, ...]:
    """Walk an array, given as words and as doubles, or raise `IndexError` where it ends early.

    Return each detection's box, and the score and the bytes of its best class id: 0 to 0 if none.
    """
    at = _after_string(words, 2)
    count = _word(words, at)
    if count > len(words):
        raise IndexError('it has too many detections')
    boxes, scores = np.empty((count, box_size)), np.zeros(count)
    spans = np.zeros((count, 2), np.int64)
    at += 1
    for i in range(count):
        at = _after_string(words, at + 2)
        results = _word(words, at)
        at += 1
        for result in range(results):
            start, length = 4 * at + 4, _word(words, at)
            first = (_after_string(words, at) + 1) // 2
            at = 2 * (first + _BOX)
            _word(words, at - 1)
            if result == 0 or values[first] > scores[i]:
                scores[i] = values[first]
                spans[i, 0], spans[i, 1] = start, start + max(length - 1, 0)
        first = (at + 1) // 2
        at = _after_string(words, 2 * (first + box_size))
        for column in range(box_size):
            boxes[i, column] = values[first + column]
    return boxes, scores, spans


@jit
def _word(words: np.ndarray, at: int) -> int:
    if at >= len(words):
        raise IndexError('it ends early')
    return np.int64(words[at])  # type: ignore[return-value]


@jit
def _after_string(words: np.ndarray, at: int) -> int:
    after: int = at + 1 + (_word(words, at) + 3) // 4
    return after


def _core_boxes(wire: np.ndarray, box_format: BoxFormat) -> np.ndarray:
    if box_format is BoxFormat.ROTATED_2D:
        return wire[:, [0, 1, 3, 4, 2]]
    return _cuboids(wire) if box_format.is_3d else _corners(wire)


@jit
def _corners(wire: np.ndarray) -> np.ndarray:
    boxes = np.empty((len(wire), 4))
    for i, box in enumerate(wire):
        for axis in range(2):
            boxes[i, axis] = box[axis] - box[3 + axis] / 2
            boxes[i, 2 + axis] = box[axis] + box[3 + axis] / 2
    return boxes


@jit
def _cuboids(wire: np.ndarray) -> np.ndarray:
    boxes = np.empty((len(wire), 7))
    for i, box in enumerate(wire):
        for axis in range(3):
            boxes[i, axis], boxes[i, 3 + axis] = box[axis], box[7 + axis]
        x, y, z, w = box[3], box[4], box[5], box[6]
        boxes[i, 6] = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return boxes
