"""Recorded tensors to a bag of what the node would have published."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter

from detpost_ros.messages.detections import LABEL_INFO, write_label_info
from detpost_ros.messages.outputs import outputs_of

from ..errors import InputError, listing
from ..ground_truth.transforms import TF_STATIC
from ..progress import progress
from .bag import BagWriter, absolute, namespace
from .bag_set import BagSet, absences
from .copying import copy_topics, require_copied
from .info import BAG_INFO, FRAME_INFO, STRING, Info, write_info
from .namespaces import PLACEHOLDER, under
from .recording import Job, Recording

VIEWS = ('markers', 'objects')  # outputs that are written on request


@dataclass
class Replayed:
    frames: int = 0
    detections: int = 0
    sources: dict[str, None] = field(default_factory=dict)
    topics: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def output_topic(job: Job, given: str | None, usual: str) -> str:
    """Return the user's topic, or else the usual one; each of several cameras has its own."""
    topic = absolute(given or usual)
    if given is None or not job.is_alone or PLACEHOLDER in topic:
        topic = under(job.name, topic)
    if not re.fullmatch('(/[A-Za-z_][A-Za-z0-9_]*)+', topic):
        raise InputError(f'{topic!r} is not a topic name that ROS accepts')
    return topic


def refuse_to_copy(written: Collection[str], copied: Collection[str]) -> None:
    if clash := sorted({BAG_INFO, FRAME_INFO, *written}.intersection(copied)):
        raise InputError(f'replay writes {listing(clash)} itself; give another --output-topic')


def replay(
    bags: BagSet, output: BagWriter, topic: str | None, views: Sequence[str], copied: Sequence[str]
) -> Replayed:
    """Write each frame's detections with its header, at the time that its tensors were recorded."""
    writers = {
        job.camera: _SensorWriter(output, job, output_topic(job, topic, '/detections'), views)
        for job in bags.jobs
    }
    refuse_to_copy([topic for one in writers.values() for topic in one.topics.values()], copied)
    result, seen, spans, topics = Replayed(), [], [], {*copied, TF_STATIC}
    for _, own in groupby(bags.recordings(), attrgetter('path')):
        own_spans = []
        for recording in own:
            if recording.frames:
                writers[recording.camera].write(recording)
                result.frames += len(recording.frames)
                result.detections += sum(len(frame.found) for frame in recording.frames)
                result.sources[recording.topic] = None
                result.topics[writers[recording.camera].topics['detections']] = None
            result.notes += recording.notes
            own_spans += [recording.span] if recording.span else []
            seen.append(replace(recording, frames=[]))
        spans += own_spans
        copy_topics(seen[-1], output, topics, own_spans if bags.jobs[0].stretch else None)
    result.notes += absences(bags.jobs, seen + bags.companions)
    for companion in bags.companions[:: len(bags.jobs)]:
        copy_topics(companion, output, topics, spans or None)
    require_copied(copied, {topic for one in seen + bags.companions for topic in one.types})
    return result


class _SensorWriter:
    def __init__(self, output: BagWriter, job: Job, topic: str, views: Sequence[str]) -> None:
        assert job.settings is not None
        if views and job.settings.sensor != 'lidar':
            raise InputError(f'--{views[0]} is for 3D boxes, and this config is for a camera')
        self._output, self._views = output, views
        self.topics = {
            name: f'{namespace(topic)}/{name}' for name in ('label_info', 'boxes', *views)
        }
        if topic in [self.topics[name] for name in views]:
            raise InputError(f'{topic} would have two types; give another --output-topic')
        self.topics['detections'] = topic
        self._scope = {} if job.is_alone else {'camera': job.camera}
        self._usual_size: tuple[int, ...] | None = None
        self._has_begun = False

    def write(self, recording: Recording) -> None:
        settings, first = recording.settings, recording.frames[0].found
        assert settings is not None
        if not self._has_begun:
            self._has_begun, self._usual_size = True, recording.frames[0].image_size
            self._write_labels_and_config(recording)
        outputs = outputs_of(settings, first.box_format)
        names = ['detections', *['boxes'] * (first.velocities is not None), *self._views]
        topics = {self.topics[name]: outputs[name] for name in names}
        for frame in progress(recording.frames, 'writing'):
            info = {key: value for key, value in (frame.info or {}).items() if key != 'camera'}
            if frame.image_size != self._usual_size:
                info |= {'stamp': frame.header.stamp, 'image_size': frame.image_size}
            if info:
                self._output.write(FRAME_INFO, STRING, frame.time, write_info(info | self._scope))
            for topic, (message_type, write) in topics.items():
                self._output.write(
                    topic, message_type, frame.time, write(frame.header, frame.found)
                )

    def _write_labels_and_config(self, recording: Recording) -> None:
        settings, first = recording.settings, recording.frames[0]
        assert settings is not None
        formats = {self.topics['detections']: first.found.box_format.name}
        info: Info = {'config': settings.flat(), 'box_formats': formats, **self._scope}
        if first.image_size:
            info['image_size'] = first.image_size
        if 'truth' in recording.info:
            info['truth'] = recording.info['truth']
            info['box_formats'] = recording.info.get('box_formats', {}) | formats
        self._output.write(BAG_INFO, STRING, first.time, write_info(info), latched=True)
        labels = write_label_info(first.header, settings.class_names, settings.score_threshold)
        self._output.write(self.topics['label_info'], LABEL_INFO, first.time, labels, latched=True)
