"""Frames whose tensors come on a topic each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from detpost_ros.messages.cdr import MessageError
from detpost_ros.messages.tensors import Frame

_MAX_TOKEN = 128  # a whole topic may have about 250 characters
_MAX_SENSORS = 32


def tensor_topic(base: str, name: str) -> str:
    """Name the topic of one tensor: `base/name`, with `_` for what ROS allows in no topic."""
    token = re.sub('[^A-Za-z0-9]+', '_', name)[:_MAX_TOKEN] or '_'
    return f'{base}/{"_" * token[0].isdigit()}{token}'


@dataclass
class _Sensor:
    pending: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)  # by stamp
    last_stamps: dict[str, int] = field(default_factory=dict)  # by tensor
    ambiguous: int | None = None  # a stamp that several frames have
    held: list[Frame] = field(default_factory=list)


class StampJoin:
    """Joins tensors with equal headers, and holds at most `depth` incomplete frames a `frame_id`.

    Frames age in the order that they arrive, not by stamp, so a looping bag is no special case.
    """

    def __init__(self, names: Sequence[str], depth: int = 4) -> None:
        self._names, self._depth = tuple(names), depth
        self._sensors: dict[str, _Sensor] = {}
        self.dropped = 0
        """Frames given up as incomplete."""
        self.missing: list[str] = []
        """The tensors that the last of those lacked."""

    def add(self, part: Frame) -> list[Frame]:
        """Take one of a frame's tensors, and return the frames that are now complete.

        Raises `MessageError` if its stamp cannot tell its frame from the one before.
        """
        header, (name,) = part.header, part.tensors
        assert header is not None
        if len(self._names) == 1:
            return [part]
        sensor = self._sensor(header.frame_id)
        before, sensor.last_stamps[name] = sensor.last_stamps.get(name), header.stamp
        held, sensor.held = sensor.held, []
        if before == header.stamp:
            sensor.pending.pop(before, None)
            sensor.ambiguous = before
            raise MessageError(
                f'two messages of {name!r} in a row are stamped {header.stamp / 1e9:.9g} s, so the '
                "tensors of a frame cannot be told from the next's. Stamp all tensors of a frame "
                'with the time of its scan or image'
            )
        if header.stamp == sensor.ambiguous:
            return held
        if before is not None and sensor.ambiguous not in sensor.last_stamps.values():
            sensor.ambiguous = None
        if name in sensor.pending.get(header.stamp, ()):
            self._give_up(sensor, header.stamp)  # the stamp has come round again
        tensors = sensor.pending.setdefault(header.stamp, {})
        tensors.update(part.tensors)
        if len(tensors) < len(self._names):
            if len(sensor.pending) > self._depth:
                self._give_up(sensor, next(iter(sensor.pending)))
            return held
        # Each topic keeps its order, so frames that began earlier can no longer be completed.
        while (oldest := next(iter(sensor.pending))) != header.stamp:
            self._give_up(sensor, oldest)
        del sensor.pending[header.stamp]
        frames = [*held, Frame(header, {name: tensors[name] for name in self._names})]
        # A first stamp of 0 may be one that is never set, which only the next message shows.
        if header.stamp == 0 and before is None:
            sensor.held.append(frames.pop())
        return frames

    def flush(self) -> list[Frame]:
        """Give up every incomplete frame, as at the end of a bag; return any that was held back."""
        sensors, self._sensors = self._sensors.values(), {}
        for sensor in sensors:
            for stamp in list(sensor.pending):
                self._give_up(sensor, stamp)
        return [frame for sensor in sensors for frame in sensor.held]

    def _sensor(self, frame_id: str) -> _Sensor:
        if frame_id not in self._sensors:
            if len(self._sensors) == _MAX_SENSORS:
                self.flush()
            self._sensors[frame_id] = _Sensor()
        return self._sensors[frame_id]

    def _give_up(self, sensor: _Sensor, stamp: int) -> None:
        tensors = sensor.pending.pop(stamp)
        self.dropped += 1
        self.missing = [name for name in self._names if name not in tensors]
