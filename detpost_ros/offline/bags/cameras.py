"""The camera behind each frame of a bag: its image's size, and its `frame_id`."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from detpost_ros.messages.camera_info import CAMERA_INFO, ImageSizes, read_image_size
from detpost_ros.messages.cameras import camera_header
from detpost_ros.messages.cdr import Header, MessageError

from ..errors import InputError, listing
from .bag import Bag, Handlers, Message
from .namespaces import own_topic, owner
from .recording import CameraInfos, Job


class CameraLog:
    """Keeps a bag's `CameraInfos`, for the frames in other bags."""

    def __init__(self) -> None:
        self.changes: CameraInfos = {}
        self._sizes: dict[tuple[str, str], tuple[int, int]] = {}

    def add(self, message: Message) -> None:
        with suppress(MessageError):  # a camera that nobody asks for may be unset
            header, size = read_image_size(message.raw)
            if self._sizes.get(camera := (message.topic, header.frame_id)) != size:
                self._sizes[camera] = size
                self.changes.setdefault(message.topic, []).append((header.stamp, message.raw))


def merged_cameras(logs: Iterable[CameraInfos]) -> CameraInfos:
    merged: CameraInfos = defaultdict(list)
    for log in logs:
        for topic, changes in log.items():
            merged[topic] += changes
    return {topic: sorted(changes) for topic, changes in merged.items()}


def info_topic(job: Job, home: str, topics: Collection[str]) -> str | None:
    """Take the named topic, or that in the namespace `home`, or else the only one that can fit."""
    if job.camera_info:
        return own_topic(job.camera_info, job.name, topics)
    if (sibling := f'{home}/camera_info') in topics:
        return sibling
    own = [topic for topic in topics if owner(topic, [job.name, *job.cameras]) == job.name]
    fitting = own if own or job.cameras else list(topics)
    return fitting[0] if len(fitting) == 1 else None


class Camera:
    """Like the node, uses camera_info, and the setting `image_size` until that comes."""

    def __init__(self, bag: Bag, job: Job, home: str) -> None:
        self._bag, self._job, self._sizes = bag, job, ImageSizes()
        self._configured: tuple[int, ...] = getattr(job.settings, 'image_size', ())
        self.doubts: dict[str, None] = {}
        self.handlers: Handlers = {}
        own = bag.topics_of(CAMERA_INFO)
        self._topics = sorted({*own, *job.camera_infos})
        topic = info_topic(job, home, own)
        self._topic = topic if topic in own else info_topic(job, home, self._topics)

        self._changes, self._changes_seen = [], 0
        if self._topic in job.camera_infos and self._topic not in own:
            self._changes = job.camera_infos[self._topic]
        elif self._topic:
            bag.require(self._topic, [CAMERA_INFO])
            self.handlers[self._topic] = lambda message: self._sizes.add(message.raw)
        # A recording can begin between a camera_info and the tensors that it is for.
        self._first_frame_id, self._first_size = self._first(self._topic)
        self._owners = {
            self._first(topic)[0]: name
            for topic in self._topics
            if (name := owner(topic, job.cameras)) not in (None, job.name)
        }

    def header(self, given: Header) -> Header:
        """Return the header for a frame's detections; one of `cameras` gives its `frame_id`."""
        if not self._job.cameras:
            return given
        self._catch_up(given.stamp)
        sender = given.frame_id.lstrip('/')
        otherwise = self._first_frame_id or given.frame_id or self._job.name
        header = camera_header(given, self._sizes, otherwise)
        if sender not in ('', header.frame_id) and (other := self._owners.get(sender)):
            self.doubts[f"the tensors are from {sender!r}, which is {other}'s camera"] = None
        return header

    def size(self, header: Header, own: tuple[int, ...] | None = None) -> tuple[int, ...]:
        """Return a frame's (height, width), or raise `ValueError`. Candidates have their `own`."""
        if own:
            if self._configured not in ((), own):
                said = f'the candidates say {own[1]} x {own[0]}, and image_size something else'
                self.doubts[f'{said}; boxes follow the candidates'] = None
            return own
        if not (self._topic or self._configured):
            raise InputError(self._lack())
        self._catch_up(header.stamp)
        size, _, doubt = self._sizes.of(header, self._configured)
        if doubt:
            self.doubts[doubt] = None
        if not (size := size or (() if doubt else self._first_size)):
            raise ValueError(doubt or 'no camera_info before it gives an image size')
        return size

    def sure_size(self, header: Header) -> tuple[int, ...] | None:
        """Return the size for recorded detections, which can do without."""
        self.doubts.clear()
        with suppress(ValueError):
            size = self.size(header)
            return None if self.doubts else size
        return None

    def _catch_up(self, stamp: int) -> None:
        """Hear what the camera said in another bag, up to a stamp."""
        if self._changes:
            due = bisect_right(self._changes, stamp, key=lambda change: change[0]) or 1
            for _, raw in self._changes[self._changes_seen * (self._changes_seen <= due) : due]:
                self._sizes.add(raw)
            self._changes_seen = due

    def _first(self, topic: str | None) -> tuple[str, tuple[int, ...]]:
        if topic:
            is_here = topic in self._bag.types
            raw = self._bag.first(topic).raw if is_here else self._job.camera_infos[topic][0][1]
            with suppress(MessageError):
                header, size = read_image_size(raw)
                return header.frame_id.lstrip('/'), size
        return '', ()

    def _lack(self) -> str:
        path, job = self._bag.path, self._job
        if self._topics and not job.cameras:
            return (
                f'{path} has several cameras ({listing(self._topics)}); choose with --camera-info'
            )
        topic, setting = (f'{job.name}/', f'{job.name}.') if job.cameras else ('', '')
        return (
            f'{path} has no {topic}camera_info; give --set {setting}image_size=[HEIGHT,WIDTH], or '
            'also name the bag that has it'
        )
