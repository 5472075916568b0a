"""One job's `Recording`, gathered from the messages of a bag."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from detpost_ros.core import MisreadError
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.detections import DETECTIONS_2D

from ..errors import InputError
from ..ground_truth.transforms import TF_STATIC, static_links
from .arrays import ArrayTopic
from .bag import Bag, Handlers, Message, namespace
from .cameras import Camera, CameraLog
from .decoding import Decoder
from .info import FRAME_INFO, FrameInfos, bag_info
from .recording import Frame, Job, Recording
from .stretch import stamps_within
from .wanted import stamp_of


class Collector:
    """Takes the messages of its `handlers`. Each frame goes to `keep`, by default the recording."""

    def __init__(self, bag: Bag, job: Job) -> None:
        self.bag, self.job, self.times = bag, job, job.stretch.times(bag)
        self.recording = Recording(bag.path, bag.types, camera=job.camera)
        self.recording.info = bag_info(bag, job.names)
        self.keep: Callable[[Frame], None] = self.recording.frames.append
        self.handlers: dict[str, list[Callable[[Message], None]]] = defaultdict(list)
        self.frame_topics: list[str] = []
        self.home = ''  # the namespace of the sensor's topics
        self.wanted, self.total = job.wanted, 0  # frames, in the whole bag
        self.good_frames = self.candidate_bytes = 0
        self.truth: ArrayTopic | None = None
        self.decoder: Decoder | None = None
        self._detections: ArrayTopic | None = None
        self._camera: Camera | None = None
        self._counted: list[str] = []  # a topic of each frame
        self._skippable: set[str] = set()  # topics whose bad messages a node would outlive
        self._skipped: list[str] = []
        self._misread: str | None = None
        self._seen = self._first_time = self._last_time = 0

        self._listen({TF_STATIC: self._on_transforms})
        if job.keeps_camera_infos:
            log = CameraLog()
            self.recording.camera_infos = log.changes
            self._listen(dict.fromkeys(bag.topics_of(CAMERA_INFO), log.add))
        # Truth and detections may be in different bags, so only their absence from all is wrong.
        if job.truth and job.truth in bag.types:
            self.truth = ArrayTopic(bag, job.truth, self.recording.info, is_truth=True)
            self._listen({job.truth: self._on_truth, **self.truth.siblings})
        if job.detections and job.detections in bag.types:
            self._take_detections(job.detections)
        elif job.detections is None and job.takes_frames:
            self._take_tensors()
        self._infos = FrameInfos({*job.names, *self.home.split('/')})
        if self.frame_topics or self.truth:
            self._listen({FRAME_INFO: self._infos.add})

    def take(self, message: Message) -> None:
        try:
            for handle in self.handlers[message.topic]:
                handle(message)
        except ValueError as error:
            camera = f', camera {self.job.camera}' * bool(self.job.camera)
            complaint = f'{self.bag.place(message)}{camera}: {error}'
            if isinstance(error, InputError) or message.topic not in self._skippable:
                raise InputError(complaint) from None
            if not self.job.skip_bad_frames:
                raise InputError(
                    f'{complaint} (--skip-bad-frames goes on, as a node does)'
                ) from None
            self._skipped.append(complaint)
            if isinstance(error, MisreadError):
                self._misread = self._misread or str(error)

    def finish(self) -> Recording:
        if self.frame_topics:
            self._finish_frames()
        else:
            self.recording.notes += self._notes()
        if self.truth:
            self._finish_truth(self.truth)
        return self.recording

    def _listen(self, handlers: Handlers, *, skippable: bool = False) -> None:
        for topic, handler in handlers.items():
            self.handlers[topic].append(handler)
        self._skippable.update(handlers if skippable else ())

    def _take_detections(self, topic: str) -> None:
        self._detections = ArrayTopic(self.bag, topic, self.recording.info, is_truth=False)
        self.recording.topic, self.home = topic, namespace(topic)
        self.frame_topics = self._counted = [topic]
        self.total, self.wanted = self.bag.count([topic]), None
        self._listen({topic: self._on_detections, **self._detections.siblings}, skippable=True)
        # A replayed bag says itself what its boxes are for.
        if self.bag.types[topic] == DETECTIONS_2D and 'image_size' not in self.recording.info:
            self._camera = Camera(self.bag, self.job, self.home)
            self._listen(dict.fromkeys(self._camera.handlers, self._on_optional_camera_info))

    def _take_tensors(self) -> None:
        self.decoder = decoder = Decoder(self.bag, self.job, self.recording.info)
        if not decoder.sources:  # the other cameras may have some
            return
        self.home, self.frame_topics = decoder.home, list(decoder.topics)
        self._counted = [source.names[0] for source in decoder.sources]
        self.total = self.bag.count(self._counted)
        self.recording.topic, self.recording.settings = decoder.sources[0].base, decoder.settings
        self._listen(dict.fromkeys(self.frame_topics, self._on_tensors), skippable=True)
        self._listen(decoder.camera.handlers if decoder.camera else {}, skippable=True)
        if self.wanted and self.truth:
            # Finding the labels first would read the bag twice if most frames have some.
            is_dense = 2 * self.bag.count([self.truth.name]) >= self.total
            labels = () if is_dense else self.bag.messages([self.truth.name])
            stamps = [stamp_of(self.bag, message) or 0 for message in labels]
            self.wanted = None if is_dense else self.wanted.at(stamps)

    def _saw(self, message: Message, stamp: int | None) -> None:
        if message.topic in self._counted:
            self._first_time = self._first_time if self._seen else message.time
            self._seen, self._last_time = self._seen + 1, message.time
            self.recording.stamps += [] if stamp is None else [stamp]

    def _on_tensors(self, message: Message) -> None:
        assert self.decoder is not None
        if self.job.stretch and message.time not in self.times:
            return
        self._saw(message, stamp := stamp_of(self.bag, message))
        if stamp is None or not self.wanted or self.wanted.has(stamp, self._infos.names_at(stamp)):
            self._keep_all(self.decoder.read(message))
        else:
            self.recording.unread += message.topic in self._counted

    def _on_detections(self, message: Message) -> None:
        assert self._detections is not None
        if self.job.stretch and message.time not in self.times:
            return
        frame = self._detections.frame(message)
        frame.image_size = self._camera.sure_size(frame.header) if self._camera else None
        self._saw(message, frame.header.stamp)
        self._keep_all([frame])

    def _keep_all(self, frames: list[Frame]) -> None:
        for frame in frames:
            self.keep(frame)
            self.good_frames += 1
            if frame.candidates:  # unless `keep` has taken them away
                self.candidate_bytes += frame.candidates.pairs.nbytes + frame.candidates.rows.nbytes

    def _on_optional_camera_info(self, message: Message) -> None:
        assert self._camera is not None
        with suppress(ValueError):
            self._camera.handlers[message.topic](message)

    def _on_truth(self, message: Message) -> None:
        assert self.truth is not None
        frames = self.recording.frames
        frame_id = frames[-1].header.frame_id if frames else None
        self.recording.truth.append(self.truth.labels(message, frame_id))

    def _on_transforms(self, message: Message) -> None:
        self.recording.transforms |= static_links(message.raw)

    def _finish_frames(self) -> None:
        recording, detections = self.recording, self._detections
        if self.decoder:
            self._keep_all(self.decoder.flush())
            recording.floor = self.decoder.floor
        if detections:
            recording.arrays[detections.name] = detections.description()
        recording.notes += self._notes()
        if self.job.stretch and not self._seen:
            recording.topic, recording.truth = '', []
            return
        if self.decoder and not self.job.stretch:
            recording.unread += self.total - self._seen  # those that were leapt over
        if not self.good_frames + recording.unread:
            raise InputError(f'no good frame on {recording.topic}. {" ".join(recording.notes)}')
        if self.job.stretch and recording.stamps:
            ends = self._first_time, self._last_time
            recording.span = stamps_within(self.times, recording.stamps, *ends)

        stamps = [frame.header.stamp for frame in recording.frames]
        for frame, info in zip(recording.frames, self._infos.in_turn(stamps)):
            frame.info = info
        recording.names = self._infos.names(recording.span)
        if detections:
            for frame, stamp in zip(recording.frames, stamps):
                if frame.found.velocities is None:
                    frame.found.velocities = detections.velocities(stamp, frame.found.boxes)
                if size := (recording.info | (frame.info or {})).get('image_size'):
                    frame.image_size = tuple(size)

    def _notes(self) -> list[str]:
        place = f'{self.bag.path}' + f', camera {self.job.camera}' * bool(self.job.camera)
        warnings = self.decoder.warnings() if self.decoder else []
        if self._misread:  # the other frames may look right, and be just as wrong
            warnings.append(
                f'a frame shows that the config does not fit the model: {self._misread}'
            )
        notes = [f'WARNING: {place}: {text}.' for text in warnings]
        notes += [f'{place}: {text}.' for text in (self.decoder.remarks() if self.decoder else ())]
        if self._skipped:
            notes.append(f'Bad frames skipped: {len(self._skipped)}. The first: {self._skipped[0]}')
        return notes

    def _finish_truth(self, topic: ArrayTopic) -> None:
        recording = self.recording
        recording.arrays[topic.name] = topic.description()
        for labels in recording.truth:
            if labels.velocities is None:
                labels.velocities = topic.velocities(labels.stamp or 0, labels.boxes)
        if recording.info.get('truth', {}).get('topic') == topic.name:
            recording.truth = self._infos.detailed(recording.truth)
