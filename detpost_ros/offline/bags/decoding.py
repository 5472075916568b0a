"""A bag's tensors or candidates to detections, by the node's own code."""

from detpost_ros.core import FloorError, Postprocessor
from detpost_ros.core.camera import CameraSettings
from detpost_ros.core.candidates import are_candidates, unpack
from detpost_ros.messages.tensors import Frame as TensorFrame

from ..errors import InputError, listing
from ..thresholds import loosened, with_scales, with_shared_threshold
from .bag import Bag, Message
from .cameras import Camera
from .faults import Faults
from .info import Info
from .recording import Frame, Job
from .sources import find_sources, home_of


class Decoder:
    """Keeps nothing of the tensors but what the job asks for."""

    def __init__(self, bag: Bag, job: Job, info: Info) -> None:
        assert job.settings is not None
        self._time, self._faults = 0, Faults()
        self.settings = settings = with_scales(job.settings, info.get('quantisation', {}))
        self._rescaled = bool(job.settings.tensor_scales) and settings != job.settings
        self._post = Postprocessor(settings)
        self._loose = self._selecting = None
        if job.curve_floor is not None:
            self._loose = Postprocessor(loosened(settings, job.curve_floor))
        if (floor := job.search_floor) is not None:
            shared = with_shared_threshold(settings, floor, ())
            self._selecting = Postprocessor(shared.changed({'candidate_min_score': floor}))
        self.floor: float | None = None

        self.sources, self._unread, self._misfits = find_sources(bag, job, self._post)
        self.topics = {name: source for source in self.sources for name in source.names}
        self.home = home_of(job, self.sources[0]) if self.sources else ''
        is_camera = self.sources and isinstance(settings, CameraSettings)
        self.camera = Camera(bag, job, self.home) if is_camera else None

    def read(self, message: Message) -> list[Frame]:
        """Return the frames that a message completes. An `InputError` is about all frames."""
        self._time = message.time
        return [self._decoded(frame) for frame in self.topics[message.topic].read(message)]

    def flush(self) -> list[Frame]:
        return [self._decoded(frame) for one in self.sources for frame in one.flush(self._time)]

    def warnings(self) -> list[str]:
        misfits = [f'{topic} is not read: {cause}' for topic, cause in self._misfits.items()]
        return [*misfits, *(self.camera.doubts if self.camera else ()), *self._faults.texts()]

    def remarks(self) -> list[str]:
        remarks = ["the bag's 8-bit scales replace the config's"] * self._rescaled
        for join in (one.reader.join for one in self.sources if one.reader.join.dropped):
            remarks.append(
                f'incomplete frames left out: {join.dropped}; the last lacked '
                f'{listing(join.missing)}'
            )
        if self._unread:
            read, unread = (
                listing(f'{one.base} ({one.count} frames)' for one in side)
                for side in (self.sources, self._unread)
            )
            remarks.append(f'{read} is read, and not {unread}; --topic chooses')
        return remarks

    def _decoded(self, frame: TensorFrame) -> Frame:
        header, tensors = frame
        assert header is not None
        listed, size = unpack(tensors) if are_candidates(tensors) else None, None
        if self.camera:
            header = self.camera.header(header)
            size = self.camera.size(header, listed.image_size if listed else None)
        try:
            found = self._post.finish(listed, size) if listed else self._post(tensors, size)
        except FloorError as error:
            raise InputError(str(error)) from None
        self._faults.add(found)
        decoded = Frame(header, self._time, found, size)
        if listed:
            self.floor = max(self.floor or 0.0, listed.floor)
        if self._loose:
            decoded.loose = (
                self._loose.finish(listed, size, from_floor=True)
                if listed
                else self._loose(tensors, size)
            )
        if self._selecting:
            decoded.candidates = unpack(self._selecting.candidates(tensors, size))
        return decoded
