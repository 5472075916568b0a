"""What our own bags hold beside standard messages, as JSON in `std_msgs/String`.

A topic survives `ros2 bag convert` and a lone .mcap file, which a bag's metadata does not.
"""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detpost_ros.messages.cdr import deserialise, typestore

from ..ground_truth import Labels
from .bag import Bag, Message

STRING = 'std_msgs/msg/String'
BAG_INFO = '/detpost/bag_info'  # once: scales, box formats, classes, or a replay's config
FRAME_INFO = '/detpost/frame_info'  # before each frame: its name, and the rest of its labels
# Either may name a `camera`, and then holds for that one's topics alone.
FORMAT_VERSION = 1

Info = dict[str, Any]

# What a detection array cannot say about labels: arrays by their shapes, and plain values.
_PER_LABEL = {'crowds': (-1,), 'areas': (-1,), 'velocities': (-1, 2), 'kitti_rows': (-1, 14)}
_ARRAYS = {**_PER_LABEL, 'ignored': (-1, 4), 'projection': (3, 4), 'calibration': (2, 4, 4)}
_VALUES = ('image_id', 'image_size', 'view')


def write_info(info: Info) -> bytes:
    text = json.dumps({**info, 'format_version': FORMAT_VERSION}, sort_keys=True)
    return bytes(typestore().serialize_cdr(typestore().types[STRING](text), STRING))


def read_info(raw: bytes) -> Info:
    info = json.loads(deserialise(raw, STRING).data)
    version = info.get('format_version') if isinstance(info, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(
            f'its format_version is {version!r}, and this detpost_ros reads {FORMAT_VERSION}'
        )
    return dict(info)


def bag_info(bag: Bag, names: Collection[str]) -> Info:
    """Return the bag's only info, or that for the camera among some names."""
    infos = []
    for message in bag.messages([BAG_INFO]) if BAG_INFO in bag.types else ():
        with bag.blaming(message):
            infos.append(read_info(message.raw))
    own = (info for info in infos if len(infos) == 1 or _is_for(info, names))
    return next(own, {})


def _is_for(info: Info, names: Collection[str]) -> bool:
    return 'camera' not in info or info['camera'] in names


class FrameInfos:
    """The messages of `FRAME_INFO`. Those of one stamp, as in a bag that loops, go in turn."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._by_stamp: dict[int, list[Info]] = defaultdict(list)

    def add(self, message: Message) -> None:
        info = read_info(message.raw)
        if _is_for(info, self._names):
            self._by_stamp[info['stamp']].append(info)

    def names(self, span: range | None) -> list[str]:
        stamps = (stamp for stamp in self._by_stamp if span is None or stamp in span)
        return [name for stamp in stamps for name in self.names_at(stamp)]

    def names_at(self, stamp: int) -> list[str]:
        return [info['name'] for info in self._by_stamp.get(stamp, ()) if 'name' in info]

    def in_turn(self, stamps: Sequence[int], key: str = 'stamp') -> list[Info | None]:
        """Return an info that has `key` for each stamp, as far as there are any."""
        waiting = {
            stamp: deque(info for info in self._by_stamp.get(stamp, ()) if key in info)
            for stamp in (stamps if self._by_stamp else ())
        }
        return [infos.popleft() if (infos := waiting.get(stamp)) else None for stamp in stamps]

    def detailed(self, frames: Sequence[Labels]) -> list[Labels]:
        infos = self.in_turn([labels.stamp or 0 for labels in frames], 'labels')
        return [
            _with_details(labels, info['labels']) if info else labels
            for labels, info in zip(frames, infos)
        ]


def label_details(labels: Labels) -> Info:
    arrays = {key: getattr(labels, key) for key in _ARRAYS}
    details = {key: array.tolist() for key, array in arrays.items() if array is not None}
    return details | {key: getattr(labels, key) for key in _VALUES}


def _with_details(labels: Labels, details: Info) -> Labels:
    """Undo `label_details`, on labels that were read from a detection array."""
    arrays: Info = {
        key: np.array(details[key], bool if key == 'crowds' else float).reshape(shape)
        for key, shape in _ARRAYS.items()
        if key in details
    }
    for key in arrays.keys() & _PER_LABEL:
        if len(arrays[key]) != len(labels.classes):
            raise ValueError(f'it has {len(labels.classes)} labels, and {FRAME_INFO} other {key}')
    return replace(labels, **arrays, **{key: details[key] for key in _VALUES})
