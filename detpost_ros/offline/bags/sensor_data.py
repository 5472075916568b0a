"""The scan or image that a frame was made from, where its bag has it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from detpost_ros.messages.cdr import Header, deserialise
from detpost_ros.messages.cloud import POINT_CLOUD
from detpost_ros.messages.tensors import IMAGE

from ..errors import InputError, listing
from ..ground_truth.transforms import between
from .bag import Bag, namespace
from .namespaces import PLACEHOLDER, own_topic, owner
from .opening import open_bag
from .recording import Frame, Recording
from .sensor_messages import COMPRESSED_IMAGE, read_scan
from .tensor_topics import is_sensor_data
from .trees import Trees
from .wanted import stamp_of

SENSOR_TYPES = {'image': (IMAGE, COMPRESSED_IMAGE), 'above': (POINT_CLOUD,)}  # by a format's view
# Nanoseconds before and after the expected time of recording. Tensors make a wide window slow.
_WINDOWS = (10**8, 10**7), (10**9, 2 * 10**8)


class SensorData:
    """Looks in a frame's own bag, and then in the companions."""

    def __init__(
        self, stack: ExitStack, companions: Sequence[Recording], view: str, topic: str | None
    ) -> None:
        self._stack, self._companions = stack, companions
        self._types, self._named = SENSOR_TYPES[view], topic
        self._trees = Trees([], companions)
        self._bags: dict[Path, Bag] = {}
        self._topics: dict[tuple[Path, str, str], list[str]] = {}
        self._delays: dict[tuple[Path, str], int] = {}

    def topics(self, recording: Recording, frame: Frame) -> Iterator[tuple[Bag, list[str]]]:
        """Yield each bag that has topics of the right kind, with those that may be the frame's."""
        for holder in (recording, *self._companions):
            if holder.camera != recording.camera or set(holder.types.values()).isdisjoint(
                self._types
            ):
                continue
            if (path := holder.path) not in self._bags:
                self._bags[path] = self._stack.enter_context(open_bag(path, salvage=True))
            if (key := (path, recording.topic, recording.camera)) not in self._topics:
                self._topics[key] = self._likely(self._bags[path], recording, frame.header)
            if self._topics[key]:
                yield self._bags[path], self._topics[key]

    def message(self, recording: Recording, frame: Frame, tolerance: int) -> Any:
        """Return the message that is stamped nearest to a frame, within `tolerance`, or None."""
        for bag, topics in self.topics(recording, frame):
            if len(topics) > 1:
                raise InputError(f'choose one of {listing(topics)} with --background')
            if (key := (bag.path, topics[0])) not in self._delays:
                first = bag.first(topics[0])
                self._delays[key] = first.time - (stamp_of(bag, first) or 0)
            # Tensors that were made later from a raw bag are recorded on another clock.
            for time in dict.fromkeys([frame.time, frame.header.stamp + self._delays[key]]):
                if raw := _nearest(bag, topics[0], frame.header.stamp, time, tolerance):
                    return deserialise(raw, bag.types[topics[0]])
        return None

    def points(self, cloud: Any, recording: Recording, frame: Frame) -> np.ndarray:
        """Return a scan as `read_scan` does, in the frame's coordinates."""
        source, target = cloud.header.frame_id, frame.header.frame_id
        tree = self._trees.joining(source, target, recording)
        matrix = between(source, target, tree, frame.header.stamp)
        if matrix is None:
            raise InputError(
                f'no transform joins the frame of the scans, {source!r}, to {target!r}'
            )
        points = read_scan(cloud)
        points[:, :3] = points[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
        return points

    def _likely(self, bag: Bag, recording: Recording, header: Header) -> list[str]:
        """Return the topics of sensor data, narrowed to the detector's frame and namespace."""
        camera, folder, every = (
            recording.camera,
            namespace(recording.topic),
            bag.topics_of(*self._types),
        )
        if self._named:
            return [topic for topic in every if topic == own_topic(self._named, camera, every)]
        topics = [one for one in sensor_topics(bag, self._types) if one != f'{folder}/boxes']
        if len(topics) > 1 or camera:
            frames = {
                t: deserialise(bag.first(t).raw, bag.types[t]).header.frame_id for t in topics
            }
            in_frame = [t for t in topics if frames[t] == header.frame_id]
            # No other camera's pictures stand in for one of several.
            under_name = [t for t in topics if camera and owner(t, [camera])]
            topics = under_name or in_frame or ([] if camera else topics)
        return [t for t in topics if t.startswith(f'{folder}/')] or topics


@contextmanager
def sensor_data(
    recordings: Sequence[Recording], companions: Sequence[Recording], view: str, topic: str | None
) -> Iterator[SensorData]:
    types = SENSOR_TYPES[view]
    every = {t for one in (*recordings, *companions) for t in one.types if one.types[t] in types}
    cameras = {one.camera for one in recordings}
    if topic and every.isdisjoint(own_topic(topic, camera, every) for camera in cameras):
        raise InputError(f'--background: there is no {" or ".join(types)} on {topic}')
    if topic in every and len(cameras) > 1:
        raise InputError(f'--background {topic} is one camera; write {PLACEHOLDER} for its name')
    with ExitStack() as stack:
        yield SensorData(stack, companions, view, topic)


def sensor_topics(bag: Bag, types: Sequence[str]) -> list[str]:
    return [
        topic
        for topic in bag.topics_of(*types)
        if 'debug_image' not in topic.split('/')
        and (bag.types[topic] == COMPRESSED_IMAGE or is_sensor_data(bag, topic))
    ]


def _nearest(bag: Bag, topic: str, stamp: int, time: int, tolerance: int) -> bytes | None:
    best, least = None, tolerance
    for before, after in _WINDOWS:
        for message in bag.messages([topic], max(time - before, 0), max(time + after, 1)):
            if (gap := abs((stamp_of(bag, message) or 0) - stamp)) <= least:
                best, least = message.raw, gap
            if best and not least:
                return best
    return best
