"""What one config or one detection topic found in some bags."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from detpost_ros.core import BoxFormat, Settings
from detpost_ros.core.autoware_labels import Label, label_of
from detpost_ros.core.lidar import LidarSettings

from ..bags.arrays import ARRAY_FORMATS
from ..bags.bag_set import absences
from ..bags.recording import Job, Recording
from ..configs import Config
from ..errors import InputError, listing
from ..geometry.formats import FORMATS, format_of


@dataclass
class Detector:
    recordings: list[Recording]  # those that have frames
    companions: list[Recording]  # the rest, which may have labels, sensor data and transforms
    box_format: BoxFormat
    class_names: list[str]  # what the frames' labels index
    listed_classes: list[str] | None  # all that it can detect; None if nothing says so
    settings: Settings | None  # None for a detection topic; the node's, for several cameras
    cameras: list[str] = field(default_factory=list)  # if several are read together
    notes: list[str] = field(default_factory=list)
    is_autowares: bool = False  # `class_names` are those of Autoware's labels
    autoware_labels: dict[str, Label] = field(default_factory=dict)  # of its own classes

    @property
    def sources(self) -> list[dict[str, str]]:
        return [
            {'path': str(one.path), 'topic': one.topic}
            | ({'camera': one.camera} if one.camera else {})
            for one in self.recordings
        ]

    @property
    def settings_by_camera(self) -> dict[str, Settings]:
        """Those that the frames were decoded with; a lone sensor's are under ''."""
        return {one.camera: one.settings for one in reversed(self.recordings) if one.settings}

    def parameters(self) -> dict[str, Any] | None:
        """Return every effective setting, and under `NAME.` those in which a camera differs."""
        cameras = dict(sorted(self.settings_by_camera.items())) if self.cameras else {}
        return Config(self.settings, cameras).parameters() if self.settings else None

    def of(self, camera: str) -> 'Detector':
        recordings, companions = (
            [one for one in own if one.camera == camera]
            for own in (self.recordings, self.companions)
        )
        return replace(self, recordings=recordings, companions=companions, cameras=[])

    def earlier_by(self, offset: int) -> 'Detector':
        return replace(self, recordings=[one.earlier_by(offset) for one in self.recordings])


def detector_of(
    everything: Sequence[Recording], jobs: Sequence[Job], renamed: Collection[str]
) -> Detector:
    """Put the bags' frames under one list of classes. Numbers in `renamed` stay as they are."""
    job, topics = jobs[0], [job.detections for job in jobs if job.detections]
    if len({one.settings and one.settings.class_names for one in jobs}) > 1:
        raise InputError('the cameras have different class_names; choose one with --camera')
    if topics:
        box_format = topic_format(everything, topics, 'there are no messages on')
    else:
        assert job.settings is not None
        box_format = format_of(job.settings)
    notes = [*(note for one in everything for note in one.notes), *absences(jobs, everything)]
    recordings = [one for one in everything if one.topic]
    companions = [one for one in everything if not one.topic]
    _refuse_twins(recordings)

    listed = list(job.settings.class_names) if job.settings else None
    settings = None if topics else recordings[0].settings if job.is_alone else job.shared
    detector = Detector(recordings, companions, box_format, listed or [], listed, settings)
    detector.cameras, detector.notes = [one.camera for one in jobs if not one.is_alone], notes
    if topics:
        if job.settings and format_of(job.settings).is_3d != box_format.is_3d:
            raise InputError(f'{listing(topics)} and the config mix 2D and 3D')
        first = recordings[0].arrays[recordings[0].topic]
        detector.listed_classes, detector.is_autowares = (
            first.class_names or listed,
            first.is_autowares,
        )
    if box_format.is_3d:
        detector.autoware_labels = _autoware_labels(detector, job.settings)
    if topics:
        _index_classes(detector, renamed)
    return detector


def _index_classes(detector: Detector, renamed: Collection[str]) -> None:
    listed = detector.listed_classes or []
    labels = [label.name for label in detector.autoware_labels.values()]
    known = dict.fromkeys(labels if detector.is_autowares else listed)
    index = {name: position for position, name in enumerate(known)}
    for recording in detector.recordings:
        topic = recording.arrays[recording.topic]
        names = names_of_numbers(topic.class_names or listed, renamed)
        own = [index.setdefault(names.get(name, name), len(index)) for name in topic.class_ids]
        lookup = np.array(own, np.int64)
        for frame in recording.frames:
            frame.found.labels = lookup[frame.found.labels]
    detector.class_names = list(index)


def _autoware_labels(detector: Detector, settings: Settings | None) -> dict[str, Label]:
    """Go by the config, or by the one that made a replayed bag, or else by the names."""
    names, first = detector.listed_classes, detector.recordings[0]
    if names is None and not detector.is_autowares:
        names = [name for one in detector.recordings for name in one.arrays[one.topic].class_ids]
    chosen = first.info.get('config', {})
    labels = {
        name: label_of(name, chosen.get(f'class_autoware_label.{name}')) for name in names or ()
    }
    if isinstance(settings, LidarSettings):
        labels |= zip(settings.class_names, settings.autoware_labels())
    return labels


def _refuse_twins(recordings: Sequence[Recording]) -> None:
    """A bag and its candidates would count each frame twice, and hold out what was fitted on."""
    for one, other in combinations(recordings, 2):
        is_alike = one.camera == other.camera and (one.floor is None) != (other.floor is None)
        sides = (one.names, other.names) if one.names else (one.stamps, other.stamps)
        if is_alike and not set(sides[0]).isdisjoint(sides[1]):
            raise InputError(
                f'{one.path} and {other.path} have the same frames, whole and as candidates; '
                'give one of them'
            )


def topic_format(
    recordings: Sequence[Recording], topics: Collection[str], complaint: str
) -> BoxFormat:
    """Return the kind of box on some topics; rotated, if that is so in any bag."""
    formats = {one.arrays[t].box_format for one in recordings for t in topics if t in one.arrays}
    if not formats:
        types = {name: kind for one in recordings for name, kind in one.types.items()}
        others = sorted(name for name, kind in types.items() if kind in ARRAY_FORMATS)
        paths = listing(dict.fromkeys(one.path for one in recordings))
        raise InputError(
            f'{complaint} {listing(topics)} in {paths}; detection topics: {listing(others)}'
        )
    if len({box_format.is_3d for box_format in formats}) > 1:
        kinds = ' and '.join(FORMATS[box_format].words for box_format in sorted(formats))
        raise InputError(f'{listing(topics)} has {kinds} boxes in different bags')
    return BoxFormat.ROTATED_2D if BoxFormat.ROTATED_2D in formats else formats.pop()


def names_of_numbers(names: Sequence[str], renamed: Collection[str]) -> dict[str, str]:
    """Return the class that each number stands for, unless it is a name or the user maps it."""
    taken = {*names, *renamed}
    return {str(index): name for index, name in enumerate(names) if str(index) not in taken}
